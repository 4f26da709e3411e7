//! The one reader of file slices: a base file merged with its logs, in the table's schema.

mod avro_rows;
mod avro_writer;
mod blocks;
mod budget;
mod chosen;
mod edits;
mod fetch;
mod fold;
mod graves;
mod labeller;
mod logs;
mod merge;
mod meter;
mod ordering;
mod parquet_rows;
mod rules;
mod sieve;
mod spill;
mod stamps;
mod versions;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use parquet::file::metadata::FileMetaData;

use self::avro_rows::AvroRows;
pub(crate) use self::avro_rows::record_decoder;
pub(crate) use self::avro_writer::AvroWriter;
use self::blocks::Counted;
use self::budget::Budget;
pub(crate) use self::budget::{cuts, row_weights};
pub(crate) use self::chosen::{Chosen, is_at};
pub(crate) use self::edits::{Changes, DELETE_MARK, Edits, Effect, Folded, Intent};
use self::labeller::{Labeller, Merging, Source};
use self::logs::LogReader;
use self::merge::{Job, Merger, Output, Stream};
pub(crate) use self::meter::Meter;
use self::parquet_rows::ParquetRows;
pub(crate) use self::parquet_rows::{decoded_bytes, decoded_schema, decoding};
use self::rules::Fill;
pub(crate) use self::stamps::{Referee, Stamps};
use self::versions::{STAMP_COLUMNS, Versions};
use crate::error::{Context, Error, Result};
use crate::filter::{Column, Extent, Filter};
use crate::schema::{Calendar, Conformer, TableSchema};
use crate::storage::Storage;
use crate::storage::region::Region;
use crate::table::Table;
use crate::timeline::Timeline;
use crate::view::{BaseFile, FileSlice};

/// Reads the slices of one table, as of one timeline. Clones are cheap.
#[derive(Clone, Debug)]
pub struct SliceReader {
    storage: Storage,
    timeline: Timeline,
    schema: TableSchema,
    /// An error here matters only to slices that have logs.
    merging: Result<Arc<Merging>>,
    spill_dir: Option<PathBuf>,
    filter: Option<Arc<Filter>>,
    /// The rows to read of a base file that has no logs.
    chosen: Option<Chosen>,
    meter: Arc<Meter>,
}

impl SliceReader {
    /// A reader that delivers rows in `schema`, and counts the log blocks that `timeline` has committed.
    pub fn new(table: &Table, timeline: &Timeline, schema: TableSchema) -> Self {
        let merging = Merging::new(table.config(), schema.file_schema().fields()).map(Arc::new);
        Self {
            storage: table.storage().clone(),
            timeline: timeline.clone(),
            schema,
            merging,
            spill_dir: None,
            filter: None,
            chosen: None,
            meter: Arc::default(),
        }
    }

    /// Spills to `folder`. `None` stands for the system's temporary folder.
    pub fn with_spill_dir(self, folder: Option<PathBuf>) -> Self {
        Self { spill_dir: folder, ..self }
    }

    /// Lets [`Self::read`] leave out rows that cannot pass `filter`. It does not test those that it delivers.
    pub(crate) fn with_filter(self, filter: Arc<Filter>) -> Self {
        Self { filter: Some(filter).filter(|filter| !filter.is_none()), ..self }
    }

    /// Counts what is read in `meter`.
    pub(crate) fn with_meter(self, meter: Arc<Meter>) -> Self {
        Self { meter, ..self }
    }

    /// The schema that rows are delivered in.
    pub fn schema(&self) -> &TableSchema {
        &self.schema
    }

    /// Refuses a slice that cannot be read right, as far as that shows without opening a file.
    pub fn check(&self, slice: &FileSlice) -> Result<()> {
        if let Some(base) = slice.base.as_ref().filter(|base| !base.name.ends_with(".parquet")) {
            let file = self.storage.uri(&slice.path(&base.name));
            return Err(Error::unsupported(format!(
                "{file} is not Parquet, the only format that is supported"
            )));
        }
        match &self.merging {
            Err(refusal) if !slice.logs.is_empty() => Err(refusal.clone()).context(|| self.reading(slice)),
            _ => Ok(()),
        }
    }

