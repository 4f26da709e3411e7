//! The blocks of a slice's logs that no rollback has cancelled.

use hoodoo_format::instant::is_time;
use hoodoo_format::log::{Block, BlockKind, Entry, HeaderKey, Scanner};

use crate::error::{Context, Error, Result};
use crate::storage::{Extent, Storage};
use crate::view::{FileSlice, LogFile};

/// A block or a damaged stretch, whether or not its instant has completed.
pub(crate) struct Standing<'a> {
    pub(crate) log: &'a LogFile,
    entry: Entry,
}

impl Standing<'_> {
    /// The instant that wrote it, unless that is lost.
    pub(crate) fn instant(&self) -> Option<&str> {
        let instant = match &self.entry {
            Entry::Block(block) => block.header.get(HeaderKey::Instant),
            Entry::Damaged(damage) => damage.instant.as_deref(),
        };
        instant.filter(|time| is_time(time))
    }

    pub(super) fn block(&self) -> Result<&Block> {
        match &self.entry {
            Entry::Block(block) => Ok(block),
            Entry::Damaged(damage) => {
                Err(Error::failed(format!("at byte {}, {}", damage.range.start, damage.reason)))
            }
        }
    }
}

pub(crate) fn standing_blocks<'a>(storage: &Storage, slice: &'a FileSlice) -> Result<Vec<Standing<'a>>> {
    let mut standing: Vec<Standing> = Vec::new();
    storage.expect(slice.files(), Extent::Footer);
    for log in &slice.logs {
        let path = slice.path(&log.name);
        for entry in Scanner::new(log.size, |range| storage.read_part(&path, log.size, range)) {
            match entry.context(|| format!("cannot read {}", storage.uri(&path)))? {
                Entry::Block(block) if block.kind == BlockKind::Rollback => {
                    let target = block.header.require(HeaderKey::TargetInstant)?;
                    standing.retain(|earlier| earlier.instant().is_some_and(|instant| instant != target));
                }
                entry => standing.push(Standing { log, entry }),
            }
        }
    }
    Ok(standing)
}
