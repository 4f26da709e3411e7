//! Arrow rows on their way to the page kernels, by way of scratch space.

use arrow::array::ArrayRef;
use hoodoo_pages::{Column, Compression, Encoder, FileSchema, Span};

use super::{Shredded, Workspace};
use crate::error::Result;

/// Rows are encoded in pieces of at most about this size.
const PIECE_BYTES: u64 = 64 << 20;

/// Any number of rows of some top-level fields.
pub(crate) struct SetAside<'a> {
    piece: Shredded<'a>,
    piece_bytes: u64,
    spliced_into: Option<Compression>,
    spans: Vec<Vec<Span>>,
}

impl<'a> SetAside<'a> {
    /// `spliced_into` is the output's compression, if the rows go there as they are.
    pub fn new(
        schema: &'a FileSchema,
        fields: &[usize],
        workspace: Workspace<'a>,
        memory: u64,
        spliced_into: Option<Compression>,
    ) -> Self {
        Self {
            piece: Shredded::new(schema, fields, workspace),
            // Growing columns take up to twice their size, and then they are encoded.
            piece_bytes: (memory / 3).min(PIECE_BYTES),
            spliced_into,
            spans: fields.iter().flat_map(|&field| schema.leaves_of(field)).map(|_| Vec::new()).collect(),
        }
    }

    /// Takes an array for each field.
    pub fn push(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        self.piece.push_arrays(arrays)?;
        if self.piece.memory_bytes() < self.piece_bytes { Ok(()) } else { self.flush() }
    }

    /// The spans of each of the fields' leaves.
    pub fn finish(mut self) -> Result<Vec<Vec<Span>>> {
        self.flush()?;
        Ok(self.spans)
    }

    fn flush(&mut self) -> Result<()> {
        if self.piece.rows() == 0 {
            return Ok(());
        }
        // PLAIN pages in the output's codec are copied from here on. All others are decoded again.
        let encoder = |column: &Column<'_>| {
            self.spliced_into
                .filter(|_| !column.has_dictionary())
                .map_or_else(Encoder::for_scratch, Encoder::new)
        };
        let kept = self.piece.set_aside(encoder)?;
        self.spans.iter_mut().zip(kept).for_each(|(spans, kept)| spans.extend(kept));
        self.piece.clear();
        Ok(())
    }
}
