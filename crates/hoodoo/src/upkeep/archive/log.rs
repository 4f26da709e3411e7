//! The archive of layout 1: numbered log files with a record for each file of the active timeline.

use hoodoo_format::instant::{Zone, format_time};
use hoodoo_format::records::{StateFile, archive_block};

use super::pending_states;
use crate::error::{Context, Error, Result};
use crate::storage::Storage;
use crate::timeline::{Entry, Timeline};

const PREFIX: &str = ".commits_.archive.";
const WRITE_TOKEN: &str = "1-0-1";

/// Adds one file to the archive in `folder`. As in Java, a run after a crash may repeat instants.
pub(super) fn append(
    folder: &Storage,
    table: &Storage,
    timeline: &Timeline,
    zone: Zone,
    instants: &[Entry],
) -> Result<()> {
    let mut files = Vec::new();
    for entry in instants {
        for state in pending_states(entry).into_iter().chain([entry.instant.clone()]) {
            let path = timeline.path(&state);
            if let Some(file) = table.head(&path)? {
                files.push((state, format_time(zone.wall_time(file.modified)), table.get(&path)?));
            }
        }
    }
    let files = files.iter().map(|(instant, written, content)| StateFile { instant, written, content });
    let block = archive_block(files).context(|| "cannot archive a damaged instant")?;

    let number = |name: &str| name.strip_prefix(PREFIX)?.split('_').next()?.parse::<u32>().ok();
    let last = folder.list("")?.files.iter().filter_map(|file| number(&file.name)).max().unwrap_or(0);
    let name = format!("{PREFIX}{}_{WRITE_TOKEN}", last.saturating_add(1));
    let taken = || Error::conflict(format!("another writer has just written {}", folder.uri(&name)));
    folder.create(&name, block)?.then_some(()).ok_or_else(taken)
}
