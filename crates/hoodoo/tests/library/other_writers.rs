//! Sharing a table: locks, conflicts and instant times.

use std::fs;
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, SystemTime};

use chrono::{DateTime, TimeDelta, Utc};
use hoodoo::ambient::Clock;
use hoodoo::cluster::{Clustering, Mode, Request, Status};
use hoodoo::{ErrorKind, Table};
use hoodoo_format::instant::{Action, Instant, Layout, format_time, parse_time, time_after};
use hoodoo_format::records::CommitMetadata;
use hoodoo_testkit::{Fault, SkippingClock, TestTable, columns, file_id, json};

use crate::runs::*;

const LOCK_DIR: &str = "hoodie.write.lock.filesystem.path";

/// Runs a clustering, and lets `other` change the table while its first plan is inflight.
fn run_beside(
    table: TestTable,
    settings: &[(&str, &str)],
    other: impl Fn(&mut TestTable) + Send + 'static,
) -> (TestTable, hoodoo::Result<hoodoo::cluster::Report>) {
    let (opened, table) = (table.open(), Arc::new(Mutex::new(table)));
    let (shared, once) = (Arc::clone(&table), Once::new());
    let result = run(
        &opened,
        settings,
        &interrupted_by(Mode::ScheduleAndExecute, move || {
            once.call_once(|| other(&mut shared.lock().unwrap()))
        }),
    );
    (Arc::into_inner(table).unwrap().into_inner().unwrap(), result)
}

/// Replaces partition `a` with nothing, as Spark's overwrite does even under a pending plan.
fn overwrite_a(table: &TestTable) {
    let opened = table.open();
    let (time, layout) =
        (time_after(opened.timeline().unwrap().latest_time().unwrap()).unwrap(), opened.config().layout());
    let commit = CommitMetadata {
        operation_type: Some("INSERT_OVERWRITE".into()),
        partition_to_replace_file_ids: Some([("a".into(), (0..3).map(file_id).collect())].into()),
        ..CommitMetadata::default()
    };
    let completion = time_after(&time).filter(|_| layout == Layout::V2);
    publish(
        table,
        &Instant::completed(time, Action::ReplaceCommit, completion),
        &commit.encode(layout).unwrap(),
    );
}

fn completed_times(table: &TestTable) -> (String, String) {
    let timeline = table.open().timeline().unwrap();
    let last = timeline.completed_writes().next_back().unwrap();
    (last.time.clone(), last.completion.clone().unwrap())
}

#[test]
fn c2_rows_overwritten_after_planning_stay_gone() {
    for version in [6, 9] {
        let table = small_files(version);
        schedule(&table, &[]);
        overwrite_a(&table);
        assert_eq!(run(&table.open(), &[], &mode(Mode::Execute)).unwrap().after.files, 1);
        assert_eq!(table.rows(), ["10|b", "11|b", "12|b"]);
        assert_tidy(&table);
    }
}

#[test]
fn c2_rows_overwritten_during_the_rewrite_stay_gone() {
    let (table, result) = run_beside(small_files(9), &[], |table| overwrite_a(table));
    assert_eq!(result.unwrap().after.files, 1);
    assert_eq!(table.rows(), ["10|b", "11|b", "12|b"]);
    assert_tidy(&table);
}

#[test]
fn c1_an_update_during_the_rewrite_survives() {
    for version in [6, 9] {
        let rewrite: fn(&mut TestTable) =
            |table| drop(table.commit().base("a", &file_id(2), json!([[0, "new"]])).complete());
        let log: fn(&mut TestTable) =
            |table| drop(table.commit().log("a", &file_id(2), json!([[0, "new"]])).complete());
        for update in [rewrite, log] {
            let (table, result) =
                run_beside(fill(TestTable::mor(version, &columns("id long, name string"))), &[], update);
            let shape = |it: &Clustering| (it.status, it.groups[0].partition.clone(), it.dropped.len());
            assert_eq!(
                Vec::from_iter(result.unwrap().clusterings.iter().map(shape)),
                [(Status::Committed, "b".into(), 1), (Status::Committed, "a".into(), 0)]
            );
            assert_tidy(&table);
            assert_eq!(table.slices().len(), 2);
            assert_eq!(table.rows()[0], "0|new");
        }
    }
}

