//! Compaction of the metadata table: one plan over every file group that has logs.

use std::collections::HashMap;

use hoodoo_format::instant::{Action, Instant, Layout, State};
use hoodoo_format::names::{BaseFileName, split};
use hoodoo_format::records::{CommitMetadata, CompactionPlan, Record, SCHEMA_KEY, WriteStat};

use super::commit::WRITE_TOKEN;
use super::merge::write_base_file;
use super::{MetadataTable, NextTime};
use crate::error::Result;
use crate::lanes::in_lanes;
use crate::storage::join;
use crate::timeline::{Entry, Timeline};
use crate::view::{FileSlice, compaction_plan};

/// What Java appends, in layout 1, to the time of the newest delta commit.
const TIME_SUFFIX: &str = "001";
/// Each holds a block of every log in its slice.
const MOST_LANES: usize = 4;

impl MetadataTable {
    pub(super) fn delta_commits(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.timeline().completed_writes().filter(|entry| entry.action == Action::DeltaCommit)
    }

    /// The time of the newest completed compaction.
    pub(super) fn compacted_at(&self) -> Option<&str> {
        self.timeline()
            .completed_writes()
            .rfind(|entry| entry.action == Action::Commit)
            .map(|entry| entry.time.as_str())
    }

    /// Whether the delta commit at `time` is on the timeline, with its records not yet in base files.
    pub(super) fn is_in_logs(&self, time: &str) -> bool {
        self.timeline()
            .find(time)
            .is_some_and(|entry| !entry.is_completed() || is_after(entry, self.compacted_at()))
    }

    /// A base file has no way to leave out an instant, so none that is pending on the table may get into one.
    pub(super) fn may_compact(&self, table_timeline: &Timeline) -> bool {
        let newest = self.delta_commits().next_back().map(|entry| entry.time.as_str());
        table_timeline.pending().all(|pending| match self.timeline().layout() {
            // A log's name ties it to a slice, and Java's readers skip what is older than the slice.
            Layout::V1 => Some(pending.time.as_str()) > newest,
            Layout::V2 => self.timeline().find(&pending.time).is_none_or(|own| !own.is_completed()),
        })
    }

    pub(super) fn compact(&mut self, table_timeline: &Timeline, next_time: NextTime) -> Result<()> {
        let Some(newest) = self.delta_commits().next_back() else { return Ok(()) };
        let time = match self.timeline().layout() {
            Layout::V1 => format!("{}{TIME_SUFFIX}", newest.time),
            Layout::V2 => next_time(self.timeline().latest_time().unwrap_or_default())?,
        };
        let mut slices = self.view.all_latest_slices()?;
        slices.retain(|slice| !slice.logs.is_empty());
        if slices.is_empty() || self.timeline().find(&time).is_some() {
            return Ok(());
        }
        let plan = compaction_plan(&slices);
        let requested = Instant::requested(time, Action::Compaction);
        self.publish(&requested, plan.to_avro()?)?;
        self.execute(&requested, &slices, table_timeline, next_time)
    }

    /// Finishes a compaction that was interrupted, whoever planned it.
    pub(super) fn resume_compaction(
        &mut self,
        entry: &Entry,
        table_timeline: &Timeline,
        next_time: NextTime,
    ) -> Result<()> {
        let plan: CompactionPlan = self.timeline().read_plan(entry)?;
        let planned: HashMap<_, _> = plan
            .operations
            .iter()
            .map(|op| ((&op.partition_path, &op.file_id), &op.delta_file_paths))
            .collect();
        let mut slices = Vec::new();
        for partition in self.view.partitions()? {
            for file in &partition.files {
                if BaseFileName::parse(&file.name).is_some_and(|name| name.instant == entry.time) {
                    self.storage.delete(&join(&partition.path, &file.name))?;
                }
            }
            for mut slice in self.view.slices_in(&partition)? {
                let Some(logs) = planned.get(&(&slice.partition, &slice.file_id)) else { continue };
                slice.logs.retain(|log| logs.iter().any(|path| split(path).1 == log.name));
                slices.push(slice);
            }
        }
        self.execute(entry, &slices, table_timeline, next_time)
    }

    fn execute(
        &mut self,
        instant: &Instant,
        slices: &[FileSlice],
        table_timeline: &Timeline,
        next_time: NextTime,
    ) -> Result<()> {
        if instant.state == State::Requested {
            self.publish(&Instant::inflight(&instant.time, Action::Compaction), Vec::new())?;
        }
        let (reader, schema_json) = (self.reader(table_timeline), self.shape.schema_json());
        let stats = in_lanes(slices, rayon::current_num_threads().min(MOST_LANES), |slice| -> Result<_> {
            let name = BaseFileName {
                file_id: &slice.file_id,
                token: WRITE_TOKEN,
                instant: &instant.time,
                extension: "hfile",
            }
            .to_string();
            let mut file = self.storage.upload(&slice.path(&name))?;
            let records = write_base_file(&reader, slice, self.shape, &schema_json, &mut file)?;
            let stat =
                WriteStat::new_file_group(&slice.partition, &slice.file_id, &name, records, file.finish()?);
            let prev_commit =
                slice.base.as_ref().map_or_else(|| stat.prev_commit.clone(), |base| base.instant.clone());
            Ok(WriteStat { prev_commit, total_log_files_compacted: slice.logs.len() as i64, ..stat })
        })?;
        let mut commit = CommitMetadata::of_compaction(stats);
        commit.extra_metadata.insert(SCHEMA_KEY.to_owned(), schema_json);
        self.complete(
            &instant.time,
            Action::Compaction,
            commit.encode(self.timeline().layout())?,
            next_time,
        )?;
        self.reload()
    }
}

/// Whether a completed instant's logs lie on top of the compaction at `compacted_at`.
pub(super) fn is_after(entry: &Entry, compacted_at: Option<&str>) -> bool {
    Some(entry.completion.as_deref().unwrap_or(&entry.time)) > compacted_at
}
