//! The records of one delta commit, gathered into log blocks in bounded memory.

use std::io::{Read, Seek, SeekFrom, Write};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::PathBuf;

use std::sync::{Mutex, PoisonError};

use hoodoo_format::hfile;
use hoodoo_format::log::{self, BlockKind, Delete, Header};
use hoodoo_format::metadata::{Record, Shape, keys};
use hoodoo_format::wrapped::Wrapped;
use rayon::prelude::*;
use tempfile::SpooledTempFile;

use super::{Group, Room};
use crate::error::{Context, Error, Result};
use crate::memory::cannot_spill;
use crate::storage::Upload;

/// Java holds a block in memory whole, so more would not help its readers.
const MOST_BUFFERED_BYTES: u64 = 256 << 20;
/// Finished blocks go to a scratch file beyond this.
const SPOOL_BYTES: usize = 4 << 20;
/// A delete block has no index, so it is decoded whole.
const DELETES_PER_BLOCK: usize = 1 << 16;
const SCRATCH_FAILURE: &str = "cannot use a scratch file for the metadata table's records";

/// Records on their way to the metadata table.
///
/// Of two puts under one key the later wins, and a put wins over a delete in either order.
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
    spill_dir: PathBuf,
}

/// The file groups that share a set of keys.
#[derive(Clone, Copy, Debug)]
pub(super) struct Route {
    first: usize,
    count: NonZeroUsize,
    /// Whether only the value in a secondary index's key chooses the group.
    pub(super) by_value: bool,
}

/// What one file group receives.
pub(super) struct Log {
    pub(super) partition: String,
    pub(super) file_id: String,
    pub(super) puts: Keys,
    pub(super) deletes: Keys,
}

/// A log's puts, or its deletes.
#[derive(Default)]
pub(super) struct Keys {
    /// How many are in `blocks`.
    pub(super) sealed: u64,
    blocks: Vec<Range<u64>>,
    text: String,
    cells: Vec<Cell>,
}

struct Cell {
    /// The first bytes after those that all keys share, which settle most comparisons.
    head: u64,
    key: Range<u32>,
    value: usize,
}

