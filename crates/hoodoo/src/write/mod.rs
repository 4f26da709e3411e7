//! Writing rows into a table, one commit for each call.
//!
//! Options and the table resolve to a [`Pipeline`]. Rows then flow from the input, through the stage that gives
//! them keys and partitions, either straight into new base files or through the index into their file groups.
//! One commit publishes the files, and the table services follow it.

mod append;
mod attempt;
mod buffers;
mod change;
mod client;
mod commit;
mod definition;
mod files;
mod job;
mod label;
mod location;
mod pipeline;
pub(crate) mod remote;
mod report;
mod retry;
mod rooms;
mod run;
mod services;
mod stages;
mod upsert;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::JoinHandle;

use self::location::Location;
pub use self::pipeline::{Operation, Pipeline, Route, Service, Services, Tasks, Timing};
pub use self::report::{Report, ServiceReport};
pub(crate) use self::services::writes_since_clustering;
use crate::engine::Engine;
use crate::error::Result;
use crate::input::Input;
use crate::options::Options;
use crate::table::Table;
use crate::timeline::Timeline;

/// What a caller controls beside the [`Options`].
#[derive(Clone, Default)]
pub struct Request {
    /// Called with the count of rows as each batch enters the pipeline.
    pub progress: Option<Arc<dyn Fn(u64) + Send + Sync>>,
    /// Where a bulk insert's rows are written, if not in this process. The input then gives only their schema.
    pub engine: Option<Arc<dyn Engine>>,
    /// Set this from another thread to make the write roll back and fail.
    pub interrupted: Arc<AtomicBool>,
    /// How far the input's source has been read. With one, the write commits even if it has no rows.
    pub bookmark: Option<Arc<dyn Bookmark>>,
}

/// A position in a source, which is stored if and only if the rows before it are.
pub trait Bookmark: Send + Sync {
    /// What to add to the commit's extra metadata.
    fn entries(&self, table: &Table) -> BTreeMap<String, String>;

    /// Called under the lock, last just before the commit. An error undoes the write.
    fn check(&self, table: &Table, timeline: &Timeline) -> Result<()>;
}

/// Writes `input` into the table at `location`, which is created if there is none, and waits for the services.
///
/// Only `delete_partition` can do without input, if an option names the partitions.
///
/// ```no_run
/// use hoodoo::input::{Input, InputSettings};
/// use hoodoo::write::{Request, write};
///
/// let options = hoodoo::Options::default().with("hoodie.datasource.write.recordkey.field", "id")?;
/// let input = Input::files(vec!["trips.csv".into()], InputSettings::default());
/// let report = write("/data/trips", input, &options, &Request::default())?;
/// println!("{} new rows, {} updated", report.inserted, report.updated);
/// # Ok::<(), hoodoo::Error>(())
/// ```
pub fn write(
    location: &str,
    input: impl Into<Option<Input>>,
    options: &Options,
    request: &Request,
) -> Result<Report> {
    run::run(Location::find(location, options)?, input.into(), options, request).map(Committed::finish)
}

/// Writes `input` into an open table, and returns while the asynchronous services still run.
pub fn commit(
    table: &Table,
    input: impl Into<Option<Input>>,
    options: &Options,
    request: &Request,
) -> Result<Committed> {
    run::run(Location::Table(table.reopen()?), input.into(), options, request)
}

/// The pipeline that a write to `location` would use. It reads no input and writes nothing.
pub fn explain(location: &str, options: &Options) -> Result<Pipeline> {
    run::Resolved::new(&Location::find(location, options)?, options).map(|resolved| resolved.pipeline)
}

/// The same, through `table` if that is open already.
pub(crate) fn pipeline_for(location: &str, table: Option<&Table>, options: &Options) -> Result<Pipeline> {
    match table {
        Some(table) => Ok(run::Resolved::new(&Location::Table(table.clone()), options)?.pipeline),
        None => explain(location, options),
    }
}

/// The table at `location`, unless a write would have to create it.
pub(crate) fn existing(location: &str, options: &Options) -> Result<Option<Table>> {
    Ok(match Location::find(location, options)? {
        Location::Table(table) => Some(table),
        Location::Vacant(_) => None,
    })
}

/// A write that readers already see. Dropping it leaves its services running.
#[must_use = "call finish before the process ends, or the next run must recover the services"]
pub struct Committed {
    report: Report,
    background: Option<JoinHandle<Vec<ServiceReport>>>,
}

impl Committed {
    /// The write, and its synchronous services.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Whether [`Self::finish`] would return at once.
    pub fn is_finished(&self) -> bool {
        self.background.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Waits for the asynchronous services, and adds them to the report.
    pub fn finish(mut self) -> Report {
        let joined = self
            .background
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        self.report.services.extend(joined.into_iter().flatten());
        self.report
    }
}
