//! Batches on disk.

use std::fs::File;
use std::hash::BuildHasher;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use foldhash::quality::FixedState;

use super::merge::{Job, Stream};
use super::versions::Versions;
use crate::error::{Context, Error, Result};
use crate::memory::{cannot_spill, scratch_file};

const PARTITIONS: usize = 32;

/// A scratch file of batches that can be read back in any order.
pub(super) struct Spill {
    file: Arc<File>,
    folder: PathBuf,
    len: u64,
}

impl Spill {
    pub(super) fn new(job: &Job) -> Result<Self> {
        let folder = job.spill_dir.clone().unwrap_or_else(std::env::temp_dir);
        let file = scratch_file(&folder).context(|| cannot_spill(&folder))?;
        Ok(Self { file: Arc::new(file), folder, len: 0 })
    }

    /// Appends `batch`, and returns where it lies.
    pub(super) fn write(&mut self, batch: &RecordBatch) -> Result<Range<u64>> {
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(batch)?;
        let bytes = writer.into_inner()?;
        let start = self.len;
        self.file.write_all_at(&bytes, start).context(|| cannot_spill(&self.folder))?;
        self.len += bytes.len() as u64;
        Ok(start..self.len)
    }

    pub(super) fn read(&self, pieces: Vec<Range<u64>>) -> Stream<RecordBatch> {
        let file = Arc::clone(&self.file);
        Box::new(pieces.into_iter().map(move |piece| {
            let mut bytes = vec![0; (piece.end - piece.start) as usize];
            file.read_exact_at(&mut bytes, piece.start).context(|| "cannot read spilled rows")?;
            let batch = StreamReader::try_new(bytes.as_slice(), None)?.next().transpose()?;
            batch.ok_or_else(|| Error::failed("spilled rows are missing"))
        }))
    }
}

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
            spill: Spill::new(job)?,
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
