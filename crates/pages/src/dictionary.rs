//! Gives each distinct value of a column a 16-bit id.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use hashbrown::HashTable;

use crate::plain::Plain;
use crate::schema::Kind;

/// parquet-mr's limit on a dictionary page.
const USUAL_BYTES: usize = 1 << 20;

/// The limit for long values that repeat a lot, which would swell many times over as PLAIN.
const MOST_BYTES: usize = 32 << 20;

#[derive(Debug)]
pub(crate) struct Dictionary {
    entries: Plain,
    /// Beside each id, the value itself if it fits a word, else its hash.
    ids: HashTable<(u64, u16)>,
    has_one_width: bool,
}

impl Dictionary {
    pub fn new(kind: Kind) -> Self {
        Self { entries: Plain::new(kind), ids: HashTable::new(), has_one_width: kind.width().is_some() }
    }

    pub fn entries(&self) -> &Plain {
        &self.entries
    }

    /// The id of `value`, or none once the dictionary is full. `uses` is how many values it serves so far.
    #[inline(always)]
    pub fn intern(&mut self, value: &[u8], uses: usize) -> Option<u16> {
        let fits_word = value.len() < 8 || (value.len() == 8 && self.has_one_width);
        let word = if fits_word { word_of(value) } else { FixedState::default().hash_one(value) | 1 << 63 };
        let is_it =
            |&(held, id): &(u64, u16)| held == word && (fits_word || self.entries.get(id.into()) == value);
        match self.ids.find(spread(word), is_it) {
            Some(&(_, id)) => Some(id),
            None => self.add(value, word, uses),
        }
    }

    #[inline(never)]
    fn add(&mut self, value: &[u8], word: u64, uses: usize) -> Option<u16> {
        let id = u16::try_from(self.ids.len()).ok()?;
        let limit = if uses >= 4 * self.ids.len() { MOST_BYTES } else { USUAL_BYTES };
        if self.entries.data_bytes() + value.len() > limit {
            return None;
        }
        self.entries.push(value);
        self.ids.insert_unique(spread(word), (word, id), |&(word, _)| spread(word));
        Some(id)
    }
}

#[inline]
fn spread(word: u64) -> u64 {
    FixedState::default().hash_one(word)
}

/// Distinct for distinct values of eight bytes, and for all shorter ones, whose top bit is clear.
#[inline(always)]
fn word_of(value: &[u8]) -> u64 {
    let length = value.len();
    let bytes = match (value.first_chunk(), value.last_chunk()) {
        (Some(&low), Some(&high)) => {
            u64::from(u32::from_le_bytes(low)) | u64::from(u32::from_le_bytes(high)) << (8 * (length - 4))
        }
        _ => value.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    bytes | (length as u64 % 8) << 56
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_differ_only_in_length_or_in_one_byte_get_ids_of_their_own() {
        let with_one = |length: usize| {
            (0..=length).map(move |at| Vec::from_iter((0..length).map(|it| u8::from(it == at))))
        };
        let values: Vec<_> = (0..12).flat_map(with_one).collect();
        let mut dictionary = Dictionary::new(Kind::Bytes);
        for (id, value) in (0..).zip(&values).chain((0..).zip(&values)) {
            assert_eq!(dictionary.intern(value, 0), Some(id), "{value:?}");
        }
    }
}
