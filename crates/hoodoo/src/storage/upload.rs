//! Writing a large file as it is produced.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures::executor::block_on;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutPayload};

use super::cloud::{Client, Multipart, PART_BYTES};
use super::courier::Courier;
use super::fence::Fences;
use super::local;
use crate::error::{Context, Result};

/// Small enough to stay in the processor's cache between the two copies.
const BLOCK_BYTES: usize = 256 << 10;

/// How much may sit in the page cache before the disk is told to start on it.
const WRITE_BEHIND_BYTES: u64 = 2 << 20;

/// A file being written. Dropped unfinished, it is left for its marker's owner to delete.
#[derive(Debug)]
pub(crate) struct Upload {
    target: Target,
    uri: String,
    size: u64,
    fences: Fences,
}

#[derive(Debug)]
enum Target {
    /// Written in place: Java would take object_store's staged `NAME.parquet#1` for a base file, and no
    /// marker would lead a rollback to it.
    Disk {
        file: File,
        path: PathBuf,
        flushed: u64,
    },
    Store {
        upload: Box<dyn MultipartUpload>,
        part: Vec<u8>,
    },
    Cloud(Multipart),
    /// Held back for as long as it may turn out small.
    Courier {
        courier: Arc<dyn Courier>,
        path: String,
        content: Vec<u8>,
    },
}

impl Upload {
    pub(super) fn to_disk(path: PathBuf, uri: String) -> Result<Self> {
        let file = local::create_parents(&path).and_then(|()| File::create(&path));
        let file = file.context(|| format!("cannot create {uri}"))?;
        Ok(Self { target: Target::Disk { file, path, flushed: 0 }, uri, size: 0, fences: Fences::default() })
    }

    pub(super) fn to_store(store: &dyn ObjectStore, key: &Path, uri: String) -> Result<Self> {
        let upload = block_on(store.put_multipart(key)).context(|| format!("cannot create {uri}"))?;
        Ok(Self {
            target: Target::Store { upload, part: Vec::new() },
            uri,
            size: 0,
            fences: Fences::default(),
        })
    }

    pub(super) fn to_cloud(client: Arc<Client>, key: Path, uri: String) -> Self {
        Self { target: Target::Cloud(Multipart::new(client, key)), uri, size: 0, fences: Fences::default() }
    }

    pub(super) fn by_courier(courier: Arc<dyn Courier>, path: &str, uri: String) -> Self {
        let target = Target::Courier { courier, path: path.to_owned(), content: Vec::new() };
        Self { target, uri, size: 0, fences: Fences::default() }
    }

    pub(super) fn behind(self, fences: Fences) -> Self {
        Self { fences, ..self }
    }

    /// Appends `bytes`.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.size += bytes.len() as u64;
        let written = match &mut self.target {
            Target::Disk { file, flushed, .. } => file.write_all(bytes).map(|()| {
                if self.size - *flushed >= WRITE_BEHIND_BYTES {
                    start_writeback(file, *flushed);
                    *flushed = self.size;
                }
            }),
            Target::Store { upload, part } => {
                part.extend_from_slice(bytes);
                if part.len() >= PART_BYTES { send(upload.as_mut(), part) } else { Ok(()) }
            }
            Target::Cloud(upload) => upload.write(bytes).map_err(io::Error::other),
            Target::Courier { courier, content, .. } if self.size <= courier.most_bytes() as u64 => {
                content.extend_from_slice(bytes);
                Ok(())
            }
            Target::Courier { courier, path, content } => {
                let (opened, start) = (courier.open(path)?, std::mem::take(content));
                *self = opened;
                return self.write(&start).and_then(|()| self.write(bytes));
            }
        };
        written.context(|| format!("cannot write {}", self.uri))
    }

    /// Makes the file whole and durable, or hands it to its courier, and returns its length.
    pub fn finish(self) -> Result<u64> {
        if let Target::Courier { courier, path, content } = self.target {
            return courier.deliver(path, content).map(|()| self.size);
        }
        let finish = || match self.target {
            Target::Courier { .. } => Ok(()),
            Target::Disk { file, path, .. } => file.sync_all().and_then(|()| local::sync_parent(&path)),
            Target::Store { mut upload, mut part } => send(upload.as_mut(), &mut part)
                .and_then(|()| block_on(upload.complete()).map(drop).map_err(io::Error::other)),
            Target::Cloud(upload) => upload.finish(self.size).map_err(io::Error::other),
        };
        self.fences.around(|| Ok(finish()?)).context(|| format!("cannot write {}", self.uri))?;
        Ok(self.size)
    }
}

/// Gives `write` the bytes of `pieces` in blocks that are large enough for a system call.
pub(crate) fn in_blocks<E>(
    pieces: impl IntoIterator<Item = impl AsRef<[u8]>>,
    mut write: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let mut block = Vec::new();
    for piece in pieces {
        let mut piece = piece.as_ref();
        while let Some(rest) = piece.split_off(..BLOCK_BYTES - block.len()) {
            block.extend_from_slice(rest);
            write(&block)?;
            block.clear();
        }
        block.extend_from_slice(piece);
    }
    write(&block)
}

fn send(upload: &mut dyn MultipartUpload, part: &mut Vec<u8>) -> io::Result<()> {
    let payload = PutPayload::from(Bytes::from(std::mem::take(part)));
    block_on(upload.put_part(payload)).map_err(io::Error::other)
}

/// Lets the disk work while the next bytes are produced, so that the final sync has little left to wait for.
///
/// On Linux this advice starts writing dirty pages without waiting. It is only a hint, so it may fail.
#[cfg(target_os = "linux")]
fn start_writeback(file: &File, from: u64) {
    let _ = rustix::fs::fadvise(file, from, None, rustix::fs::Advice::DontNeed);
}

#[cfg(not(target_os = "linux"))]
fn start_writeback(_file: &File, _from: u64) {}
