//! The stage that gives rows their meta columns, and sets aside the ones that cannot have any.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, SchemaRef};

use crate::error::Result;
use crate::input::{Fault, InputBatch, Rejects};
use crate::keys::{KeyGenerator, Partitions, row_numbers};
use crate::merge::INSERT;
use crate::schema::{FILE_NAME, META_COLUMNS, PARTITION_PATH, field_path};
use crate::slice::DELETE_MARK;

/// Rows in the file's schema, with the partition of each.
pub(super) struct Labelled {
    pub rows: RecordBatch,
    pub partitions: Partitions,
}

pub(super) struct Labeller<'a> {
    pub generator: &'a KeyGenerator,
    pub rejects: &'a Rejects,
    pub schema: SchemaRef,
    pub instant: &'a str,
    /// Ordering fields that must have a value.
    pub ordering_fields: Vec<&'a str>,
    /// False where the table stores no meta columns and no index needs them.
    pub fills_meta_columns: bool,
    pub is_changelog: bool,
}

impl Labeller<'_> {
    /// `first_row` is the number of the batch's first row in the whole write.
    pub fn label(&self, mut batch: InputBatch, first_row: u64) -> Result<Labelled> {
        let mut labels = self.generator.label(&batch.rows, self.instant, first_row)?;
        let bad_keys = labels.bad_rows.iter().map(|bad| (bad.row, bad.column.as_str(), bad.problem.as_str()));
        let is_delete = |row| batch.deletes().is_some_and(|marks| marks.is_valid(row) && marks.value(row));
        let unordered = self.unordered_rows(&batch.rows).filter(|&(row, ..)| !is_delete(row));
        let mut faults: Vec<_> = bad_keys.chain(unordered).collect();
        if !faults.is_empty() {
            faults.sort_by_key(|&(row, ..)| row);
            faults.dedup_by_key(|&mut (row, ..)| row);
            let faults =
                faults.into_iter().map(|(row, column, problem)| Fault::new(row, column, problem)).collect();
            batch = self.rejects.remove(batch, faults)?;
            labels = self.generator.label(&batch.rows, self.instant, first_row)?;
        }
        let count = batch.rows.num_rows();
        let mut columns = vec![new_null_array(&DataType::Utf8, count); META_COLUMNS.len()];
        if self.fills_meta_columns {
            let times = StringArray::new_repeated(self.instant, count);
            let filled = [
                times,
                row_numbers(self.instant, first_row, count)?,
                labels.keys,
                labels.partitions.column(),
            ];
            columns.splice(..filled.len(), filled.map(|column| Arc::new(column) as ArrayRef));
        }
        if self.is_changelog {
            columns.push(Arc::new(StringArray::new_repeated(INSERT, count)));
        }
        if let Some(marks) = batch.deletes() {
            let names = marks.iter().map(|mark| (mark == Some(true)).then_some(DELETE_MARK));
            columns[FILE_NAME] = Arc::new(StringArray::from_iter(names));
        }
        // Partition columns that only the paths hold come last, and are left off.
        columns.extend(batch.rows.columns().iter().take(self.schema.fields().len() - columns.len()).cloned());
        Ok(Labelled {
            rows: RecordBatch::try_new(Arc::clone(&self.schema), columns)?,
            partitions: labels.partitions,
        })
    }

    /// Gives `rows`, which an earlier attempt labelled, this attempt's instant.
    pub fn label_again(&self, rows: &RecordBatch, first_row: u64) -> Result<Labelled> {
        let (count, mut columns) = (rows.num_rows(), rows.columns().to_vec());
        let stamps =
            [StringArray::new_repeated(self.instant, count), row_numbers(self.instant, first_row, count)?];
        columns.splice(..stamps.len(), stamps.map(|column| Arc::new(column) as ArrayRef));
        Ok(Labelled {
            partitions: Partitions::of_column(columns[PARTITION_PATH].as_string()),
            rows: RecordBatch::try_new(Arc::clone(&self.schema), columns)?,
        })
    }

    /// Java's engines disagree on what a null ordering value means, and some fail on it.
    fn unordered_rows<'b>(
        &'b self,
        rows: &'b RecordBatch,
    ) -> impl Iterator<Item = (usize, &'b str, &'b str)> {
        self.ordering_fields.iter().flat_map(|&name| {
            let (mut columns, mut nulls) = (rows.columns(), None);
            for (position, _) in field_path(rows.schema_ref().fields(), name).unwrap_or_default() {
                let column = &columns[position];
                nulls = NullBuffer::union(nulls.as_ref(), column.nulls());
                columns = column.as_struct_opt().map_or(&[], |inner| inner.columns());
            }
            let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
            let null_rows =
                nulls.map(|nulls| Vec::from_iter((!nulls.inner()).set_indices())).unwrap_or_default();
            null_rows.into_iter().map(move |row| (row, name, "the ordering field needs a value"))
        })
    }
}
