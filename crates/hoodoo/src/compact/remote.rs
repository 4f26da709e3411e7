//! Compaction on an engine: a task for each file group.

use super::execute::{compact_one, write_settings};
use crate::datafile::Codecs;
use crate::engine::{Assignment, Dispatch, Done};
use crate::error::Result;
use crate::memory::working_bytes;
use crate::merge::{GroupWriter, Written};
use crate::view::FileSlice;

pub(super) fn write(dispatch: &Dispatch<'_>, slices: &[FileSlice]) -> Result<Vec<Written>> {
    Ok(dispatch.run(slices)?.into_iter().flat_map(Done::into_written).collect())
}

pub(crate) fn execute(assignment: &Assignment<'_>) -> Result<Done> {
    let (Assignment { table, options, .. }, slice) = (assignment, assignment.work::<FileSlice>()?);
    let (timeline, schema) = assignment.load()?;
    let writer = GroupWriter::new(table, &timeline, &schema, Some(options.spill_dir()))?;
    options.thread_pool()?.install(|| {
        let settings =
            write_settings(table, options, &Codecs::resolve(options)?, std::slice::from_ref(&slice))?;
        let (attempt, memory) = (table.ids().attempt(), working_bytes(options.memory_cap())?);
        Ok(Done::from_written(vec![compact_one(&writer, &slice, assignment, attempt, &settings, memory)?], 0))
    })
}
