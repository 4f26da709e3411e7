//! Which index a write uses. Hudi's writers do not record theirs, so it is read from what they left.

use std::fmt;

use hoodoo_format::config::{TableConfig, TableType};
use hoodoo_format::names::bucket_number;

use super::rings;
use crate::error::{Error, Result};
use crate::keys::written_by_flink;
use crate::metadata::RecordIndex;
use crate::options::{Options, keys};
use crate::table::Table;
use crate::view::{FileSlice, View};

/// Spark takes the settings in a table's properties as its defaults, so these tell it of our buckets too.
const TYPE_PROPERTY: &str = "hoodie.index.type";
const GLOBAL_PROPERTY: &str = "hoodoo.index.global";
const BUCKETS_BY_PARTITION_FOLDER: &str = ".hoodie/.bucket_index/partition_bucket_index_meta/configs";

/// Flink's default.
pub(super) const USUAL_BUCKETS: u32 = 4;
/// Above any real bucket count. One random UUID in 4,000 starts with a number below it.
pub(super) const MOST_BUCKETS: u32 = 1_000_000;

/// The ways of finding a key's file group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// The stored keys are searched.
    State,
    /// A hash of the key picks one of a fixed number of groups.
    Bucket,
    /// A hash of the key picks a group on a ring that clusterings resize.
    ConsistentBucket,
    /// The metadata table is asked.
    Record,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::State => "FLINK_STATE",
            Self::Bucket => "BUCKET",
            Self::ConsistentBucket => "BUCKET (CONSISTENT_HASHING)",
            Self::Record => "RECORD_LEVEL_INDEX",
        })
    }
}

impl Kind {
    fn is_bucket(self) -> bool {
        matches!(self, Self::Bucket | Self::ConsistentBucket)
    }
}

/// The index of a write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    /// How keys are found.
    pub kind: Kind,
    /// Whether a key is unique in the whole table and not just in its partition.
    pub global: bool,
    /// Whether Java's writers rely on the key filters in the table's files.
    pub uses_bloom_filters: bool,
    /// Why this index, as a sentence.
    pub reason: String,
    /// Whether `global` is only a default, which a key that lives in two partitions overrules.
    pub(super) global_is_assumed: bool,
    pub(super) buckets: Option<u32>,
    bucket_fields: Option<String>,
}

/// What the options ask for.
struct Asked {
    kind: Option<Kind>,
    global: Option<bool>,
    is_bloom: bool,
    engine: Option<Kind>,
    buckets: Option<u32>,
}

impl Asked {
    fn of(options: &Options) -> Result<Self> {
        for key in [keys::INDEX_CLASS, keys::BUCKETS_BY_PARTITION] {
            if options.given(&key).is_some() {
                return Err(Error::unsupported(format!("{} is not supported", key.name())));
            }
        }
        let name = options.get(&keys::INDEX_TYPE).to_ascii_uppercase();
        let (kind, implied) = match name.as_str() {
            "" if options.get(&keys::RECORD_INDEX) => (Some(Kind::Record), None),
            "" => (None, None),
            "FLINK_STATE" | "INMEMORY" => (Some(Kind::State), None),
            "SIMPLE" | "BLOOM" => (Some(Kind::State), Some(false)),
            "GLOBAL_SIMPLE" | "GLOBAL_BLOOM" => (Some(Kind::State), Some(true)),
            "BUCKET" => (Some(Kind::Bucket), None),
            "GLOBAL_RECORD_LEVEL_INDEX" | "RECORD_INDEX" => (Some(Kind::Record), Some(true)),
            "RECORD_LEVEL_INDEX" => (Some(Kind::Record), Some(false)),
            "HBASE" => return Err(Error::unsupported("an index in HBase cannot be kept up to date")),
            _ => {
                return Err(Error::usage(format!(
                    "there is no index {name}: choose FLINK_STATE, BUCKET or GLOBAL_RECORD_LEVEL_INDEX"
                )));
            }
        };
        let given = options.given(&keys::GLOBAL_KEYS);
        if let Some(given) = given.filter(|&given| implied == Some(!given)) {
            return Err(Error::usage(format!(
                "{}={given} contradicts the index {name}",
                keys::GLOBAL_KEYS.name()
            )));
        }
        let engine = options.given(&keys::BUCKET_ENGINE).map(|engine| bucket_kind(Some(&engine)));
        let buckets = options.given(&keys::BUCKETS).map(|count| bucket_count(&count.to_string()));
        let is_bloom = name.ends_with("BLOOM");
        Ok(Self { kind, global: implied.or(given), is_bloom, engine, buckets: buckets.transpose()? })
    }

