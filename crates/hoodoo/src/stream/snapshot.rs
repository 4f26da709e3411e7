//! The splits of the snapshot that a stream starts with.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Settings;
use super::files::Listings;
use super::plan::{Plan, counting, split_of};
use super::position::{Issued, Part, Reading};
use super::split::{Source, Work, digest};
use crate::error::Result;
use crate::schema::TableSchema;
use crate::slice::SliceReader;
use crate::table::Table;
use crate::timeline::Timeline;
use crate::view::View;

/// The table as the `issued` commits left it, from `resumed` on. `None` if it has been cleaned since.
///
/// Each split's digest covers those after it, so a restart notices any file group that has gone.
pub(super) fn plan(
    (table, settings): (&Table, &Settings),
    (timeline, schema): (&Timeline, &TableSchema),
    (issued, resumed): (&Issued, Option<&Reading>),
    compactions: &BTreeSet<String>,
) -> Result<Option<Plan>> {
    let then = counting(timeline, &Arc::new(issued.clone()), &[]);
    let view = View::new(table.storage(), &timeline.only(|entry| issued.contains(&entry.time)))?;
    let partitions = View::new(table.storage(), timeline)?.partitions()?;
    let paths: Vec<_> = partitions.iter().map(|partition| partition.path.clone()).collect();
    let mut listings = Listings::default();
    listings.add(table, timeline, partitions)?;

    let reader = SliceReader::new(table, &then, schema.clone()).with_spill_dir(settings.spill_dir.clone());
    let first = resumed.map_or(("", ""), |at| (at.split.partition.as_str(), at.split.file_id.as_str()));
    let (mut splits, mut files) = (Vec::new(), 0);
    for partition in paths.iter().rev() {
        for (file_id, group) in listings.groups(partition).rev() {
            let name = (partition.as_str(), file_id);
            if name < first || view.replaced_by(partition, file_id).is_some() {
                continue;
            }
            let Some(slice) = group.slice(name, &then, compactions)? else { continue };
            if !group.is_whole(&slice) {
                return Ok(None);
            }
            reader.check(&slice)?;
            files = digest([partition.as_str(), file_id, slice.base_instant.as_str()], files);
            splits.push(split_of(
                Part::Rows,
                name,
                files,
                Work::Whole(Source { reader: reader.clone(), slice }),
            ));
        }
    }
    splits.reverse();
    Ok(match resumed {
        None => Some(Plan { splits, ..Plan::default() }),
        Some(at) if splits.first().is_none_or(|first| first.files_text() != at.files) => None,
        Some(at) => Some(Plan { splits, file_offset: at.file_offset, record_offset: at.record_offset }),
    })
}
