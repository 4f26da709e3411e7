//! The metadata table against the files that it describes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use hoodoo_format::metadata::{
    BLOOM_FILTERS, COLUMN_STATS, FILES, Listing, PARTITION_STATS, RECORD_INDEX, Record, Stats, keys,
};
use hoodoo_format::wrapped::Wrapped;
use twox_hash::XxHash3_64;

use super::contents::Contents;
use super::files::{slices_with, stored_size};
use super::keys::{Hasher, Scope};
use super::report::partition_subject;
use super::sightings::{Sighting, Sightings};
use super::{Kind, Report, Snapshot};
use crate::error::Result;
use crate::metadata::{MetadataTable, Reader, StatsIndex};
use crate::view::{FileSlice, Partition};

/// A filter can take megabytes.
const BLOOM_FILTERS_PER_READ: usize = 32;

pub(super) struct Indexes<'a> {
    snapshot: &'a Snapshot<'a>,
    reader: Reader<'a>,
    pub(super) stats: Option<StatsIndex>,
    checked: BTreeSet<&'static str>,
}

impl<'a> Indexes<'a> {
    /// Checks the list of files at once, while storage still is as it was listed.
    pub(super) fn new(snapshot: &'a Snapshot<'a>, metadata: &'a MetadataTable, report: &mut Report) -> Self {
        let stats = report.attempt(
            Kind::MetadataDamaged,
            COLUMN_STATS,
            StatsIndex::load(snapshot.table, &snapshot.schema),
        );
        let mut indexes = Self {
            snapshot,
            reader: metadata.reader(snapshot.timeline),
            stats: stats.flatten(),
            checked: BTreeSet::new(),
        };
        indexes.run(FILES, report, Self::check_files);
        indexes
    }

    pub(super) fn checked(&self) -> Vec<String> {
        self.checked.iter().map(|index| (*index).to_owned()).collect()
    }

    /// Runs `check` if the table has `index`. Failing to read the index is a finding.
    fn run<T>(
        &mut self,
        index: &'static str,
        report: &mut Report,
        check: impl FnOnce(&mut Self, &mut Report) -> Result<T>,
    ) -> Option<T> {
        if !self.snapshot.has_index(index) {
            return None;
        }
        let outcome = check(self, report);
        report.attempt(Kind::MetadataDamaged, index, outcome).inspect(|_| {
            self.checked.insert(index);
        })
    }

    pub(super) fn key_scope(&mut self, report: &mut Report) -> Scope {
        match self.run(RECORD_INDEX, report, |indexes, _| indexes.reader.record_index_is_partitioned()) {
            Some(false) => Scope::Table,
            Some(true) | None => Scope::Partition,
        }
    }

    pub(super) fn check_contents(&mut self, read: &[Contents], report: &mut Report) {
        self.run(COLUMN_STATS, report, |indexes, report| indexes.check_column_stats(read, report));
        self.run(PARTITION_STATS, report, |indexes, report| indexes.check_partition_stats(read, report));
        self.run(BLOOM_FILTERS, report, |indexes, report| {
            read.chunks(BLOOM_FILTERS_PER_READ).try_for_each(|read| indexes.check_bloom_filters(read, report))
        });
    }

    /// Adds the record index's entries to the keys seen, and says whether all of them are in.
    pub(super) fn add_record_index(
        &mut self,
        scope: Scope,
        sightings: &Sightings,
        report: &mut Report,
    ) -> bool {
        let slices = self.snapshot.slices.iter().zip(0..);
        let numbers: HashMap<_, u32> = slices
            .map(|(slice, number)| ((slice.partition.as_str(), slice.file_id.as_str()), number))
            .collect();
        let mut time = Sighting::FIRST_INDEX_ENTRY;
        let add_all = |indexes: &mut Self, _: &mut Report| {
            indexes.reader.record_locations(|prefix, key, location| {
                let slice = location.map_or(Sighting::DELETED, |location| {
                    numbers
                        .get(&(location.partition.as_str(), location.file_id.as_str()))
                        .copied()
                        .unwrap_or(Sighting::NOWHERE)
                });
                time += 1;
                sightings.add(&[Sighting {
                    key: Hasher::new(scope, prefix).hash(key),
                    time,
                    sequence: 0,
                    slice,
                }]);
                Ok(())
            })
        };
        self.run(RECORD_INDEX, report, add_all).is_some()
    }

