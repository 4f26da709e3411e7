//! One write to an open table: its checks, and the steps in order.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use hoodoo_format::config::TableType;
use hoodoo_format::instant::{Action, Layout};
use hoodoo_format::records::{Record, RequestedReplace};
use rayon::ThreadPool;

use super::client::Registration;
use super::job::Memory;
use super::pipeline::{Operation, Pipeline, Route};
use super::report::Report;
use super::retry::{Retries, Setback};
use super::run::Found;
use super::{Request, definition};
use crate::datafile::Codecs;
use crate::error::{Error, ErrorKind, Result};
use crate::index::{Choice, Index, Kind};
use crate::input::{Opened, Rejects};
use crate::keys::KeyGenerator;
use crate::merge::{GroupWriter, Written};
use crate::metadata::{self, Wanted};
use crate::options::{Options, keys};
use crate::schema::TableSchema;
use crate::spill::Held;
use crate::txn::{Inflight, Locked, PlanFate, Session, check_no_flink_state};
use crate::view::Claims;

pub(super) struct Attempt<'a> {
    pub found: Found,
    pub pipeline: &'a Pipeline,
    pub choice: &'a Choice,
    pub options: &'a Options,
    pub request: &'a Request,
    pub memory: Memory,
    pub spill_dir: PathBuf,
    pub pool: ThreadPool,
}

/// The input, and what is needed to write it into the table as the lock showed it.
pub(super) struct Ready {
    pub schema: TableSchema,
    pub generator: KeyGenerator,
    pub index: Option<Index>,
    pub groups: GroupWriter,
    pub claims: Claims,
}

pub(super) struct Source<I> {
    /// Taken by the first attempt.
    pub batches: Option<I>,
    /// The labelled rows, if they are needed again: after a look-up of their keys, or by a later attempt.
    pub kept: Option<Mutex<Held>>,
    /// Whether the first attempt has taken the last batch.
    pub has_ended: bool,
    pub rejects: Rejects,
    pub absent: Vec<String>,
    /// The number of its first row in the whole write.
    pub first_row: u64,
}

/// What the tasks leave for the commit.
#[derive(Default)]
pub(super) struct Output {
    pub written: Vec<Written>,
    pub splits: Vec<String>,
    /// The partitions that the input of a partition delete falls in.
    pub partitions: BTreeSet<String>,
    pub rows: u64,
}

impl<'a> Attempt<'a> {
    pub fn new(
        found: Found,
        pipeline: &'a Pipeline,
        choice: &'a Choice,
        options: &'a Options,
        request: &'a Request,
        memory: Memory,
    ) -> Result<Self> {
        Ok(Self {
            found,
            pipeline,
            choice,
            options,
            request,
            memory,
            spill_dir: options.spill_dir(),
            pool: options.thread_pool()?,
        })
    }

