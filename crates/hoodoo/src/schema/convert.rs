//! A flat column as another type: the promotions that Hudi allows, and the encodings of other writers.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, StringArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType::{
    self, Binary, BinaryView, Boolean, Date32, Decimal128, Decimal256, Dictionary, FixedSizeBinary, Float32,
    Float64, Int8, Int16, Int32, Int64, Null, Time32, Time64, Timestamp, UInt8, UInt16, UInt32, UInt64, Utf8,
    Utf8View,
};
use arrow::datatypes::{
    ArrowPrimitiveType, Decimal128Type, Decimal256Type, Float32Type, Float64Type, TimeUnit,
};
use uuid::Uuid;

use super::calendar::INT96_ZONE;
use super::java_text;
use super::views::spelled_out;
use crate::error::{Error, Result};

/// Converts as Java's `HoodieAvroUtils.rewritePrimaryType` does. A value that does not fit is an error.
pub(crate) fn convert(stored: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let by_way_of = |step: &DataType| convert(&strict_cast(stored, step)?, to);
    match (stored.data_type(), to) {
        (from, to) if from == to => Ok(Arc::clone(stored)),
        (Null, _) => Ok(new_null_array(to, stored.len())),
        (Dictionary(_, values), _) => by_way_of(values),
        (Utf8View, _) => convert(&(Arc::new(spelled_out(stored.as_string_view())?) as ArrayRef), to),
        (BinaryView, _) => by_way_of(&Binary),
        (Int8 | Int16 | UInt8 | UInt16, _) => by_way_of(&Int32),
        (UInt32 | UInt64, _) => by_way_of(&Int64),

        // Releases between 0.14.0 and 1.1 labelled milliseconds as microseconds (`AvroSchemaRepair`).
        (Timestamp(TimeUnit::Microsecond, Some(zone)), Timestamp(TimeUnit::Millisecond, Some(_)))
            if zone.as_ref() != INT96_ZONE =>
        {
            by_way_of(&Int64)
        }
        (Timestamp(from, _), Timestamp(unit, _)) => {
            // Without zones, which Hudi's writers set inconsistently and which never shift a value.
            let local = strict_cast(&strict_cast(stored, &Int64)?, &Timestamp(*from, None))?;
            convert(&strict_cast(&exact_cast(&local, &Timestamp(*unit, None))?, &Int64)?, to)
        }
        (Timestamp(..) | Time64(_), Int64 | Utf8) => by_way_of(&Int64),
        (Date32 | Time32(_), Int32 | Int64) | (Time32(_), Utf8) => by_way_of(&Int32),
        (Int32, Timestamp(..)) => by_way_of(&Int64),
        (Time32(_) | Time64(_), Time32(_) | Time64(_))
        | (Decimal128(..) | Decimal256(..), Decimal128(..) | Decimal256(..)) => exact_cast(stored, to),

        (Float32, Float64) => {
            let widen = |value| java_text::float(value).parse().unwrap_or(f64::from(value));
            Ok(Arc::new(stored.as_primitive::<Float32Type>().unary::<_, Float64Type>(widen)))
        }
        (Float32, Utf8) => Ok(texts::<Float32Type>(stored, java_text::float)),
        (Float64, Utf8) => Ok(texts::<Float64Type>(stored, java_text::double)),
        (Float32, Decimal128(..) | Decimal256(..)) => convert(&convert(stored, &Float64)?, to),
        (Float64, Decimal128(..) | Decimal256(..)) => {
            strict_cast(&texts::<Float64Type>(stored, |value| value.to_string()), to)
        }
        (Decimal128(_, scale), Utf8) => {
            Ok(texts::<Decimal128Type>(stored, |value| java_text::decimal(&value.to_string(), *scale)))
        }
        (Decimal256(_, scale), Utf8) => {
            Ok(texts::<Decimal256Type>(stored, |value| java_text::decimal(&value.to_string(), *scale)))
        }
        (FixedSizeBinary(16), Utf8) => {
            let uuids = stored.as_fixed_size_binary().iter().map(|bytes| Uuid::from_slice(bytes?).ok());
            Ok(Arc::new(uuids.map(|uuid| uuid.map(|uuid| uuid.to_string())).collect::<StringArray>()))
        }

        (Int32 | Int64, Int32 | Int64 | Float32 | Float64 | Decimal128(..) | Decimal256(..) | Utf8)
        | (Int32, Date32 | Time32(_))
        | (Int64, Timestamp(..) | Time64(_))
        | (Boolean | Date32 | Binary, Utf8)
        | (Utf8, Binary | Date32 | Decimal128(..) | Decimal256(..))
        | (Binary, FixedSizeBinary(_))
        | (FixedSizeBinary(_), Binary) => strict_cast(stored, to),
        (from, to) => Err(mismatch(from, to)),
    }
}

pub(super) fn mismatch(from: &DataType, to: &DataType) -> Error {
    Error::unsupported(format!("it is stored as {from}, which cannot be read as the table's {to}"))
}

/// Arrow's default would turn a value that does not fit into null.
pub(crate) fn strict_cast(stored: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(stored, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// A cast that may not round either.
fn exact_cast(stored: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let cast = strict_cast(stored, to)?;
    if strict_cast(&cast, stored.data_type())?.as_ref() != stored.as_ref() {
        let from = stored.data_type();
        return Err(Error::failed(format!("a value stored as {from} has more digits than the table's {to}")));
    }
    Ok(cast)
}

fn texts<T: ArrowPrimitiveType>(stored: &ArrayRef, text: impl Fn(T::Native) -> String) -> ArrayRef {
    let values: &PrimitiveArray<T> = stored.as_primitive();
    Arc::new(values.iter().map(|value| value.map(&text)).collect::<StringArray>())
}