#[test]
fn a_version_6_log_that_is_committed_during_the_rewrite_survives() {
    let mut table = fill(TestTable::mor(6, &columns("id long, name string")));
    let time = table.commit().log("a", &file_id(2), json!([[0, "new"]])).complete();
    let completed = table.file(&format!(".hoodie/{time}.deltacommit"));
    let content = fs::read(&completed).unwrap();
    fs::remove_file(&completed).unwrap();
    let settings = [SHARED_LOCK, ("hoodie.time.generator.max_expected_clock_skew_ms", "0")];
    let (table, result) = run_beside(table, &settings, move |_| fs::write(&completed, &content).unwrap());
    assert_eq!(result.unwrap().clusterings[0].dropped.len(), 1);
    assert_eq!(table.rows()[0], "0|new");
}

#[test]
fn an_insert_during_the_rewrite_is_no_conflict_but_a_new_schema_is() {
    let insert =
        |table: &mut TestTable| drop(table.commit().base("a", &file_id(7), json!([[7, "a"]])).complete());
    let (table, result) = run_beside(small_files(9), &[], insert);
    assert_eq!((result.unwrap().after.files, table.rows().len()), (2, 7));

    let (table, result) = run_beside(small_files(9), &[], |table| {
        table.evolve(&columns("id long, name string, age int"));
        table.commit().base("a", &file_id(7), json!([[7, "a", 1]])).complete();
    });
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Conflict);
    assert!(table.rows().contains(&"7|a|1".to_owned()));
}

#[test]
fn c3_a_second_runner_neither_takes_nor_cancels_a_live_plan() {
    let (table, result) = run_beside(small_files(9), &[], |table| {
        let (before, time) = (contents(table), pending(table)[0].rsplit(' ').next().unwrap().to_owned());
        for request in [mode(Mode::Execute), at(Mode::Execute, &time), at(Mode::Cancel, &time)] {
            assert_eq!(run(&table.open(), &[], &request).unwrap_err().kind(), ErrorKind::Conflict);
        }
        assert_eq!(run_all(table, &[]).clusterings, []);
        assert_eq!(contents(table), before);
    });
    assert_eq!(result.unwrap().after.files, 2);
    assert_tidy(&table);
}

#[test]
fn c3_of_racing_runners_exactly_one_commits() {
    for scheduled in [true, false, true, false] {
        let table = small_files(9);
        let rows = table.rows();
        scheduled.then(|| schedule(&table, &[]));
        let results = std::thread::scope(|scope| {
            [(); 4]
                .map(|()| scope.spawn(|| run(&table.open(), &[], &Request::default())))
                .map(|runner| runner.join().unwrap())
        });
        assert!(
            results
                .iter()
                .filter_map(|result| result.as_ref().err())
                .all(|error| error.kind() == ErrorKind::Conflict),
            "{results:?}"
        );
        let clusterings = results.into_iter().flatten().flat_map(|report| report.clusterings);
        assert_eq!(Vec::from_iter(clusterings.map(|clustering| clustering.status)), [Status::Committed]);
        assert_eq!(table.rows(), rows);
        assert_tidy(&table);
    }
}

#[test]
fn c3_a_run_whose_plan_java_took_over_removes_only_its_own_files() {
    let (table, result) = run_beside(small_files(9), &[], |table| {
        let time = pending(table)[0].rsplit(' ').next().unwrap().to_owned();
        let inflight =
            fs::File::create(table.file(&format!(".hoodie/timeline/{time}.clustering.inflight"))).unwrap();
        inflight.set_modified(SystemTime::now() + Duration::from_secs(1)).unwrap();
        table.write(&format!("a/{}_1-2-3_{time}.parquet", file_id(99)), b"Java's");
    });
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Conflict);
    let time = pending(&table)[0].strip_prefix("inflight clustering ").unwrap().to_owned();
    let of_the_plan = contents(&table)
        .into_iter()
        .filter(|(path, _)| path.to_str().unwrap().ends_with(&format!("{time}.parquet")));
    assert_eq!(Vec::from_iter(of_the_plan.map(|(_, content)| content)), [b"Java's"]);
    assert_eq!(run(&table.open(), &[], &mode(Mode::Execute)).unwrap_err().kind(), ErrorKind::Conflict);
}

