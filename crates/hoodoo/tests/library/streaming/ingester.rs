//! A follower that is an ingester, killed at any of its writes to the copy that it keeps.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use fastrand::Rng;
use hoodoo::ingest::{self, Request, Source};
use hoodoo::{Options, Table};
use hoodoo_testkit::{Fault, TestTable};

use super::chaos::{Follower, History};
use crate::runs::options;
use crate::writes::{every_kind, vacancy};

/// About as many writes as two commits make.
const LONGEST_LIFE: usize = 40;

pub(super) struct Ingester {
    copy: TestTable,
    options: Options,
    /// The changes in the commits that landed. Upserts alone would hide one that is applied twice.
    changes: Arc<AtomicU64>,
}

impl Ingester {
    pub fn new(table: &Table, rng: &mut Rng) -> Self {
        let settings = [
            ("metadata.enabled", "false"),
            ("hoodoo.ingest.batch.records", ["1", "4", "100"][rng.usize(..3)]),
            ("compaction.delta_commits", "2"),
            ("clean.retain_commits", "1"),
            ("archive.min_commits", "2"),
            ("archive.max_commits", "3"),
        ];
        let options = options(&[&every_kind().nth(rng.usize(..6)).unwrap()[..], &settings].concat());
        let ingester = Self { copy: vacancy(), options, changes: Arc::default() };
        let source = Source::Table(table.clone());
        ingest::ingest(ingester.copy.location(), source, &ingester.options, &ingester.request()).unwrap();
        ingester
    }

    fn request(&self) -> Request {
        let changes = Arc::clone(&self.changes);
        Request {
            consumer: Some("copy".to_owned()),
            until_idle: true,
            on_commit: Some(Arc::new(move |write| _ = changes.fetch_add(write.rows, Ordering::SeqCst))),
            ..Request::default()
        }
    }

    fn live(&self, table: &Table, writes: usize) {
        let has_died = Arc::new(AtomicBool::new(false));
        let dies = Arc::clone(&has_died);
        let copy = self.copy.open_faulty(move |write, _| {
            dies.fetch_or(write == writes, Ordering::SeqCst);
            if write == writes { Fault::Kill } else { Fault::None }
        });
        let result = ingest::ingest_into(&copy, Source::Table(table.clone()), &self.options, &self.request());
        assert!(has_died.load(Ordering::SeqCst) || result.is_ok(), "{result:?}");
    }
}

impl Follower for Ingester {
    fn run(&mut self, table: &Table, rng: &mut Rng) {
        self.live(table, rng.usize(..LONGEST_LIFE));
    }

    fn finish(&mut self, table: &Table, history: &History) {
        self.live(table, usize::MAX);
        assert_eq!(self.copy.rows(), history.rows);
        assert_eq!(self.changes.load(Ordering::SeqCst), history.changes.len() as u64);
    }
}
