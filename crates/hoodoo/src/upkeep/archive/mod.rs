//! Moving old instants off the active timeline.
//!
//! An instant is in the archive before its first file leaves the active timeline, and completed files leave
//! last and oldest first. So after a crash at any step every instant still reads as committed.

mod log;
mod lsm;
mod plan;

use std::collections::HashMap;

use hoodoo_format::config::TableConfig;
use hoodoo_format::instant::{Instant, Layout};

pub use self::plan::Hold;
pub(crate) use self::plan::{Limits, Plan};
use crate::error::Result;
use crate::storage::Storage;
use crate::timeline::{Entry, Timeline};

/// The instants in one file of the archive. Their records are in memory together.
const INSTANTS_PER_FILE: usize = 100;

/// Archives what `limits` allow, and counts the instants. The last compaction stays, with all that follows it.
pub(crate) fn archive(
    storage: &Storage,
    config: &TableConfig,
    timeline: &Timeline,
    limits: &Limits,
) -> Result<usize> {
    let stops = limits.keep_from.iter().map(|time| (time.clone(), Hold::Retention(time.clone()))).collect();
    let Plan { instants, .. } = Plan::new(storage, config, timeline, limits, usize::MAX, stops)?;
    execute(storage, config, timeline, &instants).map(|()| instants.len())
}

/// Archives `instants`, which are completed and in order.
pub(crate) fn execute(
    storage: &Storage,
    config: &TableConfig,
    timeline: &Timeline,
    instants: &[Entry],
) -> Result<()> {
    if instants.is_empty() {
        return Ok(());
    }
    let folder = storage.child(&config.archive_dir());
    // An instant may have files under more than one action, and any that stayed would make it pending again.
    let mut files = HashMap::<_, Vec<_>>::new();
    for file in storage.list(&config.timeline_dir())?.files {
        if let Some(state) = Instant::parse(&file.name) {
            files.entry((state.time.clone(), state.action.completes_as())).or_default().push((state, file));
        }
    }
    for instants in instants.chunks(INSTANTS_PER_FILE) {
        let states = instants.iter().filter_map(|entry| files.remove(&(entry.time.clone(), entry.action)));
        let mut states: Vec<_> = states.flatten().collect();
        states.sort_by(|(a, _), (b, _)| (&a.time, a.state).cmp(&(&b.time, b.state)));
        match timeline.layout() {
            Layout::V1 => log::append(&folder, storage, timeline, config.zone, &states)?,
            Layout::V2 => lsm::append(&folder, storage, timeline, instants)?,
        }
        for completed in [false, true] {
            let states = states.iter().filter(|(state, _)| state.is_completed() == completed);
            storage.delete_all(states.map(|(state, _)| timeline.path(state)))?;
        }
    }
    Ok(())
}
