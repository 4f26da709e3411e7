//! Which instants may leave the active timeline.

use std::collections::HashSet;
use std::fmt;

use hoodoo_format::config::{TableConfig, TableType};
use hoodoo_format::instant::Action;
use hoodoo_format::records::CommitMetadata;
use serde::Serialize;

use crate::error::Result;
use crate::storage::Storage;
use crate::timeline::{Entry, Timeline};
use crate::upkeep::clean::slices::file_id;
use crate::upkeep::{cleans, pending_writes, read_by, savepoints};

/// How long the active timeline may be.
#[derive(Clone, Debug)]
pub(crate) struct Limits {
    /// The completed writes that stay; at least 1.
    pub(crate) min: usize,
    /// Nothing is archived until there are more completed writes than this.
    pub(crate) max: usize,
    /// Every instant at or after this time stays.
    pub(crate) keep_from: Option<String>,
}

/// Why more instants stay active than the limits ask for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case", tag = "reason", content = "instant")]
pub enum Hold {
    /// The write or restore at this time has not completed.
    Pending(String),
    /// The write at this time has just been rolled back, and an upload of its may still land.
    RolledBack(String),
    /// There is a savepoint at this time.
    Savepoint(String),
    /// The replace commit at this time is all that hides files which have not been cleaned.
    ReplacedFiles(String),
    /// The compaction trigger counts the delta commits from this time on.
    CompactionTrigger(String),
    /// The metadata table has not compacted what was written from this time on.
    MetadataTable(String),
    /// The clean retention needs the writes from this time on.
    Retention(String),
    /// A stream consumer has not read the write at this time.
    Consumer(String),
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pending(time) => write!(f, "{time} is pending"),
            Self::RolledBack(time) => write!(f, "{time} has only just been rolled back"),
            Self::Savepoint(time) => write!(f, "there is a savepoint at {time}"),
            Self::ReplacedFiles(time) => write!(f, "the files that {time} replaced have not been cleaned"),
            Self::CompactionTrigger(time) => write!(f, "the next compaction counts from {time}"),
            Self::MetadataTable(time) if time.is_empty() => {
                f.write_str("the metadata table has not compacted")
            }
            Self::MetadataTable(time) => write!(f, "the metadata table has not compacted {time}"),
            Self::Retention(time) => write!(f, "the clean retention reaches back to {time}"),
            Self::Consumer(time) => write!(f, "a stream consumer has not read {time}"),
        }
    }
}

/// The instants to archive, oldest first, and what kept the next one back.
#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    pub(crate) instants: Vec<Entry>,
    pub(crate) hold: Option<Hold>,
}

impl Limits {
    pub(crate) fn are_exceeded(&self, timeline: &Timeline) -> bool {
        timeline.completed_writes().count() > self.max
    }
}

impl Plan {
    /// `stops` are further times from which everything stays. Compaction is due after `delta_commits`.
    pub(crate) fn new(
        storage: &Storage,
        config: &TableConfig,
        timeline: &Timeline,
        limits: &Limits,
        delta_commits: usize,
        mut stops: Vec<(String, Hold)>,
    ) -> Result<Self> {
        if !limits.are_exceeded(timeline) {
            return Ok(Self::default());
        }
        let mut writes: Vec<_> = timeline.completed_writes().collect();
        stops.extend(unfinished_work(timeline));
        stops.extend(
            savepoints(timeline).next().map(|time| (time.to_owned(), Hold::Savepoint(time.to_owned()))),
        );
        if config.table_type == TableType::MergeOnRead {
            // Overwrites never trigger a compaction, so a table that gets nothing else would wait for ever.
            let replaces = writes.iter().rev().take_while(|write| write.action == Action::ReplaceCommit);
            let counted = counted_from(&writes, delta_commits).filter(|_| replaces.count() <= limits.max);
            stops.extend(counted.map(|time| (time.to_owned(), Hold::CompactionTrigger(time.to_owned()))));
        }
        writes.truncate(writes.len().saturating_sub(limits.min.max(1)));

        let mut hold = None;
        if let Some((time, reason)) = stops.into_iter().min_by(|a, b| a.0.cmp(&b.0)) {
            let allowed = writes.partition_point(|write| write.time < time);
            hold = (allowed < writes.len()).then_some(reason);
            writes.truncate(allowed);
        }
        for (index, write) in writes.iter().enumerate() {
            if write.action == Action::ReplaceCommit && hides_files(storage, timeline, write)? {
                hold = Some(Hold::ReplacedFiles(write.time.clone()));
                writes.truncate(index);
                break;
            }
        }
        Ok(Self { instants: writes.last().map(|last| up_to(timeline, last)).unwrap_or_default(), hold })
    }
}

/// A pending write checks itself against every write that had not completed when it began.
fn unfinished_work(timeline: &Timeline) -> Option<(String, Hold)> {
    if let Some(restore) = timeline.pending().find(|entry| entry.action == Action::Restore) {
        return Some((String::new(), Hold::Pending(restore.time.clone())));
    }
    let pending = pending_writes(timeline).next()?;
    let overlaps =
        |write: &&Entry| write.completion.as_ref().is_some_and(|completion| *completion > pending.time);
    let read = &read_by(timeline, pending).time;
    let first = timeline.completed_writes().find(overlaps).map_or(read, |write| read.min(&write.time));
    Some((first.clone(), Hold::Pending(pending.time.clone())))
}

/// The last compaction while fewer than `enough` delta commits follow it, and then the newest `enough` of them.
fn counted_from<'a>(writes: &[&'a Entry], enough: usize) -> Option<&'a str> {
    let compaction = writes.iter().rposition(|write| write.action == Action::Commit);
    let since = writes.get(compaction.unwrap_or(0)..)?;
    let mut deltas = since.iter().filter(|write| write.action == Action::DeltaCommit);
    let oldest = compaction.and(since.first()).or(deltas.clone().next());
    deltas.nth_back(enough.saturating_sub(1)).or(oldest).map(|write| write.time.as_str())
}

/// Storage is asked rather than the cleans' records, since a wrong answer brings the replaced rows back.
fn hides_files(storage: &Storage, timeline: &Timeline, replace: &Entry) -> Result<bool> {
    // Until a clean completes, the metadata table still lists the files that it has deleted.
    let is_cleaning = cleans(timeline).any(|clean| !clean.is_completed());
    for (partition, ids) in
        timeline.read::<CommitMetadata>(replace)?.partition_to_replace_file_ids.iter().flatten()
    {
        let ids: HashSet<_> = ids.iter().map(String::as_str).collect();
        let is_replaced = |name: &str| file_id(name).is_some_and(|id| ids.contains(id));
        if !ids.is_empty()
            && (is_cleaning || storage.list(partition)?.files.iter().any(|file| is_replaced(&file.name)))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The writes up to `last`, with the cleans and rollbacks among them. The newest clean stays: Java learns from
/// it how far back the table can be read.
fn up_to(timeline: &Timeline, last: &Entry) -> Vec<Entry> {
    let newest_clean = cleans(timeline).rfind(|clean| clean.is_completed());
    let old = timeline.entries().iter().take_while(|entry| entry.time <= last.time);
    let goes = |entry: &&Entry| match entry.action {
        Action::Clean => Some(*entry) != newest_clean,
        action => action == Action::Rollback || action.writes_data(),
    };
    old.filter(|entry| entry.is_completed()).filter(goes).cloned().collect()
}
