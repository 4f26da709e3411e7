//! The metadata table of a table that only Hoodoo writes: its creation, its indexes and its own services.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchIterator, StringArray};
use hoodoo::input::Input;
use hoodoo::metadata::{FOLDER, MetadataTable, RecordIndex, archival_gate};
use hoodoo::timeline::Timeline;
use hoodoo::verify::verify;
use hoodoo::{ErrorKind, Options, Table, restore, savepoint, write};
use hoodoo_format::instant::Action;
use hoodoo_format::metadata::{COLUMN_STATS, FILES, PARTITION_STATS, RECORD_INDEX, Record, keys};
use hoodoo_format::wrapped::Wrapped;
use hoodoo_testkit::{Fault, TestTable, columns, file_id, json};

const COLUMNS: &str = "id long, part string, n long";
const RECORD_LEVEL: (&str, &str) = ("index.type", "GLOBAL_RECORD_LEVEL_INDEX");

type Row = (i64, &'static str, i64);

fn empty(version: u32, merge_on_read: bool) -> TestTable {
    let new = if merge_on_read { TestTable::mor } else { TestTable::cow };
    new(version, &columns(COLUMNS)).partitioned_by("part")
}

fn batch(rows: &[Row], extra: Option<&str>) -> RecordBatch {
    let longs =
        |pick: fn(&Row) -> i64| Arc::new(Int64Array::from_iter_values(rows.iter().map(pick))) as ArrayRef;
    let parts = Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.1))) as ArrayRef;
    let columns = [("id", longs(|row| row.0)), ("part", parts), ("n", longs(|row| row.2))];
    let columns = columns.into_iter().chain(extra.map(|name| (name, longs(|row| row.2))));
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true))).unwrap()
}

fn try_write(
    table: &Table,
    operation: &str,
    rows: RecordBatch,
    options: &[(&str, &str)],
) -> hoodoo::Result<()> {
    let usual = [("write.operation", operation), ("hoodoo.threads", "2")];
    let options =
        usual.iter().chain(options).try_fold(Options::default(), |all, (key, value)| all.with(key, value))?;
    let input = Input::batches(RecordBatchIterator::new([Ok(rows.clone())], rows.schema()));
    write::commit(table, input, &options, &write::Request::default())
        .map(|committed| drop(committed.finish()))
}

fn put(table: &TestTable, operation: &str, rows: &[Row], options: &[(&str, &str)]) {
    try_write(&table.open(), operation, batch(rows, None), options).unwrap();
}

#[track_caller]
fn assert_sound(table: &TestTable) {
    assert_eq!(verify(&table.open(), &Options::default()).unwrap().findings, []);
}

fn own_timeline(table: &TestTable) -> Timeline {
    MetadataTable::open(&table.open()).unwrap().unwrap().timeline().clone()
}

fn count(timeline: &Timeline, action: Action) -> usize {
    timeline.entries().iter().filter(|entry| entry.action == action).count()
}

fn indexed_keys(table: &TestTable) -> BTreeSet<String> {
    table.metadata_records(RECORD_INDEX).into_keys().collect()
}

fn bounds(table: &TestTable, partition: &str, column: &str) -> Option<(Wrapped, Wrapped)> {
    match table.metadata_records(PARTITION_STATS).remove(&keys::partition_stats(column, partition))? {
        Record::PartitionStats(stats) => stats.bounds,
        other => panic!("{other:?}"),
    }
}

fn longs(min: i64, max: i64) -> Option<(Wrapped, Wrapped)> {
    Some((Wrapped::Long(min), Wrapped::Long(max)))
}

#[test]
fn a_new_table_gets_the_indexes_that_spark_gives_it() {
    for (version, indexes) in [
        (6, &[FILES][..]),
        (8, &[COLUMN_STATS, FILES, PARTITION_STATS]),
        (9, &[COLUMN_STATS, FILES, PARTITION_STATS]),
    ] {
        let table = empty(version, false);
        put(&table, "insert", &[(1, "a", 5), (2, "b", 6)], &[]);
        assert_eq!(table.open().config().metadata_partitions(), indexes);
        assert_sound(&table);
    }
}

#[test]
fn random_writes_keep_every_index_right_through_compaction_cleaning_and_archival() {
    for (version, merge_on_read) in [(6, true), (8, false), (9, true)] {
        let (table, mut rng) = (empty(version, merge_on_read), fastrand::Rng::with_seed(version.into()));
        let mut model = BTreeMap::new();
        for step in 0..45 {
            let row = |_| (rng.i64(..12), ["a", "b"][rng.usize(..2)], step);
            let rows: Vec<Row> = (0..2)
                .map(row)
                .collect::<Vec<_>>()
                .into_iter()
                .map(|row| (row.0, row))
                .collect::<BTreeMap<_, _>>()
                .into_values()
                .collect();
            let operation = if step % 4 == 3 { "delete" } else { "upsert" };
            put(&table, operation, &rows, &[RECORD_LEVEL]);
            for row in rows {
                model.remove(&row.0.to_string());
                model.extend((operation == "upsert").then(|| (row.0.to_string(), row)));
            }
            assert!(indexed_keys(&table).iter().eq(model.keys()), "version {version}, step {step}");
            if step % 11 == 0 {
                assert_sound(&table);
            }
        }
        assert_sound(&table);
        let own = own_timeline(&table);
        assert!(count(&own, Action::Commit) > 0 && count(&own, Action::Clean) > 0, "{:?}", own.entries());
        assert!(!own.entries()[0].time.starts_with("0000"), "the first instants are archived");
    }
}

