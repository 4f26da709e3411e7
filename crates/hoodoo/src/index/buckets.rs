//! Bucket indexes, in which a hash of the key decides the file group.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::array::RecordBatch;
use hoodoo_format::bucket::Parsing;
use hoodoo_format::instant::Action;
use hoodoo_format::names::bucket_number;
use hoodoo_format::records::CommitMetadata;
use hoodoo_format::ring::{FIRST_INSTANT, Ring};
use rayon::prelude::*;

use super::choice::USUAL_BUCKETS;
use super::replay::Parts;
use super::rings::{self, PendingResize};
use super::stored::StoredKeys;
use super::{Choice, Group, Index, Intent, Kind, Role, Routed, count, meta_column};
use crate::error::{Error, Result};
use crate::keys::Partitions;
use crate::options::{Options, keys};
use crate::schema::{PARTITION_PATH, RECORD_KEY};
use crate::storage::join;
use crate::table::Table;
use crate::timeline::Timeline;
use crate::view::{FileSlice, View};

const SAMPLED_SLICES: usize = 32;
/// What follows the bucket in a file id where writers do not block each other, and so must agree on ids.
const FIXED_ID: &str = "-0000-0000-0000-000000000000";

/// A slice and some of its keys.
pub(super) type Sample = (FileSlice, Vec<String>);

/// The key fields that are hashed: those that the table records or the options name, else all.
pub(super) fn hash_fields(
    key_fields: &[&str],
    recorded: Option<&str>,
    options: &Options,
) -> Result<Vec<String>> {
    if key_fields.iter().all(|field| field.is_empty()) {
        return Err(Error::usage("a bucket index needs a record key"));
    }
    let named = |list: &str| -> Result<BTreeSet<String>> {
        let field = |name: &str| {
            let field = key_fields.iter().find(|field| field.eq_ignore_ascii_case(name.trim()));
            field.map(|field| (*field).to_owned()).ok_or_else(|| {
                Error::usage(format!("{} names {name}, which is not a key field", keys::BUCKET_FIELDS.name()))
            })
        };
        list.split(',').map(field).collect()
    };
    let given = options.given(&keys::BUCKET_FIELDS);
    if let Some((recorded, given)) = recorded.zip(given.as_deref())
        && named(recorded)? != named(given)?
    {
        return Err(Error::usage(format!("the table hashes {recorded}, which cannot be changed to {given}")));
    }
    Ok(named(recorded.or(given.as_deref()).unwrap_or(&key_fields.join(",")))?.into_iter().collect())
}

/// The error for a stored key that is not in the bucket that its hash leads to.
pub(crate) fn misplaced(key: &str, file_id: &str) -> Error {
    Error::usage(format!(
        "the stored key {key} does not hash to its bucket {file_id}: set {} as the table's writers do",
        keys::BUCKET_FIELDS.name()
    ))
}

/// How one partition's hashes map to buckets.
enum Layout {
    Fixed(u32),
    Ring(Ring),
}

impl Layout {
    fn bucket(&self, hash: u32) -> u32 {
        match self {
            Self::Fixed(count) => hash % count,
            Self::Ring(ring) => ring.owner(hash) as u32,
        }
    }

    fn bucket_of(&self, file_id: &str) -> Option<u32> {
        match self {
            Self::Fixed(count) => bucket_number(file_id).filter(|bucket| bucket < count),
            Self::Ring(ring) => {
                (0..).zip(ring.nodes()).find(|(_, node)| node.file_id() == file_id).map(|it| it.0)
            }
        }
    }
}

/// One partition's buckets, with the number of the group of each that a write has touched or found.
struct Partition {
    path: String,
    layout: Layout,
    groups: HashMap<u32, usize>,
    /// The ring that a pending clustering will leave, with the groups of the buckets that it makes.
    next: Option<(Layout, HashMap<u32, usize>)>,
}

pub(super) struct Buckets {
    is_consistent: bool,
    /// Under consistent hashing, the count that a new partition starts with.
    count: u32,
    fields: Vec<String>,
    /// The ways of taking keys apart that the table's writers may have, the likelier first.
    parsings: Vec<Parsing>,
    /// Which of two parsings the table's writers have, once a key has come on which they differ.
    settled: OnceLock<Parsing>,
    has_fixed_ids: bool,
    pending: HashMap<String, PendingResize>,
    /// For each partition written to, the simple buckets that the write opened.
    touched: Mutex<HashMap<String, BTreeSet<u32>>>,
}

