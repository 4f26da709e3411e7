//! Each service, killed at each of its writes and then run again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hoodoo_testkit::Fault;

use super::archival::history_rows;
use super::undoing::eventful;
use super::*;
use crate::runs::{pending, run_all, small_files};

/// `check` gets the table as each kill left it, and a way to open it for the next run.
fn kill_at_every_write<T>(
    make: impl Fn() -> TestTable,
    service: impl Fn(&Table) -> Result<T>,
    check: impl Fn(&TestTable, &Table),
) {
    for number in 0.. {
        let (table, fired) = (make(), Arc::new(AtomicBool::new(false)));
        let fire = Arc::clone(&fired);
        let faulty = table.open_faulty(move |write, _| {
            fire.fetch_or(write == number, Ordering::SeqCst);
            if write == number { Fault::Kill } else { Fault::None }
        });
        let result = service(&faulty);
        if !fired.load(Ordering::SeqCst) {
            result.unwrap();
            return assert!(number > 2, "only {number} writes");
        }
        println!("killed at write {number}");
        check(&table, &table.open_faulty(|_, _| Fault::None));
        assert_eq!(pending(&table), [""; 0]);
        assert_sound(&table);
    }
}

/// A table with a metadata table, whose six files a clustering has replaced.
fn clustered(version: u32, is_saved: bool) -> TestTable {
    let table = small_files(version).with_metadata(&["files", "column_stats"]);
    if is_saved {
        save(&table.open(), None).unwrap();
    }
    run_all(&table, &[]);
    table
}

#[test]
fn a_killed_clean_is_finished_by_the_next() {
    for version in [6, 9] {
        let rows = small_files(version).rows();
        let service = |table: &Table| try_clean(table, ONE_VERSION);
        kill_at_every_write(
            || clustered(version, false),
            service,
            |table, next| {
                assert_eq!(table.rows(), rows);
                service(next).unwrap();
                assert_eq!((&table.rows(), data_files(table).len()), (&rows, 2));
            },
        );
    }
}

#[test]
fn a_killed_archival_loses_no_instant() {
    for version in [6, 9] {
        // Nine files are in the archive, so the tenth makes them merge.
        let make = || {
            let mut table = small_files(version);
            for _ in 0..if version == 6 { 1 } else { 9 } {
                idle(&mut table, 1);
                archive(&table, &[("archive.min_commits", "1"), ("archive.max_commits", "2")]);
                idle(&mut table, 1);
            }
            idle(&mut table, 2);
            table
        };
        let (rows, service) = (make().rows(), |table: &Table| try_archive(table, SHORT_TIMELINE));
        kill_at_every_write(make, service, |table, next| {
            assert_eq!(table.rows(), rows);
            service(next).unwrap();
            assert_eq!(table.rows(), rows);
            if version > 6 {
                let archived: Vec<_> = history_rows(table).into_iter().map(|(time, ..)| time).collect();
                assert!(archived.is_sorted_by(|a, b| a < b));
                let all = BTreeSet::from_iter(archived.into_iter().chain(times_of(table, Action::Commit)));
                assert_eq!(all.len(), 23);
            }
        });
    }
}

#[test]
fn a_killed_rollback_of_a_pending_write_is_finished_by_the_next() {
    for version in [6, 9] {
        let make = || {
            let mut table = mor(version);
            table.commit().base("a", &file_id(0), json!([[0, "a"]])).complete();
            let mut table = table.with_metadata(&["files"]);
            let commit = table.commit().log("a", &file_id(0), json!([[0, "x"]]));
            commit.base("a", &file_id(1), json!([[1, "x"]])).leave_inflight();
            table
        };
        let service = |table: &Table| {
            let timeline = table.timeline()?;
            let pending = timeline.pending().next().map(|entry| Target::At(entry.time.clone()));
            roll_back(table, pending.unwrap_or_default())
        };
        kill_at_every_write(make, service, |table, next| {
            service(next).unwrap();
            assert_eq!(table.rows(), ["0|a"]);
        });
    }
}

#[test]
fn a_killed_rollback_of_a_commit_is_finished_by_the_next() {
    for version in [6, 9] {
        let (rows, files) = (small_files(version).rows(), data_files(&small_files(version)));
        let service = |table: &Table| roll_back(table, Target::Latest);
        kill_at_every_write(
            || clustered(version, false),
            service,
            |table, next| {
                assert_eq!(table.rows(), rows);
                let has_begun = !times_of(table, Action::Rollback).is_empty();
                roll_back(next, if has_begun { Target::Dead } else { Target::Latest }).unwrap();
                assert_eq!((&table.rows(), &data_files(table)), (&rows, &files));
            },
        );
    }
}

#[test]
fn a_killed_savepoint_is_made_by_the_next_run() {
    kill_at_every_write(
        || small_files(9),
        |table| save(table, None),
        |_, next| {
            assert_eq!(save(next, None).unwrap().files, 6);
        },
    );
}

#[test]
fn a_killed_restore_is_finished_by_the_next() {
    for version in [6, 9] {
        let rows = eventful(version).1;
        kill_at_every_write(
            || eventful(version).0,
            restore,
            |table, next| {
                table.try_rows().unwrap();
                restore(next).unwrap();
                assert_eq!((&table.rows(), times_of(table, Action::Restore).len()), (&rows, 1));
            },
        );
    }
}

#[test]
fn a_killed_restore_leaves_the_metadata_table_right_once_finished() {
    for version in [6, 9] {
        let files = data_files(&small_files(version));
        kill_at_every_write(
            || clustered(version, true),
            restore,
            |table, next| {
                restore(next).unwrap();
                assert_eq!(data_files(table), files);
            },
        );
    }
}
