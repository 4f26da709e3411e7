//! The one path by which records enter the metadata table: a delta commit.

use std::collections::HashMap;

use hoodoo_format::instant::{Action, Instant, Layout};
use hoodoo_format::records::{CommitMetadata, SCHEMA_KEY, WriteStat};

use super::batch::Log;
use super::draft::Draft;
use super::{Group, MetadataTable, NextLog, NextTime};
use crate::error::{Error, Result};

pub(super) const WRITE_TOKEN: &str = "0-0-0";
const OPERATION: &str = "UPSERT_PREPPED";

impl MetadataTable {
    /// Commits `draft`, whose instant this timeline must not hold yet.
    pub(super) fn commit(&self, mut draft: Draft, next_time: NextTime) -> Result<()> {
        self.check_unobstructed(&draft.instant)?;
        draft.batch.seal()?;
        let (instant, batch) = (draft.instant.as_str(), &draft.batch);
        let groups: HashMap<_, _> =
            draft.routed_groups().map(|group| ((&group.partition, &group.file_id), group)).collect();
        let mut targets = Vec::new();
        for log in batch.logs() {
            let group = groups.get(&(&log.partition, &log.file_id));
            let group = *group
                .ok_or_else(|| Error::conflict(format!("metadata file group {} is gone", log.file_id)))?;
            targets.push((log, group, self.next_log(group, instant, WRITE_TOKEN)?));
        }

        // In layout 1, Java's rollback learns from this profile which file groups it must visit.
        let profile = match self.timeline().layout() {
            Layout::V1 => {
                CommitMetadata::of(OPERATION, targets.iter().map(|(log, _, next)| planned(log, next)))
                    .encode(Layout::V1)?
            }
            Layout::V2 => Vec::new(),
        };
        self.publish(&Instant::requested(instant, Action::DeltaCommit), Vec::new())?;
        self.publish(&Instant::inflight(instant, Action::DeltaCommit), profile)?;

        let write = |(log, group, next): &(&Log, &Group, NextLog)| {
            let mut file = self.storage.upload(&next.path)?;
            batch.copy_blocks(log, &mut file)?;
            Ok(self.written(log, group, next, file.finish()?))
        };
        let mut commit = CommitMetadata::of(OPERATION, self.storage.each_in_pool(&targets, write)?);
        commit.extra_metadata.insert(SCHEMA_KEY.to_owned(), batch.schema_json().to_owned());
        self.complete(instant, Action::DeltaCommit, commit.encode(self.timeline().layout())?, next_time)
    }

    /// Hudi 0.x stops reading a log at the first block that is later than the newest completed instant, so
    /// such a block of a dead writer would hide ours.
    fn check_unobstructed(&self, instant: &str) -> Result<()> {
        let timeline = self.timeline();
        let later = timeline
            .entries()
            .iter()
            .rev()
            .take_while(|entry| !entry.is_completed() && entry.time.as_str() > instant);
        match later.filter(|entry| entry.action != Action::Compaction && entry.action != Action::Clean).last()
        {
            Some(entry) if timeline.layout() == Layout::V1 => Err(Error::conflict(format!(
                "the metadata table has the {}, which its writer must finish or roll back first",
                entry.instant
            ))),
            _ => Ok(()),
        }
    }

    pub(super) fn publish(&self, instant: &Instant, content: Vec<u8>) -> Result<()> {
        if self.storage.create(&self.timeline().path(instant), content)? {
            return Ok(());
        }
        Err(Error::conflict(format!("another writer has put {instant} on the metadata table's timeline")))
    }

    pub(super) fn complete(
        &self,
        time: &str,
        action: Action,
        content: Vec<u8>,
        next_time: NextTime,
    ) -> Result<()> {
        // A log belongs to the newest slice that was opened before this time, so no compaction may be later.
        let completion = match self.timeline().layout() {
            Layout::V1 => None,
            Layout::V2 => Some(next_time(self.timeline().latest_time().unwrap_or(time).max(time))?),
        };
        self.publish(&Instant::completed(time, action, completion), content)
    }

    fn written(&self, log: &Log, group: &Group, next: &NextLog, size: u64) -> WriteStat {
        let slice = group.slice.as_ref().filter(|_| self.timeline().layout() == Layout::V1);
        let base = slice.and_then(|slice| slice.base.as_ref()).filter(|base| base.instant == next.instant);
        let earlier_logs =
            slice.iter().flat_map(|slice| &slice.logs).filter(|log| log.instant == next.instant);
        WriteStat {
            path: next.path.clone(),
            num_writes: log.puts.sealed.cast_signed(),
            total_write_bytes: size.cast_signed(),
            file_size_in_bytes: size.cast_signed(),
            log_version: Some(next.version.cast_signed()),
            log_offset: Some(0),
            base_file: Some(base.map(|base| base.name.clone()).unwrap_or_default()),
            log_files: Some(earlier_logs.map(|log| &log.name).chain([&next.name]).cloned().collect()),
            ..planned(log, next)
        }
    }
}

fn planned(log: &Log, next: &NextLog) -> WriteStat {
    WriteStat {
        file_id: log.file_id.clone(),
        partition_path: log.partition.clone(),
        prev_commit: next.instant.clone(),
        num_update_writes: log.puts.sealed.cast_signed(),
        num_deletes: log.deletes.sealed.cast_signed(),
        ..WriteStat::default()
    }
}
