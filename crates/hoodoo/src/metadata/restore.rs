//! Taking instants that had completed out of the metadata table.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use hoodoo_format::instant::Action;
use hoodoo_format::metadata::{COLUMN_STATS, FILES, PARTITION_STATS, RECORD_INDEX, Record, keys};

use super::draft::Draft;
use super::partition_stats::{self, FileStats, Rows};
use super::row_indexes::{Differ, RowIndex};
use super::{
    IndexedColumn, KeptLog, MetadataTable, NextTime, Room, StatsIndex, check_write, has, record_index,
};
use crate::error::{Error, Result};
use crate::schema::TableSchema;
use crate::table::Table;
use crate::timeline::Timeline;
use crate::view::{FileSlice, View};

/// Refuses to undo the instants from `oldest_target` on if the metadata table could not follow.
pub fn check_undo(table: &Table, timeline: &Timeline, oldest_target: &str) -> Result<()> {
    check_write(table, &TableSchema::load(table, timeline)?)?;
    // Java merges logs by requested time, so the plan's record index entries would lose to the restore's.
    let mut older = timeline.pending().filter(|entry| entry.time.as_str() < oldest_target);
    match older.find(|entry| entry.action == Action::Clustering && has(table, RECORD_INDEX)) {
        Some(plan) => Err(Error::conflict(format!("finish or cancel the clustering {} first", plan.time))),
        None => Ok(()),
    }
}

/// Takes the instants `undone` out of the metadata table, for the table's restore or rollback at `time`.
/// In layout 1 that leaves and adds `logs`, which must be listed.
///
/// Call it under the table's lock, once their data files and completed files are gone, and before their other
/// timeline files go. It may be repeated.
pub fn restore(
    table: &Table,
    undone: &[String],
    time: &str,
    logs: &[KeptLog],
    memory_bytes: u64,
    spill_dir: &Path,
    next_time: NextTime,
) -> Result<()> {
    let Some(mut metadata) = MetadataTable::open(table)? else { return Ok(()) };
    let timeline = table.timeline()?;
    metadata.recover(&timeline, next_time)?;
    let mut all_undone = true;
    for target in undone {
        if metadata.is_in_logs(target) {
            metadata.undo(target, None, next_time)?;
        } else {
            all_undone = false;
        }
    }
    metadata.undo(time, None, next_time)?;

    let room = Room { memory_bytes, spill_dir };
    let mut draft = Draft::new(&metadata, time, room);
    let kept = logs.iter().map(|(partition, name, size)| (partition.as_str(), name.as_str(), *size));
    if all_undone {
        draft.list(&metadata, kept)?;
    } else {
        let restored = Restored {
            metadata: &metadata,
            table,
            timeline: &timeline,
            schema: TableSchema::load(table, &timeline)?,
        };
        let columns =
            StatsIndex::load(table, &restored.schema)?.map(|index| index.columns).unwrap_or_default();
        let slices = View::new(table.storage(), &timeline)?.all_latest_slices()?;
        let gone = restored.files_gone()?;
        draft.list(
            &metadata,
            kept.chain(gone.iter().map(|(partition, name)| (partition.as_str(), name.as_str(), None))),
        )?;
        gone.iter()
            .try_for_each(|(partition, name)| draft.forget(&metadata, table, &columns, partition, name))?;
        restored.recompute_partition_stats(&mut draft, &columns, &slices)?;
        restored.index_rows_anew(&mut draft, &slices, room)?;
    }
    metadata.commit(draft, next_time)
}

/// A table whose undone instants are partly inside the metadata table's base files. They cannot be rolled
/// back there, so one more delta commit corrects them.
struct Restored<'a> {
    metadata: &'a MetadataTable,
    table: &'a Table,
    timeline: &'a Timeline,
    schema: TableSchema,
}

impl Restored<'_> {
    fn files_gone(&self) -> Result<Vec<(String, String)>> {
        let mut gone = Vec::new();
        for (key, record) in self.metadata.reader(self.timeline).all(FILES)? {
            let Record::Files(listing) = record else { continue };
            let partition = if key == keys::partition_name("") { "" } else { &key };
            let stored: HashSet<_> =
                self.table.storage().list(partition)?.files.into_iter().map(|file| file.name).collect();
            let absent = listing.into_iter().filter(|(name, size)| size.is_some() && !stored.contains(name));
            gone.extend(absent.map(|(name, _)| (partition.to_owned(), name)));
        }
        Ok(gone)
    }

    /// Later writes may have narrowed them, or changed their type.
    fn recompute_partition_stats(
        &self,
        draft: &mut Draft,
        columns: &[IndexedColumn],
        slices: &[FileSlice],
    ) -> Result<()> {
        const FILES_PER_READ: usize = 2000;
        if !has(self.table, PARTITION_STATS) {
            return Ok(());
        }
        let files =
            slices.iter().flat_map(|slice| slice.file_names().map(|name| (slice.partition.as_str(), name)));
        let files: Vec<_> = files.collect();
        let mut emptied: BTreeSet<_> = files.iter().map(|(partition, _)| *partition).collect();
        let (reader, mut sums) = (self.metadata.reader(self.timeline), Vec::new());
        for files in files.chunks(FILES_PER_READ) {
            let keys_of = |&(partition, name)| {
                columns.iter().map(move |column| keys::column_stats(&column.path, partition, name))
            };
            let mut stored = reader.get(COLUMN_STATS, &files.iter().flat_map(keys_of).collect::<Vec<_>>())?;
            let mut found = Vec::new();
            for file @ &(partition, _) in files {
                let records: Vec<_> = keys_of(file)
                    .map(|key| stored.remove(&key).and_then(Record::without_tombstones))
                    .collect();
                if records.iter().all(Option::is_none) {
                    // Nothing is known of this file, so the partition's bounds may only grow.
                    emptied.remove(partition);
                    continue;
                }
                found.extend(columns.iter().zip(records).map(|(column, record)| match record {
                    Some(Record::ColumnStats(stats)) => {
                        FileStats { partition, column, stats: column.promote(stats) }
                    }
                    _ => FileStats { partition, column, stats: column.nulls(1) },
                }));
            }
            sums.extend(partition_stats::by_partition(&found)?.into_values());
        }
        partition_stats::update(draft, self.metadata, self.timeline, columns, &sums, &Rows::New { emptied })
    }

    /// Deletes every entry and puts those of the current rows, which win.
    fn index_rows_anew(&self, draft: &mut Draft, slices: &[FileSlice], room: Room) -> Result<()> {
        let reader = self.metadata.reader(self.timeline);
        let differ = Differ::new(self.metadata, self.table, self.timeline, &self.schema, room);
        for index in RowIndex::all(self.table, &self.schema)? {
            let groups = draft.groups(self.metadata, index.name())?.to_vec();
            for (prefix, groups) in record_index::by_prefix(&groups) {
                let route = match index {
                    RowIndex::Record => draft.route_to(self.metadata, RECORD_INDEX, prefix)?,
                    RowIndex::Secondary { .. } => index.route(draft, self.metadata, "")?,
                };
                for slice in groups.iter().filter_map(|group| group.slice.as_ref()) {
                    reader.changes(slice, None, &mut |key, _| draft.batch.delete_all(route, [key]))?;
                }
            }
            slices
                .iter()
                .try_for_each(|slice| differ.add(draft, &index, None, Some(slice), &slice.base_instant))?;
        }
        Ok(())
    }
}
