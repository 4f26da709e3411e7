//! The file that says who runs an instant, and that they are still at it.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use hoodoo_format::instant::Action;

use super::owner::{Life, Token};
use super::sweep::is_write;
use super::wait::Repeater;
use super::{Locked, Session};
use crate::ambient::age;
use crate::error::{Error, Result};
use crate::options::Options;
use crate::storage::{Fence, FileInfo};
use crate::table::Table;
use crate::timeline::Entry;

pub(super) const FOLDER: &str = ".hoodie/.heartbeat";

/// Hoodoo writes the inflight file right after the heartbeat. A later one is the work of a Java job that
/// took the plan over and left our heartbeat lying.
const INFLIGHT_DELAY: TimeDelta = TimeDelta::seconds(5);

pub(super) fn path(time: &str) -> String {
    format!("{FOLDER}/{time}")
}

/// Who runs an inflight instant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Runner {
    /// Its process has ended, or its heartbeat has expired.
    Dead,
    /// A live run of Hoodoo, so described.
    Hoodoo(String),
    /// A Java job with a fresh heartbeat.
    Java,
    /// Java keeps no heartbeat by default, so the lack of one proves nothing.
    Unknown,
}

/// Tells who runs an instant. It can change nothing, so it also serves a table that can only be read.
pub(crate) struct Onlooker(Session);

impl Onlooker {
    pub(crate) fn new(table: &Table, options: &Options) -> Result<Self> {
        Session::unchecked(table, options, Arc::default()).map(Self)
    }

    pub(crate) fn runner(&self, entry: &Entry) -> Result<Runner> {
        self.0.runner(entry)
    }
}

impl Session {
    pub(crate) fn runner(&self, entry: &Entry) -> Result<Runner> {
        let (storage, path) = (self.table.storage(), path(&entry.time));
        let (Some(content), Some(file)) = (storage.get_opt(&path)?, storage.head(&path)?) else {
            return Ok(Runner::Unknown);
        };
        let expired = age(self.clock(), file.modified) > self.settings.heartbeat_timeout;
        // Only a plan can pass to another job. A write whose inflight file was slow to land is still its owner's.
        let was_taken_over = entry.modified > file.modified + INFLIGHT_DELAY
            && !matches!(entry.action, Action::Commit | Action::DeltaCommit)
            && !is_write(&self.table.timeline()?, entry)?;
        Ok(match Token::parse(&content).map(|token| (token.life(storage), token)) {
            Some((Life::Alive, token)) => Runner::Hoodoo(token.to_string()),
            _ if was_taken_over && (expired || !content.is_empty()) => Runner::Unknown,
            Some((Life::Dead, _)) => Runner::Dead,
            // A Flink job that restarts commits its pending write from a checkpoint, however long it was down.
            None if expired && matches!(entry.action, Action::Commit | Action::DeltaCommit) => {
                Runner::Unknown
            }
            _ if expired => Runner::Dead,
            Some((Life::Unknown, token)) => Runner::Hoodoo(token.to_string()),
            None => Runner::Java,
        })
    }

    /// Whether a run of Hoodoo, alive or not, was the last to start `entry`.
    pub(super) fn is_hoodoos(&self, entry: &Entry) -> Result<bool> {
        Ok(self.token(&entry.time)?.is_some() && self.runner(entry)? != Runner::Unknown)
    }

    /// Whether the heartbeat `file` is that of a run of Hoodoo that has ended, or must be taken to have.
    pub(super) fn is_abandoned(&self, file: &FileInfo) -> Result<bool> {
        Ok(match self.token(&file.name)?.map(|token| token.life(self.table.storage())) {
            Some(Life::Dead) => true,
            Some(Life::Unknown) => age(self.clock(), file.modified) > self.settings.heartbeat_timeout,
            Some(Life::Alive) | None => false,
        })
    }

    fn token(&self, time: &str) -> Result<Option<Token>> {
        Ok(self.table.storage().get_opt(&path(time))?.and_then(|content| Token::parse(&content)))
    }
}

/// Renews an instant's heartbeat until dropped. The file stays: it names the owner to whoever recovers.
#[derive(Debug)]
pub(super) struct Heartbeat {
    beat: Arc<Beat>,
    _renewer: Repeater,
}

#[derive(Debug)]
pub(super) struct Beat {
    table: Table,
    path: String,
    token: Vec<u8>,
    timeout: Duration,
    last: Mutex<DateTime<Utc>>,
}

impl Heartbeat {
    pub(super) fn start(locked: &Locked, time: &str) -> Result<Self> {
        let session = locked.session;
        let beat = Arc::new(Beat {
            table: session.table.clone(),
            path: path(time),
            token: session.owner()?.token().to_vec(),
            timeout: session.settings.heartbeat_timeout,
            last: Mutex::new(session.clock().now()),
        });
        locked.table.storage().put(&beat.path, beat.token.clone())?;
        // Twice as often as Java, so that one failed write does not use up the tolerance.
        let (interval, renewed) = (session.settings.heartbeat_interval / 2, Arc::clone(&beat));
        let renewer =
            Repeater::start("heartbeat", interval, move || renewed.check().and_then(|()| renewed.write()))?;
        Ok(Self { beat, _renewer: renewer })
    }

    /// Fails unless the heartbeat is still ours and has never expired.
    pub(super) fn check(&self) -> Result<()> {
        self.beat.check()
    }

    /// What stops writes once the heartbeat has expired.
    pub(super) fn beat(&self) -> Arc<Beat> {
        Arc::clone(&self.beat)
    }

    pub(super) fn is_ours(&self) -> Result<bool> {
        self.beat.is_ours()
    }
}

impl Beat {
    fn write(&self) -> Result<()> {
        let now = self.table.clock().now();
        self.table.storage().put(&self.path, self.token.clone())?;
        *self.last.lock().unwrap_or_else(PoisonError::into_inner) = now;
        Ok(())
    }

    fn is_ours(&self) -> Result<bool> {
        Ok(self.table.storage().get_opt(&self.path)?.is_some_and(|content| content == self.token))
    }

    pub(super) fn check(&self) -> Result<()> {
        let is_ours = self.is_ours()?;
        self.admit()?;
        is_ours.then_some(()).ok_or_else(|| Error::conflict("another writer took the instant over"))
    }
}

impl Fence for Beat {
    fn admit(&self) -> Result<()> {
        let last = *self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if age(self.table.clock().as_ref(), last) > self.timeout {
            return Err(Error::conflict(
                "the heartbeat expired, so another writer may have removed this run's files",
            ));
        }
        Ok(())
    }
}
