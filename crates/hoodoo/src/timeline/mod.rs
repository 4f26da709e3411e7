//! The active timeline, as one listing showed it.

pub(crate) mod archived;
pub(crate) mod history;
mod span;
mod whole;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use hoodoo_format::config::TableConfig;
use hoodoo_format::instant::{Action, Instant, Layout, State};
use hoodoo_format::records::{ClusteringPlan, CommitMetadata, Record, RequestedReplace, SCHEMA_KEY};

use self::history::History;
pub use self::span::Span;
use crate::error::{Error, Result};
use crate::storage::{Storage, join};
use crate::table::Table;

/// An action on the timeline, in the furthest state it has reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The furthest state.
    pub instant: Instant,
    /// The action it began as, which tells a clustering from an overwrite and a compaction from a write.
    pub requested_as: Action,
    /// When the requested file was written, if there is one.
    pub requested_at: Option<DateTime<Utc>>,
    /// When the furthest state's file was written.
    pub modified: DateTime<Utc>,
}

impl std::ops::Deref for Entry {
    type Target = Instant;

    fn deref(&self) -> &Instant {
        &self.instant
    }
}

/// A table's active instants. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Timeline {
    storage: Storage,
    folder: String,
    layout: Layout,
    create_schema: Option<Arc<str>>,
    entries: Arc<[Entry]>,
    /// Every write before this time has been archived.
    active_from: Option<String>,
    history: Arc<History>,
    counted: Option<Counted>,
}

/// Says which of the committed instants count.
#[derive(Clone)]
struct Counted(Arc<dyn Fn(&str) -> bool + Send + Sync>);

impl std::fmt::Debug for Counted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Counted")
    }
}

impl Table {
    /// Lists the active timeline as it is now.
    pub fn timeline(&self) -> Result<Timeline> {
        Timeline::load(self.storage(), self.config())
    }
}

impl Timeline {
    /// Lists the timeline of the table at the root of `storage`.
    pub fn load(storage: &Storage, config: &TableConfig) -> Result<Self> {
        let folder = config.timeline_dir();
        let mut furthest = BTreeMap::<(String, Action), Entry>::new();
        for file in storage.list(&folder)?.files {
            let Some(instant) = Instant::parse(&file.name) else { continue };
            let key = (instant.time.clone(), instant.action.completes_as());
            let found =
                Entry { requested_as: instant.action, requested_at: None, instant, modified: file.modified };
            let entry = furthest.entry(key).or_insert_with(|| found.clone());
            if !found.is_completed() {
                entry.requested_as = found.action;
            }
            if found.state == State::Requested {
                entry.requested_at = Some(found.modified);
            }
            if found.state > entry.state {
                (entry.instant, entry.modified) = (found.instant, found.modified);
            }
        }
        let entries: Arc<[Entry]> = furthest.into_values().collect();
        // Nearly every caller goes on to read the newest schema, and what has been replaced.
        let writes = entries.iter().rev().filter(|entry| entry.is_completed() && entry.action.writes_data());
        let wanted =
            writes.enumerate().filter(|(age, entry)| *age < 2 || entry.action == Action::ReplaceCommit);
        storage.expect_listed(wanted.map(|(_, entry)| join(&folder, &entry.file_name())));
        Ok(Self {
            storage: storage.clone(),
            folder,
            layout: config.layout(),
            create_schema: config.create_schema().map(Arc::from),
            active_from: active_from(&entries),
            entries,
            history: Arc::new(History::new(storage.child(&config.archive_dir()))),
            counted: None,
        })
    }

    /// How this timeline names and encodes instants.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Every active instant, by requested time.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The timeline as it would be with only the `wanted` instants. What is archived stays committed.
    pub(crate) fn only(&self, wanted: impl Fn(&Entry) -> bool) -> Self {
        Self { entries: self.entries.iter().filter(|entry| wanted(entry)).cloned().collect(), ..self.clone() }
    }

