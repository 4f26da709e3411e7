//! The archive of layout 2: Parquet files in levels, and numbered manifests that say which are live.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, Int32Array, RecordBatch, StringArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bytes::Bytes;
use hoodoo_format::instant::{Action, Instant, format_time};
use hoodoo_format::records::{HistoryFile, HistoryName, Manifest, history_schema};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::error::{Context, Result};
use crate::storage::Storage;
use crate::storage::region::Region;
use crate::timeline::history::{self, History, MANIFEST_PREFIX, VERSION_FILE};
use crate::timeline::{Entry, Timeline};

const FILES_PER_MERGE: usize = 10;
/// Files stay as they are if merging them would make one longer than this, as in Java.
const MOST_MERGED_BYTES: u64 = 1000 << 20;
/// A reader that has just read an older manifest must still find its files.
const MANIFESTS_KEPT: u64 = 3;
/// Looking up one instant reads two columns of one row group.
const ROW_GROUP_ROWS: usize = 1024;
const ROW_GROUP_BYTES: usize = 16 << 20;
const ROWS_PER_BATCH: usize = 16;

/// Adds `instants` to the archive in `folder`, merges the levels that are full, and drops what is left over.
pub(super) fn append(
    folder: &Storage,
    table: &Storage,
    timeline: &Timeline,
    instants: &[Entry],
) -> Result<()> {
    let (number, manifest) = history::current_manifest(folder)?;
    let mut tree = Tree { folder, number, manifest };
    // A run that died may have archived some, and has perhaps deleted their plans since.
    let (archived, mut new) = (History::new(folder.clone()), Vec::new());
    for entry in instants {
        if archived.completion_time(&entry.time)?.is_none() {
            new.push(entry);
        }
    }
    if let (Some(first), Some(last)) = (new.first(), new.last()) {
        let name = HistoryName { least: &first.time, greatest: &last.time, level: 0 };
        tree.replace(&[], name, new.iter().map(|entry| row(table, timeline, entry)))?;
    }
    while let Some(full) = tree.full_level() {
        tree.merge(&full)?;
    }
    tree.drop_unlisted()
}

struct Tree<'a> {
    folder: &'a Storage,
    number: u64,
    manifest: Manifest,
}

impl Tree<'_> {
    /// The oldest files of the lowest level that has enough of them.
    fn full_level(&self) -> Option<Vec<HistoryFile>> {
        let level = |file: &HistoryFile| HistoryName::parse(&file.file_name).map(|name| name.level);
        let mut files: Vec<_> =
            self.manifest.files.iter().filter(|file| level(file).is_some()).cloned().collect();
        files.sort_by(|a, b| (level(a), a).cmp(&(level(b), b)));
        let fits = |files: &&[HistoryFile]| {
            files.iter().map(|file| file.file_len).fold(0, u64::saturating_add) <= MOST_MERGED_BYTES
        };
        let levels = files.chunk_by(|a, b| level(a) == level(b));
        levels.flat_map(|level| level.windows(FILES_PER_MERGE)).find(fits).map(<[_]>::to_vec)
    }

    fn merge(&mut self, files: &[HistoryFile]) -> Result<()> {
        let names = files.iter().filter_map(|file| HistoryName::parse(&file.file_name));
        let Some(span) = names.reduce(|a, b| HistoryName { greatest: a.greatest.max(b.greatest), ..a })
        else {
            return Ok(());
        };
        let open = |file: &HistoryFile| {
            let region = Region::file(self.folder, file.file_name.clone(), file.file_len);
            let reader = ParquetRecordBatchReaderBuilder::try_new(region);
            let reader = reader.and_then(|reader| reader.with_batch_size(ROWS_PER_BATCH).build());
            reader.context(|| format!("cannot read {}", self.folder.uri(&file.file_name)))
        };
        let batches = files.iter().map(open).collect::<Result<Vec<_>>>()?.into_iter().flatten();
        let name = HistoryName { level: span.level.saturating_add(1), ..span };
        self.replace(files, name, batches.map(|batch| conformed(&batch?)))
    }

    /// Writes the file `name`, and publishes a manifest that has it in place of `old`.
    fn replace(
        &mut self,
        old: &[HistoryFile],
        name: HistoryName,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<()> {
        let file_name = name.to_string();
        let file_len = write(self.folder, &file_name, batches)?;
        self.manifest.files.retain(|file| !old.contains(file));
        self.manifest.files.push(HistoryFile { file_name, file_len });
        self.number += 1;
        let manifest = serde_json::to_vec_pretty(&self.manifest)?;
        self.folder.put(&format!("{MANIFEST_PREFIX}{}", self.number), manifest)?;
        self.folder.put(VERSION_FILE, self.number.to_string())
    }

    fn drop_unlisted(&self) -> Result<()> {
        let (mut listed, mut doomed) = (HashSet::new(), Vec::new());
        let files = self.folder.list("")?.files;
        for file in &files {
            match history::manifest_number(&file.name) {
                Some(number) if number.saturating_add(MANIFESTS_KEPT) <= self.number => {
                    doomed.push(&file.name)
                }
                Some(number) => {
                    let manifest = history::read_manifest(self.folder, number)?;
                    listed.extend(manifest.files.into_iter().map(|file| file.file_name));
                }
                None => {}
            }
        }
        let names = files.iter().map(|file| &file.name);
        doomed.extend(names.filter(|name| HistoryName::parse(name).is_some() && !listed.contains(*name)));
        self.folder.delete_all(doomed)
    }
}

