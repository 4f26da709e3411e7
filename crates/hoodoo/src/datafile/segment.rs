//! Rows that are still encoded, and how many of them can be worked on at once.

use std::collections::VecDeque;
use std::ops::Range;

use hoodoo_pages::{Column, Encoder, Leaf, Picks, Span};

use super::{Ahead, Scratch};
use crate::error::Result;

/// What a span costs by being known: its chunk, its page starts and its column index.
const SPAN_BYTES: u64 = 400;

/// Columns address their values with 32 bits.
const MOST_COLUMN_BYTES: u64 = 3 << 30;

/// What one rewrite may use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Workspace<'a> {
    /// The memory for decoded and encoded rows, beside what `scratch` holds.
    pub bytes: u64,
    /// How many columns are worked on at a time.
    pub lanes: usize,
    pub scratch: &'a Scratch,
}

impl<'a> Workspace<'a> {
    /// What is left of `memory` beside `scratch`, with a lane for each thread of the current pool.
    pub fn new(memory: u64, scratch: &'a Scratch) -> Self {
        Self {
            bytes: memory.saturating_sub(scratch.memory_limit()),
            lanes: rayon::current_num_threads(),
            scratch,
        }
    }

    /// The most that rows from Arrow batches may fill before they are encoded.
    pub fn held_rows_bytes(&self) -> u64 {
        (self.bytes / 3).min(512 << 20)
    }

    /// The most that one encoded row group may take. One is being written while the next is made.
    pub fn row_group_bytes(&self) -> u64 {
        self.bytes / 4
    }

    /// The most that one lane holds of a column that it is putting into scratch space.
    pub fn piece_bytes(&self) -> u64 {
        (self.bytes / 8 / self.lanes as u64).min(16 << 20)
    }

    /// Puts `rows` of `column` into scratch space a piece at a time, since a column whose long values are
    /// shared may take far more encoded than in memory.
    pub fn set_aside(&self, column: &Column<'_>, rows: &Picks<'_>, encoder: &Encoder) -> Result<Vec<Span>> {
        let pieces = (2 * column.memory_bytes() as u64).div_ceil(self.piece_bytes()).max(1);
        let mut spans = Vec::new();
        for piece in rows.split(rows.count().div_ceil(pieces as usize)) {
            self.set_aside_piece(column, &piece, encoder, &mut spans)?;
        }
        Ok(spans)
    }

    fn set_aside_piece(
        &self,
        column: &Column<'_>,
        rows: &Picks<'_>,
        encoder: &Encoder,
        spans: &mut Vec<Span>,
    ) -> Result<()> {
        match encoder
            .within(if rows.count() > 1 { self.piece_bytes() } else { u64::MAX })
            .encode(column, rows)
        {
            Err(hoodoo_pages::Error::OverAllowance) => {
                let parts = rows.split(rows.count().div_ceil(4));
                parts.iter().try_for_each(|part| self.set_aside_piece(column, part, encoder, spans))
            }
            chunk => self.scratch.keep(&chunk?).map(|span| spans.push(span)),
        }
    }

    /// Whether rows can be decoded, a few columns at a time, beside two encoded row groups.
    pub fn can_make_row_group(&self, footprint: &Footprint) -> bool {
        footprint.bytes(self.lanes).saturating_add(12 * footprint.rows as u64) <= self.bytes / 2
    }
}

/// The same consecutive rows of each leaf.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub spans: Vec<Span>,
}

impl Segment {
    pub fn rows(&self) -> usize {
        self.spans.first().map_or(0, Span::rows)
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        Self { spans: self.spans.iter().map(|span| span.slice(rows.clone())).collect() }
    }

    /// The leaves at `positions`.
    pub fn project(&self, positions: &[usize]) -> Self {
        Self { spans: positions.iter().map(|&leaf| self.spans[leaf].clone()).collect() }
    }

    /// Joins leaves that hold the same rows, cutting each one's spans wherever another's end.
    pub fn align(leaves: impl IntoIterator<Item = Vec<Span>>) -> Vec<Self> {
        let mut leaves: Vec<VecDeque<_>> = leaves.into_iter().map(VecDeque::from).collect();
        let mut segments = Vec::new();
        while let Some(Some(rows)) = leaves.iter().map(|spans| spans.front().map(Span::rows)).min() {
            let spans = leaves.iter_mut().filter_map(|spans| {
                let span = spans.pop_front()?;
                if rows < span.rows() {
                    spans.push_front(span.slice(rows..span.rows()));
                }
                Some(span.slice(0..rows))
            });
            segments.push(Self { spans: spans.collect() });
        }
        segments
    }

    /// One leaf's spans.
    pub fn column(segments: &[Self], leaf: usize) -> Vec<Span> {
        let mut spans: Vec<Span> = Vec::new();
        for span in segments.iter().map(|segment| &segment.spans[leaf]) {
            // What was cut only for another leaf's sake is whole again, so that no page is read twice.
            if !spans.last_mut().is_some_and(|last| last.extend(span)) {
                spans.push(span.clone());
            }
        }
        spans
    }
}

