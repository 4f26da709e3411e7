//! Where new keys go: small files first, then new file groups.

use std::cmp::Reverse;

use arrow::array::RecordBatch;

use super::job::Job;
use crate::datafile::{BatchWriter, Nowhere, RollingWriter, Scratch, Workspace};
use crate::error::Result;
use crate::spill::held_bytes;
use crate::view::{Claims, FileSlice};

const SAMPLE_ROWS: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(super) struct Sizes {
    small_file_bytes: u64,
    full_file_bytes: u64,
    row_bytes: f64,
}

impl Sizes {
    /// Learns what a row takes by encoding the start of `sample`. Call it inside the thread pool.
    pub fn measure(job: &Job, sample: &RecordBatch) -> Result<Self> {
        let memory = job.memory.input();
        let scratch = Scratch::for_job(Some(job.spill_dir), memory);
        let workspace = Workspace::new(memory, &scratch);
        let bytes_of = |rows: usize| -> Result<u64> {
            let mut writer = BatchWriter::new(RollingWriter {
                schema: job.schema,
                settings: job.settings,
                workspace,
                destination: &Nowhere,
            });
            writer.write(&sample.slice(0, rows))?;
            Ok(writer.finish()?.iter().map(|file| file.size).sum())
        };
        let rows = sample.num_rows().min(SAMPLE_ROWS);
        // A file of one row is nearly all footer and page headers.
        let row_bytes = bytes_of(rows)?.saturating_sub(bytes_of(rows.min(1))?) as f64 / rows.max(1) as f64;
        let guess = held_bytes(sample) as f64 / sample.num_rows().max(1) as f64;
        Ok(Self {
            small_file_bytes: job.small_file_bytes,
            full_file_bytes: job.settings.target_bytes,
            row_bytes: if rows > 1 { row_bytes } else { guess }.max(1.0),
        })
    }

    /// How many rows fill a new file.
    pub fn rows_in_new_file(&self) -> u64 {
        self.rows_beside(0).max(1)
    }

    /// The slices that can take more rows, each with how many; the one to fill first is last.
    ///
    /// A slice with logs is passed over, since adding to its base file would mean compacting it.
    pub fn small_files(&self, slices: &[FileSlice], claims: &Claims) -> Vec<(FileSlice, u64)> {
        let is_small =
            |slice: &&FileSlice| slice.logs.is_empty() && slice.base_bytes() < self.small_file_bytes;
        let free = slices
            .iter()
            .filter(is_small)
            .filter(|slice| claims.get(&slice.partition, &slice.file_id).is_none());
        let mut rooms: Vec<_> = free
            .map(|slice| (slice.clone(), self.rows_beside(slice.base_bytes())))
            .filter(|(_, rows)| *rows > 0)
            .collect();
        rooms.sort_by_key(|(slice, _)| Reverse(slice.base_bytes()));
        rooms
    }

    fn rows_beside(&self, bytes: u64) -> u64 {
        (self.full_file_bytes.saturating_sub(bytes) as f64 / self.row_bytes) as u64
    }
}
