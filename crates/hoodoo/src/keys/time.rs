//! Partitions that are formatted times, as Java's `TimestampBasedAvroKeyGenerator` makes them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use chrono::DateTime;
use regex::Regex;

use super::joda::Pattern;
use super::partition::{Spelled, distinct};
use crate::error::{Error, Result};
use crate::options::keys::{TIME_INPUT_FORMATS, TIME_OUTPUT_FORMAT, TIME_TYPE};
use crate::spelling::{Zone, whole_numbers};

/// The names of Java's `TimeUnit`, each with its nanoseconds.
const UNITS: [(&str, i64); 7] = [
    ("NANOSECONDS", 1),
    ("MICROSECONDS", 1_000),
    ("MILLISECONDS", 1_000_000),
    ("SECONDS", 1_000_000_000),
    ("MINUTES", 60_000_000_000),
    ("HOURS", 3_600_000_000_000),
    ("DAYS", 86_400_000_000_000),
];

/// The `hoodie.keygen.timebased.*` settings, as far as they are known.
#[derive(Clone, Debug, Default)]
pub(super) struct TimeSettings {
    pub(super) kind: Option<String>,
    pub(super) unit: Option<String>,
    pub(super) input_formats: Option<String>,
    pub(super) delimiter: Option<String>,
    pub(super) output_format: Option<String>,
    pub(super) input_zone: Option<String>,
    pub(super) output_zone: Option<String>,
}

/// The unit that a column's type gives its numbers, and Flink's default format for that type.
pub(super) fn natural_unit_and_format(data_type: &DataType) -> Option<(&'static str, &'static str)> {
    let unit = match data_type {
        DataType::Date32 => return Some(("DAYS", "yyyyMMdd")),
        DataType::Timestamp(TimeUnit::Second, _) => "SECONDS",
        DataType::Timestamp(TimeUnit::Millisecond, _) => "MILLISECONDS",
        DataType::Timestamp(TimeUnit::Microsecond, _) => "MICROSECONDS",
        DataType::Timestamp(TimeUnit::Nanosecond, _) => "NANOSECONDS",
        _ => return None,
    };
    Some((unit, "yyyyMMddHH"))
}

impl TimeSettings {
    /// The unit that the settings give to numbers.
    pub(super) fn declared_unit(&self) -> Option<String> {
        Some(match self.kind.as_deref()? {
            "UNIX_TIMESTAMP" => "SECONDS".to_owned(),
            "EPOCHMILLISECONDS" => "MILLISECONDS".to_owned(),
            "EPOCHMICROSECONDS" => "MICROSECONDS".to_owned(),
            "SCALAR" => self.unit.as_deref().unwrap_or("SECONDS").to_ascii_uppercase(),
            _ => return None,
        })
    }

    fn input_patterns(&self, field: &str) -> Result<Vec<Pattern>> {
        let missing =
            || Error::usage(format!("{field} is text, so {} must be set", TIME_INPUT_FORMATS.name()));
        let formats = self.input_formats.as_deref().ok_or_else(missing)?;
        let delimiter = Regex::new(self.delimiter.as_deref().unwrap_or(",")).map_err(Error::usage)?;
        delimiter.split(formats).map(|format| Pattern::for_parsing(format.trim())).collect()
    }
}

#[derive(Clone, Debug)]
enum Input {
    /// Numbers that count this many nanoseconds each.
    Counts(i64),
    Texts(Arc<[Pattern]>),
}

/// One way of turning a field into formatted times.
#[derive(Clone, Debug)]
pub(super) struct TimeRule {
    input: Input,
    output: Pattern,
    input_zone: Option<Zone>,
    output_zone: Option<Zone>,
    /// What stands in for a zone that is not set.
    machine_zone: Zone,
}