    fn check_files(&mut self, report: &mut Report) -> Result<()> {
        let mut records = self.reader.all(FILES)?;
        let mut take = |key: &str| match records.remove(key) {
            Some(Record::Partitions(listing) | Record::Files(listing)) => listing,
            _ => Listing::new(),
        };
        let listed_partitions = take(keys::ALL_PARTITIONS).into_iter().filter(|(_, size)| size.is_some());
        let listings: BTreeMap<_, _> =
            listed_partitions.map(|(name, _)| (name.clone(), take(&name))).collect();

        for slices in self.snapshot.slices.chunk_by(|a, b| a.partition == b.partition) {
            let partition = &slices[0].partition;
            match listings.get(keys::partition_name(partition)) {
                Some(listing) => slices.iter().for_each(|slice| check_listed(slice, listing, report)),
                None => report.add(
                    Kind::MetadataFiles,
                    partition_subject(partition),
                    "it is not listed, so readers miss its rows",
                ),
            }
        }
        for (name, listing) in &listings {
            let path = if name == keys::partition_name("") { "" } else { name };
            let stored = match self.snapshot.partition(path) {
                Some(partition) => partition.clone(),
                None => Partition {
                    path: path.to_owned(),
                    files: self.snapshot.table.storage().list(path)?.files,
                },
            };
            for slice in slices_with(self.snapshot, &stored, listing)? {
                for name in slice.file_names().filter(|name| stored_size(&stored, name).is_none()) {
                    report.add(
                        Kind::MetadataFiles,
                        slice.path(name),
                        "it is listed as current, but is not on storage",
                    );
                }
            }
        }
        Ok(())
    }

    fn check_column_stats(&mut self, read: &[Contents], report: &mut Report) -> Result<()> {
        let bases =
            || read.iter().filter_map(|contents| Some((contents, &contents.slice.base.as_ref()?.name)));
        let key = |contents: &Contents, name: &str, column: &str| {
            keys::column_stats(column, &contents.slice.partition, name)
        };
        let wanted = bases()
            .flat_map(|(contents, name)| contents.base.keys().map(|column| key(contents, name, column)));
        let stored = self.reader.get(COLUMN_STATS, &wanted.collect::<Vec<_>>())?;
        for (contents, name) in bases() {
            let verdict =
                Verdict::of(contents.base.values(), |column| stored.get(&key(contents, name, column)));
            // A file without any statistics is always read, until partition statistics are computed without it.
            let absence_matters =
                verdict.missing.len() < contents.base.len() || self.snapshot.has_index(PARTITION_STATS);
            verdict.report(
                &contents.slice.path(name),
                absence_matters && self.columns_are_recorded(),
                report,
            );
        }
        Ok(())
    }

    fn check_partition_stats(&mut self, read: &[Contents], report: &mut Report) -> Result<()> {
        let partitions = || {
            read.chunk_by(|a, b| a.slice.partition == b.slice.partition)
                .map(|read| (&read[0].slice.partition, read))
        };
        let wanted: BTreeSet<_> = partitions()
            .flat_map(|(partition, read)| current_stats(read).map(move |stats| (&stats.column, partition)))
            .collect();
        let wanted: Vec<_> =
            wanted.into_iter().map(|(column, partition)| keys::partition_stats(column, partition)).collect();
        let stored = self.reader.get(PARTITION_STATS, &wanted)?;
        for (partition, read) in partitions() {
            let verdict = Verdict::of(current_stats(read), |column| {
                stored.get(&keys::partition_stats(column, partition))
            });
            verdict.report(&partition_subject(partition), self.columns_are_recorded(), report);
        }
        Ok(())
    }

    fn columns_are_recorded(&self) -> bool {
        self.stats.as_ref().is_some_and(|index| index.recorded)
    }

