//! Rollback: undoing a write that failed, or the newest one that did not.

use hoodoo_format::instant::{Action, Instant, Layout, State};
use hoodoo_format::records::{ClusteringPlan, RollbackPlan};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::metadata;
use crate::options::Options;
use crate::table::Table;
use crate::timeline::{Entry, Timeline};
use crate::txn::undo::{self, Traces};
use crate::txn::{PlanFate, Runner, Session, undoes_a_commit};
use crate::upkeep::{cleaned_file, pending_writes, savepoints};
use crate::view::View;

/// Which instants a run undoes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Target {
    /// Every pending write whose job has provably ended.
    #[default]
    Dead,
    /// The pending write at this time unless its job shows signs of life, or the newest completed one.
    At(String),
    /// The newest completed write.
    Latest,
}

/// What one run is asked to do.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Which instants to undo.
    pub target: Target,
    /// Report what would be removed, and write nothing.
    pub dry_run: bool,
}

/// The result of one run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Report {
    /// The instants that were undone, newest first.
    pub undone: Vec<Undone>,
    /// The pending instants that were not.
    pub left_alone: Vec<LeftAlone>,
}

/// An instant that was undone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Undone {
    /// The instant, in the state it had reached.
    pub instant: Instant,
    /// Its deleted files, relative to the table root.
    pub deleted: Vec<String>,
    /// Their length.
    pub bytes: u64,
    /// The logs of a version 6 table in which its blocks were cancelled.
    pub cancelled_in: Vec<String>,
    /// Whether its plan stays requested, to be executed again.
    pub plan_kept: bool,
}

/// A pending instant that was not undone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LeftAlone {
    /// The instant.
    pub instant: Instant,
    /// Why, in words.
    pub reason: String,
}

impl Undone {
    pub(crate) fn new(instant: &Instant, traces: &Traces, fate: PlanFate) -> Self {
        Self {
            instant: instant.clone(),
            deleted: traces.files.keys().cloned().collect(),
            bytes: traces.files.values().sum(),
            cancelled_in: traces.shared_logs().collect(),
            plan_kept: fate == PlanFate::Keep,
        }
    }
}

/// Undoes instants of `table`. If an earlier run was cut short while undoing a completed write, only that is finished.
pub fn rollback(table: &Table, options: &Options, request: &Request) -> Result<Report> {
    let session = Session::new(table, options, Default::default())?;
    options.thread_pool()?.install(|| {
        let (steps, left_alone) = choose(&session, &table.timeline()?, &request.target)?;
        let mut locked = match steps.first() {
            _ if request.dry_run => None,
            Some(Step { had_completed: true, resumes: false, .. }) => Some(session.lock_when_quiet(None)?),
            step => step.map(|_| session.lock()).transpose()?,
        };
        let now = locked.as_ref().map(|locked| choose(&session, locked.timeline(), &request.target));
        let (steps, left_alone) = now.unwrap_or(Ok((steps, left_alone)))?;

        let mut report = Report { left_alone, ..Report::default() };
        for Step { instant, fate, had_completed, .. } in &steps {
            let traces = traces_of(table, &[instant], *fate)?.pop().unwrap_or_default();
            match &mut locked {
                Some(locked) if *had_completed => locked.undo_completed(instant, &traces, options)?,
                Some(locked) => locked.undo_pending(instant, &traces, *fate)?,
                None => {}
            }
            report.undone.push(Undone::new(instant, &traces, *fate));
        }
        Ok(report)
    })
}

/// Looks in every partition, since a writer's markers and records may miss files that it wrote.
pub(crate) fn traces_of(table: &Table, targets: &[&Instant], fate: PlanFate) -> Result<Vec<Traces>> {
    let partitions = View::new(table.storage(), &table.timeline()?.only(|_| false))?.partitions()?;
    undo::find(table.storage(), table.config().layout(), &partitions, targets, fate)
}

/// Why the pending write `entry` may still be running. `is_named` gives up one that shows no sign of life.
pub(crate) fn why_running(session: &Session, entry: &Entry, is_named: bool) -> Result<Option<String>> {
    Ok(match session.runner(entry)? {
        Runner::Dead => None,
        Runner::Unknown if is_named => None,
        Runner::Unknown => Some(format!(
            "nothing shows that its job has ended; if it has, run hoodoo rollback --instant {}",
            entry.time
        )),
        Runner::Java => Some("a Java job keeps its heartbeat fresh".to_owned()),
        Runner::Hoodoo(process) => Some(format!("{process} is running it")),
    })
}

/// Whether `entry` is a compaction or clustering, which may wait for a runner as long as it likes.
pub(crate) fn is_plan(timeline: &Timeline, entry: &Entry) -> Result<bool> {
    Ok(matches!(entry.action, Action::Compaction | Action::LogCompaction)
        || timeline.clustering_plan(entry)?.is_some())
}

/// Fails unless the completed writes from `oldest` on can be undone without a loss.
pub(crate) fn check_reversible(table: &Table, timeline: &Timeline, oldest: &str) -> Result<()> {
    let (storage, before) = (table.storage(), timeline.only(|entry| entry.time.as_str() < oldest));
    if let Some(saved) = savepoints(timeline).rfind(|saved| *saved >= oldest) {
        return Err(Error::usage(format!(
            "{saved} has a savepoint; delete it first, with hoodoo savepoint --delete"
        )));
    }
    let reason = if before.completed_writes().next().is_none()
        && !storage.list(&table.config().archive_dir())?.files.is_empty()
    {
        "every write before it has been archived".to_owned()
    } else if let Some(path) =
        cleaned_file(storage, &View::new(storage, timeline)?, &View::new(storage, &before)?)?
    {
        format!("{path}, which the table would need again, has been cleaned")
    } else {
        return metadata::check_undo(table, timeline, oldest);
    };
    Err(Error::failed(format!("{oldest} can no longer be undone: {reason}")))
}

