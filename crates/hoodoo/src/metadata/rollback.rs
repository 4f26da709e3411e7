//! Undoing a delta commit of the metadata table whose instant never completed on the table.

use hoodoo_format::instant::{Action, Instant, Layout, State};
use hoodoo_format::log::{self, BlockKind, Header};
use hoodoo_format::names::LogFileName;
use hoodoo_format::records::{Record, RollbackMetadata, RollbackPlan, RollbackRequest};

use super::draft::Draft;
use super::standing::standing_blocks;
use super::{Group, KeptLog, MetadataTable, NextTime, Room, SMALL_JOB_BYTES};
use crate::error::Result;
use crate::storage::join;
use crate::table::Table;

/// What Java appends, in layout 1, to the time of the table's rollback.
const TIME_SUFFIX: &str = "006";
const WRITE_TOKEN: &str = "1-0-1";

/// Undoes what `target`, which never completed on the table, wrote to the metadata table, as part of the
/// table's rollback at `time`. In layout 1 a rollback leaves and adds `logs`, which must be listed.
///
/// Call it under the table's lock, before the target's timeline files go: without them its records would count.
pub fn roll_back(
    table: &Table,
    target: &str,
    time: &str,
    logs: &[KeptLog],
    next_time: NextTime,
) -> Result<()> {
    let Some(mut metadata) = MetadataTable::open(table)? else { return Ok(()) };
    let own_time = match metadata.timeline().layout() {
        Layout::V1 => format!("{time}{TIME_SUFFIX}"),
        Layout::V2 => time.to_owned(),
    };
    metadata.undo(target, Some(own_time), next_time)?;
    if logs.is_empty() {
        return Ok(());
    }
    metadata.undo(time, None, next_time)?;
    let spill_dir = std::env::temp_dir();
    let mut draft =
        Draft::new(&metadata, time, Room { memory_bytes: SMALL_JOB_BYTES, spill_dir: &spill_dir });
    draft.list(
        &metadata,
        logs.iter().map(|(partition, name, size)| (partition.as_str(), name.as_str(), *size)),
    )?;
    metadata.commit(draft, next_time)
}

/// The files of one file group that hold the target's records, with their sizes.
struct Trace {
    group: Group,
    logs: Vec<(String, u64)>,
}

impl MetadataTable {
    /// Rolls back the delta commit `target`, if there is one, at `time` if that is free.
    pub(super) fn undo(&mut self, target: &str, time: Option<String>, next_time: NextTime) -> Result<()> {
        let timeline = self.timeline();
        let attempt = timeline.find(target).filter(|entry| entry.action == Action::DeltaCommit);
        // Left pending, a rollback would be resumed by Java, and would then undo a successful retry.
        let unfinished = self.pending_rollback_of(target)?;
        if attempt.is_none() && unfinished.is_none() {
            return Ok(());
        }
        let traces = self.traces_of(target)?;
        let plan = self.plan(target, &traces);
        let rollback = match unfinished {
            Some(rollback) => rollback,
            None => {
                let time = match time.filter(|time| timeline.find(time).is_none()) {
                    Some(time) => time,
                    None => next_time(timeline.latest_time().unwrap_or(target))?,
                };
                let requested = Instant::requested(time, Action::Rollback);
                self.publish(&requested, plan.to_avro()?)?;
                requested
            }
        };
        if rollback.state == State::Requested {
            self.publish(&Instant::inflight(&rollback.time, Action::Rollback), Vec::new())?;
        }

        if let Some(completed) = attempt.filter(|entry| entry.is_completed()) {
            self.storage.delete(&timeline.path(completed))?;
        }
        let mut result = RollbackMetadata::of_plan(&rollback.time, &plan);
        for trace in &traces {
            self.erase(trace, target, &mut result)?;
        }
        for state in [Instant::inflight, Instant::requested] {
            self.storage.delete(&timeline.path(&state(target, Action::DeltaCommit)))?;
        }
        self.complete(&rollback.time, Action::Rollback, result.to_avro()?, next_time)?;
        self.reload()
    }

