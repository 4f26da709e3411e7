//! The statistics of one column, in a file or in a whole partition.

use std::cmp::Ordering;

use crate::wrapped::Wrapped;
use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq)]
pub struct Stats {
    /// The file's name, or the partition's.
    pub owner: String,
    pub column: String,
    /// The least and the greatest value. `None` says that all values are null, never that they are unknown.
    pub bounds: Option<(Wrapped, Wrapped)>,
    /// Nulls included.
    pub values: i64,
    pub nulls: i64,
    pub compressed_bytes: i64,
    pub uncompressed_bytes: i64,
    pub deleted: bool,
    /// Whether the record replaces older ones under its key, rather than adding to them.
    pub tight: bool,
    /// What the bounds mean in a version 2 index. In version 1 their wrapper says it.
    pub value_type: Option<ValueType>,
}

/// A constant of Java's `ValueType`, by its ordinal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ValueType {
    pub ordinal: i32,
    /// A decimal's `precision,scale`.
    pub detail: Option<String>,
}

impl ValueType {
    pub const BOOLEAN: Self = Self::plain(2);
    pub const INT: Self = Self::plain(3);
    pub const LONG: Self = Self::plain(4);
    pub const FLOAT: Self = Self::plain(5);
    pub const DOUBLE: Self = Self::plain(6);
    pub const STRING: Self = Self::plain(7);
    pub const BYTES: Self = Self::plain(8);
    pub const FIXED: Self = Self::plain(9);
    const DECIMAL_ORDINAL: i32 = 10;
    pub const DATE: Self = Self::plain(12);
    pub const TIME_MILLIS: Self = Self::plain(13);
    pub const TIME_MICROS: Self = Self::plain(14);
    pub const TIMESTAMP_MILLIS: Self = Self::plain(15);
    pub const TIMESTAMP_MICROS: Self = Self::plain(16);
    pub const TIMESTAMP_NANOS: Self = Self::plain(17);
    pub const LOCAL_TIMESTAMP_MILLIS: Self = Self::plain(18);
    pub const LOCAL_TIMESTAMP_MICROS: Self = Self::plain(19);
    pub const LOCAL_TIMESTAMP_NANOS: Self = Self::plain(20);

    const fn plain(ordinal: i32) -> Self {
        Self { ordinal, detail: None }
    }

    pub fn decimal(precision: u8, scale: i8) -> Self {
        Self { ordinal: Self::DECIMAL_ORDINAL, detail: Some(format!("{precision},{scale}")) }
    }
}

impl Stats {
    pub(super) fn merge(self, newer: Self) -> Result<Self> {
        if self.deleted || newer.deleted || newer.tight {
            return Ok(newer);
        }
        newer
            .plus(&self)
            .ok_or_else(|| Error::malformed(format!("statistics of {} differ in type", self.column)))
    }

    /// The statistics of both sets of values, unless their bounds differ in type.
    pub fn plus(&self, other: &Self) -> Option<Self> {
        let (bounds, value_type) = match (&self.bounds, &other.bounds) {
            (Some((min, max)), Some((other_min, other_max))) if self.value_type == other.value_type => {
                let min = if self.compare(other_min, min)?.is_lt() { other_min } else { min };
                let max = if self.compare(other_max, max)?.is_gt() { other_max } else { max };
                (Some((min.clone(), max.clone())), &self.value_type)
            }
            (Some(_), Some(_)) => return None,
            (None, Some(_)) => (other.bounds.clone(), &other.value_type),
            (_, None) => (self.bounds.clone(), &self.value_type),
        };
        Some(Self {
            bounds,
            values: self.values.saturating_add(other.values),
            nulls: self.nulls.saturating_add(other.nulls),
            compressed_bytes: self.compressed_bytes.saturating_add(other.compressed_bytes),
            uncompressed_bytes: self.uncompressed_bytes.saturating_add(other.uncompressed_bytes),
            value_type: value_type.clone(),
            ..self.clone()
        })
    }

    /// Whether every filter that a value of `other` passes is also let through by these statistics.
    /// `None` if the bounds differ in type.
    pub fn covers(&self, other: &Self) -> Option<bool> {
        let bounds_hold = match (&self.bounds, &other.bounds) {
            (_, None) => true,
            (None, Some(_)) => false,
            (Some(_), Some(_)) if self.value_type != other.value_type => return None,
            (Some((min, max)), Some((other_min, other_max))) => {
                self.compare(min, other_min)?.is_le()
                    && self.compare(max, other_max)?.is_ge()
                    && self.values > self.nulls
            }
        };
        Some(bounds_hold && (self.nulls > 0 || other.nulls == 0))
    }

    /// Whether the bounds are raw bytes, which Java merges as signed although Spark compares them unsigned.
    pub fn is_binary(&self) -> bool {
        matches!(self.bounds, Some((Wrapped::Bytes(_), _))) && !self.is_typed_decimal()
    }

    fn is_typed_decimal(&self) -> bool {
        self.value_type.as_ref().is_some_and(|it| it.ordinal == ValueType::DECIMAL_ORDINAL)
    }

    /// Spark's order: bytes are unsigned, the two zeros are equal, and NaN is the greatest number.
    fn compare(&self, a: &Wrapped, b: &Wrapped) -> Option<Ordering> {
        use Wrapped::*;
        let floats = |a: f64, b: f64| a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()));

        Some(match (a, b) {
            (Boolean(a), Boolean(b)) => a.cmp(b),
            (Int(a), Int(b)) | (Date(a) | LocalDate(a), Date(b) | LocalDate(b)) => a.cmp(b),
            (Long(a), Long(b))
            | (TimeMicros(a), TimeMicros(b))
            | (TimestampMicros(a), TimestampMicros(b)) => a.cmp(b),
            (Float(a), Float(b)) => floats((*a).into(), (*b).into()),
            (Double(a), Double(b)) => floats(*a, *b),
            (String(a), String(b)) => a.cmp(b),
            (Bytes(a), Bytes(b)) if !self.is_typed_decimal() => a.cmp(b),
            (Bytes(a), Bytes(b)) | (Decimal(a), Decimal(b)) => compare_twos_complement(a, b),
            _ => return None,
        })
    }
}

fn compare_twos_complement(a: &[u8], b: &[u8]) -> Ordering {
    let width = a.len().max(b.len());
    let widened = |number: &[u8]| {
        let negative = number.first().is_some_and(|byte| *byte >= 0x80);
        (!negative, [&vec![if negative { 0xff } else { 0 }; width - number.len()], number].concat())
    };
    widened(a).cmp(&widened(b))
}