struct Step {
    instant: Instant,
    fate: PlanFate,
    had_completed: bool,
    /// Whether a rollback of it is pending.
    resumes: bool,
}

fn choose(session: &Session, timeline: &Timeline, target: &Target) -> Result<(Vec<Step>, Vec<LeftAlone>)> {
    let table = session.table();
    let rollbacks = timeline.pending().filter(|entry| entry.action == Action::Rollback);
    let mut named = match target {
        Target::At(time) => Some(time.clone()),
        _ => None,
    };
    for rollback in rollbacks {
        let planned = timeline.read_plan::<RollbackPlan>(rollback)?.instant_to_rollback;
        let is_named =
            named.as_ref().is_some_and(|time| [&rollback.time, &planned.commit_time].contains(&time));
        let had_completed = undoes_a_commit(table.storage(), timeline, rollback)?;
        let entry = timeline.find(&planned.commit_time);
        if had_completed || (is_named && entry.is_none()) {
            let action = Action::parse(&planned.action).unwrap_or(Action::Commit);
            let instant = entry.map_or_else(
                || Instant::inflight(planned.commit_time, action),
                |entry| entry.instant.clone(),
            );
            if instant.is_completed() {
                check_newest(table, timeline, &instant.time)?;
            }
            return Ok((
                vec![Step { instant, fate: PlanFate::Drop, had_completed, resumes: true }],
                Vec::new(),
            ));
        }
        named = if is_named { Some(planned.commit_time) } else { named };
    }
    session.check_settled(timeline)?;

    let entry = match (&named, target) {
        (Some(time), _) => {
            timeline.find(time).filter(|entry| entry.action.writes_data()).ok_or_else(|| {
                Error::usage(format!(
                    "{time} is not a write, compaction or clustering on the active timeline"
                ))
            })?
        }
        (None, Target::Dead) => return dead_writes(session, timeline),
        (None, _) => (timeline.completed_writes().next_back())
            .ok_or_else(|| Error::usage("the table has no completed write to undo"))?,
    };
    let fate = if entry.is_completed() {
        check_newest(table, timeline, &entry.time).map(|()| PlanFate::Drop)?
    } else if let Some(reason) = why_running(session, entry, true)? {
        return Err(Error::conflict(format!("the {} cannot be rolled back: {reason}", entry.instant)));
    } else if !is_built_upon(timeline, entry)? {
        PlanFate::Drop
    } else if entry.state == State::Inflight {
        PlanFate::Keep
    } else {
        let instant = &entry.instant;
        return Err(Error::unsupported(format!(
            "later writes rely on the {instant}, so it must be executed"
        )));
    };
    let step =
        Step { instant: entry.instant.clone(), fate, had_completed: entry.is_completed(), resumes: false };
    Ok((vec![step], Vec::new()))
}

fn dead_writes(session: &Session, timeline: &Timeline) -> Result<(Vec<Step>, Vec<LeftAlone>)> {
    let (mut steps, mut left_alone) = (Vec::new(), Vec::new());
    for entry in pending_writes(timeline).rev() {
        let (instant, is_plan) = (entry.instant.clone(), is_plan(timeline, entry)?);
        let waits =
            (is_plan && entry.state == State::Requested).then(|| "it waits to be executed".to_owned());
        match waits.map_or_else(|| why_running(session, entry, false), |reason| Ok(Some(reason)))? {
            Some(reason) => left_alone.push(LeftAlone { instant, reason }),
            None => {
                let fate = if is_plan { PlanFate::Keep } else { PlanFate::Drop };
                steps.push(Step { instant, fate, had_completed: false, resumes: false });
            }
        }
    }
    Ok((steps, left_alone))
}

fn check_newest(table: &Table, timeline: &Timeline, time: &str) -> Result<()> {
    let is_later = |entry: &&Entry| entry.time.as_str() > time;
    if let Some(later) = timeline.completed_writes().rfind(is_later) {
        let newest = &later.time;
        return Err(Error::usage(format!(
            "only the newest completed write can be rolled back, and that is {newest}"
        )));
    }
    if let Some(later) = pending_writes(timeline).rfind(is_later) {
        let instant = &later.instant;
        return Err(Error::conflict(format!(
            "the {instant} builds on {time}; roll it back first, with --instant"
        )));
    }
    check_reversible(table, timeline, time)
}

/// In layout 1, writes name their logs after a pending compaction. Under a pending split of buckets, they write
/// to the new buckets too.
fn is_built_upon(timeline: &Timeline, entry: &Entry) -> Result<bool> {
    let splits =
        |plan: ClusteringPlan| plan.input_groups.iter().any(|group| !group.extra_metadata.is_empty());
    let redirects = (entry.action == Action::Compaction && timeline.layout() == Layout::V1)
        || timeline.clustering_plan(entry)?.is_some_and(splits);
    let mut later = timeline.entries().iter().filter(|later| later.time > entry.time);
    Ok(redirects && later.any(|later| later.action == Action::DeltaCommit))
}
