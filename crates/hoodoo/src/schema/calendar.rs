//! Dates and times that Spark stored in Java's old calendar, which is Julian before October 1582.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Int64Type, TimeUnit};
use chrono::NaiveDate;
use parquet::file::metadata::FileMetaData;

use crate::error::{Error, Result};

/// The zone under which INT96 columns are decoded. It is UTC by another name, so that they can be told
/// from INT64 timestamps, which have other rules.
pub(crate) const INT96_ZONE: &str = "Etc/UTC";

/// 1582-10-15, in days since 1970.
pub(crate) const FIRST_GREGORIAN_DAY: i64 = -141_427;
/// 1900-01-01. Before it, Java's old and new libraries also disagree on the offsets of time zones.
const FIRST_STANDARD_TIME_DAY: i64 = -25_567;

/// Which columns of a file are in the old calendar. By default none is.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Calendar {
    old_dates: bool,
    old_int96: bool,
    written_in_utc: bool,
}

impl Calendar {
    /// Reads a footer as Spark's `DataSourceUtils.datetimeRebaseSpec` does.
    pub(crate) fn of(footer: &FileMetaData) -> Self {
        let pair = |key: &str| footer.key_value_metadata()?.iter().find(|pair| pair.key == key);
        let value = |key| pair(key)?.value.as_deref();
        let Some(version) = value("org.apache.spark.version") else { return Self::default() };
        Self {
            old_dates: version < "3.0.0" || pair("org.apache.spark.legacyDateTime").is_some(),
            old_int96: version < "3.1.0" || pair("org.apache.spark.legacyINT96").is_some(),
            written_in_utc: matches!(
                value("org.apache.spark.timeZone"),
                Some("UTC" | "Etc/UTC" | "GMT" | "Etc/GMT" | "Z" | "+00:00")
            ),
        }
    }

    /// Whether stored values of this type may need [`Self::rebase`].
    pub(super) fn is_old(self, stored: &DataType) -> bool {
        match stored {
            DataType::Timestamp(_, Some(zone)) if zone.as_ref() == INT96_ZONE => self.old_int96,
            DataType::Timestamp(_, Some(_)) | DataType::Date32 => self.old_dates,
            _ => false,
        }
    }

    /// The values that show the same year, month, day and time in the proleptic Gregorian calendar.
    pub(crate) fn rebase(self, stored: &ArrayRef) -> Result<ArrayRef> {
        let per_day: i64 = match stored.data_type() {
            other if !self.is_old(other) => return Ok(Arc::clone(stored)),
            DataType::Timestamp(TimeUnit::Second, _) => 86_400,
            DataType::Timestamp(TimeUnit::Millisecond, _) => 86_400_000,
            DataType::Timestamp(TimeUnit::Microsecond, _) => 86_400_000_000,
            DataType::Timestamp(TimeUnit::Nanosecond, _) => 86_400_000_000_000,
            _ => {
                let rebase = |day: i32| gregorian_day(day.into()).map(|day| day as i32);
                return Ok(Arc::new(
                    stored.as_primitive::<Date32Type>().try_unary::<_, Date32Type, _>(rebase)?,
                ));
            }
        };
        let ticks = cast(stored, &DataType::Int64)?;
        let rebased = ticks.as_primitive::<Int64Type>().try_unary::<_, Int64Type, _>(|ticks| {
            let day = ticks.div_euclid(per_day);
            if day < FIRST_STANDARD_TIME_DAY && !self.written_in_utc {
                return Err(Error::unsupported(
                    "it has a time before 1900 in Spark's legacy calendar, whose value depends on the writer's \
                     time zone: rewrite the file with Spark's rebase modes set to CORRECTED",
                ));
            }
            Ok(ticks + (gregorian_day(day)? - day) * per_day)
        })?;
        Ok(cast(&rebased, stored.data_type())?)
    }
}

fn gregorian_day(day: i64) -> Result<i64> {
    if day >= FIRST_GREGORIAN_DAY {
        return Ok(day);
    }
    // Counted from 1 March of the Julian year 0, leap days come last in each cycle of four years.
    let since_march = day + 719_470;
    let year = (4 * since_march + 3).div_euclid(1461);
    let day_of_year = since_march - (1461 * year).div_euclid(4);
    let month = (5 * day_of_year + 2) / 153;
    let day_of_month = day_of_year - (153 * month + 2) / 5;
    let (year, month) = if month < 10 { (year, month + 3) } else { (year + 1, month - 9) };
    // A leap day that only the Julian calendar has becomes 1 March, as in Spark.
    let first = NaiveDate::from_ymd_opt(year as i32, month as u32, 1);
    let first = first.ok_or_else(|| Error::failed(format!("the day number {day} is out of range")))?;
    Ok(i64::from(Date32Type::from_naive_date(first)) + day_of_month)
}
