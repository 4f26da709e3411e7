//! The record index: for each record key, the file group that holds it.

use std::collections::BTreeMap;

use arrow::array::AsArray;
use chrono::{Local, TimeZone};
use hoodoo_format::instant::parse_time;
use hoodoo_format::metadata::{Location, Record, keys};
use parquet::arrow::ProjectionMask;

use super::batch::{Batch, Route};
use super::{Group, base_file};
use crate::datafile::DataFile;
use crate::error::{Context, Error, Result};
use crate::schema::RECORD_KEY;
use crate::storage::{Storage, join};

const GLOBAL_PREFIX: &str = "record-index-";
const BATCH_ROWS: usize = 8192;

/// The file groups that each partition's keys were sent to, by the start of their file ids.
pub(super) type Routes = BTreeMap<String, Route>;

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

/// Points every key in `files` at its file.
pub(super) fn put_keys(
    batch: &mut Batch,
    groups: &[Group],
    storage: &Storage,
    instant: &str,
    files: &[DataFile],
) -> Result<Routes> {
    let epoch_millis = epoch_millis(instant)?;
    let (groups_by_prefix, mut routes) = (by_prefix(groups), Routes::new());
    for file in files {
        let prefix = if is_partitioned(groups) {
            keys::record_index_prefix(&file.partition)
        } else {
            GLOBAL_PREFIX.to_owned()
        };
        if !routes.contains_key(&prefix) {
            let groups = groups_by_prefix.get(prefix.as_str()).copied().unwrap_or_default();
            routes.insert(prefix.clone(), batch.route(&prefix, groups)?);
        }
        let location =
            Location { partition: file.partition.clone(), file_id: file.file_id.clone(), epoch_millis };
        let path = join(&file.partition, &file.name);
        put_file(batch, routes[&prefix], storage, &path, file.size, &Record::Location(location))
            .context(|| format!("cannot index the keys of {}", storage.uri(&path)))?;
    }
    Ok(routes)
}

fn put_file(
    batch: &mut Batch,
    route: Route,
    storage: &Storage,
    path: &str,
    size: u64,
    location: &Record,
) -> Result<()> {
    let file = base_file::open(storage, path, size)?;
    let key_column = ProjectionMask::roots(file.parquet_schema(), [RECORD_KEY]);
    for rows in file.with_projection(key_column).with_batch_size(BATCH_ROWS).build()? {
        let rows = rows?;
        let keys = rows.column(0).as_string_opt::<i32>().ok_or_else(|| Error::failed("they are not text"))?;
        batch.put_all(route, keys.iter().flatten(), location)?;
    }
    Ok(())
}

/// Java converts in the machine's zone both ways, whatever zone the timeline is in.
fn epoch_millis(instant: &str) -> Result<i64> {
    let time =
        parse_time(instant).ok_or_else(|| Error::failed(format!("instant {instant} is not a date")))?;
    let local = Local.from_local_datetime(&time).earliest();
    Ok(local.map_or_else(|| time.and_utc().timestamp_millis(), |local| local.timestamp_millis()))
}
