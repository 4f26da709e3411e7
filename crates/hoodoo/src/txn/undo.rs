//! Finding what instants have left in a table's partitions, and taking it out again.

use std::collections::{BTreeMap, BTreeSet};

use hoodoo_format::instant::{Action, Instant, Layout};
use hoodoo_format::log::{self, BlockKind, Entry, Header, HeaderKey, Scanner};
use hoodoo_format::names::{BaseFileName, LogFileName, split};
use hoodoo_format::records::{RollbackMetadata, RollbackPlan, RollbackRequest};

use super::PlanFate;
use crate::error::{Context, Result};
use crate::index::rings;
use crate::metadata::KeptLog;
use crate::storage::{FileInfo, Storage, join};
use crate::view::Partition;

const WRITE_TOKEN: &str = "1-0-1";

/// What one instant has left.
#[derive(Clone, Debug, Default)]
pub(crate) struct Traces {
    /// The files that are its alone, by path, with their lengths.
    pub(crate) files: BTreeMap<String, u64>,
    /// In layout 1, the slices whose logs hold its blocks.
    pub(crate) slices: Vec<SharedLogs>,
    /// Its files among the table's own records.
    records: Vec<String>,
}

/// A slice's logs in layout 1, where a log may hold several instants' blocks and one more block cancels them.
#[derive(Clone, Debug)]
pub(crate) struct SharedLogs {
    partition: String,
    file_id: String,
    base_instant: String,
    /// The logs with the instant's blocks, or with a block that cancels them, by name.
    logs: BTreeMap<String, u64>,
    /// The name of the log that cancels them, unless an earlier attempt has written one.
    cancelling: Option<String>,
}

/// The traces of each of `targets` in `partitions`, in the same order.
///
/// Files are found by listing, since Java leaves some unmarked.
pub(crate) fn find(
    storage: &Storage,
    layout: Layout,
    partitions: &[Partition],
    targets: &[&Instant],
    fate: PlanFate,
) -> Result<Vec<Traces>> {
    let places: BTreeMap<_, _> =
        targets.iter().zip(0..).map(|(target, place)| (&*target.time, place)).collect();
    let acts_as = |action| targets.iter().any(|target| target.action.completes_as() == action);
    let mut found = vec![Traces::default(); targets.len()];
    let ring_files = rings::files(storage)?;
    for partition in partitions {
        let mut shared = BTreeMap::<_, Vec<_>>::new();
        for file in &partition.files {
            let log = LogFileName::parse(&file.name);
            let time = log.map(|log| log.instant).or_else(|| Some(BaseFileName::parse(&file.name)?.instant));
            let place: Option<&usize> = time.and_then(|time| places.get(time));
            // In any layout, the logs of a split's new buckets are named after the split and not their writer.
            let is_split = |&place: &usize| targets[place].action.completes_as() == Action::ReplaceCommit;
            let may_be_of_another =
                layout == Layout::V1 || (!ring_files.is_empty() && place.is_none_or(is_split));
            match (log.filter(|log| may_be_of_another && !log.cdc), place) {
                // Other writers name their logs after a pending plan, and those stay for as long as it does.
                (Some(_), Some(_)) if fate == PlanFate::Keep => {}
                (_, Some(&place)) => {
                    found[place].files.insert(join(&partition.path, &file.name), file.size);
                }
                (Some(log), None) if layout == Layout::V2 => {
                    for (place, _) in blocks_in(storage, &partition.path, vec![(log, file)], &places)? {
                        found[place].files.insert(join(&partition.path, &file.name), file.size);
                    }
                }
                (Some(log), None) => shared.entry((log.file_id, log.instant)).or_default().push((log, file)),
                (None, None) => {}
            }
        }
        for logs in shared.into_values().filter(|_| acts_as(Action::DeltaCommit)) {
            for (place, logs) in blocks_in(storage, &partition.path, logs, &places)? {
                found[place].slices.push(logs);
            }
        }
    }
    // Java's loaders would take up the ring of a clustering that is gone.
    for (time, path) in ring_files {
        if let Some(&place) = places.get(time.as_str()) {
            found[place].records.push(path);
        }
    }
    Ok(found)
}

