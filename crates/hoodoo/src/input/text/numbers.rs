//! Numbers as people write them.

use std::borrow::Cow;
use std::fmt::LowerExp;
use std::str::FromStr;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, i256};

use super::{DecimalMark, Misread, Notation};
use crate::input::shape::decimal;

/// What separates thousands under either decimal mark.
const SPACERS: [char; 5] = [' ', '\u{A0}', '\u{202F}', '\'', '\u{2019}'];

/// A number as programs write it: with a point, and without separators.
#[derive(Clone, Copy)]
struct Digits<'a> {
    sign: Option<u8>,
    whole: &'a str,
    fraction: Option<&'a str>,
    exponent: Option<i16>,
}

impl<'a> Digits<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let digits = |text: &'a str| text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let sign = text.bytes().next().filter(|sign| matches!(sign, b'+' | b'-'));
        let (whole, rest) = digits(&text[usize::from(sign.is_some())..]);
        let (fraction, rest) =
            rest.strip_prefix('.').map(digits).map_or((None, rest), |it| (Some(it.0), it.1));
        let exponent = match rest {
            "" => None,
            _ => Some(rest.strip_prefix(['e', 'E'])?.parse().ok()?),
        };
        (whole.len() + fraction.map_or(0, str::len) > 0).then_some(Self { sign, whole, fraction, exponent })
    }

    fn all(self) -> impl DoubleEndedIterator<Item = u8> + Clone {
        self.whole.bytes().chain(self.fraction.unwrap_or_default().bytes())
    }

    /// The digits from the first to the last that is not zero, their count, and how far before the point they start.
    fn significant(self) -> (impl Iterator<Item = u8>, i32, i32) {
        let written = self.whole.len() + self.fraction.map_or(0, str::len);
        let leading = self.all().take_while(|&digit| digit == b'0').count();
        let count =
            (written - leading).saturating_sub(self.all().rev().take_while(|&digit| digit == b'0').count());
        let start = self.whole.len() as i32 - leading as i32 + i32::from(self.exponent.unwrap_or(0));
        (self.all().skip(leading).take(count), count as i32, if count == 0 { 0 } else { start })
    }

    /// Whether `value`, printed with at most `most_digits` of these digits, is this number.
    fn is_kept_by<F: Float>(self, value: F, most_digits: impl FnOnce(i32) -> i32) -> bool {
        let (_, count, start) = self.significant();
        if count <= F::SAFE_DIGITS && start.abs() < F::SAFE_EXPONENT {
            return true;
        }
        let is_same = |printed: Digits<'_>| {
            let (digits, _, printed_start) = printed.significant();
            printed_start == start && digits.eq(self.significant().0)
        };
        let shortest = format!("{value:e}");
        let Some(shortest) = Digits::parse(&shortest) else { return false };
        let longer = || format!("{value:.*e}", (count - 1).max(0) as usize);
        is_same(shortest)
            || count <= most_digits(shortest.significant().1) && Digits::parse(&longer()).is_some_and(is_same)
    }
}

pub(in crate::input) trait Float: Copy + FromStr + LowerExp {
    /// Any number of so many digits survives, if its exponent is within the next.
    const SAFE_DIGITS: i32;
    const SAFE_EXPONENT: i32;
}

impl Float for f32 {
    const SAFE_DIGITS: i32 = f32::DIGITS as i32;
    const SAFE_EXPONENT: i32 = -f32::MIN_10_EXP;
}

impl Float for f64 {
    const SAFE_DIGITS: i32 = f64::DIGITS as i32;
    const SAFE_EXPONENT: i32 = -f64::MIN_10_EXP;
}

/// `text` as a program would write it, if it is a number with `mark` before its fraction.
pub(super) fn with_mark(text: &str, mark: DecimalMark) -> Option<Cow<'_, str>> {
    let (mark, separator) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    if Digits::parse(text).is_some_and(|digits| mark == '.' || digits.fraction.is_none()) {
        return Some(Cow::Borrowed(text));
    }
    // Ledgers put a negative amount in brackets, or its sign last.
    let negated = (text.strip_prefix(['-', '\u{2212}']).or(text.strip_suffix('-')))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    let (sign, unsigned) = negated.map_or(("", text), |rest| ("-", rest));
    let (whole, fraction) = unsigned.split_once(mark).map_or((unsigned, None), |it| (it.0, Some(it.1)));
    let groups: Vec<_> = whole.split(|it| it == separator || SPACERS.contains(&it)).collect();
    if let [first, middle @ .., last] = &groups[..] {
        // India groups by twos after the first three.
        let is_regular =
            [2, 3].iter().any(|&width| first.len() <= width && middle.iter().all(|it| it.len() == width));
        if !is_regular || last.len() != 3 || !first.starts_with(|it| matches!(it, '1'..='9')) {
            return None;
        }
    }
    let plain = format!(
        "{sign}{}{}{}",
        groups.concat(),
        if fraction.is_some() { "." } else { "" },
        fraction.unwrap_or("")
    );
    Digits::parse(&plain).is_some().then_some(Cow::Owned(plain))
}

fn plain(text: &str, notation: Notation) -> Result<Cow<'_, str>, Misread> {
    if let Some(mark) = notation.mark {
        return with_mark(text, mark).ok_or(Misread::Invalid);
    }
    match with_mark(text, DecimalMark::Point) {
        Some(Cow::Borrowed(_)) if !notation.doubts_points => Ok(Cow::Borrowed(text)),
        point => match (point, with_mark(text, DecimalMark::Comma)) {
            (Some(point), Some(comma)) if point != comma => Err(Misread::WhichMark),
            (point, comma) => point.or(comma).ok_or(Misread::Invalid),
        },
    }
}

