//! Followers that are killed at random, while two writers and every table service work on the table.
//!
//! A seed fixes what each of them does, but not how their threads interleave. `HOODOO_STREAM_SEEDS=0..1000` runs
//! other seeds than the first few.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use hoodoo::cluster::{self, Mode};
use hoodoo::read::Query;
use hoodoo::stream::{Checkpoint, Event, Request, Stream};
use hoodoo::{ErrorKind, Result, Table};
use hoodoo_testkit::{TestTable, json, row_texts};
use serde_json::Value;

use super::ingester::Ingester;
use super::*;
use crate::runs::{NO_WAIT, mode};
use crate::writes::*;

const WRITES_EACH: u32 = 4;
const KEYS_EACH: u32 = 8;

/// Something that follows the table, and that keeps nothing in memory from one run to the next.
pub(super) trait Follower: Send {
    /// Works for a while, and dies at a random point.
    fn run(&mut self, table: &Table, rng: &mut Rng);
    /// Catches up with the table, now at rest, and checks what it has made of it.
    fn finish(&mut self, table: &Table, history: &History);
}

/// Each is made while the table has only its first rows, and must start with them.
fn followers(table: &Table, rng: &mut Rng) -> Vec<Box<dyn Follower>> {
    vec![Box::new(Consumer::new(table, rng.u8(..4) > 0)), Box::new(Ingester::new(table, rng))]
}

/// What the writers did, in rows of [`COLUMNS`].
pub(super) struct History {
    /// Each followed by `|insert`, `|update` or `|delete`, and sorted. The first rows are inserts.
    pub changes: Vec<String>,
    /// The table in the end, sorted.
    pub rows: Vec<String>,
}

/// A stream into a sink that, like a file, is cut back to the length saved with the position.
struct Consumer {
    request: Request,
    sink: Vec<String>,
    saved_length: usize,
}

impl Consumer {
    fn new(table: &Table, changes: bool) -> Self {
        let request = Request { changes, ..Request::default() };
        let consumer = Self { request, sink: Vec::new(), saved_length: 0 };
        let (stream, mut checkpoint) = consumer.open(table, &consumer.request);
        checkpoint.save(&stream.position()).unwrap();
        consumer
    }

    fn open(&self, table: &Table, request: &Request) -> (Stream, Checkpoint) {
        let checkpoint = Checkpoint::consumer(table, "chaos", &options(&[])).unwrap();
        (Stream::open(table, request, checkpoint.load().unwrap(), &options(&[])).unwrap(), checkpoint)
    }
}

impl Follower for Consumer {
    fn run(&mut self, table: &Table, rng: &mut Rng) {
        // A limit ends a batch at any row.
        let query = Query { limit: rng.bool().then(|| rng.u64(1..6)), ..Query::default() };
        let (mut stream, mut checkpoint) = self.open(table, &Request { query, ..self.request.clone() });
        for _ in 0..rng.usize(1..8) {
            if let Event::Rows(batch) = stream.poll(Duration::from_millis(30)).unwrap() {
                self.sink.extend(row_texts(&batch));
            }
            if rng.bool() {
                checkpoint.save(&stream.position()).unwrap();
                self.saved_length = self.sink.len();
            }
        }
        self.sink.truncate(self.saved_length);
    }

    fn finish(&mut self, table: &Table, history: &History) {
        let (mut stream, _) = self.open(table, &Request { until_idle: true, ..self.request.clone() });
        self.sink.extend(drain(&mut stream).unwrap());
        if !self.request.changes {
            let written = history.changes.iter().filter(|change| !change.ends_with("|delete"));
            let written = written.map(|change| change.rsplit_once('|').unwrap().0.to_owned());
            return assert_eq!(sorted(self.sink.clone()), sorted(written.collect()));
        }
        assert_eq!(sorted(self.sink.clone()), history.changes);
        let mut copy = BTreeMap::new();
        for (row, change) in self.sink.iter().map(|change| change.rsplit_once('|').unwrap()) {
            let key = row.split('|').next().unwrap();
            let before = if change == "delete" { copy.remove(key) } else { copy.insert(key, row.to_owned()) };
            assert_eq!(
                before.is_none(),
                change == "insert",
                "{row}|{change} is out of order in {:?}",
                self.sink
            );
        }
        assert_eq!(sorted(copy.into_values().collect()), history.rows);
    }
}

/// Has a partition and keys of its own, and knows what each of its commits does.
struct Writer {
    city: &'static str,
    first_key: u32,
    /// The ordering value of each key.
    stored: BTreeMap<u32, u32>,
    changes: Vec<String>,
}

impl Writer {
    fn new(city: &'static str, first_key: u32) -> Self {
        let mut writer = Self { city, first_key, stored: BTreeMap::new(), changes: Vec::new() };
        (first_key..first_key + KEYS_EACH / 2).for_each(|key| writer.upsert(key, 1));
        writer
    }

    fn text(&self, key: u32, ts: u32) -> String {
        format!("{key}|{}|{ts}|v{ts}", self.city)
    }

    fn row(&self, key: u32, ts: u32) -> Value {
        json!([key, self.city, ts, format!("v{ts}")])
    }

