//! From the statistics of a Parquet column to those of the metadata table.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, TimeUnit, i256};
use hoodoo_format::config::TableConfig;
use hoodoo_format::metadata::{Stats, ValueType};
use hoodoo_format::wrapped::{DECIMAL_PRECISION, DECIMAL_SCALE, Wrapped};

use crate::datafile::ColumnStats;
use crate::error::{Error, Result};
use crate::schema::{LOGICAL_KEY, META_COLUMNS, RECORD_KEY, TableSchema};

/// A column that has statistics in the metadata table.
#[derive(Clone, Debug)]
pub(crate) struct IndexedColumn {
    /// Dotted, for a field inside a record.
    pub(crate) path: String,
    data_type: DataType,
    /// Set in a version 2 index.
    value_type: Option<ValueType>,
}

/// The columns of `schema` that can be indexed, or those of them that are `wanted`.
pub(super) fn indexed(schema: &Schema, wanted: Option<&[String]>, typed: bool) -> Result<Vec<IndexedColumn>> {
    let mut leaves = Vec::new();
    collect_leaves(schema.fields(), "", &mut leaves);
    let wanted: Option<HashSet<&str>> = wanted.map(|paths| paths.iter().map(String::as_str).collect());
    let mut columns = Vec::new();
    for (path, field) in leaves {
        if field.data_type().is_nested() {
            let prefix = format!("{path}.");
            if let Some(inner) = wanted.iter().flatten().find(|wanted| wanted.starts_with(&prefix)) {
                return Err(Error::unsupported(format!(
                    "the metadata table indexes {inner}, and Hoodoo keeps no statistics inside lists and maps"
                )));
            }
        } else if wanted.as_ref().is_none_or(|wanted| wanted.contains(path.as_str())) {
            columns.extend(IndexedColumn::new(path, field.data_type(), typed));
        }
    }
    Ok(columns)
}

/// The columns that Java indexes unless it is told otherwise.
pub(super) fn defaults(config: &TableConfig, schema: &TableSchema, typed: bool) -> Vec<String> {
    const MOST: usize = 32;
    let is_supported = |field: &&FieldRef| match *field.data_type() {
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) if !typed => {
            scale <= DECIMAL_SCALE && i16::from(precision) - i16::from(scale) <= DECIMAL_SCALE.into()
        }
        ref other => {
            value_type(other).is_some()
                && field.metadata().get(LOGICAL_KEY).is_none_or(|logical| logical != "enum")
        }
    };
    let file_schema = schema.file_schema();
    let own = file_schema.fields().iter().skip(schema.meta_columns()).filter(is_supported).take(MOST);
    let meta = [0, 3, RECORD_KEY]
        .map(|column| META_COLUMNS[column])
        .into_iter()
        .filter(|_| config.populates_meta_fields());
    meta.chain(own.map(|field| field.name().as_str())).map(str::to_owned).collect()
}

