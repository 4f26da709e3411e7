//! Schema-on-read: the numbered versions of a schema, in which a field keeps its id when renamed.

use std::collections::HashMap;

use serde_json::Value;

use crate::error::{Error, Result};

/// Every version of a table's schema.
#[derive(Debug)]
pub(super) struct History {
    /// Oldest first, each under the instant that made it. Never empty.
    versions: Vec<(u64, Record)>,
    newest_json: String,
}

impl History {
    /// Parses a `.schemacommit` file (Java's `SerDeHelper`). `None` if it lists no version.
    pub(super) fn parse(json: &[u8]) -> Result<Option<Self>> {
        let history: Value = serde_json::from_slice(json)?;
        let schemas = history["schemas"].as_array().ok_or_else(malformed)?;
        let id = |schema: &Value| schema["version_id"].as_u64().unwrap_or(0);
        // Java lists the newest first, and lets the last of equal ids stand.
        let Some(newest) = schemas.iter().max_by_key(|schema| id(schema)) else { return Ok(None) };
        let versions = schemas.iter().map(|schema| Ok((id(schema), Record::parse(schema)?)));
        let mut versions = versions.collect::<Result<Vec<_>>>()?;
        versions.sort_by_key(|(id, _)| *id);
        Ok(Some(Self { versions, newest_json: newest.to_string() }))
    }

    pub(super) fn newest_json(&self) -> &str {
        &self.newest_json
    }

    /// How a file written at `instant` names today's fields.
    pub(super) fn lineage(&self, instant: &str) -> Lineage<'_> {
        let instant = instant.parse().unwrap_or(u64::MAX);
        // Files from before the first version have that version's names.
        let at = self.versions.partition_point(|(id, _)| *id <= instant).max(1);
        match (self.versions.last(), self.versions.get(at - 1)) {
            (Some((_, now)), Some((_, then))) if at < self.versions.len() => Lineage(Some((now, then))),
            _ => Lineage::BY_NAME,
        }
    }
}

fn malformed() -> Error {
    Error::failed("it is not a schema history")
}

/// The fields of a record. Lists and maps stand for the record inside them, if any.
#[derive(Debug, Default)]
struct Record {
    ids: HashMap<String, i64>,
    fields: HashMap<i64, (String, Record)>,
}

impl Record {
    fn parse(schema: &Value) -> Result<Self> {
        match schema["type"].as_str() {
            Some("array") => return Self::parse(&schema["element"]),
            Some("map") => return Self::parse(&schema["value"]),
            _ => {}
        }
        let mut record = Self::default();
        for field in schema["fields"].as_array().into_iter().flatten() {
            let (id, name) = field["id"].as_i64().zip(field["name"].as_str()).ok_or_else(malformed)?;
            record.ids.insert(name.to_owned(), id);
            record.fields.insert(id, (name.to_owned(), Self::parse(&field["type"])?));
        }
        Ok(record)
    }
}

/// One record of the table's schema, as it is now and as it was when a file was written.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lineage<'a>(Option<(&'a Record, &'a Record)>);

impl<'a> Lineage<'a> {
    /// Nothing was renamed or dropped.
    pub(super) const BY_NAME: Self = Self(None);

    pub(super) fn is_by_name(self) -> bool {
        self.0.is_none()
    }

    /// Whether a stored field called `name` has an id, and so can be matched in no other way.
    pub(super) fn had(self, name: &str) -> bool {
        self.0.is_some_and(|(_, then)| then.ids.contains_key(name))
    }

    /// What the field now called `name` was called, and the lineage of what it holds.
    /// `None` if a stored field of that name would be a different, since dropped, one.
    pub(super) fn stored_name(self, name: &'a str) -> Option<(&'a str, Self)> {
        let Some((now, then)) = self.0 else { return Some((name, self)) };
        let versions = now.ids.get(name).and_then(|id| now.fields.get(id).zip(then.fields.get(id)));
        match versions {
            Some(((_, now), (stored_name, then))) => Some((stored_name, Self(Some((now, then))))),
            None if self.had(name) => None,
            // A writer with schema-on-read switched off adds columns without making a version.
            None => Some((name, Self::BY_NAME)),
        }
    }
}
