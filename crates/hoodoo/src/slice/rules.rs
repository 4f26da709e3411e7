//! Which of two versions of a record wins, as the table's properties have it.

use hoodoo_format::config::TableConfig;

use crate::error::{Error, Result};

const EVENT_TIME_STRATEGY: &str = "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5";
const COMMIT_TIME_STRATEGY: &str = "ce9acb64-bde0-424c-9b91-f6ebba25356d";
const PAYLOAD_STRATEGY: &str = "00000000-0000-0000-0000-000000000000";

/// What a version of a record does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Upsert,
    /// A whole record with a column that marks it as deleted.
    FlaggedDelete,
    /// An entry of a delete block.
    KeyDelete,
}

/// All that decides between versions.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stamp<'a> {
    pub(super) kind: Kind,
    /// Bytes that compare as the ordering values do. Without them, the later version wins.
    pub(super) ordering: Option<&'a [u8]>,
}

/// The values that a winner does not keep, but takes from the loser.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Fill {
    #[default]
    Nothing,
    Nulls,
    Defaults,
    Marker(String),
}

/// A table's merge mode or payload class.
///
/// Java's releases disagree on some cases. Tables up to version 6 are merged as Hudi 0.x merges them, and
/// later ones as 1.x does (`BufferedRecordMergerFactory`).
#[derive(Clone, Debug, Default)]
pub(super) struct Rules {
    pub(super) ordering_fields: Vec<String>,
    /// The ordering value is a MySQL log position, `<file>.<offset>`.
    pub(super) orders_by_binlog: bool,
    pub(super) fill: Fill,
    /// A column, and the value with which it marks a delete.
    pub(super) delete_marker: Option<(String, String)>,
    orders_logs: bool,
    pub(super) orders_base: bool,
    /// As in 0.x, a delete block's entry beats any base row and loses to any later record.
    key_deletes_are_unordered: bool,
    flagged_deletes_beat_base: bool,
}

impl Rules {
    /// `Unsupported` if merging needs Java code.
    pub(super) fn of(config: &TableConfig) -> Result<Self> {
        let is_old = config.version < 8;
        let strategy = config.get("hoodie.record.merge.strategy.id");
        let strategy = strategy.or(config.get("hoodie.compaction.record.merger.strategy"));
        let payload = config.get("hoodie.compaction.payload.class");
        let payload = payload.or(config.get("hoodie.table.legacy.payload.class"));
        let mode = config.get("hoodie.record.merge.mode").filter(|_| !is_old).map(str::to_ascii_uppercase);

        let mut rules = Self {
            ordering_fields: config.ordering_fields().into_iter().map(str::to_owned).collect(),
            key_deletes_are_unordered: is_old,
            ..Self::default()
        };
        match (mode.as_deref(), strategy, payload) {
            (Some("EVENT_TIME_ORDERING"), ..) => rules.order_by_event_time(),
            (Some("COMMIT_TIME_ORDERING"), ..) => {}
            (Some(mode), ..) if mode != "CUSTOM" => return Err(needs_java("merge mode", mode)),
            (_, Some(id), _)
                if ![EVENT_TIME_STRATEGY, COMMIT_TIME_STRATEGY, PAYLOAD_STRATEGY].contains(&id) =>
            {
                return Err(needs_java("custom merger", id));
            }
            // Version 6 stores the event time strategy whatever its payload class.
            (None, Some(EVENT_TIME_STRATEGY), _) if !is_old => rules.order_by_event_time(),
            (None, Some(COMMIT_TIME_STRATEGY), _) if !is_old => {}
            (.., Some(class)) => rules.follow_payload(class, is_old)?,
            (Some(mode), ..) => return Err(needs_java("merge mode", mode)),
            (None, ..) if is_old => rules.orders_logs = true,
            (None, ..) => rules.order_by_event_time(),
        }
        rules.follow_properties(config)?;
        if !rules.orders_logs {
            rules.ordering_fields.clear();
        }
        Ok(rules)
    }

    /// Whether these are the rules of Hudi 0.x.
    pub(super) fn is_old(&self) -> bool {
        self.key_deletes_are_unordered
    }

