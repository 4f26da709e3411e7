//! The driver's side: from descriptions of work to files in their partitions.

use std::collections::BTreeMap;

use hoodoo_format::records::WriteStat;
use serde::{Deserialize, Serialize};

use super::{Engine, Event, Task, Verb, fingerprint};
use crate::datafile::DataFile;
use crate::error::{Error, Result};
use crate::merge::Written;
use crate::options::Options;
use crate::schema::TableSchema;
use crate::storage::join;
use crate::table::Table;
use crate::txn::{Inflight, Stage};

/// What a task wrote.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Done {
    pub files: Vec<DataFile>,
    /// One for each file, unless the verb derives them.
    pub stats: Vec<WriteStat>,
    pub rows_in: u64,
    pub spilled_bytes: u64,
}

impl Done {
    pub fn from_written(written: Vec<Written>, rows_in: u64) -> Self {
        let (files, stats) = written.into_iter().map(|Written { file, stat }| (file, stat)).unzip();
        Self { files, stats, rows_in, spilled_bytes: 0 }
    }

    pub fn into_written(self) -> impl Iterator<Item = Written> {
        self.files.into_iter().zip(self.stats).map(|(file, stat)| Written { file, stat })
    }
}

/// The work of one inflight instant.
pub(crate) struct Dispatch<'a> {
    pub engine: &'a dyn Engine,
    pub verb: Verb,
    pub table: &'a Table,
    pub schema: &'a TableSchema,
    pub options: &'a Options,
    pub inflight: &'a Inflight<'a>,
}

impl Dispatch<'_> {
    /// Has each of `works` done, and returns the results in order, with their files in place.
    ///
    /// A bulk insert has one work, and a result for each part of its input.
    pub fn run(&self, works: impl IntoIterator<Item = impl Serialize>) -> Result<Vec<Done>> {
        let stage = Stage::open(self.table, self.inflight.time())?;
        let result = self.run_on(&stage, works);
        if let Err(error) = stage.close(self.table.storage()) {
            tracing::warn!("staged files of {} remain until the next such run: {error}", stage.instant);
        }
        result
    }

    fn run_on(&self, stage: &Stage, works: impl IntoIterator<Item = impl Serialize>) -> Result<Vec<Done>> {
        let table = self.table.storage().uri("");
        let (schema, options) = (fingerprint(self.schema), self.options.portable());
        let tasks = works.into_iter().enumerate().map(|(number, work)| {
            let (table, stage, options) = (table.clone(), stage.clone(), options.clone());
            Ok(Task {
                table,
                stage,
                number,
                verb: self.verb,
                schema,
                options,
                work: serde_json::to_string(&work)?,
            })
        });
        let tasks = tasks.collect::<Result<Vec<_>>>()?;
        let count = tasks.len();
        let winners = self.winners(stage, count, self.engine.run(tasks)?)?;
        self.move_into_place(&winners)?;
        Ok(winners.into_iter().map(|event| event.done).collect())
    }

    /// The first event for each task, or for each part of a bulk insert.
    fn winners(&self, stage: &Stage, tasks: usize, events: Vec<Event>) -> Result<Vec<Event>> {
        let has_parts = self.verb == Verb::BulkInsert;
        let mut first = BTreeMap::new();
        for event in events.into_iter().filter(|event| event.stage == *stage && event.number < tasks) {
            first.entry(if has_parts { event.part as usize } else { event.number }).or_insert(event);
        }
        let (count, noun) = if has_parts { (first.len().max(1), "part") } else { (tasks, "task") };
        match (0..count).find(|number| !first.contains_key(number)) {
            Some(missing) => Err(Error::failed(format!("no event of this run came for {noun} {missing}"))),
            None => Ok(first.into_values().collect()),
        }
    }

    fn move_into_place(&self, winners: &[Event]) -> Result<()> {
        let files: Vec<_> =
            winners.iter().flat_map(|event| event.done.files.iter().map(move |file| (event, file))).collect();
        let storage = self.table.storage();
        let moved = storage.each(&files, |(event, file)| {
            let path = join(&file.partition, &file.name);
            self.inflight.mark(&file.partition, &file.name)?;
            storage.promote(&join(&event.stage.path(&event.attempt), &path), &path)
        });
        moved.map(drop)
    }
}
