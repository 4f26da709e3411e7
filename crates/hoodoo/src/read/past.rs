//! Whether the table can still be read as it was.

use hoodoo_format::instant::Action;
use hoodoo_format::records::{CleanMetadata, CleanPlan};

use crate::error::{Error, Result};
use crate::schema::TableSchema;
use crate::table::Table;
use crate::timeline::{Entry, Timeline};
use crate::upkeep::{cleaned_file, cleans, savepoints};
use crate::view::View;

/// Whether a clean may have taken files that were current on `then`, so that a listing made since lacks rows.
pub(super) fn is_overtaken(table: &Table, then: &Timeline) -> Result<bool> {
    let now = table.timeline()?;
    let Some(clean) = cleans(&now).next_back().filter(|clean| then.find(&clean.time).is_none()) else {
        return Ok(false);
    };
    let newest_seen = then.completed_writes().next_back();
    if newest_seen.is_some_and(|write| now.find(&write.time).is_none()) {
        return Ok(true);
    }
    let mut unseen = now.writes_since(then);
    Ok(match now.read_plan::<CleanPlan>(clean)?.earliest_instant_to_retain {
        Some(earliest) => unseen.any(|write| write.time < earliest.timestamp),
        // Where versions are counted, replaced file groups go at once.
        None => unseen.any(|write| write.action == Action::ReplaceCommit),
    })
}

/// Refuses `past`, the view of [`Timeline::at`] `time`, unless every file that it needs is still stored.
///
/// A listing cannot show what is missing from it, so call this after listing: it then sees every clean that
/// may have come first.
pub(crate) fn check_whole(table: &Table, past: &View, time: &str) -> Result<()> {
    let (storage, present) = (table.storage(), table.timeline()?);
    let last = past.timeline().completed_writes().next_back().map(|write| write.time.as_str());
    let reason = if let Some(path) = cleaned_file(storage, &View::new(storage, &present)?, past)? {
        format!("{path} has been cleaned")
    } else if savepoints(&present).any(|saved| Some(saved) == last)
        || !may_have_lost_cleans(table, &present, time)?
    {
        return Ok(());
    } else {
        "it has been cleaned since, and the record of what was deleted has been archived".to_owned()
    };
    let kept = cleans(&present).next_back().map(|clean| horizon(&present, clean)).transpose()?.flatten();
    let remedy =
        kept.filter(|kept| kept.as_str() > time).map(|kept| format!(". It can be read from {kept} on"));
    Err(Error::failed(format!(
        "the table cannot be read as of {time}: {reason}{}",
        remedy.unwrap_or_default()
    )))
}

/// Whether an archived clean may have deleted what was current at `time`. Archival spares the newest clean.
fn may_have_lost_cleans(table: &Table, present: &Timeline, time: &str) -> Result<bool> {
    if table.storage().list(&table.config().archive_dir())?.files.is_empty() {
        return Ok(false);
    }
    // The archival of these releases deleted replaced files itself.
    if table.config().version < 6
        && present.completed_writes().next().is_some_and(|first| time < first.time.as_str())
    {
        return Ok(true);
    }
    let Some(oldest) = cleans(present).next().filter(|clean| clean.time.as_str() > time) else {
        return Ok(false);
    };
    // No clean reaches further than the one after it.
    Ok(horizon(present, oldest)?.is_none_or(|kept| time < kept.as_str()))
}

/// The oldest write that a clean left readable, unless it counted file versions.
fn horizon(timeline: &Timeline, clean: &Entry) -> Result<Option<String>> {
    let kept = match clean.is_completed() {
        true => timeline.read::<CleanMetadata>(clean)?.earliest_commit_to_retain,
        false => {
            timeline.read_plan::<CleanPlan>(clean)?.earliest_instant_to_retain.unwrap_or_default().timestamp
        }
    };
    Ok(Some(kept).filter(|kept| !kept.is_empty()))
}

/// The schema as of `past`. If all its commits are archived, the oldest one that is not stands in.
pub(crate) fn schema(table: &Table, present: &Timeline, past: &Timeline) -> Result<TableSchema> {
    match (past.completed_writes().next(), present.completed_writes().next()) {
        (None, Some(oldest)) => TableSchema::load(table, &present.only(|entry| entry.time <= oldest.time)),
        _ => TableSchema::load(table, past),
    }
}
