//! A base file as the parquet crate reads it: with its own types, and with the whole of its footer.

use std::io::{self, BufReader, Read};

use bytes::Bytes;
use hoodoo_format::bloom;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{ChunkReader, Length};

use crate::error::Result;
use crate::storage::Storage;

pub(crate) fn open(
    storage: &Storage,
    path: &str,
    size: u64,
) -> Result<ParquetRecordBatchReaderBuilder<Stored>> {
    let file = Stored { storage: storage.clone(), path: path.to_owned(), position: 0, size };
    Ok(ParquetRecordBatchReaderBuilder::try_new_with_options(
        file,
        ArrowReaderOptions::new().with_skip_arrow_metadata(true),
    )?)
}

/// The type code and the text of the file's bloom filter.
pub(crate) fn bloom_filter(footer: &ParquetMetaData) -> Option<(&str, &str)> {
    let pairs = footer.file_metadata().key_value_metadata()?;
    let value = |key| pairs.iter().find(|pair| pair.key == key)?.value.as_deref();
    Some((value(bloom::TYPE_FOOTER_KEY).unwrap_or(bloom::SIMPLE), value(bloom::FOOTER_KEY)?))
}

#[derive(Clone)]
pub(crate) struct Stored {
    storage: Storage,
    path: String,
    position: u64,
    size: u64,
}

impl Length for Stored {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Stored {
    type T = BufReader<Self>;

    fn get_read(&self, position: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(Self { position, ..self.clone() }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let range = start..start.saturating_add(length as u64);
        self.storage.get_range(&self.path, range).map_err(|error| ParquetError::External(error.into()))
    }
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.get_bytes(
            self.position,
            self.size.saturating_sub(self.position).min(buffer.len() as u64) as usize,
        )?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }
}
