//! Time zones, under the names that Java has for them.

use arrow::array::timezone::Tz;
use chrono::{FixedOffset, Local, NaiveDateTime, Offset, TimeZone, Utc};

use crate::error::{Error, Result};

/// Java's own abbreviations that the zone database lacks.
const ZONE_ALIASES: [(&str, &str); 5] = [
    ("PST", "America/Los_Angeles"),
    ("CST", "America/Chicago"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("CTT", "Asia/Shanghai"),
];

#[derive(Clone, Copy, Debug)]
pub(crate) enum Zone {
    Utc,
    Named(Tz),
    Machine,
}

impl Zone {
    /// What the zone of a Java writer's machine may have been.
    pub(crate) const GUESSES: [Self; 2] = [Self::Utc, Self::Machine];

    /// Java's `TimeZone.getTimeZone` takes a name that it does not know, `+08:00` among them, for GMT.
    pub(crate) fn parse(name: &str) -> Result<Self> {
        let offset = name.strip_prefix("GMT").and_then(|offset| {
            let (sign, digits) = offset.split_at_checked(1).filter(|(sign, _)| ["+", "-"].contains(sign))?;
            let whole_hours =
                || digits.split_at_checked(if digits.len() > 2 { digits.len() - 2 } else { digits.len() });
            let (hours, minutes) = digits.split_once(':').or_else(whole_hours)?;
            Some(format!("{sign}{hours:0>2}:{minutes:0>2}"))
        });
        let alias = ZONE_ALIASES.iter().find(|(alias, _)| *alias == name).map(|(_, zone)| *zone);
        let known = offset.as_deref().or(alias).or(Some(name).filter(|name| !name.starts_with(['+', '-'])));
        known.and_then(|zone| zone.parse().ok()).map(Self::Named).ok_or_else(|| {
            Error::usage(format!("{name} is not a time zone: give one such as UTC, GMT+08:00 or Europe/Oslo"))
        })
    }

    pub(crate) fn offset_at(self, utc: NaiveDateTime) -> FixedOffset {
        match self {
            Self::Utc => Utc.fix(),
            Self::Named(zone) => zone.offset_from_utc_datetime(&utc).fix(),
            Self::Machine => Local.offset_from_utc_datetime(&utc),
        }
    }

    /// The earlier offset if clocks showed `time` twice, and none if they skipped it.
    pub(crate) fn offset_of(self, time: NaiveDateTime) -> Option<FixedOffset> {
        match self {
            Self::Utc => Some(Utc.fix()),
            Self::Named(zone) => zone.offset_from_local_datetime(&time).earliest().map(|offset| offset.fix()),
            Self::Machine => Local.offset_from_local_datetime(&time).earliest(),
        }
    }
}
