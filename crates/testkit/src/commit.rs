//! One commit to a [`TestTable`].

use std::fs;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use arrow::json::{ReaderBuilder, StructMode};
use arrow_avro::schema::SCHEMA_METADATA_KEY;
use arrow_avro::writer::WriterBuilder;
use arrow_avro::writer::format::AvroBinaryFormat;
use hoodoo::schema::META_COLUMNS;
use hoodoo_format::config::{TableConfig, TableType};
use hoodoo_format::instant::{Action, Instant, Layout};
use hoodoo_format::log::{
    BlockKind, Delete, Header, HeaderKey, encode_avro_records, encode_deletes, write_block,
};
use hoodoo_format::names::{BaseFileName, LogFileName, PARTITION_METAFILE, join};
use hoodoo_format::records::{CommitMetadata, SCHEMA_KEY, WriteStat};
use hoodoo_format::wrapped::Wrapped;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, GzipLevel};
use parquet::file::properties::WriterProperties;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;
use serde_json::Value;

use crate::schema::avro_of;
use crate::table::TestTable;

const TOKEN: &str = "0-1-0";

/// Rows of the user's columns.
pub trait Rows {
    /// The rows as a batch. `columns` are the table's.
    fn into_batch(self, columns: &[Arc<Field>]) -> RecordBatch;
}

/// A batch is stored with the types it has, whatever the table's are.
impl Rows for RecordBatch {
    fn into_batch(self, _: &[Arc<Field>]) -> RecordBatch {
        self
    }
}

/// A JSON array of rows. Either each is an array of all the table's columns, or each is an object, and the
/// keys of the first are the columns stored.
impl Rows for Value {
    fn into_batch(self, columns: &[Arc<Field>]) -> RecordBatch {
        let keys = self[0].as_object();
        let stored = columns.iter().filter(|field| keys.is_none_or(|keys| keys.contains_key(field.name())));
        let schema = Arc::new(Schema::new(stored.cloned().collect::<Fields>()));
        let mode = if keys.is_some() { StructMode::ObjectOnly } else { StructMode::ListOnly };
        let builder = ReaderBuilder::new(Arc::clone(&schema)).with_struct_mode(mode);
        let rows = self.as_array().unwrap();
        let mut decoder = builder.with_batch_size(rows.len().max(1)).build_decoder().unwrap();
        decoder.serialize(rows).unwrap();
        decoder.flush().unwrap().unwrap_or_else(|| RecordBatch::new_empty(schema))
    }
}

/// An inflight commit. Each call writes its file at once; `partition` is a folder, or `""`.
#[must_use = "end it with complete or leave_inflight"]
pub struct Commit<'a> {
    table: &'a mut TestTable,
    config: TableConfig,
    time: String,
    action: Action,
    metadata: CommitMetadata,
    /// Header entries for the next log block.
    extra_header: Vec<(HeaderKey, String)>,
    rows_written: usize,
}

impl<'a> Commit<'a> {
    pub(crate) fn start(table: &'a mut TestTable) -> Self {
        let (config, time) = (table.config(), table.next_time());
        let action =
            if config.table_type == TableType::CopyOnWrite { Action::Commit } else { Action::DeltaCommit };
        let metadata =
            CommitMetadata { operation_type: Some("UPSERT".to_owned()), ..CommitMetadata::default() };
        let schema = table.schema.avro_json().to_owned();
        let commit =
            Self { table, config, time, action, metadata, extra_header: Vec::new(), rows_written: 0 };
        commit.publish(&Instant::requested(&commit.time, action), &[]);
        commit.publish(&Instant::inflight(&commit.time, action), &[]);
        commit.extra(SCHEMA_KEY, &schema)
    }

    /// The commit's instant time.
    pub fn time(&self) -> &str {
        &self.time
    }

    /// Sets a key of the commit's extra metadata.
    pub fn extra(mut self, key: &str, value: &str) -> Self {
        self.metadata.extra_metadata.insert(key.to_owned(), value.to_owned());
        self
    }

    /// Writes a gzipped base file, which starts a file group or a new slice of one.
    pub fn base(self, partition: &str, file_id: &str, rows: impl Rows) -> Self {
        let gzip = WriterProperties::builder().set_compression(Compression::GZIP(GzipLevel::default()));
        self.base_with(partition, file_id, rows, gzip.build(), None)
    }

