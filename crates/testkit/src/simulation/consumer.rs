//! A consumer of the stream of changes, which keeps a copy of the table and outlives its processes.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use hoodoo::read::Query;
use hoodoo::stream::{Event, Position, Request, Stream};
use hoodoo::{Options, Result, Table};

use crate::table::row_texts;

/// In real time, and only so that a stream that hangs fails.
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Debug, Default)]
pub struct Consumer {
    position: Option<Position>,
    /// Each row's key and city, and its `ts`.
    copy: BTreeSet<(String, i64)>,
    delivered: HashSet<String>,
    /// A row that came twice.
    pub repeated: Option<String>,
}

impl Consumer {
    /// Reads until the table has nothing new, and says whether it got there. After a gap it starts afresh.
    pub fn catch_up(&mut self, table: &Table, options: &Options, is_by_event_time: bool) -> Result<bool> {
        match self.follow(table, options, is_by_event_time) {
            Err(error) if error.to_string().contains("gap in the stream") => {
                *self = Self::default();
                Ok(false)
            }
            followed => followed.map(|()| true),
        }
    }

    /// The copy, as a read prints it, sorted.
    pub fn rows(&self) -> Vec<String> {
        let mut rows: Vec<_> = self.copy.iter().map(|(place, ts)| format!("{place}|{ts}")).collect();
        rows.sort();
        rows
    }

    fn follow(&mut self, table: &Table, options: &Options, is_by_event_time: bool) -> Result<()> {
        let query = Query { columns: ["id", "city", "ts"].map(str::to_owned).into(), ..Query::default() };
        let request = Request { query, until_idle: true, changes: true, ..Request::default() };
        let mut stream = Stream::open(table, &request, self.position.clone(), options)?;
        loop {
            let event = stream.poll(PATIENCE)?;
            self.position = Some(stream.position());
            match event {
                Event::Rows(batch) => {
                    row_texts(&batch).iter().for_each(|row| self.apply(row, is_by_event_time))
                }
                Event::Waiting | Event::Idle => {}
                Event::End => return Ok(()),
            }
        }
    }

    fn apply(&mut self, change: &str, is_by_event_time: bool) {
        let (row, kind) = change.rsplit_once('|').unwrap();
        let (place, ts) = row.rsplit_once('|').unwrap();
        let ts = ts.parse().unwrap_or(0);
        if kind != "delete" && !self.delivered.insert(row.to_owned()) {
            self.repeated = Some(row.to_owned());
        }
        if !(is_by_event_time && self.copy.iter().any(|stored| stored.0 == place && stored.1 > ts)) {
            self.copy.retain(|stored| stored.0 != place);
            self.copy.extend((kind != "delete").then(|| (place.to_owned(), ts)));
        }
    }
}
