//! Avro schemas as Arrow fields.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Field, TimeUnit};
use serde_json::Value;

use super::{ALIASES_KEY, DEFAULT_KEY, FIXED_SIZE_KEY, LOGICAL_KEY, MAX_DEPTH, SYMBOLS_KEY};
use crate::error::{Context, Error, Result};

/// Named types can refer to each other, so a short schema can describe a vast one.
const MAX_FIELDS: usize = 200_000;

/// Parses the text of an Avro schema.
pub(super) fn parse(json: &str) -> Result<Value> {
    serde_json::from_str(json).map_err(|error| match error.to_string().contains("recursion limit") {
        true => too_deep(),
        false => Error::failed(format!("the Avro schema is not JSON: {error}")),
    })
}

/// The fields of a record schema.
pub(super) fn fields(record: &Value) -> Result<Vec<Field>> {
    Translator::default().record_fields(record, "", 0)
}

fn too_deep() -> Error {
    Error::unsupported(format!("types that nest more than {MAX_DEPTH} levels deep are not supported"))
}

fn malformed(schema: &Value) -> Error {
    Error::failed(format!("{schema} is not an Avro type"))
}

#[derive(Default)]
struct Translator<'a> {
    /// Each named type's definition, with the namespace around it.
    named: HashMap<String, (&'a Value, String)>,
    fields_made: usize,
}

impl<'a> Translator<'a> {
    fn record_fields(&mut self, record: &'a Value, namespace: &str, depth: usize) -> Result<Vec<Field>> {
        let namespace = self.define(record, namespace);
        let declared = record["fields"].as_array().ok_or_else(|| malformed(record))?;
        let fields = declared.iter().map(|declared| {
            let name = declared["name"].as_str().ok_or_else(|| malformed(declared))?;
            let field = self.field(name, &declared["type"], &namespace, depth);
            let mut field = field.context(|| format!("column {name}"))?;
            if !declared["aliases"].is_null() {
                field = annotated(field, ALIASES_KEY, joined(&declared["aliases"]));
            }
            Ok(match &declared["default"] {
                Value::Null => field,
                default => annotated(field, DEFAULT_KEY, default.to_string()),
            })
        });
        fields.collect()
    }

    /// Remembers a named type, and returns the namespace of what it encloses.
    fn define(&mut self, schema: &'a Value, enclosing: &str) -> String {
        let name = schema["name"].as_str().unwrap_or_default();
        let declared = schema["namespace"].as_str().unwrap_or(enclosing);
        let (namespace, name) = name.rsplit_once('.').unwrap_or((declared, name));
        self.named.insert(full_name(namespace, name), (schema, enclosing.to_owned()));
        namespace.to_owned()
    }

    fn field(&mut self, name: &str, schema: &'a Value, namespace: &str, depth: usize) -> Result<Field> {
        self.fields_made += 1;
        if self.fields_made > MAX_FIELDS {
            return Err(Error::unsupported(format!("the schema has more than {MAX_FIELDS} fields")));
        }
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let Value::Array(branches) = schema else {
            return self.required_field(name, schema, namespace, depth);
        };
        match branches.iter().filter(|branch| *branch != "null").collect::<Vec<_>>()[..] {
            [only] => {
                Ok(self.required_field(name, only, namespace, depth)?.with_nullable(branches.len() > 1))
            }
            _ => Err(Error::unsupported("unions are supported only of one type and null")),
        }
    }

