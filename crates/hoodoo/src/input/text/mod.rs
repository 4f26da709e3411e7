//! Values written as text: how to read one, and what a column of them says about its type.

mod dates;
mod evidence;
mod numbers;

pub(super) use self::dates::{date, time, timestamp};
pub(super) use self::evidence::{Evidence, Votes, is_typed};
pub(super) use self::numbers::{Numbers, float, is_plain_number, unscaled};
use super::{DateOrder, DecimalMark, InputSettings};

/// How one file writes dates and numbers. Where this is open, only values with a single reading are read.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Notation {
    order: Option<DateOrder>,
    /// Whether the user gave `order`, and so vouches that `01/02/03` ends with its year.
    is_order_given: bool,
    mark: Option<DecimalMark>,
    /// Whether there is cause to think that `1.234` could be a thousand and more.
    doubts_points: bool,
}

impl Notation {
    pub(super) fn given(settings: &InputSettings) -> Self {
        let (order, mark) = (settings.date_order, settings.decimal_mark);
        Self { order, is_order_given: order.is_some(), mark, doubts_points: false }
    }

    pub(super) fn with_points(self) -> Self {
        Self { mark: Some(DecimalMark::Point), ..self }
    }
}

/// Why a text is no value of some type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Misread {
    Invalid,
    Range,
    /// The type would have to drop digits.
    Digits,
    /// A `float` or `double` would be only near to it.
    Rounding,
    NotHexadecimal,
    HasOffset,
    WhichOrder,
    WhichCentury,
    /// `1.234`.
    WhichMark,
    /// `1,234`.
    WhichSeparator,
}

impl Misread {
    /// What to say after quoting `text`, which was to become a `type_name`.
    pub(super) fn reason(self, text: &str, type_name: &str) -> String {
        const NULLS: [&str; 8] = ["null", "na", "n/a", "#n/a", "nan", "none", "\\n", "-"];
        match self {
            Self::Invalid if NULLS.iter().any(|null| null.eq_ignore_ascii_case(text)) => {
                format!("is not a valid {type_name} (if it stands for null in CSV, pass --null '{text}')")
            }
            Self::Invalid => format!("is not a valid {type_name}"),
            Self::Range => format!("is out of range for the type {type_name}"),
            Self::Digits => format!("is more precise than the type {type_name}"),
            Self::Rounding => {
                format!("has more digits than a {type_name} keeps (to round it, list the column in --schema)")
            }
            Self::NotHexadecimal => "is not bytes in hexadecimal".into(),
            Self::HasOffset => "has a time zone, which the column cannot keep".into(),
            Self::WhichOrder => "could have its day or its month first: pass --date-order dmy or mdy".into(),
            Self::WhichCentury => {
                "has a year of two digits: pass --date-order dmy or mdy to read it as 1969 to 2068".into()
            }
            Self::WhichMark | Self::WhichSeparator => {
                "could have a fraction or thousands: pass --decimal-mark point or comma".into()
            }
        }
    }
}

pub(super) fn boolean(text: &str) -> Result<bool, Misread> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    match (is_among(["true", "t", "yes", "y", "1"]), is_among(["false", "f", "no", "n", "0"])) {
        (false, false) => Err(Misread::Invalid),
        (value, _) => Ok(value),
    }
}
