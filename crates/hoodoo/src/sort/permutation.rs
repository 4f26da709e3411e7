//! Finds the order of a column of keys.
//!
//! Each row becomes one word: the next bits in which the keys differ, then the row's number. Words sort
//! far faster than keys, and most keys differ in few enough bits for one round.

use hoodoo_pages::Column;
use rayon::prelude::*;

use super::keys::window;

/// The bytes for each row that sorting takes beside the keys.
pub(super) const BYTES_PER_ROW: u64 = 12;

/// Up to this many tied rows, and past this many rounds, keys are compared whole.
const FEW_ROWS: usize = 24;
const MOST_ROUNDS: u32 = 48;

/// The fewest rows worth handing to another thread.
const PARALLEL_ROWS: usize = 16 << 10;

/// The row numbers in the order of their keys. Equal keys keep their order.
pub(super) fn permutation(keys: &Column<'_>) -> Vec<u32> {
    let mut words: Vec<u64> = (0..keys.rows() as u64).collect();
    let sorter = WordSorter { keys, row_bits: usize::BITS - keys.rows().leading_zeros() };
    sorter.sort(&mut words, 0, MOST_ROUNDS);
    words.iter().map(|&word| sorter.row(word) as u32).collect()
}

struct WordSorter<'a> {
    keys: &'a Column<'a>,
    row_bits: u32,
}

/// Adjacent bits of a window.
struct Field {
    shift: u32,
    bits: u32,
}

impl WordSorter<'_> {
    #[inline]
    fn row(&self, word: u64) -> u64 {
        word & ((1 << self.row_bits) - 1)
    }

    #[inline]
    fn key(&self, word: u64) -> &[u8] {
        self.keys.value(self.row(word) as usize).unwrap_or_default()
    }

    /// Sorts `words`, which are in row order and whose keys are equal before `depth`.
    fn sort(&self, words: &mut [u64], depth: usize, rounds: u32) {
        if words.len() <= FEW_ROWS || rounds == 0 {
            return words.sort_unstable_by(|&a, &b| self.key(a).cmp(self.key(b)).then(a.cmp(&b)));
        }
        let first = window(self.key(words[0]), depth);
        let survey = |words: &[u64]| {
            let keys = words.iter().map(|&word| self.key(word));
            keys.fold((0, 0), |(bits, longest), key| {
                (bits | (window(key, depth) ^ first), key.len().max(longest))
            })
        };
        let (differing, longest) =
            words.par_chunks(PARALLEL_ROWS).map(survey).reduce(|| (0, 0), |a, b| (a.0 | b.0, a.1.max(b.1)));

        let (fields, covers_window) = fields(differing, u64::BITS - self.row_bits);
        words.par_chunks_mut(PARALLEL_ROWS).for_each(|words| {
            for word in words {
                let window = window(self.key(*word), depth);
                let bits = fields.iter().fold(0, |bits, field| {
                    bits << field.bits | (window >> field.shift) as u64 & ((1 << field.bits) - 1)
                });
                *word = bits << self.row_bits | self.row(*word);
            }
        });
        sort_words(words);

        let depth = if covers_window { depth + 16 } else { depth };
        if depth < longest {
            let tied = |a: &u64, b: &u64| a >> self.row_bits == b >> self.row_bits;
            let sort_ties = |ties: &mut [u64]| self.sort(ties, depth, rounds - 1);
            match words.len() < PARALLEL_ROWS {
                true => words.chunk_by_mut(tied).filter(|ties| ties.len() > 1).for_each(sort_ties),
                false => words.par_chunk_by_mut(tied).filter(|ties| ties.len() > 1).for_each(sort_ties),
            }
        }
    }
}

/// The highest `room` set bits of `differing`, and whether those are all of them.
fn fields(mut differing: u128, mut room: u32) -> (Vec<Field>, bool) {
    let mut fields = Vec::new();
    while differing != 0 && room > 0 {
        let above = differing.leading_zeros();
        let bits = (differing << above).leading_ones().min(room);
        let shift = u128::BITS - above - bits;
        fields.push(Field { shift, bits });
        differing &= (1 << shift) - 1;
        room -= bits;
    }
    (fields, differing == 0)
}

/// The standard library sorts words about twice as fast as rayon does, so rayon only gets the halves.
fn sort_words(words: &mut [u64]) {
    fn in_parts(words: &mut [u64], parts: usize) {
        if parts <= 1 || words.len() < 4 * PARALLEL_ROWS {
            return words.sort_unstable();
        }
        let (low, _, high) = words.select_nth_unstable(words.len() / 2);
        rayon::join(|| in_parts(low, parts.div_ceil(2)), || in_parts(high, parts.div_ceil(2)));
    }
    if !words.is_sorted() {
        in_parts(words, rayon::current_num_threads());
    }
}

#[cfg(test)]
mod tests {
    use hoodoo_pages::{Kind, Leaf};

    use super::*;

    #[test]
    fn agrees_with_a_stable_sort() {
        let leaf = Leaf { path: Vec::new(), kind: Kind::Bytes, max_definition: 0, max_repetition: 0 };
        let mut random = fastrand::Rng::with_seed(7);
        for (rows, prefix, tail, letters) in
            [(0, 0, 1, 2), (70_000, 3, 4, 9), (3000, 40, 30, 2), (3000, 0, 20, 255), (200, 900, 3, 2)]
        {
            let (mut column, mut keys) = (Column::without_dictionary(&leaf), Vec::new());
            for _ in 0..rows {
                let mut value = vec![b'a' + random.u8(..2); prefix];
                value.extend((0..random.usize(..=tail)).map(|_| random.u8(..letters)));
                let mut key = Vec::new();
                Kind::Bytes.write_sortable(&value, &mut key);
                column.extend(&[&(key.len() as u32).to_le_bytes()[..], &key].concat(), 1).unwrap();
                keys.push(value);
            }
            let mut expected: Vec<u32> = (0..rows).collect();
            expected.sort_by_key(|&row| &keys[row as usize]);
            assert_eq!(permutation(&column), expected);
        }
    }
}
