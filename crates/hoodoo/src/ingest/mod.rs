//! Continuous ingestion: the write pipeline, run again and again on what a source has delivered.
//!
//! A feed puts records into a batch on disk. When the batch is old or large enough it is written, and its commit
//! holds the position after it. Nothing else is kept anywhere, so any machine can carry on after any crash.

mod batch;
mod folder;
mod kafka;
mod ledger;
mod messages;
mod pipe;
mod run;
mod source;
mod upstream;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::Serialize;

pub use self::source::Source;
use crate::error::Result;
use crate::input::InputSettings;
use crate::options::Options;
use crate::table::Table;
use crate::write;

/// Hears of each commit.
pub type OnCommit = Arc<dyn Fn(&write::Report) + Send + Sync>;

/// What a caller controls beside the [`Options`].
#[derive(Clone, Default)]
pub struct Request {
    /// How to read the records.
    pub input: InputSettings,
    /// Whether the records are Debezium's change events in JSON.
    pub debezium: bool,
    /// Where to start if the table holds no position: `earliest` or `latest`, or in a table also a time.
    pub from: Option<String>,
    /// The name under which a source table is asked to keep what has not been ingested.
    pub consumer: Option<String>,
    /// End once the source has nothing more, and do not wait for it.
    pub until_idle: bool,
    /// Set this from another thread to commit what has been read, and end.
    pub stop: Arc<AtomicBool>,
    /// Called after each commit.
    pub on_commit: Option<OnCommit>,
}

/// The totals of one run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Report {
    /// The commits made, those that only moved the position included.
    pub commits: u64,
    /// The time of the last of them.
    pub last_instant: Option<String>,
    /// Whether this run created the table.
    pub created: bool,
    /// The records that were accepted.
    pub rows: u64,
    /// Rows under keys that the table lacked, or written without a look-up.
    pub inserted: u64,
    /// Rows that replaced a stored row, or went to a log to do so.
    pub updated: u64,
    /// Rows deleted.
    pub deleted: u64,
    /// Messages that hold no row, such as tombstones.
    pub skipped: u64,
    /// Bad records that `write.ignore.failed` set aside.
    pub rejected: u64,
    /// Where they are.
    pub rejects_file: Option<PathBuf>,
    /// How often a service after a commit failed.
    pub failed_services: u64,
}

/// Writes what `source` delivers into the table at `location`, which is created if there is none. It returns when
/// the source ends or `request` says so, with all that was read committed.
///
/// ```no_run
/// use hoodoo::ingest::{Request, Source, ingest};
///
/// let options = hoodoo::Options::default().with("hoodie.datasource.write.recordkey.field", "id")?;
/// let source = Source::parse("kafka://127.0.0.1:9092/trips", &options)?;
/// let request = Request { until_idle: true, ..Request::default() };
/// println!("{} rows", ingest("/data/trips", source, &options, &request)?.rows);
/// # Ok::<(), hoodoo::Error>(())
/// ```
pub fn ingest(location: &str, source: Source, options: &Options, request: &Request) -> Result<Report> {
    run::run(location, write::existing(location, options)?, source, options, request)
}

/// The same for a table that is open.
pub fn ingest_into(table: &Table, source: Source, options: &Options, request: &Request) -> Result<Report> {
    run::run(&table.storage().uri(""), Some(table.clone()), source, options, request)
}
