//! The executor's side: a task, and what it is carried out with.

use std::sync::atomic::{AtomicBool, Ordering};

use serde::de::DeserializeOwned;

use super::{Task, fingerprint};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::schema::TableSchema;
use crate::table::Table;
use crate::timeline::Timeline;
use crate::txn::Inflight;

/// An instant, as the code that writes its files sees it in the driver or in an executor.
pub(crate) trait Underway: Sync {
    fn time(&self) -> &str;
    fn check_interrupt(&self) -> Result<()>;
    /// Announces a file that is about to be written.
    fn mark(&self, partition: &str, name: &str) -> Result<()>;
}

impl Underway for Inflight<'_> {
    fn time(&self) -> &str {
        Inflight::time(self)
    }

    fn check_interrupt(&self) -> Result<()> {
        Inflight::check_interrupt(self)
    }

    fn mark(&self, partition: &str, name: &str) -> Result<()> {
        Inflight::mark_upload(self, partition, name)
    }
}

pub(crate) struct Assignment<'a> {
    pub task: &'a Task,
    /// Its uploads go to the attempt's staging folder.
    pub table: &'a Table,
    pub options: &'a Options,
    pub interrupted: &'a AtomicBool,
}

impl Assignment<'_> {
    pub fn work<W: DeserializeOwned>(&self) -> Result<W> {
        Ok(serde_json::from_str(&self.task.work)?)
    }

    /// The table as it is now. The task names its own files, and the commit finds out whether they have changed.
    pub fn load(&self) -> Result<(Timeline, TableSchema)> {
        let timeline = self.table.timeline()?;
        let schema = TableSchema::load(self.table, &timeline)?;
        self.check_schema(&schema).map(|()| (timeline, schema))
    }

    /// Fails unless `schema` is the one that the commit will record.
    pub fn check_schema(&self, schema: &TableSchema) -> Result<()> {
        let changed = || Error::conflict("the schema is no longer the one that the task was planned for");
        (fingerprint(schema) == self.task.schema).then_some(()).ok_or_else(changed)
    }
}

impl Underway for Assignment<'_> {
    fn time(&self) -> &str {
        self.task.instant()
    }

    fn check_interrupt(&self) -> Result<()> {
        if self.interrupted.load(Ordering::Relaxed) { Err(Error::failed("interrupted")) } else { Ok(()) }
    }

    /// A staged file needs no marker. This is a good moment for a straggler to give up.
    fn mark(&self, _partition: &str, _name: &str) -> Result<()> {
        self.check_interrupt()?;
        self.task.stage.check_open(self.table.storage())
    }
}
