//! The table's lock, taken as each of Java's providers takes it.

mod dynamodb;
mod file;
mod lease;
mod provider;
mod stored;
mod zookeeper;

use std::fmt::Debug;
use std::sync::atomic::{AtomicBool, Ordering};

use self::file::FileLock;
use self::lease::Lease;
pub(super) use self::provider::Provider;
use super::Session;
use crate::error::Result;

/// Ends a wait early by failing.
type Interrupt<'a> = &'a dyn Fn() -> Result<()>;

/// One provider's lock, once it has been taken.
trait Held: Debug + Send + Sync {
    fn check(&self) -> Result<()>;

    /// Frees the lock if it is still ours.
    fn release(&self) -> Result<()>;

    /// Leaves the lock to run out, if it is of a kind that does, and says whether it is.
    fn let_expire(&self) -> bool {
        false
    }
}

/// Releases the lock when dropped.
#[derive(Debug)]
pub(crate) struct Lock {
    held: Vec<Box<dyn Held>>,
    is_abandoned: AtomicBool,
}

impl Lock {
    /// `interrupt` may end the wait early.
    pub(super) fn acquire(session: &Session, interrupt: impl Fn() -> Result<()>) -> Result<Self> {
        let mut lock = Self { held: Vec::new(), is_abandoned: AtomicBool::new(false) };
        match &session.settings.lock {
            Provider::Files(files) => {
                for folder in &files.folders {
                    lock.held.push(Box::new(FileLock::acquire(session, folder, files.expiry, &interrupt)?));
                }
            }
            Provider::Stored { validity } => {
                lock.held.push(Box::new(stored::acquire(session, *validity, &interrupt)?))
            }
            Provider::ZooKeeper(node) => lock.held.push(Box::new(node.acquire(session, &interrupt)?)),
            Provider::DynamoDb(item) => lock.held.push(Box::new(item.acquire(session, &interrupt)?)),
        }
        Ok(lock)
    }

    /// Fails unless the provider says that the lock is still ours, and a lease has half its time left.
    pub(crate) fn check(&self) -> Result<()> {
        self.held.iter().try_for_each(|held| held.check())
    }

    /// Keeps others out for as long as the provider allows, because a write made under the lock may yet land.
    ///
    /// A lease then runs out. A lock file or a ZooKeeper node would stay for as long as the process, so it is released.
    /// Says which it is.
    pub(crate) fn abandon(&self) -> bool {
        let expires = self.held.iter().all(|held| held.let_expire());
        self.is_abandoned.store(expires, Ordering::Relaxed);
        expires
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        for held in self.held.iter().rev().filter(|_| !self.is_abandoned.load(Ordering::Relaxed)) {
            if let Err(error) = held.release() {
                tracing::warn!(
                    "the lock was not released, and others must wait until it is found stale: {error}"
                );
            }
        }
    }
}

/// Whether a lock file was left by a run that has provably ended. Other locks free themselves.
pub(super) fn is_abandoned(session: &Session) -> Result<bool> {
    let Provider::Files(files) = &session.settings.lock else { return Ok(false) };
    files.folders.iter().try_fold(false, |found, folder| Ok(found || file::is_abandoned(session, folder)?))
}

#[cfg(test)]
mod tests;
