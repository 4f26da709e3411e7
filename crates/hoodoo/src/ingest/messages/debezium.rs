//! Debezium's change events in JSON, with or without Kafka Connect's schema around them.

use std::fmt::Write;

use super::connect::Column;
use crate::error::Result;
use crate::ingest::batch::Batch;
use crate::input::json_scan::{Kind, Node, Tape};
use crate::input::{Address, DELETE_COLUMN, Fault, column_name};

/// What stands for a large value that an update has left alone, as text and as bytes in base64.
const UNAVAILABLE: [&str; 2] = ["__debezium_unavailable_value", "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="];
const FULL_ROWS: &str = "have the database log whole rows, as with REPLICA IDENTITY FULL";

pub(in crate::ingest) struct Debezium {
    tape: Tape,
    rows: Rows,
}

struct Rows {
    /// The partition fields, if the table cannot find a key without them.
    locators: Vec<String>,
    /// The last schema as it was written, and its columns.
    schema: String,
    columns: Vec<Column>,
    /// Whether the batch has yet to hear of their types.
    are_new: bool,
    /// The records that the last event makes.
    records: Vec<String>,
}

impl Debezium {
    pub fn new(locators: Vec<String>) -> Self {
        let (schema, columns, records) = Default::default();
        Self { tape: Tape::default(), rows: Rows { locators, schema, columns, are_new: false, records } }
    }

    pub(super) fn decode(&mut self, message: &[u8], from: &Address, batch: &mut Batch) -> Result<()> {
        let Self { tape, rows } = self;
        rows.records.clear();
        let text = str::from_utf8(message).map_err(|_| Fault::new(0, "", "the text is not UTF-8"));
        if let Err(fault) = text.and_then(|text| rows.read(tape.read_all(text)?)) {
            return batch.refuse(message, from, fault);
        }
        if std::mem::take(&mut rows.are_new) || batch.is_empty() {
            rows.columns.iter().filter_map(Column::field).for_each(|field| batch.spool.suggest(&field));
        }
        batch.spool.expect_deletes();
        batch.skipped += u64::from(rows.records.is_empty());
        rows.records.iter().try_for_each(|record| batch.push_json(record.as_bytes(), from))
    }
}

impl Rows {
    fn read(&mut self, message: Node<'_>) -> Result<(), Fault> {
        let is_wrapped = message.members().any(|(name, _)| name == "payload") && message.get("op").is_none();
        let Some(event) = (if is_wrapped { message.get("payload") } else { Some(message) }) else {
            return Ok(());
        };
        self.follow(message.get("schema").filter(|_| is_wrapped));
        let bad = |reason: &str| Fault::new(0, "", reason);
        let row = |name| event.get(name).filter(|row| row.kind() == Kind::Object);
        match event.get("op").map(Node::text) {
            Some(op @ ("c" | "r" | "u")) => {
                let after = row("after").ok_or_else(|| bad("the event has no row under \"after\""))?;
                if op == "u" && !self.locators.is_empty() {
                    let before = self.located(row("before"))?;
                    if self.partition(before) != self.partition(after) {
                        self.push(before, true)?;
                    }
                }
                self.push(after, false)
            }
            Some("d") => self.push(self.located(row("before"))?, true),
            // A message that an application has put into the database's log.
            Some("m") => Ok(()),
            Some("t") => Err(bad("the source table was truncated, which is not applied")),
            _ => Err(bad("it is not one of Debezium's change events")),
        }
    }

    fn follow(&mut self, schema: Option<Node<'_>>) {
        let text = schema.map_or("", Node::json);
        if self.schema != text {
            (self.schema, self.are_new) = (text.to_owned(), true);
            self.columns = schema.map(Column::all_of).unwrap_or_default();
        }
    }

    /// The row before a change, if it tells where that row is stored.
    fn located<'a>(&self, before: Option<Node<'a>>) -> Result<Node<'a>, Fault> {
        before.filter(|row| self.partition(*row).iter().all(Option::is_some)).ok_or_else(|| {
            let lack = if self.locators.is_empty() {
                "its key"
            } else {
                "its partition, and the index is not global"
            };
            Fault::new(0, "", format!("the event lacks the old row with {lack}: {FULL_ROWS}"))
        })
    }

    fn partition<'a>(&self, row: Node<'a>) -> Vec<Option<&'a str>> {
        let value = |wanted: &String| {
            let mut members = row.members().filter(|(_, value)| value.kind() != Kind::Null);
            members
                .find(|(name, _)| column_name(name).eq_ignore_ascii_case(wanted))
                .map(|(_, value)| value.json())
        };
        self.locators.iter().map(value).collect()
    }

    fn push(&mut self, row: Node<'_>, deletes: bool) -> Result<(), Fault> {
        let mut record = String::with_capacity(row.json().len() + 32);
        let mut items = row.items();
        record.push('{');
        for (likely, (name, value)) in std::iter::from_fn(|| items.next().zip(items.next())).enumerate() {
            let first = if value.kind() == Kind::Array { value.items().next() } else { Some(value) };
            if first.is_some_and(|first| UNAVAILABLE.contains(&first.text())) {
                if deletes {
                    continue;
                }
                return Err(Fault::new(
                    0,
                    name.text(),
                    format!("the event leaves this value out: {FULL_ROWS}"),
                ));
            }
            let is_it = |column: &&Column| column.name == name.text();
            let column = self.columns.get(likely).filter(is_it).or_else(|| self.columns.iter().find(is_it));
            let plain = column.filter(|_| value.kind() != Kind::Null).map(|column| column.plain(value));
            let plain = plain.transpose()?.flatten();
            record.extend([name.json(), ":", plain.as_deref().unwrap_or(value.json()), ","]);
        }
        // Writing to a string cannot fail.
        let _ = write!(record, "\"{DELETE_COLUMN}\":{deletes}}}");
        self.records.push(record);
        Ok(())
    }
}
