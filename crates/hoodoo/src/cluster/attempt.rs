//! One attempt at a plan: from inflight to committed or rolled back.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Mutex, PoisonError};

use hoodoo_format::instant::Action;
use hoodoo_format::records::CommitMetadata;
use hoodoo_format::ring::Ring;

use super::committer::{Committer, Event, Output, Verdict};
use super::execute::{Observer, RewriteSettings, Rewriter, Rewritten, Task};
use super::plan::{self, Group, Placement, Plan};
use super::report::{Clustering, Status, Totals};
use super::resize;
use super::run::Run;
use super::snapshot::Snapshot;
use crate::engine::{Dispatch, Verb};
use crate::error::{Error, Result};
use crate::index::{Choice, Index, rings};
use crate::memory;
use crate::metadata::{self, Update};
use crate::schema::TableSchema;
use crate::timeline::Entry;
use crate::txn::{Inflight, Locked, Outcome, PlanFate, check_no_flink_state};
use crate::view::{Claims, FileSlice, Partition, View};

/// A plan that is known to be executable.
pub(super) struct Attempt<'a> {
    run: &'a Run<'a>,
    snapshot: &'a Snapshot,
    plan: &'a Plan,
    rewriter: Rewriter,
}

impl<'a> Attempt<'a> {
    /// Refuses a plan that cannot be carried out. It writes nothing.
    pub fn new(run: &'a Run<'a>, snapshot: &'a Snapshot, plan: &'a Plan) -> Result<Self> {
        let mut rewriter = snapshot
            .rewriter(RewriteSettings { order: plan.order.clone(), ..run.settings.rewrite.clone() })?;
        plan.slices().try_for_each(|slice| rewriter.check(slice))?;
        if plan.placement == Placement::NewGroups {
            check_no_flink_state(&snapshot.table, snapshot.timeline(), &run.settings.options)?;
        }
        if plan.placement == Placement::OnRing {
            let (Snapshot { table, view, schema }, options) = (snapshot, &run.settings.options);
            let choice = Choice::of(table, view, options)?;
            rewriter = rewriter.with_index(Index::open(table, view, schema, &choice, options)?);
        }
        Ok(Self { run, snapshot, plan, rewriter })
    }

    /// Starts the requested instant `entry`, releases the lock, rewrites, and commits the groups that no writer has
    /// changed meanwhile. After a failure the plan meets `fate`, or is dropped if it can never commit.
    pub fn carry_out(&self, locked: Locked, entry: &Entry, fate: PlanFate) -> Result<Clustering> {
        let inflight = locked.start(entry, self.plan.partitions())?;
        drop(locked);
        let progress = self.run.request.progress.as_ref();
        progress.inspect(|progress| progress.start(self.plan.slices().map(FileSlice::bytes).sum()));
        let committed = self.rewrite_and_commit(inflight, fate);
        progress.inspect(|progress| progress.finish());

        let (output, changed) = committed?;
        let is_changed = |group: &Group| group.slices.iter().any(|slice| changed.contains(&key(slice)));
        let (dropped, groups): (Vec<_>, _) = self.plan.groups.iter().cloned().partition(is_changed);
        let summary = Clustering {
            dropped: dropped.iter().map(Group::summary).collect(),
            ..Plan { groups, ..self.plan.clone() }.summary(Some(&entry.time), Status::Committed)
        };
        let Some(Output { files, error_records, spilled_bytes, .. }) = output else {
            return Ok(Clustering { status: Status::Stale, ..summary });
        };
        let after = Totals { files: files.len() as u64, bytes: files.iter().map(|file| file.size).sum() };
        let rows = files.iter().map(|file| file.rows).sum();
        Ok(Clustering { after: Some(after), rows, error_records, spilled_bytes, ..summary })
    }

    fn rewrite_and_commit(&self, inflight: Inflight, fate: PlanFate) -> Result<(Option<Output>, FileGroups)> {
        let Snapshot { table, view, .. } = self.snapshot;
        let next_rings = resize::next_rings(self.plan, inflight.time(), table.storage(), view);
        let rewritten = next_rings
            .and_then(|rings| rings.map_err(Error::conflict))
            .and_then(|rings| Ok((self.rewrite(&inflight, &rings)?, rings)));
        match rewritten {
            Ok((committer, next_rings)) => self.commit(inflight, committer, &next_rings, fate),
            Err(error) => Err(inflight.fail(fate, error)),
        }
    }

