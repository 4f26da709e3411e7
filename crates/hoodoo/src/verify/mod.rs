//! `hoodoo verify`: an audit of a table, which changes nothing and takes no lock.

mod contents;
mod files;
mod indexes;
mod instants;
mod keys;
mod measure;
mod report;
mod sightings;

use std::collections::BTreeMap;

use hoodoo_format::records::CommitMetadata;

pub use self::report::{Checked, Finding, Kind, Report, Severity};
use self::sightings::Sightings;
use crate::error::{Error, ErrorKind, Result};
use crate::lanes::in_lanes;
use crate::metadata::MetadataTable;
use crate::options::Options;
use crate::schema::TableSchema;
use crate::slice::SliceReader;
use crate::storage::Extent;
use crate::table::Table;
use crate::timeline::Timeline;
use crate::view::{FileSlice, Partition, View};

/// The statistics of this many slices are held at once, while they are compared with the metadata table's.
const SLICES_PER_ROUND: usize = 1000;
/// What one thread needs to read a slice.
const LEAST_LANE_BYTES: u64 = 16 << 20;

/// The table as it stood when the audit began.
struct Snapshot<'a> {
    table: &'a Table,
    timeline: &'a Timeline,
    view: View,
    schema: TableSchema,
    /// The completed writes on the active timeline, by requested time.
    commits: BTreeMap<String, CommitMetadata>,
    partitions: Vec<Partition>,
    slices: Vec<FileSlice>,
}

/// Reads all of the table's current files and its metadata table, and reports what is wrong.
///
/// Damage is a finding, not an error. An error means that the audit itself could not go on.
pub fn verify(table: &Table, options: &Options) -> Result<Report> {
    options.thread_pool()?.install(|| {
        let mut report = Report::default();
        let timeline = table.timeline()?;
        let metadata =
            report.attempt(Kind::MetadataDamaged, "the metadata table", metadata_table(table)).flatten();
        let snapshot = Snapshot::take(table, &timeline);
        if let Some(snapshot) = report.attempt(Kind::DamagedTimeline, "the timeline", snapshot) {
            audit(&snapshot, metadata.as_ref(), options, &mut report)?;
        }
        let instants = |timeline: &Timeline| {
            timeline.entries().iter().map(|entry| entry.instant.clone()).collect::<Vec<_>>()
        };
        report.changed_meanwhile = instants(&timeline) != instants(&table.timeline()?);
        report.sort();
        Ok(report)
    })
}

/// What an index must hold is known only for the versions that Hoodoo writes.
fn metadata_table(table: &Table) -> Result<Option<MetadataTable>> {
    if table.check_writable().is_err() && !table.config().metadata_partitions().is_empty() {
        return Err(Error::unsupported("it is compared with the files only from table version 6 on"));
    }
    MetadataTable::open(table)
}

impl<'a> Snapshot<'a> {
    fn take(table: &'a Table, timeline: &'a Timeline) -> Result<Self> {
        let view = View::new(table.storage(), timeline)?;
        let partitions = view.partitions()?;
        let mut slices = Vec::new();
        for partition in &partitions {
            slices.append(&mut view.slices_in(partition)?);
        }
        let commits =
            timeline.completed_writes().map(|entry| Ok((entry.time.clone(), timeline.read(entry)?)));
        let commits = commits.collect::<Result<_>>()?;
        Ok(Self {
            table,
            timeline,
            view,
            schema: TableSchema::load(table, timeline)?,
            commits,
            partitions,
            slices,
        })
    }

    fn has_index(&self, index: &str) -> bool {
        self.table.config().metadata_partitions().contains(&index)
    }
}

fn audit(
    snapshot: &Snapshot,
    metadata: Option<&MetadataTable>,
    options: &Options,
    report: &mut Report,
) -> Result<()> {
    instants::check(snapshot, options, report)?;
    files::check(snapshot, report)?;

    let mut indexes = metadata.map(|metadata| indexes::Indexes::new(snapshot, metadata, report));
    let memory_bytes = crate::memory::working_bytes(options.memory_cap())?;
    let scope = indexes.as_mut().map_or(keys::Scope::Partition, |indexes| indexes.key_scope(report));
    let spill_dir = options.spill_dir();
    let sightings = Sightings::new(memory_bytes / 4, spill_dir.clone());
    let lanes = (memory_bytes / 2 / LEAST_LANE_BYTES).clamp(1, rayon::current_num_threads() as u64);
    let stats_index = indexes.as_ref().and_then(|indexes| indexes.stats.clone());
    let slices = SliceReader::new(snapshot.table, snapshot.timeline, snapshot.schema.clone())
        .with_spill_dir(Some(spill_dir));
    let reader = contents::Reader::new(
        snapshot,
        slices,
        stats_index.as_ref(),
        scope,
        &sightings,
        memory_bytes / 2 / lanes,
    );

    snapshot.table.storage().expect(snapshot.slices.iter().flat_map(FileSlice::files), Extent::Whole);
    let numbered: Vec<_> = snapshot.slices.iter().enumerate().collect();
    for round in numbered.chunks(SLICES_PER_ROUND) {
        let read =
            in_lanes(round, lanes as usize, |&(number, slice)| Ok::<_, Error>(reader.read(number, slice)))?;
        if let Some(indexes) = &mut indexes {
            indexes.check_contents(&read, report);
        }
        for contents in read {
            report.checked.add(contents.slice, contents.rows);
            report.findings.extend(contents.findings);
        }
    }

    let record_index =
        indexes.as_mut().is_some_and(|indexes| indexes.add_record_index(scope, &sightings, report));
    keys::check(snapshot, &reader, sightings.sorted()?, record_index, report)?;
    report.checked.partitions = snapshot.partitions.len();
    report.checked.keys = snapshot.table.config().populates_meta_fields();
    report.checked.indexes = indexes.map(|indexes| indexes.checked()).unwrap_or_default();
    Ok(())
}

impl Report {
    /// Turns a failure to read something into a finding about it.
    fn attempt<T>(&mut self, kind: Kind, subject: &str, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.findings.push(Finding::of_failure(kind, subject, &error))).ok()
    }
}

impl Finding {
    fn of_failure(kind: Kind, subject: &str, error: &Error) -> Self {
        Self::new(
            if error.kind() == ErrorKind::Unsupported { Kind::NotChecked } else { kind },
            subject,
            error,
        )
    }
}
