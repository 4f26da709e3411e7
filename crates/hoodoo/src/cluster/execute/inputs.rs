//! Opens a group's slices as segments for the page kernels.
//!
//! A column goes to the kernels as it is stored whenever its pages hold just what the table's schema would
//! write. Any other column, and every column of a slice with logs, takes the Arrow fallback: the slice reader
//! converts or merges it, and it is encoded again into scratch space.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hoodoo_pages::{Column, Compression, Encoder, Footer, Span};

use super::Rewriter;
use crate::datafile::{Segment, Shredded, Workspace, read_footer};
use crate::error::{Context, Error, Result};
use crate::lanes::in_lanes;
use crate::view::FileSlice;

/// Slices are opened in batches of about this many files or bytes for each lane.
const BATCH_FILES: usize = 16;
const BATCH_BYTES: u64 = 32 << 20;

/// Converted rows are encoded in pieces of at most about this size.
const PIECE_BYTES: u64 = 64 << 20;

/// The share of a log's bytes that Hudi expects them to take as Parquet.
pub(super) const LOG_TO_PARQUET: f64 = 0.35;

pub(super) struct Inputs<'a> {
    rewriter: &'a Rewriter,
    slices: &'a [FileSlice],
    workspace: Workspace<'a>,
    compression: Compression,
    /// Of the slices that [`Self::segments`] has opened so far.
    rows: AtomicU64,
    file_bytes: AtomicU64,
    data_bytes: AtomicU64,
}

/// Which leaves to open, and why.
struct Wanted {
    /// Positions among the file schema's leaves.
    leaves: Vec<usize>,
    /// The top-level fields that hold them, ascending.
    fields: Vec<usize>,
    /// Whether pages in the output's codec could be copied from them.
    is_for_splice: bool,
    is_counted: bool,
}

impl<'a> Inputs<'a> {
    pub fn new(rewriter: &'a Rewriter, slices: &'a [FileSlice], workspace: Workspace<'a>) -> Result<Self> {
        let [rows, file_bytes, data_bytes] = Default::default();
        let compression = rewriter.compression_for(slices)?;
        Ok(Self { rewriter, slices, workspace, compression, rows, file_bytes, data_bytes })
    }

