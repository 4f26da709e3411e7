//! Reading some of a slice's rows: by their numbers, or by the commit that wrote them.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::compute::kernels::cmp::eq;

use super::budget::Budget;
use super::merge::{Output, Stream};
use super::rules::{Fill, Kind};
use super::versions::{OWN_COLUMNS, Versions};
use super::{SliceReader, blocks, delivered};
use crate::error::{Context, Result};
use crate::schema::COMMIT_TIME;
use crate::view::FileSlice;

/// Rows of a slice, by their place in [`SliceReader::read`]. Every row past the marks is chosen.
#[derive(Clone, Debug)]
pub(crate) struct Chosen(BooleanBuffer);

impl Chosen {
    pub fn all() -> Self {
        Self(BooleanBuffer::new_unset(0))
    }

    /// `marks` has a bit for each row of the slice.
    pub fn marked(marks: BooleanBuffer) -> Self {
        Self(marks)
    }

    /// The same rows, but for the first `count`.
    pub fn skip(self, count: usize) -> Self {
        let marked = self.0.count_set_bits();
        let first = self.0.set_indices().nth(count).unwrap_or_else(|| self.0.len() + (count - marked));
        let mut marks = BooleanBufferBuilder::new(first.max(self.0.len()));
        marks.append_n(first, false);
        if first < self.0.len() {
            marks.append_buffer(&self.0.slice(first, self.0.len() - first));
        }
        Self(marks.finish())
    }

    /// The marks of `count` rows from `first` on.
    pub(super) fn window(&self, first: usize, count: usize) -> BooleanArray {
        let marked = self.0.len().saturating_sub(first).min(count);
        let mut marks = BooleanBufferBuilder::new(count);
        marks.append_buffer(&self.0.slice(first.min(self.0.len()), marked));
        marks.append_n(count - marked, true);
        BooleanArray::new(marks.finish(), None)
    }

    /// The chosen ones of `batches`, which hold every row.
    pub fn pick(
        self,
        batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Stream<RecordBatch> {
        let mut next = 0;
        Box::new(batches.map(move |batch| {
            let batch = batch?;
            let marks = self.window(next, batch.num_rows());
            next += batch.num_rows();
            Ok(filter_record_batch(&batch, &marks)?)
        }))
    }
}

impl SliceReader {
    /// The `chosen` rows of [`Self::read`]. Unless logs must be merged, the others are not decoded.
    pub(crate) fn read_chosen(
        &self,
        slice: &FileSlice,
        columns: &[usize],
        chosen: Chosen,
        memory_bytes: u64,
    ) -> Result<Stream<RecordBatch>> {
        if blocks::counted(&self.storage, &self.timeline, slice)?.is_empty() {
            let reader =
                Self { filter: None, chosen: Some(chosen).filter(|it| !it.0.is_empty()), ..self.clone() };
            return Ok(Box::new(reader.read(
                &FileSlice { logs: Vec::new(), ..slice.clone() },
                columns,
                memory_bytes,
            )?));
        }
        Ok(chosen.pick(self.read(slice, columns, memory_bytes)?))
    }

    /// The rows of [`Self::read`] that bear the commit time `instant`, but for the first `skipped`.
    pub(crate) fn written_by(
        &self,
        slice: &FileSlice,
        instant: &str,
        columns: &[usize],
        skipped: usize,
        memory_bytes: u64,
    ) -> Result<Stream<RecordBatch>> {
        if !slice.logs.is_empty() && slice.base.as_ref().is_none_or(|base| base.instant != instant) {
            return Ok(Chosen::all().skip(skipped).pick(self.logged_by(
                slice,
                instant,
                columns,
                memory_bytes,
            )?));
        }
        let mut marks = BooleanBufferBuilder::new(0);
        for times in self.read(slice, &[COMMIT_TIME], memory_bytes)? {
            marks.append_buffer(&is_at(times?.column(0).as_string(), instant)?);
        }
        let marks = marks.finish();
        if marks.count_set_bits() <= skipped {
            return Ok(Box::new(std::iter::empty()));
        }
        self.read_chosen(slice, columns, Chosen::marked(marks).skip(skipped), memory_bytes)
    }

    /// The part of `slice` that decides what the logs of `instant` make of their keys. Where the later version
    /// always wins whole, that is the instant's own blocks, and its rows come in their order.
    pub(crate) fn deciding(&self, slice: &FileSlice, instant: &str) -> Result<(Self, FileSlice)> {
        let merging = self.merging.as_ref().ok();
        if merging.is_some_and(|it| it.ordering_columns().is_empty() && it.rules.fill == Fill::Nothing) {
            let blocks = blocks::counted(&self.storage, &self.timeline, slice)?;
            let own = &blocks[blocks.iter().position(|block| block.instant == instant).unwrap_or(0)..];
            if !own.is_empty() && own.iter().all(|block| block.instant == instant && !block.is_partial) {
                let (time, logs) = (instant.to_owned(), slice.logs[own[0].log..].to_vec());
                let timeline = self.timeline.counting(move |other| other == time);
                return Ok((
                    Self { timeline, ..self.clone() },
                    FileSlice { base: None, logs, ..slice.clone() },
                ));
            }
        }
        Ok((self.clone(), slice.clone()))
    }

    /// Of the base file, only what decides between versions is read.
    fn logged_by(
        &self,
        slice: &FileSlice,
        instant: &str,
        columns: &[usize],
        memory_bytes: u64,
    ) -> Result<Stream<RecordBatch>> {
        self.check(slice)?;
        let mut read = columns.to_vec();
        let times = read.iter().position(|&column| column == COMMIT_TIME).unwrap_or_else(|| {
            read.push(COMMIT_TIME);
            columns.len()
        });
        let blocks = blocks::counted(&self.storage, &self.timeline, slice)?;
        let job = self.job(&read, Output::LogEdits, &blocks, Budget::new(memory_bytes))?;
        let schema = Arc::new(self.schema.file_schema().project(columns)?);
        let (instant, doing) = (instant.to_owned(), self.reading(slice));
        let rows = move |edits: RecordBatch| {
            let edits = Versions::from_batch(edits);
            let is_own = is_at(edits.batch.column(OWN_COLUMNS + times).as_string(), &instant)?;
            let is_row =
                BooleanBuffer::collect_bool(edits.len(), |row| edits.stamp(row).kind == Kind::Upsert);
            let values = edits.batch.project(&Vec::from_iter((OWN_COLUMNS..).take(schema.fields().len())))?;
            let values = filter_record_batch(&values, &BooleanArray::new(&is_own & &is_row, None))?;
            delivered(&schema, values.columns().to_vec(), values.num_rows())
        };
        Ok(Box::new(
            self.merged(slice, &blocks, &job)?.map(move |edits| edits.and_then(&rows).context(|| &doing)),
        ))
    }
}

/// Which of `times` are `instant`.
pub(crate) fn is_at(times: &StringArray, instant: &str) -> Result<BooleanBuffer> {
    let equal = eq(times, &StringArray::new_scalar(instant))?;
    Ok(equal.nulls().map_or_else(|| equal.values().clone(), |nulls| equal.values() & nulls.inner()))
}
