//! Dates and times as people write them.

use arrow::datatypes::TimeUnit;
use chrono::{Month, NaiveDate, Weekday};

use super::{DateOrder, Misread, Notation};

const NANOS_PER_SECOND: i64 = 1_000_000_000;
const SECONDS_PER_DAY: i64 = 86_400;

/// A date, with a time or without, in each way that it can be read.
#[derive(Clone, Copy)]
pub(super) struct Written {
    /// Days since 1970 if the day comes first. Where the text leaves no choice, both readings are the same.
    pub(super) day_first: Option<i32>,
    pub(super) month_first: Option<i32>,
    /// Whether custom settles the order: nobody writes `01.02.2024` for January.
    is_dotted: bool,
    has_short_year: bool,
    pub(super) time: Option<Time>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Time {
    /// Since midnight.
    pub(super) nanos: i64,
    offset_seconds: i64,
}

impl Written {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut cursor = Cursor(text);
        let mut written = cursor.date()?;
        if !cursor.0.is_empty() {
            cursor.skip(&['T', 't', ' ', ',']);
            written.time = Some(cursor.time()?);
        }
        (written.day_first.or(written.month_first).is_some() && cursor.0.is_empty()).then_some(written)
    }

    pub(super) fn days(self, notation: Notation) -> Result<i32, Misread> {
        match (notation.order, self.day_first, self.month_first) {
            _ if self.has_short_year && !notation.is_order_given => Err(Misread::WhichCentury),
            (Some(DateOrder::DayFirst), days, _) | (Some(DateOrder::MonthFirst), _, days) => {
                days.ok_or(Misread::Invalid)
            }
            (None, Some(one), Some(other)) if one != other && !self.is_dotted => Err(Misread::WhichOrder),
            (None, one, other) => one.or(other).ok_or(Misread::Invalid),
        }
    }
}

/// Days since 1970. Midnight may be spelled out, as spreadsheets do.
pub(in crate::input) fn date(text: &str, notation: Notation) -> Result<i32, Misread> {
    let written = Written::parse(text).or_else(|| compact(text)).ok_or(Misread::Invalid)?;
    match written.time {
        Some(Time { nanos: 1.., .. }) => Err(Misread::Digits),
        _ => written.days(notation),
    }
}

/// `20240131`, which only a column of dates tells from a number.
fn compact(text: &str) -> Option<Written> {
    let (year, rest) = text.split_at_checked(4).filter(|_| text.len() == 8)?;
    let (month, day) = rest.split_at_checked(2)?;
    Written::parse(&format!("{year}-{month}-{day}"))
}

/// So many of `unit` since 1970. Without a zone, the time is in UTC.
pub(in crate::input) fn timestamp(
    text: &str,
    notation: Notation,
    unit: TimeUnit,
    is_instant: bool,
) -> Result<i64, Misread> {
    let written = Written::parse(text).ok_or(Misread::Invalid)?;
    let time = written.time.unwrap_or_default();
    if !is_instant && time.offset_seconds != 0 {
        return Err(Misread::HasOffset);
    }
    let midnight = i64::from(written.days(notation)?) * SECONDS_PER_DAY - time.offset_seconds;
    let count = i128::from(midnight) * i128::from(NANOS_PER_SECOND / nanos_in(unit));
    (count + i128::from(in_unit(time.nanos, unit)?)).try_into().or(Err(Misread::Range))
}

/// So many of `unit` since midnight.
pub(in crate::input) fn time(text: &str, unit: TimeUnit) -> Result<i64, Misread> {
    let mut cursor = Cursor(text);
    match cursor.time().filter(|_| cursor.0.is_empty()).ok_or(Misread::Invalid)? {
        Time { nanos, offset_seconds: 0 } => in_unit(nanos, unit),
        _ => Err(Misread::HasOffset),
    }
}

