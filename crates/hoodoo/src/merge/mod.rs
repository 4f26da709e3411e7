//! Changing one file group: a new base file with the changes merged in, or a log that holds them.

mod base;
mod cdc;
mod changelog;
mod log;
mod patched;
mod stored;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::DataType;
use hoodoo_format::cdc::Mode;
use hoodoo_format::records::WriteStat;
use hoodoo_pages::{FileSchema, Leaf};

pub(crate) use self::changelog::INSERT;
pub(crate) use self::log::LogPlace;
use crate::datafile::{DataFile, RollingWriter, WriteSettings};
use crate::error::{Error, Result};
use crate::schema::{FILE_NAME, TableSchema};
use crate::slice::{AvroWriter, SliceReader};
pub(crate) use crate::slice::{Changes, Intent};
use crate::storage::{Upload, join};
use crate::table::Table;
use crate::timeline::Timeline;

/// The file to write.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub partition: &'a str,
    pub file_id: &'a str,
    pub instant: &'a str,
    /// Goes into the name, so that two attempts never share one.
    pub attempt: u32,
    /// The target size does not apply: a file group has one base file.
    pub settings: &'a WriteSettings,
    pub memory_bytes: u64,
    /// Called with the partition and the name before the file is created, to leave its marker.
    pub creating: &'a (dyn Fn(&str, &str) -> Result<()> + Sync),
}

/// A base or log file that was written and synced, and is not yet committed.
#[derive(Clone, Debug)]
pub(crate) struct Written {
    /// A log's columns are described only if the table keeps column statistics.
    pub file: DataFile,
    pub stat: WriteStat,
}

/// How many rows a write changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Changed {
    inserts: u64,
    updates: u64,
    deletes: u64,
}

impl Changed {
    fn into_written(self, file: DataFile, previous_instant: Option<&str>) -> Written {
        let new = WriteStat::new_file_group(&file.partition, &file.file_id, &file.name, file.rows, file.size);
        let stat = WriteStat {
            prev_commit: previous_instant.map_or_else(|| new.prev_commit.clone(), str::to_owned),
            num_inserts: self.inserts.cast_signed(),
            num_update_writes: self.updates.cast_signed(),
            num_deletes: self.deletes.cast_signed(),
            ..new
        };
        Written { file, stat }
    }
}

/// Changes the file groups of one table, on the current thread pool.
pub(crate) struct GroupWriter {
    table: Table,
    reader: SliceReader,
    schema: Arc<FileSchema>,
    leaves: Vec<Leaf>,
    /// The top-level fields of `leaves`: all but the file name.
    fields: Vec<usize>,
    spill_dir: Option<PathBuf>,
    /// Set if the table captures changes.
    cdc: Option<Mode>,
}

impl GroupWriter {
    /// Refuses a table whose record of its changes could not be written.
    pub fn new(
        table: &Table,
        timeline: &Timeline,
        schema: &TableSchema,
        spill_dir: Option<PathBuf>,
    ) -> Result<Self> {
        let cdc = Mode::of(table.config())?;
        if (cdc.is_some() || schema.is_changelog()) && !table.config().populates_meta_fields() {
            return Err(Error::unsupported(format!(
                "{} records its changes (CDC or changelog mode) but has no meta fields to name their keys",
                table.storage().uri("")
            )));
        }
        cdc.map(|_| AvroWriter::new(schema)).transpose()?;
        let file_schema = FileSchema::new(schema.file_schema()).map_err(Error::unsupported)?;
        Ok(Self {
            table: table.clone(),
            reader: SliceReader::new(table, timeline, schema.clone()).with_spill_dir(spill_dir.clone()),
            leaves: RollingWriter::carried_leaves(&file_schema),
            fields: (0..file_schema.arrow().fields().len()).filter(|&field| field != FILE_NAME).collect(),
            schema: Arc::new(file_schema),
            spill_dir,
            cdc,
        })
    }

    /// The reader of the table's slices.
    pub fn reader(&self) -> &SliceReader {
        &self.reader
    }

    /// Refuses a table whose records cannot be merged here.
    pub fn check_merges(&self) -> Result<()> {
        self.reader.check_merges()
    }

    /// The same, and one whose columns cannot be logged.
    pub fn check_logs(&self) -> Result<()> {
        self.check_merges().and_then(|()| AvroWriter::new(self.reader.schema()).map(drop))
    }

    /// Starts a log or a change data file, after its marker.
    fn create(&self, target: &Target<'_>, name: &str) -> Result<Upload> {
        (target.creating)(target.partition, name)?;
        self.table.storage().upload(&join(target.partition, name))
    }

    /// Incoming `rows` with the meta columns that the table stores. The file name is left to the writer.
    fn as_stored(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let kept_from = if self.table.config().populates_meta_fields() { 0 } else { FILE_NAME };
        let mut columns = rows.columns().to_vec();
        columns
            .iter_mut()
            .take(kept_from)
            .for_each(|meta| *meta = new_null_array(&DataType::Utf8, meta.len()));
        Ok(RecordBatch::try_new(rows.schema(), columns)?)
    }

    fn stored_changes(
        &self,
        changes: impl Iterator<Item = Result<Changes>>,
    ) -> impl Iterator<Item = Result<Changes>> {
        changes.map(|changes| changes.and_then(|it| Ok(Changes { rows: self.as_stored(&it.rows)?, ..it })))
    }
}

fn without_file_name(mut columns: Vec<ArrayRef>) -> Vec<ArrayRef> {
    columns.remove(FILE_NAME);
    columns
}
