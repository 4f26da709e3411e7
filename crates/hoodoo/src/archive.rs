//! Archival: keeping the active timeline short, which every reader and writer lists.

use std::fmt;

use hoodoo_format::instant::Instant;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::options::{Options, keys};
use crate::table::Table;
use crate::timeline::{Entry, Timeline};
use crate::txn::Session;
pub use crate::upkeep::archive::Hold;
use crate::upkeep::archive::{Limits, Plan, execute};
use crate::upkeep::pending_writes;
use crate::{clean, metadata, stream};

/// When the limits would cut into the clean retention, Flink sets them this far, and twice as far, above it.
const MARGIN: usize = 10;

/// What one run is asked to do. The limits are in the [`Options`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    /// Report what would be archived, and write nothing.
    pub dry_run: bool,
}

/// The result of one run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Report {
    /// The instants that left the active timeline, oldest first.
    pub archived: Vec<Instant>,
    /// The completed writes that are still active.
    pub active_writes: usize,
    /// Archiving starts above this many.
    pub max_writes: usize,
    /// Why more stay than the limits ask for.
    pub held_by: Option<Hold>,
}

impl Report {
    /// Whether nothing was archived.
    pub fn is_empty(&self) -> bool {
        self.archived.is_empty()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "archived {} instant{}",
            self.archived.len(),
            if self.archived.len() == 1 { "" } else { "s" }
        )
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    /// Whether writes archive after themselves.
    pub(crate) automatic: bool,
    min: usize,
    max: usize,
    are_given: bool,
    delta_commits: usize,
    clean: clean::Settings,
}

impl Settings {
    pub(crate) fn resolve(options: &Options) -> Result<Self> {
        let given = (options.given(&keys::ARCHIVE_MIN), options.given(&keys::ARCHIVE_MAX));
        let (min, max) = (options.get(&keys::ARCHIVE_MIN), options.get(&keys::ARCHIVE_MAX));
        let (min, max) = match given {
            (Some(_), None) if min >= max => (min, min.saturating_add(MARGIN)),
            (None, Some(_)) if min >= max => (max.saturating_sub(MARGIN).max(max / 2), max),
            _ => (min, max),
        };
        if min == 0 || max <= min {
            let (min, max) = (keys::ARCHIVE_MIN.name(), keys::ARCHIVE_MAX.name());
            return Err(Error::usage(format!("{min} must be at least 1, and {max} must be more")));
        }
        Ok(Self {
            automatic: options.get(&keys::ARCHIVE_AUTOMATIC),
            min,
            max,
            are_given: given != (None, None),
            delta_commits: options.get(&keys::COMPACTION_COMMITS).try_into().unwrap_or(usize::MAX),
            clean: clean::Settings::resolve(options)?,
        })
    }
}

/// Moves the oldest instants of `table` to its archive, once there are more writes than the limit.
pub fn archive(table: &Table, options: &Options, request: &Request) -> Result<Report> {
    let (session, settings) =
        (Session::new(table, options, Default::default())?, Settings::resolve(options)?);
    // Limits that someone asks for outright outweigh a retention that nobody gave.
    let respects_retention = settings.clean.is_exact || !settings.are_given;
    let run = Run { session: &session, settings: &settings, respects_retention };
    options.thread_pool()?.install(|| {
        let timeline = table.timeline()?;
        let (_, report) = run.plan(table, &timeline)?;
        if request.dry_run {
            return Ok(report);
        }
        // A pending write may be in the metadata table, which then could not compact past it.
        if matches!(report.held_by, Some(Hold::MetadataTable(_)))
            && pending_writes(&timeline).next().is_none()
        {
            session.lock_when_quiet(None)?.with_metadata(metadata::maintain)?;
        }
        run.carry_out()
    })
}

/// The archival that follows a write.
pub(crate) fn run(session: &Session, settings: &Settings) -> Result<Report> {
    let respects_retention = settings.clean.automatic || !settings.are_given;
    Run { session, settings, respects_retention }.carry_out()
}

struct Run<'a> {
    session: &'a Session,
    settings: &'a Settings,
    /// A clean counts only active writes, so one that keeps more than stay active would never delete anything.
    respects_retention: bool,
}

impl Run<'_> {
    fn carry_out(&self) -> Result<Report> {
        let (table, timeline) = (self.session.table(), self.session.table().timeline()?);
        let (plan, report) = self.plan(table, &timeline)?;
        if plan.instants.is_empty() {
            return Ok(report);
        }
        let locked = self.session.lock()?;
        let (table, now) = (locked.table(), locked.timeline());
        let (plan, report) =
            if now.entries() == timeline.entries() { (plan, report) } else { self.plan(table, now)? };
        let is_leaving = |write: &&Entry| plan.instants.last().is_some_and(|last| write.time <= last.time);
        if let Some(first_kept) = now.completed_writes().find(|write| !is_leaving(write)) {
            locked.delete_late_files(&first_kept.time)?;
        }
        execute(table.storage(), table.config(), now, &plan.instants).map(|()| report)
    }

    fn plan(&self, table: &Table, timeline: &Timeline) -> Result<(Plan, Report)> {
        let mut limits = Limits { min: self.settings.min, max: self.settings.max, keep_from: None };
        let mut stops = Vec::new();
        if limits.are_exceeded(timeline) && self.respects_retention {
            let retention = clean::retention(table, timeline, &self.settings.clean)?;
            if let Some(kept) = retention.commits.filter(|&kept| kept >= limits.min) {
                (limits.min, limits.max) =
                    (kept.saturating_add(MARGIN), kept.saturating_add(2 * MARGIN).max(limits.max));
            }
            let by_hours = clean::Retention { hours: retention.hours, ..Default::default() };
            let earliest = by_hours
                .horizon(timeline, self.session.wall_time(timeline))
                .and_then(|horizon| horizon.earliest);
            stops.extend(earliest.map(|write| (write.time.clone(), Hold::Retention(write.time))));
        }
        if limits.are_exceeded(timeline) {
            if let Some(undone) = self.session.freshly_rolled_back(timeline)? {
                let before = timeline.completed_writes().rfind(|write| write.time < undone);
                stops.extend(before.map(|write| (write.time.clone(), Hold::RolledBack(undone))));
            }
            let gate = metadata::archival_gate(table, timeline)?;
            stops.extend(gate.map(|time| (time.clone(), Hold::MetadataTable(time))));
            let slowest = stream::slowest_consumer(table, timeline)?;
            stops.extend(slowest.map(|(_, unread)| (unread.time.clone(), Hold::Consumer(unread.time))));
        }
        let plan = Plan::new(
            table.storage(),
            table.config(),
            timeline,
            &limits,
            self.settings.delta_commits,
            stops,
        )?;
        let leaving = plan.instants.iter().filter(|entry| entry.action.writes_data()).count();
        let report = Report {
            archived: plan.instants.iter().map(|entry| entry.instant.clone()).collect(),
            active_writes: timeline.completed_writes().count() - leaving,
            max_writes: limits.max,
            held_by: plan.hold.clone(),
        };
        Ok((plan, report))
    }
}
