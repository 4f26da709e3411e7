//! Runs that fail or die, and the runs that come after them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hoodoo::ErrorKind;
use hoodoo::cluster::{Mode, Request, Status};
use hoodoo_format::instant::Action;
use hoodoo_format::records::RollbackMetadata;
use hoodoo_testkit::{Fault, SkippingClock, TestTable, file_id, json};

use crate::runs::*;

/// Runs with `fault` at one write. `None` if the run makes fewer writes, else whether it reported success.
fn run_with_fault(table: &TestTable, fault: Fault, number: usize, request: &Request) -> Option<bool> {
    let fired = Arc::new(AtomicBool::new(false));
    let fire = Arc::clone(&fired);
    let faulty = table.open_faulty(move |write, _| {
        fire.fetch_or(write == number, Ordering::SeqCst);
        if write == number { fault } else { Fault::None }
    });
    let result = run(&faulty, &[NO_WAIT], request);
    fired.load(Ordering::SeqCst).then_some(result.is_ok())
}

fn killed_at(table: &TestTable, is_fatal: impl Fn(&str) -> bool + Send + Sync + 'static) {
    let faulty = table.open_faulty(move |_, path| if is_fatal(path) { Fault::Kill } else { Fault::None });
    run(&faulty, &[], &Request::default()).unwrap_err();
}

fn is_commit_file(path: &str) -> bool {
    path.ends_with(".replacecommit")
}

/// The next run has the same kind of store as the one that died, and waits for nothing.
fn assert_next_run_finishes(table: &TestTable, rows: &[String]) {
    assert_eq!(table.rows_with_meta(), rows);
    let no_wait = [NO_WAIT, ("hoodie.write.lock.wait_time_ms", "0")];
    run(&table.open_faulty(|_, _| Fault::None), &no_wait, &Request::default()).unwrap();
    assert_eq!((table.rows_with_meta(), table.slices().len()), (rows.to_vec(), 2));
    assert_tidy(table);
    assert_eq!(hoodoo::verify::verify(&table.open(), &options(&[])).unwrap().findings, []);
}

fn indexed(version: u32) -> TestTable {
    small_files(version).with_metadata(&["files", "column_stats"])
}

fn survives_at_every_write(fault: Fault, make: impl Fn() -> TestTable) {
    for number in 0.. {
        let table = make();
        let rows = table.rows_with_meta();
        let Some(acknowledged) = run_with_fault(&table, fault, number, &Request::default()) else {
            return assert!(number > 10, "only {number} writes");
        };
        println!("{fault:?} at write {number}");
        assert!(!acknowledged || table.slices().len() == 2);
        assert_next_run_finishes(&table, &rows);
    }
}

#[test]
fn c6_killed_at_any_write_of_a_version_6_run() {
    survives_at_every_write(Fault::Kill, || indexed(6));
}

#[test]
fn c6_killed_at_any_write_of_a_version_9_run() {
    survives_at_every_write(Fault::Kill, || indexed(9));
}

#[test]
fn c6_killed_again_at_any_write_of_the_recovery() {
    for version in [6, 9] {
        survives_at_every_write(Fault::Kill, || {
            let table = indexed(version);
            killed_at(&table, is_commit_file);
            table
        });
    }
}

#[test]
fn any_write_may_fail() {
    survives_at_every_write(Fault::Reject, || indexed(9));
}

#[test]
fn any_write_may_land_and_report_failure() {
    survives_at_every_write(Fault::LoseReply, || indexed(6));
}

#[test]
fn a_commit_whose_reply_is_lost_is_found_and_acknowledged() {
    let table = small_files(9);
    let faulty =
        table.open_faulty(|_, path| if is_commit_file(path) { Fault::LoseReply } else { Fault::None });
    assert_eq!(run(&faulty, &[], &Request::default()).unwrap().after.files, 2);
    assert_tidy(&table);
}

#[test]
fn after_an_unclear_commit_nothing_is_deleted() {
    for (fault, slices) in [(Fault::KillAfter, 2), (Fault::Reject, 6)] {
        let table = small_files(9);
        let rows = table.rows_with_meta();
        let faulty = table.open_faulty(move |_, path| if is_commit_file(path) { fault } else { Fault::None });
        let error = run(&faulty, &[], &Request::default()).unwrap_err();
        assert!(error.to_string().contains("may or may not have committed"), "{error}");
        let base_files = contents(&table)
            .keys()
            .filter(|path| path.extension().is_some_and(|end| end == "parquet"))
            .count();
        assert_eq!((base_files, table.slices().len()), (8, slices));
        assert_next_run_finishes(&table, &rows);
    }
}

