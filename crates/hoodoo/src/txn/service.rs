//! Instants that begin and end under one holding of the lock: cleans, savepoints, rollbacks and restores.

use chrono::{NaiveDateTime, TimeDelta};
use hoodoo_format::instant::{Action, parse_time};
use hoodoo_format::records::CleanPlan;

use super::rollback::undoes_a_commit;
use super::times::Times;
use super::{Locked, Session};
use crate::ambient::age;
use crate::error::{Error, Result};
use crate::metadata::NextTime;
use crate::table::Table;
use crate::timeline::{Entry, Timeline};
use crate::upkeep::clean::PLANNER_KEY;

impl Session {
    /// The table, with its properties as they were when the run began.
    pub(crate) fn table(&self) -> &Table {
        &self.table
    }

    /// What the clocks of the table's writers show.
    pub(crate) fn wall_time(&self, timeline: &Timeline) -> NaiveDateTime {
        Times::new(&self.table, timeline).now()
    }

    /// Whether another writer may be executing the pending clean `entry`, as seen under the lock.
    pub(crate) fn may_be_cleaning(&self, timeline: &Timeline, entry: &Entry) -> Result<bool> {
        let timeout = self.settings.heartbeat_timeout;
        if age(self.clock(), entry.modified) >= timeout {
            return Ok(false);
        }
        let plan = timeline.read_plan::<CleanPlan>(entry)?;
        // Copying a table renews the times of its files, but neither the instant's time nor the plan's paths.
        let root = self.table.storage().uri("");
        let root = root.strip_prefix("file:").unwrap_or(&root);
        let since_planned = parse_time(&entry.time).map(|time| self.wall_time(timeline) - time);
        let is_copy = since_planned > TimeDelta::from_std(timeout).ok()
            && plan.files().all(|(_, path)| !path.contains(root));
        Ok(!is_copy && !plan.extra_metadata.contains_key(PLANNER_KEY))
    }

    /// Fails while completed instants are being undone, or were when a run died.
    pub(crate) fn check_settled(&self, timeline: &Timeline) -> Result<()> {
        for entry in timeline.pending() {
            if self.unsettles(timeline, entry)? {
                return Err(unsettled(entry));
            }
        }
        Ok(())
    }

    pub(super) fn unsettles(&self, timeline: &Timeline, pending: &Entry) -> Result<bool> {
        Ok(pending.action == Action::Restore || undoes_a_commit(self.table.storage(), timeline, pending)?)
    }
}

fn unsettled(entry: &Entry) -> Error {
    let (instant, verb) = (&entry.instant, entry.action);
    Error::conflict(format!(
        "the table is busy with the {instant}; if its job is gone, finish it with hoodoo {verb}"
    ))
}

impl Locked<'_> {
    /// Publishes the completed file of the instant at `time`.
    pub(crate) fn complete(&mut self, time: &str, action: Action, record: Vec<u8>) -> Result<()> {
        let completed = self.completed(time, action)?;
        self.lock.check()?;
        self.table.storage().create(&self.timeline.path(&completed), record).map(drop)
    }

    /// Runs `change`, which may draw instant times for the metadata table.
    pub(crate) fn with_metadata<T>(&mut self, change: impl FnOnce(&Table, &Timeline, NextTime) -> T) -> T {
        change(&self.table, &self.timeline, &mut |after| self.times.next(after))
    }
}
