//! The steps of each mode.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use hoodoo_format::config::TableType;
use hoodoo_format::instant::{Action, Layout, State};
use hoodoo_format::records::{CompactionPlan, Record};

use super::execute::Snapshot;
use super::{Compaction, Mode, Plans, Report, Request, Status, When, plan, trigger};
use crate::datafile::Codecs;
use crate::error::{Context, Error, Result};
use crate::options::{Options, keys};
use crate::table::Table;
use crate::timeline::{Entry, Timeline};
use crate::txn::{Claimant, Locked, PlanFate, Session};
use crate::view::{Claims, FileSlice, View};

pub(super) struct Run<'a> {
    pub table: &'a Table,
    pub options: &'a Options,
    pub request: &'a Request,
    pub codecs: Codecs,
    pub session: Session,
}

impl<'a> Run<'a> {
    pub fn new(table: &'a Table, options: &'a Options, request: &'a Request) -> Result<Self> {
        request.mode.check(&request.plans)?;
        let session = Session::new(table, options, Arc::clone(&request.interrupted))?;
        Ok(Self { table, options, request, codecs: Codecs::resolve(options)?, session })
    }

    pub fn carry_out(&self) -> Result<Report> {
        let Request { mode, plans, dry_run, .. } = self.request;
        let mut report = Report::default();
        if self.table.config().table_type == TableType::CopyOnWrite {
            report.not_scheduled = Some("the table is copy-on-write, and so has no logs".to_owned());
            return Ok(report);
        }
        if !dry_run {
            self.session.sweep()?;
        }
        if *mode != Mode::Schedule {
            let is_plan = |entry: &Entry| Ok(entry.requested_as == Action::Compaction);
            let picked = self.claimant().pick(&self.table.timeline()?, "compaction", is_plan)?;
            if let Some(held) = picked.held.filter(|_| !dry_run) {
                if picked.free.is_empty()
                    && (*mode != Mode::ScheduleAndExecute || matches!(plans, Plans::At(_)))
                {
                    return Err(held);
                }
                tracing::info!("{held}");
            }
            for time in &picked.free {
                report.compactions.extend(self.take(time).context(|| format!("the compaction plan {time}"))?);
            }
        }
        if matches!(mode, Mode::Schedule | Mode::ScheduleAndExecute)
            && plans.allow_new(report.compactions.len())
        {
            match self.schedule()? {
                Ok(compaction) => report.compactions.push(compaction),
                Err(reason) => report.not_scheduled = Some(reason),
            }
        }
        Ok(report)
    }

