use hoodoo::read::Query;
use hoodoo::{ErrorKind, archive, clean, compact, savepoint};
use hoodoo_testkit::{TestTable, columns, file_id, json};

use super::try_scan;
use crate::runs::{options, run_all};
use crate::writes::*;

const NO_METADATA: (&str, &str) = ("metadata.enabled", "false");

fn as_of(time: &str) -> Query {
    Query { as_of: Some(time.to_owned()), ..Query::default() }
}

fn range(from: &str, to: &str) -> Query {
    Query { from: Some(from.to_owned()), to: Some(to.to_owned()), ..Query::default() }
}

fn rows(table: &TestTable, query: &Query) -> Vec<String> {
    try_scan(table, query).unwrap().0
}

/// A table, and after each of its commits the commit's time and the table's rows.
fn history(kind: &[(&str, &str)]) -> (TestTable, Vec<(String, Vec<String>)>) {
    let table = created(
        json!([[1, "a", 1, "one"], [2, "b", 1, "two"]]),
        &[kind, &[NO_SERVICES, NO_METADATA]].concat(),
    );
    let mut states = Vec::new();
    let mut note = || {
        let timeline = table.open().timeline().unwrap();
        states.push((timeline.completed_writes().next_back().unwrap().time.clone(), table.rows()));
    };
    let write = |rows, name| put(&table, rows, &[operation(name), NO_SERVICES, NO_METADATA]);
    note();
    write(json!([[1, "a", 2, "uno"]]), "upsert");
    note();
    write(json!([[3, "a", 3, "three"]]), "insert");
    note();
    if kind.contains(&MOR) {
        let now = options(&[("compaction.delta_commits", "1"), NO_SERVICES]);
        assert_eq!(compact::compact(&table.open(), &now, &Default::default()).unwrap().compactions.len(), 1);
    }
    assert_eq!(run_all(&table, &[NO_SERVICES]).clusterings.len(), 1);
    note();
    write(json!([[4, "b", 4, "four"]]), "insert_overwrite");
    note();
    write(json!([[3, "a", 5, null]]), "delete");
    note();
    write(json!([[4, "b", 6, "vier"]]), "upsert");
    note();
    (table, states)
}

fn archive_all(table: &TestTable) {
    let short =
        options(&[("archive.min_commits", "2"), ("archive.max_commits", "3"), ("clean.retain_commits", "1")]);
    archive::archive(&table.open(), &short, &Default::default()).unwrap();
}

#[test]
fn the_past_is_read_whole_or_refused() {
    let by_versions = [("clean.policy", "KEEP_LATEST_FILE_VERSIONS"), ("clean.retain_file_versions", "1")];
    for (number, kind) in every_kind().enumerate() {
        let (table, states) = history(&kind);
        let time = |commit: usize| states[commit].0.as_str();
        for (time, then) in &states {
            assert_eq!(rows(&table, &as_of(time)), *then, "{kind:?} {time}");
        }
        assert_eq!(rows(&table, &as_of("2001-02-03")), [""; 0]);
        assert_eq!(rows(&table, &as_of("2999-01-01 10:00")), table.rows());
        assert_eq!(rows(&table, &range(time(1), time(1))), ["1|a|2|uno"]);
        assert_eq!(rows(&table, &range(time(1), time(3))), ["1|a|2|uno", "3|a|3|three"], "{kind:?}");
        assert_eq!(rows(&table, &range(time(3), time(3))), [""; 0], "clustering changes no row");
        assert_eq!(rows(&table, &range(time(2), "latest")), ["4|b|6|vier"]);
        assert_eq!(rows(&table, &range("earliest", time(2))), states[2].1);
        let newest = try_scan(&table, &range(time(6), "latest")).unwrap().1;
        assert_eq!(newest.file_groups - newest.skipped.total(), 1, "{kind:?}");

        let retention = if number % 4 < 2 { &[("clean.retain_commits", "2")][..] } else { &by_versions };
        assert!(!clean::clean(&table.open(), &options(retention), &Default::default()).unwrap().is_empty());
        for is_archived in [false, true] {
            let answers = states.iter().map(|(time, then)| match try_scan(&table, &as_of(time)) {
                Ok((found, _)) => {
                    assert_eq!(found, *then, "{kind:?} {time} {is_archived}");
                    true
                }
                Err(error) => {
                    assert!(error.to_string().contains("cleaned"), "{error}");
                    false
                }
            });
            let answers: Vec<_> = answers.collect();
            assert!(!answers[..4].contains(&true) && answers[6], "{kind:?} {answers:?}");
            assert_eq!(rows(&table, &range(time(1), "latest")), ["1|a|2|uno", "4|b|6|vier"]);
            archive_all(&table);
        }
    }
}

