//! Cleaning and archiving one timeline, be it a table's or its metadata table's.
//!
//! Nothing here takes a lock, reads options or updates a metadata table. The verbs of the same names do.

pub(crate) mod archive;
pub(crate) mod clean;
mod past;

use hoodoo_format::instant::Action;

pub(crate) use self::archive::{Limits, archive};
pub(crate) use self::clean::{Retention, clean};
pub(crate) use self::past::cleaned_file;
use crate::timeline::{Entry, Timeline};

/// The times of the savepoints, finished or not, oldest first.
pub(crate) fn savepoints(timeline: &Timeline) -> impl DoubleEndedIterator<Item = &str> {
    let savepoints = timeline.entries().iter().filter(|entry| entry.action == Action::Savepoint);
    savepoints.map(|entry| entry.time.as_str())
}

/// The writes and table services that have not completed, oldest first.
pub(crate) fn pending_writes(timeline: &Timeline) -> impl DoubleEndedIterator<Item = &Entry> {
    timeline.pending().filter(|entry| entry.action.writes_data())
}

/// The cleans in any state, oldest first.
pub(crate) fn cleans(timeline: &Timeline) -> impl DoubleEndedIterator<Item = &Entry> {
    timeline.entries().iter().filter(|entry| entry.action == Action::Clean)
}

/// The last write that completed and is older than `pending`, whose writer may be reading it; else `pending`.
fn read_by<'a>(timeline: &'a Timeline, pending: &'a Entry) -> &'a Entry {
    timeline.completed_writes().rfind(|entry| entry.time < pending.time).unwrap_or(pending)
}