    /// The rows of `slice`, with the `columns` of [`TableSchema::file_schema`], in about `memory_bytes`.
    ///
    /// The base file's rows come first, in their order, then those that only the logs hold. The order
    /// depends neither on the columns nor on the memory. The logs are read before this returns.
    pub fn read(&self, slice: &FileSlice, columns: &[usize], memory_bytes: u64) -> Result<SliceRows> {
        self.check(slice)?;
        let schema = Arc::new(self.schema.file_schema().project(columns)?);
        let (budget, mut tally) = (Budget::new(memory_bytes), Arc::default());
        let blocks = blocks::counted(&self.storage, &self.timeline, slice)?;
        let batches: Stream<RecordBatch> = if self.is_too_old(slice, &blocks) {
            self.meter.skip_slice();
            Box::new(std::iter::empty())
        } else if blocks.is_empty() {
            let (schema, wanted) = (Arc::clone(&schema), columns.to_vec());
            self.base_rows(
                slice,
                columns,
                budget,
                self.filter.as_deref(),
                &tally,
                move |stored, conformer| {
                    let rows = stored.num_rows();
                    delivered(
                        &schema,
                        conformer.filled(conformer.present(&stored, &wanted)?, &wanted, rows)?,
                        rows,
                    )
                },
            )?
        } else {
            let (schema, doing) = (Arc::clone(&schema), self.reading(slice));
            let job = self.job(columns, Output::Rows, &blocks, budget)?;
            let merged = self.merged(slice, &blocks, &job)?;
            tally = Arc::clone(&job.tally);
            Box::new(merged.map(move |batch| {
                batch
                    .and_then(|batch| delivered(&schema, batch.columns()[1..].to_vec(), batch.num_rows()))
                    .context(|| &doing)
            }))
        };
        Ok(SliceRows { schema, batches, tally })
    }

    /// Adds to the meter what reading `slice` would, by its footer and the headers of its log blocks.
    pub(crate) fn predict(&self, slice: &FileSlice, columns: &[usize]) -> Result<()> {
        self.check(slice)?;
        let (blocks, budget) = (blocks::counted(&self.storage, &self.timeline, slice)?, Budget::new(0));
        if self.is_too_old(slice, &blocks) {
            self.meter.skip_slice();
            return Ok(());
        }
        let base = match blocks.is_empty() {
            true => self.open_base(slice, columns, budget, self.filter.as_deref())?,
            false => {
                let labeller =
                    Labeller::new(&*self.job(columns, Output::Rows, &blocks, budget)?, Source::Base);
                self.open_base(slice, &labeller.columns, budget, None)?
            }
        };
        self.meter.add(blocks.iter().map(|block| block.range.end - block.range.start).sum());
        self.meter.add(base.map_or(Ok(0), |base| base.bytes_left()).context(|| self.reading(slice))?);
        Ok(())
    }

    /// What the footer of the slice's base file says of `column`.
    pub(crate) fn base_extent(&self, slice: &FileSlice, column: &Column) -> Result<Extent> {
        let base = self.open_base(slice, &[], Budget::new(0), None)?;
        base.map_or(Ok(Extent::UNKNOWN), |base| base.extent(column)).context(|| self.reading(slice))
    }

    /// For each column of [`TableSchema::file_schema`], the top-level field of `base` that holds its values
    /// as they stand. `None` if the file lacks the column or it needs any conversion.
    ///
    /// `stored` is the Arrow schema that the parquet crate derives from `footer` without hints. It does not
    /// show how lists and decimals are laid out, so whoever copies pages must still compare those.
    pub fn column_origins(
        &self,
        base: &BaseFile,
        stored: &Schema,
        footer: &FileMetaData,
    ) -> Vec<Option<usize>> {
        let (schema, instant) = (self.schema.clone(), base.instant.clone());
        Conformer { schema, instant, calendar: Calendar::of(footer) }.unchanged(stored.fields())
    }

    fn reading(&self, slice: &FileSlice) -> String {
        format!("cannot read file group {}", self.storage.uri(&slice.path(&slice.file_id)))
    }

    /// Whether the filter asks for later commits than any that wrote to the slice.
    fn is_too_old(&self, slice: &FileSlice, blocks: &[Counted]) -> bool {
        let newest = || blocks.iter().map(|block| &block.instant).fold(&slice.base_instant, Ord::max);
        self.filter.as_ref().is_some_and(|filter| !filter.may_match_written_by(newest()))
    }

    /// Only a base file that is read alone may be filtered: under logs, every row decides what they make of it.
    fn open_base(
        &self,
        slice: &FileSlice,
        columns: &[usize],
        budget: Budget,
        filter: Option<&Filter>,
    ) -> Result<Option<ParquetRows>> {
        let Some(base) = &slice.base else { return Ok(None) };
        let file = Region::file(&self.storage, slice.path(&base.name), base.size);
        let rows = ParquetRows::open(file.clone(), &self.schema, &base.instant, columns, budget, filter);
        let mut rows = rows.context(|| format!("cannot read {file}"))?;
        if rows.is_ruled_out() {
            self.meter.skip_slice();
        }
        self.chosen.iter().for_each(|chosen| rows.choose(chosen));
        rows.fetched = Arc::clone(&self.meter.bytes);
        Ok(Some(rows))
    }