#[test]
fn a_clean_that_has_been_archived_still_counts() {
    for version in [6, 9] {
        let mut table = TestTable::cow(version, &columns("id long, name string"));
        let first = table.commit().base("a", &file_id(0), json!([[0, "old"]])).complete();
        let by_versions =
            options(&[("clean.policy", "KEEP_LATEST_FILE_VERSIONS"), ("clean.retain_file_versions", "1")]);
        for (id, name) in [(0, "new"), (1, "a"), (1, "b"), (1, "c"), (1, "d")] {
            table.commit().base("a", &file_id(id), json!([[id, name]])).complete();
            clean::clean(&table.open(), &by_versions, &Default::default()).unwrap();
        }
        archive_all(&table);
        let error = try_scan(&table, &as_of(&first)).unwrap_err();
        assert!(error.to_string().contains("has been archived"), "{error}");
    }
}

#[test]
fn a_savepoint_keeps_its_time_readable() {
    let (table, states) = history(&[]);
    let request = savepoint::Request { instant: Some(states[1].0.clone()), ..Default::default() };
    savepoint::create(&table.open(), &options(&[]), &request).unwrap();
    clean::clean(&table.open(), &options(&[("clean.retain_commits", "1")]), &Default::default()).unwrap();
    assert_eq!(rows(&table, &as_of(&states[1].0)), states[1].1);
    assert!(try_scan(&table, &as_of(&states[0].0)).is_err());
}

#[test]
fn a_slow_commit_counts_from_its_completion_and_archived_ones_are_found() {
    for version in [6, 8, 9] {
        let mut table = TestTable::cow(version, &columns("id long"));
        table.commit().base("a", &file_id(0), json!([[0]])).complete();
        let slow = table.commit().base("a", &file_id(1), json!([[1]])).leave_inflight();
        let quick = table.commit().base("a", &file_id(2), json!([[2]])).complete();
        assert_eq!(rows(&table, &as_of(&quick)), ["0", "2"]);
        table.complete_late(&slow, "a");
        for id in 3..7 {
            table.commit().base("a", &file_id(id), json!([[id]])).complete();
        }
        for _ in 0..2 {
            let found =
                [as_of(&quick), as_of(&slow), range(&quick, "latest")].map(|it| rows(&table, &it).concat());
            assert_eq!(found, if version == 6 { ["012", "01", "23456"] } else { ["02", "012", "123456"] });
            archive_all(&table);
            assert!(table.open().timeline().unwrap().find(&quick).is_none());
        }
    }
}

#[test]
fn the_past_has_the_columns_of_its_time() {
    let mut table = TestTable::cow(9, &columns("id long"));
    let first = table.commit().base("", "f", json!([[1]])).complete();
    table.evolve(&columns("id long, name string"));
    table.commit().base("", "g", json!([[2, "two"]])).complete();
    assert_eq!(rows(&table, &as_of(&first)), ["1"]);
    assert_eq!(rows(&table, &range(&first, "latest")), ["1|null", "2|two"]);
}

#[test]
fn a_range_needs_commit_times() {
    let mut table = TestTable::cow(9, &columns("id long")).with("hoodie.populate.meta.fields", "false");
    let first = table.commit().base("", "f", json!([[1]])).complete();
    assert_eq!(try_scan(&table, &range(&first, "latest")).unwrap_err().kind(), ErrorKind::Unsupported);
}
