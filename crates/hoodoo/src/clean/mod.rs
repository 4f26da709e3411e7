//! Cleaning: deleting the file slices that newer ones have superseded, once they are beyond the retention.
//!
//! A clean is planned without the lock, so one with nothing to do holds nobody up. It is requested, executed and
//! completed under the lock, so a pending clean of Hoodoo's is always one that has failed.

mod notes;
mod others;
mod report;
mod settings;

use std::collections::HashSet;

use hoodoo_format::instant::Action;
use hoodoo_format::records::{CleanPlan, Record};

use self::notes::{Notes, Progress, Scope};
pub use self::report::Report;
pub(crate) use self::settings::Settings;
use crate::error::{Error, Result};
use crate::metadata;
use crate::options::Options;
use crate::schema::TableSchema;
use crate::storage::join;
use crate::stream;
use crate::table::Table;
use crate::timeline::{Entry, Timeline};
use crate::txn::{Locked, Session};
pub use crate::upkeep::clean::Retention;
use crate::upkeep::clean::retention::Horizon;
use crate::upkeep::clean::{Obsolete, execute};
use crate::upkeep::cleans;
use crate::view::{Partition, View};

/// A writer that finds nothing to delete saves its progress once it has had to read this many commits.
const COMMITS_BETWEEN_NOTES: usize = 4;

/// What one run is asked to do. The retention is in the [`Options`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    /// Report what would be deleted, and write nothing.
    pub dry_run: bool,
}

/// Finishes any pending clean of `table`, then deletes what is beyond the retention.
///
/// With no retention given, it keeps the default and whatever the table's writers are seen to keep.
pub fn clean(table: &Table, options: &Options, request: &Request) -> Result<Report> {
    let (session, settings) =
        (Session::new(table, options, Default::default())?, Settings::resolve(options)?);
    let run = Run { session: &session, settings: &settings, is_writers: false };
    options.thread_pool()?.install(|| if request.dry_run { run.preview() } else { run.carry_out() })
}

/// The clean that follows a write, whose retention later cleans will respect.
pub(crate) fn run(session: &Session, settings: &Settings) -> Result<Report> {
    Run { session, settings, is_writers: true }.carry_out()
}

/// The clean that follows a table service.
pub(crate) fn run_once(session: &Session, settings: &Settings) -> Result<Report> {
    Run { session, settings, is_writers: false }.carry_out()
}

/// What a clean with `settings` would keep.
pub(crate) fn retention(table: &Table, timeline: &Timeline, settings: &Settings) -> Result<Retention> {
    Ok(Notes::load(table, timeline)?.retention(settings))
}

struct Run<'a> {
    session: &'a Session,
    settings: &'a Settings,
    is_writers: bool,
}

/// What one timeline leaves to be cleaned.
#[derive(Default)]
struct Survey {
    report: Report,
    horizon: Option<Horizon>,
    obsolete: Obsolete,
    /// True once `obsolete` is gone.
    notes: Notes,
    is_worth_noting: bool,
}

