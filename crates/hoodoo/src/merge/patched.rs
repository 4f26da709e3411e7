//! Row groups of stored rows, some of which are replaced or dropped.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use hoodoo_pages::{Edit, EncodedChunk, Encoder, patch};

use crate::datafile::{Ahead, Footprint, Queue, RowGroups, Segment, Workspace};
use crate::error::Result;
use crate::lanes::largest_first;
use crate::schema::{META_COLUMNS, RECORD_KEY};
use crate::slice::Effect;

/// Two bits for each stored row, up to the last that is edited.
pub(super) struct Marks {
    is_edited: BooleanBufferBuilder,
    is_deleted: BooleanBufferBuilder,
}

impl Default for Marks {
    fn default() -> Self {
        Self { is_edited: BooleanBufferBuilder::new(0), is_deleted: BooleanBufferBuilder::new(0) }
    }
}

impl Marks {
    /// Notes an effect on a row after all those noted so far.
    pub fn push(&mut self, effect: Effect) {
        let (Effect::Update(row) | Effect::Delete(row)) = effect else { return };
        for (marks, mark) in
            [(&mut self.is_edited, true), (&mut self.is_deleted, effect == Effect::Delete(row))]
        {
            marks.resize(row as usize);
            marks.append(mark);
        }
    }
}

pub(super) struct Patched<'a> {
    /// The stored rows, then the added ones.
    input: Queue<'a>,
    /// The marks from the front of `input` on.
    is_edited: BooleanBuffer,
    is_deleted: BooleanBuffer,
    replacements: Queue<'a>,
    workspace: Workspace<'a>,
}

impl<'a> Patched<'a> {
    pub fn new(
        input: Queue<'a>,
        mut marks: Marks,
        replacements: Queue<'a>,
        workspace: Workspace<'a>,
    ) -> Self {
        let (is_edited, is_deleted) = (marks.is_edited.finish(), marks.is_deleted.finish());
        let mut patched = Self { input, is_edited, is_deleted, replacements, workspace };
        patched.advance(0);
        patched
    }

    /// How many rows of the input give the next `rows` rows, with any deleted ones right after them. So the
    /// input always starts with a row that stays.
    fn input_rows(&self, rows: usize) -> usize {
        let mut input = rows;
        for deleted in self.is_deleted.set_indices() {
            if deleted > input {
                break;
            }
            input = input.saturating_add(1);
        }
        input
    }

    /// The edits among the first `input` rows of the input.
    fn edits(&self, input: usize) -> impl Iterator<Item = Edit> {
        let rows = self.is_edited.set_indices().take_while(move |&row| row < input);
        rows.map(|row| Edit { row: row as u32, deletes: self.is_deleted.value(row) })
    }

    fn updates(&self, input: usize) -> impl Iterator<Item = usize> {
        self.edits(input).filter(|edit| !edit.deletes).map(|edit| edit.row as usize)
    }

    /// The input up to its last row that stays: the deleted rows after that need not be decoded.
    fn needed(&self, rows: usize) -> usize {
        rows.checked_sub(1).map_or(0, |before_last| self.input_rows(before_last) + 1)
    }
}

impl RowGroups for Patched<'_> {
    fn look_ahead(&mut self, most: usize) -> Result<Ahead> {
        // A column's stored rows and their replacements are decoded together.
        let half = Workspace { bytes: self.workspace.bytes / 2, ..self.workspace };
        let fits = |footprint: &Footprint| half.can_make_row_group(footprint);
        let mut ahead = self.input.look_ahead(self.input_rows(most), fits)?;
        let replaced = self.replacements.look_ahead(self.updates(ahead.rows).count(), fits)?.rows;
        if let Some(row) = self.updates(ahead.rows).nth(replaced) {
            ahead = Ahead { rows: row, is_rest: false };
        }
        Ok(Ahead { rows: ahead.rows - self.edits(ahead.rows).filter(|edit| edit.deletes).count(), ..ahead })
    }

    fn encode(&mut self, rows: usize, encoder: &Encoder) -> hoodoo_pages::Result<Vec<EncodedChunk>> {
        let (leaves, input) = (self.input.leaves(), self.needed(rows));
        let (segments, edits) = (self.input.front(input), self.edits(input).collect::<Vec<_>>());
        let replacements = self.replacements.front(self.updates(input).count());
        let deletes = Vec::from_iter(edits.iter().copied().filter(|edit| edit.deletes));
        largest_first(&Footprint::of(leaves, &segments).columns, self.workspace.lanes, |leaf| {
            let (spans, replacements) =
                (Segment::column(&segments, leaf), Segment::column(&replacements, leaf));
            match leaves[leaf].path == [META_COLUMNS[RECORD_KEY]] {
                // An update has the key of the row that it replaces.
                true => patch(&leaves[leaf], &spans, &deletes, &[], encoder),
                false => patch(&leaves[leaf], &spans, &edits, &replacements, encoder),
            }
        })
    }

    fn advance(&mut self, rows: usize) {
        let input = self.input_rows(rows);
        self.replacements.advance(self.updates(input).count());
        self.input.advance(input);
        for marks in [&mut self.is_edited, &mut self.is_deleted] {
            let passed = input.min(marks.len());
            *marks = marks.slice(passed, marks.len() - passed);
        }
    }
}
