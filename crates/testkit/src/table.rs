//! A Hudi table in a temporary folder, written file by file as Java would leave it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use hoodoo::schema::{FILE_NAME, TableSchema};
use hoodoo::slice::SliceReader;
use hoodoo::view::{FileSlice, View};
use hoodoo::{Result, Table};
use hoodoo_format::config::{PROPERTIES_PATH, TableConfig, checksum};
use hoodoo_format::instant::time_after;
use hoodoo_format::properties::Properties;
use tempfile::TempDir;

use crate::commit::Commit;

const BEFORE_FIRST_INSTANT: &str = "20240101000000000";

/// A table to test on. Its first column is the record key, and it has no metadata table.
///
/// ```
/// use hoodoo_testkit::{TestTable, columns, json};
///
/// let mut table = TestTable::mor(9, &columns("id long, name string"));
/// table.commit().base("", "f1", json!([[1, "a"], [2, "b"]])).complete();
/// table.commit().log("", "f1", json!([[2, "c"]])).complete();
/// assert_eq!(table.rows(), ["1|a", "2|c"]);
/// ```
pub struct TestTable {
    folder: TempDir,
    properties: Properties,
    pub(crate) schema: TableSchema,
    pub(crate) last_time: String,
    /// The base instant and the last log version of each file group, which name a version 6 log.
    pub(crate) groups: HashMap<(String, String), (String, u32)>,
}

impl TestTable {
    /// An empty copy-on-write table of `version` 6, 8 or 9, with an Avro schema from [`crate::columns`] or
    /// [`crate::avro_of`].
    pub fn cow(version: u32, avro_schema: &str) -> Self {
        Self::new(version, "COPY_ON_WRITE", avro_schema)
    }

    /// The same, merge-on-read. The later version of a record wins until [`Self::ordered_by`] is called.
    pub fn mor(version: u32, avro_schema: &str) -> Self {
        Self::new(version, "MERGE_ON_READ", avro_schema)
    }

    fn new(version: u32, table_type: &str, avro_schema: &str) -> Self {
        let schema = TableSchema::from_avro(avro_schema).unwrap();
        let key = schema.file_schema().field(schema.meta_columns()).name().clone();
        let mut properties = Properties::default();
        properties.set("hoodie.table.name", "test");
        properties.set("hoodie.table.checksum", checksum("", "test").to_string());
        properties.set("hoodie.table.type", table_type);
        properties.set("hoodie.table.version", version.to_string());
        properties.set("hoodie.timeline.layout.version", if version < 8 { "1" } else { "2" });
        properties.set("hoodie.table.timeline.timezone", "UTC");
        properties.set("hoodie.table.create.schema", avro_schema);
        let (folder, last_time) = (TempDir::new().unwrap(), BEFORE_FIRST_INSTANT.to_owned());
        let table = Self { folder, properties, schema, last_time, groups: HashMap::new() };
        let table = table.with("hoodie.table.recordkey.fields", &key);
        fs::create_dir_all(table.file(&table.config().timeline_dir())).unwrap();
        table
    }

