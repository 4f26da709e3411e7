//! Z-order and Hilbert keys.
//!
//! A curve runs through each value's rank among a sample, not through its bits. Every column then spreads
//! evenly over the same range, however skewed its values are and whatever prefix they share.

use std::ops::Range;

use hoodoo_pages::Column;

use super::Layout;
use super::keys::window;

/// Ranks have at most this many bits: 16 million cells in two dimensions.
const RANK_BITS: usize = 12;

/// A sample that reaches this many rows is halved.
const SAMPLE_ROWS: usize = 32 << 10;

/// Sampled values are cut to this length.
const SAMPLE_VALUE_BYTES: usize = 256;

fn rank_bits(columns: usize) -> usize {
    RANK_BITS.min(128 / columns)
}

/// The length of a key over so many columns.
pub(super) fn key_bytes(columns: usize) -> usize {
    (columns * rank_bits(columns)).div_ceil(8)
}

/// An even sample of each column, from a number of rows that is not known ahead.
pub(super) struct Sample {
    /// Sortable bytes, or none for a null.
    columns: Vec<Vec<Option<Box<[u8]>>>>,
    /// One row is taken from about every so many, at random so as not to fall in step with the data.
    stride: usize,
    skip: usize,
    random: fastrand::Rng,
}

impl Sample {
    pub fn new(columns: usize) -> Self {
        Self { columns: vec![Vec::new(); columns], stride: 1, skip: 0, random: fastrand::Rng::with_seed(0) }
    }

    pub fn add(&mut self, columns: &[Column<'_>]) {
        let (rows, mut row, mut sortable) = (columns.first().map_or(0, Column::rows), self.skip, Vec::new());
        while row < rows {
            for (column, sample) in columns.iter().zip(&mut self.columns) {
                sample
                    .push(column.value(row).map(|value| sortable_head(column, value, &mut sortable).into()));
            }
            if self.columns[0].len() >= SAMPLE_ROWS {
                self.stride *= 2;
                self.columns.iter_mut().for_each(|sample| sample.retain(|_| self.random.bool()));
            }
            row += self.random.usize(1..2 * self.stride);
        }
        self.skip = row - rows;
    }

    pub fn into_ranks(self) -> Vec<Ranks> {
        let bits = rank_bits(self.columns.len());
        self.columns
            .into_iter()
            .map(|sample| Ranks::new(sample.into_iter().flatten().collect(), bits))
            .collect()
    }
}

#[inline]
fn sortable_head<'a>(column: &Column<'_>, value: &[u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
    buffer.clear();
    column.leaf().kind.write_sortable(&value[..value.len().min(SAMPLE_VALUE_BYTES)], buffer);
    buffer
}

/// Maps one column's values to ranks.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(super) struct Ranks {
    /// What all boundaries start with.
    prefix: Vec<u8>,
    /// Distinct and ascending, with the eight bytes after the prefix apart for a fast search.
    boundaries: Vec<Box<[u8]>>,
    heads: Vec<u64>,
    /// For the values up to each boundary, and for those above the last.
    ranks: Vec<u16>,
}

impl Ranks {
    fn new(mut sample: Vec<Box<[u8]>>, bits: usize) -> Self {
        sample.sort_unstable();
        let steps = if sample.is_empty() { 0 } else { 1 << bits };
        let quantiles: Vec<_> =
            (0..steps).map(|step| &sample[((step + 1) * sample.len() - 1) / steps]).collect();
        let (mut boundaries, mut ranks, mut step) = (Vec::<Box<[u8]>>::new(), Vec::new(), 0);
        for equal in quantiles.chunk_by(|a, b| a == b) {
            // The middle of a frequent value's quantiles, so that two values differ in the highest bit.
            ranks.push((step + equal.len() / 2) as u16);
            boundaries.push(equal[0].clone());
            step += equal.len();
        }
        ranks.push(((1 << bits) - 1) as u16);
        let ends = boundaries.first().zip(boundaries.last());
        let shared =
            ends.into_iter().flat_map(|(first, last)| first.iter().zip(last)).take_while(|(a, b)| a == b);
        let prefix: Vec<u8> = shared.map(|(&byte, _)| byte).collect();
        let heads = boundaries.iter().map(|boundary| head(boundary, prefix.len())).collect();
        Self { prefix, boundaries, heads, ranks }
    }

    #[inline]
    fn of(&self, value: &[u8]) -> u16 {
        if !value.starts_with(&self.prefix) {
            return if *value < *self.prefix { 0 } else { self.ranks[self.boundaries.len()] };
        }
        let head = head(value, self.prefix.len());
        let mut index = self.heads.partition_point(|&boundary| boundary < head);
        if self.heads.get(index) == Some(&head) && value.len() > self.prefix.len() + 8 {
            index += self.boundaries[index..].partition_point(|boundary| **boundary < *value);
        }
        self.ranks[index]
    }
}

