//! Indexes: which file group each incoming row must go to.

mod buckets;
mod choice;
mod count;
mod decide;
mod entries;
mod lookup;
mod replay;
pub(crate) mod rings;
mod shards;
mod stored;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{AsArray, RecordBatch, StringArray};

use self::buckets::Buckets;
pub(crate) use self::buckets::misplaced;
pub(crate) use self::choice::are_buckets;
pub use self::choice::{Choice, Kind};
use self::stored::StoredKeys;
use crate::error::{Error, Result};
use crate::metadata::RecordIndex;
use crate::options::{Options, keys};
use crate::schema::TableSchema;
use crate::table::Table;
use crate::timeline::Timeline;
use crate::view::{FileSlice, View};

/// What a write does with its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// Each row replaces the one with its key, or deletes it if it is flagged so.
    Upsert,
    /// Each row deletes the one with its key.
    Delete,
    /// The rows go to new file groups, whatever their partitions hold.
    Overwrite,
}

/// A file group that rows are sent to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    /// Its folder.
    pub partition: String,
    /// Its id.
    pub file_id: String,
    /// Its files, unless it is new.
    pub slice: Option<FileSlice>,
    /// The pending clustering that resizes this bucket, or that makes it. Rows then go to both.
    pub pending_split: Option<String>,
    /// For a bucket that a pending clustering makes, the buckets that hold its rows until then.
    pub parents: Vec<FileSlice>,
}

impl Group {
    /// A group that has no files yet.
    pub fn new(partition: &str, file_id: String) -> Self {
        Self {
            partition: partition.to_owned(),
            file_id,
            slice: None,
            pending_split: None,
            parents: Vec::new(),
        }
    }

    fn of(slice: &FileSlice) -> Self {
        Self { slice: Some(slice.clone()), ..Self::new(&slice.partition, slice.file_id.clone()) }
    }

    /// The slices that hold the rows which changes to this group apply to.
    pub fn stored(&self) -> &[FileSlice] {
        self.slice.as_ref().map_or(&self.parents, std::slice::from_ref)
    }
}

/// A place for keys that the table lacks.
#[derive(Clone, Debug)]
pub struct Room {
    /// A small file's group, or a new one.
    pub group: Group,
    /// How many keys it takes.
    pub keys: u64,
}

/// What some rows are to the group that they are sent to. In one group, all rows of a key have one role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// Upserts or deletes, as the rows and the [`Intent`] say.
    Change,
    /// Keys that the table lacks, in several versions.
    New,
    /// The one version of a key that the table lacks, which there is nothing to merge with.
    Sole,
    /// Keys that move to another partition, and so must be deleted here.
    Leave,
}

impl Role {
    /// Whether the table lacks the key.
    pub fn is_new(self) -> bool {
        matches!(self, Self::New | Self::Sole)
    }
}

/// The rows of a batch that go to one group.
#[derive(Clone, Debug)]
pub struct Part {
    /// Where they go.
    pub group: Arc<Group>,
    /// Their positions in the batch, ascending.
    pub rows: Vec<u32>,
    /// What they do there.
    pub role: Role,
}

/// A batch and where its rows go. A row may be in no part, or in several.
#[derive(Clone, Debug)]
pub struct Routed {
    /// The batch as it came.
    pub batch: RecordBatch,
    /// Its rows, by group.
    pub parts: Vec<Part>,
}

/// A table's index, as of one view.
pub struct Index {
    table: Table,
    view: View,
    choice: Choice,
    stored: StoredKeys,
    buckets: Option<Buckets>,
    records: Option<RecordIndex>,
    spill_dir: Option<PathBuf>,
    listed: Mutex<HashMap<String, Arc<[FileSlice]>>>,
}