#[test]
fn v3_an_inflight_clustering_stays_invisible_as_the_oldest_active_instant() {
    for version in [6, 9] {
        let mut table = small_files(version);
        let timeline = table.open().timeline().unwrap();
        killed_at(&table, is_commit_file);
        table.commit().base("c", &file_id(20), json!([[20, "c"]])).complete();
        let rows = table.rows();
        let is_archived = |name: &str| timeline.entries().iter().any(|entry| name.starts_with(&entry.time));
        let files = contents(&table)
            .into_keys()
            .filter(|path| is_archived(path.file_name().unwrap().to_str().unwrap()));
        files.for_each(|path| std::fs::remove_file(path).unwrap());

        assert!(!table.open().timeline().unwrap().entries()[0].is_completed());
        assert_eq!((table.rows(), rows.len()), (rows, 7));
    }
}

#[test]
fn v4_an_input_that_ends_early_commits_nothing_and_leaves_no_plan() {
    let table = small_files(9);
    let slices = table.slices();
    let victim = table.file(&slices[5].path(slices[5].file_names().next().unwrap()));
    let (whole, path) = (std::fs::read(&victim).unwrap(), victim.clone());
    let request = interrupted_by(Mode::ScheduleAndExecute, move || {
        std::fs::File::options().write(true).open(&path).unwrap().set_len(100).unwrap();
    });
    let error = run(&table.open(), &[], &request).unwrap_err();
    assert!(error.to_string().contains(&slices[5].file_id), "{error}");

    std::fs::write(victim, whole).unwrap();
    assert_eq!(table.slices(), slices);
    assert_tidy(&table);
}

#[test]
fn a_rollback_is_recorded_with_the_files_it_deleted() {
    let table = small_files(9);
    killed_at(&table, is_commit_file);
    let report = run(&table.open_faulty(|_, _| Fault::None), &[], &mode(Mode::Cancel)).unwrap();
    assert_eq!(report.clusterings[0].status, Status::Cancelled);
    let timeline = table.open().timeline().unwrap();
    let last = timeline.entries().last().unwrap();
    let rollback: RollbackMetadata = timeline.read(last).unwrap();
    assert_eq!((last.action, rollback.total_files_deleted), (Action::Rollback, 2));
    assert_eq!(Some(&rollback.commits_rollback[0]), report.clusterings[0].instant.as_ref());
    assert_eq!(table.slices().len(), 6);
    assert_tidy(&table);
}

#[test]
fn a_failed_execution_keeps_a_plan_that_was_scheduled_apart() {
    let table = small_files(9);
    let time = schedule(&table, &[]);
    let faulty = table
        .open_faulty(|_, path| if path.ends_with(".marker.CREATE") { Fault::Reject } else { Fault::None });
    run(&faulty, &[], &mode(Mode::Execute)).unwrap_err();
    assert_eq!(pending(&table), [format!("requested clustering {time}")]);
    assert_eq!(run_all(&table, &[]).clusterings[0].instant, Some(time));
}

#[test]
fn an_unmarked_file_of_an_earlier_attempt_never_becomes_live() {
    let table = small_files(6);
    let (rows, time, slice) = (table.rows(), schedule(&table, &[]), table.slices().remove(0));
    let bytes = std::fs::read(table.file(&slice.path(slice.file_names().next().unwrap()))).unwrap();
    table.write(&format!("a/{}_1-2-3_{time}.parquet", file_id(99)), &bytes);
    run_all(&table, &[]);
    assert_eq!(table.rows(), rows);
    assert_tidy(&table);
}

#[test]
fn an_interrupted_run_rolls_back() {
    let table = small_files(9);
    let interrupted = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&interrupted);
    let request = interrupted_by(Mode::ScheduleAndExecute, move || flag.store(true, Ordering::SeqCst));
    let error = run(&table.open(), &[], &Request { interrupted, ..request }).unwrap_err();
    assert!(error.to_string().contains("interrupted"), "{error}");
    assert_eq!(table.slices().len(), 6);
    assert_tidy(&table);
}

#[test]
fn a_run_on_another_host_is_taken_for_dead_only_once_its_heartbeat_expires() {
    let table = small_files(9);
    let time = schedule(&table, &[]);
    let token = json!({"run": "6f1c2a52-6f0e-4f5e-9a57-0d3c1a4b7e11", "pid": 1, "table": "file:/mnt/t", "host": "elsewhere.invalid"});
    table.write(&format!(".hoodie/.heartbeat/{time}"), token.to_string().as_bytes());
    start_as_java(&table, &time);

    let clock = Arc::new(SkippingClock::default());
    let execute = || run(&table.open().with_clock(clock.clone()), &[], &at(Mode::Execute, &time));
    assert_eq!(execute().unwrap_err().kind(), ErrorKind::Conflict);
    hoodoo::ambient::Clock::sleep(clock.as_ref(), Duration::from_secs(121));
    assert_eq!(execute().unwrap().after.files, 2);
}
