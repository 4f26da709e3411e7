//! Spares work on rows that are in order already: those that overlap nothing are spliced, and the others are
//! merged where they lie.
//!
//! Order and overlap are found from the keys themselves, so no footer can make the result wrong.

use hoodoo_pages::{Column, EncodedChunk, Encoder, Picks};

use super::runs::{self, Run};
use super::{Sorter, merge};
use crate::datafile::{Ahead, Footprint, Queue, RowGroups, Segment, Spliced};
use crate::error::Result;
use crate::lanes::in_lanes;

/// So many of the first rows tell whether it is worth looking at the rest.
const PROBED_ROWS: std::ops::Range<usize> = 16..1024;

/// Keys are made for this many rows at a time.
const BLOCK_ROWS: usize = 128 << 10;

/// Fewer rows than this are spliced or merged only if they are a good part of all. Splicing them would leave
/// small row groups, and a merge of many short runs is slower than a sort.
const MANY_ROWS: usize = 256 << 10;

/// A segment, and what its keys show.
struct Piece {
    segment: Segment,
    /// Its place in the input, which orders equal keys.
    position: usize,
    least: Vec<u8>,
    greatest: Vec<u8>,
    is_sorted: bool,
}

impl Piece {
    fn start(&self) -> (&[u8], usize) {
        (&self.least, self.position)
    }

    fn end(&self) -> (&[u8], usize) {
        (&self.greatest, self.position)
    }
}

fn rows_of(pieces: &[Piece]) -> usize {
    pieces.iter().map(|piece| piece.segment.rows()).sum()
}

/// Pieces whose rows follow each other in the output.
struct Part {
    pieces: Vec<Piece>,
    is_spliced: bool,
}

/// Takes all of `input`, or leaves it be if it does not start in order.
pub(super) fn sort<'a>(sorter: &'a Sorter<'a>, input: &mut Queue<'_>) -> Result<Option<Parts<'a>>> {
    let probed = input.look_ahead(PROBED_ROWS.end, |_| true)?.rows;
    let probe = input.front(probed).into_iter().next().filter(|first| first.rows() >= PROBED_ROWS.start);
    let Some(probe) = probe.filter(|_| sorter.keys.is_linear()) else { return Ok(None) };
    if !survey(sorter, &probe, 0)?.is_sorted {
        return Ok(None);
    }
    let all =
        input.look_ahead(usize::MAX, |footprint| footprint.span_bytes() <= sorter.workspace.bytes / 8)?;
    if !all.is_rest {
        return Ok(None);
    }
    let segments: Vec<_> = input.front(all.rows).into_iter().enumerate().collect();
    let pieces = in_lanes(&segments, sorter.workspace.lanes, |(position, segment)| {
        survey(sorter, segment, *position)
    })?;
    input.advance(all.rows);
    Ok(Some(Parts { sorter, current: None, rest: parts(pieces).into_iter() }))
}

