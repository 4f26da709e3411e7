//! The table's schema, and how stored columns of any age and writer become its columns.

mod avro;
mod calendar;
mod conform;
mod convert;
mod defaults;
mod history;
mod java_text;
mod load;
mod views;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use hoodoo_format::records::SCHEMA_KEY;
use serde_json::{Value, json};

pub(crate) use self::calendar::{Calendar, FIRST_GREGORIAN_DAY, INT96_ZONE};
pub(crate) use self::conform::{Conformer, names, trimmed};
pub(crate) use self::convert::{convert, strict_cast};
pub(crate) use self::defaults::{default_json, default_values, unscaled};
use self::history::History;
use self::history::Lineage;
use crate::error::{Context, Result};

/// The first five columns of every base file and log record.
pub const META_COLUMNS: [&str; 5] = [
    "_hoodie_commit_time",
    "_hoodie_commit_seqno",
    "_hoodie_record_key",
    "_hoodie_partition_path",
    "_hoodie_file_name",
];
/// Where `_hoodie_commit_time` stands among them.
pub(crate) const COMMIT_TIME: usize = 0;
/// Where `_hoodie_record_key` stands among them.
pub const RECORD_KEY: usize = 2;
/// Where `_hoodie_partition_path` stands among them.
pub(crate) const PARTITION_PATH: usize = 3;
/// Where `_hoodie_file_name` stands among them.
pub const FILE_NAME: usize = 4;
/// Where [`OPERATION_COLUMN`] stands, in a table that has it.
pub(crate) const OPERATION: usize = META_COLUMNS.len();
/// The sixth meta column, which Flink's changelog mode adds.
pub(crate) const OPERATION_COLUMN: &str = "_hoodie_operation";

/// Field metadata: the byte length of a decimal that Avro declares on `fixed`.
pub(crate) const FIXED_SIZE_KEY: &str = "hoodoo.fixed_size";
/// Field metadata: `enum` or `uuid` on a string; `bytes` on a decimal that Avro declares on `bytes`.
pub(crate) const LOGICAL_KEY: &str = "hoodoo.logical";
/// Field metadata: the symbols of an enum, separated by commas.
pub(crate) const SYMBOLS_KEY: &str = "hoodoo.symbols";
/// Field metadata: the Avro default as JSON, unless it is null.
const DEFAULT_KEY: &str = "hoodoo.default";
/// Field metadata: the Avro aliases, separated by commas.
const ALIASES_KEY: &str = "hoodoo.aliases";

/// How many records, lists and maps may enclose a value.
pub const MAX_DEPTH: usize = 24;

/// A table's columns. Clones are cheap.
#[derive(Clone, Debug)]
pub struct TableSchema(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    avro_json: String,
    file_avro_json: String,
    file_schema: SchemaRef,
    meta_columns: usize,
    path_columns: Vec<FieldRef>,
    history: Option<History>,
}

/// What the Avro schema alone does not say.
#[derive(Default)]
struct Extras<'a> {
    has_operation: bool,
    /// Partition columns that only the paths hold.
    path_columns: Vec<&'a str>,
    history: Option<History>,
}

impl TableSchema {
    /// Reads an Avro record schema, with or without meta columns.
    pub fn from_avro(json: &str) -> Result<Self> {
        Self::assemble(json, Extras::default())
    }

    /// The same table with the columns of another Avro schema, and without a history of its schema.
    pub(crate) fn evolved(&self, json: &str) -> Result<Self> {
        let path_columns = self.path_columns().iter().map(|field| field.name().as_str()).collect();
        let has_operation = self.is_changelog();
        Self::assemble(json, Extras { has_operation, path_columns, history: None })
    }

    /// The same columns, for a new table in changelog mode.
    pub(crate) fn as_changelog(&self) -> Result<Self> {
        let path_columns = self.path_columns().iter().map(|field| field.name().as_str()).collect();
        Self::assemble(self.avro_json(), Extras { has_operation: true, path_columns, history: None })
    }

    /// Whether rows have [`OPERATION_COLUMN`].
    pub(crate) fn is_changelog(&self) -> bool {
        self.meta_columns() > META_COLUMNS.len()
    }