fn collect_leaves<'a>(fields: &'a Fields, prefix: &str, leaves: &mut Vec<(String, &'a Field)>) {
    for field in fields {
        let path = format!("{prefix}{}", field.name());
        match field.data_type() {
            DataType::Struct(inner) => collect_leaves(inner, &format!("{path}."), leaves),
            _ => leaves.push((path, field)),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Lower,
    Upper,
}

impl IndexedColumn {
    fn new(path: String, data_type: &DataType, typed: bool) -> Option<Self> {
        let value_type = value_type(data_type)?;
        Some(Self { path, data_type: data_type.clone(), value_type: typed.then_some(value_type) })
    }

    /// This column as a file holds it that was written with another type.
    pub(crate) fn stored_as(&self, data_type: &DataType) -> Option<Self> {
        Self::new(self.path.clone(), data_type, self.value_type.is_some())
    }

    /// The record of this column in the file `owner`.
    ///
    /// `None` for a decimal that is too large for a version 1 index. Java fails on such a value, so the
    /// column that holds it cannot be one that Java indexes.
    pub(crate) fn stats(&self, owner: &str, column: &ColumnStats) -> Result<Option<Stats>> {
        let bounds = match &column.bounds {
            None => None,
            Some((min, max)) => match (self.bound(min, Side::Lower)?, self.bound(max, Side::Upper)?) {
                (Some(min), Some(max)) => Some((min, max)),
                _ => return Ok(None),
            },
        };
        Ok(Some(Stats {
            owner: owner.to_owned(),
            bounds,
            values: column.values.cast_signed(),
            nulls: column.nulls.cast_signed(),
            compressed_bytes: column.compressed_bytes.cast_signed(),
            uncompressed_bytes: column.uncompressed_bytes.cast_signed(),
            ..self.nulls(0)
        }))
    }

    /// The record of `count` rows that are all null, with no owner yet.
    pub(super) fn nulls(&self, count: i64) -> Stats {
        Stats {
            owner: String::new(),
            column: self.path.clone(),
            bounds: None,
            values: count,
            nulls: count,
            compressed_bytes: 0,
            uncompressed_bytes: 0,
            deleted: false,
            tight: false,
            value_type: self.value_type.clone(),
        }
    }

    /// `stats` in this column's type, for when they were written before its type was promoted.
    pub(super) fn promote(&self, stats: Stats) -> Stats {
        let Some((min, max)) = &stats.bounds else {
            return Stats { value_type: self.value_type.clone(), ..stats };
        };
        if self.value_type.is_some() && stats.value_type == self.value_type {
            return stats;
        }
        let bounds =
            promote(min, &self.data_type, Side::Lower).zip(promote(max, &self.data_type, Side::Upper));
        if bounds.is_some() { Stats { bounds, value_type: self.value_type.clone(), ..stats } } else { stats }
    }

    fn bound(&self, plain: &[u8], side: Side) -> Result<Option<Wrapped>> {
        let typed = self.value_type.is_some();
        Ok(Some(match self.data_type {
            DataType::Boolean => Wrapped::Boolean(self.sized(plain)? != [0]),
            DataType::Date32 if !typed => Wrapped::Date(i32::from_le_bytes(self.sized(plain)?)),
            DataType::Int32 | DataType::Date32 | DataType::Time32(_) => {
                Wrapped::Int(i32::from_le_bytes(self.sized(plain)?))
            }
            DataType::Int64 | DataType::Time64(_) | DataType::Timestamp(..) => {
                Wrapped::Long(i64::from_le_bytes(self.sized(plain)?))
            }
            // NaN becomes infinity. Spark caches the statistics in batches whose own bounds ignore
            // NaN, so with NaN as a bound it would skip the file's ordinary numbers too.
            DataType::Float32 => Wrapped::Float(match f32::from_le_bytes(self.sized(plain)?) {
                bound if bound.is_nan() => f32::INFINITY,
                bound => bound,
            }),
            DataType::Float64 => Wrapped::Double(match f64::from_le_bytes(self.sized(plain)?) {
                bound if bound.is_nan() => f64::INFINITY,
                bound => bound,
            }),
            DataType::Utf8 => Wrapped::String(text_bound(plain, side)),
            DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) if !typed => {
                let rescaled = rescale(self.decimal(plain)?, scale, side);
                return Ok(rescaled.map(|value| Wrapped::Decimal(shortest(&value.to_be_bytes()))));
            }
            DataType::Decimal128(..) | DataType::Decimal256(..) => Wrapped::Bytes(shortest(plain)),
            _ => Wrapped::Bytes(plain.to_vec()),
        }))
    }

    fn sized<const N: usize>(&self, plain: &[u8]) -> Result<[u8; N]> {
        let wrong = |_| {
            Error::failed(format!(
                "a bound of {} has {} bytes, which no {} has",
                self.path,
                plain.len(),
                self.data_type
            ))
        };
        plain.try_into().map_err(wrong)
    }

    fn decimal(&self, plain: &[u8]) -> Result<i256> {
        let digits = shortest(plain);
        let sign = if digits.first().is_some_and(|byte| *byte >= 0x80) { 0xff } else { 0 };
        self.sized(&[vec![sign; 32usize.saturating_sub(digits.len())], digits].concat())
            .map(i256::from_be_bytes)
    }
}

fn value_type(data_type: &DataType) -> Option<ValueType> {
    Some(match data_type {
        DataType::Boolean => ValueType::BOOLEAN,
        DataType::Int32 => ValueType::INT,
        DataType::Int64 => ValueType::LONG,
        DataType::Float32 => ValueType::FLOAT,
        DataType::Float64 => ValueType::DOUBLE,
        DataType::Utf8 => ValueType::STRING,
        DataType::Binary => ValueType::BYTES,
        DataType::FixedSizeBinary(_) => ValueType::FIXED,
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            ValueType::decimal(*precision, *scale)
        }
        DataType::Date32 => ValueType::DATE,
        DataType::Time32(_) => ValueType::TIME_MILLIS,
        DataType::Time64(_) => ValueType::TIME_MICROS,
        DataType::Timestamp(TimeUnit::Millisecond, Some(_)) => ValueType::TIMESTAMP_MILLIS,
        DataType::Timestamp(TimeUnit::Microsecond, Some(_)) => ValueType::TIMESTAMP_MICROS,
        DataType::Timestamp(TimeUnit::Nanosecond, Some(_)) => ValueType::TIMESTAMP_NANOS,
        DataType::Timestamp(TimeUnit::Millisecond, None) => ValueType::LOCAL_TIMESTAMP_MILLIS,
        DataType::Timestamp(TimeUnit::Microsecond, None) => ValueType::LOCAL_TIMESTAMP_MICROS,
        DataType::Timestamp(TimeUnit::Nanosecond, None) => ValueType::LOCAL_TIMESTAMP_NANOS,
        _ => return None,
    })
}

