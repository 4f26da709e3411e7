//! Bad records: naming them, and setting them aside.

use std::fmt;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::util::display::array_value_to_string;
use bytes::Bytes;
use serde::Serialize;
use serde_json::{Map, Value};

use super::InputBatch;
use super::spool::Content;
use crate::error::{Context, Error, Result};
use crate::options::{Options, keys};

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
#[derive(Clone, Debug, Serialize)]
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
pub(crate) enum Place {
    Line(u64),
    Row(u64),
    Offset(u64),
}

impl Place {
    fn number(self) -> u64 {
        let (Self::Line(number) | Self::Row(number) | Self::Offset(number)) = self;
        number
    }

    pub(crate) fn plus(mut self, count: u64) -> Self {
        let (Self::Line(number) | Self::Row(number) | Self::Offset(number)) = &mut self;
        *number += count;
        self
    }
}

/// Where a record stands in its source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub(crate) source: Arc<str>,
    pub(crate) place: Place,
}

/// The lines or rows of a spool from `first` on, which followed each other in their source.
pub(super) struct Run {
    pub(super) first: u64,
    pub(super) from: Address,
}

impl Run {
    /// Whether the spool's line or row `number` continues the run if it comes from `address`.
    pub(super) fn leads_to(&self, number: u64, address: &Address) -> bool {
        self.from.source == address.source && self.from.place.plus(number - self.first) == address.place
    }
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
            Place::Offset(offset) => write!(f, "{}, offset {offset}", self.file)?,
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
#[derive(Clone)]
pub struct Rejects {
    outlet: Arc<Outlet>,
    count: Arc<AtomicU64>,
    /// The spool whose lines and rows stand for records from elsewhere.
    spool: Option<Arc<Content>>,
}

struct Outlet {
    allowed: bool,
    wanted_path: Option<PathBuf>,
    file: Mutex<Option<(File, PathBuf)>>,
}

impl Rejects {
    /// How the file is named unless the user names it.
    pub(crate) const FILE_PREFIX: &str = "hoodoo-rejects-";

    pub(crate) fn new(options: &Options, wanted_path: Option<PathBuf>) -> Self {
        let outlet =
            Outlet { allowed: options.get(&keys::IGNORE_FAILED), wanted_path, file: Mutex::default() };
        Self { outlet: Arc::new(outlet), count: Arc::default(), spool: None }
    }

    /// The same file, with a count of its own.
    pub(super) fn of_one_write(self, spool: Option<Arc<Content>>) -> Self {
        Self { count: Arc::default(), spool, ..self }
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

    /// The same for a message that cannot be made a row. Unless it is text, it is kept in hexadecimal.
    pub(crate) fn refuse(&self, from: &Address, message: &[u8], fault: Fault) -> Result<()> {
        let record: String = match str::from_utf8(message) {
            Ok(text) if !text.starts_with('\0') => text.to_owned(),
            _ => message.iter().map(|byte| format!("{byte:02x}")).collect(),
        };
        self.record(vec![Rejected::new(&from.source, from.place, record.into(), fault)])
    }

    /// How many records have been set aside.
    pub fn count(&self) -> u64 {
        self.count.load(Ordering::Relaxed)
    }

    /// The file that holds them, if there are any.
    pub fn file(&self) -> Option<PathBuf> {
        self.open().as_ref().map(|(_, path)| path.clone())
    }

    /// Makes that file outlast a power cut.
    pub(crate) fn sync(&self) -> Result<()> {
        // A pipe or a terminal cannot be synced.
        let open = self.open();
        let mut files = open.iter().filter(|(_, path)| path.is_file());
        files.try_for_each(|(file, path)| {
            file.sync_data().context(|| format!("cannot write {}", path.display()))
        })
    }

    /// Fails unless bad records may be set aside.
    pub(super) fn admit(&self, record: &Rejected) -> Result<()> {
        let remedy = "To set bad records aside and write the rest, add -o write.ignore.failed=true.";
        match self.outlet.allowed {
            true => Ok(()),
            false => Err(Error::failed(self.traced(record.clone())).followed_by(remedy)),
        }
    }

    pub(super) fn record(&self, mut rejected: Vec<Rejected>) -> Result<()> {
        rejected.sort_by_key(|record| record.place);
        let Some(first) = rejected.first() else { return Ok(()) };
        self.admit(first)?;
        let (count, mut lines) = (rejected.len() as u64, Vec::new());
        for record in rejected {
            serde_json::to_writer(&mut lines, &self.traced(record))?;
            lines.push(b'\n');
        }
        let open = &mut *self.open();
        let (file, path) = match open {
            Some(open) => open,
            none => none.insert(self.create()?),
        };
        file.write_all(&lines).context(|| format!("cannot write {}", path.display()))?;
        self.count.fetch_add(count, Ordering::Relaxed);
        Ok(())
    }

    /// `record`, with the address that it had before it was spooled.
    fn traced(&self, record: Rejected) -> Rejected {
        let (runs, number) =
            (self.spool.as_ref().map_or(&[][..], |spool| &spool.runs), record.place.number());
        match runs[..runs.partition_point(|run| run.first <= number)].last() {
            Some(Run { first, from }) => {
                Rejected { file: from.source.to_string(), place: from.place.plus(number - first), ..record }
            }
            None => record,
        }
    }

    fn create(&self) -> Result<(File, PathBuf)> {
        let opened = match &self.outlet.wanted_path {
            Some(path) => {
                OpenOptions::new().create(true).append(true).open(path).map(|file| (file, path.clone()))
            }
            None => (tempfile::Builder::new().prefix(Self::FILE_PREFIX).suffix(".jsonl").tempfile_in("."))
                .and_then(|file| Ok(file.keep()?)),
        };
        opened.context(|| "cannot make the file for bad records (choose another with --rejects)")
    }

    fn open(&self) -> MutexGuard<'_, Option<(File, PathBuf)>> {
        self.outlet.file.lock().unwrap_or_else(|poison| poison.into_inner())
    }
}
