//! Instants that nobody is finishing.

use std::collections::HashMap;

use chrono::{DateTime, TimeDelta, Utc};
use hoodoo_format::instant::{Action, State, parse_time};

use super::files::instant_in_name;
use super::{Kind, Report, Snapshot};
use crate::error::Result;
use crate::options::Options;
use crate::timeline::Entry;
use crate::txn::{Onlooker, Runner};

/// Java keeps no heartbeat by default, so only a long silence suggests that its job has died.
const LONGEST_SILENCE: TimeDelta = TimeDelta::hours(1);
/// More than any two time zones differ by.
const LONGEST_WRITE: TimeDelta = TimeDelta::hours(48);

pub(super) fn check(snapshot: &Snapshot, options: &Options, report: &mut Report) -> Result<()> {
    let onlooker = Onlooker::new(snapshot.table, options)?;
    let now = snapshot.table.clock().now();
    let last_files = last_file_of_each_instant(snapshot);
    for entry in snapshot.timeline.pending() {
        let is_plan = is_plan(snapshot, entry);
        if is_plan && entry.state == State::Requested {
            continue;
        }
        let last_sign =
            last_files.get(entry.time.as_str()).map_or(entry.modified, |file| entry.modified.max(*file));
        // Copying a table renews the times of its files, but not the time in an instant's name.
        let started = parse_time(&entry.time).filter(|_| !is_plan).map_or(now, |time| time.and_utc());
        let (kind, problem) = match onlooker.runner(entry)? {
            Runner::Hoodoo(_) | Runner::Java => continue,
            Runner::Dead => (Kind::StuckInstant, "the job that ran it has ended".to_owned()),
            Runner::Unknown if now - last_sign > LONGEST_SILENCE => (
                Kind::StuckInstant,
                format!(
                    "it has no live heartbeat and has written nothing since {}",
                    last_sign.format("%F %R UTC")
                ),
            ),
            Runner::Unknown if now - started > LONGEST_WRITE => (
                Kind::StuckInstant,
                format!("it has no live heartbeat and began {} days ago", (now - started).num_days()),
            ),
            Runner::Unknown => (Kind::RunningInstant, "it is recent, but has no live heartbeat".to_owned()),
        };
        report.add(kind, &entry.instant, problem);
    }
    Ok(())
}

/// A plan may wait for its runner as long as it likes.
fn is_plan(snapshot: &Snapshot, entry: &Entry) -> bool {
    matches!(entry.action, Action::Clustering | Action::Compaction | Action::LogCompaction | Action::Indexing)
        || snapshot.timeline.clustering_plan(entry).is_ok_and(|plan| plan.is_some())
}

fn last_file_of_each_instant<'a>(snapshot: &'a Snapshot) -> HashMap<&'a str, DateTime<Utc>> {
    let mut last = HashMap::new();
    for file in snapshot.partitions.iter().flat_map(|partition| &partition.files) {
        if let Some(instant) = instant_in_name(&file.name, snapshot.timeline.layout()) {
            let latest = last.entry(instant).or_insert(file.modified);
            *latest = file.modified.max(*latest);
        }
    }
    last
}
