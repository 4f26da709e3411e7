//! What the tests of writing share.

use std::sync::{Arc, Mutex};

use arrow::array::{RecordBatch, RecordBatchIterator};
use hoodoo::input::Input;
use hoodoo::schema::TableSchema;
use hoodoo::write::{self, Report, Request};
use hoodoo::{Result, Table};
use hoodoo_testkit::{Rows, TestTable, columns};
use serde_json::Value;

use crate::runs::{assert_tidy, options};

pub const COLUMNS: &str = "id long, city string, ts long, name string";
pub const KEY: (&str, &str) = ("hoodie.datasource.write.recordkey.field", "id");
pub const BY_CITY: (&str, &str) = ("hoodie.datasource.write.partitionpath.field", "city");
pub const BY_TS: (&str, &str) = ("ordering.fields", "ts");
pub const MOR: (&str, &str) = ("table.type", "mor");
pub const NO_SERVICES: (&str, &str) = ("hoodie.table.services.enabled", "false");

/// Each table type in each version.
pub fn every_kind() -> impl Iterator<Item = [(&'static str, &'static str); 2]> {
    let kinds =
        |version| ["cow", "mor"].map(|kind| [("table.type", kind), ("hoodie.write.table.version", version)]);
    ["6", "8", "9"].into_iter().flat_map(kinds)
}

pub fn operation(name: &str) -> (&str, &str) {
    ("write.operation", name)
}

/// A folder with no table in it, which can be read like a [`TestTable`] once there is one.
pub fn vacancy() -> TestTable {
    let folder = TestTable::cow(9, &columns(COLUMNS));
    std::fs::remove_dir_all(folder.file(".hoodie")).unwrap();
    folder
}

pub fn batch(spec: &str, rows: Value) -> RecordBatch {
    let schema = TableSchema::from_avro(&columns(spec)).unwrap();
    rows.into_batch(&schema.file_schema().fields()[schema.meta_columns()..])
}

pub fn input_of(batches: Vec<RecordBatch>) -> Input {
    let schema = batches[0].schema();
    Input::batches(RecordBatchIterator::new(batches.into_iter().map(Ok), schema))
}

pub fn input(rows: Value) -> Input {
    input_of(vec![batch(COLUMNS, rows)])
}

pub fn try_write(table: &TestTable, input: Input, settings: &[(&str, &str)]) -> Result<Report> {
    write::write(table.location(), input, &options(settings), &Request::default())
}

/// Writes rows of [`COLUMNS`]; the services must succeed too.
pub fn put(table: &TestTable, rows: Value, settings: &[(&str, &str)]) -> Report {
    let report = try_write(table, input(rows), settings).unwrap();
    assert!(report.services.iter().all(|service| !service.failed), "{:?}", report.services);
    report
}

/// A new table keyed by `id`, partitioned by `city` and ordered by `ts`.
pub fn created(rows: Value, settings: &[(&str, &str)]) -> TestTable {
    let table = vacancy();
    assert!(put(&table, rows, &[&[KEY, BY_CITY, BY_TS], settings].concat()).created);
    table
}

/// Writes `rows`, and calls `other` once the write is inflight.
pub fn put_beside(
    table: Table,
    rows: Value,
    settings: &[(&str, &str)],
    other: impl FnOnce() + Send + 'static,
) -> Result<Report> {
    let other = Mutex::new(Some(other));
    let progress = move |_| other.lock().unwrap().take().into_iter().for_each(|other| other());
    let request = Request { progress: Some(Arc::new(progress)), ..Request::default() };
    write::commit(&table, input(rows), &options(settings), &request).map(write::Committed::finish)
}

pub fn assert_sound(table: &TestTable) {
    assert_tidy(table);
    assert_eq!(hoodoo::verify::verify(&table.open(), &options(&[])).unwrap().findings, []);
}
