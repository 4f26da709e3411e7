//! Writing again after losing a race, from the rows that the first attempt kept.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use arrow::array::RecordBatch;

use crate::error::{Error, Result};
use crate::spill::Spill;
use crate::txn::{Session, Stance};

const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const LONGEST_BACKOFF: Duration = Duration::from_secs(2);

/// Why an attempt could not commit, when another might.
pub(super) struct Setback {
    pub error: Error,
    /// The clustering that should end first.
    pub awaited: Option<(String, Stance)>,
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self { error, awaited: None }
    }
}

/// What is left of a write's attempts.
pub(super) struct Retries {
    most: u64,
    pub used: u64,
    has_waited_in_vain: bool,
}

impl Retries {
    pub fn new(most: u64) -> Self {
        Self { most, used: 0, has_waited_in_vain: false }
    }

    pub fn are_left(&self) -> bool {
        self.used < self.most
    }

    /// Whether the write can afford to let a clustering that insists go first.
    pub fn can_defer(&self) -> bool {
        self.are_left() && !self.has_waited_in_vain
    }

    /// Waits until another attempt is worth making, or fails with the setback.
    pub fn prepare(&mut self, session: &Session, Setback { error, awaited }: Setback) -> Result<()> {
        if !self.are_left() {
            return Err(error);
        }
        if let Some((time, stance)) = awaited
            && !session.wait_for(&time)?
        {
            if stance == Stance::Holds {
                return Err(error);
            }
            self.has_waited_in_vain = true;
        }
        tracing::info!("writing again: {error}");
        // At random, so that writers that have collided do not collide again.
        let longest = LONGEST_BACKOFF.min(FIRST_BACKOFF * (1 << self.used.min(16)));
        let table = session.table();
        table.clock().sleep(longest * (table.ids().attempt() % 1000) / 1000);
        self.used += 1;
        session.check_interrupt()
    }
}

/// The labelled rows of a write, in memory up to a limit and on disk past it.
pub(super) struct Kept {
    held: Vec<RecordBatch>,
    room: u64,
    spill: Option<(Spill, Vec<Range<u64>>)>,
    spill_dir: PathBuf,
}

impl Kept {
    pub fn new(memory_bytes: u64, spill_dir: PathBuf) -> Self {
        Self { held: Vec::new(), room: memory_bytes, spill: None, spill_dir }
    }

    pub fn push(&mut self, rows: &RecordBatch) -> Result<()> {
        let room = self.room.checked_sub(rows.get_array_memory_size() as u64);
        if let Some(room) = room.filter(|_| self.spill.is_none()) {
            self.room = room;
            self.held.push(rows.clone());
            return Ok(());
        }
        let (spill, pieces) = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert((Spill::new(Some(&self.spill_dir))?, Vec::new())),
        };
        pieces.push(spill.write(rows)?);
        Ok(())
    }

    /// The batches, in the order in which they came.
    pub fn read(&self) -> impl Iterator<Item = Result<RecordBatch>> + Send {
        let spilled = self.spill.as_ref().map(|(spill, pieces)| spill.read(pieces.clone()));
        self.held.clone().into_iter().map(Ok).chain(spilled.into_iter().flatten())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int32Array;

    use super::*;

    #[test]
    fn rows_come_back_in_order_however_many_spilled() {
        let batch =
            |rows| RecordBatch::try_from_iter([("n", Arc::new(Int32Array::from_iter_values(0..rows)) as _)]);
        let batches = [1, 1000, 2].map(|rows| batch(rows).unwrap());
        for memory in [0, 1000, u64::MAX] {
            let mut kept = Kept::new(memory, std::env::temp_dir());
            batches.iter().for_each(|batch| kept.push(batch).unwrap());
            for _ in 0..2 {
                assert_eq!(kept.read().collect::<Result<Vec<_>>>().unwrap(), batches);
            }
        }
    }
}
