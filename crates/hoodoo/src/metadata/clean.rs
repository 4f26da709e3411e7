//! What a clean of the table takes out of each index.

use std::collections::BTreeMap;

use hoodoo_format::metadata::{PARTITION_STATS, keys};

use super::draft::Draft;
use super::{MetadataTable, NextTime, Room, SMALL_JOB_BYTES, StatsIndex, has, indexes};
use crate::error::Result;
use crate::schema::TableSchema;
use crate::table::Table;

/// Records that the table's clean at `time` has deleted these files, by partition, and these partitions.
///
/// Call it under the table's lock, before the clean completes. It may be repeated.
pub fn clean(
    table: &Table,
    time: &str,
    deleted: &BTreeMap<String, Vec<String>>,
    deleted_partitions: &[String],
    next_time: NextTime,
) -> Result<()> {
    let Some(mut metadata) = MetadataTable::open(table)? else { return Ok(()) };
    indexes::check_kinds(table)?;
    let schema = TableSchema::load(table, &table.timeline()?)?;
    let columns = StatsIndex::load(table, &schema)?.map(|index| index.columns).unwrap_or_default();
    metadata.undo(time, None, next_time)?;

    let spill_dir = std::env::temp_dir();
    let mut draft =
        Draft::new(&metadata, time, Room { memory_bytes: SMALL_JOB_BYTES, spill_dir: &spill_dir });
    let files = deleted
        .iter()
        .flat_map(|(partition, names)| names.iter().map(|name| (partition.as_str(), name.as_str(), None)));
    draft.list_and_drop(&metadata, files.clone(), deleted_partitions)?;
    for (partition, name, _) in files {
        draft.forget(&metadata, table, &columns, partition, name)?;
    }
    for partition in deleted_partitions.iter().filter(|_| has(table, PARTITION_STATS)) {
        let keys: Vec<_> =
            columns.iter().map(|column| keys::partition_stats(&column.path, partition)).collect();
        let route = draft.route(&metadata, PARTITION_STATS)?;
        draft.batch.delete_all(route, keys.iter().map(String::as_str))?;
    }
    metadata.commit(draft, next_time)
}
