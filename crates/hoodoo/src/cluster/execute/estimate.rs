//! Predicts how much output each slice will make, so that groups fill their files.
//!
//! File sizes say little: a footer can be most of a small file, and merged dictionaries shrink the rest.

use rayon::prelude::*;

use super::Rewriter;
use super::inputs::{Inputs, LOG_TO_PARQUET};
use crate::datafile::{Nowhere, Workspace, read_footer};
use crate::error::Result;
use crate::storage::Extent;
use crate::view::FileSlice;

/// A trial merge takes at most this much data, in at most this many slices.
const TRIAL_BYTES: u64 = 16 << 20;
const TRIAL_SLICES: usize = 1000;

/// Slices with more data than this barely shrink when merged.
const SMALL_BYTES: u64 = TRIAL_BYTES / 4;

impl Rewriter {
    /// The output bytes of each of one partition's candidate slices.
    pub fn estimate(&self, slices: &[FileSlice]) -> Result<Vec<u64>> {
        let target = self.settings.target_file_bytes;
        // It all goes into one file that is far from full, whatever the exact sizes.
        if slices.iter().map(FileSlice::bytes).sum::<u64>() <= target / 2 {
            return Ok(slices.iter().map(FileSlice::bytes).collect());
        }
        self.table.storage().expect(slices.iter().flat_map(FileSlice::base_file), Extent::Footer);
        let sizes = slices.par_iter().map(|slice| self.data_bytes(slice)).collect::<Result<Vec<_>>>()?;
        let is_small = |size: u64| size <= SMALL_BYTES.min(target / 2);
        let small: Vec<_> =
            slices.iter().zip(sizes.iter().copied()).filter(|&(_, size)| is_small(size)).collect();
        if sizes.iter().sum::<u64>() <= target / 2 || small.len() < 2 {
            return Ok(sizes);
        }
        let small_bytes: u64 = small.iter().map(|(_, size)| size).sum();
        let count = (small.len() as u64 * target.min(TRIAL_BYTES) / small_bytes.max(1)) as usize;
        let count = count.clamp(2, small.len().min(TRIAL_SLICES));
        let sample = (0..count).map(|nth| small[(2 * nth + 1) * small.len() / (2 * count)]);
        let (sample, sample_sizes): (Vec<_>, Vec<_>) =
            sample.map(|(slice, size)| (slice.clone(), size)).unzip();
        let ratio = self.merged_bytes(&sample)? as f64 / sample_sizes.iter().sum::<u64>().max(1) as f64;
        // A larger file is already merged, and stays as large as it is, key filter and all.
        let estimate = |(slice, size): (&FileSlice, u64)| match is_small(size) {
            true => (size as f64 * ratio).ceil() as u64,
            false => size.max(slice.base_bytes().min(size + size / 4)),
        };
        Ok(slices.iter().zip(sizes).map(estimate).collect())
    }

    fn data_bytes(&self, slice: &FileSlice) -> Result<u64> {
        let footer = slice
            .base
            .as_ref()
            .map(|base| read_footer(self.table.storage(), slice.path(&base.name), base.size));
        let base = footer.transpose()?.map_or(0, |footer| footer.data_bytes().min(slice.base_bytes()));
        Ok(base + (slice.log_bytes() as f64 * LOG_TO_PARQUET) as u64)
    }

    /// Merges `slices` without storing the result.
    fn merged_bytes(&self, slices: &[FileSlice]) -> Result<u64> {
        let scratch = self.scratch(self.working_bytes);
        let inputs = Inputs::new(self, slices, Workspace::new(self.working_bytes, &scratch))?;
        Ok(self.write(&inputs, None, u64::MAX, &Nowhere)?.iter().map(|file| file.size).sum())
    }
}
