//! What logs or incoming changes do to stored rows, for writers that leave the other rows encoded.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::compute::{filter, filter_record_batch};
use hoodoo_format::wrapped::Wrapped;

use super::budget::Budget;
use super::labeller::{Labeller, Source};
use super::merge::{Job, Merger, Output, Stream};
use super::rules::Kind;
use super::versions::{FIRST_LOG_POSITION, OWN_COLUMNS, Versions};
use super::{SliceReader, blocks};
use crate::error::{Context, Result};
use crate::view::FileSlice;

/// An incoming row has no file yet. With this in place of a file name, it deletes its key.
pub(crate) const DELETE_MARK: &str = "/deleted";

/// What a writer means by its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intent {
    /// Each row is an upsert, unless one of its columns marks it as deleted.
    Upsert,
    /// Each row deletes its key, if its ordering value allows.
    Delete,
    /// Each row deletes its key, whatever its ordering value.
    Remove,
}

/// Incoming rows for one file group.
#[derive(Clone, Debug)]
pub(crate) struct Changes {
    /// The columns of the file schema. A delete needs only its key and ordering value.
    pub rows: RecordBatch,
    pub intent: Intent,
}

/// What one edit does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Replaces the stored row of this number.
    Update(u64),
    Delete(u64),
    /// Adds a row whose key is not stored.
    Insert,
    /// Deletes a key that is not stored.
    Miss,
}

/// Some edits. Those of stored rows come first, in the rows' order.
pub(crate) struct Edits(Versions);

impl Edits {
    pub fn effects(&self) -> impl Iterator<Item = Effect> {
        let positions = self.0.labels.positions.values().iter().enumerate();
        positions.map(|(row, &position)| match (position < FIRST_LOG_POSITION, self.0.stamp(row).kind) {
            (true, Kind::Upsert) => Effect::Update(position),
            (true, _) => Effect::Delete(position),
            (false, Kind::Upsert) => Effect::Insert,
            (false, _) => Effect::Miss,
        })
    }

    /// The edits whose effect is `wanted`, if there are any.
    pub fn only(&self, wanted: impl Fn(Effect) -> bool) -> Option<Selected<'_>> {
        let rows: BooleanArray = self.effects().map(|effect| Some(wanted(effect))).collect();
        (rows.true_count() > 0).then_some(Selected { edits: &self.0, rows })
    }
}

/// Some of a batch of edits.
pub(crate) struct Selected<'a> {
    edits: &'a Versions,
    rows: BooleanArray,
}

impl Selected<'_> {
    pub fn count(&self) -> usize {
        self.rows.true_count()
    }

    /// The new values, in the columns of the file schema.
    pub fn values(&self) -> Result<Vec<ArrayRef>> {
        let values =
            self.edits.batch.project(&Vec::from_iter(OWN_COLUMNS..self.edits.batch.num_columns()))?;
        Ok(filter_record_batch(&values, &self.rows)?.columns().to_vec())
    }

    /// The record keys, for edits that come from incoming changes.
    pub fn keys(&self) -> Result<StringArray> {
        let keys = filter(&self.edits.labels.identities, &self.rows)?;
        Ok(StringArray::try_from_binary(keys.as_binary().clone())?)
    }
}

impl SliceReader {
    /// Refuses a table whose records cannot be merged here.
    pub(crate) fn check_merges(&self) -> Result<()> {
        self.merging.clone().map(drop).context(|| format!("cannot update {}", self.storage.uri("")))
    }

    /// What the logs of `slice` do to its base file. Applied, these give the rows of [`Self::read`].
    pub(crate) fn log_edits(&self, slice: &FileSlice, memory_bytes: u64) -> Result<Stream<Edits>> {
        self.check(slice)?;
        let blocks = blocks::counted(&self.storage, &self.timeline, slice)?;
        let job = self.job(&self.all_columns(), Output::LogEdits, &blocks, Budget::new(memory_bytes))?;
        Ok(as_edits(self.merged(slice, &blocks, &job)?))
    }

