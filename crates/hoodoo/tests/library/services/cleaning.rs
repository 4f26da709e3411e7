//! What a clean deletes, and what it must not.

use std::fs;

use chrono::{TimeDelta, Utc};
use hoodoo::ErrorKind;
use hoodoo::clean::Retention;
use hoodoo::cluster::Request;
use hoodoo_format::instant::{Instant, format_time};
use hoodoo_format::records::{CleanFile, CleanMetadata, CleanPlan, Record};
use hoodoo_testkit::Fault;

use super::*;
use crate::runs::{pending, publish, run, run_all, small_files};

/// Makes the table's cleans look like another engine's, of which Hoodoo has no notes.
fn disown_cleans(table: &TestTable) {
    let timeline = table.open().timeline().unwrap();
    for entry in timeline.entries().iter().filter(|entry| entry.action == Action::Clean) {
        let clean = CleanMetadata { extra_metadata: [].into(), ..timeline.read(entry).unwrap() };
        publish(table, entry, &clean.to_avro().unwrap());
    }
    fs::remove_dir_all(table.file(".hoodie/.aux")).unwrap();
}

fn request_as_java(table: &TestTable, time: &str, paths: &[String]) {
    let files = paths.iter().map(|path| CleanFile { file_path: path.clone(), ..CleanFile::default() });
    let plan = CleanPlan {
        policy: "KEEP_LATEST_COMMITS".to_owned(),
        version: 2,
        file_paths_to_be_deleted_per_partition: [("a".to_owned(), files.collect())].into(),
        ..CleanPlan::default()
    };
    publish(table, &Instant::requested(time, Action::Clean), &plan.to_avro().unwrap());
}

#[test]
fn by_commits_keeps_the_retained_slices_and_the_one_before() {
    for version in VERSIONS {
        let mut table = cow(version);
        let times = rewrite(&mut table, 6);
        let rows = table.rows();
        let report = clean(&table, &[("hoodie.cleaner.commits.retained", "2")]);
        assert_eq!((stored(&table, &times), table.rows()), (Vec::from_iter(&times[3..]), rows));

        let timeline = table.open().timeline().unwrap();
        let entry = timeline.find(&report.instants[0]).unwrap();
        let (plan, result): (CleanPlan, CleanMetadata) =
            (timeline.read_plan(entry).unwrap(), timeline.read(entry).unwrap());
        let uris: Vec<_> = report.deleted.iter().map(|path| table.open().storage().uri(path)).collect();
        assert_eq!(Vec::from_iter(plan.files().map(|(_, path)| path)), uris);
        assert_eq!(
            Vec::from_iter(result.files().map(|(folder, name)| format!("{folder}/{name}"))),
            report.deleted
        );
        assert_eq!((plan.version, result.version, result.total_files_deleted), (2, 2, 3));
        assert_eq!(
            [&result.earliest_commit_to_retain, &result.last_completed_commit_timestamp],
            [&times[4], &times[5]]
        );
        assert_sound(&table);
    }
}

#[test]
fn by_hours_keeps_what_was_current_inside_the_window() {
    for version in VERSIONS {
        let mut table = cow(version);
        let mut times = rewrite(&mut table, 3);
        let hour_ago = format_time((Utc::now() - TimeDelta::hours(1)).naive_utc());
        publish(&table, &Instant::completed(hour_ago, Action::Indexing, None), b"");
        times.extend(rewrite(&mut table, 2));

        clean(&table, &[("clean.policy", "KEEP_LATEST_BY_HOURS"), ("clean.retain_hours", "2")]);
        assert_eq!(stored(&table, &times), Vec::from_iter(&times[2..]));
    }
}