    fn required_field(
        &mut self,
        name: &str,
        schema: &'a Value,
        namespace: &str,
        depth: usize,
    ) -> Result<Field> {
        let kind = schema.as_str().or(schema["type"].as_str()).ok_or_else(|| malformed(schema))?;
        let logical = schema["logicalType"].as_str().unwrap_or_default();
        if matches!(kind, "enum" | "fixed") {
            self.define(schema, namespace);
        }
        let plain = |data_type| Field::new(name, data_type, false);
        Ok(match (kind, logical) {
            (_, "variant" | "vector" | "blob") | ("null", _) => {
                let name = if logical.is_empty() { kind } else { logical };
                return Err(Error::unsupported(format!("the type {name} is not supported")));
            }
            ("record", _) => match self.record_fields(schema, namespace, depth + 1)? {
                fields if fields.is_empty() => return Err(Error::unsupported("a record has no fields")),
                fields => Field::new_struct(name, fields, false),
            },
            ("array", _) => {
                Field::new_list(name, self.field("element", &schema["items"], namespace, depth + 1)?, false)
            }
            ("map", _) => {
                let key = Arc::new(Field::new("key", DataType::Utf8, false));
                let value = self.field("value", &schema["values"], namespace, depth + 1)?;
                Field::new_map(name, "key_value", key, value, false, false)
            }
            ("enum", _) => {
                let field = annotated(plain(DataType::Utf8), LOGICAL_KEY, "enum");
                annotated(field, SYMBOLS_KEY, joined(&schema["symbols"]))
            }
            ("string", "uuid") => annotated(plain(DataType::Utf8), LOGICAL_KEY, "uuid"),
            ("bytes", "decimal") => annotated(plain(decimal(schema)?), LOGICAL_KEY, "bytes"),
            ("fixed", "decimal") => {
                annotated(plain(decimal(schema)?), FIXED_SIZE_KEY, fixed_size(schema)?.to_string())
            }
            ("fixed", _) => plain(DataType::FixedSizeBinary(fixed_size(schema)?)),
            _ => match primitive(kind, logical) {
                Some(data_type) => plain(data_type),
                None => {
                    let known = self.named.get(&full_name(namespace, kind)).or(self.named.get(kind));
                    let (definition, namespace) = known.cloned().ok_or_else(|| malformed(schema))?;
                    self.required_field(name, definition, &namespace, depth)?
                }
            },
        })
    }
}

fn joined(names: &Value) -> String {
    names.as_array().into_iter().flatten().filter_map(Value::as_str).collect::<Vec<_>>().join(",")
}

fn full_name(namespace: &str, name: &str) -> String {
    if namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

fn annotated(field: Field, key: &str, value: impl Into<String>) -> Field {
    let mut metadata = field.metadata().clone();
    metadata.insert(key.to_owned(), value.into());
    field.with_metadata(metadata)
}

/// As Avro's specification asks, an unknown logical type is read as the type beneath it.
fn primitive(kind: &str, logical: &str) -> Option<DataType> {
    let instant = |unit| DataType::Timestamp(unit, Some("UTC".into()));
    Some(match (kind, logical) {
        ("boolean", _) => DataType::Boolean,
        ("int", "date") => DataType::Date32,
        ("int", "time-millis") => DataType::Time32(TimeUnit::Millisecond),
        ("int", _) => DataType::Int32,
        ("long", "time-micros") => DataType::Time64(TimeUnit::Microsecond),
        ("long", "timestamp-millis") => instant(TimeUnit::Millisecond),
        ("long", "timestamp-micros") => instant(TimeUnit::Microsecond),
        ("long", "timestamp-nanos") => instant(TimeUnit::Nanosecond),
        ("long", "local-timestamp-millis") => DataType::Timestamp(TimeUnit::Millisecond, None),
        ("long", "local-timestamp-micros") => DataType::Timestamp(TimeUnit::Microsecond, None),
        ("long", "local-timestamp-nanos") => DataType::Timestamp(TimeUnit::Nanosecond, None),
        ("long", _) => DataType::Int64,
        ("float", _) => DataType::Float32,
        ("double", _) => DataType::Float64,
        ("string", _) => DataType::Utf8,
        ("bytes", _) => DataType::Binary,
        _ => return None,
    })
}

fn fixed_size(schema: &Value) -> Result<i32> {
    let size = schema["size"].as_i64().and_then(|size| i32::try_from(size).ok());
    size.filter(|size| *size > 0).ok_or_else(|| malformed(schema))
}

fn decimal(schema: &Value) -> Result<DataType> {
    let precision = schema["precision"].as_u64().ok_or_else(|| malformed(schema))?;
    let scale = schema["scale"].as_u64().unwrap_or(0);
    if precision == 0 || scale > precision {
        return Err(malformed(schema));
    }
    match u8::try_from(precision) {
        Ok(digits @ ..=DECIMAL128_MAX_PRECISION) => Ok(DataType::Decimal128(digits, scale as i8)),
        Ok(digits @ ..=DECIMAL256_MAX_PRECISION) => Ok(DataType::Decimal256(digits, scale as i8)),
        _ => Err(Error::unsupported(format!("decimals of {precision} digits are not supported"))),
    }
}
