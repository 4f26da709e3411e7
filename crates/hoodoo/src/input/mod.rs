//! What a write takes in: files or Arrow batches, turned into rows of the table's schema.
//!
//! Files are read twice. The survey finds their columns and types, so that the schema is settled before a
//! row is written. The second reading decodes and casts on several threads, and keeps the rows' order.

mod avro;
mod cast;
mod declared;
mod fit;
mod formats;
mod names;
mod ordered;
mod reading;
mod rejects;
mod settings;
mod shape;
mod sources;
mod spool;
mod survey;
mod text;

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch, RecordBatchReader};
use arrow::datatypes::Fields;

use self::declared::Declared;
use self::fit::Fitter;
use self::formats::Context;
pub(crate) use self::formats::{MAX_RECORD_BYTES, count_lines, json_scan};
pub(crate) use self::names::column_name;
use self::reading::Assembler;
pub use self::reading::Batches;
use self::rejects::Origin;
pub(crate) use self::rejects::{Address, Place};
pub use self::rejects::{Fault, Rejects};
pub use self::settings::{DateOrder, DecimalMark, Format, InputSettings, NewColumns};
pub(crate) use self::sources::walk;
pub(crate) use self::spool::{DELETE_COLUMN, Spool, Spooled};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::schema::TableSchema;

/// Rows to write, not yet read.
pub struct Input {
    data: Data,
    settings: InputSettings,
    /// Those of the run that this input is one of many of.
    rejects: Option<Rejects>,
}

enum Data {
    Spooled(Spooled),
    Files(Vec<PathBuf>),
    Batches(Box<dyn RecordBatchReader + Send>),
}

/// The table that an input is meant for.
pub struct Target<'a> {
    /// Names the Avro records of a new schema.
    pub table_name: &'a str,
    /// `None` for a new table.
    pub schema: Option<&'a TableSchema>,
    /// The key, partition and ordering columns. The input must have them, and their types stay as they are.
    pub required: &'a [String],
    /// For a delete, the only columns to read. The others are null, or zero where null is not allowed.
    pub only: Option<&'a [String]>,
    /// The options of the write.
    pub options: &'a Options,
    /// About what the rows on their way may take.
    pub memory_bytes: u64,
}

/// An input whose schema is settled.
pub struct Opened {
    /// The table's schema with this input: new, unchanged or evolved.
    pub schema: TableSchema,
    /// The rows, in the input's order.
    pub batches: Batches,
    /// Where bad records go.
    pub rejects: Rejects,
    /// The table's columns that the input lacks.
    pub absent: Vec<String>,
    /// What the user should know: columns that were renamed, added or promoted, and lines that were skipped.
    pub notes: Vec<String>,
}

/// Some rows of an input, at least one.
#[derive(Clone, Debug)]
pub struct InputBatch {
    /// The user's columns of [`TableSchema::file_schema`], then [`TableSchema::path_columns`]. A change
    /// stream adds a column that marks its deletes.
    pub rows: RecordBatch,
    origin: Origin,
}

impl InputBatch {
    /// True for the rows that delete their key, if the input mixes deletes with upserts.
    pub(crate) fn deletes(&self) -> Option<&BooleanArray> {
        let is_marked = self.rows.schema_ref().fields().last()?.metadata().contains_key(DELETE_COLUMN);
        self.rows.columns().last().filter(|_| is_marked)?.as_boolean_opt()
    }
}

impl Input {
    /// Files, folders and glob patterns, in this order. `-` is standard input.
    pub fn files(paths: Vec<PathBuf>, settings: InputSettings) -> Self {
        Self { data: Data::Files(paths), settings, rejects: None }
    }

    /// Arrow batches. They are read once, as the write proceeds.
    pub fn batches(reader: impl RecordBatchReader + Send + 'static) -> Self {
        Self { data: Data::Batches(Box::new(reader)), settings: InputSettings::default(), rejects: None }
    }

    /// Records that have arrived one by one.
    pub(crate) fn spooled(spooled: Spooled, settings: InputSettings) -> Self {
        let format = spooled.content.format.or(settings.format);
        Self { data: Data::Spooled(spooled), settings: InputSettings { format, ..settings }, rejects: None }
    }

    /// The same input, with its bad records in the file of `rejects`.
    pub(crate) fn with_rejects(self, rejects: &Rejects) -> Self {
        Self { rejects: Some(rejects.clone()), ..self }
    }

    /// The same input, read with other settings.
    pub fn with_settings(self, settings: InputSettings) -> Self {
        Self { settings, ..self }
    }

    /// Surveys the input and settles the schema.
    pub fn open(self, target: &Target<'_>) -> Result<Opened> {
        let Self { data, settings, rejects } = self;
        let existing = target.schema.filter(|schema| !user_fields(schema).is_empty());
        let spooled = if let Data::Spooled(spooled) = &data { Some(spooled.clone()) } else { None };
        let mut declared = settings.schema.as_deref().map(Declared::parse).transpose()?;
        if let Some(spooled) = &spooled {
            let stored = existing.map(user_fields).unwrap_or_default();
            declared = spooled.declare(declared, &stored, settings.new_columns);
        }
        let guesses_types = existing.is_none() && declared.is_none() && matches!(data, Data::Files(_));
        let mut fitter = Fitter::new(existing, declared, settings.new_columns, target)?;
        let content = spooled.map(|spooled| spooled.content);
        fitter.is_piecemeal = content.as_ref().is_some_and(|content| content.format.is_some());
        fitter.has_deletes = content.as_ref().is_some_and(|content| content.has_deletes);

        let rejects = rejects.unwrap_or_else(|| Rejects::new(target.options, settings.rejects.clone()));
        let rejects = rejects.of_one_write(content);
        let mut context = Context::new(settings, fitter.fields().clone(), target);
        context.has_a_record_a_line = fitter.is_piecemeal;
        let context = Arc::new(context);
        let (columns, feed, mut notes) = match data {
            Data::Files(paths) => survey::files(
                sources::find(&paths, &target.options.spill_dir())?,
                &context,
                &rejects,
                &fitter,
            )?,
            Data::Spooled(spooled) => survey::files(spooled.sources(), &context, &rejects, &fitter)?,
            Data::Batches(reader) => survey::batches(reader, &context, &fitter)?,
        };
        let (schema, absent) = fitter.fit(&columns)?;
        let is_blank = |column: &shape::Column| matches!(column.shape, shape::Shape::Unknown);
        if guesses_types && !columns.list.is_empty() && columns.list.iter().all(is_blank) {
            return Err(Error::failed(
                "the input has no values that show the types of a new table's columns: give them with --schema",
            ));
        }
        if user_fields(&schema).is_empty() {
            return Err(Error::failed(
                "the input has no columns to make a table of: give them with --schema",
            ));
        }
        let assembler = Assembler::new(user_fields(&schema), &fitter);
        notes.append(&mut fitter.notes);
        let batches = Batches::new(feed, assembler, &context, rejects.clone());
        Ok(Opened { schema, batches, rejects, absent, notes })
    }
}

/// The columns of an [`InputBatch`].
fn user_fields(schema: &TableSchema) -> Fields {
    let file_schema = schema.file_schema();
    file_schema.fields().iter().skip(schema.meta_columns()).chain(schema.path_columns()).cloned().collect()
}
