//! Where new keys go: small files first, then new file groups.

use std::cmp::Reverse;

use arrow::array::RecordBatch;
use hoodoo_format::records::CommitMetadata;

use crate::datafile::USUAL_COMPRESSION;
use crate::error::Result;
use crate::options::{Options, keys};
use crate::timeline::Timeline;
use crate::view::{Claims, FileSlice};

/// In smaller files the footer hides what a row takes.
const TELLING_FILE_BYTES: i64 = 4 << 20;
const COMMITS_ASKED: usize = 3;

#[derive(Clone, Copy, Debug)]
pub(super) struct Sizes {
    small_file_bytes: u64,
    full_file_bytes: u64,
    row_bytes: f64,
}

impl Sizes {
    /// Takes the size of a row from the last commits' large files, or else guesses it from `sample`.
    pub fn estimate(options: &Options, timeline: &Timeline, sample: &RecordBatch) -> Result<Self> {
        let mut row_bytes =
            sample.get_array_memory_size() as f64 / sample.num_rows().max(1) as f64 / USUAL_COMPRESSION;
        for entry in timeline.completed_writes().rev().take(COMMITS_ASKED) {
            let commit: CommitMetadata = timeline.read(entry)?;
            let telling =
                commit.write_stats().filter(|stat| stat.path.ends_with(".parquet") && stat.num_writes > 0);
            if let Some(stat) = telling
                .filter(|stat| stat.file_size_in_bytes >= TELLING_FILE_BYTES)
                .max_by_key(|stat| stat.num_writes)
            {
                row_bytes = stat.file_size_in_bytes as f64 / stat.num_writes as f64;
                break;
            }
        }
        Ok(Self {
            small_file_bytes: options.get(&keys::SMALL_FILE_BYTES),
            full_file_bytes: options.get(&keys::MAX_FILE_BYTES),
            row_bytes: row_bytes.max(1.0),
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
