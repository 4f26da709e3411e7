//! What one clean leaves for the next, so that it need not look at the whole table again.
//!
//! A clean that finds nothing leaves no instant, so the timeline cannot hold this. The file is written without
//! the lock: any version of it is true, and without one the next clean lists every partition.

use std::collections::BTreeSet;

use hoodoo_format::config::TableType;
use hoodoo_format::instant::Action;
use hoodoo_format::names::{BaseFileName, split};
use hoodoo_format::records::{CommitMetadata, WriteStat};
use serde::{Deserialize, Serialize};

use super::{Retention, Settings, others};
use crate::error::Result;
use crate::table::Table;
use crate::timeline::Timeline;
use crate::upkeep::clean::retention::Horizon;
use crate::upkeep::{cleans, pending_writes, savepoints};

const PATH: &str = ".hoodie/.aux/hoodoo-clean.json";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Notes {
    /// The retention that the last `hoodoo write` with one was given.
    pub(super) kept_by_hoodoo: Retention,
    kept_by_others: Retention,
    /// The newest clean that `kept_by_others` accounts for.
    pub(super) judged_up_to: String,
    pub(super) progress: Option<Progress>,
}

/// Nothing that a write before `before` superseded is left, but for what `savepoints` and `versions` keep.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Progress {
    before: String,
    savepoints: BTreeSet<String>,
    versions: usize,
}

impl Notes {
    /// The stored notes, brought up to date with the cleans that have completed since.
    pub(super) fn load(table: &Table, timeline: &Timeline) -> Result<Self> {
        let stored = table.storage().get_opt(PATH)?;
        let mut notes: Self =
            stored.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        let newest = cleans(timeline).rfind(|clean| clean.is_completed());
        if let Some(newest) = newest.filter(|clean| clean.time > notes.judged_up_to) {
            notes.kept_by_others =
                others::retention(table.storage(), timeline)?.unwrap_or(notes.kept_by_others);
            notes.judged_up_to.clone_from(&newest.time);
        }
        Ok(notes)
    }

    pub(super) fn save(&self, table: &Table) {
        let saved =
            serde_json::to_vec(self).map_err(Into::into).and_then(|json| table.storage().put(PATH, json));
        if let Err(error) = saved {
            tracing::warn!("the next clean may have to list every partition: {error}");
        }
    }

    pub(super) fn retention(&self, settings: &Settings) -> Retention {
        let writers = if settings.is_exact {
            Retention::default()
        } else {
            self.kept_by_hoodoo.and(self.kept_by_others)
        };
        settings.retention.and(writers)
    }
}

/// Where a clean must look.
pub(super) enum Scope {
    Everywhere,
    /// The partitions in which the writes that it had to read superseded something, and how many those were.
    Changed(BTreeSet<String>, usize),
}

impl Progress {
    /// How far a clean up to `horizon` gets.
    pub(super) fn after(horizon: &Horizon, timeline: &Timeline) -> Self {
        let newest = || timeline.completed_writes().next_back().map(|write| &write.time);
        let reached = horizon.earliest.as_ref().map(|earliest| &earliest.time).or_else(newest);
        let unfinished = pending_writes(timeline).next().map(|write| &write.time);
        Self {
            before: reached.into_iter().chain(unfinished).min().cloned().unwrap_or_default(),
            savepoints: savepoints(timeline).map(str::to_owned).collect(),
            versions: horizon.versions,
        }
    }

    pub(super) fn scope(&self, table: &Table, timeline: &Timeline, horizon: &Horizon) -> Result<Scope> {
        let is_unbroken = timeline.completed_writes().next().is_some_and(|first| first.time <= self.before);
        let now = Self::after(horizon, timeline);
        if !is_unbroken || now.versions < self.versions || !self.savepoints.is_subset(&now.savepoints) {
            return Ok(Scope::Everywhere);
        }
        let (mut partitions, mut count) = (BTreeSet::new(), 0);
        let since = timeline.completed_writes().filter(|write| write.time >= self.before);
        for write in since.filter(|write| horizon.has_passed(&write.time)) {
            let commit = timeline.read::<CommitMetadata>(write)?;
            // A compaction of a slice without a base file may record no predecessor.
            let rewrites = write.action == Action::ReplaceCommit
                || (write.action == Action::Commit && table.config().table_type == TableType::MergeOnRead);
            let superseding = (commit.partition_to_write_stats.iter())
                .filter(|(_, stats)| rewrites || stats.iter().any(follows_a_slice));
            partitions.extend(superseding.map(|(partition, _)| partition.clone()));
            partitions
                .extend(commit.partition_to_replace_file_ids.into_iter().flat_map(|ids| ids.into_keys()));
            count += 1;
        }
        Ok(Scope::Changed(partitions, count))
    }
}

fn follows_a_slice(stat: &WriteStat) -> bool {
    stat.prev_commit != "null" && BaseFileName::parse(split(&stat.path).1).is_some()
}
