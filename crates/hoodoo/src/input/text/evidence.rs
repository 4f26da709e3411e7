//! What the values of one text column allow it to be.

use std::fmt;

use arrow::datatypes::DataType;

use super::dates::Written;
use super::numbers::{Numbers, is_special, with_mark};
use super::{DateOrder, DecimalMark, InputSettings, Misread, Notation};
use crate::input::rejects::shown;
use crate::input::shape::{Shape, timestamp};

/// How many values of each chunk show whether a column of text is mostly something else.
const SAMPLE: u64 = 16;

/// The readings of a column that all of its values so far allow. Each is dropped at the first that does not.
#[derive(Clone, Debug, Default)]
pub(in crate::input) struct Evidence {
    /// Whether the table has the column. A value that fits no reading is then a bad record, not evidence.
    is_known: bool,
    has_values: bool,
    may_be_boolean: bool,
    with_point: Option<Numbers>,
    with_comma: Option<Numbers>,
    /// Whether any value rules out a decimal comma, and whether any rules out a decimal point.
    marks_seen: [bool; 2],
    dates: Option<Dates>,
    /// The first values that only a notation settles, by what is open about them.
    doubts: Vec<Doubt>,
    /// How many values of a new column were sampled, and how many of those were numbers or dates.
    sampled: u64,
    typed: u64,
    /// The first value of a new column that left no reading but text, and its line.
    spoiler: Option<(u64, String)>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Dates {
    /// Whether any value must have its day first, and whether any must have its month first.
    orders_seen: [bool; 2],
    has_times: bool,
    has_nanos: bool,
}

/// A value with two readings.
#[derive(Clone, Debug)]
pub(in crate::input) struct Doubt {
    pub(in crate::input) line: u64,
    value: String,
    why: Misread,
    is_known: bool,
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", shown(&self.value), self.why.reason(&self.value, ""))?;
        if self.is_known { Ok(()) } else { f.write_str(", or make the column a string with --schema") }
    }
}

/// Whether `text` is a number or a date, and so no likely name for a column.
pub(in crate::input) fn is_typed(text: &str) -> bool {
    let marks = [DecimalMark::Point, DecimalMark::Comma];
    marks.iter().any(|&mark| with_mark(text, mark).is_some()) || Written::parse(text).is_some()
}

impl Evidence {
    /// For a column of the table's type `expected`, or a new one. In a new one, `1,5` is a number only if
    /// `allows_comma`.
    pub(in crate::input) fn new(expected: Option<&DataType>, allows_comma: bool) -> Self {
        let numbers = expected.is_none_or(DataType::is_numeric).then(Numbers::default);
        let is_dated = |it: &DataType| matches!(it, DataType::Date32 | DataType::Timestamp(..));
        Self {
            is_known: expected.is_some(),
            may_be_boolean: expected.is_none(),
            with_point: numbers,
            with_comma: numbers.filter(|_| allows_comma || expected.is_some()),
            dates: expected.is_none_or(is_dated).then(Dates::default),
            ..Self::default()
        }
    }

    /// Takes in a value that is not null, on the line `line`.
    pub(in crate::input) fn see(&mut self, text: &str, line: u64) {
        let text = text.trim_ascii();
        self.has_values = true;
        self.may_be_boolean =
            self.may_be_boolean && ["true", "false"].iter().any(|it| it.eq_ignore_ascii_case(text));
        if self.with_point.is_some() || self.with_comma.is_some() {
            self.see_number(text, line);
        }
        if self.dates.is_some() {
            self.see_date(text, line);
        }
        if !self.is_known && self.sampled < SAMPLE {
            self.sampled += 1;
            self.typed += u64::from(self.has_typed_reading() || is_typed(text));
        }
        if self.spoiler.is_none() && !self.is_known && !self.has_typed_reading() && !is_typed(text) {
            self.spoiler = Some((line, shown(text)));
        }
    }

