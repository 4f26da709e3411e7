//! The indexes that have an entry for every row: the record index and secondary indexes.
//!
//! Their changes come from reading a slice before and after a commit, so they follow the table's merge rules
//! without knowing them.

use arrow::array::{Array, AsArray, RecordBatch, StringArray, StringBuilder};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use hoodoo_format::metadata::{Location, RECORD_INDEX, Record, SECONDARY_INDEX_PREFIX, keys};
use twox_hash::XxHash3_64;

use super::batch::Route;
use super::draft::Draft;
use super::indexes::definitions;
use super::{MetadataTable, Room, has, record_index};
use crate::error::{Error, Result};
use crate::schema::{RECORD_KEY, TableSchema};
use crate::slice::SliceReader;
use crate::table::Table;
use crate::timeline::Timeline;
use crate::view::FileSlice;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum RowIndex {
    Record,
    Secondary { name: String, column: usize, version_2: bool },
}

impl RowIndex {
    pub(super) fn record(table: &Table) -> Option<Self> {
        has(table, RECORD_INDEX).then_some(Self::Record)
    }

    /// Refuses a secondary index whose keys would not be spelled as Java spells them.
    pub(super) fn all(table: &Table, schema: &TableSchema) -> Result<Vec<Self>> {
        let mut indexes = Vec::from_iter(Self::record(table));
        let names = table.config().metadata_partitions();
        for name in names.into_iter().filter(|name| name.starts_with(SECONDARY_INDEX_PREFIX)) {
            let (definitions, fields) = (definitions(table)?, schema.file_schema());
            let known = definitions.get(name).and_then(|definition| {
                let [column] = definition.columns() else { return None };
                let (column, field) = fields.column_with_name(column)?;
                let version = ["V1", "V2"].iter().position(|known| *known == definition.version())?;
                let is_plain =
                    matches!(field.data_type(), DataType::Utf8 | DataType::Int32 | DataType::Int64);
                (is_plain || (version == 1 && field.data_type() == &DataType::Date32))
                    .then(|| Self::Secondary { name: name.to_owned(), column, version_2: version == 1 })
            });
            indexes.push(known.filter(|_| table.config().populates_meta_fields()).ok_or_else(|| {
                Error::unsupported(format!(
                    "Hoodoo cannot update {name}: it keeps secondary indexes only on one top-level string, int or \
                     long column, or in version 2 a date, of a table with meta fields"
                ))
            })?);
        }
        Ok(indexes)
    }

    pub(super) fn name(&self) -> &str {
        match self {
            Self::Record => RECORD_INDEX,
            Self::Secondary { name, .. } => name,
        }
    }

    pub(super) fn route(
        &self,
        draft: &mut Draft,
        metadata: &MetadataTable,
        partition: &str,
    ) -> Result<Route> {
        let Self::Secondary { name, version_2, .. } = self else {
            return draft.route_keys(metadata, partition);
        };
        let mut route = draft.route(metadata, name)?;
        route.by_value = *version_2;
        Ok(route)
    }

    fn columns(&self) -> Vec<usize> {
        match self {
            Self::Secondary { column, .. } if *column != RECORD_KEY => vec![RECORD_KEY, *column],
            _ => vec![RECORD_KEY],
        }
    }

    /// The keys of the rows' entries. `rows` has [`Self::columns`].
    fn entries(&self, rows: &RecordBatch) -> Result<StringArray> {
        let record_keys = rows.column(0).as_string::<i32>();
        let Self::Secondary { version_2, .. } = *self else { return Ok(record_keys.clone()) };
        let values = rows.column(rows.num_columns() - 1);
        // A date is spelled as its day number.
        let values =
            if values.data_type() == &DataType::Date32 { &cast(values, &DataType::Int32)? } else { values };
        let values = cast(values, &DataType::Utf8)?;
        let (mut entries, mut entry) = (StringBuilder::new(), String::new());
        for (record_key, value) in record_keys.iter().zip(values.as_string::<i32>()) {
            if let Some(record_key) = record_key.filter(|_| version_2 || value.is_some()) {
                entry.clear();
                keys::secondary(&mut entry, value, record_key, version_2);
                entries.append_value(&entry);
            }
        }
        Ok(entries.finish())
    }
}

/// Adds the changes of file groups to a draft.
pub(super) struct Differ<'a> {
    metadata: &'a MetadataTable,
    reader: SliceReader,
    memory_bytes: u64,
}

/// One of the parts, by hash, in which a slice's entries are compared.
#[derive(Clone, Copy)]
struct Share {
    number: u64,
    of: u64,
}

