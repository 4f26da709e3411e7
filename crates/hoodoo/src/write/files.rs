//! An attempt's middle part: from the input's batches to files on storage.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use arrow::array::RecordBatch;
use hoodoo_pages::FileSchema;

use super::append::append;
use super::definition::ignores_ordering;
use super::job::Job;
use super::label::{Labelled, Labeller};
use super::pipeline::{Operation, Route};
use super::run::Found;
use super::stages;
use super::upsert::Upsert;
use crate::datafile::{Codecs, WriteSettings};
use crate::engine::Underway;
use crate::error::{Error, Result};
use crate::index::Index;
use crate::input::InputBatch;
use crate::merge::Intent;
use crate::options::keys;
use crate::schema::{META_COLUMNS, RECORD_KEY};
use crate::sort::{Layout, Order};
use crate::spill::Held;

use super::attempt::{Attempt, Output, Ready, Source};

impl Attempt<'_> {
    pub(super) fn write_files(
        &self,
        inflight: &dyn Underway,
        ready: &Ready,
        source: &mut Source<impl Iterator<Item = Result<InputBatch>> + Send>,
    ) -> Result<Output> {
        let (Found { table, view, .. }, config) = (&self.found, self.found.table.config());
        let is_ordered = self.pipeline.operation == Operation::Upsert && !ignores_ordering(config);
        let labeller = Labeller {
            generator: &ready.generator,
            rejects: &source.rejects,
            schema: ready.schema.file_schema(),
            instant: inflight.time(),
            ordering_fields: if is_ordered { config.ordering_fields() } else { Vec::new() },
            fills_meta_columns: config.populates_meta_fields() || self.pipeline.route == Route::Upsert,
            is_changelog: ready.schema.is_changelog(),
        };
        let settings = WriteSettings {
            target_bytes: self.options.get(&keys::MAX_FILE_BYTES),
            compression: Codecs::resolve(self.options)?.for_table(table.storage(), view.timeline())?,
            uses_bloom_index: self.choice.uses_bloom_filters,
            footer: Vec::new(),
        };
        let job = Job {
            table,
            view,
            claims: &ready.claims,
            pipeline: self.pipeline,
            schema: &Arc::new(FileSchema::new(ready.schema.file_schema()).map_err(Error::unsupported)?),
            settings: &settings,
            small_file_bytes: self.options.get(&keys::SMALL_FILE_BYTES),
            groups: &ready.groups,
            inflight,
            attempt: table.ids().attempt(),
            pool: &self.pool,
            memory: self.memory,
            spill_dir: &self.spill_dir,
        };
        let rows = AtomicU64::new(0);
        let kept = || {
            let batches = source.kept.as_ref().map(|kept| lock(kept).read()).into_iter().flatten();
            batches.map(|batch| inflight.check_interrupt().and(batch))
        };
        let Some(batches) = source.batches.take() else {
            let (labeller, rows) = (&labeller, &rows);
            let relabelled = || {
                let mut next = 0;
                kept().map(move |batch| {
                    let batch = batch?;
                    let first_row = next;
                    next += batch.num_rows() as u64;
                    rows.store(next, Ordering::Relaxed);
                    labeller.label_again(&batch, first_row)
                })
            };
            let again = || relabelled().map(|batch| Ok(batch?.rows));
            let output = self.dispatch(&job, ready.index.as_ref(), relabelled(), again, &source.absent)?;
            return Ok(Output { rows: rows.load(Ordering::Relaxed), ..output });
        };
        let label = |(batch, first_row): (Result<InputBatch>, u64)| {
            inflight.check_interrupt()?;
            let labelled = labeller.label(batch?, first_row)?;
            rows.fetch_add(labelled.rows.num_rows() as u64, Ordering::Relaxed);
            self.request.progress.as_ref().inspect(|progress| progress(labelled.rows.num_rows() as u64));
            Ok(labelled)
        };
        let numbered = batches.scan(source.first_row, |next, batch| {
            let count = batch.as_ref().map_or(0, |batch| batch.rows.num_rows() as u64);
            Some((batch, std::mem::replace(next, *next + count)))
        });
        let output = thread::scope(|scope| {
            let labelled = stages::in_order(
                scope,
                numbered,
                self.memory.assign_tasks(self.pipeline.tasks.bucket_assign),
                &label,
            );
            let labelled =
                labelled.filter(|batch| !matches!(batch, Ok(Labelled { rows, .. }) if rows.num_rows() == 0));
            let labelled = labelled.map(|batch: Result<Labelled>| {
                let batch = batch?;
                source.kept.iter().try_for_each(|kept| lock(kept).push(batch.rows.clone())).map(|()| batch)
            });
            let labelled = labelled.chain(std::iter::from_fn(|| {
                source.has_ended = true;
                None
            }));
            self.dispatch(&job, ready.index.as_ref(), labelled, kept, &source.absent)
        })?;
        let rows = rows.into_inner();
        if rows == 0 && self.pipeline.operation == Operation::InsertOverwriteTable {
            return Err(Error::failed("every record was rejected, so the table was not overwritten"));
        }
        Ok(Output { rows, ..output })
    }

    fn dispatch<Again: Iterator<Item = Result<RecordBatch>>>(
        &self,
        job: &Job,
        index: Option<&Index>,
        batches: impl Iterator<Item = Result<Labelled>> + Send,
        again: impl FnOnce() -> Again + Send,
        absent: &[String],
    ) -> Result<Output> {
        let mut output = Output::default();
        if let Some(index) = index {
            let is_absent =
                |field: &&str| absent.iter().any(|column| field.split('.').next() == Some(column));
            let intent = match self.pipeline.operation {
                Operation::Delete if job.table.config().ordering_fields().iter().any(is_absent) => {
                    Intent::Remove
                }
                Operation::Delete => Intent::Delete,
                _ => Intent::Upsert,
            };
            (output.written, output.splits) =
                Upsert { job, index, choice: self.choice, intent }.write(batches, again)?;
        } else if self.pipeline.route == Route::None {
            for batch in batches {
                let partitions = batch?.partitions;
                let rows = partitions.rows();
                output.partitions.extend(
                    partitions
                        .paths
                        .into_iter()
                        .zip(rows)
                        .filter(|(_, rows)| !rows.is_empty())
                        .map(|(path, _)| path),
                );
            }
        } else {
            let by_key = self.pipeline.route == Route::BulkInsert && self.options.get(&keys::SORT_BY_KEY);
            let order = by_key.then(|| Order::parse(META_COLUMNS[RECORD_KEY], Layout::Linear)).transpose()?;
            output.written = append(job, batches, order.as_ref())?;
        }
        Ok(output)
    }
}

fn lock(kept: &Mutex<Held>) -> MutexGuard<'_, Held> {
    kept.lock().unwrap_or_else(PoisonError::into_inner)
}
