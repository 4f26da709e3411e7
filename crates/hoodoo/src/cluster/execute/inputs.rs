//! Opens a group's slices as segments for the page kernels.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hoodoo_pages::Compression;

use super::Rewriter;
use crate::datafile::{Opened, Opener, Segment, Workspace};
use crate::error::Result;
use crate::lanes::in_lanes;
use crate::storage::Extent;
use crate::view::FileSlice;

/// Slices are opened in batches of about this many files or bytes for each lane.
const BATCH_FILES: usize = 16;
const BATCH_BYTES: u64 = 32 << 20;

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
        self.rewriter.table.storage().expect(self.slices.iter().flat_map(FileSlice::files), Extent::Whole);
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
        let Rewriter { table, reader, schema, .. } = self.rewriter;
        let opener = Opener {
            storage: table.storage(),
            reader,
            schema,
            workspace: self.workspace,
            spliced_into: wanted.is_for_splice.then_some(self.compression),
        };
        // The rest is for the row group that is being written, and the pieces being encoded.
        let memory = self.workspace.bytes / 2 / sharing as u64;
        let Opened { spans, rows, base_bytes } = opener.open(slice, &wanted.fields, memory)?;
        if wanted.is_counted {
            self.rows.fetch_add(rows, Relaxed);
            self.file_bytes.fetch_add(slice.bytes(), Relaxed);
            self.data_bytes
                .fetch_add(base_bytes + (slice.log_bytes() as f64 * LOG_TO_PARQUET) as u64, Relaxed);
        }
        Ok(Segment::align(wanted.leaves.iter().map(|&leaf| spans[leaf].clone())))
    }
}