fn nanos_in(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => NANOS_PER_SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

fn in_unit(nanos: i64, unit: TimeUnit) -> Result<i64, Misread> {
    if nanos % nanos_in(unit) == 0 { Ok(nanos / nanos_in(unit)) } else { Err(Misread::Digits) }
}

/// One of the three parts of a date.
#[derive(Clone, Copy)]
enum Part {
    /// With its count of digits.
    Number(u32, usize),
    Month(u32),
}

/// What is left to read.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn date(&mut self) -> Option<Written> {
        use Part::{Month, Number};
        let mut after_weekday = Cursor(self.0);
        if matches!(after_weekday.word(), word if word.len() > 2 && word.parse::<Weekday>().is_ok()) {
            after_weekday.skip(&[',', ' ']);
            *self = after_weekday;
        }
        const SEPARATORS: &[char] = &['-', '/', '.', ' ', ','];
        let (first, separator) = (self.part()?, self.skip(SEPARATORS));
        let (second, repeated) = (self.part()?, self.skip(SEPARATORS));
        let is_numeric = separator == repeated && matches!(separator, "-" | "/" | "." | ". ");
        let (year, digits, day_first, month_first) = match (first, second, self.part()?) {
            _ if separator.is_empty() != repeated.is_empty() => return None,
            (Number(year, 4), Number(month, ..=2), Number(day, ..=2)) if is_numeric => {
                (year, 4, (month, day), (month, day))
            }
            (Number(year, 4), Month(month), Number(day, ..=2)) => (year, 4, (month, day), (month, day)),
            (Number(day, ..=2), Month(month), Number(year, digits @ (2 | 4)))
            | (Month(month), Number(day, ..=2), Number(year, digits @ (2 | 4))) => {
                (year, digits, (month, day), (month, day))
            }
            (Number(one, ..=2), Number(other, ..=2), Number(year, digits @ (2 | 4))) if is_numeric => {
                (year, digits, (other, one), (one, other))
            }
            _ => return None,
        };
        let year = year as i32
            + if digits == 4 {
                0
            } else if year < 69 {
                2000
            } else {
                1900
            };
        let days = |(month, day)| NaiveDate::from_ymd_opt(year, month, day).map(|date| date.to_epoch_days());
        Some(Written {
            day_first: days(day_first),
            month_first: days(month_first),
            is_dotted: separator.starts_with('.'),
            has_short_year: digits == 2,
            time: None,
        })
    }

    fn part(&mut self) -> Option<Part> {
        if let Some((number, digits)) = self.number() {
            let mut suffixes = ["st", "nd", "rd", "th"].iter();
            self.0 = suffixes.find_map(|suffix| self.0.strip_prefix(suffix)).unwrap_or(self.0);
            return Some(Part::Number(number, digits));
        }
        let word = self.word();
        let month = if word.eq_ignore_ascii_case("sept") { Month::September } else { word.parse().ok()? };
        Some(Part::Month(month.number_from_month()))
    }

    fn time(&mut self) -> Option<Time> {
        let (mut hour, _) = self.number().filter(|&(hour, digits)| hour < 24 && digits <= 2)?;
        let minute = self.take(':').then(|| self.sexagesimal())??;
        let second = if self.take(':') { self.sexagesimal()? } else { 0 };
        let (fraction, digits) = if self.take('.') || self.take(',') { self.number()? } else { (0, 9) };
        self.skip(&[' ', '\u{202F}']);
        let mut zone = self.word();
        if let Some(half) = ["am", "pm"].iter().position(|half| half.eq_ignore_ascii_case(zone)) {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * half as u32)?;
            self.skip(&[' ']);
            zone = self.word();
        }
        if !matches!(zone, "" | "Z" | "z" | "UTC" | "GMT") {
            return None;
        }
        let seconds = i64::from(hour * 3600 + minute * 60 + second);
        let nanos = seconds * NANOS_PER_SECOND + i64::from(fraction) * 10i64.pow(9 - digits as u32);
        Some(Time { nanos, offset_seconds: self.offset()? })
    }

    fn offset(&mut self) -> Option<i64> {
        let sign = match () {
            () if self.take('+') => 1,
            () if self.take('-') => -1,
            () => return Some(0),
        };
        let (hours, minutes) = match self.number()? {
            (both, 4) => (both / 100, both % 100),
            (hours, ..=2) => (hours, if self.take(':') { self.sexagesimal()? } else { 0 }),
            _ => return None,
        };
        (hours < 24 && minutes < 60).then(|| sign * i64::from(hours * 3600 + minutes * 60))
    }

    fn sexagesimal(&mut self) -> Option<u32> {
        self.number().filter(|&(number, digits)| number < 60 && digits == 2).map(|(number, _)| number)
    }

    /// Up to nine digits, and their count.
    fn number(&mut self) -> Option<(u32, usize)> {
        let digits = self.0.bytes().take(9).take_while(u8::is_ascii_digit);
        let (number, count) =
            digits.fold((0, 0), |(number, count), digit| (number * 10 + u32::from(digit - b'0'), count + 1));
        self.0 = &self.0[count..];
        (count > 0).then_some((number, count))
    }

    fn word(&mut self) -> &'a str {
        self.advance(self.0.bytes().take_while(u8::is_ascii_alphabetic).count())
    }

    fn skip(&mut self, among: &[char]) -> &'a str {
        self.advance(self.0.len() - self.0.trim_start_matches(among).len())
    }

    fn take(&mut self, expected: char) -> bool {
        self.0.strip_prefix(expected).map(|rest| self.0 = rest).is_some()
    }

    fn advance(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.0.split_at(bytes);
        self.0 = rest;
        taken
    }
}
