//! Deleting the slices that are beyond a retention.

mod plan;
pub(crate) mod retention;
pub(crate) mod slices;

use chrono::NaiveDateTime;
use hoodoo_format::config::TableConfig;
use hoodoo_format::instant::{Action, Instant};
use hoodoo_format::names::PARTITION_METAFILE;
use hoodoo_format::records::{CleanMetadata, CleanPartition, CleanPlan, Record};

pub(crate) use self::plan::{Obsolete, PLANNER_KEY};
pub use self::retention::Retention;
use super::cleans;
use crate::error::{Context, Error, Result};
use crate::storage::{Storage, join};
use crate::timeline::Timeline;
use crate::view::View;

/// Cleans a table that has no metadata table of its own, by commits or versions, and counts the deleted files.
///
/// A pending clean is finished first. A new one takes `time`, unless there is nothing to delete.
/// `completion` gives completion times, or `None` in layout 1.
pub(crate) fn clean(
    storage: &Storage,
    config: &TableConfig,
    retention: Retention,
    time: &str,
    completion: &mut dyn FnMut() -> Result<Option<String>>,
) -> Result<u64> {
    let timeline = Timeline::load(storage, config)?;
    let view = View::new(storage, &timeline)?;
    let mut finish = |time: &str, plan: &CleanPlan, obsolete: &Obsolete| -> Result<u64> {
        let result = execute(storage, &timeline, time, plan, obsolete)?;
        let completed = Instant::completed(time, Action::Clean, completion()?);
        storage.create(&timeline.path(&completed), result.to_avro()?)?;
        Ok(result.total_files_deleted.unsigned_abs().into())
    };
    let mut deleted = 0;
    for pending in cleans(&timeline).filter(|clean| !clean.is_completed()) {
        let plan = timeline.read_plan(pending)?;
        deleted += finish(&pending.time, &plan, &Obsolete::planned_in(&plan, storage, &view)?)?;
    }
    let horizon = retention.horizon(&timeline, NaiveDateTime::MIN).filter(|_| timeline.find(time).is_none());
    let Some(horizon) = horizon else { return Ok(deleted) };
    let obsolete = Obsolete::beyond(&horizon, &view, &view.partitions()?)?;
    if obsolete.is_empty() {
        return Ok(deleted);
    }
    let plan = obsolete.to_plan(&horizon, storage, &timeline);
    if !storage.create(&timeline.path(&Instant::requested(time, Action::Clean)), plan.to_avro()?)? {
        return Err(Error::conflict(format!("another writer has just requested the clean {time}")));
    }
    Ok(deleted + finish(time, &plan, &obsolete)?)
}

/// Starts the requested clean at `time`, deletes `obsolete`, and returns the record that would complete it.
pub(crate) fn execute(
    storage: &Storage,
    timeline: &Timeline,
    time: &str,
    plan: &CleanPlan,
    obsolete: &Obsolete,
) -> Result<CleanMetadata> {
    // Hudi 0.x reads the plan from whichever pending file is furthest.
    storage.create(&timeline.path(&Instant::inflight(time, Action::Clean)), plan.to_avro()?)?;
    let deleted = storage.delete_all(obsolete.paths().map(|(path, _)| path)).and_then(|()| {
        obsolete.emptied.iter().try_for_each(|partition| remove_partition(storage, partition))
    });
    deleted.context(|| format!("the clean {time} stays pending, and the next clean finishes it"))?;

    let cleaned = |(partition, names): (String, Vec<String>)| {
        let cleaned = CleanPartition {
            partition_path: partition.clone(),
            policy: plan.policy.clone(),
            delete_path_patterns: names.clone(),
            success_delete_files: names,
            failed_delete_files: Vec::new(),
            is_partition_deleted: obsolete.emptied.binary_search(&partition).is_ok(),
        };
        (partition, cleaned)
    };
    let earliest = plan.earliest_instant_to_retain.as_ref();
    Ok(CleanMetadata {
        start_clean_time: time.to_owned(),
        total_files_deleted: obsolete
            .files
            .values()
            .map(Vec::len)
            .sum::<usize>()
            .try_into()
            .unwrap_or(i32::MAX),
        earliest_commit_to_retain: earliest.map(|instant| instant.timestamp.clone()).unwrap_or_default(),
        last_completed_commit_timestamp: plan.last_completed_commit_timestamp.clone(),
        partition_metadata: obsolete.names().into_iter().map(cleaned).collect(),
        version: CleanPlan::VERSION,
        extra_metadata: plan.extra_metadata.clone(),
        ..CleanMetadata::default()
    })
}

/// The folder may hold other partitions, so it goes only if that leaves it empty.
fn remove_partition(storage: &Storage, partition: &str) -> Result<()> {
    let files = storage.list(partition)?.files;
    let metafiles = files.iter().filter(|file| file.name.starts_with(PARTITION_METAFILE));
    storage.delete_all(metafiles.map(|file| join(partition, &file.name)))?;
    storage.prune_folder(partition);
    Ok(())
}
