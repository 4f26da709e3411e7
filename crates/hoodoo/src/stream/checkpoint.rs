//! Where a position is kept between runs: a file of the user's, or one beside the table's timeline.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::consumers;
use super::position::Position;
use crate::ambient::Clock;
use crate::error::{Context, Error, Result};
use crate::options::{Options, keys};
use crate::storage::{Storage, create_folder};
use crate::table::Table;

/// A consumer that has nothing to read says this often that it is alive.
const RENEWAL: Duration = Duration::from_secs(60);
/// About a hundred years, which keeps the expiry a date that anything can read.
const LONGEST_EXPIRY: Duration = Duration::from_secs(3_000_000_000);

/// How much of an output holds the rows before a position. Saved together, they give each row exactly once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Output {
    /// The output's absolute path.
    pub path: String,
    /// The name of its format.
    pub format: String,
    /// Its bytes, or its files if it is a folder.
    pub length: u64,
    /// Its columns, if the format cannot change them on the way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<String>,
}

/// The content of the file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Saved {
    #[serde(flatten)]
    pub position: Position,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    output: Option<Output>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease: Option<Lease>,
}

/// In RFC 3339.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Lease {
    pub seen_at: String,
    pub expires_at: String,
}

impl Saved {
    /// An editor may have put a byte order mark in front.
    pub fn parse(bytes: &[u8], uri: &str) -> Result<Self> {
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        serde_json::from_slice(json)
            .context(|| format!("{uri} is not a checkpoint that this release can read"))
    }
}

/// A saved position. Only one run at a time can move it.
#[derive(Debug)]
pub struct Checkpoint {
    folder: Storage,
    name: String,
    saved: Option<Saved>,
    /// The file as this run last read or wrote it.
    content: Option<Bytes>,
    consumer: Option<Consumer>,
    _lock: Option<Lock>,
}

#[derive(Debug)]
struct Consumer {
    clock: Arc<dyn Clock>,
    expiry: Duration,
    renewed_at: Option<DateTime<Utc>>,
}

impl Checkpoint {
    /// The checkpoint in a local file, which need not exist yet.
    pub fn file(path: &Path) -> Result<Self> {
        let doing = || format!("cannot keep a checkpoint in {}", path.display());
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).context(doing)?;
        let parts = path.parent().and_then(Path::to_str).zip(path.file_name().and_then(|name| name.to_str()));
        let (folder, name) = (parts.filter(|_| !path.exists() || path.is_file()))
            .ok_or_else(|| Error::usage(format!("{}: that is not the name of a file", doing())))?;
        create_folder(Path::new(folder)).context(doing)?;
        Self::open(Storage::open(folder)?, name.to_owned(), None)
    }

    /// The position of a named consumer, kept with `table`. Hoodoo's cleaning and archival spare what it has not
    /// read, until it has not saved for `hoodoo.consumer.expiry`.
    pub fn consumer(table: &Table, name: &str, options: &Options) -> Result<Self> {
        let expiry = options.get(&keys::CONSUMER_EXPIRY).min(LONGEST_EXPIRY);
        let consumer = Consumer { clock: Arc::clone(table.clock()), expiry, renewed_at: None };
        Self::open(consumers::folder(table), consumers::file_name(name)?, Some(consumer))
    }

    fn open(folder: Storage, name: String, consumer: Option<Consumer>) -> Result<Self> {
        let _lock = lock(&folder, &name)?;
        let content = folder.get_opt(&name)?;
        // An empty file is what `mktemp` and `touch` leave.
        let written = content.as_ref().filter(|content| !content.is_empty());
        let saved = written.map(|content| Saved::parse(content, &folder.uri(&name))).transpose()?;
        Ok(Self { folder, name, saved, content, consumer, _lock })
    }

    /// The position that was last saved.
    pub fn load(&self) -> Result<Option<Position>> {
        Ok(self.saved.as_ref().map(|saved| saved.position.clone()))
    }

    /// The output that was saved with it.
    pub fn output(&self) -> Option<&Output> {
        self.saved.as_ref()?.output.as_ref()
    }

    /// Replaces the position atomically, and renews a consumer. It writes nothing if neither is needed.
    pub fn save(&mut self, position: &Position) -> Result<()> {
        self.save_with(position, None)
    }

    /// The same, with the state of an output that has been synced.
    pub fn save_with(&mut self, position: &Position, output: Option<Output>) -> Result<()> {
        let is_same = self.saved.as_ref().is_some_and(|it| it.position == *position && it.output == output);
        if is_same && !self.consumer.as_ref().is_some_and(Consumer::is_due) {
            return Ok(());
        }
        // Where there is no lock, this is how the second of two runs finds out.
        if self.folder.get_opt(&self.name)? != self.content {
            let file = self.folder.uri(&self.name);
            return Err(Error::conflict(format!("another run has changed or removed {file}")));
        }
        let now = self.consumer.as_ref().map(|consumer| consumer.clock.now());
        let lease = self.consumer.as_ref().zip(now).map(|(consumer, now)| Lease::new(now, consumer.expiry));
        let saved = Saved { position: position.clone(), output, lease };
        let content = Bytes::from(serde_json::to_string_pretty(&saved)? + "\n");
        self.folder.put(&self.name, content.clone())?;
        (self.saved, self.content) = (Some(saved), Some(content));
        self.consumer.iter_mut().for_each(|consumer| consumer.renewed_at = now);
        Ok(())
    }
}

impl Consumer {
    fn is_due(&self) -> bool {
        let age = |then: DateTime<Utc>| (self.clock.now() - then).to_std().unwrap_or_default();
        self.renewed_at.is_none_or(|then| age(then) >= RENEWAL.min(self.expiry / 4))
    }
}

impl Lease {
    fn new(now: DateTime<Utc>, expiry: Duration) -> Self {
        let text = |time: DateTime<Utc>| time.to_rfc3339_opts(SecondsFormat::Millis, true);
        Self { seen_at: text(now), expires_at: text(now + TimeDelta::from_std(expiry).unwrap_or_default()) }
    }
}

#[derive(Debug)]
pub(super) struct Lock(File);

impl Drop for Lock {
    /// Closing would not release it while a child process still has the file open.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// The checkpoint itself is replaced at each save, so the lock is on a file beside it. It ends with the process.
pub(super) fn lock(folder: &Storage, name: &str) -> Result<Option<Lock>> {
    let Some(local) = folder.local_folder() else { return Ok(None) };
    let path = local.join(format!(".{name}.lock"));
    let file = create_folder(local).and_then(|()| File::options().create(true).append(true).open(&path));
    let file = file.context(|| format!("cannot create {}", path.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(Lock(file))),
        Err(TryLockError::WouldBlock) => {
            Err(Error::conflict(format!("another run is using {}", folder.uri(name))))
        }
        Err(TryLockError::Error(cause)) => Err(cause).context(|| format!("cannot lock {}", path.display())),
    }
}
