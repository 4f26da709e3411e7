//! Writing rows into the file groups that an index assigns them to.

use std::collections::HashMap;
use std::sync::Arc;

use hoodoo_format::config::TableType;

use super::buffers::Buffers;
use super::job::Job;
use super::label::Labelled;
use super::pipeline::Operation;
use super::rooms::Sizes;
use crate::error::{Error, Result};
use crate::index::{self, Choice, Group, Index, Kind, Role, Room, Routed};
use crate::lanes::in_lanes;
use crate::merge::{Changes, Intent, LogPlace, Written};
use crate::view::FileSlice;

pub(super) struct Upsert<'a> {
    pub job: &'a Job<'a>,
    pub index: &'a Index,
    pub choice: &'a Choice,
    /// What a row does to the stored row with its key.
    pub intent: Intent,
}

/// One file to write from a group's buffer.
struct Task {
    target: usize,
    group: Arc<Group>,
    wanted: fn(Role) -> bool,
    as_log: bool,
}

impl Upsert<'_> {
    /// Returns the files, and the times of the pending bucket splits that they were written around.
    pub fn write(
        &self,
        batches: impl Iterator<Item = Result<Labelled>> + Send,
    ) -> Result<(Vec<Written>, Vec<String>)> {
        self.job.pool.install(|| {
            let (groups, buffers) = self.route(batches)?;
            let splits = groups.iter().filter_map(|group| group.pending_split.clone()).collect();
            let tasks: Vec<_> = groups
                .into_iter()
                .enumerate()
                .flat_map(|(target, group)| self.tasks(target, group, &buffers))
                .collect();
            let (lanes, memory) = self.job.lanes(tasks.len());
            let written = in_lanes(&tasks, lanes, |task| self.write_file(task, &buffers, memory))?;
            Ok((written.into_iter().flatten().collect(), splits))
        })
    }

    fn route(
        &self,
        batches: impl Iterator<Item = Result<Labelled>> + Send,
    ) -> Result<(Vec<Arc<Group>>, Buffers<'_>)> {
        let job = self.job;
        let intent = match job.pipeline.operation {
            Operation::Delete => index::Intent::Delete,
            operation if operation.replaces() => index::Intent::Overwrite,
            _ => index::Intent::Upsert,
        };
        let mut batches = batches.map(|batch| Ok(batch?.rows)).peekable();
        let sample = batches.peek().cloned().transpose()?;
        let (mut sizes, mut small_files) = (None, HashMap::new());
        let rooms = |partition: &str| {
            let sample = sample
                .as_ref()
                .ok_or_else(|| Error::failed("the index asked for room, but there are no rows"))?;
            let measured = *sizes.insert(sizes.map_or_else(|| Sizes::measure(job, sample), Ok)?);
            self.next_room(partition, measured, &mut small_files)
        };
        let (mut groups, mut targets) = (Vec::new(), HashMap::<String, HashMap<String, usize>>::new());
        let mut buffers = Buffers::new(job.memory.buffers(), job.spill_dir);
        let sink = |Routed { batch, parts }: Routed| {
            let mut target_of = |group: &Arc<Group>| {
                let known = targets.get(&group.partition).and_then(|ids| ids.get(&group.file_id)).copied();
                known.unwrap_or_else(|| {
                    targets
                        .entry(group.partition.clone())
                        .or_default()
                        .insert(group.file_id.clone(), groups.len());
                    groups.push(Arc::clone(group));
                    groups.len() - 1
                })
            };
            let parts = parts.iter().filter(|part| !part.rows.is_empty());
            buffers.push(
                batch,
                &Vec::from_iter(parts.map(|part| (target_of(&part.group), part.role, &part.rows[..]))),
            )
        };
        self.index.route(intent, job.memory.index_or_tasks(), batches, rooms, sink)?;
        Ok((groups, buffers))
    }

    fn next_room(
        &self,
        partition: &str,
        sizes: Sizes,
        small_files: &mut HashMap<String, Vec<(FileSlice, u64)>>,
    ) -> Result<Room> {
        let job = self.job;
        if !small_files.contains_key(partition) {
            small_files
                .insert(partition.to_owned(), sizes.small_files(&self.index.slices(partition)?, job.claims));
        }
        Ok(match small_files.get_mut(partition).and_then(Vec::pop) {
            Some((slice, keys)) => Room { group: group(partition, slice.file_id.clone(), Some(slice)), keys },
            None => Room { group: group(partition, job.new_file_id(), None), keys: sizes.rows_in_new_file() },
        })
    }

    /// On merge-on-read, updates go to logs. New keys go to base files, because Spark's default index does
    /// not see keys that only a log holds.
    fn tasks(&self, target: usize, stored: Arc<Group>, buffers: &Buffers) -> Vec<Task> {
        let whole = |as_log| vec![Task { target, group: Arc::clone(&stored), wanted: |_| true, as_log }];
        let has = |role| buffers.has(target, role);
        if self.job.table.config().table_type == TableType::CopyOnWrite {
            whole(false)
        } else if self.choice.is_bucket() {
            // Two writers can open one bucket with a log each, but not with a base file each.
            let shares = self.job.pipeline.non_blocking && !self.job.pipeline.operation.replaces();
            whole(stored.slice.is_some() || shares || self.choice.kind == Kind::ConsistentBucket)
        } else if !has(Role::New) {
            whole(true)
        } else if !has(Role::Change) || has(Role::Leave) || stored.slice.is_none() {
            // A key that leaves may be one of the new ones, so their rows must stay together.
            whole(false)
        } else {
            let fresh = Arc::new(group(&stored.partition, self.job.new_file_id(), None));
            vec![
                Task { target, group: fresh, wanted: |role| role == Role::New, as_log: false },
                Task { target, group: stored, wanted: |role| role != Role::New, as_log: true },
            ]
        }
    }

    fn write_file(&self, task: &Task, buffers: &Buffers, memory: u64) -> Result<Option<Written>> {
        let (job, Group { partition, file_id, slice, pending_split, .. }) = (self.job, &*task.group);
        let changes = buffers.read(task.target, task.wanted).map(|chunk| {
            chunk.map(|(role, rows)| Changes {
                rows,
                intent: if role == Role::Leave { Intent::Remove } else { self.intent },
            })
        });
        job.with_target(partition, file_id, memory, |target| match task.as_log {
            false => job.groups.merge_into(slice.as_ref(), changes, target),
            true => {
                let child_of = pending_split.as_deref().filter(|_| slice.is_none());
                let opened_at = job.view.pending_compaction(partition, file_id).or(child_of);
                job.groups.append_log(
                    LogPlace { slice: slice.as_ref(), opened_at, stored: task.group.stored() },
                    changes,
                    target,
                )
            }
        })
    }
}

fn group(partition: &str, file_id: String, slice: Option<FileSlice>) -> Group {
    Group { slice, ..Group::new(partition, file_id) }
}
