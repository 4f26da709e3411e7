//! The metadata table: Hudi's list of files and its indexes, kept as a merge-on-read table inside the table.
//!
//! Where one is live, Java's readers trust it over storage, so every commit must reach it first.

pub(crate) mod base_file;
mod batch;
mod clean;
mod columns;
mod commit;
mod compact;
mod create;
mod draft;
mod indexes;
mod listing;
mod maintain;
mod merge;
mod partition_stats;
mod read;
mod record_index;
mod restore;
mod rollback;
mod row_indexes;
pub(crate) mod standing;
mod update;

use std::collections::BTreeMap;
use std::path::Path;

use hoodoo_format::config::TableConfig;
use hoodoo_format::instant::Layout;
use hoodoo_format::metadata::{FILES, Shape};
use hoodoo_format::names::{BaseFileName, LogFileName};

pub(crate) use self::clean::clean;
pub(crate) use self::columns::IndexedColumn;
pub(crate) use self::create::{Wanted, create};
pub(crate) use self::indexes::{StatsIndex, check, check_write};
pub(crate) use self::listing::view;
pub use self::maintain::archival_gate;
pub(crate) use self::maintain::maintain;
pub use self::read::Reader;
pub use self::record_index::RecordIndex;
pub(crate) use self::restore::{check_undo, restore};
pub(crate) use self::rollback::roll_back;
pub(crate) use self::row_indexes::hash_key;
pub use self::update::{Change, Effect, Update};
pub use crate::datafile::{ColumnStats, DataFile};
use crate::error::{Context, Error, Result};
use crate::storage::{Storage, join};
use crate::table::{Table, read_config};
use crate::timeline::Timeline;
use crate::view::{FileSlice, Partition, View};

/// Where the metadata table lies, relative to the table root.
pub const FOLDER: &str = ".hoodie/metadata";

/// Gives an instant time later than its argument and than every time it gave before.
pub type NextTime<'a> = &'a mut dyn FnMut(&str) -> Result<String>;

/// The partition, name and length of a log file that a rollback leaves or adds. One that it deletes has no length.
pub(crate) type KeptLog = (String, String, Option<u64>);

/// What a job may use beside the table.
#[derive(Clone, Copy, Debug)]
struct Room<'a> {
    memory_bytes: u64,
    spill_dir: &'a Path,
}

/// Enough for the records of an action that reads no rows.
const SMALL_JOB_BYTES: u64 = 32 << 20;

fn has(table: &Table, index: &str) -> bool {
    table.config().metadata_partitions().contains(&index)
}

/// A table's metadata table, as its timeline stood when it was opened.
#[derive(Clone, Debug)]
pub struct MetadataTable {
    storage: Storage,
    config: TableConfig,
    view: View,
    /// The shape of the records that are written to it.
    shape: Shape,
}

/// One of the file groups over which an index spreads its keys.
#[derive(Clone, Debug)]
struct Group {
    partition: String,
    file_id: String,
    /// `None` until one of its files is committed.
    slice: Option<FileSlice>,
    /// The highest log version for each time in a log's name, committed or not.
    log_versions: BTreeMap<String, u32>,
}

/// Where a file group's next log goes.
struct NextLog {
    /// The time in its name.
    instant: String,
    version: u32,
    name: String,
    path: String,
}

impl MetadataTable {
    /// Opens the metadata table if the table's properties say that it is live.
    pub fn open(table: &Table) -> Result<Option<Self>> {
        has(table, FILES).then(|| Self::open_folder(table)).transpose()
    }

    fn open_folder(table: &Table) -> Result<Self> {
        let storage = table.storage().child(FOLDER);
        let config = read_config(&storage).context(|| "cannot open the metadata table")?;
        if config.version > table.config().version {
            return Err(Error::unsupported(format!(
                "the metadata table has version {} and its table {}: let Java Hudi finish changing the version",
                config.version,
                table.config().version
            )));
        }
        let view = View::new(&storage, &Timeline::load(&storage, &config)?)?;
        Ok(Self { storage, view, shape: Shape::of_table_version(config.version), config })
    }

    /// Lists the timeline again, after a change to it.
    fn reload(&mut self) -> Result<()> {
        self.view = View::new(&self.storage, &Timeline::load(&self.storage, &self.config)?)?;
        Ok(())
    }

    /// The metadata table's own timeline.
    pub fn timeline(&self) -> &Timeline {
        self.view.timeline()
    }

    /// The file groups of an index, by file id. Their number is stored nowhere else.
    fn groups(&self, partition: &str) -> Result<Vec<Group>> {
        let listed = Partition { path: partition.to_owned(), files: self.storage.list(partition)?.files };
        let mut log_versions = BTreeMap::<&str, BTreeMap<String, u32>>::new();
        for file in &listed.files {
            if let Some(base) = BaseFileName::parse(&file.name) {
                log_versions.entry(base.file_id).or_default();
            } else if let Some(log) = LogFileName::parse(&file.name) {
                let highest =
                    log_versions.entry(log.file_id).or_default().entry(log.instant.to_owned()).or_default();
                *highest = log.version.max(*highest);
            }
        }
        let mut slices = self.view.slices_in(&listed)?.into_iter().peekable();
        let groups = log_versions.into_iter().map(|(file_id, log_versions)| Group {
            partition: partition.to_owned(),
            file_id: file_id.to_owned(),
            slice: slices.next_if(|slice| slice.file_id == file_id),
            log_versions,
        });
        Ok(groups.collect())
    }

    /// Names the log that `instant` adds to `group`.
    fn next_log(&self, group: &Group, instant: &str, token: &str) -> Result<NextLog> {
        let Group { partition, file_id, slice, log_versions } = group;
        let instant = match self.timeline().layout() {
            Layout::V2 => instant,
            Layout::V1 => (self.view.pending_compaction(partition, file_id))
                .or(slice.as_ref().map(|slice| slice.base_instant.as_str()))
                // The group is being made by this very instant.
                .or(log_versions.contains_key(instant).then_some(instant))
                .ok_or_else(|| {
                    Error::failed(format!("metadata file group {file_id} has no committed file"))
                })?,
        };
        let version = log_versions.get(instant).map_or(1, |highest| highest.saturating_add(1));
        let name = LogFileName { file_id, instant, version, token, cdc: false }.to_string();
        Ok(NextLog { instant: instant.to_owned(), version, path: join(partition, &name), name })
    }
}
