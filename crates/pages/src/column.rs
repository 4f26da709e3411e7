//! One leaf column in memory.

use std::ops::Range;

use crate::dictionary::Dictionary;
use crate::error::{Result, damaged};
use crate::levels::Levels;
use crate::plain::{Plain, next_value, split_values};
use crate::schema::{Kind, Leaf};

/// PLAIN values to look at before deciding that a column has too few repeats for a dictionary.
const TRIAL_VALUES: usize = 8192;

/// The rows of one leaf. They stay ids into one dictionary for as long as that pays.
#[derive(Debug)]
pub struct Column<'a> {
    pub(crate) leaf: &'a Leaf,
    pub(crate) levels: Levels,
    pub(crate) values: Values,
    /// The values and bytes to make room for, should the dictionary be given up.
    expected: (usize, usize),
}

#[derive(Debug)]
pub(crate) enum Values {
    Ids { ids: Vec<u16>, dictionary: Dictionary },
    Plain(Plain),
}

/// A stored chunk's dictionary page, and what has become of its entries in a column.
pub(crate) struct StoredDictionary {
    entries: Plain,
    /// The column's id for each entry.
    ids: Option<Vec<u16>>,
    /// Where a column without a dictionary holds the entries' bytes.
    adopted_at: Option<u32>,
    /// How many values the chunk takes from it.
    uses: usize,
}

impl StoredDictionary {
    pub fn new(entries: Plain, uses: usize) -> Self {
        Self { entries, ids: None, adopted_at: None, uses }
    }

    /// Prepares for use with another column.
    pub fn detach(&mut self) {
        (self.ids, self.adopted_at) = (None, None);
    }
}

impl<'a> Column<'a> {
    /// An empty column.
    pub fn new(leaf: &'a Leaf) -> Self {
        let mut column = Self::without_dictionary(leaf);
        if leaf.kind != Kind::Boolean {
            column.values = Values::Ids { ids: Vec::new(), dictionary: Dictionary::new(leaf.kind) };
        }
        column
    }

    /// An empty column that does not look for repeated values.
    pub fn without_dictionary(leaf: &'a Leaf) -> Self {
        Self {
            leaf,
            levels: Levels::new(leaf),
            values: Values::Plain(Plain::new(leaf.kind)),
            expected: (0, 0),
        }
    }