/// Reads the block headers of one slice's `logs`, and says which of the instants in `places` wrote there.
fn blocks_in(
    storage: &Storage,
    partition: &str,
    mut logs: Vec<(LogFileName, &FileInfo)>,
    places: &BTreeMap<&str, usize>,
) -> Result<Vec<(usize, SharedLogs)>> {
    logs.sort_unstable_by_key(|(name, _)| (name.version, name.token));
    // A power cut can leave an earlier attempt's cancelling log empty. It is written again, under the same name.
    let is_torn = |(name, file): &&(LogFileName, &FileInfo)| name.token == WRITE_TOKEN && file.size == 0;
    let Some(&(last, _)) = logs.iter().rev().find(|log| !is_torn(log)) else { return Ok(Vec::new()) };
    let mut seen = BTreeMap::<usize, (BTreeMap<String, u64>, bool)>::new();
    for (_, file) in &logs {
        let path = join(partition, &file.name);
        for entry in Scanner::new(file.size, |range| storage.read_part(&path, file.size, range)) {
            let entry = entry.context(|| format!("cannot read {}", storage.uri(&path)))?;
            let (time, stands) = match &entry {
                Entry::Block(block) if block.kind == BlockKind::Rollback => {
                    (block.header.get(HeaderKey::TargetInstant), false)
                }
                Entry::Block(block) => (block.header.get(HeaderKey::Instant), true),
                Entry::Damaged(damage) => (damage.instant.as_deref(), true),
            };
            if let Some(&place) = time.and_then(|time| places.get(time)) {
                let (logs, is_standing) = seen.entry(place).or_default();
                logs.insert(file.name.clone(), file.size);
                *is_standing = stands;
            }
        }
    }
    let shared = seen.into_iter().zip(1..).map(|((place, (logs, is_standing)), step)| {
        let next = LogFileName { version: last.version.saturating_add(step), token: WRITE_TOKEN, ..last };
        let (file_id, base_instant) = (last.file_id.to_owned(), last.instant.to_owned());
        let cancelling = is_standing.then(|| next.to_string());
        (place, SharedLogs { partition: partition.to_owned(), file_id, base_instant, logs, cancelling })
    });
    Ok(shared.collect())
}

impl Traces {
    pub(super) fn is_empty(&self) -> bool {
        self.files.is_empty() && self.slices.is_empty() && self.records.is_empty()
    }

    /// The logs that stay although the instant wrote in them.
    pub(crate) fn shared_logs(&self) -> impl Iterator<Item = String> {
        self.slices.iter().flat_map(|slice| slice.logs.keys().map(|name| join(&slice.partition, name)))
    }

    /// The plan of a rollback of `target`, whose traces these are.
    pub(super) fn to_plan(&self, storage: &Storage, target: &Instant) -> RollbackPlan {
        let deletions = self.files.keys().map(|path| {
            let uri = storage.uri(path);
            RollbackRequest {
                partition_path: split(path).0.to_owned(),
                files_to_be_deleted: vec![uri.strip_prefix("file:").unwrap_or(&uri).to_owned()],
                ..RollbackRequest::default()
            }
        });
        let cancellations = self.slices.iter().map(|slice| RollbackRequest {
            partition_path: slice.partition.clone(),
            file_id: slice.file_id.clone(),
            latest_base_instant: slice.base_instant.clone(),
            log_blocks_to_be_deleted: slice.uris(storage).collect(),
            ..RollbackRequest::default()
        });
        RollbackPlan {
            instant_to_rollback: target.into(),
            requests: deletions.chain(cancellations).collect(),
        }
    }

    /// Deletes the files and cancels the blocks, as the instant at `time`. Adds to `logs` each log of layout 1
    /// that the metadata table must hear of, with its length unless it is gone.
    pub(crate) fn erase(
        &self,
        storage: &Storage,
        layout: Layout,
        (target, time): (&Instant, &str),
        logs: &mut Vec<KeptLog>,
    ) -> Result<RollbackMetadata> {
        storage.delete_all(self.files.keys().chain(&self.records))?;
        let gone = self.files.keys().map(|path| split(path));
        // The logs that bear a clustering's time were listed by the writes that made them.
        let outlive_undoing = layout == Layout::V1 || target.action.completes_as() == Action::ReplaceCommit;
        let gone = gone.filter(|(_, name)| outlive_undoing && LogFileName::parse(name).is_some());
        logs.extend(gone.map(|(partition, name)| (partition.to_owned(), name.to_owned(), None)));

        let mut result = RollbackMetadata::of_plan(time, &self.to_plan(storage, target));
        let mut block = Vec::new();
        log::write_block(&mut block, BlockKind::Rollback, &Header::rollback(time, &target.time), &[]);
        for slice in &self.slices {
            let record = result.partition_metadata.entry(slice.partition.clone()).or_default();
            record.log_files_from_failed_commit.extend(slice.uris(storage));
            logs.extend(
                slice.logs.iter().map(|(name, size)| (slice.partition.clone(), name.clone(), Some(*size))),
            );
            if let Some(name) = &slice.cancelling {
                let path = join(&slice.partition, name);
                let mut file = storage.upload(&path)?;
                file.write(&block)?;
                let size = file.finish()?;
                record.rollback_log_files.insert(storage.uri(&path), size.cast_signed());
                logs.push((slice.partition.clone(), name.clone(), Some(size)));
            }
        }
        Ok(result)
    }

    /// Counts in files that were deleted before the search.
    pub(super) fn add_deleted(&mut self, paths: BTreeSet<String>) {
        for path in paths {
            self.files.entry(path).or_default();
        }
    }
}

impl SharedLogs {
    fn uris(&self, storage: &Storage) -> impl Iterator<Item = (String, i64)> {
        self.logs.iter().map(|(name, size)| (storage.uri(&join(&self.partition, name)), size.cast_signed()))
    }
}
