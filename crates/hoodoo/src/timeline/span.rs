//! Stretches of a timeline, from the times that people write.

use chrono::{DateTime, NaiveDate, NaiveDateTime};
use hoodoo_format::instant::{Instant, Zone, format_time, is_time, parse_time};
use serde::{Deserialize, Serialize};

use super::Timeline;
use crate::error::{Error, Result};
use crate::table::Table;

/// The commits whose [places](Self::place) lie between two instant times, both included.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// `None` reaches back to the first commit.
    pub from: Option<String>,
    /// `None` reaches up to the newest.
    pub to: Option<String>,
}

impl Span {
    /// Reads two bounds, each an instant time, a date, or a date and time. `earliest` and `latest` set none.
    ///
    /// The time that names a completed commit stands for that commit, whenever it completed.
    pub fn resolve(table: &Table, timeline: &Timeline, from: Option<&str>, to: Option<&str>) -> Result<Self> {
        let resolve = |text: Option<&str>, open: &str| {
            let Some(text) = text.map(str::trim).filter(|text| !text.eq_ignore_ascii_case(open)) else {
                return Ok(None);
            };
            let time = match timeline.find(text) {
                Some(entry) => entry.time.clone(),
                None => instant_time(text, table.config().zone).ok_or_else(|| {
                    Error::usage(format!(
                        "{text:?} is not a time: write 20270104093000000, 2027-01-04, \"2027-01-04 09:30:00\", \
                         2027-01-04T09:30:00+01:00 or {open}"
                    ))
                })?,
            };
            // A date that happens to be a commit's requested time is still a date.
            let completion = if time == text { timeline.completion_time(&time)? } else { None };
            Ok::<_, Error>(Some(completion.unwrap_or(time)))
        };
        match (resolve(from, "earliest")?, resolve(to, "latest")?) {
            (Some(from), Some(to)) if from > to => {
                Err(Error::usage(format!("the range starts at {from}, after its end at {to}")))
            }
            (from, to) => Ok(Self { from, to }),
        }
    }

    /// When a commit counts as made: when it completed, or up to version 6, which does not record that, when
    /// it was requested.
    pub fn place(instant: &Instant) -> &str {
        instant.completion.as_ref().unwrap_or(&instant.time)
    }

    /// Whether a completed commit lies inside.
    pub fn holds(&self, instant: &Instant) -> bool {
        !self.is_before_start(instant) && !self.is_past_end(instant)
    }

    /// Whether it was made before the start.
    pub fn is_before_start(&self, instant: &Instant) -> bool {
        self.from.as_deref().is_some_and(|from| Self::place(instant) < from)
    }

    /// Whether it was made after the end.
    pub fn is_past_end(&self, instant: &Instant) -> bool {
        self.to.as_deref().is_some_and(|to| Self::place(instant) > to)
    }
}

/// A time without an offset is read on the clock of the table's instants, which is that of `zone`.
fn instant_time(text: &str, zone: Zone) -> Option<String> {
    if is_time(text) {
        let padded = format!("{text:0<17}");
        // Hudi's guides write 000 for the beginning of time.
        let is_date = matches!(text.len(), 8 | 14 | 17..) && parse_time(&padded).is_some();
        return (is_date || text.starts_with('0'))
            .then(|| if text.len() == 8 { padded } else { text.to_owned() });
    }
    let text = text.replacen('T', " ", 1).replace('Z', "+00:00");
    let wall_time = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M"].iter().find_map(|format| {
        let zoned = DateTime::parse_from_str(&text, &format!("{format}%#z"));
        zoned.map(|time| zone.wall_time(time.to_utc())).or(NaiveDateTime::parse_from_str(&text, format)).ok()
    });
    let time = wall_time.or_else(|| Some(NaiveDate::parse_from_str(&text, "%Y-%m-%d").ok()?.into()));
    // `%Y` takes any number of digits, so this keeps 04-01-27 from being a day in the year 4.
    time.map(format_time).filter(|time| time.len() == 17 && !time.starts_with('0'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_times_become_instant_times() {
        for (text, time) in [
            ("20270104", "20270104000000000"),
            ("20270104093005", "20270104093005"),
            ("20270104093005123", "20270104093005123"),
            ("000", "000"),
            ("2027-01-04", "20270104000000000"),
            ("2027-01-04 09:30", "20270104093000000"),
            ("2027-01-04T09:30:05.1239", "20270104093005123"),
            ("2027-01-04T09:30:05Z", "20270104093005000"),
            ("2027-01-04 00:30:05+01:00", "20270103233005000"),
        ] {
            assert_eq!(instant_time(text, Zone::Utc).as_deref(), Some(time), "{text}");
        }
        for text in ["", "1799055005", "20271304", "2027-02-30", "04-01-27", "04/01/2027", "yesterday"] {
            assert_eq!(instant_time(text, Zone::Utc), None, "{text}");
        }
    }
}