/// Calls `visit` with the keys of `segment`, a block at a time.
fn each_block(
    sorter: &Sorter<'_>,
    segment: &Segment,
    mut visit: impl FnMut(&Column<'_>) -> Result<()>,
) -> Result<()> {
    let Sorter { leaves, keys, workspace } = sorter;
    let memory = workspace.bytes / 4 / workspace.lanes as u64;
    let fits = |footprint: &Footprint| keys.decoded_bytes(&footprint.columns) <= memory;
    let mut rest = Queue::of(leaves, vec![segment.clone()]);
    while let rows @ 1.. = rest.look_ahead(BLOCK_ROWS, fits)?.rows {
        let block = keys.make(&keys.decode(&rest.front(rows), 1)?, None, memory)?;
        visit(&block)?;
        rest.advance(block.rows());
    }
    Ok(())
}

fn survey(sorter: &Sorter<'_>, segment: &Segment, position: usize) -> Result<Piece> {
    let (mut least, mut greatest, mut is_sorted) = (None::<Vec<u8>>, Vec::new(), true);
    each_block(sorter, segment, |block| {
        let keys = || (0..block.rows()).map(|row| block.value(row).unwrap_or_default());
        is_sorted = is_sorted && std::iter::once(&greatest[..]).chain(keys()).is_sorted();
        let ends =
            if is_sorted { keys().next().zip(keys().next_back()) } else { keys().min().zip(keys().max()) };
        let (low, high) = ends.unwrap_or_default();
        least = Some(least.as_deref().map_or(low, |least| least.min(low)).to_vec());
        greatest = high.max(&greatest).to_vec();
        Ok(())
    })?;
    Ok(Piece { segment: segment.clone(), position, least: least.unwrap_or_default(), greatest, is_sorted })
}

/// Cuts the rows, in key order, into long stretches of sorted pieces that overlap nothing, and what lies between.
fn parts(mut pieces: Vec<Piece>) -> Vec<Part> {
    pieces.sort_by(|a, b| a.start().cmp(&b.start()));
    let (mut is_alone, mut reach) = (Vec::new(), None);
    for (index, piece) in pieces.iter().enumerate() {
        let next = pieces.get(index + 1);
        let is_clear = reach < Some(piece.start()) && next.is_none_or(|next| piece.end() < next.start());
        is_alone.push(piece.is_sorted && is_clear);
        reach = reach.max(Some(piece.end()));
    }
    let enough = MANY_ROWS.min(rows_of(&pieces) / 4);
    let (mut parts, mut pieces) = (Vec::<Part>::new(), pieces.into_iter());
    for stretch in is_alone.chunk_by(|a, b| a == b) {
        let mut taken: Vec<_> = pieces.by_ref().take(stretch.len()).collect();
        let is_spliced = stretch[0] && rows_of(&taken) >= enough;
        match parts.last_mut().filter(|last| !last.is_spliced && !is_spliced) {
            Some(last) => last.pieces.append(&mut taken),
            None => parts.push(Part { pieces: taken, is_spliced }),
        }
    }
    parts
}

fn open<'a>(
    sorter: &'a Sorter<'a>,
    Part { mut pieces, is_spliced }: Part,
) -> Result<Box<dyn RowGroups + 'a>> {
    let queue = |pieces: &[Piece]| {
        Queue::of(sorter.leaves, pieces.iter().map(|piece| piece.segment.clone()).collect())
    };
    if is_spliced {
        return Ok(Box::new(Spliced { input: queue(&pieces), workspace: sorter.workspace }));
    }
    pieces.sort_by_key(|piece| piece.position);
    let enough = MANY_ROWS.min(rows_of(&pieces) / 16);
    let is_run = |chain: &[Piece]| chain[0].is_sorted && rows_of(chain) >= enough;
    let chains: Vec<_> = pieces.chunk_by(|a, b| a.is_sorted && b.is_sorted && a.end() < b.start()).collect();
    let in_runs: usize = chains.iter().filter(|chain| is_run(chain)).map(|chain| rows_of(chain)).sum();
    if in_runs < rows_of(&pieces) / 2 || in_runs == 0 {
        return sorter.sort_anew(queue(&pieces), || Ok(None));
    }
    let (mut runs, mut next) = (Vec::new(), 0);
    for alike in chains.chunk_by(|a, b| !is_run(a) && !is_run(b)) {
        let taken = &pieces[next..][..alike.iter().map(|chain| chain.len()).sum()];
        next += taken.len();
        match is_run(alike[0]) {
            true => runs.push(with_keys(sorter, taken)?),
            false => runs.extend(runs::spill(sorter, queue(taken), None)?),
        }
    }
    Ok(Box::new(merge::merge(sorter, runs)?))
}

/// Makes a run of sorted pieces. Only their keys go to scratch space.
fn with_keys(sorter: &Sorter<'_>, pieces: &[Piece]) -> Result<Run> {
    let keyed = in_lanes(pieces, sorter.workspace.lanes, |Piece { segment, .. }| {
        let mut keys = Vec::new();
        each_block(sorter, segment, |block| {
            let all = Picks::Range(0..block.rows());
            sorter.workspace.set_aside(block, &all, &Encoder::for_scratch()).map(|spans| keys.extend(spans))
        })?;
        Result::Ok(Segment::align(segment.spans.iter().map(|span| vec![span.clone()]).chain([keys])))
    });
    keyed.map(|segments: Vec<Run>| segments.concat())
}

/// The parts one after another. Each is opened when its turn comes, and so has all the memory.
pub(super) struct Parts<'a> {
    sorter: &'a Sorter<'a>,
    current: Option<Box<dyn RowGroups + 'a>>,
    rest: std::vec::IntoIter<Part>,
}

impl RowGroups for Parts<'_> {
    fn look_ahead(&mut self, most: usize) -> Result<Ahead> {
        loop {
            let ahead = self.current.as_mut().map(|current| current.look_ahead(most)).transpose()?;
            if let Some(ahead) = ahead.filter(|ahead| ahead.rows > 0) {
                return Ok(Ahead { is_rest: ahead.is_rest && self.rest.len() == 0, ..ahead });
            }
            self.current = None;
            let Some(part) = self.rest.next() else { return Ok(Ahead::among(0, most)) };
            self.current = Some(open(self.sorter, part)?);
        }
    }

    fn best_cut(&self, rows: usize) -> usize {
        self.current.as_ref().map_or(rows, |current| current.best_cut(rows))
    }

    fn encode(&mut self, rows: usize, encoder: &Encoder) -> hoodoo_pages::Result<Vec<EncodedChunk>> {
        self.current.as_mut().map_or(Ok(Vec::new()), |current| current.encode(rows, encoder))
    }

    fn advance(&mut self, rows: usize) {
        self.current.iter_mut().for_each(|current| current.advance(rows));
    }
}
