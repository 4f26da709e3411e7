//! Writes that die, and writes that meet other writers.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use hoodoo::ErrorKind;
use hoodoo::ambient::Clock;
use hoodoo::cluster::{Mode, Status};
use hoodoo::write::{self, Request};
use hoodoo_format::instant::Action;
use hoodoo_testkit::{Fault, SkippingClock, TestTable, file_id, json};
use serde_json::Value;

use crate::runs::*;
use crate::writes::*;

/// Two file groups in partition `a`, and one in `b`.
fn stored(settings: &[(&str, &str)]) -> Arc<TestTable> {
    let table = created(json!([[1, "a", 1, "one"], [3, "b", 1, "three"]]), settings);
    put(&table, json!([[2, "a", 1, "two"]]), &[operation("insert")]);
    Arc::new(table)
}

const NO_RETRY: (&str, &str) = ("hoodie.write.num.retries.on.conflict.failures", "0");
const NON_BLOCKING: (&str, &str) = ("hoodie.write.concurrency.mode", "NON_BLOCKING_CONCURRENCY_CONTROL");
const NO_SKEW: (&str, &str) = ("hoodie.time.generator.max_expected_clock_skew_ms", "0");
const BUCKETS: (&str, &str) = ("index.type", "BUCKET");

type Settings = &'static [(&'static str, &'static str)];

