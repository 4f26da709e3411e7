//! Which files a clean deletes.

use std::collections::{BTreeMap, HashSet};

use hoodoo_format::instant::Action;
use hoodoo_format::names::{PARTITION_METAFILE, split};
use hoodoo_format::records::{CleanFile, CleanPlan, CompactionPlan, SAVEPOINTS_KEY, SavepointMetadata};

use super::retention::Horizon;
use super::slices::{self, Slices};
use crate::error::Result;
use crate::storage::{FileInfo, Storage, join};
use crate::timeline::Timeline;
use crate::upkeep::{pending_writes, savepoints};
use crate::view::{Partition, View};

/// The key, in a clean's extra metadata, that marks it as Hoodoo's.
pub(crate) const PLANNER_KEY: &str = "hoodoo.version";

/// What a clean removes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Obsolete {
    /// The files of each partition that has any. One that is gone already has length 0.
    pub(crate) files: BTreeMap<String, Vec<FileInfo>>,
    /// The partitions that hold nothing else.
    pub(crate) emptied: Vec<String>,
}

impl Obsolete {
    /// What is beyond `horizon` in `partitions`.
    pub(crate) fn beyond(horizon: &Horizon, view: &View, partitions: &[Partition]) -> Result<Self> {
        let (timeline, mut obsolete) = (view.timeline(), Self::default());
        let needed = Needed::by(timeline)?;
        for partition in partitions {
            let mut files = Vec::new();
            for (file_id, slices) in slices::by_group(timeline, &partition.files)? {
                let replaced = view.replaced_by(&partition.path, file_id);
                files.extend(expired(&slices, replaced, horizon, &needed));
            }
            if !files.is_empty() {
                obsolete.add(timeline, partition, files);
            }
        }
        Ok(obsolete)
    }

    /// What a stored plan names, as far as that is safe now.
    ///
    /// Only the last part of each path is used: the rest may lead to a table that this one is a copy of.
    pub(crate) fn planned_in(plan: &CleanPlan, storage: &Storage, view: &View) -> Result<Self> {
        let mut named = BTreeMap::<&str, Vec<&str>>::new();
        named.extend(plan.partitions_to_be_deleted.iter().map(|partition| (partition.as_str(), Vec::new())));
        plan.files().for_each(|(partition, path)| named.entry(partition).or_default().push(split(path).1));

        let mut obsolete = Self::default();
        for (path, names) in named {
            let partition = Partition::list(storage, path)?;
            let current = view.slices_in(&partition)?;
            let current: HashSet<_> = current.iter().flat_map(|slice| slice.file_names()).collect();
            let names =
                names.into_iter().filter(|name| slices::file_id(name).is_some() && !current.contains(name));
            let stored =
                |name: &str| match partition.files.binary_search_by(|file| file.name.as_str().cmp(name)) {
                    Ok(index) => partition.files[index].clone(),
                    Err(_) => FileInfo::absent(name),
                };
            obsolete.add(view.timeline(), &partition, names.map(stored).collect());
        }
        Ok(obsolete)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// The path and length of each file.
    pub(crate) fn paths(&self) -> impl Iterator<Item = (String, u64)> {
        let partitions = self.files.iter();
        partitions
            .flat_map(|(partition, files)| files.iter().map(|file| (join(partition, &file.name), file.size)))
    }

    /// The names of the files, by partition.
    pub(crate) fn names(&self) -> BTreeMap<String, Vec<String>> {
        let names = |files: &[FileInfo]| files.iter().map(|file| file.name.clone()).collect();
        self.files.iter().map(|(partition, files)| (partition.clone(), names(files))).collect()
    }

    /// The record for the requested file.
    pub(crate) fn to_plan(&self, horizon: &Horizon, storage: &Storage, timeline: &Timeline) -> CleanPlan {
        let paths = |(partition, files): (&String, &Vec<FileInfo>)| {
            let uris = files.iter().map(|file| storage.uri(&join(partition, &file.name)));
            let files = uris.map(|file_path| CleanFile { file_path, is_bootstrap_base_file: false });
            (partition.clone(), files.collect())
        };
        let saved = savepoints(timeline).collect::<Vec<_>>().join(",");
        let extra = [(PLANNER_KEY, env!("CARGO_PKG_VERSION").to_owned()), (SAVEPOINTS_KEY, saved)];
        let extra = extra.into_iter().filter(|(_, value)| !value.is_empty());
        let newest = timeline.completed_writes().next_back();
        CleanPlan {
            earliest_instant_to_retain: horizon.earliest.as_ref().map(Into::into),
            last_completed_commit_timestamp: newest.map(|write| write.time.clone()).unwrap_or_default(),
            policy: horizon.policy.to_owned(),
            version: CleanPlan::VERSION,
            file_paths_to_be_deleted_per_partition: self.files.iter().map(paths).collect(),
            partitions_to_be_deleted: self.emptied.clone(),
            extra_metadata: extra.map(|(key, value)| (key.to_owned(), value)).collect(),
            ..CleanPlan::default()
        }
    }

    fn add(&mut self, timeline: &Timeline, partition: &Partition, mut files: Vec<FileInfo>) {
        files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let going: HashSet<_> = files.iter().map(|file| &file.name).collect();
        let mut staying = partition.files.iter().filter(|file| !going.contains(&file.name)).peekable();
        // A running write may have seen the metafile, and would then leave its files in an unmarked folder.
        let is_unwatched = pending_writes(timeline).next().is_none() || staying.peek().is_none();
        let is_bookkeeping = |name: &str| name.starts_with(PARTITION_METAFILE) || name.ends_with(".crc");
        if !partition.path.is_empty() && is_unwatched && staying.all(|file| is_bookkeeping(&file.name)) {
            self.emptied.push(partition.path.clone());
        }
        self.files.insert(partition.path.clone(), files);
    }
}

/// What savepoints and pending plans rely on.
struct Needed<'a> {
    savepoints: Vec<&'a str>,
    names: HashSet<String>,
}

