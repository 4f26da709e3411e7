//! Restore: undoing every write after a savepoint.
//!
//! The plan goes on the timeline first and keeps other writers away. Every later step can be repeated, so a run
//! that dies is finished by the next.

use hoodoo_format::instant::{Action, Instant, State};
use hoodoo_format::names::BaseFileName;
use hoodoo_format::records::{Record, RestoreMetadata, RestorePlan, RollbackMetadata, SavepointMetadata};
use serde::Serialize;

use crate::error::{Context, Error, Result};
use crate::options::Options;
pub use crate::rollback::Undone;
use crate::rollback::{check_reversible, is_plan, traces_of, why_running};
use crate::storage::join;
use crate::table::Table;
use crate::timeline::{Entry, Timeline};
use crate::txn::{PlanFate, Session};
use crate::view::View;

/// What one run is asked to do.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The time of the savepoint; by default the newest.
    pub savepoint: Option<String>,
    /// Report what would be removed, and write nothing.
    pub dry_run: bool,
}

/// The result of one run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Report {
    /// The savepoint that the table is at now. A pending restore of an old release does not name it.
    pub savepoint: Option<String>,
    /// The restore's own time; `None` in a dry run, and if nothing came after the savepoint.
    pub instant: Option<String>,
    /// The instants that were undone, newest first.
    pub undone: Vec<Undone>,
}

/// Takes `table` back to a savepoint, or finishes a restore that was cut short.
pub fn restore(table: &Table, options: &Options, request: &Request) -> Result<Report> {
    let session = Session::new(table, options, Default::default())?;
    options.thread_pool()?.install(|| {
        let locked = (!request.dry_run).then(|| session.lock()).transpose()?;
        let timeline =
            locked.as_ref().map_or_else(|| table.timeline(), |locked| Ok(locked.timeline().clone()))?;
        let pending = timeline.pending().find(|entry| entry.action == Action::Restore);
        let plan = match pending {
            Some(pending) => resumed(&timeline, pending, request)?,
            None => plan(&session, &timeline, request)?,
        };
        let targets = plan.instants_to_rollback.iter().map(|info| match timeline.find(&info.commit_time) {
            Some(entry) => entry.instant.clone(),
            None => {
                Instant::inflight(&info.commit_time, Action::parse(&info.action).unwrap_or(Action::Commit))
            }
        });
        let targets: Vec<_> = targets.collect();
        let targets: Vec<_> = targets.iter().collect();
        let traces = traces_of(table, &targets, PlanFate::Drop)?;
        let undone =
            targets.iter().zip(&traces).map(|(target, traces)| Undone::new(target, traces, PlanFate::Drop));
        let savepoint = plan.savepoint_to_restore_timestamp.clone();
        let report = Report { savepoint, instant: None, undone: undone.collect() };
        let Some(mut locked) = locked.filter(|_| pending.is_some() || !targets.is_empty()) else {
            return Ok(report);
        };

        let entry = pending.cloned().map_or_else(|| locked.request(Action::Restore, plan.to_avro()?), Ok)?;
        let time = entry.instant.time;
        let started =
            locked.table().storage().create(&timeline.path(&Instant::inflight(&time, Action::Restore)), "");
        let record = |results| result(&time, plan, results).to_avro();
        started
            .and_then(|_| locked.take_back(&targets, &traces, (&time, Action::Restore), options, record))
            .context(|| format!("the restore {time} is unfinished, and must be run again"))?;
        Ok(Report { instant: Some(time), ..report })
    })
}

fn resumed(timeline: &Timeline, pending: &Entry, request: &Request) -> Result<RestorePlan> {
    let plan = timeline.read_plan::<RestorePlan>(pending)?;
    if request.savepoint.is_some() && request.savepoint != plan.savepoint_to_restore_timestamp {
        let instant = &pending.instant;
        return Err(Error::conflict(format!(
            "the {instant} leads to another savepoint; finish it first, by naming none"
        )));
    }
    // A writer that ignored the pending restore has built on what it would undo.
    match timeline.entries().iter().find(|entry| entry.action.writes_data() && entry.time > pending.time) {
        Some(later) => {
            Err(Error::conflict(format!("the {} came after the {}", later.instant, pending.instant)))
        }
        None => Ok(plan),
    }
}

