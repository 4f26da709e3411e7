//! Writes Arrow batches into base files in an order.

use arrow::array::RecordBatch;
use hoodoo_pages::Encoder;

use super::{Order, Sorter};
use crate::datafile::{DataFile, Queue, RollingWriter, Segment, Shredded, USUAL_COMPRESSION};
use crate::error::Result;

/// Like [`BatchWriter`](crate::datafile::BatchWriter), but rows wait in scratch space until all have come.
pub(crate) struct SortingWriter<'a> {
    writer: RollingWriter<'a>,
    order: &'a Order,
    held: Shredded<'a>,
    set_aside: Vec<Segment>,
}

impl<'a> SortingWriter<'a> {
    pub fn new(writer: RollingWriter<'a>, order: &'a Order) -> Self {
        Self {
            writer,
            order,
            held: Shredded::carried(writer.schema, writer.workspace),
            set_aside: Vec::new(),
        }
    }

    /// Takes a batch in the file's schema. Its file name column is not read.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.held.push(batch)?;
        if self.memory_bytes() >= self.writer.workspace.held_rows_bytes().min(64 << 20) {
            self.flush()
        } else {
            Ok(())
        }
    }

    /// What the rows not yet in scratch space fill.
    pub fn memory_bytes(&self) -> u64 {
        self.held.memory_bytes()
    }

    /// Moves those rows to scratch space.
    pub fn flush(&mut self) -> Result<()> {
        let held =
            std::mem::replace(&mut self.held, Shredded::carried(self.writer.schema, self.writer.workspace));
        self.set_aside.extend(Segment::align(held.set_aside(|_| Encoder::for_scratch())?));
        Ok(())
    }

    /// Sorts and writes, with the whole workspace. No rows give one empty file.
    pub fn finish(mut self) -> Result<Vec<DataFile>> {
        self.flush()?;
        let (segments, leaves) = (self.set_aside, RollingWriter::carried_leaves(self.writer.schema));
        let bytes: u64 =
            segments.iter().flat_map(|segment| &segment.spans).map(|span| span.stored_bytes()).sum();
        let rows: usize = segments.iter().map(Segment::rows).sum();
        let sorter = Sorter::new(self.order, &leaves, self.writer.workspace)?;
        let mut sorted = sorter.sort(Queue::of(&leaves, segments.clone()), |positions, leaves| {
            Queue::of(leaves, segments.iter().map(|segment| segment.project(positions)).collect())
        })?;
        self.writer.write(sorted.as_mut(), bytes as f64 / rows.max(1) as f64 / USUAL_COMPRESSION)
    }
}
