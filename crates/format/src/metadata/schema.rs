//! The Avro schema of metadata records. Each Hudi release has only added fields at the end of a record.

use serde_json::{Value, json};

use crate::{Error, Result};

pub(super) const META_FIELDS: [&str; 5] = [
    "_hoodie_commit_time",
    "_hoodie_commit_seqno",
    "_hoodie_record_key",
    "_hoodie_partition_path",
    "_hoodie_file_name",
];

/// Which of the fields that came with later releases a schema has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub(super) meta_fields: bool,
    /// How many of the five payload fields there are.
    pub(super) payloads: usize,
    pub(super) tight_bound: bool,
    pub(super) value_type: bool,
    pub(super) position: bool,
}

impl Shape {
    /// The newest shape that every reader of a table of this version knows.
    pub fn of_table_version(version: u32) -> Self {
        Self {
            meta_fields: true,
            payloads: if version >= 8 { 5 } else { 4 },
            tight_bound: version >= 8,
            value_type: version >= 9,
            position: version >= 8,
        }
    }

    /// The shape of a stored schema.
    pub fn parse(schema_json: &str) -> Result<Self> {
        let stored: Value = serde_json::from_str(schema_json)
            .map_err(|error| Error::malformed(format!("the schema of metadata records: {error}")))?;
        let mut paths = Vec::new();
        field_paths(&stored, "", &mut paths);
        let has = |path: &str| paths.iter().any(|known| known == path);
        let meta_fields = has("._hoodie_commit_time");
        let leading_fields = 2 + if meta_fields { META_FIELDS.len() } else { 0 };
        let shape = Self {
            meta_fields,
            payloads: stored["fields"].as_array().map_or(0, Vec::len).saturating_sub(leading_fields),
            tight_bound: has(".ColumnStatsMetadata.isTightBound"),
            value_type: has(".ColumnStatsMetadata.valueType"),
            position: has(".recordIndexMetadata.position"),
        };
        let mut expected = Vec::new();
        field_paths(&shape.schema(), "", &mut expected);
        if paths != expected {
            return Err(Error::unsupported("metadata records have fields that this release does not know"));
        }
        Ok(shape)
    }

    pub fn schema_json(&self) -> String {
        self.schema().to_string()
    }

    fn schema(&self) -> Value {
        let file_info =
            record("HoodieMetadataFileInfo", [field("size", "long"), field("isDeleted", "boolean")]);
        let listing = json!({"type": "map", "values": file_info, "avro.java.string": "String"});
        let bloom_fields = [
            field("type", string()),
            field("timestamp", string()),
            field("bloomFilter", "bytes"),
            field("isDeleted", "boolean"),
        ];
        let payloads = [
            field("filesystemMetadata", json!(["null", listing])),
            optional("BloomFilterMetadata", record("HoodieMetadataBloomFilter", bloom_fields)),
            optional("ColumnStatsMetadata", self.stats()),
            optional("recordIndexMetadata", self.location()),
            optional(
                "SecondaryIndexMetadata",
                record("HoodieSecondaryIndexInfo", [field("isDeleted", "boolean")]),
            ),
        ];
        let meta_fields =
            META_FIELDS.into_iter().filter(|_| self.meta_fields).map(|name| optional(name, "string"));
        let fields: Vec<_> = meta_fields
            .chain([field("key", string()), field("type", "int")])
            .chain(payloads.into_iter().take(self.payloads))
            .collect();
        json!({"type": "record", "name": "HoodieMetadataRecord", "namespace": "org.apache.hudi.avro.model", "fields": fields})
    }

    fn stats(&self) -> Value {
        let wrappers = self.wrappers();
        let names = wrappers.iter().map(|wrapper| wrapper["name"].clone()).collect();
        let mut fields = vec![
            optional("fileName", string()),
            optional("columnName", string()),
            one_of("minValue", wrappers),
            one_of("maxValue", names),
        ];
        fields.extend(
            ["valueCount", "nullCount", "totalSize", "totalUncompressedSize"]
                .map(|name| optional(name, "long")),
        );
        fields.push(field("isDeleted", "boolean"));
        if self.tight_bound {
            fields.push(json!({"name": "isTightBound", "type": "boolean", "default": false}));
        }
        if self.value_type {
            let info = [field("typeOrdinal", "int"), optional("additionalInfo", string())];
            fields.push(optional("valueType", record("HoodieValueTypeInfo", info)));
        }
        record("HoodieMetadataColumnStats", fields)
    }

    /// In the order of [`crate::wrapped::Wrapped`]'s branches.
    fn wrappers(&self) -> Vec<Value> {
        let scalars = [
            ("Boolean", json!("boolean")),
            ("Int", json!("int")),
            ("Long", json!("long")),
            ("Float", json!("float")),
            ("Double", json!("double")),
            ("Bytes", json!("bytes")),
            ("String", string()),
            ("Date", json!("int")),
            ("Decimal", json!({"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 15})),
            ("TimeMicros", json!({"type": "long", "logicalType": "time-micros"})),
            ("TimestampMicros", json!("long")),
        ];
        let mut wrappers: Vec<_> = scalars
            .into_iter()
            .chain(self.tight_bound.then(|| ("LocalDate", json!("int"))))
            .map(|(name, value)| record(&format!("{name}Wrapper"), [field("value", value)]))
            .collect();
        if self.value_type {
            let items = with_null(wrappers.iter().map(|wrapper| wrapper["name"].clone()));
            let values = optional("wrappedValues", json!({"type": "array", "items": items}));
            wrappers.push(record("ArrayWrapper", [values]));
        }
        wrappers
    }

    fn location(&self) -> Value {
        let fields = [
            optional("partitionName", string()),
            optional("fileIdHighBits", "long"),
            optional("fileIdLowBits", "long"),
            optional("fileIndex", "int"),
            optional("fileId", string()),
            optional("instantTime", "long"),
            json!({"name": "fileIdEncoding", "type": "int", "default": 0}),
        ];
        record(
            "HoodieRecordIndexInfo",
            fields.into_iter().chain(self.position.then(|| optional("position", "long"))),
        )
    }
}

/// The dotted names of all fields, in order. Wrappers are left out: one that is unknown fails when it is met.
fn field_paths(schema: &Value, prefix: &str, paths: &mut Vec<String>) {
    if let Some(branches) = schema.as_array() {
        return branches.iter().for_each(|branch| field_paths(branch, prefix, paths));
    }
    if let Some(values) = schema.get("values") {
        return field_paths(values, prefix, paths);
    }
    for field in schema["fields"].as_array().into_iter().flatten() {
        let path = format!("{prefix}.{}", field["name"].as_str().unwrap_or_default());
        if !path.ends_with(".minValue") {
            field_paths(&field["type"], &path, paths);
        }
        paths.push(path);
    }
}

fn string() -> Value {
    json!({"type": "string", "avro.java.string": "String"})
}

fn record(name: &str, fields: impl IntoIterator<Item = Value>) -> Value {
    json!({"type": "record", "name": name, "fields": Value::from_iter(fields)})
}

fn field(name: &str, schema: impl Into<Value>) -> Value {
    json!({"name": name, "type": schema.into()})
}

fn optional(name: &str, schema: impl Into<Value>) -> Value {
    one_of(name, vec![schema.into()])
}

fn one_of(name: &str, branches: Vec<Value>) -> Value {
    json!({"name": name, "type": with_null(branches), "default": null})
}

fn with_null(branches: impl IntoIterator<Item = Value>) -> Value {
    std::iter::once(json!("null")).chain(branches).collect()
}
