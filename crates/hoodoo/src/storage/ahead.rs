//! Reads and batches of calls that hide an object store's latency. Elsewhere they are plain calls, in order.

use std::ops::Range;

use bytes::Bytes;
use rayon::prelude::*;

use super::{Extent, MOST_WHOLE_BYTES, Storage};
use crate::error::{Context, Result};
use crate::lanes::on_threads;

const MOST_CALLS_AT_ONCE: usize = 32;

impl Storage {
    /// Reads exactly `range` of a data or log file of `size` bytes, sharing requests with reads nearby.
    pub(crate) fn read_part(&self, path: &str, size: u64, range: Range<u64>) -> Result<Bytes> {
        match self.cloud().filter(|_| !range.is_empty() && range.end <= size) {
            Some(cloud) => {
                cloud.client()?.cache.read(&self.key(path)?, size, range).context(|| self.doing("read", path))
            }
            None => self.get_range(path, range),
        }
    }

    /// Says that these files, given with their sizes, will be read by [`Self::read_part`] in about this order.
    pub(crate) fn expect(&self, files: impl IntoIterator<Item = (String, u64)>, extent: Extent) {
        // What is wrong with a hint shows when its file is read.
        if let Some(Ok(client)) = self.cloud().map(|cloud| cloud.client()) {
            let files = files.into_iter().filter_map(|(path, size)| Some((self.key(&path).ok()?, size)));
            client.cache.expect(files.collect(), extent);
        }
    }

    /// Reads a whole file below `.hoodie` as the last listing of its folder showed it, or as it is now.
    pub(crate) fn get_listed(&self, path: &str) -> Result<Option<Bytes>> {
        match self.listed_size(path).map(|size| self.read_part(path, size, 0..size)) {
            Some(Ok(content)) => Ok(Some(content)),
            _ => self.get_opt(path),
        }
    }

    /// Says that these files will be read by [`Self::get_listed`].
    pub(crate) fn expect_listed(&self, paths: impl IntoIterator<Item = String>) {
        let files = paths.into_iter().filter_map(|path| self.listed_size(&path).map(|size| (path, size)));
        if self.is_cloud() {
            self.expect(Vec::from_iter(files), Extent::Whole);
        }
    }

    fn listed_size(&self, path: &str) -> Option<u64> {
        let size = self.cloud()?.client().ok()?.cache.listed_size(&self.key(path).ok()?);
        size.filter(|&size| size <= MOST_WHOLE_BYTES)
    }

    /// Makes two series of calls, neither of which depends on the other or uses the thread pool.
    pub(crate) fn both<A, B: Send>(
        &self,
        first: impl FnOnce() -> Result<A>,
        second: impl FnOnce() -> Result<B> + Send,
    ) -> Result<(A, B)> {
        if !self.is_cloud() {
            return Ok((first()?, second()?));
        }
        std::thread::scope(|scope| {
            let second = std::thread::Builder::new().spawn_scoped(scope, second)?;
            let first = first();
            let second = second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Ok((first?, second?))
        })
    }

    /// Like [`Self::each`], but on a disk, where the calls keep a core busy, it uses the current thread pool if there is one.
    pub(crate) fn each_in_pool<I: Sync, T: Send>(
        &self,
        items: &[I],
        call: impl Fn(&I) -> Result<T> + Sync + Send,
    ) -> Result<Vec<T>> {
        match rayon::current_thread_index() {
            _ if self.is_cloud() || items.len() < 2 => self.each(items, call),
            Some(_) => items.par_iter().map(call).collect(),
            // Rayon would start its global pool, which a forked process waits for in vain.
            None => on_threads(items, std::thread::available_parallelism().map_or(1, usize::from), call),
        }
    }

    /// Applies `call`, which mostly waits for this store, to each of `items`. The first error stops those not yet
    /// started.
    pub(crate) fn each<I: Sync, T: Send>(
        &self,
        items: &[I],
        call: impl Fn(&I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        if self.is_cloud() {
            on_threads(items, MOST_CALLS_AT_ONCE, call)
        } else {
            items.iter().map(call).collect()
        }
    }
}
