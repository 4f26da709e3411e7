//! Writes row groups into base files, and starts a new file at the target size.

use std::sync::Arc;
use std::sync::mpsc::sync_channel;

use hoodoo_format::bloom;
use hoodoo_pages::{Compression, EncodedChunk, Encoder, FileSchema, FileWriter, Leaf};

use super::destination::{Destination, Step, Store};
use super::key_index::KeyIndex;
use super::{ColumnStats, DataFile, Workspace};
use crate::error::{Error, Result};
use crate::schema::{FILE_NAME, META_COLUMNS, RECORD_KEY};

pub(super) const ROW_GROUP_ROWS: usize = 1 << 20;
const ROW_GROUP_BYTES: u64 = 120 << 20;

/// Sizes are estimates, so a row group is planned for this share of the room that there is.
const AIM: f64 = 0.97;
/// A file with less than this share of the target left is full.
const FULL_WITHIN: f64 = 0.10;
/// The last rows may take a file past the target by this share, rather than start a tiny one.
const OVERSHOOT: f64 = 0.05;

/// Without a Spark version in the footer, Spark refuses dates before 1582 as being of an unknown calendar.
/// This one says proleptic Gregorian.
const CALENDAR: (&str, &str) = ("org.apache.spark.version", "3.1.0");

/// About how many of `rows` rows of `row_bytes` each go into a row group, given enough memory.
pub(crate) fn rows_per_group(rows: usize, row_bytes: f64, target_bytes: u64) -> usize {
    let usual =
        (((ROW_GROUP_BYTES as f64).min(target_bytes as f64 * AIM) / row_bytes) as usize).min(ROW_GROUP_ROWS);
    (if rows <= usual + usual / 8 { rows } else { usual }).max(1)
}

/// How many rows can go into the next row group.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ahead {
    pub rows: usize,
    /// Whether none come after them.
    pub is_rest: bool,
}

impl Ahead {
    /// Up to `most` of the `left` rows that there are.
    pub fn among(left: usize, most: usize) -> Self {
        Self { rows: left.min(most), is_rest: left <= most }
    }
}

/// Rows in their final order. The writer chooses where row groups end, and may try again with fewer rows.
pub(crate) trait RowGroups: Send {
    /// How many of the next `most` rows are there and fit in memory. It is at least one if there are any.
    fn look_ahead(&mut self, most: usize) -> Result<Ahead>;

    /// The cheapest place to end a row group of about `rows` rows, and no more.
    fn best_cut(&self, rows: usize) -> usize {
        rows
    }

    /// Encodes the next `rows` rows of each of [`RollingWriter::carried_leaves`], without moving on.
    fn encode(&mut self, rows: usize, encoder: &Encoder) -> hoodoo_pages::Result<Vec<EncodedChunk>>;

    fn advance(&mut self, rows: usize);
}

#[derive(Clone, Debug)]
pub(crate) struct WriteSettings {
    pub target_bytes: u64,
    pub compression: Compression,
    /// Whether the table's writers look keys up in bloom filters.
    pub uses_bloom_index: bool,
    /// More pairs for each footer. With a bloom filter among them, none is made, and no key range.
    pub footer: Vec<(&'static str, String)>,
}

#[derive(Clone, Copy)]
pub(crate) struct RollingWriter<'a> {
    pub schema: &'a Arc<FileSchema>,
    pub settings: &'a WriteSettings,
    pub workspace: Workspace<'a>,
    pub destination: &'a dyn Destination,
}

/// How far a writer has come.
pub(super) struct Written<'a> {
    closed: Vec<DataFile>,
    open: Option<OpenFile<'a>>,
    /// About what the next rows will take each.
    row_bytes: f64,
}

impl Written<'_> {
    pub fn nothing(row_bytes: f64) -> Self {
        Self { closed: Vec::new(), open: None, row_bytes: row_bytes.max(0.01) }
    }
}

/// Carries out one step of storing files.
pub(super) type Sink<'a> = &'a mut dyn FnMut(Step) -> Result<()>;

struct OpenFile<'a> {
    file: DataFile,
    layout: FileWriter,
    keys: Option<KeyIndex<'a>>,
    /// What it would take if finished now, but for its key filter.
    bytes: u64,
}

