//! The content of timeline files.
//!
//! Each type holds the fields that Hoodoo uses. Reading skips the others, and writing leaves them null.

mod avro;
mod commit;
mod plans;
mod rollback;
mod schemas;

pub use avro::Record;
pub use commit::{CommitMetadata, SCHEMA_KEY, WriteStat};
pub use plans::{
    CLUSTER_OPERATION, ClusteringGroup, ClusteringPlan, ClusteringStrategy, CompactionOperation,
    CompactionPlan, RequestedReplace, SliceInfo,
};
pub use rollback::{InstantInfo, RollbackMetadata, RollbackPartition, RollbackPlan, RollbackRequest};

#[cfg(test)]
mod tests;
