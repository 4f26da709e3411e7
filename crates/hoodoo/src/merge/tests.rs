use std::collections::BTreeMap;

use hoodoo_format::bloom::{self, BloomFilter};
use hoodoo_format::log::{BlockKind, Entry, Scanner, decode_deletes};
use hoodoo_format::wrapped::Wrapped;
use hoodoo_pages::Codec;
use hoodoo_testkit::{Rows, TestTable, columns, json};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use serde_json::Value;

use super::*;
use crate::metadata::base_file;
use crate::view::{FileSlice, View};

const AMPLE: u64 = 256 << 20;

/// What a write to the file group `f` gets.
struct Write<'a> {
    writer: GroupWriter,
    slice: Option<FileSlice>,
    target: Target<'a>,
}

impl Write<'_> {
    fn batch(&self, rows: &Value) -> RecordBatch {
        let with_meta = |row: &Value| {
            let key = row[0].as_str().map_or_else(|| row[0].to_string(), str::to_owned);
            let meta = [json!(self.target.instant), json!("seqno"), json!(key), json!(""), Value::Null];
            meta.into_iter().chain(row.as_array().unwrap().iter().cloned()).collect::<Value>()
        };
        rows.as_array()
            .unwrap()
            .iter()
            .map(with_meta)
            .collect::<Value>()
            .into_batch(self.writer.schema.arrow().fields())
    }
}

