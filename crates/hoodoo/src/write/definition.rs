//! A table's type, version and merge rule: chosen for a new table, and checked against an existing one.

use hoodoo_format::cdc;
use hoodoo_format::config::{TableConfig, TableType, checksum};
use hoodoo_format::properties::Properties;

use super::run::Found;
use crate::error::{Error, Result};
use crate::input::column_name;
use crate::options::{Options, keys};
use crate::schema::{TableSchema, field_path};
use crate::table::Table;

const PAYLOAD_KEY: &str = "hoodie.compaction.payload.class";
const MODE_KEY: &str = "hoodie.record.merge.mode";

/// A merge mode, with the payload class and strategy id that mean the same.
struct Mode {
    name: &'static str,
    payload: &'static str,
    strategy: &'static str,
}

const EVENT_TIME: Mode = Mode {
    name: "EVENT_TIME_ORDERING",
    payload: "org.apache.hudi.common.model.DefaultHoodieRecordPayload",
    strategy: "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5",
};
const COMMIT_TIME: Mode = Mode {
    name: "COMMIT_TIME_ORDERING",
    payload: "org.apache.hudi.common.model.OverwriteWithLatestAvroPayload",
    strategy: "ce9acb64-bde0-424c-9b91-f6ebba25356d",
};
const BY_PAYLOAD: Mode =
    Mode { name: "CUSTOM", payload: "", strategy: "00000000-0000-0000-0000-000000000000" };

pub(super) fn table_type(options: &Options) -> TableType {
    match options.get(&keys::TABLE_TYPE).as_str() {
        "MERGE_ON_READ" | "mor" => TableType::MergeOnRead,
        _ => TableType::CopyOnWrite,
    }
}

/// The items of a comma list of fields, under the names that input columns get in a table.
pub(super) fn field_names(list: &str) -> Vec<String> {
    let items = list.split(',').map(str::trim).filter(|item| !item.is_empty() && *item != "no_precombine");
    let name = |item: &str| {
        let (path, kind) = item.split_at(item.find(':').unwrap_or(item.len()));
        path.split('.').map(column_name).collect::<Vec<_>>().join(".") + kind
    };
    items.map(name).collect()
}

/// The properties of a new table, but for its keys, index and metadata table.
pub(super) fn for_new_table(name: &str, schema: &TableSchema, options: &Options) -> Result<Properties> {
    let version = options.get(&keys::TABLE_VERSION);
    let ordering = ordering_fields(schema, options)?;
    if ordering.len() > 1 && version != "9" {
        return Err(Error::usage("only table version 9 can have several ordering fields"));
    }
    let (mode, payload) = rule_asked_for(options, !ordering.is_empty())?;
    let is_mor = table_type(options) == TableType::MergeOnRead;
    let mut entries = vec![
        ("hoodie.table.name", name),
        ("hoodie.table.type", if is_mor { "MERGE_ON_READ" } else { "COPY_ON_WRITE" }),
        ("hoodie.table.version", &version),
        ("hoodie.table.timeline.timezone", "UTC"),
        ("hoodie.table.base.file.format", "PARQUET"),
        ("hoodie.table.create.schema", schema.avro_json()),
        ("hoodie.populate.meta.fields", "true"),
        ("hoodie.datasource.write.drop.partition.columns", "false"),
    ];
    entries.extend(match version.as_str() {
        // Version 6 stores one strategy id whatever the payload.
        "6" => vec![
            ("hoodie.timeline.layout.version", "1"),
            ("hoodie.archivelog.folder", "archived"),
            ("hoodie.compaction.record.merger.strategy", EVENT_TIME.strategy),
        ],
        _ => vec![
            ("hoodie.timeline.layout.version", "2"),
            ("hoodie.archivelog.folder", "history"),
            ("hoodie.timeline.path", "timeline"),
            ("hoodie.timeline.history.path", "history"),
            ("hoodie.table.initial.version", &version),
            (MODE_KEY, mode.name),
            ("hoodie.record.merge.strategy.id", mode.strategy),
        ],
    });
    entries.extend((version == "9").then_some(("hoodie.table.format", "native")));
    entries
        .extend((version != "9" || mode.name == BY_PAYLOAD.name).then_some((PAYLOAD_KEY, payload.as_str())));

    let logging = options.get(&keys::CDC_MODE);
    if options.get(&keys::CDC_ENABLED) {
        entries.extend([(cdc::ENABLED_KEY, "true"), (cdc::MODE_KEY, logging.as_str())]);
    }

    let mut properties = Properties::from_iter(entries);
    properties.set("hoodie.table.checksum", checksum("", name).to_string());
    if !ordering.is_empty() {
        let key =
            if version == "9" { "hoodie.table.ordering.fields" } else { "hoodie.table.precombine.field" };
        properties.set(key, ordering.join(","));
    }
    Ok(properties)
}

fn ordering_fields(schema: &TableSchema, options: &Options) -> Result<Vec<String>> {
    let columns = schema.file_schema();
    let spelled = |name: &String| {
        let levels = field_path(columns.fields(), name).unwrap_or_default();
        match levels.last() {
            None => Err(Error::usage(format!("the ordering field {name} is not a column"))),
            Some((_, field)) if field.data_type().is_nested() => {
                Err(Error::usage(format!("the ordering field {name} is a struct, a list or a map")))
            }
            Some(_) => {
                Ok(levels.iter().map(|(_, field)| field.name().as_str()).collect::<Vec<_>>().join("."))
            }
        }
    };
    field_names(&options.get(&keys::ORDERING_FIELDS)).iter().map(spelled).collect()
}

