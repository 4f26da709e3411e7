//! What has happened to a table.

use hoodoo_format::instant::Instant;
use hoodoo_format::records::{CLUSTER_OPERATION, CommitMetadata};
use rayon::prelude::*;
use serde::Serialize;

use crate::error::Result;
use crate::table::Table;
use crate::timeline::{Entry, Timeline};

/// An instant, and what it did or plans to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct InstantSummary {
    /// Its times, action and state.
    #[serde(flatten)]
    pub instant: Instant,
    /// `UPSERT`, `CLUSTER` and so on, for a completed write or a clustering plan.
    pub operation: Option<String>,
    /// What a completed write wrote.
    pub written: Option<Written>,
    /// How many file groups a replace commit hides, or a clustering plan takes.
    pub replaced_file_groups: Option<usize>,
}

/// Totals over some new files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Written {
    /// Base files and log files.
    pub files: u64,
    /// Their rows, copied ones included.
    pub rows: u64,
    /// Their bytes.
    pub bytes: u64,
}

/// Summarises the active timeline, oldest instant first.
pub fn timeline(table: &Table) -> Result<Vec<InstantSummary>> {
    let timeline = table.timeline()?;
    timeline.entries().par_iter().map(|entry| summarise(&timeline, entry)).collect()
}

fn summarise(timeline: &Timeline, entry: &Entry) -> Result<InstantSummary> {
    let instant = entry.instant.clone();
    let mut summary = InstantSummary { instant, operation: None, written: None, replaced_file_groups: None };
    if entry.is_completed() && entry.action.writes_data() {
        let commit: CommitMetadata = timeline.read(entry)?;
        let add = |total: u64, count: i64| total.saturating_add(count.try_into().unwrap_or(0));
        summary.written = Some(commit.write_stats().fold(Written::default(), |total, stat| Written {
            files: total.files + 1,
            rows: add(total.rows, stat.num_writes),
            bytes: add(total.bytes, stat.total_write_bytes),
        }));
        let replaces = commit.partition_to_replace_file_ids.is_some();
        summary.replaced_file_groups = replaces.then(|| commit.replaced().count());
        summary.operation = commit.operation_type;
    } else if let Some(plan) = timeline.clustering_plan(entry)? {
        summary.operation = Some(CLUSTER_OPERATION.to_owned());
        summary.replaced_file_groups = Some(plan.slices().count());
    }
    Ok(summary)
}
