//! Making a metadata table, and adding a record index to one.

use std::path::Path;

use hoodoo_format::config::{PROPERTIES_PATH, TableConfig, checksum};
use hoodoo_format::instant::{Layout, State};
use hoodoo_format::log::{self, BlockKind, Header, HeaderKey};
use hoodoo_format::metadata::{COLUMN_STATS, FILES, IndexDefinition, PARTITION_STATS, RECORD_INDEX};
use hoodoo_format::names::{BaseFileName, LogFileName, PARTITION_METAFILE};
use hoodoo_format::properties::Properties;
use rayon::prelude::*;

use super::commit::WRITE_TOKEN;
use super::draft::Draft;
use super::indexes::{DEFINITIONS_KEY, check_kinds, definitions, definitions_path};
use super::row_indexes::{Differ, RowIndex};
use super::{FOLDER, MetadataTable, NextTime, Room, columns, has, record_index};
use crate::error::{Error, Result};
use crate::schema::TableSchema;
use crate::storage::join;
use crate::table::Table;
use crate::timeline::{Entry, Timeline};
use crate::view::View;

/// What Java appends, in layout 1, to the time of an instant that starts an index.
const TIME_SUFFIX: &str = "010";

/// Each index with the start of its file ids, and Java's default number of file groups, which is for good.
const GROUPS: [(&str, &str, usize); 4] = [
    (FILES, "files-", 1),
    (COLUMN_STATS, "col-stats-", 2),
    (PARTITION_STATS, "partition-stats-", 1),
    (RECORD_INDEX, record_index::GLOBAL_PREFIX, 10),
];

/// The indexes to make beside the usual ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wanted {
    /// A global record index.
    pub record_index: bool,
    /// Whether a table without commits gets statistics. By default it does from version 8 on, as with Spark.
    pub column_stats: Option<bool>,
}

/// Builds what is missing of a metadata table, and lists it in the table's properties.
///
/// Call it under the table's lock, with no instant of the caller's pending, and open the table again afterwards.
pub fn create(
    table: &Table,
    timeline: &Timeline,
    schema: &TableSchema,
    wanted: Wanted,
    memory_bytes: u64,
    spill_dir: &Path,
    next_time: NextTime,
) -> Result<()> {
    let config = table.config();
    let is_empty = timeline.completed_writes().next().is_none();
    let is_v2 = config.layout() == Layout::V2;
    let with_stats = is_empty && !has(table, FILES) && wanted.column_stats.unwrap_or(is_v2);
    let is_wanted = |index| match index {
        COLUMN_STATS => with_stats,
        PARTITION_STATS => with_stats && is_v2 && !config.partition_fields().is_empty(),
        RECORD_INDEX => wanted.record_index,
        _ => true,
    };
    let missing: Vec<_> = GROUPS
        .into_iter()
        .filter(|(index, ..)| is_wanted(index) && !(has(table, FILES) && has(table, index)))
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    let builds = |index| missing.iter().any(|(missing, ..)| *missing == index);
    check_possible(table, timeline, builds(RECORD_INDEX), is_empty)?;

    if builds(FILES) {
        table.storage().delete_dir(FOLDER)?;
        table.storage().put(&join(FOLDER, PROPERTIES_PATH), properties(config).to_bytes())?;
    }
    let mut metadata = MetadataTable::open_folder(table)?;
    metadata.recover(timeline, next_time)?;
    let mut time = match builds(FILES) && is_empty {
        true => "0".repeat(if config.layout() == Layout::V1 { 14 } else { 17 }),
        false => next_time(metadata.timeline().latest_time().unwrap_or_default())?,
    };
    if config.layout() == Layout::V1 {
        time += TIME_SUFFIX;
    }
    missing
        .par_iter()
        .try_for_each(|&(index, prefix, count)| metadata.start_groups(index, prefix, count, &time))?;

    let room = Room { memory_bytes, spill_dir };
    let mut draft = Draft::new(&metadata, &time, room);
    let view = View::new(table.storage(), timeline)?;
    let partitions = if is_empty { Vec::new() } else { view.partitions()? };
    if builds(FILES) {
        let files = partitions.iter().flat_map(|partition| {
            partition.files.iter().map(move |file| (&*partition.path, &*file.name, Some(file.size)))
        });
        draft.list(&metadata, files.filter(|(_, name, _)| is_committed_file(name, timeline)))?;
    }
    let differ = Differ::new(&metadata, table, timeline, schema, room);
    for partition in partitions.iter().filter(|_| builds(RECORD_INDEX)) {
        for slice in view.slices_in(partition)? {
            differ.add(&mut draft, &RowIndex::Record, None, Some(&slice), &slice.base_instant)?;
        }
    }
    metadata.commit(draft, next_time)?;
    if !is_empty {
        // Log blocks stop counting when their instant is archived, which Java does early to one like this.
        metadata.reload()?;
        metadata.compact(timeline, next_time)?;
    }
    announce(table, schema, &missing.iter().map(|(index, ..)| *index).collect::<Vec<_>>())
}