    fn base_rows<T: 'static>(
        &self,
        slice: &FileSlice,
        columns: &[usize],
        budget: Budget,
        filter: Option<&Filter>,
        tally: &Arc<Tally>,
        mut make: impl FnMut(RecordBatch, &Conformer) -> Result<T> + Send + 'static,
    ) -> Result<Stream<T>> {
        let Some(mut rows) = self.open_base(slice, columns, budget, filter)? else {
            return Ok(Box::new(std::iter::from_fn(|| None)));
        };
        let (doing, tally) = (format!("cannot read {}", rows.region), Arc::clone(tally));
        let mut next = move || {
            let Some(stored) = rows.next_batch()? else { return Ok(None) };
            Tally::add(&tally.base_rows, stored.num_rows());
            make(stored, &rows.conformer).map(Some)
        };
        Ok(Box::new(std::iter::from_fn(move || next().context(|| &doing).transpose())))
    }

    /// A merge of `columns`, whose changes come from `blocks` unless they are incoming.
    fn job(&self, columns: &[usize], output: Output, blocks: &[Counted], budget: Budget) -> Result<Arc<Job>> {
        let merging = self.merging.clone()?;
        let schema = Versions::schema(self.schema.file_schema().project(columns)?.fields());
        let may_fill = merging.rules.fill != Fill::Nothing || blocks.iter().any(|block| block.is_partial);
        let left_out = if output == Output::Rows { STAMP_COLUMNS } else { 0 };
        Ok(Arc::new(Job {
            merging,
            output,
            columns: columns.to_vec(),
            base_has_values: may_fill || matches!(output, Output::Rows | Output::Deletes),
            merged_schema: Arc::new(Schema::new(&schema.fields()[left_out..])),
            schema,
            // Only row numbers tell apart base rows that have one key. Java, too, uses them if every block has them.
            matches_by_row_number: !blocks.is_empty() && blocks.iter().all(|block| block.has_row_numbers),
            budget,
            spill_dir: self.spill_dir.clone(),
            tally: Arc::default(),
        }))
    }

    fn merged(&self, slice: &FileSlice, blocks: &[Counted], job: &Arc<Job>) -> Result<Stream<RecordBatch>> {
        let mut merger = Merger::new(job);
        self.each_logged(slice, blocks, job, &mut |versions| merger.push(versions))?;
        merger.finish(self.base_versions(slice, job)?).context(|| self.reading(slice))
    }

    /// Hands `take` the records of `blocks`, in order.
    fn each_logged(
        &self,
        slice: &FileSlice,
        blocks: &[Counted],
        job: &Job,
        take: &mut dyn FnMut(Versions) -> Result<()>,
    ) -> Result<()> {
        let mut logs = LogReader {
            schema: &self.schema,
            matches_by_row_number: job.matches_by_row_number,
            budget: job.budget,
            labeller: Labeller::new(job, Source::Log),
            avro: AvroRows::default(),
        };
        for block in blocks {
            let log = &slice.logs[block.log];
            let file = Region::file(&self.storage, slice.path(&log.name), log.size);
            let doing = || format!("cannot read the block at byte {} of {file}", block.range.start);
            logs.read(file.part(block.range.clone())?, take).context(doing)?;
            self.meter.add(block.range.end - block.range.start);
        }
        Ok(())
    }

    fn base_versions(&self, slice: &FileSlice, job: &Job) -> Result<Stream<Versions>> {
        let mut labeller = Labeller::new(job, Source::Base);
        let mut numbers = job.matches_by_row_number.then_some(0..);
        self.base_rows(
            slice,
            &labeller.columns.clone(),
            job.budget,
            None,
            &job.tally,
            move |stored, conformer| {
                let numbers: Option<Vec<_>> =
                    numbers.as_mut().map(|numbers| numbers.take(stored.num_rows()).collect());
                labeller.rows(stored, conformer, Source::Base, numbers.as_deref())
            },
        )
    }
}

/// About the most that a batch weighs when a slice is read in `memory_bytes`.
pub(crate) fn batch_bytes(memory_bytes: u64) -> usize {
    Budget::new(memory_bytes).batch_bytes()
}

fn delivered(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

/// The batches of one slice. An error is the last item.
pub struct SliceRows {
    schema: SchemaRef,
    batches: Stream<RecordBatch>,
    tally: Arc<Tally>,
}

impl SliceRows {
    /// The schema of every batch.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// What became of the slice's rows. Complete once the batches have ended.
    pub fn counts(&self) -> Counts {
        let Tally { base_rows, deleted, added } = self.tally.as_ref();
        Counts {
            base_rows: base_rows.load(Relaxed),
            deleted: deleted.load(Relaxed),
            added: added.load(Relaxed),
        }
    }
}

impl Iterator for SliceRows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.batches.next();
        if !matches!(next, Some(Ok(_))) {
            self.batches = Box::new(std::iter::empty());
        }
        next
    }
}

/// The arithmetic of a merge, against which a rewrite can check what it wrote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// The rows of the base file, which are as many as its footer says.
    pub base_rows: u64,
    /// Those of them that the logs delete.
    pub deleted: u64,
    /// The rows that only the logs hold.
    pub added: u64,
}

impl Counts {
    /// How many rows the slice has.
    pub fn rows(self) -> u64 {
        self.base_rows - self.deleted + self.added
    }
}

/// [`Counts`] in the making.
#[derive(Debug, Default)]
struct Tally {
    base_rows: AtomicU64,
    deleted: AtomicU64,
    added: AtomicU64,
}

impl Tally {
    fn add(count: &AtomicU64, rows: usize) {
        count.fetch_add(rows as u64, Relaxed);
    }
}
