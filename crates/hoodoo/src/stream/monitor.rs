//! Finds the commits that a stream has not had, in the order in which they completed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use hoodoo_format::config::TableType;
use hoodoo_format::instant::{Action, Instant, Layout, format_time};
use hoodoo_format::records::{CLUSTER_OPERATION, CommitMetadata};

use super::gap::Gaps;
use super::position::Position;
use crate::error::{Error, Result};
use crate::table::Table;
use crate::timeline::archived::{self, ArchivedWrite};
use crate::timeline::{Span, Timeline};

const MOST_LISTINGS: usize = 100;

/// A completed write, active or archived.
pub(super) struct Commit {
    pub instant: Instant,
    archived: Option<ArchivedWrite>,
}

impl Commit {
    pub fn is_replace(&self) -> bool {
        self.instant.action == Action::ReplaceCommit
    }

    /// What it wrote, unless it is a table service, which changes no row.
    pub fn changes(&self, table: &Table, timeline: &Timeline) -> Result<Option<CommitMetadata>> {
        let entry = timeline.find(&self.instant.time);
        if entry.is_some_and(|entry| entry.requested_as != entry.action) {
            return Ok(None);
        }
        let record = self.archived.as_ref().map_or_else(|| timeline.read(&self.instant), |it| it.record())?;
        let is_service = match record.operation_type.as_deref() {
            Some(CLUSTER_OPERATION | "COMPACT" | "LOG_COMPACT") => true,
            // Old Flink writers name no operation.
            None | Some("UNKNOWN") => {
                is_compaction(table, &self.instant)
                    || entry.map(|entry| timeline.clustering_plan(entry)).transpose()?.flatten().is_some()
            }
            Some(_) => record.compacted,
        };
        Ok((!is_service).then_some(record))
    }
}

fn is_compaction(table: &Table, write: &Instant) -> bool {
    table.config().table_type == TableType::MergeOnRead && write.action.completes_as() == Action::Commit
}

/// Runs ahead of the emitter, by no more than the readers have room for.
pub(super) struct Monitor {
    table: Table,
    to: Option<String>,
    gaps: Gaps,
    /// Where the stream is once it has delivered every commit that [`Self::issue`] was called with.
    pub position: Position,
    backlog: VecDeque<Commit>,
    /// The times of the writes that are known and not issued, pending ones included.
    unread: BTreeSet<String>,
    /// The compactions among them.
    pub compactions: BTreeSet<String>,
    /// Where the archive ended when it was last looked into.
    archive_seen: Option<String>,
    /// Whether no commit can still fall before `to`.
    pub has_reached_end: bool,
}

