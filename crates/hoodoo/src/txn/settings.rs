//! How a run shares a table with other writers.

use std::time::Duration;

use hoodoo_format::config::META_DIR;

use crate::error::{Context, Error, Result};
use crate::options::{Options, keys};
use crate::storage::Storage;
use crate::table::Table;

/// The provider that Java writers must name to share Hoodoo's lock.
pub(super) const SHARED_PROVIDER: &str =
    "org.apache.hudi.client.transaction.lock.FileSystemBasedLockProvider";

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// Whether the user says that every other writer takes this lock and checks for conflicts.
    pub(super) shared_lock: bool,
    pub(super) lock_folder: Storage,
    pub(super) lock_expiry: Option<Duration>,
    pub(super) lock_wait: Duration,
    pub(super) busy_wait: Duration,
    pub(super) clock_skew: Duration,
    pub(super) heartbeat_interval: Duration,
    pub(super) heartbeat_timeout: Duration,
}

impl Settings {
    pub(crate) fn resolve(table: &Table, options: &Options) -> Result<Self> {
        let provider = options.get(&keys::LOCK_PROVIDER);
        let shared_lock = match provider.rsplit('.').next() {
            Some("FileSystemBasedLockProvider") => true,
            Some("" | "InProcessLockProvider" | "NoopLockProvider") => false,
            _ => {
                let message =
                    format!("Hoodoo cannot take the lock of {provider}; it shares {SHARED_PROVIDER}");
                return Err(Error::unsupported(message));
            }
        };
        let lock_folder = match options.given(&keys::LOCK_DIR) {
            Some(folder) => Storage::open(&folder).context(|| keys::LOCK_DIR.name())?,
            None => table.storage().child(META_DIR),
        };
        let heartbeat_interval = options.get(&keys::HEARTBEAT_INTERVAL);
        let misses = options.get(&keys::HEARTBEAT_MISSES);
        if heartbeat_interval.is_zero() || misses < 2 {
            return Err(Error::usage(
                "the heartbeat needs an interval above 0 and at least 2 tolerable misses",
            ));
        }
        Ok(Self {
            shared_lock,
            lock_folder,
            lock_expiry: Some(options.get(&keys::LOCK_EXPIRY)).filter(|expiry| !expiry.is_zero()),
            lock_wait: options.get(&keys::LOCK_WAIT),
            busy_wait: options.get(&keys::BUSY_WAIT),
            clock_skew: if shared_lock { options.get(&keys::CLOCK_SKEW) } else { Duration::ZERO },
            heartbeat_interval,
            heartbeat_timeout: heartbeat_interval.saturating_mul(misses.try_into().unwrap_or(u32::MAX)),
        })
    }
}