    pub fn carry_out(mut self, opened: Option<Opened>) -> Result<Report> {
        let session = Session::new(&self.found.table, self.options, Arc::clone(&self.request.interrupted))?;
        let mut report = Report::empty(self.pipeline.clone());
        let schema = opened.as_ref().map_or(&self.found.schema, |opened| &opened.schema);
        let schema = definition::in_mode_asked_for(schema, &self.found, self.options)?;
        self.check(&schema)?;
        // Other routes only make new files, which conflict with nothing that writing them again would mend.
        let most_retries =
            if self.pipeline.route == Route::Upsert { self.options.get(&keys::CONFLICT_RETRIES) } else { 0 };
        let engine = self.request.engine.as_deref();
        let (opened, mut source) = (opened.filter(|_| engine.is_none()), None);
        if let Some(Opened { mut batches, rejects, absent, notes, .. }) = opened {
            report.notes = notes;
            // Most bad input shows in the first batch, and so fails before the table is touched.
            match batches.next().transpose()? {
                Some(first) => {
                    source = Some(Source {
                        batches: Some([Ok(first)].into_iter().chain(batches)),
                        kept: self.kept(most_retries > 0),
                        has_ended: false,
                        rejects: rejects.clone(),
                        absent,
                        first_row: 0,
                    });
                }
                None if self.pipeline.operation == Operation::InsertOverwriteTable
                    && rejects.count() == 0 => {}
                None if self.request.bookmark.is_some() => {
                    (report.rejected, report.rejects_file) = (rejects.count(), rejects.file());
                }
                None => {
                    return Ok(Report { rejected: rejects.count(), rejects_file: rejects.file(), ..report });
                }
            }
        }
        let rejects = source.as_ref().map(|source| source.rejects.clone());

        session.sweep()?;
        let (mut retries, mut client) = (Retries::new(most_retries), None);
        loop {
            let mut locked = session.lock_when_quiet(None)?;
            if client.is_none() && self.pipeline.client_id.is_some() {
                let registration = Registration::new(locked.table(), self.options.given(&keys::CLIENT_ID))?;
                report.pipeline.client_id = Some(client.insert(registration).id.clone());
            }
            self.check_bookmark(&locked)?;
            self.catch_up(&mut locked, &schema)?;
            let ready = self.pool.install(|| self.prepare(schema.clone()))?;
            let inflight = self.begin(&mut locked)?;
            drop(locked);

            let output = match engine {
                Some(engine) => Some(self.write_remotely(engine, &inflight, &ready)),
                None => source.as_mut().map(|source| self.write_files(&inflight, &ready, source)),
            };
            report.instant = Some(inflight.time().to_owned());
            let setback =
                match output.transpose().and_then(|it| inflight.settle().map(|()| it.unwrap_or_default())) {
                    Ok(output) => self.commit(inflight, &ready, output, retries.can_defer(), &mut report)?,
                    Err(error) if source.as_ref().is_some_and(|source| source.has_ended) => {
                        Some(self.fail_or_retry(inflight, error)?)
                    }
                    Err(error) => return Err(inflight.fail(PlanFate::Drop, error)),
                };
            match setback {
                Some(setback) => retries.prepare(&session, setback)?,
                None => break,
            }
        }
        report.retries = retries.used;
        rejects.inspect(|rejects| (report.rejected, report.rejects_file) = (rejects.count(), rejects.file()));
        Ok(report)
    }

    /// Rolls back. Another attempt may succeed if a clean or a rollback has taken files that this one was reading.
    pub fn fail_or_retry(&self, inflight: Inflight, error: Error) -> Result<Setback> {
        let was_done = |time: &str| self.found.view.timeline().find(time).is_some_and(|it| it.is_completed());
        let is_overtaken = error.kind() == ErrorKind::Failed
            && self.found.table.timeline().is_ok_and(|now| {
                let mut deleting =
                    now.entries().iter().filter(|it| matches!(it.action, Action::Clean | Action::Rollback));
                deleting.any(|entry| !was_done(&entry.time))
            });
        let error = inflight.fail(PlanFate::Drop, error);
        if is_overtaken { Ok(error.into()) } else { Err(error) }
    }

    pub fn kept(&self, may_retry: bool) -> Option<Mutex<Held>> {
        let looks_up = self.pipeline.index.is_some() && !self.choice.is_bucket();
        (may_retry || looks_up).then(|| Mutex::new(Held::new(self.memory.kept(), Some(&self.spill_dir))))
    }

    pub fn check_bookmark(&self, locked: &Locked) -> Result<()> {
        self.request
            .bookmark
            .iter()
            .try_for_each(|bookmark| bookmark.check(locked.table(), locked.timeline()))
    }