#[test]
fn javas_inflight_plan_is_taken_only_on_request() {
    let table = small_files(6);
    let time = schedule(&table, &[]);
    start_as_java(&table, &time);
    let before = contents(&table);
    for request in [Request::default(), mode(Mode::Execute), mode(Mode::Cancel)] {
        let error = run(&table.open(), &[NO_WAIT], &request).unwrap_err();
        assert!(error.kind() == ErrorKind::Conflict && error.to_string().contains("--instant"), "{error}");
    }
    assert_eq!(contents(&table), before);
    assert_eq!(run(&table.open(), &[], &at(Mode::Execute, &time)).unwrap().after.files, 2);
    assert_tidy(&table);
}

#[test]
fn a_pending_write_is_waited_for_unless_the_lock_is_shared() {
    let mut table = small_files(9);
    let time = table.commit().base("c", &file_id(20), json!([[20, "c"]])).leave_inflight();
    let (before, clock) = (contents(&table), Arc::new(SkippingClock::default()));
    let opened = table.open().with_clock(clock.clone());

    let error = run(&opened, &[], &Request::default()).unwrap_err();
    assert_eq!((error.kind(), clock.slept()), (ErrorKind::Conflict, Duration::from_secs(20)));
    assert!(error.to_string().contains(&format!("{}={}", SHARED_LOCK.0, SHARED_LOCK.1)), "{error}");
    assert_eq!(contents(&table), before);

    assert_eq!(run(&opened, &[SHARED_LOCK], &Request::default()).unwrap().after.files, 2);
    assert_eq!(pending(&table), [format!("inflight commit {time}")]);
}

#[test]
fn a_write_that_ends_during_the_wait_is_planned_for() {
    #[derive(Debug)]
    struct CompletesOnSleep(std::path::PathBuf, Vec<u8>);
    impl Clock for CompletesOnSleep {
        fn now(&self) -> DateTime<Utc> {
            Utc::now()
        }
        fn sleep(&self, _: Duration) {
            fs::write(&self.0, &self.1).unwrap();
        }
    }
    let mut table = small_files(6);
    let time = table.commit().base("a", &file_id(2), json!([[0, "new"]])).complete();
    let completed = table.file(&format!(".hoodie/{time}.commit"));
    let clock = CompletesOnSleep(completed.clone(), fs::read(&completed).unwrap());
    fs::remove_file(completed).unwrap();
    assert_eq!(
        run(&table.open().with_clock(Arc::new(clock)), &[], &Request::default()).unwrap().after.files,
        2
    );
    assert_eq!(table.rows()[0], "0|new");
}

#[test]
fn only_a_shared_lock_is_held_for_the_clock_skew() {
    let slept = |settings| {
        let (table, clock) = (small_files(9), Arc::new(SkippingClock::default()));
        run(&table.open().with_clock(clock.clone()), settings, &Request::default()).unwrap();
        clock.slept()
    };
    let skew = ("hoodie.time.generator.max_expected_clock_skew_ms", "20s");
    let (alone, shared) = ([skew], [skew, SHARED_LOCK]);
    assert_eq!(slept(&alone[..]), Duration::ZERO);
    assert!(slept(&shared[..]) > Duration::ZERO);
}

#[test]
fn javas_lock_file_is_respected_until_it_expires() {
    let table = small_files(9);
    let folder = table.file(".hoodie/.aux");
    table.write(".hoodie/.aux/lock", b"");
    let opened = table.open().with_clock(Arc::new(SkippingClock::default()));
    let lock = [(LOCK_DIR, folder.to_str().unwrap()), ("hoodie.write.lock.wait_time_ms", "61s")];
    assert_eq!(run(&opened, &lock, &Request::default()).unwrap_err().kind(), ErrorKind::Conflict);
    assert!(folder.join("lock").exists());
    run(&opened, &[lock[0], ("hoodie.write.lock.filesystem.expire", "1")], &Request::default()).unwrap();
    assert_tidy(&table);
}

