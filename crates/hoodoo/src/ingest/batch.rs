//! The records of the next commit.

use std::path::PathBuf;

use arrow::array::RecordBatch;

use crate::error::{Error, Result};
use crate::input::{Address, Fault, Input, InputSettings, Rejects, Spool, Spooled};
use crate::options::{Options, keys};

/// What all the batches of a run have in common.
#[derive(Clone)]
pub(super) struct Pattern {
    name: String,
    spill_dir: PathBuf,
    most_bytes: u64,
    most_records: u64,
    pub rejects: Rejects,
}

impl Pattern {
    pub fn new(name: &str, options: &Options, settings: &InputSettings) -> Result<Self> {
        let limit = |key: &keys::Key<u64>| match options.given(key) {
            Some(0) => Err(Error::usage(format!("{} must be above 0", key.name()))),
            _ => Ok(Some(options.get(key)).filter(|&most| most > 0).unwrap_or(u64::MAX)),
        };
        Ok(Self {
            name: name.to_owned(),
            spill_dir: options.spill_dir(),
            most_bytes: limit(&keys::INGEST_BYTES)?,
            most_records: limit(&keys::INGEST_RECORDS)?,
            rejects: Rejects::new(options, settings.rejects.clone()),
        })
    }
}

/// Either spooled records or whole files.
pub(super) struct Batch {
    pattern: Pattern,
    pub spool: Spool,
    files: Vec<PathBuf>,
    file_bytes: u64,
    pub records: u64,
    pub skipped: u64,
    /// Set while the spool holds only the start of a file, which cannot be written yet.
    pub is_partial: bool,
}

impl Batch {
    pub fn new(pattern: &Pattern) -> Result<Self> {
        Ok(Self {
            spool: Spool::new(&pattern.name, &pattern.spill_dir)?,
            pattern: pattern.clone(),
            files: Vec::new(),
            file_bytes: 0,
            records: 0,
            skipped: 0,
            is_partial: false,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.records == 0 && self.files.is_empty()
    }

    pub fn is_full(&self) -> bool {
        let is_large = self.spool.bytes() + self.file_bytes >= self.pattern.most_bytes;
        !self.is_empty() && (is_large || self.room() == 0 || self.spool.is_crowded())
    }

    /// How many more records it takes.
    pub fn room(&self) -> u64 {
        self.pattern.most_records.saturating_sub(self.records)
    }

    pub fn push_json(&mut self, object: &[u8], from: &Address) -> Result<()> {
        self.records += 1;
        self.spool.push_json(object, from)
    }

    pub fn push_rows(&mut self, rows: &RecordBatch, from: &[Address]) -> Result<()> {
        self.records += rows.num_rows() as u64;
        self.spool.push_rows(rows, from)
    }

    pub fn push_file(&mut self, path: PathBuf, bytes: u64) {
        self.files.push(path);
        self.file_bytes += bytes;
    }

    /// Fails, unless bad records may be set aside.
    pub fn refuse(&self, message: &[u8], from: &Address, fault: Fault) -> Result<()> {
        self.pattern.rejects.refuse(from, message, fault)
    }

    pub fn seal(self) -> Result<Sealed> {
        Ok(Sealed { spooled: self.spool.seal()?, files: self.files, rejects: self.pattern.rejects })
    }
}

/// A batch that can be read as often as its write must be tried.
pub(super) struct Sealed {
    spooled: Spooled,
    files: Vec<PathBuf>,
    pub rejects: Rejects,
}

impl Sealed {
    pub fn input(&self, settings: &InputSettings) -> Input {
        match self.files.is_empty() {
            true => Input::spooled(self.spooled.clone(), settings.clone()),
            false => Input::files(self.files.clone(), settings.clone()),
        }
        .with_rejects(&self.rejects)
    }
}
