//! Savepoints, and the plans and results of returning to one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::avro::Record;
use super::{InstantInfo, RollbackMetadata, service_schemas};

/// `HoodieSavepointMetadata`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SavepointMetadata {
    /// Who made it.
    pub savepointed_by: String,
    /// When, in milliseconds since 1970.
    pub savepointed_at: i64,
    /// Why.
    pub comments: String,
    /// The files that it protects, by partition.
    pub partition_metadata: BTreeMap<String, SavepointPartition>,
}

impl Record for SavepointMetadata {
    fn schema(&self) -> serde_json::Value {
        service_schemas::savepoint()
    }
}

/// `HoodieSavepointPartitionMetadata`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SavepointPartition {
    /// The partition.
    pub partition_path: String,
    /// The names of its protected files.
    pub savepoint_data_file: Vec<String>,
}

/// `HoodieRestorePlan`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RestorePlan {
    /// The instants to undo, newest first.
    pub instants_to_rollback: Vec<InstantInfo>,
    /// The savepoint's time. Plans of version 1 lack it.
    pub savepoint_to_restore_timestamp: Option<String>,
}

impl Record for RestorePlan {
    fn schema(&self) -> serde_json::Value {
        service_schemas::restore_plan()
    }
}

/// `HoodieRestoreMetadata`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RestoreMetadata {
    /// The restore's own time.
    pub start_restore_time: String,
    /// How long it took.
    pub time_taken_in_millis: i64,
    /// The times of the instants it undid.
    pub instants_to_rollback: Vec<String>,
    /// What it removed, under each of those times.
    pub hoodie_restore_metadata: BTreeMap<String, Vec<RollbackMetadata>>,
    /// The instants it undid.
    pub restore_instant_info: Vec<InstantInfo>,
}

impl Record for RestoreMetadata {
    fn schema(&self) -> serde_json::Value {
        service_schemas::restore_metadata()
    }
}
