//! Turns many small reads into few large requests, and starts requests before their bytes are needed.
//!
//! A base file never changes. Any other name may come to hold other bytes, but readers learn of those from a
//! listing, and each listing drops what it shows to have changed.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared, try_join_all};
use hoodoo_format::config::META_DIR;
use hoodoo_format::names::{BaseFileName, split};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta};
use tokio::sync::Semaphore;

use super::{Link, runtime};
use crate::error::{Error, Result};

/// A file this small takes about as long to fetch whole as in part.
const SMALL_FILE_BYTES: u64 = 2 << 20;
/// What is fetched of a larger file's end, where its footer is.
const TAIL_BYTES: u64 = 256 << 10;
const LEAST_REQUEST_BYTES: u64 = 64 << 10;
const MOST_REQUEST_BYTES: u64 = 8 << 20;
const MOST_REQUESTS: usize = 64;
const MOST_FILES_AHEAD: usize = 256;
/// How many files without any bytes held are remembered.
const MOST_IDLE_FILES: usize = 100_000;

/// How much of some files is going to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    /// Their footers, and perhaps more.
    Footer,
    Whole,
}

type Fetch = Shared<BoxFuture<'static, Result<Bytes>>>;

pub(in crate::storage) struct Cache {
    link: Link,
    capacity: u64,
    requests: Arc<Semaphore>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    files: BTreeMap<Path, File>,
    /// Each piece's file and start, by when it was last read.
    by_use: BTreeMap<u64, (Path, u64)>,
    clock: u64,
    bytes: u64,
}

#[derive(Default)]
struct File {
    size: u64,
    /// The entity tag in the last listing.
    version: Option<String>,
    /// By start. They do not overlap.
    pieces: BTreeMap<u64, Piece>,
    /// It did not stay in memory once, so fetching more than is asked for may be in vain.
    was_evicted: bool,
    /// Its place among files that will be read in order.
    place: Option<(Arc<Sequence>, usize)>,
}

struct Piece {
    end: u64,
    fetch: Fetch,
    used: u64,
    /// It continues an earlier piece, so its reader is likely to go on.
    is_sequel: bool,
}

struct Sequence {
    files: Vec<(Path, u64)>,
    extent: Extent,
    /// How many of them have been asked for.
    started: Mutex<usize>,
}

impl Cache {
    pub fn new(link: Link, capacity: u64) -> Self {
        Self { link, capacity, requests: Arc::new(Semaphore::new(MOST_REQUESTS)), state: Mutex::default() }
    }

    /// Reads `range`, which is not empty and lies within the `size` bytes of the file.
    pub fn read(&self, key: &Path, size: u64, range: Range<u64>) -> Result<Bytes> {
        let pieces = self.request(key, size, &range);
        let wanted = pieces.into_iter().map(async |(held, fetch)| {
            let within = range.start.max(held.start) - held.start..range.end.min(held.end) - held.start;
            Ok::<_, Error>(fetch.await?.slice(within.start as usize..within.end as usize))
        });
        let parts =
            runtime::wait(&self.link.runtime, try_join_all(wanted)).inspect_err(|_| self.forget(key))?;
        Ok(match &parts[..] {
            [only] => only.clone(),
            _ => parts.concat().into(),
        })
    }

    /// Notes that `files` will be read in about this order, and starts on the first of them.
    pub fn expect(&self, files: Vec<(Path, u64)>, extent: Extent) {
        let sequence = Arc::new(Sequence { files, extent, started: Mutex::new(0) });
        let mut state = self.state();
        for (position, (key, size)) in sequence.files.iter().enumerate() {
            // A lone slice's files do not leave the longer sequence that they are in.
            let place = &mut state.file(key, *size).place;
            if place
                .as_ref()
                .is_none_or(|(earlier, _)| earlier.files.len() <= sequence.files.len() || earlier.is_spent())
            {
                *place = Some((Arc::clone(&sequence), position));
            }
        }
        self.run_ahead(&mut state, &sequence, 0);
    }

    /// The size that the last listing gave a file below `.hoodie`.
    pub fn listed_size(&self, key: &Path) -> Option<u64> {
        self.state().files.get(key).filter(|file| file.version.is_some()).map(|file| file.size)
    }

