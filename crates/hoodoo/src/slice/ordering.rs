//! Ordering values as bytes that compare as Java compares the values.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, TimeUnit, i256};
use hoodoo_format::wrapped::{DECIMAL_PRECISION, DECIMAL_SCALE, Wrapped};

use crate::error::{Error, Result};
use crate::schema::unscaled;

/// A scale that every column's decimals and every delete's can be raised to within 256 bits.
const COMMON_SCALE: i8 = 38;

/// Encodes the values of a table's ordering fields.
#[derive(Debug)]
pub(super) struct Ordering {
    types: Vec<DataType>,
    is_binlog: bool,
}

/// An ordering value, reduced to what decides its order.
enum Scalar<'a> {
    Integer(i64),
    Float(f64),
    Decimal(i256, i8),
    Text(&'a str),
    Bytes(&'a [u8]),
}

impl Ordering {
    pub(super) fn new(types: Vec<DataType>, is_binlog: bool) -> Result<Self> {
        match types.iter().find(|it| it.is_nested() || matches!(it, DataType::Decimal256(..))) {
            Some(other) => {
                Err(Error::unsupported(format!("an ordering field of type {other} is not supported")))
            }
            None => Ok(Self { types, is_binlog }),
        }
    }

    /// The ordering of each row of `columns`: null where all of them are, and for a delete at the 32-bit 0.
    pub(super) fn of_rows(
        &self,
        columns: &[ArrayRef],
        rows: usize,
        is_delete: impl Fn(usize) -> bool,
    ) -> Result<BinaryArray> {
        if columns.is_empty() {
            return Ok(BinaryArray::new_null(rows));
        }
        let widened = columns.iter().map(widen).collect::<Result<Vec<_>>>()?;
        let fields: Vec<_> = widened.iter().map(|column| (column.logical_nulls(), scalars(column))).collect();
        let zero_is_unordered = self.types == [DataType::Int32];
        let (mut orderings, mut bytes) = (BinaryBuilder::with_capacity(rows, rows * 9), Vec::new());
        for row in 0..rows {
            bytes.clear();
            let mut is_ordered = false;
            for (nulls, scalar) in &fields {
                let value = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| scalar(row));
                is_ordered |= match value {
                    Some(Scalar::Integer(0)) => !(zero_is_unordered && is_delete(row)),
                    _ => value.is_some(),
                };
                self.append(value, &mut bytes);
            }
            orderings.append_option(is_ordered.then_some(&bytes));
        }
        Ok(orderings.finish())
    }

    /// The ordering of a delete block's entry: none for the 32-bit 0, or if it is not of the fields' types.
    pub(super) fn of_delete(&self, value: &Wrapped) -> Option<Vec<u8>> {
        let values = match value {
            Wrapped::Null | Wrapped::Int(0) => return None,
            Wrapped::Several(values) => values,
            one => std::slice::from_ref(one),
        };
        let mut bytes = Vec::new();
        for (value, data_type) in values.iter().zip(&self.types) {
            let scalar = if *value == Wrapped::Null { None } else { Some(typed(value, data_type)?) };
            self.append(scalar, &mut bytes);
        }
        (values.len() == self.types.len() && !values.is_empty()).then_some(bytes)
    }

    /// The ordering values of `columns`, for deletes that are known to beat every stored version of their key.
    ///
    /// So the unordered 0 can stand in wherever Java's readers would not agree on a typed value.
    pub(super) fn wrapped(
        &self,
        columns: &[ArrayRef],
        rows: usize,
        is_old_table: bool,
    ) -> Result<Vec<Wrapped>> {
        let widened = columns.iter().map(widen).collect::<Result<Vec<_>>>()?;
        let fields: Vec<_> = widened
            .iter()
            .zip(&self.types)
            .map(|(wide, data_type)| (wide, scalars(wide), data_type))
            .collect();
        let of_row = |row| {
            let values = fields.iter().map(|(wide, scalar, data_type)| {
                wide.is_valid(row).then(|| wrap(scalar(row), data_type, is_old_table)).flatten()
            });
            match values.collect::<Option<Vec<_>>>().unwrap_or_default() {
                several if several.len() > 1 => Wrapped::Several(several),
                mut one => one.pop().unwrap_or(Wrapped::Int(0)),
            }
        };
        Ok((0..rows).map(of_row).collect())
    }

    fn append(&self, value: Option<Scalar<'_>>, out: &mut Vec<u8>) {
        out.push(value.is_some().into());
        match value {
            None => {}
            Some(Scalar::Integer(value)) => out.extend((value ^ i64::MIN).to_be_bytes()),
            Some(Scalar::Float(value)) => {
                let bits = if value.is_nan() { i64::MAX } else { value.to_bits().cast_signed() };
                out.extend((if bits < 0 { !bits } else { bits ^ i64::MIN }).to_be_bytes());
            }
            Some(Scalar::Decimal(value, scale)) => {
                let raised = value.wrapping_mul(i256::from(10).wrapping_pow((COMMON_SCALE - scale) as u32));
                out.extend((raised ^ i256::MIN).to_be_bytes());
            }
            Some(Scalar::Text(text)) if self.is_binlog => {
                // Of two numbers without leading zeros, the longer is the greater.
                for digits in text.split('.').map(|number| number.trim_start_matches('0')) {
                    out.extend((digits.len() as u32).to_be_bytes());
                    out.extend(digits.as_bytes());
                }
            }
            // In UTF-16, U+E000 to U+FFFF come after the characters that UTF-8 spells with four bytes.
            Some(Scalar::Text(text)) => {
                append_bytes(
                    text.bytes().map(|byte| if matches!(byte, 0xEE | 0xEF) { byte + 7 } else { byte }),
                    out,
                );
            }
            Some(Scalar::Bytes(bytes)) => append_bytes(bytes.iter().copied(), out),
        }
    }
}

