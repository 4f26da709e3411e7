//! Cutting one sort into key ranges, which several machines can sort apart.

use hoodoo_pages::{Column, Leaf};
use serde::{Deserialize, Serialize};

use super::curve::Ranks;
use super::{Sorter, merge, permutation, runs};
use crate::datafile::{Queue, RowGroups, Segment};
use crate::error::Result;

const SAMPLE_KEYS: usize = 16 << 10;

/// Any bytes can part two ranges, so long keys are cut to this length.
const BOUND_BYTES: usize = 256;

/// The rows whose sort keys lie between two bounds. Equal keys fall into one range.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRange {
    /// All ranges of a curve must place rows by the same ranks.
    ranks: Option<Vec<Ranks>>,
    from: Vec<u8>,
    below: Option<Vec<u8>>,
}

impl KeyRange {
    /// The rows of `keys` that it holds, in order.
    pub(super) fn sorted_rows(&self, keys: &Column<'_>) -> Result<Vec<u32>> {
        let (leaf, mut rows, mut plain) = (keys.leaf(), Vec::new(), Vec::new());
        for (key, row) in keys.read(0..keys.rows()).flatten().zip(0..) {
            if key >= &self.from[..] && self.below.as_deref().is_none_or(|below| key < below) {
                if leaf.kind.width().is_none() {
                    plain.extend_from_slice(&(key.len() as u32).to_le_bytes());
                }
                plain.extend_from_slice(key);
                rows.push(row);
            }
        }
        if rows.is_empty() {
            return Ok(rows);
        }
        let mut own = Column::without_dictionary(leaf);
        own.extend(&plain, rows.len())?;
        drop(plain);
        Ok(permutation::permutation(&own).into_iter().map(|nth| rows[nth as usize]).collect())
    }
}

impl Sorter<'_> {
    /// Ranges that cover all keys and meet at `cuts`, which are ascending fractions of a sample's rows.
    ///
    /// `sample` gives those rows, with just the leaves at the given positions. Cuts inside a run of equal keys
    /// fall together.
    pub fn ranges<'s>(
        &'s self,
        cuts: &[f64],
        sample: impl Fn(&[usize], &'s [Leaf]) -> Queue<'s>,
    ) -> Result<Vec<KeyRange>> {
        let (sample, memory) =
            (|| sample(self.keys.positions(), self.keys.leaves()), self.workspace.bytes / 4);
        let ranks = self.keys.sample(sample, memory)?;
        let keys = self.sample_keys(sample(), ranks.as_ref(), memory)?;
        let at = |cut: &f64| keys.get((cut * keys.len() as f64) as usize).filter(|&key| *key > keys[0]);
        let mut bounds: Vec<_> = cuts.iter().filter_map(at).cloned().collect();
        bounds.dedup();
        let starts = [Vec::new()].into_iter().chain(bounds.clone());
        let ends = bounds.into_iter().map(Some).chain([None]);
        Ok(starts.zip(ends).map(|(from, below)| KeyRange { ranks: ranks.clone(), from, below }).collect())
    }

    /// An even sample of the keys of `input`, sorted.
    fn sample_keys(
        &self,
        mut input: Queue<'_>,
        ranks: Option<&Vec<Ranks>>,
        memory: u64,
    ) -> Result<Vec<Vec<u8>>> {
        let (mut sample, mut seen, mut random) = (Vec::new(), 0, fastrand::Rng::with_seed(0));
        while let rows @ 1.. =
            input.look_ahead(usize::MAX, |footprint| footprint.bytes(usize::MAX) <= memory)?.rows
        {
            let segments = input.front(rows);
            let columns = self.keys.leaves().iter().enumerate();
            let columns =
                columns.map(|(index, leaf)| Column::decode(leaf, &Segment::column(&segments, index)));
            let keys = self.keys.make(&columns.collect::<Result<Vec<_>, _>>()?, ranks, memory)?;
            for key in keys.read(0..keys.rows()).flatten() {
                let head = &key[..key.len().min(BOUND_BYTES)];
                seen += 1;
                if sample.len() < SAMPLE_KEYS {
                    sample.push(head.to_vec());
                } else if let Some(slot) = sample.get_mut(random.usize(..seen)) {
                    head.clone_into(slot);
                }
            }
            input.advance(keys.rows());
        }
        sample.sort_unstable();
        Ok(sample)
    }

    /// Sorts the rows of `input` that `range` holds. `None` if it holds none.
    pub fn sort_range<'s>(
        &'s self,
        input: Queue<'s>,
        range: &KeyRange,
    ) -> Result<Option<Box<dyn RowGroups + 's>>> {
        let runs = runs::spill_within(self, input, range.ranks.as_ref(), Some(range))?;
        if runs.is_empty() {
            return Ok(None);
        }
        Ok(Some(Box::new(merge::merge(self, runs)?)))
    }
}