fn commit<T>(fixture: &mut TestTable, memory_bytes: u64, write: impl FnOnce(&Write<'_>) -> T) -> T {
    let table = Table::open(fixture.location()).unwrap();
    let commit = fixture.commit();
    let timeline = table.timeline().unwrap();
    let schema = TableSchema::load(&table, &timeline).unwrap();
    let compression = Codec::Snappy.into();
    let settings =
        WriteSettings { target_bytes: 1, compression, uses_bloom_index: false, footer: Vec::new() };
    let (instant, creating) =
        (commit.time(), &|_: &str, _: &str| table.storage().put(".hoodie_partition_metadata", ""));
    let outcome = write(&Write {
        writer: GroupWriter::new(&table, &timeline, &schema, None).unwrap(),
        slice: View::new(table.storage(), &timeline).unwrap().latest_slices("").unwrap().pop(),
        target: Target {
            partition: "",
            file_id: "f",
            instant,
            attempt: 0,
            settings: &settings,
            memory_bytes,
            creating,
        },
    });
    commit.complete();
    outcome
}

/// Merges into the base file or appends a log, as the table's type has it.
fn change_within(table: &mut TestTable, memory_bytes: u64, changes: &[(Intent, Value)]) -> Option<Written> {
    let logs = table.open().config().table_type == hoodoo_format::config::TableType::MergeOnRead;
    commit(table, memory_bytes, |write| {
        let changes =
            changes.iter().map(|(intent, rows)| Ok(Changes { rows: write.batch(rows), intent: *intent }));
        let slice = write.slice.as_ref();
        match logs {
            true => write.writer.append_log(
                LogPlace { slice, opened_at: None, stored: slice.map_or(&[], std::slice::from_ref) },
                changes,
                &write.target,
            ),
            false => write.writer.merge_into(slice, changes, std::iter::empty(), &write.target),
        }
        .unwrap()
    })
}

fn change(table: &mut TestTable, intent: Intent, rows: Value) -> Option<Written> {
    change_within(table, AMPLE, &[(intent, rows)])
}

fn events(make: fn(u32, &str) -> TestTable, version: u32) -> TestTable {
    let mut table = make(version, &columns("id long, ts long, name string")).ordered_by("ts");
    table.commit().base("", "f", json!([[3, 10, "c"], [1, 10, "a"], [2, 10, "b"]])).complete();
    table
}

fn counts(written: Option<Written>) -> [i64; 4] {
    let stat = written.unwrap().stat;
    [stat.num_writes, stat.num_inserts, stat.num_update_writes, stat.num_deletes]
}

fn logged_deletes(table: &TestTable, written: Option<Written>) -> Vec<(String, Wrapped)> {
    let log = bytes::Bytes::from(std::fs::read(table.file(&written.unwrap().stat.path)).unwrap());
    let part = |range: std::ops::Range<u64>| log.slice(range.start as usize..range.end as usize);
    let mut deletes = Vec::new();
    for entry in Scanner::new(log.len() as u64, |range| Ok::<_, Error>(part(range))) {
        let Entry::Block(block) = entry.unwrap() else { panic!("the log is damaged") };
        if block.kind == BlockKind::Delete {
            let content = part(block.content);
            deletes.extend(
                decode_deletes(&content).unwrap().into_iter().map(|it| (it.key.to_owned(), it.ordering)),
            );
        }
    }
    deletes
}

fn bloom_filter(table: &TestTable) -> String {
    let base = table.slices().remove(0).base.unwrap();
    let file =
        base_file::open(Table::open(table.location()).unwrap().storage(), &base.name, base.size).unwrap();
    base_file::bloom_filter(file.metadata()).unwrap().1.to_owned()
}

#[test]
fn rows_keep_their_place_and_untouched_ones_their_commit_time() {
    let mut table = events(TestTable::cow, 9);
    let before = table.rows_with_meta();
    let upserts = json!([[9, 1, "new"], [1, 12, "later"], [1, 11, "earlier"], [2, 9, "stale"]]);
    let changes = [(Intent::Upsert, upserts), (Intent::Delete, json!([[3, 10, null], [404, 1, null]]))];
    assert_eq!(counts(change_within(&mut table, AMPLE, &changes)), [3, 1, 1, 1]);
    assert_eq!(table.try_rows().unwrap(), ["1|12|later", "2|10|b", "9|1|new"]);
    assert_eq!(table.rows_with_meta().iter().filter(|row| before.contains(row)).count(), 1);
}

#[test]
fn changes_without_effect_write_no_file() {
    for make in [TestTable::cow, TestTable::mor] {
        let mut table = events(make, 6);
        let slices = table.slices();
        assert!(change(&mut table, Intent::Delete, json!([[1, 9, null], [404, 99, null]])).is_none());
        assert_eq!(table.slices(), slices);
    }
}

#[test]
fn a_removal_ignores_ordering_and_can_empty_a_group() {
    for make in [TestTable::cow, TestTable::mor] {
        let mut table = events(make, 9);
        change(&mut table, Intent::Remove, json!([[1, 1, null], [2, null, null], [3, 99, null]]));
        assert_eq!((table.rows().len(), table.slices().len()), (0, 1));
        change(&mut table, Intent::Upsert, json!([[1, 10, "back"]]));
        assert_eq!(table.rows(), ["1|10|back"]);
    }
}

#[test]
fn every_duplicate_of_a_key_takes_its_change() {
    let mut table = events(TestTable::cow, 9);
    commit(&mut table, AMPLE, |write| {
        let rows = std::iter::once(Ok(write.batch(&json!([[1, 10, "again"], [2, 10, "again"]]))));
        write.writer.append_to(write.slice.as_ref().unwrap(), rows, &write.target).unwrap()
    });
    assert_eq!(table.rows().len(), 5);
    change_within(
        &mut table,
        AMPLE,
        &[(Intent::Upsert, json!([[1, 11, "new"]])), (Intent::Delete, json!([[2, 11, null]]))],
    );
    assert_eq!(table.try_rows().unwrap(), ["3|10|c", "1|11|new", "1|11|new"]);
}

#[test]
fn a_stale_change_that_fills_a_null_restamps_the_row() {
    let mut table = events(TestTable::cow, 9).with("hoodie.table.partial.update.mode", "IGNORE_DEFAULTS");
    change(&mut table, Intent::Upsert, json!([[1, 11, null], [4, 10, null]]));
    assert!(change(&mut table, Intent::Upsert, json!([[4, 9, null], [1, 9, "stale"]])).is_none());
    let name = change(&mut table, Intent::Upsert, json!([[4, 9, "filled"]])).unwrap().file.name;
    assert_eq!(table.rows(), ["1|11|a", "2|10|b", "3|10|c", "4|10|filled"]);
    let newest = table.rows_with_meta().pop().unwrap();
    assert!(newest.ends_with("filled") && name.contains(&newest[..17]), "{newest}");
}

#[test]
fn a_bloom_filter_of_many_keys_is_kept_only_while_they_stay_the_same() {
    let stored = BloomFilter::all_ones().to_base64();
    let filter_after = |rows: usize, key: i64| {
        let mut table = TestTable::cow(9, &columns("id long"));
        let pair = KeyValue::new(bloom::FOOTER_KEY.to_owned(), stored.clone());
        let properties = WriterProperties::builder().set_key_value_metadata(Some(vec![pair])).build();
        let ids: Value = (0..rows).map(|id| json!([id])).collect();
        table.commit().base_with("", "f", ids, properties, None).complete();
        change(&mut table, Intent::Upsert, json!([[key]]));
        bloom_filter(&table)
    };
    assert!(filter_after(10_000, 1) == stored);
    for (rows, key) in [(10_000, -1), (5, 1)] {
        let filter = BloomFilter::parse(bloom::SIMPLE, filter_after(rows, key).as_bytes()).unwrap();
        assert!(
            filter.contains(key.to_string().as_bytes()) && filter.contains(b"4") && !filter.contains(b"x")
        );
    }
}

#[test]
fn without_meta_fields_keys_come_from_the_columns_and_none_are_stored() {
    for make in [TestTable::cow, TestTable::mor] {
        let mut table =
            make(9, &columns("id long, name string")).with("hoodie.populate.meta.fields", "false");
        change(&mut table, Intent::Upsert, json!([[1, "a"], [2, "a"]]));
        change_within(
            &mut table,
            AMPLE,
            &[(Intent::Upsert, json!([[1, "b"]])), (Intent::Delete, json!([[2, null]]))],
        );
        assert_eq!(table.rows_with_meta(), ["null|null|null|null|1|b"]);
    }
}

#[test]
fn a_logged_delete_has_its_columns_type_and_is_no_older_than_its_row() {
    let mut table = events(TestTable::mor, 8);
    change(&mut table, Intent::Upsert, json!([[2, 20, "logged"], [4, 30, "logged"]]));
    let deletes = json!([[1, 15, null], [2, 15, null], [4, null, null]]);
    let written = change_within(
        &mut table,
        AMPLE,
        &[(Intent::Delete, deletes), (Intent::Remove, json!([[3, 1, null]]))],
    );
    let expected = [("3", 10), ("1", 15), ("4", 30)].map(|(key, ts)| (key.to_owned(), Wrapped::Long(ts)));
    assert_eq!(logged_deletes(&table, written), expected);
    assert_eq!(table.rows(), ["2|20|logged"]);

    let mut table = events(TestTable::mor, 9).with("hoodie.record.merge.mode", "COMMIT_TIME_ORDERING");
    let written = change(&mut table, Intent::Delete, json!([[1, 5, null]]));
    assert_eq!(logged_deletes(&table, written), [("1".to_owned(), Wrapped::Int(0))]);
}

#[test]
fn logs_are_named_as_their_table_version_has_it() {
    for (version, expected) in [(6, [(true, 1), (true, 2)]), (9, [(false, 1), (false, 1)])] {
        let mut table = events(TestTable::mor, version);
        change(&mut table, Intent::Upsert, json!([[1, 11, "x"]]));
        let stat = change(&mut table, Intent::Upsert, json!([[2, 11, "x"]])).unwrap().stat;
        let slice = table.slices().remove(0);
        assert!(slice.logs.iter().map(|log| (log.instant == slice.base_instant, log.version)).eq(expected));
        assert_eq!(stat.log_files.unwrap().len(), if version == 6 { 2 } else { 1 });
        assert_eq!(stat.total_write_bytes as u64, slice.logs[1].size);
    }
}

#[test]
fn a_log_holds_every_type_under_the_tables_own_schema() {
    let mut schema: Value =
        columns("id long, price decimal(9;2), at timestamp-millis, sizes map<list<double>>").parse().unwrap();
    let suit = json!({"type": "enum", "name": "suit", "symbols": ["A", "B"]});
    schema["fields"].as_array_mut().unwrap().extend([
        json!({"name": "suits", "type": [{"type": "array", "items": suit}, "null"], "doc": "é😀"}),
        json!({"name": "suit", "type": "suit"}),
        json!({"name": "uuid", "type": {"type": "string", "logicalType": "uuid"}}),
        json!({"name": "cents", "type": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}}),
    ]);
    let mut table = TestTable::mor(9, &schema.to_string());
    let written = change(
        &mut table,
        Intent::Upsert,
        json!([[1, "-1.25", 7, {"k": [0.5, null]}, ["B", "A"], "B", "Not one", "3.00"]]),
    );
    assert_eq!(table.rows(), ["1|-1.25|1970-01-01T00:00:00.007Z|{k: [0.5, null]}|[B, A]|B|Not one|3.00"]);
    let log = std::fs::read(table.file(&written.unwrap().stat.path)).unwrap();
    assert!(String::from_utf8_lossy(&log).contains(r"\u00e9\ud83d\ude00"));
}

