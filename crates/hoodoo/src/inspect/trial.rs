//! What queries would scan of a partition in another order.
//!
//! A sample is sorted and written, in memory, as a clustering would do it. That gives the size of each column.
//! Its rows are then cut into as many pages as the whole partition would have, and the filter judges those.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat;
use arrow::datatypes::SchemaRef;
use hoodoo_pages::{FileSchema, PAGE_ROWS};
use object_store::memory::InMemory;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::sample::Sample;
use crate::datafile::{FileIds, NewFiles, RollingWriter, Scratch, Workspace, WriteSettings, rows_per_group};
use crate::error::Result;
use crate::filter::{Column, Extent, Keys};
use crate::select::Selection;
use crate::sort::{Order, SortingWriter};
use crate::storage::Storage;

/// What the trials of one forecast share.
pub(super) struct Bench<'a> {
    /// The sampled columns of the table's file schema, ascending.
    pub(super) columns: &'a [usize],
    pub(super) schema: SchemaRef,
    /// The top-level columns that any query filters on, ascending.
    pub(super) filtered: &'a [usize],
    pub(super) settings: &'a WriteSettings,
    pub(super) scratch: &'a Scratch,
    pub(super) memory_bytes: u64,
}

/// A sample, sorted and written.
pub(super) struct Trial<'a> {
    bench: &'a Bench<'a>,
    /// The values of each of the bench's filtered columns.
    sorted: Vec<ArrayRef>,
    /// For each of its columns, the bytes of data pages in the sample, and of dictionaries in one row group.
    sizes: Vec<(f64, f64)>,
    rows: usize,
    weight: f64,
}

impl Bench<'_> {
    pub(super) fn try_out(&self, sample: &Sample, order: &Order) -> Result<Trial<'_>> {
        let storage = Storage::over(Arc::new(InMemory::new()), "trial");
        let destination = NewFiles {
            storage: &storage,
            partition: "",
            instant: "0",
            attempt: 0,
            ids: FileIds::Given("trial".to_owned()),
            creating: &|_, _| Ok(()),
            advanced: &|_| Ok(()),
        };
        let schema = Arc::new(FileSchema::new(Arc::clone(&self.schema))?);
        let settings = WriteSettings { target_bytes: u64::MAX, ..self.settings.clone() };
        let workspace = Workspace::new(self.memory_bytes, self.scratch);
        let writer =
            RollingWriter { schema: &schema, settings: &settings, workspace, destination: &destination };
        let mut writer = SortingWriter::new(writer, order);
        sample.batches.iter().try_for_each(|batch| writer.write(batch))?;
        let name = writer.finish()?.pop().unwrap_or_default().name;

        let file = ParquetRecordBatchReaderBuilder::try_new(storage.get(&name)?)?;
        let (groups, mut sizes) = (file.metadata().row_groups(), vec![(0.0, 0.0f64); self.columns.len()]);
        for (leaf, field) in
            (0..schema.leaves().len()).map(|leaf| (leaf, file.parquet_schema().get_column_root_idx(leaf)))
        {
            let chunks = || groups.iter().map(|group| group.column(leaf));
            let dictionaries =
                || chunks().map(|it| it.dictionary_page_offset().map_or(0, |at| it.data_page_offset() - at));
            sizes[field].0 +=
                (chunks().map(|it| it.compressed_size()).sum::<i64>() - dictionaries().sum::<i64>()) as f64;
            sizes[field].1 += dictionaries().max().unwrap_or(0) as f64;
        }
        let rows = file.metadata().file_metadata().num_rows() as usize;
        let places = self.filtered.iter().filter_map(|column| self.columns.binary_search(column).ok());
        let mask = ProjectionMask::roots(file.parquet_schema(), places);
        let batches = file
            .with_projection(mask)
            .with_batch_size(1 << 16)
            .build()?
            .collect::<Result<Vec<RecordBatch>, _>>()?;
        let column = |at| concat(&batches.iter().map(|batch| batch.column(at).as_ref()).collect::<Vec<_>>());
        let sorted = (0..self.filtered.len()).filter(|_| rows > 0).map(column).collect::<Result<_, _>>()?;
        Ok(Trial { bench: self, sorted, sizes, rows, weight: sample.weight })
    }
}

impl Trial<'_> {
    /// The bytes that `selection` would scan of the whole `partition`.
    pub(super) fn scanned(&self, selection: &Selection, partition: &str) -> Result<f64> {
        let row_bytes = self.sizes.iter().map(|(pages, _)| pages).sum::<f64>() / self.rows.max(1) as f64;
        let (all_rows, mut pages) = ((self.rows as f64 * self.weight) as usize, Vec::new());
        let group_rows = rows_per_group(all_rows, row_bytes, self.bench.settings.target_bytes);
        for group in (0..all_rows).step_by(group_rows) {
            // The encoder makes a row group's pages equally long.
            let rows = group_rows.min(all_rows - group);
            let (count, start) =
                (rows.div_ceil(PAGE_ROWS), |page| group + rows * page / rows.div_ceil(PAGE_ROWS));
            pages.extend((0..count).map(|page| (group, start(page)..start(page + 1))));
        }
        // A page has one sampled row at least, which it may share with the next.
        let sampled = |rows: &std::ops::Range<usize>| {
            let start = ((rows.start as f64 / self.weight) as usize).min(self.rows - 1);
            start..((rows.end as f64 / self.weight).ceil() as usize).clamp(start + 1, self.rows)
        };
        let (filter, by_path) = (selection.filter(), selection.partition_extents(partition));
        let extents = |(column, by_path): (&Column, Extent)| -> Result<Vec<_>> {
            let top =
                self.bench.filtered.binary_search(&column.path[0]).ok().and_then(|at| self.sorted.get(at));
            let Some(top) = top.filter(|_| !column.data_type.is_nested()) else {
                return Ok(vec![by_path; pages.len()]);
            };
            let values = column.values(top)?;
            let keys = Keys::of(&values)?;
            Ok(pages.iter().map(|(_, rows)| Extent::of_rows(&values, &keys, sampled(rows))).collect())
        };
        let extents = filter.columns().iter().zip(by_path).map(extents).collect::<Result<Vec<_>>>()?;
        let mut at = 0..;
        pages.retain(|_| {
            at.next()
                .is_some_and(|at| filter.may_match(&extents.iter().map(|it| &it[at]).collect::<Vec<_>>()))
        });

        let share = pages.iter().map(|(_, rows)| rows.len()).sum::<usize>() as f64 / self.rows.max(1) as f64;
        let groups = pages.chunk_by(|a, b| a.0 == b.0).count() as f64;
        let sizes =
            selection.stored().iter().filter_map(|column| self.bench.columns.binary_search(column).ok());
        Ok(sizes.map(|at| self.sizes[at].0 * share + self.sizes[at].1 * groups).sum())
    }
}
