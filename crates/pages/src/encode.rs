//! Turns rows of a column, in any order, into pages.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

use crate::bounds::Bounds;
use crate::codec::{Codec, Compression};
use crate::column::{Column, Values, look_up};
use crate::encoded::{DataPage, EncodedChunk};
use crate::error::{Error, Result};
use crate::hybrid;
use crate::levels::{self, Block};
use crate::page::{self, Page};
use crate::picks::Picks;
use crate::plain::{self, Plain};
use crate::schema::{Kind, Leaf};

/// The most rows in a page of a file.
pub const PAGE_ROWS: usize = 20_000;

thread_local! {
    /// A page before and after compression.
    static BUFFERS: RefCell<(Vec<u8>, Vec<u8>)> = RefCell::default();
}

/// Encodes chunks, and counts their bytes against one allowance.
#[derive(Debug)]
pub struct Encoder {
    pub(crate) compression: Compression,
    page_rows: usize,
    page_bytes: usize,
    dictionary_bytes: usize,
    is_for_file: bool,
    allowance: u64,
    spent: AtomicU64,
}

impl Encoder {
    /// For pages of a file, sized as parquet-mr sizes them.
    pub fn new(compression: Compression) -> Self {
        let spent = AtomicU64::new(0);
        Self {
            compression,
            page_rows: PAGE_ROWS,
            page_bytes: 1 << 20,
            dictionary_bytes: usize::MAX,
            is_for_file: true,
            allowance: u64::MAX,
            spent,
        }
    }

    /// For pages that are only decoded again, a few rows at a time: they and their dictionary are
    /// small, and they have no bounds.
    /// They mostly come back from the page cache, so compressing them would cost more than it saves.
    pub fn for_scratch() -> Self {
        Self {
            page_rows: 4096,
            page_bytes: 128 << 10,
            dictionary_bytes: 128 << 10,
            is_for_file: false,
            ..Self::new(Codec::Uncompressed.into())
        }
    }

    /// A like encoder that stops with [`Error::OverAllowance`] once it has produced `bytes`.
    pub fn within(&self, bytes: u64) -> Self {
        Self { allowance: bytes, spent: AtomicU64::new(0), ..*self }
    }

    /// Encodes `rows` of `column`.
    pub fn encode(&self, column: &Column<'_>, rows: &Picks<'_>) -> Result<EncodedChunk> {
        let must_be_plain = self.is_for_file && column.leaf.kind.must_be_plain();
        if let Values::Ids { ids, dictionary } = &column.values
            && !must_be_plain
            && let Some(chunk) = self.dictionary_chunk(column, ids, dictionary.entries(), rows)?
        {
            return Ok(chunk);
        }
        let mut chunk = EncodedChunk::new(column.leaf.kind, self.compression.codec(), None);
        self.plain_pages(column, rows)?.into_iter().for_each(|page| chunk.push(page));
        Ok(chunk)
    }

    /// Encodes `rows` times one value, given as PLAIN bytes without a length, for a leaf outside lists.
    pub fn repeat(&self, leaf: &Leaf, value: &[u8], rows: usize) -> Result<EncodedChunk> {
        let mut entries = Plain::new(leaf.kind);
        entries.push(value);
        let mut chunk = self.chunk_with_dictionary(&entries, &[0])?;
        for block in Picks::Range(0..rows).split(self.page_rows) {
            let rows = block.count();
            let page = self.page(page::DATA_PAGE, page::PLAIN_DICTIONARY, rows, |raw| {
                levels::encode_all_present(rows, leaf.max_definition, raw);
                raw.push(1);
                hybrid::encode_run(0, rows, 1, raw);
            })?;
            chunk.push(DataPage { page, rows, nulls: 0, bounds: Some(Bounds::new(value, value)) });
        }
        Ok(chunk)
    }