impl Buckets {
    pub(super) fn open(
        table: &Table,
        view: &View,
        stored: &StoredKeys,
        choice: &Choice,
        options: &Options,
    ) -> Result<Self> {
        let config = table.config();
        let modes = [
            config.get(keys::CONCURRENCY_MODE.name()).map(str::to_owned),
            options.given(&keys::CONCURRENCY_MODE),
        ];
        let mut buckets = Self {
            is_consistent: choice.kind == Kind::ConsistentBucket,
            count: choice.buckets.unwrap_or(USUAL_BUCKETS),
            fields: hash_fields(&config.key_fields(), config.get(keys::BUCKET_FIELDS.name()), options)?,
            parsings: match config.version {
                ..8 => vec![Parsing::Old, Parsing::New],
                _ => vec![Parsing::New, Parsing::Old],
            },
            settled: OnceLock::new(),
            has_fixed_ids: modes.iter().flatten().any(|mode| mode.starts_with("NON_BLOCKING")),
            pending: rings::pending(view.timeline())?,
            touched: Mutex::default(),
        };
        // Every writer finds the settings that the properties record, so they need no check.
        if config.get(keys::BUCKETS.name()).is_none() {
            buckets.follow_stored(table, view, stored, choice.buckets)?;
        }
        Ok(buckets)
    }

    fn follow_stored(
        &mut self,
        table: &Table,
        view: &View,
        stored: &StoredKeys,
        given: Option<u32>,
    ) -> Result<()> {
        let slices = view.all_latest_slices()?;
        let sampled = FileSlice::spread(&slices, SAMPLED_SLICES).into_par_iter();
        let samples = sampled
            .map(|slice| Ok((slice.clone(), stored.sample(slice)?)))
            .collect::<Result<Vec<Sample>>>()?;
        if !self.is_consistent {
            self.has_fixed_ids |= slices.iter().any(|slice| slice.file_id.contains(FIXED_ID));
            match slices.iter().filter_map(|slice| bucket_number(&slice.file_id)).max() {
                Some(highest) => {
                    (self.count, self.parsings) =
                        count::settle(&samples, &self.parsings, &self.fields, highest, given)?;
                }
                None if given.is_some() => {}
                // Flink would take 4 and Spark 256.
                None => {
                    return Err(Error::usage(format!("the table is empty, so set {}", keys::BUCKETS.name())));
                }
            }
            return Ok(());
        }
        let mut fitting = self.parsings.clone();
        for (slice, keys) in &samples {
            let Some(layout) = self.layout(table, view, &slice.partition, &slices)? else { continue };
            let bucket = layout.bucket_of(&slice.file_id);
            for key in keys {
                fitting.retain(|&parsing| Some(layout.bucket(self.hash_by(parsing, key))) == bucket);
                if fitting.is_empty() {
                    return Err(misplaced(key, &slice.file_id));
                }
            }
        }
        self.parsings = fitting;
        if let Some(slice) = slices.first().filter(|_| given.is_none()) {
            let first = rings::read(table.storage(), &slice.partition, FIRST_INSTANT)?;
            self.count = first.map_or(self.count, |ring| ring.nodes().len() as u32);
        }
        Ok(())
    }

    /// Drops the buckets that none of `keys` hashes to. `slices` are whole partitions, in order.
    pub(super) fn keep_holders(
        &self,
        keys: &[&str],
        table: &Table,
        view: &View,
        slices: &mut Vec<&FileSlice>,
    ) -> Result<()> {
        let hashes =
            keys.iter().flat_map(|key| self.parsings.iter().map(|&parsing| self.hash_by(parsing, key)));
        let (hashes, mut kept) = (hashes.collect::<Vec<_>>(), Vec::new());
        for own in slices.chunk_by(|a, b| a.partition == b.partition) {
            let copies: Vec<_> = own.iter().copied().cloned().collect();
            let layout = self.layout(table, view, &own[0].partition, &copies)?;
            // A partition with a group that is no bucket has been written without the index.
            let buckets =
                |layout: &Layout| own.iter().map(|slice| layout.bucket_of(&slice.file_id)).collect();
            let Some((layout, buckets)): Option<(_, Vec<u32>)> =
                layout.as_ref().zip(layout.as_ref().and_then(buckets))
            else {
                kept.extend(own);
                continue;
            };
            let wanted: BTreeSet<_> = hashes.iter().map(|&hash| layout.bucket(hash)).collect();
            kept.extend(
                own.iter().zip(buckets).filter(|(_, bucket)| wanted.contains(bucket)).map(|(slice, _)| slice),
            );
        }
        *slices = kept;
        Ok(())
    }