fn plan(session: &Session, timeline: &Timeline, request: &Request) -> Result<RestorePlan> {
    let wanted = |entry: &&Entry| request.savepoint.as_ref().is_none_or(|time| *time == entry.time);
    let mut savepoints = timeline.entries().iter().filter(|entry| entry.action == Action::Savepoint);
    let savepoint = savepoints.rfind(|entry| entry.is_completed() && wanted(entry)).ok_or_else(|| {
        Error::usage(match &request.savepoint {
            Some(time) => format!("there is no savepoint at {time}"),
            None => "the table has no savepoint to restore".to_owned(),
        })
    })?;
    let later: Vec<_> =
        timeline.entries().iter().rev().take_while(|entry| entry.time > savepoint.time).collect();
    for entry in later.iter().filter(|entry| !entry.is_completed()) {
        if let Some(reason) = why_in_the_way(session, timeline, entry)? {
            return Err(Error::conflict(format!("the {} is in the way: {reason}", entry.instant)));
        }
    }
    let writes: Vec<_> = later.into_iter().filter(|entry| entry.action.writes_data()).collect();
    if let Some(oldest) = writes.last() {
        check_saved(session.table(), timeline, savepoint)?;
        check_reversible(session.table(), timeline, &oldest.time)?;
    }
    Ok(RestorePlan {
        instants_to_rollback: writes.iter().map(|write| (&write.instant).into()).collect(),
        savepoint_to_restore_timestamp: Some(savepoint.time.clone()),
    })
}

fn why_in_the_way(session: &Session, timeline: &Timeline, entry: &Entry) -> Result<Option<String>> {
    Ok(match entry.action {
        Action::Savepoint => None,
        Action::Clean => Some("finish it with hoodoo clean".to_owned()),
        Action::Rollback => Some(format!("finish it with hoodoo rollback --instant {}", entry.time)),
        Action::Restore | Action::Indexing => Some("let its job finish".to_owned()),
        _ if entry.state == State::Requested && is_plan(timeline, entry)? => None,
        _ => why_running(session, entry, false)?,
    })
}

/// Fails unless the savepoint's base files are there, and every instant since is active.
fn check_saved(table: &Table, timeline: &Timeline, savepoint: &Entry) -> Result<()> {
    let lost =
        |what: String| Error::failed(format!("the savepoint {} cannot be restored: {what}", savepoint.time));
    for (partition, saved) in timeline.read::<SavepointMetadata>(savepoint)?.partition_metadata {
        let stored = table.storage().list(&partition)?.files;
        let is_missing = |name: &&String| stored.binary_search_by(|file| file.name.cmp(name)).is_err();
        let mut bases = saved.savepoint_data_file.iter().filter(|name| BaseFileName::parse(name).is_some());
        if let Some(name) = bases.find(is_missing) {
            return Err(lost(format!("{} is missing", join(&partition, name))));
        }
    }
    // Java can be told to archive beyond a savepoint. The files of such a write then tell that it was there.
    let view = View::new(table.storage(), &timeline.only(|entry| entry.time <= savepoint.time))?;
    let is_archived = |time: &&String| **time > savepoint.time && timeline.find(time).is_none();
    for slice in view.all_latest_slices()? {
        let mut times = slice.logs.iter().map(|log| &log.instant).chain([&slice.base_instant]);
        if let Some(time) = times.find(is_archived) {
            return Err(lost(format!("the later write {time} has been archived")));
        }
    }
    Ok(())
}

fn result(time: &str, plan: RestorePlan, results: Vec<RollbackMetadata>) -> RestoreMetadata {
    let times: Vec<_> = plan.instants_to_rollback.iter().map(|info| info.commit_time.clone()).collect();
    RestoreMetadata {
        start_restore_time: time.to_owned(),
        time_taken_in_millis: 0,
        hoodie_restore_metadata: times
            .iter()
            .cloned()
            .zip(results.into_iter().map(|result| vec![result]))
            .collect(),
        instants_to_rollback: times,
        restore_instant_info: plan.instants_to_rollback,
    }
}
