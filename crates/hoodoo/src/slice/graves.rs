//! Keys that a slice's logs have deleted, and that an upsert brings back.
//!
//! In every Hudi reader a later log record still meets the deleted row and its tombstone. If it has a lower
//! ordering value it is lost, or the deleted row comes back in its place; a partial record is filled from it.

use foldhash::HashMap;

use super::budget::Budget;
use super::edits::Changes;
use super::labeller::Labeller;
use super::merge::Output;
use super::rules::{Fill, Kind, Rules, Stamp};
use super::{SliceReader, blocks};
use crate::error::Result;
use crate::view::FileSlice;

/// What a key takes besides its own bytes, with room for the map to double.
const KEY_BYTES: usize = 2 * size_of::<(Box<[u8]>, History)>() + 96;

struct Version(Kind, Option<Box<[u8]>>);

impl Version {
    fn of(stamp: Stamp<'_>) -> Self {
        Self(stamp.kind, stamp.ordering.map(Box::from))
    }

    fn stamp(&self) -> Stamp<'_> {
        Stamp { kind: self.0, ordering: self.1.as_deref() }
    }
}

/// What a slice has for an incoming key.
struct History {
    incoming: Version,
    /// The survivor of the logs.
    logged: Option<Version>,
    /// The highest ordering value of a logged row.
    highest: Option<Box<[u8]>>,
    base: Option<Version>,
}

impl History {
    fn tombstone(&self) -> Option<Stamp<'_>> {
        self.logged.as_ref().map(Version::stamp).filter(|stamp| stamp.kind != Kind::Upsert)
    }

    fn is_haunted(&self, rules: &Rules) -> bool {
        let (incoming, base) = (self.incoming.stamp(), self.base.as_ref().map(Version::stamp));
        let deletes = |tombstone: &Stamp| base.is_none_or(|base| rules.beats_base(base, *tombstone));
        let Some(tombstone) = self.tombstone().filter(deletes) else { return false };
        if !rules.beats_logged(tombstone, incoming) {
            // A delete with a later time than its row's is an event of its own, and rightly beats an older one.
            return tombstone.ordering <= self.highest.as_deref().max(base.and_then(|base| base.ordering));
        }
        let fills = matches!(rules.fill, Fill::Nulls | Fill::Defaults);
        base.is_some_and(|base| fills || !rules.beats_base(base, incoming))
    }
}

impl SliceReader {
    /// Whether one more log of `slice` would give a wrong result for a key that `changes` bring back.
    pub(crate) fn has_grave_in_the_way(
        &self,
        slice: &FileSlice,
        changes: impl Iterator<Item = Result<Changes>>,
        memory_bytes: u64,
    ) -> Result<bool> {
        let merging = self.merging.clone()?;
        if slice.logs.is_empty()
            || (merging.ordering_columns().is_empty() && merging.rules.fill == Fill::Nothing)
        {
            return Ok(false);
        }
        let blocks = blocks::counted(&self.storage, &self.timeline, slice)?;
        if !merging.has_delete_flags() && !blocks.iter().any(|block| block.is_delete) {
            return Ok(false);
        }
        let (job, rules) =
            (self.job(&[], Output::ChangeEdits, &[], Budget::new(memory_bytes / 2))?, &merging.rules);
        let mut changes = changes.peekable();
        while changes.peek().is_some() {
            let (mut histories, mut bytes) = (HashMap::<Box<[u8]>, History>::default(), 0);
            while bytes <= memory_bytes / 2
                && let Some(Changes { rows, intent }) = changes.next().transpose()?
            {
                let versions = Labeller::incoming(&merging, &rows, intent)?;
                for row in (0..versions.len()).filter(|&row| versions.stamp(row).kind == Kind::Upsert) {
                    let (key, stamp) = (versions.identity(row), versions.stamp(row));
                    if histories
                        .get(key)
                        .is_none_or(|known| rules.beats_logged(known.incoming.stamp(), stamp))
                    {
                        let history =
                            History { incoming: Version::of(stamp), logged: None, highest: None, base: None };
                        histories.insert(key.into(), history);
                        bytes += (key.len() + KEY_BYTES) as u64;
                    }
                }
            }
            if histories.is_empty() {
                continue;
            }
            self.each_logged(slice, &blocks, &job, &mut |versions| {
                for row in 0..versions.len() {
                    let (Some(history), stamp) =
                        (histories.get_mut(versions.identity(row)), versions.stamp(row))
                    else {
                        continue;
                    };
                    if stamp.kind == Kind::Upsert && stamp.ordering > history.highest.as_deref() {
                        history.highest = stamp.ordering.map(Box::from);
                    }
                    if history.logged.as_ref().is_none_or(|old| rules.beats_logged(old.stamp(), stamp)) {
                        history.logged = Some(Version::of(stamp));
                    }
                }
                Ok(())
            })?;
            histories.retain(|_, history| history.tombstone().is_some());
            if histories.is_empty() {
                continue;
            }
            for versions in self.base_versions(slice, &job)? {
                let versions = versions?;
                for row in 0..versions.len() {
                    if let Some(history) = histories.get_mut(versions.identity(row)) {
                        history.base = Some(Version::of(versions.stamp(row)));
                    }
                }
            }
            if histories.values().any(|history| history.is_haunted(rules)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
