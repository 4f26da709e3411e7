//! How much of its past a table keeps.

use std::fmt;

use chrono::{NaiveDateTime, TimeDelta};
use hoodoo_format::instant::{Action, Instant, format_time};
use serde::{Deserialize, Serialize};

use crate::timeline::Timeline;
use crate::upkeep::{pending_writes, read_by};

/// Hudi's names for the three rules.
pub(crate) const BY_COMMITS: &str = "KEEP_LATEST_COMMITS";
pub(crate) const BY_HOURS: &str = "KEEP_LATEST_BY_HOURS";
pub(crate) const BY_VERSIONS: &str = "KEEP_LATEST_FILE_VERSIONS";

/// What a clean keeps. A file stays if any of the rules that are set keeps it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retention {
    /// The table stays readable as it was before each of this many newest writes.
    pub commits: Option<usize>,
    /// The table stays readable as it was at any moment of this many hours.
    pub hours: Option<u64>,
    /// Each file group that has not been replaced keeps this many newest slices.
    pub versions: Option<usize>,
}

/// A retention, applied to one timeline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Horizon {
    pub(crate) policy: &'static str,
    /// Only what was superseded before this write may go. `None` sets no such bound.
    pub(crate) earliest: Option<Instant>,
    /// The newest slices of a file group that stay in any case; at least 1.
    pub(crate) versions: usize,
}

impl Retention {
    pub(crate) fn commits(count: usize) -> Self {
        Self { commits: Some(count), ..Self::default() }
    }

    /// Keeps whatever either keeps.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            commits: self.commits.max(other.commits),
            hours: self.hours.max(other.hours),
            versions: self.versions.max(other.versions),
        }
    }

    /// `None` while everything is kept. `now` is what the clocks of the table's writers show.
    pub(crate) fn horizon(&self, timeline: &Timeline, now: NaiveDateTime) -> Option<Horizon> {
        let writes: Vec<_> = timeline.completed_writes().collect();
        let newest = *writes.last()?;
        let by_commits = match self.commits {
            Some(count) if writes.len() <= count => return None,
            count => count.and_then(|count| writes.get(writes.len() - count.max(1)).copied()),
        };
        let by_hours = self.hours.map(|hours| {
            let span = hours.try_into().ok().and_then(TimeDelta::try_hours);
            let start =
                span.and_then(|span| now.checked_sub_signed(span)).map(format_time).unwrap_or_default();
            // What a slow write superseded was current until it completed.
            let mut inside =
                writes.iter().filter(|write| *write.completion.as_ref().unwrap_or(&write.time) >= start);
            inside.next().copied().unwrap_or(newest)
        });
        let mut earliest = by_commits.into_iter().chain(by_hours).min_by_key(|write| &write.time);
        // A compaction reads only the slices in its plan, and those are kept by name.
        let mut readers = pending_writes(timeline).filter(|entry| entry.action != Action::Compaction);
        if let Some(slow) = readers.next().filter(|slow| earliest.is_some_and(|write| slow.time < write.time))
        {
            earliest = Some(read_by(timeline, slow));
        }
        if earliest.is_some_and(|write| !write.is_completed()) {
            return None;
        }
        Some(Horizon {
            policy: self.hours.map(|_| BY_HOURS).or(self.commits.map(|_| BY_COMMITS)).unwrap_or(BY_VERSIONS),
            earliest: earliest.map(|write| write.instant.clone()),
            versions: self.versions.unwrap_or(1).max(1),
        })
    }
}

impl Horizon {
    /// Whether what the write at `time` superseded is beyond it.
    pub(crate) fn has_passed(&self, time: &str) -> bool {
        self.earliest.as_ref().is_none_or(|earliest| time < earliest.time.as_str())
    }
}

impl fmt::Display for Retention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rules = [
            (self.commits.map(|count| count as u64), "commit"),
            (self.hours, "hour"),
            (self.versions.map(|count| count as u64), "file version"),
        ];
        let rules = rules.into_iter().filter_map(|(count, noun)| {
            count.map(|count| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }))
        });
        f.write_str(&rules.collect::<Vec<_>>().join(" and "))
    }
}