/// Escapes and ends a value, so that the next field's bytes cannot extend it.
fn append_bytes(bytes: impl Iterator<Item = u8>, out: &mut Vec<u8>) {
    for byte in bytes {
        out.push(byte);
        out.extend((byte == 0).then_some(0xFF));
    }
    out.extend([0, 0]);
}

fn widen(column: &ArrayRef) -> Result<ArrayRef> {
    let wide = match column.data_type() {
        same @ (DataType::Utf8 | DataType::Decimal128(..)) => same,
        DataType::Binary | DataType::FixedSizeBinary(_) => &DataType::Binary,
        DataType::Float32 | DataType::Float64 => &DataType::Float64,
        DataType::Time32(_) => return widen(&cast(column, &DataType::Int32)?),
        _ => &DataType::Int64,
    };
    Ok(cast(column, wide)?)
}

fn scalars<'a>(wide: &'a ArrayRef) -> Box<dyn Fn(usize) -> Scalar<'a> + 'a> {
    if let Some(values) = wide.as_primitive_opt::<Int64Type>() {
        Box::new(|row| Scalar::Integer(values.value(row)))
    } else if let Some(values) = wide.as_primitive_opt::<Float64Type>() {
        Box::new(|row| Scalar::Float(values.value(row)))
    } else if let Some(values) = wide.as_primitive_opt::<Decimal128Type>() {
        Box::new(|row| Scalar::Decimal(i256::from_i128(values.value(row)), values.scale()))
    } else if let Some(values) = wide.as_string_opt::<i32>() {
        Box::new(|row| Scalar::Text(values.value(row)))
    } else {
        let values = wide.as_binary::<i32>();
        Box::new(|row| Scalar::Bytes(values.value(row)))
    }
}

fn wrap(value: Scalar<'_>, data_type: &DataType, is_old_table: bool) -> Option<Wrapped> {
    Some(match (value, data_type) {
        // From 1.0 Spark compares these in microseconds, and Flink in milliseconds.
        (_, DataType::Timestamp(TimeUnit::Millisecond, _)) if !is_old_table => return None,
        (Scalar::Integer(value), DataType::Boolean) => Wrapped::Boolean(value != 0),
        (Scalar::Integer(value), DataType::Int32 | DataType::Date32 | DataType::Time32(_)) => {
            Wrapped::Int(value as i32)
        }
        (Scalar::Integer(value), _) => Wrapped::Long(value),
        (Scalar::Float(value), DataType::Float32) => Wrapped::Float(value as f32),
        (Scalar::Float(value), _) => Wrapped::Double(value),
        (Scalar::Decimal(value, scale), _) => {
            let raised =
                value.to_i128()?.checked_mul(10i128.pow(u32::try_from(DECIMAL_SCALE - scale).ok()?))?;
            let fits = raised.unsigned_abs() < 10u128.pow(DECIMAL_PRECISION.into());
            Wrapped::Decimal(fits.then(|| raised.to_be_bytes().to_vec())?)
        }
        (Scalar::Text(text), _) => Wrapped::String(text.to_owned()),
        (Scalar::Bytes(_), _) => return None,
    })
}

/// `value`, if Java would hold a value of a column of `data_type` in the same class.
fn typed<'a>(value: &'a Wrapped, data_type: &DataType) -> Option<Scalar<'a>> {
    Some(match (value, data_type) {
        (Wrapped::Boolean(value), DataType::Boolean) => Scalar::Integer((*value).into()),
        (Wrapped::Int(value), DataType::Int32 | DataType::Date32 | DataType::Time32(_))
        | (Wrapped::Date(value) | Wrapped::LocalDate(value), DataType::Date32) => {
            Scalar::Integer((*value).into())
        }
        (Wrapped::TimestampMicros(micros), DataType::Timestamp(TimeUnit::Millisecond, _)) => {
            Scalar::Integer(micros.div_euclid(1000))
        }
        (Wrapped::Long(value), DataType::Int64 | DataType::Timestamp(..) | DataType::Time64(_))
        | (Wrapped::TimestampMicros(value), DataType::Timestamp(TimeUnit::Microsecond, _))
        | (Wrapped::TimeMicros(value), DataType::Time64(_)) => Scalar::Integer(*value),
        (Wrapped::Float(value), DataType::Float32) => Scalar::Float((*value).into()),
        (Wrapped::Double(value), DataType::Float64) => Scalar::Float(*value),
        (Wrapped::Decimal(bytes), DataType::Decimal128(..)) => {
            Scalar::Decimal(unscaled(bytes)?, DECIMAL_SCALE)
        }
        (Wrapped::String(text), DataType::Utf8) => Scalar::Text(text),
        (Wrapped::Bytes(bytes), DataType::Binary | DataType::FixedSizeBinary(_)) => Scalar::Bytes(bytes),
        _ => return None,
    })
}
