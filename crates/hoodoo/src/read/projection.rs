//! The columns of a read: which stored ones it needs, and which it rebuilds from partition paths.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray, new_null_array};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{Fields, Schema, SchemaRef};
use hoodoo_format::config::TableConfig;

use super::Query;
use crate::error::{Context, Error, Result};
use crate::schema::{TableSchema, names, rebuilt};

const NULL_PARTITIONS: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", ""];

enum Source {
    /// The position in the batches that are read.
    Stored(usize),
    /// The position among the partition fields.
    Path(usize),
}

pub(super) struct Projection {
    schema: SchemaRef,
    sources: Vec<Source>,
    stored: Vec<usize>,
    partition_fields: Vec<String>,
    is_hive_style: bool,
    is_url_encoded: bool,
}

impl Projection {
    pub(super) fn new(config: &TableConfig, table: &TableSchema, query: &Query) -> Result<Self> {
        let file = table.file_schema();
        let all: Fields = file.fields().iter().chain(table.path_columns()).cloned().collect();
        let mut chosen: Vec<_> = (0..table.meta_columns()).filter(|_| query.meta_columns).collect();
        let implied = chosen.len();
        for name in &query.columns {
            match position(&names(&all), name)? {
                at if at < implied => {}
                at if chosen.contains(&at) => {
                    return Err(Error::usage(format!("column {name} is named twice")));
                }
                at => chosen.push(at),
            }
        }
        if query.columns.is_empty() {
            chosen.extend(table.meta_columns()..all.len());
        }

        let mut stored = Vec::new();
        let sources = chosen.iter().map(|&at| match at.checked_sub(file.fields().len()) {
            Some(field) => Source::Path(field),
            None => {
                stored.push(at);
                Source::Stored(stored.len() - 1)
            }
        });
        // The fields' metadata is for Hoodoo's own writer.
        let fields = chosen.iter().map(|&at| rebuilt(&all[at], &mut Clone::clone));
        Ok(Self {
            schema: Arc::new(Schema::new(fields.collect::<Fields>())),
            sources: sources.collect(),
            stored,
            partition_fields: names(&table.path_columns().into()).into_iter().map(str::to_owned).collect(),
            is_hive_style: config.hive_style_partitions(),
            is_url_encoded: config.url_encodes_partitions(),
        })
    }

    pub(super) fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// The columns of the file schema to read.
    pub(super) fn stored(&self) -> &[usize] {
        &self.stored
    }

    pub(super) fn apply(&self, stored: &RecordBatch, partition: &str) -> Result<RecordBatch> {
        let rows = stored.num_rows();
        let columns = self.sources.iter().zip(self.schema.fields()).map(|(source, field)| match *source {
            Source::Stored(at) => Ok(cast(stored.column(at), field.data_type())?),
            Source::Path(at) => {
                let Some(value) = self.path_value(partition, at)? else {
                    return Ok(new_null_array(field.data_type(), rows));
                };
                let strictly = CastOptions { safe: false, ..CastOptions::default() };
                let values =
                    cast_with_options(&StringArray::new_repeated(value, rows), field.data_type(), &strictly);
                values.context(|| format!("cannot read column {} from partition {partition}", field.name()))
            }
        });
        let columns = columns.collect::<Result<Vec<ArrayRef>>>()?;
        Ok(RecordBatch::try_new_with_options(
            self.schema(),
            columns,
            &RecordBatchOptions::new().with_row_count(Some(rows)),
        )?)
    }

    fn path_value(&self, partition: &str, field: usize) -> Result<Option<String>> {
        let values = self.split(partition).ok_or_else(|| {
            let fields = self.partition_fields.join(", ");
            Error::failed(format!("partition {partition} does not hold one value for each of {fields}"))
        })?;
        let value = Some(values[field]).filter(|value| !NULL_PARTITIONS.contains(value));
        Ok(value.map(|value| if self.is_url_encoded { unescaped(value) } else { value.to_owned() }))
    }

    /// A value may itself have a `/`, which leaves no doubt if the fields are named or there is only one.
    fn split<'a>(&self, partition: &'a str) -> Option<Vec<&'a str>> {
        let (first, later) = self.partition_fields.split_first()?;
        if !self.is_hive_style {
            let values: Vec<_> =
                if later.is_empty() { vec![partition] } else { partition.split('/').collect() };
            return (values.len() == self.partition_fields.len()).then_some(values);
        }
        let (mut values, mut rest) = (Vec::new(), partition.strip_prefix(&format!("{first}="))?);
        for field in later {
            let (value, after) = rest.split_once(&format!("/{field}="))?;
            values.push(value);
            rest = after;
        }
        values.push(rest);
        Some(values)
    }
}

fn position(columns: &[&str], name: &str) -> Result<usize> {
    let loosely = || columns.iter().position(|column| column.eq_ignore_ascii_case(name));
    columns.iter().position(|column| *column == name).or_else(loosely).ok_or_else(|| {
        let nearest = columns.iter().min_by_key(|column| strsim::damerau_levenshtein(column, name));
        let hint = nearest.map(|column| format!(" (the nearest is {column})")).unwrap_or_default();
        Error::usage(format!("the table has no column {name:?}{hint}"))
    })
}

/// Undoes Java's `PartitionPathEncodeUtils.escapePathName`, which escapes ASCII characters only.
fn unescaped(value: &str) -> String {
    let mut pieces = value.split('%');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let code =
            piece.split_at_checked(2).and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest)));
        let (first, rest) = code.unwrap_or((b'%', piece));
        text.push(first.into());
        text.push_str(rest);
    }
    text
}