impl Monitor {
    pub fn new(table: &Table, position: Position, to: Option<String>, gaps: Gaps) -> Self {
        Self {
            table: table.clone(),
            to,
            gaps,
            position,
            backlog: VecDeque::new(),
            unread: BTreeSet::new(),
            compactions: BTreeSet::new(),
            archive_seen: None,
            has_reached_end: false,
        }
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub fn next_commit(&mut self) -> Option<Commit> {
        self.backlog.pop_front()
    }

    pub fn issue(&mut self, commit: &Commit) {
        self.unread.remove(&commit.instant.time);
        self.compactions.remove(&commit.instant.time);
        self.position.issued.add(&commit.instant, &self.unread);
        self.position.reading = None;
    }

    /// Lists the timeline, and makes a backlog of what is new on it.
    pub fn check(&mut self) -> Result<Timeline> {
        let now = format_time(self.table.config().zone.wall_time(self.table.clock().now()));
        let issued = &self.position.issued;
        let timeline = settled(&self.table, |timeline| {
            timeline.archived_before() == self.archive_seen.as_deref()
                && issued.named().iter().all(|time| timeline.is_committed(time))
                && !timeline.completed_writes().any(|write| issued.lacks(write))
        })?;
        let archived = self.look_into_archive(&timeline)?;
        self.check_not_undone(&timeline, archived.as_ref())?;

        let active = timeline.entries().iter().filter(|entry| entry.action.writes_data());
        let active = active.map(|entry| Commit { instant: entry.instant.clone(), archived: None });
        let archived = archived.into_iter().flatten().filter(|(time, _)| timeline.find(time).is_none());
        let archived =
            archived.map(|(_, write)| Commit { instant: write.instant.clone(), archived: Some(write) });
        let mut commits: Vec<_> =
            active.chain(archived).filter(|commit| self.position.issued.lacks(&commit.instant)).collect();
        let times = |wanted: &dyn Fn(&Instant) -> bool| {
            commits.iter().filter(|it| wanted(&it.instant)).map(|it| it.instant.time.clone()).collect()
        };
        (self.unread, self.compactions) =
            (times(&|_| true), times(&|write| is_compaction(&self.table, write)));
        self.position.issued.leave_out(&self.unread);

        let is_in_range = |write: &Instant| self.to.as_deref().is_none_or(|to| Span::place(write) <= to);
        commits.retain(|commit| commit.instant.is_completed() && is_in_range(&commit.instant));
        commits.sort_by(|a, b| {
            (Span::place(&a.instant), &a.instant.time).cmp(&(Span::place(&b.instant), &b.instant.time))
        });
        self.backlog = commits.into();
        self.resume_first()?;
        self.has_reached_end =
            self.to.as_deref().is_some_and(|to| now.as_str() > to || timeline.latest_time() >= Some(to));
        Ok(timeline)
    }

    /// The archived writes that may not have been issued, if there can be any that it has not seen.
    fn look_into_archive(&mut self, timeline: &Timeline) -> Result<Option<BTreeMap<String, ArchivedWrite>>> {
        let Position { issued, from, .. } = &self.position;
        let Some(end) = timeline.archived_before().filter(|end| *end > issued.whole_before()) else {
            self.archive_seen = timeline.archived_before().map(str::to_owned);
            return Ok(None);
        };
        let is_unchanged = self.archive_seen.as_deref() == Some(end);
        if is_unchanged && issued.awaited().all(|time| timeline.find(time).is_some()) {
            return Ok(None);
        }
        // Only in version 6 does a commit's name show that it lies before the start.
        let start = from.as_deref().filter(|_| timeline.layout() == Layout::V1 && issued.instant.is_none());
        let since = issued.whole_before().max(start.unwrap_or_default());
        let writes = archived::writes_since(self.table.storage(), self.table.config(), since)?;
        self.archive_seen = Some(end.to_owned());
        Ok(Some(writes))
    }

    /// A restore or a rollback can take back a commit that was delivered, and so can making the table anew.
    fn check_not_undone(
        &mut self,
        timeline: &Timeline,
        archived: Option<&BTreeMap<String, ArchivedWrite>>,
    ) -> Result<()> {
        let issued = &self.position.issued;
        // Only the newest is looked for in the archive, whose older files may have been removed.
        let is_lost = |time: &str| {
            issued.instant.as_deref() == Some(time)
                && archived.is_some_and(|writes| !writes.contains_key(time))
        };
        let is_undone = |time: &&str| match timeline.find(time) {
            Some(entry) => !entry.is_completed(),
            None => !timeline.is_committed(time) || is_lost(time),
        };
        let undone: Vec<_> = issued.named().into_iter().filter(is_undone).map(str::to_owned).collect();
        if !undone.is_empty() {
            self.gaps.meet(format_args!(
                "the stream has delivered {}, which the table's timeline no longer has: the table was restored, \
                 rolled back or made anew, or the position is another table's",
                undone.join(", ")
            ))?;
            undone.iter().for_each(|time| self.position.issued.forget(time));
        }
        Ok(())
    }

    /// A commit that is half delivered goes on, whatever slow one has completed since.
    fn resume_first(&mut self) -> Result<()> {
        let Some(time) = self.position.reading.as_ref().and_then(|reading| reading.commit.as_ref()) else {
            return Ok(());
        };
        let at = self.backlog.iter().position(|commit| commit.instant.time == *time);
        match at.and_then(|at| self.backlog.remove(at)) {
            Some(commit) => self.backlog.push_front(commit),
            None if self.to.is_some() && self.unread.contains(time) => self.backlog.clear(),
            None => {
                self.gaps
                    .meet(format_args!("the stream has delivered part of {time}, which was then undone"))?;
                self.position.reading = None;
            }
        }
        Ok(())
    }
}

/// A listing that no commit or archival cut across, unless the first is `harmless` even so.
///
/// A folder is not listed at one moment, so a listing can show a commit and miss the one before it. Two that
/// agree cannot.
pub(super) fn settled(table: &Table, harmless: impl Fn(&Timeline) -> bool) -> Result<Timeline> {
    let mut last = table.timeline()?;
    if harmless(&last) {
        return Ok(last);
    }
    for _ in 0..MOST_LISTINGS {
        let next = table.timeline()?;
        if next
            .completed_writes()
            .map(|write| &write.time)
            .eq(last.completed_writes().map(|write| &write.time))
        {
            return Ok(next);
        }
        last = next;
    }
    Err(Error::conflict("the timeline changes faster than it can be listed"))
}
