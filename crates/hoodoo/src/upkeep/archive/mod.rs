//! Moving old instants off the active timeline.
//!
//! An instant is in the archive before its first file leaves the active timeline, and completed files leave
//! last and oldest first. So after a crash at any step every instant still reads as committed.

mod log;
mod lsm;
mod plan;

use hoodoo_format::config::TableConfig;
use hoodoo_format::instant::{Instant, Layout};

pub use self::plan::Hold;
pub(crate) use self::plan::{Limits, Plan, plan};
use crate::error::Result;
use crate::storage::Storage;
use crate::timeline::{Entry, Timeline};

/// The instants in one file of the archive. Their records are in memory together.
const INSTANTS_PER_FILE: usize = 100;

/// Archives what `limits` allow, and counts the instants.
pub(crate) fn archive(
    storage: &Storage,
    config: &TableConfig,
    timeline: &Timeline,
    limits: &Limits,
) -> Result<usize> {
    let Plan { instants, .. } = plan(storage, config, timeline, limits)?;
    execute(storage, config, timeline, &instants).map(|()| instants.len())
}

/// Archives `instants`, which are completed and in order.
pub(crate) fn execute(
    storage: &Storage,
    config: &TableConfig,
    timeline: &Timeline,
    instants: &[Entry],
) -> Result<()> {
    let folder = storage.child(&config.archive_dir());
    for instants in instants.chunks(INSTANTS_PER_FILE) {
        match timeline.layout() {
            Layout::V1 => log::append(&folder, storage, timeline, config.zone, instants)?,
            Layout::V2 => lsm::append(&folder, storage, timeline, instants)?,
        }
        storage.delete_all(instants.iter().flat_map(pending_states).map(|state| timeline.path(&state)))?;
        storage.delete_all(instants.iter().map(|entry| timeline.path(entry)))?;
    }
    Ok(())
}

fn pending_states(entry: &Entry) -> [Instant; 2] {
    [Instant::requested(&entry.time, entry.requested_as), Instant::inflight(&entry.time, entry.requested_as)]
}
