//! The one sorter. It orders keys, and then moves one column at a time.
//!
//! Rows that fit in memory are decoded once. Otherwise they are sorted in runs that spill to disk, and a
//! tournament tree merges the runs' keys. Rows with equal keys keep their order.

mod batches;
mod curve;
mod in_memory;
mod keys;
mod merge;
mod order;
mod permutation;
mod presorted;
mod range;
mod remembered;
mod runs;
mod tournament;

use hoodoo_pages::Leaf;

pub(crate) use self::batches::SortingWriter;
use self::curve::Ranks;
use self::in_memory::InMemory;
use self::keys::KeyMaker;
pub use self::order::{Layout, Order, SortColumn};
pub(crate) use self::range::KeyRange;
use crate::datafile::{Queue, RowGroups, Workspace};
use crate::error::Result;

/// Orders the rows of a queue.
pub(crate) struct Sorter<'a> {
    leaves: &'a [Leaf],
    keys: KeyMaker,
    workspace: Workspace<'a>,
}

impl<'a> Sorter<'a> {
    pub fn new(order: &Order, leaves: &'a [Leaf], workspace: Workspace<'a>) -> Result<Self> {
        Ok(Self { leaves, keys: KeyMaker::new(order, leaves)?, workspace })
    }

    /// Sorts `input`. A curve over more rows than fit in memory first samples them: `reread` must then give
    /// the same rows again, with just the leaves at the given positions.
    pub fn sort<'s>(
        &'s self,
        mut input: Queue<'s>,
        reread: impl FnOnce(&[usize], &'s [Leaf]) -> Queue<'s>,
    ) -> Result<Box<dyn RowGroups + 's>> {
        if let Some(parts) = presorted::sort(self, &mut input)? {
            return Ok(Box::new(parts));
        }
        let Self { keys, workspace, .. } = self;
        self.sort_anew(input, || keys.sample(|| reread(keys.positions(), keys.leaves()), workspace.bytes / 4))
    }

    /// Sorts with no regard to any order that `input` has.
    fn sort_anew<'s>(
        &'s self,
        mut input: Queue<'s>,
        ranks: impl FnOnce() -> Result<Option<Vec<Ranks>>>,
    ) -> Result<Box<dyn RowGroups + 's>> {
        if let Some(sorted) = InMemory::sort(self, &mut input)? {
            return Ok(Box::new(sorted));
        }
        let runs = runs::spill(self, input, ranks()?.as_ref())?;
        Ok(Box::new(merge::merge(self, runs)?))
    }
}

#[cfg(test)]
mod tests;