impl OpenFile<'_> {
    fn bytes_with(&self, rows: usize, bytes: u64) -> f64 {
        let filter = self.keys.as_ref().map_or(0, |keys| keys.footer_bytes(self.layout.rows() + rows as u64));
        (self.bytes + bytes + filter) as f64
    }

    /// How many more rows of `row_bytes` each keep it within `limit`.
    fn rows_within(&self, limit: f64, row_bytes: f64) -> usize {
        let room = (limit - self.bytes_with(0, 0)).max(0.0);
        let without_filter = ((room / row_bytes) as usize).clamp(1, 2 * ROW_GROUP_ROWS);
        let filter_growth = (self.bytes_with(without_filter, 0) - self.bytes_with(0, 0)).max(0.0);
        (room / (row_bytes + filter_growth / without_filter as f64)) as usize
    }
}

impl<'a> RollingWriter<'a> {
    /// The leaves that rows bring with them: all but the file name, which the writer fills in.
    pub fn carried_leaves(schema: &FileSchema) -> Vec<Leaf> {
        schema.leaves().iter().filter(|leaf| leaf.path != [META_COLUMNS[FILE_NAME]]).cloned().collect()
    }

    /// Writes all of `source`, whose rows take about `row_bytes` each. No rows give one empty file.
    pub fn write(&self, source: &mut dyn RowGroups, row_bytes: f64) -> Result<Vec<DataFile>> {
        // A thread of its own waits for the disk, so that the pool's threads never do.
        std::thread::scope(|scope| {
            let (sender, receiver) = sync_channel(0);
            let mut store = Store::new(self.destination);
            let storing = scope.spawn(move || receiver.into_iter().try_for_each(|step| store.take(step)));
            let files = {
                let mut send =
                    move |step| sender.send(step).map_err(|_| Error::failed("storing a file failed"));
                let mut written = Written::nothing(row_bytes);
                self.drain(source, &mut written, &mut send).and_then(|()| self.finish(written, &mut send))
            };
            storing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            files
        })
    }

    /// Writes all of `source`, and leaves the last file open.
    pub(super) fn drain(
        &self,
        source: &mut dyn RowGroups,
        written: &mut Written<'a>,
        sink: Sink<'_>,
    ) -> Result<()> {
        while source.look_ahead(1)?.rows > 0 {
            let mut open = written.open.take().map_or_else(|| self.open(written.closed.len(), sink), Ok)?;
            let Some(chunks) = self.next_row_group(source, &open, &mut written.row_bytes)? else {
                written.closed.push(self.close(open, sink)?);
                continue;
            };
            let rows = chunks.first().map_or(0, EncodedChunk::rows);
            if let Some((keys, leaf)) = open.keys.as_mut().zip(self.position_of(RECORD_KEY)) {
                keys.add(&chunks[leaf])?;
            }
            open.bytes += chunks.iter().map(EncodedChunk::file_bytes).sum::<u64>();
            sink(Step::Append(open.layout.add_row_group(chunks)?))?;
            written.open = Some(open);
            source.advance(rows);
            self.destination.advanced(rows as u64)?;
        }
        Ok(())
    }

    /// Closes the last file, which is an empty one if there have been no rows.
    pub(super) fn finish(
        &self,
        Written { mut closed, open, .. }: Written<'a>,
        sink: Sink<'_>,
    ) -> Result<Vec<DataFile>> {
        let open = open.map_or_else(|| self.open(closed.len(), sink), Ok)?;
        closed.push(self.close(open, sink)?);
        Ok(closed)
    }

    fn position_of(&self, meta_column: usize) -> Option<usize> {
        self.schema.leaves().iter().position(|leaf| leaf.path == [META_COLUMNS[meta_column]])
    }

