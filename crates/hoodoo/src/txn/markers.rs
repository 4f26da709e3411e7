//! Markers, by which Java's rollback finds the files of an instant that died.

use std::collections::BTreeSet;

use hoodoo_format::config::PROPERTIES_PATH;
use hoodoo_format::instant::Layout;
use hoodoo_format::names::{LogFileName, PARTITION_METAFILE, split};

use crate::error::{Error, Result};
use crate::storage::{Storage, join};
use crate::table::Table;

fn folder(time: &str) -> String {
    format!(".hoodie/.temp/{time}")
}

fn version_6_log<'a>(table: &Table, path: &'a str) -> Option<LogFileName<'a>> {
    LogFileName::parse(split(path).1).filter(|_| table.config().layout() == Layout::V1)
}

/// Whether a rollback cancels the file at `path` with one more block, where it would delete any other.
pub(super) fn is_shared_log(table: &Table, path: &str) -> bool {
    version_6_log(table, path).is_some_and(|log| !log.cdc)
}

/// Announces the new file at `path`. Must come before the file's first byte.
pub(super) fn create(table: &Table, time: &str, path: &str) -> Result<()> {
    // Java's rollback of a version 6 table fails on a log with any other kind of marker.
    let shared_log = version_6_log(table, path);
    // With this kind it would add a log to the group, so a change data file has none, as in Java.
    if shared_log.is_some_and(|log| log.cdc) {
        return Ok(());
    }
    let kind = if shared_log.is_some() { "APPEND" } else { "CREATE" };
    table.storage().create(&join(&folder(time), &format!("{path}.marker.{kind}")), "").map(drop)
}

/// Makes `partition` known to listings, unless it is already.
pub(super) fn ensure_partition(storage: &Storage, partition: &str, time: &str) -> Result<()> {
    let ends = partition.match_indices('/').map(|(end, _)| end).chain([partition.len()]);
    for folder in ends.map(|end| &partition[..end]).filter(|folder| !folder.is_empty()) {
        // Listings pass over such a folder, so rows that went there would never be read.
        if storage.head(&join(folder, PROPERTIES_PATH))?.is_some() {
            let other = storage.uri(folder);
            return Err(Error::failed(format!(
                "the partition {partition} would lie in another table, {other}"
            )));
        }
    }
    let path = join(partition, PARTITION_METAFILE);
    if storage.head(&path)?.is_none() && storage.head(&format!("{path}.parquet"))?.is_none() {
        let depth = partition.split_terminator('/').count();
        storage.create(&path, format!("#partition metadata\ncommitTime={time}\npartitionDepth={depth}\n"))?;
    }
    Ok(())
}

/// The files that the instant at `time` has announced, each with a marker of its own.
pub(super) fn announced(storage: &Storage, time: &str) -> Result<BTreeSet<String>> {
    let markers = storage.list_deep(&folder(time))?;
    Ok(markers.iter().filter_map(|marker| Some(marker.rsplit_once(".marker.")?.0.to_owned())).collect())
}

pub(super) fn remove(storage: &Storage, time: &str) -> Result<()> {
    storage.delete_dir(&folder(time))
}
