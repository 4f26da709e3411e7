//! Merging a slice into one base file, a block of each source at a time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hoodoo_format::hfile::{self, DataBlock};
use hoodoo_format::metadata::{Record, Shape};

use super::read::{HFile, Part, Reader, deleted_keys, reading};
use crate::error::{Context, Result};
use crate::storage::Upload;
use crate::storage::region::Region;
use crate::view::FileSlice;

/// A base file or a log block, at one of its keys.
#[expect(clippy::large_enum_variant, reason = "nearly every source is the large kind")]
enum Source {
    Records {
        region: Region,
        file: Box<HFile>,
        shape: Shape,
        is_base: bool,
        next_block: usize,
        block: DataBlock,
        value: Vec<u8>,
    },
    /// The keys still to come, last first.
    Deletes(Vec<String>),
}

impl Source {
    fn open(reader: &Reader, part: Part) -> Result<Self> {
        match part {
            Part::Records(region, known_shape) => {
                let (file, shape) = reader.open(&region, known_shape).context(|| reading(&region))?;
                let (block, value) = Default::default();
                Ok(Self::Records {
                    region,
                    file: file.into(),
                    shape,
                    is_base: known_shape.is_none(),
                    next_block: 0,
                    block,
                    value,
                })
            }
            Part::Deletes(region) => {
                let mut keys = deleted_keys(&region)?;
                keys.sort_unstable_by(|a, b| b.cmp(a));
                Ok(Self::Deletes(keys))
            }
        }
    }

    /// Moves to the next key, reusing the space of `key`.
    fn advance(&mut self, mut key: String) -> Result<Option<String>> {
        let (region, file, next_block, block, value) = match self {
            Self::Deletes(keys) => return Ok(keys.pop()),
            Self::Records { region, file, next_block, block, value, .. } => {
                (region, file, next_block, block, value)
            }
        };
        loop {
            if let Some(cell) = block.next_cell().context(|| reading(region))? {
                cell.0.clone_into(&mut key);
                cell.1.clone_into(value);
                return Ok(Some(key));
            }
            if *next_block == file.block_count() {
                return Ok(None);
            }
            *block = file.block(*next_block).context(|| reading(region))?;
            *next_block += 1;
        }
    }
}

/// Writes the records of `slice` to `out` in `shape`, and returns how many there are.
pub(super) fn write_base_file(
    reader: &Reader,
    slice: &FileSlice,
    shape: Shape,
    schema_json: &str,
    out: &mut Upload,
) -> Result<u64> {
    let mut sources = reader
        .parts(slice)?
        .into_iter()
        .map(|part| Source::open(reader, part))
        .collect::<Result<Vec<_>>>()?;
    // Of equal keys, the oldest source's comes out first.
    let mut heads = BinaryHeap::new();
    for (number, source) in sources.iter_mut().enumerate() {
        heads.extend(source.advance(String::new())?.map(|key| Reverse((key, number))));
    }

    let (mut writer, mut count) = (hfile::Writer::default(), 0);
    let (mut merged, mut current_key) = (None::<Record>, String::new());
    while let Some(Reverse((key, number))) = heads.pop() {
        let mut untouched = false;
        match &sources[number] {
            Source::Deletes(_) => merged = None,
            // Most keys are in the old base file alone, and are copied as they are.
            Source::Records { is_base: true, shape: stored, value, .. }
                if *stored == shape && heads.peek().is_none_or(|Reverse((next, _))| *next != key) =>
            {
                writer.append(key.as_bytes(), value)?;
                untouched = true;
            }
            Source::Records { shape, value, region, .. } => {
                let newer = Record::decode(value, *shape).context(|| reading(region))?;
                merged = Some(match merged.take() {
                    Some(older) => older.merge(newer)?,
                    None => newer,
                });
            }
        }
        key.clone_into(&mut current_key);
        heads.extend(sources[number].advance(key)?.map(|key| Reverse((key, number))));
        if heads.peek().is_some_and(|Reverse((next, _))| *next == current_key) {
            continue;
        }
        let survivor = merged.take().and_then(Record::without_tombstones);
        if let Some(record) = &survivor {
            writer.append(current_key.as_bytes(), &record.encode(shape))?;
        }
        count += u64::from(untouched || survivor.is_some());
        let finished = writer.take();
        if !finished.is_empty() {
            out.write(&finished)?;
        }
    }
    out.write(&writer.finish_base_file(schema_json)?)?;
    Ok(count)
}
