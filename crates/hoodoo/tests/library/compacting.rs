//! Compaction: its plans, its triggers, and its failures.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hoodoo::compact::{Mode, Plans, Report, Request, Status, When, compact};
use hoodoo::{ErrorKind, Result};
use hoodoo_format::instant::{Action, Instant};
use hoodoo_format::log::HeaderKey;
use hoodoo_format::records::{CommitMetadata, CompactionPlan, Record};
use hoodoo_format::wrapped::Wrapped;
use hoodoo_testkit::{Fault, TestTable, columns, file_id, json};

use crate::large_slices::random_table;
use crate::runs::{NO_WAIT, options};

/// Four groups: one with updates, one whose rows are all deleted, one of logs alone, and one without logs.
fn logged(version: u32) -> TestTable {
    let mut table = TestTable::mor(version, &columns("id long, ts long, name string")).ordered_by("ts");
    let bases = table.commit().base("a", &file_id(0), json!([[1, 10, "a"], [2, 10, "b"], [3, 10, "c"]]));
    bases
        .base("a", &file_id(1), json!([[4, 10, "d"]]))
        .base("b", &file_id(3), json!([[9, 10, "z"]]))
        .complete();
    let logs =
        table.commit().log("a", &file_id(0), json!([[2, 11, "new"], [3, 9, "stale"], [5, 1, "added"]]));
    logs.deletes("a", &file_id(1), &[("4", Wrapped::Long(10))])
        .log("b", &file_id(2), json!([[6, 1, "only"]]))
        .complete();
    table
}

fn run(table: &TestTable, settings: &[(&str, &str)], request: Request) -> Result<Report> {
    compact(&table.open(), &options(&[settings, &[NO_WAIT]].concat()), &request)
}

fn in_mode(table: &TestTable, mode: Mode) -> Result<Report> {
    run(table, &[], Request { mode, ..Request::default() })
}

fn schedule(table: &TestTable) -> String {
    in_mode(table, Mode::Schedule).unwrap().compactions.remove(0).instant.unwrap()
}

fn logs(table: &TestTable) -> usize {
    table.slices().iter().map(|slice| slice.logs.len()).sum()
}

#[test]
fn logs_become_base_files_with_the_same_rows_and_meta_columns() {
    for version in [6, 8, 9] {
        let table = logged(version).with_metadata(&["files", "column_stats"]);
        let (rows, untouched) = (table.rows_with_meta(), table.slices().pop().unwrap());
        let done = in_mode(&table, Mode::ScheduleAndExecute).unwrap().compactions.remove(0);
        assert_eq!((done.status, done.file_groups, done.logs, done.rows), (Status::Committed, 3, 3, 5));
        assert_eq!((table.rows_with_meta(), logs(&table)), (rows, 0));
        assert_eq!((table.slices().len(), table.slices().pop().unwrap()), (4, untouched));
        assert_eq!(hoodoo::verify::verify(&table.open(), &options(&[])).unwrap().findings, []);

        let timeline = table.open().timeline().unwrap();
        let entry = timeline.find(&done.instant.unwrap()).unwrap();
        let commit: CommitMetadata = timeline.read(entry).unwrap();
        assert!(
            entry.action == Action::Commit && commit.compacted && commit.operation_type.unwrap() == "COMPACT"
        );
        assert!(in_mode(&table, Mode::ScheduleAndExecute).unwrap().compactions.is_empty());
        assert_eq!(table.open().timeline().unwrap().entries(), timeline.entries());
    }
}

#[test]
fn random_logs_compact_to_what_a_read_gives_in_the_same_order() {
    for (seed, keys) in [(5, 40), (6, 6000)] {
        let (table, _) = random_table(seed, keys);
        let rows = table.try_rows().unwrap();
        in_mode(&table, Mode::ScheduleAndExecute).unwrap();
        assert!(logs(&table) == 0 && table.try_rows().unwrap() == rows, "seed {seed}");
    }
}

