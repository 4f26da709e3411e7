//! The rows of a base file or a Parquet log block.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Fields, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_schema};
use parquet::basic::{Encoding, Type as Physical};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use super::budget::{BATCH_ROWS, Budget, cuts, row_weights};
use crate::error::{Error, Result};
use crate::schema::{Calendar, Conformer, INT96_ZONE, TableSchema, names, rebuilt};
use crate::storage::region::Region;

/// Yields batches in the file's own types, each small enough once it is conformed.
pub(super) struct ParquetRows {
    pub(super) conformer: Conformer,
    region: Region,
    metadata: ArrowReaderMetadata,
    mask: ProjectionMask,
    batch_bytes: usize,
    next_group: usize,
    group: Option<ParquetRecordBatchReader>,
    /// What is left of the last decoded batch, last rows first.
    pieces: Vec<RecordBatch>,
    rows_read: u64,
}

impl ParquetRows {
    /// Opens the file that `instant` wrote, to read what the table's `columns` need.
    pub(super) fn open(
        region: Region,
        schema: &TableSchema,
        instant: &str,
        columns: &[usize],
        budget: Budget,
    ) -> Result<Self> {
        let footer = hoodoo_pages::read_metadata(&region, region.size()).map_err(Error::failed)?;
        let calendar = Calendar::of(footer.file_metadata());
        let conformer = Conformer { schema: schema.clone(), instant: instant.to_owned(), calendar };

        let decoded = decoded_schema(&footer)?;
        let roots = conformer.projection(&names(decoded.fields()), columns);
        let mask = ProjectionMask::roots(footer.file_metadata().schema_descr(), roots);
        let options = ArrowReaderOptions::new().with_schema(Arc::new(decoded));
        Ok(Self {
            conformer,
            region: pages(&region, &footer, &mask, budget)?,
            metadata: ArrowReaderMetadata::try_new(Arc::new(footer), options)?,
            mask,
            batch_bytes: budget.batch_bytes(),
            next_group: 0,
            group: None,
            pieces: Vec::new(),
            rows_read: 0,
        })
    }

    /// The next rows. The end comes only after as many as the footer promises.
    pub(super) fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while self.pieces.is_empty() {
            let Some(batch) = decoding(|| self.decode())? else {
                let promised = self.metadata.metadata().file_metadata().num_rows();
                if u64::try_from(promised) != Ok(self.rows_read) {
                    let found = self.rows_read;
                    return Err(Error::failed(format!(
                        "it has {found} rows, but its footer says {promised}"
                    )));
                }
                return Ok(None);
            };
            self.rows_read += batch.num_rows() as u64;
            let pieces = cuts(&row_weights(batch.columns(), batch.num_rows()), self.batch_bytes);
            self.pieces.extend(pieces.into_iter().rev().map(|rows| batch.slice(rows.start, rows.len())));
        }
        Ok(self.pieces.pop())
    }

    fn decode(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batch) = self.group.as_mut().and_then(Iterator::next) {
                return Ok(Some(batch?));
            }
            self.group = None;
            let Some(group) = self.metadata.metadata().row_groups().get(self.next_group) else {
                return Ok(None);
            };
            let chunks =
                group.columns().iter().enumerate().filter(|(leaf, _)| self.mask.leaf_included(*leaf));
            let bytes = chunks.map(|(_, chunk)| decoded_bytes(chunk)).sum::<f64>();
            let rows = self.batch_bytes as f64 * group.num_rows() as f64 / bytes.max(1.0);
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
                self.region.clone(),
                self.metadata.clone(),
            );
            let builder = builder.with_row_groups(vec![self.next_group]).with_projection(self.mask.clone());
            self.group = Some(builder.with_batch_size((rows as usize).clamp(1, BATCH_ROWS)).build()?);
            self.next_group += 1;
        }
    }
}

/// The part of a file that holds its pages. It is fetched at once if it is small and mostly wanted.
fn pages(file: &Region, footer: &ParquetMetaData, mask: &ProjectionMask, budget: Budget) -> Result<Region> {
    let (mut end, mut wanted) = (0, 0u64);
    for (leaf, chunk) in footer.row_groups().iter().flat_map(|group| group.columns().iter().enumerate()) {
        let size = u64::try_from(chunk.compressed_size()).unwrap_or(0);
        end = end.max(u64::try_from(chunk.data_page_offset()).unwrap_or(0) + size);
        wanted = wanted.saturating_add(if mask.leaf_included(leaf) { size } else { 0 });
    }
    let pages = file.part(0..end.min(file.size()))?;
    if wanted < pages.size() / 4 { Ok(pages) } else { pages.held_up_to(budget.buffer_bytes()) }
}

/// Runs a decoder of the arrow crates, some of which panic on damaged bytes.
pub(crate) fn decoding<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(Error::failed("its bytes cannot be decoded")))
}

/// About what a chunk takes in memory, but for the strings that a dictionary repeats.
pub(crate) fn decoded_bytes(chunk: &ColumnChunkMetaData) -> f64 {
    let spelled_out = chunk.unencoded_byte_array_data_bytes().unwrap_or(0).max(chunk.uncompressed_size());
    spelled_out as f64 + chunk.num_values() as f64 * 8.0
}

/// The Arrow types in which to decode a file. An `ARROW:schema` key has no say, as it has none in Java.
pub(crate) fn decoded_schema(footer: &ParquetMetaData) -> Result<Schema> {
    let stored = footer.file_metadata().schema_descr();
    let has_dictionary = |leaf: usize| {
        let chunks = footer.row_groups().iter().filter_map(|group| group.columns().get(leaf));
        let mut encodings = chunks.flat_map(ColumnChunkMetaData::encodings);
        encodings.any(|encoding| matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY))
    };
    let mut leaves = stored.columns().iter().enumerate();
    let mut retype = |natural: &DataType| match (leaves.next(), natural) {
        // Nanoseconds would overflow outside the years 1677 to 2262.
        (Some((_, column)), _) if column.physical_type() == Physical::INT96 => {
            DataType::Timestamp(TimeUnit::Microsecond, Some(INT96_ZONE.into()))
        }
        // A dictionary can repeat a long string any number of times. Views show that before it is copied.
        (Some((leaf, _)), DataType::Utf8) if has_dictionary(leaf) => DataType::Utf8View,
        (Some((leaf, _)), DataType::Binary) if has_dictionary(leaf) => DataType::BinaryView,
        _ => natural.clone(),
    };
    let natural = parquet_to_arrow_schema(stored, None)?;
    Ok(Schema::new(natural.fields().iter().map(|field| rebuilt(field, &mut retype)).collect::<Fields>()))
}
