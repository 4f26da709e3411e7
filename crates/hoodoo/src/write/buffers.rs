//! Rows that wait for their file, in memory up to a limit and on disk past it.
//!
//! Batches are kept whole, with a list of row numbers for each target. Cutting every batch at once would leave
//! a wide write with many thousands of tiny arrays.

use std::ops::Range;
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;

use crate::error::Result;
use crate::spill::{Spill, held_bytes};

const CHUNK_BYTES: u64 = 2 << 20;
const CHUNK_ROWS: usize = 1 << 15;

#[derive(Clone, Copy)]
struct Row {
    batch: u32,
    row: u32,
}

#[derive(Default)]
struct Target {
    spilled: Vec<Range<u64>>,
    held: Vec<Row>,
}

/// The waiting rows of targets numbered from 0, each in arrival order.
pub(super) struct Buffers<'a> {
    targets: Vec<Target>,
    /// Each with what one of its rows takes.
    batches: Vec<(RecordBatch, u64)>,
    held_bytes: u64,
    limit: u64,
    spill: Option<Spill>,
    spill_dir: &'a Path,
}

impl<'a> Buffers<'a> {
    pub fn new(limit: u64, spill_dir: &'a Path) -> Self {
        Self { targets: Vec::new(), batches: Vec::new(), held_bytes: 0, limit, spill: None, spill_dir }
    }

    /// Adds the rows of `batch` that `parts` give to each target, which they name once at most.
    pub fn push(&mut self, batch: RecordBatch, parts: &[(usize, &[u32])]) -> Result<()> {
        if parts.is_empty() {
            return Ok(());
        }
        let (number, bytes) = (self.batches.len() as u32, held_bytes(&batch));
        for &(target, rows) in parts {
            self.targets.resize_with(self.targets.len().max(target + 1), Target::default);
            self.targets[target].held.extend(rows.iter().map(|&row| Row { batch: number, row }));
            self.held_bytes += (2 * size_of::<Row>() * rows.len()) as u64;
        }
        self.held_bytes += bytes;
        let row_bytes = bytes / batch.num_rows().max(1) as u64;
        self.batches.push((batch, row_bytes));
        if self.held_bytes > self.limit { self.spill_all() } else { Ok(()) }
    }

    pub fn read(&self, target: usize) -> impl Iterator<Item = Result<RecordBatch>> + Send {
        let Target { spilled, held } = &self.targets[target];
        let spilled = self.spill.as_ref().map(|spill| spill.read(spilled.clone()));
        spilled.into_iter().flatten().chain(self.gather(held))
    }

    fn gather<'s>(&'s self, mut rows: &'s [Row]) -> impl Iterator<Item = Result<RecordBatch>> + Send + 's {
        let batches = &self.batches[..];
        std::iter::from_fn(move || {
            let (first, _) = &batches[rows.first()?.batch as usize];
            let is_whole = |&last: &Row| last.batch == rows[0].batch;
            if rows.get(first.num_rows() - 1).is_some_and(is_whole) {
                rows = &rows[first.num_rows()..];
                return Some(Ok(first.clone()));
            }
            let (mut sources, mut picks, mut bytes) = (Vec::new(), Vec::new(), 0);
            for run in rows.chunk_by(|a, b| a.batch == b.batch) {
                let (batch, row_bytes) = &batches[run[0].batch as usize];
                picks.extend(run.iter().map(|row| (sources.len(), row.row as usize)));
                sources.push(batch);
                bytes += row_bytes * run.len() as u64;
                if bytes >= CHUNK_BYTES || picks.len() >= CHUNK_ROWS {
                    break;
                }
            }
            rows = &rows[picks.len()..];
            Some(interleave_record_batch(&sources, &picks).map_err(Into::into))
        })
    }

    fn spill_all(&mut self) -> Result<()> {
        let mut spill = self.spill.take().map_or_else(|| Spill::new(Some(self.spill_dir)), Ok)?;
        for target in 0..self.targets.len() {
            let held = std::mem::take(&mut self.targets[target].held);
            let mut written = self.gather(&held).map(|chunk| spill.write(&chunk?)).collect::<Result<_>>()?;
            self.targets[target].spilled.append(&mut written);
        }
        (self.spill, self.held_bytes) = (Some(spill), 0);
        self.batches.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{AsArray, Int32Array};
    use arrow::datatypes::Int32Type;

    use super::*;

    #[test]
    fn rows_come_back_in_arrival_order_whether_or_not_they_spilled() {
        let folder = std::env::temp_dir();
        for limit in [0, 500, u64::MAX] {
            let mut buffers = Buffers::new(limit, &folder);
            for first in [0, 4, 8] {
                let numbers = Arc::new(Int32Array::from_iter_values(first..first + 4));
                let batch = RecordBatch::try_from_iter([("n", numbers as _)]).unwrap();
                buffers.push(batch, &[(1, &[0, 3]), (0, &[2]), (2, &[0, 1, 2, 3])]).unwrap();
            }
            let values = |target| {
                let batches = buffers.read(target).map(Result::unwrap);
                Vec::from_iter(
                    batches.flat_map(|batch| batch.column(0).as_primitive::<Int32Type>().values().to_vec()),
                )
            };
            assert_eq!(values(0), [2, 6, 10]);
            assert_eq!(values(1), [0, 3, 4, 7, 8, 11]);
            assert_eq!(values(2), Vec::from_iter(0..12));
        }
    }
}
