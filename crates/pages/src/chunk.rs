//! Column chunks where they are stored, and ranges of their rows.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::bounds::Bounds;
use crate::codec::Codec;
use crate::error::Result;
use crate::page_index::PageStart;
use crate::schema::Leaf;

/// Stored bytes. Its `Display` names it in errors.
pub trait Source: fmt::Display + fmt::Debug + Send + Sync {
    /// Reads exactly `range`.
    fn read(&self, range: Range<u64>) -> Result<Bytes>;
}

/// One leaf of one row group, in a codec and encodings that the kernels read.
#[derive(Debug)]
pub struct Chunk {
    pub(crate) source: Arc<dyn Source>,
    pub(crate) bytes: Range<u64>,
    pub(crate) codec: Codec,
    pub(crate) rows: usize,
    pub(crate) slots: usize,
    pub(crate) uncompressed_bytes: u64,
    /// Whether any data page is known to be PLAIN.
    pub(crate) has_plain_pages: bool,
    /// Empty without an offset index.
    pub(crate) pages: Box<[PageStart]>,
    /// The encoded column index. Empty if there is none to trust.
    pub(crate) column_index: Bytes,
    /// The chunk's own bounds, where they are longer than a column index keeps.
    pub(crate) long_bounds: Option<Box<Bounds>>,
}

/// Consecutive rows of a chunk.
#[derive(Clone, Debug)]
pub struct Span {
    pub(crate) chunk: Arc<Chunk>,
    pub(crate) rows: Range<usize>,
}

impl From<Chunk> for Span {
    fn from(chunk: Chunk) -> Self {
        Self { rows: 0..chunk.rows, chunk: Arc::new(chunk) }
    }
}

impl Span {
    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// Some of its rows, counted from its first.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        debug_assert!(rows.end <= self.rows());
        Self {
            chunk: Arc::clone(&self.chunk),
            rows: self.rows.start + rows.start..self.rows.start + rows.end,
        }
    }

    /// Takes in the rows of `next` if they follow its own in the same chunk, and says whether they did.
    pub fn extend(&mut self, next: &Self) -> bool {
        let follows = Arc::ptr_eq(&self.chunk, &next.chunk) && self.rows.end == next.rows.start;
        if follows {
            self.rows.end = next.rows.end;
        }
        follows
    }

    /// How many of its rows lie in the first page that holds any. Without an offset index, all do.
    pub fn rows_in_first_page(&self) -> usize {
        let next = self.chunk.pages.get(self.pages().start + 1);
        next.map_or(self.rows.end, |page| self.rows.end.min(page.first_row as usize)) - self.rows.start
    }

    /// About how many stored bytes its rows take.
    pub fn stored_bytes(&self) -> u64 {
        let chunk = &self.chunk;
        ((chunk.bytes.end - chunk.bytes.start) as f64 * self.rows() as f64 / chunk.rows.max(1) as f64) as u64
    }

    /// At most about how much memory its rows fill in a [`Column`](crate::Column).
    pub fn decoded_bytes(&self, leaf: &Leaf) -> u64 {
        let (slots, bytes) = self.extent(leaf);
        let (slots, rows) = (slots as u64, self.rows() as u64);
        let values = leaf.kind.width().map_or(bytes as u64 + 4 * slots, |width| width.max(2) as u64 * slots);
        let lists = if leaf.max_repetition > 0 { slots + 4 * rows } else { 0 };
        values.saturating_add(slots * 5 / 4 + lists)
    }

    /// At most about how many slots and uncompressed bytes its rows have.
    pub(crate) fn extent(&self, leaf: &Leaf) -> (usize, usize) {
        let chunk = &self.chunk;
        let by_rows = self.rows() as f64 / chunk.rows.max(1) as f64;
        // Rows differ in size, so go by the pages that hold these, and count the dictionary whole.
        let by_pages = chunk.pages.first().map_or(by_rows, |first| {
            let pages = self.page_bytes();
            (u64::from(first.offset) + pages.end - pages.start) as f64
                / (chunk.bytes.end - chunk.bytes.start) as f64
        });
        let slots = match leaf.max_repetition {
            0 => self.rows(),
            _ => (chunk.slots as f64 * by_pages.max(by_rows)).ceil() as usize,
        };
        (slots, (chunk.uncompressed_bytes as f64 * by_pages).ceil() as usize)
    }

    /// The positions in the offset index of the pages that hold its rows.
    pub(crate) fn pages(&self) -> Range<usize> {
        let pages = &self.chunk.pages;
        let first =
            pages.partition_point(|page| page.first_row as usize <= self.rows.start).saturating_sub(1);
        first..pages.partition_point(|page| (page.first_row as usize) < self.rows.end).max(first)
    }

    /// Where those pages are stored. Without an offset index, that is the whole chunk.
    pub(crate) fn page_bytes(&self) -> Range<u64> {
        let (chunk, pages) = (&self.chunk, self.pages());
        let start =
            |page: usize| chunk.pages.get(page).map(|page| chunk.bytes.start + u64::from(page.offset));
        start(pages.start).unwrap_or(chunk.bytes.start)..start(pages.end).unwrap_or(chunk.bytes.end)
    }

    pub(crate) fn place(&self, leaf: &Leaf) -> String {
        format!("column {} of {}", leaf.name(), self.chunk.source)
    }
}