fn schema() -> SchemaRef {
    let texts =
        ["instantTime", "completionTime", "action"].map(|name| Field::new(name, DataType::Utf8, true));
    let records = ["metadata", "plan"].map(|name| Field::new(name, DataType::Binary, true));
    let fields = texts.into_iter().chain(records).chain([Field::new("version", DataType::Int32, false)]);
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

fn row(table: &Storage, timeline: &Timeline, entry: &Entry) -> Result<RecordBatch> {
    let content = |state: &Instant| -> Result<Option<Bytes>> {
        Ok(table.get_opt(&timeline.path(state))?.filter(|content| !content.is_empty()))
    };
    let [requested, inflight] =
        [Instant::requested, Instant::inflight].map(|state| state(&entry.time, entry.requested_as));
    let plan = match entry.requested_as {
        Action::ReplaceCommit => content(&inflight)?.or(content(&requested)?),
        Action::Clean | Action::Clustering | Action::Compaction | Action::LogCompaction => {
            content(&requested)?
        }
        _ => None,
    };
    // An instant from before an upgrade has no completion time in its name.
    let completion = entry.completion.clone().unwrap_or_else(|| format_time(entry.modified.naive_utc()));
    let texts = [&entry.time, &completion, entry.action.name()];
    let texts = texts.map(|text| Arc::new(StringArray::from(vec![text])) as ArrayRef);
    let records = [content(entry)?, plan].map(|bytes| Arc::new(BinaryArray::from_iter([bytes])) as ArrayRef);
    let columns = texts.into_iter().chain(records).chain([Arc::new(Int32Array::from(vec![1])) as ArrayRef]);
    Ok(RecordBatch::try_new(schema(), columns.collect())?)
}

/// A batch of any release's file, in our schema.
fn conformed(batch: &RecordBatch) -> Result<RecordBatch> {
    let schema = schema();
    let columns = schema.fields().iter().map(|field| match batch.column_by_name(field.name()) {
        Some(column) => cast(column, field.data_type()),
        None => Ok(new_null_array(field.data_type(), batch.num_rows())),
    });
    Ok(RecordBatch::try_new(Arc::clone(&schema), columns.collect::<Result<_, _>>()?)?)
}

fn write(folder: &Storage, name: &str, batches: impl Iterator<Item = Result<RecordBatch>>) -> Result<u64> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_column_statistics_enabled("instantTime".into(), EnabledStatistics::Chunk)
        .set_key_value_metadata(Some(vec![KeyValue::new(
            "parquet.avro.schema".to_owned(),
            history_schema(),
        )]));
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_schema_root("org.apache.hudi.avro.model.HoodieLSMTimelineInstant".to_owned())
        .with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), schema(), options)?;
    let mut file = folder.upload(name)?;
    for batch in batches {
        writer.write(&batch?)?;
        if writer.in_progress_rows() >= ROW_GROUP_ROWS || writer.in_progress_size() >= ROW_GROUP_BYTES {
            writer.flush()?;
            file.write(&std::mem::take(writer.inner_mut()))?;
        }
    }
    file.write(&writer.into_inner()?)?;
    file.finish()
}
