//! Clustering keeps the metadata table right.

use std::fs;

use arrow::datatypes::{DataType, Field, Schema};
use hoodoo::cluster::{Mode, Plans, Request, cluster};
use hoodoo::metadata::DataFile;
use hoodoo::metadata::{Change, Effect, FOLDER, MetadataTable, Update};
use hoodoo::schema::TableSchema;
use hoodoo::timeline::{Entry, Timeline};
use hoodoo::verify::verify;
use hoodoo::{ErrorKind, Options};
use hoodoo_format::bloom::BloomFilter;
use hoodoo_format::instant::{Action, Instant, time_after};
use hoodoo_format::metadata::{
    BLOOM_FILTERS, COLUMN_STATS, FILES, PARTITION_STATS, RECORD_INDEX, Record, Stats, ValueType, keys,
};
use hoodoo_format::wrapped::Wrapped;
use hoodoo_testkit::{TestTable, avro_of, columns, file_id, json};

const COLUMNS: &str = "id long, n int, name string";
const VERSIONS: [u32; 3] = [6, 8, 9];

fn small_files(mut table: TestTable) -> TestTable {
    let commit = table.commit().base("a", &file_id(1), json!([[1, 10, "x"], [2, 9, null]]));
    commit.base("b-1", &file_id(2), json!([[3, 30, null]])).complete();
    table
        .commit()
        .base("a", &file_id(3), json!([[4, 11, "y"]]))
        .base("b-1", &file_id(4), json!([[5, 50, null]]))
        .complete();
    table.partitioned_by("name")
}

fn with_every_index(version: u32) -> TestTable {
    let indexes = [COLUMN_STATS, BLOOM_FILTERS, RECORD_INDEX, PARTITION_STATS, "secondary_index_name"];
    small_files(TestTable::cow(version, &columns(COLUMNS)))
        .with_metadata(&indexes[..if version < 8 { 3 } else { 5 }])
}

fn run(table: &TestTable, request: Request) -> hoodoo::Result<()> {
    cluster(&table.open(), &Options::default(), &request).map(drop)
}

fn clustered(table: TestTable) -> TestTable {
    let (rows, slices) = (table.rows_with_meta(), table.slices());
    run(&table, Request::default()).unwrap();
    assert_eq!(table.rows_with_meta(), rows);
    assert_ne!(table.slices(), slices);
    assert_sound(&table);
    table
}

fn assert_sound(table: &TestTable) {
    assert_eq!(verify(&table.open(), &Options::default()).unwrap().findings, []);
}

fn metadata_timeline(table: &TestTable) -> Timeline {
    MetadataTable::open(&table.open()).unwrap().unwrap().timeline().clone()
}

fn clustering(table: &TestTable) -> Entry {
    let timeline = table.open().timeline().unwrap();
    timeline.entries().iter().rfind(|entry| entry.action == Action::ReplaceCommit).unwrap().clone()
}

fn stats(table: &TestTable, index: &str, key: &str) -> Option<Stats> {
    match table.metadata_records(index).remove(key)? {
        Record::ColumnStats(stats) | Record::PartitionStats(stats) => Some(stats),
        other => panic!("{other:?} under {key}"),
    }
}

fn file_stats(table: &TestTable, partition: &str, column: &str) -> Stats {
    let slice = table.slices().into_iter().find(|slice| slice.partition == partition).unwrap();
    stats(table, COLUMN_STATS, &keys::column_stats(column, partition, &slice.base.unwrap().name)).unwrap()
}

fn partition_stats(table: &TestTable, partition: &str, column: &str) -> Option<Stats> {
    stats(table, PARTITION_STATS, &keys::partition_stats(column, partition))
}

fn listed_files(table: &TestTable, partition: &str) -> Vec<String> {
    let Some(Record::Files(listing)) = table.metadata_records(FILES).remove(partition) else {
        panic!("{partition} is not listed")
    };
    listing.into_keys().collect()
}