    /// Sets a key of `hoodie.properties`.
    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.properties.set(key, value);
        self.write(PROPERTIES_PATH, &self.properties.to_bytes());
        self
    }

    /// Names the partition fields. Each file's folder is still the caller's choice.
    pub fn partitioned_by(self, fields: &str) -> Self {
        self.with("hoodie.table.partition.fields", fields)
    }

    /// Merges by event time on `fields`, as the table's version spells that.
    pub fn ordered_by(self, fields: &str) -> Self {
        let version = self.config().version;
        let key = if version < 9 { "hoodie.table.precombine.field" } else { "hoodie.table.ordering.fields" };
        match version {
            ..8 => self.with_payload("DefaultHoodieRecordPayload"),
            _ => self.with("hoodie.record.merge.mode", "EVENT_TIME_ORDERING"),
        }
        .with(key, fields)
    }

    /// Merges by one of the payload classes in `org.apache.hudi.common.model`.
    pub fn with_payload(self, class: &str) -> Self {
        let table =
            self.with("hoodie.compaction.payload.class", &format!("org.apache.hudi.common.model.{class}"));
        if table.config().version < 8 { table } else { table.with("hoodie.record.merge.mode", "CUSTOM") }
    }

    /// Gives later commits another schema.
    pub fn evolve(&mut self, avro_schema: &str) {
        self.schema = TableSchema::from_avro(avro_schema).unwrap();
    }

    /// Names a file group's later version 6 logs after the compaction that is pending at `time`.
    pub fn open_slice(&mut self, partition: &str, file_id: &str, time: &str) {
        self.groups.insert((partition.to_owned(), file_id.to_owned()), (time.to_owned(), 0));
    }

    /// Starts a commit, or a delta commit in a merge-on-read table, after every instant there is.
    pub fn commit(&mut self) -> Commit<'_> {
        Commit::start(self)
    }

    /// The table's folder.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The table's folder, as [`Table::open`] and the command take it.
    pub fn location(&self) -> &str {
        self.path().to_str().unwrap()
    }

    /// Where a file of the table is.
    pub fn file(&self, relative: &str) -> PathBuf {
        self.path().join(relative)
    }

    /// Writes any file of the table.
    pub fn write(&self, relative: &str, content: &[u8]) {
        let path = self.file(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Opens the table as it is now.
    pub fn open(&self) -> Table {
        Table::open(self.location()).unwrap()
    }

    /// The current slice of every file group, by partition and file id.
    pub fn slices(&self) -> Vec<FileSlice> {
        let table = self.open();
        View::new(table.storage(), &table.timeline().unwrap()).unwrap().all_latest_slices().unwrap()
    }

    /// A reader of the table as it is now.
    pub fn reader(&self) -> Result<SliceReader> {
        let table = self.open();
        let timeline = table.timeline()?;
        Ok(SliceReader::new(&table, &timeline, TableSchema::load(&table, &timeline)?))
    }

    /// The user's columns of every row, as [`row_texts`] spells them, sorted as text.
    pub fn rows(&self) -> Vec<String> {
        sorted(self.try_rows().unwrap())
    }

    /// The same in stored order, slice after slice, or why they cannot be read.
    pub fn try_rows(&self) -> Result<Vec<String>> {
        self.texts(|column, schema| column >= schema.meta_columns())
    }

    /// Like [`Self::rows`], with the meta columns that a rewrite must keep: all but the file name.
    pub fn rows_with_meta(&self) -> Vec<String> {
        sorted(self.texts(|column, _| column != FILE_NAME).unwrap())
    }

    fn texts(&self, wanted: impl Fn(usize, &TableSchema) -> bool) -> Result<Vec<String>> {
        let reader = self.reader()?;
        let all = 0..reader.schema().file_schema().fields().len();
        let columns: Vec<_> = all.filter(|&column| wanted(column, reader.schema())).collect();
        let mut texts = Vec::new();
        for slice in self.slices() {
            for batch in reader.read(&slice, &columns, 256 << 20)? {
                texts.extend(row_texts(&batch?));
            }
        }
        Ok(texts)
    }

    pub(crate) fn config(&self) -> TableConfig {
        TableConfig::parse(&self.properties.to_bytes()).unwrap()
    }

    /// A time after every one on the timeline, whoever put it there.
    pub(crate) fn next_time(&mut self) -> String {
        let timeline = self.open().timeline().unwrap();
        self.last_time = self.last_time.as_str().max(timeline.latest_time().unwrap_or_default()).to_owned();
        self.last_time = time_after(&self.last_time).unwrap();
        self.last_time.clone()
    }
}

fn sorted(mut texts: Vec<String>) -> Vec<String> {
    texts.sort_unstable();
    texts
}

/// Each row as its values joined by `|`, with `null` for null.
pub fn row_texts(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("null");
    let columns = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options).unwrap());
    let columns: Vec<_> = columns.collect();
    let text = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|");
    (0..batch.num_rows()).map(text).collect()
}

/// The `number`th of a series of file ids in Spark's form, which sort as their numbers do.
pub fn file_id(number: usize) -> String {
    format!("f0000000-0000-4000-8000-{number:012x}-0")
}