/// Writes `ours` while `theirs` is written and committed.
fn race_with(
    table: &Arc<TestTable>,
    settings: Settings,
    ours: (&str, Value),
    theirs: (&'static str, Value),
) -> hoodoo::Result<write::Report> {
    let shared = Arc::clone(table);
    let other = move || drop(put(&shared, theirs.1, &[settings, &[operation(theirs.0), NO_WAIT]].concat()));
    let result = put_beside(table.open(), ours.1, &[settings, &[operation(ours.0)]].concat(), other);
    assert_sound(table);
    result
}

/// Says how often `ours` had to be written again.
fn race(table: &Arc<TestTable>, ours: (&str, Value), theirs: (&'static str, Value)) -> u64 {
    race_with(table, &[], ours, theirs).unwrap().retries
}

fn upsert(row: Value) -> (&'static str, Value) {
    ("upsert", json!([row]))
}

#[test]
fn i3_an_upsert_with_no_local_state_doubles_no_key() {
    for kind in every_kind() {
        let rows = |ts: u32| Value::from_iter((0..40).map(|id| json!([id, format!("p{}", id % 2), ts, "x"])));
        let table = created(rows(1), &kind);
        put(&table, rows(2), &[]);
        run_all(&table, &[("clustering.plan.strategy.sort.columns", "id")]);
        assert_eq!(put(&table, rows(3), &[]).inserted, 0);
        assert_eq!(table.rows().len(), 40);
        assert!(table.rows().iter().all(|row| row.ends_with("|3|x")));
    }
}

#[test]
fn a_write_killed_at_any_step_is_whole_or_absent_and_the_next_one_recovers() {
    for version in ["6", "9"] {
        let original = stored(&[MOR, ("hoodie.write.table.version", version)]);
        let files = contents(&original);
        for number in 0.. {
            let table = vacancy();
            for (path, content) in &files {
                table.write(path.strip_prefix(original.path()).unwrap().to_str().unwrap(), content);
            }
            let (before, fired) = (table.rows(), Arc::new(AtomicBool::new(false)));
            let fire = Arc::clone(&fired);
            let dying = table.open_faulty(move |write, _| {
                fire.fetch_or(write == number, Ordering::SeqCst);
                if write == number { Fault::Kill } else { Fault::None }
            });
            let rows = json!([[1, "a", 2, "new"], [4, "c", 2, "four"]]);
            let result = put_beside(dying, rows.clone(), &[NO_SERVICES], || ());
            if !fired.load(Ordering::SeqCst) {
                assert!(number > 10);
                break;
            }
            println!("version {version} killed at write {number}");
            let after = ["1|a|2|new", "2|a|1|two", "3|b|1|three", "4|c|2|four"];
            assert!(table.rows() == after || (result.is_err() && table.rows() == before));
            put_beside(table.open_faulty(|_, _| Fault::None), rows, &[NO_WAIT, NO_SERVICES], || ()).unwrap();
            assert_eq!(table.rows(), after);
            assert_sound(&table);
        }
    }
}

#[test]
fn of_two_writers_to_one_file_group_the_later_to_commit_writes_again() {
    for kind in every_kind() {
        let table = stored(&kind);
        let both = ("upsert", json!([[1, "a", 2, "theirs"], [3, "b", 2, "theirs"]]));
        assert_eq!(race(&table, upsert(json!([1, "a", 3, "ours"])), both), 1, "{kind:?}");
        assert_eq!(race(&table, upsert(json!([2, "a", 3, "ours"])), upsert(json!([3, "b", 3, "last"]))), 0);
        assert_eq!(table.rows(), ["1|a|3|ours", "2|a|3|ours", "3|b|3|last"]);
    }
}

#[test]
fn a_second_attempt_stamps_its_rows_with_its_own_instant() {
    let table = stored(&[]);
    let report =
        race_with(&table, &[], upsert(json!([1, "a", 3, "ours"])), upsert(json!([1, "a", 2, "theirs"])));
    let (report, rows) = (report.unwrap(), table.rows_with_meta());
    let row = rows.iter().find(|row| row.ends_with("|ours")).unwrap();
    let time = report.instant.unwrap();
    assert!(row.starts_with(&format!("{time}|{time}_")), "{row}");
    assert_eq!((report.rows, report.updated), (1, 1));
}

#[test]
fn without_retries_the_later_to_commit_fails() {
    let table = stored(&[]);
    let lost = race_with(
        &table,
        &[NO_RETRY],
        upsert(json!([1, "a", 3, "ours"])),
        upsert(json!([1, "a", 2, "theirs"])),
    );
    assert_eq!((lost.unwrap_err().kind(), &table.rows()[0][..]), (ErrorKind::Conflict, "1|a|2|theirs"));
}

#[test]
fn c4_two_writers_never_both_add_one_key() {
    for settings in [&[][..], &[MOR], &[BUCKETS], &[("index.type", "GLOBAL_RECORD_LEVEL_INDEX")]] {
        let table = stored(settings);
        let their_city = if settings == [BUCKETS] { "x" } else { "y" };
        let retries =
            race(&table, upsert(json!([7, "x", 2, "ours"])), upsert(json!([7, their_city, 1, "theirs"])));
        assert_eq!((retries, &table.rows()[3..]), (1, &["7|x|2|ours".to_owned()][..]), "{settings:?}");
    }
    let (ours, theirs) = (json!([[8, "a", 1, "ours"]]), json!([[9, "a", 1, "theirs"]]));
    assert_eq!(race(&stored(&[]), ("insert", ours), ("insert", theirs)), 0);
}

#[test]
fn an_update_to_rows_that_were_overwritten_meanwhile_lands_beside_the_new_ones() {
    let table = stored(&[MOR]);
    let overwrite = ("insert_overwrite", json!([[5, "a", 1, "theirs"]]));
    assert_eq!(race(&table, upsert(json!([1, "a", 2, "ours"])), overwrite), 1);
    assert_eq!(table.rows(), ["1|a|2|ours", "3|b|1|three", "5|a|1|theirs"]);
}

#[test]
fn non_blocking_writers_share_buckets_old_and_new() {
    let table = stored(&[MOR, BUCKETS, NON_BLOCKING]);
    let ours = ("upsert", json!([[1, "a", 3, "ours"], [7, "x", 1, "ours"]]));
    let theirs = ("upsert", json!([[1, "a", 2, "theirs"], [7, "x", 2, "theirs"]]));
    assert_eq!(race_with(&table, &[NON_BLOCKING], ours, theirs).unwrap().retries, 0);
    assert_eq!(table.rows(), ["1|a|3|ours", "2|a|1|two", "3|b|1|three", "7|x|2|theirs"]);

    let delete = ("delete", json!([[1, "a", 4, ""]]));
    assert_eq!(
        race_with(&table, &[NON_BLOCKING], delete, upsert(json!([1, "a", 5, "new"]))).unwrap().retries,
        1
    );
    assert_eq!(table.rows()[0], "1|a|5|new");
}

#[test]
fn non_blocking_mode_is_refused_where_it_cannot_work() {
    for settings in [&[MOR][..], &[BUCKETS], &[MOR, BUCKETS, ("hoodie.write.table.version", "6")]] {
        let error =
            try_write(&stored(settings), input(json!([[1, "a", 2, "new"]])), &[NON_BLOCKING]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Usage, "{error}");
    }
}

#[test]
fn writers_that_overlap_have_different_client_ids() {
    const MODE: (&str, &str) = ("hoodie.write.concurrency.mode", "OPTIMISTIC_CONCURRENCY_CONTROL");
    let table = stored(&[]);
    let shared = Arc::clone(&table);
    let other = move || {
        assert_eq!(
            put(&shared, json!([[3, "b", 2, "theirs"]]), &[MODE]).pipeline.client_id.as_deref(),
            Some("1")
        );
    };
    let report = put_beside(table.open(), json!([[1, "a", 2, "ours"]]), &[MODE], other).unwrap();
    assert_eq!(report.pipeline.client_id.as_deref(), Some(""));
    assert_sound(&table);
}

#[test]
fn c1_an_update_takes_its_file_group_out_of_a_scheduled_plan() {
    for kind in every_kind() {
        let table = stored(&kind);
        put(&table, json!([[4, "a", 1, "four"]]), &[operation("insert")]);
        let time = schedule(&table, &[]);
        assert_eq!(put(&table, json!([[1, "a", 2, "new"]]), &[]).retries, 0);
        assert_eq!(stored_plan(&table, &time).slices().count(), 2);
        assert_eq!(run(&table.open(), &[], &at(Mode::Execute, &time)).unwrap().rows, 2);
        assert_eq!(table.rows(), ["1|a|2|new", "2|a|1|two", "3|b|1|three", "4|a|1|four"]);
        assert_sound(&table);
    }
}

#[test]
fn c1_an_update_is_refused_while_java_clusters_its_file_group() {
    let table = stored(&[]);
    let time = schedule(&table, &[]);
    start_as_java(&table, &time);
    let settings = [SHARED_LOCK, NO_WAIT, NO_SKEW];
    let error = try_write(&table, input(json!([[1, "a", 2, "new"]])), &settings).unwrap_err();
    assert!(error.kind() == ErrorKind::Conflict && error.to_string().contains(&time), "{error}");
    assert_eq!(stored_plan(&table, &time).slices().count(), 2);
}

#[test]
fn an_update_survives_a_clustering_that_is_planned_or_done_during_it() {
    for (how, retries) in [(Mode::Schedule, 0), (Mode::ScheduleAndExecute, 1)] {
        let table = stored(&[MOR]);
        let opened = table.open();
        let cluster = move || drop(run(&opened, &[NO_WAIT], &mode(how)).unwrap());
        let report = put_beside(table.open(), json!([[1, "a", 2, "new"]]), &[], cluster).unwrap();
        run_all(&table, &[]);
        assert_eq!((report.retries, &table.rows()[0][..]), (retries, "1|a|2|new"));
    }
}

/// Every plan meets an update to its one group. The first gives way; the second is waited for.
#[test]
fn c5_clustering_commits_although_its_group_is_always_being_updated() {
    let (table, writers) = (stored(&[]), Arc::new(Mutex::new(Vec::new())));
    let (shared, started) = (Arc::clone(&table), Arc::clone(&writers));
    let request = interrupted_by(Mode::ScheduleAndExecute, move || {
        let (table, mut started) = (Arc::clone(&shared), started.lock().unwrap());
        let rows = json!([[1, "a", 2 + started.len(), "new"]]);
        let writer = thread::spawn(move || put(&table, rows, &[("hoodoo.busy.wait", "600")]).retries);
        let has_deferred = || {
            let timeline = shared.open().timeline().unwrap();
            timeline.entries().iter().filter(|entry| entry.action == Action::Rollback).count() == 2
        };
        while !writer.is_finished() && !has_deferred() {
            thread::sleep(Duration::from_millis(2));
        }
        started.push(writer);
    });
    let report = run(&table.open(), &[], &request).unwrap();
    assert_eq!(
        Vec::from_iter(report.clusterings.iter().map(|it| it.status)),
        [Status::Stale, Status::Committed]
    );
    let retries = Vec::from_iter(writers.lock().unwrap().drain(..).map(|writer| writer.join().unwrap()));
    assert_eq!((retries, table.slices().len()), (vec![0, 1], 2));
    assert_eq!(table.rows(), ["1|a|3|new", "2|a|1|two", "3|b|1|three"]);
    assert_sound(&table);
}

#[test]
fn file_groups_that_a_flink_job_may_hold_in_its_state_are_not_replaced() {
    let table = stored(&[MOR]);
    table.write(".hoodie/.aux/view_storage_conf.properties", b"");
    let before = table.slices();
    let overwrite = try_write(&table, input(json!([[5, "a", 1, "five"]])), &[operation("insert_overwrite")]);
    let errors = [Mode::Schedule, Mode::ScheduleAndExecute]
        .map(|how| run(&table.open(), &[], &mode(how)).unwrap_err());
    for error in errors.into_iter().chain(overwrite.err()) {
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().contains("index.bootstrap.enabled"), "{error}");
    }
    assert_eq!(table.slices(), before);
    assert_eq!(run_all(&table, &[("hoodoo.flink.state.discarded", "true")]).after.files, 1);
}

#[test]
fn flink_tables_without_state_are_clustered() {
    let appended = created(json!([[1, "a", 1, "one"]]), &[operation("insert")]);
    put(&appended, json!([[2, "a", 1, "two"]]), &[operation("insert")]);
    for table in [Arc::new(appended), stored(&[BUCKETS])] {
        table.write(".hoodie/.aux/view_storage_conf.properties", b"");
        assert!(run_all(&table, &[(SORT, "name")]).after.files > 0);
    }
}

#[test]
fn javas_write_is_rolled_back_lazily_on_request_once_its_heartbeat_has_expired() {
    let mut table = Arc::into_inner(stored(&[("metadata.enabled", "false")])).unwrap();
    let time = table.commit().leave_inflight();
    table.write(&format!(".hoodie/.heartbeat/{time}"), b"");
    table.write(&format!("b/{}_0-0-0_{time}.parquet", file_id(9)), b"half");
    let clock = Arc::new(SkippingClock::default());
    let write = |settings: &[_]| {
        let settings = [settings, &[SHARED_LOCK, NO_SERVICES]].concat();
        put_beside(table.open().with_clock(clock.clone()), json!([[1, "a", 2, "new"]]), &settings, || ())
            .unwrap();
        pending(&table).len()
    };
    let lazy = [("hoodie.cleaner.policy.failed.writes", "LAZY")];
    assert_eq!(write(&lazy), 1);
    clock.sleep(Duration::from_secs(121));
    assert_eq!((write(&[]), write(&lazy)), (1, 0));
    assert_sound(&table);
}

#[test]
fn c2_an_overwrite_drops_the_plan_that_would_bring_its_rows_back() {
    let table = stored(&[]);
    schedule(&table, &[]);
    put(&table, json!([[5, "a", 1, "five"]]), &[operation("insert_overwrite")]);
    assert_eq!((pending(&table).len(), table.rows().len()), (0, 2));
}

#[test]
fn javas_pending_write_is_waited_for_and_never_rolled_back() {
    let mut table = Arc::into_inner(stored(&[("metadata.enabled", "false")])).unwrap();
    let time = table.commit().leave_inflight();
    table.write(&format!(".hoodie/.heartbeat/{time}"), b"");
    let heartbeat = std::fs::File::open(table.file(&format!(".hoodie/.heartbeat/{time}"))).unwrap();
    heartbeat.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(
        try_write(&table, input(json!([[1, "a", 2, "new"]])), &[NO_WAIT]).unwrap_err().kind(),
        ErrorKind::Conflict
    );
    assert_eq!(pending(&table), [format!("inflight commit {time}")]);
}

#[test]
fn an_interrupted_write_rolls_back() {
    let (table, interrupted) = (stored(&[]), Arc::new(AtomicBool::new(false)));
    let flag = Arc::clone(&interrupted);
    let request = Request {
        progress: Some(Arc::new(move |_| flag.store(true, Ordering::SeqCst))),
        interrupted,
        ..Request::default()
    };
    let error = write::write(table.location(), input(json!([[4, "c", 1, "four"]])), &options(&[]), &request)
        .unwrap_err();
    assert!(error.to_string().contains("interrupted"), "{error}");
    assert_eq!(table.rows().len(), 3);
    assert_sound(&table);
}
