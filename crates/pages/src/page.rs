//! Page headers, and reading a chunk page by page.

use std::ops::Range;

use bytes::Bytes;

use crate::chunk::Span;
use crate::codec::Compression;
use crate::error::{Error, Result, damaged, unsigned};
use crate::thrift::{self, Reader};

// Parquet's numbers for page types and encodings.
pub(crate) const DATA_PAGE: i32 = 0;
pub(crate) const DICTIONARY_PAGE: i32 = 2;
pub(crate) const DATA_PAGE_V2: i32 = 3;
pub(crate) const PLAIN: i32 = 0;
pub(crate) const PLAIN_DICTIONARY: i32 = 2;
pub(crate) const RLE: i32 = 3;
pub(crate) const RLE_DICTIONARY: i32 = 8;

/// How much of a chunk is read at a time.
const WINDOW_BYTES: u64 = 1 << 20;

#[derive(Debug, Default)]
pub(crate) struct Header {
    pub page_type: i32,
    pub uncompressed_bytes: usize,
    stored_bytes: usize,
    pub checksum: Option<u32>,
    /// Slots, or a dictionary's entries.
    pub count: usize,
    pub encoding: i32,
    /// Of repetition and definition levels, in a version 1 page.
    pub level_encodings: [i32; 2],
    /// Of repetition and definition levels, in a version 2 page, which does not compress them.
    pub level_bytes: [usize; 2],
    pub stored_raw: bool,
}

impl Header {
    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let mut header = Self::default();
        reader.fields(|reader, id, kind| {
            match (id, kind) {
                (1, thrift::I32) => header.page_type = reader.int()? as i32,
                (2, thrift::I32) => header.uncompressed_bytes = unsigned::<u32>(reader.int()?)? as usize,
                (3, thrift::I32) => header.stored_bytes = unsigned::<u32>(reader.int()?)? as usize,
                (4, thrift::I32) => header.checksum = Some(reader.int()? as u32),
                (5 | 7 | 8, thrift::STRUCT) => reader.fields(|reader, inner, kind| {
                    match (id, inner, kind) {
                        (_, 1, thrift::I32) => header.count = unsigned::<u32>(reader.int()?)? as usize,
                        (5 | 7, 2, thrift::I32) | (8, 4, thrift::I32) => {
                            header.encoding = reader.int()? as i32
                        }
                        (5, 3, thrift::I32) => header.level_encodings[1] = reader.int()? as i32,
                        (5, 4, thrift::I32) => header.level_encodings[0] = reader.int()? as i32,
                        (8, 5, thrift::I32) => header.level_bytes[1] = unsigned(reader.int()?)?,
                        (8, 6, thrift::I32) => header.level_bytes[0] = unsigned(reader.int()?)?,
                        (8, 7, thrift::FALSE) => header.stored_raw = true,
                        _ => reader.skip(kind)?,
                    }
                    Ok(())
                })?,
                _ => reader.skip(kind)?,
            }
            Ok(())
        })?;
        Ok(header)
    }
}

/// A stored page whose checksum, if it has one, is right.
pub(crate) struct Page {
    pub header: Header,
    /// Header and body.
    pub stored: Bytes,
}

impl Page {
    pub fn body(&self) -> &[u8] {
        &self.stored[self.stored.len() - self.header.stored_bytes..]
    }

    /// Its size if it were not compressed, header included, as a footer counts it.
    pub fn uncompressed_bytes(&self) -> usize {
        self.stored.len() - self.header.stored_bytes + self.header.uncompressed_bytes
    }

    /// Compresses `raw` as a dictionary page or a version 1 data page.
    pub fn build(
        page_type: i32,
        encoding: i32,
        count: usize,
        raw: &[u8],
        compression: Compression,
        scratch: &mut Vec<u8>,
    ) -> Result<Self> {
        let body = compression.compress(raw, scratch)?;
        if i32::try_from(raw.len().max(body.len()).max(count)).is_err() {
            return Err(Error::Unwritable("one row holds more than the 2 GiB that a page can".into()));
        }
        let checksum = crc32fast::hash(body);
        let mut stored = Vec::with_capacity(40 + body.len());
        thrift::put_struct(&mut stored, |header| {
            header.i32(1, page_type);
            header.i32(2, raw.len() as i32);
            header.i32(3, body.len() as i32);
            header.i32(4, checksum as i32);
            header.nested(if page_type == DATA_PAGE { 5 } else { 7 }, |details| {
                details.i32(1, count as i32);
                details.i32(2, encoding);
                if page_type == DATA_PAGE {
                    details.i32(3, RLE);
                    details.i32(4, RLE);
                }
            });
        });
        stored.extend_from_slice(body);
        Ok(Self { header: Header::read(&mut Reader::new(&stored))?, stored: stored.into() })
    }
}

/// Yields a span's dictionary page, if any, and then its data pages.
pub(crate) struct Pages<'a> {
    span: &'a Span,
    /// Read and not yet handed out. It starts at `unread.start`.
    window: Bytes,
    unread: Range<u64>,
    afterwards: Option<Range<u64>>,
}

impl<'a> Pages<'a> {
    pub fn new(span: &'a Span) -> Self {
        let (chunk, data) = (&span.chunk, span.page_bytes());
        let dictionary_end = chunk.bytes.start + chunk.pages.first().map_or(0, |page| u64::from(page.offset));
        let (unread, afterwards) = match data.start == dictionary_end {
            true => (chunk.bytes.start..data.end, None),
            false => (chunk.bytes.start..dictionary_end, Some(data)),
        };
        Self { span, window: Bytes::new(), unread, afterwards }
    }

    pub fn next(&mut self) -> Result<Option<Page>> {
        while self.unread.is_empty() {
            let Some(next) = self.afterwards.take() else { return Ok(None) };
            self.unread = next;
        }
        let (header, header_bytes) = loop {
            let mut reader = Reader::new(&self.window);
            match Header::read(&mut reader) {
                Err(_) if reader.ran_out() => self.read_at_least(self.window.len() + 1)?,
                header => break (header?, reader.position()),
            }
        };
        let length = header_bytes + header.stored_bytes;
        if self.window.len() < length {
            self.read_at_least(length)?;
        }
        self.unread.start += length as u64;
        let page = Page { header, stored: self.window.split_to(length) };
        if page.header.checksum.is_some_and(|checksum| checksum != crc32fast::hash(page.body())) {
            return Err(damaged("a page does not match its checksum"));
        }
        let chunk = &self.span.chunk;
        let too_many = page.header.page_type != DICTIONARY_PAGE && page.header.count > chunk.slots;
        if too_many || page.header.uncompressed_bytes as u64 > chunk.uncompressed_bytes {
            return Err(damaged("a page says that it is larger than its column"));
        }
        Ok(Some(page))
    }

    fn read_at_least(&mut self, length: usize) -> Result<()> {
        let Range { start, end } = self.unread;
        if length as u64 > end - start {
            return Err(damaged("a page runs past the end of its column"));
        }
        self.window = self.span.chunk.source.read(start..end.min(start + length as u64 + WINDOW_BYTES))?;
        Ok(())
    }
}