    /// `slices` are sorted by partition. `None` if the partition has no ring yet.
    fn layout(
        &self,
        table: &Table,
        view: &View,
        partition: &str,
        slices: &[FileSlice],
    ) -> Result<Option<Layout>> {
        if !self.is_consistent {
            return Ok(Some(Layout::Fixed(self.count)));
        }
        let from = &slices[slices.partition_point(|slice| slice.partition.as_str() < partition)..];
        let own = &from[..from.partition_point(|slice| slice.partition == partition)];
        Ok(rings::load(table.storage(), view.timeline(), partition, own)?.map(Layout::Ring))
    }

    pub(super) fn route(
        &self,
        index: &Index,
        intent: Intent,
        batches: &mut dyn Iterator<Item = Result<RecordBatch>>,
        sink: &mut dyn FnMut(Routed) -> Result<()>,
    ) -> Result<()> {
        if self.is_consistent && intent == Intent::Overwrite {
            return Err(Error::unsupported("a table with consistent hashing cannot be overwritten"));
        }
        let (mut groups, mut partitions) = (Vec::new(), HashMap::new());
        for batch in batches {
            let batch = batch?;
            let (keys, mut parts) = (meta_column(&batch, RECORD_KEY)?, Parts::default());
            let labels = Partitions::of_column(meta_column(&batch, PARTITION_PATH)?);
            for (path, rows) in labels.paths.iter().zip(labels.rows()) {
                if !partitions.contains_key(path) {
                    partitions.insert(path.clone(), self.partition(index, path, intent, &mut groups)?);
                }
                let Some(Some(partition)) = partitions.get_mut(path) else { continue };
                for row in rows {
                    let hash = self.hash(index, keys.value(row as usize))?;
                    let bucket = partition.layout.bucket(hash);
                    let group = match partition.groups.get(&bucket) {
                        Some(&group) => group,
                        None if intent == Intent::Delete => continue,
                        None => self.open_bucket(index, partition, bucket, intent, &mut groups),
                    };
                    parts.add(&groups, group, Role::Change, row);
                    if let Some((next, children)) = &partition.next
                        && let Some(&child) = children.get(&next.bucket(hash))
                    {
                        parts.add(&groups, child, Role::Change, row);
                    }
                }
            }
            sink(Routed { batch, parts: parts.finish() })?;
        }
        Ok(())
    }

    /// Adds the groups that the partition has, or that a pending clustering makes, to `groups`. `None` if
    /// there is nothing to delete from.
    fn partition(
        &self,
        index: &Index,
        path: &str,
        intent: Intent,
        groups: &mut Vec<Arc<Group>>,
    ) -> Result<Option<Partition>> {
        let slices = if intent == Intent::Overwrite { Arc::default() } else { index.slices(path)? };
        if intent == Intent::Delete && slices.is_empty() {
            return Ok(None);
        }
        self.touched.lock().unwrap_or_else(PoisonError::into_inner).entry(path.to_owned()).or_default();
        let layout = match self.layout(&index.table, &index.view, path, &slices)? {
            Some(layout) => layout,
            None => Layout::Ring(rings::create(index.table.storage(), path, self.count)?),
        };
        let pending = self.pending.get(path);
        let mut partition = Partition { path: path.to_owned(), layout, groups: HashMap::new(), next: None };
        for slice in slices.iter() {
            let bucket = partition.layout.bucket_of(&slice.file_id);
            if bucket.is_none_or(|bucket| partition.groups.insert(bucket, groups.len()).is_some()) {
                return Err(Error::unsupported(format!(
                    "the file group {} is no bucket, or its bucket's second: a writer has ignored the table's index",
                    join(path, &slice.file_id)
                )));
            }
            let pending_split = pending.filter(|it| it.replaces(&slice.file_id)).map(|it| it.instant.clone());
            groups.push(Arc::new(Group { pending_split, ..Group::of(slice) }));
        }
        if let (Some(PendingResize { instant, resizes }), Layout::Ring(ring)) = (pending, &partition.layout) {
            if index.table.config().metadata_partitions().contains(&"record_index") {
                return Err(Error::conflict(format!(
                    "a table with a record index cannot be written to until the clustering {instant} has run"
                )));
            }
            let next = ring.resized(instant, resizes.iter().flat_map(|(resize, _)| &resize.children))?;
            let mut children = HashMap::new();
            for (resize, parents) in resizes {
                let parents: Vec<_> =
                    slices.iter().filter(|slice| parents.contains(&slice.file_id)).cloned().collect();
                for child in resize.outputs() {
                    children.insert(next.owner(child.value) as u32, groups.len());
                    let (parents, pending_split) = (parents.clone(), Some(instant.clone()));
                    groups.push(Arc::new(Group {
                        parents,
                        pending_split,
                        ..Group::new(path, child.file_id())
                    }));
                }
            }
            partition.next = Some((Layout::Ring(next), children));
        }
        Ok(Some(partition))
    }

