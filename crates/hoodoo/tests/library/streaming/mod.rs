//! Streams, their positions, and what they make of table services.

mod changes;
mod chaos;
mod following;
mod ingester;
mod maintenance;
mod recording;

use std::time::Duration;

use hoodoo::read::Query;
use hoodoo::stream::{Event, Position, Request, Start, Stream};
use hoodoo::{Result, archive, clean, compact};
use hoodoo_testkit::{TestTable, row_texts};

use crate::runs::options;

type Settings<'a> = &'a [(&'a str, &'a str)];

const LONG_ENOUGH: Duration = Duration::from_secs(60);
const KEEP_NOTHING: Settings =
    &[("clean.policy", "KEEP_LATEST_FILE_VERSIONS"), ("clean.retain_file_versions", "1")];
const SHORT_TIMELINE: Settings = &[("archive.min_commits", "1"), ("archive.max_commits", "2")];
const NO_METADATA: (&str, &str) = ("hoodie.metadata.enable", "false");

fn from(from: Start) -> Request {
    Request { from, until_idle: true, ..Request::default() }
}

fn with_changes(from: Start) -> Request {
    Request { changes: true, ..self::from(from) }
}

fn limited(request: &Request, rows: u64) -> Request {
    Request { query: Query { limit: Some(rows), ..request.query.clone() }, ..request.clone() }
}

/// A reader that opens a new stream each time, from the JSON of its last position.
struct Reader {
    request: Request,
    position: Option<String>,
}

impl Reader {
    fn new(request: Request) -> Self {
        Self { request, position: None }
    }

    /// A reader that has had all there is.
    fn caught_up(table: &TestTable, request: Request) -> Self {
        let mut reader = Self::new(request);
        reader.rest(table);
        reader
    }

    fn rest(&mut self, table: &TestTable) -> Vec<String> {
        self.try_rest(table, &[]).unwrap()
    }

    fn try_rest(&mut self, table: &TestTable, settings: Settings) -> Result<Vec<String>> {
        self.run(table, &self.request.clone(), settings)
    }

    fn take(&mut self, table: &TestTable, rows: u64) -> Vec<String> {
        self.run(table, &limited(&self.request, rows), &[]).unwrap()
    }

    fn run(&mut self, table: &TestTable, request: &Request, settings: Settings) -> Result<Vec<String>> {
        let saved = self.position.as_deref().map(Position::from_json).transpose()?;
        let mut stream = Stream::open(&table.open(), request, saved, &options(settings))?;
        let rows = drain(&mut stream)?;
        self.position = Some(stream.position().to_json());
        Ok(rows)
    }
}

/// The rows of a stream that ends.
fn drain(stream: &mut Stream) -> Result<Vec<String>> {
    let mut rows = Vec::new();
    loop {
        match stream.poll(LONG_ENOUGH)? {
            Event::Rows(batch) => rows.extend(row_texts(&batch)),
            Event::End => return Ok(rows),
            other => panic!("the stream did not end: {other:?}"),
        }
    }
}

fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort_unstable();
    rows
}

fn clean_all(table: &TestTable) -> clean::Report {
    clean::clean(&table.open(), &options(KEEP_NOTHING), &Default::default()).unwrap()
}

fn archive_all(table: &TestTable) -> archive::Report {
    archive::archive(&table.open(), &options(SHORT_TIMELINE), &Default::default()).unwrap()
}

fn compact_all(table: &TestTable) {
    compact::compact(&table.open(), &options(&[]), &Default::default()).unwrap();
}

#[track_caller]
fn assert_gap(result: Result<Vec<String>>, naming: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains("gap in the stream") && message.contains(naming), "{message}");
}