    /// The timeline as it was at `time`, a [`Span::place`]. `None` if no write has been made since.
    pub(crate) fn at(&self, time: &str) -> Result<Option<Self>> {
        let is_made = |entry: &Entry| Span::place(entry) <= time;
        let (mut entries, spanning) = (Vec::new(), self.spanning(time)?);
        // Whatever is neither listed nor older than the first write counts as never committed.
        let active_from = self.active_from.clone().map(|first| first.min(format!("{time}0")));
        for (time, _) in spanning.iter().filter(|(_, end)| end.as_str() > time) {
            let (instant, modified) = (Instant::inflight(time, Action::Commit), DateTime::UNIX_EPOCH);
            entries.push(Entry { instant, requested_as: Action::Commit, requested_at: None, modified });
        }
        if entries.is_empty() && self.completed_writes().all(is_made) {
            return Ok(None);
        }
        entries.extend(self.entries.iter().filter(|entry| is_made(entry)).cloned());
        entries.sort_by(|a, b| a.time.cmp(&b.time));
        Ok(Some(Self { entries: entries.into(), active_from, ..self.clone() }))
    }

    /// The requested and completion times of the instants, archived or not, that were requested by `time` and
    /// completed at or after it. There are none in layout 1.
    pub(crate) fn spanning(&self, time: &str) -> Result<Vec<(String, String)>> {
        let mut found = if self.layout == Layout::V1 { Vec::new() } else { self.history.spanning(time)? };
        found.extend(
            self.completed_writes().filter_map(|entry| Some((entry.time.clone(), entry.completion.clone()?))),
        );
        found.retain(|(start, end)| start.as_str() <= time && time <= end.as_str());
        Ok(found)
    }

    /// The same instants, but files and log blocks count only if `counts` accepts their time, archived or not.
    pub(crate) fn counting(&self, counts: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self { counted: Some(Counted(Arc::new(counts))), ..self.clone() }
    }

    /// The time of the oldest write that no archived one follows.
    pub(crate) fn archived_before(&self) -> Option<&str> {
        self.active_from.as_deref()
    }

    /// The instants that have not completed.
    pub fn pending(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.entries.iter().filter(|entry| !entry.is_completed())
    }

