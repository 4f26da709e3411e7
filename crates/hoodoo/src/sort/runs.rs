//! Cuts rows that do not fit in memory into sorted runs in scratch space.

use hoodoo_pages::{Column, Encoder};

use super::curve::Ranks;
use super::{KeyRange, Sorter, permutation};
use crate::datafile::{Footprint, Queue, Segment};
use crate::error::Result;
use crate::lanes::largest_first;

/// Sorted rows. Each segment has one more span at its end, which holds the keys.
pub(super) type Run = Vec<Segment>;

pub(super) fn spill(sorter: &Sorter<'_>, input: Queue<'_>, ranks: Option<&Vec<Ranks>>) -> Result<Vec<Run>> {
    spill_within(sorter, input, ranks, None)
}

/// The same, keeping only the rows that `range` holds, if there is one.
pub(super) fn spill_within(
    sorter: &Sorter<'_>,
    mut input: Queue<'_>,
    ranks: Option<&Vec<Ranks>>,
    range: Option<&KeyRange>,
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
        let (run, taken) = sort_run(sorter, &input, rows, ranks, range, room)?;
        input.advance(taken);
        runs.extend(run);
    }
    Ok(runs)
}

/// Sorts the next `rows` rows of `input`, or fewer if their keys turn out to need more than there is `room` for.
/// Returns the run, unless it is empty, and how many rows that were.
fn sort_run(
    sorter: &Sorter<'_>,
    input: &Queue<'_>,
    rows: usize,
    ranks: Option<&Vec<Ranks>>,
    range: Option<&KeyRange>,
    room: u64,
) -> Result<(Option<Run>, usize)> {
    let Sorter { leaves, keys, workspace } = sorter;
    let made = {
        let columns = keys.decode(&input.front(rows), workspace.lanes)?;
        let held = columns.iter().map(|column| column.memory_bytes() as u64).sum::<u64>();
        keys.make(&columns, ranks, room.saturating_sub(held + permutation::BYTES_PER_ROW * rows as u64))?
    };
    let taken = made.rows();
    let order =
        range.map_or_else(|| Ok(permutation::permutation(&made)), |range| range.sorted_rows(&made))?;
    if order.is_empty() {
        return Ok((None, taken));
    }
    let spill = |column: Column<'_>| workspace.set_aside(&column, &order[..].into(), &Encoder::for_scratch());
    let key_spans = spill(made)?;
    let segments = input.front(taken);
    let columns = largest_first(&Footprint::of(leaves, &segments).columns, workspace.lanes, |leaf| {
        spill(Column::decode(&leaves[leaf], &Segment::column(&segments, leaf))?)
    })?;
    Ok((Some(Segment::align(columns.into_iter().chain([key_spans]))), taken))
}
