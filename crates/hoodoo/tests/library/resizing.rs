//! Splitting, merging and sorting the buckets of a consistent hashing index.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use hoodoo::cluster::Mode;
use hoodoo_testkit::{TestTable, json};
use serde_json::Value;

use crate::engines::{Speculating, on_engine};
use crate::runs::{NO_WAIT, SORT, at, interrupted_by, mode, pending, run, run_all, schedule};
use crate::writes::*;

const TINY_FILES: (&str, &str) = ("hoodie.parquet.max.file.size", "100");
const SPLIT: &[(&str, &str)] = &[TINY_FILES, ("hoodie.bucket.index.max.num.buckets", "4")];

/// A table of two buckets, and the `ts` that each of its keys should have.
struct Ringed {
    table: Arc<TestTable>,
    model: BTreeMap<u32, u32>,
}

fn rows(ids: Range<u32>, ts: u32) -> Value {
    ids.map(|id| json!([id, "a", ts, "x"])).collect()
}

impl Ringed {
    fn new(version: &str) -> Self {
        let settings = [
            MOR,
            ("hoodie.write.table.version", version),
            ("index.type", "BUCKET"),
            ("hoodie.index.bucket.engine", "CONSISTENT_HASHING"),
            ("hoodie.bucket.index.num.buckets", "2"),
        ];
        Self {
            table: Arc::new(created(rows(0..40, 1), &settings)),
            model: (0..40).map(|id| (id, 1)).collect(),
        }
    }

    fn upsert(&mut self, ids: Range<u32>, ts: u32) {
        put(&self.table, rows(ids.clone(), ts), &[]);
        self.model.extend(ids.map(|id| (id, ts)));
    }

    fn delete(&mut self, ids: Range<u32>) {
        put(&self.table, rows(ids.clone(), 99), &[operation("delete")]);
        self.model.retain(|id, _| !ids.contains(id));
    }

    #[track_caller]
    fn assert_holds(&self, buckets: usize) {
        let mut expected = Vec::from_iter(self.model.iter().map(|(id, ts)| format!("{id}|a|{ts}|x")));
        expected.sort();
        assert_eq!((self.table.rows(), self.table.slices().len()), (expected, buckets));
    }

    /// A key that lies in the wrong bucket would double now.
    #[track_caller]
    fn assert_keys_are_found(&mut self, buckets: usize) {
        self.assert_holds(buckets);
        self.upsert(0..60, 100);
        self.assert_holds(buckets);
        assert_sound(&self.table);
    }
}

#[test]
fn changes_made_while_a_split_is_pending_reach_the_new_buckets() {
    for version in ["6", "8", "9"] {
        let mut ringed = Ringed::new(version);
        schedule(&ringed.table, SPLIT);
        ringed.upsert(30..50, 2);
        ringed.delete(5..10);
        ringed.delete(45..47);
        ringed.assert_holds(2);
        run(&ringed.table.open(), &[], &mode(Mode::Execute)).unwrap();
        ringed.assert_keys_are_found(4);
    }
}

#[test]
fn a_write_during_the_split_itself_survives_it() {
    let mut ringed = Ringed::new("9");
    let table = Arc::clone(&ringed.table);
    let request =
        interrupted_by(Mode::ScheduleAndExecute, move || drop(put(&table, rows(0..9, 2), &[NO_WAIT])));
    run(&ringed.table.open(), SPLIT, &request).unwrap();
    ringed.model.extend((0..9).map(|id| (id, 2)));
    ringed.assert_keys_are_found(4);
}

#[test]
fn a_cancelled_split_keeps_the_changes_and_shows_none_of_its_buckets() {
    for version in ["6", "9"] {
        let mut ringed = Ringed::new(version);
        let time = schedule(&ringed.table, SPLIT);
        ringed.upsert(30..50, 2);
        run(&ringed.table.open(), &[], &at(Mode::Cancel, &time)).unwrap();
        ringed.assert_keys_are_found(2);
    }
}

#[test]
fn a_write_that_a_split_was_planned_under_is_repeated() {
    let mut ringed = Ringed::new("9");
    let table = Arc::clone(&ringed.table);
    let plan = move || drop(schedule(&table, &[SPLIT, &[NO_WAIT]].concat()));
    assert_eq!(put_beside(ringed.table.open(), rows(0..9, 2), &[], plan).unwrap().retries, 1);
    ringed.model.extend((0..9).map(|id| (id, 2)));
    run(&ringed.table.open(), &[], &mode(Mode::Execute)).unwrap();
    ringed.assert_keys_are_found(4);
}

#[test]
fn buckets_are_merged_or_sorted_only_on_request() {
    let mut ringed = Ringed::new("9");
    let (fewer, sorted) = (("hoodie.bucket.index.min.num.buckets", "1"), (SORT, "id"));
    assert_eq!(run_all(&ringed.table, &[fewer, sorted]).clusterings, []);

    assert_eq!(
        run_all(&ringed.table, &[sorted, ("hoodoo.bucket.index.sort.enabled", "true")]).after.files,
        2
    );
    ringed.assert_holds(2);
    schedule(&ringed.table, &[fewer, ("hoodoo.bucket.index.merge.enabled", "true")]);
    ringed.upsert(30..50, 2);
    run(&ringed.table.open(), &[], &mode(Mode::Execute)).unwrap();
    ringed.assert_keys_are_found(1);
}

#[test]
fn the_pipeline_splits_buckets_after_an_upsert() {
    let mut ringed = Ringed::new("9");
    let services = [
        ("clustering.schedule.enabled", "true"),
        ("clustering.async.enabled", "true"),
        ("clustering.delta_commits", "1"),
    ];
    put(&ringed.table, rows(0..40, 1), &[SPLIT, &services].concat());
    assert_eq!(pending(&ringed.table), [""; 0]);
    ringed.assert_keys_are_found(4);
}

#[test]
fn an_engine_splits_buckets_too() {
    let mut ringed = Ringed::new("9");
    run(&ringed.table.open(), SPLIT, &on_engine(Speculating::on(&ringed.table))).unwrap();
    ringed.upsert(0..40, 2);
    ringed.assert_holds(4);
}
