//! What a write did.

use std::path::PathBuf;

use serde::Serialize;

use super::pipeline::Pipeline;

/// The result of one write.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Report {
    /// The commit's time; `None` if there was nothing to write.
    pub instant: Option<String>,
    /// Whether this write created the table.
    pub created: bool,
    /// The input rows that were accepted.
    pub rows: u64,
    /// Rows under keys that the table lacked, or written without a look-up.
    pub inserted: u64,
    /// Rows that replaced a stored row, or went to a log to do so.
    pub updated: u64,
    /// Rows deleted, those that moved to another partition included.
    pub deleted: u64,
    /// Bad records that `write.ignore.failed` set aside.
    pub rejected: u64,
    /// Where they are.
    pub rejects_file: Option<PathBuf>,
    /// Base files and logs written.
    pub files: u64,
    /// Their length.
    pub bytes: u64,
    /// File groups that an overwrite or a partition delete hid.
    pub replaced_file_groups: u64,
    /// How often it was written again after losing to another writer.
    pub retries: u64,
    /// What was made of the input, such as added columns.
    pub notes: Vec<String>,
    /// The services that had something to do, or failed.
    pub services: Vec<ServiceReport>,
    /// How the write was carried out.
    pub pipeline: Pipeline,
}

impl Report {
    pub(super) fn empty(pipeline: Pipeline) -> Self {
        Self {
            instant: None,
            created: false,
            rows: 0,
            inserted: 0,
            updated: 0,
            deleted: 0,
            rejected: 0,
            rejects_file: None,
            files: 0,
            bytes: 0,
            replaced_file_groups: 0,
            retries: 0,
            notes: Vec::new(),
            services: Vec::new(),
            pipeline,
        }
    }
}

/// One service that ran after the commit. Its failure does not undo the commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ServiceReport {
    /// `compaction`, `clustering`, `clean` or `archive`.
    pub service: &'static str,
    /// Whether it failed.
    pub failed: bool,
    /// What it did, or why it failed.
    pub summary: String,
}
