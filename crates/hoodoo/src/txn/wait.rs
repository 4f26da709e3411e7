//! Polling with a deadline, and renewing in the background.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::ambient::Clock;
use crate::error::Result;

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Pauses that grow, until they add up to a limit.
pub(super) struct Patience<'a> {
    clock: &'a dyn Clock,
    left: Duration,
    pause: Duration,
}

impl<'a> Patience<'a> {
    pub(super) fn new(clock: &'a dyn Clock, limit: Duration) -> Self {
        Self { clock, left: limit, pause: FIRST_PAUSE }
    }

    pub(super) fn is_fresh(&self) -> bool {
        self.pause == FIRST_PAUSE && !self.left.is_zero()
    }

    /// Sleeps, or says that the time is up.
    pub(super) fn pause(&mut self) -> bool {
        let pause = self.pause.min(self.left);
        self.clock.sleep(pause);
        self.left -= pause;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        !pause.is_zero()
    }
}

/// Renews something on a thread of its own until it is dropped.
#[derive(Debug)]
pub(crate) struct Repeater(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Repeater {
    pub(crate) fn start(
        name: &'static str,
        interval: Duration,
        renew: impl Fn() -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name(name.to_owned()).spawn(move || {
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = renew() {
                    tracing::warn!("the {name} was not renewed: {error}");
                }
            }
        })?;
        Ok(Self(Some((stop, thread))))
    }
}

impl Drop for Repeater {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
