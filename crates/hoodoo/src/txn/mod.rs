//! Changing the timeline: the lock, instant times, and the path from requested to completed or rolled back.
//!
//! A [`Session`] gives a [`Locked`] table, which requests instants, starts them and rolls them back.
//! A started instant is an [`Inflight`], whose commit ends in an [`Outcome`].

mod busy;
mod commit;
mod flink;
mod heartbeat;
mod lock;
mod markers;
mod outbox;
mod owner;
mod plans;
mod rollback;
mod service;
mod settings;
mod staging;
mod sweep;
mod tenure;
mod times;
pub(crate) mod undo;
mod wait;
mod yielding;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use chrono::{DateTime, Utc};
use hoodoo_format::instant::{Action, Instant, Layout};

pub(crate) use self::commit::{Inflight, Outcome};
pub(crate) use self::flink::check_no_flink_state;
pub(crate) use self::heartbeat::{Onlooker, Runner};
use self::lock::Lock;
use self::owner::Owner;
pub(crate) use self::plans::{Claimant, Picked};
pub use self::plans::{Mode, Plans, Progress};
pub(crate) use self::rollback::{PlanFate, undoes_a_commit};
use self::settings::Settings;
pub(crate) use self::staging::Stage;
use self::tenure::Tenure;
use self::times::Times;
pub(crate) use self::wait::Repeater;
pub(crate) use self::yielding::{REDO_KEY, Stance};
use crate::ambient::{Clock, age};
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
    /// Whether it has left a lease to run out, which it would otherwise wait for itself.
    has_abandoned_lock: AtomicBool,
}

impl Session {
    /// Setting `interrupted` makes waits and commits fail.
    pub(crate) fn new(table: &Table, options: &Options, interrupted: Arc<AtomicBool>) -> Result<Self> {
        table.check_writable()?;
        Self::unchecked(table, options, interrupted)
    }

    fn unchecked(table: &Table, options: &Options, interrupted: Arc<AtomicBool>) -> Result<Self> {
        let settings = Settings::resolve(table, options)?;
        Ok(Self {
            table: table.clone(),
            settings,
            interrupted,
            owner: OnceLock::new(),
            has_abandoned_lock: AtomicBool::new(false),
        })
    }

    /// Takes the lock, and reads the properties and the timeline again.
    pub(crate) fn lock(&self) -> Result<Locked<'_>> {
        self.lock_unless(|| self.check_interrupt())
    }

    /// Fails once the user has asked the run to stop.
    pub(crate) fn check_interrupt(&self) -> Result<()> {
        if self.interrupted.load(Ordering::Relaxed) { Err(Error::failed("interrupted")) } else { Ok(()) }
    }

    /// An interrupted run still needs the lock to roll back.
    pub(crate) fn lock_despite_interrupt(&self) -> Result<Locked<'_>> {
        self.lock_unless(|| Ok(()))
    }

    fn lock_unless(&self, interrupt: impl Fn() -> Result<()>) -> Result<Locked<'_>> {
        if self.has_abandoned_lock.load(Ordering::Relaxed) {
            return Err(Error::failed(
                "a write under the lock may still land, so its lease was left to run out",
            ));
        }
        let asked = self.clock().now();
        let lock =
            Arc::new(Tenure::new(Lock::acquire(self, interrupt)?, Arc::clone(self.table.clock()), asked));
        let known = self.table.clone().fenced(Arc::<Tenure>::downgrade(&lock));
        let (table, timeline) = known.storage().both(|| known.reopen(), || known.timeline())?;
        if table.config().version != self.table.config().version {
            return Err(Error::conflict("another writer changed the table's version"));
        }
        let timeline = if table.config() == known.config() { timeline } else { table.timeline()? };
        Ok(Locked { session: self, times: Times::new(&table, &timeline), table, timeline, drawn: None, lock })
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
    lock: Arc<Tenure>,
}

impl Locked<'_> {
    /// The table, with its properties as they are now. Writes through it fail once the lock is lost.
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
        self.session.has_abandoned_lock.fetch_or(self.lock.abandon_if_unclear(), Ordering::Relaxed);
        if let Some(drawn) = self.drawn {
            let clock = self.session.clock();
            clock.sleep(self.session.settings.clock_skew.saturating_sub(age(clock, drawn)));
        }
    }
}
