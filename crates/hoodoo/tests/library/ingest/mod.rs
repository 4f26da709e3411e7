//! Ingestion, and what its tests share.

mod crashes;
mod debezium;
mod folder;
mod kafka;
mod pipe;
mod registry;
mod tables;

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hoodoo::Result;
use hoodoo::ingest::{self, Report, Request, Source};
use hoodoo_testkit::TestTable;

use crate::runs::options;

/// A test that waits for something fails after this long.
const PATIENCE: Duration = Duration::from_secs(120);
const SET_ASIDE: (&str, &str) = ("write.ignore.failed", "true");
const AT_ONCE: (&str, &str) = ("hoodoo.ingest.interval", "0");
/// Most tests have no use for a metadata table, which is slow in a debug build.
const QUICK: [(&str, &str); 3] =
    [("metadata.enabled", "false"), ("hoodoo.ingest.folder.settle", "0"), ("hoodoo.ingest.interval", "1h")];

fn records(count: &str) -> (&str, &str) {
    ("hoodoo.ingest.batch.records", count)
}

fn until_idle() -> Request {
    Request { until_idle: true, ..Request::default() }
}

fn try_ingest(
    table: &TestTable,
    source: Source,
    settings: &[(&str, &str)],
    request: &Request,
) -> Result<Report> {
    ingest::ingest(table.location(), source, &options(&[&QUICK, settings].concat()), request)
}

/// Ingests what the source has now.
fn drain(table: &TestTable, source: Source, settings: &[(&str, &str)]) -> Report {
    try_ingest(table, source, settings, &until_idle()).unwrap()
}

/// A request that calls `step` after each commit with the rows so far, and runs for as long as that says so.
fn stepping(step: impl FnMut(u64) -> bool + Send + 'static) -> Request {
    let (request, state) = (Request::default(), Mutex::new((step, 0)));
    let (stop, deadline) = (Arc::clone(&request.stop), Arc::downgrade(&request.stop));
    std::thread::spawn(move || {
        std::thread::sleep(PATIENCE);
        deadline.upgrade().inspect(|stop| stop.store(true, Ordering::SeqCst));
    });
    let on_commit = move |write: &hoodoo::write::Report| {
        let (step, rows) = &mut *state.lock().unwrap();
        *rows += write.rows;
        stop.fetch_or(!step(*rows), Ordering::SeqCst);
    };
    Request { on_commit: Some(Arc::new(on_commit)), ..request }
}

fn pipe(text: impl Into<Vec<u8>>) -> Source {
    Source::Pipe(Box::new(std::io::Cursor::new(text.into())))
}

/// The numbers in the table's first column, in order.
fn ids(table: &TestTable) -> Vec<u64> {
    let mut ids: Vec<_> =
        table.rows().iter().map(|row| row.split('|').next().unwrap().parse().unwrap()).collect();
    ids.sort_unstable();
    ids
}

/// The table's columns as `name type`.
fn types(table: &TestTable) -> Vec<String> {
    let schema = table.reader().unwrap().schema().file_schema();
    schema.fields().iter().skip(5).map(|field| format!("{} {}", field.name(), field.data_type())).collect()
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(result: Result<T>, kind: hoodoo::ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}
