//! Finds incoming keys among the stored ones, or in the record index.
//!
//! The incoming keys go into a hash table that the stored keys stream past. When they do not fit in memory,
//! both sides are dealt out on disk by a hash of the key, and joined a shard at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::BuildHasher;
use std::sync::{Mutex, PoisonError};

use arrow::array::{Array, BinaryArray, BinaryBuilder, BooleanArray, RecordBatch, UInt32Array, UInt64Array};
use arrow::compute::concat_batches;
use foldhash::quality::FixedState;
use rayon::prelude::*;

use super::decide::{Judge, Placement, Sighting};
use super::entries::{Entries, KeyTable, Outline, Scopes};
use super::replay::{Located, Placements};
use super::shards::Shards;
use super::{Index, Intent, meta_column};
use crate::error::Result;
use crate::keys::Partitions;
use crate::lanes::in_lanes;
use crate::metadata::RecordIndex;
use crate::schema::PARTITION_PATH;
use crate::slice::{self, Referee, Stamps};
use crate::spill::{Batches, Held};
use crate::storage::Extent;
use crate::view::FileSlice;

/// What an incoming key takes besides its own bytes: its place in the table, a sighting and a placement.
const BYTES_PER_KEY: u64 = 96;
/// Arrow addresses a column's bytes with 31 bits.
const LARGEST_SHARD_BYTES: u64 = 1 << 30;
const SPILLED_ROWS: usize = 8192;

/// Partitions and slices, each under a number.
#[derive(Default)]
struct Numbered {
    partitions: Vec<String>,
    partition_numbers: HashMap<String, u32>,
    /// Each with the number of its partition.
    slices: Vec<(FileSlice, u32)>,
    /// By partition and file id, for the slices that the record index names.
    slice_numbers: HashMap<(String, String), Option<u32>>,
}

impl Numbered {
    fn partition(&mut self, path: &str) -> u32 {
        if !self.partition_numbers.contains_key(path) {
            self.partition_numbers.insert(path.to_owned(), self.partitions.len() as u32);
            self.partitions.push(path.to_owned());
        }
        self.partition_numbers[path]
    }

    fn add(&mut self, slice: FileSlice) -> u32 {
        let partition = self.partition(&slice.partition);
        self.slices.push((slice, partition));
        self.slices.len() as u32 - 1
    }
}

struct Lookup<'a> {
    index: &'a Index,
    referee: Referee,
    scopes: Scopes,
    /// Whether a key can be found in another partition than its row's.
    keys_move: bool,
    memory_bytes: u64,
    numbered: Numbered,
    outline: Outline,
}

/// Takes all of `batches` and places their rows.
pub(super) fn look_up(
    index: &Index,
    intent: Intent,
    memory_bytes: u64,
    batches: &mut dyn Iterator<Item = Result<RecordBatch>>,
) -> Result<Located> {
    let mut lookup = Lookup {
        index,
        referee: index.stored.reader.referee()?,
        scopes: Scopes { global: index.choice.global },
        keys_move: index.choice.global && !index.table.config().partition_fields().is_empty(),
        memory_bytes,
        numbered: Numbered::default(),
        outline: Outline::default(),
    };
    let mut entries = Held::new(memory_bytes / 4, index.spill_dir.as_deref());
    let (mut count, mut bytes) = (0, 0);
    for batch in batches {
        let batch = batch?;
        let made = lookup.entries(&batch, intent, count)?;
        count += made.len() as u64;
        let lengths =
            [&made.stamps.keys, &made.stamps.orderings].map(|it| it.offsets().lengths().sum::<usize>());
        bytes += 2 * (lengths[0] + lengths[1]) as u64 + BYTES_PER_KEY * made.len() as u64;
        entries.push(made.to_batch()?)?;
    }
    let records = index.records.as_ref().filter(|_| intent != Intent::Overwrite);
    if count > 0 && records.is_none() && intent != Intent::Overwrite {
        lookup.list_slices()?;
    }
    let shards = bytes.div_ceil((memory_bytes / 4 * 3).clamp(1, LARGEST_SHARD_BYTES)).min(count) as usize;
    let placements = match shards {
        0 | 1 => lookup.in_memory(entries.into_batches(), records)?,
        _ => lookup.in_shards(entries.into_batches(), records, shards, count)?,
    };
    let slices = lookup.numbered.slices.into_iter().map(|(slice, _)| slice).collect();
    Ok(Located { placements, slices })
}

