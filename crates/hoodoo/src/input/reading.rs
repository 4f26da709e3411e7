//! The second reading: decoded rows become batches in the table's schema.

use std::collections::HashMap;
use std::iter;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, RecordBatchReader, StringArray};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};

use super::cast::{Caster, Failure, placeholders};
use super::fit::Fitter;
use super::formats::{self, Context, Decoded};
use super::ordered::{Ordered, Tasks, then};
use super::rejects::{Rejected, Rejects};
use super::sources::Source;
use super::text::Notation;
use super::{DELETE_COLUMN, InputBatch, names};
use crate::error::{Context as _, Result};

/// What has been surveyed, and is now to be read.
pub(super) enum Feed {
    Files(Vec<(Arc<Source>, Notation)>),
    Batches(Box<dyn RecordBatchReader + Send>, Notation),
}

/// The rows of an input, in order. Reading starts with the first call of `next`, and ends at an error.
pub struct Batches {
    waiting: Option<Tasks<Assembled>>,
    running: Option<Ordered<Assembled>>,
    context: Arc<Context>,
    rejects: Rejects,
}

type Assembled = (InputBatch, Vec<Rejected>);

impl Batches {
    pub(super) fn new(feed: Feed, assembler: Assembler, context: &Arc<Context>, rejects: Rejects) -> Self {
        let (assembler, shared) = (Arc::new(assembler), Arc::clone(context));
        let tasks: Tasks<Assembled> = match feed {
            Feed::Batches(reader, notation) => {
                let decoded = formats::batches(reader, "the input".into(), 0, context);
                then(Ok(decoded), move |rows| assembler.assemble(rows?, &[], notation))
            }
            Feed::Files(files) => Box::new(files.into_iter().flat_map(move |(source, notation)| {
                let assembler = Arc::clone(&assembler);
                let decoded = formats::open(&source, &shared).and_then(|file| file.read(&assembler.read));
                then(decoded, move |rows| {
                    let assemble = |rows| assembler.assemble(rows, &source.folder_columns, notation);
                    rows.and_then(assemble).context(|| &source.name)
                })
            })),
        };
        Self { waiting: Some(tasks), running: None, context: Arc::clone(context), rejects }
    }

    fn advance(&mut self) -> Result<Option<InputBatch>> {
        if let Some(tasks) = self.waiting.take() {
            self.running = Some(Ordered::start(tasks, self.context.threads, self.context.batches_ahead)?);
        }
        for assembled in self.running.iter_mut().flatten() {
            let (batch, rejected) = assembled?;
            self.rejects.record(rejected)?;
            if batch.rows.num_rows() > 0 {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }
}

impl Iterator for Batches {
    type Item = Result<InputBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().inspect_err(|_| self.running = None).transpose()
    }
}

/// Makes the table's columns from whichever a file has.
pub(super) struct Assembler {
    schema: SchemaRef,
    /// The columns that are read: all, but for a delete.
    read: Fields,
    /// One for each of those.
    licences: Vec<Licence>,
}

/// What a column may do that others may not.
struct Licence {
    may_round: bool,
    may_lack: bool,
}

impl Assembler {
    pub(super) fn new(fields: Fields, fitter: &Fitter<'_>) -> Self {
        // The metadata tells it from a column that the table has under the same name.
        let metadata = HashMap::from([(DELETE_COLUMN.to_owned(), String::new())]);
        let mark = Field::new(DELETE_COLUMN, DataType::Boolean, true).with_metadata(metadata);
        let mark = fitter.has_deletes.then(|| Arc::new(mark));
        let read: Fields =
            fields.iter().filter(|field| fitter.reads(field.name())).chain(&mark).cloned().collect();
        let fields: Fields = fields.iter().chain(&mark).cloned().collect();
        let licence = |name| Licence { may_round: fitter.is_declared(name), may_lack: fitter.may_lack(name) };
        let licences = read.iter().map(|field| licence(field.name().as_str())).collect();
        Self { schema: Arc::new(Schema::new(fields)), read, licences }
    }

    /// Casts, takes out the rows that cannot be cast, and tries again.
    fn assemble(
        &self,
        decoded: Decoded,
        folders: &[(String, Option<String>)],
        notation: Notation,
    ) -> Result<Assembled> {
        let Decoded { mut batch, mut rejected, is_text } = decoded;
        loop {
            match self.columns(&batch.rows, folders, Caster { notation, is_text, may_round: false }) {
                Ok(columns) => {
                    let options = RecordBatchOptions::new().with_row_count(Some(batch.rows.num_rows()));
                    batch.rows =
                        RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &options)?;
                    return Ok((batch, rejected));
                }
                Err(Failure::Rows(faults)) => batch = batch.without(faults, &mut rejected)?,
                Err(Failure::Whole(error)) => return Err(error),
            }
        }
    }

    fn columns(
        &self,
        rows: &RecordBatch,
        folders: &[(String, Option<String>)],
        caster: Caster,
    ) -> Result<Vec<ArrayRef>, Failure> {
        let mut given: Vec<Option<ArrayRef>> = vec![None; self.read.len()];
        let own =
            rows.schema_ref().fields().iter().map(|field| field.name()).zip(rows.columns().iter().cloned());
        let repeated =
            |value| Arc::new(StringArray::from_iter(iter::repeat_n(value, rows.num_rows()))) as ArrayRef;
        for (likely, (name, column)) in own.enumerate() {
            if let Some(at) = names::find(&self.read, name, likely) {
                given[at] = Some(column);
            }
        }
        for (name, value) in folders.iter().rev() {
            if let Some(at) = names::find(&self.read, name, 0) {
                given[at].get_or_insert_with(|| repeated(value.as_deref()));
            }
        }
        let cast = self.read.iter().zip(given).zip(&self.licences).map(
            |((field, column), &Licence { may_round, may_lack })| match column {
                None if may_lack => Ok(placeholders(field, rows.num_rows())?),
                column => Caster { may_round, ..caster }.field(column.as_ref(), field, rows.num_rows(), None),
            },
        );
        let mut cast = self.read.iter().zip(Failure::gather(cast)?).peekable();
        let all = self.schema.fields().iter().map(|field| {
            match cast.next_if(|(read, _)| Arc::ptr_eq(read, field)) {
                Some((_, column)) => Ok(column),
                None => Ok(placeholders(field, rows.num_rows())?),
            }
        });
        all.collect()
    }
}
