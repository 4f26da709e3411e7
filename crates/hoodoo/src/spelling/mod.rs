//! Values as the text that keys and paths hold.

mod record;
mod zone;

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use chrono::DateTime;

pub(crate) use self::record::{record_keys, spell_record_keys, too_long};
pub(crate) use self::zone::Zone;
use crate::error::{Error, Result};
use crate::schema::convert;

/// How dates and timestamps are spelled, which depends on the engine and on settings that no table records.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spelling {
    /// Flink gives a date as its day number.
    dates_are_numbers: bool,
    pub(crate) timestamps: Timestamps,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Timestamps {
    /// The stored number, as Spark's upserts give it.
    #[default]
    Stored,
    /// Flink's keys.
    Milliseconds,
    /// `java.sql.Timestamp.toString`: Spark's bulk inserts, and everything under the consistent setting.
    Jdbc(Zone),
    /// Without a fraction, and always percent-encoded: the partition paths of Spark SQL.
    SqlSeconds(Zone),
}

impl Spelling {
    /// The spellings that differ for fields of `types`, the likeliest first.
    pub(crate) fn readings<'a>(
        types: impl Iterator<Item = &'a DataType> + Clone,
        flink_may_have_written: bool,
        is_consistent: bool,
    ) -> Vec<Self> {
        let mut timestamps = vec![Timestamps::Stored];
        if types.clone().any(|data_type| matches!(data_type, DataType::Timestamp(..))) {
            timestamps.splice(0..0, Zone::GUESSES.map(Timestamps::Jdbc));
            timestamps.rotate_left(if is_consistent { 0 } else { Zone::GUESSES.len() });
            timestamps.push(Timestamps::Milliseconds);
            timestamps.extend(Zone::GUESSES.map(Timestamps::SqlSeconds));
        }
        let dates_differ = flink_may_have_written && types.into_iter().any(|it| *it == DataType::Date32);
        let dates = [false].into_iter().chain(dates_differ.then_some(true));
        let with_dates = |dates_are_numbers| {
            timestamps.iter().map(move |&timestamps| Self { dates_are_numbers, timestamps })
        };
        dates.flat_map(with_dates).collect()
    }
}

/// A column ready to be spelled. Whole numbers, the usual keys, are printed straight into the result.
pub(crate) enum Texts {
    Numbers(Int64Array),
    Strings(StringArray),
}

impl Texts {
    pub(crate) fn of(values: &ArrayRef, spelling: Spelling) -> Result<Self> {
        let numbers = || whole_numbers(values);
        Ok(match (values.data_type(), spelling.timestamps) {
            (DataType::Int32 | DataType::Int64, _) | (DataType::Timestamp(..), Timestamps::Stored) => {
                Self::Numbers(numbers()?)
            }
            (DataType::Date32, _) if spelling.dates_are_numbers => Self::Numbers(numbers()?),
            (DataType::Timestamp(unit, _), Timestamps::Milliseconds) => {
                Self::Numbers(numbers()?.unary(|count| {
                    let (seconds, nanos) = split(count, *unit);
                    seconds.saturating_mul(1000).saturating_add((nanos / 1_000_000).into())
                }))
            }
            (DataType::Timestamp(unit, _), Timestamps::Jdbc(zone) | Timestamps::SqlSeconds(zone)) => {
                let has_fraction = matches!(spelling.timestamps, Timestamps::Jdbc(_));
                let text = |count| wall_clock(split(count, *unit), zone, has_fraction);
                Self::Strings(numbers()?.iter().map(|it| it.map(text).transpose()).collect::<Result<_>>()?)
            }
            _ => Self::Strings(convert(values, &DataType::Utf8)?.as_string().clone()),
        })
    }

    fn len(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.len(),
            Self::Strings(strings) => strings.len(),
        }
    }

    /// About the length of all texts together.
    fn bytes(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.len() * 8,
            Self::Strings(strings) => strings.offsets().lengths().sum(),
        }
    }

    /// The text of `row`, which may be put in `digits`.
    #[inline]
    pub(crate) fn get<'a>(&'a self, row: usize, digits: &'a mut itoa::Buffer) -> Option<&'a str> {
        match self {
            Self::Numbers(numbers) => numbers.is_valid(row).then(|| digits.format(numbers.value(row))),
            Self::Strings(strings) => strings.is_valid(row).then(|| strings.value(row)),
        }
    }
}

/// The stored numbers of an integer, date or time column.
pub(crate) fn whole_numbers(values: &ArrayRef) -> Result<Int64Array> {
    Ok(convert(values, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

/// Seconds and nanoseconds since the epoch.
fn split(count: i64, unit: TimeUnit) -> (i64, u32) {
    let per_second = match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    };
    (count.div_euclid(per_second), (count.rem_euclid(per_second) * (1_000_000_000 / per_second)) as u32)
}

fn wall_clock((seconds, nanos): (i64, u32), zone: Zone, has_fraction: bool) -> Result<String> {
    let out_of_range = || Error::failed(format!("the time {seconds} s after 1970 is out of range"));
    let utc = DateTime::from_timestamp(seconds, 0).ok_or_else(out_of_range)?.naive_utc();
    let mut text = utc.checked_add_offset(zone.offset_at(utc)).ok_or_else(out_of_range)?.to_string();
    if has_fraction {
        let least = text.len() + ".0".len();
        write!(text, ".{nanos:09}").map_err(Error::failed)?;
        text.truncate(text.trim_end_matches('0').len().max(least));
    }
    Ok(text)
}
