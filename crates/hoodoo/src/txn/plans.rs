//! What the services that work by plans have in common: their modes, and which plans a run may take.

use std::time::Duration;

use hoodoo_format::instant::State;

use super::{Runner, Session};
use crate::ambient::age;
use crate::error::{Error, Result};
use crate::timeline::{Entry, Timeline};

/// Which steps a run takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Put a plan on the timeline, for any engine to execute.
    Schedule,
    /// Execute plans that are on the timeline.
    Execute,
    /// Execute plans that are on the timeline, then make one more and execute it.
    #[default]
    ScheduleAndExecute,
    /// Roll back plans and take them off the timeline.
    Cancel,
}

impl Mode {
    /// Refuses `plans` that make no sense in this mode.
    pub(crate) fn check(self, plans: &Plans) -> Result<()> {
        if self == Self::Schedule && *plans != Plans::All {
            return Err(Error::usage(
                "a new plan gets its time from the clock; it cannot be given an instant",
            ));
        }
        Ok(())
    }
}

/// Which pending plans a run executes or cancels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Plans {
    /// All that nobody else is running.
    #[default]
    All,
    /// The oldest of those.
    Oldest,
    /// The oldest of those, or else a new one, but never a second.
    Next,
    /// The newest of those.
    Newest,
    /// The one at this time, even if it is inflight with no sign of whether its runner lives.
    At(String),
}

impl Plans {
    /// Whether a run that has dealt with `taken` plans may make another.
    pub(crate) fn allow_new(&self, taken: usize) -> bool {
        match self {
            Self::At(_) => false,
            Self::Next => taken == 0,
            Self::All | Self::Oldest | Self::Newest => true,
        }
    }
}

/// Hears how far a rewrite has come, from any thread.
pub trait Progress: Send + Sync {
    /// A plan with `bytes` of input begins.
    fn start(&self, bytes: u64);
    /// About `bytes` more are done.
    fn advance(&self, bytes: u64);
    /// The plan is committed or rolled back.
    fn finish(&self);
}

/// The pending plans that a request picks.
#[derive(Default)]
pub(crate) struct Picked {
    /// The times of those that this run may take, oldest first.
    pub free: Vec<String>,
    /// Why it may not take one of the others.
    pub held: Option<Error>,
}

/// A run's claim on pending plans.
#[derive(Clone, Copy)]
pub(crate) struct Claimant<'a> {
    pub session: &'a Session,
    pub mode: Mode,
    pub plans: &'a Plans,
    /// An inflight plan with no sign of life is taken for dead once it is this old.
    pub take_over_after: Option<Duration>,
}

impl Claimant<'_> {
    /// Picks among the instants for which `is_plan` holds. `service` names them in errors.
    pub fn pick(
        &self,
        timeline: &Timeline,
        service: &str,
        is_plan: impl Fn(&Entry) -> Result<bool>,
    ) -> Result<Picked> {
        let mut picked = Picked::default();
        let is_wanted = |entry: &&Entry| !matches!(self.plans, Plans::At(time) if *time != entry.time);
        for entry in timeline.pending().filter(is_wanted) {
            if is_plan(entry)? {
                match self.holder(entry)? {
                    Some(held) => picked.held = Some(held),
                    None => picked.free.push(entry.time.clone()),
                }
            }
        }
        match self.plans {
            Plans::All => {}
            Plans::Oldest | Plans::Next => picked.free.truncate(1),
            Plans::Newest => picked.free = picked.free.pop().into_iter().collect(),
            Plans::At(time) if picked.free.is_empty() && picked.held.is_none() => {
                let done = timeline.find(time).filter(|_| self.mode != Mode::Cancel);
                if done.map(is_plan).transpose()? != Some(true) {
                    return Err(Error::usage(format!("no {service} plan is pending at {time}")));
                }
            }
            Plans::At(_) => {}
        }
        Ok(picked)
    }

    /// Why `entry` is not this run's to take.
    pub fn holder(&self, entry: &Entry) -> Result<Option<Error>> {
        if entry.state == State::Requested {
            return Ok(None);
        }
        let age = age(self.session.clock(), entry.modified);
        let is_given_up =
            matches!(self.plans, Plans::At(_)) || self.take_over_after.is_some_and(|most| age > most);
        let runner = match self.session.runner(entry)? {
            Runner::Dead => return Ok(None),
            Runner::Unknown if is_given_up => return Ok(None),
            Runner::Unknown => "another job; if that job is gone, name the plan with --instant".to_owned(),
            Runner::Java => "a Java job with a fresh heartbeat".to_owned(),
            Runner::Hoodoo(process) => process,
        };
        Ok(Some(Error::conflict(format!("the plan {} is being executed by {runner}", entry.time))))
    }
}
