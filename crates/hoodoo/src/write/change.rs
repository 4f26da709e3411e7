//! What a write commits, and what it must not be committed over.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use hoodoo_format::instant::{Action, Layout};
use hoodoo_format::names::{LogFileName, split};
use hoodoo_format::records::{CLUSTER_OPERATION, CommitMetadata, WriteStat};

use super::pipeline::Operation;
use super::retry::Setback;
use crate::error::{Error, Result};
use crate::merge::Written;
use crate::schema::TableSchema;
use crate::storage::join;
use crate::timeline::{Entry, Timeline};
use crate::txn::{Locked, Stance};
use crate::view::{Claims, FileSlice, View};

/// The partitions that a commit is about.
#[derive(Clone, Debug)]
pub(super) enum Scope {
    Table,
    Partitions(BTreeSet<String>),
}

type Touches<'a> = Vec<(Group<'a>, Touch)>;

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
    /// Whether its logs may commit beside other writers' logs to the same file groups.
    pub shares_logs: bool,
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

    /// What stands against committing now: it would lose or double something that others have done since the write
    /// began. An error is something that no further attempt would get past.
    pub fn check(&self, locked: &Locked, can_defer: bool) -> Result<Option<Setback>> {
        let (then, now) = (self.view.timeline(), locked.timeline());
        if now.writes_since(then).next().is_some() {
            let columns = TableSchema::load(locked.table(), now)?.file_schema();
            if columns != self.schema_then.file_schema() && columns != self.schema.file_schema() {
                return Err(Error::conflict("another writer has changed the table's schema; try again"));
            }
        }
        match self.check_commits(now)? {
            Some(error) => Ok(Some(error.into())),
            None => self.check_plans(locked, can_defer),
        }
    }

    /// Takes the file groups out of the pending clusterings, which would otherwise undo the write.
    pub fn take_from_plans(&self, locked: &Locked) -> Result<()> {
        for (plan, groups) in self.planned(locked.timeline())? {
            if is_clustering(plan) {
                locked.take_from_plan(plan, &groups.into_iter().map(|(group, _)| group).collect())?;
            }
        }
        Ok(())
    }

    fn check_commits(&self, now: &Timeline) -> Result<Option<Error>> {
        let then = self.view.timeline();
        if let Some(entry) = now.archived_since(then) {
            let time = &entry.time;
            return Ok(Some(Error::conflict(format!(
                "another writer's {time} was archived unseen; try again"
            ))));
        }
        let ours: HashMap<_, _> = self.touches().collect();
        for entry in now.writes_since(then) {
            let other: CommitMetadata = now.read(entry)?;
            let is_compaction = matches!(entry.requested_as, Action::Compaction | Action::LogCompaction);
            let keeps_rows = is_compaction || other.operation_type.as_deref() == Some(CLUSTER_OPERATION);
            let replaced = other.replaced().map(|group| (group, Touch::Supersedes));
            for (group @ (partition, file_id), theirs) in other.write_stats().map(Touch::of).chain(replaced) {
                let collides = match (ours.get(&group), theirs) {
                    (None, _) => false,
                    (Some(Touch::Supersedes), _) => true,
                    (Some(_), _) if is_compaction => self.misses_compaction(&entry.time),
                    (Some(Touch::LogsRows), Touch::LogsRows) => !self.shares_logs,
                    (Some(_), _) => true,
                };
                let intrudes =
                    self.exclusive.contains(partition) && (self.operation.replaces() || !keeps_rows);
                if collides || intrudes {
                    return Ok(Some(taken(partition, file_id, &entry.time)));
                }
            }
        }
        Ok(None)
    }

    fn check_plans(&self, locked: &Locked, can_defer: bool) -> Result<Option<Setback>> {
        for (plan, groups) in self.planned(locked.timeline())? {
            let time = &plan.time;
            let is_new = self.view.timeline().find(time).is_none();
            if is_clustering(plan) {
                let ((partition, file_id), _) = groups[0];
                let error = Error::conflict(format!(
                    "the file group {} is being clustered by {time}; try again when that has ended",
                    join(partition, file_id)
                ));
                match locked.stance(plan)? {
                    Stance::Yields => {}
                    Stance::Insists if !can_defer => {}
                    // It may be a split of buckets, which the next attempt writes around.
                    Stance::Holds if is_new => return Ok(Some(error.into())),
                    stance => return Ok(Some(Setback { error, awaited: Some((time.clone(), stance)) })),
                }
            } else if let Some(((partition, file_id), _)) =
                groups.iter().find(|(_, touch)| *touch == Touch::Supersedes || self.misses_compaction(time))
            {
                let error = Error::conflict(format!(
                    "the file group {} is in the pending compaction {time}; wait for it, or finish it with hoodoo compact",
                    join(partition, file_id)
                ));
                return if is_new { Ok(Some(error.into())) } else { Err(error) };
            }
        }
        Ok(None)
    }

    /// The pending plans that have some of the write's file groups, each with those.
    fn planned<'t>(&self, now: &'t Timeline) -> Result<Vec<(&'t Entry, Touches<'_>)>> {
        let (claims, mut by_time) = (Claims::of_pending_plans(now)?, BTreeMap::<_, Vec<_>>::new());
        for touched @ ((partition, file_id), _) in self.touches() {
            let time =
                claims.get(partition, file_id).filter(|time| self.splits.iter().all(|split| split != time));
            time.into_iter().for_each(|time| by_time.entry(time).or_default().push(touched));
        }
        Ok(by_time.into_iter().filter_map(|(time, groups)| Some((now.find(time)?, groups))).collect())
    }

    /// Each file group that the write changes, and how. Of two entries for one group the later is the stronger.
    fn touches(&self) -> impl Iterator<Item = (Group<'_>, Touch)> {
        let mut touches: Vec<_> = self.stats.iter().map(Touch::of).collect();
        touches.extend(
            self.replaced.iter().map(|slice| ((&*slice.partition, &*slice.file_id), Touch::Supersedes)),
        );
        touches.sort_by_key(|(_, touch)| *touch);
        touches.into_iter()
    }

    /// A version 6 log is named after its slice, so one named before a compaction was planned is left behind by it.
    fn misses_compaction(&self, time: &str) -> bool {
        self.view.timeline().layout() == Layout::V1 && self.view.timeline().find(time).is_none()
    }
}

/// A partition and a file id.
type Group<'a> = (&'a str, &'a str);

/// What a commit does to a file group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Touch {
    /// It adds a log of upserts, which merge with any others.
    LogsRows,
    /// It adds a log with deletes, which were judged against the rows that the write saw.
    LogsDeletes,
    /// It writes a base file, or replaces the group.
    Supersedes,
}

impl Touch {
    fn of(stat: &WriteStat) -> (Group<'_>, Self) {
        let touch = match LogFileName::parse(split(&stat.path).1) {
            None => Self::Supersedes,
            Some(_) if stat.num_deletes > 0 => Self::LogsDeletes,
            Some(_) => Self::LogsRows,
        };
        ((&stat.partition_path, &stat.file_id), touch)
    }
}

fn is_clustering(plan: &Entry) -> bool {
    plan.action.completes_as() == Action::ReplaceCommit
}

fn taken(partition: &str, file_id: &str, time: &str) -> Error {
    Error::conflict(format!(
        "another writer's instant {time} got to {} first; try again",
        join(partition, file_id)
    ))
}