    /// Takes note of all files directly in `folder`.
    pub fn listed(&self, folder: &Path, objects: &[ObjectMeta]) {
        let mut state = self.state();
        let can_change = |key: &Path| BaseFileName::parse(split(key.as_ref()).1).is_none();
        let now: HashMap<_, _> = objects.iter().map(|object| (&object.location, &object.e_tag)).collect();
        let known =
            state.files.range(folder..).take_while(|(key, _)| key.as_ref().starts_with(folder.as_ref()));
        let doubtful = known.filter(|(key, file)| {
            let is_same = file.version.is_some() && now.get(key) == Some(&&file.version);
            split(key.as_ref()).0 == folder.as_ref() && can_change(key) && !is_same
        });
        let doubtful: Vec<_> = doubtful.map(|(key, _)| key.clone()).collect();
        doubtful.iter().for_each(|key| state.remove(key));
        if folder.parts().any(|part| part.as_ref() == META_DIR) {
            for object in objects {
                state.file(&object.location, object.size).version.clone_from(&object.e_tag);
            }
        }
    }

    pub fn forget(&self, key: &Path) {
        self.state().remove(key);
    }

    /// The pieces that cover `range`, in order.
    fn request(&self, key: &Path, size: u64, range: &Range<u64>) -> Vec<(Range<u64>, Fetch)> {
        let mut state = self.state();
        let file = state.file(key, size);
        let place = file.place.take();
        if !file.gaps(range).is_empty() {
            let (wide, is_sequel) = self.widen(file, range);
            self.fetch(&mut state, key, size, wide, is_sequel);
        }
        let (pieces, next) = state.touch(key, range);
        if let Some(next) = next {
            let length = (2 * (next.end - next.start)).min(self.longest_request());
            self.fetch(&mut state, key, size, next.end..size.min(next.end + length), true);
        }
        match place {
            Some((sequence, position)) => self.run_ahead(&mut state, &sequence, position),
            None => state.shrink_to(self.capacity),
        }
        pieces
    }

    /// What to fetch for a read that missed, and whether it continues an earlier one.
    fn widen(&self, file: &File, range: &Range<u64>) -> (Range<u64>, bool) {
        let at_least = |length: u64| range.start..range.end.max(range.start + length).min(file.size);
        let before =
            file.pieces.range(..=range.start).next_back().filter(|(_, piece)| piece.end >= range.start);
        match before {
            _ if file.was_evicted && file.size <= SMALL_FILE_BYTES => (at_least(LEAST_REQUEST_BYTES), false),
            _ if file.size <= SMALL_FILE_BYTES => (0..file.size, false),
            Some((start, piece)) => (at_least((2 * (piece.end - start)).min(self.longest_request())), true),
            None if range.end == file.size => (range.start.min(file.size - TAIL_BYTES)..file.size, false),
            None => (at_least(LEAST_REQUEST_BYTES), false),
        }
    }

    /// Starts on the files from `position` on, as far as a quarter of the memory reaches.
    fn run_ahead(&self, state: &mut State, sequence: &Sequence, position: usize) {
        let mut started = sequence.started.lock().unwrap_or_else(PoisonError::into_inner);
        let mut room = self.capacity / 4;
        for (index, (key, size)) in sequence.files.iter().enumerate().skip(position).take(MOST_FILES_AHEAD) {
            let tail = if *size <= SMALL_FILE_BYTES { 0 } else { size - TAIL_BYTES };
            let body = if sequence.extent == Extent::Whole { tail.min(room) } else { 0 };
            if index >= *started {
                self.fetch(state, key, *size, tail..*size, false);
                self.fetch(state, key, *size, 0..body, true);
                *started = index + 1;
            }
            room = room.saturating_sub(size - tail + body);
            if room == 0 {
                break;
            }
        }
        state.shrink_to(self.capacity);
    }

    /// Starts requests for what is missing of `range`.
    fn fetch(&self, state: &mut State, key: &Path, size: u64, range: Range<u64>, is_sequel: bool) {
        for gap in state.file(key, size).gaps(&range) {
            for start in gap.clone().step_by(MOST_REQUEST_BYTES as usize) {
                let end = gap.end.min(start + MOST_REQUEST_BYTES);
                let fetch = self.spawn(key.clone(), size, start..end);
                state.clock += 1;
                state.bytes += end - start;
                let used = state.clock;
                state.by_use.insert(used, (key.clone(), start));
                state.file(key, size).pieces.insert(start, Piece { end, fetch, used, is_sequel });
            }
        }
    }

