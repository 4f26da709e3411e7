//! Rollback plans and results.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::avro::Record;
use super::schemas;
use crate::instant::Instant;

/// `HoodieInstantInfo`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InstantInfo {
    /// The requested time.
    pub commit_time: String,
    /// The action's name.
    pub action: String,
}

impl From<&Instant> for InstantInfo {
    fn from(instant: &Instant) -> Self {
        Self { commit_time: instant.time.clone(), action: instant.action.name().to_owned() }
    }
}

/// `HoodieRollbackPlan`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollbackPlan {
    /// The instant to undo.
    pub instant_to_rollback: InstantInfo,
    /// What to delete.
    #[serde(rename = "RollbackRequests")]
    pub requests: Vec<RollbackRequest>,
}

impl Record for RollbackPlan {
    fn schema(&self) -> serde_json::Value {
        schemas::rollback_plan()
    }
}

/// `HoodieRollbackRequest`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollbackRequest {
    /// The partition.
    pub partition_path: String,
    /// The file group that gets a rollback block; empty if files are deleted.
    pub file_id: String,
    /// The base instant of the slice that gets a rollback block; empty if files are deleted.
    pub latest_base_instant: String,
    /// Absolute paths.
    pub files_to_be_deleted: Vec<String>,
    /// The logs whose blocks are cancelled, with their sizes.
    pub log_blocks_to_be_deleted: BTreeMap<String, i64>,
}

/// `HoodieRollbackMetadata`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollbackMetadata {
    /// The rollback's own time.
    pub start_rollback_time: String,
    /// How long it took.
    pub time_taken_in_millis: i64,
    /// How many files it deleted.
    pub total_files_deleted: i32,
    /// The times of the instants it undid.
    pub commits_rollback: Vec<String>,
    /// What it did in each partition.
    pub partition_metadata: BTreeMap<String, RollbackPartition>,
    /// The instants it undid.
    pub instants_rollback: Vec<InstantInfo>,
}

impl RollbackMetadata {
    /// The result of the rollback at `time` once it has deleted every file that `plan` names.
    pub fn of_plan(time: &str, plan: &RollbackPlan) -> Self {
        let mut partition_metadata = BTreeMap::<String, RollbackPartition>::new();
        let mut total_files_deleted = 0i32;
        for request in &plan.requests {
            let partition = partition_metadata.entry(request.partition_path.clone()).or_default();
            partition.partition_path.clone_from(&request.partition_path);
            for file in &request.files_to_be_deleted {
                partition.success_delete_files.push(file.clone());
                total_files_deleted = total_files_deleted.saturating_add(1);
            }
        }
        Self {
            start_rollback_time: time.to_owned(),
            time_taken_in_millis: 0,
            total_files_deleted,
            commits_rollback: vec![plan.instant_to_rollback.commit_time.clone()],
            partition_metadata,
            instants_rollback: vec![plan.instant_to_rollback.clone()],
        }
    }
}

impl Record for RollbackMetadata {
    fn schema(&self) -> serde_json::Value {
        schemas::rollback_metadata()
    }
}

/// `HoodieRollbackPartitionMetadata`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollbackPartition {
    /// The partition.
    pub partition_path: String,
    /// Absolute paths of the deleted files.
    pub success_delete_files: Vec<String>,
    /// Absolute paths of files that could not be deleted.
    pub failed_delete_files: Vec<String>,
    /// The logs that received a rollback block, with their sizes.
    pub rollback_log_files: BTreeMap<String, i64>,
    /// The logs that the undone instant wrote, with their sizes.
    pub log_files_from_failed_commit: BTreeMap<String, i64>,
}
