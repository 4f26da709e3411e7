//! Measures how much files overlap, from their bounds alone.
//!
//! Bounds are replaced by their ranks, so any type and any skew will do. A file's rows are taken to be spread
//! like those of the files around it.

use std::cmp::Reverse;
use std::ops::Range;

use super::Candidate;

/// The width of the gap between two bounds, where a bound itself has width 1. Files that only share an end
/// value thus barely overlap, and a file of one value still has a width.
const GAP: u64 = 64;

/// More unsorted files than this are measured by a sample, as all of them are rewritten anyway.
const MOST_UNSORTED: usize = 256;

/// A candidate, and where it lies in each column that the order clusters.
#[derive(Debug)]
pub(super) struct Placed {
    pub candidate: Candidate,
    ranges: Vec<Range<u64>>,
}

impl Placed {
    /// Where it lies in the first column.
    pub fn range(&self) -> &Range<u64> {
        &self.ranges[0]
    }

    /// What the files of one sort have in common.
    pub fn run(&self) -> Option<(&str, &str)> {
        let slice = &self.candidate.slice;
        let prefix = slice.file_id.rsplit_once('-').map_or(&slice.file_id[..], |(prefix, _)| prefix);
        self.candidate.in_order.then_some((&slice.base_instant, prefix))
    }

    /// The size of the space that it shares with `other`.
    fn shared_with(&self, other: &Self) -> f64 {
        let length =
            |(a, b): (&Range<u64>, &Range<u64>)| a.end.min(b.end).saturating_sub(a.start.max(b.start));
        self.ranges.iter().zip(&other.ranges).map(|pair| length(pair) as f64).product()
    }

    /// The bounds of one sort's files meet where values tie, and wherever a curve turns.
    fn follows(&self, other: &Self, shared: f64) -> bool {
        (self.ranges.len() > 1 || shared <= 1.0) && self.run().is_some() && self.run() == other.run()
    }
}

/// A file with unknown bounds lies everywhere.
pub(super) fn place(candidates: Vec<Candidate>) -> Vec<Placed> {
    let columns = candidates.iter().map(|candidate| candidate.bounds.len()).max().unwrap_or(0).max(1);
    let mut ranges = vec![Vec::new(); candidates.len()];
    for column in 0..columns {
        let bounds = || candidates.iter().map(|candidate| candidate.bounds.get(column)?.as_ref());
        let mut ends: Vec<_> = bounds().flatten().flat_map(|bounds| [&bounds.min, &bounds.max]).collect();
        ends.sort_unstable();
        ends.dedup();
        let at = |end: &Vec<u8>| ends.partition_point(|&known| known < end) as u64 * GAP;
        let everywhere = 0..ends.len().saturating_sub(1) as u64 * GAP + 1;
        for (ranges, bounds) in ranges.iter_mut().zip(bounds()) {
            ranges.push(bounds.map_or(everywhere.clone(), |bounds| at(&bounds.min)..at(&bounds.max) + 1));
        }
    }
    candidates.into_iter().zip(ranges).map(|(candidate, ranges)| Placed { candidate, ranges }).collect()
}

/// One file's part in the overlap.
#[derive(Clone, Copy, Debug)]
pub(super) struct Crowding {
    /// Its position among those measured.
    pub file: usize,
    /// Its bytes, and those of the files that it stands for.
    pub bytes: f64,
    /// The share of the data within its bounds that other files hold: 7/8 for each of eight equal files.
    pub share: f64,
}

/// Measures every sorted file, and the unsorted ones or a sample of them.
pub(super) fn measure(files: &[Placed]) -> Vec<Crowding> {
    let bytes = |file: usize| files[file].candidate.output_bytes.max(1);
    let (sorted, mut unsorted): (Vec<_>, Vec<_>) =
        (0..files.len()).partition(|&file| files[file].candidate.in_order);
    unsorted.sort_by_key(|&file| Reverse(bytes(file)));
    let samples = unsorted.chunks(unsorted.len().div_ceil(MOST_UNSORTED).max(1));
    let mut measured: Vec<_> = (sorted.chunks(1).chain(samples))
        .map(|alike| Crowding {
            file: alike[0],
            bytes: alike.iter().map(|&file| bytes(file) as f64).sum(),
            share: 0.0,
        })
        .collect();
    measured.sort_by_key(|one| files[one.file].range().start);

    let placed: Vec<_> = measured.iter().map(|one| &files[one.file]).collect();
    let mut within: Vec<_> = measured.iter().map(|one| one.bytes).collect();
    each_cover(&placed, |covered, by, part| within[by] += measured[covered].bytes * part);
    each_cover(&placed, |covered, by, part| {
        measured[covered].share += part * measured[by].bytes / within[by];
    });
    measured
}

/// Gives the part of each file that each other file covers. `files` ascend by their start.
fn each_cover(files: &[&Placed], mut visit: impl FnMut(usize, usize, f64)) {
    let sizes: Vec<_> = files.iter().map(|file| file.shared_with(file)).collect();
    for (a, file) in files.iter().enumerate() {
        let later = files.iter().enumerate().skip(a + 1);
        for (b, other) in later.take_while(|(_, other)| other.range().start < file.range().end) {
            let shared = file.shared_with(other);
            if shared > 0.0 && !file.follows(other, shared) {
                visit(a, b, shared / sizes[a]);
                visit(b, a, shared / sizes[b]);
            }
        }
    }
}

/// The mean share, by bytes.
pub(super) fn mean_share<'a>(measured: impl Iterator<Item = &'a Crowding>) -> f64 {
    let (shared, all) =
        measured.fold((0.0, 0.0), |(shared, all), one| (shared + one.share * one.bytes, all + one.bytes));
    shared / f64::max(all, 1.0)
}
