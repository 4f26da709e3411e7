//! File slices, and the rule that picks a file group's newest one.

use std::collections::BTreeMap;

use hoodoo_format::instant::Layout;
use hoodoo_format::names::{BaseFileName, LogFileName};
use hoodoo_format::records::{CompactionOperation, CompactionPlan};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::storage::{FileInfo, join};
use crate::timeline::Timeline;

/// A file group's rows at one instant, before any logs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BaseFile {
    /// The name inside the partition folder.
    pub name: String,
    /// The length in bytes.
    pub size: u64,
    /// The instant that wrote it.
    pub instant: String,
}

/// Changes to a base file's rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogFile {
    /// The name inside the partition folder.
    pub name: String,
    /// The length in bytes.
    pub size: u64,
    /// The time in the name: up to table version 6 the slice's base instant, later the writing instant.
    pub instant: String,
    /// The version in the name.
    pub version: u32,
}

/// The files that hold a file group's current rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileSlice {
    /// The folder, relative to the table root.
    pub partition: String,
    /// The file group.
    pub file_id: String,
    /// The base file's instant, or the first log's if there is no base file.
    pub base_instant: String,
    /// The base file, unless the group has only logs.
    pub base: Option<BaseFile>,
    /// The logs in merge order, those written under a pending compaction included.
    pub logs: Vec<LogFile>,
}

impl FileSlice {
    /// Up to `most` of `slices`, spread evenly from the oldest to the newest.
    pub(crate) fn spread(slices: &[Self], most: usize) -> Vec<&Self> {
        let mut by_age: Vec<_> = slices.iter().collect();
        by_age.sort_by_key(|slice| &slice.base_instant);
        let (count, last) = (most.min(slices.len()), slices.len().saturating_sub(1));
        (0..count).map(|at| by_age[at * last / (count - 1).max(1)]).collect()
    }

    /// The path of one of the slice's files, relative to the table root.
    pub fn path(&self, name: &str) -> String {
        join(&self.partition, name)
    }

    /// The base file's length, or 0.
    pub fn base_bytes(&self) -> u64 {
        self.base.as_ref().map_or(0, |base| base.size)
    }

    /// The total length of the logs.
    pub fn log_bytes(&self) -> u64 {
        self.logs.iter().map(|log| log.size).sum()
    }

    /// The total length of all files.
    pub fn bytes(&self) -> u64 {
        self.base_bytes() + self.log_bytes()
    }

    /// The paths and sizes of all files, the base file first.
    pub(crate) fn files(&self) -> impl Iterator<Item = (String, u64)> {
        self.base_file().into_iter().chain(self.logs.iter().map(|log| (self.path(&log.name), log.size)))
    }

    /// The path and size of the base file.
    pub(crate) fn base_file(&self) -> Option<(String, u64)> {
        self.base.as_ref().map(|base| (self.path(&base.name), base.size))
    }

    /// The names of all files, the base file first.
    pub fn file_names(&self) -> impl Iterator<Item = &str> {
        self.base.iter().map(|base| base.name.as_str()).chain(self.logs.iter().map(|log| log.name.as_str()))
    }
}

/// The plan of a compaction of `slices`, without figures.
pub(crate) fn compaction_plan(slices: &[FileSlice]) -> CompactionPlan {
    /// The version whose operations hold bare file names.
    const VERSION: i32 = 2;
    let operation = |slice: &FileSlice| CompactionOperation {
        base_instant_time: slice.base_instant.clone(),
        delta_file_paths: slice.logs.iter().map(|log| log.name.clone()).collect(),
        data_file_path: slice.base.as_ref().map(|base| base.name.clone()),
        file_id: slice.file_id.clone(),
        partition_path: slice.partition.clone(),
        metrics: BTreeMap::new(),
    };
    CompactionPlan { operations: slices.iter().map(operation).collect(), version: VERSION }
}

/// The figures that Java's plans give for rewriting `slices`.
pub(crate) fn io_metrics(slices: &[FileSlice]) -> BTreeMap<String, f64> {
    let total = |of: fn(&FileSlice) -> u64| slices.iter().map(of).sum::<u64>();
    let (read, written) = (total(FileSlice::bytes) >> 20, total(FileSlice::base_bytes) >> 20);
    let metrics = [
        ("TOTAL_IO_READ_MB", read),
        ("TOTAL_IO_WRITE_MB", written),
        ("TOTAL_IO_MB", read + written),
        ("TOTAL_LOG_FILES", total(|slice| slice.logs.len() as u64)),
        ("TOTAL_LOG_FILES_SIZE", total(FileSlice::log_bytes)),
    ];
    metrics.map(|(name, value)| (name.to_owned(), value as f64)).into()
}

