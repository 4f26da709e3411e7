//! The values of a column that a file lacks.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Decimal256Array, Float64Array, Int64Array,
    ListArray, MapArray, StringArray, StructArray, UInt32Array, new_empty_array, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, concat, take};
use arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType, Field, i256};
use serde_json::{Value, json};

use super::DEFAULT_KEY;
use super::convert::convert;
use crate::error::{Error, Result};

/// `rows` times the Avro default of `field`, or as many nulls.
pub(crate) fn default_values(field: &Field, rows: usize) -> Result<ArrayRef> {
    match declared(field)? {
        Value::Null => Ok(new_null_array(field.data_type(), rows)),
        value => Ok(take(&literal(&value, field.data_type())?, &UInt32Array::from_value(0, rows), None)?),
    }
}

/// The default of `field` as its schema writes it, unless that is null.
pub(crate) fn default_json(field: &Field) -> Option<&str> {
    field.metadata().get(DEFAULT_KEY).map(String::as_str)
}

fn declared(field: &Field) -> Result<Value> {
    Ok(default_json(field).map_or(Ok(Value::Null), serde_json::from_str)?)
}

/// One row that holds a value in Avro's JSON encoding of defaults.
fn literal(value: &Value, to: &DataType) -> Result<ArrayRef> {
    let invalid = || Error::failed(format!("its default, {value}, is not a {to}"));
    let plain: ArrayRef = match (value, to) {
        (Value::Null, _) => new_null_array(to, 1),
        (Value::Bool(value), _) => Arc::new(BooleanArray::from(vec![*value])),
        (Value::Number(number), DataType::Float32 | DataType::Float64) => {
            cast(&Float64Array::from(vec![number.as_f64()]), to)?
        }
        (Value::Number(number), _) => {
            let long: ArrayRef = Arc::new(Int64Array::from(vec![number.as_i64().ok_or_else(invalid)?]));
            if to.primitive_width() == Some(4) { convert(&long, &DataType::Int32)? } else { long }
        }
        (Value::String(text), DataType::Utf8) => Arc::new(StringArray::from(vec![text.as_str()])),
        (Value::String(text), _) => {
            let bytes: Vec<_> =
                text.chars().map(u8::try_from).collect::<Result<_, _>>().map_err(|_| invalid())?;
            match to {
                DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => {
                    let decimal = Decimal256Array::from(vec![unscaled(&bytes).ok_or_else(invalid)?]);
                    Arc::new(decimal.with_precision_and_scale(DECIMAL256_MAX_PRECISION, *scale)?)
                }
                _ => Arc::new(BinaryArray::from_vec(vec![&bytes])),
            }
        }
        (Value::Array(items), DataType::List(element)) => {
            let (offsets, values) = one_list(items, element.data_type())?;
            Arc::new(ListArray::try_new(Arc::clone(element), offsets, values, None)?)
        }
        (Value::Object(pairs), DataType::Map(entry, _)) => {
            let pairs: Vec<_> =
                pairs.iter().map(|(key, value)| json!({"key": key, "value": value})).collect();
            let (offsets, pairs) = one_list(&pairs, entry.data_type())?;
            Arc::new(MapArray::try_new(Arc::clone(entry), offsets, pairs.as_struct().clone(), None, false)?)
        }
        (Value::Object(values), DataType::Struct(fields)) => {
            let columns = fields.iter().map(|field| match values.get(field.name()) {
                Some(value) => literal(value, field.data_type()),
                None => default_values(field, 1),
            });
            Arc::new(StructArray::try_new(fields.clone(), columns.collect::<Result<_>>()?, None)?)
        }
        _ => return Err(invalid()),
    };
    convert(&plain, to)
}

fn one_list(items: &[Value], item_type: &DataType) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
    let rows = items.iter().map(|item| literal(item, item_type)).collect::<Result<Vec<_>>>()?;
    let empty = new_empty_array(item_type);
    let rows: Vec<&dyn Array> = rows.iter().chain([&empty]).map(AsRef::as_ref).collect();
    Ok((OffsetBuffer::from_lengths([items.len()]), concat(&rows)?))
}

/// The number that big-endian two's complement `bytes` stand for, if it fits.
pub(crate) fn unscaled(bytes: &[u8]) -> Option<i256> {
    let mut wide = [if *bytes.first()? < 0x80 { 0 } else { 0xFF }; 32];
    wide[32usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    Some(i256::from_be_bytes(wide))
}
