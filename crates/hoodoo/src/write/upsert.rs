//! Writing rows into the file groups that an index assigns them to.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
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

/// One file to write.
struct Task {
    group: Arc<Group>,
    /// The buffer of each role that the group has rows in.
    buffers: Vec<(Role, usize)>,
    as_log: bool,
}

impl Upsert<'_> {
    /// Returns the files, and the times of the pending bucket splits that they were written around.
    pub fn write<Again: Iterator<Item = Result<RecordBatch>>>(
        &self,
        batches: impl Iterator<Item = Result<Labelled>> + Send,
        again: impl FnOnce() -> Again + Send,
    ) -> Result<(Vec<Written>, Vec<String>)> {
        self.job.pool.install(|| {
            let (groups, buffers) = self.route(batches, again)?;
            let splits = groups.iter().filter_map(|task| task.group.pending_split.clone()).collect();
            let tasks: Vec<_> = groups.into_iter().flat_map(|task| self.divide(task)).collect();
            let (lanes, memory) = self.job.lanes(tasks.len());
            let written = in_lanes(&tasks, lanes, |task| self.write_file(task, &buffers, memory))?;
            Ok((written.into_iter().flatten().collect(), splits))
        })
    }

    /// Returns a task for each group that gets rows.
    fn route<Again: Iterator<Item = Result<RecordBatch>>>(
        &self,
        batches: impl Iterator<Item = Result<Labelled>> + Send,
        again: impl FnOnce() -> Again,
    ) -> Result<(Vec<Task>, Buffers<'_>)> {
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
        let (mut tasks, mut task_numbers) = (Vec::new(), HashMap::<String, HashMap<String, usize>>::new());
        let (mut buffers, mut buffer_count) = (Buffers::new(job.memory.buffers(), job.spill_dir), 0);
        let mut buffer_of = |group: &Arc<Group>, role: Role| {
            let known = task_numbers.get(&group.partition).and_then(|ids| ids.get(&group.file_id)).copied();
            let number = known.unwrap_or_else(|| {
                let ids = task_numbers.entry(group.partition.clone()).or_default();
                ids.insert(group.file_id.clone(), tasks.len());
                tasks.push(Task { group: Arc::clone(group), buffers: Vec::new(), as_log: false });
                tasks.len() - 1
            });
            let own = &mut tasks[number].buffers;
            own.iter().find(|(had, _)| *had == role).map(|&(_, buffer)| buffer).unwrap_or_else(|| {
                own.push((role, buffer_count));
                buffer_count += 1;
                buffer_count - 1
            })
        };
        let sink = |Routed { batch, parts }: Routed| {
            let parts = parts.iter().filter(|part| !part.rows.is_empty());
            let parts = parts.map(|part| (buffer_of(&part.group, part.role), &part.rows[..]));
            buffers.push(batch, &Vec::from_iter(parts))
        };
        self.index.route(intent, job.memory.index(), batches, again, rooms, sink)?;
        Ok((tasks, buffers))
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
    fn divide(&self, task: Task) -> Vec<Task> {
        let (new, others): (Vec<_>, Vec<_>) =
            task.buffers.iter().copied().partition(|(role, _)| role.is_new());
        let has_slice = task.group.slice.is_some();
        let as_log = if self.job.table.config().table_type == TableType::CopyOnWrite {
            false
        } else if self.choice.is_bucket() {
            // Two writers can open one bucket with a log each, but not with a base file each.
            let shares = self.job.pipeline.non_blocking && !self.job.pipeline.operation.replaces();
            has_slice || shares || self.choice.kind == Kind::ConsistentBucket
        } else if new.is_empty() {
            true
        } else if has_slice && matches!(others[..], [(Role::Change, _)]) {
            let fresh = Arc::new(group(&task.group.partition, self.job.new_file_id(), None));
            return vec![
                Task { group: fresh, buffers: new, as_log: false },
                Task { group: task.group, buffers: others, as_log: true },
            ];
        } else {
            false
        };
        vec![Task { as_log, ..task }]
    }

    fn write_file(&self, task: &Task, buffers: &Buffers, memory: u64) -> Result<Option<Written>> {
        let (job, Group { partition, file_id, slice, pending_split, .. }) = (self.job, &*task.group);
        let (sole, merged): (Vec<_>, Vec<_>) =
            task.buffers.iter().copied().partition(|(role, _)| *role == Role::Sole);
        let added = sole.into_iter().flat_map(|(_, buffer)| buffers.read(buffer));
        let changes = || {
            merged.iter().flat_map(|&(role, buffer)| {
                let intent = if role == Role::Leave { Intent::Remove } else { self.intent };
                buffers.read(buffer).map(move |rows| Ok(Changes { rows: rows?, intent }))
            })
        };
        let logged = slice.as_ref().filter(|_| task.as_log && self.intent == Intent::Upsert);
        let as_log = logged.map_or(Ok(task.as_log), |slice| job.groups.can_log(slice, changes(), memory))?;
        if let Some(split) = pending_split.as_ref().filter(|_| as_log != task.as_log) {
            return Err(Error::conflict(format!(
                "a deleted key cannot return to bucket {file_id} with a lower ordering value until its split {split} has ended"
            )));
        }
        let changes = changes();
        job.with_target(partition, file_id, memory, |target| match as_log {
            false => job.groups.merge_into(slice.as_ref(), changes, added, target),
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
