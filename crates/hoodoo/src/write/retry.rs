//! Writing again after losing a race, from the rows that the first attempt kept.

use std::time::Duration;

use crate::error::{Error, Result};
use crate::txn::{Session, Stance};

const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const LONGEST_BACKOFF: Duration = Duration::from_secs(2);

/// Why an attempt could not commit, when another might.
pub(super) struct Setback {
    pub error: Error,
    /// The clustering that should end first.
    pub awaited: Option<(String, Stance)>,
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self { error, awaited: None }
    }
}

/// What is left of a write's attempts.
pub(super) struct Retries {
    most: u64,
    pub used: u64,
    has_waited_in_vain: bool,
}

impl Retries {
    pub fn new(most: u64) -> Self {
        Self { most, used: 0, has_waited_in_vain: false }
    }

    pub fn are_left(&self) -> bool {
        self.used < self.most
    }

    /// Whether the write can afford to let a clustering that insists go first.
    pub fn can_defer(&self) -> bool {
        self.are_left() && !self.has_waited_in_vain
    }

    /// Waits until another attempt is worth making, or fails with the setback.
    pub fn prepare(&mut self, session: &Session, Setback { error, awaited }: Setback) -> Result<()> {
        if !self.are_left() {
            return Err(error);
        }
        if let Some((time, stance)) = awaited
            && !session.wait_for(&time)?
        {
            if stance == Stance::Holds {
                return Err(error);
            }
            self.has_waited_in_vain = true;
        }
        tracing::info!("writing again: {error}");
        // At random, so that writers that have collided do not collide again.
        let longest = LONGEST_BACKOFF.min(FIRST_BACKOFF * (1 << self.used.min(16)));
        let table = session.table();
        table.clock().sleep(longest * (table.ids().attempt() % 1000) / 1000);
        self.used += 1;
        session.check_interrupt()
    }
}
