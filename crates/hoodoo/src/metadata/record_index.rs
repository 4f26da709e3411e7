//! The record index: for each record key, the file group that holds it.

use std::collections::BTreeMap;

use chrono::{Local, TimeZone};
use hoodoo_format::instant::parse_time;
use hoodoo_format::metadata::{Location, RECORD_INDEX, Record, keys};

use super::{Group, MetadataTable, has};
use crate::error::{Error, Result};
use crate::table::Table;
use crate::timeline::Timeline;

pub(super) const GLOBAL_PREFIX: &str = "record-index-";

/// A table's record index, as of one timeline.
#[derive(Clone, Debug)]
pub struct RecordIndex {
    metadata: MetadataTable,
    table_timeline: Timeline,
    groups: Vec<Group>,
}

impl RecordIndex {
    /// `None` if the table has none.
    pub fn open(table: &Table, timeline: &Timeline) -> Result<Option<Self>> {
        let Some(metadata) = MetadataTable::open(table)?.filter(|_| has(table, RECORD_INDEX)) else {
            return Ok(None);
        };
        Ok(Some(Self { groups: metadata.groups(RECORD_INDEX)?, metadata, table_timeline: timeline.clone() }))
    }

    /// Whether it keeps the keys of each partition apart.
    pub(crate) fn is_partitioned(&self) -> bool {
        is_partitioned(&self.groups)
    }

    /// Where each of `keys` is. Only a partitioned index looks at `partition`.
    pub fn locate(&self, partition: &str, keys: &[&str]) -> Result<Vec<Option<Location>>> {
        let groups = with_prefix(&self.groups, &prefix_for(&self.groups, partition));
        let found = self.metadata.reader(&self.table_timeline).get_in(groups, keys)?;
        let location = |key: &&str| match found.get(*key) {
            Some(Record::Location(location)) => Some(location.clone()),
            _ => None,
        };
        Ok(keys.iter().map(location).collect())
    }
}

/// Splits groups by what their ids hold before the group's number. A global index has one such prefix.
pub(super) fn by_prefix(groups: &[Group]) -> BTreeMap<&str, &[Group]> {
    groups.chunk_by(|a, b| prefix(a) == prefix(b)).map(|groups| (prefix(&groups[0]), groups)).collect()
}

fn prefix(group: &Group) -> &str {
    let id = &group.file_id;
    id.strip_suffix("-0").unwrap_or(id).trim_end_matches(|char: char| char.is_ascii_digit())
}

/// Java's readers also tell by the file ids.
pub(super) fn is_partitioned(groups: &[Group]) -> bool {
    groups.first().is_some_and(|group| prefix(group) != GLOBAL_PREFIX)
}

/// The prefix of the groups that hold a partition's keys.
pub(super) fn prefix_for(groups: &[Group], partition: &str) -> String {
    if is_partitioned(groups) { keys::record_index_prefix(partition) } else { GLOBAL_PREFIX.to_owned() }
}

pub(super) fn with_prefix<'a>(groups: &'a [Group], wanted: &str) -> &'a [Group] {
    let from = &groups[groups.partition_point(|group| group.file_id.as_str() < wanted)..];
    &from[..from.partition_point(|group| group.file_id.starts_with(wanted))]
}

/// Java converts in the machine's zone both ways, whatever zone the timeline is in.
pub(super) fn epoch_millis(instant: &str) -> Result<i64> {
    let time =
        parse_time(instant).ok_or_else(|| Error::failed(format!("instant {instant} is not a date")))?;
    let local = Local.from_local_datetime(&time).earliest();
    Ok(local.map_or_else(|| time.and_utc().timestamp_millis(), |local| local.timestamp_millis()))
}
