//! Who holds a lock or runs an instant, and whether they still live.
//!
//! A run holds an OS lock on a file of its own for as long as it lives. The kernel releases that lock
//! however the process ends, so unlike a process id it is never reused, and it works across containers.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::error::{Context, Result};
use crate::storage::Storage;
use crate::table::Table;

const FILE_PREFIX: &str = ".hoodoo-run-";

/// What a run writes into the lock file and its heartbeats. Java leaves both empty, and reads neither.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Token {
    run: String,
    pid: u32,
    /// The table that it ran on, as that machine names it.
    pub(super) table: String,
    #[serde(flatten)]
    place: Place,
}

/// Where an OS lock was taken.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Place {
    host: String,
    boot: Option<String>,
    /// Identifies the temporary folder that holds the locked file, unless the table itself holds it.
    folder: Option<(u64, u64)>,
}

/// What is known of a token's owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Life {
    Alive,
    Dead,
    /// It ran on another machine.
    Unknown,
}

impl Token {
    pub(super) fn parse(content: &[u8]) -> Option<Self> {
        serde_json::from_slice(content).ok().filter(|token: &Self| Uuid::try_parse(&token.run).is_ok())
    }

    pub(super) fn life(&self, storage: &Storage) -> Life {
        let (folder, here) = (folder(storage), Place::here(storage));
        let same_machine =
            here.host == self.place.host || (here.boot.is_some() && here.boot == self.place.boot);
        if !same_machine || here.folder != self.place.folder {
            return Life::Unknown;
        }
        match File::open(folder.join(format!("{FILE_PREFIX}{}", self.run))).map(|file| file.try_lock_shared())
        {
            Ok(Ok(())) => Life::Dead,
            Ok(Err(TryLockError::WouldBlock)) => Life::Alive,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Life::Dead,
            _ => Life::Unknown,
        }
    }
}

impl std::fmt::Display for Token {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Hoodoo process {} on {}", self.pid, self.place.host)
    }
}

impl Place {
    fn here(storage: &Storage) -> Self {
        let temporary = storage.local_folder().is_none().then(|| fs::metadata(folder(storage)).ok());
        Self {
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            boot: fs::read_to_string("/proc/sys/kernel/random/boot_id").ok().map(|id| id.trim().to_owned()),
            folder: temporary.flatten().map(|folder| (folder.dev(), folder.ino())),
        }
    }
}

/// This run's proof of life.
#[derive(Debug)]
pub(super) struct Owner {
    token: Vec<u8>,
    locked: Option<(PathBuf, File)>,
}

impl Owner {
    pub(super) fn new(table: &Table) -> Result<Self> {
        if let Some(host) = table.ids().host() {
            let (run, place) = (table.ids().uuid().to_string(), Place { host, boot: None, folder: None });
            let token = Token { run, pid: 0, table: table.storage().uri(""), place };
            return Ok(Self { token: serde_json::to_vec(&token)?, locked: None });
        }
        let folder = folder(table.storage());
        let failed = || format!("cannot lock a file in {}", folder.display());
        fs::create_dir_all(&folder).context(failed)?;
        loop {
            // Never from the injected ids: two runs with one seed would be one owner.
            let run = Uuid::new_v4().to_string();
            let path = folder.join(format!("{FILE_PREFIX}{run}"));
            let file = File::create_new(&path).context(failed)?;
            file.lock().context(failed)?;
            // Until it was locked, another run could take the file for a dead one's and remove it.
            if fs::exists(&path).context(failed)? {
                let token = Token {
                    run,
                    pid: std::process::id(),
                    table: table.storage().uri(""),
                    place: Place::here(table.storage()),
                };
                remove_files_of_dead_runs(&folder);
                return Ok(Self { token: serde_json::to_vec(&token)?, locked: Some((path, file)) });
            }
        }
    }

    pub(super) fn token(&self) -> &[u8] {
        &self.token
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // Left behind, the file still reads as dead, and the next run removes it.
        let _ = self.locked.as_ref().map(|(path, _)| fs::remove_file(path));
    }
}

fn folder(storage: &Storage) -> PathBuf {
    storage.local_folder().map_or_else(std::env::temp_dir, |root| root.join(".hoodie/.aux"))
}

/// Only tidiness depends on this, so it ignores failures.
fn remove_files_of_dead_runs(folder: &Path) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(FILE_PREFIX)) {
        if let Ok(file) = File::open(entry.path())
            && file.try_lock_shared().is_ok()
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}