#[test]
fn a_record_index_is_built_for_a_table_that_has_rows_and_finds_them() {
    for (version, had_metadata) in [(6, false), (6, true), (9, false), (9, true)] {
        let mut table = empty(version, true);
        table.commit().base("a", &file_id(1), json!([[1, "a", 0], [2, "a", 0]])).complete();
        table.commit().deletes("a", &file_id(1), &[("2", Wrapped::Int(0))]).complete();
        let table = if had_metadata { table.with_metadata(&[]) } else { table };
        put(&table, "upsert", &[(1, "a", 1), (3, "b", 1)], &[RECORD_LEVEL]);

        assert_eq!(table.rows(), ["1|a|1", "3|b|1"]);
        assert_sound(&table);
        let opened = table.open();
        let index = RecordIndex::open(&opened, &opened.timeline().unwrap()).unwrap().unwrap();
        let found = index.locate("", &["3", "2", "1"]).unwrap();
        assert_eq!(
            found.iter().map(|at| Some(&*at.as_ref()?.partition)).collect::<Vec<_>>(),
            [Some("b"), None, Some("a")]
        );
    }
}

#[test]
fn a_new_partition_gets_a_group_in_a_partitioned_record_index() {
    let mut table = empty(9, false);
    table.commit().base("a", &file_id(1), json!([[1, "a", 0]])).complete();
    let table = table.with_metadata(&["partitioned_record_index"]);
    put(&table, "upsert", &[(1, "b-c", 1), (2, "a", 1)], &[]);
    assert_eq!(table.rows(), ["1|a|0", "1|b-c|1", "2|a|1"]);
    assert_sound(&table);
}

fn with_secondary_index(merge_on_read: bool, column: &str) -> TestTable {
    let table = TestTable::mor(9, &columns("id long, part string, n long, x double"));
    let table = if merge_on_read { table } else { table.with("hoodie.table.type", "COPY_ON_WRITE") };
    let table = table.partitioned_by("part").with_metadata(&["secondary_index_n", RECORD_INDEX]);
    let definitions =
        json!({"indexDefinitions": {"secondary_index_n": {"sourceFields": [column], "version": "V2"}}});
    table.write(".hoodie/.index_defs/index.json", definitions.to_string().as_bytes());
    table.with("hoodie.table.index.defs.path", ".hoodie/.index_defs/index.json")
}

#[test]
fn a_secondary_index_follows_inserts_updates_and_deletes() {
    for merge_on_read in [false, true] {
        let table = with_secondary_index(merge_on_read, "n");
        put(&table, "upsert", &[(1, "a", 10), (2, "a", 20), (3, "a", 30)], &[]);
        put(&table, "upsert", &[(1, "a", 11), (2, "b", 20)], &[]);
        put(&table, "delete", &[(3, "a", 30)], &[]);
        assert_eq!(
            table.metadata_records("secondary_index_n").into_keys().collect::<Vec<_>>(),
            ["11$1", "20$2"]
        );
    }
}

#[test]
fn a_secondary_index_on_a_double_refuses_the_write() {
    let table = with_secondary_index(false, "x");
    let error = try_write(&table.open(), "upsert", batch(&[(1, "a", 1)], None), &[]).unwrap_err();
    assert_eq!((error.kind(), table.open().timeline().unwrap().entries().len()), (ErrorKind::Unsupported, 0));
}

#[test]
fn an_overwrite_starts_a_partitions_statistics_and_keys_afresh() {
    let table = empty(9, false);
    put(&table, "upsert", &[(1, "a", 1), (2, "a", 9), (3, "b", 7)], &[RECORD_LEVEL]);
    put(&table, "insert_overwrite", &[(2, "a", 5)], &[]);
    assert_eq!((bounds(&table, "a", "n"), bounds(&table, "b", "n")), (longs(5, 5), longs(7, 7)));
    assert_eq!(Vec::from_iter(indexed_keys(&table)), ["2", "3"]);
    assert_sound(&table);
}

