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
mod survey;
mod text;

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::Fields;

use self::declared::Declared;
use self::fit::Fitter;
use self::formats::Context;
pub use self::names::column_name;
use self::reading::Assembler;
pub use self::reading::Batches;
use self::rejects::Origin;
pub use self::rejects::{Fault, Rejects};
pub use self::settings::{DateOrder, DecimalMark, Format, InputSettings, NewColumns};
use crate::error::{Error, Result};
use crate::options::{Options, keys};
use crate::schema::TableSchema;

/// Rows to write, not yet read.
pub struct Input {
    data: Data,
    settings: InputSettings,
}

enum Data {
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
    /// The user's columns of [`TableSchema::file_schema`], then [`TableSchema::path_columns`].
    pub rows: RecordBatch,
    origin: Origin,
}

impl Input {
    /// Files, folders and glob patterns, in this order. `-` is standard input.
    pub fn files(paths: Vec<PathBuf>, settings: InputSettings) -> Self {
        Self { data: Data::Files(paths), settings }
    }

    /// Arrow batches. They are read once, as the write proceeds.
    pub fn batches(reader: impl RecordBatchReader + Send + 'static) -> Self {
        Self { data: Data::Batches(Box::new(reader)), settings: InputSettings::default() }
    }

    /// The same input, read with other settings.
    pub fn with_settings(self, settings: InputSettings) -> Self {
        Self { settings, ..self }
    }

    /// Surveys the input and settles the schema.
    pub fn open(self, target: &Target<'_>) -> Result<Opened> {
        let Self { data, settings } = self;
        let existing = target.schema.filter(|schema| !user_fields(schema).is_empty());
        let declared = settings.schema.as_deref().map(Declared::parse).transpose()?;
        let mut fitter = Fitter::new(existing, declared, settings.new_columns, target)?;

        let rejects = Rejects::new(target, settings.rejects.clone());
        let context = Arc::new(Context::new(settings, fitter.fields().clone(), target));
        let (columns, feed, mut notes) = match data {
            Data::Files(paths) => {
                let spill_dir = target.options.given(&keys::SPILL_DIR);
                let spill_dir = spill_dir.map_or_else(std::env::temp_dir, PathBuf::from);
                survey::files(sources::find(&paths, &spill_dir)?, &context, &rejects, &fitter)?
            }
            Data::Batches(reader) => survey::batches(reader, &context, &fitter)?,
        };
        let (schema, absent) = fitter.fit(&columns)?;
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