#[test]
fn by_versions_keeps_the_newest_slices_whole() {
    for version in VERSIONS {
        let (mut table, id) = (mor(version), file_id(0));
        table.commit().log("a", &id, json!([[0, "log only"]])).complete();
        let first = data_files(&table);
        for name in ["b", "c"] {
            table.compact("a", &id, json!([[0, "base"]]));
            table.commit().log("a", &id, json!([[0, name]])).complete();
        }
        let report = clean(&table, &[ONE_VERSION[0], ("clean.retain_file_versions", "2")]);
        assert_eq!((report.deleted, data_files(&table).len()), (Vec::from_iter(first), 4));
        assert_eq!((clean(&table, ONE_VERSION).deleted.len(), table.rows()), (2, vec!["0|c".to_owned()]));
    }
}

#[test]
fn a_clean_with_nothing_to_do_and_a_dry_run_write_nothing() {
    let mut table = cow(9);
    rewrite(&mut table, 30);
    let before = contents(&table);
    assert!(clean(&table, &[]).is_empty());
    let preview =
        clean::clean(&table.open(), &options(ONE_COMMIT), &clean::Request { dry_run: true }).unwrap();
    assert_eq!(contents(&table), before);
    assert_eq!((preview.deleted.len(), preview.deleted), (28, clean(&table, ONE_COMMIT).deleted));
}

#[test]
fn replaced_groups_go_once_the_retention_has_passed_their_replace_commit() {
    for version in VERSIONS {
        let mut table = small_files(version);
        let rows = table.rows();
        run_all(&table, &[]);
        assert!(clean(&table, ONE_COMMIT).is_empty());
        idle(&mut table, 1);
        assert_eq!((clean(&table, ONE_COMMIT).deleted.len(), table.rows()), (6, rows));
    }
}

#[test]
fn change_data_goes_with_its_slice() {
    for version in VERSIONS {
        let mut table = cow(version);
        let times = rewrite(&mut table, 3);
        for time in &times {
            table.write(&format!("a/.{}_{time}.log.1_0-1-0.cdc", file_id(0)), b"changes");
        }
        clean(&table, ONE_COMMIT);
        assert_eq!((stored(&table, &times), data_files(&table).len()), (Vec::from_iter(&times[1..]), 4));
    }
}

#[test]
fn an_emptied_partition_goes_but_not_one_inside_it() {
    let mut table = small_files(9);
    table.commit().base("a/inner", &file_id(20), json!([[20, "inner"]])).complete();
    table.delete_partition("a");
    table.delete_partition("b");
    assert_eq!(clean(&table, ONE_VERSION).deleted_partitions, ["a", "b"]);
    assert!(!table.file("b").exists() && !table.file("a/.hoodie_partition_metadata").exists());
    assert_eq!(table.rows(), ["20|inner"]);
}

#[test]
fn an_emptied_partition_stays_marked_while_a_write_is_pending() {
    let mut table = small_files(9);
    table.delete_partition("a");
    table.commit().leave_inflight();
    let report = clean(&table, ONE_VERSION);
    assert_eq!((report.deleted.len(), report.deleted_partitions.len()), (3, 0));
    assert!(table.file("a/.hoodie_partition_metadata").exists());
}

#[test]
fn a_savepoint_keeps_its_slices_until_it_is_deleted() {
    for version in VERSIONS {
        let mut table = cow(version);
        let times = rewrite(&mut table, 4);
        save(&table.open(), Some(&times[1])).unwrap();
        idle(&mut table, 1);
        clean(&table, ONE_COMMIT);
        assert_eq!(stored(&table, &times), [&times[1], &times[3]]);
        savepoint::delete(&table.open(), &options(&[]), &times[1], false).unwrap();
        clean(&table, ONE_COMMIT);
        assert_eq!(stored(&table, &times), [&times[3]]);
    }
}

#[test]
fn a_pending_write_keeps_its_files_and_the_slice_it_reads() {
    let mut table = cow(9);
    let mut times = rewrite(&mut table, 3);
    times.push(table.commit().base("a", &file_id(1), json!([[1, "slow"]])).leave_inflight());
    times.extend(rewrite(&mut table, 3));
    assert_eq!(clean(&table, ONE_COMMIT).earliest_retained.as_ref(), Some(&times[2]));
    assert_eq!(stored(&table, &times), Vec::from_iter(&times[1..]));
}

