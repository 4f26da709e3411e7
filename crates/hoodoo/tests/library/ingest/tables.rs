//! One table into another.

use hoodoo::ErrorKind::{Failed, Usage};
use hoodoo_testkit::json;

use super::*;
use crate::runs::run_all;
use crate::writes::{MOR, assert_sound, batch, created, input_of, operation, put, try_write, vacancy};

const NO_METADATA: (&str, &str) = QUICK[0];

fn follow(source: &TestTable) -> Source {
    Source::parse(source.location(), &options(&[])).unwrap()
}

#[test]
fn a_copy_has_the_same_layout_and_follows_updates_moves_deletes_and_new_columns() {
    for (version, of_source, of_copy) in [("6", "mor", "cow"), ("9", "cow", "mor")] {
        let hive = ("hoodie.datasource.write.hive_style_partitioning", "true");
        let settings =
            [("hoodie.write.table.version", version), ("table.type", of_source), hive, NO_METADATA];
        let source =
            created(json!([[1, "oslo", 5, "a"], [2, "oslo", 5, "b"], [3, "rome", 5, "c"]]), &settings);
        let copy = vacancy();
        drain(&copy, follow(&source), &[("table.type", of_copy)]);
        assert!(copy.file("city=oslo").is_dir() && copy.rows() == source.rows());

        put(&source, json!([[1, "rome", 6, "moved"], [2, "oslo", 1, "stale"]]), &[]);
        put(&source, json!([[3, "rome", 5, null], [2, "oslo", 5, null]]), &[operation("delete")]);
        let wider = batch(
            "id long, city string, ts long, name string, n int",
            json!([[4, "oslo", 1, "d", 7], [3, "rome", 9, "back", 8]]),
        );
        try_write(&source, input_of(vec![wider]), &[]).unwrap();
        assert_eq!(drain(&copy, follow(&source), &[]).commits, 1);
        assert_eq!(copy.rows(), ["1|rome|6|moved|null", "3|rome|9|back|8", "4|oslo|1|d|7"]);
        assert_eq!(types(&copy), types(&source));

        run_all(&source, &[("clustering.plan.strategy.sort.columns", "name")]);
        assert_eq!(drain(&copy, follow(&source), &[]).rows, 0);
        assert_eq!(drain(&copy, follow(&source), &[]).commits, 0);
        assert_sound(&copy);
    }
}

#[test]
fn a_key_that_returns_with_a_lower_ordering_value_returns_in_the_copy() {
    let (source, copy) = (created(json!([[1, "oslo", 5, "a"]]), &[NO_METADATA]), vacancy());
    drain(&copy, follow(&source), &[MOR]);
    put(&source, json!([[1, "oslo", 5, null]]), &[operation("delete")]);
    put(&source, json!([[1, "oslo", 1, "again"]]), &[]);
    drain(&copy, follow(&source), &[]);
    assert_eq!(copy.rows(), ["1|oslo|1|again"]);
}

#[test]
fn a_consumer_keeps_the_source_from_cleaning_what_the_copy_needs() {
    let (source, copy) =
        (created(json!([[1, "oslo", 1, "a"], [2, "oslo", 1, "b"]]), &[NO_METADATA]), vacancy());
    let request = Request { consumer: Some("copy".to_owned()), ..until_idle() };
    try_ingest(&copy, follow(&source), &[], &request).unwrap();
    let eager = ("clean.retain_commits", "1");
    put(&source, json!([[1, "oslo", 1, null]]), &[operation("delete"), eager]);
    (2..5).for_each(|ts| drop(put(&source, json!([[2, "oslo", ts, "b"]]), &[eager])));
    let lag = || hoodoo::stream::consumers(&source.open()).unwrap()[0].commits_behind;
    assert_eq!(lag(), 4);
    try_ingest(&copy, follow(&source), &[], &request).unwrap();
    assert_eq!((copy.rows(), lag()), (source.rows(), 0));
}

#[test]
fn what_cannot_be_followed_is_refused() {
    let (source, log) = (created(json!([[1, "oslo", 5, "a"]]), &[NO_METADATA]), vacancy());
    assert_says(try_ingest(&source, follow(&source), &[], &until_idle()), Usage, "into itself");
    drain(&log, follow(&source), &[operation("insert")]);
    put(&source, json!([[1, "oslo", 6, "b"]]), &[]);
    assert_says(
        try_ingest(&log, follow(&source), &[operation("insert")], &until_idle()),
        Failed,
        "updated or deleted",
    );
}
