//! Writes Arrow batches into base files as they come.

use arrow::array::RecordBatch;
use hoodoo_pages::{EncodedChunk, Encoder};

use super::destination::Store;
use super::rolling::{ROW_GROUP_ROWS, Written};
use super::{DataFile, RollingWriter, RowGroups, Shredded};
use crate::error::Result;

/// A guess at how much smaller rows are in a file than in memory, until the first row group shows.
pub(crate) const USUAL_COMPRESSION: f64 = 5.0;

/// One in this many of the first rows is encoded on trial.
const TRIAL_SHARE: usize = 64;

/// The share of a row group after which room is made for all of it.
const LIKELY_TO_FILL: f64 = 0.1;

/// Holds rows back until they make a row group, within its workspace.
///
/// Whoever keeps several open with one workspace watches [`Self::memory_bytes`], and flushes the largest.
pub(crate) struct BatchWriter<'a> {
    writer: RollingWriter<'a>,
    store: Store<'a>,
    held: Shredded<'a>,
    /// None until there is a row group.
    written: Option<Written<'a>>,
}

impl<'a> BatchWriter<'a> {
    pub fn new(writer: RollingWriter<'a>) -> Self {
        let held = Shredded::carried(writer.schema, writer.workspace);
        Self { writer, store: Store::new(writer.destination), held, written: None }
    }

    /// Takes a batch in the file's schema. Its file name column is not read.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let before = self.fullness();
        self.held.push(batch)?;
        let fullness = self.fullness();
        if fullness >= 1.0 {
            self.write_held()?;
            self.held.clear();
        } else if self.written.is_none() && before < LIKELY_TO_FILL && fullness >= LIKELY_TO_FILL {
            // Growing by doubling would copy the rows, and touch twice the memory.
            self.held.reserve_times(1.1 / fullness - 1.0);
        }
        Ok(())
    }

    /// What the rows held back fill.
    pub fn memory_bytes(&self) -> u64 {
        self.held.memory_bytes()
    }

    /// Ends the row group now, and frees its memory. The file stays open.
    pub fn flush(&mut self) -> Result<()> {
        self.write_held()?;
        self.held = Shredded::carried(self.writer.schema, self.writer.workspace);
        Ok(())
    }

    /// Closes the last file. No rows give one empty file.
    pub fn finish(mut self) -> Result<Vec<DataFile>> {
        self.flush()?;
        self.writer.finish(self.written.unwrap_or(Written::nothing(0.0)), &mut |step| self.store.take(step))
    }

    /// The share of a row group that is held.
    fn fullness(&self) -> f64 {
        let by_bytes = self.memory_bytes() as f64 / self.writer.workspace.held_rows_bytes().max(1) as f64;
        by_bytes.max(self.held.rows() as f64 / ROW_GROUP_ROWS as f64)
    }

    fn write_held(&mut self) -> Result<()> {
        if self.held.rows() == 0 {
            return Ok(());
        }
        let written = self.written.take().map_or_else(|| self.first_row_bytes().map(Written::nothing), Ok)?;
        self.writer.drain(&mut self.held, self.written.insert(written), &mut |step| self.store.take(step))
    }

    /// A row group that turns out too large for its file is encoded again, so where that could happen a trial pays.
    fn first_row_bytes(&mut self) -> Result<f64> {
        let (rows, settings) = (self.held.rows(), self.writer.settings);
        if self.memory_bytes() <= settings.target_bytes {
            return Ok(self.memory_bytes() as f64 / rows as f64 / USUAL_COMPRESSION);
        }
        let sample = rows.div_ceil(TRIAL_SHARE);
        let chunks = self.held.encode(sample, &Encoder::new(settings.compression))?;
        Ok(chunks.iter().map(EncodedChunk::file_bytes).sum::<u64>() as f64 / sample as f64)
    }
}
