//! Which indexes a table has, and whether Hoodoo can keep them right.

use hoodoo_format::metadata::{
    BLOOM_FILTERS, COLUMN_STATS, FILES, IndexDefinition, IndexDefinitions, PARTITION_STATS, RECORD_INDEX,
    SECONDARY_INDEX_PREFIX,
};

use super::row_indexes::RowIndex;
use super::{IndexedColumn, MetadataTable, columns, has};
use crate::error::{Context, Error, Result};
use crate::schema::TableSchema;
use crate::table::Table;
use crate::timeline::Timeline;

pub(super) const DEFINITIONS_KEY: &str = "hoodie.table.index.defs.path";

/// The indexes that a rewrite of files adds records to.
const WRITTEN: [&str; 5] = [FILES, COLUMN_STATS, PARTITION_STATS, BLOOM_FILTERS, RECORD_INDEX];

/// Refuses a table whose metadata table a rewrite of its files would leave wrong.
pub fn check(table: &Table, schema: &TableSchema) -> Result<()> {
    if !has(table, FILES) {
        return Ok(());
    }
    let definitions = || check_kinds(table).and_then(|()| StatsIndex::load(table, schema));
    let (metadata, _) = table.storage().both(|| MetadataTable::open_folder(table), definitions)?;
    let check_groups = |index: &&str| {
        if WRITTEN.contains(index) && metadata.groups(index)?.is_empty() {
            return Err(Error::failed(format!(
                "the table's properties list the metadata index {index}, but {} holds no file group",
                metadata.storage.uri(index)
            )));
        }
        Ok(())
    };
    table.storage().each(&table.config().metadata_partitions(), check_groups).map(drop)
}

/// Refuses a table whose metadata table a change to its rows would leave wrong.
pub fn check_write(table: &Table, schema: &TableSchema) -> Result<()> {
    check(table, schema)?;
    RowIndex::all(table, schema).map(drop)
}

pub(super) fn check_kinds(table: &Table) -> Result<()> {
    let config = table.config();
    let indexes = config.metadata_partitions();
    // A secondary index maps values to record keys, and a rewrite changes neither.
    let is_kept = |index: &str| WRITTEN.contains(&index) || index.starts_with(SECONDARY_INDEX_PREFIX);
    let refusal = if let Some(index) = indexes.iter().find(|index| !is_kept(index)) {
        format!(
            "Hoodoo cannot update the metadata index {index}: drop it, or rewrite this table with Java Hudi"
        )
    } else if let Some(index) = config.inflight_metadata_partitions().first() {
        format!("the metadata index {index} is still being built: let its indexing job finish, or drop it")
    } else if indexes.contains(&RECORD_INDEX) && !config.populates_meta_fields() {
        "Hoodoo cannot update the record index of a table whose files hold no record keys".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::unsupported(refusal))
}

/// What `column_stats` and `partition_stats` hold.
#[derive(Clone, Debug)]
pub(crate) struct StatsIndex {
    pub(crate) columns: Vec<IndexedColumn>,
    /// Whether the table records which columns are indexed. If not, `columns` has all that could be.
    pub(crate) recorded: bool,
}

impl StatsIndex {
    /// `None` if the table keeps no statistics.
    pub(crate) fn load(table: &Table, schema: &TableSchema) -> Result<Option<Self>> {
        let indexes = table.config().metadata_partitions();
        if !indexes.contains(&COLUMN_STATS) && !indexes.contains(&PARTITION_STATS) {
            return Ok(None);
        }
        let definitions = definitions(table)?;
        let definition = definitions.get(COLUMN_STATS);
        let typed = match definition.map(IndexDefinition::version) {
            None => table.config().version >= 9,
            Some("V1") => false,
            Some("V2") if table.config().version >= 9 => true,
            Some(other) => {
                return Err(Error::unsupported(format!("column statistics of version {other} are unknown")));
            }
        };
        let wanted = definition.map(IndexDefinition::columns).filter(|columns| !columns.is_empty());
        Ok(Some(Self {
            columns: columns::indexed(&schema.file_schema(), wanted, typed)?,
            recorded: wanted.is_some(),
        }))
    }
}

/// Adds to the indexed columns those that Java would add and that no stored row has a value in.
///
/// Left to Java's next write, they would be missing from this write's files, which Spark would then skip.
pub(super) fn index_new_columns(table: &Table, timeline: &Timeline, schema: &TableSchema) -> Result<()> {
    let mut definitions = if has(table, COLUMN_STATS) { definitions(table)? } else { return Ok(()) };
    let Some(definition) = definitions.get(COLUMN_STATS).cloned() else { return Ok(()) };
    let mut added = columns::defaults(table.config(), schema, definition.version() != "V1");
    added.retain(|column| !definition.columns().contains(column));
    if !added.is_empty() && timeline.completed_writes().next().is_some() {
        let before = TableSchema::load(table, timeline)?.file_schema();
        added.retain(|column| !definition.columns().is_empty() && before.column_with_name(column).is_none());
    }
    if added.is_empty() {
        return Ok(());
    }
    definitions.set(COLUMN_STATS, definition.with_columns(added));
    table.storage().put(definitions_path(table), definitions.to_bytes())
}

pub(super) fn definitions_path(table: &Table) -> &str {
    let path = table.config().get(DEFINITIONS_KEY).unwrap_or(".hoodie/.index_defs/index.json");
    // Early 1.0 releases stored an absolute path, which in a copied table leads to the original.
    path.rfind(".hoodie/").and_then(|start| path.get(start..)).unwrap_or(path)
}

pub(super) fn definitions(table: &Table) -> Result<IndexDefinitions> {
    let (storage, path) = (table.storage(), definitions_path(table));
    let json = if table.config().get(DEFINITIONS_KEY).is_some() { storage.get_opt(path)? } else { None };
    let definitions = json.map(|json| IndexDefinitions::parse(&json)).transpose();
    Ok(definitions.context(|| format!("{} is damaged", storage.uri(path)))?.unwrap_or_default())
}