    fn has_typed_reading(&self) -> bool {
        self.may_be_boolean || self.with_point.or(self.with_comma).is_some() || self.dates.is_some()
    }

    /// Why a new column whose values are mostly numbers or dates is a string.
    pub(in crate::input) fn surprise(&self) -> Option<String> {
        let (line, value) = self.spoiler.as_ref().filter(|_| 2 * self.typed > self.sampled)?;
        Some(format!("is a string because of {value} on line {line}"))
    }

    /// The same for a JSON string, which is no number and no boolean however much it looks like one.
    pub(in crate::input) fn see_string(&mut self, text: &str, line: u64) {
        // JSON has no other way to write these three.
        if !self.is_known && !matches!(text, "NaN" | "Infinity" | "-Infinity") {
            (self.may_be_boolean, self.with_point, self.with_comma) = (false, None, None);
        }
        self.see(text, line);
    }

    fn see_number(&mut self, text: &str, line: u64) {
        let read = |mark| with_mark(text, mark).and_then(|plain| Numbers::of(&plain, text));
        let (point, comma) = match Numbers::of(text, text) {
            Some(whole) if !whole.has_fraction() => (Some(whole), Some(whole)),
            // The common case, which needs no second reading: only three digits can be thousands.
            Some(fraction) if text.contains('.') && text.as_bytes().iter().nth_back(3) != Some(&b'.') => {
                (Some(fraction), None)
            }
            _ if is_special(text) => (Some(Numbers::special()), Some(Numbers::special())),
            _ => (read(DecimalMark::Point), read(DecimalMark::Comma)),
        };
        match (point, comma) {
            (Some(point), Some(comma)) if point.has_fraction() != comma.has_fraction() => {
                // A comma is the stronger doubt: a point is trusted unless something speaks against it.
                let kind = if point.has_fraction() { Misread::WhichMark } else { Misread::WhichSeparator };
                self.doubt(kind, text, line);
            }
            (Some(_), None) => self.marks_seen[0] = true,
            (None, Some(_)) => self.marks_seen[1] = true,
            _ => {}
        }
        if !self.is_known {
            self.with_point = self.with_point.zip(point).map(|(all, one)| all.merged(one));
            self.with_comma = self.with_comma.zip(comma).map(|(all, one)| all.merged(one));
        }
    }

    fn see_date(&mut self, text: &str, line: u64) {
        // `1.2.24` is more likely a version than a date, and `10-11-12` a code.
        let is_plausible = |written: &Written| {
            let is_short = written.days(Notation::default()) == Err(Misread::WhichCentury);
            !is_short
                || self.is_known
                || written.time.is_some()
                || text.contains(|it: char| it == '/' || it.is_alphabetic())
        };
        let Some((written, dates)) = Written::parse(text).filter(is_plausible).zip(self.dates.as_mut())
        else {
            self.dates = self.dates.filter(|_| self.is_known);
            return;
        };
        dates.orders_seen[0] |= written.month_first.is_none();
        dates.orders_seen[1] |= written.day_first.is_none();
        dates.has_times |= written.time.is_some();
        dates.has_nanos |= written.time.is_some_and(|time| time.nanos % 1000 != 0);
        if let Err(why) = written.days(Notation::default()) {
            self.doubt(why, text, line);
        }
    }

    fn doubt(&mut self, why: Misread, text: &str, line: u64) {
        if self.doubts.iter().all(|doubt| doubt.why != why) {
            self.doubts.push(Doubt { line, value: text.to_owned(), why, is_known: self.is_known });
        }
    }

