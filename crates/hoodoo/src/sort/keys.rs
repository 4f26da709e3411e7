//! Gives each row one key, whose bytes compare as the row should.

use std::ops::Range;

use hoodoo_pages::{Column, Kind, Leaf};
use rayon::prelude::*;

use super::curve::{self, Ranks, Sample};
use super::{Layout, Order};
use crate::datafile::{Queue, Segment};
use crate::error::Result;
use crate::lanes::in_lanes;

/// Keys are made in blocks of at most this many rows, which stop early at about this many bytes.
const BLOCK_ROWS: usize = 16 << 10;
const BLOCK_BYTES: usize = 1 << 20;

/// A column addresses its values with 32 bits.
const MOST_KEY_BYTES: u64 = 3 << 30;

pub(super) struct KeyMaker {
    layout: Layout,
    descending: Vec<bool>,
    positions: Vec<usize>,
    leaves: Vec<Leaf>,
    /// The keys are a column too, so that they are spilled and read back like any other.
    key_leaf: Leaf,
}

impl KeyMaker {
    pub fn new(order: &Order, all_leaves: &[Leaf]) -> Result<Self> {
        let positions = order.positions(all_leaves)?;
        let leaves: Vec<_> = positions.iter().map(|&position| all_leaves[position].clone()).collect();
        // A curve through one column is that column's order, which ranks would only blur.
        let layout = if leaves.len() == 1 { Layout::Linear } else { order.layout };
        let width = match layout {
            Layout::Linear => leaves.iter().map(|leaf| Some(1 + leaf.kind.width()?)).sum(),
            Layout::ZOrder | Layout::Hilbert => Some(curve::key_bytes(leaves.len())),
        };
        let kind = width.map_or(Kind::Bytes, Kind::Fixed);
        let key_leaf = Leaf { path: vec!["sort key".into()], kind, max_definition: 0, max_repetition: 0 };
        let descending = order.columns.iter().map(|column| column.descending).collect();
        Ok(Self { layout, descending, positions, leaves, key_leaf })
    }

    /// Where the sort columns are among all leaves.
    pub fn positions(&self) -> &[usize] {
        &self.positions
    }

    /// The sort columns.
    pub fn leaves(&self) -> &[Leaf] {
        &self.leaves
    }

    pub fn key_leaf(&self) -> &Leaf {
        &self.key_leaf
    }

    /// Whether a row's key depends on that row alone.
    pub fn is_linear(&self) -> bool {
        self.layout == Layout::Linear
    }

    /// What the sort columns take, given what each leaf does.
    pub fn decoded_bytes(&self, column_bytes: &[u64]) -> u64 {
        self.positions.iter().map(|&leaf| column_bytes[leaf]).fold(0, u64::saturating_add)
    }

    /// About what the keys of `rows` rows take, given what each leaf of those rows does.
    pub fn likely_bytes(&self, rows: usize, column_bytes: &[u64]) -> u64 {
        match self.key_leaf.kind.width() {
            Some(width) => (width * rows) as u64,
            None => {
                8 * rows as u64
                    + self.positions.iter().map(|&leaf| column_bytes[leaf] + 8 * rows as u64).sum::<u64>()
            }
        }
    }