#[test]
fn partial_blocks_and_old_schemas_are_compacted_in_full() {
    let mut table = TestTable::mor(9, &columns("id long, a int, b string"));
    table.commit().base("", "f", json!([[1, 1, "b"], [2, 2, "b"]])).complete();
    table.evolve(&columns("id long, a long, b string, c string"));
    table.commit().header(HeaderKey::IsPartial, "true").log("", "f", json!([{"id": 2, "c": "c"}])).complete();
    in_mode(&table, Mode::ScheduleAndExecute).unwrap();
    assert_eq!((table.rows(), logs(&table)), (vec!["1|1|b|null".to_owned(), "2|2|b|c".to_owned()], 0));
}

#[test]
fn logs_written_after_the_plan_stay_on_top_of_its_output() {
    for version in [6, 9] {
        let mut table = logged(version);
        let time = schedule(&table);
        table.open_slice("a", &file_id(0), &time);
        table.commit().log("a", &file_id(0), json!([[1, 12, "later"]])).complete();
        let rows = table.rows_with_meta();
        assert!(in_mode(&table, Mode::Schedule).unwrap().compactions.is_empty());
        assert_eq!(in_mode(&table, Mode::Execute).unwrap().compactions[0].logs, 3);
        assert_eq!((table.rows_with_meta(), logs(&table)), (rows, 1));
    }
}

#[test]
fn the_plan_is_stored_as_java_stores_it_and_may_hold_absolute_paths() {
    let table = logged(9);
    let (slice, rows, time) = (table.slices().remove(0), table.rows(), schedule(&table));
    let (timeline, requested) =
        (table.open().timeline().unwrap(), Instant::requested(&time, Action::Compaction));
    let mut plan: CompactionPlan = timeline.read(&requested).unwrap();
    let operation = plan.operations.iter_mut().find(|operation| operation.file_id == slice.file_id).unwrap();
    assert_eq!((plan.version, &operation.base_instant_time), (2, &slice.base_instant));
    assert!(operation.data_file_path.iter().chain(&operation.delta_file_paths).eq(slice.file_names()));

    operation.delta_file_paths[0].insert_str(0, "file:/where/it/was/a/");
    table.write(&timeline.path(&requested), &plan.to_avro().unwrap());
    in_mode(&table, Mode::Execute).unwrap();
    assert_eq!((table.rows(), logs(&table)), (rows, 0));
}

#[test]
fn a_plan_whose_log_is_gone_is_not_executed() {
    let table = logged(9);
    schedule(&table);
    let slice = table.slices().remove(0);
    std::fs::remove_file(table.file(&slice.path(&slice.logs[0].name))).unwrap();
    assert!(in_mode(&table, Mode::Execute).unwrap_err().to_string().contains(&slice.logs[0].name));
}

#[test]
fn a_plan_is_cancelled_unless_version_6_logs_build_on_it() {
    for version in [6, 9] {
        let mut table = logged(version);
        schedule(&table);
        in_mode(&table, Mode::Cancel).unwrap();
        assert_eq!(table.open().timeline().unwrap().pending().count(), 0);

        let time = schedule(&table);
        table.open_slice("a", &file_id(0), &time);
        table.commit().log("a", &file_id(0), json!([[1, 12, "later"]])).complete();
        let rows = table.rows();
        let refusal = in_mode(&table, Mode::Cancel).err().map(|error| error.kind());
        assert_eq!((refusal, table.rows()), ((version == 6).then_some(ErrorKind::Unsupported), rows));
    }
}

