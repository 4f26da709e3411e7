//! The columns and rows that a reader asks for, and the stored columns that it takes to make them.

mod paths;

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, StringArray, new_null_array};
use arrow::compute::{cast, filter_record_batch};
use arrow::datatypes::{Fields, Schema, SchemaRef};
use hoodoo_format::config::TableConfig;

use self::paths::Paths;
use crate::error::{Context, Error, Result};
use crate::filter::{Column, Extent, Filter, Keys};
use crate::schema::{TableSchema, rebuilt, strict_cast};

/// A choice of columns and a condition on rows, bound to one schema.
#[derive(Debug)]
pub struct Selection {
    schema: SchemaRef,
    /// The columns of the file schema, then those that only paths hold.
    all: Fields,
    file_columns: usize,
    /// Positions in `all`.
    chosen: Vec<usize>,
    stored: Vec<usize>,
    filter: Arc<Filter>,
    paths: Paths,
}

impl Selection {
    /// `columns` are top-level ones, and none stands for all of the user's. `filter` is what would follow `WHERE`.
    pub fn new(
        config: &TableConfig,
        table: &TableSchema,
        columns: &[String],
        meta_columns: bool,
        filter: Option<&str>,
    ) -> Result<Self> {
        let all = table.all_columns();
        let mut chosen: Vec<_> = (0..table.meta_columns()).filter(|_| meta_columns).collect();
        let implied = chosen.len();
        for name in columns {
            match Column::find(&all, name)?.path[..] {
                [at] if at < implied => {}
                [at] if chosen.contains(&at) => {
                    return Err(Error::usage(format!("column {name} is named twice")));
                }
                [at] => chosen.push(at),
                _ => {
                    return Err(Error::usage(format!(
                        "{name} lies inside a column: only whole ones can be read"
                    )));
                }
            }
        }
        if columns.is_empty() {
            chosen.extend(table.meta_columns()..all.len());
        }
        let filter = filter.map_or_else(|| Ok(Filter::none()), |sql| Filter::parse(sql, &all))?;
        // The fields' metadata is for Hoodoo's own writer.
        let fields: Fields = chosen.iter().map(|&at| rebuilt(&all[at], &mut Clone::clone)).collect();
        let selection = Self {
            schema: Arc::new(Schema::new(fields)),
            file_columns: table.file_schema().fields().len(),
            all,
            chosen,
            stored: Vec::new(),
            filter: Arc::new(Filter::none()),
            paths: Paths::new(config, table),
        };
        Ok(selection.with_filter(filter))
    }

    pub(crate) fn with_filter(self, filter: Filter) -> Self {
        let mut stored: Vec<_> = self.chosen.iter().copied().filter(|&at| at < self.file_columns).collect();
        for at in filter.columns().iter().map(|column| column.path[0]) {
            if at < self.file_columns && !stored.contains(&at) {
                stored.push(at);
            }
        }
        Self { stored, filter: Arc::new(filter), ..self }
    }

    /// The schema of what is delivered.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// The columns of the file schema to read. The batches given to this selection start with them.
    pub fn stored(&self) -> &[usize] {
        &self.stored
    }

    pub(crate) fn filter(&self) -> &Arc<Filter> {
        &self.filter
    }

    /// The chosen columns of the rows that pass.
    pub fn apply(&self, stored: &RecordBatch, partition: &str) -> Result<RecordBatch> {
        let projected = self.project(stored, partition)?;
        let Some(passes) = self.matches(stored, partition)? else { return Ok(projected) };
        Ok(filter_record_batch(&projected, &passes)?)
    }

    /// Which rows pass. `None` if there is no filter.
    pub fn matches(&self, stored: &RecordBatch, partition: &str) -> Result<Option<BooleanArray>> {
        if self.filter.is_none() {
            return Ok(None);
        }
        let values = |column: &Column| column.values(&self.column(column.path[0], stored, partition)?);
        let columns = self.filter.columns().iter().map(values).collect::<Result<Vec<_>>>()?;
        Ok(Some(self.filter.matches(&columns, stored.num_rows())?.into()))
    }

    /// The chosen columns of every row.
    pub fn project(&self, stored: &RecordBatch, partition: &str) -> Result<RecordBatch> {
        let columns = self.chosen.iter().zip(self.schema.fields());
        let columns =
            columns.map(|(&at, field)| Ok(cast(&self.column(at, stored, partition)?, field.data_type())?));
        let options = RecordBatchOptions::new().with_row_count(Some(stored.num_rows()));
        Ok(RecordBatch::try_new_with_options(self.schema(), columns.collect::<Result<_>>()?, &options)?)
    }

    /// False only if no row of the partition can pass.
    pub fn may_match_partition(&self, partition: &str) -> bool {
        self.filter.may_match(&self.partition_extents(partition))
    }

    /// What the path says of each of the filter's columns.
    pub(crate) fn partition_extents(&self, partition: &str) -> Vec<Extent> {
        let extent = |column: &Column| match column.path[0].checked_sub(self.file_columns) {
            None => self.paths.extent(partition, column),
            Some(field) => {
                let value = self.path_column(field, partition, 1);
                let extent = value.and_then(|value| Ok(Extent::of_rows(&value, &Keys::of(&value)?, 0..1)));
                extent.unwrap_or(Extent::UNKNOWN)
            }
        };
        self.filter.columns().iter().map(extent).collect()
    }

    fn column(&self, at: usize, stored: &RecordBatch, partition: &str) -> Result<ArrayRef> {
        match self.stored.iter().position(|&column| column == at) {
            Some(place) => Ok(Arc::clone(stored.column(place))),
            None => self.path_column(at - self.file_columns, partition, stored.num_rows()),
        }
    }

    fn path_column(&self, field: usize, partition: &str, rows: usize) -> Result<ArrayRef> {
        let column = &self.all[self.file_columns + field];
        let Some(value) = self.paths.value(partition, field)? else {
            return Ok(new_null_array(column.data_type(), rows));
        };
        strict_cast(&(Arc::new(StringArray::new_repeated(value, rows)) as ArrayRef), column.data_type())
            .context(|| format!("cannot read column {} from partition {partition}", column.name()))
    }
}
