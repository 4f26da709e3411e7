//! Reading the metadata table: base files, then the log blocks that count, merged by key.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroUsize;
use std::ops::Range;

use bytes::Bytes;
use hoodoo_format::hfile;
use hoodoo_format::log::{self, Block, BlockKind, HeaderKey};
use hoodoo_format::metadata::{Location, RECORD_INDEX, Record, Shape, keys};

use super::standing::standing_blocks;
use super::{Group, MetadataTable, record_index};
use crate::error::{Context, Error, Result};
use crate::timeline::Timeline;
use crate::view::FileSlice;

/// A block up to this size is fetched whole; a larger one is read through its index.
const WHOLE_READ_BYTES: u64 = 1 << 20;

/// Takes each put, or with `None` each delete, oldest first.
type Visit<'a> = &'a mut dyn FnMut(&str, Option<Record>) -> Result<()>;

/// Reads records as the table stood at one timeline.
pub struct Reader<'a> {
    metadata: &'a MetadataTable,
    table_timeline: &'a Timeline,
    /// Every block repeats its schema, and few differ.
    shapes: HashMap<String, Shape>,
}

impl MetadataTable {
    /// A reader that leaves out the records of instants still pending on `table_timeline`.
    pub fn reader<'a>(&'a self, table_timeline: &'a Timeline) -> Reader<'a> {
        Reader { metadata: self, table_timeline, shapes: HashMap::new() }
    }
}

impl Reader<'_> {
    /// Every record of an index, by key.
    pub fn all(&mut self, index: &str) -> Result<BTreeMap<String, Record>> {
        let mut records = BTreeMap::new();
        for slice in self.metadata.groups(index)?.iter().filter_map(|group| group.slice.as_ref()) {
            self.changes(slice, None, &mut |key, change| apply(&mut records, key, change))?;
        }
        Ok(records)
    }

    /// The records of an index under these keys, each looked for in the file group where Java would look.
    pub fn get(&mut self, index: &str, keys: &[String]) -> Result<BTreeMap<String, Record>> {
        self.get_in(&self.metadata.groups(index)?, keys)
    }

    pub(super) fn get_in(&mut self, groups: &[Group], keys: &[String]) -> Result<BTreeMap<String, Record>> {
        let mut records = BTreeMap::new();
        let Some(count) = NonZeroUsize::new(groups.len()) else { return Ok(records) };
        let mut keys_by_group = vec![Vec::new(); groups.len()];
        keys.iter().for_each(|key| keys_by_group[keys::file_group(key, count)].push(key.as_str()));
        for (group, mut keys) in groups.iter().zip(keys_by_group) {
            let Some(slice) = group.slice.as_ref().filter(|_| !keys.is_empty()) else { continue };
            keys.sort_unstable();
            self.changes(slice, Some(&keys), &mut |key, change| apply(&mut records, key, change))?;
        }
        Ok(records)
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
        &mut self,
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
    fn changes(&mut self, slice: &FileSlice, wanted: Option<&[&str]>, visit: Visit) -> Result<()> {
        let metadata = self.metadata;
        let damaged = |path: &str| format!("cannot read {}", metadata.storage.uri(path));
        if let Some(base) = &slice.base {
            let path = slice.path(&base.name);
            self.hfile(&path, 0..base.size, None, wanted, visit).context(|| damaged(&path))?;
        }
        for standing in standing_blocks(&metadata.storage, slice)? {
            // A block too torn to name its instant is put down to a writer that has not finished.
            let counts = match standing.instant() {
                Some(instant) => self.counts(instant),
                None => metadata.timeline().pending().next().is_none(),
            };
            if counts {
                let path = slice.path(&standing.log.name);
                let read = standing.block().and_then(|block| self.log_block(&path, block, wanted, visit));
                read.context(|| damaged(&path))?;
            }
        }
        Ok(())
    }

    /// The rule of Java's `HoodieTableMetadataUtil.getValidInstantTimestamps`.
    fn counts(&self, instant: &str) -> bool {
        let own = self.metadata.timeline();
        let entry = self.table_timeline.find(instant).or_else(|| own.find(instant));
        own.is_committed(instant) && entry.is_some_and(|entry| entry.is_completed())
    }

    /// A log compaction's block is merged like any other: repeating records changes nothing but counts.
    fn log_block(&mut self, path: &str, block: &Block, wanted: Option<&[&str]>, visit: Visit) -> Result<()> {
        match block.kind {
            BlockKind::HFileData => {
                self.hfile(path, block.content.clone(), block.header.get(HeaderKey::Schema), wanted, visit)
            }
            BlockKind::Delete => {
                let content = self.metadata.storage.get_range(path, block.content.clone())?;
                let deletes = log::decode_deletes(&content)?;
                deletes
                    .iter()
                    .filter(|delete| is_wanted(wanted, delete.key))
                    .try_for_each(|delete| visit(delete.key, None))
            }
            other => Err(Error::unsupported(format!("a metadata log holds a block of type {other:?}"))),
        }
    }

    fn hfile(
        &mut self,
        path: &str,
        place: Range<u64>,
        schema_json: Option<&str>,
        wanted: Option<&[&str]>,
        visit: Visit,
    ) -> Result<()> {
        let (storage, len) = (&self.metadata.storage, place.end - place.start);
        let whole = (len <= WHOLE_READ_BYTES).then(|| storage.get_range(path, place.clone())).transpose()?;
        let mut file = hfile::Reader::open(len, |range: Range<u64>| -> Result<Bytes> {
            match &whole {
                Some(whole) => Ok(whole.slice(range.start as usize..range.end as usize)),
                None => storage.get_range(path, place.start + range.start..place.start + range.end),
            }
        })?;
        let mut blocks: Vec<_> = match wanted {
            Some(keys) => keys.iter().filter_map(|key| file.block_of(key)).collect(),
            None => (0..file.block_count()).collect(),
        };
        blocks.dedup();
        if blocks.is_empty() {
            return Ok(());
        }
        let shape = self.shape(schema_json.map_or_else(|| file.schema_json(), Ok)?)?;
        for number in blocks {
            for cell in file.block(number)?.cells() {
                let (key, value) = cell?;
                if is_wanted(wanted, key) {
                    visit(key, Some(Record::decode(value, shape)?))?;
                }
            }
        }
        Ok(())
    }

    fn shape(&mut self, schema_json: &str) -> Result<Shape> {
        if let Some(shape) = self.shapes.get(schema_json) {
            return Ok(*shape);
        }
        let shape = Shape::parse(schema_json)?;
        self.shapes.insert(schema_json.to_owned(), shape);
        Ok(shape)
    }
}

fn is_wanted(wanted: Option<&[&str]>, key: &str) -> bool {
    wanted.is_none_or(|keys| keys.binary_search(&key).is_ok())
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
