//! What the tests of planning, committing and recovery share.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use hoodoo::cluster::{Mode, Plans, Progress, Report, Request, cluster};
use hoodoo::{Options, Result, Table};
use hoodoo_format::instant::{Action, Instant};
use hoodoo_format::names::BaseFileName;
use hoodoo_format::records::{ClusteringPlan, CommitMetadata, Record, RequestedReplace};
use hoodoo_testkit::{TestTable, columns, file_id, json};

pub const SORT: &str = "clustering.plan.strategy.sort.columns";
pub const NO_WAIT: (&str, &str) = ("hoodoo.busy.wait", "0");
pub const SHARED_LOCK: (&str, &str) =
    ("hoodie.write.lock.provider", "org.apache.hudi.client.transaction.lock.FileSystemBasedLockProvider");

/// A copy-on-write table with three one-row files in each of the partitions `a` and `b`.
pub fn small_files(version: u32) -> TestTable {
    fill(TestTable::cow(version, &columns("id long, name string")))
}

/// Gives `table` the files of [`small_files`]. Later commits have lower file ids.
pub fn fill(mut table: TestTable) -> TestTable {
    for id in 0..3 {
        let commit = table.commit().base("a", &file_id(2 - id), json!([[id, "a"]]));
        commit.base("b", &file_id(12 - id), json!([[10 + id, "b"]])).complete();
    }
    table
}

pub fn options(settings: &[(&str, &str)]) -> Options {
    let two_threads = Options::default().with("hoodoo.threads", "2").unwrap();
    settings.iter().fold(two_threads, |options, (key, value)| options.with(key, value).unwrap())
}

pub fn mode(mode: Mode) -> Request {
    Request { mode, ..Request::default() }
}

pub fn at(mode: Mode, time: &str) -> Request {
    Request { mode, plans: Plans::At(time.to_owned()), ..Request::default() }
}

pub fn run(table: &Table, settings: &[(&str, &str)], request: &Request) -> Result<Report> {
    cluster(table, &options(settings), request)
}

/// Schedules and executes.
pub fn run_all(table: &TestTable, settings: &[(&str, &str)]) -> Report {
    run(&table.open(), settings, &Request::default()).unwrap()
}

/// Schedules a plan, and returns its time.
pub fn schedule(table: &TestTable, settings: &[(&str, &str)]) -> String {
    run(&table.open(), settings, &mode(Mode::Schedule)).unwrap().clusterings[0].instant.clone().unwrap()
}

/// A request that calls `act` once its instant is inflight and the lock is free, before any file is written.
pub fn interrupted_by(mode: Mode, act: impl FnMut() + Send + 'static) -> Request {
    struct OnStart<F>(Mutex<F>);
    impl<F: FnMut() + Send> Progress for OnStart<F> {
        fn start(&self, _: u64) {
            self.0.lock().unwrap()();
        }
        fn advance(&self, _: u64) {}
        fn finish(&self) {}
    }
    Request { mode, progress: Some(Arc::new(OnStart(Mutex::new(act)))), ..Request::default() }
}

pub fn stored_plan(table: &TestTable, time: &str) -> ClusteringPlan {
    let timeline = table.open().timeline().unwrap();
    timeline.clustering_plan(timeline.find(time).unwrap()).unwrap().unwrap()
}

/// Rewrites a pending plan, as another engine might have written it.
pub fn edit_plan(table: &TestTable, time: &str, edit: impl FnOnce(&mut ClusteringPlan)) {
    let mut plan = stored_plan(table, time);
    edit(&mut plan);
    let action = Action::clustering(table.open().config().layout());
    publish(table, &Instant::requested(time, action), &RequestedReplace::clustering(plan).to_avro().unwrap());
}

/// Makes a pending plan inflight as a Java job does, with no heartbeat.
pub fn start_as_java(table: &TestTable, time: &str) {
    publish(table, &Instant::inflight(time, Action::clustering(table.open().config().layout())), b"");
}

pub fn publish(table: &TestTable, instant: &Instant, content: &[u8]) {
    table.write(&table.open().timeline().unwrap().path(instant), content);
}

pub fn last_commit(table: &TestTable) -> CommitMetadata {
    let timeline = table.open().timeline().unwrap();
    timeline.read(timeline.completed_writes().next_back().unwrap()).unwrap()
}

pub fn pending(table: &TestTable) -> Vec<String> {
    table.open().timeline().unwrap().pending().map(|entry| entry.instant.to_string()).collect()
}

/// Every file of the table, with its content.
pub fn contents(table: &TestTable) -> BTreeMap<PathBuf, Vec<u8>> {
    fn below(folder: &Path) -> Vec<PathBuf> {
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        paths.flat_map(|path| if path.is_dir() { below(&path) } else { vec![path] }).collect()
    }
    below(table.path()).into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

/// Nothing is pending, locked, marked or beating, and every base file belongs to a commit that names it.
pub fn assert_tidy(table: &TestTable) {
    assert_eq!(pending(table), [""; 0]);
    let timeline = table.open().timeline().unwrap();
    let commits = timeline.completed_writes().map(|entry| timeline.read::<CommitMetadata>(entry).unwrap());
    let named: Vec<_> = commits
        .flat_map(|commit| Vec::from_iter(commit.write_stats().map(|stat| stat.path.clone())))
        .collect();
    for path in contents(table).keys().map(|path| path.strip_prefix(table.path()).unwrap().to_str().unwrap())
    {
        let scratch =
            [".hoodie/lock", ".hoodie/.temp/", ".hoodie/.heartbeat/", ".hoodie/.aux/.", ".hoodie/.aux/lock"];
        assert!(!scratch.iter().any(|prefix| path.starts_with(prefix)), "{path} remains");
        let is_base =
            !path.starts_with(".hoodie") && BaseFileName::parse(path.rsplit('/').next().unwrap()).is_some();
        assert!(!is_base || named.iter().any(|named| named == path), "{path} is in no commit");
    }
}
