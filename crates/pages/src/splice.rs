//! Joins spans into one chunk, keeping their order and, where it can, their compressed pages.

use crate::chunk::Span;
use crate::column::Column;
use crate::decode::{Buffers, SpanDecoder};
use crate::encode::Encoder;
use crate::encoded::{DataPage, EncodedChunk};
use crate::error::{Result, damaged};
use crate::page::{self, Page, Pages};
use crate::page_index::{PageStatistics, read_statistics};
use crate::picks::Picks;
use crate::schema::Leaf;

/// A page below both of these compresses better together with its neighbours.
const SMALL_PAGE_BYTES: usize = 32 << 10;
const SMALL_PAGE_SLOTS: usize = 8192;

/// Encodes the rows of `spans` as one chunk.
///
/// The chunk is all PLAIN or all dictionary-encoded. A dictionary page after a PLAIN one would be valid
/// Parquet, but Spark's vectorised reader returns wrong values for it without an error.
pub fn splice(leaf: &Leaf, spans: &[Span], encoder: &Encoder) -> Result<EncodedChunk> {
    if !is_mostly_copyable(spans, encoder) {
        let rows = spans.iter().map(Span::rows).sum();
        return encoder.encode(&Column::decode(leaf, spans)?, &Picks::Range(0..rows));
    }
    let chunk = EncodedChunk::new(leaf.kind, encoder.compression.codec(), None);
    let mut splicer = Splicer { leaf, encoder, chunk, waiting: Column::without_dictionary(leaf) };
    let mut buffers = Buffers::default();
    for span in spans {
        splicer.add(span, &mut buffers).map_err(|error| error.within(|| span.place(leaf)))?;
    }
    splicer.encode_waiting()?;
    Ok(splicer.chunk)
}

pub(crate) fn is_mostly_copyable(spans: &[Span], encoder: &Encoder) -> bool {
    let copyable = spans.iter().filter(|span| has_pages_to_copy(span, encoder));
    2 * copyable.map(Span::rows).sum::<usize>() >= spans.iter().map(Span::rows).sum()
}

pub(crate) fn has_pages_to_copy(span: &Span, encoder: &Encoder) -> bool {
    let (chunk, pages) = (&span.chunk, span.chunk.pages.len());
    chunk.has_plain_pages
        && is_described(span, encoder)
        && is_large(chunk.uncompressed_bytes as usize / pages, chunk.slots / pages)
}

/// Whether the span's pages are compressed as `encoder` would, and their indexes say what is in them.
fn is_described(span: &Span, encoder: &Encoder) -> bool {
    let chunk = &span.chunk;
    !chunk.pages.is_empty() && !chunk.column_index.is_empty() && encoder.compression.accepts(chunk.codec)
}

/// The span as it is stored, if it is a whole dictionary-encoded chunk that `encoder` could have written.
pub(crate) fn copy_with_dictionary(
    leaf: &Leaf,
    span: &Span,
    encoder: &Encoder,
) -> Result<Option<EncodedChunk>> {
    let stored = &span.chunk;
    if span.rows() < stored.rows || !is_described(span, encoder) || leaf.kind.must_be_plain() {
        return Ok(None);
    }
    let mut pages = Pages::new(span);
    let is_dictionary = |Page { header, .. }: &Page| {
        (header.page_type, header.encoding) == (page::DICTIONARY_PAGE, page::PLAIN_DICTIONARY)
            && header.checksum.is_some()
    };
    let Some(dictionary) = pages.next()?.filter(is_dictionary) else { return Ok(None) };
    let (mut rest, mut copies) = (span.clone(), Vec::new());
    for mut statistics in read_statistics(&stored.column_index, leaf.kind, stored.pages.len())? {
        let Some(page) = pages.next()?.filter(|page| can_be_copied(page, page::PLAIN_DICTIONARY, leaf))
        else {
            return Ok(None);
        };
        let rows = rest.rows_in_first_page();
        copies.push(copied(page, rows, &mut statistics, span, leaf)?);
        rest = rest.slice(rows..rest.rows());
    }
    encoder.spend(&dictionary)?;
    let mut chunk = EncodedChunk::new(leaf.kind, encoder.compression.codec(), Some(dictionary));
    copies.into_iter().try_for_each(|copy| encoder.spend(&copy.page).map(|()| chunk.push(copy)))?;
    Ok(Some(chunk))
}

