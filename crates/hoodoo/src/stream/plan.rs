//! From a commit's record to its splits.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use hoodoo_format::instant::{Action, Instant};
use hoodoo_format::names::{BaseFileName, LogFileName, split};
use hoodoo_format::records::{CommitMetadata, WriteStat};

use super::Settings;
use super::difference::Difference;
use super::files::{Group, Listings};
use super::position::{Issued, Part, Reading, SplitName};
use super::split::{Change, Source, Split, Work, digest};
use crate::error::{Error, Result};
use crate::schema::TableSchema;
use crate::slice::SliceReader;
use crate::table::Table;
use crate::timeline::{Span, Timeline};
use crate::view::{FileSlice, View};

/// What is left to deliver of a commit or the snapshot.
#[derive(Default)]
pub(super) struct Plan {
    pub splits: Vec<Split>,
    /// The splits that were delivered before a restart, and the rows of the next.
    pub file_offset: usize,
    pub record_offset: usize,
}

/// What the commits of one backlog share.
pub(super) struct Survey {
    pub timeline: Timeline,
    pub listings: Listings,
    /// The groups that each completed replace commit hides, by partition and file id.
    replaced: HashMap<String, HashSet<(String, String)>>,
    view: Option<Arc<View>>,
}

impl Survey {
    pub fn new(timeline: Timeline) -> Self {
        Self { timeline, listings: Listings::default(), replaced: HashMap::new(), view: None }
    }

    /// The table as it is now.
    pub fn view(&mut self, table: &Table) -> Result<Arc<View>> {
        let view =
            self.view.take().map_or_else(|| View::new(table.storage(), &self.timeline).map(Arc::new), Ok)?;
        Ok(Arc::clone(self.view.insert(view)))
    }

    /// While a bucket is being split, each change is logged twice: once more for the new bucket, under the
    /// split's time. Says whether `stat` is such a copy.
    fn is_copy(&mut self, stat: &WriteStat, record: &CommitMetadata) -> Result<bool> {
        let Some(log) = LogFileName::parse(split(&stat.path).1) else { return Ok(false) };
        let entry = match self.timeline.find(log.instant) {
            None => return Ok(!self.timeline.is_committed(log.instant)),
            Some(entry) if entry.action.completes_as() != Action::ReplaceCommit => return Ok(false),
            Some(entry) if !entry.is_completed() => return Ok(true),
            Some(entry) => entry,
        };
        if !self.replaced.contains_key(&entry.time) {
            let replace = self.timeline.read::<CommitMetadata>(entry)?;
            let groups = replace.replaced().map(|(partition, id)| (partition.to_owned(), id.to_owned()));
            self.replaced.insert(entry.time.clone(), groups.collect());
        }
        let beside = record.partition_to_write_stats.get(&stat.partition_path).into_iter().flatten();
        let mut groups = beside.map(|other| (other.partition_path.clone(), other.file_id.clone()));
        Ok(groups.any(|group| self.replaced[&entry.time].contains(&group)))
    }
}

/// The files that a commit wrote into each file group of a partition.
pub(super) type Written<'a> = BTreeMap<&'a str, Vec<&'a WriteStat>>;

/// Plans one commit.
pub(super) struct Planner<'a> {
    pub table: &'a Table,
    pub settings: &'a Settings,
    pub commit: &'a Instant,
    /// The compactions that have not been issued.
    pub compactions: &'a BTreeSet<String>,
    pub resumed: Option<&'a Reading>,
    before: (Timeline, SliceReader),
    after: (Timeline, SliceReader),
    issued: Arc<Issued>,
}

/// One file group on both sides of a commit that wrote to it.
pub(super) struct Sides {
    /// `None` for a new group, and for a rewritten one if changes are not asked for.
    before: Option<FileSlice>,
    pub after: FileSlice,
    is_new: bool,
}

