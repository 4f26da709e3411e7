//! What a run has done so far, and what is wrong.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use serde::Serialize;

use super::Service;
use crate::error::{Context, Error, ErrorKind, Result};

/// The totals of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Report {
    /// The rounds that have ended.
    pub rounds: u64,
    /// In the order in which they were given.
    pub tables: Vec<TableReport>,
}

/// One table's part of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct TableReport {
    /// Its location, as it was given.
    pub table: String,
    /// The services that it gets.
    pub services: BTreeMap<Service, ServiceTotals>,
    /// What failed when it was last tried.
    pub troubles: Vec<Trouble>,
    /// The bytes that the last round would have rewritten but for the budget.
    pub deferred_bytes: u64,
    /// The instants that were pending when the last round began.
    pub pending_instants: u64,
    /// When a round last left it without trouble, in seconds since 1970.
    pub last_success: Option<i64>,
}

/// What one service has done to one table.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ServiceTotals {
    /// The jobs that changed the table.
    pub runs: u64,
    /// The jobs that met another writer.
    pub conflicts: u64,
    /// The jobs that failed otherwise.
    pub failures: u64,
    /// The length of the files that were rewritten.
    pub bytes_read: u64,
    /// The length of those that replaced them.
    pub bytes_written: u64,
    /// The length of the files that were deleted.
    pub bytes_freed: u64,
    /// The time that its jobs took.
    pub seconds: f64,
}

/// A failure that has not been followed by a success.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Trouble {
    /// `None` if the table could not even be opened.
    pub service: Option<Service>,
    /// The last error.
    pub error: Error,
    /// How often in a row it has failed.
    pub attempts: u32,
}

impl TableReport {
    /// Whether anything is wrong that is not just another writer in the way.
    pub fn is_failing(&self) -> bool {
        self.troubles.iter().any(|trouble| trouble.error.kind() != ErrorKind::Conflict)
    }
}

impl Report {
    /// Fails if any table has trouble, and with a conflict only if there is nothing worse.
    pub fn check(&self) -> Result<()> {
        let all =
            self.tables.iter().flat_map(|table| table.troubles.iter().map(move |it| (table, &it.error)));
        let Some((table, error)) = all.min_by_key(|(_, error)| error.kind() == ErrorKind::Conflict) else {
            return Ok(());
        };
        let troubled = self.tables.iter().filter(|table| !table.troubles.is_empty()).count();
        Err(error.clone())
            .context(|| format!("{troubled} of {} tables had trouble; {}", self.tables.len(), table.table))
    }
}

/// A window on a run. Clones show the same one.
#[derive(Clone, Debug, Default)]
pub struct Monitor(Arc<Mutex<Report>>);

impl Monitor {
    /// The run as it stands.
    pub fn report(&self) -> Report {
        self.update(|report| report.clone())
    }

    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Report) -> T) -> T {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
