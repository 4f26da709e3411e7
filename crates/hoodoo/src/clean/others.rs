//! What other engines keep, which the table records only through the cleans that they have made.

use hoodoo_format::instant::parse_time;
use hoodoo_format::records::CleanMetadata;

use super::Retention;
use crate::error::Result;
use crate::options::{Options, keys};
use crate::storage::Storage;
use crate::timeline::Timeline;
use crate::upkeep::clean::retention::{BY_HOURS, BY_VERSIONS};
use crate::upkeep::clean::{PLANNER_KEY, slices};
use crate::upkeep::cleans;

/// At least what every active clean of another engine kept; `None` if there is no such clean.
pub(super) fn retention(storage: &Storage, timeline: &Timeline) -> Result<Option<Retention>> {
    let mut found: Option<Retention> = None;
    for entry in cleans(timeline).rev().filter(|clean| clean.is_completed()) {
        let clean = timeline.read::<CleanMetadata>(entry)?;
        if clean.extra_metadata.contains_key(PLANNER_KEY) || clean.partition_metadata.is_empty() {
            continue;
        }
        let kept = found.get_or_insert_default();
        match clean.partition_metadata.values().next().map(|partition| partition.policy.as_str()) {
            Some(BY_HOURS) => kept.hours = kept.hours.or_else(|| hours(timeline, &entry.time, &clean)),
            Some(BY_VERSIONS) if kept.versions.is_some() => {}
            Some(BY_VERSIONS) => kept.versions = Some(versions(storage, timeline, &entry.time, &clean)?),
            _ => kept.commits = kept.commits.max(Some(commits(timeline, &entry.time, &clean))),
        }
    }
    Ok(found)
}

fn commits(timeline: &Timeline, time: &str, clean: &CleanMetadata) -> usize {
    let newest = Some(&*clean.last_completed_commit_timestamp).filter(|newest| !newest.is_empty());
    let kept = &*clean.earliest_commit_to_retain..=newest.unwrap_or(time);
    timeline.completed_writes().filter(|write| kept.contains(&write.time.as_str())).count()
}

/// The window began after the last write that the clean gave up, so this is the most that it can have been.
fn hours(timeline: &Timeline, time: &str, clean: &CleanMetadata) -> Option<u64> {
    let earliest = &clean.earliest_commit_to_retain;
    let hours_since =
        |since| Some((parse_time(time)? - parse_time(since)?).num_hours().max(0).cast_unsigned());
    match timeline.completed_writes().rfind(|write| write.time < *earliest) {
        Some(given_up) => hours_since(&given_up.time),
        None => Some(hours_since(earliest)? + 1),
    }
}

/// The slices that the clean left in a file group from which it took one.
fn versions(storage: &Storage, timeline: &Timeline, time: &str, clean: &CleanMetadata) -> Result<usize> {
    for (partition, cleaned) in &clean.partition_metadata {
        let files = storage.list(partition)?.files;
        let groups = slices::by_group(timeline, &files)?;
        let trimmed =
            cleaned.delete_path_patterns.iter().filter_map(|name| groups.get(slices::file_id(name)?));
        let left = trimmed.map(|slices| slices.keys().filter(|opened| **opened < time).count());
        if let Some(count) = left.max().filter(|&count| count > 0) {
            return Ok(count);
        }
    }
    Ok(Options::default().get(&keys::RETAIN_VERSIONS))
}