impl Batch {
    pub(super) fn new(instant: &str, shape: Shape, room: Room) -> Self {
        let schema_json = shape.schema_json();
        Self {
            shape,
            header: Header::data(instant, &schema_json),
            schema_json,
            logs: Vec::new(),
            values: Vec::new(),
            buffered_bytes: 0,
            // Buffers grow by doubling, and the blocks made from them need room too.
            budget: (room.memory_bytes / 4).min(MOST_BUFFERED_BYTES) as usize,
            blocks: Mutex::new(tempfile::spooled_tempfile_in(SPOOL_BYTES, room.spill_dir)),
            spill_dir: room.spill_dir.to_owned(),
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
            puts: Keys::default(),
            deletes: Keys::default(),
        }));
        Ok(Route { first, count, by_value: false })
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
        self.values.push(encoded);
        self.add(route, keys, self.values.len() - 1, |log| &mut log.puts)
    }

    pub(super) fn delete_all<'a>(
        &mut self,
        route: Route,
        keys: impl IntoIterator<Item = &'a str>,
    ) -> Result<()> {
        self.add(route, keys, 0, |log| &mut log.deletes)
    }

    fn add<'a>(
        &mut self,
        route: Route,
        keys: impl IntoIterator<Item = &'a str>,
        value: usize,
        side: fn(&mut Log) -> &mut Keys,
    ) -> Result<()> {
        for key in keys {
            let hashed = if route.by_value { keys::secondary_prefix(key) } else { key };
            let Keys { text, cells, .. } =
                side(&mut self.logs[route.first + keys::file_group(hashed, route.count)]);
            let start = text.len() as u32;
            text.push_str(key);
            cells.push(Cell { head: 0, key: start..text.len() as u32, value });
            self.buffered_bytes += key.len() + size_of::<Cell>();
        }
        if self.buffered_bytes > self.budget { self.seal() } else { Ok(()) }
    }

    /// Turns what is buffered into more blocks for each file group that has any.
    pub(super) fn seal(&mut self) -> Result<()> {
        let store = |kind, content: &[u8]| -> Result<Range<u64>> {
            let mut block = Vec::new();
            log::write_block(&mut block, kind, &self.header, content);
            let mut blocks = self.blocks.lock().unwrap_or_else(PoisonError::into_inner);
            let start = blocks.seek(SeekFrom::End(0)).context(|| SCRATCH_FAILURE)?;
            let end = start + block.len() as u64;
            if !blocks.is_rolled() && end > SPOOL_BYTES as u64 {
                std::fs::create_dir_all(&self.spill_dir).context(|| cannot_spill(&self.spill_dir))?;
            }
            blocks.write_all(&block).context(|| cannot_spill(&self.spill_dir))?;
            Ok(start..end)
        };
        self.logs.par_iter_mut().try_for_each(|Log { partition, puts, deletes, .. }| {
            if let Some((text, cells)) = puts.take_sorted() {
                let mut writer = hfile::Writer::default();
                cells.iter().try_for_each(|cell| {
                    writer.append(cell.key(&text).as_bytes(), &self.values[cell.value])
                })?;
                puts.blocks.push(store(BlockKind::HFileData, &writer.finish(&self.schema_json)?)?);
            }
            let Some((text, cells)) = deletes.take_sorted() else { return Ok(()) };
            cells.chunks(DELETES_PER_BLOCK).try_for_each(|cells| {
                let delete = |cell: &Cell| Delete {
                    key: cell.key(&text),
                    partition: Some(partition),
                    ordering: Wrapped::Int(0),
                };
                let content = log::encode_deletes(&cells.iter().map(delete).collect::<Vec<_>>());
                store(BlockKind::Delete, &content).map(|block| deletes.blocks.push(block))
            })
        })?;
        self.values.clear();
        self.buffered_bytes = 0;
        Ok(())
    }

    pub(super) fn has_records(&self) -> bool {
        self.buffered_bytes > 0 || self.logs().next().is_some()
    }

    /// The file groups that have sealed blocks.
    pub(super) fn logs(&self) -> impl Iterator<Item = &Log> {
        self.logs.iter().filter(|log| log.puts.sealed + log.deletes.sealed > 0)
    }

    pub(super) fn copy_blocks(&self, log: &Log, file: &mut Upload) -> Result<()> {
        for range in log.deletes.blocks.iter().chain(&log.puts.blocks) {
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

impl Cell {
    fn key<'a>(&self, text: &'a str) -> &'a str {
        &text[self.key.start as usize..self.key.end as usize]
    }
}

impl Keys {
    /// The buffered keys in order, each with its newest value.
    fn take_sorted(&mut self) -> Option<(String, Vec<Cell>)> {
        let (text, mut cells) = (std::mem::take(&mut self.text), std::mem::take(&mut self.cells));
        let key = |cell: &Cell| &text.as_bytes()[cell.key.start as usize..cell.key.end as usize];

        let first = key(cells.first()?);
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
        self.sealed += cells.len() as u64;
        Some((text, cells))
    }
}

#[test]
fn blocks_spill_to_a_folder_that_does_not_exist_yet() {
    let folder = tempfile::tempdir().unwrap();
    let room = Room { memory_bytes: 1 << 30, spill_dir: &folder.path().join("not/yet") };
    let mut batch = Batch::new("1", Shape::of_table_version(9), room);
    let group =
        Group { partition: "p".into(), file_id: "f".into(), slice: None, log_versions: Default::default() };
    let route = batch.route("p", &[group]).unwrap();
    batch.delete_all(route, ["k".repeat(SPOOL_BYTES).as_str()]).unwrap();
    batch.seal().unwrap();
    assert!(batch.blocks.lock().unwrap().is_rolled());
}
