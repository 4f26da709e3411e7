//! Rollbacks, savepoints and restores.

use hoodoo::ErrorKind;
use hoodoo::cluster::Request;
use hoodoo_format::records::{RestoreMetadata, RollbackMetadata, SavepointMetadata};
use hoodoo_testkit::Fault;

use super::*;
use crate::runs::{pending, run, run_all, schedule, small_files};

/// Archives until every time so far counts as committed, which brings out whatever an undoing has missed.
fn assert_rows_for_good(mut table: TestTable, rows: &[String]) {
    assert_eq!((table.rows(), pending(&table)), (rows.to_vec(), Vec::new()));
    assert_sound(&table);
    for saved in savepoint::list(&table.open()).unwrap() {
        savepoint::delete(&table.open(), &options(&[]), &saved.instant, false).unwrap();
    }
    let times = idle(&mut table, 6);
    clean(&table, ONE_COMMIT);
    archive(&table, SHORT_TIMELINE);
    assert!(table.open().timeline().unwrap().completed_writes().all(|write| times.contains(&write.time)));
    assert_eq!(table.rows(), rows);
}

/// A merge-on-read table with one base file and one log.
fn with_log(version: u32) -> TestTable {
    let mut table = mor(version);
    table.commit().base("a", &file_id(0), json!([[0, "a"], [1, "a"]])).complete();
    table.commit().log("a", &file_id(0), json!([[1, "b"]])).complete();
    table
}

/// Goes on from [`with_log`] through logs, a compaction, a clustering and a plan.
pub fn eventful(version: u32) -> (TestTable, Vec<String>) {
    let (mut table, id) = (with_log(version), file_id(0));
    let rows = table.rows();
    save(&table.open(), None).unwrap();
    table.commit().log("a", &id, json!([[0, "c"]])).log("b", &file_id(1), json!([[2, "c"]])).complete();
    table.compact("a", &id, json!([[0, "c"], [1, "b"]]));
    table.commit().log("a", &id, json!([[1, "d"]])).complete();
    run_all(&table, &[]);
    table.commit().base("a", &file_id(2), json!([[3, "e"]])).complete();
    schedule(&table, &[]);
    (table, rows)
}

fn kind<T: std::fmt::Debug>(result: Result<T>) -> ErrorKind {
    result.unwrap_err().kind()
}

#[test]
fn a_write_that_is_not_provably_dead_is_rolled_back_only_by_name() {
    for version in VERSIONS {
        let mut table = with_log(version);
        let rows = table.rows();
        let commit = table.commit().log("a", &file_id(0), json!([[0, "x"]]));
        let time = commit
            .log("b", &file_id(1), json!([[2, "x"]]))
            .base("b", &file_id(2), json!([[3, "x"]]))
            .leave_inflight();

        let before = contents(&table);
        assert_eq!(roll_back(&table.open(), Target::Dead).unwrap().left_alone[0].instant.time, time);
        let request = rollback::Request { target: Target::At(time.clone()), dry_run: true };
        let preview = rollback::rollback(&table.open(), &options(&[]), &request).unwrap();
        assert_eq!(contents(&table), before);

        assert_eq!(roll_back(&table.open(), Target::At(time.clone())).unwrap(), preview);
        let counts = (preview.undone[0].deleted.len(), preview.undone[0].cancelled_in.len());
        assert_eq!(counts, if version == 6 { (2, 1) } else { (3, 0) });
        let timeline = table.open().timeline().unwrap();
        let record: RollbackMetadata = timeline.read(timeline.entries().last().unwrap()).unwrap();
        assert_eq!(record.commits_rollback, [time]);
        assert_eq!(record.partition_metadata["a"].rollback_log_files.len(), counts.1);
        assert_rows_for_good(table, &rows);
    }
}

#[test]
fn a_write_with_a_fresh_heartbeat_is_not_rolled_back_even_by_name() {
    let mut table = with_log(9);
    let time = table.commit().leave_inflight();
    table.write(&format!(".hoodie/.heartbeat/{time}"), b"");
    assert_eq!(kind(roll_back(&table.open(), Target::At(time))), ErrorKind::Conflict);
}

