//! A stored file, or a stretch of one, for readers that seek.

use std::fmt;
use std::io::{self, BufReader, Read};
use std::ops::Range;

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::error::{Error, Result};
use crate::storage::Storage;

/// Bytes of a stored file, counted from the start of the region.
#[derive(Clone, Debug)]
pub(crate) struct Region {
    storage: Storage,
    path: String,
    file_size: u64,
    range: Range<u64>,
    /// The whole region, once it has been fetched.
    held: Option<Bytes>,
}

impl Region {
    pub(crate) fn file(storage: &Storage, path: String, size: u64) -> Self {
        Self { storage: storage.clone(), path, file_size: size, range: 0..size, held: None }
    }

    pub(crate) fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub(crate) fn part(&self, range: Range<u64>) -> Result<Self> {
        if range.start > range.end || range.end > self.size() {
            return Err(Error::failed(format!("bytes {} to {} lie outside it", range.start, range.end)));
        }
        Ok(Self {
            storage: self.storage.clone(),
            path: self.path.clone(),
            file_size: self.file_size,
            held: self.held.as_ref().map(|held| held.slice(range.start as usize..range.end as usize)),
            range: self.range.start + range.start..self.range.start + range.end,
        })
    }

    /// Fetches the region in one request, if it has at most `bytes`.
    pub(crate) fn held_up_to(self, bytes: usize) -> Result<Self> {
        if self.size() > bytes as u64 {
            return Ok(self);
        }
        Ok(Self { held: Some(self.read(0..self.size())?), ..self })
    }

    pub(crate) fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let part = self.part(range)?;
        part.held.map_or_else(|| self.storage.read_part(&self.path, self.file_size, part.range), Ok)
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.storage.uri(&self.path))
    }
}

impl hoodoo_pages::Source for Region {
    fn read(&self, range: Range<u64>) -> hoodoo_pages::Result<Bytes> {
        self.read(range).map_err(|error| hoodoo_pages::Error::Read(error.to_string()))
    }
}

impl Length for Region {
    fn len(&self) -> u64 {
        self.size()
    }
}

impl ChunkReader for Region {
    type T = BufReader<Rest>;

    /// The parquet crate reads only page headers this way.
    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::with_capacity(1 << 10, Rest { region: self.clone(), start }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let bytes = self.read(start..start.saturating_add(length as u64));
        bytes.map_err(|error| ParquetError::General(error.to_string()))
    }
}

/// A region from some byte on.
pub(crate) struct Rest {
    region: Region,
    start: u64,
}

impl Read for Rest {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let end = self.start.saturating_add(buffer.len() as u64).min(self.region.size());
        let bytes = self.region.read(self.start..end).map_err(io::Error::other)?;
        self.start = end;
        bytes.as_ref().read(buffer)
    }
}
