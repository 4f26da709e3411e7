//! The records of one delta commit, gathered into log blocks in bounded memory.

use std::io::{Read, Seek, SeekFrom, Write};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use hoodoo_format::hfile;
use hoodoo_format::log::{self, BlockKind, Header};
use hoodoo_format::metadata::{Record, Shape, keys};
use rayon::prelude::*;
use tempfile::SpooledTempFile;

use super::Group;
use crate::error::{Context, Error, Result};
use crate::storage::Upload;

/// Java holds a block in memory whole, so more would not help its readers.
const MOST_BUFFERED_BYTES: u64 = 256 << 20;
/// Finished blocks go to a scratch file beyond this.
const SPOOL_BYTES: usize = 4 << 20;
const SCRATCH_FAILURE: &str = "cannot use a scratch file for the metadata table's records";

/// Records on their way to the metadata table. Of two under one key, the later wins.
pub(super) struct Batch {
    shape: Shape,
    schema_json: String,
    header: Header,
    logs: Vec<Log>,
    /// Encoded records. All the keys of one file share one in a record index.
    values: Vec<Vec<u8>>,
    buffered_bytes: usize,
    budget: usize,
    blocks: Mutex<SpooledTempFile>,
}

/// The file groups that share a set of keys.
#[derive(Clone, Copy, Debug)]
pub(super) struct Route {
    first: usize,
    count: NonZeroUsize,
}

/// What one file group receives.
pub(super) struct Log {
    pub(super) partition: String,
    pub(super) file_id: String,
    pub(super) records: u64,
    blocks: Vec<Range<u64>>,
    keys: Vec<u8>,
    cells: Vec<Cell>,
}

struct Cell {
    /// The first bytes after those that all keys share, which settle most comparisons.
    head: u64,
    key: Range<u32>,
    value: usize,
}

impl Batch {
    pub(super) fn new(instant: &str, shape: Shape, memory_bytes: u64, spill_dir: &Path) -> Self {
        let schema_json = shape.schema_json();
        Self {
            shape,
            header: Header::data(instant, &schema_json),
            schema_json,
            logs: Vec::new(),
            values: Vec::new(),
            buffered_bytes: 0,
            // Buffers grow by doubling, and the blocks made from them need room too.
            budget: (memory_bytes / 3).min(MOST_BUFFERED_BYTES) as usize,
            blocks: Mutex::new(tempfile::spooled_tempfile_in(SPOOL_BYTES, spill_dir)),
        }
    }

    pub(super) fn shape(&self) -> Shape {
        self.shape
    }

    pub(super) fn schema_json(&self) -> &str {
        &self.schema_json
    }

    /// Opens the way to `groups`, which are in the order of their file ids. `name` is for the error if there is none.
    pub(super) fn route(&mut self, name: &str, groups: &[Group]) -> Result<Route> {
        let count = NonZeroUsize::new(groups.len())
            .ok_or_else(|| Error::failed(format!("the metadata table has no file group for {name}")))?;
        let first = self.logs.len();
        self.logs.extend(groups.iter().map(|group| Log {
            partition: group.partition.clone(),
            file_id: group.file_id.clone(),
            records: 0,
            blocks: Vec::new(),
            keys: Vec::new(),
            cells: Vec::new(),
        }));
        Ok(Route { first, count })
    }

    /// Whether `route` leads to these very groups.
    pub(super) fn leads_to(&self, route: Route, groups: &[Group]) -> bool {
        let routed = self.logs.iter().skip(route.first).take(route.count.get());
        routed.map(|log| &log.file_id).eq(groups.iter().map(|group| &group.file_id))
    }

    pub(super) fn put(&mut self, route: Route, key: &str, record: &Record) -> Result<()> {
        self.put_all(route, [key], record)
    }

    /// Puts one record under many keys.
    pub(super) fn put_all<'a>(
        &mut self,
        route: Route,
        keys: impl IntoIterator<Item = &'a str>,
        record: &Record,
    ) -> Result<()> {
        let encoded = record.encode(self.shape);
        self.buffered_bytes += encoded.len();
        let value = self.values.len();
        self.values.push(encoded);
        for key in keys {
            let log = &mut self.logs[route.first + keys::file_group(key, route.count)];
            let start = log.keys.len() as u32;
            log.keys.extend_from_slice(key.as_bytes());
            log.cells.push(Cell { head: 0, key: start..log.keys.len() as u32, value });
            self.buffered_bytes += key.len() + size_of::<Cell>();
        }
        if self.buffered_bytes > self.budget { self.seal() } else { Ok(()) }
    }

    /// Turns the buffered records into one more block for each file group that has any.
    pub(super) fn seal(&mut self) -> Result<()> {
        self.logs.par_iter_mut().filter(|log| !log.cells.is_empty()).try_for_each(|log| {
            let content = log.take_sorted(&self.values)?.finish(&self.schema_json)?;
            let mut block = Vec::new();
            log::write_block(&mut block, BlockKind::HFileData, &self.header, &content);
            let mut blocks = self.blocks.lock().unwrap_or_else(PoisonError::into_inner);
            let start = blocks.seek(SeekFrom::End(0)).context(|| SCRATCH_FAILURE)?;
            log.blocks.push(start..start + block.len() as u64);
            blocks.write_all(&block).context(|| SCRATCH_FAILURE)
        })?;
        self.values.clear();
        self.buffered_bytes = 0;
        Ok(())
    }

    /// The file groups that have sealed blocks.
    pub(super) fn logs(&self) -> impl Iterator<Item = &Log> {
        self.logs.iter().filter(|log| !log.blocks.is_empty())
    }

    pub(super) fn copy_blocks(&self, log: &Log, file: &mut Upload) -> Result<()> {
        for range in &log.blocks {
            let mut block = vec![0; (range.end - range.start) as usize];
            let mut blocks = self.blocks.lock().unwrap_or_else(PoisonError::into_inner);
            blocks
                .seek(SeekFrom::Start(range.start))
                .and_then(|_| blocks.read_exact(&mut block))
                .context(|| SCRATCH_FAILURE)?;
            drop(blocks);
            file.write(&block)?;
        }
        Ok(())
    }
}

impl Log {
    fn take_sorted(&mut self, values: &[Vec<u8>]) -> Result<hfile::Writer> {
        let (keys, mut cells) = (std::mem::take(&mut self.keys), std::mem::take(&mut self.cells));
        let key = |cell: &Cell| &keys[cell.key.start as usize..cell.key.end as usize];

        let first = cells.first().map(key).unwrap_or_default();
        let shared = cells.iter().fold(first.len(), |shared, cell| {
            first[..shared].iter().zip(key(cell)).take_while(|(a, b)| a == b).count()
        });
        for cell in &mut cells {
            let mut head = [0; 8];
            head.iter_mut().zip(&key(cell)[shared..]).for_each(|(to, from)| *to = *from);
            cell.head = u64::from_be_bytes(head);
        }
        // The newest of equal keys comes first, and is the one that `dedup_by` keeps.
        cells.sort_unstable_by(|a, b| {
            a.head.cmp(&b.head).then_with(|| key(a).cmp(key(b))).then(b.value.cmp(&a.value))
        });
        cells.dedup_by(|a, b| a.head == b.head && key(a) == key(b));

        let mut writer = hfile::Writer::default();
        for cell in &cells {
            writer.append(key(cell), &values[cell.value])?;
        }
        self.records += cells.len() as u64;
        Ok(writer)
    }
}
