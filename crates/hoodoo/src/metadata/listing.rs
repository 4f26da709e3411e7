//! The `files` index in place of listings, which on an object store take a request for each partition.

use std::sync::{Arc, OnceLock};

use chrono::DateTime;
use hoodoo_format::config::TableType;
use hoodoo_format::instant::Layout;
use hoodoo_format::metadata::{FILES, Record, keys};

use super::{MetadataTable, has};
use crate::error::{Error, Result};
use crate::storage::FileInfo;
use crate::table::Table;
use crate::timeline::Timeline;
use crate::view::{FileIndex, Partition, View};

/// The table as of `timeline`. On an object store, its current slices come from the metadata table.
///
/// A disk is listed faster than the index is read. So is a version 6 table with logs listed: there a slice has
/// logs that no commit has announced yet, and a commit's check for conflicts would take them for changes.
pub fn view(table: &Table, timeline: &Timeline) -> Result<View> {
    let view = View::new(table.storage(), timeline)?;
    let has_shared_logs =
        timeline.layout() == Layout::V1 && table.config().table_type == TableType::MergeOnRead;
    if !table.storage().is_cloud() || !has(table, FILES) || has_shared_logs {
        return Ok(view);
    }
    Ok(view.with_index(Arc::new(Files {
        table: table.clone(),
        timeline: timeline.clone(),
        read: OnceLock::new(),
    })))
}

#[derive(Debug)]
struct Files {
    table: Table,
    timeline: Timeline,
    read: OnceLock<Option<Vec<Partition>>>,
}

impl FileIndex for Files {
    /// The index only saves requests, and Java may be dropping or rebuilding it.
    fn partitions(&self) -> Option<&[Partition]> {
        let unusable =
            |error: &Error| tracing::warn!("listing the partitions, without the metadata table: {error}");
        self.read.get_or_init(|| self.read().inspect_err(unusable).ok()).as_deref()
    }
}

impl Files {
    fn read(&self) -> Result<Vec<Partition>> {
        let metadata = MetadataTable::open_folder(&self.table)?;
        let mut writes = self.timeline.completed_writes();
        if let Some(unknown) = writes.find(|entry| !metadata.knows(&entry.time)) {
            return Err(Error::failed(format!("it lacks the {}", unknown.instant)));
        }
        let mut records = metadata.reader(&self.timeline).all(FILES)?;
        let names = match records.remove(keys::ALL_PARTITIONS) {
            Some(Record::Partitions(names)) => names,
            _ if self.timeline.completed_writes().next().is_none() => Default::default(),
            _ => return Err(Error::failed("it has no list of partitions")),
        };
        let mut partitions = Vec::new();
        for (name, _) in names.into_iter().filter(|(_, size)| size.is_some()) {
            let Some(Record::Files(files)) = records.remove(&name) else { continue };
            let files = files.into_iter().filter_map(|(name, size)| {
                Some(FileInfo { name, size: size?, modified: DateTime::UNIX_EPOCH })
            });
            let path = if name == keys::partition_name("") { String::new() } else { name };
            partitions.push(Partition { path, files: files.collect() });
        }
        // Some writers record no length, and nothing can be read without it.
        if partitions.iter().flat_map(|partition| &partition.files).any(|file| file.size == 0) {
            return Err(Error::failed("it lacks the length of a file"));
        }
        partitions.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(partitions)
    }
}

impl MetadataTable {
    /// Whether the write at `time` has reached it, or had completed when it was built.
    fn knows(&self, time: &str) -> bool {
        let own = self.timeline();
        // Version 8 and later build it at a time of all zeros, and record the last write that it saw nowhere.
        let first_update = own.completed_writes().find(|entry| !entry.time.starts_with("0000"));
        own.is_committed(time) || first_update.is_none_or(|first| time < first.time.as_str())
    }
}
