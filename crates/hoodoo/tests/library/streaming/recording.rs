//! Writing and compacting the tables that record their changes: CDC and changelog mode.

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use hoodoo::ErrorKind;
use hoodoo::stream::Start;
use hoodoo_format::log::{AvroRecords, Entry, HeaderKey, Scanner};
use hoodoo_testkit::{TestTable, json};
use serde_json::Value;

use super::*;
use crate::runs::{contents, last_commit};
use crate::writes::*;

const CDC: (&str, &str) = ("cdc.enabled", "true");
const CHANGELOG: (&str, &str) = ("changelog.enabled", "true");

fn first_rows() -> Value {
    json!([[1, "a", 5, "one"], [2, "a", 5, "two"]])
}

fn row(id: u32, ts: u32, name: &str) -> Value {
    json!({"id": id, "city": "a", "ts": ts, "name": name})
}

/// The records of a file of Avro blocks, as another library decodes them.
fn records(table: &TestTable, path: &str) -> Vec<Value> {
    let (file, mut found) = (bytes::Bytes::from(std::fs::read(table.file(path)).unwrap()), Vec::new());
    let part = |range: std::ops::Range<u64>| file.slice(range.start as usize..range.end as usize);
    for entry in Scanner::new(file.len() as u64, |range| Ok::<_, hoodoo::Error>(part(range))) {
        let Entry::Block(block) = entry.unwrap() else { panic!("{path} is damaged") };
        let schema = Schema::parse_str(block.header.get(HeaderKey::Schema).unwrap()).unwrap();
        let (reader, content) = (GenericDatumReader::builder(&schema).build().unwrap(), part(block.content));
        let (preamble, mut rest) = content.split_at(AvroRecords::PREAMBLE_LEN);
        let mut datums = AvroRecords::new(preamble).unwrap();
        while let Some(mut datum) = datums.next(&mut rest).unwrap() {
            found.push(Value::try_from(reader.read_value(&mut datum).unwrap()).unwrap());
        }
    }
    found
}

fn captured(table: &TestTable) -> Vec<Value> {
    last_commit(table).change_files().flat_map(|(path, _)| records(table, path)).collect()
}

#[test]
fn a_rewrite_of_a_cdc_table_records_each_row_before_and_after() {
    for version in ["6", "9"] {
        let table = created(first_rows(), &[CDC, ("hoodie.write.table.version", version)]);
        assert_eq!(captured(&table), [Value::Null; 0]);
        let upserts = json!([[1, "a", 4, "stale"], [2, "a", 6, "new"], [3, "a", 1, "three"]]);
        let time = put(&table, upserts, &[]).instant;
        let update = json!({"op": "u", "ts_ms": time, "before": row(2, 5, "two"), "after": row(2, 6, "new")});
        let insert = json!({"op": "i", "ts_ms": time, "before": null, "after": row(3, 1, "three")});
        assert_eq!(captured(&table), [update, insert]);
        let time = put(&table, json!([[1, "a", 9, ""]]), &[operation("delete")]).instant;
        assert_eq!(
            captured(&table),
            [json!({"op": "d", "ts_ms": time, "before": row(1, 5, "one"), "after": null})]
        );
        assert_sound(&table);

        clean_all(&table);
        assert_eq!(
            contents(&table).keys().filter(|path| path.extension() == Some("cdc".as_ref())).count(),
            1
        );
        assert_sound(&table);
    }
}

#[test]
fn on_merge_on_read_the_compaction_records_the_changes_in_the_tables_mode() {
    let modes = [
        ("op_key_only", json!({"op": "u", "record_key": "2"})),
        ("data_before", json!({"op": "u", "record_key": "2", "before": row(2, 5, "two")})),
    ];
    for (mode, record) in modes {
        let table = created(first_rows(), &[CDC, MOR, ("cdc.supplemental.logging.mode", mode), NO_METADATA]);
        for ts in [6, 7] {
            put(&table, json!([[2, "a", ts, "new"]]), &[]);
        }
        let (slice, stat) =
            (table.slices().remove(0), last_commit(&table).write_stats().next().unwrap().clone());
        let named = [Vec::from_iter(stat.base_file), stat.log_files.unwrap()].concat();
        assert_eq!(named, Vec::from_iter(slice.file_names()));
        compact_all(&table);
        assert_eq!(captured(&table), [record]);
        assert_eq!(table.rows(), ["1|a|5|one", "2|a|7|new"]);
    }
}

#[test]
fn a_changelog_table_logs_the_operations_that_flink_hands_on() {
    for version in ["6", "9"] {
        let table = created(first_rows(), &[CHANGELOG, MOR, ("hoodie.write.table.version", version)]);
        let mut reader = Reader::caught_up(&table, with_changes(Start::Snapshot));
        let logged = |rows: Value, settings: Settings| {
            put(&table, rows, settings);
            let all: Vec<_> =
                last_commit(&table).write_stats().flat_map(|stat| records(&table, &stat.path)).collect();
            Value::from_iter(all.iter().map(|record| json!([record["_hoodie_operation"], record["name"]])))
        };
        assert_eq!(
            logged(json!([[1, "a", 4, "stale"], [2, "a", 6, "new"]]), &[]),
            json!([["-U", "two"], ["U", "new"]])
        );
        assert_eq!(
            logged(json!([[1, "a", 9, ""], [7, "a", 9, ""]]), &[operation("delete")]),
            json!([["D", "one"]])
        );
        assert_eq!(reader.rest(&table), ["2|a|6|new|update", "1|a|5|one|delete"]);
        assert_eq!(table.rows(), ["2|a|6|new"]);
        compact_all(&table);
        assert!(table.rows_with_meta()[0].ends_with("|U|2|a|6|new"));
        assert_eq!((table.rows().len(), reader.rest(&table).len()), (1, 0));
        assert_sound(&table);
    }
}

#[test]
fn a_retraction_never_outranks_the_row_that_follows_it() {
    let later_wins = ("hoodie.write.record.merge.mode", "COMMIT_TIME_ORDERING");
    let table = created(
        first_rows(),
        &[CHANGELOG, MOR, ("hoodie.write.table.version", "6"), later_wins, NO_METADATA],
    );
    put(&table, json!([[1, "a", 4, "later"]]), &[]);
    assert_eq!(table.rows(), ["1|a|4|later", "2|a|5|two"]);
}

#[test]
fn base_files_of_a_changelog_table_name_the_last_operation() {
    let table = created(first_rows(), &[CHANGELOG, NO_METADATA]);
    put(&table, json!([[2, "a", 6, "new"], [3, "a", 1, "three"]]), &[]);
    let ends = table.rows_with_meta().into_iter().map(|row| row.splitn(5, '|').last().unwrap().to_owned());
    assert_eq!(sorted(ends.collect()), ["I|1|a|5|one", "I|3|a|1|three", "U|2|a|6|new"]);
}

#[test]
fn a_table_cannot_begin_to_record_its_changes_later() {
    let table = created(first_rows(), &[NO_METADATA]);
    for setting in [CDC, CHANGELOG] {
        assert_eq!(try_write(&table, input(first_rows()), &[setting]).unwrap_err().kind(), ErrorKind::Usage);
    }
}
