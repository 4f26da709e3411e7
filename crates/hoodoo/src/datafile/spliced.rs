//! Row groups that keep the order of their input.

use hoodoo_pages::{EncodedChunk, Encoder, splice};

use super::{Ahead, Footprint, Queue, RowGroups, Segment, Workspace};
use crate::error::Result;
use crate::lanes::largest_first;

pub(crate) struct Spliced<'a> {
    pub input: Queue<'a>,
    pub workspace: Workspace<'a>,
}

impl RowGroups for Spliced<'_> {
    fn look_ahead(&mut self, most: usize) -> Result<Ahead> {
        self.input.look_ahead(most, |footprint| self.workspace.can_make_row_group(footprint))
    }

    /// Pages that a row group's border cuts must be decoded, so end at a segment's end if one is near.
    fn best_cut(&self, rows: usize) -> usize {
        let last = self.input.front(rows).last().map_or(0, Segment::rows);
        if last < rows / 32 { rows - last } else { rows }
    }

    fn encode(&mut self, rows: usize, encoder: &Encoder) -> hoodoo_pages::Result<Vec<EncodedChunk>> {
        let (leaves, segments) = (self.input.leaves(), self.input.front(rows));
        largest_first(&Footprint::of(leaves, &segments).columns, self.workspace.lanes, |leaf| {
            splice(&leaves[leaf], &Segment::column(&segments, leaf), encoder)
        })
    }

    fn advance(&mut self, rows: usize) {
        self.input.advance(rows);
    }
}