impl Lookup<'_> {
    fn entries(&mut self, batch: &RecordBatch, intent: Intent, first_row: u64) -> Result<Entries> {
        let intent = if intent == Intent::Delete { slice::Intent::Delete } else { slice::Intent::Upsert };
        let Partitions { paths, of_row } = Partitions::of_column(meta_column(batch, PARTITION_PATH)?);
        let numbers: Vec<_> = paths.iter().map(|path| self.numbered.partition(path)).collect();
        let entries = Entries {
            stamps: self.referee.stamp(batch, intent)?,
            partitions: UInt32Array::from_iter_values(of_row.iter().map(|&at| numbers[at as usize])),
            numbers: UInt64Array::from_iter_values(first_row..first_row + batch.num_rows() as u64),
        };
        self.outline.add(&entries, self.scopes);
        Ok(entries)
    }

    /// Numbers the slices that may hold an incoming key.
    fn list_slices(&mut self) -> Result<()> {
        let slices = if self.keys_move {
            self.index.view.all_latest_slices()?
        } else {
            let listed = self.numbered.partitions.par_iter().map(|path| self.index.slices(path));
            listed.collect::<Result<Vec<_>>>()?.concat()
        };
        slices.into_iter().for_each(|slice| _ = self.numbered.add(slice));
        Ok(())
    }

    fn table(&self, entries: Batches) -> Result<Option<KeyTable>> {
        let batches = entries.collect::<Result<Vec<_>>>()?;
        let all = batches.first().map(|first| concat_batches(first.schema_ref(), &batches)).transpose()?;
        drop(batches);
        Ok(all.map(|all| KeyTable::new(Entries::from_batch(&all), self.scopes)))
    }

    /// Runs `work` on slices by their numbers, giving each its share of the memory.
    fn for_slices<T: Send>(
        &self,
        numbers: impl IntoIterator<Item = u32>,
        work: impl Fn(u32, &FileSlice, u32, u64) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let lanes = rayon::current_num_threads();
        let numbers = Vec::from_iter(numbers);
        let files = numbers.iter().flat_map(|&number| self.numbered.slices[number as usize].0.files());
        self.index.view.storage().expect(files, Extent::Footer);
        in_lanes(&numbers, lanes, |&number| {
            let (slice, partition) = &self.numbered.slices[number as usize];
            work(number, slice, *partition, (self.memory_bytes / 4 / lanes as u64).max(1 << 20))
        })
    }

    fn each_mention(
        &self,
        slice: &FileSlice,
        partition: u32,
        memory_bytes: u64,
        visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let may_lie_in =
            |min: &[u8], max: &[u8]| self.outline.may_lie_in(self.scopes.of(partition), min, max);
        self.index.stored.each_mention(slice, &may_lie_in, memory_bytes, visit)
    }

    /// Whether a mention of a key in `slice` may leave open something that a decision turns on.
    fn needs_merged_read(&self, slice: &FileSlice, is_move: bool) -> bool {
        !slice.logs.is_empty() || (is_move && self.referee.orders_stored())
    }

    fn in_memory(&mut self, entries: Batches, records: Option<&RecordIndex>) -> Result<Placements> {
        let Some(table) = self.table(entries)? else { return Ok(Vec::new().into()) };
        let mentions = match records {
            Some(records) => self.ask(records, &table)?,
            None => self.probe(&table)?,
        };
        let sightings = self.clarify(&table, mentions)?;
        Ok(self.place(&table, sightings)?.into())
    }

    /// Takes every mention for a live row, which only matters to keys that [`Self::clarify`] looks at again.
    fn probe(&self, table: &KeyTable) -> Result<Vec<Sighting>> {
        let found =
            self.for_slices(0..self.numbered.slices.len() as u32, |number, slice, partition, memory| {
                let mut keys = Vec::new();
                self.each_mention(slice, partition, memory, |key| {
                    keys.extend(table.find(partition, key));
                    Ok(())
                })?;
                Ok((number, partition, keys))
            })?;
        // Sorting plain numbers is several times faster than sorting the sightings.
        let pairs = found
            .iter()
            .flat_map(|(slice, _, keys)| keys.iter().map(|&key| u64::from(key) << 32 | u64::from(*slice)));
        let mut pairs: Vec<_> = pairs.collect();
        pairs.sort_unstable();
        pairs.dedup();
        Ok(pairs
            .into_iter()
            .map(|pair| self.sighting((pair >> 32) as u32, pair as u32, true, None))
            .collect())
    }

    fn sighting(&self, key: u32, slice: u32, is_live: bool, ordering: Option<&[u8]>) -> Sighting {
        let partition = self.numbered.slices[slice as usize].1;
        Sighting { key, slice, partition, is_live, ordering: ordering.map(Box::from) }
    }

    fn ask(&mut self, records: &RecordIndex, table: &KeyTable) -> Result<Vec<Sighting>> {
        let mut by_scope = BTreeMap::<_, Vec<_>>::new();
        table
            .keys()
            .for_each(|key| by_scope.entry(self.scopes.of(table.partition(key))).or_default().push(key));
        let mut sightings = Vec::new();
        for (scope, keys) in by_scope {
            let text = |&key: &u32| str::from_utf8(table.entries.key(key as usize)).unwrap_or_default();
            let texts: Vec<_> = keys.iter().map(text).collect();
            let locations = records.locate(&self.numbered.partitions[scope as usize], &texts)?;
            for (key, location) in keys.into_iter().zip(locations) {
                let Some(location) = location else { continue };
                let slice = self.named_slice((location.partition, location.file_id))?;
                sightings.extend(slice.map(|slice| self.sighting(key, slice, true, None)));
            }
        }
        sightings.sort_unstable();
        Ok(sightings)
    }

    /// `None` for a group that is gone: Java's overwrites may leave its keys in the record index.
    fn named_slice(&mut self, name: (String, String)) -> Result<Option<u32>> {
        if let Some(known) = self.numbered.slice_numbers.get(&name) {
            return Ok(*known);
        }
        let slices = self.index.slices(&name.0)?;
        let found = slices.binary_search_by(|slice| slice.file_id.cmp(&name.1)).ok();
        let number = found.map(|at| self.numbered.add(slices[at].clone()));
        self.numbered.slice_numbers.insert(name, number);
        Ok(number)
    }

    /// Merges the slices that hold a key which is in several, or which moves, to learn what they have for it.
    fn clarify(&self, table: &KeyTable, mut sightings: Vec<Sighting>) -> Result<Vec<Sighting>> {
        let mut unclear = BTreeSet::new();
        for seen in sightings.chunk_by(|a, b| a.key == b.key) {
            for Sighting { key, slice, partition, .. } in seen {
                let is_move =
                    self.keys_move && table.versions(*key).any(|it| table.partition(it) != *partition);
                if (is_move || seen.len() > 1)
                    && self.needs_merged_read(&self.numbered.slices[*slice as usize].0, is_move)
                {
                    unclear.insert(*slice);
                }
            }
        }
        if unclear.is_empty() {
            return Ok(sightings);
        }
        let live = self.for_slices(unclear.iter().copied(), |number, slice, partition, memory| {
            let mut live = Vec::new();
            for stamps in self.index.stored.reader.stamps(slice, memory)? {
                let stamps = stamps?;
                live.extend(stamps.keys.iter().enumerate().filter_map(|(row, key)| {
                    Some(self.sighting(table.find(partition, key?)?, number, true, stamps.ordering(row)))
                }));
            }
            Ok(live)
        })?;
        sightings.iter_mut().for_each(|sighting| sighting.is_live = !unclear.contains(&sighting.slice));
        sightings.extend(live.into_iter().flatten());
        Ok(strongest(sightings))
    }

    fn place(&self, table: &KeyTable, sightings: Vec<Sighting>) -> Result<Vec<Placement>> {
        let trusts_repeats = self.index.choice.global_is_assumed;
        Judge { table, referee: &self.referee, trusts_repeats }.place_all(&sightings)
    }

    fn in_shards(
        &mut self,
        entries: Batches,
        records: Option<&RecordIndex>,
        count: usize,
        rows: u64,
    ) -> Result<Placements> {
        let (index, buffer_bytes) = (self.index, self.memory_bytes / 4);
        let new_shards = || Shards::new(count, buffer_bytes, index.spill_dir.as_deref());
        let mut incoming = new_shards()?;
        for batch in entries {
            self.deal(&Entries::from_batch(&batch?), &mut incoming)?;
        }
        let incoming = incoming.finish()?;
        let stored = self.deal_stored(new_shards()?)?;

        let mut placed = new_shards()?;
        let rows_per_shard = rows.div_ceil(count as u64);
        for (incoming, stored) in incoming.into_iter().zip(stored) {
            let Some(table) = self.table(incoming)? else { continue };
            let sightings = match records {
                Some(records) => {
                    let mentions = self.ask(records, &table)?;
                    self.clarify(&table, mentions)?
                }
                None => self.join(&table, stored)?,
            };
            for placements in self.place(&table, sightings)?.chunks(SPILLED_ROWS) {
                placed.push(Placements::to_batch(placements)?, |at| placements[at].row / rows_per_shard)?;
            }
        }
        Ok(Placements::from_shards(placed.finish()?))
    }

    fn deal(&self, entries: &Entries, shards: &mut Shards) -> Result<()> {
        let identity = |at| (self.scopes.of(entries.partitions.value(at)), entries.key(at));
        shards.push(entries.to_batch()?, |at| FixedState::default().hash_one(identity(at)))
    }

    /// Deals out all that any decision could ask of the slices, so that none is read again for each shard.
    /// A key that is flagged as a delete is only mentioned; another entry follows if its row lives.
    fn deal_stored(&self, shards: Shards) -> Result<Vec<Batches>> {
        let shards = Mutex::new(shards);
        self.for_slices(0..self.numbered.slices.len() as u32, |number, slice, partition, memory| {
            let deal = |keys: BinaryArray, orderings: Option<BinaryArray>, is_live: bool| {
                let rows = keys.len();
                let orderings = orderings.unwrap_or_else(|| BinaryArray::new_null(rows));
                let entries = Entries {
                    stamps: Stamps { keys, orderings, deletes: BooleanArray::from(vec![!is_live; rows]) },
                    partitions: UInt32Array::from_value(partition, rows),
                    numbers: UInt64Array::from_value(number.into(), rows),
                };
                self.deal(&entries, &mut shards.lock().unwrap_or_else(PoisonError::into_inner))
            };
            let is_merged = self.needs_merged_read(slice, self.keys_move);
            let (mut keys, mut count) = (BinaryBuilder::new(), 0);
            self.each_mention(slice, partition, memory, |key| {
                keys.append_value(key);
                count += 1;
                if count % SPILLED_ROWS == 0 { deal(keys.finish(), None, !is_merged) } else { Ok(()) }
            })?;
            deal(keys.finish(), None, !is_merged)?;
            if is_merged && count > 0 {
                for stamps in self.index.stored.reader.stamps(slice, memory)? {
                    let Stamps { keys, orderings, .. } = stamps?;
                    deal(keys, Some(orderings), true)?;
                }
            }
            Ok(())
        })?;
        shards.into_inner().unwrap_or_else(PoisonError::into_inner).finish()
    }

    fn join(&self, table: &KeyTable, stored: Batches) -> Result<Vec<Sighting>> {
        let mut sightings = Vec::new();
        for batch in stored {
            let stored = Entries::from_batch(&batch?);
            sightings.extend((0..stored.len()).filter_map(|at| {
                let key = table.find(stored.partitions.value(at), stored.key(at))?;
                let is_live = !stored.stamps.deletes.value(at);
                Some(self.sighting(key, stored.numbers.value(at) as u32, is_live, stored.stamps.ordering(at)))
            }));
        }
        Ok(strongest(sightings))
    }
}

/// Sorts, and keeps for each key and slice the live row with the greatest ordering value, if there is one.
fn strongest(mut sightings: Vec<Sighting>) -> Vec<Sighting> {
    sightings.sort_unstable_by(|a, b| b.cmp(a));
    sightings.dedup_by_key(|sighting| (sighting.key, sighting.slice));
    sightings.reverse();
    sightings
}