#[inline]
fn head(value: &[u8], after: usize) -> u64 {
    (window(value, after) >> 64) as u64
}

/// The keys of `rows`, end to end.
pub(super) fn keys(
    layout: Layout,
    columns: &[Column<'_>],
    ranks: &[Ranks],
    descending: &[bool],
    rows: Range<usize>,
) -> Vec<u8> {
    let (bits, mut sortable) = (rank_bits(columns.len()), Vec::new());
    let axes = columns.iter().zip(ranks).zip(descending).map(|((column, ranks), &descending)| {
        let flip = if descending { (1 << bits) - 1 } else { 0 };
        let mut rank = |value| ranks.of(sortable_head(column, value, &mut sortable)) ^ flip;
        column.read(rows.clone()).map(|value| value.map_or(0, &mut rank)).collect()
    });
    let mut axes: Vec<Vec<u16>> = axes.collect();
    if layout == Layout::Hilbert {
        turn_to_hilbert(&mut axes, bits);
    }
    interleave(&axes, bits)
}

/// Rewrites points so that interleaving their bits gives their distance along a Hilbert curve.
///
/// This is the method of Skilling's "Programming the Hilbert curve", applied to whole columns without a
/// branch so that it vectorises.
fn turn_to_hilbert(axes: &mut [Vec<u16>], bits: usize) {
    let Some((first, others)) = axes.split_first_mut() else { return };
    let all_if_set = |value: u16, bit: usize| (value >> bit & 1).wrapping_neg();
    for bit in (1..bits).rev() {
        let below = (1 << bit) - 1;
        first.iter_mut().for_each(|first| *first ^= below & all_if_set(*first, bit));
        for axis in others.iter_mut() {
            for (first, value) in first.iter_mut().zip(axis) {
                let reflected = all_if_set(*value, bit);
                let exchanged = (*first ^ *value) & below & !reflected;
                *first ^= exchanged | below & reflected;
                *value ^= exchanged;
            }
        }
    }
    for axis in 1..axes.len() {
        let (earlier, later) = axes.split_at_mut(axis);
        later[0].iter_mut().zip(&earlier[axis - 1]).for_each(|(value, previous)| *value ^= previous);
    }
    let parity_above =
        |&last: &u16| [1, 2, 4, 8].iter().fold(last, |parity, shift| parity ^ parity >> shift) >> 1;
    let flips: Vec<u16> = axes[axes.len() - 1].iter().map(parity_above).collect();
    axes.iter_mut().for_each(|axis| axis.iter_mut().zip(&flips).for_each(|(value, flip)| *value ^= flip));
}

fn interleave(axes: &[Vec<u16>], bits: usize) -> Vec<u8> {
    let (rows, width) = (axes[0].len(), key_bytes(axes.len()));
    let mut keys = vec![0; rows * width];
    let mut planes = (0..bits).rev().flat_map(|bit| axes.iter().map(move |axis| (axis, bit)));
    for byte in 0..width {
        let mut bytes = vec![0u8; rows];
        for ((axis, bit), place) in planes.by_ref().take(8).zip((0..8).rev()) {
            bytes.iter_mut().zip(axis).for_each(|(byte, value)| *byte |= ((value >> bit & 1) as u8) << place);
        }
        keys.iter_mut().skip(byte).step_by(width).zip(bytes).for_each(|(slot, byte)| *slot = byte);
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hilbert_curve_steps_to_a_neighbour_each_time() {
        for (dimensions, bits) in [(2, 5), (3, 3), (4, 2)] {
            let cells = 1usize << (dimensions * bits);
            let coordinate = |cell: usize, axis: usize| (cell >> (axis * bits) & ((1 << bits) - 1)) as u16;
            let mut axes: Vec<Vec<u16>> =
                (0..dimensions).map(|axis| (0..cells).map(|cell| coordinate(cell, axis)).collect()).collect();
            turn_to_hilbert(&mut axes, bits);
            let keys = interleave(&axes, bits);
            let mut path: Vec<_> = keys.chunks(key_bytes(dimensions)).zip(0..).collect();
            path.sort_unstable();
            for step in path.windows(2) {
                let distance: u16 = (0..dimensions)
                    .map(|axis| coordinate(step[0].1, axis).abs_diff(coordinate(step[1].1, axis)))
                    .sum();
                assert_eq!(distance, 1);
            }
        }
    }

    #[test]
    fn ranks_spread_values_that_share_a_long_prefix() {
        let value = |number: u32| {
            format!("https://example.com/{}/same/same/{:05}", number / 5000, number).into_bytes()
        };
        let ranks = Ranks::new((0..10_000).map(|number| value(number).into()).collect(), 12);
        for number in [0, 2500, 5000, 9999] {
            assert!(u32::from(ranks.of(&value(number))).abs_diff(number * 4096 / 10_000) <= 1);
        }
        assert_eq!((ranks.of(b"a"), ranks.of(b"z")), (0, 4095));
    }
}
