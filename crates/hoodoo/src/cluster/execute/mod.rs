//! Rewrites groups of file slices into new base files. Nothing here touches the timeline.

mod digest;
mod estimate;
mod inputs;
mod ranges;
mod split;

use std::path::PathBuf;
use std::sync::Arc;

use hoodoo_pages::{Bounds, Compression, FileSchema, Leaf};
use serde::{Deserialize, Serialize};

use self::inputs::Inputs;
pub use self::split::Bucket;
use crate::datafile::{
    Codecs, DataFile, Destination, FileIds, NewFiles, Queue, RollingWriter, RowGroups, Scratch, Spliced,
    Workspace, WriteSettings, read_footer,
};
use crate::error::{Error, Result};
use crate::index::Index;
use crate::lanes::in_lanes;
use crate::memory;
use crate::schema::TableSchema;
use crate::slice::SliceReader;
use crate::sort::{KeyRange, Layout, Order, Sorter};
use crate::table::Table;
use crate::timeline::Timeline;
use crate::view::FileSlice;

/// The footer key that says in which order a file's rows are.
const ORDER_KEY: &str = "hoodoo.order";

/// How groups are rewritten.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RewriteSettings {
    /// The size at which a new file is started.
    pub target_file_bytes: u64,
    /// How new files are compressed.
    pub codecs: Codecs,
    /// Without an order, rows stay as they come.
    pub order: Option<Order>,
    /// Whether the table's writers look keys up in bloom filters, which must then work at any size.
    pub uses_bloom_index: bool,
    /// The cap on the whole process's memory.
    pub memory_cap: u64,
    /// Where rows spill to.
    pub spill_dir: PathBuf,
    /// Whether to read the output back and compare it with the input.
    pub verify: bool,
}

/// One group to rewrite.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    /// The time of the clustering instant.
    pub instant: String,
    /// Goes into the files' names, so that two attempts at one file id never share a name.
    pub attempt: u32,
    /// The partition of all the slices.
    pub partition: String,
    /// The input, in the order in which its rows are read.
    pub slices: Vec<FileSlice>,
    /// Whether the one slice becomes one file of its own file group, whatever its size, as a bucket must.
    pub keep_file_id: bool,
    /// Under consistent hashing, the buckets that the rows go to. Each becomes one file, whatever its size.
    pub buckets: Vec<Bucket>,
}

/// What became of a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rewritten {
    /// At least one file. It is empty if every row was deleted.
    pub files: Vec<DataFile>,
    /// The rows that the input's footers and logs account for.
    pub rows_in: u64,
    /// The bytes that went through the spill file.
    pub spilled_bytes: u64,
}

/// How a slice stands to an order.
#[derive(Default)]
pub struct Standing {
    /// Whether a rewrite in that order left it as it is.
    pub in_order: bool,
    /// The sortable bounds of its base file, in each column that the order clusters.
    pub bounds: Vec<Option<Bounds>>,
}

/// Hears what a rewrite does. An error from either method stops it.
pub trait Observer: Sync {
    /// A file is about to be created.
    fn creating(&self, partition: &str, name: &str) -> Result<()>;

    /// The files written so far are about to be read, and must be stored by then.
    fn reading_back(&self) -> Result<()> {
        Ok(())
    }

    /// About `bytes` more of the input have been dealt with.
    fn advanced(&self, bytes: u64) -> Result<()>;
}

/// The sort that the clustering at `instant` makes.
#[derive(Clone, Copy)]
struct Sorting<'a> {
    order: &'a Order,
    instant: &'a str,
    /// The rows to keep, if not all.
    range: Option<&'a KeyRange>,
}

/// Rewrites the groups of one table, on the current thread pool.
pub(crate) struct Rewriter {
    table: Table,
    reader: SliceReader,
    schema: Arc<FileSchema>,
    leaves: Vec<Leaf>,
    settings: RewriteSettings,
    working_bytes: u64,
    /// What hashes keys for a split.
    index: Option<Index>,
}