    /// Takes in the evidence of a later part of the same file.
    pub(in crate::input) fn merge(&mut self, later: Self) {
        let either = |one: [bool; 2], other: [bool; 2]| [one[0] | other[0], one[1] | other[1]];
        self.has_values |= later.has_values;
        self.may_be_boolean &= later.may_be_boolean;
        self.with_point = self.with_point.zip(later.with_point).map(|(one, other)| one.merged(other));
        self.with_comma = self.with_comma.zip(later.with_comma).map(|(one, other)| one.merged(other));
        self.marks_seen = either(self.marks_seen, later.marks_seen);
        self.dates = self.dates.zip(later.dates).map(|(one, other)| Dates {
            orders_seen: either(one.orders_seen, other.orders_seen),
            has_times: one.has_times | other.has_times,
            has_nanos: one.has_nanos | other.has_nanos,
        });
        (self.sampled, self.typed) = (self.sampled + later.sampled, self.typed + later.typed);
        self.spoiler = self.spoiler.take().or(later.spoiler);
        later.doubts.iter().for_each(|doubt| self.doubt(doubt.why, &doubt.value, doubt.line));
    }

    /// Says what the column shows of its file's notation. A column of other text shows nothing.
    pub(in crate::input) fn vote(&self, votes: &mut Votes) {
        let numeric = [self.with_point, self.with_comma]
            .map(|it| it.is_some_and(|it| self.is_known || it.data_type().is_numeric()));
        for (side, is_numeric) in numeric.into_iter().enumerate() {
            votes.marks[side] |= self.marks_seen[side] && is_numeric;
            votes.orders[side] |= self
                .dates
                .is_some_and(|it| it.orders_seen[side] && (self.is_known || !it.orders_seen[1 - side]));
        }
    }

    /// The column's type under `notation`, unless that leaves one of its values open.
    pub(in crate::input) fn shape(&self, notation: Notation) -> Result<Shape, Doubt> {
        let numbers = match notation.mark {
            Some(DecimalMark::Point) => self.with_point,
            Some(DecimalMark::Comma) => self.with_comma,
            None => self.with_point.or(self.with_comma),
        };
        let dates = self.dates.filter(|it| self.is_known || !it.has_nanos && it.orders_seen != [true; 2]);
        let is_numeric = numbers.is_some_and(|it| self.is_known || it.data_type().is_numeric());
        let is_open = |doubt: &&Doubt| match doubt.why {
            Misread::WhichOrder => dates.is_some() && notation.order.is_none(),
            Misread::WhichCentury => dates.is_some() && !notation.is_order_given,
            Misread::WhichMark => is_numeric && notation.mark.is_none() && notation.doubts_points,
            _ => is_numeric && notation.mark.is_none(),
        };
        if let Some(doubt) = self.doubts.iter().find(is_open) {
            return Err(doubt.clone());
        }
        Ok(match (numbers, dates) {
            _ if !self.has_values || self.is_known => Shape::Unknown,
            _ if self.may_be_boolean => Shape::Typed(DataType::Boolean),
            (Some(numbers), _) => Shape::Numbers(numbers),
            (_, Some(dates)) => {
                Shape::Typed(if dates.has_times { timestamp(true) } else { DataType::Date32 })
            }
            _ => Shape::Typed(DataType::Utf8),
        })
    }
}

/// Which notations the columns of a file show.
#[derive(Default)]
pub(in crate::input) struct Votes {
    /// Point, comma.
    marks: [bool; 2],
    /// Day first, month first.
    orders: [bool; 2],
}

impl Votes {
    /// What the user gave, or else what the file shows without contradicting itself.
    pub(in crate::input) fn notation(&self, settings: &InputSettings, suggests_commas: bool) -> Notation {
        fn sole<T>(seen: [bool; 2], first: T, second: T) -> Option<T> {
            (seen[0] != seen[1]).then_some(if seen[0] { first } else { second })
        }
        let given = Notation::given(settings);
        Notation {
            order: given.order.or(sole(self.orders, DateOrder::DayFirst, DateOrder::MonthFirst)),
            mark: given.mark.or(sole(self.marks, DecimalMark::Point, DecimalMark::Comma)),
            doubts_points: suggests_commas || self.marks[1],
            ..given
        }
    }
}
