//! Choosing how new files are compressed.

use hoodoo_format::records::CommitMetadata;
use hoodoo_pages::{Codec, Compression};
use serde::{Deserialize, Serialize};

use super::read_footer;
use crate::error::{Error, Result};
use crate::options::keys::Key;
use crate::options::{Options, keys};
use crate::storage::Storage;
use crate::timeline::Timeline;
use crate::view::FileSlice;

/// How many files are asked for their codec.
const SAMPLE: usize = 9;

/// The codec and levels that the user asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Codecs {
    codec: Option<String>,
    gzip_level: Option<i32>,
    zstd_level: Option<i32>,
}

impl Codecs {
    pub fn resolve(options: &Options) -> Result<Self> {
        let level = |key: &Key<u64>| options.given(key).map(|level| level.try_into().unwrap_or(i32::MAX));
        let codecs = Self {
            codec: options.given(&keys::CODEC),
            gzip_level: level(&keys::GZIP_LEVEL),
            zstd_level: level(&keys::ZSTD_LEVEL),
        };
        codecs.at_level(Codec::Gzip).and(codecs.at_level(Codec::Zstd)).map(|_| codecs)
    }

    /// The codec asked for, else the one that most of `slices` have, else Hudi's default.
    pub fn for_slices(&self, storage: &Storage, slices: &[FileSlice]) -> Result<Compression> {
        if let Some(name) = &self.codec {
            return self.at_level(
                Codec::named(name).ok_or_else(|| Error::usage(format!("cannot write the codec {name}")))?,
            );
        }
        let bases: Vec<_> = slices.iter().filter_map(FileSlice::base_file).collect();
        let step = bases.len().div_ceil(SAMPLE).max(1);
        let sample = Vec::from_iter(bases.into_iter().rev().step_by(step).rev());
        let codecs =
            storage.each(&sample, |(path, size)| Ok(read_footer(storage, path.clone(), *size)?.codec()))?;
        let codecs = Vec::from_iter(codecs.into_iter().flatten());
        // Of equally common codecs the last file's wins.
        let commonest =
            codecs.iter().max_by_key(|&codec| codecs.iter().filter(|&other| other == codec).count());
        self.at_level(commonest.copied().unwrap_or(Codec::Gzip))
    }

    /// The codec asked for, else that of the base file that the table's newest commits wrote last.
    pub fn for_table(&self, storage: &Storage, timeline: &Timeline) -> Result<Compression> {
        for entry in timeline.completed_writes().rev().take(if self.codec.is_some() { 0 } else { SAMPLE }) {
            let commit: CommitMetadata = timeline.read(entry)?;
            let Some(stat) = commit.write_stats().find(|stat| stat.path.ends_with(".parquet")) else {
                continue;
            };
            let Some(file) = storage.head(&stat.path)? else { continue };
            if let Some(codec) = read_footer(storage, stat.path.clone(), file.size)?.codec() {
                return self.at_level(codec);
            }
        }
        self.for_slices(storage, &[])
    }

    fn at_level(&self, codec: Codec) -> Result<Compression> {
        let level = match codec {
            Codec::Gzip => self.gzip_level,
            Codec::Zstd => self.zstd_level,
            _ => None,
        };
        level.map_or(Ok(codec.into()), |level| Compression::at_level(codec, level).map_err(Error::usage))
    }
}
