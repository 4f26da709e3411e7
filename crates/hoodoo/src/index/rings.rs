//! The files of a consistent hashing index (Java's `ConsistentBucketIndexUtils`).
//!
//! A clustering stores a partition's next ring before it commits, so a ring counts only once its instant has
//! completed. Java notes that with a marker, which outlives the instant's stay on the active timeline.

use std::collections::{BTreeMap, HashMap, HashSet};

use hoodoo_format::names::split;
use hoodoo_format::records::ClusteringPlan;
use hoodoo_format::ring::{FIRST_INSTANT, Resize, Ring};

use crate::error::{Context, Error, Result};
use crate::storage::{Storage, join};
use crate::timeline::Timeline;
use crate::view::FileSlice;

const FOLDER: &str = ".hoodie/.bucket_index/consistent_hashing_metadata";
const RING_SUFFIX: &str = ".hashing_meta";
const MARKER_SUFFIX: &str = ".commit";

/// Whether any partition has a ring.
pub(crate) fn exist(storage: &Storage) -> Result<bool> {
    let listing = storage.list(FOLDER)?;
    Ok(!listing.files.is_empty() || !listing.folders.is_empty())
}

fn folder(partition: &str) -> String {
    if partition.is_empty() { FOLDER.to_owned() } else { join(FOLDER, partition) }
}

fn path(partition: &str, instant: &str, suffix: &str) -> String {
    join(&folder(partition), &format!("{instant}{suffix}"))
}

pub(super) fn read(storage: &Storage, partition: &str, instant: &str) -> Result<Option<Ring>> {
    let path = path(partition, instant, RING_SUFFIX);
    let ring = storage.get_opt(&path)?.map(|bytes| Ring::parse(&bytes)).transpose();
    ring.context(|| format!("{} is damaged", storage.uri(&path)))
}

/// The current ring of a partition that has `slices`. `None` if nothing was ever written to it.
pub(crate) fn load(
    storage: &Storage,
    timeline: &Timeline,
    partition: &str,
    slices: &[FileSlice],
) -> Result<Option<Ring>> {
    let files = storage.list(&folder(partition))?.files;
    for instant in files.iter().rev().filter_map(|file| file.name.strip_suffix(RING_SUFFIX)) {
        let entry = timeline.find(instant);
        let may_count = instant == FIRST_INSTANT || timeline.is_committed(instant);
        let Some(ring) = may_count.then(|| read(storage, partition, instant)).transpose()?.flatten() else {
            continue;
        };
        let ids: HashSet<_> = ring.nodes().iter().map(|node| node.file_id()).collect();
        // An instant that has left the timeline was archived or rolled back, and only the files tell which.
        if slices.iter().all(|slice| ids.contains(&slice.file_id)) {
            return Ok(Some(ring));
        } else if entry.is_some() {
            break;
        }
    }
    match slices.is_empty() {
        true => Ok(None),
        false => Err(Error::unsupported(format!(
            "the file groups of {} are not the buckets that its hashing metadata names",
            storage.uri(partition)
        ))),
    }
}

/// Stores a partition's first ring, or takes the one that another writer was quicker to store.
pub(super) fn create(storage: &Storage, partition: &str, buckets: u32) -> Result<Ring> {
    let ring = Ring::first(partition, buckets);
    match storage.create(&path(partition, FIRST_INSTANT, RING_SUFFIX), ring.to_json()?)? {
        true => Ok(ring),
        false => Ok(read(storage, partition, FIRST_INSTANT)?.unwrap_or(ring)),
    }
}

/// Stores the ring that a clustering is about to commit.
pub(crate) fn propose(storage: &Storage, ring: &Ring) -> Result<()> {
    storage.put(&path(&ring.partition_path, &ring.instant, RING_SUFFIX), ring.to_json()?)
}

/// Tells Java's loaders that the clustering which proposed `ring` has committed.
pub(crate) fn confirm(storage: &Storage, ring: &Ring) -> Result<()> {
    storage.create(&path(&ring.partition_path, &ring.instant, MARKER_SUFFIX), Vec::new()).map(drop)
}

/// The paths of all rings and markers, each with the instant that it is named after.
pub(crate) fn files(storage: &Storage) -> Result<Vec<(String, String)>> {
    let named = |path: String| Some((split(&path).1.split_once('.')?.0.to_owned(), join(FOLDER, &path)));
    Ok(storage.list_deep(FOLDER)?.into_iter().filter_map(named).collect())
}

/// A pending clustering's changes to the ring of one partition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PendingResize {
    pub instant: String,
    /// Each with the file groups that it replaces.
    pub resizes: Vec<(Resize, Vec<String>)>,
}

impl PendingResize {
    pub fn replaces(&self, file_id: &String) -> bool {
        self.resizes.iter().any(|(_, parents)| parents.contains(file_id))
    }
}

/// By partition.
pub(crate) fn pending(timeline: &Timeline) -> Result<HashMap<String, PendingResize>> {
    let mut pending = HashMap::new();
    for entry in timeline.pending() {
        let Some(plan) = timeline.clustering_plan(entry)? else { continue };
        let resizes =
            by_partition(&plan, &entry.time).context(|| format!("the plan {} is damaged", entry.time))?;
        for (partition, resize) in resizes {
            if pending.insert(partition.clone(), resize).is_some() {
                return Err(Error::unsupported(format!(
                    "two pending plans resize the partition {partition}"
                )));
            }
        }
    }
    Ok(pending)
}

fn by_partition(plan: &ClusteringPlan, instant: &str) -> Result<BTreeMap<String, PendingResize>> {
    let mut partitions = BTreeMap::<_, PendingResize>::new();
    for group in &plan.input_groups {
        let Some((resize, first)) = Resize::of(group)?.zip(group.slices.first()) else { continue };
        let pending = partitions.entry(first.partition_path.clone()).or_default();
        instant.clone_into(&mut pending.instant);
        pending.resizes.push((resize, group.slices.iter().map(|slice| slice.file_id.clone()).collect()));
    }
    Ok(partitions)
}
