//! The incoming rows' keys, in a table that stored keys are looked up in.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array, UInt64Array};
use foldhash::fast::FixedState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::error::Result;
use crate::slice::Stamps;

const NONE: u32 = u32::MAX;

/// Stamps with two numbers each, in the form in which they are held and spilled.
#[derive(Clone)]
pub(super) struct Entries {
    pub stamps: Stamps,
    /// The number of each one's partition.
    pub partitions: UInt32Array,
    /// For incoming rows their number in the write, and for stored ones that of their slice.
    pub numbers: UInt64Array,
}

impl Entries {
    pub fn to_batch(&self) -> Result<RecordBatch> {
        let Self { stamps: Stamps { keys, orderings, deletes }, partitions, numbers } = self.clone();
        let columns: [ArrayRef; 5] =
            [Arc::new(keys), Arc::new(orderings), Arc::new(deletes), Arc::new(partitions), Arc::new(numbers)];
        Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|column| ("", column, true)))?)
    }

    pub fn from_batch(batch: &RecordBatch) -> Self {
        let stamps = Stamps {
            keys: batch.column(0).as_binary().clone(),
            orderings: batch.column(1).as_binary().clone(),
            deletes: batch.column(2).as_boolean().clone(),
        };
        Self {
            stamps,
            partitions: batch.column(3).as_primitive().clone(),
            numbers: batch.column(4).as_primitive().clone(),
        }
    }

    pub fn len(&self) -> usize {
        self.numbers.len()
    }

    #[inline]
    pub fn key(&self, at: usize) -> &[u8] {
        self.stamps.keys.value(at)
    }
}

/// Where a key is unique: the number of its partition, or 0 for all if keys are global.
#[derive(Clone, Copy)]
pub(super) struct Scopes {
    pub global: bool,
}

impl Scopes {
    #[inline]
    pub fn of(self, partition: u32) -> u32 {
        if self.global { 0 } else { partition }
    }
}

/// Entries by key. A key is known by the position of its first entry.
pub(super) struct KeyTable {
    pub entries: Entries,
    pub scopes: Scopes,
    firsts: HashTable<u32>,
    /// For each entry, the next with its key.
    next: Vec<u32>,
    is_first: Vec<bool>,
}

#[inline]
fn hash(scope: u32, key: &[u8]) -> u64 {
    FixedState::with_seed(scope.into()).hash_one(key)
}

impl KeyTable {
    pub fn new(entries: Entries, scopes: Scopes) -> Self {
        let count = entries.len();
        let identity = |at: u32| (scopes.of(entries.partitions.value(at as usize)), entries.key(at as usize));
        let (mut firsts, mut next, mut is_first) =
            (HashTable::with_capacity(count), vec![NONE; count], vec![true; count]);
        for at in (0..count as u32).rev() {
            let (scope, key) = identity(at);
            let rehash = |&other: &u32| hash(identity(other).0, identity(other).1);
            match firsts.entry(hash(scope, key), |&other| identity(other) == (scope, key), rehash) {
                Entry::Vacant(vacant) => drop(vacant.insert(at)),
                Entry::Occupied(mut occupied) => {
                    let later = std::mem::replace(occupied.get_mut(), at);
                    (next[at as usize], is_first[later as usize]) = (later, false);
                }
            }
        }
        Self { entries, scopes, firsts, next, is_first }
    }

    /// The first entry with `key`, as it is stored in the partition with this number.
    #[inline]
    pub fn find(&self, partition: u32, key: &[u8]) -> Option<u32> {
        let scope = self.scopes.of(partition);
        let is_same =
            |&at: &u32| self.entries.key(at as usize) == key && self.scopes.of(self.partition(at)) == scope;
        self.firsts.find(hash(scope, key), is_same).copied()
    }

    #[inline]
    pub fn partition(&self, entry: u32) -> u32 {
        self.entries.partitions.value(entry as usize)
    }

    /// Every key, in order.
    pub fn keys(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.is_first).filter_map(|(at, is_first)| is_first.then_some(at))
    }

    /// The entries of a key, in order.
    pub fn versions(&self, first: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(first), |&at| Some(self.next[at as usize]).filter(|&next| next != NONE))
    }
}

/// Enough about the incoming keys to pass over files whose key range holds none of them.
#[derive(Default)]
pub(super) struct Outline {
    /// The least and the greatest key of each scope.
    bounds: Vec<Option<(Vec<u8>, Vec<u8>)>>,
    /// Every key, if they are few.
    keys: Vec<Vec<u8>>,
    count: usize,
}

impl Outline {
    /// More keys than this leave few files without one.
    const FEW: usize = 4096;

    pub fn add(&mut self, entries: &Entries, scopes: Scopes) {
        self.count += entries.len();
        match self.count <= Self::FEW {
            true => self.keys.extend(entries.stamps.keys.iter().flatten().map(<[u8]>::to_vec)),
            false => self.keys = Vec::new(),
        }
        self.keys.sort();
        for (at, &partition) in entries.partitions.values().iter().enumerate() {
            let (scope, key) = (scopes.of(partition) as usize, entries.key(at));
            if scope >= self.bounds.len() {
                self.bounds.resize(scope + 1, None);
            }
            let (least, greatest) = self.bounds[scope].get_or_insert_with(|| (key.to_vec(), key.to_vec()));
            if key > &greatest[..] {
                key.clone_into(greatest);
            } else if key < &least[..] {
                key.clone_into(least);
            }
        }
    }

    pub fn may_lie_in(&self, scope: u32, min: &[u8], max: &[u8]) -> bool {
        let Some(Some((least, greatest))) = self.bounds.get(scope as usize) else { return false };
        let next = || self.keys.get(self.keys.partition_point(|key| &key[..] < min));
        &least[..] <= max
            && min <= &greatest[..]
            && (self.keys.is_empty() || next().is_some_and(|key| &key[..] <= max))
    }
}