    /// Whether `new` replaces `old`, an earlier log record.
    pub(super) fn beats_logged(&self, old: Stamp<'_>, new: Stamp<'_>) -> bool {
        match (old.kind, new.kind) {
            (Kind::KeyDelete, _) if self.key_deletes_are_unordered => true,
            // The unordered delete is kept, because it alone is sure to beat the base row.
            (Kind::KeyDelete | Kind::FlaggedDelete, Kind::KeyDelete) if old.ordering.is_none() => false,
            _ => is_not_older(old, new),
        }
    }

    /// Whether `new`, the survivor of the logs, replaces the base file's row.
    pub(super) fn beats_base(&self, base: Stamp<'_>, new: Stamp<'_>) -> bool {
        match new.kind {
            Kind::KeyDelete if self.key_deletes_are_unordered => true,
            Kind::FlaggedDelete if self.flagged_deletes_beat_base => true,
            _ => !self.orders_base || is_not_older(base, new),
        }
    }

    fn order_by_event_time(&mut self) {
        (self.orders_logs, self.orders_base) = (true, true);
    }

    fn follow_payload(&mut self, class: &str, is_old: bool) -> Result<()> {
        let marker = |field: &str, value: &str| Some((field.to_owned(), value.to_owned()));
        // In 0.x every payload class lets the higher ordering value win among log records.
        self.orders_logs = is_old;
        match class.strip_prefix("org.apache.hudi.").and_then(|rest| rest.rsplit('.').next()) {
            Some("OverwriteWithLatestAvroPayload") => {}
            Some("OverwriteNonDefaultsWithLatestAvroPayload") => self.fill = Fill::Defaults,
            Some("AWSDmsAvroPayload") => self.delete_marker = marker("Op", "D"),
            Some("DefaultHoodieRecordPayload") => self.order_by_event_time(),
            Some("EventTimeAvroPayload") => {
                self.order_by_event_time();
                self.flagged_deletes_beat_base = is_old;
            }
            Some("PartialUpdateAvroPayload") => {
                self.order_by_event_time();
                (self.fill, self.flagged_deletes_beat_base) = (Fill::Nulls, is_old);
            }
            Some("PostgresDebeziumAvroPayload") => {
                self.order_by_event_time();
                self.ordering_fields = vec!["_event_lsn".to_owned()];
                self.fill = Fill::Marker("__debezium_unavailable_value".to_owned());
                self.delete_marker = marker("_change_operation_type", "d");
            }
            Some("MySqlDebeziumAvroPayload") => {
                self.order_by_event_time();
                (self.ordering_fields, self.orders_by_binlog) = (vec!["_event_seq".to_owned()], true);
                self.delete_marker = marker("_change_operation_type", "d");
            }
            _ => return Err(needs_java("payload class", class)),
        }
        Ok(())
    }

    fn follow_properties(&mut self, config: &TableConfig) -> Result<()> {
        let property = |key: &str| {
            config.get(&format!("hoodie.record.merge.property.{key}")).or(config.get(key)).map(str::to_owned)
        };
        let marker = property("hoodie.payload.delete.field").zip(property("hoodie.payload.delete.marker"));
        self.delete_marker = marker.or(self.delete_marker.take());
        match config.get("hoodie.table.partial.update.mode") {
            None | Some("NONE" | "KEEP_VALUES") => {}
            Some("IGNORE_DEFAULTS") => self.fill = Fill::Defaults,
            Some("FILL_UNAVAILABLE") => {
                let marker = property("hoodie.write.partial.update.unavailable.value");
                self.fill = marker.map_or(Fill::Nothing, Fill::Marker);
            }
            Some(mode) => return Err(needs_java("partial update mode", mode)),
        }
        Ok(())
    }
}

fn is_not_older(old: Stamp<'_>, new: Stamp<'_>) -> bool {
    old.ordering.zip(new.ordering).is_none_or(|(old, new)| new >= old)
}

fn needs_java(what: &str, name: &str) -> Error {
    Error::unsupported(format!(
        "its records are merged by the {what} {name}, which only Java can run: update and compact it with Java Hudi"
    ))
}
