//! The strategy that keeps a table sorted by rewriting only what is worth its bytes.
//!
//! Unsorted slices are always rewritten. A sorted file joins them only once enough of the data in its range
//! lies elsewhere. New rows thus gather in a thin sorted layer, which is merged into the rest now and then.

use std::collections::HashMap;

use super::crowding::{self, Crowding, Placed, mean_share};
use super::{Candidate, Grouping, Limits, Strategy};
use crate::cluster::report::Reason;

/// How much overlap makes a sorted file worth rewriting, as a [`Crowding::share`].
#[derive(Clone, Copy)]
struct Bar {
    /// For one file on its own.
    file: f64,
    /// For the files of one sort together. A layer merged into only some of them would straddle the others.
    run: f64,
    /// The fewest small files worth merging for their size alone.
    small_files: usize,
}

/// With an eighth, appends of 1% cost about an eighth of a full sort each, and keys lie in two or three files.
const WITH_NEW_ROWS: Bar = Bar { file: 1.0 / 3.0, run: 1.0 / 8.0, small_files: 2 };
/// Higher, so that estimates that shift in a rewrite do not give a second run work.
const WITHOUT_NEW_ROWS: Bar = Bar { file: 0.45, run: 1.0 / 4.0, small_files: 4 };

/// A file with a smaller share than this is no part of an overlap.
const GRAZED: f64 = 1.0 / 32.0;

/// A small file is rewritten only along with this many times its bytes, so that a row is rewritten a
/// logarithmic number of times on its way into a full file.
const LEAST_COMPANY: f64 = 0.75;

pub(super) struct Overlap;

/// Files that share a fate.
struct Unit {
    files: Vec<Placed>,
    bytes: u64,
    /// Why they stay, if they do.
    stays: Option<Reason>,
}

impl Unit {
    fn new(files: Vec<Placed>, stays: Option<Reason>) -> Self {
        Self { bytes: files.iter().map(|file| file.candidate.output_bytes).sum(), files, stays }
    }

    fn of_one(file: Placed, stays: Option<Reason>) -> Self {
        Self::new(vec![file], stays)
    }

    fn absorb(&mut self, other: &mut Self) {
        self.files.append(&mut other.files);
        self.bytes += std::mem::take(&mut other.bytes);
    }
}

impl Strategy for Overlap {
    fn group(&self, candidates: Vec<Candidate>, limits: &Limits) -> Grouping {
        let files = crowding::place(candidates);
        let bar = if has_new_rows(&files) { WITH_NEW_ROWS } else { WITHOUT_NEW_ROWS };
        let mut units = Vec::new();
        let crowded = keep_crowded(files, bar, &mut units);
        for files in connected(crowded) {
            cut_to_size(files, bar, limits, &mut units);
        }
        units.sort_by_cached_key(|unit| unit.files.iter().map(|file| file.range().start).min());
        join_within(&mut units, limits.group_bytes);
        for small in units.split_mut(|unit| unit.bytes >= limits.target_bytes / 2) {
            merge_small(small, bar, limits);
        }
        join_within(&mut units, limits.group_bytes);

        let mut grouping = Grouping::default();
        for Unit { files, stays, .. } in units.into_iter().filter(|unit| !unit.files.is_empty()) {
            let is_barred = files.len() == 1 && !limits.single_slice_groups;
            let objection = stays.or(is_barred.then_some(Reason::NothingToMerge));
            grouping.offer(files.into_iter().map(|file| file.candidate).collect(), objection, limits);
        }
        grouping
    }

    /// The overlap that goes for each byte, and among equals the files that go.
    fn gain(&self, group: &[Candidate], limits: &Limits) -> f64 {
        let fewer_files = 1.0 - limits.output_files(group) as f64 / group.len() as f64;
        mean_share(crowding::measure(&crowding::place(group.to_vec())).iter()) + fewer_files / 100.0
    }

    fn goes_by_bounds(&self) -> bool {
        true
    }
}

fn has_new_rows(files: &[Placed]) -> bool {
    files.iter().any(|file| !file.candidate.in_order)
}

