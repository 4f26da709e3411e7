//! A column chunk that is ready to be written.

use std::sync::Arc;

use bytes::Bytes;

use crate::bounds::{Bounds, INDEX_BOUND_BYTES};
use crate::chunk::{Chunk, Source, Span};
use crate::codec::Codec;
use crate::page::Page;
use crate::page_index::{self, PageStart};
use crate::schema::Kind;

/// Totals over some rows of one leaf.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// Values and nulls. Inside a list, an empty or missing list counts as one null.
    pub slots: u64,
    /// The slots without a value.
    pub nulls: u64,
    /// None if all are null. Long values of copied pages may be bounded by shorter ones.
    pub bounds: Option<Bounds>,
    /// The stored size, with page headers.
    pub stored_bytes: u64,
    /// What that size would be without compression.
    pub uncompressed_bytes: u64,
}

impl Summary {
    pub(crate) fn add(&mut self, other: &Self, kind: Kind) {
        self.slots += other.slots;
        self.nulls += other.nulls;
        self.stored_bytes += other.stored_bytes;
        self.uncompressed_bytes += other.uncompressed_bytes;
        Bounds::widen(&mut self.bounds, other.bounds.as_ref(), kind);
    }
}

/// A finished data page.
pub(crate) struct DataPage {
    pub page: Page,
    pub rows: usize,
    pub nulls: usize,
    pub bounds: Option<Bounds>,
}

/// What the page indexes say of a data page.
#[derive(Debug)]
pub(crate) struct PageEntry {
    pub offset: u64,
    pub stored_bytes: usize,
    pub first_row: usize,
    pub nulls: usize,
    pub all_null: bool,
    pub bounds: Option<Bounds>,
}

/// The pages of one leaf for one row group, with their statistics.
#[derive(Debug)]
pub struct EncodedChunk {
    pub(crate) kind: Kind,
    pub(crate) codec: Codec,
    pub(crate) has_dictionary: bool,
    pub(crate) rows: usize,
    pub(crate) summary: Summary,
    pub(crate) entries: Vec<PageEntry>,
    pages: Vec<Bytes>,
}

impl EncodedChunk {
    pub(crate) fn new(kind: Kind, codec: Codec, dictionary: Option<Page>) -> Self {
        let (has_dictionary, summary) = (dictionary.is_some(), Summary::default());
        let mut chunk =
            Self { kind, codec, has_dictionary, rows: 0, summary, entries: Vec::new(), pages: Vec::new() };
        dictionary.into_iter().for_each(|page| chunk.store(page));
        chunk
    }

    pub(crate) fn push(&mut self, DataPage { page, rows, nulls, bounds }: DataPage) {
        self.entries.push(PageEntry {
            offset: self.summary.stored_bytes,
            stored_bytes: page.stored.len(),
            first_row: self.rows,
            nulls,
            all_null: nulls == page.header.count,
            bounds: bounds.as_ref().and_then(|bounds| bounds.for_statistics(self.kind, INDEX_BOUND_BYTES)),
        });
        self.rows += rows;
        self.summary.slots += page.header.count as u64;
        self.summary.nulls += nulls as u64;
        Bounds::widen(&mut self.summary.bounds, bounds.as_ref(), self.kind);
        self.store(page);
    }

    fn store(&mut self, page: Page) {
        self.summary.stored_bytes += page.stored.len() as u64;
        self.summary.uncompressed_bytes += page.uncompressed_bytes() as u64;
        self.pages.push(page.stored);
    }

    /// How many rows it holds.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Its bytes, in pieces.
    pub fn pages(&self) -> &[Bytes] {
        &self.pages
    }

    /// About what it adds to a file, with its share of the indexes and the footer.
    pub fn file_bytes(&self) -> u64 {
        let bounds =
            |bounds: &Option<Bounds>| bounds.as_ref().map_or(0, |bounds| bounds.min.len() + bounds.max.len());
        let indexes: usize = self.entries.iter().map(|page| 18 + bounds(&page.bounds)).sum();
        self.summary.stored_bytes + (80 + bounds(&self.summary.bounds).min(4096) + indexes) as u64
    }

    /// Its rows, given that `source` holds [`Self::pages`] end to end from its first byte.
    pub fn stored_in(&self, source: Arc<dyn Source>) -> Span {
        let start = |page: &PageEntry| {
            Some(PageStart {
                offset: page.offset.try_into().ok()?,
                first_row: page.first_row.try_into().ok()?,
            })
        };
        let mut column_index = Vec::new();
        page_index::write_statistics(&self.entries, self.kind, &mut column_index);
        Span::from(Chunk {
            source,
            bytes: 0..self.summary.stored_bytes,
            codec: self.codec,
            rows: self.rows,
            slots: self.summary.slots as usize,
            uncompressed_bytes: self.summary.uncompressed_bytes,
            has_plain_pages: !self.has_dictionary,
            pages: self.entries.iter().map(start).collect::<Option<_>>().unwrap_or_default(),
            column_index: column_index.into_boxed_slice().into(),
            long_bounds: self
                .summary
                .bounds
                .as_ref()
                .and_then(|bounds| long_bounds(&bounds.min, &bounds.max)),
        })
    }
}

/// A chunk's bounds, if a column index would have cut them and a footer would not.
pub(crate) fn long_bounds(min: &[u8], max: &[u8]) -> Option<Box<Bounds>> {
    let length = min.len().max(max.len());
    (INDEX_BOUND_BYTES < length && length <= crate::writer::FOOTER_BOUND_BYTES)
        .then(|| Box::new(Bounds::new(min, max)))
}
