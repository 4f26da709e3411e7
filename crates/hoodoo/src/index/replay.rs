//! Hands on the rows that waited for a look-up, each with its file groups.

use std::collections::HashMap;
use std::iter::Peekable;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt8Array, UInt64Array};
use arrow::datatypes::{UInt8Type, UInt64Type};

use super::decide::Placement;
use super::{Group, Part, Role, Room, Routed, meta_column};
use crate::error::Result;
use crate::keys::Partitions;
use crate::schema::PARTITION_PATH;
use crate::spill::Batches;
use crate::view::FileSlice;

const ROLES: [Role; 4] = [Role::Change, Role::New, Role::Sole, Role::Leave];

/// Placements by row: those at hand, then shards on disk that each cover a later range of rows.
pub(super) struct Placements {
    current: Peekable<std::vec::IntoIter<Placement>>,
    shards: std::vec::IntoIter<Batches>,
}

impl From<Vec<Placement>> for Placements {
    fn from(sorted: Vec<Placement>) -> Self {
        Self { current: sorted.into_iter().peekable(), shards: Vec::new().into_iter() }
    }
}

impl Placements {
    pub(super) fn from_shards(shards: Vec<Batches>) -> Self {
        Self { shards: shards.into_iter(), ..Vec::new().into() }
    }

    pub(super) fn to_batch(placements: &[Placement]) -> Result<RecordBatch> {
        let columns: [ArrayRef; 3] = [
            Arc::new(UInt64Array::from_iter_values(placements.iter().map(|it| it.row))),
            Arc::new(UInt8Array::from_iter_values(placements.iter().map(|it| it.role as u8))),
            Arc::new(UInt64Array::from_iter_values(placements.iter().map(|it| it.target))),
        ];
        Ok(RecordBatch::try_from_iter(columns.map(|column| ("", column)))?)
    }

    fn next_before(&mut self, end: u64) -> Result<Option<Placement>> {
        while self.current.peek().is_none() {
            let Some(shard) = self.shards.next() else { break };
            let mut placements = Vec::new();
            for batch in shard {
                let batch = batch?;
                let numbers = |column: usize| batch.column(column).as_primitive::<UInt64Type>().values();
                let roles = batch.column(1).as_primitive::<UInt8Type>().values();
                placements.extend(roles.iter().enumerate().map(|(at, &role)| Placement {
                    row: numbers(0)[at],
                    role: ROLES[usize::from(role)],
                    target: numbers(2)[at],
                }));
            }
            placements.sort_unstable_by_key(|placement| placement.row);
            self.current = placements.into_iter().peekable();
        }
        Ok(self.current.next_if(|placement| placement.row < end))
    }
}

/// The rooms of one partition.
#[derive(Default)]
struct Rooms {
    /// The first row and the group's number of each.
    given: Vec<(u64, usize)>,
    keys_left: u64,
}

/// A finished look-up.
pub(super) struct Located {
    pub placements: Placements,
    /// By their numbers in the placements.
    pub slices: Vec<FileSlice>,
}

impl Located {
    pub(super) fn replay(
        mut self,
        rows: impl Iterator<Item = Result<RecordBatch>>,
        next_room: &mut dyn FnMut(&str) -> Result<Room>,
        sink: &mut dyn FnMut(Routed) -> Result<()>,
    ) -> Result<()> {
        let mut groups: Vec<_> = self.slices.iter().map(|slice| Arc::new(Group::of(slice))).collect();
        let (mut rooms, mut partition_numbers) = (Vec::<Rooms>::new(), HashMap::new());
        let mut start = 0;
        for batch in rows {
            let batch = batch?;
            let Partitions { paths, of_row } = Partitions::of_column(meta_column(&batch, PARTITION_PATH)?);
            let number = |path: &String| {
                *partition_numbers.entry(path.clone()).or_insert_with(|| {
                    rooms.push(Rooms::default());
                    rooms.len() - 1
                })
            };
            let numbers: Vec<usize> = paths.iter().map(number).collect();
            let (mut parts, end) = (Parts::default(), start + batch.num_rows() as u64);
            while let Some(Placement { row, role, target }) = self.placements.next_before(end)? {
                let in_batch = (row - start) as u32;
                let mut group = target as usize;
                if role.is_new() {
                    let partition = of_row[in_batch as usize] as usize;
                    let rooms = &mut rooms[numbers[partition]];
                    if row == target && rooms.keys_left == 0 {
                        let room = next_room(&paths[partition])?;
                        rooms.given.push((row, groups.len()));
                        rooms.keys_left = room.keys.max(1);
                        groups.push(Arc::new(room.group));
                    }
                    rooms.keys_left -= u64::from(row == target);
                    // A later version of a key follows the first into its room.
                    group = rooms.given[rooms.given.partition_point(|(first, _)| *first <= target) - 1].1;
                }
                parts.add(&groups, group, role, in_batch);
            }
            start = end;
            sink(Routed { batch, parts: parts.finish() })?;
        }
        Ok(())
    }
}

/// The parts of a batch, in the making.
#[derive(Default)]
pub(super) struct Parts {
    parts: Vec<Part>,
    positions: foldhash::HashMap<(usize, Role), usize>,
}

impl Parts {
    /// Sends `row` to the group that has the position `group` among `groups`.
    #[inline]
    pub(super) fn add(&mut self, groups: &[Arc<Group>], group: usize, role: Role, row: u32) {
        let at = *self.positions.entry((group, role)).or_insert_with(|| {
            self.parts.push(Part { group: Arc::clone(&groups[group]), rows: Vec::new(), role });
            self.parts.len() - 1
        });
        self.parts[at].rows.push(row);
    }

    pub(super) fn finish(self) -> Vec<Part> {
        self.parts
    }
}
