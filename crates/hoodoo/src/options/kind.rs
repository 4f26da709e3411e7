//! The types that options have, and their text forms.

use std::time::Duration;

/// How an option's text is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Flag,
    Count,
    /// A size whose bare number counts in this many bytes.
    Size(u64),
    /// A duration whose bare number counts in this many milliseconds.
    Time(u64),
    /// One of these words, in any case and with or without `-` and `_`.
    Choice(&'static [&'static str]),
    Text,
}

pub(super) const BYTES: Kind = Kind::Size(1);
pub(super) const MEBIBYTES: Kind = Kind::Size(1 << 20);
pub(super) const MILLISECONDS: Kind = Kind::Time(1);
pub(super) const SECONDS: Kind = Kind::Time(1000);
pub(super) const MINUTES: Kind = Kind::Time(60_000);

/// Hudi, Spark and Flink all take `MB` for 2^20 bytes.
const SIZE_UNITS: [(&[&str], u64); 5] = [
    (&["b", "bytes"], 1),
    (&["k", "kb", "kib"], 1 << 10),
    (&["m", "mb", "mib"], 1 << 20),
    (&["g", "gb", "gib"], 1 << 30),
    (&["t", "tb", "tib"], 1 << 40),
];
const TIME_UNITS: [(&[&str], u64); 4] =
    [(&["ms"], 1), (&["s"], 1000), (&["m", "min"], 60_000), (&["h"], 3_600_000)];

/// A checked value: sizes in bytes, durations in milliseconds, flags as 0 or 1.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Value {
    number: u64,
    text: String,
}

impl Kind {
    pub(super) fn parse(self, text: &str) -> Option<Value> {
        let number = match self {
            Self::Flag => text.to_ascii_lowercase().parse::<bool>().ok()?.into(),
            Self::Count => text.parse().ok()?,
            Self::Size(bare) => scaled(text, bare, &SIZE_UNITS)?,
            Self::Time(bare) => scaled(text, bare, &TIME_UNITS)?,
            Self::Choice(words) => {
                let plain = |word: &str| word.replace(['-', '_'], "").to_ascii_lowercase();
                return Self::Text.parse(words.iter().find(|word| plain(word) == plain(text))?);
            }
            Self::Text => 0,
        };
        Some(Value { number, text: text.to_owned() })
    }

    /// What the text must be, as the end of a sentence.
    pub(super) fn expectation(self) -> String {
        match self {
            Self::Flag => "true or false".to_owned(),
            Self::Count => "a whole number".to_owned(),
            Self::Size(1) => "a size in bytes".to_owned(),
            Self::Size(_) => "a size in MiB".to_owned(),
            Self::Time(1) => "a time in milliseconds".to_owned(),
            Self::Time(1000) => "a time in seconds".to_owned(),
            Self::Time(_) => "a time in minutes".to_owned(),
            Self::Choice(words) => format!("one of {}", words.join(", ")),
            Self::Text => "text".to_owned(),
        }
    }
}

fn scaled(text: &str, bare: u64, units: &[(&[&str], u64)]) -> Option<u64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = text.strip_prefix(number)?.to_ascii_lowercase();
    let scale =
        if unit.is_empty() { bare } else { units.iter().find(|(names, _)| names.contains(&&*unit))?.1 };
    let (whole, fraction) = number.trim_end().split_once('.').unwrap_or((number.trim_end(), ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    (digits.checked_mul(scale.into())? / divisor).try_into().ok()
}

impl From<Value> for u64 {
    fn from(value: Value) -> Self {
        value.number
    }
}

impl From<Value> for usize {
    fn from(value: Value) -> Self {
        value.number.try_into().unwrap_or(Self::MAX)
    }
}

impl From<Value> for bool {
    fn from(value: Value) -> Self {
        value.number != 0
    }
}

impl From<Value> for Duration {
    fn from(value: Value) -> Self {
        Self::from_millis(value.number)
    }
}

impl From<Value> for String {
    fn from(value: Value) -> Self {
        value.text
    }
}
