//! Rewriting one sorted group as several key ranges.

use super::inputs::Inputs;
use super::{Observer, RewriteSettings, Rewriter, Rewritten, Task};
use crate::datafile::{Queue, Workspace};
use crate::error::Result;
use crate::sort::{KeyRange, Sorter};

/// The bounds come from the sort columns of this many slices for each range.
const SAMPLED_SLICES: usize = 16;

impl Rewriter {
    /// The ranges into which `cuts`, which are fractions of its rows, part `task`. `None` stands for all rows.
    ///
    /// A bucket is one file, and a read-back compares whole groups, so neither is parted.
    pub fn ranges(&self, task: &Task, cuts: &[f64]) -> Result<Vec<Option<KeyRange>>> {
        let is_whole =
            cuts.is_empty() || task.keep_file_id || !task.buckets.is_empty() || self.settings.verify;
        let Some(order) = self.settings.order.as_ref().filter(|_| !is_whole) else { return Ok(vec![None]) };
        let (all, count) = (task.slices.len(), task.slices.len().min(SAMPLED_SLICES * (cuts.len() + 1)));
        let sample: Vec<_> =
            (0..count).map(|nth| task.slices[(2 * nth + 1) * all / (2 * count)].clone()).collect();
        let scratch = self.scratch(self.working_bytes);
        let inputs = Inputs::new(self, &sample, Workspace::new(self.working_bytes, &scratch))?;
        let ranges = Sorter::new(order, &self.leaves, inputs.workspace())?
            .ranges(cuts, |positions, leaves| Queue::new(leaves, inputs.segments_of(positions)))?;
        Ok(if ranges.len() > 1 { ranges.into_iter().map(Some).collect() } else { vec![None] })
    }

    /// Runs `task`, or one range of it, with all the memory. A range without rows makes no file.
    pub fn run_alone(
        &self,
        task: &Task,
        range: Option<&KeyRange>,
        observer: &dyn Observer,
    ) -> Result<Rewritten> {
        if range.is_none() {
            return self.run_one(task, observer, self.working_bytes);
        }
        let scratch = self.scratch(self.working_bytes);
        let (files, rows_in) = self.join(task, range, observer, &scratch, self.working_bytes)?;
        Ok(Rewritten { files, rows_in, spilled_bytes: scratch.spilled_bytes() })
    }

    pub fn settings(&self) -> &RewriteSettings {
        &self.settings
    }
}
