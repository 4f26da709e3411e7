//! The metadata table: Hudi's list of files and its indexes, kept as a merge-on-read table inside the table.
//!
//! Where one is live, Java's readers trust it over storage, so every commit must reach it first.

pub(crate) mod base_file;
mod batch;
mod columns;
mod commit;
mod indexes;
mod read;
mod record_index;
mod rollback;
pub(crate) mod standing;
mod update;

use std::collections::BTreeMap;

use hoodoo_format::instant::Layout;
use hoodoo_format::metadata::{FILES, Shape};
use hoodoo_format::names::{BaseFileName, LogFileName};

pub(crate) use self::columns::IndexedColumn;
pub(crate) use self::indexes::StatsIndex;
pub use self::indexes::check;
pub use self::read::Reader;
pub use self::rollback::roll_back;
pub use self::update::Update;
use crate::error::{Context, Error, Result};
use crate::storage::{Storage, join};
use crate::table::{Table, read_config};
use crate::timeline::Timeline;
use crate::view::{FileSlice, Partition, View};

/// Where the metadata table lies, relative to the table root.
pub const FOLDER: &str = ".hoodie/metadata";

/// Gives an instant time later than its argument and than every time it gave before.
pub type NextTime<'a> = &'a mut dyn FnMut(&str) -> Result<String>;

/// A table's metadata table, as its timeline stood when it was opened.
#[derive(Clone, Debug)]
pub struct MetadataTable {
    storage: Storage,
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
        if !table.config().metadata_partitions().contains(&FILES) {
            return Ok(None);
        }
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
        Ok(Some(Self { storage, view, shape: Shape::of_table_version(config.version) }))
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
                .ok_or_else(|| {
                    Error::failed(format!("metadata file group {file_id} has no committed file"))
                })?,
        };
        let version = log_versions.get(instant).map_or(1, |highest| highest.saturating_add(1));
        let name = LogFileName { file_id, instant, version, token, cdc: false }.to_string();
        Ok(NextLog { instant: instant.to_owned(), version, path: join(partition, &name), name })
    }
}