/// The newest slice that `timeline` shows among the `files` of one file group, whether or not it is replaced.
pub(crate) fn group_slice(
    group: (&str, &str),
    files: &[FileInfo],
    timeline: &Timeline,
    compaction: Option<&str>,
) -> Result<Option<FileSlice>> {
    let bases = files.iter().filter_map(|file| Some((BaseFileName::parse(&file.name)?, file)));
    let logs = files.iter().filter_map(|file| Some((LogFileName::parse(&file.name)?, file)));
    let logs = logs.filter(|(name, _)| !name.cdc);
    GroupFiles { bases: bases.collect(), logs: logs.collect() }.newest(group, timeline, compaction)
}

/// Every file of one file group, committed or not.
#[derive(Default)]
pub(super) struct GroupFiles<'a> {
    pub(super) bases: Vec<(BaseFileName<'a>, &'a FileInfo)>,
    pub(super) logs: Vec<(LogFileName<'a>, &'a FileInfo)>,
}

impl GroupFiles<'_> {
    /// The newest committed base file and the logs on top of it. `compaction` is the time of the group's pending one.
    pub(super) fn newest(
        mut self,
        (partition, file_id): (&str, &str),
        timeline: &Timeline,
        compaction: Option<&str>,
    ) -> Result<Option<FileSlice>> {
        let committed = self.bases.iter().filter(|(name, _)| timeline.is_committed(name.instant));
        let mut base = committed.max_by_key(|(name, _)| (name.instant, name.token)).map(|(name, file)| {
            BaseFile { name: file.name.clone(), size: file.size, instant: name.instant.to_owned() }
        });
        self.logs.sort_unstable_by_key(|(name, _)| (name.instant, name.version, name.token));
        let logs = self.logs.iter().map(|(name, file)| LogFile {
            name: file.name.clone(),
            size: file.size,
            instant: name.instant.to_owned(),
            version: name.version,
        });
        let logs = match timeline.layout() {
            Layout::V1 => logs_by_base_instant(logs.collect(), &mut base, timeline, compaction),
            Layout::V2 => logs_by_completion(logs, base.as_ref(), timeline, compaction)?,
        };
        let opened =
            base.as_ref().map(|base| &base.instant).or(logs.first().map(|log| &log.instant)).cloned();
        let (partition, file_id) = (partition.to_owned(), file_id.to_owned());
        Ok(opened.map(|base_instant| FileSlice { partition, file_id, base_instant, base, logs }))
    }
}

/// Up to version 6 a log's name says which slice it is in, and may open a slice that hides the base file.
fn logs_by_base_instant(
    mut logs: Vec<LogFile>,
    base: &mut Option<BaseFile>,
    timeline: &Timeline,
    compaction: Option<&str>,
) -> Vec<LogFile> {
    let newest_log = logs.iter().rev().map(|log| &log.instant).find(|time| timeline.is_committed(time));
    let opened = newest_log.max(base.as_ref().map(|base| &base.instant)).cloned();
    base.take_if(|base| Some(&base.instant) != opened.as_ref());
    logs.retain(|log| Some(&log.instant) == opened.as_ref() || Some(log.instant.as_str()) == compaction);
    logs
}

/// From version 8 a log is in the newest slice that was opened before its instant completed.
fn logs_by_completion(
    logs: impl Iterator<Item = LogFile>,
    base: Option<&BaseFile>,
    timeline: &Timeline,
    compaction: Option<&str>,
) -> Result<Vec<LogFile>> {
    let completed_since = |log: &LogFile, time: &str| -> Result<bool> {
        Ok(log.instant.as_str() >= time
            || timeline.completion_time(&log.instant)?.is_some_and(|completion| completion.as_str() >= time))
    };
    let (mut kept, mut after_compaction) = (Vec::new(), Vec::new());
    for log in logs.filter(|log| timeline.is_committed(&log.instant)) {
        if compaction.map_or(Ok(false), |time| completed_since(&log, time))? {
            after_compaction.push(log);
        } else if base.map_or(Ok(true), |base| completed_since(&log, &base.instant))? {
            kept.push(log);
        }
    }
    kept.append(&mut after_compaction);
    Ok(kept)
}
