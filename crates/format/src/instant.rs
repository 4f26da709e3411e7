//! Instant times, and the names of the files that record an instant's states.
//!
//! A time is a string of digits, compared as text: usually `yyyyMMddHHmmssSSS`, but old tables lack the
//! milliseconds, the metadata table adds suffixes, and initialisation uses values that are not dates.

use std::fmt;

use chrono::{DateTime, Local, NaiveDateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

/// How a timeline names and encodes its instants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Up to table version 6: JSON commits, no completion times.
    V1,
    /// From table version 8: Avro commits, completion times in the names.
    V2,
}

/// The zone of a table's instant times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    /// The zone of whichever machine writes. The table does not record it.
    Local,
    /// UTC.
    Utc,
}

impl Zone {
    /// What a clock in this zone shows at `moment`.
    pub fn wall_time(self, moment: DateTime<Utc>) -> NaiveDateTime {
        match self {
            Self::Local => moment.with_timezone(&Local).naive_local(),
            Self::Utc => moment.naive_utc(),
        }
    }
}

const TIME_FORMAT: &str = "%Y%m%d%H%M%S%3f";

/// The instant time for a clock reading.
pub fn format_time(time: NaiveDateTime) -> String {
    time.format(TIME_FORMAT).to_string()
}

/// The clock reading behind an instant time, if it is a date.
pub fn parse_time(time: &str) -> Option<NaiveDateTime> {
    let padded = if time.len() == 14 { &format!("{time}999") } else { time };
    NaiveDateTime::parse_from_str(padded.get(..17)?, TIME_FORMAT).ok()
}

/// The first 17-digit time after `time`, if that is a date.
pub fn time_after(time: &str) -> Option<String> {
    parse_time(time)?.checked_add_signed(TimeDelta::milliseconds(1)).map(format_time)
}

/// What an instant does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// A write of base files, or a completed compaction.
    Commit,
    /// A write to a merge-on-read table, or a completed log compaction.
    DeltaCommit,
    /// An overwrite or a completed clustering; in layout 1 a pending clustering too.
    ReplaceCommit,
    /// A pending clustering, in layout 2.
    Clustering,
    /// A pending compaction.
    Compaction,
    /// A pending log compaction.
    LogCompaction,
    /// Removal of obsolete files.
    Clean,
    /// Undoing of one instant.
    Rollback,
    /// Protection of the commit with the same time.
    Savepoint,
    /// Return to a savepoint.
    Restore,
    /// Building of a metadata table index.
    Indexing,
}

impl Action {
    const ALL: [Self; 11] = [
        Self::Commit,
        Self::DeltaCommit,
        Self::ReplaceCommit,
        Self::Clustering,
        Self::Compaction,
        Self::LogCompaction,
        Self::Clean,
        Self::Rollback,
        Self::Savepoint,
        Self::Restore,
        Self::Indexing,
    ];

    /// The name in files and records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Commit => "commit",
            Self::DeltaCommit => "deltacommit",
            Self::ReplaceCommit => "replacecommit",
            Self::Clustering => "clustering",
            Self::Compaction => "compaction",
            Self::LogCompaction => "logcompaction",
            Self::Clean => "clean",
            Self::Rollback => "rollback",
            Self::Savepoint => "savepoint",
            Self::Restore => "restore",
            Self::Indexing => "indexing",
        }
    }

    /// The action of that name.
    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|action| action.name() == name)
    }

    /// The action under which this one completes.
    pub fn completes_as(self) -> Self {
        match self {
            Self::Clustering => Self::ReplaceCommit,
            Self::Compaction => Self::Commit,
            Self::LogCompaction => Self::DeltaCommit,
            other => other,
        }
    }

    /// Whether the action writes data files.
    pub fn writes_data(self) -> bool {
        matches!(self.completes_as(), Self::Commit | Self::DeltaCommit | Self::ReplaceCommit)
    }

    /// The action of a pending clustering.
    pub fn clustering(layout: Layout) -> Self {
        match layout {
            Layout::V1 => Self::ReplaceCommit,
            Layout::V2 => Self::Clustering,
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How far an instant has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Planned.
    Requested,
    /// Started, and perhaps dead.
    Inflight,
    /// Visible to readers.
    Completed,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Requested => "requested",
            Self::Inflight => "inflight",
            Self::Completed => "completed",
        })
    }
}

