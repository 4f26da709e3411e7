//! Records that arrive one by one, kept on disk until they are written.
//!
//! A spool can be read any number of times, so a write that meets a conflict is simply tried again.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Fields, SchemaRef};
use arrow::ipc::writer::StreamWriter;

use super::declared::Declared;
use super::formats::count_lines;
use super::rejects::{Address, Run};
use super::sources::Source;
use super::{Format, NewColumns, names};
use crate::error::{Context, Result};
use crate::memory::{cannot_spill, scratch_file};

/// A boolean column of a spool's records: where it is true, the record deletes its key. No table stores it.
pub(crate) const DELETE_COLUMN: &str = "_hoodoo_delete";

/// Each of these takes memory until the write, so a spool with more is full whatever its size.
const MOST_RUNS: usize = 100_000;
const MOST_PARTS: usize = 2_000;

/// Takes either text or Arrow batches.
pub(crate) struct Spool {
    file: BufWriter<File>,
    bytes: u64,
    /// The lines of text, or the rows of batches.
    places: u64,
    /// The last part, while batches of its schema can join it.
    stream: Option<(SchemaRef, StreamWriter<Vec<u8>>)>,
    content: Content,
}

/// A spool that takes no more.
#[derive(Clone)]
pub(crate) struct Spooled {
    file: Arc<File>,
    pub(super) content: Arc<Content>,
}

pub(super) struct Content {
    name: Arc<str>,
    folder: Arc<Path>,
    /// The bytes of each, and the rows before it.
    parts: Vec<(Range<u64>, u64)>,
    types: Vec<Field>,
    pub(super) runs: Vec<Run>,
    pub(super) format: Option<Format>,
    pub(super) has_deletes: bool,
}

impl Spool {
    /// Messages call the records `name`, where they do not concern a single one.
    pub(crate) fn new(name: &str, folder: &Path) -> Result<Self> {
        let content = Content {
            name: name.into(),
            folder: folder.into(),
            parts: Vec::new(),
            types: Vec::new(),
            runs: Vec::new(),
            format: None,
            has_deletes: false,
        };
        let file =
            BufWriter::with_capacity(256 << 10, scratch_file(folder).context(|| cannot_spill(folder))?);
        Ok(Self { file, bytes: 0, places: 0, stream: None, content })
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) fn is_crowded(&self) -> bool {
        self.content.runs.len() >= MOST_RUNS || self.content.parts.len() >= MOST_PARTS
    }

    /// Adds a JSON object that has no line break.
    pub(crate) fn push_json(&mut self, object: &[u8], from: &Address) -> Result<()> {
        self.content.format = Some(Format::Json);
        self.note(from, 1);
        self.push_bytes(object).and_then(|()| self.push_bytes(b"\n"))
    }

    /// Adds whole lines of CSV.
    pub(crate) fn push_csv(&mut self, lines: &[u8], from: &Address) -> Result<()> {
        self.content.format = Some(Format::Csv);
        self.note(from, count_lines(lines));
        self.push_bytes(lines)
    }

    /// Adds the next bytes of a file in any format.
    pub(crate) fn push_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).context(|| cannot_spill(&self.content.folder))?;
        self.bytes += bytes.len() as u64;
        match self.content.parts.last_mut() {
            Some((part, _)) => part.end = self.bytes,
            None => self.content.parts.push((0..self.bytes, 0)),
        }
        Ok(())
    }

    /// Adds `rows`. `from` has the address of each, or only of the first if the others follow it.
    pub(crate) fn push_rows(&mut self, rows: &RecordBatch, from: &[Address]) -> Result<()> {
        self.content.format = Some(Format::Arrow);
        let (schema, mut stream) = match self.stream.take().filter(|(schema, _)| schema == rows.schema_ref())
        {
            Some(open) => open,
            None => {
                self.content.parts.push((self.bytes..self.bytes, self.places));
                (rows.schema(), StreamWriter::try_new(Vec::new(), rows.schema_ref())?)
            }
        };
        // A stream may end without its end marker.
        stream.write(rows)?;
        self.push_bytes(stream.get_ref())?;
        stream.get_mut().clear();
        self.stream = Some((schema, stream));
        match from {
            [first] => self.note(first, rows.num_rows() as u64),
            each => each.iter().for_each(|address| self.note(address, 1)),
        }
        Ok(())
    }

    /// Gives [`DELETE_COLUMN`] its meaning.
    pub(crate) fn expect_deletes(&mut self) {
        self.content.has_deletes = true;
    }

    /// Says which type a column should get if the table lacks it.
    pub(crate) fn suggest(&mut self, field: &Field) {
        let field = field.clone().with_name(names::column_name(field.name()));
        match self.content.types.iter_mut().find(|known| known.name().eq_ignore_ascii_case(field.name())) {
            Some(known) => *known = field,
            None => self.content.types.push(field),
        }
    }

    pub(crate) fn seal(self) -> Result<Spooled> {
        let file = self.file.into_inner().map_err(std::io::Error::from);
        let file = file.context(|| cannot_spill(&self.content.folder))?;
        Ok(Spooled { file: Arc::new(file), content: Arc::new(self.content) })
    }

    fn note(&mut self, from: &Address, places: u64) {
        let first = self.places + 1;
        if !self.content.runs.last().is_some_and(|run| run.leads_to(first, from)) {
            self.content.runs.push(Run { first, from: from.clone() });
        }
        self.places += places;
    }
}

impl Spooled {
    pub(super) fn sources(&self) -> Vec<Source> {
        let Content { name, folder, parts, .. } = &*self.content;
        let source =
            |(bytes, before): &(Range<u64>, u64)| Source::part(name, &self.file, bytes, *before, folder);
        parts.iter().map(source).collect()
    }

    /// What `--schema` has `given`, with the suggested types of the columns that are new to the table.
    pub(super) fn declare(
        &self,
        given: Option<Declared>,
        table: &Fields,
        new_columns: Option<NewColumns>,
    ) -> Option<Declared> {
        let suggested =
            self.content.types.iter().filter(|field| names::find(table, field.name(), 0).is_none());
        let mut fields: Vec<_> = suggested.cloned().map(Arc::new).collect();
        if fields.is_empty() || new_columns.is_some_and(|choice| choice != NewColumns::Add) {
            return given;
        }
        let given = match given {
            Some(Declared::Avro(_)) => return given,
            Some(Declared::List(given)) => given,
            None => Fields::empty(),
        };
        for field in &given {
            match fields.iter_mut().find(|known| known.name().eq_ignore_ascii_case(field.name())) {
                Some(known) => *known = Arc::clone(field),
                None => fields.push(Arc::clone(field)),
            }
        }
        Some(Declared::List(fields.into()))
    }
}