/// A stored page of `rows` rows, described by its page index.
fn copied(
    page: Page,
    rows: usize,
    statistics: &mut PageStatistics,
    span: &Span,
    leaf: &Leaf,
) -> Result<DataPage> {
    let (slots, nulls) = (page.header.count, statistics.nulls);
    let rows_agree = if leaf.max_repetition == 0 { rows == slots } else { (1..=slots).contains(&rows) };
    if !rows_agree || nulls > slots || (nulls == slots) != statistics.bounds.is_none() {
        return Err(damaged("a page does not agree with its page index"));
    }
    let bounds = match (statistics.bounds.take(), &span.chunk.long_bounds) {
        (Some(bounds), Some(exact)) if leaf.kind.width().is_none() => Some(bounds.narrowed(exact)),
        (bounds, _) => bounds,
    };
    Ok(DataPage { page, rows, nulls, bounds })
}

fn is_large(bytes: usize, slots: usize) -> bool {
    bytes >= SMALL_PAGE_BYTES || slots >= SMALL_PAGE_SLOTS
}

/// Only a checksum shows that a page is sound without decoding it.
fn can_be_copied(page: &Page, encoding: i32, leaf: &Leaf) -> bool {
    let header = &page.header;
    let mut levels = header.level_encodings.iter().zip([leaf.max_repetition, leaf.max_definition]);
    header.page_type == page::DATA_PAGE
        && header.encoding == encoding
        && header.checksum.is_some()
        && header.count > 0
        && levels.all(|(&encoding, highest)| highest == 0 || encoding == page::RLE)
}

struct Splicer<'a> {
    leaf: &'a Leaf,
    encoder: &'a Encoder,
    chunk: EncodedChunk,
    /// Rows of the pages since the last copied one.
    waiting: Column<'a>,
}

impl Splicer<'_> {
    fn add(&mut self, span: &Span, buffers: &mut Buffers) -> Result<()> {
        let stored = &span.chunk;
        let mut statistics = match has_pages_to_copy(span, self.encoder) {
            true => read_statistics(&stored.column_index, self.leaf.kind, stored.pages.len())?,
            false => Vec::new(),
        };
        let mut decoder = SpanDecoder::new(span, self.leaf, buffers);
        while let Some(page) = decoder.next_data_page()? {
            // A small page is copied too when no rows wait for it to join them.
            let worth_copying =
                self.waiting.rows() == 0 || is_large(page.header.uncompressed_bytes, page.header.count);
            let known =
                decoder.whole_page().and_then(|(index, rows)| Some((statistics.get_mut(index)?, rows)));
            let Some((statistics, rows)) =
                known.filter(|_| worth_copying && can_be_copied(&page, page::PLAIN, self.leaf))
            else {
                decoder.decode(&page, &mut self.waiting)?;
                continue;
            };
            let copy = copied(page, rows, statistics, span, self.leaf)?;
            if self.waiting.rows() > 0 {
                self.encode_waiting()?;
                decoder.change_column();
            }
            self.encoder.spend(&copy.page)?;
            self.chunk.push(copy);
            decoder.pass_over(rows);
        }
        Ok(())
    }

    fn encode_waiting(&mut self) -> Result<()> {
        let waiting = std::mem::replace(&mut self.waiting, Column::without_dictionary(self.leaf));
        let pages = self.encoder.plain_pages(&waiting, &Picks::Range(0..waiting.rows()))?;
        pages.into_iter().for_each(|page| self.chunk.push(page));
        Ok(())
    }
}
