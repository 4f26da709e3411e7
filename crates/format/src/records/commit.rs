//! What a completed write records.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::avro::{Record, malformed};
use super::{CLUSTER_OPERATION, schemas};
use crate::Result;
use crate::instant::Layout;

/// The key of [`CommitMetadata::extra_metadata`] that holds the table's Avro schema, without meta columns.
pub const SCHEMA_KEY: &str = "schema";
/// The operation type of a compaction.
const COMPACT_OPERATION: &str = "COMPACT";

/// `HoodieCommitMetadata`, or `HoodieReplaceCommitMetadata` if it names replaced file groups.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CommitMetadata {
    /// The files written, by partition.
    pub partition_to_write_stats: BTreeMap<String, Vec<WriteStat>>,
    /// Whether this is a compaction.
    pub compacted: bool,
    /// The schema, and whatever else the writer keeps.
    pub extra_metadata: BTreeMap<String, String>,
    /// `UPSERT`, `CLUSTER` and so on. Old Flink writers leave it out.
    pub operation_type: Option<String>,
    /// The file groups that a replace commit hides, by partition. `None` in other commits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition_to_replace_file_ids: Option<BTreeMap<String, Vec<String>>>,
}

impl CommitMetadata {
    /// The record of an `operation` that wrote the files of `stats`.
    pub fn of(operation: &str, stats: impl IntoIterator<Item = WriteStat>) -> Self {
        let mut commit = Self { operation_type: Some(operation.to_owned()), ..Self::default() };
        for stat in stats {
            commit.partition_to_write_stats.entry(stat.partition_path.clone()).or_default().push(stat);
        }
        commit
    }

    /// The same for a compaction.
    pub fn of_compaction(stats: impl IntoIterator<Item = WriteStat>) -> Self {
        Self { compacted: true, ..Self::of(COMPACT_OPERATION, stats) }
    }

    /// Whether its operation is one of the table services, which move rows and change none.
    pub fn is_of_service(&self) -> bool {
        matches!(self.operation_type.as_deref(), Some(CLUSTER_OPERATION | COMPACT_OPERATION | "LOG_COMPACT"))
    }

    /// The content of the completed file.
    pub fn encode(&self, layout: Layout) -> Result<Vec<u8>> {
        match layout {
            Layout::V1 => serde_json::to_vec_pretty(self).map_err(malformed),
            Layout::V2 => self.to_avro(),
        }
    }

    /// Every file written.
    pub fn write_stats(&self) -> impl Iterator<Item = &WriteStat> {
        self.partition_to_write_stats.values().flatten()
    }

    /// The path and length of every change data file.
    pub fn change_files(&self) -> impl Iterator<Item = (&str, u64)> {
        let files = self.write_stats().flat_map(|stat| stat.cdc_stats.iter().flatten());
        files.map(|(path, size)| (path.as_str(), size.unsigned_abs()))
    }

    /// The partition and file id of every replaced file group.
    pub fn replaced(&self) -> impl Iterator<Item = (&str, &str)> {
        let partitions = self.partition_to_replace_file_ids.iter().flatten();
        partitions.flat_map(|(partition, ids)| ids.iter().map(move |id| (partition.as_str(), id.as_str())))
    }
}

impl Record for CommitMetadata {
    fn schema(&self) -> serde_json::Value {
        schemas::commit(self.partition_to_replace_file_ids.is_some())
    }
}

/// `HoodieWriteStat`: one file of a commit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WriteStat {
    /// The file group.
    pub file_id: String,
    /// The file, relative to the table root.
    pub path: String,
    /// The base instant that this file follows; the text `null` for a new file group.
    pub prev_commit: String,
    /// Rows in the file, copied ones included.
    pub num_writes: i64,
    /// Rows deleted.
    pub num_deletes: i64,
    /// Rows updated.
    pub num_update_writes: i64,
    /// Rows inserted.
    pub num_inserts: i64,
    /// Bytes written.
    pub total_write_bytes: i64,
    /// Records that could not be written.
    pub total_write_errors: i64,
    /// The partition.
    pub partition_path: String,
    /// The file's exact length, which Java trusts without asking storage.
    pub file_size_in_bytes: i64,
    /// For a log file, the version in its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_version: Option<i32>,
    /// For a log file, where this commit's blocks start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_offset: Option<i64>,
    /// For a log file, the name of the slice's base file, or empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_file: Option<String>,
    /// For a log file, its name; up to table version 6, those of all the slice's logs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_files: Option<Vec<String>>,
    /// The path and size of each change data file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cdc_stats: Option<BTreeMap<String, i64>>,
    /// Log records that a compaction read.
    pub total_log_records: i64,
    /// Log files that a compaction read.
    pub total_log_files_compacted: i64,
    /// Bytes of log files that a compaction read.
    pub total_log_size_compacted: i64,
    /// Rows that a compaction updated.
    pub total_updated_records_compacted: i64,
    /// Log blocks that a compaction read.
    pub total_log_blocks: i64,
    /// Corrupt blocks that a compaction met.
    pub total_corrupt_log_block: i64,
    /// Rollback blocks that a compaction met.
    pub total_rollback_blocks: i64,
}

impl WriteStat {
    /// The stat of the base file that starts a new file group.
    pub fn new_file_group(partition: &str, file_id: &str, name: &str, rows: u64, size: u64) -> Self {
        let (rows, size) = (rows.cast_signed(), size.cast_signed());
        Self {
            file_id: file_id.to_owned(),
            path: crate::names::join(partition, name),
            prev_commit: "null".to_owned(),
            num_writes: rows,
            num_inserts: rows,
            total_write_bytes: size,
            partition_path: partition.to_owned(),
            file_size_in_bytes: size,
            ..Self::default()
        }
    }
}
