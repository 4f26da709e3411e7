//! `index.json`, in which tables of version 8 and later describe their indexes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Error, Result};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IndexDefinitions {
    index_definitions: BTreeMap<String, IndexDefinition>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IndexDefinition {
    source_fields: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl IndexDefinitions {
    pub fn parse(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json).map_err(|error| Error::malformed(format!("index definitions: {error}")))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        format!("{:#}", json!(self)).into_bytes()
    }

    pub fn set(&mut self, partition: &str, definition: IndexDefinition) {
        self.index_definitions.insert(partition.to_owned(), definition);
    }

    /// The definition of the index in this partition of the metadata table.
    pub fn get(&self, partition: &str) -> Option<&IndexDefinition> {
        self.index_definitions.get(partition)
    }
}

impl IndexDefinition {
    /// Column statistics without columns yet. Only table version 9 records a version.
    pub fn column_stats(table_version: u32) -> Self {
        Self::built_in(
            super::COLUMN_STATS,
            super::COLUMN_STATS,
            json!({}),
            (table_version >= 9).then_some("V2"),
        )
    }

    /// A global record index, which only table version 9 defines.
    pub fn record_index() -> Self {
        Self::built_in(super::RECORD_INDEX, "", json!({"isPartitioned": "false"}), Some("V1"))
    }

    fn built_in(name: &str, function: &str, options: Value, version: Option<&str>) -> Self {
        let others = [
            ("indexName", json!(name)),
            ("indexType", json!(name)),
            ("indexFunction", json!(function)),
            ("indexOptions", options),
        ];
        let others = others.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        Self { source_fields: Some(Vec::new()), version: version.map(str::to_owned), others }
    }

    pub fn with_columns(mut self, added: impl IntoIterator<Item = String>) -> Self {
        self.source_fields.get_or_insert_default().extend(added);
        self
    }

    /// The indexed columns, as dotted paths.
    pub fn columns(&self) -> &[String] {
        self.source_fields.as_deref().unwrap_or_default()
    }

    /// The version of the index's encoding, which an upgrade of the table does not change.
    pub fn version(&self) -> &str {
        self.version.as_deref().unwrap_or("V1")
    }
}
