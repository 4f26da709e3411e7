//! The merge in memory: log records fold to one version of each record, and base rows stream past those.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::compute::interleave;
use arrow::datatypes::SchemaRef;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::Tally;
use super::budget::batch_len;
use super::merge::{Job, Output, Stream};
use super::rules::{Kind, Stamp};
use super::versions::{Labels, OWN_COLUMNS, STAMP_COLUMNS, Versions, gap_masks};
use crate::error::{Error, Result};
use crate::schema::RECORD_KEY;

/// A winner and its slot in the index, with room for both to double.
const WINNER_BYTES: usize = 2 * (size_of::<Pick>() + size_of::<usize>() + 2);

/// A row of one of the batches held.
#[derive(Clone, Copy, PartialEq, Eq)]
struct At {
    batch: u32,
    row: u32,
}

/// A version of a record, perhaps pieced together from several rows.
#[derive(Clone)]
struct Pick {
    at: At,
    position: u64,
    /// The row of each column's value, if not all are `at`.
    cells: Option<Box<[At]>>,
}

impl Pick {
    fn cell(&self, column: usize) -> At {
        self.cells.as_ref().map_or(self.at, |cells| cells[column])
    }
}

/// Batches, whose rows are combined by reference and copied only on their way out.
struct Held {
    schema: SchemaRef,
    batches: Vec<Versions>,
}

impl Held {
    fn columns(&self) -> usize {
        self.schema.fields().len() - OWN_COLUMNS
    }

    /// Keeps `versions`, and returns a pick of each of its rows.
    fn push(&mut self, versions: Versions) -> impl Iterator<Item = Pick> + use<> {
        let (batch, positions) = (self.batches.len() as u32, versions.labels.positions.values().clone());
        self.batches.push(versions);
        let pick =
            move |row| Pick { at: At { batch, row: row as u32 }, position: positions[row], cells: None };
        (0..self.batches[batch as usize].len()).map(pick)
    }

    fn batch(&self, at: At) -> &Versions {
        &self.batches[at.batch as usize]
    }

    fn identity(&self, pick: &Pick) -> &[u8] {
        self.batch(pick.at).identity(pick.at.row as usize)
    }

    fn stamp(&self, pick: &Pick) -> Stamp<'_> {
        self.batch(pick.at).stamp(pick.at.row as usize)
    }

    fn is_gap(&self, pick: &Pick, column: usize) -> bool {
        let cell = pick.cell(column);
        self.batch(cell).is_gap(cell.row as usize, column)
    }

    /// At most what the pick's values weigh.
    fn weight(&self, pick: &Pick) -> usize {
        let weight = |at: &At| self.batch(*at).weights[at.row as usize];
        let Some(cells) = &pick.cells else { return weight(&pick.at) };
        let mut rows = cells.to_vec();
        rows.sort_unstable_by_key(|at| (at.batch, at.row));
        rows.dedup();
        rows.iter().map(weight).sum()
    }

    /// `winner`, with its gaps filled from `loser`.
    fn combine(&self, winner: &Pick, loser: &Pick) -> Pick {
        let has_gaps = self.batch(winner.at).has_gaps(winner.at.row as usize);
        if !has_gaps || [winner, loser].iter().any(|pick| self.stamp(pick).kind != Kind::Upsert) {
            return winner.clone();
        }
        let cell =
            |column| if self.is_gap(winner, column) { loser.cell(column) } else { winner.cell(column) };
        Pick { cells: Some((0..self.columns()).map(cell).collect()), ..*winner }
    }

    /// What `output` makes of `winner`, which came of `base` and `logged`. Nothing if the base row stays as it is.
    fn edit(&self, output: Output, winner: Pick, base: &Pick, logged: &Pick) -> Option<Pick> {
        let is_filled = |column| winner.cell(column) != base.at && !self.is_gap(&winner, column);
        if winner.at == base.at && !(winner.cells.is_some() && (0..self.columns()).any(is_filled)) {
            return None;
        }
        let cell = |column| match output {
            Output::Deletes if self.stamp(base).ordering > self.stamp(logged).ordering => base.at,
            // A row that a change has filled in bears its commit time, or incremental readers would miss it.
            Output::ChangeEdits if column < RECORD_KEY => logged.cell(column),
            _ => winner.cell(column),
        };
        let is_pieced = winner.cells.is_some() || output == Output::Deletes;
        Some(Pick { cells: is_pieced.then(|| (0..self.columns()).map(cell).collect()), ..winner })
    }

    /// Takes as many picks off the front of `queue` as make a batch.
    fn next_batch(&self, queue: &mut VecDeque<Pick>, bytes: usize) -> Vec<Pick> {
        let rows = batch_len(queue.iter().map(|pick| self.weight(pick)), bytes);
        queue.drain(..rows).collect()
    }

    fn gather(&self, column: usize, rows: &[(usize, usize)]) -> Result<ArrayRef> {
        // A base batch, which comes last, may have no values. Then no pick refers to it.
        let sources: Vec<&dyn Array> =
            self.batches.iter().map_while(|it| Some(it.batch.columns().get(column)?.as_ref())).collect();
        Ok(interleave(&sources, rows)?)
    }

    fn values(&self, picks: &[Pick]) -> Result<Vec<ArrayRef>> {
        let (whole, is_pieced) =
            (places(picks, |pick| pick.at), picks.iter().any(|pick| pick.cells.is_some()));
        let values = (0..self.columns()).map(|column| match is_pieced {
            true => self.gather(OWN_COLUMNS + column, &places(picks, |pick| pick.cell(column))),
            false => self.gather(OWN_COLUMNS + column, &whole),
        });
        values.collect()
    }

    /// Copies `picks` into versions of their own.
    fn versions(&self, picks: &[Pick]) -> Result<Versions> {
        let rows = places(picks, |pick| pick.at);
        let labels = Labels {
            identities: self.gather(0, &rows)?.as_binary().clone(),
            orderings: self.gather(1, &rows)?.as_binary().clone(),
            kinds: self.gather(2, &rows)?.as_primitive().clone(),
            gaps: match picks.iter().any(|pick| pick.cells.is_some()) {
                true => {
                    gap_masks(picks.len(), self.columns(), |row, column| self.is_gap(&picks[row], column))
                }
                false => self.gather(3, &rows)?.as_binary().clone(),
            },
            positions: positions(picks),
        };
        Versions::new(&self.schema, labels, self.values(picks)?)
    }
}

