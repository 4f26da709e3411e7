//! Avro object containers, a few blocks to a task.
//!
//! arrow-avro decodes the records but not the blocks around them, because it takes a file that is cut short for a
//! whole one.

use std::io::{BufRead, BufReader, Read};
use std::iter;
use std::sync::Arc;

use arrow::datatypes::Fields;
use arrow_avro::compression::CompressionCodec;
use arrow_avro::reader::{Decoder, read_header_info};
use hoodoo_format::wire::Cursor;

use super::columnar::decoded;
use super::{Context, Decoded, File, Findings};
use crate::error::{Error, Result};
use crate::input::ordered::{Task, Tasks, only, task};
use crate::input::shape::Columns;
use crate::input::sources::Source;
use crate::slice::record_decoder;

/// The size of the largest block, compressed or not. Writers close theirs at 64 KiB or so.
const MAX_BLOCK_BYTES: u64 = 256 << 20;
/// About how much blocks grow when they are decompressed and decoded.
const GROWTH: usize = 8;

pub(super) struct Avro {
    blocks: BufReader<Box<dyn Read + Send>>,
    schema_json: String,
    codec: Option<CompressionCodec>,
    sync: [u8; 16],
    name: Arc<str>,
    context: Arc<Context>,
}

struct Block {
    records: u64,
    bytes: Vec<u8>,
}

impl Avro {
    pub(super) fn open(source: &Source, context: Arc<Context>) -> Result<Self> {
        let mut blocks = BufReader::new(source.stream()?);
        let header = read_header_info(&mut blocks).map_err(Error::failed)?;
        Ok(Self {
            blocks,
            schema_json: header.writer_schema().map_err(Error::failed)?.json_string,
            codec: header.compression().map_err(Error::failed)?,
            sync: header.sync(),
            name: Arc::clone(&source.name),
            context,
        })
    }

    /// The blocks of one task, or none at the end.
    fn next_blocks(&mut self) -> Result<Vec<Block>> {
        let (mut blocks, mut bytes) = (Vec::new(), 0);
        while bytes < self.context.batch_bytes / GROWTH && !self.blocks.fill_buf()?.is_empty() {
            let (records, size) = (self.count()?, self.count()?);
            let (block, sync) =
                (read_block((&mut self.blocks).take(size))?, read_block((&mut self.blocks).take(16))?);
            if sync != self.sync {
                return Err(damaged());
            }
            bytes += block.len() + size_of::<Block>();
            blocks.push(Block { records, bytes: block });
        }
        Ok(blocks)
    }

    fn count(&mut self) -> Result<u64> {
        let mut bytes = Vec::new();
        while bytes.len() < 10 && bytes.last().is_none_or(|last| last & 0x80 != 0) {
            bytes.push((&mut self.blocks).bytes().next().ok_or_else(damaged)??);
        }
        Cursor::new(&bytes).avro_long()?.try_into().map_err(|_| damaged())
    }
}

impl File for Avro {
    fn survey(self: Box<Self>) -> Result<Tasks<Findings>> {
        let columns =
            Columns::of(record_decoder(&self.schema_json)?.schema().fields(), &self.context.known, 0)?;
        Ok(only(Ok(task(|| Ok(Findings::of(columns))))))
    }

    fn read(mut self: Box<Self>, _: &Fields) -> Result<Tasks<Decoded>> {
        let mut rows_before = 0u64;
        let mut next = move || {
            let blocks = self.next_blocks()?;
            if blocks.is_empty() {
                return Ok(None);
            }
            let mut before = rows_before;
            rows_before = blocks.iter().fold(before, |rows, block| rows.saturating_add(block.records));
            let mut records = Records {
                decoder: record_decoder(&self.schema_json)?,
                blocks: blocks.into_iter(),
                codec: self.codec,
                current: Block { records: 0, bytes: Vec::new() },
                at: 0,
            };
            let (name, batch_bytes) = (Arc::clone(&self.name), self.context.batch_bytes);
            let mut next_batch = move || {
                records.decode(batch_bytes)?;
                let Some(rows) = records.decoder.flush().map_err(Error::failed)? else { return Ok(None) };
                let first = before;
                before += rows.num_rows() as u64;
                Ok(Some(decoded(rows, &name, first)))
            };
            Ok(Some(Box::new(iter::from_fn(move || next_batch().transpose())) as Task<Decoded>))
        };
        Ok(Box::new(iter::from_fn(move || next().transpose())))
    }
}

/// The records of some blocks.
struct Records {
    decoder: Decoder,
    blocks: std::vec::IntoIter<Block>,
    codec: Option<CompressionCodec>,
    /// Decompressed, with the count of the records that are left.
    current: Block,
    at: usize,
}

impl Records {
    /// Gives the decoder about `bytes` of records, or what is left.
    fn decode(&mut self, mut bytes: usize) -> Result<()> {
        while bytes > 0 && !self.decoder.batch_is_full() {
            let rest = self.current.bytes.get(self.at..).unwrap_or_default();
            match (self.current.records, rest) {
                (0, []) => {
                    let Some(Block { records, bytes }) = self.blocks.next() else { break };
                    (self.current, self.at) = (Block { records, bytes: decompressed(bytes, self.codec)? }, 0);
                }
                (0, _) | (_, []) => return Err(damaged()),
                _ => {
                    let length = self.decoder.decode(rest).map_err(Error::failed)?;
                    (self.at, bytes) = (self.at + length, bytes.saturating_sub(length));
                    self.current.records -= 1;
                }
            }
        }
        Ok(())
    }
}

fn decompressed(block: Vec<u8>, codec: Option<CompressionCodec>) -> Result<Vec<u8>> {
    match codec {
        None => Ok(block),
        Some(CompressionCodec::Deflate) => read_block(flate2::read::DeflateDecoder::new(&block[..])),
        Some(CompressionCodec::ZStandard) => read_block(zstd::Decoder::new(&block[..])?),
        Some(CompressionCodec::Snappy) => {
            let (compressed, checksum) = block.split_last_chunk().ok_or_else(damaged)?;
            check_size(snap::raw::decompress_len(compressed).map_err(Error::failed)?)?;
            let bytes = snap::raw::Decoder::new().decompress_vec(compressed).map_err(Error::failed)?;
            if crc32fast::hash(&bytes) == u32::from_be_bytes(*checksum) { Ok(bytes) } else { Err(damaged()) }
        }
        Some(other) => {
            Err(Error::failed(format!("it is compressed with {other:?}, which Hoodoo does not read")))
        }
    }
}

fn read_block(content: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    content.take(MAX_BLOCK_BYTES + 1).read_to_end(&mut bytes)?;
    check_size(bytes.len()).map(|()| bytes)
}

fn check_size(bytes: usize) -> Result<()> {
    match bytes as u64 > MAX_BLOCK_BYTES {
        true => Err(Error::failed(format!("it has a block of more than {} MiB", MAX_BLOCK_BYTES >> 20))),
        false => Ok(()),
    }
}

fn damaged() -> Error {
    Error::failed("a block is damaged or cut short")
}
