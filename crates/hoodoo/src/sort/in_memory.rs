//! Sorts rows that can all be decoded at once.

use hoodoo_pages::{Column, EncodedChunk, Encoder};

use super::{Sorter, permutation};
use crate::datafile::{Ahead, Footprint, Queue, RowGroups, Segment};
use crate::error::Result;
use crate::lanes::largest_first;

pub(super) struct InMemory<'a> {
    columns: Vec<Column<'a>>,
    order: Vec<u32>,
    /// How many rows of `order` have been written.
    done: usize,
    lanes: usize,
}

impl<'a> InMemory<'a> {
    /// Takes all of `input`, or leaves it be if it does not fit.
    pub fn sort(sorter: &'a Sorter<'_>, input: &mut Queue<'_>) -> Result<Option<Self>> {
        let Sorter { leaves, keys, workspace } = sorter;
        // Two encoded row groups come on top, and keys are gone by then.
        let for_columns = workspace.bytes - (2 * workspace.row_group_bytes()).min(512 << 20);
        let held = |footprint: &Footprint| {
            footprint.bytes(usize::MAX).saturating_add(permutation::BYTES_PER_ROW * footprint.rows as u64)
        };
        let ahead = input.look_ahead(u32::MAX as usize, |footprint| held(footprint) <= for_columns)?;
        if !ahead.is_rest {
            return Ok(None);
        }
        let segments = input.front(ahead.rows);
        let footprint = Footprint::of(leaves, &segments);

        let sort_columns = keys.decode(&segments, workspace.lanes)?;
        let made = keys.make(
            &sort_columns,
            keys.ranks_of(&sort_columns).as_ref(),
            workspace.bytes - held(&footprint).min(for_columns),
        )?;
        if made.rows() < ahead.rows {
            return Ok(None);
        }
        let mut decoded: Vec<_> = leaves.iter().map(|_| None).collect();
        keys.positions().iter().zip(sort_columns).for_each(|(&leaf, column)| decoded[leaf] = Some(column));
        let decode_others = || {
            largest_first(&footprint.columns, workspace.lanes, |leaf| {
                decoded[leaf]
                    .is_none()
                    .then(|| Column::decode(&leaves[leaf], &Segment::column(&segments, leaf)))
                    .transpose()
            })
        };
        let (order, others) = rayon::join(move || permutation::permutation(&made), decode_others);
        let columns = others?
            .into_iter()
            .zip(decoded)
            .filter_map(|(other, sort_column)| other.or(sort_column))
            .collect();
        input.advance(ahead.rows);
        Ok(Some(Self { columns, order, done: 0, lanes: workspace.lanes }))
    }
}

impl RowGroups for InMemory<'_> {
    fn look_ahead(&mut self, most: usize) -> Result<Ahead> {
        Ok(Ahead::among(self.order.len() - self.done, most))
    }

    fn encode(&mut self, rows: usize, encoder: &Encoder) -> hoodoo_pages::Result<Vec<EncodedChunk>> {
        let picks = self.order[self.done..][..rows].into();
        let costs: Vec<_> = self.columns.iter().map(|column| column.memory_bytes() as u64).collect();
        largest_first(&costs, self.lanes, |leaf| encoder.encode(&self.columns[leaf], &picks))
    }

    fn advance(&mut self, rows: usize) {
        self.done += rows;
    }
}
