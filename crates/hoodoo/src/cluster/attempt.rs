//! One attempt at a plan: from inflight to committed or rolled back.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Mutex, PoisonError};

use hoodoo_format::records::CommitMetadata;
use hoodoo_format::ring::Ring;

use super::committer::{Committer, Event, Output, Verdict};
use super::execute::{Observer, RewriteSettings, Rewriter, Task};
use super::plan::{Placement, Plan, changed};
use super::report::{Clustering, Status, Totals};
use super::resize;
use super::run::Run;
use super::snapshot::Snapshot;
use crate::error::{Error, Result};
use crate::index::{Choice, Index, rings};
use crate::schema::TableSchema;
use crate::timeline::Entry;
use crate::txn::{Inflight, Locked, Outcome, PlanFate};
use crate::view::{FileSlice, Partition, View};
use crate::{memory, metadata};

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
        if plan.placement == Placement::OnRing {
            let (Snapshot { table, view, schema }, options) = (snapshot, &run.settings.options);
            let choice = Choice::of(table, view, options)?;
            rewriter = rewriter.with_index(Index::open(table, view, schema, &choice, options)?);
        }
        Ok(Self { run, snapshot, plan, rewriter })
    }

    /// Starts the requested instant `entry`, releases the lock, rewrites and commits. After a failure the
    /// plan meets `fate`, or is dropped if it can never commit.
    pub fn carry_out(&self, locked: Locked, entry: &Entry, fate: PlanFate) -> Result<Clustering> {
        let inflight = locked.start(entry, self.plan.partitions())?;
        drop(locked);
        let summary = self.plan.summary(Some(&entry.time), Status::Committed);
        let progress = self.run.request.progress.as_ref();
        progress.inspect(|progress| progress.start(summary.before.bytes));
        let output = self.rewrite_and_commit(inflight, fate);
        progress.inspect(|progress| progress.finish());

        let Output { files, error_records, spilled_bytes, .. } = output?;
        let after = Totals { files: files.len() as u64, bytes: files.iter().map(|file| file.size).sum() };
        let rows = files.iter().map(|file| file.rows).sum();
        Ok(Clustering { after: Some(after), rows, error_records, spilled_bytes, ..summary })
    }

    fn rewrite_and_commit(&self, inflight: Inflight, mut fate: PlanFate) -> Result<Output> {
        let (Snapshot { table, schema, .. }, settings) = (self.snapshot, &self.run.settings.rewrite);
        let spill_dir = settings.spill_dir.clone().unwrap_or_else(std::env::temp_dir);
        let time = inflight.time().to_owned();
        let next_rings = resize::next_rings(self.plan, &time, table.storage(), &self.snapshot.view);
        let next_rings = match next_rings.and_then(|rings| rings.map_err(Error::conflict)) {
            Ok(rings) => rings,
            Err(error) => return Err(inflight.fail(fate, error)),
        };
        let output = self.rewrite(&inflight, &next_rings);
        let prepared = output.as_ref().map_err(Clone::clone).and_then(|output| {
            let memory = memory::working_bytes(settings.memory_cap)?;
            Ok((
                output.record(schema),
                metadata::Update::new(
                    table,
                    metadata::Change {
                        instant: &time,
                        schema,
                        files: &output.files,
                        effect: metadata::Effect::Clustered,
                        memory_bytes: memory,
                        spill_dir: &spill_dir,
                    },
                )?,
            ))
        });
        let (record, update) = match prepared {
            Ok(prepared) => prepared,
            Err(error) => return Err(inflight.fail(fate, error)),
        };
        let check =
            |locked: &Locked, partitions: &[Partition]| match self.conflict(locked, &time, partitions)? {
                Some(conflict) => {
                    fate = PlanFate::Drop;
                    Err(Error::conflict(conflict))
                }
                // Before the commit, because writers must never find new buckets under an old ring.
                None => next_rings.values().try_for_each(|ring| rings::propose(table.storage(), ring)),
            };
        match inflight.commit(&record, update, check) {
            Outcome::Committed => {
                if let Err(error) =
                    next_rings.values().try_for_each(|ring| rings::confirm(table.storage(), ring))
                {
                    tracing::warn!("{time} committed, but its hashing metadata has no marker yet: {error}");
                }
                output
            }
            Outcome::Refused(inflight, error) => Err(inflight.fail(fate, error)),
            Outcome::Unknown(error) => Err(error),
        }
    }

    fn rewrite(&self, inflight: &Inflight, next_rings: &BTreeMap<String, Ring>) -> Result<Output> {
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
        // Nothing here retries a task, so the first failure settles the verdict and the rest need not start.
        self.rewriter.run(&tasks, &Watcher { run: self.run, inflight }, |task, result| {
            let failure = result.as_ref().err().cloned();
            committer.lock().unwrap_or_else(PoisonError::into_inner).receive(Event::new(task, result));
            failure.map_or(Ok(()), Err)
        })?;
        match committer.into_inner().unwrap_or_else(PoisonError::into_inner).verdict() {
            Verdict::Commit(output) => Ok(output),
            Verdict::RollBack(error) => Err(error),
            Verdict::Wait => Err(Error::failed("a group of the plan never reported")),
        }
    }

    /// What has happened since the snapshot that the output would undo.
    fn conflict(&self, locked: &Locked, time: &str, partitions: &[Partition]) -> Result<Option<String>> {
        let (table, timeline) = (locked.table(), locked.timeline());
        let view = View::new(table.storage(), timeline)?;
        let mut live = HashMap::new();
        for partition in partitions {
            live.extend(
                view.slices_in(partition)?
                    .into_iter()
                    .map(|slice| ((partition.path.clone(), slice.file_id.clone()), slice)),
            );
        }
        // A block appended to a version 6 log can be committed without any change to the listing.
        let mut written_to = HashSet::new();
        let mut any_commit = false;
        for entry in timeline.writes_since(self.snapshot.timeline()) {
            let commit: CommitMetadata = timeline.read(entry)?;
            written_to
                .extend(commit.write_stats().map(|stat| (stat.partition_path.clone(), stat.file_id.clone())));
            any_commit = true;
        }
        let is_on_ring = self.plan.placement == Placement::OnRing;
        if is_on_ring {
            let live = |slice: &FileSlice| live.get(&(slice.partition.clone(), slice.file_id.clone()));
            let stale = resize::next_rings(self.plan, time, table.storage(), &view)?.err();
            if let Some(conflict) = resize::lost_change(self.plan, time, &view, live)?.or(stale) {
                return Ok(Some(conflict));
            }
        }
        for slice in self.plan.slices().filter(|_| !is_on_ring) {
            let key = (slice.partition.clone(), slice.file_id.clone());
            if live.get(&key) != Some(slice)
                || written_to.contains(&key)
                || view.pending_compaction(&key.0, &key.1).is_some()
            {
                return Ok(Some(changed(&key.0, &key.1)));
            }
        }
        let schema_changed = any_commit && {
            let (then, now) = (&self.snapshot.schema, TableSchema::load(table, timeline)?);
            now.file_schema() != then.file_schema() || now.latest_schema_json() != then.latest_schema_json()
        };
        Ok(schema_changed.then(|| "another writer has changed the table's schema".to_owned()))
    }
}

struct Watcher<'a> {
    run: &'a Run<'a>,
    inflight: &'a Inflight<'a>,
}

impl Observer for Watcher<'_> {
    fn creating(&self, partition: &str, name: &str) -> Result<()> {
        self.inflight.mark(partition, name)
    }

    fn advanced(&self, bytes: u64) -> Result<()> {
        self.run.request.progress.as_ref().inspect(|progress| progress.advance(bytes));
        self.run.session.check_interrupt()
    }
}
