//! Where a column's nulls and list borders are.
//!
//! A *slot* is one pair of levels. A flat row has one slot, a row with lists has one or more, and only a
//! slot at the highest definition level has a value.

use std::ops::Range;
use std::sync::OnceLock;

use crate::hybrid;
use crate::picks::Picks;
use crate::schema::Leaf;

#[derive(Debug)]
pub(crate) struct Levels {
    max_definition: u8,
    max_repetition: u8,
    slots: usize,
    /// Empty as long as every slot has a value.
    definitions: Vec<u8>,
    /// Empty outside lists, as is `row_starts`.
    repetitions: Vec<u8>,
    row_starts: Vec<u32>,
    /// For every 64 slots, which have a value, and how many values come before them.
    ranks: OnceLock<Vec<(u64, u32)>>,
}

/// The levels of one page to write, and the values that go with them.
pub(crate) struct Block<'a> {
    pub rows: usize,
    pub slots: usize,
    /// Both kinds of level, encoded as a version 1 page starts.
    pub encoded: Vec<u8>,
    pub values: Picks<'a>,
}

impl Levels {
    pub fn new(leaf: &Leaf) -> Self {
        Self {
            max_definition: leaf.max_definition,
            max_repetition: leaf.max_repetition,
            slots: 0,
            definitions: Vec::new(),
            repetitions: Vec::new(),
            row_starts: Vec::new(),
            ranks: OnceLock::new(),
        }
    }

    pub fn slots(&self) -> usize {
        self.slots
    }

    #[inline]
    pub fn rows(&self) -> usize {
        if self.max_repetition == 0 { self.slots } else { self.row_starts.len() }
    }

    pub fn memory_bytes(&self) -> usize {
        self.definitions.len() * 5 / 4 + self.repetitions.len() + 4 * self.row_starts.len()
    }

    /// Appends `slots` slots. No `definitions` means that all have a value.
    pub fn extend(&mut self, slots: usize, definitions: &[u8], repetitions: &[u8]) {
        self.ranks.take();
        let starts = (self.slots as u32..).zip(repetitions).filter(|&(_, &level)| level == 0);
        self.row_starts.extend(starts.map(|(slot, _)| slot));
        self.repetitions.extend_from_slice(repetitions);
        if !definitions.is_empty() {
            self.definitions.resize(self.slots, self.max_definition);
            self.definitions.extend_from_slice(definitions);
        }
        self.slots += slots;
        if !self.definitions.is_empty() {
            self.definitions.resize(self.slots, self.max_definition);
        }
    }

    #[inline]
    pub fn has_value(&self, slot: usize) -> bool {
        self.definitions.get(slot).is_none_or(|&level| level == self.max_definition)
    }

    #[inline]
    pub fn values_before(&self, slot: usize) -> usize {
        if self.definitions.is_empty() { slot } else { rank(self.ranks(), slot) as usize }
    }

    fn ranks(&self) -> &[(u64, u32)] {
        self.ranks.get_or_init(|| {
            let mut before = 0;
            // The empty word at the end answers for the slot just past the last.
            let words = self.definitions.chunks(64).chain([&[][..]]).map(|levels| {
                let word = levels
                    .iter()
                    .rev()
                    .fold(0u64, |word, &level| word << 1 | u64::from(level == self.max_definition));
                before += word.count_ones();
                (word, before - word.count_ones())
            });
            words.collect()
        })
    }

    fn slots_of(&self, rows: Range<usize>) -> Range<usize> {
        let start = |row: usize| self.row_starts.get(row).map_or(self.slots, |&slot| slot as usize);
        start(rows.start)..start(rows.end)
    }

    /// The values of two rows, if their nulls and list borders are alike.
    pub fn values_if_alike(&self, rows: [usize; 2]) -> Option<[Range<usize>; 2]> {
        let slots =
            rows.map(|row| if self.max_repetition == 0 { row..row + 1 } else { self.slots_of(row..row + 1) });
        let are_alike = |levels: &Vec<u8>| levels.get(slots[0].clone()) == levels.get(slots[1].clone());
        (are_alike(&self.definitions) && are_alike(&self.repetitions)).then(|| {
            slots.clone().map(|slots| self.values_before(slots.start)..self.values_before(slots.end))
        })
    }

    pub fn block<'a>(&self, rows: &'a Picks<'a>) -> Block<'a> {
        let slots = match rows {
            _ if self.max_repetition == 0 => rows.slice(0..rows.count()),
            Picks::Range(rows) => Picks::Range(self.slots_of(rows.clone())),
            Picks::Listed(rows) => {
                let slots = rows.iter().flat_map(|&row| self.slots_of(row as usize..row as usize + 1));
                Picks::Listed(slots.map(|slot| slot as u32).collect())
            }
        };
        let (count, mut encoded) = (slots.count(), Vec::new());
        if self.max_repetition > 0 {
            encode(&slots.of(&self.repetitions), self.max_repetition, &mut encoded);
        }
        let values = if self.definitions.is_empty() {
            encode_all_present(count, self.max_definition, &mut encoded);
            slots
        } else {
            let definitions = slots.of(&self.definitions);
            encode(&definitions, self.max_definition, &mut encoded);
            self.values_of(&slots, &definitions)
        };
        Block { rows: rows.count(), slots: count, encoded, values }
    }

    fn values_of(&self, slots: &Picks<'_>, definitions: &[u8]) -> Picks<'static> {
        match slots {
            Picks::Range(slots) => {
                Picks::Range(self.values_before(slots.start)..self.values_before(slots.end))
            }
            Picks::Listed(slots) => {
                // Without a branch, since nulls come at random.
                let (ranks, mut values, mut count) = (self.ranks(), vec![0; slots.len()], 0);
                for (&slot, &level) in slots.iter().zip(definitions) {
                    values[count] = rank(ranks, slot as usize);
                    count += usize::from(level == self.max_definition);
                }
                values.truncate(count);
                Picks::Listed(values.into())
            }
        }
    }
}

#[inline]
fn rank(ranks: &[(u64, u32)], slot: usize) -> u32 {
    let (word, before) = ranks[slot / 64];
    before + (word & ((1 << (slot % 64)) - 1)).count_ones()
}

fn encode(levels: &[u8], highest: u8, out: &mut Vec<u8>) {
    let levels: Vec<u16> = levels.iter().map(|&level| level.into()).collect();
    behind_length(out, |out| hybrid::encode(&levels, hybrid::width_of(highest.into()), out));
}

/// Appends the definition levels of `slots` slots that all have a value.
pub(crate) fn encode_all_present(slots: usize, highest: u8, out: &mut Vec<u8>) {
    if highest > 0 {
        behind_length(out, |out| {
            hybrid::encode_run(highest.into(), slots, hybrid::width_of(highest.into()), out)
        });
    }
}

fn behind_length(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len() + 4;
    out.resize(start, 0);
    write(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
}
