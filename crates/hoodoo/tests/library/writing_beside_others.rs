//! Writes that die, and writes that meet other writers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hoodoo::ErrorKind;
use hoodoo::cluster::Mode;
use hoodoo::write::{self, Request};
use hoodoo_testkit::{Fault, TestTable, json};
use serde_json::Value;

use crate::runs::{NO_WAIT, contents, mode, options, pending, run, run_all, schedule};
use crate::writes::*;

/// Two file groups in partition `a`, and one in `b`.
fn stored(settings: &[(&str, &str)]) -> Arc<TestTable> {
    let table = created(json!([[1, "a", 1, "one"], [3, "b", 1, "three"]]), settings);
    put(&table, json!([[2, "a", 1, "two"]]), &[operation("insert")]);
    Arc::new(table)
}

/// Writes `ours` while `theirs` is written and committed.
fn race(table: &Arc<TestTable>, ours: (&str, Value), theirs: (&'static str, Value)) -> Option<ErrorKind> {
    let shared = Arc::clone(table);
    let other = move || drop(put(&shared, theirs.1, &[operation(theirs.0), NO_WAIT]));
    let kind = put_beside(table.open(), ours.1, &[operation(ours.0)], other).err().map(|error| error.kind());
    assert_sound(table);
    kind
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
fn of_two_writers_to_one_file_group_the_later_to_commit_fails() {
    for kind in every_kind() {
        let table = stored(&kind);
        let lost = race(
            &table,
            ("upsert", json!([[1, "a", 3, "ours"]])),
            ("upsert", json!([[1, "a", 2, "theirs"]])),
        );
        assert_eq!((lost, &table.rows()[0][..]), (Some(ErrorKind::Conflict), "1|a|2|theirs"), "{kind:?}");
        assert_eq!(
            race(
                &table,
                ("upsert", json!([[1, "a", 3, "ours"]])),
                ("upsert", json!([[3, "b", 2, "theirs"]]))
            ),
            None
        );
        assert_eq!(table.rows(), ["1|a|3|ours", "2|a|1|two", "3|b|2|theirs"]);
    }
}

#[test]
fn c4_two_writers_never_both_add_one_key() {
    let table = stored(&[]);
    let lost =
        race(&table, ("upsert", json!([[7, "x", 1, "ours"]])), ("upsert", json!([[7, "y", 1, "theirs"]])));
    assert_eq!((lost, table.rows().len()), (Some(ErrorKind::Conflict), 4));
    assert_eq!(
        race(&table, ("insert", json!([[8, "a", 1, "ours"]])), ("insert", json!([[9, "a", 1, "theirs"]]))),
        None
    );
}

#[test]
fn an_update_to_rows_that_were_overwritten_meanwhile_fails() {
    let table = stored(&[MOR]);
    let lost = race(
        &table,
        ("upsert", json!([[1, "a", 2, "ours"]])),
        ("insert_overwrite", json!([[5, "a", 1, "theirs"]])),
    );
    assert_eq!(
        (lost, table.rows()),
        (Some(ErrorKind::Conflict), vec!["3|b|1|three".to_owned(), "5|a|1|theirs".to_owned()])
    );
}

#[test]
fn c1_an_update_to_a_file_group_in_a_pending_clustering_is_refused() {
    let table = stored(&[]);
    let time = schedule(&table, &[]);
    let error = try_write(&table, input(json!([[1, "a", 2, "new"]])), &[]).unwrap_err();
    assert!(error.kind() == ErrorKind::Conflict && error.to_string().contains(&time), "{error}");
    put(&table, json!([[4, "a", 1, "four"]]), &[]);
    run(&table.open(), &[], &mode(Mode::Execute)).unwrap();
    assert_eq!(table.rows().len(), 4);
    assert_sound(&table);
}

#[test]
fn a_clustering_that_is_planned_or_done_during_an_update_stops_it() {
    for how in [Mode::Schedule, Mode::ScheduleAndExecute] {
        let table = stored(&[MOR]);
        let opened = table.open();
        let cluster = move || drop(run(&opened, &[NO_WAIT], &mode(how)).unwrap());
        let error = put_beside(table.open(), json!([[1, "a", 2, "new"]]), &[], cluster).unwrap_err();
        assert_eq!((error.kind(), &table.rows()[0][..]), (ErrorKind::Conflict, "1|a|1|one"));
    }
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
    let request =
        Request { progress: Some(Arc::new(move |_| flag.store(true, Ordering::SeqCst))), interrupted };
    let error = write::write(table.location(), input(json!([[4, "c", 1, "four"]])), &options(&[]), &request)
        .unwrap_err();
    assert!(error.to_string().contains("interrupted"), "{error}");
    assert_eq!(table.rows().len(), 3);
    assert_sound(&table);
}