    /// The index for a table that shows none.
    fn kind_or_default(&self) -> (Kind, &'static str) {
        match self.kind {
            Some(Kind::Bucket) => (self.engine.unwrap_or(Kind::Bucket), "the options name it"),
            Some(kind) => (kind, "the options name it"),
            None => (Kind::State, "the table shows no other"),
        }
    }
}

fn bucket_kind(engine: Option<&str>) -> Kind {
    if engine == Some("CONSISTENT_HASHING") { Kind::ConsistentBucket } else { Kind::Bucket }
}

fn bucket_count(text: &str) -> Result<u32> {
    let count = text.parse().ok().filter(|count| (1..=MOST_BUCKETS).contains(count));
    count.ok_or_else(|| Error::usage(format!("{} must be from 1 to {MOST_BUCKETS}", keys::BUCKETS.name())))
}

impl Choice {
    /// The index that `options` ask for in a table that does not exist yet.
    pub fn for_new_table(options: &Options, table_type: TableType) -> Result<Self> {
        let asked = Asked::of(options)?;
        let (kind, why) = asked.kind_or_default();
        let mut choice = Self::new(kind, why, &asked, true, options)?;
        choice.buckets = kind.is_bucket().then_some(asked.buckets.unwrap_or(USUAL_BUCKETS));
        choice.check_buildable(table_type)?;
        if kind.is_bucket() {
            let key_fields = options.get(&keys::KEY_FIELDS);
            super::buckets::hash_fields(
                &key_fields.split(',').map(str::trim).collect::<Vec<_>>(),
                None,
                options,
            )?;
        }
        Ok(choice)
    }

    /// The index that `table` shows. Options that contradict it are refused.
    pub fn of(table: &Table, view: &View, options: &Options) -> Result<Self> {
        let (config, asked) = (table.config(), Asked::of(options)?);
        let (shown, has_plain_groups) = shown_buckets(table, view)?;
        let contradiction = |why: &str| {
            let name = options.given(&keys::INDEX_TYPE).unwrap_or_else(|| Kind::Record.to_string());
            Error::usage(format!("the index options ({name}) contradict the table: {why}"))
        };
        let records = RecordIndex::open(table, view.timeline())?;
        let (kind, why) = match (shown, asked.kind, &records) {
            (Some((kind, why)), None | Some(Kind::Bucket), _) if asked.engine.is_none_or(|it| it == kind) => {
                (kind, why)
            }
            (Some((_, why)), ..) => return Err(contradiction(why)),
            (None, Some(Kind::Bucket), _) if has_plain_groups => {
                return Err(contradiction("its file groups are not buckets"));
            }
            (None, None | Some(Kind::Record), Some(_)) => (Kind::Record, "the metadata table has one"),
            _ => asked.kind_or_default(),
        };

        let is_partitioned = !config.partition_fields().is_empty();
        let indexed_globally = records.as_ref().filter(|_| !kind.is_bucket()).map(|it| !it.is_partitioned());
        if is_partitioned && indexed_globally.is_some_and(|global| asked.global == Some(!global)) {
            return Err(contradiction(match asked.global {
                Some(true) => "its record index has each partition's keys apart",
                _ => "its record index needs keys that are unique in the whole table",
            }));
        }
        let usually_global = config.flag(GLOBAL_PROPERTY, written_by_flink(config) || kind == Kind::Record);
        let mut choice = Self::new(kind, why, &asked, indexed_globally.unwrap_or(usually_global), options)?;
        choice.uses_bloom_filters |= config.metadata_partitions().contains(&"bloom_filters")
            || config.get(TYPE_PROPERTY).is_some_and(|name| name.ends_with("BLOOM"));
        if kind.is_bucket() {
            choice.buckets = recorded_count(config, asked.buckets)?;
        }
        if shown.is_none() && (kind != Kind::Record || records.is_none()) {
            choice.check_buildable(config.table_type)?;
        }
        Ok(choice)
    }

