//! Plans that are already on the timeline: which of them this run may take, and taking them.

use hoodoo_format::instant::State;
use hoodoo_format::records::ClusteringPlan;

use super::attempt::Attempt;
use super::plan::{Plan, stored_partitions};
use super::report::{Clustering, Status};
use super::run::Run;
use super::snapshot::Snapshot;
use super::{Mode, Plans};
use crate::error::{Context, Error, Result};
use crate::timeline::{Entry, Timeline};
use crate::txn::{Locked, PlanFate, Runner};

/// The pending plans that a request picks.
#[derive(Default)]
pub(super) struct Picked {
    /// The times of those that this run may take, oldest first.
    pub free: Vec<String>,
    /// Why it may not take one of the others.
    pub held: Option<Error>,
}

impl Run<'_> {
    pub(super) fn pick(&self, timeline: &Timeline) -> Result<Picked> {
        let mut picked = Picked::default();
        let is_wanted =
            |entry: &&Entry| !matches!(&self.request.plans, Plans::At(time) if *time != entry.time);
        for entry in timeline.pending().filter(is_wanted) {
            if timeline.clustering_plan(entry)?.is_some() {
                match self.holder(entry)? {
                    Some(held) => picked.held = Some(held),
                    None => picked.free.push(entry.time.clone()),
                }
            }
        }
        match &self.request.plans {
            Plans::All => {}
            Plans::Oldest => picked.free.truncate(1),
            Plans::Newest => picked.free = picked.free.pop().into_iter().collect(),
            Plans::At(time) if picked.free.is_empty() && picked.held.is_none() => {
                let is_done = timeline.find(time).filter(|_| self.request.mode != Mode::Cancel);
                if is_done.map(|entry| timeline.clustering_plan(entry)).transpose()?.flatten().is_none() {
                    return Err(Error::usage(format!("no clustering plan is pending at {time}")));
                }
            }
            Plans::At(_) => {}
        }
        Ok(picked)
    }

    /// Executes the plan at `time`, after rolling back an earlier attempt. `None` if it is no longer pending.
    pub(super) fn execute(&self, time: &str) -> Result<Option<Clustering>> {
        let mut locked = self.session.lock_when_quiet(Some(time))?;
        let Some((entry, stored)) = self.claimable(&locked, time)? else { return Ok(None) };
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
        if entry.state == State::Inflight || locked.pending_rollback(time)?.is_some() {
            tracing::info!("rolling back an earlier attempt at the plan {time}");
            locked.roll_back(&entry, &plan.partitions(), PlanFate::Keep)?;
        }
        attempt.carry_out(locked, &entry, PlanFate::Keep).map(Some)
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
        Plan::from_stored(stored, &snapshot.view, &self.settings).context(|| cannot_execute(time))
    }

    /// Looks again under the lock, since another run may have been quicker.
    fn claimable(&self, locked: &Locked, time: &str) -> Result<Option<(Entry, ClusteringPlan)>> {
        let Some((entry, stored)) = find_plan(locked.timeline(), time)? else { return Ok(None) };
        self.holder(&entry)?.map_or(Ok(Some((entry, stored))), Err)
    }

    /// Why `entry` is not this run's to take.
    fn holder(&self, entry: &Entry) -> Result<Option<Error>> {
        if entry.state == State::Requested {
            return Ok(None);
        }
        let age = (self.table.clock().now() - entry.modified).to_std().unwrap_or_default();
        let is_given_up = matches!(self.request.plans, Plans::At(_))
            || self.request.take_over_after.is_some_and(|most| age > most);
        let runner = match self.session.runner(entry)? {
            Runner::Dead => return Ok(None),
            Runner::Unknown if is_given_up => return Ok(None),
            Runner::Unknown => "another job; if that job is gone, name the plan with --instant".to_owned(),
            Runner::Java => "a Java job with a fresh heartbeat".to_owned(),
            Runner::Hoodoo(process) => process,
        };
        Ok(Some(Error::conflict(format!("the plan {} is being executed by {runner}", entry.time))))
    }
}

fn find_plan(timeline: &Timeline, time: &str) -> Result<Option<(Entry, ClusteringPlan)>> {
    let Some(entry) = timeline.find(time).filter(|entry| !entry.is_completed()) else { return Ok(None) };
    Ok(timeline.clustering_plan(entry)?.map(|plan| (entry.clone(), plan)))
}

fn cannot_execute(time: &str) -> String {
    format!("cannot execute the pending plan {time} (--mode cancel drops it)")
}
