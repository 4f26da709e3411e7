//! Undoing an instant that writes only base files, and recording that as Java does.

use std::collections::BTreeSet;

use hoodoo_format::instant::{Action, Instant, State};
use hoodoo_format::names::{BaseFileName, split};
use hoodoo_format::records::{Record, RollbackMetadata, RollbackPlan, RollbackRequest};

use super::{Locked, heartbeat, markers};
use crate::error::Result;
use crate::metadata;
use crate::storage::{FileInfo, join};
use crate::timeline::{Entry, Timeline};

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

/// The paths of the base files in one partition's listing that carry `time`.
pub(super) fn files_of<'a>(
    time: &'a str,
    partition: &'a str,
    files: &'a [FileInfo],
) -> impl Iterator<Item = String> {
    let carries_time =
        move |file: &&FileInfo| BaseFileName::parse(&file.name).is_some_and(|name| name.instant == time);
    files.iter().filter(carries_time).map(move |file| join(partition, &file.name))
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

    /// Undoes the pending instant `entry`, which wrote into `partitions` only.
    ///
    /// Files are found by listing, since Java leaves some unmarked. The inflight file goes last, so after a
    /// crash at any step the instant is simply rolled back again.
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
        let (storage, time) = (self.table.storage().clone(), entry.time.as_str());
        let mut files = deleted;
        for partition in partitions {
            files.extend(files_of(time, partition, &storage.list(partition)?.files));
        }
        let resumed = self.pending_rollback(time)?;
        if entry.state == State::Inflight || resumed.is_some() || !files.is_empty() {
            storage.put(&heartbeat::path(time), self.session.owner()?.token().to_vec())?;
            self.delete_and_record(entry, &files, resumed)?;
            markers::remove(&storage, time)?;
            storage.delete(&self.timeline.path(&Instant::inflight(time, entry.action)))?;
        }
        if fate == PlanFate::Drop {
            storage.delete(&self.timeline.path(&Instant::requested(time, entry.action)))?;
        }
        storage.delete(&heartbeat::path(time))?;
        self.reload()
    }

    fn delete_and_record(
        &mut self,
        entry: &Entry,
        files: &BTreeSet<String>,
        resumed: Option<Entry>,
    ) -> Result<()> {
        let storage = self.table.storage().clone();
        let request = |path: &String| {
            let uri = storage.uri(path);
            RollbackRequest {
                partition_path: split(path).0.to_owned(),
                files_to_be_deleted: vec![uri.strip_prefix("file:").unwrap_or(&uri).to_owned()],
                ..RollbackRequest::default()
            }
        };
        let plan = RollbackPlan {
            instant_to_rollback: (&entry.instant).into(),
            requests: files.iter().map(request).collect(),
        };
        let rollback = match resumed {
            Some(rollback) => rollback.instant.time,
            None => self.request(Action::Rollback, plan.to_avro()?)?.instant.time,
        };
        storage.create(&self.timeline.path(&Instant::inflight(&rollback, Action::Rollback)), "")?;

        files.iter().try_for_each(|path| storage.delete(path).map(drop))?;
        metadata::roll_back(&self.table, &entry.time, &rollback, &[], &mut |after| self.times.next(after))?;
        let completed = self.completed(&rollback, Action::Rollback)?;
        self.lock.check()?;
        storage.create(
            &self.timeline.path(&completed),
            RollbackMetadata::of_plan(&rollback, &plan).to_avro()?,
        )?;
        Ok(())
    }
}
