//! Values as JSON, which is also how the other text formats spell them.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Float32Type, Float64Type, Int64Type, TimeUnit};
use arrow::error::ArrowError;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use chrono::{Datelike, Days, NaiveDate};
use hoodoo::Result;

use super::Batches;

/// The Gregorian calendar repeats every 400 years.
const DAYS_IN_CYCLE: i64 = 146_097;
const SECONDS_IN_DAY: i64 = 86_400;

pub fn write_lines(batches: impl Batches, out: &mut impl Write) -> Result<()> {
    let (options, mut line) = (options(), Vec::new());
    for batch in batches {
        let rows: ArrayRef = Arc::new(StructArray::from(batch?));
        let field = Arc::new(Field::new("", rows.data_type().clone(), false));
        let mut encoder = make_encoder(&field, &rows, &options)?;
        for row in 0..rows.len() {
            line.clear();
            encoder.encode(row, &mut line);
            line.push(b'\n');
            out.write_all(&line)?;
        }
    }
    Ok(())
}

pub fn options() -> EncoderOptions {
    EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(Lossless))
}

/// Arrow's own encoders write NaN and the infinities as null, and far dates as an error message.
#[derive(Debug)]
struct Lossless;

impl EncoderFactory for Lossless {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> = match array.data_type() {
            DataType::Float32 => {
                let values = array.as_primitive::<Float32Type>();
                by_row(move |row, out| float(values.value(row), out))
            }
            DataType::Float64 => {
                let values = array.as_primitive::<Float64Type>();
                by_row(move |row, out| float(values.value(row), out))
            }
            DataType::Date32 => {
                let days = cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone();
                by_row(move |row, out| write!(out, "\"{}\"", date(days.value(row))))
            }
            DataType::Timestamp(unit, zone) => {
                let ticks = cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone();
                let zone = if zone.is_some() { "Z" } else { "" };
                by_row(move |row, out| timestamp(ticks.value(row), *unit, zone, out))
            }
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}

struct ByRow<F>(F);

impl<F: FnMut(usize, &mut Vec<u8>) -> std::io::Result<()>> Encoder for ByRow<F> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        // Writing to a vector cannot fail.
        let _ = self.0(row, out);
    }
}

fn by_row<'a>(encode: impl FnMut(usize, &mut Vec<u8>) -> std::io::Result<()> + 'a) -> Box<dyn Encoder + 'a> {
    Box::new(ByRow(encode))
}

fn float(value: impl Into<f64> + Copy + serde::Serialize, out: &mut Vec<u8>) -> std::io::Result<()> {
    match value.into() {
        f64::INFINITY => out.write_all(b"\"Infinity\""),
        f64::NEG_INFINITY => out.write_all(b"\"-Infinity\""),
        other if other.is_nan() => out.write_all(b"\"NaN\""),
        _ => Ok(serde_json::to_writer(out, &value)?),
    }
}

fn date(days: i64) -> impl std::fmt::Display {
    let in_cycle = NaiveDate::default() + Days::new(days.rem_euclid(DAYS_IN_CYCLE) as u64);
    let year = i64::from(in_cycle.year()) + 400 * days.div_euclid(DAYS_IN_CYCLE);
    std::fmt::from_fn(move |f| match year {
        0..=9999 => write!(f, "{year:04}-{:02}-{:02}", in_cycle.month(), in_cycle.day()),
        _ => write!(f, "{year:+05}-{:02}-{:02}", in_cycle.month(), in_cycle.day()),
    })
}

fn timestamp(ticks: i64, unit: TimeUnit, zone: &str, out: &mut Vec<u8>) -> std::io::Result<()> {
    let digits = match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    };
    let (seconds, fraction) = (ticks.div_euclid(10i64.pow(digits)), ticks.rem_euclid(10i64.pow(digits)));
    let (day, time) = (date(seconds.div_euclid(SECONDS_IN_DAY)), seconds.rem_euclid(SECONDS_IN_DAY));
    write!(out, "\"{day}T{:02}:{:02}:{:02}", time / 3600, time / 60 % 60, time % 60)?;
    if fraction != 0 {
        write!(out, ".{fraction:0width$}", width = digits as usize)?;
    }
    write!(out, "{zone}\"")
}
