//! What a clean removed, or would remove.

use std::fmt;

use serde::Serialize;

use super::Retention;
use crate::upkeep::clean::Obsolete;

/// The result of one run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Report {
    /// What was kept.
    pub retention: Retention,
    /// The oldest write that the retention keeps readable, if it sets such a bound.
    pub earliest_retained: Option<String>,
    /// The stream consumer for whose sake more was kept.
    pub held_by_consumer: Option<String>,
    /// The times of the cleans that completed: those that were pending, then the new one.
    pub instants: Vec<String>,
    /// The deleted files, relative to the table root.
    pub deleted: Vec<String>,
    /// Their length.
    pub bytes: u64,
    /// The partitions that had no other files, and are gone too.
    pub deleted_partitions: Vec<String>,
    /// How many partitions were listed to find them.
    pub partitions_listed: usize,
}

impl Report {
    /// Whether there was nothing to do.
    pub fn is_empty(&self) -> bool {
        self.instants.is_empty() && self.deleted.is_empty()
    }

    pub(super) fn add(&mut self, obsolete: &Obsolete) {
        for (path, size) in obsolete.paths() {
            self.deleted.push(path);
            self.bytes += size;
        }
        self.deleted_partitions.extend_from_slice(&obsolete.emptied);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.deleted.len();
        write!(f, "cleaned {count} file{}, keeping {}", if count == 1 { "" } else { "s" }, self.retention)
    }
}
