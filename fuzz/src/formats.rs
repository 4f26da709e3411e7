//! Hudi's own formats.

use std::ops::Range;

use bytes::Bytes;
use hoodoo_format::bloom::{self, BloomFilter};
use hoodoo_format::config::TableConfig;
use hoodoo_format::log::{self, AvroRecords, BlockKind, Delete, Entry, Header, Scanner};
use hoodoo_format::metadata::{self, Shape};
use hoodoo_format::properties::Properties;
use hoodoo_format::records::{CleanPlan, CommitMetadata, Record, RequestedReplace, WriteStat};
use hoodoo_format::wrapped::Wrapped;
use hoodoo_format::{Error, hfile};

use super::Target;

const SCHEMA: &str = r#"{"type":"record","name":"r","fields":[{"name":"id","type":"long"}]}"#;
const TIME: &str = "20250101000000000";

pub fn targets() -> Vec<Target> {
    let properties_file = "#a comment\r\nhoodie.table.name=caf\\u00e9 \\ud83d\\ude00\nhoodie.table.version : 6\n\
                           hoodie.table.recordkey.fields=a,\\\n  b\nhoodie.timeline.layout.version=1\n";
    vec![
        ("log_blocks", log_blocks, vec![log_file()]),
        ("hfile", hfile, hfiles()),
        ("properties", properties, vec![properties_file.into()]),
        ("timeline_records", timeline_records, timeline_files()),
        ("index_records", index_records, index_values()),
    ]
}

/// A parser never asks for bytes beyond the length that it was given, so this may panic.
fn ranges_of(input: &[u8]) -> impl FnMut(Range<u64>) -> Result<Bytes, Error> {
    let file = Bytes::copy_from_slice(input);
    move |range| Ok(file.slice(range.start as usize..range.end as usize))
}

pub fn log_blocks(input: &[u8]) -> Option<()> {
    let entries = Scanner::new(input.len() as u64, ranges_of(input)).collect::<Result<Vec<_>, _>>().ok()?;
    let content = |entry: Entry| {
        let Entry::Block(block) = entry else { return None };
        let content = &input[block.content.start as usize..block.content.end as usize];
        match block.kind {
            BlockKind::Delete => log::decode_deletes(content).ok().map(drop),
            BlockKind::HFileData => hfile(content),
            BlockKind::AvroData | BlockKind::CdcData => {
                let (preamble, mut rest) = content.split_at_checked(AvroRecords::PREAMBLE_LEN)?;
                let mut records = AvroRecords::new(preamble).ok()?;
                while records.next(&mut rest).ok()?.is_some() {}
                (records.remaining() == 0).then_some(())
            }
            BlockKind::ParquetData | BlockKind::Rollback => Some(()),
        }
    };
    Vec::from_iter(entries.into_iter().map(content)).into_iter().collect()
}

pub fn hfile(input: &[u8]) -> Option<()> {
    let mut file = hfile::Reader::open(input.len() as u64, ranges_of(input)).ok()?;
    assert!(file.block_of("key 2").is_none_or(|block| block < file.block_count()));
    for number in 0..file.block_count() {
        let mut block = file.block(number).ok()?;
        while block.next_cell().ok()?.is_some() {}
    }
    file.schema_json().ok().map(drop)
}

pub fn properties(input: &[u8]) -> Option<()> {
    let parsed = Properties::parse(input).ok()?;
    assert_eq!(Properties::parse(&parsed.to_bytes()).ok(), Some(parsed));
    TableConfig::parse(input).ok().map(drop)
}

pub fn timeline_records(input: &[u8]) -> Option<()> {
    let others = [RequestedReplace::decode(input).is_ok(), CleanPlan::decode(input).is_ok()];
    (CommitMetadata::decode(input).is_ok() || others.contains(&true)).then_some(())
}

/// The values of the metadata table, and bloom filters.
pub fn index_records(input: &[u8]) -> Option<()> {
    let records =
        [6, 8, 9].map(|version| metadata::Record::decode(input, Shape::of_table_version(version)).is_ok());
    let filters = [bloom::SIMPLE, bloom::DYNAMIC]
        .map(|kind| BloomFilter::parse(kind, input).map(|filter| filter.contains(b"key")).is_ok());
    (records.contains(&true) || filters.contains(&true)).then_some(())
}

fn log_file() -> Vec<u8> {
    let (mut file, header) = (Vec::new(), Header::data(TIME, SCHEMA));
    log::write_block(&mut file, BlockKind::AvroData, &header, &log::encode_avro_records(&[[2], [4]]));
    let deletes = [Wrapped::Int(0), Wrapped::String("later".to_owned()), Wrapped::Double(0.5)]
        .map(|ordering| Delete { key: "key", partition: Some("p"), ordering });
    log::write_block(&mut file, BlockKind::Delete, &header, &log::encode_deletes(&deletes));
    log::write_block(&mut file, BlockKind::Rollback, &Header::rollback(TIME, TIME), &[]);
    file
}

/// One as written, and one whose blocks say that they have no checksums, so that changes get past those.
fn hfiles() -> Vec<Vec<u8>> {
    const CHECKSUM_TYPE_AT: usize = 24;
    let mut writer = hfile::Writer::default();
    (0..5).for_each(|number| writer.append(format!("key {number}").as_bytes(), b"value").unwrap());
    let checked = writer.finish(SCHEMA).unwrap();
    let mut unchecked = checked.clone();
    for (start, magic) in checked.windows(8).enumerate() {
        if [b"DATABLK*", b"IDXROOT2", b"FILEINF2"].iter().any(|known| magic == *known) {
            unchecked[start + CHECKSUM_TYPE_AT] = 0;
        }
    }
    vec![checked, unchecked]
}

fn timeline_files() -> Vec<Vec<u8>> {
    let mut commit = CommitMetadata::default();
    commit
        .partition_to_write_stats
        .insert("p".to_owned(), vec![WriteStat::new_file_group("p", "f", "n", 1, 2)]);
    let json = commit.encode(hoodoo_format::instant::Layout::V1).unwrap();
    let clean = CleanPlan { partitions_to_be_deleted: vec!["p".to_owned()], ..CleanPlan::default() };
    vec![json, commit.to_avro().unwrap(), clean.to_avro().unwrap()]
}

fn index_values() -> Vec<Vec<u8>> {
    let files = metadata::Record::Files([("a".to_owned(), Some(1)), ("b".to_owned(), None)].into());
    let place = metadata::Location { partition: "p".to_owned(), file_id: "f".to_owned(), epoch_millis: 1 };
    let records = [files, metadata::Record::Location(place)];
    let encoded = records
        .iter()
        .flat_map(|record| [6, 9].map(|version| record.encode(Shape::of_table_version(version))));
    encoded.chain([BloomFilter::with_shape(64, 3).to_base64().into()]).collect()
}
