//! Strategies: pure functions from one partition's slices to groups.

mod crowding;
mod overlap;
mod resizing;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hoodoo_format::ring::Resize;
use hoodoo_pages::Bounds;

use self::overlap::Overlap;
pub(super) use self::resizing::{ResizeRules, Resizing};
use super::report::Reason;
use crate::error::{Error, Result};
use crate::view::FileSlice;

/// Unsorted, a file this full is not worth rewriting to top it up.
const NEAR_TARGET_PERCENT: u64 = 80;

/// A slice that may be rewritten.
#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub slice: FileSlice,
    /// How much output it is expected to make.
    pub output_bytes: u64,
    /// Whether a clustering wrote its base file in the order that this run wants.
    pub in_order: bool,
    /// The sortable bounds of each column that the order clusters, where they are known and needed.
    pub bounds: Vec<Option<Bounds>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub target_bytes: u64,
    pub group_bytes: u64,
    /// The user's bound on a group, which even files that overlap must keep to.
    pub given_group_bytes: Option<u64>,
    /// The most input of the whole plan.
    pub budget: u64,
    pub max_groups: usize,
    pub single_slice_groups: bool,
    pub sorted: bool,
}

impl Limits {
    pub fn output_files(&self, group: &[Candidate]) -> u64 {
        output_bytes(group).div_ceil(self.target_bytes).max(1)
    }
}

/// Every candidate, in a group or with the reason why not.
#[derive(Debug, Default)]
pub(super) struct Grouping {
    pub groups: Vec<Vec<Candidate>>,
    /// What each group does to its partition's ring, if there is one.
    pub resizes: Vec<Resize>,
    pub left_out: Vec<(FileSlice, Reason)>,
}

impl Grouping {
    /// Takes `group` unless there is an objection, or the partition has enough groups.
    fn offer(&mut self, group: Vec<Candidate>, objection: Option<Reason>, limits: &Limits) {
        match objection.or((self.groups.len() >= limits.max_groups).then_some(Reason::TooManyGroups)) {
            Some(reason) => {
                self.left_out.extend(group.into_iter().map(|candidate| (candidate.slice, reason.clone())))
            }
            None => self.groups.push(group),
        }
    }
}

/// Decides which slices are rewritten together.
pub(super) trait Strategy: Sync {
    fn group(&self, candidates: Vec<Candidate>, limits: &Limits) -> Grouping;

    /// What rewriting `group` is worth for each byte. A budget goes to the highest first.
    fn gain(&self, group: &[Candidate], limits: &Limits) -> f64 {
        (group.len() as f64 - limits.output_files(group) as f64) / output_bytes(group).max(1) as f64
    }

    /// Whether it picks files by their bounds, and so may pick large ones.
    fn goes_by_bounds(&self) -> bool {
        false
    }

    /// Whether each group is one slice that stays in its own file group.
    fn in_place(&self) -> bool {
        false
    }
}

/// The strategy for a user who names none.
pub(super) fn usual(is_sorted: bool) -> &'static dyn Strategy {
    if is_sorted { &Overlap } else { &SizeBased }
}

/// The strategy with a short name, or with the name of one of Hudi's classes.
pub(super) fn named(name: &str) -> Result<&'static dyn Strategy> {
    let class =
        name.strip_prefix("org.apache.hudi.").and_then(|rest| rest.rsplit('.').next()).unwrap_or(name);
    let kind =
        ["Spark", "Flink", "Java"].iter().find_map(|engine| class.strip_prefix(engine)).unwrap_or(class);
    match kind {
        "overlap" => Ok(&Overlap),
        "size"
        | "SizeBasedClusteringPlanStrategy"
        | "StreamCopyClusteringPlanStrategy"
        | "SkipSingleFileClusteringPlanStrategy" => Ok(&SizeBased),
        // A table with consistent hashing gets `Resizing` whatever is named, and no other table can.
        "single-file-sort"
        | "consistent-bucket"
        | "SingleFileSortPlanStrategy"
        | "ConsistentBucketClusteringPlanStrategy" => Ok(&SingleFileSort),
        _ => {
            let message = format!("Hoodoo has no strategy {name}; it has size, overlap and single-file-sort");
            Err(if name.contains('.') { Error::unsupported(message) } else { Error::usage(message) })
        }
    }
}