    /// Returns what was committed, if anything was left to be, and the file groups that writers have changed.
    fn commit(
        &self,
        mut inflight: Inflight,
        mut committer: Committer,
        next_rings: &BTreeMap<String, Ring>,
        mut fate: PlanFate,
    ) -> Result<(Option<Output>, FileGroups)> {
        let Snapshot { table, schema, .. } = self.snapshot;
        let (time, mut dropped) = (inflight.time().to_owned(), FileGroups::new());
        while committer.has_groups() {
            let output = match committer.verdict() {
                Verdict::Commit(output) => output,
                Verdict::RollBack(error) => return Err(inflight.fail(fate, error)),
                Verdict::Wait => {
                    return Err(inflight.fail(fate, Error::failed("a group of the plan never reported")));
                }
            };
            let update = match self.metadata_update(&time, &output) {
                Ok(update) => update,
                Err(error) => return Err(inflight.fail(fate, error)),
            };
            let mut changed = FileGroups::new();
            let check = |locked: &Locked, partitions: &[Partition]| {
                match self.changes(locked, &time, partitions)? {
                    Ok(found) => changed = &found - &dropped,
                    Err(conflict) => {
                        fate = PlanFate::Drop;
                        return Err(Error::conflict(conflict));
                    }
                }
                match changed.iter().min() {
                    Some((partition, file_id)) => Err(Error::conflict(plan::changed(partition, file_id))),
                    // Before the commit, because writers must never find new buckets under an old ring.
                    None => next_rings
                        .values()
                        .try_for_each(|ring| rings::propose(locked.table().storage(), ring)),
                }
            };
            match inflight.commit(&output.record(schema), update, check) {
                Outcome::Committed => {
                    if let Err(error) =
                        next_rings.values().try_for_each(|ring| rings::confirm(table.storage(), ring))
                    {
                        tracing::warn!(
                            "{time} committed, but its hashing metadata has no marker yet: {error}"
                        );
                    }
                    return Ok((Some(output), dropped));
                }
                // The files of the dropped groups go as strays do, when the rest commit.
                Outcome::Refused(refused, _) if !changed.is_empty() => inflight = *refused,
                Outcome::Refused(inflight, error) => return Err(inflight.fail(fate, error)),
                Outcome::Unknown(error) => return Err(error),
            }
            committer.drop_groups(&changed);
            let is_hit = |group: &&Group| group.slices.iter().any(|slice| changed.contains(&key(slice)));
            dropped.extend(self.plan.groups.iter().filter(is_hit).flat_map(|group| &group.slices).map(key));
        }
        inflight.give_up().map(|()| (None, dropped))
    }

