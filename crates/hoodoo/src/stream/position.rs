//! How far a stream has come.

use std::collections::BTreeSet;

use hoodoo_format::instant::Instant;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::timeline::{Entry, Span, Timeline};

const VERSION: u32 = 1;
/// A write shows on the timeline only some time after its time was drawn. Until this many later ones have been
/// issued, it is found even if no listing ever showed it pending.
const RECENT_COMMITS: usize = 16;

/// A place in a table's history, exact to the row. It stays small however large the table is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    version: Version,
    /// The table's name.
    pub(super) table: String,
    /// Commits that completed before this time are passed over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) from: Option<String>,
    pub(super) issued: Issued,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) reading: Option<Reading>,
}

impl Position {
    pub(super) fn new(table: &str, issued: Issued) -> Self {
        Self { version: Version, table: table.to_owned(), from: None, issued, reading: None }
    }

    /// One line of JSON, which every later release reads.
    pub fn to_json(&self) -> String {
        // Strings, numbers and lists always serialise.
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Reads what [`Self::to_json`] wrote.
    pub fn from_json(json: &str) -> Result<Self> {
        serde_json::from_str(json).map_err(|cause| Error::failed(format!("not a stream's position: {cause}")))
    }

    /// The greatest requested time among the commits that have been delivered whole.
    pub fn issued_instant(&self) -> Option<&str> {
        self.issued.instant.as_deref()
    }

    /// The completed writes of `timeline` that are still to be delivered, by requested time.
    pub(super) fn unread<'a>(&'a self, timeline: &'a Timeline) -> impl Iterator<Item = &'a Entry> {
        timeline.completed_writes().filter(|write| self.awaits(write))
    }

    pub(super) fn awaits(&self, write: &Instant) -> bool {
        self.issued.lacks(write) && !self.passes_over(write)
    }

    pub(super) fn passes_over(&self, write: &Instant) -> bool {
        self.from.as_deref().is_some_and(|from| Span::place(write) < from)
    }

    pub(super) fn record_offset(&self) -> usize {
        self.reading.as_ref().map_or(0, |reading| reading.record_offset)
    }

    /// Moves on inside the current split.
    pub(super) fn advance(&mut self, rows: usize) {
        if let Some(reading) = &mut self.reading {
            reading.record_offset += rows;
            reading.is_inside_partition = true;
        }
    }

    pub(super) fn at(&self, reading: Reading) -> Self {
        Self { reading: Some(reading), ..self.clone() }
    }
}

/// Reads as [`VERSION`] only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "u32", try_from = "u32")]
struct Version;

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        VERSION
    }
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(number: u32) -> Result<Self, String> {
        (number == VERSION).then_some(Self).ok_or_else(|| format!("version {number} is of a later release"))
    }
}

/// The set of commits that have been delivered whole, by their requested times.
///
/// One high-water mark would lose a slow commit in version 6, and in any version one whose file a listing missed
/// while it showed a later one's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Issued {
    /// The greatest requested time.
    pub instant: Option<String>,
    /// The greatest completion time.
    offset: Option<String>,
    /// Every commit up to this time is in the set,
    up_to: String,
    /// but for these, which were pending or waiting their turn,
    except: BTreeSet<String>,
    /// and so are these later ones.
    recent: BTreeSet<String>,
}

impl Issued {
    /// Every commit that has completed on `timeline`, archived or not.
    pub fn all(timeline: &Timeline) -> Self {
        let writes = timeline.entries().iter().map(|entry| &entry.instant);
        Self::among(timeline.archived_before().unwrap_or_default(), writes, &Span::default())
    }