    /// The same, with the `properties` and `layout` of [`parquet_bytes`]. The layout omits the meta columns.
    pub fn base_with(
        mut self,
        partition: &str,
        file_id: &str,
        rows: impl Rows,
        properties: WriterProperties,
        layout: Option<&str>,
    ) -> Self {
        let batch = self.with_meta(rows, partition, &self.base_name(file_id));
        let meta = META_COLUMNS.map(|name| format!("optional binary {name} (STRING);")).concat();
        let bytes = parquet_bytes(&batch, properties, layout.map(|layout| meta + layout).as_deref());
        self.base_bytes(partition, file_id, &bytes, batch.num_rows())
    }

    /// Writes any bytes as a base file of `rows` rows.
    pub fn base_bytes(mut self, partition: &str, file_id: &str, bytes: &[u8], rows: usize) -> Self {
        let name = self.base_name(file_id);
        let earlier =
            self.table.groups.insert((partition.to_owned(), file_id.to_owned()), (self.time.clone(), 0));
        let mut stat = WriteStat::new_file_group(partition, file_id, &name, rows as u64, bytes.len() as u64);
        stat.prev_commit = earlier.map_or(stat.prev_commit, |(base_instant, _)| base_instant);
        self.store(stat, bytes);
        self
    }

    /// Adds an entry to the header of the next log block.
    pub fn header(mut self, key: HeaderKey, value: &str) -> Self {
        self.extra_header.push((key, value.to_owned()));
        self
    }

    /// Writes a log file with one Avro data block.
    pub fn log(mut self, partition: &str, file_id: &str, rows: impl Rows) -> Self {
        let batch = self.with_meta(rows, partition, file_id);
        let json = avro_of(batch.schema_ref());
        let schema = Schema::new(batch.schema_ref().fields().clone())
            .with_metadata([(SCHEMA_METADATA_KEY, json.as_str())]);
        let mut encoder = WriterBuilder::new(schema).build_encoder::<AvroBinaryFormat>().unwrap();
        encoder.encode(&batch).unwrap();
        let content = encode_avro_records(&encoder.flush().iter().collect::<Vec<_>>());
        let header = Header::data(&self.time, &json);
        self.block(partition, file_id, BlockKind::AvroData, header, &content)
    }

    /// Writes a log file with one Parquet data block.
    pub fn parquet_log(mut self, partition: &str, file_id: &str, rows: impl Rows) -> Self {
        let batch = self.with_meta(rows, partition, file_id);
        let header = Header::data(&self.time, &avro_of(batch.schema_ref()));
        let content = parquet_bytes(&batch, WriterProperties::default(), None);
        self.block(partition, file_id, BlockKind::ParquetData, header, &content)
    }

    /// Writes a log file with one delete block of keys and their ordering values.
    pub fn deletes(self, partition: &str, file_id: &str, keys: &[(&str, Wrapped)]) -> Self {
        let deletes = keys.iter().map(|(key, value)| Delete {
            key,
            partition: Some(partition),
            ordering: value.clone(),
        });
        let header = Header::data(&self.time, self.table.schema.file_avro_json());
        let content = encode_deletes(&deletes.collect::<Vec<_>>());
        let mut commit = self.block(partition, file_id, BlockKind::Delete, header, &content);
        let stats = commit.metadata.partition_to_write_stats.get_mut(partition).unwrap();
        stats.last_mut().unwrap().num_deletes = keys.len() as i64;
        commit
    }

    /// Writes a log file with one block of any kind.
    pub fn block(
        mut self,
        partition: &str,
        file_id: &str,
        kind: BlockKind,
        header: Header,
        content: &[u8],
    ) -> Self {
        let header = self.extra_header.drain(..).fold(header, |header, (key, value)| header.with(key, value));
        let mut bytes = Vec::new();
        write_block(&mut bytes, kind, &header, content);

        let group = self.table.groups.entry((partition.to_owned(), file_id.to_owned()));
        let (base_instant, version) = group.or_insert_with(|| (self.time.clone(), 0));
        *version += 1;
        let instant = if self.config.layout() == Layout::V1 { &*base_instant } else { &self.time };
        let name = LogFileName { file_id, instant, version: *version, token: TOKEN, cdc: false }.to_string();
        let stat = WriteStat {
            prev_commit: base_instant.clone(),
            log_version: Some(version.cast_signed()),
            log_offset: Some(0),
            log_files: Some(vec![name.clone()]),
            ..WriteStat::new_file_group(partition, file_id, &name, 0, bytes.len() as u64)
        };
        self.store(stat, &bytes);
        self
    }

