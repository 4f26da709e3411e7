//! Inputs that yield Arrow batches one after another: Arrow IPC, and the caller's own.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch, RecordBatchReader};
use arrow::datatypes::{DataType, Fields};
use arrow::ipc::reader::{FileReader, StreamReader};

use super::{BATCH_ROWS, Context, Decoded, File, Findings};
use crate::error::Result;
use crate::input::InputBatch;
use crate::input::ordered::{Tasks, only, task};
use crate::input::rejects::{Origin, Places};
use crate::input::shape::Columns;
use crate::input::sources::Source;
use crate::slice::{cuts, row_weights};
use crate::spill::held_bytes;

type Reader = Box<dyn RecordBatchReader + Send>;

pub(super) struct Ipc {
    reader: Reader,
    name: Arc<str>,
    rows_before: u64,
    context: Arc<Context>,
}

impl Ipc {
    pub(super) fn open(source: &Source, head: &[u8], context: Arc<Context>) -> Result<Self> {
        let reader: Reader = match head.starts_with(b"ARROW1") {
            true => Box::new(FileReader::try_new_buffered(source.seekable()?, None)?),
            false => Box::new(StreamReader::try_new_buffered(source.stream()?, None)?),
        };
        Ok(Self { reader, name: Arc::clone(&source.name), rows_before: source.rows_before, context })
    }
}

impl File for Ipc {
    fn survey(self: Box<Self>) -> Result<Tasks<Findings>> {
        let columns = Columns::of(self.reader.schema().fields(), &self.context.known, 0)?;
        Ok(only(Ok(task(|| Ok(Findings::of(columns))))))
    }

    fn read(self: Box<Self>, _: &Fields) -> Result<Tasks<Decoded>> {
        Ok(batches(self.reader, self.name, self.rows_before, &self.context))
    }
}

/// A task for each piece of each batch, so that the casts run in parallel.
pub(in crate::input) fn batches(
    reader: Reader,
    name: Arc<str>,
    mut rows_before: u64,
    context: &Context,
) -> Tasks<Decoded> {
    let batch_bytes = context.batch_bytes;
    let pieces = reader.flat_map(move |rows| match rows {
        Ok(rows) => pieces(&rows, batch_bytes).into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    });
    Box::new(pieces.map(move |rows| {
        let decoded = decoded(rows?, &name, rows_before);
        rows_before += decoded.batch.rows.num_rows() as u64;
        Ok(task(|| Ok(decoded)))
    }))
}

pub(super) fn decoded(rows: RecordBatch, name: &Arc<str>, rows_before: u64) -> Decoded {
    let origin = Origin { source: Arc::clone(name), places: Places::After(rows_before) };
    Decoded { batch: InputBatch { rows, origin }, rejected: Vec::new(), is_text: false }
}

/// Slices of `rows` that take about `batch_bytes` each once their strings are spelled out.
pub(super) fn pieces(rows: &RecordBatch, batch_bytes: usize) -> Vec<RecordBatch> {
    let is_flat = |it: &DataType| {
        !it.is_nested() && !matches!(it, DataType::Utf8View | DataType::BinaryView | DataType::Dictionary(..))
    };
    let is_small = rows.num_rows() <= BATCH_ROWS
        && rows.columns().iter().all(|column| is_flat(column.data_type()))
        && held_bytes(rows) <= 4 * batch_bytes as u64;
    if is_small {
        return vec![rows.clone()];
    }
    let slices = (0..rows.num_rows()).step_by(BATCH_ROWS).flat_map(|start| {
        let slice = rows.slice(start, BATCH_ROWS.min(rows.num_rows() - start));
        let ranges = cuts(&row_weights(slice.columns(), slice.num_rows()), 2 * batch_bytes);
        ranges.into_iter().map(move |range| slice.slice(range.start, range.len()))
    });
    slices.collect()
}