    fn assemble(json: &str, extras: Extras<'_>) -> Result<Self> {
        let doing = || "cannot use the table's schema";
        let record = avro::parse(json).context(doing)?;
        let declared = avro::fields(&record).context(doing)?;
        let named = |name: &str| declared.iter().find(|field| field.name() == name);

        let has_operation = extras.has_operation || named(OPERATION_COLUMN).is_some();
        let meta: Vec<_> =
            META_COLUMNS.into_iter().chain(has_operation.then_some(OPERATION_COLUMN)).collect();
        let is_stored = |name: &str| !meta.contains(&name) && !extras.path_columns.contains(&name);
        let stored = declared.iter().filter(|field| is_stored(field.name())).cloned();
        let file_fields: Vec<_> = meta.iter().map(|name| text_field(name)).chain(stored).collect();
        let path_columns = extras.path_columns.iter().map(|name| {
            Arc::new(named(name).map_or_else(|| text_field(name), |field| field.clone().with_nullable(true)))
        });

        let avro_json = match META_COLUMNS.iter().any(|name| named(name).is_some()) {
            true => with_fields(&record, &[], |name| !META_COLUMNS.contains(&name)),
            false => json.to_owned(),
        };
        Ok(Self(Arc::new(Parts {
            avro_json,
            file_avro_json: with_fields(&record, &meta, is_stored),
            file_schema: Arc::new(Schema::new(file_fields)),
            meta_columns: meta.len(),
            path_columns: path_columns.collect(),
            history: extras.history,
        })))
    }

    /// The Avro schema as a commit holds it: without the five meta columns.
    pub fn avro_json(&self) -> &str {
        &self.0.avro_json
    }

    /// The Avro schema of [`Self::file_schema`].
    pub fn file_avro_json(&self) -> &str {
        &self.0.file_avro_json
    }

    /// What a base file holds: the meta columns, then the user's.
    pub fn file_schema(&self) -> SchemaRef {
        Arc::clone(&self.0.file_schema)
    }

    /// How many columns of [`Self::file_schema`] are meta columns: five, or six in changelog mode.
    pub fn meta_columns(&self) -> usize {
        self.0.meta_columns
    }

    /// The partition columns that files lack, because only the partition path holds them.
    pub fn path_columns(&self) -> &[FieldRef] {
        &self.0.path_columns
    }

    /// The columns of [`Self::file_schema`], then [`Self::path_columns`].
    pub(crate) fn all_columns(&self) -> Fields {
        self.0.file_schema.fields().iter().chain(self.path_columns()).cloned().collect()
    }

    /// For a schema-on-read table, what a commit holds under `latest_schema`.
    pub(crate) fn latest_schema_json(&self) -> Option<&str> {
        self.0.history.as_ref().map(History::newest_json)
    }

    /// What a commit's extra metadata says of the schema.
    pub(crate) fn commit_entries(&self) -> BTreeMap<String, String> {
        let entries = [(SCHEMA_KEY, Some(self.avro_json())), ("latest_schema", self.latest_schema_json())];
        entries.into_iter().filter_map(|(key, json)| Some((key.to_owned(), json?.to_owned()))).collect()
    }

    /// Whether files named after `instant` may be written with this schema.
    ///
    /// Schema-on-read resolves a file's column names by the instant in its name, so a plan from before
    /// the newest schema version cannot be carried out with it.
    pub fn is_current_at(&self, instant: &str) -> bool {
        self.lineage(instant).is_by_name()
    }

    fn lineage(&self, instant: &str) -> Lineage<'_> {
        self.0.history.as_ref().map_or(Lineage::BY_NAME, |history| history.lineage(instant))
    }
}

/// The position and field at each level of a dotted name. A name in another case will do.
pub(crate) fn field_path<'a>(fields: &'a Fields, dotted: &str) -> Option<Vec<(usize, &'a FieldRef)>> {
    let (name, rest) = dotted.split_once('.').map_or((dotted, None), |(name, rest)| (name, Some(rest)));
    let loosely = || fields.iter().enumerate().find(|(_, field)| field.name().eq_ignore_ascii_case(name));
    let level = fields.find(name).or_else(loosely)?;
    match (rest, level.1.data_type()) {
        (None, _) => Some(vec![level]),
        (Some(rest), DataType::Struct(inner)) => Some([vec![level], field_path(inner, rest)?].concat()),
        _ => None,
    }
}

/// `field` without metadata at any depth, and with the types that `retype` gives its leaves, in order.
pub(crate) fn rebuilt(field: &Field, retype: &mut impl FnMut(&DataType) -> DataType) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| rebuilt(field, retype)).collect())
        }
        DataType::List(element) => DataType::List(rebuilt(element, retype)),
        DataType::Map(entry, sorted) => DataType::Map(rebuilt(entry, retype), *sorted),
        leaf => retype(leaf),
    };
    Arc::new(Field::new(field.name(), data_type, field.is_nullable()))
}

fn text_field(name: &str) -> Field {
    Field::new(name, DataType::Utf8, true)
}

/// `record` with the columns `meta` first, then those of its own that `keep` accepts.
fn with_fields(record: &Value, meta: &[&str], keep: impl Fn(&str) -> bool) -> String {
    let meta =
        meta.iter().map(|name| json!({"name": name, "type": ["null", "string"], "doc": "", "default": null}));
    let own = record["fields"].as_array().into_iter().flatten();
    let own = own.filter(|field| field["name"].as_str().is_some_and(&keep)).cloned();
    let mut record = record.clone();
    record["fields"] = meta.chain(own).collect();
    record.to_string()
}
