//! Changing the timeline: the lock, instant times, and the path from requested to completed or rolled back.
//!
//! A [`Session`] gives a [`Locked`] table, which requests instants, starts them and rolls them back.
//! A started instant is an [`Inflight`], whose commit ends in an [`Outcome`].

mod busy;
mod commit;
mod heartbeat;
mod lock;
mod markers;
mod owner;
mod plans;
mod rollback;
mod service;
mod settings;
mod times;
pub(crate) mod undo;
mod wait;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use chrono::{DateTime, Utc};
use hoodoo_format::instant::{Action, Instant, Layout, State};

pub(crate) use self::commit::{Inflight, Outcome};
pub(crate) use self::heartbeat::Runner;
use self::lock::Lock;
use self::owner::{Life, Owner, Token};
pub(crate) use self::plans::{Claimant, Picked};
pub use self::plans::{Mode, Plans, Progress};
pub(crate) use self::rollback::{PlanFate, undoes_a_commit};
use self::settings::Settings;
use self::times::Times;
use crate::ambient::Clock;
use crate::error::{Error, Result};
use crate::options::Options;
use crate::table::Table;
use crate::timeline::{Entry, Timeline};

/// One run's dealings with a table. It writes nothing until it first takes the lock.
#[derive(Debug)]
pub(crate) struct Session {
    table: Table,
    settings: Settings,
    interrupted: Arc<AtomicBool>,
    owner: OnceLock<Result<Owner>>,
}

impl Session {
    /// Setting `interrupted` makes waits and commits fail.
    pub(crate) fn new(table: &Table, options: &Options, interrupted: Arc<AtomicBool>) -> Result<Self> {
        table.check_writable()?;
        let settings = Settings::resolve(table, options)?;
        Ok(Self { table: table.clone(), settings, interrupted, owner: OnceLock::new() })
    }

    /// Takes the lock, and reads the properties and the timeline again.
    pub(crate) fn lock(&self) -> Result<Locked<'_>> {
        self.locked_by(Lock::acquire(self, || self.check_interrupt())?)
    }

    /// Fails once the user has asked the run to stop.
    pub(crate) fn check_interrupt(&self) -> Result<()> {
        if self.interrupted.load(Ordering::Relaxed) { Err(Error::failed("interrupted")) } else { Ok(()) }
    }

    /// Rolls back the writes of runs that have died, and removes the lock, markers and heartbeats of any
    /// that died with no plan inflight.
    pub(crate) fn sweep(&self) -> Result<()> {
        self.roll_back_dead_writes()?;
        let storage = self.table.storage();
        let abandoned = || -> Result<Vec<String>> {
            let mut times = Vec::new();
            for file in storage.list(heartbeat::FOLDER)?.files {
                let token =
                    storage.get_opt(&heartbeat::path(&file.name))?.and_then(|content| Token::parse(&content));
                if token.is_some_and(|token| token.life(storage) == Life::Dead) {
                    times.push(file.name);
                }
            }
            Ok(times)
        };
        if abandoned()?.is_empty() && !lock::is_abandoned(self)? {
            return Ok(());
        }
        let locked = self.lock()?;
        let inflight =
            |time: &str| locked.timeline.find(time).is_some_and(|entry| entry.state == State::Inflight);
        abandoned()?.iter().filter(|time| !inflight(time)).try_for_each(|time| self.tidy(time))
    }

    fn roll_back_dead_writes(&self) -> Result<()> {
        let dead_write = |timeline: &Timeline| -> Result<Option<Entry>> {
            for entry in timeline.pending().rev() {
                let is_write =
                    matches!(entry.action, Action::Commit | Action::DeltaCommit | Action::ReplaceCommit);
                if is_write
                    && self.runner(entry)? == Runner::Dead
                    && timeline.clustering_plan(entry)?.is_none()
                {
                    return Ok(Some(entry.clone()));
                }
            }
            Ok(None)
        };
        if self.table.storage().list(heartbeat::FOLDER)?.files.is_empty()
            || dead_write(&self.table.timeline()?)?.is_none()
        {
            return Ok(());
        }
        let mut locked = self.lock()?;
        while let Some(entry) = dead_write(&locked.timeline)? {
            tracing::info!("rolling back the {} of a run that has died", entry.instant);
            let partitions = markers::partitions(self.table.storage(), &entry.time)?;
            locked.roll_back(&entry, &partitions, PlanFate::Drop)?;
        }
        Ok(())
    }

    /// An interrupted run still needs the lock to roll back.
    pub(crate) fn lock_despite_interrupt(&self) -> Result<Locked<'_>> {
        self.locked_by(Lock::acquire(self, || Ok(()))?)
    }

    fn locked_by(&self, lock: Lock) -> Result<Locked<'_>> {
        let table = self.table.reopen()?;
        if table.config().version != self.table.config().version {
            return Err(Error::conflict("another writer changed the table's version"));
        }
        let timeline = table.timeline()?;
        Ok(Locked { session: self, times: Times::new(&table, &timeline), table, timeline, drawn: None, lock })
    }

    fn tidy(&self, time: &str) -> Result<()> {
        markers::remove(self.table.storage(), time)?;
        self.table.storage().delete(&heartbeat::path(time)).map(drop)
    }

    fn owner(&self) -> Result<&Owner> {
        self.owner.get_or_init(|| Owner::new(&self.table)).as_ref().map_err(Clone::clone)
    }

    fn clock(&self) -> &dyn Clock {
        self.table.clock().as_ref()
    }
}

/// The table while this run holds its lock. Dropping it releases the lock.
#[derive(Debug)]
pub(crate) struct Locked<'a> {
    session: &'a Session,
    table: Table,
    timeline: Timeline,
    times: Times,
    /// When the last time for the timeline was drawn.
    drawn: Option<DateTime<Utc>>,
    lock: Lock,
}

impl Locked<'_> {
    /// The table, with its properties as they are now.
    pub(crate) fn table(&self) -> &Table {
        &self.table
    }

    pub(crate) fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    /// Puts a new instant on the timeline, with `plan` in its requested file.
    pub(crate) fn request(&mut self, action: Action, plan: Vec<u8>) -> Result<Entry> {
        let instant = Instant::requested(self.next_time()?, action);
        self.publish_request(&instant, plan)?;
        let now = self.session.clock().now();
        Ok(Entry { instant, requested_as: action, requested_at: Some(now), modified: now })
    }

    fn publish_request(&self, instant: &Instant, plan: Vec<u8>) -> Result<()> {
        self.lock.check()?;
        let taken = || Error::conflict(format!("another writer has just requested {}", instant.time));
        self.table.storage().create(&self.timeline.path(instant), plan)?.then_some(()).ok_or_else(taken)
    }

    fn completed(&mut self, time: &str, action: Action) -> Result<Instant> {
        let completion = (self.timeline.layout() == Layout::V2).then(|| self.next_time()).transpose()?;
        Ok(Instant::completed(time, action, completion))
    }

    fn next_time(&mut self) -> Result<String> {
        self.drawn = Some(self.session.clock().now());
        self.times.next("")
    }

    pub(crate) fn reload(&mut self) -> Result<()> {
        self.timeline = self.table.timeline()?;
        Ok(())
    }
}

impl Drop for Locked<'_> {
    /// Java trusts its clock alone, so the next holder's clock must have passed our times by then.
    fn drop(&mut self) {
        if let Some(drawn) = self.drawn {
            let clock = self.session.clock();
            clock.sleep(self.session.settings.clock_skew.saturating_sub(wait::age(clock, drawn)));
        }
    }
}