fn logs_in(table: &TestTable, index: &str) -> usize {
    let files = table.open().storage().list(&format!("{FOLDER}/{index}")).unwrap().files;
    files.iter().filter(|file| file.name.contains(".log.")).count()
}

#[test]
fn every_index_describes_the_new_files() {
    for version in VERSIONS {
        let table = clustered(with_every_index(version));
        let slice = &table.slices()[0];
        let name = &slice.base.as_ref().unwrap().name;

        let listed = listed_files(&table, "a");
        assert!(listed.len() == 3 && listed.contains(name), "the replaced files stay listed: {listed:?}");

        let numbers = file_stats(&table, "a", "n");
        assert_eq!((numbers.bounds, numbers.values), (Some((Wrapped::Int(9), Wrapped::Int(11))), 3));
        assert_eq!(numbers.value_type, (version == 9).then_some(ValueType::INT));
        let all_null = file_stats(&table, "b-1", "name");
        assert_eq!((all_null.bounds, all_null.values, all_null.nulls), (None, 2, 2));

        let Record::Location(location) = &table.metadata_records(RECORD_INDEX)["4"] else { panic!() };
        assert_eq!((location.partition.as_str(), &location.file_id), ("a", &slice.file_id));

        let Record::BloomFilter(copy) =
            &table.metadata_records(BLOOM_FILTERS)[&keys::bloom_filter("a", name)]
        else {
            panic!()
        };
        assert!(BloomFilter::parse(&copy.type_code, &copy.text).unwrap().contains(b"4"));

        let own = metadata_timeline(&table).find(&clustering(&table).time).unwrap().clone();
        assert!(own.is_completed() && own.completion <= clustering(&table).completion);
    }
}

#[test]
fn an_unpartitioned_table_is_listed_under_a_dot() {
    let mut table = TestTable::cow(9, &columns(COLUMNS));
    table
        .commit()
        .base("", &file_id(1), json!([[1, 1, "x"]]))
        .base("", &file_id(2), json!([[2, 2, "y"]]))
        .complete();
    let table = clustered(table.with_metadata(&[COLUMN_STATS, RECORD_INDEX]));
    assert_eq!(listed_files(&table, ".").len(), 3);
    assert!(
        matches!(&table.metadata_records(RECORD_INDEX)["1"], Record::Location(at) if at.partition.is_empty())
    );
}

#[test]
fn a_partitioned_record_index_keeps_equal_keys_of_two_partitions_apart() {
    let mut table = small_files(TestTable::cow(9, &columns(COLUMNS)));
    table.commit().base("b-1", &file_id(5), json!([[1, 0, "also in a"]])).complete();
    clustered(table.with_metadata(&["partitioned_record_index"]));
}

#[test]
fn merged_logs_leave_partition_statistics_true() {
    for version in VERSIONS {
        let mut table = small_files(TestTable::mor(version, &columns(COLUMNS)));
        let commit = table.commit().log("a", &file_id(1), json!([[1, 99, "z"]]));
        commit.deletes("a", &file_id(3), &[("4", Wrapped::Int(0))]).complete();
        let indexes = [COLUMN_STATS, RECORD_INDEX, PARTITION_STATS];
        let table = clustered(table.with_metadata(&indexes[..if version < 8 { 2 } else { 3 }]));
        assert_eq!(file_stats(&table, "a", "n").bounds, Some((Wrapped::Int(9), Wrapped::Int(99))));
    }
}

#[test]
fn a_clustering_adds_its_files_to_partition_statistics_that_hold_already() {
    assert_eq!(logs_in(&clustered(with_every_index(9)), PARTITION_STATS), 2);
}

