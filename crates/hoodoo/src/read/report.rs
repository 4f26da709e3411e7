//! What a read took, and what it was spared.

use serde::Serialize;

use crate::slice::Meter;

/// The figures of one read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Report {
    /// The rows delivered.
    pub rows: u64,
    /// The bytes fetched of Parquet pages and log blocks. Footers and indexes are not counted.
    pub bytes_scanned: u64,
    /// The length of all files that hold the table's rows.
    pub table_bytes: u64,
    /// How many file groups the table has.
    pub file_groups: u64,
    /// Those of which no row was read.
    pub skipped: Skipped,
}

/// File groups that were skipped, by the first thing that ruled them out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Skipped {
    /// The partition's path.
    pub by_partition: u64,
    /// The record index or the bucket index.
    pub by_index: u64,
    /// The times in the files' names, or the metadata table's column statistics.
    pub by_statistics: u64,
    /// What the files themselves say of their rows.
    pub by_footer: u64,
}

impl Skipped {
    /// All of them.
    pub fn total(self) -> u64 {
        self.by_partition + self.by_index + self.by_statistics + self.by_footer
    }
}

impl Report {
    pub(crate) fn with(self, meter: &Meter) -> Self {
        let skipped = Skipped { by_footer: meter.skipped_slices(), ..self.skipped };
        Self { bytes_scanned: meter.bytes(), skipped, ..self }
    }
}
