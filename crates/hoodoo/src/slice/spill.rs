//! Versions on disk, split by key.

use std::hash::BuildHasher;
use std::ops::Range;

use arrow::compute::interleave_record_batch;
use foldhash::quality::FixedState;

use super::merge::{Job, Stream};
use super::versions::Versions;
use crate::error::Result;
pub(super) use crate::spill::Spill;

const PARTITIONS: usize = 32;

/// Spills versions so that those of one record land in one partition, in the order they came.
pub(super) struct Partitioner {
    spill: Spill,
    hasher: FixedState,
    pieces: Vec<Vec<Range<u64>>>,
    waiting: Vec<Versions>,
    waiting_bytes: usize,
    buffer_bytes: usize,
}

impl Partitioner {
    /// Partitioners of one `seed` agree with each other.
    pub(super) fn new(job: &Job, seed: u64) -> Result<Self> {
        Ok(Self {
            spill: Spill::new(job.spill_dir.as_deref())?,
            hasher: FixedState::with_seed(seed),
            pieces: vec![Vec::new(); PARTITIONS],
            waiting: Vec::new(),
            waiting_bytes: 0,
            buffer_bytes: job.budget.buffer_bytes(),
        })
    }

    pub(super) fn push(&mut self, versions: Versions) -> Result<()> {
        self.waiting_bytes += versions.bytes();
        self.waiting.push(versions);
        if self.waiting_bytes < self.buffer_bytes { Ok(()) } else { self.flush() }
    }

    pub(super) fn finish(mut self) -> Result<Vec<Stream<Versions>>> {
        self.flush()?;
        let read =
            |pieces| Box::new(self.spill.read(pieces).map(|batch| batch.map(Versions::from_batch))) as _;
        Ok(self.pieces.into_iter().map(read).collect())
    }

    fn flush(&mut self) -> Result<()> {
        let mut partitions = vec![Vec::new(); PARTITIONS];
        for (batch, versions) in self.waiting.iter().enumerate() {
            for row in 0..versions.len() {
                partitions[self.hasher.hash_one(versions.identity(row)) as usize % PARTITIONS]
                    .push((batch, row));
            }
        }
        let batches: Vec<_> = self.waiting.iter().map(|versions| &versions.batch).collect();
        for (rows, pieces) in partitions.iter().zip(&mut self.pieces).filter(|(rows, _)| !rows.is_empty()) {
            pieces.push(self.spill.write(&interleave_record_batch(&batches, rows)?)?);
        }
        self.waiting.clear();
        self.waiting_bytes = 0;
        Ok(())
    }
}
