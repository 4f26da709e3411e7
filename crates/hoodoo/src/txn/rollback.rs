//! Undoing one instant, and recording that as Java does.

use std::collections::BTreeSet;

use hoodoo_format::instant::{Action, Instant, State};
use hoodoo_format::names::split;
use hoodoo_format::records::{Record, RollbackMetadata, RollbackPlan};

use super::undo::{self, Traces};
use super::{Locked, Stage, heartbeat, markers, sweep};
use crate::error::{Error, Result};
use crate::lanes::in_a_pool;
use crate::metadata;
use crate::options::Options;
use crate::storage::{Storage, join};
use crate::timeline::{Entry, Timeline};
use crate::view::Partition;

/// What becomes of a plan whose execution is rolled back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PlanFate {
    /// It stays requested, to be run again under the same time.
    Keep,
    /// It leaves the timeline, which frees its file groups.
    Drop,
}

/// The time of the instant that `entry` undoes, if it is a rollback.
pub(super) fn target(timeline: &Timeline, entry: &Entry) -> Result<Option<String>> {
    let plan = (entry.action == Action::Rollback).then(|| timeline.read_plan::<RollbackPlan>(entry));
    Ok(plan.transpose()?.map(|plan| plan.instant_to_rollback.commit_time))
}

/// Whether the pending `entry` is the rollback of an instant that had completed. Nothing may be built on the
/// table until it is finished. Hoodoo marks such a rollback by an inflight file that is not empty.
pub(crate) fn undoes_a_commit(storage: &Storage, timeline: &Timeline, entry: &Entry) -> Result<bool> {
    let Some(target) = target(timeline, entry)? else { return Ok(false) };
    let inflight = timeline.path(&Instant::inflight(&entry.time, Action::Rollback));
    Ok(timeline.completed_writes().next_back().is_some_and(|newest| newest.time == target)
        || storage.head(&inflight)?.is_some_and(|file| file.size > 0))
}

