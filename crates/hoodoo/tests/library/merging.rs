//! Which version of a record a merge-on-read slice shows.

use base64::Engine;
use hoodoo::ErrorKind;
use hoodoo::slice::Counts;
use hoodoo_format::log::{BlockKind, Header, HeaderKey};
use hoodoo_format::wrapped::Wrapped::{self, Int, Long};
use hoodoo_testkit::{TestTable, columns, json};
use serde_json::Value;

use self::Change::{Delete, Put};

/// A write to the record with key 1.
enum Change {
    /// Its `ts` and `name`.
    Put(i64, &'static str),
    Delete(Wrapped),
}

fn events(version: u32) -> TestTable {
    TestTable::mor(version, &columns("id long, ts long, name string, _hoodie_is_deleted boolean"))
}

/// The name that survives `changes` to a base row at `ts` 10. The name `gone` is flagged as deleted.
fn survivor(mut table: TestTable, changes: &[Change]) -> Option<String> {
    table.commit().base("", "f", json!([[1, 10, "base", false]])).complete();
    for change in changes {
        match change {
            Put(ts, name) => table.commit().log("", "f", json!([[1, ts, name, *name == "gone"]])),
            Delete(ordering) => table.commit().deletes("", "f", &[("1", ordering.clone())]),
        }
        .complete();
    }
    let rows = table.rows();
    assert!(rows.len() <= 1, "{rows:?}");
    rows.first().map(|row| row.split('|').nth(2).unwrap().to_owned())
}

#[track_caller]
fn assert_survivors(table: impl Fn() -> TestTable, cases: &[(&[Change], Option<&str>)]) {
    for (case, (changes, expected)) in cases.iter().enumerate() {
        assert_eq!(survivor(table(), changes).as_deref(), *expected, "case {case}");
    }
}

fn merged(mut table: TestTable, base: Value, logs: impl IntoIterator<Item = Value>) -> Vec<String> {
    table.commit().base("", "f", base).complete();
    for rows in logs {
        table.commit().log("", "f", rows).complete();
    }
    table.try_rows().unwrap()
}

fn row_numbers(numbers: &[u64]) -> String {
    let mut bytes = Vec::new();
    numbers.iter().collect::<roaring::RoaringTreemap>().serialize_into(&mut bytes).unwrap();
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

#[test]
fn by_commit_time_the_last_write_wins() {
    let table = || events(9).ordered_by("ts").with("hoodie.record.merge.mode", "COMMIT_TIME_ORDERING");
    assert_survivors(
        table,
        &[
            (&[Put(20, "a"), Put(5, "b")], Some("b")),
            (&[Delete(Long(1))], None),
            (&[Put(1, "gone")], None),
            (&[Delete(Long(99)), Put(1, "a")], Some("a")),
        ],
    );
}

#[test]
fn by_event_time_the_highest_value_wins_and_ties_go_to_the_later() {
    for version in [8, 9] {
        assert_survivors(
            || events(version).ordered_by("ts"),
            &[
                (&[Put(9, "a")], Some("base")),
                (&[Put(10, "a")], Some("a")),
                (&[Put(20, "a"), Put(15, "b")], Some("a")),
                (&[Put(20, "a"), Put(20, "b")], Some("b")),
                (&[Put(-20, "a"), Put(11, "b")], Some("b")),
                (&[Delete(Long(9))], Some("base")),
                (&[Delete(Long(10))], None),
                (&[Put(9, "gone")], Some("base")),
                (&[Put(10, "gone")], None),
                (&[Delete(Long(30)), Put(20, "a")], None),
                (&[Delete(Long(30)), Put(30, "a")], Some("a")),
            ],
        );
    }
}

#[test]
fn a_delete_at_int_zero_or_of_another_type_is_unordered() {
    assert_survivors(
        || events(9).ordered_by("ts"),
        &[
            (&[Put(20, "a"), Delete(Int(0))], None),
            (&[Delete(Long(0))], Some("base")),
            (&[Put(20, "a"), Delete(Int(5))], None),
            (&[Delete(Int(0)), Put(11, "a")], Some("a")),
            (&[Delete(Int(0)), Put(5, "a")], Some("base")),
            (&[Delete(Int(0)), Delete(Long(5))], None),
        ],
    );
}

#[test]
fn version_6_merges_as_hudi_0_does() {
    let with = |class| move || events(6).ordered_by("ts").with_payload(class);
    assert_survivors(
        with("OverwriteWithLatestAvroPayload"),
        &[
            (&[Put(5, "a")], Some("a")),
            (&[Put(20, "a"), Put(15, "b")], Some("a")),
            (&[Put(20, "a"), Delete(Long(15))], Some("a")),
        ],
    );
    assert_survivors(
        with("DefaultHoodieRecordPayload"),
        &[
            (&[Put(5, "a")], Some("base")),
            (&[Put(5, "gone")], Some("base")),
            (&[Delete(Long(5))], None),
            (&[Delete(Long(30)), Put(20, "a")], Some("a")),
        ],
    );
    assert_survivors(
        with("EventTimeAvroPayload"),
        &[(&[Put(5, "a")], Some("base")), (&[Put(5, "gone")], None)],
    );
}

#[test]
fn the_event_time_strategy_id_means_nothing_in_version_6() {
    let table = |version| {
        let table = events(version).with("hoodie.table.precombine.field", "ts");
        table
            .with(
                "hoodie.compaction.payload.class",
                "org.apache.hudi.common.model.OverwriteWithLatestAvroPayload",
            )
            .with("hoodie.compaction.record.merger.strategy", "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5")
    };
    assert_eq!(survivor(table(6), &[Put(5, "a")]).unwrap(), "a");
    assert_eq!(survivor(table(8), &[Put(5, "a")]).unwrap(), "base");
}

#[test]
fn ordering_values_of_every_type_compare_as_in_java() {
    let decimal = |cents: i128| Wrapped::Decimal((cents * 10i128.pow(13)).to_be_bytes().to_vec());
    let cases = [
        ("int", json!([-2, 3]), [Int(-2), Int(3)]),
        ("double", json!([-0.0, 0.0]), [Wrapped::Double(-0.0), Wrapped::Double(0.0)]),
        ("float", json!([-2.5, -1.5]), [Wrapped::Float(-2.5), Wrapped::Float(-1.5)]),
        ("string", json!(["😀", "～"]), [Wrapped::String("😀".into()), Wrapped::String("～".into())]),
        ("decimal(10;2)", json!(["-1.25", "0.50"]), [decimal(-125), decimal(50)]),
        ("date", json!([0, 7]), [Wrapped::Date(0), Wrapped::Date(7)]),
        ("timestamp-millis", json!([1, 2]), [Wrapped::TimestampMicros(1000), Long(2)]),
    ];
    for (kind, values, [low_delete, high_delete]) in cases {
        let (low, high) = (&values[0], &values[1]);
        let mut table =
            TestTable::mor(9, &columns(&format!("id long, name string, ts {kind}"))).ordered_by("ts");
        let base = json!([[1, "base", high], [2, "base", low], [3, "base", high], [4, "base", high]]);
        table.commit().base("", "f", base).complete();
        let updates = table.commit().log("", "f", json!([[1, "log", low], [2, "log", high]]));
        updates.deletes("", "f", &[("3", low_delete), ("4", high_delete)]).complete();
        let names: Vec<_> =
            table.rows().iter().map(|row| row.rsplit_once('|').unwrap().0.to_owned()).collect();
        assert_eq!(names, ["1|base", "2|log", "3|base"], "{kind}");
    }
}

#[test]
fn several_ordering_fields_compare_left_to_right() {
    let mut table = TestTable::mor(9, &columns("id long, file string, pos long")).ordered_by("file,pos");
    table.commit().base("", "f", json!([[1, "ab", 5], [2, "ab", 5], [3, "ab", 5], [4, "ab", 5]])).complete();
    let at = |pos| Wrapped::Several(vec![Wrapped::String("ab".into()), Long(pos)]);
    let updates = table.commit().log("", "f", json!([[1, "a", 9], [2, "ab", 6]]));
    updates.deletes("", "f", &[("3", at(4)), ("4", at(5))]).complete();
    assert_eq!(table.rows(), ["1|ab|5", "2|ab|6", "3|ab|5"]);
}

#[test]
fn partial_update_payloads_fill_nulls_from_the_loser() {
    let table =
        |version| TestTable::mor(version, &columns("id long, ts long, a string, b string")).ordered_by("ts");
    let merge = |table| {
        let logs = [json!([[1, 20, "new", null], [2, 5, "old", "old"]]), json!([[1, 15, "mid", null]])];
        merged(table, json!([[1, 10, "a", "b"], [2, 10, null, "b"]]), logs)
    };
    let by_event_time = ["1|20|new|b", "2|10|old|b"];
    assert_eq!(merge(table(6).with_payload("PartialUpdateAvroPayload")), by_event_time);
    assert_eq!(merge(table(8).with_payload("PartialUpdateAvroPayload")), by_event_time);
    assert_eq!(merge(table(9).with("hoodie.table.partial.update.mode", "IGNORE_DEFAULTS")), by_event_time);
    let by_commit_time = merge(table(8).with_payload("OverwriteNonDefaultsWithLatestAvroPayload"));
    assert_eq!(by_commit_time, ["1|15|mid|b", "2|5|old|old"]);
}

#[test]
fn postgres_changes_keep_unavailable_values() {
    let schema = columns("id long, _event_lsn long, _change_operation_type string, text string");
    let prefixed = |key| format!("hoodie.record.merge.property.hoodie.{key}");
    let version_9 = TestTable::mor(9, &schema)
        .ordered_by("_event_lsn")
        .with("hoodie.table.partial.update.mode", "FILL_UNAVAILABLE")
        .with(&prefixed("write.partial.update.unavailable.value"), "__debezium_unavailable_value")
        .with(&prefixed("payload.delete.field"), "_change_operation_type")
        .with(&prefixed("payload.delete.marker"), "d");
    for table in [version_9, TestTable::mor(6, &schema).with_payload("debezium.PostgresDebeziumAvroPayload")]
    {
        let base = json!([[1, 10, "c", "kept"], [2, 10, "c", "b"], [3, 10, "c", "c"], [4, 10, "c", "d"]]);
        let log = json!([
            [1, 11, "u", "__debezium_unavailable_value"],
            [2, 11, "u", null],
            [3, 11, "d", null],
            [4, 9, "d", null]
        ]);
        assert_eq!(merged(table, base, [log]), ["1|11|u|kept", "2|11|u|null", "4|10|c|d"]);
    }
}

#[test]
fn mysql_positions_compare_as_numbers() {
    let table = TestTable::mor(8, &columns("id long, _event_seq string, _change_operation_type string"));
    let table = table.with_payload("debezium.MySqlDebeziumAvroPayload");
    let base = json!([[1, "0002.99", "c"], [2, "0002.100", "c"], [3, "0002.5", "c"]]);
    let log = json!([[1, "0002.100", "u"], [2, "0002.99", "u"], [3, "0010.1", "d"]]);
    assert_eq!(merged(table, base, [log]), ["1|0002.100|u", "2|0002.100|c"]);
}

#[test]
fn dms_deletes_by_its_op_column() {
    let table = TestTable::mor(6, &columns("id long, Op string")).with_payload("AWSDmsAvroPayload");
    assert_eq!(merged(table, json!([[1, "I"], [2, "I"]]), [json!([[1, "D"], [2, "U"], [3, "D"]])]), ["2|U"]);
}

#[test]
fn the_operation_column_is_found_in_the_files_and_marks_deletes() {
    let mut table = TestTable::mor(6, &columns("id long"));
    table.evolve(&columns("_hoodie_operation string, id long"));
    let as_flink_commits = columns("id long");
    table.commit().extra("schema", &as_flink_commits).base("", "f", json!([["I", 1], ["I", 2]])).complete();
    assert_eq!(table.reader().unwrap().schema().meta_columns(), 6);
    table
        .commit()
        .extra("schema", &as_flink_commits)
        .log("", "f", json!([["D", 1], ["-U", 2], ["U", 2]]))
        .complete();
    assert_eq!(table.rows(), ["2"]);
    assert!(table.rows_with_meta()[0].ends_with("|U|2"));
}

#[test]
fn a_partial_block_overwrites_its_own_columns_only() {
    let mut table = TestTable::mor(9, &columns("id long, ts long, a string, b string")).ordered_by("ts");
    table.commit().base("", "f", json!([[1, 10, "a", "b"], [2, 10, "a", "b"]])).complete();
    let partial = json!([{"id": 1, "ts": 11, "a": null}, {"id": 2, "ts": 9, "a": "stale"}]);
    table.commit().header(HeaderKey::IsPartial, "true").log("", "f", partial).complete();
    assert_eq!(table.rows(), ["1|11|null|b", "2|10|a|b"]);
    let partial = json!([{"id": 1, "ts": 12, "b": "new"}]);
    table.commit().header(HeaderKey::IsPartial, "true").parquet_log("", "f", partial).complete();
    assert_eq!(table.rows(), ["1|12|null|new", "2|10|a|b"]);
}

#[test]
fn base_rows_come_first_and_every_row_is_accounted_for() {
    let mut table = TestTable::mor(9, &columns("id long, name string"));
    table.commit().base("", "f", json!([[5, "a"], [1, "a"], [3, "a"]])).complete();
    table.commit().log("", "f", json!([[9, "b"], [3, "b"], [2, "b"], [8, "b"]])).complete();
    table.commit().deletes("", "f", &[("5", Int(0)), ("8", Int(0)), ("404", Int(0))]).complete();
    assert_eq!(table.try_rows().unwrap(), ["1|a", "3|b", "9|b", "2|b"]);

    let mut rows = table.reader().unwrap().read(&table.slices()[0], &[], 1 << 20).unwrap();
    assert_eq!(rows.by_ref().map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 4);
    assert_eq!(rows.counts(), Counts { base_rows: 3, deleted: 1, added: 2 });
}

#[test]
fn a_group_may_have_only_logs() {
    for version in [6, 9] {
        let mut table = TestTable::mor(version, &columns("id long, name string"));
        table.commit().log("p", "f", json!([[1, "a"], [2, "a"]])).complete();
        table.commit().parquet_log("p", "f", json!([[1, "b"]])).complete();
        assert_eq!(table.rows(), ["1|b", "2|a"]);
    }
}

#[test]
fn duplicates_in_a_base_file_stay_and_the_first_takes_the_update() {
    let table = TestTable::mor(9, &columns("id long, name string"));
    let base = json!([[1, "a"], [1, "b"], [2, "a"], [2, "b"]]);
    assert_eq!(merged(table, base, [json!([[1, "new"]])]), ["1|new", "1|b", "2|a", "2|b"]);
}

#[test]
fn row_numbers_tell_duplicates_apart_unless_they_are_for_another_base_file() {
    let rows = |numbers: &[u64], base_instant: Option<&str>| {
        let mut table = TestTable::mor(9, &columns("id long, name string"));
        let base = table.commit().base("", "f", json!([[1, "a"], [1, "b"], [2, "c"]])).complete();
        let commit = table.commit().header(HeaderKey::RecordPositions, &row_numbers(numbers));
        let commit = commit.header(HeaderKey::PositionsBaseInstant, base_instant.unwrap_or(&base));
        commit.deletes("", "f", &[("1", Int(0))]).complete();
        table.try_rows()
    };
    assert_eq!(rows(&[1], None).unwrap(), ["1|a", "2|c"]);
    assert_eq!(rows(&[2], Some("20200101000000000")).unwrap(), ["1|b", "2|c"]);
    assert!(rows(&[2], None).unwrap_err().to_string().contains("by number"));
}

#[test]
fn without_meta_fields_keys_are_made_from_the_columns() {
    let mut table = TestTable::mor(9, &columns("id long, part string, name string"))
        .with("hoodie.populate.meta.fields", "false")
        .with("hoodie.table.recordkey.fields", "id,part");
    table.commit().base("", "f", json!([[1, "x", "a"], [1, "y", "a"], [1, null, "a"]])).complete();
    let update = table.commit().log("", "f", json!([[1, "y", "b"]]));
    update.deletes("", "f", &[("id:1,part:__null__", Int(0))]).complete();
    assert_eq!(table.rows(), ["1|x|a", "1|y|b"]);
}

#[test]
fn blocks_of_unfinished_or_rolled_back_writes_do_not_count() {
    for version in [6, 9] {
        let mut table = TestTable::mor(version, &columns("id long, name string"));
        table.commit().base("", "f", json!([[1, "a"]])).complete();
        table.commit().log("", "f", json!([[1, "pending"]])).leave_inflight();
        let undone = table
            .commit()
            .log("", "f", json!([[2, "undone"]]))
            .log("", "f", json!([[3, "undone"]]))
            .complete();
        table.commit().log("", "f", json!([[4, "kept"]])).complete();
        let commit = table.commit();
        let header = Header::rollback(commit.time(), &undone);
        commit.block("", "f", BlockKind::Rollback, header, &[]).complete();
        assert_eq!(table.rows(), ["1|a", "4|kept"]);
    }
}

#[test]
fn a_log_compaction_stands_where_the_blocks_it_replaces_stood() {
    let mut table = TestTable::mor(9, &columns("id long, name string"));
    let first = table.commit().log("", "f", json!([[1, "replaced"], [3, "replaced"]])).complete();
    let second = table.commit().log("", "f", json!([[2, "replaced"]])).complete();
    table.commit().log("", "f", json!([[1, "written meanwhile"]])).complete();
    let commit = table.commit().header(HeaderKey::CompactedInstants, &format!("{second},{first}"));
    let inner = commit.log("", "f", json!([[1, "inner"], [2, "inner"]])).complete();
    assert_eq!(table.rows(), ["1|written meanwhile", "2|inner"]);
    let commit = table.commit().header(HeaderKey::CompactedInstants, &inner);
    commit.log("", "f", json!([[1, "outer"], [2, "outer"]])).complete();
    assert_eq!(table.rows(), ["1|written meanwhile", "2|outer"]);
}

#[test]
fn what_needs_java_is_refused_only_where_there_are_logs() {
    let custom = |version| events(version).with("hoodie.record.merge.mode", "CUSTOM");
    let tables = [
        (custom(9).with("hoodie.record.merge.strategy.id", "1234"), "1234"),
        (
            custom(8).with("hoodie.compaction.payload.class", "com.example.DefaultHoodieRecordPayload"),
            "com.example",
        ),
        (events(9).with("hoodie.table.partial.update.mode", "FILL_DEFAULTS"), "FILL_DEFAULTS"),
    ];
    for (mut table, cause) in tables {
        table.commit().base("", "f", json!([[1, 1, "a", false]])).complete();
        assert_eq!(table.rows(), ["1|1|a|false"]);
        table.commit().log("", "f", json!([[1, 2, "b", false]])).complete();
        let error = table.reader().unwrap().check(&table.slices()[0]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().contains(cause), "{error}");
    }
}
