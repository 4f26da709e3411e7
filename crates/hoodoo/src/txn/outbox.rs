//! The files of an inflight instant: their markers, and writing the small ones in the background.
//!
//! A file takes several syncs or requests whatever its size. The threads that encode rows would spend a job of many
//! small files waiting for those, one after another.

use std::collections::BTreeSet;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use hoodoo_format::names::split;

use super::heartbeat::Beat;
use super::markers;
use crate::error::{Error, Result};
use crate::storage::{Courier, Upload, join};
use crate::table::Table;

/// The share of the memory cap that files on their way may fill, and the most that is worth having.
const MEMORY_SHARE: u64 = 64;
const MOST_BYTES: u64 = 16 << 20;
const MOST_THREADS: u64 = 32;
const BYTES_PER_THREAD: u64 = 256 << 10;

#[derive(Debug)]
pub(super) struct Outbox {
    table: Table,
    time: String,
    beat: Arc<Beat>,
    room_bytes: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    partitions: BTreeSet<String>,
    marked: BTreeSet<String>,
    /// The files that are to be marked when they are uploaded.
    promised: BTreeSet<String>,
    /// Of the files on their way.
    threads: u64,
    bytes: usize,
    failure: Option<Error>,
}

impl Outbox {
    pub(super) fn new(
        table: &Table,
        time: &str,
        beat: Arc<Beat>,
        partitions: BTreeSet<String>,
        memory_cap: u64,
    ) -> Self {
        Self {
            table: table.clone(),
            time: time.to_owned(),
            beat,
            room_bytes: (memory_cap / MEMORY_SHARE).min(MOST_BYTES) as usize,
            state: Mutex::new(State { partitions, ..State::default() }),
            changed: Condvar::new(),
        }
    }

    /// Leaves the marker of the file at `path`, and makes its partition if that is new.
    pub(super) fn mark(&self, path: &str) -> Result<()> {
        let mut state = self.state();
        state.promised.remove(path);
        state.marked.insert(path.to_owned());
        drop(state);
        markers::create(&self.table, &self.time, path)?;
        // After the marker, so that whoever takes the instant over from now on knows of the file.
        self.beat.check()?;
        self.table.storage().fence_upload(path, Arc::<Beat>::downgrade(&self.beat));
        let partition = split(path).0;
        if self.state().partitions.insert(partition.to_owned()) {
            markers::ensure_partition(self.table.storage(), partition, &self.time)?;
        }
        Ok(())
    }

    /// Sees to it that the next upload of this file is marked before its first byte is stored.
    pub(super) fn promise(self: &Arc<Self>, partition: &str, name: &str) -> Result<()> {
        let (storage, path) = (self.table.storage(), join(partition, name));
        if !storage.takes_calls_at_once() {
            return self.mark(&path);
        }
        storage.entrust_upload(&path, Arc::<Self>::downgrade(self));
        self.state().promised.insert(path);
        Ok(())
    }

    /// Waits for the files on their way.
    pub(super) fn settle(&self) -> Result<()> {
        self.wait_while(|state| state.threads > 0).failure.clone().map_or(Ok(()), Err)
    }

    /// Fails if a file has been written past the outbox, and so has no marker.
    pub(super) fn check_promises(&self) -> Result<()> {
        self.state()
            .promised
            .first()
            .map_or(Ok(()), |path| Err(Error::failed(format!("{path} has no marker"))))
    }

    pub(super) fn partitions(&self) -> BTreeSet<String> {
        self.state().partitions.clone()
    }

    pub(super) fn marked(&self) -> BTreeSet<String> {
        self.state().marked.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_while(&self, condition: impl FnMut(&mut State) -> bool) -> MutexGuard<'_, State> {
        self.changed.wait_while(self.state(), condition).unwrap_or_else(PoisonError::into_inner)
    }

    fn arrived(&self, bytes: usize, outcome: Result<()>) {
        let mut state = self.state();
        (state.threads, state.bytes) = (state.threads - 1, state.bytes - bytes);
        state.failure = state.failure.take().or(outcome.err());
        self.changed.notify_all();
    }
}

impl Courier for Outbox {
    fn most_bytes(&self) -> usize {
        self.room_bytes / 8
    }

    fn open(&self, path: &str) -> Result<Upload> {
        self.mark(path).and_then(|()| self.table.storage().upload(path))
    }

    fn deliver(self: Arc<Self>, path: String, content: Vec<u8>) -> Result<()> {
        let (bytes, most_threads) =
            (content.capacity(), (self.room_bytes as u64 / BYTES_PER_THREAD).min(MOST_THREADS));
        let is_full = |state: &mut State| {
            state.threads > 0 && (state.threads >= most_threads || state.bytes + bytes > self.room_bytes)
        };
        let mut state = self.wait_while(is_full);
        state.failure.clone().map_or(Ok(()), Err)?;
        (state.threads, state.bytes) = (state.threads + 1, state.bytes + bytes);
        drop(state);
        let outbox = Arc::clone(&self);
        let started = thread::Builder::new().name("outbox".to_owned()).spawn(move || {
            let outcome =
                outbox.open(&path).and_then(|mut file| file.write(&content).and_then(|()| file.finish()));
            drop(content);
            outbox.arrived(bytes, outcome.map(drop));
        });
        started.map(drop).map_err(Error::from).inspect_err(|error| self.arrived(bytes, Err(error.clone())))
    }
}
