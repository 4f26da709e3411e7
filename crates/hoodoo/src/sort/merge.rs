//! Merges sorted runs.
//!
//! Only keys go through the tournament. What it yields is the run that each next row comes from, and with
//! that each column is merged by itself: a consecutive piece of every run is decoded, and then gathered.

use hoodoo_pages::{Column, EncodedChunk, Encoder, Leaf};

use super::Sorter;
use super::runs::Run;
use super::tournament::Tournament;
use crate::datafile::{Ahead, Footprint, Queue, RowGroups, Segment, Workspace};
use crate::error::Result;
use crate::lanes::largest_first;

/// The memory that a run needs in each lane for its pieces to stay well above a page.
const BYTES_PER_RUN: u64 = 1 << 20;

/// The rows that an intermediate merge moves at a time.
const STEP_ROWS: usize = 1 << 20;

/// Merges `runs`, in several passes if they are too many for one.
pub(super) fn merge<'a>(sorter: &'a Sorter<'_>, mut runs: Vec<Run>) -> Result<Merge<'a>> {
    let most =
        (sorter.workspace.bytes / BYTES_PER_RUN / sorter.workspace.lanes as u64).clamp(4, 1024) as usize;
    let with_key: Vec<_> = sorter.leaves.iter().chain([sorter.keys.key_leaf()]).cloned().collect();
    while runs.len() > most {
        // Neighbours are merged, so that equal keys keep their order, and no more of them than must be.
        let (mut excess, mut merged, mut rest) = (runs.len() - most, Vec::new(), runs.into_iter());
        while excess > 0 && rest.len() > 1 {
            let batch: Vec<_> = rest.by_ref().take(most.min(excess + 1)).collect();
            excess -= batch.len() - 1;
            merged.push(Merge::new(sorter, &with_key, batch)?.into_run()?);
        }
        runs = merged.into_iter().chain(rest).collect();
    }
    Merge::new(sorter, sorter.leaves, runs)
}

pub(super) struct Merge<'a> {
    leaves: &'a [Leaf],
    workspace: Workspace<'a>,
    runs: Vec<Queue<'a>>,
    tournament: Tournament<'a>,
    /// The run of each next row that the tournament has decided.
    sources: Vec<u16>,
    rows_left: usize,
}

/// The next rows, as they lie in the runs.
struct Pieces {
    segments: Vec<Segment>,
    /// For each row in order, its position in `segments`.
    order: Vec<u32>,
}

impl<'a> Merge<'a> {
    fn new(sorter: &'a Sorter<'_>, leaves: &'a [Leaf], runs: Vec<Run>) -> Result<Self> {
        let keys = runs.iter().map(|run| Segment::column(run, sorter.leaves.len()));
        Ok(Self {
            leaves,
            workspace: sorter.workspace,
            tournament: Tournament::new(sorter.keys.key_leaf(), keys)?,
            sources: Vec::new(),
            rows_left: runs.iter().flatten().map(Segment::rows).sum(),
            runs: runs.into_iter().map(|run| Queue::of(leaves, run)).collect(),
        })
    }

    fn into_run(mut self) -> Result<Run> {
        let (mut run, encoder) = (Vec::new(), Encoder::for_scratch());
        while let rows @ 1.. = self.look_ahead(STEP_ROWS)?.rows {
            let columns = self.pieces(rows).map_columns(self.leaves, self.workspace, |column, order| {
                self.workspace.set_aside(column, &order.into(), &encoder)
            })?;
            run.extend(Segment::align(columns));
            self.advance(rows);
        }
        Ok(run)
    }

    /// How many of the next `rows` rows come from each run.
    fn counts(&self, rows: usize) -> Vec<usize> {
        let mut counts = vec![0; self.runs.len()];
        self.sources[..rows].iter().for_each(|&run| counts[usize::from(run)] += 1);
        counts
    }

    fn segments(&self, counts: &[usize]) -> Vec<Segment> {
        self.runs.iter().zip(counts).flat_map(|(run, &count)| run.front(count)).collect()
    }

    fn pieces(&self, rows: usize) -> Pieces {
        let counts = self.counts(rows);
        let starts =
            counts.iter().scan(0, |start, &count| Some(std::mem::replace(start, *start + count as u32)));
        let mut next: Vec<u32> = starts.collect();
        let order = self.sources[..rows].iter().map(|&run| {
            next[usize::from(run)] += 1;
            next[usize::from(run)] - 1
        });
        Pieces { order: order.collect(), segments: self.segments(&counts) }
    }
}

impl Pieces {
    fn map_columns<T: Send, E: Send + From<hoodoo_pages::Error>>(
        &self,
        leaves: &[Leaf],
        workspace: Workspace<'_>,
        work: impl Fn(&Column<'_>, &[u32]) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E> {
        largest_first(&Footprint::of(leaves, &self.segments).columns, workspace.lanes, |leaf| {
            work(&Column::decode(&leaves[leaf], &Segment::column(&self.segments, leaf))?, &self.order)
        })
    }
}

impl RowGroups for Merge<'_> {
    fn look_ahead(&mut self, most: usize) -> Result<Ahead> {
        let mut rows = most.min(self.rows_left);
        self.tournament.play_until(rows, &mut self.sources)?;
        let footprint = |counts: &[usize]| Footprint::of(self.leaves, &self.segments(counts));
        // Pages are decoded whole, so near the size of one from each run, fewer rows save little.
        let least = footprint(&vec![1; self.runs.len()]).bytes(self.workspace.lanes);
        while rows > 1 {
            let footprint = footprint(&self.counts(rows));
            if self.workspace.can_make_row_group(&footprint)
                || footprint.bytes(self.workspace.lanes) / 2 <= least
            {
                break;
            }
            rows -= rows.div_ceil(6);
        }
        Ok(Ahead { rows, is_rest: rows == self.rows_left })
    }

    fn encode(&mut self, rows: usize, encoder: &Encoder) -> hoodoo_pages::Result<Vec<EncodedChunk>> {
        let (pieces, leaves, workspace) = (self.pieces(rows), self.leaves, self.workspace);
        // The tournament runs on one thread, so it decides the next row group beside this one's columns.
        let (decided, chunks) = rayon::join(
            || self.tournament.play_until((2 * rows + rows / 8).min(self.rows_left), &mut self.sources),
            || pieces.map_columns(leaves, workspace, |column, order| encoder.encode(column, &order.into())),
        );
        decided.and(chunks)
    }

    fn advance(&mut self, rows: usize) {
        let counts = self.counts(rows);
        self.runs.iter_mut().zip(counts).for_each(|(run, count)| run.advance(count));
        self.sources.drain(..rows);
        self.rows_left -= rows;
    }
}
