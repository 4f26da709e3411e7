//! The frame around every HFile block, and Hadoop's variable-length integer.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

use crate::wire::{Cursor, Put};
use crate::{Error, Result};

pub(super) type Magic = &'static [u8; 8];
pub(super) const DATA: Magic = b"DATABLK*";
pub(super) const META: Magic = b"METABLKc";
pub(super) const ROOT_INDEX: Magic = b"IDXROOT2";
pub(super) const INTERMEDIATE_INDEX: Magic = b"IDXINTE2";
pub(super) const LEAF_INDEX: Magic = b"IDXLEAF2";
pub(super) const FILE_INFO: Magic = b"FILEINF2";

pub(super) const HEADER_LEN: usize = 33;
pub(super) const GZIP: u32 = 1;
pub(super) const UNCOMPRESSED: u32 = 2;

const NO_CHECKSUM: u8 = 0;
const CRC32: u8 = 1;
const CRC32C: u8 = 2;
const BYTES_PER_CHECKSUM: usize = 16 << 10;

/// Appends a gzipped block. `previous` is the offset of the last block with the same magic.
pub(super) fn write(out: &mut Vec<u8>, magic: Magic, previous: Option<usize>, payload: &[u8]) -> Result<()> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    let stored = encoder.write_all(payload).and_then(|()| encoder.finish()).map_err(gzip_error)?;
    let checked_len = HEADER_LEN + stored.len();
    let start = out.len();
    out.extend_from_slice(magic);
    out.be_len(stored.len() + 4 * checked_len.div_ceil(BYTES_PER_CHECKSUM));
    out.be_len(payload.len());
    out.be_i64(previous.map_or(-1, |offset| offset as i64));
    out.push(CRC32C);
    out.be_len(BYTES_PER_CHECKSUM);
    out.be_len(checked_len);
    out.extend_from_slice(&stored);
    let checksums: Vec<_> = out[start..].chunks(BYTES_PER_CHECKSUM).map(crc32c::crc32c).collect();
    out.extend(checksums.into_iter().flat_map(u32::to_be_bytes));
    Ok(())
}

/// The payload of the block that `bytes` starts with, once its checksums hold.
pub(super) fn read(bytes: &[u8], magic: Magic, codec: u32) -> Result<Vec<u8>> {
    let mut header = Cursor::new(bytes);
    if &header.array()? != magic {
        return Err(Error::malformed(format!("an HFile block is not a {}", magic.escape_ascii())));
    }
    let (len_after_header, payload_len, _previous) = (header.be_len()?, header.be_len()?, header.be_i64()?);
    let (checksum_type, chunk_len, checked_len) = (header.byte()?, header.be_len()?, header.be_len()?);

    let mut block = Cursor::new(Cursor::new(bytes).take(HEADER_LEN + len_after_header)?);
    let checked = block.take(checked_len)?;
    check(checked, checksum_type, chunk_len, block)?;
    let stored = checked.get(HEADER_LEN..).unwrap_or_default();

    let mut payload = Vec::new();
    match codec {
        GZIP => {
            MultiGzDecoder::new(stored)
                .take(payload_len as u64)
                .read_to_end(&mut payload)
                .map_err(gzip_error)?;
        }
        UNCOMPRESSED => payload.extend(stored.iter().take(payload_len)),
        _ => return Err(Error::unsupported(format!("HFile codec {codec} is unknown"))),
    }
    if payload.len() != payload_len {
        return Err(Error::malformed("an HFile block is shorter than its header says"));
    }
    Ok(payload)
}

fn check(checked: &[u8], checksum_type: u8, chunk_len: usize, mut checksums: Cursor) -> Result<()> {
    let checksum = match checksum_type {
        NO_CHECKSUM => return Ok(()),
        CRC32 => crc32fast::hash,
        CRC32C => crc32c::crc32c,
        other => return Err(Error::malformed(format!("an HFile block has checksum type {other}"))),
    };
    for chunk in checked.chunks(chunk_len.max(1)) {
        if checksum(chunk).to_be_bytes() != checksums.array()? {
            return Err(Error::malformed("an HFile block fails its checksum"));
        }
    }
    Ok(())
}

fn gzip_error(error: std::io::Error) -> Error {
    Error::malformed(format!("an HFile block's gzip stream: {error}"))
}

/// Hadoop's `WritableUtils.writeVLong`, for numbers that are not negative.
pub(super) fn write_vint(out: &mut Vec<u8>, value: usize) {
    if value <= 127 {
        return out.push(value as u8);
    }
    let zero_bytes = (value as u64).leading_zeros() as usize / 8;
    out.push(0x90 - (8 - zero_bytes) as u8);
    out.extend_from_slice(&(value as u64).to_be_bytes()[zero_bytes..]);
}

pub(super) fn read_vint(input: &mut Cursor) -> Result<usize> {
    match input.byte()? {
        small @ 0..=127 => Ok(small.into()),
        first @ 0x88..=0x8f => {
            let bytes = input.take((0x90 - first).into())?;
            Ok(bytes.iter().fold(0, |value, byte| value << 8 | usize::from(*byte)))
        }
        _ => Err(Error::malformed("an HFile length is negative")),
    }
}