    /// Folds `changes` to one version of each key, by the table's rules.
    pub(crate) fn fold(
        &self,
        changes: impl Iterator<Item = Result<Changes>>,
        memory_bytes: u64,
    ) -> Result<Folded<'_>> {
        let job = self.job(&self.all_columns(), Output::ChangeEdits, &[], Budget::new(memory_bytes))?;
        let (mut labeller, mut merger) = (Labeller::new(&job, Source::Log), Merger::new(&job));
        for changes in changes {
            let Changes { rows, intent } = changes?;
            let values = labeller.columns.iter().map(|&column| Arc::clone(rows.column(column))).collect();
            merger.push(labeller.values(values, rows.num_rows(), Source::Change(intent))?)?;
        }
        Ok(Folded { reader: self, job, merger })
    }

    /// Starts collecting deletes that are to go into a log.
    pub(crate) fn delete_judge(&self, memory_bytes: u64) -> Result<DeleteJudge<'_>> {
        let columns = self.merging.clone()?.ordering_columns();
        let job = self.job(&columns, Output::Deletes, &[], Budget::new(memory_bytes / 2))?;
        Ok(DeleteJudge { reader: self, merger: Merger::new(&job), job, memory_bytes, is_empty: true })
    }

    /// The rows of `slices`, one after another. Each is opened when its turn comes.
    pub(crate) fn read_all(
        &self,
        slices: &[FileSlice],
        columns: Vec<usize>,
        memory_bytes: u64,
    ) -> Stream<RecordBatch> {
        let reader = self.clone();
        Box::new(Vec::from(slices).into_iter().flat_map(move |slice| -> Stream<RecordBatch> {
            match reader.read(&slice, &columns, memory_bytes) {
                Ok(rows) => Box::new(rows),
                Err(error) => Box::new(std::iter::once(Err(error))),
            }
        }))
    }

    /// Whether log records meet each other by the rule by which they meet a stored row.
    pub(crate) fn has_one_rule(&self) -> bool {
        self.merging
            .as_ref()
            .is_ok_and(|merging| merging.rules.orders_base || merging.ordering_columns().is_empty())
    }

    /// The merged rows of `slices`, in the place of a base file.
    fn stored_versions(&self, slices: &[FileSlice], job: &Job, memory_bytes: u64) -> Stream<Versions> {
        let mut labeller = Labeller::new(job, Source::Base);
        Box::new(self.read_all(slices, labeller.columns.clone(), memory_bytes).map(move |rows| {
            rows.and_then(|rows| labeller.values(rows.columns().to_vec(), rows.num_rows(), Source::Base))
        }))
    }

    fn all_columns(&self) -> Vec<usize> {
        (0..self.schema.file_schema().fields().len()).collect()
    }
}

fn as_edits(batches: Stream<RecordBatch>) -> Stream<Edits> {
    Box::new(batches.map(|batch| batch.map(Versions::from_batch).map(Edits)))
}

/// The surviving version of each key of some changes.
pub(crate) struct Folded<'a> {
    reader: &'a SliceReader,
    job: Arc<Job>,
    merger: Merger,
}

impl Folded<'_> {
    /// What they do to the base file of `slice`. Without one, each is an insert or a miss.
    pub fn edits(self, slice: Option<&FileSlice>) -> Result<Stream<Edits>> {
        let base = slice.map_or_else(
            || Ok(Box::new(std::iter::empty()) as _),
            |slice| self.reader.base_versions(slice, &self.job),
        )?;
        Ok(as_edits(self.merger.finish(base)?))
    }

    /// What they do to the merged rows of `slices`, which are numbered as [`SliceReader::read_all`] gives them.
    pub fn edits_of_rows(self, slices: &[FileSlice], memory_bytes: u64) -> Result<Stream<Edits>> {
        let stored = self.reader.stored_versions(slices, &self.job, memory_bytes);
        Ok(as_edits(self.merger.finish(stored)?))
    }
}

/// Decides deletes against the stored rows before they are logged, because Java's releases disagree on a
/// stale one, and some fail on an ordering value of another type than the column's.
pub(crate) struct DeleteJudge<'a> {
    reader: &'a SliceReader,
    job: Arc<Job>,
    merger: Merger,
    memory_bytes: u64,
    is_empty: bool,
}

impl DeleteJudge<'_> {
    pub fn push(&mut self, deletes: &Selected<'_>) -> Result<()> {
        let columns = (0..OWN_COLUMNS).chain(self.job.columns.iter().map(|column| OWN_COLUMNS + column));
        let narrow = deletes.edits.batch.project(&columns.collect::<Vec<_>>())?;
        self.is_empty = false;
        self.merger.push(Versions::from_batch(filter_record_batch(&narrow, &deletes.rows)?))
    }

    /// Hands `take` the keys that the deletes remove from `stored`, each with an ordering value that is no
    /// lower than its row's.
    pub fn finish(
        self,
        stored: &[FileSlice],
        mut take: impl FnMut(StringArray, Vec<Wrapped>) -> Result<()>,
    ) -> Result<()> {
        if self.is_empty || stored.is_empty() {
            return Ok(());
        }
        let finder = Labeller::new(&self.job, Source::Base);
        let base = self.reader.stored_versions(stored, &self.job, self.memory_bytes / 2);
        for edits in as_edits(self.merger.finish(base)?) {
            if let Some(deletes) = edits?.only(|effect| matches!(effect, Effect::Delete(_))) {
                take(deletes.keys()?, finder.wrapped_orderings(&deletes.values()?, deletes.count())?)?;
            }
        }
        Ok(())
    }
}
