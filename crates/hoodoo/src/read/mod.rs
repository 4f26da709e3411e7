//! Reading a table's rows: as they are, as they were, or those that a range of commits wrote.

mod ahead;
mod keyed;
pub(crate) mod past;
mod report;
mod state;
pub(crate) mod statistics;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use self::ahead::Ahead;
pub use self::report::{Report, Skipped};
pub(crate) use self::state::State;
use crate::error::Result;
use crate::memory::working_bytes;
use crate::options::Options;
use crate::slice::{Meter, batch_bytes};
use crate::storage::Extent;
use crate::table::Table;
use crate::view::FileSlice;

/// With less, a thread would spend more on spilling than it gains.
const LEAST_THREAD_BYTES: u64 = 32 << 20;
const MOST_BATCHES_AHEAD: u64 = 256;

/// What to read. Times are written as [`Span::resolve`](crate::timeline::Span::resolve) reads them.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Top-level columns, in the order wanted. None stands for all of the user's.
    pub columns: Vec<String>,
    /// Puts Hudi's meta columns first.
    pub meta_columns: bool,
    /// A SQL condition that rows must meet.
    pub filter: Option<String>,
    /// The most rows to deliver.
    pub limit: Option<u64>,
    /// Reads base files alone, without the changes that logs hold.
    pub read_optimized: bool,
    /// Reads the table as it was at this time.
    pub as_of: Option<String>,
    /// Reads only the rows last written at or after this time.
    pub from: Option<String>,
    /// The end of the range that `from` starts. It means the same as `as_of`.
    pub to: Option<String>,
}

/// Starts reading the rows that `query` asks for.
///
/// Rows come by partition, then by file group, in the same order every time. A quarter of the memory that
/// `options` allow for work is left to the caller, for what it does with the batches.
pub fn snapshot(table: &Table, query: &Query, options: &Options) -> Result<Scan> {
    let memory = working_bytes(options.memory_cap())? / 4 * 3;
    let pool = options.thread_pool()?;
    let state = pool.install(|| State::load(table, query))?;
    let selection = Arc::new(state.select(query)?);
    let (slices, report) = pool.install(|| state.candidates(&selection, options));
    let (slices, meter): (Vec<_>, Arc<Meter>) = (slices.into_iter().cloned().collect(), Arc::default());
    let reader = state.reader(&selection, options).with_meter(Arc::clone(&meter));
    slices.iter().try_for_each(|slice| reader.check(slice))?;
    let wants_all = query.columns.is_empty() && query.filter.is_none() && query.from.is_none();
    let extent = if wants_all { Extent::Whole } else { Extent::Footer };
    table
        .storage()
        .expect(slices.iter().filter(|_| query.limit.is_none()).flat_map(FileSlice::files), extent);

    let threads =
        pool.current_num_threads().min(slices.len()).min((memory / LEAST_THREAD_BYTES) as usize).max(1);
    let share = memory / threads as u64;
    let (to_read, to_wait) = (share / 4 * 3, share / 4);
    let batches_ahead = (to_wait / batch_bytes(to_read) as u64).min(MOST_BATCHES_AHEAD) as usize;
    let schema = selection.schema();
    let read = move |slice: FileSlice| {
        let (rows, selection) = (reader.read(&slice, selection.stored(), to_read)?, Arc::clone(&selection));
        Ok(rows.map(move |stored| selection.apply(&stored?, &slice.partition)))
    };
    let batches = Some(Ahead::start(slices, threads, batches_ahead, read)?);
    Ok(Scan { schema, batches, rows_left: query.limit.unwrap_or(u64::MAX), report, meter })
}

/// The batches of a read. An error is the last item. Dropping it stops the reading.
pub struct Scan {
    schema: SchemaRef,
    batches: Option<Ahead<RecordBatch>>,
    rows_left: u64,
    report: Report,
    meter: Arc<Meter>,
}

impl Scan {
    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// What the read has taken so far.
    pub fn report(&self) -> Report {
        self.report.clone().with(&self.meter)
    }
}

impl Iterator for Scan {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut batches = self.batches.take().filter(|_| self.rows_left > 0)?;
        Some(batches.find(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0))?.map(|batch| {
            let rows = self.rows_left.min(batch.num_rows() as u64);
            self.rows_left -= rows;
            self.report.rows += rows;
            self.batches = Some(batches);
            batch.slice(0, rows as usize)
        }))
    }
}
