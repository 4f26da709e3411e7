//! The rows of a base file or a Parquet log block.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Fields, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
    RowSelection, RowSelectionPolicy,
};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_schema};
use parquet::basic::{Encoding, Type as Physical};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use super::budget::{BATCH_ROWS, Budget, cuts, row_weights};
use super::chosen::Chosen;
use super::fetch::Fetcher;
use super::sieve::{Measured, Part, sift};
use crate::error::{Error, Result};
use crate::filter::{Column, Extent, Filter};
use crate::schema::{Calendar, Conformer, INT96_ZONE, TableSchema, names, rebuilt};
use crate::storage::region::Region;

/// Yields batches in the file's own types, each small enough once it is conformed.
pub(super) struct ParquetRows {
    pub(super) conformer: Conformer,
    pub(super) region: Region,
    metadata: ArrowReaderMetadata,
    mask: ProjectionMask,
    budget: Budget,
    parts: std::vec::IntoIter<Part>,
    /// Counts the bytes of pages.
    pub(super) fetched: Arc<AtomicU64>,
    group: Option<ParquetRecordBatchReader>,
    /// What is left of the last decoded batch, last rows first.
    pieces: Vec<RecordBatch>,
    rows_read: u64,
    rows_promised: i64,
}

impl ParquetRows {
    /// Opens the file that `instant` wrote, to read what the table's `columns` need. Rows that cannot
    /// pass `filter` may be left out.
    pub(super) fn open(
        region: Region,
        schema: &TableSchema,
        instant: &str,
        columns: &[usize],
        budget: Budget,
        filter: Option<&Filter>,
    ) -> Result<Self> {
        let footer = hoodoo_pages::read_metadata(&region, region.size()).map_err(Error::failed)?;
        let calendar = Calendar::of(footer.file_metadata());
        let conformer = Conformer { schema: schema.clone(), instant: instant.to_owned(), calendar };

        let decoded = decoded_schema(&footer)?;
        let roots = conformer.projection(&names(decoded.fields()), columns);
        let mask = ProjectionMask::roots(footer.file_metadata().schema_descr(), roots);
        let options = ArrowReaderOptions::new().with_schema(Arc::new(decoded));
        let rows = |parts: &[Part], footer: &ParquetMetaData| {
            parts.iter().fold(0i64, |rows, part| rows.wrapping_add(part.row_count(footer).cast_signed()))
        };
        let (parts, file_rows) = (Part::all(&footer), footer.file_metadata().num_rows());
        let group_rows = rows(&parts, &footer);
        let (footer, parts) = match filter {
            Some(filter) => decoding(|| sift(&region, footer, &conformer, filter, &mask))?,
            None => (footer, parts),
        };
        Ok(Self {
            conformer,
            region,
            rows_promised: file_rows.wrapping_sub(group_rows).wrapping_add(rows(&parts, &footer)),
            metadata: ArrowReaderMetadata::try_new(Arc::new(footer), options)?,
            mask,
            budget,
            parts: parts.into_iter(),
            fetched: Arc::default(),
            group: None,
            pieces: Vec::new(),
            rows_read: 0,
        })
    }

    pub(super) fn footer(&self) -> &ParquetMetaData {
        self.metadata.metadata()
    }

    /// Reads only the `chosen` rows of the file, and no row group that has none.
    pub(super) fn choose(&mut self, chosen: &Chosen) {
        let (mut parts, mut first) = (Vec::new(), 0usize);
        for (group, stored) in self.metadata.metadata().row_groups().iter().enumerate() {
            let marks = chosen.window(first, usize::try_from(stored.num_rows()).unwrap_or(0));
            let left_out = marks.false_count();
            (first, self.rows_promised) = (first + marks.len(), self.rows_promised - left_out as i64);
            if left_out < marks.len() {
                parts
                    .push(Part { group, rows: (left_out > 0).then(|| RowSelection::from_filters(&[marks])) });
            }
        }
        self.parts = parts.into_iter();
    }

    /// Whether the filter has left nothing of a file that has rows.
    pub(super) fn is_ruled_out(&self) -> bool {
        self.parts.len() == 0 && self.metadata.metadata().num_row_groups() > 0
    }

    /// What the footer says of the table's `column`.
    pub(super) fn extent(&self, column: &Column) -> Result<Extent> {
        let footer = self.metadata.metadata();
        let measured = Measured::find(footer, &self.conformer, std::slice::from_ref(column))?.pop().flatten();
        let groups = decoding(|| measured.map_or(Ok(Vec::new()), |measured| measured.groups(footer)))?;
        Ok(groups.into_iter().reduce(Extent::plus).unwrap_or(Extent::UNKNOWN))
    }

    /// The bytes of the pages that are still to be read.
    pub(super) fn bytes_left(&self) -> Result<u64> {
        let ranges = self
            .parts
            .as_slice()
            .iter()
            .flat_map(|part| part.byte_ranges(self.metadata.metadata(), &self.mask));
        decoding(|| Ok(ranges.flatten().map(|range| range.end - range.start).sum()))
    }

    /// The next rows. The end comes only after as many as the footer promises.
    pub(super) fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while self.pieces.is_empty() {
            let Some(batch) = decoding(|| self.decode())? else {
                let promised = self.rows_promised;
                if u64::try_from(promised) != Ok(self.rows_read) {
                    let found = self.rows_read;
                    return Err(Error::failed(format!(
                        "it has {found} rows, but its footer says {promised}"
                    )));
                }
                return Ok(None);
            };
            self.rows_read += batch.num_rows() as u64;
            let pieces = cuts(&row_weights(batch.columns(), batch.num_rows()), self.budget.batch_bytes());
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
            let Some(part) = self.parts.next() else { return Ok(None) };
            let group = self.metadata.metadata().row_group(part.group);
            let chunks =
                group.columns().iter().enumerate().filter(|(leaf, _)| self.mask.leaf_included(*leaf));
            let bytes = chunks.map(|(_, chunk)| decoded_bytes(chunk)).sum::<f64>();
            let rows = self.budget.batch_bytes() as f64 * group.num_rows() as f64 / bytes.max(1.0);
            let ranges = part.byte_ranges(self.metadata.metadata(), &self.mask);
            let pages = Fetcher::new(&self.region, ranges, self.budget.buffer_bytes() as u64, &self.fetched);
            let mut builder =
                ParquetRecordBatchReaderBuilder::new_with_metadata(pages, self.metadata.clone())
                    .with_row_groups(vec![part.group])
                    .with_projection(self.mask.clone());
            if let Some(rows) = part.rows {
                builder =
                    builder.with_row_selection(rows).with_row_selection_policy(RowSelectionPolicy::Selectors);
            }
            self.group = Some(builder.with_batch_size((rows as usize).clamp(1, BATCH_ROWS)).build()?);
        }
    }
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
