//! Plans whose tasks run elsewhere.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use hoodoo::cluster::{Plans, Report, Request};
use hoodoo::engine::{Engine, Event, Job, Step, Task};
use hoodoo::{ErrorKind, Result, Table, compact, worker};
use hoodoo_testkit::{Fault, TestTable, columns, file_id, json};
use serde_json::Value;

use crate::runs::*;

fn execute(table: &Table, task: &Task) -> Result<Event> {
    let task = Task::from_bytes(&task.to_bytes()?)?;
    Event::from_bytes(&worker::execute_on(table, &task, &options(&[]), Default::default())?.to_bytes()?)
}

/// Runs every task twice, and reports both attempts.
pub struct Speculating {
    table: Table,
    tasks: Mutex<usize>,
}

impl Speculating {
    pub fn on(table: &TestTable) -> Arc<Self> {
        Arc::new(Self { table: table.open(), tasks: Mutex::new(0) })
    }
}

impl Engine for Speculating {
    fn slots(&self) -> usize {
        3
    }

    fn run(&self, tasks: Vec<Task>) -> Result<Vec<Event>> {
        *self.tasks.lock().unwrap() += tasks.len();
        tasks.iter().rev().chain(&tasks).map(|task| execute(&self.table, task)).collect()
    }
}

pub fn on_engine(engine: Arc<dyn Engine>) -> Request {
    Request { engine: Some(engine), ..Request::default() }
}

fn plan(table: &TestTable) -> (Job<Report>, Vec<Task>) {
    let table = table.open();
    let job =
        Job::start(1, move |engine| run(&table, &[], &Request { plans: Plans::Next, ..on_engine(engine) }));
    let job = job.unwrap();
    let Step::Execute(tasks) = job.wait().unwrap() else { panic!("nothing was planned") };
    (job, tasks)
}

fn assert_done(table: &TestTable, rows: &[String]) {
    assert_eq!(table.rows_with_meta(), rows);
    assert_tidy(table);
    assert!(!contents(table).keys().any(|path| path.to_str().unwrap().contains("staging")));
    assert_eq!(hoodoo::verify::verify(&table.open(), &options(&[])).unwrap().findings, []);
}

#[test]
fn a_straggler_that_writes_after_the_commit_leaves_nothing() {
    let table = small_files(9).with_metadata(&["files", "column_stats"]);
    let (rows, (job, tasks)) = (table.rows_with_meta(), plan(&table));
    let events: Vec<_> = tasks.iter().map(|task| execute(&table.open(), task).unwrap()).collect();
    let driver = Mutex::new(Some((job, events)));
    let straggler = table.open_faulty(move |_, _| {
        if let Some((job, events)) = driver.lock().unwrap().take() {
            job.commit(events);
            assert!(matches!(job.wait(), Ok(Step::Done(_))));
        }
        Fault::None
    });
    assert_eq!(execute(&straggler, &tasks[0]).unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(table.slices().len(), 2);
    assert_done(&table, &rows);
}

#[test]
fn a_driver_killed_at_any_write_is_recovered_by_a_local_run() {
    for number in 0.. {
        let (table, fired) = (small_files(9), Arc::new(AtomicBool::new(false)));
        let (rows, fire) = (table.rows_with_meta(), Arc::clone(&fired));
        let faulty = table.open_faulty(move |write, _| {
            fire.fetch_or(write == number, Ordering::SeqCst);
            if write == number { Fault::Kill } else { Fault::None }
        });
        let _ = run(&faulty, &[NO_WAIT], &on_engine(Speculating::on(&table)));
        if !fired.load(Ordering::SeqCst) {
            return assert!(number > 10, "only {number} writes");
        }
        assert_eq!(table.rows_with_meta(), rows);
        let no_wait = [NO_WAIT, ("hoodie.write.lock.wait_time_ms", "0")];
        run(&table.open_faulty(|_, _| Fault::None), &no_wait, &Request::default()).unwrap();
        assert_done(&table, &rows);
    }
}

#[test]
fn key_ranges_give_the_rows_of_one_sort() {
    let make = || {
        let mut table = TestTable::cow(9, &columns("id long, name string"));
        for file in 0..3 {
            let row = |id: u64| {
                json!([id, (!id.is_multiple_of(9)).then(|| format!("{:x}", id * 2_654_435_761 % (1 << 32)))])
            };
            let rows: Value = (file * 1000..(file + 1) * 1000).map(row).collect();
            table.commit().base("", &file_id(file as usize), rows).complete();
        }
        table
    };
    for (order, layout) in [("name:desc,id", "linear"), ("id", "linear"), ("id,name", "z-order")] {
        let settings = [
            (SORT, order),
            ("hoodie.layout.optimize.strategy", layout),
            ("clustering.plan.strategy.target.file.max.bytes", "12000"),
        ];
        let by_file = |table: &TestTable| {
            let reader = table.reader().unwrap();
            let read = |slice| {
                let batches = reader.read(slice, &[5, 6], 64 << 20).unwrap();
                Vec::from_iter(batches.flat_map(|batch| hoodoo_testkit::row_texts(&batch.unwrap())))
            };
            Vec::from_iter(table.slices().iter().map(read))
        };
        let (whole, parted) = (make(), make());
        run_all(&whole, &[(SORT, order), settings[1]]);
        let (engine, rows) = (Speculating::on(&parted), parted.rows_with_meta());
        run(&parted.open(), &settings, &on_engine(engine.clone())).unwrap();
        assert_eq!(*engine.tasks.lock().unwrap(), 3);
        let sorted = by_file(&whole).concat();
        assert!(
            by_file(&parted).iter().all(|file| sorted.windows(file.len()).any(|run| run == file)),
            "{order}"
        );
        assert_done(&parted, &rows);
    }
}

#[test]
fn a_compaction_commits_one_attempt_for_each_file_group() {
    for version in [6, 9] {
        let mut table = fill(TestTable::mor(version, &columns("id long, name string")));
        table
            .commit()
            .log("a", &file_id(0), json!([[2, "x"]]))
            .log("b", &file_id(10), json!([[12, "y"]]))
            .complete();
        let rows = table.rows_with_meta();
        let request = compact::Request { engine: Some(Speculating::on(&table)), ..Default::default() };
        let report = compact::compact(&table.open(), &options(&[]), &request).unwrap();
        assert_eq!((report.compactions[0].file_groups, report.compactions[0].rows), (2, 2));
        assert!(table.slices().iter().all(|slice| slice.logs.is_empty()));
        assert_done(&table, &rows);
    }
}
