//! Clustering on an engine: a task for each group, or for each key range of a large sorted one.

use serde::{Deserialize, Serialize};

use super::execute::{Observer, RewriteSettings, Rewriter, Rewritten, Task};
use crate::engine::{Assignment, Dispatch, Done, Underway};
use crate::error::{Error, Result};
use crate::index::{Choice, Index};
use crate::lanes::in_lanes;
use crate::sort::KeyRange;
use crate::view::{FileSlice, View};

#[derive(Serialize, Deserialize)]
struct Work {
    task: Task,
    range: Option<KeyRange>,
    settings: RewriteSettings,
}

/// Has `tasks` rewritten elsewhere, and returns a result for each. `output_files` are those that each should make.
pub(super) fn rewrite(
    dispatch: &Dispatch<'_>,
    rewriter: &Rewriter,
    tasks: &[Task],
    output_files: impl Iterator<Item = u64>,
) -> Result<Vec<Rewritten>> {
    let bytes = |task: &Task| task.slices.iter().map(FileSlice::bytes).sum::<u64>();
    let per_slot = tasks.iter().map(bytes).sum::<u64>() as f64 / dispatch.engine.slots().max(1) as f64;
    let groups: Vec<_> = tasks.iter().zip(output_files).collect();
    // One at a time, since a sample may use all the memory.
    let ranges = in_lanes(&groups, 1, |&(task, files)| {
        dispatch.inflight.check_interrupt()?;
        rewriter.ranges(task, &cuts(files, (bytes(task) as f64 / per_slot).round() as u64))
    })?;
    let works = tasks.iter().zip(&ranges).flat_map(|(task, ranges)| {
        ranges.iter().map(|range| Work {
            task: task.clone(),
            range: range.clone(),
            settings: rewriter.settings().clone(),
        })
    });
    let mut done = dispatch.run(works)?.into_iter();
    ranges.iter().map(|ranges| join(done.by_ref().take(ranges.len()).collect())).collect()
}

/// Where to cut a group that deserves `slots`, so that each range fills a whole number of its `files`.
fn cuts(files: u64, slots: u64) -> Vec<f64> {
    let ranges = slots.min(files);
    (1..ranges).map(|range| (range * files / ranges) as f64 / files as f64).collect()
}

/// Every range has read the whole group, so the committer's count of rows shows any gap or overlap.
fn join(ranges: Vec<Done>) -> Result<Rewritten> {
    let rows_in = ranges.first().map_or(0, |range| range.rows_in);
    if ranges.iter().any(|range| range.rows_in != rows_in) {
        return Err(Error::conflict("the key ranges of one group found different rows in it"));
    }
    let spilled_bytes = ranges.iter().map(|range| range.spilled_bytes).sum();
    Ok(Rewritten {
        files: ranges.into_iter().flat_map(|range| range.files).collect(),
        rows_in,
        spilled_bytes,
    })
}

pub(crate) fn execute(assignment: &Assignment<'_>) -> Result<Done> {
    let (Assignment { table, options, .. }, Work { task, range, settings }) =
        (assignment, assignment.work()?);
    let (timeline, schema) = assignment.load()?;
    let spill_dir = options.spill_dir();
    let settings = RewriteSettings { memory_cap: options.memory_cap(), spill_dir, ..settings };
    options.thread_pool()?.install(|| {
        let mut rewriter = Rewriter::new(table, &timeline, &schema, settings)?;
        if task.buckets.len() > 1 {
            let view = View::new(table.storage(), &timeline)?;
            let choice = Choice::of(table, &view, options)?;
            rewriter = rewriter.with_index(Index::open(table, &view, &schema, &choice, options)?);
        }
        let Rewritten { files, rows_in, spilled_bytes } =
            rewriter.run_alone(&task, range.as_ref(), assignment)?;
        Ok(Done { files, rows_in, spilled_bytes, ..Done::default() })
    })
}

impl Observer for Assignment<'_> {
    fn creating(&self, partition: &str, name: &str) -> Result<()> {
        self.mark(partition, name)
    }

    fn advanced(&self, _bytes: u64) -> Result<()> {
        self.check_interrupt()
    }
}

#[test]
fn ranges_hold_whole_files() {
    assert_eq!(cuts(8, 4), [0.25, 0.5, 0.75]);
    assert_eq!(cuts(5, 2), [0.4]);
    assert_eq!(cuts(2, 100), [0.5]);
    assert!(cuts(1, 100).is_empty() && cuts(8, 1).is_empty() && cuts(8, 0).is_empty());
}