impl Index {
    /// Opens the index that was chosen, and checks a bucket index's settings against stored keys.
    pub fn open(
        table: &Table,
        view: &View,
        schema: &TableSchema,
        choice: &Choice,
        options: &Options,
    ) -> Result<Self> {
        let spill_dir: Option<PathBuf> = options.given(&keys::SPILL_DIR).map(Into::into);
        let stored = StoredKeys::new(table, view, schema, spill_dir.clone())?;
        let buckets = choice.is_bucket().then(|| Buckets::open(table, view, &stored, choice, options));
        let records = (choice.kind == Kind::Record).then(|| RecordIndex::open(table, view.timeline()));
        Ok(Self {
            table: table.clone(),
            view: view.clone(),
            choice: choice.clone(),
            buckets: buckets.transpose()?,
            records: records.transpose()?.flatten(),
            stored,
            spill_dir,
            listed: Mutex::default(),
        })
    }

    /// The current slices of `partition`, by file id. Each partition is listed once.
    pub fn slices(&self, partition: &str) -> Result<Arc<[FileSlice]>> {
        let listed = || self.listed.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(slices) = listed().get(partition) {
            return Ok(Arc::clone(slices));
        }
        let slices = self.view.latest_slices(partition)?.into();
        Ok(Arc::clone(listed().entry(partition.to_owned()).or_insert(slices)))
    }

    /// Hands each of `batches` to `sink`, in order, with the groups that its rows go to.
    ///
    /// The batches have the columns of the file schema, with keys and partition paths filled in. Unless the
    /// index is one of buckets their keys are all looked up first, in about `memory_bytes`, and then `again`
    /// must give the batches once more. `rooms` is asked where a partition's new keys go whenever the last
    /// room that it gave is full.
    pub fn route<Again: Iterator<Item = Result<RecordBatch>>>(
        &self,
        intent: Intent,
        memory_bytes: u64,
        mut batches: impl Iterator<Item = Result<RecordBatch>>,
        again: impl FnOnce() -> Again,
        mut rooms: impl FnMut(&str) -> Result<Room>,
        mut sink: impl FnMut(Routed) -> Result<()>,
    ) -> Result<()> {
        match &self.buckets {
            Some(buckets) => buckets.route(self, intent, &mut batches, &mut sink),
            None => lookup::look_up(self, intent, memory_bytes, &mut batches)?.replay(
                again(),
                &mut rooms,
                &mut sink,
            ),
        }
    }

    /// The hash by which a bucket index places `key`.
    pub(crate) fn bucket_hash(&self, key: &str) -> Result<u32> {
        self.buckets.as_ref().ok_or_else(|| Error::failed("the table has no buckets"))?.hash(self, key)
    }

    /// `Conflict` if what has happened up to `timeline` puts routed rows in the wrong buckets.
    pub fn check_before_commit(&self, timeline: &Timeline) -> Result<()> {
        self.buckets.as_ref().map_or(Ok(()), |buckets| buckets.check(self.view.timeline(), timeline))
    }
}

fn meta_column(batch: &RecordBatch, at: usize) -> Result<&StringArray> {
    let column = batch.columns().get(at).and_then(|column| column.as_string_opt());
    column.ok_or_else(|| Error::failed("rows came to the index without their meta columns"))
}

/// If the table has a bucket index, drops the slices that cannot hold any of `keys`. `slices` are whole
/// partitions, in order.
pub(crate) fn keep_buckets_of(
    keys: &[&str],
    table: &Table,
    view: &View,
    schema: &TableSchema,
    options: &Options,
    slices: &mut Vec<&FileSlice>,
) -> Result<()> {
    if !choice::are_buckets(slices.iter().copied()) && !rings::exist(table.storage())? {
        return Ok(());
    }
    let choice = Choice::of(table, view, options)?;
    if !choice.is_bucket() {
        return Ok(());
    }
    let stored = StoredKeys::new(table, view, schema, None)?;
    Buckets::open(table, view, &stored, &choice, options)?.keep_holders(keys, table, view, slices)
}

#[cfg(test)]
mod tests;
