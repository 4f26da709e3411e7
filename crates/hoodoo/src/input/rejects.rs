//! Bad records: naming them, and setting them aside.

use std::fmt;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::util::display::array_value_to_string;
use bytes::Bytes;
use serde::Serialize;
use serde_json::{Map, Value};

use super::{InputBatch, Target};
use crate::error::{Context, Error, Result};
use crate::options::keys;

/// How much of a value a message shows.
const SHOWN_CHARS: usize = 80;

/// What is wrong with one row of a batch.
#[derive(Clone, Debug)]
pub struct Fault {
    pub(super) row: usize,
    pub(super) column: String,
    pub(super) value: Option<String>,
    pub(super) reason: String,
}

impl Fault {
    /// `column` is empty if the record is wrong as a whole.
    pub fn new(row: usize, column: impl Into<String>, reason: impl fmt::Display) -> Self {
        Self { row, column: column.into(), value: None, reason: reason.to_string() }
    }

    /// The same fault, of the value `value`.
    pub(super) fn of(self, value: impl Into<String>) -> Self {
        Self { value: Some(value.into()), ..self }
    }
}

/// Where the rows of a batch came from.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    pub(super) source: Arc<str>,
    pub(super) places: Places,
}

#[derive(Clone, Debug)]
pub(super) enum Places {
    /// Consecutive rows of a binary file, after so many others.
    After(u64),
    /// The rows of a binary file, counted from 1.
    Rows(Vec<u64>),
    /// The records in a stretch of text.
    Lines(Bytes, Vec<Span>),
}

/// A record in a stretch of text.
#[derive(Clone, Debug)]
pub(super) struct Span {
    /// The line of the file on which it starts.
    pub(super) line: u64,
    pub(super) bytes: Range<usize>,
}

/// One line of the rejects file.
#[derive(Debug, Serialize)]
pub(super) struct Rejected {
    file: String,
    #[serde(flatten)]
    place: Place,
    column: Option<String>,
    value: Option<String>,
    reason: String,
    record: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Place {
    Line(u64),
    Row(u64),
}

impl Rejected {
    /// The record of `text` at `span`.
    pub(super) fn text(source: &str, text: &[u8], span: &Span, fault: Fault) -> Self {
        let record = String::from_utf8_lossy(text.get(span.bytes.clone()).unwrap_or_default());
        Self::new(source, Place::Line(span.line), record.trim_end_matches(['\r', '\n']).into(), fault)
    }

    fn new(source: &str, place: Place, record: Value, fault: Fault) -> Self {
        let Fault { column, value, reason, .. } = fault;
        let column = Some(column).filter(|column| !column.is_empty());
        Self { file: source.to_owned(), place, column, value, reason, record }
    }
}

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place {
            Place::Line(line) => write!(f, "{}, line {line}", self.file)?,
            Place::Row(row) => write!(f, "{}, row {row}", self.file)?,
        }
        self.column.iter().try_for_each(|column| write!(f, ", column {column}"))?;
        match &self.value {
            Some(value) => write!(f, ": {} {}", shown(value), self.reason),
            None => write!(f, ": {}", self.reason),
        }
    }
}

/// A value as a message quotes it.
pub(super) fn shown(value: &str) -> String {
    match value.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{:?}...", &value[..end]),
        None => format!("{value:?}"),
    }
}

impl InputBatch {
    /// The batch without the rows of `faults`, which join `rejected`, each with its first fault.
    pub(super) fn without(self, faults: Vec<Fault>, rejected: &mut Vec<Rejected>) -> Result<Self> {
        let Self { rows, origin: Origin { source, places } } = self;
        let mut keep = vec![true; rows.num_rows()];
        for fault in faults {
            let row = fault.row;
            if !keep.get_mut(row).is_some_and(std::mem::take) {
                continue;
            }
            let numbered =
                |number, fault| Rejected::new(&source, Place::Row(number), record(&rows, row), fault);
            rejected.push(match &places {
                Places::After(before) => numbered(before + row as u64 + 1, fault),
                Places::Rows(numbers) => numbered(numbers[row], fault),
                Places::Lines(text, spans) => Rejected::text(&source, text, &spans[row], fault),
            });
        }
        let places = match places {
            Places::After(before) => Places::Rows(kept(before + 1.., &keep)),
            Places::Rows(numbers) => Places::Rows(kept(numbers, &keep)),
            Places::Lines(text, spans) => Places::Lines(text, kept(spans, &keep)),
        };
        let rows = filter_record_batch(&rows, &BooleanArray::from(keep))?;
        Ok(Self { rows, origin: Origin { source, places } })
    }
}

