//! Time and chance, passed in so that a test can replay them.

use std::fmt::Debug;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use chrono::{DateTime, Utc};
use uuid::Uuid;

/// The source of the time of day.
pub trait Clock: Debug + Send + Sync {
    /// The present moment.
    fn now(&self) -> DateTime<Utc>;
    /// Returns once `duration` has passed on this clock.
    fn sleep(&self, duration: Duration);
}

/// How long ago `moment` was; zero if it is still to come.
pub(crate) fn age(clock: &dyn Clock, moment: DateTime<Utc>) -> Duration {
    (clock.now() - moment).to_std().unwrap_or_default()
}

/// Sleeps for `duration` or until `stop` is set, and says whether to carry on.
pub(crate) fn rest(clock: &dyn Clock, mut duration: Duration, stop: &AtomicBool) -> bool {
    while !duration.is_zero() && !stop.load(Ordering::Relaxed) {
        let step = duration.min(Duration::from_millis(50));
        clock.sleep(step);
        duration -= step;
    }
    !stop.load(Ordering::Relaxed)
}

/// The source of file ids and owner tokens.
pub trait Ids: Debug + Send + Sync {
    /// An id that was never given out before.
    fn uuid(&self) -> Uuid;

    /// A number for write tokens, which Java reads as signed 32-bit integers.
    fn attempt(&self) -> u32 {
        self.uuid().as_u128() as u32 >> 1
    }

    /// A machine that runs are to pass for being on, where no other run can see whether they live.
    fn host(&self) -> Option<String> {
        None
    }
}

/// The machine's own clock and random numbers.
#[derive(Debug)]
pub(crate) struct System;

impl Clock for System {
    fn now(&self) -> DateTime<Utc> {
        Utc::now()
    }

    fn sleep(&self, duration: Duration) {
        std::thread::sleep(duration);
    }
}

impl Ids for System {
    fn uuid(&self) -> Uuid {
        Uuid::new_v4()
    }
}
