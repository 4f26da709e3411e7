//! Constants, and where they fall among the values of a type.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, StringArray};
use arrow::compute::kernels::cast_utils::{string_to_datetime, string_to_time_nanoseconds};
use arrow::datatypes::{DataType, TimeUnit, i256};
use chrono::Utc;

use super::keys::Key;
use crate::error::{Error, Result};
use crate::schema::strict_cast;

const NANOS_PER_DAY: i64 = 86_400_000_000_000;
/// The most digits of any column.
const MOST_DIGITS: i32 = 76;

/// A constant as it was written. It takes its type from what it is compared with.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Literal {
    Null,
    Boolean(bool),
    Number(String),
    Text(String),
    /// A text marked as a date, a time or a timestamp.
    Temporal(String),
    Bytes(Vec<u8>),
}

impl Literal {
    /// The least key of `data_type` that is not below this constant, and the least that is above it. They are
    /// the same if no value equals it, so `id < 2.5` and `price = 0.125` need no rounding.
    pub(super) fn place(&self, data_type: &DataType) -> Option<(Key, Key)> {
        use DataType::*;
        let point = |key: Key| Some((key.clone(), key.next()));
        match (self, data_type) {
            (Self::Boolean(value), Boolean) => point(Key::number(*value)),
            (Self::Text(text), Boolean) => {
                point(Key::number(text.to_ascii_lowercase().parse::<bool>().ok()?))
            }
            (Self::Text(text), Utf8 | Binary | FixedSizeBinary(_)) => point(Key::text(text)),
            (Self::Temporal(text), Utf8) => point(Key::text(text)),
            (Self::Bytes(bytes), Utf8 | Binary | FixedSizeBinary(_)) => point(Key::Bytes(bytes.clone())),
            (Self::Number(text) | Self::Text(text), Float32 | Float64) => {
                point(Key::float(text.trim().parse().ok()?))
            }
            (Self::Number(text) | Self::Text(text), Int32 | Int64) => scaled(text, 0),
            (Self::Number(text) | Self::Text(text), Decimal128(_, scale) | Decimal256(_, scale)) => {
                scaled(text, (*scale).into())
            }
            (Self::Text(text) | Self::Temporal(text), Date32) => {
                Some(divided(nanos(text)?, NANOS_PER_DAY.into()))
            }
            (Self::Text(text) | Self::Temporal(text), Timestamp(unit, _)) => {
                Some(divided(nanos(text)?, tick(*unit)))
            }
            (Self::Text(text) | Self::Temporal(text), Time32(unit) | Time64(unit)) => {
                Some(divided(string_to_time_nanoseconds(text.trim()).ok()?.into(), tick(*unit)))
            }
            _ => None,
        }
    }

    /// The constant as one value of the type that its spelling suggests.
    pub(super) fn value(&self) -> Result<ArrayRef> {
        let cast = |text: &str, to| strict_cast(&(Arc::new(StringArray::from(vec![text])) as ArrayRef), &to);
        let value = match self {
            Self::Null => Ok(arrow::array::new_null_array(&DataType::Int64, 1)),
            Self::Boolean(value) => Ok(Arc::new(BooleanArray::from(vec![*value])) as ArrayRef),
            Self::Text(text) => cast(text, DataType::Utf8),
            Self::Temporal(text) => cast(text, DataType::Timestamp(TimeUnit::Microsecond, None)),
            Self::Bytes(bytes) => Ok(Arc::new(arrow::array::BinaryArray::from_vec(vec![bytes])) as ArrayRef),
            Self::Number(text) if text.parse::<i64>().is_ok() => cast(text, DataType::Int64),
            Self::Number(text) if text.contains(['e', 'E']) => text
                .parse()
                .map(|it: f64| Arc::new(Float64Array::from(vec![it])) as ArrayRef)
                .map_err(Error::usage),
            Self::Number(text) => {
                let scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
                cast(text, DataType::Decimal256(MOST_DIGITS as u8, scale.try_into().unwrap_or(i8::MAX)))
            }
        };
        value.map_err(Error::usage)
    }
}

/// Nanoseconds since 1970. A time without an offset is in UTC, as rows are printed.
fn nanos(text: &str) -> Option<i256> {
    let mut text = text.trim().to_owned();
    if text.len() == "2027-01-04 10:00".len() {
        text.push_str(":00");
    }
    let time = string_to_datetime(&Utc, &text).ok()?;
    Some(i256::from_i128(
        i128::from(time.timestamp()) * 1_000_000_000 + i128::from(time.timestamp_subsec_nanos()),
    ))
}

fn tick(unit: TimeUnit) -> i256 {
    i256::from(match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    })
}

/// The place of a number among decimals of `scale`.
fn scaled(text: &str, scale: i32) -> Option<(Key, Key)> {
    let (digits, exponent) = text.trim().split_once(['e', 'E']).unwrap_or((text.trim(), "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let digits = [whole, fraction].concat();
    let unsigned = digits.strip_prefix(['-', '+']).unwrap_or(&digits);
    if unsigned.is_empty() || !unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let digits = i256::from_string(&digits).filter(|it| it.wrapping_abs() < ten_to(MOST_DIGITS))?;
    let shift =
        exponent.parse::<i32>().ok()?.checked_add(scale)?.checked_sub(fraction.len().try_into().ok()?)?;
    if shift < 0 {
        return Some(divided(digits, ten_to(shift.saturating_neg())));
    }
    let beyond = ten_to(MOST_DIGITS) * digits.signum();
    let value = digits.checked_mul(ten_to(shift)).filter(|it| it.wrapping_abs() < ten_to(MOST_DIGITS));
    Some(divided(value.unwrap_or(beyond), i256::ONE))
}

/// A higher power would change nothing: it, too, is beyond every value.
fn ten_to(exponent: i32) -> i256 {
    i256::from(10).wrapping_pow(exponent.min(MOST_DIGITS).unsigned_abs())
}

fn divided(value: i256, divisor: i256) -> (Key, Key) {
    let (quotient, rest) = (value / divisor, value % divisor);
    let ceiling = quotient + rest.signum().max(i256::ZERO);
    (Key::Number(ceiling), Key::Number(if rest == i256::ZERO { ceiling + i256::ONE } else { ceiling }))
}
