//! Which files hold a table's rows: storage listings, judged by a timeline.

mod slice;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use hoodoo_format::config::META_DIR;
use hoodoo_format::instant::Action;
use hoodoo_format::names::{BaseFileName, LogFileName, PARTITION_METAFILE};
use hoodoo_format::records::{CommitMetadata, CompactionPlan};

use self::slice::GroupFiles;
pub use self::slice::{BaseFile, FileSlice, LogFile};
pub(crate) use self::slice::{compaction_plan, group_slice, io_metrics};
use crate::error::{Error, Result};
use crate::storage::{FileInfo, Listing, Storage, join};
use crate::timeline::Timeline;

/// The instant that has some claim on each file group, by partition and file id.
#[derive(Clone, Debug, Default)]
pub(crate) struct Claims(HashMap<String, HashMap<String, String>>);

impl Claims {
    /// The file groups of every pending clustering, compaction and log compaction.
    pub(crate) fn of_pending_plans(timeline: &Timeline) -> Result<Self> {
        let mut claims = Self::default();
        for entry in timeline.pending() {
            if matches!(entry.action, Action::Compaction | Action::LogCompaction) {
                let operations = timeline.read_plan::<CompactionPlan>(entry)?.operations;
                operations
                    .iter()
                    .for_each(|slice| claims.add(&slice.partition_path, &slice.file_id, &entry.time));
            } else if let Some(plan) = timeline.clustering_plan(entry)? {
                plan.slices()
                    .for_each(|slice| claims.add(&slice.partition_path, &slice.file_id, &entry.time));
            }
        }
        Ok(claims)
    }

    pub(crate) fn add(&mut self, partition: &str, file_id: &str, time: &str) {
        self.0.entry(partition.to_owned()).or_default().insert(file_id.to_owned(), time.to_owned());
    }

    pub(crate) fn get(&self, partition: &str, file_id: &str) -> Option<&str> {
        self.0.get(partition)?.get(file_id).map(String::as_str)
    }
}

/// A partition folder and everything in it, live or not.
#[derive(Clone, Debug)]
pub(crate) struct Partition {
    /// The folder, relative to the table root; empty for an unpartitioned table.
    pub path: String,
    /// Its files, by name.
    pub files: Vec<FileInfo>,
}

impl Partition {
    /// Lists the folder `path`, which need not exist.
    pub fn list(storage: &Storage, path: &str) -> Result<Self> {
        // Plans and markers name partitions, and may have been written by anyone.
        if path.split('/').next().is_some_and(|first| first.eq_ignore_ascii_case(META_DIR)) {
            return Err(Error::failed(format!("{path} is not a partition of {}", storage.uri(""))));
        }
        Ok(Self { path: path.to_owned(), files: storage.list(path)?.files })
    }
}

/// Knows a table's committed files without listing them.
pub(crate) trait FileIndex: std::fmt::Debug + Send + Sync {
    /// In the order of their paths, or `None` if they must be listed after all.
    fn partitions(&self) -> Option<&[Partition]>;
}

/// A table as of one timeline.
#[derive(Clone, Debug)]
pub struct View {
    storage: Storage,
    timeline: Timeline,
    replaced: Claims,
    compacting: Claims,
    index: Option<Arc<dyn FileIndex>>,
}

impl View {
    /// Reads the replace commits and pending compactions of `timeline`, which belongs to the table in `storage`.
    pub fn new(storage: &Storage, timeline: &Timeline) -> Result<Self> {
        let (mut replaced, mut compacting) = (Claims::default(), Claims::default());
        for entry in timeline.completed_writes().filter(|entry| entry.action == Action::ReplaceCommit) {
            for (partition, file_id) in timeline.read::<CommitMetadata>(entry)?.replaced() {
                replaced.add(partition, file_id, &entry.time);
            }
        }
        for entry in timeline.pending().filter(|entry| entry.action == Action::Compaction) {
            for operation in timeline.read_plan::<CompactionPlan>(entry)?.operations {
                compacting.add(&operation.partition_path, &operation.file_id, &entry.time);
            }
        }
        Ok(Self { storage: storage.clone(), timeline: timeline.clone(), replaced, compacting, index: None })
    }

