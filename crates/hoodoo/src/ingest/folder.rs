//! A watched folder as the source.
//!
//! The position names every file that has been taken and is still there. A time or a name up to which all is done
//! would be shorter, but would miss a file that is moved in late.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use twox_hash::XxHash64;

use super::Request;
use super::batch::Batch;
use super::source::{Feed, Flow, Position};
use crate::ambient::{Clock, System};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::input::{self, Rejects};
use crate::options::{Options, keys};

/// Each takes 32 bytes in every commit.
const MOST_FILES: usize = 100_000;
/// The version of the position's format.
const PREFIX: &str = "1:";
const ENTRY_BYTES: usize = 24;
const LEAST_SCAN_GAP: Duration = Duration::from_millis(200);
/// How programs name a file until they have finished it.
const UNFINISHED: [&str; 7] = [".tmp", ".part", ".partial", ".crdownload", ".filepart", "._COPYING_", "~"];

/// What shows without reading it that a file has not changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    size: u64,
    /// A hash of the time of the last change.
    modified: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Taken {
    stamp: Stamp,
    checksum: u32,
}

struct Found {
    path: PathBuf,
    /// A hash of the path within the folder.
    id: u64,
    stamp: Stamp,
    modified: SystemTime,
}

pub(super) struct Folder {
    root: PathBuf,
    /// The file of bad records, which may lie in the folder.
    rejects: Option<PathBuf>,
    upserts: bool,
    until_idle: bool,
    settle: Duration,
    taken: BTreeMap<u64, Taken>,
    /// The files of the last scan.
    present: HashSet<u64>,
    /// Those that may still be being written, and since when each has been as it is.
    unsettled: HashMap<u64, (Stamp, Instant)>,
    ready: VecDeque<Found>,
    next_scan: Instant,
}

impl Folder {
    pub fn open(
        root: PathBuf,
        saved: Option<Position>,
        upserts: bool,
        options: &Options,
        request: &Request,
    ) -> Result<Self> {
        Ok(Self {
            root,
            rejects: request.input.rejects.clone(),
            upserts,
            until_idle: request.until_idle,
            settle: options.get(&keys::INGEST_SETTLE),
            taken: saved.map(|saved| decode(&saved.text)).transpose()?.unwrap_or_default(),
            present: HashSet::new(),
            unsettled: HashMap::new(),
            ready: VecDeque::new(),
            next_scan: Instant::now(),
        })
    }

    fn scan(&mut self) -> Result<()> {
        let (started, now) = (Instant::now(), SystemTime::from(System.now()));
        // A folder within it may vanish while it is walked.
        let found = self
            .list()
            .or_else(|error| if error.kind() == ErrorKind::Failed { self.list() } else { Err(error) });
        let mut found = found.context(|| format!("cannot read {}", self.root.display()))?;
        self.present = found.iter().map(|file| file.id).collect();
        found.retain(|file| {
            file.stamp.size > 0 && self.taken.get(&file.id).is_none_or(|it| it.stamp != file.stamp)
        });
        found.sort_by(|a, b| (a.modified, &a.path).cmp(&(b.modified, &b.path)));
        let watched = std::mem::take(&mut self.unsettled);
        for file in found {
            let since =
                watched.get(&file.id).filter(|(stamp, _)| *stamp == file.stamp).map_or(started, |it| it.1);
            // The watch is for a file whose time lies ahead of this machine's.
            let age = now.duration_since(file.modified).unwrap_or_default().max(started - since);
            if age >= self.settle {
                self.ready.push_back(file);
            } else {
                self.unsettled.insert(file.id, (file.stamp, since));
            }
        }
        self.next_scan = Instant::now() + LEAST_SCAN_GAP.max(10 * started.elapsed());
        Ok(())
    }

    fn list(&self) -> Result<Vec<Found>> {
        let mut paths = Vec::new();
        input::walk(&self.root, &mut paths)?;
        let identity = |file: &fs::Metadata| (file.dev(), file.ino());
        let rejects = self.rejects.as_ref().and_then(|path| fs::metadata(path).ok());
        let mut found = Vec::new();
        for path in paths.into_iter().filter(|path| !is_left_alone(path)) {
            let file = match fs::metadata(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                file => file.context(|| path.display())?,
            };
            if file.is_file() && rejects.as_ref().map(identity) != Some(identity(&file)) {
                let id = XxHash64::oneshot(
                    0,
                    path.strip_prefix(&self.root).unwrap_or(&path).as_os_str().as_bytes(),
                );
                let time =
                    crc32fast::hash([file.mtime(), file.mtime_nsec()].map(i64::to_le_bytes).as_flattened());
                let stamp = Stamp { size: file.len(), modified: time };
                found.push(Found { path, id, stamp, modified: file.modified()? });
            }
        }
        if found.len() > MOST_FILES {
            return Err(Error::usage(format!(
                "it has more than {MOST_FILES} files: move away those that have been ingested"
            )));
        }
        Ok(found)
    }

