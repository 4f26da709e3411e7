//! The steps of each mode.

use std::collections::BTreeSet;
use std::sync::Arc;

use hoodoo_format::instant::Action;
use hoodoo_format::records::{Record, RequestedReplace};

use super::attempt::Attempt;
use super::plan::Plan;
use super::report::{Report, Status};
use super::settings::Settings;
use super::snapshot::Snapshot;
use super::{Mode, Plans, Request, planner};
use crate::error::{Error, ErrorKind, Result};
use crate::options::Options;
use crate::storage::Extent;
use crate::table::Table;
use crate::timeline::Timeline;
use crate::txn::{PlanFate, REDO_KEY, Session};

pub(super) struct Run<'a> {
    pub table: &'a Table,
    pub request: &'a Request,
    pub settings: Settings,
    pub session: Session,
}

impl<'a> Run<'a> {
    pub fn new(table: &'a Table, options: &Options, request: &'a Request) -> Result<Self> {
        request.mode.check(&request.plans)?;
        let settings = Settings::resolve(table, options, request.verify)?;
        let session = Session::new(table, options, Arc::clone(&request.interrupted))?;
        Ok(Self { table, request, settings, session })
    }

    pub fn carry_out(&self) -> Result<Report> {
        let Request { mode, plans, dry_run, .. } = self.request;
        let timeline = self.table.timeline()?;
        let left_alone = timeline.entries().is_empty().then(|| "it has no commits".to_owned());
        let mut report = Report { left_alone, ..Report::default() };
        if report.left_alone.is_some() {
            return Ok(report);
        }
        // A wrong option or an unsupported table is refused before any pending plan is touched.
        let snapshot = (*mode != Mode::Cancel).then(|| Snapshot::load(self.table, &timeline)).transpose()?;
        snapshot.as_ref().map(|snapshot| snapshot.rewriter(self.settings.rewrite.clone())).transpose()?;
        if !dry_run {
            self.session.sweep()?;
        }
        if *mode != Mode::Schedule {
            self.take_pending(&timeline, &mut report)?;
        }
        let schedules = matches!(mode, Mode::Schedule | Mode::ScheduleAndExecute)
            && plans.allow_new(report.clusterings.len());
        if let Some(snapshot) = snapshot.filter(|_| schedules) {
            let now = if timeline.pending().next().is_some() { self.table.timeline()? } else { timeline };
            let snapshot =
                if snapshot.is_of(self.table, &now) { snapshot } else { Snapshot::load(self.table, &now)? };
            self.schedule(snapshot, None, &mut report)?;
            self.redo(&mut report)?;
        }
        Ok(report)
    }

    /// Plans the partitions again in which the last plan lost groups to writers. Those wait for this second plan,
    /// so that steady updates cannot keep a table from ever being clustered.
    ///
    /// It has a time of its own, since under the first one it would hold rows from that instant's future.
    fn redo(&self, report: &mut Report) -> Result<()> {
        let dropped = report.clusterings.last().into_iter().flat_map(|last| &last.dropped);
        let partitions: BTreeSet<_> = dropped.map(|group| group.partition.clone()).collect();
        if partitions.is_empty() || !self.request.plans.allow_new(report.clusterings.len()) {
            return Ok(());
        }
        let made = report.clusterings.len();
        self.schedule(Snapshot::load(self.table, &self.table.timeline()?)?, Some(&partitions), report)?;
        let is_in_vain = report.clusterings.len() > made && report.after.files == 0;
        if is_in_vain { Err(overtaken()) } else { Ok(()) }
    }

    fn take_pending(&self, timeline: &Timeline, report: &mut Report) -> Result<()> {
        let Request { mode, plans, dry_run, .. } = self.request;
        let picked = self.pick(timeline)?;
        if let Some(held) = picked.held.filter(|_| !dry_run) {
            if picked.free.is_empty() && (*mode != Mode::ScheduleAndExecute || matches!(plans, Plans::At(_)))
            {
                return Err(held);
            }
            if *mode == Mode::ScheduleAndExecute {
                // Waits for a Java job's plan, which may hold every file and so pass for nothing to do.
                drop(self.session.lock_when_quiet(picked.free.first().map(String::as_str))?);
            }
            tracing::info!("{held}");
        }
        let mut conflict = None;
        for time in &picked.free {
            let clustering = match mode {
                _ if *dry_run => self.preview(timeline, time),
                Mode::Cancel => self.cancel(time),
                _ => self.execute(time),
            };
            match clustering {
                // A plan that is gone, having turned out stale, must not keep the later ones waiting.
                Err(error)
                    if error.kind() == ErrorKind::Conflict && self.table.timeline()?.find(time).is_none() =>
                {
                    conflict.get_or_insert(error);
                }
                clustering => clustering?.into_iter().for_each(|clustering| report.add(clustering)),
            }
        }
        conflict.map_or(Ok(()), Err)
    }

    /// Plans without the lock, so that a run with nothing to do writes nothing and others are not held up.
    fn schedule(
        &self,
        mut snapshot: Snapshot,
        redone: Option<&BTreeSet<String>>,
        report: &mut Report,
    ) -> Result<()> {
        let mut plan = self.plan(&snapshot, redone, report)?;
        if plan.groups.is_empty() {
            return Ok(());
        }
        if self.request.dry_run {
            Attempt::new(self, &snapshot, &plan)?;
            report.add(plan.summary(None, Status::Planned));
            return Ok(());
        }
        if self.request.mode != Mode::Schedule {
            // The first files arrive while the instant is being started.
            self.table.storage().expect(plan.slices().flat_map(|slice| slice.files()), Extent::Whole);
        }
        let mut locked = self.session.lock_when_quiet(None)?;
        if !snapshot.is_of(locked.table(), locked.timeline()) {
            snapshot = Snapshot::load(locked.table(), locked.timeline())?;
            plan = self.plan(&snapshot, redone, report)?;
            if plan.groups.is_empty() {
                return Ok(());
            }
        }
        let attempt = Attempt::new(self, &snapshot, &plan)?;
        let mut stored = RequestedReplace::clustering(plan.to_stored(self.table.storage()));
        stored.extra_metadata.extend(redone.map(|_| (REDO_KEY.to_owned(), "true".to_owned())));
        self.session.check_interrupt()?;
        let entry = locked.request(Action::clustering(snapshot.timeline().layout()), stored.to_avro()?)?;
        report.add(match self.request.mode {
            Mode::Schedule => plan.summary(Some(&entry.time), Status::Scheduled),
            // Nobody asked for this plan to outlive the run, and a pending one makes Java reject updates.
            _ => attempt.carry_out(locked, &entry, PlanFate::Drop)?,
        });
        Ok(())
    }

    fn plan(
        &self,
        snapshot: &Snapshot,
        redone: Option<&BTreeSet<String>>,
        report: &mut Report,
    ) -> Result<Plan> {
        let (mut plan, left_out) = planner::plan(snapshot, &self.settings)?;
        match redone {
            Some(partitions) => plan.groups.retain(|group| partitions.contains(&group.partition)),
            None => report.left_out = left_out,
        }
        Ok(plan)
    }
}

pub(super) fn overtaken() -> Error {
    Error::conflict(
        "other writers changed every group while it was being rewritten, so nothing was committed",
    )
}