    /// The completed commits, delta commits and replace commits.
    pub fn completed_writes(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.is_completed() && entry.action.writes_data())
    }

    /// The completed writes that had not completed on `earlier`.
    pub(crate) fn writes_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = &'a Entry> {
        self.completed_writes()
            .filter(|entry| earlier.find(&entry.time).is_none_or(|then| !then.is_completed()))
    }

    /// A write that was pending on `earlier` and may have completed and been archived since, unseen by
    /// [`writes_since`](Self::writes_since). In layout 1 archival cannot tell that it overlapped a later one.
    pub(crate) fn archived_since<'a>(&self, earlier: &'a Self) -> Option<&'a Entry> {
        let is_archived = |entry: &&Entry| self.find(&entry.time).is_none() && self.is_committed(&entry.time);
        earlier.pending().filter(|entry| entry.action.writes_data()).find(is_archived)
    }

    /// The instant requested at `time`. A savepoint only borrows its commit's time, so it is not found.
    pub fn find(&self, time: &str) -> Option<&Entry> {
        let first = self.entries.partition_point(|entry| entry.time.as_str() < time);
        let mut same_time = self.entries.iter().skip(first).take_while(|entry| entry.time == time);
        same_time.find(|entry| entry.action != Action::Savepoint)
    }

    /// Whether files and log blocks written at `time` count: it completed, or is old enough to be archived.
    pub(crate) fn is_committed(&self, time: &str) -> bool {
        match self.find(time) {
            _ if self.counted.as_ref().is_some_and(|Counted(counts)| !counts(time)) => false,
            Some(entry) => entry.is_completed(),
            None => self.active_from.as_deref().is_some_and(|first| time < first),
        }
    }

    /// When the instant requested at `time` completed, looking in the archive if need be.
    ///
    /// `None` if it is pending or unknown, and always in layout 1.
    pub fn completion_time(&self, time: &str) -> Result<Option<String>> {
        match self.find(time) {
            Some(entry) => Ok(entry.completion.clone()),
            None if self.layout == Layout::V1 => Ok(None),
            None => self.history.completion_time(time),
        }
    }

    /// This timeline as it will be once the pending write at `time` completes, to read what that wrote.
    pub(crate) fn assuming_completed(&self, time: &str) -> Self {
        let (requested_as, modified) = (Action::DeltaCommit, DateTime::UNIX_EPOCH);
        let write = Entry {
            instant: Instant::completed(time, requested_as, None),
            requested_as,
            requested_at: None,
            modified,
        };
        let mut entries: Vec<_> = self.entries.iter().filter(|entry| entry.time != time).cloned().collect();
        entries.insert(entries.partition_point(|entry| entry.time.as_str() < time), write);
        Self { entries: entries.into(), ..self.clone() }
    }

    /// The greatest requested or completion time.
    pub fn latest_time(&self) -> Option<&str> {
        let times = self.entries.iter().flat_map(|entry| entry.completion.iter().chain([&entry.time]));
        times.map(String::as_str).max()
    }

    /// The path of a state's file, relative to the table root.
    pub fn path(&self, instant: &Instant) -> String {
        join(&self.folder, &instant.file_name())
    }

    /// Reads the record in a state's file.
    pub fn read<R: Record>(&self, instant: &Instant) -> Result<R> {
        let missing = || Error::failed(format!("{} is missing", self.storage.uri(&self.path(instant))));
        self.read_whole(instant)?.ok_or_else(missing)
    }

    /// Reads the record in the requested file of `entry`, whatever state it has reached.
    pub fn read_plan<R: Record>(&self, entry: &Entry) -> Result<R> {
        self.read(&Instant::requested(&entry.time, entry.requested_as))
    }

    /// The plan of `entry`, if it is a clustering.
    pub fn clustering_plan(&self, entry: &Entry) -> Result<Option<ClusteringPlan>> {
        if entry.action.completes_as() != Action::ReplaceCommit {
            return Ok(None);
        }
        // Another writer may have rolled the instant back since the listing.
        let request = self.read_whole(&Instant::requested(&entry.time, entry.requested_as))?;
        Ok(request.and_then(RequestedReplace::into_plan))
    }

    /// The newest non-empty value of `key` in the extra metadata of a completed write.
    ///
    /// A table service only repeats what it saw, perhaps before an older write completed, so as in Hudi 1.x
    /// its value counts only if no other write has one.
    pub fn latest_extra(&self, key: &str) -> Result<Option<String>> {
        let mut repeated = None;
        for entry in self.completed_writes().rev() {
            let mut commit = self.read::<CommitMetadata>(entry)?;
            let value =
                commit.extra_metadata.remove(key).filter(|value| !value.is_empty() && value != "\"null\"");
            if commit.is_of_service() {
                repeated = repeated.or(value);
            } else if value.is_some() {
                return Ok(value);
            }
        }
        Ok(repeated)
    }

    /// The table's Avro schema: that of the newest commit that has one, else the one it was created with.
    pub fn schema_json(&self) -> Result<Option<String>> {
        Ok(self.latest_extra(SCHEMA_KEY)?.or_else(|| self.create_schema.as_deref().map(str::to_owned)))
    }
}

/// Archiving may leave savepointed commits behind, so they do not show where the archive ends.
fn active_from(entries: &[Entry]) -> Option<String> {
    let saved: HashSet<_> =
        entries.iter().filter(|entry| entry.action == Action::Savepoint).map(|entry| &entry.time).collect();
    let mut writes = entries.iter().filter(|entry| entry.is_completed() && entry.action.writes_data());
    let first = writes.clone().next();
    writes.find(|entry| !saved.contains(&entry.time)).or(first).map(|entry| entry.time.clone())
}