    fn pending_rollback_of(&self, target: &str) -> Result<Option<Instant>> {
        for entry in self.timeline().pending().filter(|entry| entry.action == Action::Rollback) {
            if self.timeline().read_plan::<RollbackPlan>(entry)?.instant_to_rollback.commit_time == target {
                return Ok(Some(entry.instant.clone()));
            }
        }
        Ok(None)
    }

    /// Looks at the files rather than at a plan, whose paths may be those of a table that this one is a copy of.
    fn traces_of(&self, target: &str) -> Result<Vec<Trace>> {
        let mut traces = Vec::new();
        for partition in self.view.partitions()? {
            let named_after_target: Vec<_> = (partition.files.iter())
                .filter_map(|file| {
                    Some((LogFileName::parse(&file.name).filter(|log| log.instant == target)?, file))
                })
                .collect();
            for group in self.groups(&partition.path)? {
                let mut logs: Vec<_> = match (self.timeline().layout(), &group.slice) {
                    (Layout::V1, Some(slice)) => (standing_blocks(&self.storage, slice)?.iter())
                        .filter(|block| block.instant().is_none_or(|instant| instant == target))
                        .map(|block| (block.log.name.clone(), block.log.size))
                        .collect(),
                    _ => (named_after_target.iter())
                        .filter(|(log, _)| log.file_id == group.file_id)
                        .map(|(_, file)| (file.name.clone(), file.size))
                        .collect(),
                };
                logs.dedup();
                if !logs.is_empty() {
                    traces.push(Trace { group, logs });
                }
            }
        }
        Ok(traces)
    }

    fn plan(&self, target: &str, traces: &[Trace]) -> RollbackPlan {
        let request = |Trace { group, logs }: &Trace| {
            let uris = logs
                .iter()
                .map(|(name, size)| (self.storage.uri(&join(&group.partition, name)), size.cast_signed()));
            let in_partition =
                RollbackRequest { partition_path: group.partition.clone(), ..RollbackRequest::default() };
            match self.timeline().layout() {
                Layout::V1 => RollbackRequest {
                    file_id: group.file_id.clone(),
                    latest_base_instant: group
                        .slice
                        .iter()
                        .map(|slice| slice.base_instant.as_str())
                        .collect(),
                    log_blocks_to_be_deleted: uris.collect(),
                    ..in_partition
                },
                Layout::V2 => RollbackRequest {
                    files_to_be_deleted: uris.map(|(uri, _)| uri).collect(),
                    ..in_partition
                },
            }
        };
        RollbackPlan {
            instant_to_rollback: (&Instant::inflight(target, Action::DeltaCommit)).into(),
            requests: traces.iter().map(request).collect(),
        }
    }

    /// In layout 1 a log may hold other instants' blocks too, so the target's are cancelled by one more block.
    fn erase(
        &self,
        Trace { group, logs }: &Trace,
        target: &str,
        result: &mut RollbackMetadata,
    ) -> Result<()> {
        if self.timeline().layout() == Layout::V2 {
            return logs
                .iter()
                .try_for_each(|(name, _)| self.storage.delete(&join(&group.partition, name)).map(drop));
        }
        let mut block = Vec::new();
        log::write_block(
            &mut block,
            BlockKind::Rollback,
            &Header::rollback(&result.start_rollback_time, target),
            &[],
        );
        let path = self.next_log(group, target, WRITE_TOKEN)?.path;
        let mut file = self.storage.upload(&path)?;
        file.write(&block)?;
        let size = file.finish()?;
        let partition = result.partition_metadata.entry(group.partition.clone()).or_default();
        partition.rollback_log_files.insert(self.storage.uri(&path), size.cast_signed());
        Ok(())
    }
}