impl Locked<'_> {
    /// The unfinished rollback of the instant at `time`. Java would resume it even after that instant completes.
    pub(crate) fn pending_rollback(&self, time: &str) -> Result<Option<Entry>> {
        for entry in self.timeline.pending() {
            if target(&self.timeline, entry)?.as_deref() == Some(time) {
                return Ok(Some(entry.clone()));
            }
        }
        Ok(None)
    }

    /// Whether an attempt at the pending plan `entry` has begun, be it rolled back or not.
    pub(crate) fn was_attempted(&self, entry: &Entry) -> Result<bool> {
        for later in self.timeline.entries().iter().filter(|later| later.time > entry.time) {
            if target(&self.timeline, later)?.as_ref() == Some(&entry.time) {
                return Ok(true);
            }
        }
        Ok(entry.state == State::Inflight)
    }

    /// The files that the markers of the instant at `time` name, or an unfinished rollback of it. They need not exist.
    fn announced(&self, time: &str) -> Result<BTreeSet<String>> {
        let mut paths = markers::announced(self.table.storage(), time)?;
        if let Some(rollback) = self.pending_rollback(time)? {
            for request in self.timeline.read_plan::<RollbackPlan>(&rollback)?.requests {
                let files = request.files_to_be_deleted.iter().chain(request.log_blocks_to_be_deleted.keys());
                paths.extend(files.map(|file| join(&request.partition_path, split(file).1)));
            }
        }
        Ok(paths)
    }

    /// Undoes the pending instant `entry`, which wrote only into `partitions` and where it announced files.
    pub(crate) fn roll_back(
        &mut self,
        entry: &Entry,
        partitions: &BTreeSet<String>,
        fate: PlanFate,
    ) -> Result<()> {
        self.roll_back_with(entry, partitions, fate, BTreeSet::new())
    }

    /// `deleted` are files of the instant that are gone already.
    pub(super) fn roll_back_with(
        &mut self,
        entry: &Entry,
        partitions: &BTreeSet<String>,
        fate: PlanFate,
        deleted: BTreeSet<String>,
    ) -> Result<()> {
        let storage = self.table.storage();
        let mut partitions = partitions.clone();
        partitions.extend(self.announced(&entry.time)?.iter().map(|path| split(path).0.to_owned()));
        let partitions = partitions.iter().map(|path| Partition::list(storage, path));
        let partitions = partitions.collect::<Result<Vec<_>>>()?;
        let found = undo::find(storage, self.timeline.layout(), &partitions, &[entry], fate)?;
        let mut traces = found.into_iter().next().unwrap_or_default();
        traces.add_deleted(deleted);
        self.undo_pending(entry, &traces, fate)
    }

    /// The inflight file goes last, so after a crash at any step the instant is simply rolled back again.
    pub(crate) fn undo_pending(&mut self, target: &Instant, traces: &Traces, fate: PlanFate) -> Result<()> {
        let (storage, time) = (self.table.storage().clone(), target.time.as_str());
        let resumed = self.pending_rollback(time)?;
        if resumed.as_ref().map_or(Ok(false), |entry| undoes_a_commit(&storage, &self.timeline, entry))? {
            return Err(Error::conflict(format!(
                "the rollback of {time} was cut short: run hoodoo rollback"
            )));
        }
        if target.state == State::Inflight || resumed.is_some() || !traces.is_empty() {
            // The record also names the files whose uploads may still land.
            let (mut traces, mut awaited) = (traces.clone(), self.announced(time)?);
            traces.shared_logs().for_each(|path| _ = awaited.remove(&path));
            awaited.retain(|path| sweep::belongs_to(split(path).1, time));
            traces.add_deleted(awaited);
            let rollback = self.plan_rollback(target, &traces, resumed)?;
            storage.put(&heartbeat::path(time), self.session.owner()?.token().to_vec())?;
            storage.create(&self.timeline.path(&Instant::inflight(&rollback, Action::Rollback)), "")?;
            let mut logs = Vec::new();
            let result = traces.erase(&storage, self.timeline.layout(), (target, &rollback), &mut logs)?;
            in_a_pool(|| {
                metadata::roll_back(&self.table, time, &rollback, &logs, &mut |after| self.times.next(after))
            })?;
            self.complete(&rollback, Action::Rollback, result.to_avro()?)?;
        }
        self.withdraw(target, fate)?;
        self.reload()
    }

    /// Undoes `target`, which has completed or had when an earlier run began this. Its plan goes too.
    pub(crate) fn undo_completed(
        &mut self,
        target: &Instant,
        traces: &Traces,
        options: &Options,
    ) -> Result<()> {
        let storage = self.table.storage().clone();
        let rollback = self.plan_rollback(target, traces, self.pending_rollback(&target.time)?)?;
        let plan = storage.get(&self.timeline.path(&Instant::requested(&rollback, Action::Rollback)))?;
        storage.put(&self.timeline.path(&Instant::inflight(&rollback, Action::Rollback)), plan)?;
        let record = |mut results: Vec<RollbackMetadata>| results.pop().unwrap_or_default().to_avro();
        self.take_back(
            &[target],
            std::slice::from_ref(traces),
            (&rollback, Action::Rollback),
            options,
            record,
        )
    }

    /// The steps that a restore shares with the rollback of a completed instant. Each can be repeated, and the
    /// pending instant `own` keeps other writers away until the last. `targets` come newest first.
    pub(crate) fn take_back(
        &mut self,
        targets: &[&Instant],
        traces: &[Traces],
        own: (&str, Action),
        options: &Options,
        record: impl FnOnce(Vec<RollbackMetadata>) -> hoodoo_format::Result<Vec<u8>>,
    ) -> Result<()> {
        let (storage, (time, action)) = (self.table.storage().clone(), own);
        let on_timeline = |timeline: &Timeline| -> Vec<Entry> {
            targets.iter().filter_map(|target| timeline.find(&target.time)).cloned().collect()
        };
        for entry in on_timeline(&self.timeline).iter().filter(|entry| entry.is_completed()) {
            storage.create(&self.timeline.path(&Instant::inflight(&entry.time, entry.requested_as)), "")?;
            self.lock.check()?;
            storage.delete(&self.timeline.path(entry))?;
        }
        self.reload()?;

        let (mut logs, mut results) = (Vec::new(), Vec::new());
        for (target, traces) in targets.iter().zip(traces) {
            results.push(traces.erase(&storage, self.timeline.layout(), (target, time), &mut logs)?);
        }
        let undone: Vec<_> = targets.iter().map(|target| target.time.clone()).collect();
        let (memory, spill_dir) = (options.memory_cap() / 2, options.spill_dir());
        let next_time = &mut |after: &str| self.times.next(after);
        metadata::restore(&self.table, &undone, time, &logs, memory, &spill_dir, next_time)?;

        on_timeline(&self.timeline).iter().try_for_each(|entry| self.withdraw(entry, PlanFate::Drop))?;
        self.complete(time, action, record(results)?)?;
        self.reload()
    }

    fn plan_rollback(&mut self, target: &Instant, traces: &Traces, resumed: Option<Entry>) -> Result<String> {
        let plan = traces.to_plan(self.table.storage(), target);
        Ok(resumed.map_or_else(|| self.request(Action::Rollback, plan.to_avro()?), Ok)?.instant.time)
    }

    /// Removes what is left of a pending instant whose files are gone.
    pub(super) fn withdraw(&self, target: &Instant, fate: PlanFate) -> Result<()> {
        let (storage, Instant { time, action, .. }) = (self.table.storage(), target);
        markers::remove(storage, time)?;
        Stage::remove_all(storage, time)?;
        let requested = (fate == PlanFate::Drop).then(|| Instant::requested(time, *action));
        let states = [Instant::inflight(time, *action)].into_iter().chain(requested);
        storage.delete_all(states.map(|state| self.timeline.path(&state)))?;
        storage.delete(&heartbeat::path(time)).map(drop)
    }
}