    fn metadata_update<'u>(&'u self, time: &'u str, output: &'u Output) -> Result<Update<'u>> {
        let change = metadata::Change {
            instant: time,
            schema: &self.snapshot.schema,
            files: &output.files,
            effect: metadata::Effect::Clustered,
            memory_bytes: memory::working_bytes(self.run.settings.rewrite.memory_cap)?,
            spill_dir: &self.run.settings.rewrite.spill_dir,
        };
        Update::new(&self.snapshot.table, change)
    }

    fn rewrite(&self, inflight: &Inflight, next_rings: &BTreeMap<String, Ring>) -> Result<Committer> {
        let (instant, has_given_ids) = (inflight.time(), self.plan.placement != Placement::NewGroups);
        let attempt = if has_given_ids { self.snapshot.table.ids().attempt() } else { 0 };
        let tasks = self.plan.groups.iter().map(|group| Task {
            instant: instant.to_owned(),
            attempt,
            partition: group.partition.clone(),
            slices: group.slices.clone(),
            keep_file_id: has_given_ids && group.resize.is_none(),
            buckets: next_rings
                .get(&group.partition)
                .map(|ring| resize::buckets(group, ring))
                .unwrap_or_default(),
        });
        let tasks: Vec<_> = tasks.collect();
        let committer = Mutex::new(Committer::new(instant, &tasks, self.run.settings.ignore_failed));
        // The first failure settles the verdict, so the rest need not start.
        self.run_tasks(&tasks, inflight, |task, result| {
            let failure = result.as_ref().err().cloned();
            committer.lock().unwrap_or_else(PoisonError::into_inner).receive(Event::new(task, result));
            failure.map_or(Ok(()), Err)
        })?;
        inflight.settle()?;
        Ok(committer.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// The planned file groups with changes since the snapshot that the output would undo, or else why none of the
    /// output may commit.
    fn changes(
        &self,
        locked: &Locked,
        time: &str,
        partitions: &[Partition],
    ) -> Result<Result<FileGroups, String>> {
        let (table, timeline, then) = (locked.table(), locked.timeline(), self.snapshot.timeline());
        let view = View::new(table.storage(), timeline)?;
        let mut live = HashMap::new();
        for partition in partitions {
            live.extend(view.slices_in(partition)?.into_iter().map(|slice| (key(&slice), slice)));
        }
        if timeline.writes_since(then).next().is_some() {
            let (then, now) = (&self.snapshot.schema, TableSchema::load(table, timeline)?);
            if now.file_schema() != then.file_schema()
                || now.latest_schema_json() != then.latest_schema_json()
            {
                return Ok(Err("another writer has changed the table's schema".to_owned()));
            }
        }
        if let Some(entry) = timeline.archived_since(then).filter(|entry| entry.action == Action::DeltaCommit)
        {
            return Ok(Err(format!("another writer's {} was archived unseen", entry.time)));
        }
        if self.plan.placement == Placement::OnRing {
            let stale = resize::next_rings(self.plan, time, table.storage(), &view)?.err();
            let lost = resize::lost_change(self.plan, time, &view, |slice| live.get(&key(slice)))?;
            return Ok(lost.or(stale).map_or(Ok(FileGroups::new()), Err));
        }
        // A block appended to a version 6 log can be committed without any change to the listing.
        let mut written_to = FileGroups::new();
        for entry in timeline.writes_since(then) {
            let commit: CommitMetadata = timeline.read(entry)?;
            written_to
                .extend(commit.write_stats().map(|stat| (stat.partition_path.clone(), stat.file_id.clone())));
        }
        // A group that a write took out of the plan may be in another by now, even if that write failed.
        let claims = Claims::of_pending_plans(timeline)?;
        let is_changed = |slice: &&FileSlice| {
            live.get(&key(slice)) != Some(slice)
                || written_to.contains(&key(slice))
                || claims.get(&slice.partition, &slice.file_id) != Some(time)
                || view.pending_compaction(&slice.partition, &slice.file_id).is_some()
        };
        Ok(Ok(self.plan.slices().filter(is_changed).map(key).collect()))
    }
}

impl Attempt<'_> {
    fn run_tasks(
        &self,
        tasks: &[Task],
        inflight: &Inflight,
        finished: impl Fn(&Task, Result<Rewritten>) -> Result<()> + Sync,
    ) -> Result<()> {
        let Some(engine) = self.run.request.engine.as_deref() else {
            return self.rewriter.run(tasks, &Watcher { run: self.run, inflight }, finished);
        };
        let (Snapshot { table, schema, .. }, options) = (self.snapshot, &self.run.settings.options);
        let dispatch = Dispatch { engine, verb: Verb::Cluster, table, schema, options, inflight };
        let output_files = self.plan.groups.iter().map(|group| group.output_files);
        let results = super::remote::rewrite(&dispatch, &self.rewriter, tasks, output_files)?;
        tasks.iter().zip(results).try_for_each(|(task, rewritten)| finished(task, Ok(rewritten)))
    }
}

/// Each by its partition and file id.
type FileGroups = HashSet<(String, String)>;

fn key(slice: &FileSlice) -> (String, String) {
    (slice.partition.clone(), slice.file_id.clone())
}

struct Watcher<'a> {
    run: &'a Run<'a>,
    inflight: &'a Inflight<'a>,
}

impl Observer for Watcher<'_> {
    fn creating(&self, partition: &str, name: &str) -> Result<()> {
        self.inflight.mark_upload(partition, name)
    }

    fn reading_back(&self) -> Result<()> {
        self.inflight.settle()
    }

    fn advanced(&self, bytes: u64) -> Result<()> {
        self.run.request.progress.as_ref().inspect(|progress| progress.advance(bytes));
        self.run.session.check_interrupt()
    }
}
