use std::ops::Range;

use bytes::Bytes;
use prost::Message;

use super::{
    CELL_VERSION_INFO, FILE_INFO_PREFIX, FileInfo, MAJOR_VERSION, SCHEMA_INFO, TRAILER_LEN, TRAILER_MAGIC,
    Trailer, block,
};
use crate::wire::{Cursor, length, text};
use crate::{Error, Result};

/// HBase stops adding index levels here.
const MAX_INDEX_LEVELS: u32 = 16;

/// Reads an HFile a data block at a time. `read` must return exactly the bytes asked for.
pub struct Reader<F> {
    read: F,
    codec: u32,
    info: FileInfo,
    data_blocks: Vec<IndexEntry>,
}

struct IndexEntry {
    range: Range<u64>,
    /// No later than the block's first key and later than the last key before it: HBase shortens these.
    lowest_key: Vec<u8>,
}

impl<F, E> Reader<F>
where
    F: FnMut(Range<u64>) -> Result<Bytes, E>,
    E: From<Error>,
{
    /// Reads the trailer, the file info and the index.
    pub fn open(file_len: u64, mut read: F) -> Result<Self, E> {
        let trailer_start = file_len
            .checked_sub(TRAILER_LEN as u64)
            .ok_or_else(|| Error::malformed("an HFile is cut short"))?;
        let trailer = parse_trailer(&read(trailer_start..file_len)?)?;
        let (index_start, info_start, codec) =
            (trailer.root_index_offset(), trailer.file_info_offset(), trailer.codec());
        if index_start > info_start || info_start > trailer_start || trailer.index_levels() > MAX_INDEX_LEVELS
        {
            return Err(Error::malformed("an HFile's trailer points outside the file").into());
        }
        let directory = read(index_start..trailer_start)?;
        let info = directory.get((info_start - index_start) as usize..).unwrap_or_default();
        let info = parse_file_info(&block::read(info, block::FILE_INFO, codec)?)?;

        let root = block::read(&directory, block::ROOT_INDEX, codec)?;
        let mut entries = parse_root_index(&root, trailer.root_index_entries())?;
        check_order(&entries, index_start)?;
        for level in (1..trailer.index_levels()).rev() {
            let magic = if level == 1 { block::LEAF_INDEX } else { block::INTERMEDIATE_INDEX };
            let mut below = Vec::new();
            for entry in entries {
                below.extend(parse_inner_index(&block::read(&read(entry.range)?, magic, codec)?)?);
            }
            check_order(&below, index_start)?;
            entries = below;
        }
        Ok(Self { read, codec, info, data_blocks: entries })
    }

    /// The Avro schema of the values. Log blocks also have it in their header.
    pub fn schema_json(&self) -> Result<&str> {
        text(self.info.get(SCHEMA_INFO).ok_or_else(|| Error::malformed("an HFile has no schema"))?)
    }

    pub fn block_count(&self) -> usize {
        self.data_blocks.len()
    }

    /// The one data block that can hold `key`.
    pub fn block_of(&self, key: &str) -> Option<usize> {
        self.data_blocks.partition_point(|entry| entry.lowest_key.as_slice() <= key.as_bytes()).checked_sub(1)
    }

    /// Reads a data block, numbered below [`Self::block_count`].
    pub fn block(&mut self, number: usize) -> Result<DataBlock, E> {
        let stored = (self.read)(self.data_blocks[number].range.clone())?;
        Ok(DataBlock {
            payload: block::read(&stored, block::DATA, self.codec)?,
            position: 0,
            versioned: self.info.get(CELL_VERSION_INFO) == Some(&1i32.to_be_bytes()),
        })
    }
}

/// The cells of one data block, read in order.
#[derive(Default)]
pub struct DataBlock {
    payload: Vec<u8>,
    versioned: bool,
    position: usize,
}

impl DataBlock {
    /// The next key and value.
    pub fn next_cell(&mut self) -> Result<Option<(&str, &[u8])>> {
        let mut input = Cursor::new(&self.payload[self.position..]);
        let cell = (!input.rest().is_empty()).then(|| read_cell(&mut input, self.versioned)).transpose()?;
        self.position = self.payload.len() - input.rest().len();
        Ok(cell)
    }
}

fn read_cell<'a>(input: &mut Cursor<'a>, versioned: bool) -> Result<(&'a str, &'a [u8])> {
    let (key_len, value_len) = (input.be_len()?, input.be_len()?);
    let cell = (text(row(input.take(key_len)?)?)?, input.take(value_len)?);
    if versioned {
        block::read_vint(input)?;
    }
    Ok(cell)
}

/// Hudi's key within a cell key. HBase's writer puts more behind it; Hudi's may not.
fn row(cell_key: &[u8]) -> Result<&[u8]> {
    let mut input = Cursor::new(cell_key);
    let len = u16::from_be_bytes(input.array()?);
    input.take(len.into())
}

fn parse_trailer(bytes: &[u8]) -> Result<Trailer> {
    let message =
        bytes.strip_prefix(TRAILER_MAGIC).ok_or_else(|| Error::malformed("an HFile has no trailer"))?;
    if bytes.last() != Some(&MAJOR_VERSION) {
        return Err(Error::unsupported("an HFile is not of version 3"));
    }
    Trailer::decode_length_delimited(message).map_err(protobuf_error)
}

fn parse_file_info(bytes: &[u8]) -> Result<FileInfo> {
    let message = bytes.strip_prefix(FILE_INFO_PREFIX);
    let message = message.ok_or_else(|| Error::malformed("an HFile's file info is not a protocol buffer"))?;
    FileInfo::decode_length_delimited(message).map_err(protobuf_error)
}

fn protobuf_error(error: prost::DecodeError) -> Error {
    Error::malformed(format!("an HFile: {error}"))
}

fn parse_root_index(bytes: &[u8], count: u32) -> Result<Vec<IndexEntry>> {
    let mut input = Cursor::new(bytes);
    let entry = |_| {
        let range = read_range(&mut input)?;
        let key_len = block::read_vint(&mut input)?;
        Ok(IndexEntry { range, lowest_key: row(input.take(key_len)?)?.to_vec() })
    };
    (0..count).map(entry).collect()
}

/// Below the root, a table of offsets takes the place of key lengths.
fn parse_inner_index(bytes: &[u8]) -> Result<Vec<IndexEntry>> {
    let mut input = Cursor::new(bytes);
    let offsets = (0..=input.be_len()?).map(|_| input.be_len()).collect::<Result<Vec<_>>>()?;
    let entry = |bounds: &[usize]| {
        let mut entry = Cursor::new(input.take(bounds[1].saturating_sub(bounds[0]))?);
        Ok(IndexEntry { range: read_range(&mut entry)?, lowest_key: row(entry.rest())?.to_vec() })
    };
    offsets.windows(2).map(entry).collect()
}

fn read_range(input: &mut Cursor) -> Result<Range<u64>> {
    let (offset, len) = (length(input.be_i64()?)? as u64, input.be_len()? as u64);
    Ok(offset..offset + len)
}

/// Blocks that lie in order inside the file bound the work that a damaged index can cause.
fn check_order(entries: &[IndexEntry], end: u64) -> Result<()> {
    let starts = entries.iter().skip(1).map(|next| next.range.start).chain([end]);
    if entries.iter().zip(starts).all(|(entry, next)| entry.range.end <= next) {
        return Ok(());
    }
    Err(Error::malformed("an HFile's index names blocks that overlap or lie outside the file"))
}