#[test]
fn a_lock_that_serves_two_tables_is_not_broken_from_the_other_one() {
    #[derive(Debug)]
    struct RunsWhileLocked(Table, String, Mutex<Vec<ErrorKind>>);
    impl Clock for RunsWhileLocked {
        fn now(&self) -> DateTime<Utc> {
            Utc::now()
        }
        fn sleep(&self, _: Duration) {
            let settings = [(LOCK_DIR, self.1.as_str()), ("hoodie.write.lock.wait_time_ms", "0")];
            self.2
                .lock()
                .unwrap()
                .extend(run(&self.0, &settings, &Request::default()).err().map(|error| error.kind()));
        }
    }
    let (first, second, folder) = (small_files(9), small_files(9), tempfile::tempdir().unwrap());
    let folder = folder.path().to_str().unwrap();
    let clock = Arc::new(RunsWhileLocked(second.open(), folder.to_owned(), Mutex::default()));
    run(&first.open().with_clock(clock.clone()), &[(LOCK_DIR, folder), SHARED_LOCK], &mode(Mode::Schedule))
        .unwrap();
    assert_eq!(*clock.2.lock().unwrap(), [ErrorKind::Conflict]);
}

#[test]
fn a_lock_that_was_taken_away_stops_the_commit() {
    let table = small_files(9).with_metadata(&["files"]);
    let (lock, once) = (table.file(".hoodie/lock"), Once::new());
    let faulty = table.open_faulty(move |_, path| {
        if path.ends_with(".deltacommit") {
            once.call_once(|| fs::remove_file(&lock).unwrap());
        }
        Fault::None
    });
    assert_eq!(run(&faulty, &[], &Request::default()).unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(table.slices().len(), 6);
    assert_tidy(&table);
}

#[test]
fn a_run_that_paused_past_its_heartbeat_does_not_commit() {
    let (table, clock) = (small_files(9), Arc::new(SkippingClock::default()));
    let opened = table.open().with_clock(clock.clone());
    let pause = interrupted_by(Mode::ScheduleAndExecute, move || clock.sleep(Duration::from_secs(121)));
    assert_eq!(run(&opened, &[], &pause).unwrap_err().kind(), ErrorKind::Conflict);
    assert_tidy(&table);
}

#[test]
fn new_times_are_above_a_timeline_that_is_ahead_of_the_clock() {
    let with_clean_in = |hours| {
        let (table, ahead) = (small_files(9), format_time(Utc::now().naive_utc() + TimeDelta::hours(hours)));
        publish(&table, &Instant::completed("20240202000000000", Action::Clean, Some(ahead.clone())), b"");
        (table, ahead)
    };
    let (table, ahead) = with_clean_in(9);
    run_all(&table, &[]);
    let (time, completion) = completed_times(&table);
    assert!(ahead < time && time < completion);

    let error = run(&with_clean_in(48).0.open(), &[], &Request::default()).unwrap_err();
    assert!(error.to_string().contains("this machine's clock"), "{error}");
}

#[test]
fn new_times_are_not_ahead_of_writers_in_a_zone_further_west() {
    let table = small_files(9).with("hoodie.table.timeline.timezone", "LOCAL");
    let their_clock = || Utc::now().naive_utc() - TimeDelta::hours(12);
    let (time, written) = (format_time(their_clock()), SystemTime::now());
    let requested = Instant::requested(&time, Action::Clean);
    publish(&table, &requested, b"");
    fs::File::open(table.file(&table.open().timeline().unwrap().path(&requested)))
        .unwrap()
        .set_modified(written)
        .unwrap();
    publish(&table, &Instant::completed(&time, Action::Clean, Some(time.clone())), b"");
    run_all(&table, &[]);
    assert!(parse_time(&completed_times(&table).1).unwrap() <= their_clock() + TimeDelta::seconds(1));
}
