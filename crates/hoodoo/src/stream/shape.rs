//! The columns of a stream, and the way from stored rows to delivered ones.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};

use super::split::Labels;
use super::{CHANGE_COLUMN, Settings};
use crate::error::{Error, Result};
use crate::schema::TableSchema;
use crate::select::Selection;
use crate::table::Table;
use crate::timeline::Timeline;

pub(super) struct Shape {
    pub table_schema: TableSchema,
    pub selection: Selection,
    /// Of what is delivered.
    pub schema: SchemaRef,
    has_changes: bool,
}

/// Some rows of a split.
pub(super) struct Piece {
    /// Those that pass the filter.
    pub rows: RecordBatch,
    /// How many there were.
    pub scanned: usize,
    passes: Option<BooleanArray>,
}

impl Piece {
    /// The same, ending after `count` of the rows that pass, if there are more.
    pub fn cut(self, count: usize) -> Self {
        if count >= self.rows.num_rows() {
            return self;
        }
        let scanned = self.passes.and_then(|passes| passes.values().set_indices().nth(count));
        Self { rows: self.rows.slice(0, count), scanned: scanned.unwrap_or(count), passes: None }
    }
}

impl Shape {
    pub fn load(table: &Table, timeline: &Timeline, settings: &Settings) -> Result<Self> {
        let (table_schema, query) = (TableSchema::load(table, timeline)?, &settings.query);
        let filter = query.filter.as_deref();
        let selection =
            Selection::new(table.config(), &table_schema, &query.columns, query.meta_columns, filter)?;
        let mut schema = selection.schema();
        if settings.changes {
            if schema.fields().iter().any(|field| field.name().eq_ignore_ascii_case(CHANGE_COLUMN)) {
                return Err(Error::usage(format!(
                    "the table has a column {CHANGE_COLUMN} of its own: leave it out with --columns"
                )));
            }
            let change = Arc::new(Field::new(CHANGE_COLUMN, DataType::Utf8, false));
            schema =
                Arc::new(Schema::new(schema.fields().iter().cloned().chain([change]).collect::<Fields>()));
        }
        Ok(Self { table_schema, selection, schema, has_changes: settings.changes })
    }

    /// `stored` starts at the split's row `first`.
    pub fn piece(
        &self,
        stored: &RecordBatch,
        partition: &str,
        labels: &Labels,
        first: usize,
    ) -> Result<Piece> {
        let (mut rows, scanned) = (self.selection.project(stored, partition)?, stored.num_rows());
        if self.has_changes {
            let columns = rows.columns().iter().cloned().chain([labels.column(first, scanned)]);
            rows = RecordBatch::try_new(Arc::clone(&self.schema), columns.collect())?;
        }
        let passes = self.selection.matches(stored, partition)?;
        if let Some(passes) = &passes {
            rows = filter_record_batch(&rows, passes)?;
        }
        Ok(Piece { rows, scanned, passes })
    }
}
