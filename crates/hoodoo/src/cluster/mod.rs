//! Clustering: rewriting small or unordered file slices into fewer, better files.
//!
//! Data flows one way: a snapshot of the table gives a plan, the plan gives tasks, each task gives an event,
//! and one committer turns the events into a replace commit.

mod attempt;
mod committer;
mod execute;
mod partitions;
mod pending;
mod plan;
mod planner;
pub(crate) mod remote;
mod report;
mod resize;
mod run;
mod settings;
mod snapshot;
mod strategy;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub use self::report::{Clustering, GroupSummary, LeftOut, Reason, Report, Status, Totals};
use self::run::Run;
use crate::clean;
use crate::engine::Engine;
use crate::error::Result;
use crate::options::{Options, keys};
pub use crate::sort::{Layout, Order, SortColumn};
use crate::table::Table;
pub use crate::txn::{Mode, Plans, Progress};

/// What one run is asked to do. Sizes, sort columns and the like are [`Options`].
#[derive(Clone, Default)]
pub struct Request {
    /// Which steps to take.
    pub mode: Mode,
    /// Which pending plans to take them on.
    pub plans: Plans,
    /// Take an inflight plan with no sign of life for dead once it is this old.
    pub take_over_after: Option<Duration>,
    /// Report what would be done, and write nothing.
    pub dry_run: bool,
    /// Read the output back and compare it with the input before committing.
    pub verify: bool,
    /// Where the files are rewritten, if not in this process.
    pub engine: Option<Arc<dyn Engine>>,
    /// Where to report progress.
    pub progress: Option<Arc<dyn Progress>>,
    /// Set this from another thread to make the run roll back and fail.
    pub interrupted: Arc<AtomicBool>,
}

/// Clusters `table`. Having nothing to do is a success.
///
/// ```
/// use hoodoo::cluster::{Request, cluster};
/// # use hoodoo_testkit::{TestTable, columns, file_id, json};
/// # let mut built = TestTable::cow(9, &columns("id long, city string"));
/// # built.commit().base("a", &file_id(1), json!([[1, "Oslo"]])).complete();
/// # built.commit().base("a", &file_id(2), json!([[2, "Lima"]])).complete();
/// # let table = built.open();
///
/// let options = hoodoo::Options::default().with("clustering.plan.strategy.sort.columns", "city,id")?;
/// let report = cluster(&table, &options, &Request::default())?;
/// assert_eq!((report.before.files, report.after.files), (2, 1));
///
/// let again = cluster(&table, &options, &Request::default())?;
/// assert!(again.clusterings.is_empty());
/// # Ok::<(), hoodoo::Error>(())
/// ```
pub fn cluster(table: &Table, options: &Options, request: &Request) -> Result<Report> {
    let run = Run::new(table, options, request)?;
    let cleaning =
        (!options.get(&keys::CLEAN_ASYNC)).then(|| clean::Settings::resolve(options)).transpose()?;
    options.thread_pool()?.install(|| {
        let mut report = run.carry_out()?;
        if !request.dry_run {
            note_layout(table, options, &report);
        }
        let has_committed =
            report.clusterings.iter().any(|clustering| clustering.status == Status::Committed);
        if let Some(settings) = cleaning.filter(|settings| settings.automatic && has_committed) {
            let cleaned = clean::run_once(&run.session, &settings);
            (report.clean_error, report.clean) = (cleaned.as_ref().err().cloned(), cleaned.ok());
        }
        Ok(report)
    })
}

/// The commits stand whether or not this works.
fn note_layout(table: &Table, options: &Options, report: &Report) {
    let committed = report.clusterings.iter().filter(|clustering| clustering.status == Status::Committed);
    let noted = match committed.filter_map(|clustering| clustering.order.as_ref()).next_back() {
        _ if !options.get(&keys::KEEP_LAYOUT) => Order::forget(table.storage()),
        Some(order) => order.remember(table.storage()),
        None => Ok(()),
    };
    if let Err(error) = noted {
        tracing::warn!("the next run will not know the table's layout: {error}");
    }
}