    fn spawn(&self, key: Path, size: u64, range: Range<u64>) -> Fetch {
        let (Link { store, redactor, .. }, requests) = (self.link.clone(), Arc::clone(&self.requests));
        let task = self.link.runtime.spawn(async move {
            let _turn = requests.acquire().await;
            let options = GetOptions { range: Some(range.clone().into()), ..GetOptions::default() };
            let object = store.get_opts(&key, options).await.map_err(|error| redactor.error(error))?;
            let found = object.meta.size;
            let bytes = object.bytes().await.map_err(|error| redactor.error(error))?;
            if found != size || bytes.len() as u64 != range.end - range.start {
                return Err(Error::failed(format!("it should have {size} bytes, and has {found}")));
            }
            Ok(bytes)
        });
        task.map(|joined| joined.map_err(Error::failed)?).boxed().shared()
    }

    fn longest_request(&self) -> u64 {
        (self.capacity / 32).clamp(LEAST_REQUEST_BYTES, MOST_REQUEST_BYTES)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sequence {
    fn is_spent(&self) -> bool {
        *self.started.lock().unwrap_or_else(PoisonError::into_inner) == self.files.len()
    }
}

/// Pieces with their ranges.
type Held = Vec<(Range<u64>, Fetch)>;

impl State {
    fn file(&mut self, key: &Path, size: u64) -> &mut File {
        if self.files.get(key).is_some_and(|file| file.size != size) {
            self.remove(key);
        }
        self.files.entry(key.clone()).or_insert_with(|| File { size, ..File::default() })
    }

    /// The pieces that hold `range`, and the last one's range if its reader will want what follows it.
    fn touch(&mut self, key: &Path, range: &Range<u64>) -> (Held, Option<Range<u64>>) {
        let (mut held, mut next) = (Vec::new(), None);
        let pieces =
            self.files.get_mut(key).into_iter().flat_map(|file| file.pieces.range_mut(..range.end).rev());
        for (&start, piece) in pieces.take_while(|(_, piece)| piece.end > range.start) {
            if held.is_empty() && piece.is_sequel {
                next = Some(start..piece.end);
            }
            held.push((start..piece.end, piece.fetch.clone()));
            self.clock += 1;
            let entry = self.by_use.remove(&std::mem::replace(&mut piece.used, self.clock));
            self.by_use.extend(entry.map(|entry| (self.clock, entry)));
        }
        held.reverse();
        let is_missing =
            |next: &Range<u64>| self.files.get(key).is_some_and(|file| !file.pieces.contains_key(&next.end));
        (held, next.filter(is_missing))
    }

    fn remove(&mut self, key: &Path) {
        for (start, piece) in self.files.remove(key).into_iter().flat_map(|file| file.pieces) {
            self.by_use.remove(&piece.used);
            self.bytes -= piece.end - start;
        }
    }

    fn shrink_to(&mut self, capacity: u64) {
        while self.bytes > capacity
            && let Some((_, (key, start))) = self.by_use.pop_first()
        {
            let Some(file) = self.files.get_mut(&key) else { continue };
            file.was_evicted = true;
            self.bytes -= file.pieces.remove(&start).map_or(0, |piece| piece.end - start);
        }
        if self.files.len() > self.by_use.len() + MOST_IDLE_FILES {
            self.files.retain(|_, file| !file.pieces.is_empty());
        }
    }
}

impl File {
    /// The stretches of `range` that no piece holds.
    fn gaps(&self, range: &Range<u64>) -> Vec<Range<u64>> {
        let (mut gaps, mut end) = (Vec::new(), range.end);
        for (&start, piece) in
            self.pieces.range(..range.end).rev().take_while(|(_, piece)| piece.end > range.start)
        {
            gaps.push(piece.end..end);
            end = start;
        }
        gaps.push(range.start..end);
        gaps.into_iter().rev().filter(|gap| !gap.is_empty()).collect()
    }
}