#[test]
fn a_dead_clustering_loses_its_files_and_keeps_its_plan_unless_named() {
    let table = small_files(9);
    let files = data_files(&table);
    let fault = |_, path: &str| if path.ends_with(".replacecommit") { Fault::Kill } else { Fault::None };
    run(&table.open_faulty(fault), &[], &Request::default()).unwrap_err();

    let survivor = table.open_faulty(|_, _| Fault::None);
    let undone = roll_back(&survivor, Target::Dead).unwrap().undone.remove(0);
    assert_eq!((undone.plan_kept, data_files(&table), pending(&table).len()), (true, files, 1));
    roll_back(&survivor, Target::At(undone.instant.time)).unwrap();
    assert_eq!(pending(&table).len(), 0);
}

#[test]
fn a_version_6_compaction_keeps_its_plan_once_logs_are_named_after_it() {
    let mut table = with_log(6);
    let time = table.start_compaction("a", &file_id(0), json!([[0, "a"], [1, "b"]]));
    table.commit().log("a", &file_id(0), json!([[0, "c"]])).complete();
    let undone = roll_back(&table.open(), Target::At(time.clone())).unwrap().undone.remove(0);
    assert_eq!((undone.plan_kept, undone.deleted.len()), (true, 1));
    assert_eq!(kind(roll_back(&table.open(), Target::At(time))), ErrorKind::Unsupported);
    assert_eq!(table.rows(), ["0|c", "1|b"]);
}

#[test]
fn the_newest_writes_are_undone_one_by_one() {
    for version in VERSIONS {
        let (mut table, id) = (with_log(version), file_id(0));
        let mut states = vec![table.rows()];
        table.compact("a", &id, json!([[0, "a"], [1, "b"]]));
        states.push(table.rows());
        table.commit().log("a", &id, json!([[0, "c"]])).complete();
        states.push(table.rows());
        run_all(&table, &[]);
        states.push(table.rows());
        table.delete_partition("a");

        for rows in states.iter().rev() {
            roll_back(&table.open(), Target::Latest).unwrap();
            assert_eq!(table.rows(), *rows);
        }
        assert_eq!(data_files(&table).len(), 2);
        assert_rows_for_good(table, &states[0]);
    }
}

#[test]
fn a_completed_write_stays_if_undoing_it_would_lose_data() {
    let refusal = |table: &TestTable, target| {
        let before = contents(table);
        let error = roll_back(&table.open(), target).unwrap_err();
        assert_eq!(contents(table), before);
        error.to_string()
    };
    let mut table = cow(9);
    let times = rewrite(&mut table, 4);
    assert!(refusal(&table, Target::At(times[2].clone())).contains("only the newest"));
    assert!(refusal(&table, Target::At("1".to_owned())).contains("is not a write"));
    clean(&table, ONE_VERSION);
    assert!(refusal(&table, Target::Latest).contains("has been cleaned"));
    archive(&table, &[("archive.min_commits", "1"), ("archive.max_commits", "2")]);
    assert!(refusal(&table, Target::Latest).contains("has been archived"));
    save(&table.open(), None).unwrap();
    assert!(refusal(&table, Target::Latest).contains("has a savepoint"));
    table.commit().leave_inflight();
    assert!(refusal(&table, Target::Latest).contains("builds on"));
}

#[test]
fn a_savepoint_names_the_files_of_its_commit_and_is_made_once() {
    for version in VERSIONS {
        let mut table = with_log(version);
        let (time, files) = (times_of(&table, Action::DeltaCommit).remove(1), data_files(&table));
        run_all(&table, &[]);
        idle(&mut table, 1);
        let request =
            savepoint::Request { instant: Some(time.clone()), user: "ops".into(), comment: "why".into() };
        let made = savepoint::create(&table.open(), &options(&[]), &request).unwrap();
        assert_eq!((&*made.user, &*made.comment), ("ops", "why"));
        assert_eq!(save(&table.open(), Some(&time)).unwrap(), made);
        assert_eq!(savepoint::list(&table.open()).unwrap(), [made]);

        let timeline = table.open().timeline().unwrap();
        let entry = timeline.entries().iter().find(|entry| entry.action == Action::Savepoint).unwrap();
        let record: SavepointMetadata = timeline.read(entry).unwrap();
        let names = record.partition_metadata["a"].savepoint_data_file.iter();
        assert_eq!(BTreeSet::from_iter(names.map(|name| format!("a/{name}"))), files);
    }
}

