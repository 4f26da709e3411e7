//! The archive of layout 1: numbered log files with a record for each file of the active timeline.

use hoodoo_format::instant::{Instant, Zone, format_time};
use hoodoo_format::records::{StateFile, archive_block};

use crate::error::{Context, Error, Result};
use crate::storage::{FileInfo, Storage};
use crate::timeline::Timeline;
use crate::timeline::archived::{LOG_PREFIX, log_number};

const WRITE_TOKEN: &str = "1-0-1";

/// Adds one file to the archive in `folder`. As in Java, a run after a crash may repeat instants.
pub(super) fn append(
    folder: &Storage,
    table: &Storage,
    timeline: &Timeline,
    zone: Zone,
    states: &[(Instant, FileInfo)],
) -> Result<()> {
    let mut files = Vec::new();
    for (state, file) in states {
        files.push((state, format_time(zone.wall_time(file.modified)), table.get(&timeline.path(state))?));
    }
    let files = files.iter().map(|(instant, written, content)| StateFile { instant, written, content });
    let block = archive_block(files).context(|| "cannot archive a damaged instant")?;

    let last = folder.list("")?.files.iter().filter_map(|file| log_number(&file.name)).max().unwrap_or(0);
    let name = format!("{LOG_PREFIX}{}_{WRITE_TOKEN}", last.saturating_add(1));
    let taken = || Error::conflict(format!("another writer has just written {}", folder.uri(&name)));
    folder.create(&name, block)?.then_some(()).ok_or_else(taken)
}