/// Sets sorted files aside until those left overlap each other enough.
fn keep_crowded(mut files: Vec<Placed>, bar: Bar, set_aside: &mut Vec<Unit>) -> Vec<Placed> {
    while files.iter().any(|file| file.candidate.in_order) {
        let mut reasons = reasons_to_stay(&files, bar);
        if reasons.is_empty() {
            break;
        }
        for (index, file) in std::mem::take(&mut files).into_iter().enumerate() {
            match reasons.remove(&index) {
                None => files.push(file),
                stays => set_aside.push(Unit::of_one(file, stays)),
            }
        }
    }
    files
}

fn reasons_to_stay(files: &[Placed], bar: Bar) -> HashMap<usize, Reason> {
    let mut runs: HashMap<_, Vec<Crowding>> = HashMap::new();
    for one in crowding::measure(files) {
        files[one.file].run().into_iter().for_each(|run| runs.entry(run).or_default().push(one));
    }
    let staying = runs.values().flat_map(|run| {
        let is_due = mean_share(run.iter().filter(|one| one.share >= GRAZED)) >= bar.run;
        run.iter().filter(move |one| one.share < if is_due { GRAZED } else { bar.file })
    });
    let reason = |share| if share > 0.0 { Reason::LittleOverlap } else { Reason::AlreadySorted };
    staying.map(|one| (one.file, reason(one.share))).collect()
}

/// The sets of files that overlap in the first column, directly or through others.
fn connected(mut files: Vec<Placed>) -> Vec<Vec<Placed>> {
    files.sort_by_key(|file| file.range().start);
    let (mut sets, mut end) = (Vec::<Vec<Placed>>::new(), 0);
    for file in files {
        let joins = file.range().start < end;
        end = end.max(file.range().end);
        match sets.last_mut().filter(|_| joins) {
            Some(set) => set.push(file),
            None => sets.push(vec![file]),
        }
    }
    sets
}

/// Makes one unit of overlapping files, or several of neighbours if the user has bounded a group or the run.
fn cut_to_size(files: Vec<Placed>, bar: Bar, limits: &Limits, units: &mut Vec<Unit>) {
    let whole = Unit::new(files, None);
    let cap = limits.given_group_bytes.unwrap_or(u64::MAX);
    if whole.bytes <= cap.min(limits.budget) {
        return units.push(whole);
    }
    // These are the outputs of groups of that size, which would be shuffled again by every run.
    if whole.bytes > cap && !has_new_rows(&whole.files) {
        return units
            .extend(whole.files.into_iter().map(|file| Unit::of_one(file, Some(Reason::GroupLimit))));
    }
    let mut parts: Vec<_> = whole.files.into_iter().map(|file| Unit::of_one(file, None)).collect();
    parts.sort_by_key(|part| part.files[0].range().start + part.files[0].range().end);
    join_within(&mut parts, cap.min(limits.budget));
    for part in parts {
        let crowded = keep_crowded(part.files, bar, units);
        units.extend((!crowded.is_empty()).then(|| Unit::new(crowded, None)));
    }
}

/// Neighbours that are rewritten anyway fill their files together.
fn join_within(units: &mut Vec<Unit>, bytes: u64) {
    units.dedup_by(|next, unit| {
        let joins = unit.stays.is_none() && next.stays.is_none() && unit.bytes + next.bytes <= bytes;
        if joins {
            unit.absorb(next);
        }
        joins
    });
}

/// Marks neighbouring small units of like size to be rewritten.
fn merge_small(units: &mut [Unit], bar: Bar, limits: &Limits) {
    let mut stretches = vec![units];
    while let Some(units) = stretches.pop() {
        let Some((at, largest)) =
            units.iter().map(|unit| unit.bytes).enumerate().max_by_key(|&(_, bytes)| bytes)
        else {
            continue;
        };
        let bytes: u64 = units.iter().map(|unit| unit.bytes).sum();
        if ((bytes - largest) as f64) < largest as f64 * LEAST_COMPANY {
            let (before, after) = units.split_at_mut(at);
            stretches.extend([before, &mut after[1..]]);
            continue;
        }
        let files_each = |bytes: u64| bytes.div_ceil(limits.target_bytes);
        let has_room = units.windows(2).all(|pair| pair[0].bytes + pair[1].bytes <= limits.group_bytes);
        let is_capped = units.iter().any(|unit| unit.stays == Some(Reason::GroupLimit));
        if units.len() >= bar.small_files && files_each(bytes) < units.len() as u64 && has_room && !is_capped
        {
            units.iter_mut().for_each(|unit| unit.stays = None);
        }
    }
}
