//! The files of each file group, and whether a cleaner has been at them.
//!
//! A clean removes a slice file by file. A slice that lacks some of its logs would read as an older one, so
//! the files that a running clean names count as gone, and stay in the listing to spoil any slice that has them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use hoodoo_format::instant::Layout;
use hoodoo_format::names::{LogFileName, split};
use hoodoo_format::records::CleanPlan;

use crate::error::Result;
use crate::storage::FileInfo;
use crate::table::Table;
use crate::timeline::{Entry, Timeline};
use crate::upkeep::clean::slices::file_id;
use crate::upkeep::{cleans, savepoints};
use crate::view::{FileSlice, Partition, group_slice};

/// Partitions as they were listed, some time after one timeline.
#[derive(Default)]
pub(super) struct Listings(HashMap<String, BTreeMap<String, Group>>);

/// One file group's files, committed or not.
#[derive(Default)]
pub(super) struct Group {
    pub files: Vec<FileInfo>,
    doomed: HashSet<String>,
}

impl Listings {
    /// Lists those of `paths` that have not been listed yet.
    pub fn load(&mut self, table: &Table, timeline: &Timeline, paths: BTreeSet<&str>) -> Result<()> {
        let missing: Vec<_> = paths.into_iter().filter(|path| !self.0.contains_key(*path)).collect();
        let storage = table.storage();
        self.add(table, timeline, storage.each(&missing, |path| Partition::list(storage, path))?)
    }

    /// Takes `partitions`, which were listed after `timeline`.
    pub fn add(&mut self, table: &Table, timeline: &Timeline, partitions: Vec<Partition>) -> Result<()> {
        if partitions.is_empty() {
            return Ok(());
        }
        let mut doomed = doomed_files(table, timeline)?;
        for Partition { path, files } in partitions {
            let mut groups = BTreeMap::<String, Group>::new();
            let doomed = doomed.remove(&path).unwrap_or_default();
            let whole = files.into_iter().filter(|file| !doomed.contains(&file.name));
            for file in whole.chain(doomed.iter().map(|name| FileInfo::absent(name))) {
                let Some(id) = file_id(&file.name) else { continue };
                let group = groups.entry(id.to_owned()).or_default();
                group.doomed.extend(doomed.get(&file.name).cloned());
                group.files.push(file);
            }
            self.0.insert(path, groups);
        }
        Ok(())
    }

    pub fn group(&self, partition: &str, file_id: &str) -> Option<&Group> {
        self.0.get(partition)?.get(file_id)
    }

    /// The groups of a partition, by file id.
    pub fn groups(&self, partition: &str) -> impl DoubleEndedIterator<Item = (&str, &Group)> {
        self.0.get(partition).into_iter().flatten().map(|(id, group)| (id.as_str(), group))
    }
}

impl Group {
    /// The group as `timeline` has it. `compactions` are those that it does not count.
    pub fn slice(
        &self,
        name: (&str, &str),
        timeline: &Timeline,
        compactions: &BTreeSet<String>,
    ) -> Result<Option<FileSlice>> {
        // A version 6 log that was written under a pending compaction is named after it.
        let logs = self.files.iter().filter_map(|file| LogFileName::parse(&file.name));
        let opened = logs.map(|log| log.instant).filter(|time| compactions.contains(*time));
        let pending =
            opened.filter(|time| timeline.layout() == Layout::V1 && !timeline.is_committed(time)).min();
        group_slice(name, &self.files, timeline, pending)
    }

    pub fn is_doomed(&self, name: &str) -> bool {
        self.doomed.contains(name)
    }

    pub fn is_whole(&self, slice: &FileSlice) -> bool {
        !slice.file_names().any(|name| self.is_doomed(name))
    }
}

/// The names, by partition, in the plans of the cleans that had not completed on `earlier`.
///
/// A savepoint keeps an old slice that could be taken for a cleaned later one, so then all cleans are read.
fn doomed_files(table: &Table, earlier: &Timeline) -> Result<HashMap<String, HashSet<String>>> {
    let (timeline, mut doomed) = (table.timeline()?, HashMap::<_, HashSet<_>>::new());
    let saved = savepoints(&timeline).next();
    let matters = |clean: &&Entry| {
        earlier.find(&clean.time).is_none_or(|then| !then.is_completed())
            || (clean.requested_at.is_some() && saved.is_some_and(|saved| saved < clean.time.as_str()))
    };
    for clean in cleans(&timeline).filter(matters) {
        for (partition, path) in timeline.read_plan::<CleanPlan>(clean)?.files() {
            doomed.entry(partition.to_owned()).or_default().insert(split(path).1.to_owned());
        }
    }
    Ok(doomed)
}
