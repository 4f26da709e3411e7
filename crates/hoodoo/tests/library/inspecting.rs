//! `inspect`: what it finds, what it predicts and what it advises.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use hoodoo::inspect::{Report, Request, Standing, inspect};
use hoodoo::read::{self, Query};
use hoodoo::{ErrorKind, clean};
use hoodoo_testkit::{TestTable, columns, file_id, json};

use crate::runs::{SORT, contents, options, run_all, schedule, small_files};
use crate::writes::*;

fn texts(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|text| (*text).to_owned()).collect()
}

fn look(table: &TestTable, columns: &[&str], queries: &[&str], settings: &[(&str, &str)]) -> Report {
    let request = Request { columns: texts(columns), queries: texts(queries) };
    inspect(&table.open(), &request, &options(settings)).unwrap()
}

fn commands(table: &TestTable, report: &Report) -> Vec<String> {
    report.next.iter().map(|step| step.command.replace(table.location(), "T")).collect()
}

fn scanned(table: &TestTable, columns: &[&str], filter: &str) -> u64 {
    let query = Query { columns: texts(columns), filter: Some(filter.to_owned()), ..Query::default() };
    let mut scan = read::snapshot(&table.open(), &query, &options(&[])).unwrap();
    scan.by_ref().for_each(|batch| drop(batch.unwrap()));
    scan.report().bytes_scanned
}

#[test]
fn files_logs_and_what_a_clean_frees_are_counted_and_nothing_is_written() {
    let mut table = TestTable::mor(9, &columns("id long, name string"));
    table.commit().base("a", "f", json!([[1, "x"]])).base("a", "g", json!([[2, "x"]])).complete();
    table.commit().base("b", "h", json!([[3, "x"]])).complete();
    table.compact("b", "h", json!([[3, "y"]]));
    table.commit().log("a", "f", json!([[1, "y"]])).complete();
    table.commit().log("a", "f", json!([[1, "z"]])).complete();
    let (before, retention) = (contents(&table), [("clean.retain_commits", "1")]);
    let report = look(&table, &[], &["name = 'z'"], &retention);
    assert_eq!(contents(&table), before);

    let partitions =
        report.files.partitions.iter().map(|it| (it.partition.as_str(), it.small_files, it.log_files));
    assert_eq!(partitions.collect::<Vec<_>>(), [("a", 2, 2), ("b", 1, 0)]);
    assert_eq!(
        report.files.histogram.iter().map(|it| (it.below, it.files)).collect::<Vec<_>>(),
        [(Some(16384), 3)]
    );
    assert_eq!(report.forecast.as_ref().unwrap().bytes_scanned, scanned(&table, &[], "name = 'z'"));
    let next = commands(&table, &report);
    assert_eq!((next[0].as_str(), next[2].as_str()), ("hoodoo compact T", "hoodoo clean T"));
    assert!(next[1].starts_with("hoodoo cluster T"));
    let cleaned = clean::clean(&table.open(), &options(&retention), &Default::default()).unwrap();
    assert_eq!(report.cleanable.map(|it| (it.files, it.bytes)), Some((1, cleaned.bytes)));
}

#[test]
fn depth_is_the_same_by_footers_and_by_the_metadata_table_and_sorting_brings_it_to_one() {
    for has_metadata in ["false", "true"] {
        let (table, settings) = (vacancy(), [KEY, operation("insert"), ("metadata.enabled", has_metadata)]);
        for file in 0..4 {
            put(&table, json!([[2 * file, "a", 0, null], [2 * file + 1, "z", 100, null]]), &settings);
        }
        let report = look(&table, &["ID", "city", "ts", "name"], &[], &[]);
        let depths = report.depths.iter().map(|it| (it.mean, it.max, it.files_without_bounds));
        assert_eq!(depths.collect::<Vec<_>>(), [(1.0, 1, 0), (4.0, 4, 0), (4.0, 4, 0), (0.0, 0, 4)]);
        assert_eq!(
            (report.depths[2].least.as_deref(), report.depths[2].greatest.as_deref()),
            (Some("0"), Some("100"))
        );

        run_all(&table, &[(SORT, "ts"), settings[2]]);
        let sorted = look(&table, &[], &[], &[]);
        assert_eq!((sorted.depths[0].column.as_str(), sorted.depths[0].max), ("ts", 1));
        assert!(sorted.to_string().ends_with("Nothing needs doing."), "{sorted}");
    }
}

#[test]
fn pending_instants_are_told_apart() {
    let mut table = small_files(6);
    let plan = schedule(&table, &[]);
    let old = table.commit().base("c", &file_id(20), json!([[20, "c"]])).leave_inflight();
    let inflight = std::fs::File::open(table.file(&format!(".hoodie/{old}.inflight"))).unwrap();
    inflight.set_modified(std::time::UNIX_EPOCH).unwrap();
    table.commit().base("c", &file_id(21), json!([[21, "c"]])).leave_inflight();
    let report = look(&table, &[], &[], &[]);
    let standings: Vec<_> = report.pending.iter().map(|pending| pending.standing).collect();
    assert_eq!(standings, [Standing::Scheduled, Standing::Stuck, Standing::Unknown]);
    assert_eq!(
        commands(&table, &report),
        [
            format!("hoodoo cluster T --mode execute --instant {plan}"),
            format!("hoodoo rollback T --instant {old}")
        ]
    );
}