fn check_possible(table: &Table, timeline: &Timeline, record_index: bool, is_empty: bool) -> Result<()> {
    check_kinds(table)?;
    if record_index && !table.config().populates_meta_fields() {
        return Err(Error::unsupported("a record index needs a table with meta fields"));
    }
    // A plan that only waits has written nothing, but in layout 1 even that bars the metadata table's compaction.
    let is_in_the_way = |entry: &&Entry| timeline.layout() == Layout::V1 || entry.state != State::Requested;
    match timeline.pending().filter(|_| !is_empty).find(is_in_the_way) {
        Some(entry) => Err(Error::conflict(format!("an index cannot be built beside the {}", entry.instant))),
        None => Ok(()),
    }
}

fn is_committed_file(name: &str, timeline: &Timeline) -> bool {
    let instant = BaseFileName::parse(name)
        .map(|base| base.instant)
        .or_else(|| LogFileName::parse(name).map(|log| log.instant));
    instant.is_some_and(|instant| timeline.is_committed(instant))
}

impl MetadataTable {
    /// A file group exists by having a file, so each gets a log with an empty delete block.
    fn start_groups(&self, index: &str, prefix: &str, count: usize, instant: &str) -> Result<()> {
        self.storage.delete_dir(index)?;
        self.storage
            .put(&join(index, PARTITION_METAFILE), format!("commitTime={instant}\npartitionDepth=1\n"))?;
        let mut marker = Vec::new();
        log::write_block(
            &mut marker,
            BlockKind::Delete,
            &Header::default().with(HeaderKey::Instant, instant),
            &log::encode_deletes(&[]),
        );
        (0..count).try_for_each(|group| {
            let name = LogFileName {
                file_id: &format!("{prefix}{group:04}-0"),
                instant,
                version: 1,
                token: WRITE_TOKEN,
                cdc: false,
            }
            .to_string();
            let mut file = self.storage.upload(&join(index, &name))?;
            file.write(&marker)?;
            file.finish().map(drop)
        })
    }
}

fn properties(table: &TableConfig) -> Properties {
    let name = format!("{}_metadata", table.name);
    let (version, checksum) = (table.version.to_string(), checksum("", &name).to_string());
    let common = [
        ("table.name", name.as_str()),
        ("table.checksum", &checksum),
        ("table.version", &version),
        ("table.type", "MERGE_ON_READ"),
        ("table.base.file.format", "HFILE"),
        ("table.recordkey.fields", "key"),
        ("populate.meta.fields", "false"),
        ("compaction.payload.class", "org.apache.hudi.metadata.HoodieMetadataPayload"),
        ("datasource.write.drop.partition.columns", "false"),
    ];
    let by_layout: &[_] = match table.layout() {
        Layout::V1 => &[
            ("table.keygenerator.class", "org.apache.hudi.metadata.HoodieTableMetadataKeyGenerator"),
            ("compaction.record.merger.strategy", "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5"),
            ("timeline.layout.version", "1"),
            ("archivelog.folder", "archived"),
        ],
        Layout::V2 => &[
            ("table.initial.version", &version),
            ("table.keygenerator.type", "HOODIE_TABLE_METADATA"),
            ("record.merge.mode", "CUSTOM"),
            ("record.merge.strategy.id", "00000000-0000-0000-0000-000000000000"),
            ("timeline.layout.version", "2"),
            ("timeline.path", "timeline"),
            ("timeline.history.path", "history"),
            ("archivelog.folder", "history"),
        ],
    };
    let mut properties = Properties::default();
    common.iter().chain(by_layout).for_each(|(key, value)| properties.set(format!("hoodie.{key}"), *value));
    properties
}

/// The last step: until the properties list an index, nobody reads it.
fn announce(table: &Table, schema: &TableSchema, built: &[&str]) -> Result<()> {
    let config = table.config();
    let mut properties = config.properties.clone();
    let mut definitions = definitions(table)?;
    if built.contains(&COLUMN_STATS) && config.layout() == Layout::V2 {
        let columns = columns::defaults(config, schema, config.version >= 9);
        definitions.set(COLUMN_STATS, IndexDefinition::column_stats(config.version).with_columns(columns));
    }
    if built.contains(&RECORD_INDEX) && config.version >= 9 {
        definitions.set(RECORD_INDEX, IndexDefinition::record_index());
    }
    if definitions != Default::default() {
        table.storage().put(definitions_path(table), definitions.to_bytes())?;
        properties.set(DEFINITIONS_KEY, definitions_path(table));
    }
    let mut indexes = if built.contains(&FILES) { Vec::new() } else { config.metadata_partitions() };
    indexes.extend(built);
    indexes.sort_unstable();
    properties.set("hoodie.table.metadata.partitions", indexes.join(","));
    table.storage().put(PROPERTIES_PATH, properties.to_bytes())
}
