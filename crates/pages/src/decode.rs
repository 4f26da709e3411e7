//! Turns stored pages into rows of a column.

use std::ops::Range;

use crate::chunk::Span;
use crate::codec::Codec;
use crate::column::{Column, StoredDictionary};
use crate::error::{Result, damaged};
use crate::hybrid;
use crate::page::{self, Page, Pages};
use crate::plain::{Plain, split_values};
use crate::schema::{Kind, Leaf};

/// Room is made ahead only up to this, since the sizes come from footers that may be wrong.
const MOST_RESERVED: usize = 1 << 30;

impl<'a> Column<'a> {
    /// Decodes the rows of `spans`, in order.
    pub fn decode(leaf: &'a Leaf, spans: &[Span]) -> Result<Self> {
        let mut column = Self::new(leaf);
        column.append(spans)?;
        Ok(column)
    }

    /// Appends the rows of `spans`, in order.
    pub fn append(&mut self, spans: &[Span]) -> Result<()> {
        let leaf = self.leaf;
        let (slots, bytes) =
            spans.iter().map(|span| span.extent(leaf)).fold((0usize, 0usize), |sum, extent| {
                (sum.0.saturating_add(extent.0), sum.1.saturating_add(extent.1))
            });
        self.reserve(slots.min(MOST_RESERVED / leaf.kind.width().unwrap_or(4)), bytes.min(MOST_RESERVED));
        let mut buffers = Buffers::default();
        spans.iter().try_for_each(|span| {
            let decode = |buffers: &mut Buffers, column: &mut Self| {
                let mut decoder = SpanDecoder::new(span, leaf, buffers);
                while let Some(page) = decoder.next_data_page()? {
                    decoder.decode(&page, column)?;
                }
                Ok(())
            };
            decode(&mut buffers, self).map_err(|error: crate::Error| error.within(|| span.place(leaf)))
        })
    }
}

/// Scratch space that outlives one span.
#[derive(Default)]
pub(crate) struct Buffers {
    page: Vec<u8>,
    numbers: Vec<u32>,
    definitions: Vec<u8>,
    repetitions: Vec<u8>,
}

/// Walks one span's data pages. Each must be decoded or passed over before the next is asked for.
pub(crate) struct SpanDecoder<'a> {
    span: &'a Span,
    leaf: &'a Leaf,
    buffers: &'a mut Buffers,
    pages: Pages<'a>,
    dictionary: Option<StoredDictionary>,
    /// The position of the current page in the offset index.
    page: usize,
    /// How many of the chunk's rows start before the current page.
    row: usize,
}

impl<'a> SpanDecoder<'a> {
    pub fn new(span: &'a Span, leaf: &'a Leaf, buffers: &'a mut Buffers) -> Self {
        let page = span.pages().start;
        let row = span.chunk.pages.get(page).map_or(0, |page| page.first_row as usize);
        Self { span, leaf, buffers, pages: Pages::new(span), dictionary: None, page, row }
    }

    /// The next data page. None comes only after exactly the rows that the footer promised.
    pub fn next_data_page(&mut self) -> Result<Option<Page>> {
        let chunk = &self.span.chunk;
        // Reaching the span's last row is not enough: the next page may go on with that row's list.
        while (self.row <= self.span.rows.end || self.span.rows.end == chunk.rows)
            && let Some(page) = self.pages.next()?
        {
            match page.header.page_type {
                page::DICTIONARY_PAGE => self.load_dictionary(&page)?,
                page::DATA_PAGE | page::DATA_PAGE_V2 => {
                    if chunk.pages.get(self.page).is_some_and(|start| start.first_row as usize != self.row) {
                        return Err(damaged("its pages do not hold the rows that its offset index says"));
                    }
                    return Ok(Some(page));
                }
                other => return Err(damaged(format!("a page has the unknown type {other}"))),
            }
        }
        if self.row < self.span.rows.end || self.row > chunk.rows {
            return Err(damaged(format!(
                "its pages hold {} rows, and its footer says {}",
                self.row, chunk.rows
            )));
        }
        Ok(None)
    }

