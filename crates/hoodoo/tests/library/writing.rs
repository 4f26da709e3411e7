//! The operations of a write, and the services that follow it.

use std::collections::BTreeMap;

use hoodoo::ErrorKind;
use hoodoo::write::{self, Request};
use hoodoo_format::instant::Action;
use hoodoo_testkit::{TestTable, columns, file_id, json};

use crate::runs::{contents, last_commit, options, pending};
use crate::writes::*;

fn three_rows(settings: &[(&str, &str)]) -> TestTable {
    created(json!([[1, "a", 5, "one"], [2, "a", 5, "two"], [3, "b", 5, "three"]]), settings)
}

#[test]
fn a_new_table_has_version_9_utc_and_a_metadata_table() {
    let table = three_rows(&[]);
    let config = table.open().config().clone();
    assert_eq!((config.version, config.get("hoodie.table.timeline.timezone")), (9, Some("UTC")));
    assert_eq!(config.get("hoodie.record.merge.mode"), Some("EVENT_TIME_ORDERING"));
    assert!(config.metadata_partitions().contains(&"files"));
    let time = &table.slices()[0].base_instant;
    assert_eq!(table.rows_with_meta()[2], format!("{time}|{time}_0_2|3|b|3|b|5|three"));
    assert_sound(&table);
}

#[test]
fn upserts_and_deletes_obey_the_ordering_field_in_every_kind_of_table() {
    for kind in every_kind() {
        let table = three_rows(&kind);
        put(
            &table,
            json!([[1, "a", 7, "newest"], [1, "a", 6, "newer"], [2, "a", 4, "late"], [4, "a", 1, "four"]]),
            &[],
        );
        assert_eq!(table.rows(), ["1|a|7|newest", "2|a|5|two", "3|b|5|three", "4|a|1|four"], "{kind:?}");
        let report = put(
            &table,
            json!([[1, "a", 6, null], [3, "b", 5, null], [9, "b", 5, null]]),
            &[operation("delete")],
        );
        assert_eq!((report.deleted, table.rows().len()), (1, 3), "{kind:?}");
        try_write(&table, input_of(vec![batch("id long", json!([[1]]))]), &[operation("delete")]).unwrap();
        assert_eq!(table.rows(), ["2|a|5|two", "4|a|1|four"], "{kind:?}");
        assert_sound(&table);
    }
}

#[test]
fn a_deleted_key_returns_as_written_though_its_ordering_value_is_lower() {
    let indexes: [&[_]; 4] = [
        &[],
        &[("index.type", "GLOBAL_RECORD_LEVEL_INDEX")],
        &[("index.type", "BUCKET"), ("hoodie.bucket.index.num.buckets", "2")],
        &[("cdc.enabled", "true")],
    ];
    for (kind, index) in every_kind().flat_map(|kind| indexes.map(|index| (kind, index))) {
        let table = three_rows(&[&kind[..], index].concat());
        let delete = |keys| {
            let keys = input_of(vec![batch("id long, city string", keys)]);
            try_write(&table, keys, &[index, &[operation("delete")]].concat()).unwrap();
        };
        put(&table, json!([[2, "a", 9, "logged"], [4, "a", 9, "four"]]), index);
        for (id, ordering) in [(1, 1), (2, 7), (4, 8)] {
            delete(json!([[id, "a"]]));
            put(&table, json!([[id, "a", ordering, "back"], [3, "b", 4, "late"]]), index);
        }
        assert_eq!(
            table.rows(),
            ["1|a|1|back", "2|a|7|back", "3|b|5|three", "4|a|8|back"],
            "{kind:?} {index:?}"
        );
        assert_sound(&table);
    }
}

#[test]
fn a_logged_delete_with_a_time_of_its_own_beats_an_older_record() {
    let table = three_rows(&[MOR]);
    put(&table, json!([[1, "a", 8, null], [2, "a", 8, null]]), &[operation("delete")]);
    put(&table, json!([[1, "a", 7, "late"], [2, "a", 8, "back"]]), &[]);
    assert_eq!(table.rows(), ["2|a|8|back", "3|b|5|three"]);
    assert_eq!(table.slices()[0].logs.len(), 2);
}