    /// Which leaf this is.
    pub fn leaf(&self) -> &'a Leaf {
        self.leaf
    }

    /// How many rows it holds.
    #[inline]
    pub fn rows(&self) -> usize {
        self.levels.rows()
    }

    /// Whether its values are still ids into a dictionary.
    pub fn has_dictionary(&self) -> bool {
        matches!(self.values, Values::Ids { .. })
    }

    /// The memory that its rows fill.
    pub fn memory_bytes(&self) -> usize {
        self.levels.memory_bytes()
            + match &self.values {
                Values::Ids { ids, dictionary } => 2 * ids.len() + dictionary.entries().memory_bytes(),
                Values::Plain(plain) => plain.memory_bytes(),
            }
    }

    /// Drops its rows, and keeps their memory. A dictionary that was given up stays so.
    pub fn clear(&mut self) {
        self.levels = Levels::new(self.leaf);
        match &mut self.values {
            Values::Ids { ids, dictionary } => {
                ids.clear();
                *dictionary = Dictionary::new(self.leaf.kind);
            }
            Values::Plain(plain) => plain.clear(),
        }
    }

    /// Makes room for `values` values, of `bytes` in all if their length varies.
    pub fn reserve(&mut self, values: usize, bytes: usize) {
        self.expected = (values, bytes);
        match &mut self.values {
            Values::Ids { ids, .. } => ids.reserve_exact(values),
            Values::Plain(plain) => plain.reserve(values, bytes),
        }
    }

    /// Makes room for `times` as many rows as it holds, beside those.
    pub fn reserve_times(&mut self, times: f64) {
        let (values, bytes) = match &self.values {
            Values::Ids { ids, .. } => (ids.len(), 0),
            Values::Plain(plain) => (plain.len(), plain.data_bytes()),
        };
        self.reserve((values as f64 * times) as usize, (bytes as f64 * times) as usize);
    }

    /// Appends `rows` rows without nulls to a column outside lists. `plain` holds them in PLAIN form.
    pub fn extend(&mut self, plain: &[u8], rows: usize) -> Result<()> {
        self.levels.extend(rows, &[], &[]);
        self.extend_values(plain, rows)
    }

    /// The values of some rows of a column outside lists.
    pub fn read(&self, rows: Range<usize>) -> Reader<'_> {
        Reader { column: self, value: self.levels.values_before(rows.start), rows }
    }

    /// The value of one row of a column outside lists, as [`Reader`] gives it.
    #[inline]
    pub fn value(&self, row: usize) -> Option<&[u8]> {
        self.levels.has_value(row).then(|| self.present_value(self.levels.values_before(row)))
    }

    /// Whether two rows hold the same, bit for bit.
    pub(crate) fn rows_are_equal(&self, rows: [usize; 2]) -> bool {
        self.levels.values_if_alike(rows).is_some_and(|[first, second]| {
            first.zip(second).all(|(first, second)| self.present_value(first) == self.present_value(second))
        })
    }

    #[inline]
    fn present_value(&self, index: usize) -> &[u8] {
        match &self.values {
            Values::Ids { ids, dictionary } => dictionary.entries().get(ids[index].into()),
            Values::Plain(plain) => plain.get(index),
        }
    }

    /// Appends the first `count` PLAIN values of `encoded`.
    pub(crate) fn extend_values(&mut self, encoded: &[u8], count: usize) -> Result<()> {
        let (kind, mut rest) = (self.leaf.kind, encoded);
        let interned = match kind.width() {
            Some(4) => self.intern(encoded.as_chunks::<4>().0.iter().take(count).map(|value| &value[..])),
            Some(8) => self.intern(encoded.as_chunks::<8>().0.iter().take(count).map(|value| &value[..])),
            width => self.intern((0..count).map_while(|_| next_value(width, &mut rest).ok())),
        };
        if interned == count {
            return Ok(());
        }
        self.give_up_dictionary()?.extend(split_values(kind, encoded, interned)?.1, count - interned)
    }

    /// Appends `count` values of varying length, which have at most `bytes` in all.
    pub(crate) fn extend_with<'v>(
        &mut self,
        count: usize,
        bytes: usize,
        value: impl Fn(usize) -> &'v [u8],
    ) -> Result<()> {
        let interned = self.intern((0..count).map(&value));
        if interned == count {
            return Ok(());
        }
        self.give_up_dictionary()?.extend_with((interned..count).map(value), bytes)
    }

    /// Appends `count` times one value of varying length.
    pub(crate) fn extend_repeated(&mut self, value: &[u8], count: usize) -> Result<()> {
        if let Values::Ids { ids, dictionary } = &mut self.values
            && let Some(id) = dictionary.intern(value, ids.len())
        {
            ids.resize(ids.len() + count, id);
            return Ok(());
        }
        self.give_up_dictionary()?.extend_with(std::iter::repeat_n(value, count), count * value.len())
    }

    /// Takes `values` for as long as the dictionary pays, and says how many that were.
    #[inline]
    fn intern<'v>(&mut self, values: impl Iterator<Item = &'v [u8]>) -> usize {
        let Values::Ids { ids, dictionary } = &mut self.values else { return 0 };
        let before = ids.len();
        for value in values {
            let Some(id) = dictionary.intern(value, ids.len()) else { break };
            if usize::from(id) == TRIAL_VALUES && ids.len() < TRIAL_VALUES + TRIAL_VALUES / 32 {
                break;
            }
            ids.push(id);
        }
        ids.len() - before
    }

    /// Appends the entries `stored_ids` of a stored dictionary.
    pub(crate) fn extend_ids(&mut self, stored: &mut StoredDictionary, stored_ids: &[u32]) -> Result<()> {
        // Without an early exit, so that it vectorises.
        let entries = stored.entries.len() as u32;
        if stored_ids.iter().fold(false, |past_end, &id| past_end | (id >= entries)) {
            return Err(damaged("a page refers past the end of its dictionary"));
        }
        if let Values::Ids { ids, dictionary } = &mut self.values {
            if stored.ids.is_none() {
                let uses = ids.len() + stored.uses;
                let interned =
                    (0..stored.entries.len()).map(|entry| dictionary.intern(stored.entries.get(entry), uses));
                stored.ids = interned.collect();
            }
            if let Some(own_ids) = &stored.ids {
                look_up(own_ids, stored_ids, ids);
                return Ok(());
            }
        }
        let plain = self.give_up_dictionary()?;
        let base = match stored.adopted_at {
            Some(base) => base,
            None => *stored.adopted_at.insert(plain.adopt(&stored.entries)?),
        };
        plain.extend_from_dictionary(&stored.entries, base, stored_ids);
        Ok(())
    }

    pub(crate) fn give_up_dictionary(&mut self) -> Result<&mut Plain> {
        if let Values::Ids { ids, dictionary } = &self.values {
            let mut plain = Plain::new(self.leaf.kind);
            // The dictionary may hold entries of the chunk that overfilled it, which will come again.
            plain.reserve(self.expected.0, self.expected.1 + dictionary.entries().data_bytes());
            let base = plain.adopt(dictionary.entries())?;
            for ids in ids.chunks(1 << 14) {
                let ids: Vec<u32> = ids.iter().map(|&id| id.into()).collect();
                plain.extend_from_dictionary(dictionary.entries(), base, &ids);
            }
            self.values = Values::Plain(plain);
        }
        match &mut self.values {
            Values::Plain(plain) => Ok(plain),
            Values::Ids { .. } => unreachable!("the dictionary was just given up"),
        }
    }
}

/// Appends `table[position]` for each of `positions`, which must lie inside it.
///
/// Clamping leaves the loop without a branch, so that it is unrolled.
pub(crate) fn look_up<P: Copy + Into<u32>>(table: &[u16], positions: &[P], out: &mut Vec<u16>) {
    if let Some(last) = table.len().checked_sub(1) {
        out.extend(positions.iter().map(|&position| table[last.min(position.into() as usize)]));
    }
}

/// Yields each row's value as PLAIN bytes without a length, or none for a null.
#[derive(Debug)]
pub struct Reader<'a> {
    column: &'a Column<'a>,
    rows: Range<usize>,
    value: usize,
}

impl<'a> Iterator for Reader<'a> {
    type Item = Option<&'a [u8]>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if !self.column.levels.has_value(self.rows.next()?) {
            return Some(None);
        }
        self.value += 1;
        Some(Some(self.column.present_value(self.value - 1)))
    }
}