    /// The current page's position in the offset index and its count of rows, if all are in the span.
    pub fn whole_page(&self) -> Option<(usize, usize)> {
        let chunk = &self.span.chunk;
        let start = chunk.pages.get(self.page)?.first_row as usize;
        let end = chunk.pages.get(self.page + 1).map_or(chunk.rows, |next| next.first_row as usize);
        (self.span.rows.start <= start && end <= self.span.rows.end).then_some((self.page, end - start))
    }

    /// Moves past the current page, which has `rows` rows.
    pub fn pass_over(&mut self, rows: usize) {
        self.page += 1;
        self.row += rows;
    }

    /// Prepares to decode further pages into another column.
    pub fn change_column(&mut self) {
        self.dictionary.iter_mut().for_each(StoredDictionary::detach);
    }

    fn load_dictionary(&mut self, page: &Page) -> Result<()> {
        if self.dictionary.is_some() || self.leaf.kind == Kind::Boolean {
            return Err(damaged("it has a dictionary page too many"));
        }
        let raw = self.span.chunk.codec.decompress(
            page.body(),
            page.header.uncompressed_bytes,
            &mut self.buffers.page,
        )?;
        let mut entries = Plain::new(self.leaf.kind);
        entries.extend(raw, page.header.count)?;
        self.dictionary = Some(StoredDictionary::new(entries, self.span.rows()));
        Ok(())
    }

    /// Appends those of the current page's rows that are in the span.
    pub fn decode(&mut self, page: &Page, column: &mut Column<'_>) -> Result<()> {
        let (leaf, slots) = (self.leaf, page.header.count);
        if slots == 0 || leaf.max_repetition == 0 && self.row + slots <= self.span.rows.start {
            self.pass_over(slots);
            return Ok(());
        }
        let Buffers { page: scratch, numbers, definitions, repetitions } = &mut *self.buffers;
        let ([stored_repetitions, stored_definitions], encoded) =
            open(page, leaf, self.span.chunk.codec, scratch)?;
        repetitions.clear();
        definitions.clear();
        if leaf.max_repetition > 0 {
            decode_levels(stored_repetitions, leaf.max_repetition, slots, numbers, repetitions)?;
            if self.row == 0 && repetitions[0] != 0 {
                return Err(damaged("it starts in the middle of a list"));
            }
        }
        let highest = leaf.max_definition;
        if highest > 0
            && hybrid::constant(stored_definitions, hybrid::width_of(highest.into()), slots)
                != Some(highest.into())
        {
            decode_levels(stored_definitions, highest, slots, numbers, definitions)?;
        }

        let (kept, rows) = slots_of_rows(&self.span.rows, self.row, slots, repetitions);
        let present = |slots: Range<usize>| match definitions.is_empty() {
            true => slots.len(),
            false => definitions[slots].iter().filter(|&&level| level == highest).count(),
        };
        let (skipped, count) = (present(0..kept.start), present(kept.clone()));
        let kept_definitions = if count == kept.len() { &[] } else { &definitions[kept.clone()] };
        column.levels.extend(kept.len(), kept_definitions, repetitions.get(kept).unwrap_or_default());
        if count > 0 {
            let values = skipped..skipped + count;
            append_values(column, page.header.encoding, encoded, values, self.dictionary.as_mut(), numbers)?;
        }
        self.pass_over(rows);
        Ok(())
    }
}

