//! What `hoodie.properties` says about a table.

use crate::instant::{Layout, Zone};
use crate::properties::Properties;
use crate::{Error, Result};

/// The folder that makes a directory a Hudi table.
pub const META_DIR: &str = ".hoodie";
/// The table's properties.
pub const PROPERTIES_PATH: &str = ".hoodie/hoodie.properties";
/// The copy that stands in while Java rewrites the properties.
pub const PROPERTIES_BACKUP_PATH: &str = ".hoodie/hoodie.properties.backup";

/// How updates are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableType {
    /// An update rewrites the base file.
    CopyOnWrite,
    /// An update goes to a log file.
    MergeOnRead,
}

/// A table's properties, with the ones that every reader needs parsed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableConfig {
    /// `hoodie.table.name`.
    pub name: String,
    /// `hoodie.table.version`.
    pub version: u32,
    /// `hoodie.table.type`.
    pub table_type: TableType,
    /// The zone in which instant times are written.
    pub zone: Zone,
    /// Every key of the file.
    pub properties: Properties,
}

impl TableConfig {
    /// Parses and validates the content of `hoodie.properties`.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let properties = Properties::parse(bytes)?;
        let get = |key| properties.get(key).map(str::trim).filter(|value| !value.is_empty());
        let required = |key| get(key).ok_or_else(|| Error::malformed(format!("{key} is missing")));
        let invalid = |key, value| Error::malformed(format!("{key} cannot be {value}"));

        let name = required("hoodie.table.name")?.to_owned();
        let expected = checksum(get("hoodie.database.name").unwrap_or_default(), &name).to_string();
        if get("hoodie.table.checksum").is_some_and(|stored| stored != expected) {
            return Err(Error::malformed("hoodie.table.checksum does not match the table's name"));
        }
        let version = required("hoodie.table.version")?;
        let version = version.parse().map_err(|_| invalid("hoodie.table.version", version))?;
        let table_type = match get("hoodie.table.type") {
            None | Some("COPY_ON_WRITE") => TableType::CopyOnWrite,
            Some("MERGE_ON_READ") => TableType::MergeOnRead,
            Some(other) => return Err(invalid("hoodie.table.type", other)),
        };
        let zone = match get("hoodie.table.timeline.timezone").map(str::to_ascii_uppercase).as_deref() {
            None | Some("LOCAL") => Zone::Local,
            Some("UTC") => Zone::Utc,
            Some(other) => return Err(Error::malformed(format!("unknown timeline time zone {other}"))),
        };
        Ok(Self { name, version, table_type, zone, properties })
    }

    /// The trimmed value of `key`, unless it is absent or empty.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(str::trim).filter(|value| !value.is_empty())
    }

    /// The boolean under `key`, read as Java reads it.
    pub fn flag(&self, key: &str, default: bool) -> bool {
        self.get(key).map_or(default, |value| value.eq_ignore_ascii_case("true"))
    }

    /// The items of the comma list under `key`.
    pub fn list(&self, key: &str) -> Vec<&str> {
        self.get(key).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
    }

    /// How the timeline names and encodes instants.
    pub fn layout(&self) -> Layout {
        if self.version >= 8 { Layout::V2 } else { Layout::V1 }
    }

    /// The folder of the active timeline, relative to the table root.
    pub fn timeline_dir(&self) -> String {
        match self.layout() {
            Layout::V1 => META_DIR.to_owned(),
            Layout::V2 => format!("{META_DIR}/{}", self.get("hoodie.timeline.path").unwrap_or("timeline")),
        }
    }

    /// The folder of the archived timeline, relative to the table root.
    pub fn archive_dir(&self) -> String {
        let folder = match self.layout() {
            Layout::V1 => self.get("hoodie.archivelog.folder").unwrap_or("archived"),
            Layout::V2 => self.get("hoodie.timeline.history.path").unwrap_or("history"),
        };
        format!("{}/{folder}", self.timeline_dir())
    }

    /// The fields of the record key. None means that keys are generated.
    pub fn key_fields(&self) -> Vec<&str> {
        self.list("hoodie.table.recordkey.fields")
    }

    /// The partition fields, without the `:TYPE` that the custom key generator adds.
    pub fn partition_fields(&self) -> Vec<&str> {
        let fields = self.list("hoodie.table.partition.fields").into_iter();
        fields.map(|field| field.split_once(':').map_or(field, |(name, _)| name)).collect()
    }

    /// The fields that order versions of a record.
    pub fn ordering_fields(&self) -> Vec<&str> {
        let fields = self.list("hoodie.table.ordering.fields");
        if fields.is_empty() { self.list("hoodie.table.precombine.field") } else { fields }
    }

    /// Whether rows carry their commit time, key and partition in the meta columns.
    pub fn populates_meta_fields(&self) -> bool {
        self.flag("hoodie.populate.meta.fields", true)
    }

    /// Whether partition values are held by the paths alone.
    pub fn drops_partition_columns(&self) -> bool {
        self.flag("hoodie.datasource.write.drop.partition.columns", false)
    }

    /// Whether partition folders are named `field=value`.
    pub fn hive_style_partitions(&self) -> bool {
        self.flag("hoodie.datasource.write.hive_style_partitioning", false)
    }

    /// Whether partition values are percent-encoded in folder names.
    pub fn url_encodes_partitions(&self) -> bool {
        self.flag("hoodie.datasource.write.partitionpath.urlencode", false)
    }

    /// The finished partitions of the metadata table.
    pub fn metadata_partitions(&self) -> Vec<&str> {
        self.list("hoodie.table.metadata.partitions")
    }

    /// The partitions of the metadata table that are still being built.
    pub fn inflight_metadata_partitions(&self) -> Vec<&str> {
        self.list("hoodie.table.metadata.partitions.inflight")
    }

    /// The Avro schema that the table was created with.
    pub fn create_schema(&self) -> Option<&str> {
        self.get("hoodie.table.create.schema")
    }
}

/// The value of `hoodie.table.checksum`. `database` is empty if there is none.
pub fn checksum(database: &str, table: &str) -> u32 {
    crc32fast::hash(format!("{database}.{table}").as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMED: &str = "hoodie.database.name=default\nhoodie.table.name=v8_nonpartitioned\n";

    #[test]
    fn the_checksum_is_javas() {
        let file = |sum| format!("{NAMED}hoodie.table.version=8\nhoodie.table.checksum={sum}");
        assert_eq!(
            TableConfig::parse(file(1908876706).as_bytes()).unwrap().timeline_dir(),
            ".hoodie/timeline"
        );
        assert!(TableConfig::parse(file(1).as_bytes()).is_err());
    }

    #[test]
    fn a_missing_version_is_not_guessed() {
        let error = TableConfig::parse(NAMED.as_bytes()).unwrap_err();
        assert!(error.to_string().contains("hoodie.table.version"));
    }
}
