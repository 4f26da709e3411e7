//! Which indexes a table has, and whether Hoodoo can keep them right.

use hoodoo_format::metadata::{
    BLOOM_FILTERS, COLUMN_STATS, FILES, IndexDefinition, IndexDefinitions, PARTITION_STATS, RECORD_INDEX,
    SECONDARY_INDEX_PREFIX,
};

use super::{IndexedColumn, MetadataTable, columns};
use crate::error::{Context, Error, Result};
use crate::schema::TableSchema;
use crate::table::Table;

/// The indexes that a rewrite of files adds records to.
const WRITTEN: [&str; 5] = [FILES, COLUMN_STATS, PARTITION_STATS, BLOOM_FILTERS, RECORD_INDEX];

/// Refuses a table whose metadata table a rewrite of its files would leave wrong.
pub fn check(table: &Table, schema: &TableSchema) -> Result<()> {
    let Some(metadata) = MetadataTable::open(table)? else { return Ok(()) };
    check_kinds(table)?;
    StatsIndex::load(table, schema)?;
    for index in table.config().metadata_partitions() {
        if WRITTEN.contains(&index) && index != RECORD_INDEX && metadata.groups(index)?.is_empty() {
            return Err(Error::failed(format!(
                "the table's properties list the metadata index {index}, but {} holds no file group",
                metadata.storage.uri(index)
            )));
        }
    }
    Ok(())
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

fn definitions(table: &Table) -> Result<IndexDefinitions> {
    let Some(path) = table.config().get("hoodie.table.index.defs.path") else {
        return Ok(IndexDefinitions::default());
    };
    // Early 1.0 releases stored an absolute path, which in a copied table leads to the original.
    let path = path.rfind(".hoodie/").and_then(|start| path.get(start..)).unwrap_or(path);
    let storage = table.storage();
    let Some(json) = storage.get_opt(path)? else { return Ok(IndexDefinitions::default()) };
    IndexDefinitions::parse(&json).context(|| format!("{} is damaged", storage.uri(path)))
}