impl TimeRule {
    /// The rules that `settings` may mean for a field, the likeliest first, and what to ask for if that
    /// one is a mere guess.
    pub(super) fn readings(
        settings: &TimeSettings,
        data_type: &DataType,
        field: &str,
    ) -> Result<(Vec<Self>, Option<String>)> {
        let (natural, is_text) = (natural_unit_and_format(data_type), *data_type == DataType::Utf8);
        let (inputs, mut doubt): (Vec<_>, _) = if is_text && settings.declared_unit().is_none() {
            (vec![Input::Texts(settings.input_patterns(field)?.into())], None)
        } else if natural.is_some() || data_type.is_numeric() || is_text {
            // Flink goes by the column's type where Spark goes by the setting.
            let mut units: Vec<_> = natural
                .map(|(unit, _)| unit.to_owned())
                .into_iter()
                .chain(settings.declared_unit())
                .collect();
            units.dedup();
            let doubt = units.is_empty().then(|| format!("set {}", TIME_TYPE.name()));
            let known = |name: &str| units.is_empty() || units.iter().any(|unit| unit == name);
            let mut counts: Vec<_> = UNITS.iter().filter(|(name, _)| known(name)).collect();
            counts.sort_by_key(|(name, _)| units.iter().position(|unit| unit == name));
            (counts.into_iter().map(|(_, nanos)| Input::Counts(*nanos)).collect(), doubt)
        } else {
            (Vec::new(), None)
        };
        if inputs.is_empty() {
            return Err(Error::usage(format!("the partition field {field} cannot be read as a time")));
        }

        let no_format = || format!("set {}", TIME_OUTPUT_FORMAT.name());
        let format = settings.output_format.as_deref().or(natural.map(|(_, format)| format));
        let output = Pattern::for_printing(format.ok_or_else(|| {
            Error::usage(format!("the partition field {field} is a time without a format: {}", no_format()))
        })?)?;
        doubt = doubt.or(settings.output_format.is_none().then(no_format));

        let zone = |name: &Option<String>| name.as_deref().map(Zone::parse).transpose();
        let (input_zone, output_zone) = (zone(&settings.input_zone)?, zone(&settings.output_zone)?);
        let mut rules = Vec::new();
        for input in inputs {
            let needs_machine = match input {
                Input::Counts(_) => output_zone.is_none(),
                Input::Texts(_) => input_zone.is_none() && output_zone.is_some(),
            };
            for &machine_zone in &Zone::GUESSES[..if needs_machine { 2 } else { 1 }] {
                let (input, output) = (input.clone(), output.clone());
                rules.push(Self { input, output, input_zone, output_zone, machine_zone });
            }
        }
        Ok((rules, doubt))
    }

    /// Each row's code, and the text of each code.
    pub(super) fn format(&self, values: &ArrayRef) -> Result<(Vec<u32>, Vec<Spelled>)> {
        match &self.input {
            Input::Texts(patterns) => {
                let (codes, texts) = distinct(values.as_string::<i32>().iter());
                Ok((codes, texts.into_iter().map(|(_, text)| self.reformat(patterns, text)).collect()))
            }
            Input::Counts(nanos) => {
                let counts = match values.data_type() {
                    DataType::Utf8 => whole_numbers(&crate::schema::strict_cast(values, &DataType::Int64)?)?,
                    number if number.is_numeric() => whole_numbers(&cast(values, &DataType::Int64)?)?,
                    _ => whole_numbers(values)?,
                };
                let (zone, grain) = (self.output_zone.unwrap_or(self.machine_zone), self.output.grain());
                let shown = |count: i64| {
                    // Java's division cuts towards zero, and so does this.
                    let millis = i64::try_from(i128::from(count) * i128::from(*nanos) / 1_000_000).ok()?;
                    let offset = zone.offset_at(DateTime::from_timestamp_millis(millis)?.naive_utc());
                    let local = millis + i64::from(offset.local_minus_utc()) * 1000;
                    Some((DateTime::from_timestamp_millis(local - local.rem_euclid(grain))?, offset))
                };
                // Java takes a null for the time 1.
                let counts = counts.iter().map(|count| count.unwrap_or(1));
                let (codes, times) = distinct(counts.map(|count| shown(count).ok_or(count)));
                let texts = times.into_iter().map(|(_, time)| match time {
                    Ok((time, offset)) => Ok(self.output.print(time.naive_utc(), offset)),
                    Err(count) => Err(format!("the time {count} is out of range")),
                });
                Ok((codes, texts.collect()))
            }
        }
    }

    fn reformat(&self, patterns: &[Pattern], text: Option<&str>) -> Spelled {
        let stand_in;
        let text = match text {
            Some(text) => text,
            None => {
                let first = DateTime::UNIX_EPOCH.naive_utc() + chrono::TimeDelta::milliseconds(1);
                let offset = self.input_zone.or(self.output_zone).unwrap_or(Zone::Utc).offset_at(first);
                stand_in = patterns.first().map(|it| it.print(first + offset, offset)).unwrap_or_default();
                &stand_in
            }
        };
        let unfit = || format!("{text:?} does not fit {}", TIME_INPUT_FORMATS.name());
        let (time, offset) = patterns.iter().find_map(|pattern| pattern.parse(text)).ok_or_else(unfit)?;
        let offset = offset.or_else(|| self.input_zone.unwrap_or(self.machine_zone).offset_of(time));
        let offset = offset.ok_or_else(|| format!("clocks in the input time zone skipped {text:?}"))?;
        let utc = time.checked_sub_offset(offset).ok_or_else(unfit)?;
        let offset = self.output_zone.or(self.input_zone).map_or(offset, |zone| zone.offset_at(utc));
        Ok(self.output.print(utc.checked_add_offset(offset).ok_or_else(unfit)?, offset))
    }
}