#[test]
fn no_table_is_made_inside_another_and_no_partition_either() {
    let table = three_rows(&[]);
    let write_to = |folder: &str| {
        let location = table.file(folder).display().to_string();
        write::write(&location, input(json!([[7, "a", 1, "x"]])), &options(&[KEY]), &Request::default())
    };
    for folder in ["a", "c/d"] {
        assert!(write_to(folder).unwrap_err().to_string().contains("lies inside the table"));
    }

    let other = created(json!([[7, "a", 1, "x"]]), &[]);
    std::fs::create_dir_all(table.file("c/.hoodie")).unwrap();
    std::fs::copy(other.file(".hoodie/hoodie.properties"), table.file("c/.hoodie/hoodie.properties"))
        .unwrap();
    for city in ["c", "c/d"] {
        let error = try_write(&table, input(json!([[8, city, 1, "y"]])), &[]).unwrap_err();
        assert!(error.to_string().contains("would lie in another table"), "{error}");
    }
    assert_eq!(table.rows().len(), 3);
}

#[test]
fn a_file_that_cannot_be_stored_among_many_fails_the_write_and_leaves_nothing() {
    let table = three_rows(&[]);
    let rows = || serde_json::Value::from_iter((10..90).map(|id| json!([id, format!("p{id}"), 1, "x"])));
    std::fs::create_dir_all(table.file("p50/.hoodie")).unwrap();
    std::fs::copy(table.file(".hoodie/hoodie.properties"), table.file("p50/.hoodie/hoodie.properties"))
        .unwrap();
    let before = table.slices();
    assert!(try_write(&table, input(rows()), &[]).unwrap_err().to_string().contains("p50"));
    assert_eq!(table.slices(), before);
    std::fs::remove_dir_all(table.file("p50")).unwrap();
    assert_sound(&table);

    assert_eq!(put(&table, rows(), &[]).files, 80);
    assert_eq!(table.rows().len(), 83);
    assert_sound(&table);
}

#[test]
fn merge_on_read_logs_updates_and_puts_new_keys_in_base_files() {
    let table = three_rows(&[MOR]);
    let before = table.slices();
    let report = put(&table, json!([[1, "a", 6, "new"], [4, "a", 1, "four"], [5, "b", 1, "five"]]), &[]);
    assert_eq!((report.inserted, report.updated), (2, 1));
    let after = table.slices();
    let logged: Vec<_> = after.iter().filter(|slice| !slice.logs.is_empty()).collect();
    assert_eq!((logged.len(), &logged[0].base), (1, &before[0].base));
    assert!(after.len() == 3 && after.iter().all(|slice| slice.base.is_some()));
}

#[test]
fn a_key_moves_with_its_partition_only_under_a_global_index() {
    for kind in every_kind() {
        let table = three_rows(&kind);
        put(&table, json!([[1, "b", 6, "moved"], [2, "b", 4, "late"]]), &[]);
        assert_eq!(table.rows(), ["1|b|6|moved", "2|a|5|two", "3|b|5|three"], "{kind:?}");
        assert_sound(&table);
    }
    let local = ("index.global.enabled", "false");
    let table = three_rows(&[local]);
    put(&table, json!([[1, "b", 6, "second"]]), &[local]);
    assert_eq!(table.rows()[..2], ["1|a|5|one", "1|b|6|second"]);
}

#[test]
fn an_insert_keeps_every_row_and_fills_small_files_only_if_asked() {
    let table = three_rows(&[operation("insert")]);
    put(&table, json!([[1, "a", 1, "again"]]), &[operation("insert")]);
    assert_eq!((table.rows().len(), table.slices().len()), (4, 3));
    put(
        &table,
        json!([[1, "a", 1, "more"], [7, "c", 1, "new"]]),
        &[operation("insert"), ("write.insert.cluster", "true")],
    );
    assert_eq!((table.rows().len(), table.slices().len()), (6, 4));
}

#[test]
fn overwrites_and_partition_deletes_replace_whole_partitions() {
    for kind in every_kind() {
        let table = three_rows(&kind);
        assert_eq!(
            put(&table, json!([[7, "a", 1, "x"], [8, "c1", 1, "y"]]), &[operation("insert_overwrite")])
                .replaced_file_groups,
            1
        );
        assert_eq!(table.rows(), ["3|b|5|three", "7|a|1|x", "8|c1|1|y"]);
        put(&table, json!([[0, "b", 0, null]]), &[operation("delete_partition")]);
        let named = options(&[
            operation("delete_partition"),
            ("hoodie.datasource.write.partitions.to.delete", "c*,none"),
        ]);
        write::write(table.location(), None, &named, &Request::default()).unwrap();
        assert_eq!(table.rows(), ["7|a|1|x"]);
        put(&table, json!([[9, "b", 1, "z"]]), &[operation("insert_overwrite_table")]);
        assert_eq!(last_commit(&table).operation_type.as_deref(), Some("INSERT_OVERWRITE_TABLE"));
        put(&table, json!([[7, "a", 0, "back"]]), &[]);
        assert_eq!(table.rows(), ["7|a|0|back", "9|b|1|z"], "{kind:?}");
        assert_sound(&table);
    }
}

