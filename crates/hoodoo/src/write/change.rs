//! What a write commits, and what it must not be committed over.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use hoodoo_format::instant::{Action, Layout, State};
use hoodoo_format::names::{LogFileName, split};
use hoodoo_format::records::{CommitMetadata, WriteStat};

use super::pipeline::Operation;
use crate::error::{Error, Result};
use crate::merge::Written;
use crate::schema::TableSchema;
use crate::storage::join;
use crate::timeline::Timeline;
use crate::txn::{Locked, PlanFate, Session};
use crate::view::{Claims, FileSlice, View};

/// The partitions that a commit is about.
#[derive(Clone, Debug)]
pub(super) enum Scope {
    Table,
    Partitions(BTreeSet<String>),
}

impl Scope {
    pub fn nothing() -> Self {
        Self::Partitions(BTreeSet::new())
    }

    pub fn of(written: &[Written]) -> Self {
        Self::Partitions(written.iter().map(|written| written.file.partition.clone()).collect())
    }

    pub fn slices(&self, view: &View) -> Result<Vec<FileSlice>> {
        match self {
            Self::Table => view.all_latest_slices(),
            Self::Partitions(paths) => {
                Ok(paths.iter().map(|path| view.latest_slices(path)).collect::<Result<Vec<_>>>()?.concat())
            }
        }
    }

    fn contains(&self, partition: &str) -> bool {
        !matches!(self, Self::Partitions(paths) if !paths.contains(partition))
    }
}

/// Everything that one write changes.
pub(super) struct Change<'a> {
    pub operation: Operation,
    /// The table as the write saw it, and the schema that it had then.
    pub view: &'a View,
    pub schema_then: &'a TableSchema,
    pub schema: &'a TableSchema,
    pub stats: Vec<WriteStat>,
    pub replaced: Vec<FileSlice>,
    /// Where any other writer's rows are a conflict: they might hold one of our new keys, or outlive our overwrite.
    pub exclusive: Scope,
    /// The pending bucket splits whose groups were written twice, old and new.
    pub splits: Vec<String>,
}

impl Change<'_> {
    pub fn record(&self) -> CommitMetadata {
        let mut record = CommitMetadata {
            operation_type: Some(self.operation.to_string().to_ascii_uppercase()),
            extra_metadata: self.schema.commit_entries(),
            ..CommitMetadata::default()
        };
        for stat in &self.stats {
            record
                .partition_to_write_stats
                .entry(stat.partition_path.clone())
                .or_default()
                .push(stat.clone());
        }
        let mut replaced = BTreeMap::<_, Vec<_>>::new();
        self.replaced.iter().for_each(|slice| {
            replaced.entry(slice.partition.clone()).or_default().push(slice.file_id.clone())
        });
        record.partition_to_replace_file_ids = self.operation.replaces().then_some(replaced);
        record
    }

    /// Drops the clustering plans that have not started and would bring replaced rows back if Java ran them.
    pub fn drop_overtaken_plans(&self, session: &Session, claims: &Claims) -> Result<()> {
        let times: BTreeSet<_> =
            self.replaced.iter().filter_map(|slice| claims.get(&slice.partition, &slice.file_id)).collect();
        for time in times {
            let mut locked = session.lock()?;
            let entry = locked.timeline().find(time).filter(|entry| entry.state == State::Requested).cloned();
            if let Some(entry) = entry.filter(|entry| entry.action.completes_as() == Action::ReplaceCommit) {
                tracing::warn!("dropping the clustering plan {time}, whose files this write replaces");
                locked.roll_back(&entry, &BTreeSet::new(), PlanFate::Drop)?;
            }
        }
        Ok(())
    }

    /// Fails if committing now would lose or double anything that others did since the write began.
    pub fn check(&self, locked: &Locked) -> Result<()> {
        let (then, now) = (self.view.timeline(), locked.timeline());
        let claims = Claims::of_pending_plans(now)?;
        for slice in &self.replaced {
            check_claim(&claims, now, &slice.partition, &slice.file_id, false)?;
        }
        let mut rewritten = HashSet::new();
        let mut logged = HashSet::new();
        for stat in &self.stats {
            let (partition, file_id) = (stat.partition_path.as_str(), stat.file_id.as_str());
            let as_log = LogFileName::parse(split(&stat.path).1).is_some();
            if as_log { &mut logged } else { &mut rewritten }.insert((partition, file_id));
            match claims.get(partition, file_id) {
                Some(time) if self.splits.iter().any(|split| split == time) => {}
                Some(time) if self.misses_compaction(time) => return Err(taken(partition, file_id, time)),
                _ => check_claim(&claims, now, partition, file_id, as_log)?,
            }
        }

        let mut any_commit = false;
        for entry in now.writes_since(then) {
            let other: CommitMetadata = now.read(entry)?;
            let is_compaction = matches!(entry.requested_as, Action::Compaction | Action::LogCompaction);
            let keeps_rows = is_compaction || other.operation_type.as_deref() == Some("CLUSTER");
            let written =
                other.write_stats().map(|stat| (stat.partition_path.as_str(), stat.file_id.as_str()));
            for group @ (partition, file_id) in written.chain(other.replaced()) {
                let loses_log =
                    logged.contains(&group) && (!is_compaction || self.misses_compaction(&entry.time));
                let intrudes =
                    self.exclusive.contains(partition) && (self.operation.replaces() || !keeps_rows);
                if loses_log || intrudes || rewritten.contains(&group) {
                    return Err(taken(partition, file_id, &entry.time));
                }
            }
            any_commit = true;
        }
        if any_commit {
            let columns = TableSchema::load(locked.table(), now)?.file_schema();
            if columns != self.schema_then.file_schema() && columns != self.schema.file_schema() {
                return Err(Error::conflict("another writer has changed the table's schema; try again"));
            }
        }
        Ok(())
    }

    /// A version 6 log is named after its slice, so one named before a compaction was planned is left behind by it.
    fn misses_compaction(&self, time: &str) -> bool {
        self.view.timeline().layout() == Layout::V1 && self.view.timeline().find(time).is_none()
    }
}

/// Refuses to change a file group that a pending plan would then overwrite. Only a compaction tolerates new logs.
pub(super) fn check_claim(
    claims: &Claims,
    timeline: &Timeline,
    partition: &str,
    file_id: &str,
    as_log: bool,
) -> Result<()> {
    let Some(time) = claims.get(partition, file_id) else { return Ok(()) };
    let is_clustering =
        timeline.find(time).is_none_or(|entry| entry.action.completes_as() == Action::ReplaceCommit);
    let (service, remedy) = match is_clustering {
        true => ("clustering", "hoodoo cluster --mode execute, or drop it with --mode cancel"),
        false if as_log => return Ok(()),
        false => ("compaction", "hoodoo compact"),
    };
    let group = join(partition, file_id);
    Err(Error::conflict(format!(
        "the file group {group} is in the pending {service} {time}; wait for it, finish it with {remedy}"
    )))
}

fn taken(partition: &str, file_id: &str, time: &str) -> Error {
    Error::conflict(format!(
        "another writer's instant {time} got to {} first; try again",
        join(partition, file_id)
    ))
}
