//! `index.json`, in which tables of version 8 and later describe their indexes.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{Error, Result};

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IndexDefinitions {
    index_definitions: BTreeMap<String, IndexDefinition>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IndexDefinition {
    source_fields: Option<Vec<String>>,
    version: Option<String>,
}

impl IndexDefinitions {
    pub fn parse(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json).map_err(|error| Error::malformed(format!("index definitions: {error}")))
    }

    /// The definition of the index in this partition of the metadata table.
    pub fn get(&self, partition: &str) -> Option<&IndexDefinition> {
        self.index_definitions.get(partition)
    }
}

impl IndexDefinition {
    /// The indexed columns, as dotted paths.
    pub fn columns(&self) -> &[String] {
        self.source_fields.as_deref().unwrap_or_default()
    }

    /// The version of the index's encoding, which an upgrade of the table does not change.
    pub fn version(&self) -> &str {
        self.version.as_deref().unwrap_or("V1")
    }
}