#[test]
fn a_commit_whose_files_are_cleaned_cannot_be_saved() {
    for settings in [ONE_COMMIT, ONE_VERSION] {
        let mut table = cow(9);
        let times = rewrite(&mut table, 3);
        clean(&table, settings);
        assert!(
            save(&table.open(), Some(&times[0])).unwrap_err().to_string().contains("can no longer be saved")
        );
    }
}

#[test]
fn a_restore_undoes_logs_compactions_clusterings_and_plans_despite_a_clean() {
    for version in VERSIONS {
        let (table, rows) = eventful(version);
        assert!(!clean(&table, ONE_VERSION).is_empty());
        let before = contents(&table);
        let request = restore::Request { dry_run: true, ..Default::default() };
        let preview = restore::restore(&table.open(), &options(&[]), &request).unwrap();
        assert_eq!(contents(&table), before);

        let report = restore(&table.open()).unwrap();
        assert_eq!((report.undone.len(), &report.undone), (6, &preview.undone));
        let timeline = table.open().timeline().unwrap();
        let record: RestoreMetadata =
            timeline.read(timeline.find(&report.instant.unwrap()).unwrap()).unwrap();
        assert_eq!((record.instants_to_rollback.len(), record.hoodie_restore_metadata.len()), (6, 6));
        assert_eq!(restore(&table.open()).unwrap().instant, None);
        assert_rows_for_good(table, &rows);
    }
}

#[test]
fn a_savepoint_is_restored_after_an_older_clustering_was_cleaned_and_archived() {
    let mut table = small_files(9);
    run_all(&table, &[]);
    idle(&mut table, 1);
    let rows = table.rows();
    save(&table.open(), None).unwrap();
    table.delete_partition("a");
    idle(&mut table, 3);
    assert_eq!(
        (clean(&table, ONE_COMMIT).deleted.len(), archive(&table, SHORT_TIMELINE).archived.len()),
        (6, 4)
    );
    restore(&table.open()).unwrap();
    assert_eq!(table.rows(), rows);
}

#[test]
fn a_restore_is_refused_past_another_savepoint_a_running_write_or_a_lost_file() {
    let mut table = cow(9);
    let times = rewrite(&mut table, 2);
    assert_eq!(kind(restore(&table.open())), ErrorKind::Usage);
    times.iter().for_each(|time| drop(save(&table.open(), Some(time)).unwrap()));
    let request = restore::Request { savepoint: Some(times[0].clone()), dry_run: false };
    assert_eq!(kind(restore::restore(&table.open(), &options(&[]), &request)), ErrorKind::Usage);

    std::fs::remove_file(table.file(data_files(&table).last().unwrap())).unwrap();
    idle(&mut table, 1);
    assert!(restore(&table.open()).unwrap_err().to_string().contains("is missing"));
    table.commit().leave_inflight();
    assert_eq!(kind(restore(&table.open())), ErrorKind::Conflict);
}

#[test]
fn a_restore_is_refused_once_java_has_archived_beyond_the_savepoint() {
    let mut table = cow(9);
    let times = rewrite(&mut table, 3);
    save(&table.open(), Some(&times[0])).unwrap();
    for path in contents(&table)
        .into_keys()
        .filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with(&times[1]))
    {
        std::fs::remove_file(path).unwrap();
    }
    assert!(restore(&table.open()).unwrap_err().to_string().contains("has been archived"));
}

#[test]
fn nothing_else_runs_on_a_half_undone_table() {
    let undoings: [fn(&Table) -> bool; 2] =
        [|table| restore(table).is_ok(), |table| roll_back(table, Target::Latest).is_ok()];
    for undo in undoings {
        let mut table = small_files(9);
        save(&table.open(), None).unwrap();
        rewrite(&mut table, 1);
        let fault = |_, path: &str| if path.ends_with(".parquet") { Fault::Reject } else { Fault::None };
        assert!(!undo(&table.open_faulty(fault)));

        assert_eq!(kind(run(&table.open(), &[NO_WAIT], &Request::default())), ErrorKind::Conflict);
        assert_eq!(kind(try_clean(&table.open(), ONE_VERSION)), ErrorKind::Conflict);
        assert_eq!(kind(save(&table.open(), None)), ErrorKind::Conflict);
    }
}
