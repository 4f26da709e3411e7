//! The steps of each mode.

use std::sync::Arc;

use hoodoo_format::instant::Action;
use hoodoo_format::records::{Record, RequestedReplace};

use super::attempt::Attempt;
use super::report::{Report, Status};
use super::settings::Settings;
use super::snapshot::Snapshot;
use super::{Mode, Plans, Request, planner};
use crate::error::Result;
use crate::options::Options;
use crate::table::Table;
use crate::timeline::Timeline;
use crate::txn::{PlanFate, Session};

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
        let schedules =
            matches!(mode, Mode::Schedule | Mode::ScheduleAndExecute) && !matches!(plans, Plans::At(_));
        if let Some(snapshot) = snapshot.filter(|_| schedules) {
            let now = if timeline.pending().next().is_some() { self.table.timeline()? } else { timeline };
            let snapshot =
                if snapshot.is_of(self.table, &now) { snapshot } else { Snapshot::load(self.table, &now)? };
            self.schedule(snapshot, &mut report)?;
        }
        Ok(report)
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
        for time in &picked.free {
            let clustering = match mode {
                _ if *dry_run => self.preview(timeline, time)?,
                Mode::Cancel => self.cancel(time)?,
                _ => self.execute(time)?,
            };
            clustering.into_iter().for_each(|clustering| report.add(clustering));
        }
        Ok(())
    }

    /// Plans without the lock, so that a run with nothing to do writes nothing and others are not held up.
    fn schedule(&self, mut snapshot: Snapshot, report: &mut Report) -> Result<()> {
        let mut plan;
        (plan, report.left_out) = planner::plan(&snapshot, &self.settings)?;
        if plan.groups.is_empty() {
            return Ok(());
        }
        if self.request.dry_run {
            report.add(plan.summary(None, Status::Planned));
            return Ok(());
        }
        let mut locked = self.session.lock_when_quiet(None)?;
        if !snapshot.is_of(locked.table(), locked.timeline()) {
            snapshot = Snapshot::load(locked.table(), locked.timeline())?;
            (plan, report.left_out) = planner::plan(&snapshot, &self.settings)?;
            if plan.groups.is_empty() {
                return Ok(());
            }
        }
        let attempt = Attempt::new(self, &snapshot, &plan)?;
        let stored = RequestedReplace::clustering(plan.to_stored(self.table.storage()));
        self.session.check_interrupt()?;
        let entry = locked.request(Action::clustering(snapshot.timeline().layout()), stored.to_avro()?)?;
        report.add(match self.request.mode {
            Mode::Schedule => plan.summary(Some(&entry.time), Status::Scheduled),
            // Nobody asked for this plan to outlive the run, and a pending one makes Java reject updates.
            _ => attempt.carry_out(locked, &entry, PlanFate::Drop)?,
        });
        Ok(())
    }
}
