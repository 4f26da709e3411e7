//! Inserts, updates and deletes, on tables that record none of them as such.

use hoodoo::ErrorKind;
use hoodoo::stream::Start;
use hoodoo_format::wrapped::Wrapped;
use hoodoo_testkit::{TestTable, columns, file_id, json};
use serde_json::Value;

use super::*;
use crate::writes::*;

#[test]
fn each_commit_gives_what_it_did_to_each_row() {
    for kind in every_kind() {
        let settings = [&kind[..], &[NO_METADATA]].concat();
        let table = created(json!([[1, "a", 5, "one"], [2, "a", 5, "two"], [3, "b", 5, "three"]]), &settings);
        let mut readers =
            [with_changes, from].map(|request| Reader::caught_up(&table, request(Start::Snapshot)));
        let mut step = |rows: Value, settings: Settings, changes: &[&str]| {
            put(&table, rows, settings);
            let written =
                changes.iter().filter_map(|row| row.strip_suffix("|insert").or(row.strip_suffix("|update")));
            assert_eq!(sorted(readers[0].rest(&table)), changes, "{kind:?}");
            assert_eq!(sorted(readers[1].rest(&table)), Vec::from_iter(written), "{kind:?}");
        };
        let upserts = json!([[1, "a", 6, "new"], [2, "a", 4, "stale"], [4, "a", 1, "four"]]);
        step(upserts, &[], &["1|a|6|new|update", "4|a|1|four|insert"]);
        step(json!([[1, "a", 7, ""], [9, "a", 7, ""]]), &[operation("delete")], &["1|a|6|new|delete"]);
        step(json!([[1, "a", 8, "back"]]), &[], &["1|a|8|back|insert"]);
        step(
            json!([[5, "b", 1, "five"]]),
            &[operation("insert_overwrite")],
            &["3|b|5|three|delete", "5|b|1|five|insert"],
        );
        step(json!([[5, "b", 1, ""]]), &[operation("delete_partition")], &["5|b|1|five|delete"]);
    }
}

#[test]
fn a_key_that_moves_is_deleted_before_it_is_inserted() {
    for kind in [("table.type", "cow"), MOR] {
        let global = ("hoodie.index.type", "GLOBAL_SIMPLE");
        let table = created(json!([[1, "z", 1, "one"]]), &[kind, global, NO_METADATA]);
        let mut reader = Reader::caught_up(&table, with_changes(Start::Snapshot));
        put(&table, json!([[1, "a", 2, "one"]]), &[global]);
        assert_eq!(reader.rest(&table), ["1|z|1|one|delete", "1|a|2|one|insert"]);
    }
}

#[test]
fn s6_a_delete_that_was_compacted_away_is_delivered() {
    for version in ["6", "9"] {
        let settings = [MOR, ("hoodie.write.table.version", version), NO_METADATA];
        let table = created(json!([[1, "a", 1, "one"], [2, "a", 1, "two"]]), &settings);
        let mut reader = Reader::caught_up(&table, with_changes(Start::Snapshot));
        let paused = reader.position.clone();
        put(&table, json!([[1, "a", 2, ""]]), &[operation("delete")]);
        compact_all(&table);
        assert!(table.slices()[0].logs.is_empty());
        assert_eq!(reader.rest(&table), ["1|a|1|one|delete"]);

        clean_all(&table);
        reader.position = paused;
        assert_gap(reader.try_rest(&table, &[]), "rows that it deleted");
    }
}

