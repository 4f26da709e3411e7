//! Keeping tables in shape unattended.
//!
//! Each round asks every table's services what they would do, and then runs those jobs one at a time, best first.
//! One at a time is what makes the memory cap and the pace hold for all tables together.

mod jobs;
mod list;
mod metrics;
mod pace;
mod report;
mod rounds;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};

pub use self::list::List;
pub use self::report::{Monitor, Report, ServiceTotals, TableReport, Trouble};
use crate::error::Result;
use crate::options::Options;

/// What is done to a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Service {
    /// Compaction, of pending plans too.
    Compact,
    /// Clustering, of pending plans too.
    Cluster,
    /// Cleaning.
    Clean,
    /// Archival.
    Archive,
}

impl Service {
    /// Every service.
    pub const ALL: [Self; 4] = [Self::Compact, Self::Cluster, Self::Clean, Self::Archive];
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One table to maintain.
#[derive(Clone, Debug)]
pub struct Charge {
    /// Its path or URL. It need not exist yet.
    pub location: String,
    /// The options of its services. The memory cap and the threads are those of the whole run.
    pub options: Options,
}

/// What a caller controls beside the [`Options`].
#[derive(Clone, Default)]
pub struct Request {
    /// End after one round.
    pub once: bool,
    /// Set this from another thread to roll back the running job, and end.
    pub stop: Arc<AtomicBool>,
    /// Shows the run to other threads as it goes.
    pub monitor: Monitor,
}

/// Maintains `tables` until `request` says to end. What goes wrong with a table is in the report; only wrong
/// options are an error.
///
/// ```no_run
/// use hoodoo::maintain::{Charge, Request, maintain};
///
/// let options = hoodoo::Options::default();
/// let tables = vec![Charge { location: "/data/trips".to_owned(), options: options.clone() }];
/// maintain(tables, &options, &Request { once: true, ..Request::default() })?.check()?;
/// # Ok::<(), hoodoo::Error>(())
/// ```
pub fn maintain(tables: Vec<Charge>, options: &Options, request: &Request) -> Result<Report> {
    rounds::Rounds::new(tables, options, request)?.run();
    Ok(request.monitor.report())
}