    fn claimant(&self) -> Claimant<'_> {
        let take_over_after = self.options.given(&keys::COMPACTION_TIMEOUT);
        Claimant {
            session: &self.session,
            mode: self.request.mode,
            plans: &self.request.plans,
            take_over_after,
        }
    }

    /// Executes or cancels the plan at `time`. `None` if another run was quicker.
    fn take(&self, time: &str) -> Result<Option<Compaction>> {
        let cancels = self.request.mode == Mode::Cancel;
        let locked = match (self.request.dry_run, cancels) {
            (true, _) => None,
            (false, true) => Some(self.session.lock()?),
            (false, false) => Some(self.session.lock_when_quiet(Some(time))?),
        };
        let table = locked.as_ref().map_or(self.table, Locked::table).clone();
        let timeline =
            locked.as_ref().map_or_else(|| table.timeline(), |locked| Ok(locked.timeline().clone()))?;
        let Some(entry) = timeline.find(time).filter(|entry| !entry.is_completed()) else { return Ok(None) };
        self.claimant().holder(entry)?.map_or(Ok(()), Err)?;
        let stored: CompactionPlan = timeline.read_plan(entry)?;
        let (view, partitions) = (View::new(table.storage(), &timeline)?, plan::partitions(&stored));
        let current = slices_of(&view, &partitions)?;
        if cancels {
            check_nothing_follows(time, &timeline, &current)?;
            locked.map(|mut locked| locked.roll_back(entry, &partitions, PlanFate::Drop)).transpose()?;
            return Ok(Some(Compaction::of(Some(time), Status::Cancelled, &[])));
        }

        let slices = plan::inputs(&stored, time, &view, current)?;
        let snapshot = Snapshot::load(self, &table, view, &slices)?;
        if !snapshot.schema().is_current_at(time) {
            return Err(Error::unsupported(
                "columns have been renamed or dropped since: let Java Hudi run it, or cancel it",
            ));
        }
        let Some(mut locked) = locked else {
            return Ok(Some(Compaction::of(Some(time), Status::Planned, &slices)));
        };
        if entry.state == State::Inflight || locked.pending_rollback(time)?.is_some() {
            tracing::info!("rolling back an earlier attempt at the plan {time}");
            locked.roll_back(entry, &partitions, PlanFate::Keep)?;
        }
        self.execute(locked, entry, &stored, &snapshot, &slices).map(Some)
    }

    /// Plans without the lock first, so that a run with nothing to do writes nothing. The inner error says why.
    fn schedule(&self) -> Result<Result<Compaction, String>> {
        let seen = self.table.timeline()?;
        let mut planned = self.plan(self.table, &seen)?;
        match &planned {
            Err(reason) => return Ok(Err(reason.clone())),
            Ok((_, slices)) if self.request.dry_run => {
                return Ok(Ok(Compaction::of(None, Status::Planned, slices)));
            }
            Ok(_) => {}
        }
        let mut locked = self.session.lock_when_quiet(None)?;
        if let Some(write) = pending_version_6_write(locked.timeline()) {
            let reason =
                format!("the {} is pending, and its logs would be left out of the plan", write.instant);
            return if self.request.when == When::Due {
                Ok(Err(reason))
            } else {
                Err(Error::conflict(reason))
            };
        }
        if locked.timeline().entries() != seen.entries() || locked.table().config() != self.table.config() {
            planned = self.plan(locked.table(), locked.timeline())?;
        }
        let (snapshot, slices) = match planned {
            Ok(planned) => planned,
            Err(reason) => return Ok(Err(reason)),
        };
        let stored = plan::to_stored(&slices);
        self.session.check_interrupt()?;
        let entry = locked.request(Action::Compaction, stored.to_avro()?)?;
        Ok(Ok(match self.request.mode {
            Mode::Schedule => Compaction::of(Some(&entry.time), Status::Scheduled, &slices),
            _ => self.execute(locked, &entry, &stored, &snapshot, &slices)?,
        }))
    }

    fn plan(&self, table: &Table, timeline: &Timeline) -> Result<Result<(Snapshot, Vec<FileSlice>), String>> {
        let now = table.config().zone.wall_time(table.clock().now());
        let wait =
            (self.request.when == When::Due).then(|| trigger::why_not_due(self.options, timeline, now));
        if let Some(reason) = wait.flatten() {
            return Ok(Err(format!("it is not due: {reason}")));
        }
        let (view, claims) = (crate::metadata::view(table, timeline)?, Claims::of_pending_plans(timeline)?);
        let slices = view.all_latest_slices()?;
        let is_claimed = |slice: &FileSlice| claims.get(&slice.partition, &slice.file_id).is_some();
        // A group of logs alone may be a bucket whose base file a pending split has yet to write.
        let is_clustered = |slice: &&FileSlice| {
            is_claimed(slice) && view.pending_compaction(&slice.partition, &slice.file_id).is_none()
        };
        let clustered: HashSet<_> =
            slices.iter().filter(is_clustered).map(|slice| slice.partition.clone()).collect();
        let must_wait = |slice: &FileSlice| {
            is_claimed(slice) || (slice.base.is_none() && clustered.contains(&slice.partition))
        };
        let slices = plan::choose(slices, must_wait, self.options.get(&keys::COMPACTION_IO));
        if slices.is_empty() {
            return Ok(Err("no file group outside a pending plan has logs".to_owned()));
        }
        Ok(Ok((Snapshot::load(self, table, view, &slices)?, slices)))
    }
}

fn slices_of(view: &View, partitions: &BTreeSet<String>) -> Result<Vec<FileSlice>> {
    Ok(partitions.iter().map(|partition| view.latest_slices(partition)).collect::<Result<Vec<_>>>()?.concat())
}

/// A version 6 write chooses its slices as it starts, so it knows only of the compactions planned by then.
pub(super) fn pending_version_6_write(timeline: &Timeline) -> Option<&Entry> {
    timeline.pending().find(|entry| entry.action == Action::DeltaCommit && timeline.layout() == Layout::V1)
}

/// Version 6 logs that are named after a plan would be lost with it.
fn check_nothing_follows(time: &str, timeline: &Timeline, slices: &[FileSlice]) -> Result<()> {
    if let Some(log) = slices.iter().flat_map(|slice| &slice.logs).find(|log| log.instant == time) {
        return Err(Error::unsupported(format!(
            "it cannot be cancelled, because {} builds on it: execute it",
            log.name
        )));
    }
    pending_version_6_write(timeline).map_or(Ok(()), |write| {
        Err(Error::conflict(format!("it cannot be cancelled while the {} may build on it", write.instant)))
    })
}