    fn take(&mut self, file: Found, batch: &mut Batch) -> Result<()> {
        let before = self.taken.get(&file.id).filter(|before| before.stamp.size <= file.stamp.size);
        let start = before.map_or(0, |before| before.stamp.size);
        let (of_start, checksum) = match checksums(&file.path, start, file.stamp.size) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            read => read.context(|| format!("cannot read {}", file.path.display()))?,
        };
        let starts_as_before = before.is_some_and(|before| before.checksum == of_start);
        let is_only_touched = starts_as_before && start == file.stamp.size;
        if starts_as_before && !is_only_touched && !self.upserts {
            return Err(Error::failed(format!(
                "{} has grown since it was ingested, and taking it again would double its rows: move what is new to a file of its own",
                file.path.display()
            )));
        }
        self.taken.insert(file.id, Taken { stamp: file.stamp, checksum });
        if !is_only_touched {
            batch.push_file(file.path, file.stamp.size);
        }
        Ok(())
    }
}

impl Feed for Folder {
    fn fill(&mut self, batch: &mut Batch, wait: Duration) -> Result<Flow> {
        if self.ready.is_empty() {
            System.sleep(wait.min(self.next_scan.saturating_duration_since(Instant::now())));
            if Instant::now() < self.next_scan {
                return Ok(Flow::Idle);
            }
            self.scan()?;
        }
        while !batch.is_full()
            && let Some(file) = self.ready.pop_front()
        {
            self.take(file, batch)?;
        }
        Ok(match self.ready.is_empty() {
            false => Flow::More,
            true if self.until_idle && self.unsettled.is_empty() => Flow::End,
            true => Flow::Idle,
        })
    }

    fn cut(&mut self, batch: &mut Batch) -> Result<Option<Position>> {
        // Only beside new files, so that a folder which is unmounted for a while is not forgotten.
        if !batch.is_empty() {
            self.taken.retain(|id, _| self.present.contains(id));
        }
        Ok((!self.taken.is_empty()).then(|| encode(&self.taken).into()))
    }
}

fn is_left_alone(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    // The second is the lock that Office leaves beside an open file.
    [Rejects::FILE_PREFIX, "~$"].iter().any(|prefix| name.starts_with(prefix))
        || UNFINISHED.iter().any(|suffix| name.ends_with(suffix))
}

/// The checksums of a file's first `start` bytes, and of its first `size`.
fn checksums(path: &Path, start: u64, size: u64) -> io::Result<(u32, u32)> {
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, crc32fast::Hasher::new(), vec![0; 64 << 10]);
    let mut read_on = |bytes| -> io::Result<u32> {
        let mut part = file.by_ref().take(bytes);
        while let count @ 1.. = part.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
        }
        Ok(hasher.clone().finalize())
    };
    Ok((read_on(start)?, read_on(size - start)?))
}

fn encode(taken: &BTreeMap<u64, Taken>) -> String {
    let numbers = taken.iter().flat_map(|(&id, Taken { stamp, checksum })| {
        [id, stamp.size, u64::from(stamp.modified) << 32 | u64::from(*checksum)]
    });
    PREFIX.to_owned() + &BASE64_STANDARD.encode(numbers.flat_map(u64::to_be_bytes).collect::<Vec<_>>())
}

fn decode(text: &str) -> Result<BTreeMap<u64, Taken>> {
    let bytes = text.strip_prefix(PREFIX).and_then(|text| BASE64_STANDARD.decode(text).ok());
    let bytes = bytes.filter(|bytes| bytes.len() % ENTRY_BYTES == 0);
    let bytes =
        bytes.ok_or_else(|| Error::unsupported("its position is damaged, or from a later release"))?;
    let entry = |entry: &[[u8; 8]; 3]| {
        let [id, size, both] = entry.map(u64::from_be_bytes);
        (id, Taken { stamp: Stamp { size, modified: (both >> 32) as u32 }, checksum: both as u32 })
    };
    Ok(bytes.as_chunks().0.as_chunks().0.iter().map(entry).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_position_keeps_its_meaning() {
        let text = "1:AAAAAAAAAAEAAAAAAAAAAgAAAAMAAAAE";
        let taken = BTreeMap::from([(1, Taken { stamp: Stamp { size: 2, modified: 3 }, checksum: 4 })]);
        assert_eq!((encode(&taken).as_str(), decode(text).unwrap()), (text, taken.clone()));
        assert!(decode("2:AAAA").is_err() && decode("1:AAAA").is_err());
    }
}
