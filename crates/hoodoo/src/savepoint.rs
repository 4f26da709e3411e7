//! Savepoints: commits that no clean or archival takes away, so that the table can be restored to them.

use std::collections::BTreeMap;

use chrono::{DateTime, SecondsFormat};
use hoodoo_format::instant::{Action, Instant};
use hoodoo_format::records::{CleanMetadata, Record, SavepointMetadata, SavepointPartition};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::options::Options;
use crate::table::Table;
use crate::timeline::{Entry, Timeline};
use crate::txn::{Locked, Session};
use crate::upkeep::{cleaned_file, cleans};
use crate::view::View;

/// A savepoint to make.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The time of the completed write to save; by default the newest.
    pub instant: Option<String>,
    /// Who asks for it.
    pub user: String,
    /// Why.
    pub comment: String,
}

/// A savepoint on the timeline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Savepoint {
    /// The time of the write that it saves.
    pub instant: String,
    /// Who made it.
    pub user: String,
    /// Why.
    pub comment: String,
    /// When, in ISO 8601; `None` if making it was cut short.
    pub created: Option<String>,
    /// How many files it names.
    pub files: usize,
}

/// The savepoints of `table`, oldest first.
pub fn list(table: &Table) -> Result<Vec<Savepoint>> {
    let timeline = table.timeline()?;
    entries(&timeline).map(|entry| describe(&timeline, entry)).collect()
}

/// Saves the table as it was after one write. If that has a savepoint already, it is returned unchanged.
pub fn create(table: &Table, options: &Options, request: &Request) -> Result<Savepoint> {
    let session = Session::new(table, options, Default::default())?;
    let mut locked = session.lock()?;
    let (storage, timeline) = (table.storage(), locked.timeline().clone());
    session.check_settled(&timeline)?;
    let wanted = |write: &&Entry| request.instant.as_ref().is_none_or(|time| *time == write.time);
    let time = &timeline
        .completed_writes()
        .rfind(wanted)
        .ok_or_else(|| match &request.instant {
            Some(time) => Error::usage(format!("{time} is not a completed write on the active timeline")),
            None => Error::usage("the table has no completed write to save"),
        })?
        .time;
    if let Some(made) = entries(&timeline).find(|entry| entry.time == *time && entry.is_completed()) {
        return describe(&timeline, made);
    }

    let past = View::new(storage, &timeline.only(|entry| entry.time <= *time))?;
    check_uncleaned(table, &timeline, &past, time)?;
    let mut partitions = BTreeMap::<String, SavepointPartition>::new();
    for slice in options.thread_pool()?.install(|| past.all_latest_slices())? {
        let partition = partitions.entry(slice.partition.clone()).or_default();
        partition.partition_path.clone_from(&slice.partition);
        partition.savepoint_data_file.extend(slice.file_names().map(str::to_owned));
    }
    let record = SavepointMetadata {
        savepointed_by: request.user.clone(),
        savepointed_at: table.clock().now().timestamp_millis(),
        comments: request.comment.clone(),
        partition_metadata: partitions,
    };
    locked.table().storage().create(&timeline.path(&Instant::inflight(time, Action::Savepoint)), "")?;
    locked.complete(time, Action::Savepoint, record.to_avro()?)?;
    Ok(Savepoint::of(time, Some(record)))
}

/// Removes the savepoint at `time`, and returns what it was. The next clean may delete its files.
pub fn delete(table: &Table, options: &Options, time: &str, dry_run: bool) -> Result<Savepoint> {
    let session = Session::new(table, options, Default::default())?;
    let locked = (!dry_run).then(|| session.lock()).transpose()?;
    let timeline =
        locked.as_ref().map_or_else(|| table.timeline(), |locked| Ok(locked.timeline().clone()))?;
    session.check_settled(&timeline)?;
    let entry = entries(&timeline).find(|entry| entry.time == time);
    let entry = entry.ok_or_else(|| Error::usage(format!("there is no savepoint at {time}")))?;
    let savepoint = describe(&timeline, entry)?;
    let states = [&entry.instant, &Instant::inflight(time, Action::Savepoint)];
    locked
        .as_ref()
        .map_or(table, Locked::table)
        .storage()
        .delete_all(states.iter().filter(|_| !dry_run).map(|state| timeline.path(state)))?;
    Ok(savepoint)
}

fn entries(timeline: &Timeline) -> impl Iterator<Item = &Entry> {
    timeline.entries().iter().filter(|entry| entry.action == Action::Savepoint)
}

fn describe(timeline: &Timeline, entry: &Entry) -> Result<Savepoint> {
    Ok(Savepoint::of(&entry.time, entry.is_completed().then(|| timeline.read(entry)).transpose()?))
}

fn check_uncleaned(table: &Table, timeline: &Timeline, past: &View, time: &str) -> Result<()> {
    let last_clean = cleans(timeline).rfind(|clean| clean.is_completed());
    let last_clean = last_clean.map(|clean| timeline.read::<CleanMetadata>(clean)).transpose()?;
    let earliest = last_clean.unwrap_or_default().earliest_commit_to_retain;
    let reason = match cleaned_file(table.storage(), &View::new(table.storage(), timeline)?, past)? {
        _ if time < earliest.as_str() => format!("the table has been cleaned up to {earliest}"),
        Some(path) => format!("{path} has been cleaned"),
        None => return Ok(()),
    };
    Err(Error::failed(format!("{time} can no longer be saved: {reason}")))
}

impl Savepoint {
    fn of(time: &str, record: Option<SavepointMetadata>) -> Self {
        let created =
            record.as_ref().and_then(|record| DateTime::from_timestamp_millis(record.savepointed_at));
        let record = record.unwrap_or_default();
        Self {
            instant: time.to_owned(),
            files: record
                .partition_metadata
                .values()
                .map(|partition| partition.savepoint_data_file.len())
                .sum(),
            user: record.savepointed_by,
            comment: record.comments,
            created: created.map(|moment| moment.to_rfc3339_opts(SecondsFormat::Secs, true)),
        }
    }
}
