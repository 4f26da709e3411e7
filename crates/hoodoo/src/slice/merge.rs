//! Merging within a memory allowance.
//!
//! Log records are folded in memory. If the survivors outgrow the allowance, logs and base rows are
//! partitioned on disk by key, each partition is merged in the same way, and the results are put back in
//! order. The rows and their order are the same either way.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::interleave_record_batch;
use arrow::datatypes::{SchemaRef, UInt64Type};

use super::Tally;
use super::budget::{BATCH_ROWS, Budget};
use super::fold::Fold;
use super::labeller::Merging;
use super::spill::{Partitioner, Spill};
use super::versions::Versions;
use crate::error::Result;

/// By this depth the partitions outnumber the keys of any slice, so only single records can be too large.
const MAX_DEPTH: u64 = 6;

pub(crate) type Stream<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

/// What a merge gives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Output {
    /// Every row, as the columns of [`Versions`] from `position` on.
    Rows,
    /// The [`Versions`] with which logs change base rows, and those that meet none.
    LogEdits,
    /// The same for incoming changes.
    ChangeEdits,
    /// The same for incoming deletes. Each has the values of its row if that has the higher ordering value.
    Deletes,
}

/// What stays the same throughout the merge of one slice.
pub(super) struct Job {
    pub(super) merging: Arc<Merging>,
    pub(super) output: Output,
    /// The table's columns whose values are wanted.
    pub(super) columns: Vec<usize>,
    /// Whether base rows bring those values, or only their labels.
    pub(super) base_has_values: bool,
    /// The schema of its [`Versions`].
    pub(super) schema: SchemaRef,
    /// The schema of its output.
    pub(super) merged_schema: SchemaRef,
    pub(super) matches_by_row_number: bool,
    pub(super) budget: Budget,
    pub(super) spill_dir: Option<PathBuf>,
    pub(super) tally: Arc<Tally>,
}

/// Takes log records in order, then the base rows.
pub(super) struct Merger {
    job: Arc<Job>,
    /// How many times the records have been partitioned already.
    depth: u64,
    fold: Fold,
    /// The size of the fold at which to make room.
    limit: usize,
    spilled: Option<Partitioner>,
}

impl Merger {
    pub(super) fn new(job: &Arc<Job>) -> Self {
        Self {
            job: Arc::clone(job),
            depth: 0,
            fold: Fold::new(job),
            limit: job.budget.fold_bytes(),
            spilled: None,
        }
    }

    pub(super) fn push(&mut self, versions: Versions) -> Result<()> {
        if let Some(spilled) = &mut self.spilled {
            return spilled.push(versions);
        }
        self.fold.push(versions);
        if self.fold.bytes() <= self.limit {
            return Ok(());
        }
        let full = std::mem::replace(&mut self.fold, Fold::new(&self.job));
        if full.live_bytes() > self.limit / 2 && full.records() > 1 && self.depth < MAX_DEPTH {
            self.spilled = Some(Partitioner::new(&self.job, self.depth)?);
            return full.drain(|versions| self.push(versions));
        }
        full.drain(|versions| {
            self.fold.push(versions);
            Ok(())
        })?;
        self.limit = self.limit.max(self.fold.bytes() / 2 * 3);
        Ok(())
    }

    /// The job's output, by ascending position.
    pub(super) fn finish(self, base: Stream<Versions>) -> Result<Stream<RecordBatch>> {
        let Some(logs) = self.spilled else { return Ok(self.fold.merge(base)) };
        let logs = logs.finish()?;
        let mut base_rows = Partitioner::new(&self.job, self.depth)?;
        for versions in base {
            base_rows.push(versions?)?;
        }
        let (mut merged, mut runs) = (Spill::new(self.job.spill_dir.as_deref())?, Vec::new());
        for (logs, base) in logs.into_iter().zip(base_rows.finish()?) {
            let mut merger = Self { depth: self.depth + 1, ..Self::new(&self.job) };
            for versions in logs {
                merger.push(versions?)?;
            }
            let pieces = merger.finish(base)?.map(|batch| merged.write(&batch?)).collect::<Result<_>>()?;
            runs.push(merged.read(pieces));
        }
        let mut ordered = Ordered::new(runs, &self.job.merged_schema)?;
        Ok(Box::new(std::iter::from_fn(move || ordered.next_batch().transpose())))
    }
}

/// Joins runs, each in the order of its `position` column, into one.
struct Ordered {
    runs: Vec<Stream<RecordBatch>>,
    position: usize,
    /// The current batch of each run.
    batches: Vec<RecordBatch>,
    /// The position, run and row of each run's next row.
    heads: BinaryHeap<Reverse<(u64, usize, usize)>>,
}

impl Ordered {
    fn new(runs: Vec<Stream<RecordBatch>>, schema: &SchemaRef) -> Result<Self> {
        let batches = vec![RecordBatch::new_empty(Arc::clone(schema)); runs.len()];
        let mut ordered =
            Self { runs, position: schema.index_of("position")?, batches, heads: BinaryHeap::new() };
        (0..ordered.runs.len()).try_for_each(|run| ordered.refill(run))?;
        Ok(ordered)
    }

    fn refill(&mut self, run: usize) -> Result<()> {
        while let Some(batch) = self.runs[run].next() {
            self.batches[run] = batch?;
            if self.offer(run, 0) {
                break;
            }
        }
        Ok(())
    }

    /// Makes `row` the head of `run`, unless its batch has ended.
    fn offer(&mut self, run: usize, row: usize) -> bool {
        let position = self.batches[run].column(self.position).as_primitive::<UInt64Type>().values().get(row);
        self.heads.extend(position.map(|&position| Reverse((position, run, row))));
        position.is_some()
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let (mut rows, mut ended) = (Vec::new(), None);
        // No more rows than a run has at a time, so that this batch is about as large as theirs.
        let most_rows = self.batches.iter().map(RecordBatch::num_rows).max().unwrap_or(0).min(BATCH_ROWS);
        while ended.is_none()
            && rows.len() < most_rows
            && let Some(Reverse((_, run, row))) = self.heads.pop()
        {
            rows.push((run, row));
            ended = (!self.offer(run, row + 1)).then_some(run);
        }
        if rows.is_empty() {
            return Ok(None);
        }
        let batch = interleave_record_batch(&self.batches.iter().collect::<Vec<_>>(), &rows)?;
        ended.map_or(Ok(()), |run| self.refill(run))?;
        Ok(Some(batch))
    }
}
