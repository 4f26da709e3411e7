//! Clean plans and results.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::avro::Record;
use super::service_schemas;
use crate::instant::Instant;

/// The key, in the extra metadata of a clean, of the savepoints that it honoured, as a comma list.
pub const SAVEPOINTS_KEY: &str = "savepointed_timestamps";

/// `HoodieCleanerPlan`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CleanPlan {
    /// The oldest write that stays readable; `None` when only file versions are counted.
    pub earliest_instant_to_retain: Option<ActionInstant>,
    /// The newest completed write when the plan was made.
    pub last_completed_commit_timestamp: String,
    /// `KEEP_LATEST_COMMITS`, `KEEP_LATEST_BY_HOURS` or `KEEP_LATEST_FILE_VERSIONS`.
    pub policy: String,
    /// File names by partition, in plans of version 1.
    pub files_to_be_deleted_per_partition: BTreeMap<String, Vec<String>>,
    /// Java takes the files from one map or the other by this number.
    pub version: i32,
    /// Files by partition, in plans of version 2.
    pub file_paths_to_be_deleted_per_partition: BTreeMap<String, Vec<CleanFile>>,
    /// Partitions that the clean leaves empty.
    pub partitions_to_be_deleted: Vec<String>,
    /// Whatever the scheduler keeps. The result repeats it.
    pub extra_metadata: BTreeMap<String, String>,
}

impl CleanPlan {
    /// The version of the plans and results that Hoodoo writes.
    pub const VERSION: i32 = 2;

    /// The partition and the path or name of each file to delete, leaving out the sources of a bootstrap.
    pub fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        let names = (self.files_to_be_deleted_per_partition.iter())
            .flat_map(|(partition, names)| names.iter().map(move |name| (&**partition, &**name)));
        let paths = self.file_paths_to_be_deleted_per_partition.iter().flat_map(|(partition, files)| {
            let own = files.iter().filter(|file| !file.is_bootstrap_base_file);
            own.map(move |file| (&**partition, &*file.file_path))
        });
        names.chain(paths)
    }
}

impl Record for CleanPlan {
    fn schema(&self) -> serde_json::Value {
        service_schemas::clean_plan()
    }
}

/// `HoodieActionInstant`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ActionInstant {
    /// The requested time.
    pub timestamp: String,
    /// The action's name.
    pub action: String,
    /// The state, in capitals.
    pub state: String,
}

impl From<&Instant> for ActionInstant {
    fn from(instant: &Instant) -> Self {
        Self {
            timestamp: instant.time.clone(),
            action: instant.action.name().to_owned(),
            state: instant.state.to_string().to_ascii_uppercase(),
        }
    }
}

/// `HoodieCleanFileInfo`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CleanFile {
    /// An absolute path in the place where the table was when the plan was made.
    pub file_path: String,
    /// Whether the file lies outside the table, as the source of a bootstrap.
    pub is_bootstrap_base_file: bool,
}

/// `HoodieCleanMetadata`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CleanMetadata {
    /// The clean's own time.
    pub start_clean_time: String,
    /// How long it took.
    pub time_taken_in_millis: i64,
    /// How many files it deleted.
    pub total_files_deleted: i32,
    /// The time of the oldest write that stays readable; empty when only file versions are counted.
    pub earliest_commit_to_retain: String,
    /// The newest completed write when the plan was made.
    pub last_completed_commit_timestamp: String,
    /// What it did in each partition.
    pub partition_metadata: BTreeMap<String, CleanPartition>,
    /// See [`CleanPlan::VERSION`].
    pub version: i32,
    /// The same for the sources of a bootstrap.
    pub bootstrap_partition_metadata: BTreeMap<String, CleanPartition>,
    /// That of the plan.
    pub extra_metadata: BTreeMap<String, String>,
}

impl CleanMetadata {
    /// The partition and name of each file that is gone. Some releases list one that was gone already as failed.
    pub fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.partition_metadata.iter().flat_map(|(partition, cleaned)| {
            let names = cleaned.success_delete_files.iter().chain(&cleaned.failed_delete_files);
            names.map(move |name| (&**partition, crate::names::split(name).1))
        })
    }
}

impl Record for CleanMetadata {
    fn schema(&self) -> serde_json::Value {
        service_schemas::clean_metadata()
    }
}

/// `HoodieCleanPartitionMetadata`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CleanPartition {
    /// The partition.
    pub partition_path: String,
    /// That of the plan.
    pub policy: String,
    /// The names of the files in the plan.
    pub delete_path_patterns: Vec<String>,
    /// The names of the deleted files.
    pub success_delete_files: Vec<String>,
    /// The names of files that could not be deleted.
    pub failed_delete_files: Vec<String>,
    /// Whether the partition itself is gone.
    pub is_partition_deleted: bool,
}
