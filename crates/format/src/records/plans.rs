//! Clustering and compaction plans.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::avro::Record;
use super::schemas;

/// The operation type of a clustering, in its plan and in its commit.
pub const CLUSTER_OPERATION: &str = "CLUSTER";

/// `HoodieRequestedReplaceMetadata`: the requested file of a clustering or an overwrite.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RequestedReplace {
    /// [`CLUSTER_OPERATION`] for a clustering.
    pub operation_type: Option<String>,
    /// The plan, for a clustering.
    pub clustering_plan: Option<ClusteringPlan>,
    /// Whatever the scheduler keeps.
    pub extra_metadata: BTreeMap<String, String>,
}

impl RequestedReplace {
    /// The request to run `plan`.
    pub fn clustering(plan: ClusteringPlan) -> Self {
        Self {
            operation_type: Some(CLUSTER_OPERATION.to_owned()),
            clustering_plan: Some(plan),
            ..Self::default()
        }
    }

    /// The plan, unless this is an overwrite.
    pub fn into_plan(self) -> Option<ClusteringPlan> {
        self.clustering_plan.filter(|_| self.operation_type.as_deref() == Some(CLUSTER_OPERATION))
    }
}

impl Record for RequestedReplace {
    fn schema(&self) -> serde_json::Value {
        schemas::requested_replace()
    }
}

/// `HoodieClusteringPlan`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusteringPlan {
    /// The slices to rewrite, in groups.
    pub input_groups: Vec<ClusteringGroup>,
    /// How to rewrite them. Java cannot execute a plan that lacks it.
    pub strategy: Option<ClusteringStrategy>,
    /// Whatever the scheduler keeps.
    pub extra_metadata: BTreeMap<String, String>,
    /// Whether rows keep their commit time and sequence number.
    pub preserve_hoodie_metadata: Option<bool>,
    /// Partitions that Java's next incremental scheduling must look at although nothing wrote to them.
    pub missing_schedule_partitions: Option<Vec<String>>,
}

impl ClusteringPlan {
    /// The slices of every group.
    pub fn slices(&self) -> impl Iterator<Item = &SliceInfo> {
        self.input_groups.iter().flat_map(|group| &group.slices)
    }
}

/// `HoodieClusteringGroup`: slices that are rewritten together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusteringGroup {
    /// The inputs.
    pub slices: Vec<SliceInfo>,
    /// Sizes, under Java's `TOTAL_*` names.
    pub metrics: BTreeMap<String, f64>,
    /// How many files Spark writes.
    pub num_output_file_groups: i32,
    /// Consistent hashing keeps its bucket changes here.
    pub extra_metadata: BTreeMap<String, String>,
}

/// `HoodieSliceInfo`. Its paths are absolute, and name the place where the table was when it was planned.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SliceInfo {
    /// The base file; empty if there is none.
    pub data_file_path: String,
    /// The log files.
    pub delta_file_paths: Vec<String>,
    /// The file group.
    pub file_id: String,
    /// The partition, relative to the table root.
    pub partition_path: String,
    /// The source file of a bootstrapped slice; empty otherwise.
    pub bootstrap_file_path: String,
}

/// `HoodieClusteringStrategy`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusteringStrategy {
    /// The Java class that the scheduler would execute the plan with.
    pub strategy_class_name: String,
    /// The sort columns, and the like.
    pub strategy_params: BTreeMap<String, String>,
}

/// `HoodieCompactionPlan`, for compaction and log compaction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CompactionPlan {
    /// One for each slice.
    pub operations: Vec<CompactionOperation>,
    /// 2 if the operations hold file names, 1 if they hold paths.
    pub version: i32,
}

impl Record for CompactionPlan {
    fn schema(&self) -> serde_json::Value {
        schemas::compaction_plan()
    }
}

/// `HoodieCompactionOperation`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CompactionOperation {
    /// The slice's base instant.
    pub base_instant_time: String,
    /// The log files, oldest first.
    pub delta_file_paths: Vec<String>,
    /// The base file.
    pub data_file_path: Option<String>,
    /// The file group.
    pub file_id: String,
    /// The partition.
    pub partition_path: String,
    /// Sizes, by which Java orders and limits operations.
    pub metrics: BTreeMap<String, f64>,
}
