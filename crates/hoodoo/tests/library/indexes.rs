//! Writes into tables that do not record how their keys are spelled or placed.

use hoodoo::ErrorKind;
use hoodoo::write::explain;
use hoodoo_format::bucket::Parsing;
use hoodoo_format::names::bucket_number;
use hoodoo_testkit::{TestTable, json};
use serde_json::Value;

use crate::runs::{contents, options};
use crate::writes::*;

const BUCKETS: &str = "hoodie.bucket.index.num.buckets";
const BUCKET_INDEX: (&str, &str) = ("index.type", "BUCKET");

fn rows(count: u32, ts: u32) -> Value {
    (0..count).map(|id| json!([id, "a", ts, "x"])).collect()
}

/// Rewrites the lines of `hoodie.properties`, to leave what another writer would have.
fn edit_properties(table: &TestTable, edit: impl Fn(&str) -> Option<&str>) {
    let text = std::fs::read_to_string(table.file(".hoodie/hoodie.properties")).unwrap();
    table.write(
        ".hoodie/hoodie.properties",
        Vec::from_iter(text.lines().filter_map(edit)).join("\n").as_bytes(),
    );
}

/// A bucket table as Java leaves one: its properties say nothing of the index.
fn unrecorded_buckets(count: &str, keys: u32) -> TestTable {
    let table = created(rows(keys, 1), &[BUCKET_INDEX, (BUCKETS, count)]);
    edit_properties(&table, |line| Some(line).filter(|line| !line.contains(".index.")));
    table
}

fn refusal(table: &TestTable, settings: &[(&str, &str)]) -> String {
    let before = (table.rows(), table.slices());
    let error = try_write(table, input(rows(5, 9)), settings).unwrap_err();
    assert_eq!((error.kind(), (table.rows(), table.slices())), (ErrorKind::Usage, before), "{error}");
    error.to_string()
}

#[test]
fn t7_upserts_follow_the_stored_spelling_of_a_lone_complex_key() {
    let complex = ("hoodie.datasource.write.keygenerator.type", "COMPLEX");
    for (is_bare, key) in [("true", "|42|a|42|"), ("false", "|id:42|a|42|")] {
        let encoding = ("hoodie.write.complex.keygen.new.encoding", is_bare);
        let table = created(rows(100, 1), &[complex, encoding, ("hoodie.write.table.version", "8")]);
        assert_eq!(put(&table, rows(100, 2), &[]).updated, 100);
        // An upgrade leaves the keys as they are.
        edit_properties(&table, |line| {
            Some(if line == "hoodie.table.version=8" { "hoodie.table.version=9" } else { line })
        });
        assert_eq!(put(&table, rows(100, 3), &[]).updated, 100);
        assert_eq!(table.rows().len(), 100);
        assert!(table.rows_with_meta().iter().any(|row| row.contains(key)), "{key}");
    }
}

#[test]
fn t9_odd_partition_values_are_stored_and_found_again() {
    let values = [json!("50%"), json!("a#b"), json!("x/y"), json!("two words"), json!("café"), json!(null)];
    let rows = |ts| Value::from_iter(values.iter().zip(0..).map(|(city, id)| json!([id, city, ts, "x"])));
    for (is_encoded, folders) in [("false", ["50%", "a#b", "x/y"]), ("true", ["50%25", "a%23b", "x%2Fy"])] {
        let table = created(rows(1), &[MOR, ("hoodie.datasource.write.partitionpath.urlencode", is_encoded)]);
        for folder in folders.into_iter().chain(["two words", "café", "__HIVE_DEFAULT_PARTITION__"]) {
            assert!(table.file(folder).join(".hoodie_partition_metadata").exists(), "{folder}");
        }
        assert_eq!((put(&table, rows(2), &[]).updated, table.rows().len()), (6, 6));
        assert_sound(&table);
    }
}

#[test]
fn each_key_lies_in_the_bucket_of_javas_hash() {
    let table = created(rows(50, 1), &[BUCKET_INDEX, (BUCKETS, "7")]);
    put(&table, rows(80, 2), &[operation("insert")]);
    let (slices, reader) = (table.slices(), table.reader().unwrap());
    assert_eq!((slices.len(), table.rows().len()), (7, 80));
    for slice in slices {
        let batches = reader.read(&slice, &[hoodoo::schema::RECORD_KEY], 64 << 20).unwrap();
        for key in batches.flat_map(|batch| hoodoo_testkit::row_texts(&batch.unwrap())) {
            assert_eq!(bucket_number(&slice.file_id), Some(Parsing::New.simple_hash(&key, &[]) % 7));
        }
    }
}

#[test]
fn a_bucket_count_is_worked_out_from_stored_keys_and_a_wrong_one_is_refused() {
    let table = unrecorded_buckets("6", 100);
    for wrong in ["3", "7", "12"] {
        assert!(refusal(&table, &[(BUCKETS, wrong)]).contains("the table has 6 buckets"));
    }
    assert_eq!(put(&table, rows(120, 2), &[]).updated, 100);
    assert_eq!((table.slices().len(), table.rows().len()), (6, 120));
}

#[test]
fn too_few_keys_to_tell_the_bucket_count_need_the_users() {
    // The one key's hash is 79, which leaves 1 for a count of 2, 3, 6 and more.
    let table = unrecorded_buckets("6", 1);
    assert!(refusal(&table, &[]).contains("allow 2 as well as 3"));
    assert!(refusal(&table, &[(BUCKETS, "4")]).contains("would double keys"));
    assert_eq!(put(&table, rows(2, 2), &[(BUCKETS, "6")]).updated, 1);
}

#[test]
fn the_index_that_a_table_shows_is_followed_and_cannot_be_contradicted() {
    let consistent = ("hoodie.index.bucket.engine", "CONSISTENT_HASHING");
    let (state, record) = (("index.type", "FLINK_STATE"), ("index.type", "GLOBAL_RECORD_LEVEL_INDEX"));
    let cases = [
        (created(rows(9, 1), &[]), "FLINK_STATE", BUCKET_INDEX),
        (created(rows(9, 1), &[record]), "RECORD_LEVEL_INDEX", ("index.global.enabled", "false")),
        (created(rows(9, 1), &[BUCKET_INDEX]), "BUCKET", (BUCKETS, "5")),
        (unrecorded_buckets("2", 9), "BUCKET", state),
        (unrecorded_buckets("2", 9), "BUCKET", consistent),
        (created(rows(9, 1), &[MOR, BUCKET_INDEX, consistent]), "BUCKET (CONSISTENT_HASHING)", record),
    ];
    for (table, index, contradiction) in cases {
        assert_eq!(explain(table.location(), &options(&[])).unwrap().index.unwrap(), index);
        let before = contents(&table);
        refusal(&table, &[contradiction]);
        assert_eq!(contents(&table), before, "{contradiction:?}");
    }
}

#[test]
fn a_record_index_is_built_for_a_table_that_has_rows() {
    let table = created(rows(20, 1), &[MOR]);
    put(&table, json!([[3, "b", 2, "moved"]]), &[]);
    let report = put(&table, rows(30, 3), &[("index.type", "GLOBAL_RECORD_LEVEL_INDEX")]);
    assert!(table.open().config().metadata_partitions().contains(&"record_index"));
    assert_eq!((report.updated, table.rows().len()), (19, 30));
    assert_sound(&table);
}