fn kept<T>(items: impl IntoIterator<Item = T>, keep: &[bool]) -> Vec<T> {
    keep.iter().zip(items).filter_map(|(keep, item)| keep.then_some(item)).collect()
}

/// A row of a binary file, with each value as text.
fn record(rows: &RecordBatch, row: usize) -> Value {
    let values = rows.schema_ref().fields().iter().zip(rows.columns()).map(|(field, column)| {
        let text = column.is_valid(row).then(|| array_value_to_string(column, row).ok());
        (field.name().clone(), text.flatten().into())
    });
    values.collect::<Map<_, _>>().into()
}

/// Takes the bad records of one write. Clones share their count and file.
#[derive(Clone, Debug)]
pub struct Rejects(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    allowed: bool,
    wanted_path: Option<PathBuf>,
    written: Mutex<Written>,
}

#[derive(Debug, Default)]
struct Written {
    count: u64,
    file: Option<(File, PathBuf)>,
}

impl Rejects {
    pub(super) fn new(target: &Target<'_>, wanted_path: Option<PathBuf>) -> Self {
        let allowed = target.options.get(&keys::IGNORE_FAILED);
        Self(Arc::new(Parts { allowed, wanted_path, written: Mutex::default() }))
    }

    /// Fails and names the first of `faults`. Under `write.ignore.failed`, sets their rows aside instead, and
    /// returns the rest, which may be none.
    pub fn remove(&self, batch: InputBatch, faults: Vec<Fault>) -> Result<InputBatch> {
        if faults.is_empty() {
            return Ok(batch);
        }
        let mut rejected = Vec::new();
        let rest = batch.without(faults, &mut rejected)?;
        self.record(rejected).map(|()| rest)
    }

    /// How many records have been set aside.
    pub fn count(&self) -> u64 {
        self.written().count
    }

    /// The file that holds them, if there are any.
    pub fn file(&self) -> Option<PathBuf> {
        self.written().file.as_ref().map(|(_, path)| path.clone())
    }

    /// Fails unless bad records may be set aside.
    pub(super) fn admit(&self, record: &Rejected) -> Result<()> {
        let remedy = "To set bad records aside and write the rest, add -o write.ignore.failed=true.";
        if self.0.allowed { Ok(()) } else { Err(Error::failed(record).followed_by(remedy)) }
    }

    pub(super) fn record(&self, mut rejected: Vec<Rejected>) -> Result<()> {
        rejected.sort_by_key(|record| record.place);
        let Some(first) = rejected.first() else { return Ok(()) };
        self.admit(first)?;
        let mut lines = Vec::new();
        for record in &rejected {
            serde_json::to_writer(&mut lines, record)?;
            lines.push(b'\n');
        }
        let written = &mut *self.written();
        let (file, path) = match &mut written.file {
            Some(open) => open,
            none => none.insert(self.create()?),
        };
        file.write_all(&lines).context(|| format!("cannot write {}", path.display()))?;
        written.count += rejected.len() as u64;
        Ok(())
    }

    fn create(&self) -> Result<(File, PathBuf)> {
        let opened = match &self.0.wanted_path {
            Some(path) => {
                OpenOptions::new().create(true).append(true).open(path).map(|file| (file, path.clone()))
            }
            None => (tempfile::Builder::new().prefix("hoodoo-rejects-").suffix(".jsonl").tempfile_in("."))
                .and_then(|file| Ok(file.keep()?)),
        };
        opened.context(|| "cannot make the file for bad records (choose another with --rejects)")
    }

    fn written(&self) -> MutexGuard<'_, Written> {
        self.0.written.lock().unwrap_or_else(|poison| poison.into_inner())
    }
}