    pub fn workspace(&self) -> Workspace<'a> {
        self.workspace
    }

    /// The output's compression.
    pub fn compression(&self) -> Compression {
        self.compression
    }

    /// The rows that the footers and logs of the slices opened so far account for.
    pub fn rows(&self) -> u64 {
        self.rows.load(Relaxed)
    }

    /// About what one row will take in the output.
    pub fn row_bytes(&self) -> f64 {
        self.data_bytes.load(Relaxed) as f64 / self.rows().max(1) as f64
    }

    /// About how much of the input's files `rows` rows stand for.
    pub fn input_bytes_of(&self, rows: u64) -> u64 {
        (self.file_bytes.load(Relaxed) as f64 * rows as f64 / self.rows().max(1) as f64) as u64
    }

    /// All rows, with all carried leaves.
    pub fn segments(
        &self,
        is_for_sort: bool,
    ) -> impl Iterator<Item = Result<Segment>> + Send + Sync + use<'_, 'a> {
        let all = Vec::from_iter(0..self.rewriter.leaves.len());
        self.open_all(Wanted { is_for_splice: !is_for_sort, is_counted: true, ..self.wanted(&all) })
    }

    /// All rows once more, with the carried leaves at `positions`.
    pub fn segments_of(
        &self,
        positions: &[usize],
    ) -> impl Iterator<Item = Result<Segment>> + Send + Sync + use<'_, 'a> {
        self.open_all(self.wanted(positions))
    }

    fn wanted(&self, positions: &[usize]) -> Wanted {
        let Rewriter { schema, leaves: carried, .. } = self.rewriter;
        let mut rest = carried.iter().peekable();
        let carried: Vec<_> = (0..schema.leaves().len())
            .filter(|&leaf| rest.next_if_eq(&&schema.leaves()[leaf]).is_some())
            .collect();
        let leaves: Vec<_> = positions.iter().map(|&position| carried[position]).collect();
        let mut is_wanted = vec![false; schema.leaves().len()];
        leaves.iter().for_each(|&leaf| is_wanted[leaf] = true);
        let fields = (0..schema.arrow().fields().len())
            .filter(|&field| is_wanted[schema.leaves_of(field)].contains(&true));
        Wanted { fields: fields.collect(), leaves, is_for_splice: false, is_counted: false }
    }

    fn open_all(&self, wanted: Wanted) -> impl Iterator<Item = Result<Segment>> + Send + Sync + use<'_, 'a> {
        let (lanes, mut unopened) = (self.workspace.lanes, self.slices);
        let batches = std::iter::from_fn(move || {
            let mut bytes = 0;
            let batch = unopened.iter().take(BATCH_FILES * lanes).enumerate().take_while(|(index, slice)| {
                bytes += slice.bytes();
                *index < lanes || bytes <= BATCH_BYTES * lanes as u64
            });
            unopened.split_off(..batch.count()).filter(|batch| !batch.is_empty())
        });
        batches.flat_map(move |batch| {
            match in_lanes(batch, lanes, |slice| self.open(slice, &wanted, batch.len().min(lanes))) {
                Ok(opened) => opened.into_iter().flatten().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
        })
    }

    /// `sharing` slices are being opened at once.
    fn open(&self, slice: &FileSlice, wanted: &Wanted, sharing: usize) -> Result<Vec<Segment>> {
        let Rewriter { table, schema, .. } = self.rewriter;
        let footer = slice
            .base
            .as_ref()
            .map(|base| read_footer(table.storage(), slice.path(&base.name), base.size))
            .transpose()?;
        let mut spans = vec![Vec::new(); schema.leaves().len()];
        let mut unusable = wanted.fields.clone();
        let mut rows = footer.as_ref().map_or(0, Footer::rows);
        if let Some(footer) = footer.as_ref().filter(|_| slice.logs.is_empty()) {
            unusable = self.take_stored(slice, footer, &wanted.fields, &mut spans)?;
        }
        if !unusable.is_empty() {
            // The rest is for the row group that is being written, and the pieces being encoded.
            let memory = self.workspace.bytes / 2 / sharing as u64;
            rows = self.convert(slice, &unusable, wanted.is_for_splice, memory, &mut spans)?;
        }
        let spans: Vec<_> = wanted.leaves.iter().map(|&leaf| spans[leaf].clone()).collect();
        if let Some(found) = spans
            .iter()
            .map(|spans| spans.iter().map(|span| span.rows() as u64).sum())
            .find(|&found: &u64| found != rows)
        {
            return Err(Error::failed(format!(
                "file group {} should give {rows} rows, and gave {found}",
                slice.path(&slice.file_id)
            )));
        }
        if wanted.is_counted {
            self.rows.fetch_add(rows, Relaxed);
            self.file_bytes.fetch_add(slice.bytes(), Relaxed);
            let logs = (slice.log_bytes() as f64 * LOG_TO_PARQUET) as u64;
            self.data_bytes.fetch_add(
                footer.map_or(0, |footer| footer.data_bytes()).min(slice.base_bytes()) + logs,
                Relaxed,
            );
        }
        Ok(Segment::align(spans))
    }

    /// Fills in the leaves of those `fields` whose stored pages will do, and returns the other fields.
    fn take_stored(
        &self,
        slice: &FileSlice,
        footer: &Footer,
        fields: &[usize],
        spans: &mut [Vec<Span>],
    ) -> Result<Vec<usize>> {
        let (Rewriter { reader, schema, .. }, Some(base)) = (self.rewriter, &slice.base) else {
            return Ok(fields.to_vec());
        };
        let origins = reader.column_origins(base, footer.arrow_schema(), footer.metadata().file_metadata());
        let pairs: Vec<_> = fields.iter().filter_map(|&field| Some((field, origins[field]?))).collect();
        let mut is_usable = vec![false; origins.len()];
        for ((field, _), leaves) in pairs.iter().zip(footer.spans(schema, &pairs)?) {
            is_usable[*field] = leaves.is_some();
            spans[schema.leaves_of(*field)]
                .iter_mut()
                .zip(leaves.into_iter().flatten())
                .for_each(|(slot, leaf)| *slot = leaf);
        }
        Ok(fields.iter().copied().filter(|&field| !is_usable[field]).collect())
    }

    /// Fills in the leaves of `fields` through the slice reader, and returns the rows that it accounts for.
    fn convert(
        &self,
        slice: &FileSlice,
        fields: &[usize],
        is_for_splice: bool,
        memory: u64,
        spans: &mut [Vec<Span>],
    ) -> Result<u64> {
        let Rewriter { reader, schema, .. } = self.rewriter;
        let mut batches = reader.read(slice, fields, memory / 2)?;
        // Growing columns take up to twice their size, and then they are encoded.
        let piece_bytes = (memory / 6).min(PIECE_BYTES);
        // PLAIN pages in the output's codec are copied from here on. All others are decoded again.
        let encoder = |column: &Column<'_>| match is_for_splice && !column.has_dictionary() {
            true => Encoder::new(self.compression),
            false => Encoder::for_scratch(),
        };
        let mut piece = Shredded::new(schema, fields, self.workspace);
        loop {
            while piece.memory_bytes() < piece_bytes
                && let Some(batch) = batches.next()
            {
                let doing = || format!("cannot rewrite file group {}", slice.path(&slice.file_id));
                piece.push_arrays(batch?.columns()).context(doing)?;
            }
            if piece.rows() == 0 {
                return Ok(batches.counts().rows());
            }
            let leaves = fields.iter().flat_map(|&field| schema.leaves_of(field));
            leaves.zip(piece.set_aside(encoder)?).for_each(|(leaf, kept)| spans[leaf].extend(kept));
            piece.clear();
        }
    }
}