/// Packs slices into groups of bounded size.
pub(super) struct SizeBased;

impl Strategy for SizeBased {
    fn group(&self, candidates: Vec<Candidate>, limits: &Limits) -> Grouping {
        let full_bytes = (limits.target_bytes / 100).saturating_mul(NEAR_TARGET_PERCENT);
        let is_full = |candidate: &Candidate| {
            !limits.sorted && candidate.slice.logs.is_empty() && candidate.output_bytes >= full_bytes
        };
        let (full, rest) = candidates.into_iter().partition(is_full);
        let mut grouping = Grouping::default();
        grouping.offer(full, Some(Reason::NearTarget), limits);
        for group in join_smallest(next_fit(rest, limits.group_bytes), limits.group_bytes) {
            let objection = objection(&group, limits);
            grouping.offer(group, objection, limits);
        }
        grouping
    }
}

/// Sorts each slice inside its own file group, which is all that a bucket allows.
pub(super) struct SingleFileSort;

impl Strategy for SingleFileSort {
    fn group(&self, candidates: Vec<Candidate>, limits: &Limits) -> Grouping {
        let mut grouping = Grouping::default();
        for group in candidates.into_iter().map(|candidate| vec![candidate]) {
            let objection =
                if limits.sorted { objection(&group, limits) } else { Some(Reason::NothingToSort) };
            grouping.offer(group, objection, limits);
        }
        grouping
    }

    fn in_place(&self) -> bool {
        true
    }
}

fn output_bytes(group: &[Candidate]) -> u64 {
    group.iter().map(|candidate| candidate.output_bytes).sum()
}

/// Largest first, closing a group when the next slice does not fit.
fn next_fit(mut candidates: Vec<Candidate>, capacity: u64) -> Vec<Vec<Candidate>> {
    candidates.sort_by_key(|candidate| Reverse(candidate.output_bytes));
    let (mut groups, mut filled) = (Vec::<Vec<Candidate>>::new(), 0);
    for candidate in candidates {
        filled += candidate.output_bytes;
        match groups.last_mut().filter(|_| filled <= capacity) {
            Some(open) => open.push(candidate),
            None => {
                filled = candidate.output_bytes;
                groups.push(vec![candidate]);
            }
        }
    }
    groups
}

/// Joins groups until no two fit together, or a second run would merge their outputs.
fn join_smallest(mut groups: Vec<Vec<Candidate>>, capacity: u64) -> Vec<Vec<Candidate>> {
    let sizes = groups.iter().enumerate().map(|(index, group)| Reverse((output_bytes(group), index)));
    let mut smallest: BinaryHeap<_> = sizes.collect();
    while let (Some(Reverse((least, from))), Some(Reverse((next, into)))) = (smallest.pop(), smallest.pop())
        && least + next <= capacity
    {
        let moved = std::mem::take(&mut groups[from]);
        groups[into].extend(moved);
        smallest.push(Reverse((least + next, into)));
    }
    groups.retain(|group| !group.is_empty());
    groups
}

/// Why rewriting `group` would gain nothing.
fn objection(group: &[Candidate], limits: &Limits) -> Option<Reason> {
    let instant = group.first().map(|candidate| &candidate.slice.base_instant);
    if group.len() == 1 && !limits.single_slice_groups {
        Some(Reason::NothingToMerge)
    } else if group.iter().any(|candidate| !candidate.slice.logs.is_empty()) {
        None
    } else if limits.sorted {
        let is_done =
            |candidate: &Candidate| candidate.in_order && Some(&candidate.slice.base_instant) == instant;
        group.iter().all(is_done).then_some(Reason::AlreadySorted)
    } else {
        (limits.output_files(group) >= group.len() as u64).then_some(Reason::NothingToMerge)
    }
}

#[cfg(test)]
mod overlap_tests;
#[cfg(test)]
mod tests;
