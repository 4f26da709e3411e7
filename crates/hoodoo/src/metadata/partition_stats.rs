//! Partition statistics, kept without reading those of the partition's other files.
//!
//! Java merges logs by requested time, and a tight record hides all before it. So new files' statistics go in
//! as records that add up in any order, and a tight one is written only where that cannot be.

use std::collections::{BTreeMap, BTreeSet};

use hoodoo_format::instant::Layout;
use hoodoo_format::metadata::{PARTITION_STATS, Record, Stats, keys};

use super::draft::Draft;
use super::{IndexedColumn, MetadataTable};
use crate::error::{Error, Result};
use crate::timeline::Timeline;

/// One column of one file.
pub(super) struct FileStats<'a> {
    pub(super) partition: &'a str,
    pub(super) column: &'a IndexedColumn,
    pub(super) stats: Stats,
}

/// What the files mean for their partitions.
pub(super) enum Rows<'a> {
    /// The partitions hold the same rows as before, so their statistics prune as rightly as before.
    Same,
    /// They bring rows. In the partitions `emptied` they are all that there is.
    New { emptied: BTreeSet<&'a str> },
}

/// Whether a record under the draft's own time would be merged before one that is there already, or that a pending
/// write may yet bring.
pub(super) fn is_overtaken(draft: &mut Draft, metadata: &MetadataTable, timeline: &Timeline) -> Result<bool> {
    let instant = draft.instant.clone();
    let is_followed = timeline.pending().any(|entry| entry.action.writes_data() && entry.time > instant);
    let mut times =
        draft.groups(metadata, PARTITION_STATS)?.iter().flat_map(|group| group.log_versions.keys());
    Ok(metadata.timeline().layout() == Layout::V2 && (is_followed || times.any(|time| *time > instant)))
}

pub(super) fn update(
    draft: &mut Draft,
    metadata: &MetadataTable,
    timeline: &Timeline,
    columns: &[IndexedColumn],
    files: &[FileStats],
    rows: &Rows,
) -> Result<()> {
    let route = draft.route(metadata, PARTITION_STATS)?;
    let sums = by_partition(files)?;
    let wanted: Vec<_> = sums.keys().collect();
    let mut stored = metadata.reader(timeline).get_in(draft.groups(metadata, PARTITION_STATS)?, &wanted)?;
    if let Rows::New { emptied } = rows {
        // A put in the same commit wins over these deletes, and starts afresh.
        let gone = emptied.iter().flat_map(|partition| {
            columns.iter().map(|column| keys::partition_stats(&column.path, partition))
        });
        for key in gone {
            stored.remove(&key);
            draft.batch.delete_all(route, [key.as_str()])?;
        }
    }
    let known = |key: &str| match stored.get(key) {
        Some(Record::PartitionStats(stats)) if !stats.deleted => Some(stats),
        _ => None,
    };
    let with_rows: BTreeSet<_> =
        sums.iter().filter(|(key, _)| known(key).is_some()).map(|(_, sum)| sum.partition).collect();

    for (key, FileStats { partition, column, stats }) in &sums {
        let record = match (known(key), rows) {
            // The partition's other files are unknown, and ours alone would exclude their rows.
            (None, Rows::Same) => continue,
            (None, Rows::New { .. }) => {
                // The column is new, so the partition's older rows are null in it.
                let older_rows = i64::from(with_rows.contains(partition));
                Stats { values: stats.values + older_rows, nulls: stats.nulls + older_rows, ..stats.clone() }
            }
            // Even for the same rows: a Java write that began earlier may yet store, under its earlier time, a tight
            // record that leaves these files out.
            (Some(known), _) if java_can_add(known, stats) => stats.clone(),
            (Some(known), Rows::Same) if known.covers(stats) == Some(true) => continue,
            (Some(known), _) => match (column.promote(known.clone()).plus(stats), rows) {
                (Some(sum), _) => Stats { tight: true, ..sum },
                (None, Rows::Same) => continue,
                (None, Rows::New { .. }) => return Err(mixed_types(column, partition)),
            },
        };
        draft.batch.put(route, key, &Record::PartitionStats(record))?;
    }
    Ok(())
}

/// Java fails on bounds that differ in type, and orders binary ones wrongly.
fn java_can_add(known: &Stats, new: &Stats) -> bool {
    known.value_type == new.value_type && known.plus(new).is_some_and(|sum| !sum.is_binary())
}

/// Each partition's sum for each column, by its key.
pub(super) fn by_partition<'a>(files: &[FileStats<'a>]) -> Result<BTreeMap<String, FileStats<'a>>> {
    let mut sums = BTreeMap::<String, FileStats>::new();
    for FileStats { partition, column, stats } in files {
        let key = keys::partition_stats(&column.path, partition);
        let stats = match sums.get(&key) {
            Some(sum) => sum.stats.plus(stats).ok_or_else(|| mixed_types(column, partition))?,
            None => Stats { owner: keys::partition_name(partition).to_owned(), ..stats.clone() },
        };
        sums.insert(key, FileStats { partition, column, stats });
    }
    Ok(sums)
}

fn mixed_types(column: &IndexedColumn, partition: &str) -> Error {
    Error::unsupported(format!(
        "the statistics of {} in partition {partition} have a type that Hoodoo cannot convert: \
         write to that partition once with Java Hudi",
        column.path
    ))
}
