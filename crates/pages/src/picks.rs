//! A choice of rows or values.

use std::borrow::Cow;
use std::ops::Range;

/// Positions in a column, in the order wanted.
#[derive(Clone, Debug)]
pub enum Picks<'a> {
    /// Consecutive positions.
    Range(Range<usize>),
    /// Any positions.
    Listed(Cow<'a, [u32]>),
}

impl<'a> From<&'a [u32]> for Picks<'a> {
    fn from(positions: &'a [u32]) -> Self {
        Self::Listed(positions.into())
    }
}

impl Picks<'_> {
    /// How many positions there are.
    pub fn count(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Listed(positions) => positions.len(),
        }
    }

    pub(crate) fn slice(&self, part: Range<usize>) -> Picks<'_> {
        match self {
            Self::Range(range) => Picks::Range(range.start + part.start..range.start + part.end),
            Self::Listed(positions) => positions[part].into(),
        }
    }

    /// Equal parts of at most `most` positions.
    pub fn split(&self, most: usize) -> Vec<Picks<'_>> {
        let (total, parts) = (self.count(), self.count().div_ceil(most.max(1)));
        (0..parts).map(|part| self.slice(total * part / parts..total * (part + 1) / parts)).collect()
    }

    /// The picked items of `items`.
    #[inline]
    pub(crate) fn of<'i, T: Copy>(&self, items: &'i [T]) -> Cow<'i, [T]> {
        match self {
            Self::Range(range) => items[range.clone()].into(),
            Self::Listed(positions) => positions.iter().map(|&position| items[position as usize]).collect(),
        }
    }
}
