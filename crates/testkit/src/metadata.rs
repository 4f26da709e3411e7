//! A metadata table for a [`TestTable`], as Java builds one for a table that has none.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{concat_batches, max, max_string, min, min_string};
use arrow::datatypes::{DataType, Float64Type, Int32Type, Int64Type};
use hoodoo::metadata::{FOLDER, MetadataTable};
use hoodoo::schema::RECORD_KEY;
use hoodoo::view::FileSlice;
use hoodoo_format::config::PROPERTIES_PATH;
use hoodoo_format::instant::{Action, Instant, Layout};
use hoodoo_format::log::{BlockKind, Header, HeaderKey, encode_deletes, write_block};
use hoodoo_format::metadata::{
    BLOOM_FILTERS, Bloom, COLUMN_STATS, FILES, Listing, Location, PARTITION_STATS, RECORD_INDEX, Record,
    Shape, Stats, ValueType, keys,
};
use hoodoo_format::names::{BaseFileName, LogFileName, PARTITION_METAFILE};
use hoodoo_format::wrapped::Wrapped;
use hoodoo_format::{bloom, hfile};
use parquet::file::metadata::ParquetMetaDataReader;
use serde_json::json;

use crate::table::TestTable;

const DEFINITIONS_PATH: &str = ".hoodie/.index_defs/index.json";
const FIRST_INSTANT: &str = "00000000000000010";

type Records = BTreeMap<String, Record>;

impl TestTable {
    /// Builds a metadata table with `files` and these other indexes from the table's current slices.
    /// Later calls of [`Self::commit`] do not update it.
    ///
    /// Statistics cover the top-level int, long, double and string columns, in version 2 on a version 9
    /// table. The name `partitioned_record_index` gives a record index with file groups for each partition.
    pub fn with_metadata(self, indexes: &[&str]) -> Self {
        let version = self.config().version;
        let properties = format!(
            "hoodie.table.name=test_metadata\nhoodie.table.type=MERGE_ON_READ\nhoodie.table.version={version}\n"
        );
        self.write(&format!("{FOLDER}/{PROPERTIES_PATH}"), properties.as_bytes());
        let slices = self.slices();
        let mut names = Vec::new();
        for &index in indexes.iter().chain(&[FILES]) {
            let name = index.trim_start_matches("partitioned_");
            match index {
                FILES => self.write_groups(FILES, "files-", 1, self.file_records(&slices)),
                COLUMN_STATS => self.write_groups(name, "col-stats-", 2, self.column_records(&slices)),
                PARTITION_STATS => {
                    self.write_groups(name, "partition-stats-", 1, self.partition_records(&slices))
                }
                BLOOM_FILTERS => self.write_groups(name, "bloom-filters-", 4, self.bloom_records(&slices)),
                RECORD_INDEX => self.write_groups(name, "record-index-", 3, self.key_records(&slices)),
                "partitioned_record_index" => {
                    slices.chunk_by(|a, b| a.partition == b.partition).for_each(|slices| {
                        self.write_groups(
                            name,
                            &keys::record_index_prefix(&slices[0].partition),
                            2,
                            self.key_records(slices),
                        );
                    })
                }
                _ => self.write_groups(name, &format!("{}-", name.replace('_', "-")), 1, Records::new()),
            }
            names.push(name);
        }
        self.complete_in_metadata(FIRST_INSTANT);
        names.sort_unstable();
        names.dedup();
        let table =
            if version >= 8 && indexes.contains(&COLUMN_STATS) { self.with_stats_definition() } else { self };
        table.with("hoodie.table.metadata.partitions", &names.join(","))
    }

    /// The merged records of one index, as readers see them now.
    pub fn metadata_records(&self, index: &str) -> BTreeMap<String, Record> {
        let table = self.open();
        MetadataTable::open(&table).unwrap().unwrap().reader(&table.timeline().unwrap()).all(index).unwrap()
    }

