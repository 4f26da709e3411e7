//! Finding a table's schema.

use super::history::History;
use super::{Extras, TableSchema};
use crate::error::{Context, Result};
use crate::storage::join;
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
        let extras = Extras { has_operation: false, path_columns, history: history(table, timeline)? };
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
