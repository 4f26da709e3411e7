//! Storage against the commits: files that are missing, of the wrong length, or nobody's.

use std::collections::BTreeMap;

use chrono::DateTime;
use hoodoo_format::instant::Layout;
use hoodoo_format::metadata::Listing;
use hoodoo_format::names::{BaseFileName, LogFileName, split};

use super::report::partition_subject;
use super::{Kind, Report, Snapshot};
use crate::error::Result;
use crate::storage::{FileInfo, join};
use crate::timeline::Timeline;
use crate::view::{FileSlice, Partition};

pub(super) fn check(snapshot: &Snapshot, report: &mut Report) -> Result<()> {
    let claims = claims(snapshot);
    for (path, claimed) in &claims {
        let stored = match snapshot.partition(path) {
            Some(partition) => partition.clone(),
            None => unmarked_partition(snapshot, path, claimed, report)?,
        };
        for slice in slices_with(snapshot, &stored, claimed)? {
            check_claimed(&slice, &stored, claimed, report);
        }
    }
    for slice in &snapshot.slices {
        let claimed = claims.get(slice.partition.as_str());
        for name in
            slice.file_names().filter(|name| !claimed.is_some_and(|claimed| claimed.contains_key(*name)))
        {
            let writer = instant_in_name(name, snapshot.timeline.layout());
            if let Some(time) = writer.filter(|time| snapshot.commits.contains_key(*time)) {
                report.add(
                    Kind::UnclaimedFile,
                    slice.path(name),
                    format!("commit {time} does not name it, but readers count it"),
                );
            }
        }
    }
    for partition in &snapshot.partitions {
        for file in &partition.files {
            let writer = instant_in_name(&file.name, snapshot.timeline.layout());
            if let Some(time) = writer.filter(|time| is_gone(snapshot.timeline, time)) {
                report.add(
                    Kind::Leftover,
                    join(&partition.path, &file.name),
                    format!("instant {time} wrote it and is not on the timeline"),
                );
            }
        }
    }
    Ok(())
}

impl Snapshot<'_> {
    pub(super) fn partition(&self, path: &str) -> Option<&Partition> {
        self.partitions
            .get(self.partitions.binary_search_by(|partition| partition.path.as_str().cmp(path)).ok()?)
    }
}

/// The instant that wrote a data file, if its name says so. In layout 1 a log's name does not.
pub(super) fn instant_in_name(name: &str, layout: Layout) -> Option<&str> {
    let log = || LogFileName::parse(name).filter(|_| layout == Layout::V2).map(|log| log.instant);
    BaseFileName::parse(name).map(|base| base.instant).or_else(log)
}

/// Whether the instant at `time` neither completed nor is there to be rolled back.
pub(super) fn is_gone(timeline: &Timeline, time: &str) -> bool {
    timeline.find(time).is_none() && !timeline.is_committed(time)
}

/// The files that the active commits name, by partition. A log that was appended to has its last length.
fn claims<'a>(snapshot: &'a Snapshot) -> BTreeMap<&'a str, Listing> {
    let mut claims = BTreeMap::<&str, Listing>::new();
    for stat in
        snapshot.commits.values().flat_map(|commit| commit.write_stats()).filter(|stat| !stat.path.is_empty())
    {
        let (partition, name) = split(stat.path.trim_start_matches('/'));
        let size = claims.entry(partition).or_default().entry(name.to_owned()).or_default();
        *size = (*size).max(Some(stat.file_size_in_bytes.max(0).cast_unsigned()));
    }
    claims
}

fn unmarked_partition(
    snapshot: &Snapshot,
    path: &str,
    claimed: &Listing,
    report: &mut Report,
) -> Result<Partition> {
    let partition = Partition { path: path.to_owned(), files: snapshot.table.storage().list(path)?.files };
    let slices = snapshot.view.slices_in(&partition)?;
    if slices.iter().flat_map(FileSlice::file_names).any(|name| claimed.contains_key(name)) {
        report.add(
            Kind::UnmarkedPartition,
            partition_subject(path),
            "readers that list storage skip its files",
        );
    }
    Ok(partition)
}

/// The slices that would be current if every file in `listing` were in the partition.
///
/// A file that is missing from one of these is a loss. Any other may have been cleaned.
pub(super) fn slices_with(
    snapshot: &Snapshot,
    stored: &Partition,
    listing: &Listing,
) -> Result<Vec<FileSlice>> {
    let absent = listing.iter().filter(|(name, _)| stored_size(stored, name).is_none());
    let absent = absent.filter_map(|(name, size)| {
        Some(FileInfo { name: name.clone(), size: (*size)?, modified: DateTime::UNIX_EPOCH })
    });
    let files = stored.files.iter().cloned().chain(absent).collect();
    snapshot.view.slices_in(&Partition { path: stored.path.clone(), files })
}

pub(super) fn stored_size(partition: &Partition, name: &str) -> Option<u64> {
    let found = partition.files.binary_search_by(|file| file.name.as_str().cmp(name)).ok()?;
    partition.files.get(found).map(|file| file.size)
}

fn check_claimed(slice: &FileSlice, stored: &Partition, claimed: &Listing, report: &mut Report) {
    for name in slice.file_names() {
        let Some(&Some(committed)) = claimed.get(name) else { continue };
        let is_base = slice.base.as_ref().is_some_and(|base| base.name == name);
        match stored_size(stored, name) {
            None => report.add(
                Kind::MissingFile,
                slice.path(name),
                "a commit names it and nothing has superseded it",
            ),
            // A log may have grown since, and some writers record a length of 0.
            Some(size) if size < committed || (is_base && committed > 0 && size > committed) => {
                report.add(
                    Kind::DamagedFile,
                    slice.path(name),
                    format!("it has {size} bytes, and its commit says {committed}"),
                );
            }
            Some(_) => {}
        }
    }
}
