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
    let room = workspace.bytes - workspace.lanes as u64 * workspace.piece_bytes();
    let fits = |footprint: &Footprint| {
        let sort_columns = keys.decoded_bytes(&footprint.columns);
        let sorting = sort_columns.saturating_add(keys.likely_bytes(footprint.rows, &footprint.columns));
        let largest = sorting.max(footprint.bytes(workspace.lanes));
        largest.saturating_add(permutation::BYTES_PER_ROW * footprint.rows as u64) <= room
    };
    let mut runs = Vec::new();
    while let rows @ 1.. = input.look_ahead(u32::MAX as usize, fits)?.rows {
        let run = sort_run(sorter, &input, rows, ranks, room)?;
        input.advance(run.iter().map(Segment::rows).sum());
        runs.push(run);
    }
    Ok(runs)
}

/// Sorts the next `rows` rows of `input`, or fewer if their keys turn out to need more than there is `room` for.
fn sort_run(
    sorter: &Sorter<'_>,
    input: &Queue<'_>,
    rows: usize,
    ranks: Option<&Vec<Ranks>>,
    room: u64,
) -> Result<Run> {
    let Sorter { leaves, keys, workspace } = sorter;
    let made = {
        let columns = keys.decode(&input.front(rows), workspace.lanes)?;
        let held = columns.iter().map(|column| column.memory_bytes() as u64).sum::<u64>();
        keys.make(&columns, ranks, room.saturating_sub(held + permutation::BYTES_PER_ROW * rows as u64))?
    };
    let order = permutation::permutation(&made);
    let spill = |column: Column<'_>| workspace.set_aside(&column, &order[..].into(), &Encoder::for_scratch());
    let key_spans = spill(made)?;
    let segments = input.front(order.len());
    let columns = largest_first(&Footprint::of(leaves, &segments).columns, workspace.lanes, |leaf| {
        spill(Column::decode(&leaves[leaf], &Segment::column(&segments, leaf))?)
    })?;
    Ok(Segment::align(columns.into_iter().chain([key_spans])))
}
