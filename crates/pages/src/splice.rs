//! Joins spans into one chunk, keeping their order and, where it can, their compressed pages.

use crate::chunk::Span;
use crate::column::Column;
use crate::decode::{Buffers, SpanDecoder};
use crate::encode::Encoder;
use crate::encoded::{DataPage, EncodedChunk};
use crate::error::{Result, damaged};
use crate::page::{self, Page};
use crate::page_index::read_statistics;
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
    let chunk = &span.chunk;
    let pages = chunk.pages.len();
    chunk.has_plain_pages
        && pages > 0
        && !chunk.column_index.is_empty()
        && encoder.compression.accepts(chunk.codec)
        && is_large(chunk.uncompressed_bytes as usize / pages, chunk.slots / pages)
}

fn is_large(bytes: usize, slots: usize) -> bool {
    bytes >= SMALL_PAGE_BYTES || slots >= SMALL_PAGE_SLOTS
}

/// Only a checksum shows that a page is sound without decoding it.
fn can_be_copied(page: &Page, leaf: &Leaf) -> bool {
    let header = &page.header;
    let mut levels = header.level_encodings.iter().zip([leaf.max_repetition, leaf.max_definition]);
    header.page_type == page::DATA_PAGE
        && header.encoding == page::PLAIN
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
            let Some((statistics, rows)) = known.filter(|_| worth_copying && can_be_copied(&page, self.leaf))
            else {
                decoder.decode(&page, &mut self.waiting)?;
                continue;
            };
            let (slots, nulls) = (page.header.count, statistics.nulls);
            let rows_agree =
                if self.leaf.max_repetition == 0 { rows == slots } else { (1..=slots).contains(&rows) };
            if !rows_agree || nulls > slots || (nulls == slots) != statistics.bounds.is_none() {
                return Err(damaged("a page does not agree with its page index"));
            }
            let bounds = match (statistics.bounds.take(), &stored.long_bounds) {
                (Some(bounds), Some(exact)) if self.leaf.kind.width().is_none() => {
                    Some(bounds.narrowed(exact))
                }
                (bounds, _) => bounds,
            };
            if self.waiting.rows() > 0 {
                self.encode_waiting()?;
                decoder.change_column();
            }
            self.encoder.spend(&page)?;
            self.chunk.push(DataPage { page, rows, nulls, bounds });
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