    /// Rewrites the records that [`Self::with_metadata`] gave an index, before anything else has written to it.
    pub fn edit_metadata(&self, index: &str, edit: impl FnOnce(&mut BTreeMap<String, Record>)) {
        let mut records = self.metadata_records(index);
        edit(&mut records);
        let files = self.open().storage().list(&format!("{FOLDER}/{index}")).unwrap().files;
        let ids: Vec<_> = files
            .iter()
            .filter_map(|file| BaseFileName::parse(&file.name))
            .map(|name| name.file_id)
            .collect();
        self.write_groups(index, ids[0].trim_end_matches("0000-0"), ids.len(), records);
    }

    fn with_stats_definition(self) -> Self {
        let schema = self.schema.file_schema();
        let indexed = schema.fields().iter().filter(|field| value_type(field.data_type()).is_some());
        // Java leaves these two meta columns out.
        let indexed = indexed
            .filter(|field| !["_hoodie_commit_seqno", "_hoodie_file_name"].contains(&field.name().as_str()));
        let mut definition = json!({"indexName": COLUMN_STATS, "sourceFields": indexed.map(|field| field.name()).collect::<Vec<_>>()});
        if self.config().version >= 9 {
            definition["version"] = json!("V2");
        }
        self.write(
            DEFINITIONS_PATH,
            json!({"indexDefinitions": {COLUMN_STATS: definition}}).to_string().as_bytes(),
        );
        self.with("hoodie.table.index.defs.path", DEFINITIONS_PATH)
    }

    fn complete_in_metadata(&self, time: &str) {
        let completion = (self.config().layout() == Layout::V2).then(|| self.last_time.clone());
        let name = Instant::completed(time, Action::DeltaCommit, completion).file_name();
        self.write(&format!("{FOLDER}/{}/{name}", self.config().timeline_dir()), &[]);
    }

    /// Each group gets a base file, and the log with an empty delete block that Java starts a group with.
    fn write_groups(&self, index: &str, prefix: &str, count: usize, records: Records) {
        let shape = Shape::of_table_version(self.config().version);
        let write = |name: &dyn ToString, content: &[u8]| {
            self.write(&format!("{FOLDER}/{index}/{}", name.to_string()), content)
        };
        write(&PARTITION_METAFILE, format!("commitTime={FIRST_INSTANT}\npartitionDepth=1\n").as_bytes());
        for group in 0..count {
            let mut base = hfile::Writer::default();
            for (key, record) in &records {
                if keys::file_group(key, NonZeroUsize::new(count).unwrap()) == group {
                    base.append(key.as_bytes(), &record.encode(shape)).unwrap();
                }
            }
            let (file_id, instant, token) = (&format!("{prefix}{group:04}-0"), FIRST_INSTANT, "0-0-0");
            write(
                &BaseFileName { file_id, token, instant, extension: "hfile" },
                &base.finish(&shape.schema_json()).unwrap(),
            );
            let mut marker = Vec::new();
            write_block(
                &mut marker,
                BlockKind::Delete,
                &Header::default().with(HeaderKey::Instant, instant),
                &encode_deletes(&[]),
            );
            write(&LogFileName { file_id, instant, version: 1, token, cdc: false }, &marker);
        }
    }

    fn file_records(&self, slices: &[FileSlice]) -> Records {
        let mut listings = BTreeMap::<String, Listing>::new();
        for slice in slices {
            let sized =
                |name: &str| (name.to_owned(), Some(self.file(&slice.path(name)).metadata().unwrap().len()));
            listings
                .entry(keys::partition_name(&slice.partition).to_owned())
                .or_default()
                .extend(slice.file_names().map(sized));
        }
        let partitions = Record::Partitions(listings.keys().map(|name| (name.clone(), Some(0))).collect());
        let files = listings.into_iter().map(|(name, listing)| (name, Record::Files(listing)));
        files.chain([(keys::ALL_PARTITIONS.to_owned(), partitions)]).collect()
    }

    fn column_records(&self, slices: &[FileSlice]) -> Records {
        let mut records = Records::new();
        for slice in slices {
            let Some(base) = &slice.base else { continue };
            for stats in self.stats(&base.name, &[FileSlice { logs: Vec::new(), ..slice.clone() }]) {
                records.insert(
                    keys::column_stats(&stats.column, &slice.partition, &base.name),
                    Record::ColumnStats(stats),
                );
            }
        }
        records
    }