    /// The completed writes among `instants` that `span` holds, and whatever else lies `up_to` a time.
    pub fn among<'a>(up_to: &str, instants: impl Iterator<Item = &'a Instant>, span: &Span) -> Self {
        let writes = instants.filter(|instant| instant.action.writes_data());
        let (issued, others): (Vec<_>, Vec<_>) =
            writes.partition(|write| write.is_completed() && span.holds(write));
        let others: BTreeSet<_> = others.into_iter().map(|write| write.time.clone()).collect();
        let mut set = Self::default();
        set.raise(up_to.to_owned(), &others);
        issued.into_iter().for_each(|write| set.add(write, &others));
        set
    }

    pub fn contains(&self, time: &str) -> bool {
        if time > self.up_to.as_str() { self.recent.contains(time) } else { !self.except.contains(time) }
    }

    /// Whether `write` is still to come. Its completion time gives away one that has never been seen.
    pub fn lacks(&self, write: &Instant) -> bool {
        let is_newer =
            write.completion.as_ref().zip(self.offset.as_ref()).is_some_and(|(its, last)| its > last);
        !write.is_completed() || !self.contains(&write.time) || is_newer
    }

    /// `others` are the times of all writes that are known and not in the set.
    pub fn add(&mut self, write: &Instant, others: &BTreeSet<String>) {
        self.except.remove(&write.time);
        self.instant = self.instant.take().max(Some(write.time.clone()));
        self.offset = self.offset.take().max(write.completion.clone());
        if write.time > self.up_to {
            self.recent.insert(write.time.clone());
        }
        if self.recent.len() > RECENT_COMMITS
            && let Some(oldest) = self.recent.pop_first()
        {
            self.raise(oldest, others);
        }
    }

    /// Makes `others` the only older writes that are not in the set. A rolled-back one need not be remembered.
    pub fn leave_out(&mut self, others: &BTreeSet<String>) {
        self.except = others.iter().take_while(|time| **time <= self.up_to).cloned().collect();
    }

    /// The times of the commits that are known by name to be in the set.
    pub fn named(&self) -> BTreeSet<&str> {
        self.recent.iter().chain(&self.instant).map(String::as_str).collect()
    }

    /// Forgets a commit that the table no longer has.
    pub fn forget(&mut self, time: &str) {
        self.recent.remove(time);
        if self.instant.as_deref() == Some(time) {
            self.instant = self.recent.last().cloned();
        }
    }

    /// The older writes that are not in the set.
    pub fn awaited(&self) -> impl Iterator<Item = &str> {
        self.except.iter().map(String::as_str)
    }

    /// Every commit before this time is in the set.
    pub fn whole_before(&self) -> &str {
        self.awaited().next().unwrap_or(&self.up_to)
    }

    fn raise(&mut self, up_to: String, others: &BTreeSet<String>) {
        self.up_to = up_to;
        self.leave_out(others);
    }
}

/// The place inside a commit or the snapshot.
///
/// Its splits come in a fixed order, so naming the current one also names those that are held back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Reading {
    /// `None` for the snapshot of the issued commits.
    pub commit: Option<String>,
    /// Whether deletes are delivered too, which makes other splits.
    pub changes: bool,
    #[serde(flatten)]
    pub split: SplitName,
    /// Stands for the files that give the rows their order. Other files would make the offset mean other rows.
    pub files: String,
    /// Whether anything of this part of the partition has been delivered. Until then other splits can stand in.
    pub is_inside_partition: bool,
    /// Whether the partition's rows come from other files than the commit wrote.
    pub is_recovered: bool,
    /// The splits that have been delivered.
    pub file_offset: usize,
    /// The rows of this split that have been delivered, or that the filter left out.
    pub record_offset: usize,
    /// The splits that follow this one.
    pub splits_held_back: usize,
}

/// Splits are delivered in the order of their names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct SplitName {
    pub part: Part,
    pub partition: String,
    pub file_id: String,
}

impl SplitName {
    /// Whether both are of the same part of one partition.
    pub fn is_beside(&self, other: &Self) -> bool {
        self.part == other.part && self.partition == other.partition
    }
}

/// A commit's deletes come first, so that a key which moves to another file group ends up present.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Part {
    Deletes,
    Rows,
}

#[cfg(test)]
mod tests {
    use hoodoo_format::instant::Action;

    use super::*;

    fn write(number: usize) -> Instant {
        Instant::completed(format!("{number:05}"), Action::Commit, None)
    }

    #[test]
    fn a_slow_commit_is_awaited_behind_any_number_of_later_ones_in_little_room() {
        let (mut issued, slow) = (Issued::default(), BTreeSet::from([write(7).time]));
        (0..1000).filter(|&number| number != 7).for_each(|number| issued.add(&write(number), &slow));
        assert_eq!(Vec::from_iter((0..1001).filter(|&number| issued.lacks(&write(number)))), [7, 1000]);
        assert!(Position::new("t", issued.clone()).to_json().len() < 400);
        issued.add(&write(7), &BTreeSet::new());
        assert!(!issued.lacks(&write(7)));
    }

    #[test]
    fn the_first_version_stays_readable_and_a_later_one_is_refused() {
        let json = r#"{"version":1,"table":"t","issued":{"instant":"3","offset":"4","up_to":"2","except":["1"],"recent":["3"]},"reading":{"commit":"5","changes":false,"part":"rows","partition":"p","file_id":"f","files":"00","is_inside_partition":true,"is_recovered":false,"file_offset":1,"record_offset":2,"splits_held_back":3}}"#;
        assert_eq!(Position::from_json(json).unwrap().to_json(), json);
        let later = Position::from_json(&json.replace(r#""version":1"#, r#""version":2"#));
        assert!(later.unwrap_err().to_string().contains("later release"));
    }
}
