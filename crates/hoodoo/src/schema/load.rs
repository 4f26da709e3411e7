//! Finding a table's schema.

use std::sync::Arc;

use hoodoo_format::log::{Entry, HeaderKey, Scanner};
use hoodoo_format::records::CommitMetadata;
use hoodoo_pages::Footer;

use super::history::History;
use super::{Extras, OPERATION_COLUMN, TableSchema};
use crate::error::{Context, Result};
use crate::storage::region::Region;
use crate::storage::{Storage, join};
use crate::table::Table;
use crate::timeline::Timeline;

const HISTORY_FOLDER: &str = ".hoodie/.schema";
const NO_COLUMNS: &str = r#"{"type":"record","name":"record","fields":[]}"#;

impl TableSchema {
    /// The schema of `table` as of `timeline`.
    pub fn load(table: &Table, timeline: &Timeline) -> Result<Self> {
        let config = table.config();
        let path_columns =
            if config.drops_partition_columns() { config.partition_fields() } else { Vec::new() };
        let (has_operation, history) =
            table.storage().both(|| has_operation(table.storage(), timeline), || history(table, timeline))?;
        let extras = Extras { has_operation, path_columns, history };
        Self::assemble(timeline.schema_json()?.as_deref().unwrap_or(NO_COLUMNS), extras)
    }
}

/// Each file of the history repeats all earlier ones, and counts once the write that made it has completed.
fn history(table: &Table, timeline: &Timeline) -> Result<Option<History>> {
    let storage = table.storage();
    let files = storage.list(HISTORY_FOLDER)?.files;
    let newest = files.iter().rev().find(|file| {
        let times = file.name.strip_suffix(".schemacommit");
        times.and_then(|times| times.split('_').next()).is_some_and(|time| timeline.is_committed(time))
    });
    let Some(path) = newest.map(|file| join(HISTORY_FOLDER, &file.name)) else { return Ok(None) };
    History::parse(&storage.get(&path)?).context(|| format!("{} is damaged", storage.uri(&path)))
}

/// Commits leave the operation column out of their schema, so Java looks for it in the newest file written
/// (`TableSchemaResolver.hasOperationField`). A file that is gone or damaged tells nothing, and the next is tried.
fn has_operation(storage: &Storage, timeline: &Timeline) -> Result<bool> {
    for entry in timeline.completed_writes().rev() {
        let commit = timeline.read::<CommitMetadata>(entry)?;
        for stat in commit.write_stats() {
            let Some(file) = storage.head(&stat.path)? else { continue };
            if let Some(found) = holds_operation(storage, &stat.path, file.size) {
                return Ok(found);
            }
        }
    }
    Ok(false)
}

fn holds_operation(storage: &Storage, path: &str, size: u64) -> Option<bool> {
    if path.ends_with(".parquet") {
        let footer = Footer::read(Arc::new(Region::file(storage, path.to_owned(), size)), size).ok()?;
        return Some(footer.arrow_schema().column_with_name(OPERATION_COLUMN).is_some());
    }
    Scanner::new(size, |range| storage.read_part(path, size, range)).find_map(|entry| {
        let Ok(Entry::Block(block)) = entry else { return None };
        let schema = block.header.get(HeaderKey::Schema).filter(|_| !block.header.is_partial())?;
        Some(schema.contains(&format!("\"{OPERATION_COLUMN}\"")))
    })
}