/// A bound that was cut inside a character, or was never UTF-8, is moved outward until it is text.
fn text_bound(bytes: &[u8], side: Side) -> String {
    let Some(chunk) = bytes.utf8_chunks().next() else { return String::new() };
    let beyond = (side == Side::Upper && !chunk.invalid().is_empty()).then_some(char::MAX);
    chunk.valid().chars().chain(beyond).collect()
}

/// A big-endian two's complement number without the bytes that only repeat its sign, as Java stores it.
fn shortest(mut number: &[u8]) -> Vec<u8> {
    while let [0x00, 0x00..0x80, ..] | [0xff, 0x80..=0xff, ..] = number {
        number = &number[1..];
    }
    number.to_vec()
}

/// The unscaled value at the one scale of a version 1 index, rounded outward, if it fits.
fn rescale(unscaled: i256, scale: i8, side: Side) -> Option<i256> {
    let ten_to = |exponent: u8| i256::from(10).checked_pow(exponent.into());
    let factor = ten_to(scale.abs_diff(DECIMAL_SCALE))?;
    let rescaled = if scale <= DECIMAL_SCALE {
        unscaled.checked_mul(factor)?
    } else {
        let dropped = (unscaled % factor).signum();
        unscaled / factor
            + if side == Side::Lower { dropped.min(i256::ZERO) } else { dropped.max(i256::ZERO) }
    };
    (rescaled.checked_abs()? < ten_to(DECIMAL_PRECISION)?).then_some(rescaled)
}

