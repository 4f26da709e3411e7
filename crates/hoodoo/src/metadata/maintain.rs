//! The metadata table's own services, and what they let the table archive.

use hoodoo_format::instant::{Action, Layout};
use hoodoo_format::records::{CleanPlan, RollbackPlan};

use super::compact::is_after;
use super::{MetadataTable, NextTime};
use crate::error::Result;
use crate::table::Table;
use crate::timeline::Timeline;
use crate::upkeep::clean::PLANNER_KEY;
use crate::upkeep::{self, Limits, Retention};

/// These are Java's defaults.
const DELTA_COMMITS_PER_COMPACTION: usize = 10;
const RETAINED_COMMITS: usize = 20;
const ACTIVE_COMMITS: (usize, usize) = (21, 31);
/// What Java appends, in layout 1, to the time of the newest delta commit.
const CLEAN_SUFFIX: &str = "002";

/// Compacts, cleans and archives the metadata table, if that is due. Call it under the table's lock.
pub fn maintain(table: &Table, timeline: &Timeline, next_time: NextTime) -> Result<()> {
    MetadataTable::open(table)?.map_or(Ok(()), |mut metadata| metadata.maintain(timeline, next_time))
}

/// The time from which the table's instants must stay active; `None` without a metadata table.
///
/// Hudi 0.x counts a log block of the metadata table only while its instant is on the table's active timeline.
pub fn archival_gate(table: &Table, timeline: &Timeline) -> Result<Option<String>> {
    let Some(metadata) = MetadataTable::open(table)? else { return Ok(None) };
    let compacted_at = metadata.compacted_at();
    let first_in_logs = timeline.entries().iter().find(|entry| is_after(entry, compacted_at));
    let gate = compacted_at.into_iter().chain(first_in_logs.map(|entry| entry.time.as_str())).min();
    Ok(Some(gate.filter(|_| compacted_at.is_some()).unwrap_or_default().to_owned()))
}

impl MetadataTable {
    pub(super) fn maintain(&mut self, table_timeline: &Timeline, next_time: NextTime) -> Result<()> {
        self.recover(table_timeline, next_time)?;
        let uncompacted = self.delta_commits().filter(|entry| is_after(entry, self.compacted_at())).count();
        if uncompacted < DELTA_COMMITS_PER_COMPACTION || !self.may_compact(table_timeline) {
            return Ok(());
        }
        self.compact(table_timeline, next_time)?;
        self.clean(next_time)?;
        // Java's rollback and restore look here for every instant that is active on the table.
        let oldest =
            table_timeline.entries().iter().find(|entry| entry.action.writes_data() || !entry.is_completed());
        let limits = Limits {
            min: ACTIVE_COMMITS.0,
            max: ACTIVE_COMMITS.1,
            keep_from: oldest.map(|entry| entry.time.clone()),
        };
        upkeep::archive(&self.storage, &self.config, self.timeline(), &limits)?;
        self.reload()
    }

    /// Hoodoo holds the table's lock while it records a clean, so one that is seen half recorded has died. In
    /// layout 1 it would keep an older plan from committing. The clean's next run records it anew.
    pub(super) fn undo_dead_cleans(&mut self, table_timeline: &Timeline, next_time: NextTime) -> Result<()> {
        for clean in table_timeline.pending().filter(|entry| entry.action == Action::Clean) {
            if self.timeline().find(&clean.time).is_some_and(|own| !own.is_completed())
                && table_timeline.read_plan::<CleanPlan>(clean)?.extra_metadata.contains_key(PLANNER_KEY)
            {
                self.undo(&clean.time, None, next_time)?;
            }
        }
        Ok(())
    }

    fn clean(&mut self, next_time: NextTime) -> Result<()> {
        let (layout, latest) = (self.timeline().layout(), self.timeline().latest_time().unwrap_or_default());
        let time = match (layout, self.delta_commits().next_back()) {
            (Layout::V1, Some(newest)) => format!("{}{CLEAN_SUFFIX}", newest.time),
            _ => next_time(latest)?,
        };
        let mut completion = || (layout == Layout::V2).then(|| next_time(latest)).transpose();
        upkeep::clean(
            &self.storage,
            &self.config,
            Retention::commits(RETAINED_COMMITS),
            &time,
            &mut completion,
        )?;
        self.reload()
    }

    /// Settles what a dead writer left pending. The table's lock proves it dead, except for a delta commit
    /// whose instant is on the table's timeline: Spark starts that one outside the lock.
    pub(super) fn recover(&mut self, table_timeline: &Timeline, next_time: NextTime) -> Result<()> {
        let pending: Vec<_> = self.timeline().pending().cloned().collect();
        for entry in pending {
            match entry.action {
                Action::Compaction => self.resume_compaction(&entry, table_timeline, next_time)?,
                Action::DeltaCommit if table_timeline.find(&entry.time).is_none() => {
                    self.undo(&entry.time, None, next_time)?
                }
                Action::Rollback => {
                    let plan: RollbackPlan = self.timeline().read_plan(&entry)?;
                    self.undo(&plan.instant_to_rollback.commit_time, None, next_time)?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}
