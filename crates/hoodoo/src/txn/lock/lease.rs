//! A lock that runs out unless its holder renews it.

use std::fmt::{Debug, Display};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::{Held, Interrupt};
use crate::ambient::{Clock, age};
use crate::error::{Error, Result};
use crate::txn::Session;
use crate::txn::wait::Patience;

/// Where a lease is written down. Every change to it is conditional on what was there.
pub(super) trait Register: Debug + Display + Send + 'static {
    /// Takes the lease from `now` on if it is free, or says who has it.
    fn take(&mut self, session: &Session, now: DateTime<Utc>) -> Result<Option<Holder>>;

    /// Starts our lease again from `now`, unless someone else has had it since.
    fn renew(&mut self, now: DateTime<Utc>) -> Result<bool>;

    fn is_ours(&mut self) -> Result<bool>;

    fn release(&mut self) -> Result<()>;
}

pub(super) struct Holder {
    pub name: String,
    /// How long a contender must watch to learn that the holder is gone, on top of its own patience.
    pub watch: Duration,
}

#[derive(Debug)]
pub(super) struct Lease<R> {
    state: Arc<Mutex<State<R>>>,
    /// Dropping it stops the renewals.
    _renewing: mpsc::Sender<()>,
}

#[derive(Debug)]
struct State<R> {
    register: R,
    clock: Arc<dyn Clock>,
    validity: Duration,
    /// When the last write that succeeded was sent. `None` once the lease is lost or given up.
    since: Option<DateTime<Utc>>,
}

impl<R: Register> Lease<R> {
    /// Without `in_background`, the lease is renewed only by checks, so that a simulation can be replayed.
    pub(super) fn acquire(
        session: &Session,
        mut register: R,
        validity: Duration,
        in_background: bool,
        interrupt: Interrupt,
    ) -> Result<Self> {
        let since = Some(wait(session, &mut register, interrupt)?);
        let clock = Arc::clone(session.table.clock());
        let (renewing, stopped) = mpsc::channel();
        let lease = Self {
            state: Arc::new(Mutex::new(State { register, clock, validity, since })),
            _renewing: renewing,
        };
        if in_background {
            let state = Arc::clone(&lease.state);
            let renew = move || {
                while stopped.recv_timeout(validity / 10) == Err(RecvTimeoutError::Timeout) {
                    if let Err(error) = state.lock().unwrap_or_else(PoisonError::into_inner).renew() {
                        tracing::warn!("the lock was not renewed: {error}");
                    }
                }
            };
            thread::Builder::new()
                .name("lease".to_owned())
                .spawn(renew)
                .inspect_err(|_| drop(lease.release()))?;
        }
        Ok(lease)
    }

    fn state(&self) -> MutexGuard<'_, State<R>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Gives the time from which the lease runs.
fn wait(session: &Session, register: &mut impl Register, interrupt: Interrupt) -> Result<DateTime<Utc>> {
    let (clock, mut patience) = (session.clock(), None);
    let started = clock.now();
    loop {
        let now = clock.now();
        // A write that reported an error may have landed.
        let taken = register.take(session, now).inspect_err(|_| drop(register.release()))?;
        let Some(holder) = taken else { return Ok(now) };
        interrupt()?;
        let limit = session.settings.lock_wait.saturating_add(holder.watch);
        // The pauses alone would leave out the time that the requests take.
        let is_over = age(clock, started) > limit.saturating_add(Duration::from_secs(1));
        if is_over || !patience.get_or_insert_with(|| Patience::new(clock, limit)).pause() {
            return Err(Error::conflict(format!("{register} is held by {}; try again", holder.name)));
        }
    }
}

impl<R: Register> State<R> {
    /// The other half allows for the write that follows a check, and for clocks that differ.
    fn has_half_left(&self) -> bool {
        self.since.is_some_and(|since| age(self.clock.as_ref(), since) < self.validity / 2)
    }

    fn renew(&mut self) -> Result<bool> {
        let now = self.clock.now();
        if self.since.is_some() {
            self.since = self.register.renew(now)?.then_some(now);
        }
        Ok(self.since.is_some())
    }
}

impl<R: Register> Held for Lease<R> {
    fn check(&self) -> Result<()> {
        let mut state = self.state();
        // Even after the lease has run out, a renewal that succeeds proves that nobody else has had the lock.
        let is_ours = if state.has_half_left() { state.register.is_ours()? } else { state.renew()? };
        if !is_ours {
            return Err(Error::conflict(format!("this run has lost {}", state.register)));
        }
        let late = || Error::conflict(format!("this run's lease of {} is running out", state.register));
        state.has_half_left().then_some(()).ok_or_else(late)
    }

    fn release(&self) -> Result<()> {
        let mut state = self.state();
        state.since.take().map_or(Ok(()), |_| state.register.release())
    }

    fn let_expire(&self) -> bool {
        self.state().since = None;
        true
    }
}
