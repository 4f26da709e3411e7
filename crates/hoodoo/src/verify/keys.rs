//! Keys that have several rows, and keys that the record index does not lead to.

use std::collections::{BTreeMap, HashMap};

use twox_hash::XxHash3_64;

use super::contents::Reader;
use super::report::partition_subject;
use super::sightings::Sighting;
use super::{Kind, Report, Snapshot};
use crate::error::Result;
use crate::metadata::hash_key;

/// Finding the text of a key means reading its slice again, so only the first findings name one.
const NAMED_EXAMPLES: usize = 10;
/// The operations that do not look for a key before they write it.
const PLAIN_INSERTS: [&str; 7] = [
    "INSERT",
    "INSERT_PREPPED",
    "BULK_INSERT",
    "BULK_INSERT_PREPPED",
    "INSERT_OVERWRITE",
    "INSERT_OVERWRITE_TABLE",
    "BOOTSTRAP",
];

/// Where a key must be unique.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    Partition,
    /// A global record index is the only sign of this that a table keeps.
    Table,
}

/// Hashes the keys of one scope.
#[derive(Clone, Copy)]
pub(super) struct Hasher(u64);

impl Hasher {
    /// `prefix` is that of the partition's file groups in a partitioned record index, the only name for
    /// a partition that a delete in that index has.
    pub(super) fn new(scope: Scope, prefix: &str) -> Self {
        Self(if scope == Scope::Table { 0 } else { XxHash3_64::oneshot(prefix.as_bytes()) })
    }

    pub(super) fn hash(self, key: &str) -> u128 {
        hash_key(self.0, key)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Doubled,
    Repeated,
    NotIndexed,
    Misdirected,
}

/// What has been seen of one key. Its rows arrive by commit time.
struct Key {
    last_row: Sighting,
    fault: Option<(Fault, Sighting)>,
    slices: Vec<u32>,
    indexed_in: u32,
}

/// Which commits were plain inserts.
struct Inserts {
    by_time: HashMap<u64, bool>,
    any: bool,
}

impl Inserts {
    fn new(snapshot: &Snapshot) -> Self {
        let is_plain =
            |operation: Option<&str>| operation.is_none_or(|operation| PLAIN_INSERTS.contains(&operation));
        let by_time: HashMap<_, _> = snapshot
            .commits
            .iter()
            .map(|(time, commit)| (time_number(time), is_plain(commit.operation_type.as_deref())))
            .collect();
        Self { any: by_time.values().any(|plain| *plain), by_time }
    }

    /// Why `row` can stand beside `earlier`, a row of the same key.
    fn judge(&self, earlier: &Sighting, row: &Sighting) -> Fault {
        let same_commit = earlier.time == row.time;
        let explained = match self.by_time.get(&row.time) {
            // Not two writes of one key, but one row in two files.
            _ if same_commit && earlier.sequence == row.sequence && earlier.slice != row.slice => false,
            Some(true) => true,
            // An upsert updates every row of a key, so it keeps repeats that inserts have made.
            Some(false) => same_commit,
            // An archived commit is taken to be like the active ones.
            None => same_commit || self.any,
        };
        if explained { Fault::Repeated } else { Fault::Doubled }
    }
}

/// A commit time as a number in the same order. Times without milliseconds are older than any with them.
pub(super) fn time_number(time: &str) -> u64 {
    time.parse().ok().filter(|number| *number < Sighting::FIRST_INDEX_ENTRY).unwrap_or(0)
}

/// How many keys have each fault in each partition, with a row of one of them.
#[derive(Default)]
struct Tally<'a> {
    faults: BTreeMap<(Fault, &'a str), (u64, Sighting)>,
    /// Index entries without a row that lead to a file group which is not current.
    dangling: u64,
}

impl<'a> Tally<'a> {
    fn close(&mut self, snapshot: &'a Snapshot, key: &Key, record_index: bool) {
        if key.slices.is_empty() {
            self.dangling += u64::from(key.indexed_in == Sighting::NOWHERE);
            return;
        }
        let index_fault =
            if key.indexed_in == Sighting::DELETED { Fault::NotIndexed } else { Fault::Misdirected };
        let index_fault =
            (record_index && !key.slices.contains(&key.indexed_in)).then_some((index_fault, key.last_row));
        for (fault, row) in key.fault.into_iter().chain(index_fault) {
            let partition = snapshot.slices[row.slice as usize].partition.as_str();
            self.faults.entry((fault, partition)).or_insert((0, row)).0 += 1;
        }
    }
}

pub(super) fn check(
    snapshot: &Snapshot,
    reader: &Reader,
    sightings: impl Iterator<Item = Result<Sighting>>,
    record_index: bool,
    report: &mut Report,
) -> Result<()> {
    let (inserts, mut tally) = (Inserts::new(snapshot), Tally::default());
    let nothing = Sighting { key: 0, time: 0, sequence: 0, slice: 0 };
    let mut key = Key { last_row: nothing, fault: None, slices: Vec::new(), indexed_in: Sighting::DELETED };
    for sighting in sightings {
        let sighting = sighting?;
        if sighting.key != key.last_row.key {
            tally.close(snapshot, &key, record_index);
            key.slices.clear();
            (key.last_row, key.fault, key.indexed_in) = (sighting, None, Sighting::DELETED);
        }
        if sighting.time >= Sighting::FIRST_INDEX_ENTRY {
            key.indexed_in = sighting.slice;
            continue;
        }
        if !key.slices.is_empty() {
            key.fault =
                key.fault.into_iter().chain([(inserts.judge(&key.last_row, &sighting), sighting)]).min();
        }
        if key.slices.last() != Some(&sighting.slice) {
            key.slices.push(sighting.slice);
        }
        key.last_row = sighting;
    }
    tally.close(snapshot, &key, record_index);
    report_tally(snapshot, reader, tally, record_index, report);
    Ok(())
}

fn report_tally(snapshot: &Snapshot, reader: &Reader, tally: Tally, record_index: bool, report: &mut Report) {
    for (position, ((fault, partition), (count, row))) in tally.faults.into_iter().enumerate() {
        let (kind, what) = match fault {
            Fault::Doubled => (Kind::DoubledKeys, "keys with more than one row"),
            Fault::Repeated => (Kind::RepeatedKeys, "keys that were inserted more than once"),
            Fault::NotIndexed => (Kind::MetadataRecordIndex, "keys that the record index lacks"),
            Fault::Misdirected => {
                (Kind::MetadataRecordIndex, "keys that the record index places in another file group")
            }
        };
        let slice = &snapshot.slices[row.slice as usize];
        let name = (position < NAMED_EXAMPLES).then(|| reader.find_key(slice, row.key)).flatten();
        let name = name.map_or_else(|| "one".to_owned(), |name| format!("{name:?}"));
        report.add(
            kind,
            partition_subject(partition),
            format!("{what}: {count}, such as {name} in file group {}", slice.file_id),
        );
    }
    if record_index && tally.dangling > 0 {
        let problem = format!(
            "keys without a row that it places in a file group which is not current: {}",
            tally.dangling
        );
        report.add(Kind::MetadataRecordIndex, "the record index", problem);
    }
}
