//! Walks a log file's blocks through ranged reads, leaving their content unread.

use std::ops::Range;

use bytes::Bytes;

use super::{Block, BlockKind, FORMAT_VERSION, Header, HeaderKey, MAGIC, PREFIX_LEN};
use crate::wire::{Cursor, length, text};
use crate::{Error, Result};

/// Enough for most small logs whole, and for one block's end with the next one's header.
const WINDOW_LEN: u64 = 64 << 10;
/// Headers hold a schema and a bitmap of row numbers; a longer one is taken for a damaged length.
const MAX_HEAD_LEN: u64 = 64 << 20;
/// The block type that Java gives in memory to a damaged stretch.
const CORRUPT_KIND: i32 = 2;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Entry {
    Block(Block),
    Damaged(Damage),
}

/// A stretch that is no block, up to the next magic or the end of the file.
///
/// A writer that died leaves one behind, which is harmless. One from a completed commit means lost rows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Damage {
    pub range: Range<u64>,
    /// The instant that wrote the block, if its header survived.
    pub instant: Option<String>,
    /// Whether it starts as a block does, and the file ends before that block would.
    pub is_cut_short: bool,
    pub reason: String,
}

/// Yields a log file's entries in order. `read` must return exactly the bytes asked for.
pub struct Scanner<F> {
    read: F,
    file_len: u64,
    position: u64,
    window_start: u64,
    window: Bytes,
}

/// What comes between a block's length and its content.
struct Head {
    version: i32,
    kind: i32,
    header: Header,
    content: Range<u64>,
}

impl<F, E> Scanner<F>
where
    F: FnMut(Range<u64>) -> Result<Bytes, E>,
    E: From<Error>,
{
    pub fn new(file_len: u64, read: F) -> Self {
        Self { read, file_len, position: 0, window_start: 0, window: Bytes::new() }
    }

    /// The bytes of `range`, cut at the end of the file. Short reads are served from a window.
    pub fn read(&mut self, range: Range<u64>) -> Result<Bytes, E> {
        let end = range.end.min(self.file_len);
        if range.start >= end {
            return Ok(Bytes::new());
        }
        if range.start < self.window_start || end > self.window_start + self.window.len() as u64 {
            let wanted = range.start..end.max(range.start + WINDOW_LEN).min(self.file_len);
            let window = (self.read)(wanted.clone())?;
            if window.len() as u64 != wanted.end - wanted.start {
                return Err(Error::malformed("the log file is shorter than it was listed").into());
            }
            (self.window_start, self.window) = (range.start, window);
        }
        Ok(self.window.slice((range.start - self.window_start) as usize..(end - self.window_start) as usize))
    }

    fn entry(&mut self) -> Result<Entry, E> {
        let start = self.position;
        let prefix = self.read(start..start + PREFIX_LEN as u64)?;
        let Some(len) = prefix.strip_prefix(MAGIC).and_then(|len| <[u8; 8]>::try_from(len).ok()) else {
            return self.damage(None, "no block starts here");
        };
        let body = start + PREFIX_LEN as u64;
        let end = body.saturating_add(u64::from_be_bytes(len));
        let head = match self.head(body, end.min(self.file_len))? {
            Ok(head) => head,
            Err(error) => return self.damage(None, &format!("the block's header is unreadable: {error}")),
        };
        if let Some(reason) = self.framing_fault(start..end, &head)? {
            return self.damage(head.header.get(HeaderKey::Instant), reason);
        }
        if head.version != FORMAT_VERSION {
            return Err(Error::unsupported(format!("log format version {} is unknown", head.version)).into());
        }
        let kind = BlockKind::from_id(head.kind)
            .ok_or_else(|| Error::unsupported(format!("log block type {} is unknown", head.kind)))?;
        Ok(Entry::Block(Block { kind, header: head.header, range: start..end, content: head.content }))
    }

    /// The outer error is the store's; the inner one is damage.
    fn head(&mut self, start: u64, limit: u64) -> Result<Result<Head>, E> {
        let mut len = 4 << 10;
        loop {
            let end = (start + len).min(limit);
            let head = parse_head(&self.read(start..end)?, start);
            if head.is_ok() || end == limit || len >= MAX_HEAD_LEN {
                return Ok(head);
            }
            len *= 4;
        }
    }

    /// The checks of Java's `HoodieLogFileReader.isBlockCorrupted`, and that the content fits the frame.
    fn framing_fault(&mut self, block: Range<u64>, head: &Head) -> Result<Option<&'static str>, E> {
        if block.end > self.file_len {
            return Ok(Some("the block runs past the end of the file"));
        }
        let trailer = block.end - 8;
        let tail = self.read(trailer..block.end + MAGIC.len() as u64)?;
        let Some(next) = tail.strip_prefix(&(trailer - block.start).to_be_bytes()) else {
            return Ok(Some("the lengths at the block's two ends differ"));
        };
        Ok(if next.len() == MAGIC.len() && next != MAGIC {
            Some("what follows the block is not a block")
        } else if head.content.end.saturating_add(4) > trailer {
            Some("the block's content is longer than the block")
        } else if head.kind == CORRUPT_KIND {
            Some("the block is marked as corrupt")
        } else {
            None
        })
    }

    fn damage(&mut self, instant: Option<&str>, reason: &str) -> Result<Entry, E> {
        let prefix = self.read(self.position..self.position + PREFIX_LEN as u64)?;
        let (magic, len) = prefix.split_at(prefix.len().min(MAGIC.len()));
        let room = self.file_len - self.position - prefix.len() as u64;
        let fits = len.try_into().is_ok_and(|len| u64::from_be_bytes(len) <= room);
        let range = self.position..self.next_magic(self.position + 1)?;
        let is_cut_short = MAGIC.starts_with(magic) && !fits && range.end == self.file_len;
        Ok(Entry::Damaged(Damage {
            range,
            instant: instant.map(str::to_owned),
            is_cut_short,
            reason: reason.to_owned(),
        }))
    }

    fn next_magic(&mut self, mut from: u64) -> Result<u64, E> {
        while from < self.file_len {
            let bytes = self.read(from..from + WINDOW_LEN + MAGIC.len() as u64)?;
            if let Some(at) = bytes.windows(MAGIC.len()).position(|bytes| bytes == MAGIC) {
                return Ok(from + at as u64);
            }
            from += WINDOW_LEN;
        }
        Ok(self.file_len)
    }
}

impl<F, E> Iterator for Scanner<F>
where
    F: FnMut(Range<u64>) -> Result<Bytes, E>,
    E: From<Error>,
{
    type Item = Result<Entry, E>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.position >= self.file_len {
            return None;
        }
        let entry = self.entry();
        self.position = match &entry {
            Ok(Entry::Block(Block { range, .. }) | Entry::Damaged(Damage { range, .. })) => range.end,
            Err(_) => self.file_len,
        };
        Some(entry)
    }
}

fn parse_head(bytes: &[u8], offset: u64) -> Result<Head> {
    let mut input = Cursor::new(bytes);
    let (version, kind) = (input.be_i32()?, input.be_i32()?);
    let mut header = Header::default();
    for _ in 0..input.be_len()? {
        header.0.insert(input.be_i32()?, text(input.be_sized()?)?.to_owned());
    }
    let content_len = length(input.be_i64()?)? as u64;
    let start = offset + (bytes.len() - input.rest().len()) as u64;
    Ok(Head { version, kind, header, content: start..start.saturating_add(content_len) })
}