impl<'a> Differ<'a> {
    /// `timeline` counts the commit's own log blocks.
    pub(super) fn new(
        metadata: &'a MetadataTable,
        table: &Table,
        timeline: &Timeline,
        schema: &TableSchema,
        room: Room,
    ) -> Self {
        let reader =
            SliceReader::new(table, timeline, schema.clone()).with_spill_dir(Some(room.spill_dir.to_owned()));
        Self { metadata, reader, memory_bytes: room.memory_bytes / 6 }
    }

    /// Puts the entries that only `after` has, as of `instant`, and deletes those that only `before` has.
    pub(super) fn add(
        &self,
        draft: &mut Draft,
        index: &RowIndex,
        before: Option<&FileSlice>,
        after: Option<&FileSlice>,
        instant: &str,
    ) -> Result<()> {
        let Some(FileSlice { partition, file_id, .. }) = after.or(before) else { return Ok(()) };
        let route = index.route(draft, self.metadata, partition)?;
        let record = match index {
            RowIndex::Secondary { .. } => Record::SecondaryKey { deleted: false },
            RowIndex::Record => {
                let epoch_millis = record_index::epoch_millis(instant)?;
                Record::Location(Location {
                    partition: partition.clone(),
                    file_id: file_id.clone(),
                    epoch_millis,
                })
            }
        };
        let batch = &mut draft.batch;
        let (Some(before), Some(after)) = (before, after) else {
            self.scan(index, before, |entries| batch.delete_all(route, entries.iter().flatten()))?;
            return self
                .scan(index, after, |entries| batch.put_all(route, entries.iter().flatten(), &record));
        };

        let mut share = Share { number: 0, of: 1 };
        while share.number < share.of {
            let (old, rows) = self.hashes(index, before, share)?;
            let needed = (rows * size_of::<u128>() as u64 * 3).div_ceil(self.memory_bytes.max(1));
            if needed > share.of {
                share.of = needed;
                continue;
            }
            let mut kept = vec![false; old.len()];
            self.scan(index, Some(after), |entries| {
                let is_new = |entry: &&str| {
                    share
                        .hash(entry)
                        .is_some_and(|hash| old.binary_search(&hash).map(|at| kept[at] = true).is_err())
                };
                batch.put_all(route, entries.iter().flatten().filter(is_new), &record)
            })?;
            let is_gone = |entry: &&str| {
                share.hash(entry).is_some_and(|hash| old.binary_search(&hash).is_ok_and(|at| !kept[at]))
            };
            let with_losses = Some(before).filter(|_| kept.contains(&false));
            self.scan(index, with_losses, |entries| {
                batch.delete_all(route, entries.iter().flatten().filter(is_gone))
            })?;
            share.number += 1;
        }
        Ok(())
    }

    /// The sorted hashes of a share of the slice's entries, and how many entries it has in all. If the share
    /// is the whole and does not fit in memory, only the count holds.
    fn hashes(&self, index: &RowIndex, slice: &FileSlice, share: Share) -> Result<(Vec<u128>, u64)> {
        let (mut hashes, mut rows) = (Vec::new(), 0);
        self.scan(index, Some(slice), |entries| {
            rows += entries.len() as u64;
            if share.of > 1 || rows * size_of::<u128>() as u64 * 3 <= self.memory_bytes {
                hashes.extend(entries.iter().flatten().filter_map(|entry| share.hash(entry)));
            }
            Ok(())
        })?;
        hashes.sort_unstable();
        hashes.dedup();
        Ok((hashes, rows))
    }

    fn scan(
        &self,
        index: &RowIndex,
        slice: Option<&FileSlice>,
        mut visit: impl FnMut(&StringArray) -> Result<()>,
    ) -> Result<()> {
        let Some(slice) = slice else { return Ok(()) };
        self.reader
            .read(slice, &index.columns(), self.memory_bytes)?
            .try_for_each(|rows| visit(&index.entries(&rows?)?))
    }
}

impl Share {
    /// `None` for an entry of another share.
    fn hash(self, entry: &str) -> Option<u128> {
        Some(hash_key(0, entry)).filter(|hash| *hash as u64 % self.of == self.number)
    }
}

/// A hash long enough that two keys never share one.
pub(crate) fn hash_key(seed: u64, key: &str) -> u128 {
    let half = |seed| u128::from(XxHash3_64::oneshot_with_seed(seed, key.as_bytes()));
    half(seed) << 64 | half(!seed)
}