fn promote(bound: &Wrapped, to: &DataType, side: Side) -> Option<Wrapped> {
    use Wrapped::{Date, Double, Float, Int, Long};
    Some(match (bound, to) {
        (Int(value), DataType::Int64) => Long((*value).into()),
        (Int(value), DataType::Float32) => Float(*value as f32),
        (Long(value), DataType::Float32) => Float(*value as f32),
        (Int(value), DataType::Float64) => Double((*value).into()),
        (Long(value), DataType::Float64) => Double(*value as f64),
        // Hudi widens a float through its decimal text, which can land on either side of it.
        (Float(value), DataType::Float64) if side == Side::Lower => Double(value.next_down().into()),
        (Float(value), DataType::Float64) => Double(value.next_up().into()),
        // As text, numbers and dates lose their order; all that is known is that they lie from "+" to "NaN".
        (Int(_) | Long(_) | Float(_) | Double(_) | Date(_), DataType::Utf8) => {
            Wrapped::String(if side == Side::Lower { "+" } else { "NaN" }.to_owned())
        }
        (Wrapped::String(text), DataType::Utf8) => Wrapped::String(text.clone()),
        (Wrapped::String(text), DataType::Binary) => Wrapped::Bytes(text.clone().into()),
        // Java's statistics of a log file can hold a timestamp this way.
        (Wrapped::TimestampMicros(micros), DataType::Timestamp(TimeUnit::Microsecond, _)) => Long(*micros),
        (Wrapped::TimestampMicros(micros), DataType::Timestamp(TimeUnit::Millisecond, _)) => {
            Long(micros.div_euclid(1000) + i64::from(side == Side::Upper))
        }
        // The old scale is not at hand, so these are the new type's own limits.
        (Wrapped::Bytes(_), DataType::Decimal128(precision, _) | DataType::Decimal256(precision, _)) => {
            let greatest = i256::from(10).checked_pow((*precision).into())? - i256::ONE;
            Wrapped::Bytes(shortest(&if side == Side::Lower { -greatest } else { greatest }.to_be_bytes()))
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    fn bounds(data_type: DataType, typed: bool, min: &[u8], max: &[u8]) -> Option<(Wrapped, Wrapped)> {
        let column = ColumnStats {
            path: "c".into(),
            bounds: Some((min.to_vec(), max.to_vec())),
            values: 2,
            nulls: 0,
            compressed_bytes: 1,
            uncompressed_bytes: 1,
        };
        IndexedColumn::new("c".into(), &data_type, typed).unwrap().stats("f", &column).unwrap()?.bounds
    }

    fn v1_decimal(unscaled: i128) -> Wrapped {
        Wrapped::Decimal(shortest(&unscaled.to_be_bytes()))
    }

    #[test]
    fn decimals_keep_their_scale_in_version_2_and_take_scale_15_in_version_1() {
        let (min, max) = ([0xff, 0xff, 0x83], [0, 0, 0x80]);
        let own_scale = (Wrapped::Bytes(vec![0x83]), Wrapped::Bytes(vec![0, 0x80]));
        assert_eq!(bounds(DataType::Decimal128(5, 2), true, &min, &max), Some(own_scale));
        let scale_15 = (v1_decimal(-125 * 10i128.pow(13)), v1_decimal(128 * 10i128.pow(13)));
        assert_eq!(bounds(DataType::Decimal128(5, 2), false, &min, &max), Some(scale_15));
    }

    #[test]
    fn a_version_1_decimal_is_rounded_outward_or_left_out() {
        let of = |scale, min: i128, max: i128| {
            bounds(DataType::Decimal128(38, scale), false, &min.to_be_bytes(), &max.to_be_bytes())
        };
        assert_eq!(of(17, -101, 101), Some((v1_decimal(-2), v1_decimal(2))));
        assert_eq!(of(17, 101, 200), Some((v1_decimal(1), v1_decimal(2))));
        assert_eq!(of(0, 0, 10i128.pow(15)), None);
    }

    #[test]
    fn a_date_changes_its_wrapper_with_the_version() {
        let day = 7i32.to_le_bytes();
        assert_eq!(bounds(DataType::Date32, false, &day, &day).unwrap().0, Wrapped::Date(7));
        assert_eq!(bounds(DataType::Date32, true, &day, &day).unwrap().0, Wrapped::Int(7));
    }

    #[test]
    fn text_cut_inside_a_character_still_bounds_it() {
        let cut = &"aé".as_bytes()[..2];
        let expected = (Wrapped::String("a".into()), Wrapped::String("a\u{10ffff}".into()));
        assert_eq!(bounds(DataType::Utf8, true, cut, cut), Some(expected));
    }

    #[test]
    fn fields_of_records_are_indexed_and_those_of_lists_refused() {
        let int = |name| Field::new(name, DataType::Int32, true);
        let schema = Schema::new(vec![
            int("a"),
            Field::new("r", DataType::Struct(vec![int("b")].into()), true),
            Field::new("l", DataType::List(Arc::new(int("element"))), true),
        ]);
        let paths = |wanted: Option<&[String]>| {
            indexed(&schema, wanted, true)
                .map(|columns| columns.into_iter().map(|column| column.path).collect::<Vec<_>>())
        };
        assert_eq!(paths(None).unwrap(), ["a", "r.b"]);
        assert_eq!(paths(Some(&["r.b".into(), "l".into(), "dropped".into()])).unwrap(), ["r.b"]);
        assert_eq!(
            paths(Some(&["l.list.element".into()])).unwrap_err().kind(),
            crate::ErrorKind::Unsupported
        );
    }
}
