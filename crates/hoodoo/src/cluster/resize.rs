//! Committing a plan that resizes the buckets of a consistent hashing index.
//!
//! While such a plan is pending, writers log each change twice: to the old bucket, where readers see it, and
//! under the plan's time to the new one, where they see it once the plan commits. So the rewrite takes only
//! the files that the plan names, and later logs of the old buckets do not make it stale.

use std::collections::{BTreeMap, HashSet};

use hoodoo_format::names::split;
use hoodoo_format::records::{CommitMetadata, SliceInfo};
use hoodoo_format::ring::Ring;

use super::execute::Bucket;
use super::plan::{Group, Plan, changed};
use crate::error::Result;
use crate::index::rings;
use crate::storage::Storage;
use crate::view::{FileSlice, View};

/// `slice` without the logs that came after it was planned.
pub(super) fn as_planned(mut slice: FileSlice, planned: &SliceInfo) -> FileSlice {
    let names: HashSet<_> = planned.delta_file_paths.iter().map(|path| split(path).1).collect();
    slice.logs.retain(|log| names.contains(log.name.as_str()));
    slice
}

/// The rings that `plan` leaves if it commits at `instant`, by partition, or why it cannot.
pub(super) fn next_rings(
    plan: &Plan,
    instant: &str,
    storage: &Storage,
    view: &View,
) -> Result<Result<BTreeMap<String, Ring>, String>> {
    let mut by_partition = BTreeMap::<_, Vec<_>>::new();
    for group in &plan.groups {
        group.resize.iter().for_each(|resize| by_partition.entry(&group.partition).or_default().push(resize));
    }
    let mut next = BTreeMap::new();
    for (partition, resizes) in by_partition {
        let ring = rings::load(storage, view.timeline(), partition, &view.latest_slices(partition)?)?;
        let Some(ring) = ring.filter(|ring| resizes.iter().all(|resize| resize.seq_no == ring.seq_no)) else {
            return Ok(Err(format!("the buckets of {partition:?} have been resized since it was planned")));
        };
        next.insert(partition.clone(), ring.resized(instant, resizes.iter().flat_map(|it| &it.children))?);
    }
    Ok(Ok(next))
}

/// The buckets that `group` makes, on the ring that its plan leaves.
pub(super) fn buckets(group: &Group, next: &Ring) -> Vec<Bucket> {
    let nodes = next.nodes();
    let outputs = group.resize.iter().flat_map(|resize| resize.outputs());
    let bucket = outputs.map(|node| Bucket {
        file_id: node.file_id(),
        above: nodes[(next.owner(node.value) + nodes.len() - 1) % nodes.len()].value,
        up_to: node.value,
    });
    bucket.collect()
}

/// A change to an old bucket that the new ones would lack. `live` finds a group's slice in `view`.
pub(super) fn lost_change<'a>(
    plan: &Plan,
    instant: &str,
    view: &View,
    live: impl Fn(&FileSlice) -> Option<&'a FileSlice>,
) -> Result<Option<String>> {
    let mut writes = Vec::new();
    for entry in view.timeline().completed_writes() {
        let mut files = BTreeMap::<_, Vec<_>>::new();
        for stat in view.timeline().read::<CommitMetadata>(entry)?.write_stats() {
            let group = (stat.partition_path.clone(), stat.file_id.clone());
            files.entry(group).or_default().push(split(&stat.path).1.to_owned());
        }
        writes.push((entry.time.as_str(), files));
    }
    for Group { partition, slices, resize, .. } in &plan.groups {
        let children: Vec<_> = resize.iter().flat_map(|it| it.outputs()).map(|node| node.file_id()).collect();
        for planned in slices {
            let is_compacting = view.pending_compaction(partition, &planned.file_id).is_some();
            let now = live(planned).filter(|now| {
                !is_compacting
                    && now.base == planned.base
                    && planned.logs.iter().all(|log| now.file_names().any(|name| name == log.name))
            });
            let Some(now) = now else { return Ok(Some(changed(partition, &planned.file_id))) };
            let is_later = |name: &String| {
                now.file_names().any(|it| it == name) && planned.file_names().all(|it| it != name)
            };
            for (time, files) in &writes {
                let wrote = |file_id: &String| files.get(&(partition.clone(), file_id.clone()));
                // In version 6 a later write may append to a log that the plan names.
                let is_missed = wrote(&planned.file_id)
                    .is_some_and(|names| *time > instant || names.iter().any(is_later));
                if is_missed && !children.iter().any(|child| wrote(child).is_some()) {
                    return Ok(Some(changed(partition, &planned.file_id)));
                }
            }
        }
    }
    Ok(None)
}