impl Rewriter {
    /// Checks `settings` against the table's schema.
    pub fn new(
        table: &Table,
        timeline: &Timeline,
        schema: &TableSchema,
        settings: RewriteSettings,
    ) -> Result<Self> {
        let file_schema = FileSchema::new(schema.file_schema().clone()).map_err(Error::unsupported)?;
        let rewriter = Self {
            table: table.clone(),
            reader: SliceReader::new(table, timeline, schema.clone())
                .with_spill_dir(Some(settings.spill_dir.clone())),
            leaves: RollingWriter::carried_leaves(&file_schema),
            schema: Arc::new(file_schema),
            working_bytes: memory::working_bytes(settings.memory_cap)?,
            settings,
            index: None,
        };
        rewriter.settings.order.as_ref().map(|order| order.positions(&rewriter.leaves)).transpose()?;
        Ok(rewriter)
    }

    /// Makes it able to split the buckets of `index`.
    pub fn with_index(self, index: Index) -> Self {
        Self { index: Some(index), ..self }
    }

    /// Refuses a slice that cannot be read right. It needs no I/O.
    pub fn check(&self, slice: &FileSlice) -> Result<()> {
        self.reader.check(slice)
    }

    /// How the base file of `slice` stands to the order of these settings, by its footer.
    pub fn standing(&self, slice: &FileSlice) -> Result<Standing> {
        let Some((base, order)) = slice.base.as_ref().zip(self.settings.order.as_ref()) else {
            return Ok(Standing::default());
        };
        let footer = read_footer(self.table.storage(), slice.path(&base.name), base.size)?;
        let clustered = if order.layout == Layout::Linear { 1 } else { usize::MAX };
        let positions = order.positions(&self.leaves)?.into_iter().take(clustered);
        Ok(Standing {
            in_order: slice.logs.is_empty()
                && footer.value(ORDER_KEY) == Some(&order_note(&base.instant, order)),
            bounds: positions.map(|leaf| footer.sortable_bounds(&self.leaves[leaf])).collect(),
        })
    }

    /// Runs `tasks`, as many at a time as memory allows, and gives each one's outcome to `finished`. An
    /// error from that stops the tasks not yet started.
    pub fn run(
        &self,
        tasks: &[Task],
        observer: &dyn Observer,
        finished: impl Fn(&Task, Result<Rewritten>) -> Result<()> + Sync,
    ) -> Result<()> {
        let wanted = tasks.iter().map(|task| self.wanted_bytes(task)).max().unwrap_or(1);
        let lanes = ((self.working_bytes / wanted) as usize)
            .min(rayon::current_num_threads())
            .min(tasks.len())
            .max(1);
        let share = self.working_bytes / lanes as u64;
        in_lanes(tasks, lanes, |task| finished(task, self.run_one(task, observer, share))).map(drop)
    }

    /// The memory with which a task runs at full speed.
    fn wanted_bytes(&self, task: &Task) -> u64 {
        let decoded = task.slices.iter().map(FileSlice::bytes).sum::<u64>().saturating_mul(12);
        (32 << 20) + if self.settings.order.is_some() { decoded } else { decoded.min(512 << 20) }
    }

    fn run_one(&self, task: &Task, observer: &dyn Observer, memory: u64) -> Result<Rewritten> {
        let scratch = self.scratch(memory);
        let (files, rows_in) = match task.buckets.len() {
            0 | 1 => self.join(task, None, observer, &scratch, memory)?,
            _ => self.split(task, observer, &scratch, memory)?,
        };
        let rows_out: u64 = files.iter().map(|file| file.rows).sum();
        if rows_in != rows_out {
            return Err(Error::failed(format!("a rewrite read {rows_in} rows and wrote {rows_out}")));
        }
        if self.settings.verify {
            observer.reading_back()?;
            digest::compare(self, task, &files, memory)?;
        }
        Ok(Rewritten { files, rows_in, spilled_bytes: scratch.spilled_bytes() })
    }