/// The mode and the payload class that the options ask for, or else that an ordering field implies.
fn rule_asked_for(options: &Options, has_ordering: bool) -> Result<(Mode, String)> {
    let (named, payload) = (options.given(&keys::MERGE_MODE), options.given(&keys::PAYLOAD_CLASS));
    let mode = match (&payload, named.as_deref()) {
        (Some(class), _) => mode_of(class),
        (None, Some("CUSTOM")) => {
            return Err(Error::usage("the merge mode CUSTOM needs one of Hudi's payload classes"));
        }
        (None, Some(name)) if name == COMMIT_TIME.name => COMMIT_TIME,
        (None, Some(_)) if !has_ordering => {
            return Err(Error::usage("merging by event time needs --ordering-field"));
        }
        (None, _) if has_ordering => EVENT_TIME,
        (None, _) => COMMIT_TIME,
    };
    if let Some(named) = named.filter(|named| *named != mode.name && *named != BY_PAYLOAD.name) {
        return Err(Error::usage(format!("the merge mode {named} contradicts the payload class")));
    }
    let payload = payload.unwrap_or_else(|| mode.payload.to_owned());
    Ok((mode, payload))
}

fn mode_of(payload: &str) -> Mode {
    [EVENT_TIME, COMMIT_TIME].into_iter().find(|mode| mode.payload == payload).unwrap_or(BY_PAYLOAD)
}

/// Refuses options that contradict `table`, and returns it with the merge rule that this write follows.
pub(super) fn with_merge_rule(table: &Table, options: &Options) -> Result<Table> {
    let config = table.config();
    let contradiction = |what: &str, stored: &str| {
        Err(Error::usage(format!("the table's {what} is {stored}, which a write cannot change")))
    };
    if options.given(&keys::TABLE_TYPE).is_some() && table_type(options) != config.table_type {
        return contradiction("type", config.get("hoodie.table.type").unwrap_or("COPY_ON_WRITE"));
    }
    if options.given(&keys::TABLE_VERSION).is_some_and(|version| version != config.version.to_string()) {
        return contradiction("version", &config.version.to_string());
    }
    let captures = config.flag(cdc::ENABLED_KEY, false);
    if options.given(&keys::CDC_ENABLED).is_some_and(|asked| asked && !captures) {
        return contradiction("change data capture", "off");
    }
    let ordering = config.ordering_fields().join(",");
    if options
        .given(&keys::ORDERING_FIELDS)
        .is_some_and(|list| !field_names(&list).join(",").eq_ignore_ascii_case(&ordering))
    {
        return contradiction("ordering field", if ordering.is_empty() { "unset" } else { &ordering });
    }
    let is_asked = options.given(&keys::MERGE_MODE).or(options.given(&keys::PAYLOAD_CLASS)).is_some();
    let asked = || rule_asked_for(options, !ordering.is_empty());
    match stored_payload(config) {
        // Java leaves the rule of a version 6 copy-on-write table to each writer.
        None if config.table_type == TableType::CopyOnWrite => {
            Ok(table.with_property(PAYLOAD_KEY, &asked()?.1))
        }
        Some(stored) if is_asked && !means_the_same(&asked()?.1, stored, config) => contradiction(
            "merge rule",
            config.get(MODE_KEY).filter(|mode| *mode != BY_PAYLOAD.name).unwrap_or(stored),
        ),
        _ => Ok(table.clone()),
    }
}

/// The schema to write. Only its files show that a table is in changelog mode, so its first write decides that.
pub(super) fn in_mode_asked_for(
    schema: &TableSchema,
    found: &Found,
    options: &Options,
) -> Result<TableSchema> {
    if schema.is_changelog() || !options.get(&keys::CHANGELOG_ENABLED) {
        return Ok(schema.clone());
    }
    if found.view.timeline().completed_writes().next().is_some() {
        return Err(Error::usage("the table is not in changelog mode, which a write cannot change"));
    }
    schema.as_changelog()
}

/// The payload class that the properties name or imply.
fn stored_payload(config: &TableConfig) -> Option<&str> {
    let implied = [EVENT_TIME, COMMIT_TIME].into_iter().find(|mode| config.get(MODE_KEY) == Some(mode.name));
    config
        .get(PAYLOAD_KEY)
        .or(config.get("hoodie.table.legacy.payload.class"))
        .or(implied.map(|mode| mode.payload))
}

fn means_the_same(asked: &str, stored: &str, config: &TableConfig) -> bool {
    let mode = |class: &str| {
        if class.ends_with(".EventTimeAvroPayload") { EVENT_TIME.name } else { mode_of(class).name }
    };
    asked == stored
        || (mode(asked) != BY_PAYLOAD.name
            && (mode(asked) == mode(stored) || config.get(MODE_KEY) == Some(mode(asked))))
}

/// Whether the later of two rows wins whatever their ordering values are.
pub(super) fn ignores_ordering(config: &TableConfig) -> bool {
    config.get(MODE_KEY) == Some(COMMIT_TIME.name)
}