fn places(picks: &[Pick], at: impl Fn(&Pick) -> At) -> Vec<(usize, usize)> {
    picks.iter().map(at).map(|at| (at.batch as usize, at.row as usize)).collect()
}

fn positions(picks: &[Pick]) -> UInt64Array {
    UInt64Array::from_iter_values(picks.iter().map(|pick| pick.position))
}

/// The version of each record that survives the log records seen so far.
pub(super) struct Fold {
    job: Arc<Job>,
    held: Held,
    winners: Vec<Pick>,
    /// Positions in `winners`, by identity.
    index: HashTable<usize>,
    hasher: RandomState,
    batch_bytes: usize,
    pieced_winners: usize,
}

impl Fold {
    pub(super) fn new(job: &Arc<Job>) -> Self {
        Self {
            job: Arc::clone(job),
            held: Held { schema: Arc::clone(&job.schema), batches: Vec::new() },
            winners: Vec::new(),
            index: HashTable::new(),
            hasher: RandomState::default(),
            batch_bytes: 0,
            pieced_winners: 0,
        }
    }

    /// Folds in log records that come after all earlier ones.
    pub(super) fn push(&mut self, versions: Versions) {
        self.batch_bytes += versions.bytes();
        let Self { job, held, winners, index, hasher, pieced_winners, .. } = self;
        for new in held.push(versions) {
            let identity = held.identity(&new);
            let hash = hasher.hash_one(identity);
            let Some(&slot) = index.find(hash, |&slot| held.identity(&winners[slot]) == identity) else {
                winners.push(new);
                index.insert_unique(hash, winners.len() - 1, |&slot| {
                    hasher.hash_one(held.identity(&winners[slot]))
                });
                continue;
            };
            let old = &winners[slot];
            let winner = match job.merging.rules.beats_logged(held.stamp(old), held.stamp(&new)) {
                true => held.combine(&new, old),
                false => held.combine(old, &new),
            };
            *pieced_winners += usize::from(winner.cells.is_some() && old.cells.is_none());
            winners[slot] = winner;
        }
    }

    pub(super) fn records(&self) -> usize {
        self.winners.len()
    }

    /// The memory held.
    pub(super) fn bytes(&self) -> usize {
        let cell_bytes = self.held.columns() * size_of::<At>();
        self.batch_bytes + self.winners.len() * WINNER_BYTES + self.pieced_winners * cell_bytes
    }

    /// The memory that the survivors alone would take.
    pub(super) fn live_bytes(&self) -> usize {
        self.winners.iter().map(|pick| self.held.weight(pick) + WINNER_BYTES).sum()
    }

