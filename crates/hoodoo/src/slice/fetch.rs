//! Fetching the pages of one row group in few requests, each byte once.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::error::Result;
use crate::storage::region::Region;

/// A page header is seldom longer.
const LEAST_WINDOW: u64 = 1 << 10;

/// A file, of which known stretches are about to be read. Clones share what has been fetched.
#[derive(Clone)]
pub(super) struct Fetcher(Arc<Shared>);

struct Shared {
    file: Region,
    /// By their start.
    stretches: Vec<Stretch>,
    /// How far a fetch reaches. `None` if each stretch is fetched whole.
    window: Option<u64>,
    fetched: Arc<AtomicU64>,
}

struct Stretch {
    range: Range<u64>,
    /// The bytes fetched last, and where they start.
    held: Mutex<(u64, Bytes)>,
}

impl Fetcher {
    /// Each of `columns` lists the stretches that will be read of it, in order. About `memory` bytes are held,
    /// and `fetched` counts what comes from the file.
    pub(super) fn new(
        file: &Region,
        columns: Vec<Vec<Range<u64>>>,
        memory: u64,
        fetched: &Arc<AtomicU64>,
    ) -> Self {
        let total: u64 = columns.iter().flatten().map(|range| range.end - range.start).sum();
        let window = (total > memory).then(|| (memory / columns.len() as u64).max(LEAST_WINDOW));
        let mut ranges: Vec<_> = columns.into_iter().flat_map(joined).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        let ranges = if window.is_some() { ranges } else { joined(ranges) };
        let stretches = ranges.into_iter().map(|range| Stretch { range, held: Mutex::default() }).collect();
        Self(Arc::new(Shared { file: file.clone(), stretches, window, fetched: Arc::clone(fetched) }))
    }

    /// The bytes from `start` on: `least` of them, and any more that are at hand.
    fn read(&self, start: u64, least: u64) -> Result<Bytes> {
        let Shared { stretches, window, .. } = &*self.0;
        let end = start.saturating_add(least);
        let stretch = stretches[..stretches.partition_point(|it| it.range.start <= start)].last();
        let Some(Stretch { range, held }) = stretch.filter(|it| end <= it.range.end) else {
            return self.fetch(start..end);
        };
        let mut held = held.lock().unwrap_or_else(PoisonError::into_inner);
        let at_hand = held.0..held.0 + held.1.len() as u64;
        let kept =
            if at_hand.contains(&start) { held.1.slice((start - held.0) as usize..) } else { Bytes::new() };
        let next = start + kept.len() as u64;
        let bytes = match window {
            _ if next >= end => kept,
            None => {
                *held = (range.start, self.fetch(range.clone())?);
                held.1.slice((start - range.start) as usize..)
            }
            Some(window) => {
                // The header that follows a page comes with it.
                *held = (next, self.fetch(next..(end + LEAST_WINDOW).max(next + window).min(range.end))?);
                match kept.is_empty() {
                    true => held.1.clone(),
                    false => [&kept[..], &held.1[..(end - next) as usize]].concat().into(),
                }
            }
        };
        if window.is_some() && end == range.end {
            *held = Default::default();
        }
        Ok(bytes)
    }

    fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        let bytes = self.0.file.read(range)?;
        self.0.fetched.fetch_add(bytes.len() as u64, Relaxed);
        Ok(bytes)
    }
}

fn joined(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.dedup_by(|next, last| {
        let touches = next.start == last.end;
        last.end = if touches { next.end } else { last.end };
        touches
    });
    ranges
}

impl Length for Fetcher {
    fn len(&self) -> u64 {
        self.0.file.size()
    }
}

impl ChunkReader for Fetcher {
    type T = Rest;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Rest> {
        Ok(Rest { fetcher: self.clone(), next: start, at_hand: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let bytes =
            self.read(start, length as u64).map_err(|error| ParquetError::General(error.to_string()))?;
        Ok(bytes.slice(..length))
    }
}

/// The file from some byte on.
pub(super) struct Rest {
    fetcher: Fetcher,
    next: u64,
    at_hand: Bytes,
}

impl Read for Rest {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.at_hand.is_empty() && self.next < self.fetcher.len() {
            self.at_hand = self.fetcher.read(self.next, 1).map_err(io::Error::other)?;
            self.next += self.at_hand.len() as u64;
        }
        let count = buffer.len().min(self.at_hand.len());
        bytes::Buf::copy_to_slice(&mut self.at_hand, &mut buffer[..count]);
        Ok(count)
    }
}
