//! Rows that wait for their file, in memory up to a limit and on disk past it.
//!
//! Batches are kept whole, with a list of row numbers for each target. Cutting every batch at once would leave
//! a wide write with many thousands of tiny arrays.

use std::ops::Range;
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;

use crate::error::Result;
use crate::index::Role;
use crate::spill::Spill;

const CHUNK_BYTES: u64 = 4 << 20;
const CHUNK_ROWS: u64 = 1 << 15;

#[derive(Clone, Copy)]
struct Row {
    batch: u32,
    row: u32,
    role: Role,
}

#[derive(Default)]
struct Target {
    spilled: Vec<(Role, Range<u64>)>,
    held: Vec<Row>,
    roles: Vec<Role>,
}

/// The waiting rows of targets numbered from 0, each in arrival order.
pub(super) struct Buffers<'a> {
    targets: Vec<Target>,
    batches: Vec<RecordBatch>,
    held_bytes: u64,
    limit: u64,
    spill: Option<Spill>,
    spill_dir: &'a Path,
}

impl<'a> Buffers<'a> {
    pub fn new(limit: u64, spill_dir: &'a Path) -> Self {
        Self { targets: Vec::new(), batches: Vec::new(), held_bytes: 0, limit, spill: None, spill_dir }
    }

    /// Adds the rows of `batch` that `parts` give to each target.
    pub fn push(&mut self, batch: RecordBatch, parts: &[(usize, Role, &[u32])]) -> Result<()> {
        if parts.is_empty() {
            return Ok(());
        }
        let number = self.batches.len() as u32;
        for &(target, role, rows) in parts {
            self.targets.resize_with(self.targets.len().max(target + 1), Target::default);
            let Target { held, roles, .. } = &mut self.targets[target];
            let start = held.partition_point(|row| row.batch < number);
            let has_other_part = start < held.len();
            held.extend(rows.iter().map(|&row| Row { batch: number, row, role }));
            if has_other_part {
                held[start..].sort_by_key(|row| row.row);
            }
            roles.extend((!roles.contains(&role)).then_some(role));
            self.held_bytes += (2 * size_of::<Row>() * rows.len()) as u64;
        }
        self.held_bytes += batch.get_array_memory_size() as u64;
        self.batches.push(batch);
        if self.held_bytes > self.limit { self.spill_all() } else { Ok(()) }
    }

    pub fn has(&self, target: usize, role: Role) -> bool {
        self.targets.get(target).is_some_and(|target| target.roles.contains(&role))
    }

    /// The target's rows whose role is `wanted`, in batches of one role each.
    pub fn read(
        &self,
        target: usize,
        wanted: impl Fn(Role) -> bool + Copy + Send,
    ) -> impl Iterator<Item = Result<(Role, RecordBatch)>> + Send {
        let target = &self.targets[target];
        let (roles, places): (Vec<_>, Vec<_>) =
            target.spilled.iter().filter(|(role, _)| wanted(*role)).cloned().unzip();
        let spilled = self.spill.as_ref().map(|spill| spill.read(places)).into_iter().flatten();
        let held = target.held.iter().copied().filter(|row| wanted(row.role)).collect();
        roles.into_iter().zip(spilled).map(|(role, batch)| Ok((role, batch?))).chain(self.gather(held))
    }

    fn gather(&self, rows: Vec<Row>) -> impl Iterator<Item = Result<(Role, RecordBatch)>> + Send {
        let (batches, mut done) = (&self.batches, 0);
        let widest = rows.first().into_iter().chain(rows.last()).map(|row| &batches[row.batch as usize]);
        let row_bytes =
            widest.map(|batch| batch.get_array_memory_size() / batch.num_rows()).max().unwrap_or(1);
        let most = (CHUNK_BYTES / (row_bytes as u64).max(1)).clamp(1, CHUNK_ROWS) as usize;
        std::iter::from_fn(move || {
            let role = rows.get(done)?.role;
            let count = rows[done..].iter().take(most).take_while(|row| row.role == role).count();
            let chunk = &rows[done..done + count];
            done += count;
            let (mut sources, mut picks) = (Vec::new(), Vec::with_capacity(count));
            for run in chunk.chunk_by(|a, b| a.batch == b.batch) {
                picks.extend(run.iter().map(|row| (sources.len(), row.row as usize)));
                sources.push(&batches[run[0].batch as usize]);
            }
            Some(interleave_record_batch(&sources, &picks).map(|batch| (role, batch)).map_err(Into::into))
        })
    }

    fn spill_all(&mut self) -> Result<()> {
        let mut spill = self.spill.take().map_or_else(|| Spill::new(Some(self.spill_dir)), Ok)?;
        for target in 0..self.targets.len() {
            let held = std::mem::take(&mut self.targets[target].held);
            let written = self
                .gather(held)
                .map(|chunk| chunk.and_then(|(role, batch)| Ok((role, spill.write(&batch)?))));
            let mut written = written.collect::<Result<_>>()?;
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
                let batch = RecordBatch::try_from_iter([(
                    "n",
                    Arc::new(Int32Array::from_iter_values(first..first + 4)) as _,
                )]);
                let parts = [(1, Role::Change, &[0, 3][..]), (0, Role::New, &[2]), (1, Role::Leave, &[1])];
                buffers.push(batch.unwrap(), &parts).unwrap();
            }
            let values = |target, wanted: fn(Role) -> bool| {
                let batches = buffers.read(target, wanted).map(|chunk| chunk.unwrap().1);
                Vec::from_iter(
                    batches.flat_map(|batch| batch.column(0).as_primitive::<Int32Type>().values().to_vec()),
                )
            };
            assert_eq!(values(0, |_| true), [2, 6, 10]);
            assert_eq!(values(1, |_| true), [0, 1, 3, 4, 5, 7, 8, 9, 11]);
            assert_eq!(values(1, |role| role == Role::Leave), [1, 5, 9]);
        }
    }
}