/// A data page's encoded repetition levels, definition levels and values.
fn open<'a>(
    page: &'a Page,
    leaf: &Leaf,
    codec: Codec,
    scratch: &'a mut Vec<u8>,
) -> Result<([&'a [u8]; 2], &'a [u8])> {
    let (header, mut levels) = (&page.header, [&[][..]; 2]);
    if header.page_type == page::DATA_PAGE_V2 {
        let mut rest = page.body();
        for (levels, length) in levels.iter_mut().zip(header.level_bytes) {
            *levels = rest.split_off(..length).ok_or_else(|| damaged("a page's levels run past its end"))?;
        }
        let size = header.uncompressed_bytes.saturating_sub(page.body().len() - rest.len());
        return Ok((levels, if header.stored_raw { rest } else { codec.decompress(rest, size, scratch)? }));
    }
    let mut rest = codec.decompress(page.body(), header.uncompressed_bytes, scratch)?;
    for (which, highest) in [leaf.max_repetition, leaf.max_definition].into_iter().enumerate() {
        if highest > 0 {
            if header.level_encodings[which] != page::RLE {
                return Err(damaged("its levels are not run-length encoded"));
            }
            levels[which] = crate::plain::next_value(None, &mut rest)?;
        }
    }
    Ok((levels, rest))
}

fn decode_levels(
    stored: &[u8],
    highest: u8,
    slots: usize,
    numbers: &mut Vec<u32>,
    out: &mut Vec<u8>,
) -> Result<()> {
    hybrid::decode(stored, hybrid::width_of(highest.into()), slots, numbers)?;
    if numbers.iter().copied().max() > Some(highest.into()) {
        return Err(damaged("a level is deeper than its schema"));
    }
    out.extend(numbers.iter().map(|&level| level as u8));
    Ok(())
}

/// Which of a page's slots belong to the `wanted` rows, and how many rows start in the page.
fn slots_of_rows(
    wanted: &Range<usize>,
    rows_before: usize,
    slots: usize,
    repetitions: &[u8],
) -> (Range<usize>, usize) {
    if repetitions.is_empty() {
        let slot_of = |row: usize| row.saturating_sub(rows_before).min(slots);
        return (slot_of(wanted.start)..slot_of(wanted.end), slots);
    }
    let rows = repetitions.iter().filter(|&&level| level == 0).count();
    let slot_of = |row: usize| match row.checked_sub(rows_before) {
        None => 0,
        Some(nth) if nth >= rows => slots,
        Some(nth) => (0..slots).filter(|&slot| repetitions[slot] == 0).nth(nth).unwrap_or(slots),
    };
    (slot_of(wanted.start)..slot_of(wanted.end), rows)
}

fn append_values(
    column: &mut Column<'_>,
    encoding: i32,
    mut encoded: &[u8],
    values: Range<usize>,
    dictionary: Option<&mut StoredDictionary>,
    numbers: &mut Vec<u32>,
) -> Result<()> {
    let too_few = || damaged("a page holds fewer values than it says");
    match (encoding, column.leaf.kind, dictionary) {
        (page::PLAIN, Kind::Boolean, _) => {
            let bits = encoded.get(..values.end.div_ceil(8)).ok_or_else(too_few)?;
            let bytes: Vec<u8> = values.map(|bit| bits[bit / 8] >> (bit % 8) & 1).collect();
            column.extend_values(&bytes, bytes.len())
        }
        (page::RLE, Kind::Boolean, _) => {
            hybrid::decode(crate::plain::next_value(None, &mut encoded)?, 1, values.end, numbers)?;
            let bytes: Vec<u8> = numbers[values].iter().map(|&bit| bit as u8 & 1).collect();
            column.extend_values(&bytes, bytes.len())
        }
        (page::PLAIN, kind, _) => {
            column.extend_values(split_values(kind, encoded, values.start)?.1, values.len())
        }
        (page::PLAIN_DICTIONARY | page::RLE_DICTIONARY, _, Some(dictionary)) => {
            let (&width, ids) = encoded.split_first().ok_or_else(too_few)?;
            hybrid::decode(ids, width.into(), values.end, numbers)?;
            column.extend_ids(dictionary, &numbers[values])
        }
        _ => Err(damaged(format!("a page has encoding {encoding}, which its footer does not account for"))),
    }
}