#[test]
fn narrow_partition_statistics_are_widened_and_never_narrowed() {
    let table = with_every_index(9);
    table.edit_metadata(PARTITION_STATS, |records| {
        let Some(Record::PartitionStats(stats)) = records.get_mut(&keys::partition_stats("n", "a")) else {
            panic!()
        };
        stats.bounds = Some((Wrapped::Int(10), Wrapped::Int(500)));
    });
    let widened = partition_stats(&clustered(table), "a", "n").unwrap();
    assert_eq!(widened.bounds, Some((Wrapped::Int(9), Wrapped::Int(500))));
}

#[test]
fn a_partition_without_statistics_gets_none_from_some_of_its_files() {
    let table = with_every_index(9);
    table.edit_metadata(PARTITION_STATS, |records| drop(records.remove(&keys::partition_stats("n", "a"))));
    run(&table, Request::default()).unwrap();
    assert_eq!(partition_stats(&table, "a", "n"), None);
}

#[test]
fn statistics_follow_a_promoted_column() {
    let text = |text: &str| Wrapped::String(text.to_owned());
    for version in [8, 9] {
        for (promoted, of_file, of_partition) in [
            ("long", (Wrapped::Long(9), Wrapped::Long(11)), (Wrapped::Long(9), Wrapped::Long(11))),
            ("string", (text("10"), text("9")), (text("+"), text("NaN"))),
        ] {
            let mut table = with_every_index(version);
            table.evolve(&columns(&format!("id long, n {promoted}, name string")));
            table.commit().complete();
            let table = clustered(table);
            assert_eq!(file_stats(&table, "a", "n").bounds, Some(of_file));
            assert_eq!(partition_stats(&table, "a", "n").unwrap().bounds, Some(of_partition));
        }
    }
}

#[test]
fn an_upgraded_table_keeps_its_version_1_statistics_and_its_choice_of_columns() {
    let place = DataType::Struct(vec![Field::new("zip", DataType::Int32, true)].into());
    let fields = [("id", DataType::Int64), ("day", DataType::Date32), ("place", place)];
    let schema = Schema::new(fields.map(|(name, data_type)| Field::new(name, data_type, true)).to_vec());
    let mut table = TestTable::cow(9, &avro_of(&schema));
    let commit = table.commit().base("", &file_id(1), json!([[1, "1970-01-08", [7]]]));
    commit.base("", &file_id(2), json!([[2, "1970-01-03", null]])).complete();
    let table = table.with_metadata(&[COLUMN_STATS]);
    let definition = json!({"column_stats": {"sourceFields": ["day", "place.zip"], "version": "V1"}});
    table.write(
        ".hoodie/.index_defs/index.json",
        json!({"indexDefinitions": definition}).to_string().as_bytes(),
    );
    let before = table.metadata_records(COLUMN_STATS).len();

    let table = clustered(table);
    assert_eq!(table.metadata_records(COLUMN_STATS).len(), before + 2);
    let (day, zip) = (file_stats(&table, "", "day"), file_stats(&table, "", "place.zip"));
    assert_eq!((day.bounds, day.value_type), (Some((Wrapped::Date(2), Wrapped::Date(7))), None));
    assert_eq!((zip.bounds, zip.nulls), (Some((Wrapped::Int(7), Wrapped::Int(7))), 1));
}

#[test]
fn t8_infinity_is_the_upper_bound_of_nan() {
    let mut table = TestTable::cow(9, &columns("id long, x double"));
    table
        .commit()
        .base("", &file_id(1), json!([[1, "NaN"]]))
        .base("", &file_id(2), json!([[2, -1.5]]))
        .complete();
    let bounds = file_stats(&clustered(table.with_metadata(&[COLUMN_STATS])), "", "x").bounds;
    assert_eq!(bounds, Some((Wrapped::Double(-1.5), Wrapped::Double(f64::INFINITY))));
}

