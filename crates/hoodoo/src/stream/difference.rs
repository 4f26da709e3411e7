//! What a commit did to a file group, from the keys that the group had before and after it.
//!
//! Keys are compared by 128-bit hashes. If those do not fit in memory, the keys are read again for each share of
//! the hashes. The result is a bit for each row, so the order of the rows never depends on the memory.

use std::sync::OnceLock;

use arrow::array::{AsArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use foldhash::{HashMap, HashMapExt};
use twox_hash::{XxHash3_64, XxHash64};

use super::split::Source;
use crate::error::Result;
use crate::schema::{COMMIT_TIME, RECORD_KEY};
use crate::slice::is_at;

/// A key's entry in the map and in the list of written rows, with room for both to double.
const KEY_BYTES: u64 = 128;

/// Shared by the split of a group's deletes and that of its other rows, and worked out by the first to ask.
pub(super) struct Difference {
    pub before: Source,
    pub after: Source,
    pub commit: String,
    marks: OnceLock<Result<Marks>>,
}

#[derive(Clone)]
pub(super) struct Marks {
    /// For each row before the commit, whether it was deleted.
    pub deletes: BooleanBuffer,
    /// For each row that the commit wrote, whether it took the place of another.
    pub updates: BooleanBuffer,
}

/// The rows of one key after the commit. Plain inserts can give a key several.
#[derive(Default)]
struct Versions {
    kept: u32,
    written: u32,
    updates: u32,
}

type Hash = (u64, u64);

impl Difference {
    pub fn new(before: Source, after: Source, commit: &str) -> Self {
        Self { before, after, commit: commit.to_owned(), marks: OnceLock::new() }
    }

    pub fn marks(&self, memory_bytes: u64) -> Result<Marks> {
        let compare = || {
            let mut shares = 1;
            loop {
                match self.compare(shares, memory_bytes / 2)? {
                    Some(marks) => return Ok(marks),
                    None => shares *= 2,
                }
            }
        };
        self.marks.get_or_init(compare).clone()
    }

    /// `None` if one of the `shares` has too many keys. The map and the reading each get `memory_bytes`.
    fn compare(&self, shares: u64, memory_bytes: u64) -> Result<Option<Marks>> {
        let (mut deletes, mut updates) = (BooleanBufferBuilder::new(0), BooleanBufferBuilder::new(0));
        let most_keys = (memory_bytes / KEY_BYTES).max(1 << 10) as usize;
        for share in 0..shares {
            let hashed =
                |key: Option<&str>| Some(hash(key.unwrap_or_default())).filter(|it| it.0 % shares == share);
            let (mut keys, mut written, mut count) = (HashMap::<Hash, Versions>::new(), Vec::new(), 0);
            for batch in
                self.after.reader.read(&self.after.slice, &[COMMIT_TIME, RECORD_KEY], memory_bytes)?
            {
                let batch = batch?;
                let is_written = is_at(batch.column(0).as_string(), &self.commit)?;
                for (key, is_written) in batch.column(1).as_string::<i32>().iter().zip(&is_written) {
                    if let Some(hash) = hashed(key) {
                        let versions = keys.entry(hash).or_default();
                        *if is_written { &mut versions.written } else { &mut versions.kept } += 1;
                        written.extend(is_written.then_some((count, hash)));
                    }
                    count += usize::from(is_written);
                }
                if keys.len() > most_keys {
                    return Ok(None);
                }
            }
            updates.resize(count);

            let mut first = 0;
            for batch in self.before.reader.read(&self.before.slice, &[RECORD_KEY], memory_bytes)? {
                let batch = batch?;
                deletes.resize(deletes.len().max(first + batch.num_rows()));
                for (row, key) in batch.column(0).as_string::<i32>().iter().enumerate() {
                    match hashed(key).map(|hash| keys.get_mut(&hash)) {
                        None => {}
                        Some(Some(after)) if after.kept > 0 => after.kept -= 1,
                        Some(Some(after)) if after.updates < after.written => after.updates += 1,
                        Some(_) => deletes.set_bit(first + row, true),
                    }
                }
                first += batch.num_rows();
            }
            for (row, hash) in written {
                if let Some(after) = keys.get_mut(&hash).filter(|after| after.updates > 0) {
                    after.updates -= 1;
                    updates.set_bit(row, true);
                }
            }
        }
        Ok(Some(Marks { deletes: deletes.finish(), updates: updates.finish() }))
    }
}

fn hash(key: &str) -> Hash {
    (XxHash3_64::oneshot(key.as_bytes()), XxHash64::oneshot(0, key.as_bytes()))
}
