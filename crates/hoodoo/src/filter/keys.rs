//! Values of any flat type as keys of one order: Spark's, in which the zeros are equal and NaN is last.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Float64Type, Int32Type, Int64Type, i256};

use crate::error::{Error, Result};
use crate::schema::strict_cast;

/// A value's place among those of its column.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    /// An integer, a decimal's digits, a date's or a time's ticks, or a float's rank.
    Number(i256),
    /// Text or bytes.
    Bytes(Vec<u8>),
}

impl Key {
    pub(crate) fn number(value: impl Into<i128>) -> Self {
        Self::Number(i256::from_i128(value.into()))
    }

    pub(crate) fn float(value: f64) -> Self {
        Self::number(rank(value))
    }

    pub(crate) fn text(value: &str) -> Self {
        Self::Bytes(value.into())
    }

    /// The value behind [`Self::float`].
    pub(crate) fn as_float(&self) -> f64 {
        let Self::Number(rank) = self else { return f64::NAN };
        f64::from_bits(rank.as_i128().unsigned_abs() as u64).copysign(rank.as_i128() as f64)
    }

    /// The least key above this one.
    pub(super) fn next(&self) -> Self {
        match self {
            Self::Number(number) => Self::Number(number.wrapping_add(i256::ONE)),
            Self::Bytes(bytes) => Self::Bytes([bytes, &[0][..]].concat()),
        }
    }
}

fn rank(value: f64) -> i64 {
    let magnitude = value.abs().to_bits().cast_signed();
    match value.is_nan() {
        true => i64::MAX,
        false if value < 0.0 => -magnitude,
        false => magnitude,
    }
}

/// The keys of an array. Those of its nulls mean nothing.
pub(crate) enum Keys {
    Narrow(ScalarBuffer<i64>),
    Wide(ScalarBuffer<i256>),
    Bytes(BinaryArray),
}

impl Keys {
    pub(crate) fn of(values: &ArrayRef) -> Result<Self> {
        use DataType::*;
        Ok(match values.data_type() {
            Float32 | Float64 => {
                let doubles = strict_cast(values, &Float64)?;
                Self::Narrow(
                    doubles.as_primitive::<Float64Type>().values().iter().map(|it| rank(*it)).collect(),
                )
            }
            Boolean | Int32 | Date32 | Time32(_) => {
                let numbers = strict_cast(values, &Int32)?;
                Self::Narrow(
                    numbers.as_primitive::<Int32Type>().values().iter().map(|it| (*it).into()).collect(),
                )
            }
            Int64 | Time64(_) | Timestamp(..) => {
                Self::Narrow(strict_cast(values, &Int64)?.as_primitive::<Int64Type>().values().clone())
            }
            Decimal128(..) => Self::Wide(
                values
                    .as_primitive::<Decimal128Type>()
                    .values()
                    .iter()
                    .map(|it| i256::from_i128(*it))
                    .collect(),
            ),
            Decimal256(..) => Self::Wide(values.as_primitive::<Decimal256Type>().values().clone()),
            Utf8 | Binary | FixedSizeBinary(_) => {
                Self::Bytes(strict_cast(values, &Binary)?.as_binary().clone())
            }
            other => return Err(Error::usage(format!("values of type {other} have no order"))),
        })
    }

    pub(crate) fn get(&self, row: usize) -> Key {
        match self {
            Self::Narrow(numbers) => Key::number(numbers[row]),
            Self::Wide(numbers) => Key::Number(numbers[row]),
            Self::Bytes(bytes) => Key::Bytes(bytes.value(row).to_vec()),
        }
    }

    /// How the key of `row` compares with that of `other_row` in `other`, which has the same type.
    pub(super) fn compare(&self, row: usize, other: &Self, other_row: usize) -> Ordering {
        match (self, other) {
            (Self::Narrow(left), Self::Narrow(right)) => left[row].cmp(&right[other_row]),
            (Self::Bytes(left), Self::Bytes(right)) => left.value(row).cmp(right.value(other_row)),
            _ => self.get(row).cmp(&other.get(other_row)),
        }
    }
}

/// What is known of one column in some rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    /// No value lies outside these. `None` if they are unknown.
    pub(crate) bounds: Option<(Key, Key)>,
    pub(crate) may_have_nulls: bool,
    pub(crate) may_have_values: bool,
}

impl Extent {
    pub(crate) const UNKNOWN: Self = Self { bounds: None, may_have_nulls: true, may_have_values: true };
    pub(crate) const NULLS: Self = Self { may_have_values: false, ..Self::UNKNOWN };

    pub(crate) fn between(least: Key, greatest: Key) -> Self {
        Self { bounds: Some((least, greatest)), may_have_nulls: false, may_have_values: true }
    }

    /// The extent of some `rows` of `values`, whose keys are `keys`.
    pub(crate) fn of_rows(values: &dyn Array, keys: &Keys, rows: Range<usize>) -> Self {
        let present = || rows.clone().filter(|&row| values.is_valid(row));
        let order = |a: &usize, b: &usize| keys.compare(*a, keys, *b);
        let ends = present().min_by(order).zip(present().max_by(order));
        Self {
            bounds: ends.map(|(least, greatest)| (keys.get(least), keys.get(greatest))),
            may_have_nulls: present().count() < rows.len(),
            may_have_values: ends.is_some(),
        }
    }

    /// The extent of both sets of rows.
    pub(crate) fn plus(self, other: Self) -> Self {
        let bounds = match (self.may_have_values, other.may_have_values) {
            (true, true) => self.bounds.zip(other.bounds).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))),
            (true, false) => self.bounds,
            (false, _) => other.bounds,
        };
        Self {
            bounds,
            may_have_nulls: self.may_have_nulls || other.may_have_nulls,
            may_have_values: self.may_have_values || other.may_have_values,
        }
    }
}