#[test]
fn an_unfinished_restore_is_shown_with_its_remedy() {
    let table = small_files(6);
    let requested = ".hoodie/20990101000000000.restore.requested";
    table.write(requested, b"");
    std::fs::File::open(table.file(requested)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let report = look(&table, &[], &[], &[]);
    assert_eq!((commands(&table, &report)[0].as_str(), report.cleanable), ("hoodoo restore T", None));
}

#[test]
fn a_consumers_lag_is_shown() {
    use hoodoo::stream::{Checkpoint, Start, Stream};
    let table = created(json!([[1, "a", 1, "x"]]), &[]);
    let request = hoodoo::stream::Request { from: Start::Latest, ..Default::default() };
    let position = Stream::open(&table.open(), &request, None, &options(&[])).unwrap().position();
    Checkpoint::consumer(&table.open(), "billing", &options(&[])).unwrap().save(&position).unwrap();
    put(&table, json!([[1, "a", 2, "y"]]), &[]);
    assert!(look(&table, &[], &[], &[]).to_string().contains("billing  1 commit"));
}

#[test]
fn predictions_are_within_a_tenth_of_what_reads_then_scan() {
    let (table, mut random) = (vacancy(), fastrand::Rng::with_seed(1));
    let settings = [
        KEY,
        operation("insert"),
        ("hoodie.parquet.compression.codec", "zstd"),
        ("metadata.enabled", "false"),
    ];
    for first in [0, 45_000] {
        let ids = first..first + 45_000;
        let mut drawn = |most| {
            Arc::new(Int64Array::from_iter_values(ids.clone().map(|_| random.i64(0..most)))) as ArrayRef
        };
        let columns =
            [("x", drawn(1000)), ("y", drawn(1 << 40)), ("id", Arc::new(Int64Array::from_iter_values(ids)))];
        try_write(&table, input_of(vec![RecordBatch::try_from_iter(columns).unwrap()]), &settings).unwrap();
    }
    let queries = ["x BETWEEN 100 AND 150", "SELECT sum(y) FROM t WHERE x >= 700", "x > 5000"];
    let measured = || {
        [
            scanned(&table, &[], queries[0]),
            scanned(&table, &["y"], "x >= 700"),
            scanned(&table, &[], queries[2]),
        ]
    };
    let report = look(&table, &[], &queries, &[]);
    assert_eq!(commands(&table, &report), ["hoodoo cluster T --sort-by x"]);
    let forecast = report.forecast.unwrap();
    assert_eq!(forecast.queries.iter().map(|query| query.bytes_scanned).collect::<Vec<_>>(), measured());

    run_all(&table, &[(SORT, "x"), settings[3]]);
    for (predicted, found) in forecast.layouts[0].by_query.iter().zip(measured()) {
        assert!(predicted.abs_diff(found) <= found / 10, "{predicted} predicted, {found} scanned");
    }
    let again = look(&table, &[], &queries, &[]).forecast.unwrap();
    assert_eq!((again.bytes_scanned, again.recommended), (measured().iter().sum(), None));
}

#[test]
fn names_and_values_stay_text() {
    let hostile = "\u{1b}[2J</text><script>alert('x')</script>";
    let mut table = TestTable::cow(9, &columns("id long, name string"));
    table
        .commit()
        .base("<b>&", "f", json!([[1, hostile]]))
        .base("<b>&", "g", json!([[2, "\"<i>"]]))
        .complete();
    let report = look(&table, &["name"], &["name = '<u>'"], &[]);
    let (page, text) = (report.html(), report.to_string());
    assert!(["<script", "<b>", "<i>", "<u>", "\u{1b}"].iter().all(|markup| !page.contains(markup)), "{page}");
    assert!(page.contains("&#60;b&#62;&#38;") && !text.contains('\u{1b}'));
}

#[test]
fn an_empty_table_and_wrong_requests() {
    let table = TestTable::cow(9, &columns("id long, tags list<long>"));
    let report = look(&table, &["id"], &["id = 1"], &[]);
    assert!(report.next.is_empty() && report.html().contains("0 files"));
    for (columns, queries, cause) in [
        (&["di"][..], &[][..], "the nearest is id"),
        (&["tags"], &[], "has no order"),
        (&[], &["id = 1", "id ="], "query 2"),
        (&[], &["SELECT * FROM a JOIN b ON a.id = b.id"], "one table"),
    ] {
        let request = Request { columns: texts(columns), queries: texts(queries) };
        let error = inspect(&table.open(), &request, &options(&[])).unwrap_err();
        assert!(error.kind() == ErrorKind::Usage && error.to_string().contains(cause), "{error}");
    }
}
