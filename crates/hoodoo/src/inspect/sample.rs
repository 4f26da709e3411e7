//! An even sample of a partition's rows.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use rayon::prelude::*;

use crate::error::Result;
use crate::slice::{SliceReader, row_weights};
use crate::view::FileSlice;

/// How much of one partition may be read and kept.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) read_bytes: u64,
    pub(super) rows: usize,
    pub(super) memory_bytes: u64,
}

pub(super) struct Sample {
    pub(super) batches: Vec<RecordBatch>,
    /// How many of the partition's rows each stands for.
    pub(super) weight: f64,
}

impl Sample {
    /// Samples the `columns` of `slices`. The same table gives the same sample.
    pub(super) fn take(
        reader: &SliceReader,
        slices: &[FileSlice],
        columns: &[usize],
        limits: Limits,
    ) -> Result<Self> {
        let bytes: u64 = slices.iter().map(FileSlice::bytes).sum();
        let affordable = slices.len() as f64 * limits.read_bytes as f64 / bytes.max(1) as f64;
        let mut read = FileSlice::spread(slices, (affordable as usize).max(1));
        read.sort_by_key(|slice| (&slice.base_instant, &slice.file_id));
        let read_bytes: u64 = read.iter().map(|slice| slice.bytes()).sum();

        let lanes: Vec<_> = read.chunks(read.len().div_ceil(rayon::current_num_threads()).max(1)).collect();
        let share = Limits {
            rows: limits.rows / lanes.len().max(1),
            memory_bytes: limits.memory_bytes / lanes.len().max(1) as u64,
            ..limits
        };
        let lanes = lanes.into_par_iter().enumerate().map(|(lane, slices)| {
            let mut kept = Kept::new(lane as u64);
            for slice in slices {
                reader
                    .read(slice, columns, share.memory_bytes)?
                    .try_for_each(|batch| kept.add(&batch?, share))?;
            }
            Ok(kept)
        });
        let mut lanes = lanes.collect::<Result<Vec<_>>>()?;
        let chance = lanes.iter().map(|kept| kept.chance).fold(1.0, f64::min);
        lanes.iter_mut().try_for_each(|kept| kept.thin_to(chance))?;
        let total = |count: fn(&Kept) -> usize| lanes.iter().map(count).sum::<usize>().max(1) as f64;
        let weight =
            total(|kept| kept.seen) / total(|kept| kept.rows) * bytes as f64 / read_bytes.max(1) as f64;
        Ok(Self { batches: lanes.into_iter().flat_map(|kept| kept.batches).collect(), weight })
    }
}

/// Each row seen so far is among `batches` with the same chance.
struct Kept {
    batches: Vec<RecordBatch>,
    chance: f64,
    seen: usize,
    rows: usize,
    bytes: usize,
    random: fastrand::Rng,
}

impl Kept {
    fn new(seed: u64) -> Self {
        Self {
            batches: Vec::new(),
            chance: 1.0,
            seen: 0,
            rows: 0,
            bytes: 0,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    fn add(&mut self, batch: &RecordBatch, limits: Limits) -> Result<()> {
        self.seen += batch.num_rows();
        self.keep(batch, self.chance)?;
        if self.rows > limits.rows || self.bytes as u64 > limits.memory_bytes {
            self.thin_to(self.chance * 0.7)?;
        }
        Ok(())
    }

    fn thin_to(&mut self, chance: f64) -> Result<()> {
        let survival = chance / std::mem::replace(&mut self.chance, chance);
        (self.rows, self.bytes) = (0, 0);
        std::mem::take(&mut self.batches).into_iter().try_for_each(|batch| self.keep(&batch, survival))
    }

    fn keep(&mut self, batch: &RecordBatch, chance: f64) -> Result<()> {
        let drawn: Vec<_> = (0..batch.num_rows()).map(|_| self.random.f64() < chance).collect();
        let kept = filter_record_batch(batch, &BooleanArray::from(drawn))?;
        self.rows += kept.num_rows();
        self.bytes += row_weights(kept.columns(), kept.num_rows()).iter().sum::<usize>();
        self.batches.extend((kept.num_rows() > 0).then_some(kept));
        Ok(())
    }
}
