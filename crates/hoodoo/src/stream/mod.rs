//! Following a table: its rows, and then every change, each exactly once.
//!
//! The monitor finds the commits that a position lacks. Each becomes splits, one for each file group it touched,
//! which readers work on side by side. The emitter hands their batches over in order and moves the position.
//! Splits and the order of their rows depend on the table and the position alone, so a restart is exact.

mod checkpoint;
mod consumers;
mod difference;
mod emitter;
mod feed;
mod files;
mod gap;
mod monitor;
mod plan;
mod position;
mod readers;
mod recovery;
mod shape;
mod snapshot;
mod split;
mod start;

use std::path::PathBuf;
use std::time::Duration;

use arrow::array::RecordBatch;

pub use self::checkpoint::{Checkpoint, Output};
pub(crate) use self::consumers::slowest_consumer;
pub use self::consumers::{Consumer, consumers, remove_consumer};
pub use self::emitter::Stream;
use self::gap::Gaps;
pub use self::position::Position;
pub use self::start::Start;
use crate::error::{Error, Result};
use crate::memory::working_bytes;
use crate::options::{Options, keys};
use crate::read::Query;
use crate::slice::batch_bytes;
use crate::table::Table;
use crate::timeline::Span;

/// The last column of a stream of changes: `insert`, `update` or `delete`.
pub const CHANGE_COLUMN: &str = "_change";

const LOCAL_CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// Each listing of an object store is paid for.
const REMOTE_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// With less, a thread would spend more on spilling than it gains.
const LEAST_THREAD_BYTES: u64 = 32 << 20;
/// More would only let a slow consumer fill the memory.
const MOST_BATCHES_AHEAD: u64 = 16;

/// What to stream.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The columns, the filter and the limit.
    pub query: Query,
    /// Where to begin if no position is saved.
    pub from: Start,
    /// Ends with the last commit that completed by this time, which is read as [`Span::resolve`] reads it.
    pub to: Option<String>,
    /// Ends once the table has nothing new.
    pub until_idle: bool,
    /// Delivers deleted rows too, and adds [`CHANGE_COLUMN`].
    pub changes: bool,
}

/// What a poll gives.
#[derive(Clone, Debug)]
pub enum Event {
    /// Rows of one commit, or of the snapshot. Never none.
    Rows(RecordBatch),
    /// More is on its way.
    Waiting,
    /// All that the table had at the last check has been delivered.
    Idle,
    /// The stream has reached its end or its limit.
    End,
}

struct Settings {
    query: Query,
    to: Option<String>,
    until_idle: bool,
    changes: bool,
    skips_overwrites: bool,
    gaps: Gaps,
    check_interval: Duration,
    commits_limit: usize,
    splits_limit: usize,
    spill_dir: Option<PathBuf>,
    threads: usize,
    /// What one thread reads in.
    reader_bytes: u64,
    /// How many splits are handed out at a time, and how many batches of each may wait.
    splits_ahead: usize,
    batches_ahead: usize,
}

impl Settings {
    /// As in a read, a quarter of the memory for work is left to the caller.
    fn resolve(table: &Table, request: &Request, options: &Options) -> Result<Self> {
        let Query { read_optimized, as_of, from, to, .. } = &request.query;
        if *read_optimized || [as_of, from, to].iter().any(|time| time.is_some()) {
            return Err(Error::usage("a stream's query chooses only the columns, the filter and the limit"));
        }
        let memory = working_bytes(options.memory_cap())? / 4 * 3;
        let threads = options.threads().min((memory / LEAST_THREAD_BYTES) as usize).max(1);
        let share = memory / threads as u64;
        let (reader_bytes, waiting_bytes) = (share / 4 * 3, share / 4);
        let limit = |key| options.given(key).filter(|&limit| limit > 0).unwrap_or(usize::MAX);
        Ok(Self {
            query: request.query.clone(),
            to: request.to.as_deref().map(|text| end(table, text)).transpose()?,
            until_idle: request.until_idle,
            changes: request.changes,
            skips_overwrites: options.get(&keys::SKIP_OVERWRITES),
            gaps: Gaps::new(options),
            check_interval: (options.given(&keys::CHECK_INTERVAL)).unwrap_or(if table.storage().is_cloud() {
                REMOTE_CHECK_INTERVAL
            } else {
                LOCAL_CHECK_INTERVAL
            }),
            commits_limit: limit(&keys::COMMITS_LIMIT),
            splits_limit: limit(&keys::SPLITS_LIMIT),
            spill_dir: options.given(&keys::SPILL_DIR).map(PathBuf::from),
            threads,
            reader_bytes,
            splits_ahead: 2 * threads,
            batches_ahead: (waiting_bytes / 2 / batch_bytes(reader_bytes) as u64).clamp(1, MOST_BATCHES_AHEAD)
                as usize,
        })
    }
}

/// `latest` is the newest commit there is now.
fn end(table: &Table, text: &str) -> Result<String> {
    let timeline = table.timeline()?;
    let newest =
        || timeline.completed_writes().map(|write| Span::place(write)).max().unwrap_or("0").to_owned();
    Ok(Span::resolve(table, &timeline, None, Some(text))?.to.unwrap_or_else(newest))
}
