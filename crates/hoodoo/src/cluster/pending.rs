//! Plans that are already on the timeline: which of them this run may take, and taking them.

use hoodoo_format::instant::State;
use hoodoo_format::records::{ClusteringPlan, Record, RequestedReplace};

use super::attempt::Attempt;
use super::plan::{Placement, Plan, stored_partitions};
use super::report::{Clustering, Status};
use super::run::{Run, overtaken};
use super::snapshot::Snapshot;
use super::{Mode, Request};
use crate::error::{Context, Error, Result};
use crate::timeline::{Entry, Timeline};
use crate::txn::{Claimant, Locked, Picked, PlanFate};

impl Run<'_> {
    pub(super) fn pick(&self, timeline: &Timeline) -> Result<Picked> {
        self.claimant().pick(timeline, "clustering", |entry| Ok(timeline.clustering_plan(entry)?.is_some()))
    }

    fn claimant(&self) -> Claimant<'_> {
        let Request { mode, plans, take_over_after, .. } = self.request;
        Claimant { session: &self.session, mode: *mode, plans, take_over_after: *take_over_after }
    }

    /// Executes the plan at `time`, after rolling back an earlier attempt. `None` if it is no longer pending.
    pub(super) fn execute(&self, time: &str) -> Result<Option<Clustering>> {
        let mut locked = self.session.lock_when_quiet(Some(time))?;
        let Some((mut entry, stored)) = self.claimable(&locked, time)? else { return Ok(None) };
        let snapshot = Snapshot::load(locked.table(), locked.timeline())?;
        let plan = match self.resolve(&snapshot, time, &stored)? {
            Ok(plan) => plan,
            Err(staleness) => {
                locked.roll_back(&entry, &stored_partitions(&stored), PlanFate::Drop)?;
                let message = format!("the plan {time} was dropped, because {staleness}");
                if self.request.mode == Mode::Execute {
                    return Err(Error::conflict(message));
                }
                tracing::warn!("{message}");
                return Ok(Some(Clustering::bare(Some(time), Status::Stale)));
            }
        };
        let attempt = Attempt::new(self, &snapshot, &plan).context(|| cannot_execute(time))?;
        // An upload of the earlier attempt may still land, and under this time its rows would count twice.
        let needs_new_time = plan.placement != Placement::OnRing
            && self.table.storage().local_folder().is_none()
            && locked.was_attempted(&entry)?;
        if needs_new_time {
            tracing::info!("rolling back an earlier attempt at the plan {time}, and requesting it anew");
            locked.roll_back(&entry, &stored_partitions(&stored), PlanFate::Drop)?;
            let request = RequestedReplace::clustering(plan.to_stored(self.table.storage()));
            entry = locked.request(entry.requested_as, request.to_avro()?)?;
        } else if entry.state == State::Inflight || locked.pending_rollback(time)?.is_some() {
            tracing::info!("rolling back an earlier attempt at the plan {time}");
            locked.roll_back(&entry, &stored_partitions(&stored), PlanFate::Keep)?;
        }
        let clustering = attempt.carry_out(locked, &entry, PlanFate::Keep)?;
        if clustering.status == Status::Stale && self.request.mode == Mode::Execute {
            return Err(overtaken());
        }
        Ok(Some(clustering))
    }

    /// Rolls back the plan at `time` and takes it off the timeline. `None` if it is no longer pending.
    pub(super) fn cancel(&self, time: &str) -> Result<Option<Clustering>> {
        let mut locked = self.session.lock()?;
        let Some((entry, stored)) = self.claimable(&locked, time)? else { return Ok(None) };
        locked.roll_back(&entry, &stored_partitions(&stored), PlanFate::Drop)?;
        Ok(Some(Clustering::bare(Some(time), Status::Cancelled)))
    }

    /// What executing or cancelling the plan at `time` would do.
    pub(super) fn preview(&self, timeline: &Timeline, time: &str) -> Result<Option<Clustering>> {
        if self.request.mode == Mode::Cancel {
            return Ok(Some(Clustering::bare(Some(time), Status::Cancelled)));
        }
        let Some((_, stored)) = find_plan(timeline, time)? else { return Ok(None) };
        Ok(Some(match self.resolve(&Snapshot::load(self.table, timeline)?, time, &stored)? {
            Ok(plan) => plan.summary(Some(time), Status::Planned),
            Err(_) => Clustering::bare(Some(time), Status::Stale),
        }))
    }

    fn resolve(
        &self,
        snapshot: &Snapshot,
        time: &str,
        stored: &ClusteringPlan,
    ) -> Result<Result<Plan, String>> {
        if !snapshot.schema.is_current_at(time) {
            return Ok(Err("the table's columns have been renamed or dropped since".to_owned()));
        }
        Plan::from_stored(stored, self.table.storage(), &snapshot.view, &self.settings)
            .context(|| cannot_execute(time))
    }

    /// Looks again under the lock, since another run may have been quicker.
    fn claimable(&self, locked: &Locked, time: &str) -> Result<Option<(Entry, ClusteringPlan)>> {
        let Some((entry, stored)) = find_plan(locked.timeline(), time)? else { return Ok(None) };
        self.claimant().holder(&entry)?.map_or(Ok(Some((entry, stored))), Err)
    }
}

fn find_plan(timeline: &Timeline, time: &str) -> Result<Option<(Entry, ClusteringPlan)>> {
    let Some(entry) = timeline.find(time).filter(|entry| !entry.is_completed()) else { return Ok(None) };
    Ok(timeline.clustering_plan(entry)?.map(|plan| (entry.clone(), plan)))
}

fn cannot_execute(time: &str) -> String {
    format!("cannot execute the pending plan {time} (--mode cancel drops it)")
}