/// The memory that some segments would fill if decoded.
#[derive(Clone, Debug)]
pub(crate) struct Footprint {
    pub rows: usize,
    /// Leaf by leaf.
    pub columns: Vec<u64>,
    spans: u64,
}

impl Footprint {
    pub fn of(leaves: &[Leaf], segments: &[Segment]) -> Self {
        let bytes = |(position, leaf)| {
            Segment::column(segments, position)
                .iter()
                .map(|span| span.decoded_bytes(leaf))
                .fold(0, u64::saturating_add)
        };
        Self {
            rows: segments.iter().map(Segment::rows).sum(),
            columns: leaves.iter().enumerate().map(bytes).collect(),
            spans: (segments.len() * leaves.len()) as u64,
        }
    }

    fn with(&self, leaves: &[Leaf], segment: &Segment) -> Self {
        let added = leaves.iter().zip(&segment.spans).map(|(leaf, span)| span.decoded_bytes(leaf));
        Self {
            rows: self.rows + segment.rows(),
            columns: self.columns.iter().zip(added).map(|(held, added)| held.saturating_add(added)).collect(),
            spans: self.spans + leaves.len() as u64,
        }
    }

    /// With the `columns` largest columns decoded at once. Past what a column can hold, it is unbounded.
    pub fn bytes(&self, columns: usize) -> u64 {
        let mut sizes = self.columns.clone();
        sizes.sort_unstable_by(|a, b| b.cmp(a));
        match sizes.first() {
            Some(&largest) if largest > MOST_COLUMN_BYTES => u64::MAX,
            _ => sizes.iter().take(columns).sum::<u64>() + self.span_bytes(),
        }
    }

    /// With nothing decoded.
    pub fn span_bytes(&self) -> u64 {
        self.spans * SPAN_BYTES
    }
}

/// Segments in order, fetched only as far as someone looks ahead.
pub(crate) struct Queue<'a> {
    leaves: &'a [Leaf],
    fetched: VecDeque<Segment>,
    unfetched: Box<dyn Iterator<Item = Result<Segment>> + Send + Sync + 'a>,
}

impl<'a> Queue<'a> {
    pub fn new(
        leaves: &'a [Leaf],
        segments: impl Iterator<Item = Result<Segment>> + Send + Sync + 'a,
    ) -> Self {
        Self { leaves, fetched: VecDeque::new(), unfetched: Box::new(segments.fuse()) }
    }

    pub fn of(leaves: &'a [Leaf], segments: Vec<Segment>) -> Self {
        Self { leaves, fetched: segments.into(), unfetched: Box::new(std::iter::empty()) }
    }

    pub fn leaves(&self) -> &'a [Leaf] {
        self.leaves
    }

    /// How many of the next `most` rows are there and fit. It is at least one if there are any.
    pub fn look_ahead(&mut self, most: usize, fits: impl Fn(&Footprint) -> bool) -> Result<Ahead> {
        let mut taken = Footprint::of(self.leaves, &[]);
        for index in 0.. {
            if index == self.fetched.len() {
                let Some(segment) = self.unfetched.next() else { break };
                self.fetched.push_back(segment?);
            }
            let segment = &self.fetched[index];
            let with = |rows: usize| taken.with(self.leaves, &segment.slice(0..rows));
            let wanted = segment.rows().min(most - taken.rows);
            let whole = with(wanted);
            if wanted == segment.rows() && fits(&whole) {
                taken = whole;
                continue;
            }
            let rows = match fits(&whole) {
                true => wanted,
                false => most_that_fit(wanted, |rows| fits(&with(rows))),
            };
            if taken.rows + rows > 0 || most == 0 {
                return Ok(Ahead { rows: taken.rows + rows, is_rest: false });
            }
            // Not even one row fits, because a page is decoded whole. Take what costs little more.
            let least = with(1).bytes(usize::MAX);
            let rows = most_that_fit(wanted, |rows| with(rows).bytes(usize::MAX) <= least.saturating_mul(2));
            return Ok(Ahead { rows: rows.max(1), is_rest: false });
        }
        Ok(Ahead { rows: taken.rows, is_rest: true })
    }

    /// The next `rows` rows, which [`Self::look_ahead`] has fetched.
    pub fn front(&self, mut rows: usize) -> Vec<Segment> {
        let parts = self.fetched.iter().map_while(|segment| {
            let taken = segment.rows().min(rows);
            rows -= taken;
            (taken > 0).then(|| segment.slice(0..taken))
        });
        parts.collect()
    }

    pub fn advance(&mut self, mut rows: usize) {
        while rows > 0
            && let Some(segment) = self.fetched.pop_front()
        {
            if segment.rows() > rows {
                self.fetched.push_front(segment.slice(rows..segment.rows()));
            }
            rows = rows.saturating_sub(segment.rows());
        }
    }
}

/// The largest count up to `most` that fits, or 0.
fn most_that_fit(most: usize, fits: impl Fn(usize) -> bool) -> usize {
    let (mut fitting, mut too_many) = (0, most + 1);
    while fitting + 1 < too_many {
        let middle = fitting.midpoint(too_many);
        *(if fits(middle) { &mut fitting } else { &mut too_many }) = middle;
    }
    fitting
}
