//! The content of timeline files.
//!
//! Each type holds the fields that Hoodoo uses. Reading skips the others, and writing leaves them null.

mod archived;
mod avro;
mod clean;
mod commit;
mod plans;
mod rollback;
mod savepoint;
mod schemas;
mod service_schemas;

pub use archived::{ArchivedEntries, HistoryFile, HistoryName, Manifest, StateFile, archive_block};
pub use avro::Record;
pub use clean::{ActionInstant, CleanFile, CleanMetadata, CleanPartition, CleanPlan, SAVEPOINTS_KEY};
pub use commit::{CommitMetadata, SCHEMA_KEY, WriteStat};
pub use plans::{
    CLUSTER_OPERATION, ClusteringGroup, ClusteringPlan, ClusteringStrategy, CompactionOperation,
    CompactionPlan, RequestedReplace, SliceInfo,
};
pub use rollback::{InstantInfo, RollbackMetadata, RollbackPartition, RollbackPlan, RollbackRequest};
pub use savepoint::{RestoreMetadata, RestorePlan, SavepointMetadata, SavepointPartition};
pub use service_schemas::history_schema;

#[cfg(test)]
mod tests;