#[test]
fn a_log_has_column_statistics_where_the_table_keeps_them() {
    let mut table = events(TestTable::mor, 9).with("hoodie.table.metadata.partitions", "files,column_stats");
    let file =
        change(&mut table, Intent::Upsert, json!([[1, 11, "x"], [2, 12, null], [3, 13, "b"]])).unwrap().file;
    let name = file.columns.last().unwrap();
    assert_eq!((&name.path[..], name.values, name.nulls), ("name", 3, 1));
    assert_eq!(name.bounds, Some((b"b".to_vec(), b"x".to_vec())));
}

#[test]
fn random_changes_give_the_models_rows_in_any_memory() {
    let cases = [
        (TestTable::cow as fn(u32, &str) -> _, 9, AMPLE),
        (TestTable::cow, 6, 600 << 10),
        (TestTable::mor, 6, 600 << 10),
    ];
    for (seed, (make, version, memory)) in cases.into_iter().enumerate() {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let mut table = make(version, &columns("id long, ts long, tags list<string>")).ordered_by("ts");
        let mut model = BTreeMap::<u32, (u32, String)>::new();
        for round in 0..5 {
            let (intent, count) =
                if round % 3 == 2 { (Intent::Delete, 5000) } else { (Intent::Upsert, 6000) };
            let mut row = || {
                (random.u32(..8000), random.u32(1..6) + round, random.alphanumeric().to_string().repeat(40))
            };
            let rows: Vec<_> = (0..count).map(|_| row()).collect();
            for (id, ts, tag) in rows.iter().cloned() {
                if model.get(&id).is_none_or(|(stored, _)| ts >= *stored) {
                    let _ = if intent == Intent::Delete {
                        model.remove(&id)
                    } else {
                        model.insert(id, (ts, tag))
                    };
                }
            }
            let batch = |rows: &[(u32, u32, String)]| {
                (intent, rows.iter().map(|(id, ts, tag)| json!([id, ts, [tag]])).collect())
            };
            change_within(&mut table, memory, &rows.chunks(500).map(batch).collect::<Vec<_>>());
        }
        let mut expected: Vec<_> = model.iter().map(|(id, (ts, tag))| format!("{id}|{ts}|[{tag}]")).collect();
        expected.sort_unstable();
        assert!(table.rows() == expected, "case {seed}");
    }
}
