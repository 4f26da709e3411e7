//! Running a plan's tasks in other processes.
//!
//! Readers of a Hudi table go by file names, so a file that a straggler put into a partition after the commit
//! would be live. Tasks therefore write into a staging folder only. The driver takes one event for each task,
//! moves that attempt's files into place, and commits as it does after local work.

mod assignment;
mod dispatch;
mod job;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use self::assignment::{Assignment, Underway};
pub(crate) use self::dispatch::{Dispatch, Done};
pub use self::job::{Job, Step};
use crate::error::{Error, Result};
use crate::options::Portable;
use crate::schema::TableSchema;
use crate::txn::Stage;

/// Tasks and events are read only by the release that wrote them.
const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// Runs tasks, by calling [`worker::execute`](crate::worker::execute) wherever it likes.
pub trait Engine: Send + Sync {
    /// How many tasks it runs at once. A large sorted group is cut into key ranges to fill these.
    fn slots(&self) -> usize;

    /// Returns at least one event for each task, in any order. Repeats and strangers are ignored.
    /// An error has the plan rolled back.
    fn run(&self, tasks: Vec<Task>) -> Result<Vec<Event>>;
}

/// A part of a plan, which any process that reaches the table can execute, any number of times.
///
/// It names the table and the files to read. It holds no credentials.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub(crate) table: String,
    pub(crate) stage: Stage,
    pub(crate) number: usize,
    pub(crate) verb: Verb,
    /// A hash of the table's schema as the driver saw it.
    pub(crate) schema: u64,
    pub(crate) options: Portable,
    /// The verb's own description of the work, as JSON.
    pub(crate) work: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verb {
    Cluster,
    Compact,
    BulkInsert,
}

/// What one attempt at a task has written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub(crate) stage: Stage,
    pub(crate) number: usize,
    /// Which part of a bulk insert's input it wrote.
    pub(crate) part: u32,
    /// Names the folder that holds its files.
    pub(crate) attempt: String,
    pub(crate) done: Done,
}

impl Task {
    /// The time of the instant that it works for.
    pub fn instant(&self) -> &str {
        &self.stage.instant
    }

    /// Its position among the plan's tasks.
    pub fn number(&self) -> usize {
        self.number
    }

    /// The form in which it travels.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        encode(self)
    }

    /// Refuses a task of another release.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        decode(bytes, "task")
    }
}

impl Event {
    /// The form in which it travels.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        encode(self)
    }

    /// Refuses an event of another release.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        decode(bytes, "event")
    }
}

fn fingerprint(schema: &TableSchema) -> u64 {
    let text = [schema.file_avro_json(), schema.latest_schema_json().unwrap_or_default()].concat();
    twox_hash::XxHash3_64::oneshot(text.as_bytes())
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = format!("hoodoo {RELEASE}\n").into_bytes();
    serde_json::to_writer(&mut bytes, value)?;
    Ok(bytes)
}

fn decode<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T> {
    let parts = str::from_utf8(bytes).ok().and_then(|text| text.strip_prefix("hoodoo ")?.split_once('\n'));
    match parts.ok_or_else(|| Error::usage(format!("these bytes are no {what} of Hoodoo's")))? {
        (RELEASE, json) => serde_json::from_str(json)
            .map_err(|error| Error::usage(format!("the {what} is damaged: {error}"))),
        (other, _) => Err(Error::usage(format!(
            "the {what} comes from Hoodoo {other}, and this is {RELEASE}: install one release on every machine"
        ))),
    }
}
