//! A base file as the parquet crate reads it: with its own types, and with the whole of its footer.

use hoodoo_format::bloom;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::ParquetMetaData;

use crate::error::Result;
use crate::storage::Storage;
use crate::storage::region::Region;

pub(crate) fn open(
    storage: &Storage,
    path: &str,
    size: u64,
) -> Result<ParquetRecordBatchReaderBuilder<Region>> {
    let file = Region::file(storage, path.to_owned(), size);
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