#[test]
fn a_bulk_insert_sorts_by_key_if_asked() {
    let rows = json!([[3, "a", 1, "c"], [1, "a", 1, "a"], [2, "a", 1, "b"]]);
    let table =
        created(rows, &[operation("bulk_insert"), ("write.bulk_insert.sort_input.by_record_key", "true")]);
    assert_eq!(table.try_rows().unwrap(), ["1|a|1|a", "2|a|1|b", "3|a|1|c"]);
}

#[test]
fn many_partitions_and_batches_arrive_whole_in_files_of_bounded_size() {
    let rows = |ids: std::ops::Range<u64>| {
        Vec::from_iter(ids.map(|id| {
            json!([id, format!("p{}", id % 5), 1, format!("{:x}", id.wrapping_mul(0x9e37_79b9_7f4a_7c15))])
        }))
    };
    for name in ["insert", "upsert"] {
        let (table, batches) =
            (vacancy(), (0..6).map(|nth| batch(COLUMNS, rows(nth * 2000..(nth + 1) * 2000).into())));
        let settings = [
            KEY,
            BY_CITY,
            operation(name),
            ("hoodie.parquet.max.file.size", "32KiB"),
            ("write.bucket_assign.tasks", "3"),
        ];
        assert_eq!(try_write(&table, input_of(batches.collect()), &settings).unwrap().inserted, 12_000);
        assert_eq!(table.rows().len(), 12_000);
        assert!(
            table.slices().len() > 5 && table.slices().iter().all(|slice| slice.bytes() < 128 << 10),
            "{name}"
        );
        assert_sound(&table);
    }
}

#[test]
fn added_and_promoted_columns_reach_the_tables_schema() {
    for kind in every_kind() {
        let table = vacancy();
        let first = batch("id long, count int", json!([[1, 1], [2, 2]]));
        try_write(&table, input_of(vec![first]), &[&kind[..], &[KEY]].concat()).unwrap();
        try_write(
            &table,
            input_of(vec![batch("id long, count long, note string", json!([[2, 5_000_000_000u64, "n"]]))]),
            &[],
        )
        .unwrap();
        assert_eq!(table.rows(), ["1|1|null", "2|5000000000|n"], "{kind:?}");
    }
}

#[test]
fn a_bad_record_commits_nothing_unless_it_may_be_set_aside() {
    let table = three_rows(&[]);
    let rows = json!([[4, "a", 1, "fine"], [null, "a", 1, "no key"], [5, "a", null, "no time"]]);
    assert!(try_write(&table, input(rows.clone()), &[]).unwrap_err().to_string().contains("id"));
    assert_eq!(table.rows().len(), 3);
    assert_sound(&table);
    let report = put(&table, rows, &[("write.ignore.failed", "true")]);
    assert_eq!((report.rows, report.rejected, table.rows().len()), (1, 2, 4));
    std::fs::remove_file(report.rejects_file.unwrap()).unwrap();
}

#[test]
fn a_failed_first_write_leaves_no_table() {
    let folder = vacancy();
    try_write(&folder, input(json!([[null, "a", 1, "no key"]])), &[KEY]).unwrap_err();
    assert_eq!(contents(&folder), BTreeMap::new());
}

#[test]
fn options_that_contradict_the_table_are_refused_before_a_byte_is_written() {
    let table = three_rows(&[]);
    let before = contents(&table);
    let commit_time = ("hoodie.write.record.merge.mode", "COMMIT_TIME_ORDERING");
    for setting in
        [MOR, ("hoodie.write.table.version", "8"), ("ordering.fields", "name"), (KEY.0, "name"), commit_time]
    {
        assert_eq!(
            try_write(&table, input(json!([[1, "a", 9, "x"]])), &[setting]).unwrap_err().kind(),
            ErrorKind::Usage,
            "{setting:?}"
        );
    }
    assert_eq!(contents(&table), before);
    let changes_captured = TestTable::cow(9, &columns(COLUMNS))
        .with("hoodie.table.cdc.enabled", "true")
        .with("hoodie.table.cdc.supplemental.logging.mode", "NEWER");
    for table in [changes_captured, TestTable::cow(6, &columns(COLUMNS)).with("hoodie.table.version", "5")] {
        assert_eq!(
            try_write(&table, input(json!([[1, "a", 9, "x"]])), &[]).unwrap_err().kind(),
            ErrorKind::Unsupported
        );
    }
}