    fn check_bloom_filters(&mut self, read: &[Contents], report: &mut Report) -> Result<()> {
        let filters = read.iter().filter_map(|Contents { slice, bloom_hash, .. }| {
            let name = &slice.base.as_ref()?.name;
            Some((keys::bloom_filter(&slice.partition, name), (slice.path(name), (*bloom_hash)?)))
        });
        let (wanted, files): (Vec<_>, Vec<_>) = filters.unzip();
        let stored = self.reader.get(BLOOM_FILTERS, &wanted)?;
        for (key, (path, hash)) in wanted.iter().zip(files) {
            match stored.get(key) {
                Some(Record::BloomFilter(copy))
                    if !copy.deleted && XxHash3_64::oneshot(&copy.text) == hash => {}
                Some(_) => report.add(
                    Kind::MetadataBloomFilters,
                    path,
                    "the copy of its bloom filter differs from the file's",
                ),
                None => report.add(Kind::MetadataBloomFilters, path, "there is no copy of its bloom filter"),
            }
        }
        Ok(())
    }
}

fn check_listed(slice: &FileSlice, listing: &Listing, report: &mut Report) {
    let listed_size = |name: &str| listing.get(name).copied().flatten();
    if let Some(base) = &slice.base
        && let Some(size) = listed_size(&base.name).filter(|size| *size != base.size)
    {
        report.add(
            Kind::MetadataFiles,
            slice.path(&base.name),
            format!("it is listed with {size} bytes, and has {}", base.size),
        );
    }
    for name in slice.file_names().filter(|name| listed_size(name).is_none()) {
        report.add(Kind::MetadataFiles, slice.path(name), "it is not listed, so readers miss its rows");
    }
}

/// The statistics of the rows that a query gets from these slices.
fn current_stats<'a>(read: &'a [Contents]) -> impl Iterator<Item = &'a Stats> {
    read.iter().flat_map(|contents| {
        if contents.slice.logs.is_empty() { contents.base.values() } else { contents.merged.values() }
    })
}

/// How stored statistics compare with real ones.
#[derive(Default)]
struct Verdict<'a> {
    missing: BTreeSet<&'a str>,
    too_narrow: BTreeMap<&'a str, (Kind, String)>,
}

impl<'a> Verdict<'a> {
    fn of<'r>(real: impl Iterator<Item = &'a Stats>, stored: impl Fn(&str) -> Option<&'r Record>) -> Self {
        let mut verdict = Self::default();
        for real in real {
            match stored(&real.column) {
                Some(record @ (Record::ColumnStats(stored) | Record::PartitionStats(stored)))
                    if !stored.deleted =>
                {
                    if stored.covers(real) == Some(false) {
                        let problem =
                            format!("they say {}, and the rows have {}", summary(stored), summary(real));
                        let kind = match record {
                            _ if may_have_nan(real) => Kind::NanStats,
                            Record::PartitionStats(_) if real.is_binary() => Kind::BinaryStats,
                            _ => Kind::MetadataStats,
                        };
                        verdict.too_narrow.insert(&real.column, (kind, problem));
                    }
                }
                _ => drop(verdict.missing.insert(&real.column)),
            }
        }
        verdict
    }

    fn report(self, subject: &str, absence_matters: bool, report: &mut Report) {
        if absence_matters && !self.missing.is_empty() {
            let columns = Vec::from_iter(self.missing).join(", ");
            report.add(Kind::MetadataStats, subject, format!("it has no statistics for {columns}"));
        }
        for (column, (kind, problem)) in self.too_narrow {
            report.add(kind, subject, format!("the statistics of {column} exclude rows: {problem}"));
        }
    }
}

/// Infinity is the bound of NaN.
fn may_have_nan(stats: &Stats) -> bool {
    match stats.bounds {
        Some((_, Wrapped::Float(max))) => max == f32::INFINITY,
        Some((_, Wrapped::Double(max))) => max == f64::INFINITY,
        _ => false,
    }
}

fn summary(stats: &Stats) -> String {
    let bounds = |(min, max): &(Wrapped, Wrapped)| format!("{min:?} to {max:?}");
    format!(
        "{} with {} nulls",
        stats.bounds.as_ref().map_or_else(|| "no values".to_owned(), bounds),
        stats.nulls
    )
}