#[test]
fn an_index_that_cannot_be_kept_is_refused_before_anything_is_written() {
    let base = || small_files(TestTable::cow(9, &columns(COLUMNS)));
    let newer_stats = base().with_metadata(&[COLUMN_STATS]);
    newer_stats.write(
        ".hoodie/.index_defs/index.json",
        br#"{"indexDefinitions":{"column_stats":{"version":"V3"}}}"#,
    );
    for (table, cause) in [
        (base().with_metadata(&["expr_index_day"]), "expr_index_day"),
        (
            base().with_metadata(&[]).with("hoodie.table.metadata.partitions.inflight", RECORD_INDEX),
            "still being built",
        ),
        (
            base().with_metadata(&[RECORD_INDEX]).with("hoodie.populate.meta.fields", "false"),
            "no record keys",
        ),
        (newer_stats, "V3"),
    ] {
        let before = table.open().storage().list_deep("").unwrap();
        let error = run(&table, Request::default()).unwrap_err();
        assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains(cause), "{error}");
        assert_eq!(table.open().storage().list_deep("").unwrap(), before);
    }
}

#[test]
fn a_later_unfinished_commit_in_a_version_6_metadata_table_is_a_conflict() {
    let table = with_every_index(6);
    let slices = table.slices();
    table.write(&format!("{FOLDER}/.hoodie/29990101000000000.deltacommit.inflight"), &[]);
    assert_eq!(run(&table, Request::default()).unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(table.slices(), slices);
}

/// How far the metadata table's commit had come when its writer died.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Crash {
    Completed,
    LogsWritten,
    LogTorn,
}

/// Clusters, then takes away what was written after the moment of the crash. Returns the instant.
fn crash(table: &TestTable, crash: Crash) -> String {
    run(table, Request::default()).unwrap();
    let (instant, own) = (clustering(table), metadata_timeline(table));
    fs::remove_file(table.file(&table.open().timeline().unwrap().path(&instant))).unwrap();
    if crash != Crash::Completed {
        fs::remove_file(table.file(FOLDER).join(own.path(own.find(&instant.time).unwrap()))).unwrap();
    }
    if crash == Crash::LogTorn {
        let logs = table.open().storage().list(&format!("{FOLDER}/{FILES}")).unwrap().files;
        let log = logs.iter().rfind(|file| file.name.contains(".log.")).unwrap();
        let file =
            fs::File::options().write(true).open(table.file(&format!("{FOLDER}/{FILES}/{}", log.name)));
        file.unwrap().set_len(100).unwrap();
    }
    instant.time.clone()
}

fn crashes() -> impl Iterator<Item = (u32, Crash)> {
    VERSIONS
        .into_iter()
        .flat_map(|version| [Crash::Completed, Crash::LogsWritten, Crash::LogTorn].map(|at| (version, at)))
}

#[test]
fn a_retry_after_a_crash_leaves_no_record_of_the_first_attempt() {
    for (version, at) in crashes() {
        let table = with_every_index(version);
        let time = crash(&table, at);
        assert_eq!(listed_files(&table, "a").len(), 2, "a pending instant's records do not count");

        run(&table, Request { mode: Mode::Execute, plans: Plans::At(time.clone()), ..Request::default() })
            .unwrap();
        assert_eq!(clustering(&table).time, time);
        assert_eq!(listed_files(&table, "a").len(), 3, "{version} {at:?}");
        assert_eq!(file_stats(&table, "a", "n").values, 3);
        assert_sound(&table);
        let own = metadata_timeline(&table);
        let rollbacks: Vec<_> =
            own.entries().iter().filter(|entry| entry.action == Action::Rollback).collect();
        assert_eq!((rollbacks.len(), own.pending().count()), (1, 0));
        assert_eq!(rollbacks[0].time.len(), if version == 6 { 20 } else { 17 });
    }
}

