//! Rewriting one sorted group as several key ranges.

use super::inputs::Inputs;
use super::{ORDER_KEY, Observer, Rewriter, Rewritten, Task, order_note};
use crate::datafile::{FileIds, NewFiles, Queue, RollingWriter, Scratch, Workspace, WriteSettings};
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
        let scratch = Scratch::for_job(self.settings.spill_dir.as_deref(), self.working_bytes);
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
        let Some((range, order)) = range.zip(self.settings.order.as_ref()) else {
            return self.run_one(task, observer, self.working_bytes);
        };
        let scratch = Scratch::for_job(self.settings.spill_dir.as_deref(), self.working_bytes);
        let workspace = Workspace::new(self.working_bytes, &scratch);
        let inputs = Inputs::new(self, &task.slices, workspace)?;
        let sorter = Sorter::new(order, &self.leaves, workspace)?;
        let mut files = Vec::new();
        if let Some(mut sorted) = sorter.sort_range(Queue::new(&self.leaves, inputs.segments(true)), range)? {
            let destination = &NewFiles {
                storage: self.table.storage(),
                partition: &task.partition,
                instant: &task.instant,
                attempt: task.attempt,
                ids: FileIds::New(self.table.ids().uuid()),
                creating: &|partition, name| observer.creating(partition, name),
                advanced: &|rows| observer.advanced(inputs.input_bytes_of(rows)),
            };
            let settings = &WriteSettings {
                target_bytes: self.settings.target_file_bytes,
                compression: inputs.compression(),
                uses_bloom_index: self.settings.uses_bloom_index,
                footer: vec![(ORDER_KEY, order_note(&task.instant, order))],
            };
            files = RollingWriter { schema: &self.schema, settings, workspace, destination }
                .write(sorted.as_mut(), inputs.row_bytes())?;
        }
        Ok(Rewritten { files, rows_in: inputs.rows(), spilled_bytes: scratch.spilled_bytes() })
    }

    pub fn settings(&self) -> &super::RewriteSettings {
        &self.settings
    }
}
