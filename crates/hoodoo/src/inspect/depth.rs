//! Clustering depth: how many files of a partition a search for one value must open.

use rayon::prelude::*;
use serde::Serialize;

use super::ranges::{self, Axis};
use crate::error::{Error, Result};
use crate::filter::{Column, Key};
use crate::read::State;

/// How far base files overlap on one column. Files that share only an end value do not overlap.
#[derive(Clone, Debug, Serialize)]
pub struct Depth {
    /// The column.
    pub column: String,
    /// The number of files over a value, averaged over each file's range and then over the files by size.
    pub mean: f64,
    /// The most files over any value.
    pub max: u64,
    /// The least value in the table.
    pub least: Option<String>,
    /// The greatest.
    pub greatest: Option<String>,
    /// The base files that are left out, because their values are all null or have no statistics.
    pub files_without_bounds: u64,
    /// The other base files, by partition and then by range.
    #[serde(skip)]
    pub ranges: Vec<FileRange>,
}

/// One base file's values.
#[derive(Clone, Debug, PartialEq)]
pub struct FileRange {
    /// The file's folder.
    pub partition: String,
    /// Its length.
    pub bytes: u64,
    /// Its least value, from 0 for the table's least to 1 for the table's greatest.
    pub from: f64,
    /// Its greatest value, on the same scale.
    pub to: f64,
}

impl Depth {
    pub(super) fn measure(state: &State, column: &Column) -> Result<Self> {
        if column.data_type.is_nested() {
            return Err(Error::usage(format!(
                "{} has no order: it is a struct, a list or a map",
                column.name
            )));
        }
        let bounds = ranges::of_base_files(state, column)?;
        let files =
            state.slices.iter().zip(&bounds).filter_map(|(slice, bounds)| Some((slice, bounds.as_ref()?)));
        let mut files: Vec<_> = files.collect();
        files.par_sort_unstable_by_key(|&(slice, bounds)| (&slice.partition, bounds));
        let keys = files.iter().flat_map(|(_, (least, greatest))| [least, greatest]);
        let axis = Axis::new(&column.data_type, keys.clone());

        let (mut weighted, mut max) = (0.0, 0);
        for own in files.chunk_by(|a, b| a.0.partition == b.0.partition) {
            let (means, most) =
                depths(&own.iter().map(|(_, bounds)| *bounds).collect::<Vec<_>>(), |key| axis.place(key));
            weighted +=
                own.iter().zip(means).map(|((slice, _), mean)| slice.base_bytes() as f64 * mean).sum::<f64>();
            max = max.max(most);
        }
        let ranges = files.iter().map(|(slice, (least, greatest))| FileRange {
            partition: slice.partition.clone(),
            bytes: slice.base_bytes(),
            from: axis.place(least),
            to: axis.place(greatest),
        });
        Ok(Self {
            column: column.name.clone(),
            mean: weighted / files.iter().map(|(slice, _)| slice.base_bytes()).sum::<u64>().max(1) as f64,
            max,
            least: keys.clone().min().map(|key| axis.label(key)),
            greatest: keys.max().map(|key| axis.label(key)),
            files_without_bounds: (state.slices.iter().filter(|it| it.base.is_some()).count() - files.len())
                as u64,
            ranges: ranges.collect(),
        })
    }
}

/// The mean depth over each range, and the greatest depth anywhere.
fn depths(ranges: &[&(Key, Key)], place: impl Fn(&Key) -> f64) -> (Vec<f64>, u64) {
    let mut ends: Vec<_> = ranges.iter().flat_map(|(least, greatest)| [least, greatest]).collect();
    ends.par_sort_unstable();
    ends.dedup();
    let rank = |key| ends.partition_point(|end| *end < key);
    let ranks: Vec<_> = ranges.iter().map(|(least, greatest)| (rank(least), rank(greatest))).collect();
    let (mut opened, mut closed) = (vec![0u64; ends.len()], vec![0u64; ends.len()]);
    for &(start, end) in ranks.iter().filter(|(start, end)| start < end) {
        opened[start] += 1;
        closed[end] += 1;
    }
    // At each end: the ranges that pass over it, the depth just above it, and the area under the depth below it.
    let (mut steps, mut above, mut area) = (Vec::with_capacity(ends.len()), 0, 0.0);
    for (at, end) in ends.iter().enumerate() {
        area += above as f64 * (place(end) - place(ends[at.saturating_sub(1)]));
        let over = above - closed[at];
        above = over + opened[at];
        steps.push((over, above, area));
    }
    let constants = ranks.iter().filter(|(start, end)| start == end).map(|&(at, _)| steps[at].0 + 1);
    let max = steps.iter().map(|step| step.1).chain(constants).max().unwrap_or(0);
    let mean = |&(start, end): &(usize, usize)| match place(ends[end]) - place(ends[start]) {
        _ if start == end => (steps[start].0 + 1) as f64,
        // Beside an outlier a range can be too short for the axis to tell its ends apart.
        ..1e-9 => steps[start].1 as f64,
        length => ((steps[end].2 - steps[start].2) / length).clamp(1.0, max as f64),
    };
    (ranks.iter().map(mean).collect(), max)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(ranges: &[(i32, i32)]) -> (Vec<f64>, u64) {
        let ranges: Vec<_> = ranges.iter().map(|&(from, to)| (Key::number(from), Key::number(to))).collect();
        let place =
            |key: &Key| if let Key::Number(number) = key { number.as_i128() as f64 / 16.0 } else { 0.0 };
        depths(&ranges.iter().collect::<Vec<_>>(), place)
    }

    #[test]
    fn depth_counts_the_ranges_over_a_value() {
        assert_eq!(of(&[(0, 8); 3]), (vec![3.0; 3], 3));
        assert_eq!(of(&[(0, 8), (4, 12)]), (vec![1.5, 1.5], 2));
        assert_eq!(of(&[(0, 8), (2, 2)]), (vec![1.0, 2.0], 2));
    }

    #[test]
    fn ranges_that_only_touch_do_not_overlap() {
        assert_eq!(of(&[(0, 4), (4, 4), (4, 4), (4, 9), (12, 16)]), (vec![1.0; 5], 1));
    }
}