    fn open_bucket(
        &self,
        index: &Index,
        partition: &mut Partition,
        bucket: u32,
        intent: Intent,
        groups: &mut Vec<Arc<Group>>,
    ) -> usize {
        let file_id = match &partition.layout {
            Layout::Ring(ring) => ring.nodes()[bucket as usize].file_id(),
            Layout::Fixed(_) => {
                let mut touched = self.touched.lock().unwrap_or_else(PoisonError::into_inner);
                touched.entry(partition.path.clone()).or_default().insert(bucket);
                let fixed = format!("{bucket:08}{FIXED_ID}-0");
                // A replaced group stays hidden, so its id cannot serve again.
                let is_free =
                    intent != Intent::Overwrite && index.view.replaced_by(&partition.path, &fixed).is_none();
                match self.has_fixed_ids && is_free {
                    true => fixed,
                    false => format!("{bucket:08}{}-0", &index.table.ids().uuid().to_string()[8..]),
                }
            }
        };
        partition.groups.insert(bucket, groups.len());
        groups.push(Arc::new(Group::new(&partition.path, file_id)));
        groups.len() - 1
    }

    /// The hash of `key` as the table's writers make it.
    pub(super) fn hash(&self, index: &Index, key: &str) -> Result<u32> {
        match (self.settled.get(), &self.parsings[..]) {
            (None, &[likelier, other]) if key.contains(':') => {
                let hash = self.hash_by(likelier, key);
                if hash == self.hash_by(other, key) {
                    return Ok(hash);
                }
                let shown = self.shown_parsing(index)?.unwrap_or(likelier);
                Ok(self.hash_by(*self.settled.get_or_init(|| shown), key))
            }
            (settled, parsings) => Ok(self.hash_by(*settled.unwrap_or(&parsings[0]), key)),
        }
    }

    fn hash_by(&self, parsing: Parsing, key: &str) -> u32 {
        match self.is_consistent {
            true => parsing.ring_hash(key, &self.fields),
            false => parsing.simple_hash(key, &self.fields),
        }
    }

    /// Searches the table for a key that only one parsing puts where it is.
    fn shown_parsing(&self, index: &Index) -> Result<Option<Parsing>> {
        let slices = index.view.all_latest_slices()?;
        for slices in slices.chunk_by(|a, b| a.partition == b.partition) {
            let Some(layout) = self.layout(&index.table, &index.view, &slices[0].partition, slices)? else {
                continue;
            };
            for slice in slices {
                let bucket = layout.bucket_of(&slice.file_id);
                let shown = index.stored.find(slice, |key| {
                    let fits =
                        |parsing: &&Parsing| Some(layout.bucket(self.hash_by(**parsing, key))) == bucket;
                    let mut fitting = self.parsings.iter().filter(fits);
                    fitting.next().copied().filter(|_| fitting.next().is_none())
                })?;
                if shown.is_some() {
                    return Ok(shown);
                }
            }
        }
        Ok(None)
    }

    /// `then` is the timeline that rows were routed by.
    pub(super) fn check(&self, then: &Timeline, now: &Timeline) -> Result<()> {
        let touched = self.touched.lock().unwrap_or_else(PoisonError::into_inner);
        let resized = |partition: &str| {
            Error::conflict(format!(
                "a clustering of the buckets of {partition:?} began or ended during the write"
            ))
        };
        let pending = rings::pending(now)?;
        if let Some(partition) = touched.keys().find(|path| pending.get(*path) != self.pending.get(*path)) {
            return Err(resized(partition));
        }
        for entry in now.writes_since(then) {
            for stat in now.read::<CommitMetadata>(entry)?.write_stats() {
                let Some(opened) = touched.get(&stat.partition_path) else { continue };
                if self.is_consistent && entry.action == Action::ReplaceCommit {
                    return Err(resized(&stat.partition_path));
                } else if self.has_fixed_ids && stat.file_id.contains(FIXED_ID) {
                    // Both have opened the same file group, which is judged like any other.
                } else if let Some(bucket) =
                    bucket_number(&stat.file_id).filter(|bucket| opened.contains(bucket))
                {
                    return Err(Error::conflict(format!(
                        "the write {} has opened bucket {bucket} of {:?} meanwhile",
                        entry.time, stat.partition_path
                    )));
                }
            }
        }
        Ok(())
    }
}
