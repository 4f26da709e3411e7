//! When a compaction is due (Java's `ScheduleCompactionActionExecutor.needCompact`).

use chrono::NaiveDateTime;
use hoodoo_format::instant::{Action, parse_time};

use crate::options::{Options, keys};
use crate::timeline::{Entry, Timeline};

/// Why a compaction is not due at the wall time `now`, unless it is.
pub(super) fn why_not_due(options: &Options, timeline: &Timeline, now: NaiveDateTime) -> Option<String> {
    let strategy = options.get(&keys::COMPACTION_TRIGGER).to_ascii_lowercase();
    let counts_pending = strategy == "num_commits_after_last_request";
    let is_compaction = |entry: &&Entry| match entry.is_completed() {
        true => entry.action == Action::Commit,
        false => counts_pending && entry.action == Action::Compaction,
    };
    let last = timeline.entries().iter().rfind(is_compaction);
    let since = |entry: &&Entry| {
        entry.action == Action::DeltaCommit && last.is_none_or(|last| entry.time > last.time)
    };
    let mut commits = timeline.completed_writes().filter(since).peekable();
    let start = last.or(commits.peek().copied()).and_then(|entry| parse_time(&entry.time));

    let (commits, least_commits) = (commits.count() as u64, options.get(&keys::COMPACTION_COMMITS));
    let seconds = start.map_or(0, |start| (now - start).num_seconds().max(0).cast_unsigned());
    let least_seconds = options.get(&keys::COMPACTION_INTERVAL).as_secs();
    let too_few = (commits < least_commits)
        .then(|| format!("{commits} of {least_commits} delta commits have been made"));
    let too_soon =
        (seconds < least_seconds).then(|| format!("{seconds} of {least_seconds} seconds have passed"));
    match strategy.as_str() {
        "time_elapsed" => too_soon,
        "num_and_time" => too_few.or(too_soon),
        "num_or_time" => too_few.zip(too_soon).map(|(too_few, too_soon)| format!("{too_few} and {too_soon}")),
        _ => too_few,
    }
}
