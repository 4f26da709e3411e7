//! Avro schemas for test tables.

use arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};
use serde_json::{Value, json};

/// The Avro schema of nullable columns given as `"id long, name string, at timestamp-micros"`.
///
/// A type is an Avro primitive or logical type, `decimal(10;2)`, `list<T>` or `map<T>`.
pub fn columns(list: &str) -> String {
    let fields = list.split(',').map(|column| {
        let (name, spelled) = column.trim().split_once(' ').unwrap();
        field(name, &type_of(spelled))
    });
    avro_of(&Schema::new(fields.collect::<Fields>()))
}

/// The Avro schema that Spark would give a table of these Arrow fields.
pub fn avro_of(schema: &Schema) -> String {
    record(schema.fields(), "test_record", "hoodie.test").to_string()
}

fn field(name: &str, data_type: &DataType) -> Field {
    Field::new(name, data_type.clone(), true)
}

fn type_of(spelled: &str) -> DataType {
    let inside = |open, close| spelled.strip_prefix(open).and_then(|rest: &str| rest.strip_suffix(close));
    if let Some(element) = inside("list<", '>') {
        return DataType::List(field("element", &type_of(element)).into());
    } else if let Some(value) = inside("map<", '>') {
        let key = Field::new("key", DataType::Utf8, false);
        return Field::new_map("", "key_value", key, field("value", &type_of(value)), false, true)
            .data_type()
            .clone();
    } else if let Some((precision, scale)) = inside("decimal(", ')').and_then(|both| both.split_once(';')) {
        return DataType::Decimal128(precision.parse().unwrap(), scale.parse().unwrap());
    }
    let known = flat_types().into_iter().find(|(_, avro)| avro.get("logicalType").unwrap_or(avro) == spelled);
    known.unwrap_or_else(|| panic!("{spelled} is not a type")).0
}

fn flat_types() -> Vec<(DataType, Value)> {
    let logical = |kind, name| json!({"type": kind, "logicalType": name});
    let instant = |unit| DataType::Timestamp(unit, Some("UTC".into()));
    vec![
        (DataType::Boolean, json!("boolean")),
        (DataType::Int32, json!("int")),
        (DataType::Int64, json!("long")),
        (DataType::Float32, json!("float")),
        (DataType::Float64, json!("double")),
        (DataType::Utf8, json!("string")),
        (DataType::Binary, json!("bytes")),
        (DataType::Date32, logical("int", "date")),
        (DataType::Time32(TimeUnit::Millisecond), logical("int", "time-millis")),
        (DataType::Time64(TimeUnit::Microsecond), logical("long", "time-micros")),
        (instant(TimeUnit::Millisecond), logical("long", "timestamp-millis")),
        (instant(TimeUnit::Microsecond), logical("long", "timestamp-micros")),
        (DataType::Timestamp(TimeUnit::Millisecond, None), logical("long", "local-timestamp-millis")),
        (DataType::Timestamp(TimeUnit::Microsecond, None), logical("long", "local-timestamp-micros")),
    ]
}

fn record(fields: &Fields, name: &str, namespace: &str) -> Value {
    let fields = fields.iter().map(|field| {
        let mut declared =
            json!({"name": field.name(), "type": avro_type(field, &format!("{namespace}.{name}"))});
        if field.is_nullable() {
            declared["default"] = Value::Null;
        }
        declared
    });
    json!({"type": "record", "name": name, "namespace": namespace, "fields": fields.collect::<Value>()})
}

fn avro_type(field: &Field, namespace: &str) -> Value {
    let inner = format!("{namespace}.{}", field.name());
    let fixed = |size: i32| json!({"type": "fixed", "name": "fixed", "namespace": inner, "size": size});
    let required = match field.data_type() {
        DataType::Struct(fields) => record(fields, field.name(), namespace),
        DataType::List(element) => json!({"type": "array", "items": avro_type(element, &inner)}),
        DataType::Map(entry, _) => {
            let DataType::Struct(pair) = entry.data_type() else { panic!("a map holds pairs") };
            json!({"type": "map", "values": avro_type(&pair[1], &inner)})
        }
        DataType::FixedSizeBinary(size) => fixed(*size),
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            let mut decimal = fixed(((f64::from(*precision) * 10f64.log2() + 1.0) / 8.0).ceil() as i32);
            (decimal["logicalType"], decimal["precision"]) = (json!("decimal"), json!(precision));
            decimal["scale"] = json!(scale);
            decimal
        }
        flat => {
            let known = flat_types().into_iter().find(|(data_type, _)| data_type == flat);
            known.unwrap_or_else(|| panic!("Hudi has no type {flat}")).1
        }
    };
    if field.is_nullable() { json!(["null", required]) } else { required }
}
