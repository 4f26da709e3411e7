//! Every place where a key was seen, sorted by key in bounded memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use crate::error::{Context, Result};
use crate::memory::scratch_file;

const SCRATCH_FAILURE: &str = "cannot use a scratch file for the table's keys";
const SIGHTING_BYTES: usize = 32;
const MOST_BUFFERED: u64 = 8 << 20;

/// A row, or a put or delete in the record index. Sorted, one key's rows come before its index entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Sighting {
    /// A hash, long enough that two keys never share one.
    pub(super) key: u128,
    /// A row's commit time as a number, or from [`Self::FIRST_INDEX_ENTRY`] up an index entry's turn.
    pub(super) time: u64,
    /// A hash of a row's sequence number.
    pub(super) sequence: u32,
    /// A position in the list of current slices, or one of the constants.
    pub(super) slice: u32,
}

impl Sighting {
    pub(super) const FIRST_INDEX_ENTRY: u64 = 1 << 63;
    /// The index entry is a delete.
    pub(super) const DELETED: u32 = u32::MAX;
    /// The index entry names a file group that is not current.
    pub(super) const NOWHERE: u32 = u32::MAX - 1;

    fn write(self, out: &mut impl Write) -> io::Result<()> {
        let rest = u128::from(self.time) << 64 | u128::from(self.sequence) << 32 | u128::from(self.slice);
        out.write_all([self.key.to_le_bytes(), rest.to_le_bytes()].as_flattened())
    }

    fn read([key, rest]: &[[u8; 16]; 2]) -> Self {
        let rest = u128::from_le_bytes(*rest);
        Self {
            key: u128::from_le_bytes(*key),
            time: (rest >> 64) as u64,
            sequence: (rest >> 32) as u32,
            slice: rest as u32,
        }
    }
}

/// Takes sightings from any thread. Past its capacity it writes sorted runs to one nameless file.
pub(super) struct Sightings {
    capacity: usize,
    spill_dir: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    buffer: Vec<Sighting>,
    file: Option<File>,
    runs: Vec<Range<u64>>,
    /// Held back, so that it is not taken for a fault of the file being read at the time.
    failure: Option<io::Error>,
}

/// What is left of a run.
struct Run {
    /// Last first.
    buffered: Vec<Sighting>,
    on_disk: Range<u64>,
}

impl Sightings {
    pub(super) fn new(memory_bytes: u64, spill_dir: PathBuf) -> Self {
        let capacity = (memory_bytes / SIGHTING_BYTES as u64).clamp(1, MOST_BUFFERED) as usize;
        Self { capacity, spill_dir, state: Mutex::default() }
    }

    pub(super) fn add(&self, sightings: &[Sighting]) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.failure.is_none() && state.buffer.len() + sightings.len() > self.capacity {
            state.failure = self.spill(&mut state).err();
        }
        if state.failure.is_none() {
            let room = self.capacity.saturating_sub(state.buffer.len());
            state.buffer.reserve_exact(room);
            state.buffer.extend_from_slice(sightings);
        }
    }

    fn spill(&self, state: &mut State) -> io::Result<()> {
        let file = match &mut state.file {
            Some(file) => file,
            none => none.insert(scratch_file(&self.spill_dir)?),
        };
        state.buffer.sort_unstable();
        let start = state.runs.last().map_or(0, |run| run.end);
        state.runs.push(start..start + (state.buffer.len() * SIGHTING_BYTES) as u64);
        let mut out = BufWriter::with_capacity(1 << 16, file);
        state.buffer.drain(..).try_for_each(|sighting| sighting.write(&mut out))?;
        out.flush()
    }

    /// Takes all that were added, in order.
    pub(super) fn sorted(&self) -> Result<impl Iterator<Item = Result<Sighting>> + use<>> {
        let State { mut buffer, file, runs, failure } =
            std::mem::take(&mut *self.state.lock().unwrap_or_else(PoisonError::into_inner));
        failure.map_or(Ok(()), Err).context(|| SCRATCH_FAILURE)?;
        let read_bytes = ((self.capacity / runs.len().max(1)).clamp(1, 2048) * SIGHTING_BYTES) as u64;
        buffer.sort_unstable_by_key(|sighting| Reverse(*sighting));
        let spilled = runs.into_iter().map(|on_disk| Run { buffered: Vec::new(), on_disk });
        let mut runs: Vec<_> = spilled.chain([Run { buffered: buffer, on_disk: 0..0 }]).collect();

        let count = runs.len();
        let mut next_of = move |run: usize| -> Result<_> {
            let sighting = runs[run].next(file.as_ref(), read_bytes).context(|| SCRATCH_FAILURE)?;
            Ok(sighting.map(|sighting| Reverse((sighting, run))))
        };
        let mut heads =
            (0..count).filter_map(|run| next_of(run).transpose()).collect::<Result<BinaryHeap<_>>>()?;
        Ok(std::iter::from_fn(move || {
            let Reverse((sighting, run)) = heads.pop()?;
            Some(next_of(run).map(|next| heads.extend(next)).map(|()| sighting))
        }))
    }
}

impl Run {
    fn next(&mut self, file: Option<&File>, read_bytes: u64) -> io::Result<Option<Sighting>> {
        if let Some(file) = file.filter(|_| self.buffered.is_empty() && !self.on_disk.is_empty()) {
            let mut bytes = vec![0; read_bytes.min(self.on_disk.end - self.on_disk.start) as usize];
            file.read_exact_at(&mut bytes, self.on_disk.start)?;
            self.on_disk.start += bytes.len() as u64;
            self.buffered.extend(bytes.as_chunks().0.as_chunks().0.iter().rev().map(Sighting::read));
        }
        Ok(self.buffered.pop())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random(count: usize) -> Vec<Sighting> {
        let mut rng = fastrand::Rng::with_seed(7);
        (0..count)
            .map(|_| Sighting {
                key: rng.u128(..) << 120,
                time: rng.u64(..),
                sequence: rng.u32(..),
                slice: rng.u32(..),
            })
            .collect()
    }

    #[test]
    fn spilled_runs_merge_into_one_order() {
        let (mut expected, folder) = (random(5000), tempfile::tempdir().unwrap());
        let sightings = Sightings::new(300 * SIGHTING_BYTES as u64, folder.path().join("not/yet"));
        expected.chunks(70).for_each(|chunk| sightings.add(chunk));
        assert!(sightings.state.lock().unwrap().runs.len() > 10);
        expected.sort_unstable();
        assert_eq!(sightings.sorted().unwrap().collect::<Result<Vec<_>>>().unwrap(), expected);
    }

    #[test]
    fn a_failed_spill_is_an_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let sightings = Sightings::new(64, file.path().join("inside a file"));
        random(9).chunks(2).for_each(|chunk| sightings.add(chunk));
        assert!(sightings.sorted().is_err());
    }
}