impl<'a> Needed<'a> {
    fn by(timeline: &'a Timeline) -> Result<Self> {
        let mut paths = Vec::new();
        for entry in timeline.entries() {
            match entry.action {
                Action::Savepoint if entry.is_completed() => {
                    let partitions = timeline.read::<SavepointMetadata>(entry)?.partition_metadata;
                    paths
                        .extend(partitions.into_values().flat_map(|partition| partition.savepoint_data_file));
                }
                Action::Compaction | Action::LogCompaction => {
                    for operation in timeline.read_plan::<CompactionPlan>(entry)?.operations {
                        paths.extend(operation.delta_file_paths.into_iter().chain(operation.data_file_path));
                    }
                }
                _ if entry.is_completed() => {}
                _ => {
                    for slice in timeline.clustering_plan(entry)?.iter().flat_map(|plan| plan.slices()) {
                        paths.extend(slice.delta_file_paths.iter().chain([&slice.data_file_path]).cloned());
                    }
                }
            }
        }
        let names = paths.iter().map(|path| split(path).1.to_owned()).collect();
        Ok(Self { savepoints: savepoints(timeline).collect(), names })
    }

    /// Times count as well as names: an older write that completed after a savepoint was made is not named in it.
    fn includes(&self, opened: &str, superseded: &str, files: &[&FileInfo]) -> bool {
        self.savepoints.iter().any(|saved| (opened..superseded).contains(saved))
            || files.iter().any(|file| self.names.contains(&file.name))
    }
}

/// The files of one file group that may go. `replaced` is the time of the replace commit that hides it.
fn expired(slices: &Slices, replaced: Option<&str>, horizon: &Horizon, needed: &Needed) -> Vec<FileInfo> {
    let is_dropped = replaced.is_some_and(|time| horizon.has_passed(time));
    let candidates = slices.len().saturating_sub(if is_dropped { 0 } else { horizon.versions });
    let ends = slices.keys().skip(1).copied().chain(replaced);
    let lives = slices.iter().zip(ends).take(candidates);
    lives
        .filter(|((opened, files), end)| {
            (is_dropped || horizon.has_passed(end)) && !needed.includes(opened, end, files)
        })
        .flat_map(|((_, files), _)| files.iter().copied().cloned())
        .collect()
}