#[test]
fn a_version_6_table_that_stores_no_merge_rule_follows_the_writers() {
    let mut table = TestTable::cow(6, &columns(COLUMNS)).with("hoodie.table.precombine.field", "ts");
    table.commit().base("", &file_id(1), json!([[1, "a", 5, "stored"]])).complete();
    put(&table, json!([[1, "a", 4, "late"]]), &[]);
    assert_eq!(table.rows(), ["1|a|5|stored"]);
    put(&table, json!([[1, "a", 4, "late"]]), &[("hoodie.write.record.merge.mode", "COMMIT_TIME_ORDERING")]);
    assert_eq!(table.rows(), ["1|a|4|late"]);
}

#[test]
fn the_fifth_delta_commit_is_followed_by_a_compaction() {
    for version in ["6", "9"] {
        let table = three_rows(&[MOR, ("hoodie.write.table.version", version)]);
        let has_logs = |ts| {
            put(&table, json!([[1, "a", ts, "new"]]), &[]);
            table.slices().iter().any(|slice| !slice.logs.is_empty())
        };
        assert_eq!([6, 7, 8, 9].map(has_logs), [true, true, true, false]);
        assert_eq!(table.rows()[0], "1|a|9|new");
        assert_sound(&table);
    }
}

#[test]
fn updates_go_on_under_a_compaction_that_is_only_scheduled() {
    for version in ["6", "9"] {
        let table = three_rows(&[MOR, ("hoodie.write.table.version", version)]);
        put(
            &table,
            json!([[1, "a", 6, "before"]]),
            &[("compaction.async.enabled", "false"), ("compaction.delta_commits", "1")],
        );
        assert_eq!(table.open().timeline().unwrap().pending().next().unwrap().action, Action::Compaction);
        put(&table, json!([[2, "a", 6, "during"]]), &[NO_SERVICES]);
        put(&table, json!([[3, "b", 6, "after"]]), &[]);
        assert_eq!(table.rows(), ["1|a|6|before", "2|a|6|during", "3|b|6|after"]);
        assert_sound(&table);
    }
}

#[test]
fn clustering_follows_every_fourth_insert_synchronously_or_not() {
    let asynchronous = [("clustering.schedule.enabled", "true"), ("clustering.async.enabled", "true")];
    for (settings, is_inline) in [(&asynchronous[..], false), (&[("hoodie.clustering.inline", "true")], true)]
    {
        let settings = [settings, &[operation("insert")]].concat();
        let table = created(json!([[0, "a", 1, "x"]]), &settings);
        for id in 1..=4 {
            let committed = write::commit(
                &table.open(),
                input(json!([[id, "a", 1, "x"]])),
                &options(&settings),
                &Request::default(),
            )
            .unwrap();
            assert_eq!(committed.report().services.len(), usize::from(is_inline && id == 3));
            assert_eq!(committed.finish().services.len(), usize::from(id == 3));
        }
        assert_eq!((table.slices().len(), table.rows().len(), pending(&table).len()), (2, 5, 0));
    }
}

#[test]
fn random_writes_with_services_agree_with_a_map() {
    let indexes = ["FLINK_STATE", "GLOBAL_RECORD_LEVEL_INDEX", "BUCKET"];
    for (seed, kind) in every_kind().enumerate() {
        let index = indexes[(seed + seed / 3) % 3];
        let eager = [
            ("compaction.delta_commits", "3"),
            ("clean.retain_commits", "2"),
            ("archive.min_commits", "4"),
            ("archive.max_commits", "6"),
        ];
        let settings = [&kind[..], &eager, &[KEY, BY_CITY, BY_TS, ("index.type", index)]].concat();
        let (table, mut model, mut random) =
            (vacancy(), BTreeMap::new(), fastrand::Rng::with_seed(seed as u64));
        for step in 0..12 {
            let name = if step == 0 {
                "upsert"
            } else {
                ["upsert", "upsert", "upsert", "delete"][random.usize(..4)]
            };
            let mut rows = Vec::new();
            for nth in 0..random.u64(1..12) {
                let (id, ts) = (random.u64(..25), step * 100 + nth);
                let city =
                    ["a", "b", "c"][if index == "BUCKET" { id as usize % 3 } else { random.usize(..3) }];
                rows.push(json!([id, city, ts, "x"]));
                match name {
                    "delete" => model.remove(&id),
                    _ => model.insert(id, format!("{id}|{city}|{ts}|x")),
                };
            }
            put(&table, rows.into(), &[&settings[..], &[operation(name)]].concat());
            let mut expected = Vec::from_iter(model.values().cloned());
            expected.sort();
            assert_eq!(table.rows(), expected, "{kind:?} {index} step {step}");
        }
        assert_eq!(
            hoodoo::verify::verify(&table.open(), &options(&[])).unwrap().findings,
            [],
            "{kind:?} {index}"
        );
    }
}