    /// Copies the survivors out. Folding them again gives the same state.
    pub(super) fn drain(self, mut take: impl FnMut(Versions) -> Result<()>) -> Result<()> {
        let Self { job, held, winners, index, .. } = self;
        drop(index);
        let mut queue = VecDeque::from(winners);
        while !queue.is_empty() {
            take(held.versions(&held.next_batch(&mut queue, job.budget.batch_bytes()))?)?;
        }
        Ok(())
    }

    /// The job's output, by ascending position.
    pub(super) fn merge(self, base: Stream<Versions>) -> Stream<RecordBatch> {
        let log_batches = self.held.batches.len();
        let is_matched = vec![false; self.winners.len()];
        let mut merge =
            Merge { fold: self, base: Some(base), log_batches, is_matched, queue: VecDeque::new() };
        Box::new(std::iter::from_fn(move || merge.next_batch().transpose()))
    }
}

struct Merge {
    fold: Fold,
    /// `None` once it has ended.
    base: Option<Stream<Versions>>,
    /// The current base batch is held after this many.
    log_batches: usize,
    is_matched: Vec<bool>,
    queue: VecDeque<Pick>,
}

impl Merge {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while self.queue.is_empty() {
            let Some(base) = &mut self.base else { return Ok(None) };
            self.fold.held.batches.truncate(self.log_batches);
            match base.next().transpose()? {
                Some(versions) => {
                    let untouched = versions.batch.columns()[STAMP_COLUMNS..].to_vec();
                    if !self.queue_base_rows(versions) && self.fold.job.output == Output::Rows {
                        self.queue.clear();
                        return Ok(Some(RecordBatch::try_new(
                            self.fold.job.merged_schema.clone(),
                            untouched,
                        )?));
                    }
                }
                None => self.queue_log_rows()?,
            }
        }
        let Fold { job, held, .. } = &self.fold;
        let picks = held.next_batch(&mut self.queue, job.budget.batch_bytes());
        if job.output != Output::Rows {
            return Ok(Some(held.versions(&picks)?.batch));
        }
        let columns = [Arc::new(positions(&picks)) as ArrayRef].into_iter().chain(held.values(&picks)?);
        Ok(Some(RecordBatch::try_new(Arc::clone(&job.merged_schema), columns.collect())?))
    }

    /// Says whether the logs touch any of the rows.
    fn queue_base_rows(&mut self, versions: Versions) -> bool {
        let Fold { job, held, winners, index, hasher, .. } = &mut self.fold;
        // Of rows with one key, Java's readers merge the first, and its writers all.
        let merges_duplicates = matches!(job.output, Output::ChangeEdits | Output::Deletes);
        let mut is_touched = false;
        for base in held.push(versions) {
            let identity = held.identity(&base);
            let slot =
                index.find(hasher.hash_one(identity), |&slot| held.identity(&winners[slot]) == identity);
            let Some(&slot) = slot.filter(|&&slot| merges_duplicates || !self.is_matched[slot]) else {
                self.queue.extend((job.output == Output::Rows).then_some(base));
                continue;
            };
            (self.is_matched[slot], is_touched) = (true, true);
            let logged = &winners[slot];
            let winner = match job.merging.rules.beats_base(held.stamp(&base), held.stamp(logged)) {
                true => held.combine(logged, &base),
                false => held.combine(&base, logged),
            };
            let winner = Pick { position: base.position, ..winner };
            match (job.output, held.stamp(&winner).kind) {
                (Output::Rows, Kind::Upsert) => self.queue.push_back(winner),
                (Output::Rows, _) => Tally::add(&job.tally.deleted, 1),
                (output, _) => self.queue.extend(held.edit(output, winner, &base, logged)),
            }
        }
        is_touched
    }

    fn queue_log_rows(&mut self) -> Result<()> {
        let Fold { job, held, winners, .. } = &mut self.fold;
        self.base = None;
        if job.matches_by_row_number && self.is_matched.contains(&false) {
            return Err(Error::failed(
                "its logs refer to rows by number that its base file does not have there",
            ));
        }
        let (mut added, mut is_matched) = (std::mem::take(winners), self.is_matched.iter());
        let is_wanted = |pick: &Pick| job.output != Output::Rows || held.stamp(pick).kind == Kind::Upsert;
        added.retain(|pick| is_matched.next() == Some(&false) && is_wanted(pick));
        added.sort_unstable_by_key(|pick| pick.position);
        Tally::add(&job.tally.added, added.len());
        self.queue = added.into();
        Ok(())
    }
}