    fn partition_records(&self, slices: &[FileSlice]) -> Records {
        let mut records = Records::new();
        for slices in slices.chunk_by(|a, b| a.partition == b.partition) {
            for stats in self.stats(&slices[0].partition, slices) {
                records.insert(
                    keys::partition_stats(&stats.column, &stats.owner),
                    Record::PartitionStats(Stats { tight: true, ..stats }),
                );
            }
        }
        records
    }

    fn bloom_records(&self, slices: &[FileSlice]) -> Records {
        let record = |slice: &FileSlice| {
            let base = slice.base.as_ref()?;
            let file = std::fs::File::open(self.file(&slice.path(&base.name))).unwrap();
            let footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
            let text = footer
                .file_metadata()
                .key_value_metadata()?
                .iter()
                .find(|pair| pair.key == bloom::FOOTER_KEY)?
                .value
                .clone()?;
            let copy = Bloom {
                type_code: bloom::SIMPLE.to_owned(),
                instant: base.instant.clone(),
                text: text.into(),
                deleted: false,
            };
            Some((keys::bloom_filter(&slice.partition, &base.name), Record::BloomFilter(copy)))
        };
        slices.iter().filter_map(record).collect()
    }

    fn key_records(&self, slices: &[FileSlice]) -> Records {
        let mut records = Records::new();
        for slice in slices {
            let location = Location {
                partition: slice.partition.clone(),
                file_id: slice.file_id.clone(),
                epoch_millis: 0,
            };
            for key in self.merged(std::slice::from_ref(slice)).column(RECORD_KEY).as_string::<i32>() {
                records.insert(key.unwrap().to_owned(), Record::Location(location.clone()));
            }
        }
        records
    }

    fn merged(&self, slices: &[FileSlice]) -> RecordBatch {
        let reader = self.reader().unwrap();
        let schema = reader.schema().file_schema();
        let columns: Vec<_> = (0..schema.fields().len()).collect();
        let batches = slices.iter().flat_map(|slice| reader.read(slice, &columns, 64 << 20).unwrap());
        concat_batches(&schema, &batches.map(Result::unwrap).collect::<Vec<_>>()).unwrap()
    }

    fn stats(&self, owner: &str, slices: &[FileSlice]) -> Vec<Stats> {
        let rows = self.merged(slices);
        let stats = rows.schema_ref().fields().iter().zip(rows.columns()).filter_map(|(field, values)| {
            Some(Stats {
                value_type: Some(value_type(field.data_type())?).filter(|_| self.config().version >= 9),
                owner: owner.to_owned(),
                column: field.name().clone(),
                bounds: bounds(values),
                values: values.len() as i64,
                nulls: values.null_count() as i64,
                compressed_bytes: 0,
                uncompressed_bytes: 0,
                deleted: false,
                tight: false,
            })
        });
        stats.collect()
    }
}

fn value_type(data_type: &DataType) -> Option<ValueType> {
    match data_type {
        DataType::Int32 => Some(ValueType::INT),
        DataType::Int64 => Some(ValueType::LONG),
        DataType::Float64 => Some(ValueType::DOUBLE),
        DataType::Utf8 => Some(ValueType::STRING),
        _ => None,
    }
}

fn bounds(values: &ArrayRef) -> Option<(Wrapped, Wrapped)> {
    Some(if let Some(ints) = values.as_primitive_opt::<Int32Type>() {
        (Wrapped::Int(min(ints)?), Wrapped::Int(max(ints)?))
    } else if let Some(longs) = values.as_primitive_opt::<Int64Type>() {
        (Wrapped::Long(min(longs)?), Wrapped::Long(max(longs)?))
    } else if let Some(doubles) = values.as_primitive_opt::<Float64Type>() {
        (Wrapped::Double(min(doubles)?), Wrapped::Double(max(doubles)?))
    } else {
        let texts = values.as_string::<i32>();
        (Wrapped::String(min_string(texts)?.to_owned()), Wrapped::String(max_string(texts)?.to_owned()))
    })
}