#[test]
fn an_added_column_is_indexed_from_its_first_commit() {
    let table = empty(9, false);
    put(&table, "insert", &[(1, "a", 1)], &[]);
    try_write(&table.open(), "insert", batch(&[(2, "a", 4)], Some("added")), &[]).unwrap();
    let Record::PartitionStats(stats) =
        &table.metadata_records(PARTITION_STATS)[&keys::partition_stats("added", "a")]
    else {
        panic!()
    };
    assert_eq!((&stats.bounds, stats.nulls), (&longs(4, 4), 1), "the older row is null in it");
    assert_sound(&table);
}

#[test]
fn statistics_of_a_write_that_another_overtook_are_merged_last() {
    let table = empty(9, false);
    put(&table, "insert", &[(1, "a", 1), (2, "b", 1)], &[]);
    // As if a later write had recomputed them, without knowing of the next one.
    let folder = format!("{FOLDER}/{PARTITION_STATS}");
    let logs = || table.open().storage().list(&folder).unwrap().files.into_iter().map(|file| file.name);
    let soon = hoodoo_format::instant::format_time(
        (table.open().clock().now() + chrono::TimeDelta::minutes(5)).naive_utc(),
    );
    let marker = logs().find(|name| name.contains("_0000")).unwrap();
    table.write(
        &format!("{folder}/.partition-stats-0000-0_{soon}.log.1_0-0-0"),
        &std::fs::read(table.file(&format!("{folder}/{marker}"))).unwrap(),
    );
    table.write(&format!("{FOLDER}/.hoodie/timeline/{soon}_{soon}.deltacommit"), &[]);

    put(&table, "insert", &[(3, "a", 8)], &[]);
    let last = logs().rfind(|name| name.contains(".log.")).unwrap();
    assert!(!last.contains(&soon), "{last}");
    assert_eq!(bounds(&table, "a", "n"), longs(1, 8));
}

#[test]
fn the_table_may_archive_only_what_the_metadata_table_has_compacted() {
    let table = empty(9, false);
    let gate = || archival_gate(&table.open(), &table.open().timeline().unwrap()).unwrap();
    assert_eq!(gate(), None);
    put(&table, "insert", &[(0, "a", 0)], &[]);
    assert_eq!(gate().unwrap(), "");
    (1..10).for_each(|id| put(&table, "insert", &[(id, "a", 0)], &[]));
    assert_eq!(
        gate().unwrap(),
        table.open().timeline().unwrap().completed_writes().next_back().unwrap().time
    );
}

#[test]
fn a_restore_takes_later_writes_out_whether_or_not_they_were_compacted() {
    for (version, merge_on_read, later_writes) in [(6, true, 2), (6, true, 11), (9, false, 2), (9, true, 11)]
    {
        let table = empty(version, merge_on_read);
        put(&table, "upsert", &[(1, "a", 1), (2, "a", 50)], &[RECORD_LEVEL]);
        savepoint::create(&table.open(), &Options::default(), &savepoint::Request::default()).unwrap();
        put(&table, "insert_overwrite", &[(9, "a", 7)], &[]);
        (1..later_writes).for_each(|n| put(&table, "upsert", &[(9, "a", n), (10 + n, "b", n)], &[]));
        assert_eq!(count(&own_timeline(&table), Action::Commit) > 0, later_writes > 10);

        restore::restore(&table.open(), &Options::default(), &restore::Request::default()).unwrap();
        assert_eq!(Vec::from_iter(indexed_keys(&table)), ["1", "2"]);
        assert_sound(&table);
        put(&table, "upsert", &[(2, "b", 3), (9, "a", 3)], &[]);
        assert_eq!(table.rows(), ["1|a|1", "2|b|3", "9|a|3"]);
        assert_sound(&table);
    }
}

#[test]
fn a_write_killed_at_any_step_of_the_metadata_compaction_is_recovered() {
    for version in [6, 9] {
        let table = empty(version, false);
        (0..9).for_each(|id| put(&table, "insert", &[(id, "a", id)], &[]));
        // Each run gets one step further than the one before, and must first settle what that one left.
        let mut kills = 0;
        while count(&own_timeline(&table), Action::Commit) == 0 {
            let (steps, killed) = (AtomicUsize::new(0), Arc::new(AtomicBool::new(false)));
            let noted = Arc::clone(&killed);
            let dying = table.open_faulty(move |_, path| {
                let is_last = path.starts_with(FOLDER) && steps.fetch_add(1, SeqCst) == kills;
                noted.fetch_or(is_last, SeqCst);
                if is_last { Fault::KillAfter } else { Fault::None }
            });
            assert!(
                try_write(&dying, "insert", batch(&[(99, "a", 99)], None), &[]).is_err()
                    && killed.load(SeqCst)
            );
            kills += 1;
            assert!(kills < 20);
        }
        let healthy = table.open_faulty(|_, _| Fault::None);
        try_write(&healthy, "insert", batch(&[(9, "a", 9)], None), &[]).unwrap();
        assert!(kills > 2);
        assert_eq!((table.rows().len(), own_timeline(&table).pending().count()), (10, 0));
        assert_sound(&table);
    }
}
