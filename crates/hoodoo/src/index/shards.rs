//! Keys and placements that are too many for memory.

use std::ops::Range;
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;

use crate::error::Result;
use crate::spill::{Batches, Spill, held_bytes};

/// Rows on disk, dealt out into shards. Each shard keeps the order in which its rows came.
pub(super) struct Shards {
    spill: Spill,
    pieces: Vec<Vec<Range<u64>>>,
    buffer_bytes: u64,
    waiting: Vec<RecordBatch>,
    waiting_rows: Vec<Vec<(usize, usize)>>,
    waiting_bytes: u64,
}

impl Shards {
    pub(super) fn new(count: usize, buffer_bytes: u64, folder: Option<&Path>) -> Result<Self> {
        Ok(Self {
            spill: Spill::new(folder)?,
            pieces: vec![Vec::new(); count],
            buffer_bytes,
            waiting: Vec::new(),
            waiting_rows: vec![Vec::new(); count],
            waiting_bytes: 0,
        })
    }

    /// A row goes to the shard that is the remainder of its `number`.
    pub(super) fn push(&mut self, batch: RecordBatch, number: impl Fn(usize) -> u64) -> Result<()> {
        let count = self.pieces.len() as u64;
        for row in 0..batch.num_rows() {
            self.waiting_rows[(number(row) % count) as usize].push((self.waiting.len(), row));
        }
        self.waiting_bytes += held_bytes(&batch) + (batch.num_rows() * size_of::<[usize; 4]>()) as u64;
        self.waiting.push(batch);
        if self.waiting_bytes < self.buffer_bytes { Ok(()) } else { self.flush() }
    }

    pub(super) fn finish(mut self) -> Result<Vec<Batches>> {
        self.flush()?;
        Ok(self.pieces.into_iter().map(|pieces| self.spill.read(pieces)).collect())
    }

    fn flush(&mut self) -> Result<()> {
        let batches: Vec<_> = self.waiting.iter().collect();
        for (rows, pieces) in self.waiting_rows.iter_mut().map(std::mem::take).zip(&mut self.pieces) {
            if !rows.is_empty() {
                pieces.push(self.spill.write(&interleave_record_batch(&batches, &rows)?)?);
            }
        }
        self.waiting.clear();
        self.waiting_bytes = 0;
        Ok(())
    }
}
