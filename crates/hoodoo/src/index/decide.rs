//! Where the versions of one key go, given the file groups in which it was seen. No I/O.

use super::Role;
use super::entries::KeyTable;
use crate::error::{Error, Result};
use crate::slice::Referee;

/// An incoming key in a stored slice.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Sighting {
    /// The key's first entry.
    pub key: u32,
    pub slice: u32,
    pub partition: u32,
    /// False if the logs have deleted the row.
    pub is_live: bool,
    /// The stored row's ordering value, where it was read.
    pub ordering: Option<Box<[u8]>>,
}

/// One row's way to one group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Placement {
    /// The row's number in the write.
    pub row: u64,
    pub role: Role,
    /// The number of a slice, or for a new key that of the first row that brings it.
    pub target: u64,
}

pub(super) struct Judge<'a> {
    pub table: &'a KeyTable,
    pub referee: &'a Referee,
    /// Whether a key that lives in several partitions is taken to be a different record in each.
    pub trusts_repeats: bool,
}

impl Judge<'_> {
    /// Places every entry, by row. `sightings` are sorted, with one for each key and slice.
    pub fn place_all(&self, mut sightings: &[Sighting]) -> Result<Vec<Placement>> {
        let (mut placements, mut versions) = (Vec::with_capacity(self.table.entries.len()), Vec::new());
        for key in self.table.keys() {
            let seen;
            (seen, sightings) = sightings.split_at(sightings.iter().take_while(|it| it.key == key).count());
            versions.clear();
            versions.extend(self.table.versions(key));
            self.place(&mut versions, seen, &mut placements)?;
        }
        placements.sort_unstable_by_key(|placement| placement.row);
        Ok(placements)
    }

    fn place(&self, versions: &mut [u32], seen: &[Sighting], out: &mut Vec<Placement>) -> Result<()> {
        let partition = |&entry: &u32| self.table.partition(entry);
        let live = || seen.iter().filter(|sighting| sighting.is_live);
        let first = partition(&versions[0]);
        let stays =
            versions.iter().all(|it| partition(it) == first) && live().all(|it| it.partition == first);
        let lives_apart = || live().zip(live().skip(1)).any(|(a, b)| a.partition != b.partition);
        if stays || (self.trusts_repeats && lives_apart()) {
            versions.sort_by_key(partition);
            versions
                .chunk_by(|a, b| partition(a) == partition(b))
                .for_each(|run| self.settle(run, seen, out));
            return Ok(());
        }

        let stamps = &self.table.entries.stamps;
        let later_or_not = |old: u32, &new: &u32| {
            if self.referee.beats_earlier(stamps, old as usize, new as usize) { new } else { old }
        };
        let winner = versions[1..].iter().fold(versions[0], later_or_not);
        if stamps.deletes.value(winner as usize) {
            out.extend(live().map(|sighting| self.to_slice(winner, Role::Change, sighting)));
            return Ok(());
        }
        if self.referee.fills_gaps() {
            let key = String::from_utf8_lossy(self.table.entries.key(winner as usize));
            return Err(Error::unsupported(format!(
                "the record {key} changes its partition, which is not supported in a table of partial updates"
            )));
        }
        let elsewhere = || live().filter(|sighting| sighting.partition != partition(&winner));
        // A late record must not take the place of a newer one.
        if elsewhere().all(|it| self.referee.beats_stored(it.ordering.as_deref(), stamps, winner as usize)) {
            out.extend(elsewhere().map(|sighting| self.to_slice(winner, Role::Leave, sighting)));
            self.settle(&[winner], seen, out);
        }
        Ok(())
    }

    /// Places versions that have one partition, in that partition.
    fn settle(&self, versions: &[u32], seen: &[Sighting], out: &mut Vec<Placement>) {
        let entries = &self.table.entries;
        let partition = self.table.partition(versions[0]);
        let here = || seen.iter().filter(|sighting| sighting.partition == partition);
        // A key that was deleted in a log returns to its old group. Spark's indexes read only base files, and
        // would send later updates to both groups.
        let grave = here().next().filter(|_| !here().any(|sighting| sighting.is_live));
        for sighting in here().filter(|sighting| sighting.is_live).chain(grave) {
            out.extend(versions.iter().map(|&entry| self.to_slice(entry, Role::Change, sighting)));
        }
        if here().next().is_none()
            && versions.iter().any(|&entry| !entries.stamps.deletes.value(entry as usize))
        {
            let row = |entry: u32| entries.numbers.value(entry as usize);
            let (target, role) = (row(versions[0]), if versions.len() == 1 { Role::Sole } else { Role::New });
            out.extend(versions.iter().map(|&entry| Placement { row: row(entry), role, target }));
        }
    }

    fn to_slice(&self, entry: u32, role: Role, sighting: &Sighting) -> Placement {
        Placement {
            row: self.table.entries.numbers.value(entry as usize),
            role,
            target: sighting.slice.into(),
        }
    }
}
