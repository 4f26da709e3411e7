//! Page compression, with contexts kept per thread.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use libdeflater::CompressionLvl;
use parquet::basic::CompressionCodec;

use crate::error::{Error, Result, damaged};

/// A codec that the kernels read and write. The numbers are Parquet's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Codec {
    Uncompressed = 0,
    Snappy = 1,
    Gzip = 2,
    /// LZ4 in Hadoop's frames, which Parquet has deprecated. It is read, and Snappy is written in its place:
    /// Hadoop cannot read a large page in one frame, nor the parquet crate one in several.
    Lz4 = 5,
    Zstd = 6,
    Lz4Raw = 7,
}

impl Codec {
    /// The codec of this name in Parquet's and Hudi's settings, in any case.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "uncompressed" | "none" => Self::Uncompressed,
            "snappy" => Self::Snappy,
            "gzip" => Self::Gzip,
            "lz4" => Self::Lz4,
            "zstd" => Self::Zstd,
            "lz4_raw" => Self::Lz4Raw,
            _ => return None,
        })
    }

    /// The codec that a footer names, unless the kernels lack it.
    pub fn stored_as(codec: CompressionCodec) -> Option<Self> {
        Some(match codec {
            CompressionCodec::UNCOMPRESSED => Self::Uncompressed,
            CompressionCodec::SNAPPY => Self::Snappy,
            CompressionCodec::GZIP => Self::Gzip,
            CompressionCodec::LZ4 => Self::Lz4,
            CompressionCodec::ZSTD => Self::Zstd,
            CompressionCodec::LZ4_RAW => Self::Lz4Raw,
            CompressionCodec::LZO | CompressionCodec::BROTLI => return None,
        })
    }

    /// The level that parquet-mr uses, and all that can be asked for.
    fn levels(self) -> (i32, RangeInclusive<i32>) {
        match self {
            Self::Gzip => (6, 0..=12),
            Self::Zstd => (3, -7..=22),
            _ => (0, 0..=0),
        }
    }

    /// Decompresses `stored`, which must give exactly `size` bytes, into `scratch`.
    pub fn decompress<'a>(self, stored: &'a [u8], size: usize, scratch: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        if self == Self::Uncompressed || size == 0 {
            return Ok(stored);
        }
        if scratch.len() < size {
            *scratch = vec![0; size];
        }
        let out = &mut scratch[..size];
        let produced = match self {
            Self::Uncompressed => size,
            Self::Snappy => snap::raw::Decoder::new().decompress(stored, out).map_err(damaged)?,
            Self::Gzip => CONTEXTS
                .with_borrow_mut(|contexts| {
                    contexts.inflate.get_or_insert_default().gzip_decompress(stored, out)
                })
                .map_err(damaged)?,
            Self::Zstd => CONTEXTS
                .with_borrow_mut(|contexts| {
                    contexts.unzstd.get_or_insert_default().decompress_to_buffer(stored, out)
                })
                .map_err(damaged)?,
            Self::Lz4 => decompress_hadoop_lz4(stored, out)?,
            Self::Lz4Raw => lz4_flex::block::decompress_into(stored, out).map_err(damaged)?,
        };
        if produced != size {
            return Err(damaged(format!("a page of {size} bytes decompresses to {produced}")));
        }
        Ok(out)
    }
}

/// A codec and how hard it tries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compression {
    codec: Codec,
    level: i32,
}

impl From<Codec> for Compression {
    fn from(codec: Codec) -> Self {
        Self { codec: if codec == Codec::Lz4 { Codec::Snappy } else { codec }, level: codec.levels().0 }
    }
}

impl Compression {
    /// A codec at a level other than its default.
    pub fn at_level(codec: Codec, level: i32) -> Result<Self> {
        let allowed = codec.levels().1;
        if !allowed.contains(&level) {
            let (least, most) = allowed.into_inner();
            return Err(Error::Unwritable(format!(
                "the levels of {codec:?} are {least} to {most}, not {level}"
            )));
        }
        Ok(Self { level, ..codec.into() })
    }

    /// The codec.
    pub fn codec(self) -> Codec {
        self.codec
    }

    /// Whether pages stored with `codec` will do as they are. Files do not record a level, so the default
    /// is assumed.
    pub(crate) fn accepts(self, codec: Codec) -> bool {
        self.codec == codec && self.level == codec.levels().0
    }

    /// Compresses `raw` into `scratch`.
    pub fn compress<'a>(self, raw: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        if self.codec == Codec::Uncompressed {
            return Ok(raw);
        }
        // Snappy's worst case, which is the worst of all.
        let bound = raw.len() + raw.len() / 6 + 256;
        if scratch.len() < bound {
            *scratch = vec![0; bound];
        }
        let size = self.compress_into(raw, scratch);
        Ok(&scratch[..size.map_err(|cause| Error::Unwritable(format!("cannot compress a page: {cause}")))?])
    }

    fn compress_into(self, raw: &[u8], out: &mut [u8]) -> Result<usize, Box<dyn std::error::Error>> {
        CONTEXTS.with_borrow_mut(|contexts| {
            Ok(match self.codec {
                Codec::Uncompressed | Codec::Lz4 => return Err("this codec has no compressor".into()),
                Codec::Snappy => {
                    contexts.snappy.get_or_insert_with(snap::raw::Encoder::new).compress(raw, out)?
                }
                Codec::Gzip => {
                    let level = CompressionLvl::new(self.level).unwrap_or_default();
                    contexts.deflate.take_if(|(held, _)| *held != level);
                    let fresh = || (level, libdeflater::Compressor::new(level));
                    contexts.deflate.get_or_insert_with(fresh).1.gzip_compress(raw, out)?
                }
                Codec::Zstd => {
                    let zstd = contexts.zstd.get_or_insert_default();
                    zstd.set_compression_level(self.level)?;
                    zstd.compress_to_buffer(raw, out)?
                }
                Codec::Lz4Raw => lz4_flex::block::compress_into(raw, out)?,
            })
        })
    }
}

#[derive(Default)]
struct Contexts {
    snappy: Option<snap::raw::Encoder>,
    deflate: Option<(CompressionLvl, libdeflater::Compressor)>,
    inflate: Option<libdeflater::Decompressor>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
    unzstd: Option<zstd::bulk::Decompressor<'static>>,
}

thread_local! {
    static CONTEXTS: RefCell<Contexts> = RefCell::default();
}

/// A frame is its raw length, then blocks, each behind its stored length, until they make up that length.
fn decompress_hadoop_lz4(mut stored: &[u8], out: &mut [u8]) -> Result<usize> {
    let cut_short = || damaged("an LZ4 frame ends too early");
    let length = |stored: &mut &[u8]| {
        let (length, rest) = stored.split_first_chunk().ok_or_else(cut_short)?;
        *stored = rest;
        Ok(u32::from_be_bytes(*length) as usize)
    };
    let mut produced = 0;
    while produced < out.len() {
        let frame_end = produced + length(&mut stored)?;
        while produced < frame_end {
            let size = length(&mut stored)?;
            let block = stored.split_off(..size).ok_or_else(cut_short)?;
            produced += lz4_flex::block::decompress_into(block, &mut out[produced..]).map_err(damaged)?;
        }
    }
    Ok(produced)
}
