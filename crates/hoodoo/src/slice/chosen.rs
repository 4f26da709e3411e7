//! Reading some of a slice's rows: by their numbers, or by the commit that wrote them.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::compute::kernels::cmp::eq;

use super::budget::Budget;
use super::labeller::Merging;
use super::merge::{Output, Stream};
use super::rules::{Fill, Kind};
use super::sieve::Measured;
use super::versions::{OWN_COLUMNS, Versions};
use super::{SliceReader, blocks, decoding, delivered};
use crate::error::{Context, Result};
use crate::filter::{Column, Key, Keys};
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

    /// The part of `slice` that decides which records of `instant` win, and its reader.
    ///
    /// Where the later version always wins, that is the instant's own blocks. Where their ordering values are
    /// above the base file's, it is the logs. The part sets the order of the rows, which saved positions rely on.
    pub(crate) fn deciding(
        &self,
        slice: &FileSlice,
        instant: &str,
        memory_bytes: u64,
    ) -> Result<(Self, FileSlice)> {
        let blocks = blocks::counted(&self.storage, &self.timeline, slice)?;
        let is_whole = |merging: &&Arc<Merging>| {
            merging.rules.fill == Fill::Nothing && blocks.iter().all(|block| !block.is_partial)
        };
        let wrote_base = slice.base.as_ref().is_some_and(|base| base.instant == instant);
        let first = blocks.iter().position(|block| block.instant == instant).filter(|_| !wrote_base);
        let (Some(merging), Some(first)) = (self.merging.as_ref().ok().filter(is_whole), first) else {
            return Ok((self.clone(), slice.clone()));
        };
        let (time, logs) = (instant.to_owned(), FileSlice { base: None, ..slice.clone() });
        let own = Self { timeline: self.timeline.counting(move |other| other == time), ..self.clone() };
        let own_logs = FileSlice { logs: slice.logs[blocks[first].log..].to_vec(), ..logs.clone() };
        let (rules, is_unordered) = (&merging.rules, merging.ordering_columns().is_empty());
        if is_unordered && blocks[first..].iter().all(|block| block.instant == instant) {
            return Ok((own, own_logs));
        }
        let beats_base = match &rules.ordering_fields[..] {
            _ if is_unordered || !rules.orders_base => true,
            [name] if !rules.orders_by_binlog => {
                let column = Column::find(self.schema.file_schema().fields(), name)?;
                let greatest = self.greatest_in_base(slice, &column)?;
                greatest
                    .map_or(Ok(false), |least| own.are_at_least(&own_logs, &column, &least, memory_bytes))?
            }
            _ => false,
        };
        Ok((self.clone(), if beats_base { logs } else { slice.clone() }))
    }

    /// A bound on `column` in the base file, if its footer gives one.
    fn greatest_in_base(&self, slice: &FileSlice, column: &Column) -> Result<Option<Key>> {
        let base = self.open_base(slice, &[], Budget::new(0), None)?;
        let Some(base) = base.filter(|_| !column.data_type.is_floating()) else { return Ok(None) };
        let measured = Measured::find(base.footer(), &base.conformer, std::slice::from_ref(column))?;
        let Some(Some(measured)) = measured.first() else { return Ok(None) };
        let groups = decoding(|| measured.groups(base.footer()))?;
        let bounds: Option<Vec<_>> = groups.into_iter().map(|group| Some(group.bounds?.1)).collect();
        Ok(bounds.into_iter().flatten().max())
    }

    /// Whether no row of `slice` has a value of `column` below `least`.
    fn are_at_least(
        &self,
        slice: &FileSlice,
        column: &Column,
        least: &Key,
        memory_bytes: u64,
    ) -> Result<bool> {
        for batch in self.read(slice, &column.path[..1], memory_bytes)? {
            let values = column.values(batch?.column(0))?;
            let keys = Keys::of(&values)?;
            if (0..values.len()).any(|row| values.is_valid(row) && keys.get(row) < *least) {
                return Ok(false);
            }
        }
        Ok(true)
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