impl Run<'_> {
    fn preview(&self) -> Result<Report> {
        let (table, timeline) = (self.session.table(), self.session.table().timeline()?);
        let Survey { mut report, mut obsolete, .. } = self.survey(&timeline)?;
        for pending in pending_cleans(&timeline) {
            let view = View::new(table.storage(), &timeline)?;
            report.add(&Obsolete::planned_in(&timeline.read_plan(&pending)?, table.storage(), &view)?);
        }
        let listed: HashSet<_> = report.deleted.iter().chain(&report.deleted_partitions).collect();
        for (partition, files) in &mut obsolete.files {
            files.retain(|file| !listed.contains(&join(partition, &file.name)));
        }
        obsolete.emptied.retain(|partition| !listed.contains(partition));
        report.add(&obsolete);
        Ok(report)
    }

    fn carry_out(&self) -> Result<Report> {
        let (table, timeline) = (self.session.table(), self.session.table().timeline()?);
        let mut survey = self.survey(&timeline)?;
        if survey.obsolete.is_empty() && pending_cleans(&timeline).is_empty() {
            if self.is_writers && survey.is_worth_noting {
                survey.notes.save(table);
            }
            return Ok(survey.report);
        }

        let mut locked = self.lock(&timeline)?;
        let mut finished = Report::default();
        for pending in pending_cleans(locked.timeline()) {
            self.finish(&mut locked, &pending, &mut finished)?;
        }
        if locked.timeline().entries() != timeline.entries() {
            survey = self.survey(locked.timeline())?;
        }
        let Survey { report, horizon, obsolete, mut notes, .. } = survey;
        let Report { retention, earliest_retained, held_by_consumer, partitions_listed, .. } = report;
        let mut report =
            Report { retention, earliest_retained, held_by_consumer, partitions_listed, ..finished };
        if let Some(horizon) = horizon.filter(|_| !obsolete.is_empty()) {
            let plan = obsolete.to_plan(&horizon, table.storage(), locked.timeline());
            let time = locked.request(Action::Clean, plan.to_avro()?)?.instant.time;
            complete(&mut locked, &time, &plan, &obsolete, &mut report)?;
            notes.judged_up_to = time;
        }
        drop(locked);
        notes.save(table);
        Ok(report)
    }

    /// Deleting old files disturbs no other writer. Committing to the metadata table might.
    fn lock(&self, timeline: &Timeline) -> Result<Locked<'_>> {
        let table = self.session.table();
        let locked = if table.config().metadata_partitions().is_empty() {
            self.session.lock()?
        } else {
            metadata::check(table, &TableSchema::load(table, timeline)?)?;
            self.session.lock_when_quiet(None)?
        };
        self.session.check_settled(locked.timeline()).map(|()| locked)
    }

    fn finish(&self, locked: &mut Locked, pending: &Entry, report: &mut Report) -> Result<()> {
        let (storage, timeline) = (locked.table().storage(), locked.timeline());
        if self.session.may_be_cleaning(timeline, pending)? {
            let instant = &pending.instant;
            return Err(Error::conflict(format!(
                "another writer has just begun the {instant}; try again later"
            )));
        }
        let plan = timeline.read_plan(pending)?;
        let obsolete = Obsolete::planned_in(&plan, storage, &View::new(storage, timeline)?)?;
        complete(locked, &pending.time, &plan, &obsolete, report)?;
        locked.reload()
    }

    fn survey(&self, timeline: &Timeline) -> Result<Survey> {
        let table = self.session.table();
        self.session.check_settled(timeline)?;
        let mut survey = Survey { notes: Notes::load(table, timeline)?, ..Survey::default() };
        let retention = survey.notes.retention(self.settings);
        survey.report.retention = retention;
        if self.is_writers && self.settings.is_exact {
            survey.is_worth_noting =
                std::mem::replace(&mut survey.notes.kept_by_hoodoo, retention) != retention;
        }
        let Some(mut horizon) = retention.horizon(timeline, self.session.wall_time(timeline)) else {
            return Ok(survey);
        };
        if let Some((consumer, unread)) = stream::slowest_consumer(table, timeline)?
            && horizon.has_passed(&unread.time)
        {
            (horizon.earliest, survey.report.held_by_consumer) = (Some(unread), Some(consumer));
        }
        survey.report.earliest_retained = horizon.earliest.as_ref().map(|earliest| earliest.time.clone());

        let known = survey.notes.progress.replace(Progress::after(&horizon, timeline));
        let known = known.filter(|_| self.settings.incremental);
        let scope = known.map_or(Ok(Scope::Everywhere), |known| known.scope(table, timeline, &horizon))?;
        if let Scope::Changed(partitions, commits) = &scope
            && partitions.is_empty()
        {
            survey.is_worth_noting |= *commits >= COMMITS_BETWEEN_NOTES;
            return Ok(survey);
        }
        let view = View::new(table.storage(), timeline)?;
        let partitions = match scope {
            Scope::Everywhere => view.partitions()?,
            Scope::Changed(paths, _) => table
                .storage()
                .each_in_pool(&Vec::from_iter(paths), |path| Partition::list(table.storage(), path))?,
        };
        survey.report.partitions_listed = partitions.len();
        survey.obsolete = Obsolete::beyond(&horizon, &view, &partitions)?;
        Ok(Survey { horizon: Some(horizon), is_worth_noting: true, ..survey })
    }
}

fn pending_cleans(timeline: &Timeline) -> Vec<Entry> {
    cleans(timeline).filter(|clean| !clean.is_completed()).cloned().collect()
}

fn complete(
    locked: &mut Locked,
    time: &str,
    plan: &CleanPlan,
    obsolete: &Obsolete,
    report: &mut Report,
) -> Result<()> {
    let result = execute(locked.table().storage(), locked.timeline(), time, plan, obsolete)?;
    locked.with_metadata(|table, _, next_time| {
        metadata::clean(table, time, &obsolete.names(), &obsolete.emptied, next_time)
    })?;
    locked.complete(time, Action::Clean, result.to_avro()?)?;
    report.instants.push(time.to_owned());
    report.add(obsolete);
    Ok(())
}