#[test]
fn cancelling_after_a_crash_restores_every_index() {
    for (version, at) in crashes() {
        let table = with_every_index(version);
        let records =
            || [FILES, COLUMN_STATS, RECORD_INDEX, BLOOM_FILTERS].map(|index| table.metadata_records(index));
        let before = records();
        let time = crash(&table, at);
        run(&table, Request { mode: Mode::Cancel, plans: Plans::At(time.clone()), ..Request::default() })
            .unwrap();
        assert_eq!(records(), before, "{version} {at:?}");
        assert!(metadata_timeline(&table).find(&time).is_none());
        assert_sound(&table);
    }
}

/// A table whose one file was rewritten by an instant that has not reached the metadata table yet.
fn rewritten(version: u32, rows: usize) -> (TestTable, String, [DataFile; 1]) {
    let rows = json!((0..rows).map(|id| json!([id * 7919 % rows, 0, "x"])).collect::<Vec<_>>());
    let mut table = TestTable::cow(version, &columns(COLUMNS));
    table.commit().base("a", &file_id(1), rows.clone()).complete();
    let mut table = table.with_metadata(&[RECORD_INDEX]);
    table.edit_metadata(RECORD_INDEX, |records| records.clear());
    let time = table.commit().base("a", &file_id(1), rows).complete();
    let base = table.slices().remove(0).base.unwrap();
    let file = DataFile {
        partition: "a".into(),
        file_id: file_id(1),
        name: base.name,
        size: base.size,
        rows: 0,
        columns: Vec::new(),
    };
    (table, time, [file])
}

/// Commits `files` in so little memory that each file group's log takes several blocks.
fn commit_files(table: &TestTable, time: &str, files: &[DataFile], before_lock: impl FnOnce()) {
    let (opened, spill_dir) = (table.open(), std::env::temp_dir());
    let timeline = opened.timeline().unwrap();
    let schema = TableSchema::load(&opened, &timeline).unwrap();
    let update = Update::new(
        &opened,
        Change {
            instant: time,
            schema: &schema,
            files,
            effect: Effect::Clustered,
            memory_bytes: 200_000,
            spill_dir: &spill_dir,
        },
    )
    .unwrap();
    before_lock();
    let mut last = String::new();
    let mut next_time = |after: &str| {
        last = time_after(after.max(&last)).unwrap();
        Ok(last.clone())
    };
    update.commit(&table.open(), &timeline, &mut next_time).unwrap();
}

#[test]
fn a_record_index_larger_than_memory_gets_every_key() {
    let (table, time, files) = rewritten(9, 20_000);
    commit_files(&table, &time, &files, || ());
    assert_eq!(table.metadata_records(RECORD_INDEX).len(), 20_000);
    assert_sound(&table);
}

#[test]
fn keys_are_routed_again_if_the_record_index_was_rebuilt_before_the_lock() {
    let (table, time, files) = rewritten(9, 50);
    let group_file = |name: &str| table.file(&format!("{FOLDER}/{RECORD_INDEX}/{name}"));
    commit_files(&table, &time, &files, || {
        let marker = |group| group_file(&format!(".record-index-000{group}-0_00000000000000010.log.1_0-0-0"));
        fs::copy(marker(2), marker(3)).unwrap();
    });
    assert_sound(&table);
}

#[test]
fn an_interrupted_rollback_is_finished_before_the_next_attempt() {
    for version in VERSIONS {
        let (table, time, files) = rewritten(version, 5);
        commit_files(&table, &time, &files, || ());
        commit_files(&table, &time, &files, || ());
        let own = metadata_timeline(&table);
        let rollback = own.entries().iter().find(|entry| entry.action == Action::Rollback).unwrap();
        for state in [&rollback.instant, &Instant::inflight(&rollback.time, Action::Rollback)] {
            fs::remove_file(table.file(FOLDER).join(own.path(state))).unwrap();
        }

        commit_files(&table, &time, &files, || ());
        let own = metadata_timeline(&table);
        assert_eq!((own.entries().len(), own.pending().count()), (3, 0));
        assert_sound(&table);
    }
}