#[test]
fn each_trigger_counts_commits_time_or_both() {
    let is_due = |table: &TestTable, strategy, commits, seconds| {
        let settings = [
            ("compaction.trigger.strategy", strategy),
            ("compaction.delta_commits", commits),
            ("compaction.delta_seconds", seconds),
        ];
        let request = Request { mode: Mode::Schedule, when: When::Due, dry_run: true, ..Request::default() };
        !run(table, &settings, request).unwrap().compactions.is_empty()
    };
    // The table has two delta commits, made in 2024.
    let (mut table, never) = (logged(9), "9000000000");
    let cases = [("2", "1"), ("2", never), ("3", "1"), ("3", never)];
    let due = |strategy| cases.map(|(commits, seconds)| is_due(&table, strategy, commits, seconds));
    assert_eq!(due("num_commits"), [true, true, false, false]);
    assert_eq!(due("time_elapsed"), [true, false, true, false]);
    assert_eq!(due("NUM_AND_TIME"), [true, false, false, false]);
    assert_eq!(due("num_or_time"), [true, true, true, false]);

    schedule(&table);
    table.commit().log("b", &file_id(3), json!([[9, 11, "y"]])).complete();
    assert!(
        is_due(&table, "num_commits", "3", never)
            && !is_due(&table, "num_commits_after_last_request", "2", never)
    );
    in_mode(&table, Mode::Execute).unwrap();
    assert!(is_due(&table, "num_commits", "1", never) && !is_due(&table, "num_or_time", "2", "3600"));
}

#[test]
fn the_io_limit_takes_the_largest_logs_first() {
    let table = logged(9);
    let largest = table.slices().into_iter().max_by_key(|slice| slice.log_bytes()).unwrap();
    let done =
        run(&table, &[("compaction.target_io", "1B")], Request::default()).unwrap().compactions.remove(0);
    assert_eq!((done.file_groups, done.bytes_before, logs(&table)), (1, largest.bytes(), 2));
}

#[test]
fn a_pending_write_blocks_a_plan_in_version_6_and_is_left_out_of_it_later() {
    let shared = [
        ("hoodie.write.lock.provider", "org.apache.hudi.client.transaction.lock.FileSystemBasedLockProvider"),
        ("hoodie.time.generator.max_expected_clock_skew_ms", "0"),
    ];
    for version in [6, 9] {
        let mut table = logged(version);
        let location = table.location().to_owned();
        let slow = table.commit().log("a", &file_id(0), json!([[1, 12, "slow"]]));
        let outcome =
            compact(&hoodoo::Table::open(&location).unwrap(), &options(&shared), &Request::default());
        assert_eq!(outcome.err().map(|error| error.kind()), (version == 6).then_some(ErrorKind::Conflict));
        slow.complete();
        assert_eq!(table.rows()[0], "1|12|slow");
    }
}

#[test]
fn what_cannot_be_kept_right_is_refused_before_a_plan_is_made() {
    let tables = [
        logged(9).with("hoodie.table.cdc.enabled", "true").with("hoodie.populate.meta.fields", "false"),
        logged(8).with_payload("Custom"),
    ];
    for table in tables {
        assert_eq!(in_mode(&table, Mode::ScheduleAndExecute).unwrap_err().kind(), ErrorKind::Unsupported);
        assert_eq!(table.open().timeline().unwrap().entries().len(), 2);
    }
    let request = Request { plans: Plans::At("20200101000000000".to_owned()), ..Request::default() };
    assert_eq!(run(&logged(9), &[], request).unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn killed_at_any_write_the_next_run_finishes() {
    for version in [6, 9] {
        for fatal in 0.. {
            let table = logged(version).with_metadata(&["files"]);
            let (rows, fired) = (table.rows_with_meta(), Arc::new(AtomicBool::new(false)));
            let fire = Arc::clone(&fired);
            let faulty = table.open_faulty(move |write, _| {
                fire.fetch_or(write == fatal, Ordering::SeqCst);
                if write == fatal { Fault::Kill } else { Fault::None }
            });
            let settings = options(&[NO_WAIT, ("hoodie.write.lock.wait_time_ms", "0")]);
            let _ = compact(&faulty, &settings, &Request::default());
            if !fired.load(Ordering::SeqCst) {
                assert!(fatal > 10, "only {fatal} writes");
                break;
            }
            assert_eq!(table.rows_with_meta(), rows, "killed at write {fatal}");
            compact(&table.open_faulty(|_, _| Fault::None), &settings, &Request::default()).unwrap();
            assert_eq!((table.rows_with_meta(), logs(&table)), (rows, 0), "killed at write {fatal}");
            assert_eq!(
                hoodoo::verify::verify(&table.open(), &settings).unwrap().findings,
                [],
                "write {fatal}"
            );
        }
    }
}
