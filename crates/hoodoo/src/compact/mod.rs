//! Compaction: merging the logs of file groups into new base files.

mod execute;
mod plan;
pub(crate) mod remote;
mod run;
mod trigger;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::Serialize;

use self::run::Run;
use crate::engine::Engine;
use crate::error::Result;
use crate::options::Options;
use crate::table::Table;
pub use crate::txn::{Mode, Plans, Progress};
use crate::view::FileSlice;

/// When a run makes a new plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum When {
    /// Whenever a file group has logs.
    #[default]
    Now,
    /// Only once `compaction.trigger.strategy` says so, as a writer does after each commit.
    Due,
}

/// What one run is asked to do.
#[derive(Clone, Default)]
pub struct Request {
    /// Which steps to take.
    pub mode: Mode,
    /// Which pending plans to take them on.
    pub plans: Plans,
    /// When to make a new plan.
    pub when: When,
    /// Report what would be done, and write nothing.
    pub dry_run: bool,
    /// Where the files are rewritten, if not in this process.
    pub engine: Option<Arc<dyn Engine>>,
    /// Where to report progress.
    pub progress: Option<Arc<dyn Progress>>,
    /// Set this from another thread to make the run roll back and fail.
    pub interrupted: Arc<AtomicBool>,
}

/// The result of one run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Report {
    /// Every plan that the run dealt with, in order.
    pub compactions: Vec<Compaction>,
    /// Why no new plan was made, if one was asked for.
    pub not_scheduled: Option<String>,
}

/// One plan, and what became of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Compaction {
    /// Its time on the timeline; `None` for the new plan of a dry run.
    pub instant: Option<String>,
    /// What became of it.
    pub status: Status,
    /// The file groups that it compacts.
    pub file_groups: u64,
    /// Their logs.
    pub logs: u64,
    /// The length of their base files and logs.
    pub bytes_before: u64,
    /// The length of the new base files, once committed.
    pub bytes_after: u64,
    /// The rows in those.
    pub rows: u64,
}

impl Compaction {
    fn of(instant: Option<&str>, status: Status, slices: &[FileSlice]) -> Self {
        Self {
            instant: instant.map(str::to_owned),
            status,
            file_groups: slices.len() as u64,
            logs: slices.iter().map(|slice| slice.logs.len() as u64).sum(),
            bytes_before: slices.iter().map(FileSlice::bytes).sum(),
            bytes_after: 0,
            rows: 0,
        }
    }
}

/// What became of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// A dry run would schedule or execute it.
    Planned,
    /// It is on the timeline, waiting to be executed.
    Scheduled,
    /// Its base files are live.
    Committed,
    /// It was taken off the timeline, or would be in a dry run.
    Cancelled,
}

/// Compacts `table`. Having nothing to do is a success.
///
/// ```
/// use hoodoo::compact::{Request, compact};
/// # use hoodoo_testkit::{TestTable, columns, json};
/// # let mut built = TestTable::mor(9, &columns("id long, name string"));
/// # built.commit().base("a", "f", json!([[1, "old"]])).complete();
/// # built.commit().log("a", "f", json!([[1, "new"], [2, "more"]])).complete();
/// # let table = built.open();
///
/// let report = compact(&table, &hoodoo::Options::default(), &Request::default())?;
/// assert_eq!((report.compactions[0].logs, report.compactions[0].rows), (1, 2));
/// # Ok::<(), hoodoo::Error>(())
/// ```
pub fn compact(table: &Table, options: &Options, request: &Request) -> Result<Report> {
    let run = Run::new(table, options, request)?;
    options.thread_pool()?.install(|| run.carry_out())
}