    /// Completes the commit, and returns its instant time.
    pub fn complete(self) -> String {
        let completion = (self.config.layout() == Layout::V2).then(|| self.table.next_time());
        let content = self.metadata.encode(self.config.layout()).unwrap();
        self.publish(&Instant::completed(&self.time, self.action, completion), &content);
        self.time
    }

    /// Leaves the commit inflight, and returns its instant time and the record for [`TestTable::finish`].
    pub fn pause(self) -> (String, CommitMetadata) {
        (self.time, self.metadata)
    }

    /// Leaves the commit as a dead writer would, and returns its instant time.
    pub fn leave_inflight(self) -> String {
        self.time
    }

    fn base_name(&self, file_id: &str) -> String {
        BaseFileName { file_id, token: TOKEN, instant: &self.time, extension: "parquet" }.to_string()
    }

    fn publish(&self, instant: &Instant, content: &[u8]) {
        self.table.write(&join(&self.config.timeline_dir(), &instant.file_name()), content);
    }

    fn store(&mut self, stat: WriteStat, bytes: &[u8]) {
        self.table.write(&stat.path, bytes);
        let metafile = self.table.file(&join(&stat.partition_path, PARTITION_METAFILE));
        if !metafile.exists() {
            let depth = stat.partition_path.split_terminator('/').count();
            fs::write(metafile, format!("commitTime={}\npartitionDepth={depth}\n", self.time)).unwrap();
        }
        self.metadata.partition_to_write_stats.entry(stat.partition_path.clone()).or_default().push(stat);
    }

    fn with_meta(&mut self, rows: impl Rows, partition: &str, file_name: &str) -> RecordBatch {
        let schema = self.table.schema.file_schema();
        let batch = rows.into_batch(&schema.fields()[META_COLUMNS.len()..]);
        let numbers = self.rows_written..self.rows_written + batch.num_rows();
        self.rows_written = numbers.end;
        let same = |text: &str| Arc::new(StringArray::new_repeated(text, batch.num_rows())) as ArrayRef;
        let mut meta = vec![new_null_array(&DataType::Utf8, batch.num_rows()); 4];
        if self.config.populates_meta_fields() {
            let seqnos = StringArray::from_iter_values(numbers.map(|row| format!("{}_0_{row}", self.time)));
            meta = vec![same(&self.time), Arc::new(seqnos), self.keys(&batch), same(partition)];
        }
        let fields = schema.fields()[..META_COLUMNS.len()].iter().chain(batch.schema_ref().fields());
        let columns = meta.into_iter().chain([same(file_name)]).chain(batch.columns().iter().cloned());
        RecordBatch::try_new(Arc::new(Schema::new(fields.cloned().collect::<Fields>())), columns.collect())
            .unwrap()
    }

    fn keys(&self, batch: &RecordBatch) -> ArrayRef {
        let texts =
            |name| cast(batch.column_by_name(name).expect("rows need their key"), &DataType::Utf8).unwrap();
        let parts: Vec<_> = self.config.key_fields().into_iter().map(|name| (name, texts(name))).collect();
        if let [(_, only)] = &parts[..] {
            return Arc::clone(only);
        }
        let key = |row| {
            let parts =
                parts.iter().map(|(name, texts)| format!("{name}:{}", texts.as_string::<i32>().value(row)));
            parts.collect::<Vec<_>>().join(",")
        };
        Arc::new(StringArray::from_iter_values((0..parts[0].1.len()).map(key)))
    }
}

/// `batch` as a Parquet file without an `ARROW:schema` key.
///
/// `layout` gives the fields in Parquet's own schema language, such as `optional int32 price (DECIMAL(9,2));`.
/// Their levels must be those of the Arrow fields, so a two-level list needs elements that are not nullable.
pub fn parquet_bytes(batch: &RecordBatch, properties: WriterProperties, layout: Option<&str>) -> Vec<u8> {
    let mut options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    if let Some(fields) = layout {
        let message = parse_message_type(&format!("message test_record {{ {fields} }}")).unwrap();
        options = options.with_parquet_schema(SchemaDescriptor::new(Arc::new(message)));
    }
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), batch.schema(), options).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}