    fn open(&self, index: usize, sink: Sink<'_>) -> Result<OpenFile<'a>> {
        let file = self.destination.name(index);
        sink(Step::Create(file.clone()))?;
        let has_filter = self.settings.footer.iter().any(|(key, _)| *key == bloom::FOOTER_KEY);
        let key_leaf =
            self.position_of(RECORD_KEY).filter(|_| !has_filter).map(|leaf| &self.schema.leaves()[leaf]);
        Ok(OpenFile {
            file,
            layout: FileWriter::new(Arc::clone(self.schema)),
            keys: key_leaf.map(|leaf| KeyIndex::new(leaf, self.settings.uses_bloom_index, self.workspace)),
            bytes: 0,
        })
    }

    /// The next row group of `open`, or none if that file is full. There must be rows left.
    fn next_row_group(
        &self,
        source: &mut dyn RowGroups,
        open: &OpenFile<'_>,
        row_bytes: &mut f64,
    ) -> Result<Option<Vec<EncodedChunk>>> {
        let target = self.settings.target_bytes as f64;
        let is_full = open.layout.rows() > 0 && open.bytes_with(0, 0) > target * (1.0 - FULL_WITHIN);
        let allowance = self.workspace.row_group_bytes();
        let mut most = usize::MAX;
        loop {
            let usual =
                ((ROW_GROUP_BYTES.min(allowance / 4 * 3) as f64 / *row_bytes) as usize).min(ROW_GROUP_ROWS);
            let within = |share: f64| open.rows_within(target * share, *row_bytes);
            let ahead = source.look_ahead(within(1.0 + OVERSHOOT).min(usual + usual / 8).min(most).max(1))?;
            if is_full && !ahead.is_rest {
                return Ok(None);
            }
            let (rows, limit) = match ahead.is_rest {
                true => (ahead.rows, target * (1.0 + OVERSHOOT)),
                false => (source.best_cut(within(AIM).min(usual).clamp(1, ahead.rows)), target),
            };
            let encoder =
                Encoder::new(self.settings.compression).within(if rows > 1 { allowance } else { u64::MAX });
            let chunks = match source.encode(rows, &encoder) {
                Err(hoodoo_pages::Error::OverAllowance) => {
                    *row_bytes = 1.5 * allowance as f64 / rows as f64;
                    most = rows / 2;
                    continue;
                }
                chunks => self.with_file_name(chunks?, &open.file.name, rows)?,
            };
            let bytes = chunks.iter().map(EncodedChunk::file_bytes).sum();
            *row_bytes = bytes as f64 / rows as f64;
            // Below some size a file is all overhead, and fewer rows would only make more such files.
            let is_least = rows == 1 || bytes < 1024 * chunks.len() as u64;
            if open.bytes_with(rows, bytes) <= limit || is_least && open.layout.rows() == 0 {
                return Ok(Some(chunks));
            } else if is_least {
                return Ok(None);
            }
            most = rows - rows.div_ceil(32);
        }
    }

    fn with_file_name(
        &self,
        mut chunks: Vec<EncodedChunk>,
        name: &str,
        rows: usize,
    ) -> Result<Vec<EncodedChunk>> {
        if let Some(leaf) = self.position_of(FILE_NAME) {
            let encoder = Encoder::new(self.settings.compression);
            chunks.insert(leaf, encoder.repeat(&self.schema.leaves()[leaf], name.as_bytes(), rows)?);
        }
        Ok(chunks)
    }

    fn close(&self, OpenFile { file, layout, keys, .. }: OpenFile<'_>, sink: Sink<'_>) -> Result<DataFile> {
        let (rows, summaries) = (layout.rows(), layout.summaries());
        let key_bounds = self.position_of(RECORD_KEY).and_then(|leaf| summaries[leaf].bounds.as_ref());
        // A table without meta fields has no keys to index.
        let key_pairs = keys
            .filter(|_| key_bounds.is_some() || rows == 0)
            .map(|keys| keys.finish(key_bounds))
            .transpose()?;
        let pairs: Vec<_> = key_pairs
            .iter()
            .flatten()
            .chain(&self.settings.footer)
            .map(|(key, value)| (*key, value.as_str()))
            .chain([CALENDAR])
            .collect();

        let leaves = self.schema.leaves().iter().zip(summaries).filter(|(leaf, _)| leaf.max_repetition == 0);
        let columns = leaves.map(|(leaf, summary)| ColumnStats::new(leaf, summary)).collect();
        let written = layout.written_bytes();
        let tail = layout.finish(&pairs);
        let size = written + tail.len() as u64;
        sink(Step::Append(vec![tail.into()]))?;
        sink(Step::Finish)?;
        Ok(DataFile { size, rows, columns, ..file })
    }
}