#[test]
fn logs_written_under_a_compaction_are_judged_against_its_input_or_else_its_output() {
    for version in [6, 9] {
        let (mut table, id) = (TestTable::mor(version, &columns("id long, name string")), file_id(0));
        table.commit().base("a", &id, json!([[1, "a"], [2, "a"]])).complete();
        table.commit().log("a", &id, json!([[1, "b"]])).complete();
        let mut reader = Reader::caught_up(&table, with_changes(Start::Snapshot));
        let paused = reader.position.clone();
        let compaction = table.start_compaction("a", &id, json!([[1, "b"], [2, "a"]]));
        table.open_slice("a", &id, &compaction);
        table.commit().log("a", &id, json!([[2, "c"], [3, "c"]])).complete();
        let mut snapshot = Reader::new(from(Start::Snapshot));
        assert_eq!(snapshot.take(&table, 1), ["1|b"]);
        assert_eq!(reader.take(&table, 1), ["2|c|update"]);

        table.finish(&compaction, &Default::default());
        assert_eq!(snapshot.rest(&table), ["2|c", "3|c"]);
        assert_eq!(reader.rest(&table), ["3|c|insert"]);
        assert!(!clean_all(&table).is_empty());
        reader.position = paused;
        assert_eq!(reader.rest(&table), ["2|c|update", "3|c|insert"]);
    }
}

#[test]
fn changes_are_the_same_when_the_keys_do_not_fit_in_memory() {
    let mut table = TestTable::mor(9, &columns("id long, name string"));
    table
        .commit()
        .base("a", &file_id(0), Value::from_iter((0..40_000).map(|id| json!([id, "a"]))))
        .complete();
    let mut reader = Reader::caught_up(&table, with_changes(Start::Latest));
    let commit =
        table.commit().log("a", &file_id(0), json!([[7, "b"], [39_999, "b"], [50_000, "b"], [8, "b"]]));
    commit.deletes("a", &file_id(0), &[("20000", Wrapped::Null), ("5", Wrapped::Null)]).complete();
    assert_eq!(
        reader.try_rest(&table, &[("hoodoo.memory", "64MiB")]).unwrap(),
        ["5|a|delete", "20000|a|delete", "7|b|update", "8|b|update", "39999|b|update", "50000|b|insert"]
    );
}

#[test]
fn a_logged_record_is_delivered_only_if_it_beats_the_base_file_and_the_earlier_logs() {
    for version in [6, 9] {
        let (mut table, id) =
            (TestTable::mor(version, &columns("id long, ts long")).ordered_by("ts"), file_id(0));
        table.commit().base("a", &id, json!([[1, 10], [2, 20], [3, 30]])).complete();
        let mut reader = Reader::caught_up(&table, from(Start::Latest));
        let mut log = |rows: Value| {
            table.commit().log("a", &id, rows).complete();
            sorted(reader.rest(&table))
        };
        assert_eq!(log(json!([[1, 15], [2, 15], [3, 30]])), ["1|15", "3|30"]);
        // From here on, the base file's statistics show that it cannot win.
        assert_eq!(log(json!([[1, 50], [4, 30]])), ["1|50", "4|30"]);
        assert_eq!(log(json!([[1, 40], [2, 40]])), ["2|40"]);
    }
}

#[test]
fn scattered_rows_of_a_rewritten_file_are_found_and_resumed() {
    let some =
        |step: usize, ts: u32| Value::from_iter((0..3000).step_by(step).map(|id| json!([id, "a", ts, "x"])));
    let table = created(some(1, 1), &[NO_METADATA]);
    let mut reader = Reader::caught_up(&table, from(Start::Latest));
    put(&table, some(3, 2), &[]);
    let expected = Vec::from_iter((0..3000).step_by(3).map(|id| format!("{id}|a|2|x")));
    assert_eq!(sorted([reader.take(&table, 401), reader.rest(&table)].concat()), sorted(expected));
}

#[test]
fn without_meta_fields_only_new_file_groups_can_be_followed() {
    let mut table = TestTable::cow(9, &columns("id long")).with("hoodie.populate.meta.fields", "false");
    table.commit().base("a", &file_id(0), json!([[1]])).complete();
    let mut reader = Reader::new(from(Start::Earliest));
    assert_eq!(reader.rest(&table), ["1"]);
    table.commit().base("a", &file_id(0), json!([[1], [2]])).complete();
    assert_eq!(reader.try_rest(&table, &[]).unwrap_err().kind(), ErrorKind::Unsupported);
}
