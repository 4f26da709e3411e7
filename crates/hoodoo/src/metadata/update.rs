//! What a rewrite of files adds to each index.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use hoodoo_format::metadata::{
    BLOOM_FILTERS, Bloom, COLUMN_STATS, FILES, Listing, PARTITION_STATS, RECORD_INDEX, Record, Stats, keys,
};

use super::batch::{Batch, Route};
use super::record_index::{self, Routes};
use super::{Group, IndexedColumn, MetadataTable, NextTime, StatsIndex, base_file, indexes};
use crate::datafile::DataFile;
use crate::error::{Context, Error, Result};
use crate::schema::TableSchema;
use crate::storage::join;
use crate::table::Table;
use crate::timeline::Timeline;

/// The metadata table's part in committing base files that hold rows which the table already has.
///
/// The files that they replace stay listed: time travel reads them, and the cleaner must find them.
pub struct Update<'a> {
    instant: &'a str,
    schema: &'a TableSchema,
    files: &'a [DataFile],
    memory_bytes: u64,
    spill_dir: &'a Path,
    /// The record index's records, made before the lock was taken.
    staged: Option<(Batch, Routes)>,
}

/// A delta commit being put together under the lock.
struct Draft<'a> {
    metadata: &'a MetadataTable,
    batch: Batch,
    groups: Vec<Group>,
}

impl Draft<'_> {
    fn open(&mut self, index: &str) -> Result<(Route, Vec<Group>)> {
        let groups = self.metadata.groups(index)?;
        self.groups.extend_from_slice(&groups);
        Ok((self.batch.route(index, &groups)?, groups))
    }
}

impl<'a> Update<'a> {
    /// Does the slow part, which is to read every key if there is a record index. It needs no lock and
    /// writes nothing to the table.
    pub fn prepare(
        table: &Table,
        instant: &'a str,
        schema: &'a TableSchema,
        files: &'a [DataFile],
        memory_bytes: u64,
        spill_dir: &'a Path,
    ) -> Result<Self> {
        let mut update = Self { instant, schema, files, memory_bytes, spill_dir, staged: None };
        if has(table, RECORD_INDEX)
            && let Some(metadata) = MetadataTable::open(table)?
        {
            update.staged = Some(update.index_keys(table, &metadata, &metadata.groups(RECORD_INDEX)?)?);
        }
        Ok(update)
    }

    /// Commits to the metadata table, if one is live, undoing any earlier attempt of the instant first.
    ///
    /// Call it under the table's lock, with properties and timeline read under that lock, and complete the
    /// table's own instant before letting go.
    pub fn commit(mut self, table: &Table, timeline: &Timeline, next_time: NextTime) -> Result<()> {
        let Some(mut metadata) = MetadataTable::open(table)? else { return Ok(()) };
        indexes::check_kinds(table)?;
        let stats_index = StatsIndex::load(table, self.schema)?;
        if metadata.undo(self.instant, None, next_time)? {
            metadata =
                MetadataTable::open(table)?.ok_or_else(|| Error::conflict("the metadata table is gone"))?;
        }

        let mut draft = self.draft_with_keys(table, &metadata)?;
        self.list_files(&mut draft)?;
        if let Some(index) = stats_index {
            let stats = self.stats(&index.columns)?;
            if has(table, PARTITION_STATS) {
                self.widen_partition_stats(&mut draft, timeline, &stats)?;
            }
            if has(table, COLUMN_STATS) {
                put_column_stats(&mut draft, stats)?;
            }
        }
        if has(table, BLOOM_FILTERS) {
            self.copy_bloom_filters(&mut draft, table)?;
        }
        metadata.commit(self.instant, draft.batch, &draft.groups, next_time)
    }

    fn empty_batch(&self, metadata: &MetadataTable) -> Batch {
        Batch::new(self.instant, metadata.shape, self.memory_bytes, self.spill_dir)
    }

    fn index_keys(
        &self,
        table: &Table,
        metadata: &MetadataTable,
        groups: &[Group],
    ) -> Result<(Batch, Routes)> {
        let mut batch = self.empty_batch(metadata);
        let routes = record_index::put_keys(&mut batch, groups, table.storage(), self.instant, self.files)?;
        batch.seal()?;
        Ok((batch, routes))
    }