#[test]
fn v5_a_slow_log_outlives_the_slice_that_was_current_when_it_began() {
    for settings in [ONE_COMMIT, ONE_VERSION] {
        let (mut table, id) = (mor(9), file_id(0));
        let first = table.commit().base("a", &id, json!([[0, "a"], [1, "a"]])).complete();
        let slow = table.commit().log("a", &id, json!([[1, "slow"]])).leave_inflight();
        table.compact("a", &id, json!([[0, "a"], [1, "a"]]));
        table.complete_late(&slow, "a");
        let compaction = table.start_compaction("a", &id, json!([[0, "a"], [1, "slow"]]));
        table.commit().log("a", &id, json!([[0, "later"]])).complete();
        idle(&mut table, 3);

        clean(&table, settings);
        let times = [first, slow, compaction];
        assert_eq!(stored(&table, &times), Vec::from_iter(&times[1..]));
        assert_eq!(table.rows(), ["0|later", "1|slow"]);
    }
}

#[test]
fn v5_the_input_of_a_pending_compaction_stays_until_it_completes() {
    for version in VERSIONS {
        let (mut table, id) = (mor(version), file_id(0));
        table.commit().base("a", &id, json!([[0, "a"], [1, "a"]])).complete();
        table.commit().log("a", &id, json!([[1, "b"]])).complete();
        let input = data_files(&table);
        let compaction = table.start_compaction("a", &id, json!([[0, "a"], [1, "b"]]));
        table.commit().log("a", &id, json!([[0, "c"]])).complete();
        rewrite_elsewhere(&mut table, 4);
        assert!(clean(&table, ONE_COMMIT).deleted.iter().all(|path| path.starts_with("b/")));

        table.complete_late(&compaction, "a");
        assert_eq!(clean(&table, ONE_COMMIT).deleted, Vec::from_iter(input));
        assert_eq!(table.rows(), ["0|c", "1|b", "9|b"]);
    }
}

fn rewrite_elsewhere(table: &mut TestTable, count: usize) {
    (0..count).for_each(|_| drop(table.commit().base("b", &file_id(9), json!([[9, "b"]])).complete()));
}

#[test]
fn v2_a_failed_delete_leaves_the_clean_pending_for_a_retry() {
    for version in VERSIONS {
        let mut table = cow(version);
        let times = rewrite(&mut table, 5);
        let stubborn = times[1].clone();
        let fault = move |_, path: &str| if path.contains(&stubborn) { Fault::Reject } else { Fault::None };
        let error = try_clean(&table.open_faulty(fault), ONE_COMMIT).unwrap_err();
        assert!(error.to_string().contains("stays pending"), "{error}");
        assert_eq!(pending(&table).len(), 1);

        // The retry honours the plan, whatever its own retention is.
        assert_eq!(clean(&table, &[]).instants, times_of(&table, Action::Clean));
        assert_eq!((pending(&table).len(), stored(&table, &times)), (0, Vec::from_iter(&times[3..])));
    }
}

#[test]
fn a_copied_plan_never_leads_out_of_the_table_nor_to_a_current_file() {
    let (mut table, mut original) = (cow(9), cow(9));
    let (times, _) = (rewrite(&mut table, 2), rewrite(&mut original, 2));
    let mut paths: Vec<_> =
        data_files(&original).iter().map(|path| original.open().storage().uri(path)).collect();
    paths.push(original.open().storage().uri("a/.hoodie_partition_metadata"));
    request_as_java(&table, "20240102000000000", &paths);

    let before = contents(&original);
    assert_eq!(clean(&table, &[]).instants, ["20240102000000000"]);
    assert_eq!((stored(&table, &times), contents(&original)), (vec![&times[1]], before));
    assert_sound(&table);
}