    /// Writes the task's rows, or those in `range`, as one stream. Returns the files, and the count of rows read.
    fn join(
        &self,
        task: &Task,
        range: Option<&KeyRange>,
        observer: &dyn Observer,
        scratch: &Scratch,
        memory: u64,
    ) -> Result<(Vec<DataFile>, u64)> {
        let inputs = Inputs::new(self, &task.slices, Workspace::new(memory, scratch))?;
        let ids = match &task.slices[..] {
            [slice] if task.keep_file_id => FileIds::Given(slice.file_id.clone()),
            _ if task.keep_file_id => return Err(Error::failed("only a single slice can keep its file id")),
            _ => task.buckets.first().map_or_else(
                || FileIds::New(self.table.ids().uuid()),
                |bucket| FileIds::Given(bucket.file_id.clone()),
            ),
        };
        let target =
            if matches!(ids, FileIds::Given(_)) { u64::MAX } else { self.settings.target_file_bytes };
        let output = NewFiles {
            storage: self.table.storage(),
            partition: &task.partition,
            instant: &task.instant,
            attempt: task.attempt,
            ids,
            creating: &|partition, name| observer.creating(partition, name),
            advanced: &|rows| observer.advanced(inputs.input_bytes_of(rows)),
        };
        let sorting =
            self.settings.order.as_ref().map(|order| Sorting { order, instant: &task.instant, range });
        let files = self.write(&inputs, sorting, target, &output)?;
        Ok((files, inputs.rows()))
    }

    /// A range without rows makes no file.
    fn write(
        &self,
        inputs: &Inputs<'_>,
        sorting: Option<Sorting<'_>>,
        target_bytes: u64,
        destination: &dyn Destination,
    ) -> Result<Vec<DataFile>> {
        let workspace = inputs.workspace();
        let rows = Queue::new(&self.leaves, inputs.segments(sorting.is_some()));
        let sorter =
            sorting.map(|sorting| Sorter::new(sorting.order, &self.leaves, workspace)).transpose()?;
        let mut source: Box<dyn RowGroups> = match (&sorter, sorting.and_then(|sorting| sorting.range)) {
            (Some(sorter), Some(range)) => match sorter.sort_range(rows, range)? {
                Some(sorted) => sorted,
                None => return Ok(Vec::new()),
            },
            (Some(sorter), None) => {
                sorter.sort(rows, |positions, leaves| Queue::new(leaves, inputs.segments_of(positions)))?
            }
            (None, _) => Box::new(Spliced { input: rows, workspace }),
        };
        // The first footers tell how large a row is.
        source.look_ahead(1)?;

        let settings = self.write_settings(target_bytes, inputs.compression(), sorting);
        RollingWriter { schema: &self.schema, settings: &settings, workspace, destination }
            .write(source.as_mut(), inputs.row_bytes())
    }

    fn write_settings(
        &self,
        target_bytes: u64,
        compression: Compression,
        sorting: Option<Sorting<'_>>,
    ) -> WriteSettings {
        let note = sorting.map(|Sorting { order, instant, .. }| (ORDER_KEY, order_note(instant, order)));
        let (uses_bloom_index, footer) = (self.settings.uses_bloom_index, Vec::from_iter(note));
        WriteSettings { target_bytes, compression, uses_bloom_index, footer }
    }

    fn scratch(&self, memory: u64) -> Scratch {
        Scratch::for_job(Some(&self.settings.spill_dir), memory)
    }

    fn compression_for(&self, slices: &[FileSlice]) -> Result<Compression> {
        self.settings.codecs.for_slices(self.table.storage(), slices)
    }
}

/// With the instant, because Java's binary copy carries its inputs' footer keys into a file that has no order.
fn order_note(instant: &str, order: &Order) -> String {
    format!("{instant} {} {order}", order.layout)
}