/// The digits of a decimal with so many `digits`, of which `scale` follow the point.
pub(in crate::input) fn unscaled(
    text: &str,
    notation: Notation,
    digits: u8,
    scale: i8,
) -> Result<i256, Misread> {
    let plain = plain(text, notation)?;
    let number = Digits::parse(&plain).ok_or(Misread::Invalid)?;
    let (significant, count, start) = number.significant();
    let length = start + i32::from(scale);
    if count > length && count > 0 {
        return Err(Misread::Digits);
    }
    if length > i32::from(digits) {
        return Err(Misread::Range);
    }
    let all = significant.map(|digit| digit - b'0').chain(std::iter::repeat(0)).take(length as usize);
    let value = match length <= i32::from(DECIMAL128_MAX_PRECISION) {
        true => i256::from_i128(all.fold(0, |value, digit| value * 10 + i128::from(digit))),
        false => all.fold(i256::ZERO, |value, digit| value * i256::from(10) + i256::from(i32::from(digit))),
    };
    Ok(if number.sign == Some(b'-') { -value } else { value })
}

/// A number that prints as `text` again, or the nearest one if the user allows it.
pub(in crate::input) fn float<F: Float>(
    text: &str,
    notation: Notation,
    may_round: bool,
) -> Result<F, Misread> {
    if is_special(text) {
        return text.parse().or(Err(Misread::Invalid));
    }
    let plain = plain(text, notation)?;
    let (digits, value) = Digits::parse(&plain).zip(plain.parse::<F>().ok()).ok_or(Misread::Invalid)?;
    match digits.is_kept_by(value, |_| 800) {
        true => Ok(value),
        false if Digits::parse(&format!("{value:e}")).is_none() => Err(Misread::Range),
        false if may_round => Ok(value),
        false => Err(Misread::Rounding),
    }
}

/// Whether `text` is a number as programs write it.
pub(in crate::input) fn is_plain_number(text: &str) -> bool {
    Digits::parse(text).is_some()
}

pub(super) fn is_special(text: &str) -> bool {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    ["nan", "inf", "infinity"].iter().any(|word| word.eq_ignore_ascii_case(unsigned))
}

/// What it takes to hold some numbers.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::input) struct Numbers {
    whole_digits: i32,
    scale: i32,
    has_fraction: bool,
    exceeds_long: bool,
    exceeds_double: bool,
    has_finite: bool,
    has_special: bool,
    /// A leading zero or a plus sign: part of a postcode or a telephone number, which a number would lose.
    is_code: bool,
    /// Digits in groups with spaces, which telephone numbers have too.
    is_spaced: bool,
    /// An exponent or a fraction that ends in zero, so that another text could be the same number.
    has_padding: bool,
}

impl Numbers {
    pub(super) fn special() -> Self {
        Self { has_special: true, has_fraction: true, ..Self::default() }
    }

    /// For the number `written`, which [`with_mark`] has turned into `plain`.
    pub(super) fn of(plain: &str, written: &str) -> Option<Self> {
        let digits = Digits::parse(plain)?;
        let (_, count, start) = digits.significant();
        let has_fraction = digits.fraction.is_some() || digits.exponent.is_some();
        let is_long = count > f64::SAFE_DIGITS || start.abs() > f64::SAFE_DIGITS;
        Some(Self {
            whole_digits: start,
            scale: digits.fraction.map_or(0, str::len) as i32 - i32::from(digits.exponent.unwrap_or(0)),
            has_fraction,
            exceeds_long: is_long && !has_fraction && plain.parse::<i64>().is_err(),
            exceeds_double: is_long && !digits.is_kept_by(plain.parse::<f64>().ok()?, |shortest| shortest),
            has_finite: true,
            has_special: false,
            is_code: digits.whole.len() > 1 && digits.whole.starts_with('0')
                || !has_fraction && (written.starts_with(['+', '(']) || written.ends_with('-')),
            has_padding: digits.exponent.is_some()
                || digits.fraction.is_some_and(|it| it.len() > 1 && it.ends_with('0')),
            is_spaced: plain.len() != written.len() && written.contains(' '),
        })
    }

    pub(in crate::input) fn merged(self, other: Self) -> Self {
        Self {
            whole_digits: self.whole_digits.max(other.whole_digits),
            scale: self.scale.max(other.scale),
            has_fraction: self.has_fraction | other.has_fraction,
            exceeds_long: self.exceeds_long | other.exceeds_long,
            exceeds_double: self.exceeds_double | other.exceeds_double,
            has_finite: self.has_finite | other.has_finite,
            has_special: self.has_special | other.has_special,
            is_code: self.is_code | other.is_code,
            has_padding: self.has_padding | other.has_padding,
            is_spaced: self.is_spaced | other.is_spaced,
        }
    }

    pub(super) fn has_fraction(self) -> bool {
        self.has_fraction
    }

    /// Whether keys that differ as text, such as `1.1` and `1.10`, could be equal as numbers.
    pub(in crate::input) fn could_merge_keys(self) -> bool {
        self.has_padding
    }

    /// The first of long, double, decimal and string that keeps them all.
    pub(in crate::input) fn data_type(self) -> DataType {
        let spare_digits = i32::from(DECIMAL128_MAX_PRECISION) - self.scale;
        match self {
            Self { is_code: true, .. } | Self { has_finite: false, .. } => DataType::Utf8,
            Self { is_spaced: true, has_fraction: false, .. } => DataType::Utf8,
            Self { has_fraction: false, exceeds_long: false, .. } => DataType::Int64,
            Self { has_fraction: true, exceeds_double: false, .. } => DataType::Float64,
            Self { has_special: true, .. } => DataType::Utf8,
            // A decimal cannot be widened later, so it gets every digit that there is.
            _ => decimal(self.whole_digits.max(spare_digits), self.scale),
        }
    }
}
