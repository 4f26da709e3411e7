//! Which blocks of a slice's logs count, and in what order (Java's `BaseHoodieLogRecordReader`).

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use hoodoo_format::instant::Layout;
use hoodoo_format::log::{Block, BlockKind, Damage, Entry, HeaderKey, Scanner};
use hoodoo_format::records::CommitMetadata;

use crate::error::{Context, Error, Result};
use crate::storage::region::Region;
use crate::storage::{Extent, Storage};
use crate::timeline::Timeline;
use crate::view::{FileSlice, LogFile};

/// A data or delete block. Its header, which can be large, is read again with its content.
pub(super) struct Counted {
    /// The block's file, among the slice's logs.
    pub(super) log: usize,
    pub(super) range: Range<u64>,
    /// Whether it numbers the rows of the slice's base file that it changes.
    pub(super) has_row_numbers: bool,
    pub(super) is_partial: bool,
    pub(super) is_delete: bool,
    pub(super) instant: String,
    /// The instants that it stands in for, if a log compaction wrote it.
    replaces: Vec<String>,
}

/// The blocks to merge. Damage to a completed commit's is an error.
pub(super) fn counted(storage: &Storage, timeline: &Timeline, slice: &FileSlice) -> Result<Vec<Counted>> {
    let mut found = Found::default();
    storage.expect(slice.files(), Extent::Footer);
    for (index, log) in slice.logs.iter().enumerate() {
        let file = Region::file(storage, slice.path(&log.name), log.size);
        if log.size == 0 {
            let reason = "it is empty".to_owned();
            found.damage.push((index, Damage { range: 0..0, instant: None, is_cut_short: true, reason }));
        }
        for entry in Scanner::new(log.size, |range| file.read(range)) {
            let noted = entry.and_then(|entry| found.note(index, entry, slice, timeline));
            noted.context(|| format!("cannot read {file}"))?;
        }
    }
    for (index, damage) in &found.damage {
        let (log, at) = (&slice.logs[*index], damage.range.start);
        let is_cancelled =
            damage.instant.as_ref().is_some_and(|instant| found.is_cancelled(instant, *index, at));
        if !is_cancelled && was_committed(damage, log, slice, timeline)? {
            return Err(Error::failed(format!(
                "{} is damaged at byte {at}, where a completed commit wrote: {}",
                storage.uri(&slice.path(&log.name)),
                damage.reason
            )));
        }
    }
    Ok(found.into_merge_order())
}

#[derive(Default)]
struct Found {
    blocks: Vec<Counted>,
    damage: Vec<(usize, Damage)>,
    /// The log and offset of the last rollback block of each instant.
    rollbacks: HashMap<String, (usize, u64)>,
}

impl Found {
    fn note(&mut self, log: usize, entry: Entry, slice: &FileSlice, timeline: &Timeline) -> Result<()> {
        let Block { kind, header, range, .. } = match entry {
            Entry::Block(block) => block,
            Entry::Damaged(damage) => {
                self.damage.push((log, damage));
                return Ok(());
            }
        };
        if kind == BlockKind::Rollback {
            self.rollbacks.insert(header.require(HeaderKey::TargetInstant)?.to_owned(), (log, range.start));
            return Ok(());
        }
        let instant = header.require(HeaderKey::Instant)?;
        if kind == BlockKind::CdcData || !timeline.is_committed(instant) {
            return Ok(());
        }
        let numbered_base =
            header.get(HeaderKey::RecordPositions).and(header.get(HeaderKey::PositionsBaseInstant));
        let has_row_numbers = slice.base.as_ref().is_some_and(|base| numbered_base == Some(&base.instant));
        let replaces = header.compacted_instants().map(str::to_owned).collect();
        self.blocks.push(Counted {
            log,
            range,
            has_row_numbers,
            is_partial: header.is_partial(),
            is_delete: kind == BlockKind::Delete,
            instant: instant.to_owned(),
            replaces,
        });
        Ok(())
    }

    fn is_cancelled(&self, instant: &str, log: usize, offset: u64) -> bool {
        self.rollbacks.get(instant).is_some_and(|rollback| *rollback > (log, offset))
    }

    /// Each instant's blocks go together, and a log compaction's stand where the last one it replaces stood.
    fn into_merge_order(mut self) -> Vec<Counted> {
        let mut blocks = std::mem::take(&mut self.blocks);
        blocks.retain(|block| !self.is_cancelled(&block.instant, block.log, block.range.start));

        let (mut places, mut replaced) = (HashMap::new(), HashSet::new());
        for (place, block) in blocks.iter().enumerate() {
            let inherited = block.replaces.iter().filter_map(|instant| places.get(instant)).max().copied();
            places.entry(block.instant.clone()).or_insert(inherited.unwrap_or(place));
            replaced.extend(block.replaces.iter().filter(|instant| **instant != block.instant).cloned());
        }
        blocks.retain(|block| !replaced.contains(&block.instant));
        blocks.sort_by_key(|block| places[&block.instant]);
        blocks
    }
}

/// Whether a completed commit wrote the damaged bytes, rather than a writer or a task that died.
fn was_committed(damage: &Damage, log: &LogFile, slice: &FileSlice, timeline: &Timeline) -> Result<bool> {
    let writer = match timeline.layout() {
        Layout::V1 => damage.instant.as_deref(),
        Layout::V2 => Some(log.instant.as_str()),
    };
    let path = slice.path(&log.name);
    let suspects =
        timeline.completed_writes().filter(|entry| writer.is_none_or(|writer| entry.time == writer));
    for entry in suspects {
        let commit = timeline.read::<CommitMetadata>(entry)?;
        let mut written = commit.write_stats().filter(|stat| stat.path == path).map(|stat| {
            let start = stat.log_offset.unwrap_or(0).max(0).cast_unsigned();
            start..start + stat.total_write_bytes.max(0).cast_unsigned()
        });
        if written
            .any(|bytes| damage.range.start < bytes.end && bytes.start <= damage.range.end.saturating_sub(1))
        {
            return Ok(true);
        }
    }
    // An archived commit no longer says what it wrote. Only a file that ends inside a header is passed over.
    let is_archived = |instant| timeline.find(instant).is_none() && timeline.is_committed(instant);
    Ok(match writer {
        Some(writer) => is_archived(writer) && log.size > 0,
        None => is_archived(&log.instant) && !damage.is_cut_short,
    })
}
