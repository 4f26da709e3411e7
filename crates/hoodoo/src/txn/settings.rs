//! How a run shares a table with other writers.

use std::time::Duration;

use super::lock::Provider;
use crate::error::{Error, Result};
use crate::options::{Options, keys};
use crate::table::Table;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// Whether the user says that every other writer takes this lock and checks for conflicts.
    pub(super) shared_lock: bool,
    pub(super) lock: Provider,
    pub(super) lock_wait: Duration,
    pub(super) busy_wait: Duration,
    pub(super) clock_skew: Duration,
    pub(super) heartbeat_interval: Duration,
    pub(super) heartbeat_timeout: Duration,
    /// Whether the user says that a write without a fresh heartbeat is dead, whoever began it.
    pub(super) lazy_rollback: bool,
    pub(super) memory_cap: u64,
}

impl Settings {
    pub(crate) fn resolve(table: &Table, options: &Options) -> Result<Self> {
        let (lock, shared_lock) = (Provider::resolve(table, options)?, Provider::is_shared(options));
        let heartbeat_interval = options.get(&keys::HEARTBEAT_INTERVAL);
        let misses = options.get(&keys::HEARTBEAT_MISSES);
        if heartbeat_interval.is_zero() || misses < 2 {
            return Err(Error::usage(
                "the heartbeat needs an interval above 0 and at least 2 tolerable misses",
            ));
        }
        Ok(Self {
            shared_lock,
            lock,
            lock_wait: options.get(&keys::LOCK_WAIT),
            busy_wait: options.get(&keys::BUSY_WAIT),
            clock_skew: if shared_lock { options.get(&keys::CLOCK_SKEW) } else { Duration::ZERO },
            lazy_rollback: shared_lock && options.get(&keys::FAILED_WRITES) == "LAZY",
            memory_cap: options.memory_cap(),
            heartbeat_interval,
            heartbeat_timeout: heartbeat_interval.saturating_mul(misses.try_into().unwrap_or(u32::MAX)),
        })
    }
}