    pub(crate) fn spend(&self, page: &Page) -> Result<()> {
        let bytes = page.stored.len() as u64;
        if self.spent.fetch_add(bytes, Ordering::Relaxed) + bytes > self.allowance {
            Err(Error::OverAllowance)
        } else {
            Ok(())
        }
    }

    fn page(
        &self,
        page_type: i32,
        encoding: i32,
        count: usize,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> Result<Page> {
        BUFFERS.with_borrow_mut(|(raw, compressed)| {
            raw.clear();
            write(raw);
            self.compress(page_type, encoding, count, raw, compressed)
        })
    }

    fn compress(
        &self,
        page_type: i32,
        encoding: i32,
        count: usize,
        raw: &[u8],
        scratch: &mut Vec<u8>,
    ) -> Result<Page> {
        let page = Page::build(page_type, encoding, count, raw, self.compression, scratch)?;
        self.spend(&page).map(|()| page)
    }

    fn chunk_with_dictionary(&self, entries: &Plain, used: &[u32]) -> Result<EncodedChunk> {
        let page = self.page(page::DICTIONARY_PAGE, page::PLAIN_DICTIONARY, used.len(), |raw| {
            entries.write(&used.into(), usize::MAX, raw);
        })?;
        Ok(EncodedChunk::new(entries.kind(), self.compression.codec(), Some(page)))
    }

    /// A chunk with a sorted dictionary of just the entries that `rows` use, unless PLAIN is smaller.
    fn dictionary_chunk(
        &self,
        column: &Column<'_>,
        ids: &[u16],
        entries: &Plain,
        rows: &Picks<'_>,
    ) -> Result<Option<EncodedChunk>> {
        let block_rows = rows.split(self.rows_per_page(column, 2 * ids.len()));
        let gather = |rows| {
            let block = column.levels.block(rows);
            let ids = block.values.of(ids);
            (Block { values: Picks::Range(0..ids.len()), ..block }, ids)
        };
        let blocks: Vec<(Block<'_>, Cow<'_, [u16]>)> = block_rows.par_iter().map(gather).collect();

        let mut used = used_entries(blocks.iter().map(|(_, ids)| &ids[..]), entries.len());
        // Some readers cannot take ids of no bits.
        let width = hybrid::width_of(used.len().saturating_sub(1)).max(1);
        let values: usize = blocks.iter().map(|(_, ids)| ids.len()).sum();
        let entry_bytes = entries.data_bytes() / entries.len().max(1);
        let dictionary_bytes = used.len() * entry_bytes;
        let saves_bytes = dictionary_bytes + (values * width as usize).div_ceil(8) < values * entry_bytes;
        if !saves_bytes || dictionary_bytes > self.dictionary_bytes {
            return Ok(None);
        }
        // Spark takes -0 for 0, but skips a chunk by a dictionary in which they differ.
        let is_minus_zero =
            |&id: &u32| matches!(entries.get(id as usize), [0, 0, 0, 0x80] | [0, 0, 0, 0, 0, 0, 0, 0x80]);
        if self.is_for_file
            && matches!(entries.kind(), Kind::Float | Kind::Double)
            && used.iter().any(is_minus_zero)
        {
            return Ok(None);
        }
        // Sorted, so that a page's bounds are those of its ids.
        used.sort_unstable_by(|&a, &b| {
            entries.kind().compare(entries.get(a as usize), entries.get(b as usize))
        });
        let mut new_ids = vec![0; entries.len()];
        used.iter().enumerate().for_each(|(new, &old)| new_ids[old as usize] = new as u16);

        let mut chunk = self.chunk_with_dictionary(entries, &used)?;
        let pages = blocks.into_par_iter().map(|(block, old_ids)| {
            let mut ids = Vec::new();
            look_up(&new_ids, &old_ids, &mut ids);
            let page = self.page(page::DATA_PAGE, page::PLAIN_DICTIONARY, block.slots, |raw| {
                raw.extend_from_slice(&block.encoded);
                raw.push(width as u8);
                hybrid::encode(&ids, width, raw);
            })?;
            let value = |id: u16| entries.get(used[usize::from(id)] as usize);
            let bounds = (self.is_for_file && !ids.is_empty()).then(|| {
                let (min, max) = ids.iter().fold((u16::MAX, 0), |(min, max), &id| (min.min(id), max.max(id)));
                Bounds::new(value(min), value(max))
            });
            Ok(DataPage { page, rows: block.rows, nulls: block.slots - ids.len(), bounds })
        });
        pages.collect::<Result<Vec<_>>>()?.into_iter().for_each(|page| chunk.push(page));
        Ok(Some(chunk))
    }

    pub(crate) fn plain_pages(&self, column: &Column<'_>, rows: &Picks<'_>) -> Result<Vec<DataPage>> {
        let bytes = match &column.values {
            Values::Ids { ids, dictionary } => {
                ids.len() * dictionary.entries().data_bytes() / dictionary.entries().len().max(1)
            }
            Values::Plain(plain) => plain.data_bytes(),
        };
        let pages = rows.split(self.rows_per_page(column, bytes)).into_par_iter().map(|rows| {
            let mut pages = Vec::new();
            self.add_plain_pages(column, &rows, &mut pages).map(|()| pages)
        });
        Ok(pages.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// Adds one page, or more where these rows are far larger than the column's usual ones.
    fn add_plain_pages(
        &self,
        column: &Column<'_>,
        rows: &Picks<'_>,
        pages: &mut Vec<DataPage>,
    ) -> Result<()> {
        let (kind, block) = (column.leaf.kind, column.levels.block(rows));
        let (plain, values) = match &column.values {
            Values::Ids { ids, dictionary } => (
                dictionary.entries(),
                Picks::Listed(block.values.of(ids).iter().map(|&id| u32::from(id)).collect()),
            ),
            Values::Plain(plain) => (plain, block.values),
        };
        let limit = if block.rows > 1 { 2 * self.page_bytes } else { usize::MAX };
        let fitted = BUFFERS.with_borrow_mut(|(raw, compressed)| {
            raw.clone_from(&block.encoded);
            if !plain.write(&values, limit, raw) {
                return Ok(false);
            }
            let bounds =
                self.is_for_file.then(|| plain::bounds_of(kind, &raw[block.encoded.len()..])).flatten();
            if kind == Kind::Boolean {
                let bytes = raw.split_off(block.encoded.len());
                raw.extend(
                    bytes.chunks(8).map(|bits| bits.iter().rev().fold(0, |byte, bit| byte << 1 | bit)),
                );
            }
            let page = self.compress(page::DATA_PAGE, page::PLAIN, block.slots, raw, compressed)?;
            pages.push(DataPage { page, rows: block.rows, nulls: block.slots - values.count(), bounds });
            Ok(true)
        })?;
        if fitted {
            return Ok(());
        }
        rows.split(rows.count().div_ceil(4))
            .iter()
            .try_for_each(|rows| self.add_plain_pages(column, rows, pages))
    }

    /// `value_bytes` is what all the column's values would take.
    fn rows_per_page(&self, column: &Column<'_>, value_bytes: usize) -> usize {
        let row_bytes = (value_bytes + column.levels.slots()).div_ceil(column.rows().max(1));
        (self.page_bytes / row_bytes.max(1)).clamp(1, self.page_rows)
    }
}

/// The distinct ids among `blocks`, of a dictionary with `entries` entries.
fn used_entries<'a>(blocks: impl Iterator<Item = &'a [u16]>, entries: usize) -> Vec<u32> {
    let mut is_used = vec![false; entries];
    for ids in blocks {
        ids.iter().for_each(|&id| is_used[usize::from(id)] = true);
        if !is_used.contains(&false) {
            break;
        }
    }
    (0..entries as u32).filter(|&id| is_used[id as usize]).collect()
}
