//! A file group whose logs are larger than the memory cap.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use arrow::ipc::reader::StreamReader;
use hoodoo_format::wrapped::Wrapped;
use hoodoo_testkit::{TestTable, columns, file_id};
use tempfile::TempDir;

use crate::limits::run_under_cap;

const CAP_MIB: u64 = 256;
const LOGS: i64 = 500;
const ROWS_PER_LOG: i64 = 200;
/// The last logs update the records of the first. What survives is still more than the cap.
const KEYS: i64 = 80_000;
const BASE_ROWS: i64 = 2_000;

fn text(id: i64, version: i64) -> String {
    format!("{id:07}v{version:07};").repeat(250)
}

fn rows(ids: Vec<i64>, version: i64) -> RecordBatch {
    let texts = StringArray::from_iter_values(ids.iter().map(|&id| text(id, version)));
    let columns = [("id", Arc::new(Int64Array::from(ids)) as ArrayRef), ("text", Arc::new(texts))];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true))).unwrap()
}

/// The table, and the version in which each record should be read.
fn table_of_many_logs() -> (TestTable, Vec<Option<i64>>) {
    let (mut table, file) = (TestTable::mor(9, &columns("id long, text string")), file_id(0));
    table.commit().base("", &file, rows((0..BASE_ROWS).map(|row| row * 40).collect(), 0)).complete();
    let mut versions = vec![None; KEYS as usize];
    for logs in (1..LOGS).collect::<Vec<_>>().chunks(50) {
        let mut commit = table.commit();
        for &log in logs {
            let ids: Vec<_> = (0..ROWS_PER_LOG).map(|row| (log * ROWS_PER_LOG + row) * 7919 % KEYS).collect();
            ids.iter().for_each(|&id| versions[id as usize] = Some(log));
            commit = commit.log("", &file, rows(ids, log));
        }
        commit.complete();
    }
    table.commit().deletes("", &file, &[("40", Wrapped::Int(0)), ("41", Wrapped::Int(0))]).complete();
    versions[40..=41].fill(None);
    (table, versions)
}

fn read_versions(table: &TestTable) -> Vec<Option<i64>> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("rows.arrow");
    run_under_cap(CAP_MIB, table, "read", &["--output", path.to_str().unwrap()]);
    let mut versions = vec![None; KEYS as usize];
    for batch in StreamReader::try_new_buffered(File::open(path).unwrap(), None).unwrap() {
        let batch = batch.unwrap();
        let (ids, texts) = (batch.column(0).as_primitive::<Int64Type>(), batch.column(1).as_string::<i32>());
        for (&id, found) in ids.values().iter().zip(texts.iter().map(Option::unwrap)) {
            let version = found[8..15].parse().unwrap();
            assert!(
                found == text(id, version) && versions[id as usize].replace(version).is_none(),
                "record {id}"
            );
        }
    }
    versions
}

fn merges_under_the_cap(verb: &str) {
    let (table, expected) = table_of_many_logs();
    assert_eq!(table.slices()[0].logs.len() as i64, LOGS);
    assert!(read_versions(&table) == expected);

    run_under_cap(CAP_MIB, &table, verb, &[]);
    assert!(table.slices().iter().all(|slice| slice.logs.is_empty()));
    assert!(read_versions(&table) == expected);
}

#[test]
fn l6_five_hundred_logs_are_read_and_clustered_under_the_cap() {
    merges_under_the_cap("cluster");
}

#[test]
fn five_hundred_logs_are_compacted_under_the_cap() {
    merges_under_the_cap("compact");
}
