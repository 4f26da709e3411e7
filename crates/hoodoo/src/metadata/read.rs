//! Reading the metadata table: base files, then the log blocks that count, merged by key.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use hoodoo_format::hfile;
use hoodoo_format::log::{self, BlockKind, HeaderKey};
use hoodoo_format::metadata::{Location, RECORD_INDEX, Record, Shape, keys};
use rayon::prelude::*;

use super::standing::standing_blocks;
use super::{Group, MetadataTable, record_index};
use crate::error::{Context, Error, Result};
use crate::storage::region::Region;
use crate::timeline::Timeline;
use crate::view::FileSlice;

/// A block up to this size is fetched whole; a larger one is read through its index.
const WHOLE_READ_BYTES: usize = 256 << 10;

/// Takes each put, or with `None` each delete, oldest first.
type Visit<'a> = &'a mut dyn FnMut(&str, Option<Record>) -> Result<()>;

pub(super) type HFile = hfile::Reader<Box<dyn FnMut(Range<u64>) -> Result<Bytes>>>;

/// A base file, or a log block that counts.
pub(super) enum Part {
    /// The shape is unknown for a base file until it is opened.
    Records(Region, Option<Shape>),
    Deletes(Region),
}

/// Reads records as the table stood at one timeline.
pub struct Reader<'a> {
    metadata: &'a MetadataTable,
    table_timeline: &'a Timeline,
    /// Every block repeats its schema, and few differ.
    shapes: Mutex<HashMap<String, Shape>>,
}

impl MetadataTable {
    /// A reader that leaves out the records of instants still pending on `table_timeline`.
    pub fn reader<'a>(&'a self, table_timeline: &'a Timeline) -> Reader<'a> {
        Reader { metadata: self, table_timeline, shapes: Mutex::default() }
    }
}

