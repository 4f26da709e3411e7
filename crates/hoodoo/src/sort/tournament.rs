//! A tournament tree over the keys of sorted runs.

use hoodoo_pages::{Column, Leaf, Result, Span};

use super::keys::window;

/// The head of a run that has ended. A real key with the same head is told apart by comparing it whole.
const ENDED: u128 = u128::MAX;

pub(super) struct Tournament<'a> {
    cursors: Vec<Cursor<'a>>,
    /// The first 16 bytes of each run's next key, which decide most matches.
    heads: Vec<u128>,
    /// The winner at 0, and the loser of each match above the runs, which are the leaves `runs..2 * runs`.
    tree: Vec<usize>,
}

impl<'a> Tournament<'a> {
    /// Each run is the spans of its keys.
    pub fn new(leaf: &'a Leaf, runs: impl Iterator<Item = Vec<Span>>) -> Result<Self> {
        let cursors = runs.map(|spans| Cursor::new(leaf, spans)).collect::<Result<Vec<_>>>()?;
        let runs = cursors.len();
        let mut tournament =
            Self { heads: cursors.iter().map(Cursor::head).collect(), cursors, tree: vec![0; runs] };
        let mut winners: Vec<usize> = (0..runs).chain(0..runs).collect();
        for node in (1..runs).rev() {
            let (a, b) = (winners[2 * node], winners[2 * node + 1]);
            (winners[node], tournament.tree[node]) = if tournament.beats(a, b) { (a, b) } else { (b, a) };
        }
        if runs > 1 {
            tournament.tree[0] = winners[1];
        }
        Ok(tournament)
    }

    /// Appends the run of each next key until `sources` has `count`. That many keys must be left.
    pub fn play_until(&mut self, count: usize, sources: &mut Vec<u16>) -> Result<()> {
        while sources.len() < count {
            let mut winner = self.tree[0];
            sources.push(winner as u16);
            self.cursors[winner].advance()?;
            self.heads[winner] = self.cursors[winner].head();
            let mut node = (self.tree.len() + winner) / 2;
            while node > 0 {
                let (held, upset) = (self.tree[node], self.beats(self.tree[node], winner));
                // Either side is as likely to win, so a branch would be mispredicted half the time.
                (self.tree[node], winner) =
                    std::hint::select_unpredictable(upset, (winner, held), (held, winner));
                node /= 2;
            }
            self.tree[0] = winner;
        }
        Ok(())
    }

    /// Of equal keys the earlier run's comes first, and a run that has ended comes last.
    #[inline]
    fn beats(&self, a: usize, b: usize) -> bool {
        if self.heads[a] != self.heads[b] {
            return self.heads[a] < self.heads[b];
        }
        let standing = |run: usize| {
            let key = self.cursors[run].key();
            (key.is_none(), key, run)
        };
        standing(a) < standing(b)
    }
}

/// Walks one run's keys, with a page of them decoded.
struct Cursor<'a> {
    /// The last is next.
    unread: Vec<Span>,
    keys: Column<'a>,
    row: usize,
}

impl<'a> Cursor<'a> {
    fn new(leaf: &'a Leaf, mut spans: Vec<Span>) -> Result<Self> {
        spans.reverse();
        let mut cursor = Self { unread: spans, keys: Column::without_dictionary(leaf), row: 0 };
        cursor.load()?;
        Ok(cursor)
    }

    #[inline]
    fn key(&self) -> Option<&[u8]> {
        (self.row < self.keys.rows()).then(|| self.keys.value(self.row)).flatten()
    }

    #[inline]
    fn head(&self) -> u128 {
        self.key().map_or(ENDED, |key| window(key, 0))
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        self.row += 1;
        if self.row == self.keys.rows() { self.load() } else { Ok(()) }
    }

    fn load(&mut self) -> Result<()> {
        let Some(span) = self.unread.pop() else { return Ok(()) };
        let rows = span.rows_in_first_page();
        if rows < span.rows() {
            self.unread.push(span.slice(rows..span.rows()));
        }
        (self.keys, self.row) = (Column::without_dictionary(self.keys.leaf()), 0);
        self.keys.append(&[span.slice(0..rows)])
    }
}
