//! Reading a table's current rows.

mod ahead;
mod projection;

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use self::ahead::Ahead;
use self::projection::Projection;
use crate::error::Result;
use crate::memory::working_bytes;
use crate::options::{Options, keys};
use crate::schema::TableSchema;
use crate::slice::{SliceReader, batch_bytes};
use crate::table::Table;
use crate::view::{FileSlice, View};

/// With less, a thread would spend more on spilling than it gains.
const LEAST_THREAD_BYTES: u64 = 32 << 20;
const MOST_BATCHES_AHEAD: u64 = 256;

/// What to read.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Top-level columns, in the order wanted. None stands for all of the user's.
    pub columns: Vec<String>,
    /// Puts Hudi's meta columns first.
    pub meta_columns: bool,
    /// The most rows to deliver.
    pub limit: Option<u64>,
    /// Reads base files alone, without the changes that logs hold.
    pub read_optimized: bool,
}

/// Starts reading the table as of its latest commit.
///
/// Rows come by partition, then by file group, in the same order every time. A quarter of the memory that
/// `options` allow for work is left to the caller, for what it does with the batches.
pub fn snapshot(table: &Table, query: &Query, options: &Options) -> Result<Scan> {
    let memory = working_bytes(options.memory_cap())? / 4 * 3;
    let pool = options.thread_pool()?;
    let timeline = table.timeline()?;
    let schema = TableSchema::load(table, &timeline)?;
    let projection = Projection::new(table.config(), &schema, query)?;
    let spill_dir = options.given(&keys::SPILL_DIR).map(PathBuf::from);
    let reader = SliceReader::new(table, &timeline, schema).with_spill_dir(spill_dir);

    let mut slices = pool.install(|| View::new(table.storage(), &timeline)?.all_latest_slices())?;
    if query.read_optimized {
        slices.iter_mut().for_each(|slice| slice.logs.clear());
    }
    slices.iter().try_for_each(|slice| reader.check(slice))?;

    let threads =
        pool.current_num_threads().min(slices.len()).min((memory / LEAST_THREAD_BYTES) as usize).max(1);
    let share = memory / threads as u64;
    let (to_read, to_wait) = (share / 4 * 3, share / 4);
    let batches_ahead = (to_wait / batch_bytes(to_read) as u64).min(MOST_BATCHES_AHEAD) as usize;
    let (schema, projection) = (projection.schema(), Arc::new(projection));
    let read = move |slice: FileSlice| {
        let (rows, projection) =
            (reader.read(&slice, projection.stored(), to_read)?, Arc::clone(&projection));
        Ok(rows.map(move |stored| projection.apply(&stored?, &slice.partition)))
    };
    let batches = Some(Ahead::start(slices, threads, batches_ahead, read)?);
    Ok(Scan { schema, batches, rows_left: query.limit.unwrap_or(u64::MAX) })
}

/// The batches of a read. An error is the last item. Dropping it stops the reading.
pub struct Scan {
    schema: SchemaRef,
    batches: Option<Ahead<RecordBatch>>,
    rows_left: u64,
}

impl Scan {
    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }
}

impl Iterator for Scan {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut batches = self.batches.take().filter(|_| self.rows_left > 0)?;
        Some(batches.next()?.map(|batch| {
            let rows = self.rows_left.min(batch.num_rows() as u64);
            self.rows_left -= rows;
            self.batches = Some(batches);
            batch.slice(0, rows as usize)
        }))
    }
}