    pub(crate) fn with_index(self, index: Arc<dyn FileIndex>) -> Self {
        Self { index: Some(index), ..self }
    }

    /// Every partition as the view's index has it, if there is one that can be used. It is read once.
    pub(crate) fn indexed_partitions(&self) -> Option<&[Partition]> {
        self.index.as_ref()?.partitions()
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The timeline that judges the files.
    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    /// Lists every partition, in the order of their paths.
    pub(crate) fn partitions(&self) -> Result<Vec<Partition>> {
        let (mut partitions, mut level) = (Vec::new(), vec![String::new()]);
        while !level.is_empty() {
            let found = self.storage.each_in_pool(&level, |path| self.look_into(path))?;
            level.clear();
            for (partition, below) in found {
                partitions.extend(partition);
                level.extend(below);
            }
        }
        partitions.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(partitions)
    }

    /// The current slice of every file group in the table, by partition and file id.
    pub fn all_latest_slices(&self) -> Result<Vec<FileSlice>> {
        let mut slices = Vec::new();
        let partitions = match self.indexed_partitions() {
            Some(indexed) => Cow::Borrowed(indexed),
            None => Cow::Owned(self.partitions()?),
        };
        for partition in partitions.iter() {
            slices.append(&mut self.slices_in(partition)?);
        }
        Ok(slices)
    }

    /// Lists one partition and returns the current slice of each file group, by file id.
    pub(crate) fn latest_slices(&self, partition: &str) -> Result<Vec<FileSlice>> {
        self.slices_in(&Partition::list(&self.storage, partition)?)
    }

    /// The current slice of each file group in a listed partition, by file id.
    pub(crate) fn slices_in(&self, partition: &Partition) -> Result<Vec<FileSlice>> {
        let mut groups = BTreeMap::<&str, GroupFiles>::new();
        for file in &partition.files {
            if let Some(name) = BaseFileName::parse(&file.name) {
                groups.entry(name.file_id).or_default().bases.push((name, file));
            } else if let Some(name) = LogFileName::parse(&file.name).filter(|name| !name.cdc) {
                groups.entry(name.file_id).or_default().logs.push((name, file));
            }
        }
        groups.retain(|file_id, _| self.replaced_by(&partition.path, file_id).is_none());

        let mut slices = Vec::with_capacity(groups.len());
        for (file_id, files) in groups {
            let compaction = self.pending_compaction(&partition.path, file_id);
            slices.extend(files.newest((&partition.path, file_id), &self.timeline, compaction)?);
        }
        Ok(slices)
    }

    /// The time of the active replace commit that hides a file group.
    pub(crate) fn replaced_by(&self, partition: &str, file_id: &str) -> Option<&str> {
        self.replaced.get(partition, file_id)
    }

    /// The time of a file group's pending compaction. In version 6, new logs are named after it.
    pub(crate) fn pending_compaction(&self, partition: &str, file_id: &str) -> Option<&str> {
        self.compacting.get(partition, file_id)
    }

    /// The folder as a partition, if it is one, and the folders below it that may be.
    ///
    /// A partition value with a `/` can put one partition inside another, so the walk goes on below them.
    fn look_into(&self, path: &str) -> Result<(Option<Partition>, Vec<String>)> {
        let Listing { files, mut folders } = self.storage.list(path)?;
        let is_partition = files.iter().any(|file| file.name.starts_with(PARTITION_METAFILE));
        match (path.is_empty(), is_partition) {
            (true, true) => folders.clear(),
            (true, false) => folders.retain(|folder| folder != META_DIR),
            // Another table, such as a backup, that was put inside this one.
            (false, _) if folders.iter().any(|folder| folder == META_DIR) => return Ok((None, Vec::new())),
            (false, _) => {}
        }
        let below = folders.iter().map(|folder| join(path, folder)).collect();
        Ok((is_partition.then(|| Partition { path: path.to_owned(), files }), below))
    }
}
