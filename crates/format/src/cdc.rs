//! The records of change data files, as Java's `HoodieCDCUtils` lays them out. Its readers go by position.

use serde_json::{Value, json};

use crate::config::TableConfig;
use crate::wire::Put;
use crate::{Error, Result};

/// The property that turns change data capture on.
pub const ENABLED_KEY: &str = "hoodie.table.cdc.enabled";
/// The property that holds the [`Mode`].
pub const MODE_KEY: &str = "hoodie.table.cdc.supplemental.logging.mode";

/// What a record holds beside its operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The record key.
    KeyOnly,
    /// The key, and the row before.
    Before,
    /// The commit time, and the row before and after.
    BeforeAndAfter,
}

impl Mode {
    /// The table's mode, if it captures changes.
    pub fn of(config: &TableConfig) -> Result<Option<Self>> {
        if !config.flag(ENABLED_KEY, false) {
            return Ok(None);
        }
        Ok(Some(match config.get(MODE_KEY).map(str::to_ascii_uppercase).as_deref() {
            None | Some("DATA_BEFORE_AFTER") => Self::BeforeAndAfter,
            Some("DATA_BEFORE") => Self::Before,
            Some("OP_KEY_ONLY") => Self::KeyOnly,
            Some(other) => {
                return Err(Error::unsupported(format!("the CDC logging mode {other} is unknown")));
            }
        }))
    }
}

/// What happened to a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// It was added.
    Insert,
    /// It was replaced.
    Update,
    /// It was removed.
    Delete,
}

/// One record. The rows are bare Avro datums without meta columns.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    /// What happened.
    pub operation: Operation,
    /// The commit's time.
    pub instant: &'a str,
    /// The record key.
    pub key: &'a str,
    /// The row as it was.
    pub before: Option<&'a [u8]>,
    /// The row as it is now.
    pub after: Option<&'a [u8]>,
}

impl Change<'_> {
    /// A bare Avro datum of [`schema`].
    pub fn encode(&self, mode: Mode) -> Vec<u8> {
        let operation = match self.operation {
            Operation::Insert => "i",
            Operation::Update => "u",
            Operation::Delete => "d",
        };
        let (label, rows): (_, &[_]) = match mode {
            Mode::KeyOnly => (self.key, &[]),
            Mode::Before => (self.key, &[self.before]),
            Mode::BeforeAndAfter => (self.instant, &[self.before, self.after]),
        };
        // Each field is a union whose first branch is null.
        let mut datum = Vec::new();
        for text in [operation, label] {
            datum.avro_long(1);
            datum.avro_bytes(text.as_bytes());
        }
        for row in rows {
            datum.avro_long(row.is_some().into());
            datum.extend_from_slice(row.unwrap_or_default());
        }
        datum
    }
}

/// The Avro schema of the records, from that of the table's files, whose first `meta_columns` are left out.
pub fn schema(mode: Mode, file_schema: &str, meta_columns: usize) -> Result<String> {
    let mut row: Value =
        serde_json::from_str(file_schema).map_err(|cause| Error::malformed(cause.to_string()))?;
    let text = |key: &str| row[key].as_str().unwrap_or_default().to_owned();
    let (name, namespace) = (text("name"), text("namespace"));
    row["fields"] = row["fields"].as_array().into_iter().flatten().skip(meta_columns).cloned().collect();
    let field =
        |name: &str, kind: Value| json!({"name": name, "type": ["null", kind], "doc": "", "default": null});
    let mut fields = vec![field("op", "string".into())];
    fields.push(field(if mode == Mode::BeforeAndAfter { "ts_ms" } else { "record_key" }, "string".into()));
    fields.extend((mode != Mode::KeyOnly).then(|| field("before", row)));
    fields.extend((mode == Mode::BeforeAndAfter).then(|| field("after", name.into())));
    Ok(json!({"type": "record", "name": "CDC", "namespace": namespace, "doc": "", "fields": fields})
        .to_string())
}