    /// Refuses what cannot be kept right, before the lock is waited for.
    fn check(&self, schema: &TableSchema) -> Result<()> {
        let Found { table, view, schema: stored } = &self.found;
        self.request.engine.iter().try_for_each(|_| self.check_remote())?;
        metadata::check_write(table, schema)?;
        Codecs::resolve(self.options)?;
        KeyGenerator::of(table.config(), schema, self.options)?;
        let groups = GroupWriter::new(table, view.timeline(), schema, None)?;
        match (self.pipeline.route, table.config().table_type) {
            (Route::Upsert, TableType::MergeOnRead) => groups.check_logs()?,
            (Route::Upsert, TableType::CopyOnWrite) if self.pipeline.index.is_some() => {
                groups.check_merges()?
            }
            _ => {}
        }
        if stored.latest_schema_json().is_some() && stored.file_schema() != schema.file_schema() {
            return Err(Error::unsupported(
                "the table uses schema-on-read, so only Hudi's ALTER TABLE can change its columns",
            ));
        }
        if self.pipeline.operation == Operation::DeletePartition
            && table.config().partition_fields().is_empty()
        {
            return Err(Error::usage("the table has no partitions to delete"));
        }
        if self.pipeline.operation.replaces() && !self.choice.is_bucket() {
            check_no_flink_state(table, view.timeline(), self.options)?;
        }
        if self.pipeline.non_blocking && view.timeline().layout() == Layout::V1 {
            return Err(Error::usage("non-blocking concurrency needs table version 8 or later"));
        }
        if self.options.get(&keys::MAX_FILE_BYTES) == 0 {
            return Err(Error::usage(format!("{} must be above 0", keys::MAX_FILE_BYTES.name())));
        }
        Ok(())
    }

    /// Builds the indexes that are wanted and missing, and takes the table as it is under the lock.
    fn catch_up(&mut self, locked: &mut Locked, schema: &TableSchema) -> Result<()> {
        let is_new = locked.timeline().completed_writes().next().is_none();
        let built = locked.table().config().metadata_partitions();
        let wanted = Wanted {
            record_index: self.choice.kind == Kind::Record && !built.contains(&"record_index"),
            column_stats: self.options.given(&keys::COLUMN_STATS_ENABLED),
        };
        let builds =
            wanted.record_index || (is_new && built.is_empty() && self.options.get(&keys::METADATA_ENABLED));
        let moved_on = locked.timeline().entries() != self.found.view.timeline().entries();
        let (memory, spill_dir, pool) = (self.memory.0, &self.spill_dir, &self.pool);
        if builds {
            pool.install(|| {
                locked.with_metadata(|table, timeline, times| {
                    metadata::create(table, timeline, schema, wanted, memory, spill_dir, times)
                })
            })?;
        }
        if builds
            || moved_on
            || locked.table().config().metadata_partitions()
                != self.found.table.config().metadata_partitions()
        {
            let then =
                std::mem::replace(&mut self.found, Found::load(&locked.table().reopen()?, self.options)?)
                    .schema;
            if ![&then, schema].iter().any(|known| known.file_schema() == self.found.schema.file_schema()) {
                return Err(Error::conflict("another writer has changed the table's schema; try again"));
            }
        }
        Ok(())
    }

    pub fn prepare(&self, schema: TableSchema) -> Result<Ready> {
        let Found { table, view, .. } = &self.found;
        let open_index = |_| Index::open(table, view, &schema, self.choice, self.options);
        Ok(Ready {
            generator: KeyGenerator::of(table.config(), &schema, self.options)?
                .follow_stored(table, view, &schema)?,
            index: self.pipeline.index.as_ref().map(open_index).transpose()?,
            groups: GroupWriter::new(table, view.timeline(), &schema, Some(self.spill_dir.clone()))?,
            claims: Claims::of_pending_plans(view.timeline())?,
            schema,
        })
    }

    fn begin<'s>(&self, locked: &mut Locked<'s>) -> Result<Inflight<'s>> {
        match self.found.table.config().table_type {
            _ if self.pipeline.operation.replaces() => {
                locked.begin(Action::ReplaceCommit, RequestedReplace::default().to_avro()?)
            }
            TableType::CopyOnWrite => locked.begin(Action::Commit, Vec::new()),
            TableType::MergeOnRead => locked.begin(Action::DeltaCommit, Vec::new()),
        }
    }
}
