//! Cuts rows that do not fit in memory into sorted runs in scratch space.

use hoodoo_pages::{Column, Encoder};

use super::curve::Ranks;
use super::{Sorter, permutation};
use crate::datafile::{Footprint, Queue, Segment};
use crate::error::Result;
use crate::lanes::largest_first;

/// Sorted rows. Each segment has one more span at its end, which holds the keys.
pub(super) type Run = Vec<Segment>;

pub(super) fn spill(
    sorter: &Sorter<'_>,
    mut input: Queue<'_>,
    ranks: Option<&Vec<Ranks>>,
) -> Result<Vec<Run>> {
    let Sorter { keys, workspace, .. } = sorter;
    let fits = |footprint: &Footprint| {
        // Whatever is being spilled is there twice, decoded and encoded.
        let moving = footprint.bytes(workspace.lanes);
        let sort_columns =
            keys.positions().iter().map(|&leaf| footprint.columns[leaf]).fold(0, u64::saturating_add);
        let largest = moving.max(keys.likely_bytes(footprint.rows, &footprint.columns)).max(sort_columns);
        largest.saturating_mul(2).saturating_add(permutation::BYTES_PER_ROW * footprint.rows as u64)
            <= workspace.bytes
    };
    let mut runs = Vec::new();
    while let rows @ 1.. = input.look_ahead(u32::MAX as usize, fits)?.rows {
        let run = sort_run(sorter, &input, rows, ranks)?;
        input.advance(run.rows());
        runs.push(vec![run]);
    }
    Ok(runs)
}

/// Sorts the next `rows` rows of `input`, or fewer if their keys turn out long.
fn sort_run(
    sorter: &Sorter<'_>,
    input: &Queue<'_>,
    rows: usize,
    ranks: Option<&Vec<Ranks>>,
) -> Result<Segment> {
    let Sorter { leaves, keys, workspace } = sorter;
    let for_keys = workspace.bytes.saturating_sub(permutation::BYTES_PER_ROW * rows as u64) / 2;
    let made = keys.make(&keys.decode(&input.front(rows), workspace.lanes)?, ranks, for_keys)?;
    let order = permutation::permutation(&made);
    let (picks, encoder) = (order[..].into(), Encoder::for_scratch());
    let spill = |column: Column<'_>| {
        let chunk = encoder.encode(&column, &picks)?;
        drop(column);
        workspace.scratch.keep(&chunk)
    };
    let key_span = spill(made)?;
    let segments = input.front(order.len());
    let mut spans = largest_first(&Footprint::of(leaves, &segments).columns, workspace.lanes, |leaf| {
        spill(Column::decode(&leaves[leaf], &Segment::column(&segments, leaf))?)
    })?;
    spans.push(key_span);
    Ok(Segment { spans })
}
