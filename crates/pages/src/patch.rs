//! Replaces and drops some rows of a chunk, keeping the compressed pages in which nothing changes.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::chunk::{Source, Span};
use crate::column::Column;
use crate::encode::Encoder;
use crate::encoded::EncodedChunk;
use crate::error::{Result, damaged};
use crate::picks::Picks;
use crate::schema::Leaf;
use crate::splice::{copy_with_dictionary, has_pages_to_copy, is_mostly_copyable, splice};

/// What becomes of one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edit {
    /// The row's position among all spans.
    pub row: u32,
    /// Whether it is dropped. If not, the next replacement takes its place.
    pub deletes: bool,
}

/// Encodes the rows of `spans` as one chunk, after `edits`, which ascend.
///
/// `replacements` has a row for each edit that does not delete. The chunk keeps [`splice`]'s promises.
pub fn patch(
    leaf: &Leaf,
    spans: &[Span],
    mut edits: &[Edit],
    replacements: &[Span],
    encoder: &Encoder,
) -> Result<EncodedChunk> {
    let rows: usize = spans.iter().map(Span::rows).sum();
    let are_sound = edits.is_sorted_by(|a, b| a.row < b.row)
        && edits.last().is_none_or(|last| (last.row as usize) < rows)
        && replaced(edits) == replacements.iter().map(Span::rows).sum::<usize>();
    if !are_sound {
        return Err(damaged("the edits do not match the rows"));
    } else if edits.is_empty() {
        return splice(leaf, spans, encoder);
    } else if !is_mostly_copyable(spans, encoder) {
        let all = [spans, replacements].concat();
        // Most updates leave most columns as they are, and finding that out needs no dictionary.
        if let [span] = spans
            && changes_nothing(&decode_plain(leaf, &all)?, &(0..rows), edits)
            && let Some(chunk) = copy_with_dictionary(leaf, span, encoder)
                .map_err(|error| error.within(|| span.place(leaf)))?
        {
            return Ok(chunk);
        }
        return encoder.encode(&Column::decode(leaf, &all)?, &picks(0..rows, edits));
    }

    // These pages are counted when they are spliced.
    let page_encoder = encoder.within(u64::MAX);
    let (mut patched, mut start, mut used) = (Vec::<Span>::new(), 0, 0);
    for piece in spans.iter().flat_map(|span| pieces(span, encoder)) {
        let rows = start..start + piece.rows();
        let (own, later) = edits.split_at(edits.partition_point(|edit| (edit.row as usize) < rows.end));
        let new = slice(replacements, used..used + replaced(own));
        (edits, start, used) = (later, rows.end, used + replaced(own));

        let mut piece = piece;
        if !own.is_empty() {
            let column = decode_plain(leaf, &[vec![piece.clone()], new].concat())?;
            if !changes_nothing(&column, &rows, own) {
                let chunk = page_encoder.encode(&column, &picks(rows, own))?;
                piece = chunk.stored_in(Arc::new(Patched(chunk.pages().concat().into())));
            }
        }
        if piece.rows() > 0 && !patched.last_mut().is_some_and(|last| last.extend(&piece)) {
            patched.push(piece);
        }
    }
    splice(leaf, &patched, encoder)
}

fn decode_plain<'a>(leaf: &'a Leaf, spans: &[Span]) -> Result<Column<'a>> {
    let mut column = Column::without_dictionary(leaf);
    column.append(spans).map(|()| column)
}

fn replaced(edits: &[Edit]) -> usize {
    edits.iter().filter(|edit| !edit.deletes).count()
}

/// The span's pages if they could be copied, else the span.
fn pieces(span: &Span, encoder: &Encoder) -> impl Iterator<Item = Span> + use<> {
    let (mut rest, by_page) = (span.clone(), has_pages_to_copy(span, encoder));
    std::iter::from_fn(move || {
        let rows =
            (rest.rows() > 0).then(|| if by_page { rest.rows_in_first_page() } else { rest.rows() })?;
        let piece = rest.slice(0..rows);
        rest = rest.slice(rows..rest.rows());
        Some(piece)
    })
}

fn slice(spans: &[Span], rows: Range<usize>) -> Vec<Span> {
    let mut end = 0;
    let parts = spans.iter().map(|span| {
        let start = end;
        end += span.rows();
        span.slice(rows.start.clamp(start, end) - start..rows.end.clamp(start, end) - start)
    });
    parts.filter(|part| part.rows() > 0).collect()
}

/// The result's rows, in a column that holds `rows` and then the replacements of their `edits`.
fn picks(rows: Range<usize>, edits: &[Edit]) -> Picks<'static> {
    let (mut picks, mut next, mut replacement) = (Vec::with_capacity(rows.len()), 0, rows.len() as u32);
    for edit in edits {
        let row = edit.row - rows.start as u32;
        picks.extend(next..row);
        if !edit.deletes {
            picks.push(replacement);
            replacement += 1;
        }
        next = row + 1;
    }
    picks.extend(next..rows.len() as u32);
    Picks::Listed(picks.into())
}

/// Whether, in such a column, every replacement equals the row it replaces.
fn changes_nothing(column: &Column<'_>, rows: &Range<usize>, edits: &[Edit]) -> bool {
    let is_same = |(edit, replacement): (&Edit, usize)| {
        !edit.deletes && column.rows_are_equal([edit.row as usize - rows.start, replacement])
    };
    edits.iter().zip(rows.len()..).all(is_same)
}

#[derive(Debug)]
struct Patched(Bytes);

impl Source for Patched {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.0.slice(range.start as usize..range.end as usize))
    }
}

impl fmt::Display for Patched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a patched page")
    }
}
