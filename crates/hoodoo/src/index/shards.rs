//! Batches that wait for the end of a look-up, in memory while they fit and then on disk.

use std::ops::Range;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;

use crate::error::Result;
use crate::spill::Spill;

pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Batches in their order.
pub(super) struct Held {
    room_bytes: u64,
    folder: Option<PathBuf>,
    first: Vec<RecordBatch>,
    later: Option<(Spill, Vec<Range<u64>>)>,
}

impl Held {
    pub(super) fn new(memory_bytes: u64, folder: Option<&Path>) -> Self {
        Self { room_bytes: memory_bytes, folder: folder.map(Path::to_owned), first: Vec::new(), later: None }
    }

    pub(super) fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let bytes = batch.get_array_memory_size() as u64;
        let (spill, pieces) = match &mut self.later {
            None if bytes <= self.room_bytes => {
                self.room_bytes -= bytes;
                self.first.push(batch);
                return Ok(());
            }
            None => self.later.insert((Spill::new(self.folder.as_deref())?, Vec::new())),
            Some(later) => later,
        };
        pieces.push(spill.write(&batch)?);
        Ok(())
    }

    pub(super) fn into_batches(self) -> Batches {
        let later = self.later.into_iter().flat_map(|(spill, pieces)| spill.read(pieces));
        Box::new(self.first.into_iter().map(Ok).chain(later))
    }
}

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
        self.waiting_bytes +=
            (batch.get_array_memory_size() + batch.num_rows() * size_of::<[usize; 4]>()) as u64;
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
