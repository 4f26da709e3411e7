//! Which slices a compaction takes, and its plan as the timeline stores it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use hoodoo_format::instant::Layout;
use hoodoo_format::names::{LogFileName, split};
use hoodoo_format::records::{CompactionOperation, CompactionPlan};

use crate::error::{Error, Result};
use crate::view::{FileSlice, LogFile, View, compaction_plan, io_metrics};

/// The slices with the most log bytes, until reading and writing them would take `most_io` bytes.
pub(super) fn choose(
    mut slices: Vec<FileSlice>,
    is_claimed: impl Fn(&FileSlice) -> bool,
    most_io: u64,
) -> Vec<FileSlice> {
    slices.retain(|slice| !slice.logs.is_empty() && !is_claimed(slice));
    slices.sort_by_key(|slice| Reverse(slice.log_bytes()));
    let mut io = 0u64;
    let has_room = |slice: &FileSlice| {
        let had_room = io < most_io;
        io = io.saturating_add(slice.bytes() + slice.base_bytes());
        had_room
    };
    slices.into_iter().take_while(has_room).collect()
}

pub(super) fn to_stored(slices: &[FileSlice]) -> CompactionPlan {
    let mut plan = compaction_plan(slices);
    for (operation, slice) in plan.operations.iter_mut().zip(slices) {
        operation.metrics = io_metrics(std::slice::from_ref(slice));
    }
    plan
}

pub(super) fn partitions(plan: &CompactionPlan) -> BTreeSet<String> {
    plan.operations.iter().map(|operation| operation.partition_path.clone()).collect()
}

/// What the base files of the compaction at `time` will hide, among the current slices of its partitions.
///
/// That, and not the plan's list of files, is what they must hold. A group that was replaced is left out.
pub(super) fn inputs(
    plan: &CompactionPlan,
    time: &str,
    view: &View,
    current: Vec<FileSlice>,
) -> Result<Vec<FileSlice>> {
    let key = |slice: &FileSlice| (slice.partition.clone(), slice.file_id.clone());
    let mut current: BTreeMap<_, _> = current.into_iter().map(|slice| (key(&slice), slice)).collect();
    let mut inputs = Vec::new();
    for operation in &plan.operations {
        let (partition, file_id) = (&operation.partition_path, &operation.file_id);
        let slice = current.remove(&(partition.clone(), file_id.clone()));
        if view.replaced_by(partition, file_id).is_some() {
            continue;
        }
        check_files_remain(operation, slice.as_ref(), view)?;
        let Some(mut slice) = slice else { continue };
        for log in std::mem::take(&mut slice.logs) {
            slice.logs.extend(precedes(&log, time, view)?.then_some(log));
        }
        inputs.push(slice);
    }
    Ok(inputs)
}

/// Whether `log` stays in the slice that the compaction at `time` ends.
fn precedes(log: &LogFile, time: &str, view: &View) -> Result<bool> {
    let completion = view.timeline().completion_time(&log.instant)?;
    Ok(log.instant.as_str() < time && completion.is_none_or(|completion| completion.as_str() < time))
}

fn check_files_remain(operation: &CompactionOperation, slice: Option<&FileSlice>, view: &View) -> Result<()> {
    let timeline = view.timeline();
    let found: HashSet<_> = slice.into_iter().flat_map(FileSlice::file_names).collect();
    let base = operation.data_file_path.iter().filter(|path| !path.is_empty());
    // A plan may list the logs of a write that was rolled back afterwards.
    let is_committed = |name: &&str| {
        let log = LogFileName::parse(name);
        log.is_none_or(|log| !log.cdc && timeline.is_committed(log.instant))
            && (timeline.layout() == Layout::V2 || timeline.is_committed(&operation.base_instant_time))
    };
    let mut planned = base.chain(&operation.delta_file_paths).map(|path| split(path).1).filter(is_committed);
    planned.find(|name| !found.contains(name)).map_or(Ok(()), |name| {
        let partition = &operation.partition_path;
        Err(Error::failed(format!(
            "it names {name}, which is not among the live files of partition {partition:?}"
        )))
    })
}
