//! What an audit found, and what to do about each kind of finding.

use std::fmt::Display;

use serde::Serialize;

use crate::view::FileSlice;

/// The outcome of an audit.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// Errors first, then by kind and subject.
    pub findings: Vec<Finding>,
    /// How much was looked at.
    pub checked: Checked,
    /// Whether the timeline moved during the audit, which can cause findings that a second run lacks.
    pub changed_meanwhile: bool,
}

/// How much an audit looked at.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Checked {
    /// Partition folders.
    pub partitions: usize,
    /// Current base files and logs.
    pub files: usize,
    /// Their total length.
    pub bytes: u64,
    /// The rows that they hold once merged.
    pub rows: u64,
    /// Whether record keys were compared. A table without meta fields stores none.
    pub keys: bool,
    /// The metadata table's indexes that were compared with the files.
    pub indexes: Vec<String>,
}

/// One thing that is wrong.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    /// Whether the table fails the audit because of it.
    pub severity: Severity,
    /// What sort of thing is wrong.
    pub kind: Kind,
    /// The file, partition or instant.
    pub subject: String,
    /// What is wrong with it.
    pub problem: String,
    /// What to do.
    pub remedy: &'static str,
}

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Reads or writes go wrong, or will.
    Error,
    /// Worth knowing, but possibly intended.
    Warning,
}

/// The sorts of finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// A timeline file or the schema cannot be read.
    DamagedTimeline,
    /// A current file that a commit names is not there.
    MissingFile,
    /// A current file has the wrong length or cannot be decoded.
    DamagedFile,
    /// A folder of committed files lacks the file that marks it as a partition.
    UnmarkedPartition,
    /// A file is live although its commit does not name it.
    UnclaimedFile,
    /// A file or log block of an instant that is gone, which will count once older instants are archived.
    Leftover,
    /// A key has several rows, which plain inserts do not explain.
    DoubledKeys,
    /// A base file's bloom filter lacks keys that the file holds.
    WrongBloomFilter,
    /// An instant that nobody is finishing.
    StuckInstant,
    /// The metadata table cannot be read.
    MetadataDamaged,
    /// The metadata table's list of files differs from storage.
    MetadataFiles,
    /// Its column or partition statistics would make a query skip rows.
    MetadataStats,
    /// Its copy of a bloom filter is missing or differs.
    MetadataBloomFilters,
    /// Its record index does not lead to the rows.
    MetadataRecordIndex,
    /// Statistics exclude rows of a column that holds NaN, as Java Hudi's own do.
    NanStats,
    /// A partition's statistics exclude rows of a binary column, as Java Hudi's own do.
    BinaryStats,
    /// A key has several rows, as plain inserts allow.
    RepeatedKeys,
    /// An instant may still be running.
    RunningInstant,
    /// Something uses a feature that Hoodoo cannot read.
    NotChecked,
}

impl Kind {
    fn severity(self) -> Severity {
        match self {
            Self::NanStats
            | Self::BinaryStats
            | Self::RepeatedKeys
            | Self::RunningInstant
            | Self::NotChecked => Severity::Warning,
            _ => Severity::Error,
        }
    }

    fn remedy(self) -> &'static str {
        match self {
            Self::DamagedTimeline => "Put the file back from a backup. Nothing else was checked.",
            Self::MissingFile | Self::DamagedFile => {
                "Stop the cleaner, which may remove the last good version. Put the file back from a backup, or \
                 restore the table to a savepoint from before it was written."
            }
            Self::UnmarkedPartition => {
                "Copy .hoodie_partition_metadata into the folder from a partition of the same depth."
            }
            Self::UnclaimedFile => {
                "It is probably from a retried task. Check that its rows are also in the commit's own files, then \
                 move it out of the table."
            }
            Self::Leftover => {
                "Before the timeline is next archived, move the file out of the table. For blocks inside a log, \
                 compact the file group instead."
            }
            Self::DoubledKeys => {
                "If replaced or retried files have come back, move them out of the table. Otherwise delete the \
                 keys and write them again."
            }
            Self::WrongBloomFilter => {
                "Do not upsert with the bloom index until the file is rewritten, as by `hoodoo cluster`."
            }
            Self::StuckInstant => {
                "For a clustering, run `hoodoo cluster` to finish it, or with `--mode cancel` to drop it. For any \
                 other, make sure that its job has ended, then start the table's Java writer, which rolls back or \
                 finishes what it finds."
            }
            Self::MetadataDamaged
            | Self::MetadataFiles
            | Self::MetadataStats
            | Self::MetadataBloomFilters
            | Self::MetadataRecordIndex => {
                "Stop all writers and rebuild the metadata table: write once from Java with \
                 hoodie.metadata.enable=false, which deletes it, then again with true. Until then, query with \
                 that option false too."
            }
            Self::NanStats => {
                "Java Hudi records wrong bounds wherever it meets NaN, also in a rebuild. Filter on the column \
                 with hoodie.enable.data.skipping=false, or rewrite the files with `hoodoo cluster`."
            }
            Self::BinaryStats => {
                "Java Hudi merges the bounds of binary columns as signed bytes, also in a rebuild. Filter on the \
                 column with hoodie.enable.data.skipping=false."
            }
            Self::RepeatedKeys => {
                "Nothing, if the table is meant to hold them. If keys should be unique, load it with upserts."
            }
            Self::RunningInstant => {
                "Nothing, if its job is running. Run the audit again later to see whether it ends."
            }
            Self::NotChecked => "Check this part with Java Hudi.",
        }
    }
}

impl Finding {
    pub(super) fn new(kind: Kind, subject: impl Display, problem: impl Display) -> Self {
        let (subject, problem) = (subject.to_string(), problem.to_string());
        Self { severity: kind.severity(), kind, subject, problem, remedy: kind.remedy() }
    }
}

impl Report {
    /// How many findings fail the audit.
    pub fn errors(&self) -> usize {
        self.findings.iter().filter(|finding| finding.severity == Severity::Error).count()
    }

    pub(super) fn add(&mut self, kind: Kind, subject: impl Display, problem: impl Display) {
        self.findings.push(Finding::new(kind, subject, problem));
    }

    pub(super) fn sort(&mut self) {
        self.findings.sort_unstable();
        self.findings.dedup();
    }
}

impl Checked {
    pub(super) fn add(&mut self, slice: &FileSlice, rows: u64) {
        self.files += slice.file_names().count();
        self.bytes += slice.bytes();
        self.rows += rows;
    }
}

/// How a finding names a partition.
pub(super) fn partition_subject(partition: &str) -> String {
    if partition.is_empty() { "the table's root".to_owned() } else { format!("partition {partition}") }
}
