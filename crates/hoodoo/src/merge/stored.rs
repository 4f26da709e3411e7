//! The stored rows that edits replace, for tables that record what a row was before.

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::SchemaRef;

use crate::error::{Error, Result};
use crate::slice::{Edits, Effect, SliceReader};
use crate::view::FileSlice;

/// Reads some slices once, in step with edits of their rows, and not at all if there are none.
pub(super) struct StoredRows {
    batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
    schema: SchemaRef,
    current: RecordBatch,
    /// The number of the first row of `current`.
    first: u64,
}

impl StoredRows {
    pub fn new(reader: &SliceReader, slices: &[FileSlice], memory_bytes: u64) -> Self {
        let schema = reader.schema().file_schema();
        let batches = reader.read_all(slices, Vec::from_iter(0..schema.fields().len()), memory_bytes);
        Self { batches, current: RecordBatch::new_empty(schema.clone()), schema, first: 0 }
    }

    /// A row for each update and delete of `edits`, in their order.
    pub fn replaced_by(&mut self, edits: &Edits) -> Result<RecordBatch> {
        let numbers = edits.effects().filter_map(|effect| match effect {
            Effect::Update(number) | Effect::Delete(number) => Some(number),
            Effect::Insert | Effect::Miss => None,
        });
        let (mut numbers, mut pieces) = (numbers.peekable(), Vec::new());
        while let Some(&next) = numbers.peek() {
            let end = self.first + self.current.num_rows() as u64;
            if next >= end {
                let batch = self
                    .batches
                    .next()
                    .ok_or_else(|| Error::failed("an edit is of a row that is not stored"))?;
                (self.current, self.first) = (batch?, end);
                continue;
            }
            let rows = std::iter::from_fn(|| numbers.next_if(|&number| number < end));
            pieces.push(take_record_batch(
                &self.current,
                &UInt64Array::from_iter_values(rows.map(|it| it - self.first)),
            )?);
        }
        Ok(concat_batches(&self.schema, &pieces)?)
    }
}