impl Reader<'_> {
    /// Every record of an index, by key.
    pub fn all(&self, index: &str) -> Result<BTreeMap<String, Record>> {
        let mut records = BTreeMap::new();
        for slice in self.metadata.groups(index)?.iter().filter_map(|group| group.slice.as_ref()) {
            self.changes(slice, None, &mut |key, change| apply(&mut records, key, change))?;
        }
        Ok(records)
    }

    /// The records of an index under these keys, each looked for in the file group where Java would look.
    pub fn get(&self, index: &str, keys: &[String]) -> Result<BTreeMap<String, Record>> {
        self.get_in(&self.metadata.groups(index)?, keys)
    }

    pub(super) fn get_in(
        &self,
        groups: &[Group],
        keys: &[impl AsRef<str>],
    ) -> Result<BTreeMap<String, Record>> {
        let Some(count) = NonZeroUsize::new(groups.len()) else { return Ok(BTreeMap::new()) };
        let mut keys_by_group = vec![Vec::new(); groups.len()];
        keys.iter().map(AsRef::as_ref).for_each(|key| keys_by_group[keys::file_group(key, count)].push(key));
        let found = groups.par_iter().zip(keys_by_group).map(|(group, mut keys)| {
            let mut records = BTreeMap::new();
            if let Some(slice) = group.slice.as_ref().filter(|_| !keys.is_empty()) {
                keys.sort_unstable();
                self.changes(slice, Some(&keys), &mut |key, change| apply(&mut records, key, change))?;
            }
            Ok(records)
        });
        Ok(found.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// Whether the record index keeps the keys of each partition apart.
    pub(crate) fn record_index_is_partitioned(&self) -> Result<bool> {
        Ok(record_index::is_partitioned(&self.metadata.groups(RECORD_INDEX)?))
    }

    /// Streams the record index without merging it: for each key, the last call gives its location.
    ///
    /// `visit` also gets the file id prefix of the key's groups. Keys in a group where Java would not look
    /// for them are left out.
    pub(crate) fn record_locations(
        &self,
        mut visit: impl FnMut(&str, &str, Option<Location>) -> Result<()>,
    ) -> Result<()> {
        for (prefix, groups) in record_index::by_prefix(&self.metadata.groups(RECORD_INDEX)?) {
            let Some(count) = NonZeroUsize::new(groups.len()) else { continue };
            for (position, group) in groups.iter().enumerate() {
                let Some(slice) = &group.slice else { continue };
                self.changes(slice, None, &mut |key, change| match change {
                    _ if keys::file_group(key, count) != position => Ok(()),
                    Some(Record::Location(location)) => visit(prefix, key, Some(location)),
                    _ => visit(prefix, key, None),
                })?;
            }
        }
        Ok(())
    }

    /// `wanted` is sorted; `None` wants every key.
    pub(super) fn changes(&self, slice: &FileSlice, wanted: Option<&[&str]>, visit: Visit) -> Result<()> {
        self.parts(slice)?.iter().try_for_each(|part| match part {
            Part::Records(region, shape) => {
                self.visit_records(region, *shape, wanted, visit).context(|| reading(region))
            }
            Part::Deletes(region) => {
                let is_wanted =
                    |key: &&String| wanted.is_none_or(|keys| keys.binary_search(&key.as_str()).is_ok());
                deleted_keys(region)?.iter().filter(is_wanted).try_for_each(|key| visit(key, None))
            }
        })
    }

    /// In merge order. A log compaction's block is like any other: repeating records changes only counts.
    pub(super) fn parts(&self, slice: &FileSlice) -> Result<Vec<Part>> {
        let storage = &self.metadata.storage;
        let base = slice.base.iter().map(|base| Region::file(storage, slice.path(&base.name), base.size));
        let mut parts: Vec<_> = base.map(|file| Part::Records(file, None)).collect();
        for standing in standing_blocks(storage, slice)? {
            // A block too torn to name its instant is put down to a writer that has not finished.
            let counts = match standing.instant() {
                Some(instant) => self.counts(instant),
                None => self.metadata.timeline().pending().next().is_none(),
            };
            if !counts {
                continue;
            }
            let file = Region::file(storage, slice.path(&standing.log.name), standing.log.size);
            let part = standing.block().and_then(|block| match block.kind {
                BlockKind::HFileData => {
                    let shape = self.shape(block.header.require(HeaderKey::Schema)?)?;
                    Ok(Part::Records(file.part(block.content.clone())?, Some(shape)))
                }
                BlockKind::Delete => Ok(Part::Deletes(file.part(block.content.clone())?)),
                other => Err(Error::unsupported(format!("it holds a block of type {other:?}"))),
            });
            parts.push(part.context(|| reading(&file))?);
        }
        Ok(parts)
    }

    /// The rule of Java's `HoodieTableMetadataUtil.getValidInstantTimestamps`.
    fn counts(&self, instant: &str) -> bool {
        let own = self.metadata.timeline();
        let entry = self.table_timeline.find(instant).or_else(|| own.find(instant));
        own.is_committed(instant) && entry.is_some_and(|entry| entry.is_completed())
    }

    pub(super) fn open(&self, region: &Region, shape: Option<Shape>) -> Result<(HFile, Shape)> {
        let held = region.clone().held_up_to(WHOLE_READ_BYTES)?;
        let file = HFile::open(region.size(), Box::new(move |range| held.read(range)))?;
        let shape = shape.map_or_else(|| self.shape(file.schema_json()?), Ok)?;
        Ok((file, shape))
    }

    fn visit_records(
        &self,
        region: &Region,
        shape: Option<Shape>,
        mut wanted: Option<&[&str]>,
        visit: Visit,
    ) -> Result<()> {
        let (mut file, shape) = self.open(region, shape)?;
        let mut blocks: Vec<_> = match wanted {
            Some(keys) => keys.iter().filter_map(|key| file.block_of(key)).collect(),
            None => (0..file.block_count()).collect(),
        };
        blocks.dedup();
        for number in blocks {
            let mut block = file.block(number)?;
            while let Some((key, value)) = block.next_cell()? {
                if let Some(keys) = &mut wanted {
                    *keys = &keys[keys.iter().take_while(|wanted| **wanted < key).count()..];
                }
                if wanted.is_none_or(|keys| keys.first() == Some(&key)) {
                    visit(key, Some(Record::decode(value, shape)?))?;
                }
            }
        }
        Ok(())
    }

    fn shape(&self, schema_json: &str) -> Result<Shape> {
        let mut shapes = self.shapes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(shape) = shapes.get(schema_json) {
            return Ok(*shape);
        }
        let shape = Shape::parse(schema_json)?;
        shapes.insert(schema_json.to_owned(), shape);
        Ok(shape)
    }
}

pub(super) fn deleted_keys(block: &Region) -> Result<Vec<String>> {
    let content = block.read(0..block.size())?;
    Ok(log::decode_deletes(&content)
        .context(|| reading(block))?
        .iter()
        .map(|delete| delete.key.to_owned())
        .collect())
}

pub(super) fn reading(region: &Region) -> String {
    format!("cannot read {region}")
}

fn apply(records: &mut BTreeMap<String, Record>, key: &str, change: Option<Record>) -> Result<()> {
    let merged = match (records.remove(key), change) {
        (_, None) => return Ok(()),
        (None, Some(newer)) => newer,
        (Some(older), Some(newer)) => older.merge(newer)?,
    };
    records.insert(key.to_owned(), merged);
    Ok(())
}