    /// Decodes the sort columns of `segments`, which hold all leaves.
    pub fn decode(&self, segments: &[Segment], lanes: usize) -> Result<Vec<Column<'_>>> {
        let columns: Vec<_> = self.leaves.iter().zip(&self.positions).collect();
        Ok(in_lanes(&columns, lanes, |&(leaf, &position)| {
            Column::decode(leaf, &Segment::column(segments, position))
        })?)
    }

    /// What a curve needs to know of all rows before it can place any.
    pub fn ranks_of(&self, columns: &[Column<'_>]) -> Option<Vec<Ranks>> {
        (self.layout != Layout::Linear).then(|| {
            let mut sample = Sample::new(columns.len());
            sample.add(columns);
            sample.into_ranks()
        })
    }

    /// [`Self::ranks_of`] for rows that do not fit in memory. `input` gives the sort columns alone.
    pub fn sample<'a>(&self, input: impl FnOnce() -> Queue<'a>, memory: u64) -> Result<Option<Vec<Ranks>>> {
        if self.layout == Layout::Linear {
            return Ok(None);
        }
        let (mut input, mut sample) = (input(), Sample::new(self.leaves.len()));
        while let rows @ 1.. =
            input.look_ahead(usize::MAX, |footprint| footprint.bytes(usize::MAX) <= memory)?.rows
        {
            let segments = input.front(rows);
            let columns = self
                .leaves
                .par_iter()
                .enumerate()
                .map(|(index, leaf)| Column::decode(leaf, &Segment::column(&segments, index)));
            sample.add(&columns.collect::<Result<Vec<_>, _>>()?);
            input.advance(rows);
        }
        Ok(Some(sample.into_ranks()))
    }

    /// The keys of the first rows of `columns`: all of them, or as many as fit in about `memory` bytes.
    ///
    /// Footers cannot tell how long keys will be, since one long string in a dictionary may be in every row.
    pub fn make(
        &self,
        columns: &[Column<'_>],
        ranks: Option<&Vec<Ranks>>,
        memory: u64,
    ) -> Result<Column<'_>> {
        let (rows, memory) = (columns.first().map_or(0, Column::rows), memory.min(MOST_KEY_BYTES));
        let mut keys = Column::without_dictionary(&self.key_leaf);
        // Reserved whole, because growing would hold the old and the new buffer at once.
        keys.reserve(rows, (memory as usize).min(rows.saturating_mul(256)) + BLOCK_BYTES);
        let mut block_rows = BLOCK_ROWS;
        while keys.rows() < rows && keys.memory_bytes() as u64 <= memory {
            let starts = (keys.rows()..rows).step_by(block_rows).take(2 * rayon::current_num_threads());
            let blocks: Vec<_> = starts.map(|start| start..rows.min(start + block_rows)).collect();
            let made: Vec<_> =
                blocks.par_iter().map(|block| self.make_block(columns, ranks, block.clone())).collect();
            for (block, (plain, made_rows)) in blocks.iter().zip(made) {
                keys.extend(&plain, made_rows)?;
                block_rows = (made_rows * (BLOCK_BYTES / 2) / plain.len().max(1)).clamp(1, BLOCK_ROWS);
                if made_rows < block.len() {
                    break;
                }
            }
        }
        Ok(keys)
    }

    /// Keys in PLAIN form for the first of `rows`, and how many.
    fn make_block(
        &self,
        columns: &[Column<'_>],
        ranks: Option<&Vec<Ranks>>,
        rows: Range<usize>,
    ) -> (Vec<u8>, usize) {
        if let Some(ranks) = ranks {
            return (curve::keys(self.layout, columns, ranks, &self.descending, rows.clone()), rows.len());
        }
        let width = self.key_leaf.kind.width();
        let mut readers: Vec<_> = columns.iter().map(|column| column.read(rows.clone())).collect();
        let (mut plain, mut made) =
            (Vec::with_capacity(BLOCK_BYTES.min(rows.len() * width.unwrap_or(64))), 0);
        while made < rows.len() && plain.len() < BLOCK_BYTES {
            let start = plain.len();
            if width.is_none() {
                plain.extend_from_slice(&[0; 4]);
            }
            for ((reader, leaf), &descending) in readers.iter_mut().zip(&self.leaves).zip(&self.descending) {
                write_part(leaf.kind, reader.next().flatten(), descending, &mut plain);
            }
            if width.is_none() {
                let length = (plain.len() - start - 4) as u32;
                plain[start..start + 4].copy_from_slice(&length.to_le_bytes());
            }
            made += 1;
        }
        (plain, made)
    }
}

#[inline]
fn write_part(kind: Kind, value: Option<&[u8]>, descending: bool, key: &mut Vec<u8>) {
    let Some(value) = value else {
        return key.resize(key.len() + 1 + kind.width().unwrap_or(0), 0);
    };
    key.push(1);
    let start = key.len();
    kind.write_sortable(value, key);
    if descending {
        key[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

/// The 16 bytes of `key` from `depth` on as a number, padded with zeros.
#[inline]
pub(super) fn window(key: &[u8], depth: usize) -> u128 {
    let rest = key.get(depth..).unwrap_or_default();
    match (rest.first_chunk(), rest.first_chunk(), rest.last_chunk()) {
        (Some(&whole), ..) => u128::from_be_bytes(whole),
        (_, Some(&first), Some(&last)) => {
            u128::from(u64::from_be_bytes(first)) << 64
                | u128::from(u64::from_be_bytes(last)) << (8 * (16 - rest.len()))
        }
        _ => {
            let short =
                rest.iter().enumerate().fold(0, |word, (at, &byte)| word | u64::from(byte) << (56 - 8 * at));
            u128::from(short) << 64
        }
    }
}
