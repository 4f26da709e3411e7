//! The table at one moment, as planning and rewriting need it.

use super::execute::{RewriteSettings, Rewriter};
use crate::error::Result;
use crate::metadata;
use crate::schema::TableSchema;
use crate::table::Table;
use crate::timeline::Timeline;
use crate::view::View;

#[derive(Clone)]
pub(super) struct Snapshot {
    pub table: Table,
    pub view: View,
    pub schema: TableSchema,
}

impl Snapshot {
    /// Refuses a table whose indexes a commit could not keep right.
    pub fn load(table: &Table, timeline: &Timeline) -> Result<Self> {
        let schema = || {
            TableSchema::load(table, timeline)
                .and_then(|schema| metadata::check(table, &schema).map(|()| schema))
        };
        let view = || metadata::view(table, timeline).inspect(|view| _ = view.indexed_partitions());
        let (schema, view) = table.storage().both(schema, view)?;
        Ok(Self { table: table.clone(), view, schema })
    }

    pub fn timeline(&self) -> &Timeline {
        self.view.timeline()
    }

    /// Whether nothing has happened between this snapshot and `timeline`.
    pub fn is_of(&self, table: &Table, timeline: &Timeline) -> bool {
        self.table.config() == table.config() && self.timeline().entries() == timeline.entries()
    }

    pub fn rewriter(&self, settings: RewriteSettings) -> Result<Rewriter> {
        Rewriter::new(&self.table, self.timeline(), &self.schema, settings)
    }
}
