//! Log files: blocks end to end, each framed by a magic and its length at both ends.
//!
//! The layout is that of Java's `HoodieLogFormatWriter`, which differs from the published specification.

mod content;
mod scan;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;

pub use content::{AvroRecords, Delete, DeleteRecords, decode_deletes, encode_avro_records, encode_deletes};
pub use scan::{Damage, Entry, Scanner};

use crate::wire::Put;
use crate::{Error, Result};

const MAGIC: &[u8; 6] = b"#HUDI#";
const FORMAT_VERSION: i32 = 1;
/// The magic and the length field, which the length does not count.
const PREFIX_LEN: usize = MAGIC.len() + 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BlockKind {
    /// Cancels every earlier block of the instant in [`HeaderKey::TargetInstant`].
    Rollback = 0,
    Delete = 1,
    AvroData = 3,
    HFileData = 4,
    ParquetData = 5,
    /// Framed like [`BlockKind::AvroData`], and no part of a snapshot.
    CdcData = 6,
}

impl BlockKind {
    fn from_id(id: i32) -> Option<Self> {
        [Self::Rollback, Self::Delete, Self::AvroData, Self::HFileData, Self::ParquetData, Self::CdcData]
            .into_iter()
            .find(|kind| *kind as i32 == id)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HeaderKey {
    Instant = 0,
    TargetInstant = 1,
    Schema = 2,
    CommandType = 3,
    /// The instants that a log compaction block stands in for, separated by commas.
    CompactedInstants = 4,
    RecordPositions = 5,
    BlockIdentifier = 6,
    IsPartial = 7,
    PositionsBaseInstant = 8,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Header(BTreeMap<i32, String>);

impl Header {
    /// The header of a data or delete block.
    pub fn data(instant: &str, schema_json: &str) -> Self {
        Self::default().with(HeaderKey::Instant, instant).with(HeaderKey::Schema, schema_json)
    }

    /// The header of a block by which `instant` cancels `target`.
    pub fn rollback(instant: &str, target: &str) -> Self {
        Self::default()
            .with(HeaderKey::Instant, instant)
            .with(HeaderKey::TargetInstant, target)
            .with(HeaderKey::CommandType, "0")
    }

    pub fn with(mut self, key: HeaderKey, value: impl Into<String>) -> Self {
        self.0.insert(key as i32, value.into());
        self
    }

    pub fn get(&self, key: HeaderKey) -> Option<&str> {
        self.0.get(&(key as i32)).map(String::as_str)
    }

    pub fn require(&self, key: HeaderKey) -> Result<&str> {
        self.get(key).ok_or_else(|| Error::malformed(format!("a log block lacks its {key:?} header")))
    }

    /// Whether the block's records hold only some of the table's columns.
    pub fn is_partial(&self) -> bool {
        self.get(HeaderKey::IsPartial).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The instants that this block replaces; none unless log compaction wrote it.
    pub fn compacted_instants(&self) -> impl Iterator<Item = &str> {
        self.get(HeaderKey::CompactedInstants).into_iter().flat_map(|list| list.split(','))
    }
}

/// A well-framed block. Its content stays in the file until the caller wants it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Block {
    pub kind: BlockKind,
    pub header: Header,
    /// The whole block's place in the file.
    pub range: Range<u64>,
    /// The content's place in the file.
    pub content: Range<u64>,
}

/// Appends one block to a log file.
pub fn write_block(out: &mut Vec<u8>, kind: BlockKind, header: &Header, content: &[u8]) {
    let mut head = Vec::new();
    head.be_i32(FORMAT_VERSION);
    head.be_i32(kind as i32);
    head.be_len(header.0.len());
    for (key, value) in &header.0 {
        head.be_i32(*key);
        head.be_sized(value.as_bytes());
    }
    head.be_i64(content.len() as i64);

    let (footer_count_len, trailer_len) = (4, 8);
    let len = head.len() + content.len() + footer_count_len + trailer_len;
    out.reserve(PREFIX_LEN + len);
    out.extend_from_slice(MAGIC);
    out.be_i64(len as i64);
    out.extend_from_slice(&head);
    out.extend_from_slice(content);
    out.be_len(0);
    out.be_i64((len + MAGIC.len()) as i64);
}