    fn upsert(&mut self, key: u32, ts: u32) {
        if self.stored.get(&key).is_none_or(|&stored| stored < ts) {
            let change = self.stored.insert(key, ts).map_or("insert", |_| "update");
            self.changes.push(format!("{}|{change}", self.text(key, ts)));
        }
    }

    fn delete(&mut self, key: u32) {
        if let Some(ts) = self.stored.remove(&key) {
            self.changes.push(format!("{}|delete", self.text(key, ts)));
        }
    }

    fn write(&mut self, table: &TestTable, ts: u32, rng: &mut Rng) {
        let mut keys = rng.choose_multiple(self.first_key..self.first_key + KEYS_EACH, 4);
        let name =
            ["upsert", "upsert", "upsert", "delete", "bulk_insert", "insert_overwrite"][rng.usize(..6)];
        if name == "bulk_insert" {
            keys.iter_mut().for_each(|key| *key += 100 * ts);
        }
        let is_stale =
            |key, rng: &mut Rng| name == "upsert" && self.stored.contains_key(key) && rng.u8(..4) == 0;
        let versions: Vec<_> =
            keys.iter().map(|key| (*key, if is_stale(key, rng) { 0 } else { ts })).collect();
        let rows = Value::from_iter(versions.iter().map(|&(key, ts)| self.row(key, ts)));
        let settings = [operation(name), NO_SERVICES, NO_WAIT, ("hoodie.index.type", "SIMPLE")];
        if (0..3).find_map(|_| unless_busy(try_write(table, input(rows.clone()), &settings))).is_none() {
            return;
        }
        if name == "insert_overwrite" {
            self.stored.clone().into_keys().for_each(|key| self.delete(key));
        }
        versions
            .into_iter()
            .for_each(|(key, ts)| if name == "delete" { self.delete(key) } else { self.upsert(key, ts) });
    }
}

/// What met another's work has changed nothing.
fn unless_busy<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Conflict, "{error}")).ok()
}

fn service(table: &Table, is_mor: bool, turn: usize) {
    let options = |settings: Settings| options(&[settings, &[NO_WAIT]].concat());
    let retention = [("clean.retain_commits", "1")];
    let outcome = match turn % 4 {
        0 if is_mor => compact::compact(table, &options(&[]), &Default::default()).map(drop),
        0 => Ok(()),
        1 => cluster::cluster(table, &options(&[]), &mode(Mode::ScheduleAndExecute)).map(drop),
        2 => clean::clean(table, &options(&retention), &Default::default()).map(drop),
        _ => archive::archive(table, &options(SHORT_TIMELINE), &Default::default()).map(drop),
    };
    // In version 6 a pending write's log is part of its slice, and its rollback can take it from under a service.
    let has_lost_a_log = |error: &hoodoo::Error| {
        table.config().version == 6
            && [".log.", "No such file"].iter().all(|text| error.to_string().contains(text))
    };
    if !outcome.as_ref().is_err_and(has_lost_a_log) {
        unless_busy(outcome);
    }
}

fn run_seed(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let kind = every_kind().nth(seed as usize % 6).unwrap();
    let mut writers = [Writer::new("a", 0), Writer::new("b", 50)];
    let first = writers.iter().flat_map(|writer| writer.stored.keys().map(|&key| writer.row(key, 1)));
    let table =
        created(first.collect(), &[&kind[..], &[NO_METADATA, ("hoodie.index.type", "SIMPLE")]].concat());
    let (opened, is_mor) = (table.open(), kind[0] == MOR);
    let (mut followers, is_over) = (followers(&opened, &mut rng), AtomicBool::new(false));
    thread::scope(|scope| {
        let (table, opened, is_over) = (&table, &opened, &is_over);
        let writing = writers.each_mut().map(|writer| {
            let mut rng = rng.fork();
            scope.spawn(move || (0..WRITES_EACH).for_each(|step| writer.write(table, 2 + step, &mut rng)))
        });
        let is_on = move |_: &usize| !is_over.load(Ordering::Relaxed);
        let first_turn = rng.usize(..4);
        scope.spawn(move || (first_turn..).take_while(is_on).for_each(|turn| service(opened, is_mor, turn)));
        for follower in &mut followers {
            let mut rng = rng.fork();
            scope.spawn(move || (0..).take_while(is_on).for_each(|_| follower.run(opened, &mut rng)));
        }
        let written = writing.map(|writer| writer.join());
        is_over.store(true, Ordering::Relaxed);
        assert!(written.iter().all(std::result::Result::is_ok), "a writer failed");
    });
    (0..4).for_each(|turn| service(&opened, is_mor, turn));

    let rows = writers.iter().flat_map(|writer| writer.stored.iter().map(|(&key, &ts)| writer.text(key, ts)));
    let changes = writers.iter().flat_map(|writer| writer.changes.clone());
    let history = History { changes: sorted(changes.collect()), rows: sorted(rows.collect()) };
    assert_eq!(table.rows(), history.rows);
    followers.iter_mut().for_each(|follower| follower.finish(&opened, &history));
}

#[test]
fn followers_killed_at_random_see_every_change_exactly_once() {
    let seeds = std::env::var("HOODOO_STREAM_SEEDS").unwrap_or_else(|_| "0..6".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let failed: Vec<_> = seeds.filter(|&seed| std::panic::catch_unwind(|| run_seed(seed)).is_err()).collect();
    assert_eq!(failed, [0; 0], "these seeds failed");
}
