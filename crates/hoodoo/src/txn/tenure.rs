//! One holding of the lock, as the fence before every write that is made under it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::lock::Lock;
use crate::ambient::{Clock, age};
use crate::error::Result;
use crate::storage::Fence;

/// For this long after the provider was asked, writes go ahead without asking it again. No lease is as short.
const TRUSTED: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct Tenure {
    lock: Lock,
    clock: Arc<dyn Clock>,
    asked: Mutex<DateTime<Utc>>,
    has_unclear_write: AtomicBool,
}

impl Tenure {
    /// `asked` is a moment before the lock was granted.
    pub(super) fn new(lock: Lock, clock: Arc<dyn Clock>, asked: DateTime<Utc>) -> Self {
        Self { lock, clock, asked: Mutex::new(asked), has_unclear_write: AtomicBool::new(false) }
    }

    /// Asks the provider whether the lock is still ours.
    pub(super) fn check(&self) -> Result<()> {
        let now = self.clock.now();
        self.lock.check()?;
        *self.asked.lock().unwrap_or_else(PoisonError::into_inner) = now;
        Ok(())
    }

    /// After a write that timed out, leaves a lease to run out, so that the write cannot land in the next holder's
    /// time. Says whether it did.
    pub(super) fn abandon_if_unclear(&self) -> bool {
        self.has_unclear_write.load(Ordering::Relaxed) && self.lock.abandon()
    }

    fn is_trusted(&self) -> bool {
        age(self.clock.as_ref(), *self.asked.lock().unwrap_or_else(PoisonError::into_inner)) < TRUSTED
    }
}

impl Fence for Tenure {
    fn admit(&self) -> Result<()> {
        // Twice, because the process may also have stood still between an answer and now.
        (0..2).try_for_each(|_| if self.is_trusted() { Ok(()) } else { self.check() })
    }

    fn failed(&self) {
        self.has_unclear_write.store(true, Ordering::Relaxed);
    }
}
