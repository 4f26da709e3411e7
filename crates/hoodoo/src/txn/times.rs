//! New instant times.

use chrono::{NaiveDateTime, TimeDelta};
use hoodoo_format::instant::{Zone, format_time, parse_time, time_after};

use crate::error::{Error, Result};
use crate::table::Table;
use crate::timeline::Timeline;

/// The furthest apart that two time zones are.
const WIDEST_ZONE_GAP: TimeDelta = TimeDelta::hours(26);
/// Every zone is a whole number of these from UTC.
const ZONE_STEP_SECONDS: i64 = 15 * 60;
/// How soon after drawing a time a writer is taken to have made the requested file.
const REQUEST_DELAY_SECONDS: i64 = 5;

/// Gives times that follow the clock, but are above everything on a timeline and above each other.
#[derive(Debug)]
pub(super) struct Times {
    table: Table,
    writers_offset: Option<TimeDelta>,
    floor: String,
}

impl Times {
    pub(super) fn new(table: &Table, timeline: &Timeline) -> Self {
        Self {
            table: table.clone(),
            writers_offset: (table.config().zone == Zone::Local).then(|| writers_offset(timeline)).flatten(),
            floor: timeline.latest_time().unwrap_or_default().to_owned(),
        }
    }

    /// A time that is above `after` too.
    pub(super) fn next(&mut self, after: &str) -> Result<String> {
        let (now, floor) = (self.now(), self.floor.as_str().max(after));
        let plausible = parse_time(floor).is_some_and(|floor| floor - now <= WIDEST_ZONE_GAP);
        let next = Some(format_time(now)).filter(|now| now.as_str() > floor);
        let next = next.or_else(|| time_after(floor).filter(|_| plausible)).ok_or_else(|| {
            Error::failed(format!("the timeline reaches {floor}, but this machine's clock shows {now}"))
        })?;
        self.floor.clone_from(&next);
        Ok(next)
    }

    /// A time behind the other writers' clocks is lifted by the floor. One ahead of them would make their
    /// next commits look older than ours, so of two candidate zones the western one is safe.
    pub(super) fn now(&self) -> NaiveDateTime {
        let moment = self.table.clock().now();
        let ours = self.table.config().zone.wall_time(moment);
        self.writers_offset.map_or(ours, |offset| ours.min(moment.naive_utc() + offset))
    }
}

/// A `LOCAL` table does not record its zone, but the newest requested file shows it: the name has the
/// writer's clock, and the modification time has UTC. In a copied table the two rarely line up.
fn writers_offset(timeline: &Timeline) -> Option<TimeDelta> {
    let newest = timeline.entries().last()?;
    let seconds = (parse_time(&newest.time)? - newest.requested_at?.naive_utc()).num_seconds();
    let offset = (seconds + ZONE_STEP_SECONDS / 2).div_euclid(ZONE_STEP_SECONDS) * ZONE_STEP_SECONDS;
    let is_zone =
        (offset - seconds).abs() <= REQUEST_DELAY_SECONDS && (-12 * 3600..=14 * 3600).contains(&offset);
    is_zone.then(|| TimeDelta::seconds(offset))
}
