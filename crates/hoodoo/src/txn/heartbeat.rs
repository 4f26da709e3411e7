//! The file that says who runs an instant, and that they are still at it.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use hoodoo_format::instant::Action;

use super::Session;
use super::owner::{Life, Token};
use super::wait::age;
use crate::error::{Error, Result};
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

impl Session {
    pub(crate) fn runner(&self, entry: &Entry) -> Result<Runner> {
        let (storage, path) = (self.table.storage(), path(&entry.time));
        let (Some(content), Some(file)) = (storage.get_opt(&path)?, storage.head(&path)?) else {
            return Ok(Runner::Unknown);
        };
        let expired = age(self.clock(), file.modified) > self.settings.heartbeat_timeout;
        Ok(match Token::parse(&content).map(|token| (token.life(storage), token)) {
            Some((Life::Alive, token)) => Runner::Hoodoo(token.to_string()),
            _ if entry.modified > file.modified + INFLIGHT_DELAY && (expired || !content.is_empty()) => {
                Runner::Unknown
            }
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
}

/// Renews an instant's heartbeat until dropped. The file stays: it names the owner to whoever recovers.
#[derive(Debug)]
pub(super) struct Heartbeat {
    beat: Arc<Beat>,
    renewer: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

#[derive(Debug)]
struct Beat {
    table: Table,
    path: String,
    token: Vec<u8>,
    timeout: Duration,
    last: Mutex<DateTime<Utc>>,
}

impl Heartbeat {
    pub(super) fn start(session: &Session, time: &str) -> Result<Self> {
        let beat = Arc::new(Beat {
            table: session.table.clone(),
            path: path(time),
            token: session.owner()?.token().to_vec(),
            timeout: session.settings.heartbeat_timeout,
            last: Mutex::new(session.clock().now()),
        });
        beat.write()?;
        // Twice as often as Java, so that one failed write does not use up the tolerance.
        let (interval, renewed) = (session.settings.heartbeat_interval / 2, Arc::clone(&beat));
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("heartbeat".to_owned()).spawn(move || {
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = renewed.check().and_then(|()| renewed.write()) {
                    tracing::warn!("the heartbeat was not renewed: {error}");
                }
            }
        })?;
        Ok(Self { beat, renewer: Some((stop, thread)) })
    }

    /// Fails unless the heartbeat is still ours and has never expired.
    pub(super) fn check(&self) -> Result<()> {
        self.beat.check()
    }

    pub(super) fn is_ours(&self) -> Result<bool> {
        self.beat.is_ours()
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.renewer.take() {
            drop(stop);
            let _ = thread.join();
        }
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

    fn check(&self) -> Result<()> {
        let last = *self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if age(self.table.clock().as_ref(), last) > self.timeout {
            return Err(Error::conflict(
                "the heartbeat expired, so another writer may have removed this run's files",
            ));
        }
        self.is_ours()?.then_some(()).ok_or_else(|| Error::conflict("another writer took the instant over"))
    }
}
