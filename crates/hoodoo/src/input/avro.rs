//! Writing Avro schemas, with the names and encodings that Hudi's Spark writer chooses.

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use serde_json::{Value, json};

use super::names::column_name;
use super::shape::map_value;
use crate::error::{Error, Result};

/// The schema of a table without columns.
pub(super) fn empty_record(table_name: &str) -> Value {
    let name = type_name(&column_name(table_name));
    json!({"type": "record", "name": format!("{name}_record"), "namespace": format!("hoodie.{name}"), "fields": []})
}

/// Changes `record`, which declares `old`, to declare `new`: the same fields, evolved, and then more. What
/// has not changed stays as it was written, with its defaults and documentation.
pub(super) fn evolve(record: &mut Value, old: &Fields, new: &Fields, enclosing: &str) -> Result<()> {
    let name = record["name"].as_str().unwrap_or_default();
    let scope = match record["namespace"].as_str().unwrap_or(enclosing) {
        namespace if namespace.is_empty() || name.contains('.') => name.to_owned(),
        namespace => format!("{namespace}.{name}"),
    };
    let declared =
        record["fields"].as_array_mut().ok_or_else(|| Error::failed("a record lacks its fields"))?;
    for (old, new) in old.iter().zip(new).filter(|(old, new)| old != new) {
        if let Some(field) = declared.iter_mut().find(|field| field["name"] == new.name().as_str()) {
            evolve_type(&mut field["type"], old.data_type(), new.data_type(), new.name(), &scope)?;
            evolve_default(field, new.data_type());
        }
    }
    for field in new.iter().skip(old.len()) {
        declared.push(declaration(field, &scope)?);
    }
    Ok(())
}

fn evolve_type(schema: &mut Value, old: &DataType, new: &DataType, name: &str, scope: &str) -> Result<()> {
    if let Some(branches) = schema.as_array_mut() {
        let mut branches = branches.iter_mut().filter(|branch| **branch != "null");
        return branches.try_for_each(|branch| evolve_type(branch, old, new, name, scope));
    }
    match (old, new, map_value(old).zip(map_value(new))) {
        (DataType::Struct(old), DataType::Struct(new), _) if schema.is_object() => {
            evolve(schema, old, new, scope)
        }
        (DataType::List(old), DataType::List(new), _) => {
            evolve_type(&mut schema["items"], old.data_type(), new.data_type(), name, scope)
        }
        (.., Some((old, new))) => {
            evolve_type(&mut schema["values"], old.data_type(), new.data_type(), name, scope)
        }
        (DataType::Struct(_), ..) => Err(Error::unsupported(format!(
            "column {name} shares the record type {schema} with another column, so it cannot gain or change fields"
        ))),
        _ => required_type(new, name, scope).map(|promoted| *schema = promoted),
    }
}

/// A number's default must become text with it.
fn evolve_default(field: &mut Value, data_type: &DataType) {
    if let Some(default) =
        field.get_mut("default").filter(|it| it.is_number() && *data_type == DataType::Utf8)
    {
        *default = default.to_string().into();
    }
}

fn declaration(field: &Field, scope: &str) -> Result<Value> {
    let data_type = avro_type(field, field.name(), scope)?;
    Ok(match field.is_nullable() {
        true => json!({"name": field.name(), "type": data_type, "default": null}),
        false => json!({"name": field.name(), "type": data_type}),
    })
}

fn avro_type(field: &Field, name: &str, scope: &str) -> Result<Value> {
    let required = required_type(field.data_type(), name, scope)?;
    Ok(if field.is_nullable() { json!(["null", required]) } else { required })
}

/// The type of the column `name` of the record whose full name is `scope`.
fn required_type(data_type: &DataType, name: &str, scope: &str) -> Result<Value> {
    let logical = |base, logical: &str| json!({"type": base, "logicalType": logical});
    let own_scope = || format!("{scope}.{}", type_name(name));
    Ok(match data_type {
        DataType::Boolean => "boolean".into(),
        DataType::Int32 => "int".into(),
        DataType::Int64 => "long".into(),
        DataType::Float32 => "float".into(),
        DataType::Float64 => "double".into(),
        DataType::Utf8 => "string".into(),
        DataType::Binary => "bytes".into(),
        DataType::Date32 => logical("int", "date"),
        DataType::Time32(_) => logical("int", "time-millis"),
        DataType::Time64(_) => logical("long", "time-micros"),
        DataType::Timestamp(unit, zone) => {
            let unit = match unit {
                TimeUnit::Second | TimeUnit::Millisecond => "millis",
                TimeUnit::Microsecond => "micros",
                TimeUnit::Nanosecond => "nanos",
            };
            logical("long", &format!("{}timestamp-{unit}", if zone.is_some() { "" } else { "local-" }))
        }
        DataType::FixedSizeBinary(size) => {
            json!({"type": "fixed", "name": "fixed", "namespace": own_scope(), "size": size})
        }
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            let size = ((f64::from(*precision) * 10f64.log2() + 1.0) / 8.0).ceil() as u32;
            json!({"type": "fixed", "name": "fixed", "namespace": own_scope(), "size": size,
                "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        DataType::Struct(fields) => {
            let fields = fields.iter().map(|field| declaration(field, &own_scope()));
            let fields = fields.collect::<Result<Vec<_>>>()?;
            json!({"type": "record", "name": type_name(name), "namespace": scope, "fields": fields})
        }
        DataType::List(item) => json!({"type": "array", "items": avro_type(item, name, scope)?}),
        other => match map_value(other) {
            Some(value) => json!({"type": "map", "values": avro_type(value, name, scope)?}),
            None => return Err(Error::failed(format!("Avro has no type for {other}"))),
        },
    })
}

/// Some Avro libraries want the names of types in ASCII, whatever they allow for fields.
fn type_name(name: &str) -> String {
    let spelled = |it: char| if it.is_ascii() { it.to_string() } else { format!("u{:04x}", u32::from(it)) };
    name.chars().map(spelled).collect()
}