impl<'a> Planner<'a> {
    pub fn new(
        (table, settings): (&'a Table, &'a Settings),
        (timeline, schema): (&Timeline, &TableSchema),
        (issued, resumed): (&Issued, Option<&'a Reading>),
        commit: &'a Instant,
        compactions: &'a BTreeSet<String>,
    ) -> Self {
        let issued = Arc::new(issued.clone());
        let side = |also: &[&str]| {
            let timeline = counting(timeline, &issued, also);
            let reader = SliceReader::new(table, &timeline, schema.clone());
            (timeline, reader.with_spill_dir(settings.spill_dir.clone()))
        };
        let (before, after) = (side(&[]), side(&[&commit.time]));
        Self { table, settings, commit, compactions, resumed, before, after, issued }
    }

    pub fn plan(&self, record: &CommitMetadata, survey: &mut Survey) -> Result<Plan> {
        let mut written = BTreeMap::<&str, Written>::new();
        for (partition, stats) in &record.partition_to_write_stats {
            for stat in stats.iter().filter(|stat| is_data_file(split(&stat.path).1)) {
                if !survey.is_copy(stat, record)? {
                    written.entry(partition).or_default().entry(&stat.file_id).or_default().push(stat);
                }
            }
        }
        let removed: BTreeSet<_> = record.replaced().filter(|_| self.settings.changes).collect();
        let partitions = written.keys().copied().chain(removed.iter().map(|(partition, _)| *partition));
        survey.listings.load(self.table, &survey.timeline, partitions.collect())?;

        let mut splits = Vec::new();
        for group in removed.into_iter().filter(|group| self.is_ahead(Part::Deletes, *group)) {
            splits.extend(self.removal(group, &survey.listings)?);
        }
        for (partition, groups) in &written {
            match self.intact(partition, groups, &survey.listings)? {
                Some(intact) => splits.extend(intact),
                None => splits.extend(self.recovered(partition, groups, survey)?),
            }
        }
        // After a skipped gap, the names of other files do not tell which rows have been delivered.
        let is_unknown = |split: &Split| {
            split.is_recovered && self.resumed.is_some_and(|at| at.files != split.files_text())
        };
        splits.retain(|it| {
            is_unknown(it) || self.is_ahead(it.name.part, (&it.name.partition, &it.name.file_id))
        });
        splits.sort_by(|a, b| a.name.cmp(&b.name));
        self.resume(splits)
    }

    /// Whether a split has not been delivered whole.
    pub fn is_ahead(&self, part: Part, (partition, file_id): (&str, &str)) -> bool {
        self.resumed.is_none_or(|Reading { split, is_inside_partition, .. }| {
            let next = if *is_inside_partition { split.file_id.as_str() } else { "" };
            (part, partition, file_id) >= (split.part, split.partition.as_str(), next)
        })
    }

    fn resume(&self, splits: Vec<Split>) -> Result<Plan> {
        let Some(resumed) = self.resumed else { return Ok(Plan { splits, ..Plan::default() }) };
        let is_same = |first: &Split| first.name == resumed.split && first.files_text() == resumed.files;
        let mut record_offset = resumed.record_offset;
        if record_offset > 0 && !splits.first().is_some_and(is_same) {
            self.settings.gaps.meet(format_args!(
                "{} rows of commit {} were delivered from file group {}, whose files have since been cleaned",
                std::mem::take(&mut record_offset),
                self.commit.time,
                self.uri((&resumed.split.partition, &resumed.split.file_id)),
            ))?;
        }
        Ok(Plan { splits, file_offset: resumed.file_offset, record_offset })
    }

    /// The rows of a group that an overwrite hides.
    fn removal(&self, name: (&str, &str), listings: &Listings) -> Result<Option<Split>> {
        let group = listings.group(name.0, name.1);
        let slice =
            group.map(|group| group.slice(name, &self.before.0, self.compactions)).transpose()?.flatten();
        let Some(slice) = slice.filter(|slice| group.is_some_and(|group| group.is_whole(slice))) else {
            let (time, group) = (&self.commit.time, self.uri(name));
            let gap = format!(
                "commit {time} deleted the rows of file group {group}, whose files have been cleaned"
            );
            return self.settings.gaps.meet(gap).map(|()| None);
        };
        let source = Source { reader: self.before.1.clone(), slice };
        let files = digest([source.slice.base_instant.as_str()], 0);
        Ok(Some(split_of(Part::Deletes, name, files, Work::Removed(source, self.commit.time.clone()))))
    }

    /// The splits of a partition, unless files that they need are gone.
    fn intact(&self, partition: &str, groups: &Written, listings: &Listings) -> Result<Option<Vec<Split>>> {
        let is_begun = |at: &&Reading| at.is_inside_partition && at.split.partition == partition;
        if self.resumed.filter(is_begun).is_some_and(|at| at.is_recovered) {
            return Ok(None);
        }
        let mut splits = Vec::new();
        for (&file_id, stats) in groups.iter().filter(|(id, _)| self.is_ahead(Part::Rows, (partition, id))) {
            let (name, time) = ((partition, file_id), &self.commit.time);
            let Some(Sides { before, after, is_new }) =
                self.sides(name, stats, listings, self.settings.changes)?
            else {
                return Ok(None);
            };
            if !is_new && !self.table.config().populates_meta_fields() {
                return Err(Error::unsupported(format!(
                    "commit {time} changed {}, but without meta fields its rows cannot be told from the older ones",
                    self.uri(name)
                )));
            }
            let files = digest([after.base_instant.as_str()], 0);
            let after = self.source(after);
            let work = match before.filter(|_| self.settings.changes) {
                _ if is_new => Work::Whole(after),
                None => Work::Written(after, time.clone(), Change::Insert),
                Some(slice) => {
                    let before = Source { reader: self.before.1.clone(), slice };
                    let difference = Arc::new(Difference::new(before, after, time));
                    splits.push(split_of(Part::Deletes, name, files, Work::Deleted(Arc::clone(&difference))));
                    Work::Upserted(difference)
                }
            };
            splits.push(split_of(Part::Rows, name, files, work));
        }
        Ok(Some(splits))
    }

    /// `None` if files are gone. With `needs_before`, so it is if only the rewritten base file is.
    pub fn sides(
        &self,
        name: (&str, &str),
        stats: &[&WriteStat],
        listings: &Listings,
        needs_before: bool,
    ) -> Result<Option<Sides>> {
        let Some(group) = listings.group(name.0, name.1) else { return Ok(None) };
        let logs: Vec<_> = stats
            .iter()
            .map(|stat| split(&stat.path).1)
            .filter(|it| LogFileName::parse(it).is_some())
            .collect();
        if !logs.is_empty() {
            return self.logged_sides(name, group, &logs);
        }
        let after = group.slice(name, &self.after.0, self.compactions)?;
        let after = after.map(|slice| FileSlice { logs: Vec::new(), ..slice });
        let is_own =
            |slice: &FileSlice| slice.base.as_ref().is_some_and(|base| base.instant == self.commit.time);
        let Some(after) = after.filter(|slice| is_own(slice) && group.is_whole(slice)) else {
            return Ok(None);
        };
        let is_new = stats.iter().all(|stat| stat.prev_commit == "null");
        if is_new || !needs_before {
            return Ok(Some(Sides { before: None, after, is_new }));
        }
        // Flink writes a file again within one commit, and then names that commit as the one before.
        let mut previous = stats.iter().map(|stat| stat.prev_commit.as_str());
        let previous = previous.find(|time| !["null", "", &self.commit.time].contains(time));
        let before = group.slice(name, &self.before.0, self.compactions)?;
        let is_right = match &before {
            Some(slice) => {
                group.is_whole(slice) && previous.is_none_or(|time| time <= slice.base_instant.as_str())
            }
            None => previous.is_none(),
        };
        Ok(is_right.then_some(Sides { before, after, is_new }))
    }

    /// Logs written under a pending compaction outlive the slice that it read. Its output then stands in for that.
    fn logged_sides(&self, name: (&str, &str), group: &Group, logs: &[&str]) -> Result<Option<Sides>> {
        let bases = group.files.iter().filter_map(|file| Some(BaseFileName::parse(&file.name)?.instant));
        let compaction =
            bases.filter(|time| self.compactions.contains(*time) && *time <= Span::place(self.commit)).max();
        let sides = |before: &Timeline, after: &Timeline| {
            let has_logs =
                |slice: &FileSlice| logs.iter().all(|log| slice.logs.iter().any(|it| it.name == *log));
            let after = group.slice(name, after, self.compactions)?;
            let Some(after) = after.filter(|slice| has_logs(slice) && group.is_whole(slice)) else {
                return Ok(None);
            };
            let before = group.slice(name, before, self.compactions)?;
            Ok::<_, Error>(Some(Sides { is_new: before.is_none(), before, after }))
        };
        let found = sides(&self.before.0, &self.after.0)?;
        let Some(compaction) = compaction else { return Ok(found) };
        if let Some(found) = found
            && self.reaches_before(&found.after, compaction)?
        {
            return Ok(Some(found));
        }
        let side = |also: &[&str]| counting(&self.after.0, &self.issued, also);
        let found = sides(&side(&[compaction]), &side(&[compaction, &self.commit.time]))?;
        Ok(found.filter(|found| found.after.base.is_some()))
    }

    /// Whether `slice` still has files that `compaction` read.
    fn reaches_before(&self, slice: &FileSlice, compaction: &str) -> Result<bool> {
        let mut is_older = slice.base.is_some();
        for log in slice.logs.iter().filter(|log| log.instant.as_str() < compaction) {
            is_older |=
                self.after.0.completion_time(&log.instant)?.is_none_or(|time| time.as_str() < compaction);
        }
        Ok(is_older)
    }

    /// `slice` as it is just after the commit.
    pub fn source(&self, slice: FileSlice) -> Source {
        Source { reader: self.after.1.clone(), slice }
    }

    pub fn uri(&self, (partition, file_id): (&str, &str)) -> String {
        self.table.storage().uri(&crate::storage::join(partition, file_id))
    }
}

/// The table with the `issued` commits and those at the times `also`.
pub(super) fn counting(timeline: &Timeline, issued: &Arc<Issued>, also: &[&str]) -> Timeline {
    let (issued, also) = (Arc::clone(issued), Vec::from_iter(also.iter().map(|&time| time.to_owned())));
    timeline.counting(move |time| issued.contains(time) || also.iter().any(|it| it == time))
}

pub(super) fn split_of(part: Part, (partition, file_id): (&str, &str), files: u64, work: Work) -> Split {
    let name = SplitName { part, partition: partition.to_owned(), file_id: file_id.to_owned() };
    Split { name, files, is_recovered: false, work }
}

fn is_data_file(name: &str) -> bool {
    BaseFileName::parse(name).is_some() || LogFileName::parse(name).is_some_and(|log| !log.cdc)
}
