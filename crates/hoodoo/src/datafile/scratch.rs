//! Where encoded chunks wait to be read again: in memory up to a limit, and on disk past it.

use std::fmt;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use hoodoo_pages::{EncodedChunk, Source, Span};

use crate::error::{Context, Result};
use crate::memory::{cannot_spill, scratch_file};
use crate::storage::in_blocks;

/// One job's scratch space.
///
/// Its file never has a name, so the system frees it however the process ends.
#[derive(Debug)]
pub(crate) struct Scratch {
    folder: PathBuf,
    memory_limit: u64,
    in_memory: Arc<AtomicU64>,
    file: OnceLock<Result<Arc<File>>>,
    on_disk: AtomicU64,
}

impl Scratch {
    pub fn new(folder: PathBuf, memory_limit: u64) -> Self {
        Self {
            folder,
            memory_limit,
            in_memory: Arc::default(),
            file: OnceLock::new(),
            on_disk: AtomicU64::new(0),
        }
    }

    /// The scratch space of a job with `memory` bytes, in `folder` or else the system's temporary one.
    pub fn for_job(folder: Option<&Path>, memory: u64) -> Self {
        Self::new(folder.map_or_else(std::env::temp_dir, Path::to_owned), memory / 8)
    }

    pub fn memory_limit(&self) -> u64 {
        self.memory_limit
    }

    /// The bytes written to disk so far.
    pub fn spilled_bytes(&self) -> u64 {
        self.on_disk.load(Relaxed)
    }

    pub fn keep(&self, chunk: &EncodedChunk) -> Result<Span> {
        let size: u64 = chunk.pages().iter().map(|page| page.len() as u64).sum();
        let within_limit = |held: u64| Some(held + size).filter(|&total| total <= self.memory_limit);
        let held = match self.in_memory.fetch_update(Relaxed, Relaxed, within_limit) {
            Ok(_) => {
                Held::Memory { bytes: chunk.pages().concat().into(), total: Arc::clone(&self.in_memory) }
            }
            Err(_) => self.spill(chunk.pages(), size).context(|| cannot_spill(&self.folder))?,
        };
        Ok(chunk.stored_in(Arc::new(held)))
    }

    fn spill(&self, pages: &[Bytes], size: u64) -> Result<Held> {
        let file = self.file.get_or_init(|| Ok(Arc::new(scratch_file(&self.folder)?))).clone()?;
        let start = self.on_disk.fetch_add(size, Relaxed);
        let mut position = start;
        in_blocks(pages, |block| {
            position += block.len() as u64;
            file.write_all_at(block, position - block.len() as u64)
        })?;
        Ok(Held::Disk { file, start })
    }
}

#[derive(Debug)]
enum Held {
    Memory { bytes: Bytes, total: Arc<AtomicU64> },
    Disk { file: Arc<File>, start: u64 },
}

impl Source for Held {
    fn read(&self, range: Range<u64>) -> hoodoo_pages::Result<Bytes> {
        match self {
            Self::Memory { bytes, .. } => Ok(bytes.slice(range.start as usize..range.end as usize)),
            Self::Disk { file, start } => {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                let failed =
                    |cause: io::Error| hoodoo_pages::Error::Read(format!("cannot read {self}: {cause}"));
                file.read_exact_at(&mut bytes, start + range.start).map_err(failed)?;
                Ok(bytes.into())
            }
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Self::Memory { bytes, total } = self {
            total.fetch_sub(bytes.len() as u64, Relaxed);
        }
    }
}

impl fmt::Display for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the spill file")
    }
}