    fn new(kind: Kind, why: &str, asked: &Asked, usually_global: bool, options: &Options) -> Result<Self> {
        let global = !kind.is_bucket() && asked.global.unwrap_or(usually_global);
        if global && !options.get(&keys::MOVES_KEYS) {
            return Err(Error::unsupported(format!(
                "{}=false is not supported: a record whose partition value changes always moves",
                keys::MOVES_KEYS.name()
            )));
        }
        let scope = if global { "the whole table" } else { "its partition" };
        Ok(Self {
            kind,
            global,
            uses_bloom_filters: asked.is_bloom,
            reason: format!("The index is {kind}, because {why}; a key is unique in {scope}."),
            global_is_assumed: asked.global.is_none(),
            buckets: None,
            bucket_fields: options.given(&keys::BUCKET_FIELDS),
        })
    }

    fn check_buildable(&self, table_type: TableType) -> Result<()> {
        match self.kind {
            Kind::ConsistentBucket if table_type == TableType::CopyOnWrite => {
                Err(Error::usage("consistent hashing needs a merge-on-read table"))
            }
            Kind::Record if !self.global => Err(Error::unsupported(
                "a record index for each partition can be used but not built: choose GLOBAL_RECORD_LEVEL_INDEX",
            )),
            _ => Ok(()),
        }
    }

    /// Whether a hash of the key decides the file group.
    pub fn is_bucket(&self) -> bool {
        self.kind.is_bucket()
    }

    /// The entries of `hoodie.properties` by which later writers know this index.
    pub fn properties_for_new_table(&self) -> Vec<(String, String)> {
        let engine = if self.kind == Kind::ConsistentBucket { "CONSISTENT_HASHING" } else { "SIMPLE" };
        let bloom = if self.global { "GLOBAL_BLOOM" } else { "BLOOM" };
        let properties = match self.is_bucket() {
            true => vec![
                (TYPE_PROPERTY, Some("BUCKET".to_owned())),
                (keys::BUCKET_ENGINE.name(), Some(engine.to_owned())),
                (keys::BUCKETS.name(), self.buckets.map(|count| count.to_string())),
                (keys::BUCKET_FIELDS.name(), self.bucket_fields.clone()),
            ],
            false => vec![
                (GLOBAL_PROPERTY, Some(self.global.to_string())),
                (TYPE_PROPERTY, self.uses_bloom_filters.then(|| bloom.to_owned())),
            ],
        };
        properties.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }
}

/// The kind of buckets that the table shows and how it shows them, and whether it has other file groups.
fn shown_buckets(table: &Table, view: &View) -> Result<(Option<(Kind, &'static str)>, bool)> {
    let (config, storage) = (table.config(), table.storage());
    if !storage.list(BUCKETS_BY_PARTITION_FOLDER)?.files.is_empty() {
        return Err(Error::unsupported("the table's partitions have bucket counts of their own"));
    }
    if rings::exist(storage)? {
        return Ok((Some((Kind::ConsistentBucket, "it has consistent hashing metadata")), false));
    }
    if config.get(TYPE_PROPERTY).is_some_and(|name| name.eq_ignore_ascii_case("BUCKET")) {
        let kind = bucket_kind(config.get(keys::BUCKET_ENGINE.name()));
        return Ok((Some((kind, "its properties name its kind of buckets")), false));
    }
    // Listing every partition is spared where Hoodoo made the table without buckets.
    if config.get(GLOBAL_PROPERTY).is_some() {
        return Ok((None, true));
    }
    let slices = view.all_latest_slices()?;
    let shown = are_buckets(slices.iter()).then_some((Kind::Bucket, "its file ids are simple buckets"));
    Ok((shown, !slices.is_empty()))
}

fn recorded_count(config: &TableConfig, given: Option<u32>) -> Result<Option<u32>> {
    match (config.get(keys::BUCKETS.name()).map(bucket_count).transpose()?, given) {
        (Some(recorded), Some(given)) if recorded != given => {
            Err(Error::usage(format!("the table has {recorded} buckets, which cannot be changed to {given}")))
        }
        (recorded, given) => Ok(recorded.or(given)),
    }
}

/// Whether the file ids are those of a simple bucket index.
///
/// A majority decides, so neither a chance UUID in a plain table nor a stray file group in a bucket table does.
pub(crate) fn are_buckets<'a>(slices: impl Iterator<Item = &'a FileSlice>) -> bool {
    let is_bucket =
        |slice: &FileSlice| bucket_number(&slice.file_id).is_some_and(|number| number < MOST_BUCKETS);
    slices.map(|slice| if is_bucket(slice) { 1 } else { -1 }).sum::<i64>() > 0
}