#[test]
fn a_clean_that_another_writer_has_just_begun_is_left_to_it() {
    let mut table = cow(9);
    rewrite(&mut table, 2);
    let path = table.open().storage().uri(data_files(&table).first().unwrap());
    request_as_java(&table, &format_time(Utc::now().naive_utc()), &[path]);
    assert_eq!(try_clean(&table.open(), &[]).unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(data_files(&table).len(), 2);
}

#[test]
fn a_second_clean_lists_only_the_partitions_in_which_something_was_superseded() {
    for settings in [ONE_COMMIT, ONE_VERSION] {
        let mut table = small_files(9);
        rewrite(&mut table, 3);
        idle(&mut table, 1);
        assert_eq!(clean(&table, settings).partitions_listed, 2);

        table.commit().base("c", &file_id(30), json!([[30, "appended"]])).complete();
        idle(&mut table, 1);
        assert_eq!(clean(&table, settings).partitions_listed, 0);

        rewrite(&mut table, 1);
        idle(&mut table, 1);
        let report = clean(&table, settings);
        assert_eq!((report.partitions_listed, report.deleted.len()), (1, 1));
    }
}

#[test]
fn what_was_superseded_by_a_commit_since_archived_is_still_cleaned() {
    let mut table = cow(9);
    rewrite(&mut table, 3);
    clean(&table, ONE_COMMIT);
    rewrite(&mut table, 2);
    idle(&mut table, 4);
    archive(&table, SHORT_TIMELINE);
    clean(&table, ONE_COMMIT);
    assert_eq!(data_files(&table).len(), 1);
}

#[test]
fn with_no_retention_given_it_keeps_what_the_tables_writer_keeps() {
    let default = Retention { commits: Some(30), ..Retention::default() };
    let cases: [(Settings, _, _); 3] = [
        (&[("clean.retain_commits", "33")], Retention { commits: Some(33), ..default }, 34),
        (&[("clean.retain_commits", "3")], default, 6),
        (
            &[ONE_VERSION[0], ("clean.retain_file_versions", "34")],
            Retention { versions: Some(34), ..default },
            34,
        ),
    ];
    for (writers, expected, files) in cases {
        let mut table = cow(6);
        rewrite(&mut table, 36);
        clean(&table, writers);
        disown_cleans(&table);
        for _ in 0..2 {
            rewrite(&mut table, 1);
            assert_eq!(clean(&table, &[]).retention, expected);
        }
        assert_eq!(data_files(&table).len(), files);
        assert_eq!(clean(&table, ONE_COMMIT).retention.commits, Some(1));
    }
}

#[test]
fn a_writer_that_cleans_by_hours_keeps_its_window() {
    let mut table = cow(9);
    rewrite(&mut table, 3);
    clean(&table, &[("clean.policy", "KEEP_LATEST_BY_HOURS")]);
    disown_cleans(&table);
    let recent = rewrite(&mut table, 33);
    assert!(clean(&table, &[]).retention.hours >= Some(24));
    assert_eq!(stored(&table, &recent).len(), 33);
}

#[test]
fn a_clustering_cleans_only_when_cleaning_is_not_asynchronous() {
    let table = small_files(9);
    assert_eq!((run_all(&table, ONE_VERSION).clean, data_files(&table).len()), (None, 8));

    let table = small_files(9);
    let report = run_all(&table, &[ONE_VERSION, &[("clean.async.enabled", "false")]].concat());
    assert_eq!((report.clean.unwrap().deleted.len(), data_files(&table).len()), (6, 2));
}

#[test]
fn a_failed_clean_does_not_fail_the_clustering_before_it() {
    let table = small_files(9);
    let faulty =
        table.open_faulty(|_, path| if path.contains(".clean") { Fault::Reject } else { Fault::None });
    let settings = [ONE_VERSION, &[("clean.async.enabled", "false")]].concat();
    let report = run(&faulty, &settings, &Request::default()).unwrap();
    assert_eq!((report.after.files, report.clean_error.is_some(), table.slices().len()), (2, true, 2));
}

#[test]
fn keeping_nothing_is_refused() {
    let error = try_clean(&cow(9).open(), &[("clean.retain_commits", "0")]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Usage);
}