    /// Starts from the staged records, unless the record index was dropped, built or rebuilt meanwhile.
    fn draft_with_keys<'m>(&mut self, table: &Table, metadata: &'m MetadataTable) -> Result<Draft<'m>> {
        if !has(table, RECORD_INDEX) {
            return Ok(Draft { metadata, batch: self.empty_batch(metadata), groups: Vec::new() });
        }
        let groups = metadata.groups(RECORD_INDEX)?;
        let by_prefix = record_index::by_prefix(&groups);
        let still_holds = |(batch, routes): &(Batch, Routes)| {
            let leads_right = |(prefix, route): (&String, &Route)| {
                by_prefix.get(prefix.as_str()).is_some_and(|groups| batch.leads_to(*route, groups))
            };
            batch.shape() == metadata.shape && routes.iter().all(leads_right)
        };
        let (batch, _) = match self.staged.take().filter(still_holds) {
            Some(staged) => staged,
            None => self.index_keys(table, metadata, &groups)?,
        };
        Ok(Draft { metadata, batch, groups })
    }

    fn list_files(&self, draft: &mut Draft) -> Result<()> {
        let (route, _) = draft.open(FILES)?;
        let mut listings = BTreeMap::<&str, Listing>::new();
        for file in self.files {
            listings
                .entry(keys::partition_name(&file.partition))
                .or_default()
                .insert(file.name.clone(), Some(file.size));
        }
        let partitions = listings.keys().map(|name| ((*name).to_owned(), Some(0))).collect();
        draft.batch.put(route, keys::ALL_PARTITIONS, &Record::Partitions(partitions))?;
        listings
            .into_iter()
            .try_for_each(|(name, listing)| draft.batch.put(route, name, &Record::Files(listing)))
    }

    /// Spark takes a column that a file has no record for to be all null, so none may be left out.
    fn stats<'c>(&self, columns: &'c [IndexedColumn]) -> Result<Vec<FileStats<'a, 'c>>> {
        let mut all = Vec::new();
        for file in self.files {
            let measured: HashMap<_, _> = file.columns.iter().map(|column| (&column.path, column)).collect();
            for column in columns {
                let missing =
                    || Error::failed(format!("{} has no statistics for {}", file.name, column.path));
                let stats = column.stats(&file.name, measured.get(&column.path).ok_or_else(missing)?)?;
                all.extend(stats.map(|stats| FileStats { partition: &file.partition, column, stats }));
            }
        }
        Ok(all)
    }

    /// A rewrite gives a partition no new rows, so its statistics prune as rightly as before. They are only
    /// widened where the new files show them to be too narrow, as after a column was added or promoted.
    fn widen_partition_stats(
        &self,
        draft: &mut Draft,
        timeline: &Timeline,
        stats: &[FileStats],
    ) -> Result<()> {
        // Java merges logs by requested time: our record would hide that of an older write which ends later.
        if timeline.pending().any(|entry| entry.action.writes_data() && entry.time.as_str() < self.instant) {
            return Ok(());
        }
        let (route, groups) = draft.open(PARTITION_STATS)?;
        let keys: Vec<_> =
            stats.iter().map(|new| keys::partition_stats(&new.column.path, new.partition)).collect();
        let mut stored = draft.metadata.reader(timeline).get_in(&groups, &keys)?;
        for (key, new) in keys.iter().zip(stats) {
            // With no record, the partition's other files are unknown, and ours alone would exclude their rows.
            let Some(Record::PartitionStats(known)) = stored.get_mut(key) else { continue };
            if known.deleted || known.covers(&new.stats) == Some(true) {
                continue;
            }
            let Some(wider) = new.column.promote(known.clone()).plus(&new.stats) else { continue };
            // Tight, because Java fails to merge two records whose bounds differ in type.
            *known = Stats { tight: true, ..wider };
            draft.batch.put(route, key, &Record::PartitionStats(known.clone()))?;
        }
        Ok(())
    }

    fn copy_bloom_filters(&self, draft: &mut Draft, table: &Table) -> Result<()> {
        let (route, _) = draft.open(BLOOM_FILTERS)?;
        for file in self.files {
            let path = join(&file.partition, &file.name);
            let opened = base_file::open(table.storage(), &path, file.size)
                .context(|| format!("cannot read the bloom filter of {}", table.storage().uri(&path)))?;
            // Without meta fields there are no keys, and no filter.
            let Some((type_code, text)) = base_file::bloom_filter(opened.metadata()) else { continue };
            let bloom = Bloom {
                type_code: type_code.to_owned(),
                instant: self.instant.to_owned(),
                text: text.into(),
                deleted: false,
            };
            draft.batch.put(
                route,
                &keys::bloom_filter(&file.partition, &file.name),
                &Record::BloomFilter(bloom),
            )?;
        }
        Ok(())
    }
}

/// One column of one new file.
struct FileStats<'f, 'c> {
    partition: &'f str,
    column: &'c IndexedColumn,
    stats: Stats,
}

fn put_column_stats(draft: &mut Draft, stats: Vec<FileStats>) -> Result<()> {
    let (route, _) = draft.open(COLUMN_STATS)?;
    stats.into_iter().try_for_each(|FileStats { partition, stats, .. }| {
        let key = keys::column_stats(&stats.column, partition, &stats.owner);
        draft.batch.put(route, &key, &Record::ColumnStats(stats))
    })
}

fn has(table: &Table, index: &str) -> bool {
    table.config().metadata_partitions().contains(&index)
}
