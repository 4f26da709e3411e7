//! The instants that have not completed, and whether anyone is still at work on them.

use hoodoo_format::instant::{Action, Instant, State};
use serde::Serialize;

use crate::error::Result;
use crate::options::Options;
use crate::table::Table;
use crate::timeline::{Entry, Timeline};
use crate::txn::{Onlooker, Runner};

/// An instant that shows no sign of life for this long is taken to be stuck.
const SILENT_SECONDS: u64 = 3600;

/// An instant that has not completed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Pending {
    /// Its time, action and state. A clustering has the action `clustering` in every table version.
    #[serde(flatten)]
    pub instant: Instant,
    /// How long it has been in that state.
    pub seconds: u64,
    /// What became of it.
    pub standing: Standing,
}

/// What is known of a pending instant's job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// It is a plan that nobody has started.
    Scheduled,
    /// Its process or its heartbeat is alive.
    Running,
    /// It is recent, and has no heartbeat, as Java's writers have none by default.
    Unknown,
    /// It has no heartbeat, and has not moved for an hour.
    Stuck,
    /// Its process has ended, or its heartbeat has expired.
    Dead,
}

pub(super) fn find(table: &Table, timeline: &Timeline, options: &Options) -> Result<Vec<Pending>> {
    // Without one, as under a lock provider that is not supported, nothing is known of any job.
    let onlooker = Onlooker::new(table, options).ok();
    let describe = |entry: &Entry| {
        let action =
            if timeline.clustering_plan(entry)?.is_some() { Action::Clustering } else { entry.action };
        let is_plan = matches!(action, Action::Clustering | Action::Compaction | Action::LogCompaction);
        let seconds = (table.clock().now() - entry.modified).num_seconds().max(0).cast_unsigned();
        let standing = match onlooker.as_ref().map(|onlooker| onlooker.runner(entry)).transpose()? {
            Some(Runner::Hoodoo(_) | Runner::Java) => Standing::Running,
            _ if is_plan && entry.state == State::Requested => Standing::Scheduled,
            Some(Runner::Dead) => Standing::Dead,
            _ if seconds >= SILENT_SECONDS => Standing::Stuck,
            _ => Standing::Unknown,
        };
        Ok(Pending { instant: Instant { action, ..entry.instant.clone() }, seconds, standing })
    };
    timeline.pending().map(describe).collect()
}