/// One state of an action: one file on the timeline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instant {
    /// The requested time, which names the instant.
    pub time: String,
    /// The action in this state's file name.
    pub action: Action,
    /// The state.
    pub state: State,
    /// The completion time, which only completed instants of layout 2 have.
    pub completion: Option<String>,
}

impl Instant {
    /// The requested state.
    pub fn requested(time: impl Into<String>, action: Action) -> Self {
        Self { time: time.into(), action, state: State::Requested, completion: None }
    }

    /// The inflight state.
    pub fn inflight(time: impl Into<String>, action: Action) -> Self {
        Self { state: State::Inflight, ..Self::requested(time, action) }
    }

    /// The completed state of `action`. `completion` is `None` in layout 1.
    pub fn completed(time: impl Into<String>, action: Action, completion: Option<String>) -> Self {
        Self { time: time.into(), action: action.completes_as(), state: State::Completed, completion }
    }

    /// The instant that a timeline file stands for, or `None` for any other file.
    pub fn parse(file_name: &str) -> Option<Self> {
        let (times, extension) = file_name.split_once('.')?;
        let (time, completion) = times.split_once('_').map_or((times, None), |(t, c)| (t, Some(c)));
        if !is_time(time) || !completion.is_none_or(is_time) {
            return None;
        }
        let (action, state) = match extension.split_once('.') {
            None if extension == "inflight" => (Action::Commit, State::Inflight),
            None => (Action::parse(extension)?, State::Completed),
            Some((action, "requested")) => (Action::parse(action)?, State::Requested),
            Some((action, "inflight")) => (Action::parse(action)?, State::Inflight),
            Some(_) => return None,
        };
        Some(Self { time: time.to_owned(), action, state, completion: completion.map(str::to_owned) })
    }

    /// The name of this state's file.
    pub fn file_name(&self) -> String {
        let Self { time, action, state, completion } = self;
        match (state, completion) {
            (State::Inflight, _) if *action == Action::Commit => format!("{time}.inflight"),
            (State::Completed, Some(completion)) => format!("{time}_{completion}.{action}"),
            (State::Completed, None) => format!("{time}.{action}"),
            _ => format!("{time}.{action}.{state}"),
        }
    }

    /// Whether the state is the completed one.
    pub fn is_completed(&self) -> bool {
        self.state == State::Completed
    }
}

impl fmt::Display for Instant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.state, self.action, self.time)
    }
}

/// Whether `text` has the form of an instant time.
pub fn is_time(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_names_round_trip() {
        for (name, instant) in [
            ("1.commit.requested", Instant::requested("1", Action::Commit)),
            ("1.inflight", Instant::inflight("1", Action::Commit)),
            ("1.clustering.inflight", Instant::inflight("1", Action::Clustering)),
            ("1.commit", Instant::completed("1", Action::Compaction, None)),
            ("1_2.replacecommit", Instant::completed("1", Action::Clustering, Some("2".into()))),
        ] {
            assert_eq!(instant.file_name(), name);
            assert_eq!(Instant::parse(name), Some(instant));
        }
    }

    #[test]
    fn other_files_are_not_instants() {
        for name in ["hoodie.properties", ".1.commit.crc", "1.commit.tmp", "1_.commit", "1.commit#1", "lock"]
        {
            assert_eq!(Instant::parse(name), None, "{name}");
        }
    }

    #[test]
    fn the_next_time_is_a_date_above_short_and_suffixed_times() {
        assert_eq!(time_after("20241231235959999").unwrap(), "20250101000000000");
        assert_eq!(time_after("20240101000000").unwrap(), "20240101000001000");
        assert_eq!(time_after("20240101000000123001").unwrap(), "20240101000000124");
        assert_eq!(time_after("00000000000000010"), None);
    }
}
