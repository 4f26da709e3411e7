use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use hoodoo::read::{Query, Skipped};
use hoodoo_testkit::{TestTable, columns, file_id, json};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use serde_json::Value;

use super::{filtered, try_scan};
use crate::writes::*;

/// Checks that skipping changes no row, and returns the rows, the groups skipped and the share scanned.
#[track_caller]
fn scan(table: &TestTable, sql: &str) -> (Vec<String>, Skipped, f64) {
    let (rows, report) = try_scan(table, &filtered(sql)).unwrap();
    // Nothing is skipped for a condition in this form.
    let (all, whole) = try_scan(table, &filtered(&format!("NOT (({sql}) IS NOT TRUE) OR 1 = 0"))).unwrap();
    assert_eq!((whole.skipped.total(), &rows), (0, &all), "{sql}");
    (rows, report.skipped, report.bytes_scanned as f64 / whole.bytes_scanned as f64)
}

fn small_pages() -> WriterPropertiesBuilder {
    let groups =
        WriterProperties::builder().set_max_row_group_row_count(Some(500)).set_dictionary_enabled(false);
    groups.set_data_page_row_count_limit(50).set_write_batch_size(10)
}

#[test]
fn row_groups_and_pages_are_skipped_by_any_ordered_type() {
    let mut table = TestTable::cow(9, &columns("id long, name string, price decimal(12;2), tags list<long>"));
    let row = |id: i64| {
        let name = (id % 1000 >= 100).then(|| format!("{}{id:04}", "long ".repeat(id as usize / 1500 * 20)));
        json!([id, name, format!("{}.50", id - 1000), vec![id; id as usize % 3]])
    };
    table
        .commit()
        .base_with("", "f", (0..2000).map(row).collect::<Value>(), small_pages().build(), None)
        .complete();
    for (sql, rows, most) in [
        ("id = 777", 1, 0.04),
        ("id BETWEEN 490 AND 510 OR id > 1990", 30, 0.15),
        ("id IN (1, 2, 1001) AND name IS NULL", 3, 0.06),
        ("id NOT BETWEEN 10 AND 1989", 20, 0.1),
        ("name IS NULL", 200, 0.12),
        ("name LIKE '07%'", 100, 0.1),
        ("name LIKE 'long%1999'", 1, 0.7),
        ("price < -990", 11, 0.04),
        ("price > -1 AND price < 1", 1, 0.06),
        ("id > 5000", 0, 0.0),
    ] {
        let (found, _, share) = scan(&table, sql);
        assert!(found.len() == rows && share <= most, "{sql}: {} rows, {share}", found.len());
    }
}

#[test]
fn nan_and_signed_zeros_are_found_whatever_the_statistics_say() {
    let values = [-0.0, -1.0, f64::NAN, 1.0, 0.0, 2.0];
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..6));
    let rows =
        RecordBatch::try_from_iter([("id", ids), ("x", Arc::new(Float64Array::from(values.to_vec())))])
            .unwrap();
    let (mut foreign, own) = (TestTable::cow(9, &columns("id long, x double")), vacancy());
    for pair in 0..3 {
        let pair = rows.slice(2 * pair, 2);
        try_write(&own, input_of(vec![pair.clone()]), &[KEY, operation("insert")]).unwrap();
        let name = file_id(foreign.slices().len());
        foreign.commit().base("", &name, pair).complete();
    }
    for table in [foreign, own] {
        for (sql, rows) in
            [("x > 5", 1), ("x = 'NaN'", 1), ("x = 0", 2), ("x >= 0", 5), ("x < 0", 1), ("x <> 1", 5)]
        {
            assert_eq!(scan(&table, sql).0.len(), rows, "{sql}");
        }
        assert!(scan(&table, "x < 0").1.total() > 0);
    }
}

#[test]
fn statistics_of_an_older_type_are_used_only_if_they_keep_their_order() {
    let mut table = TestTable::cow(9, &columns("id long, grown int, text int"));
    table.commit().base("", "f", json!([[1, 9, 9], [2, 10, 10]])).complete();
    table.evolve(&columns("id long, grown long, text string, added string"));
    table.commit().base("", "g", json!([[3, 50, "5", "x"]])).complete();
    assert_eq!(scan(&table, "grown > 10").1.by_footer, 1);
    assert_eq!(scan(&table, "text = '10' OR text = '9'").0.len(), 2);
    assert_eq!(scan(&table, "added IS NULL").0.len(), 2);
}

#[test]
fn partitions_are_skipped_by_their_paths() {
    let rows = json!([
        [1, "a/b", 1, "x"],
        [2, "50%25", 1, "x"],
        [3, null, 1, "x"],
        [4, "", 1, "x"],
        [5, "city=z", 1, "x"]
    ]);
    let style = |key| (key, "true");
    for settings in [
        &[][..],
        &[style("hoodie.datasource.write.hive_style_partitioning")],
        &[style("hoodie.datasource.write.partitionpath.urlencode")],
    ] {
        let table = created(rows.clone(), settings);
        for sql in ["city = 'a/b'", "city = '50%25'", "city IS NULL", "city = ''", "city = 'city=z'"] {
            let (found, skipped, _) = scan(&table, sql);
            assert!(found.len() == 1 && skipped.by_partition >= 2, "{settings:?} {sql} {skipped:?}");
        }
    }
    let table = vacancy();
    put(&table, json!([[1, "a", 9, "x"], [2, "a", 10, "x"]]), &[KEY, (BY_CITY.0, "ts,city")]);
    assert_eq!(scan(&table, "ts > 9").1.by_partition, 1);
    assert_eq!(scan(&table, "_hoodie_partition_path = '9/a'").1.by_partition, 1);
}

#[test]
fn logs_decide_which_rows_pass() {
    for version in ["6", "9"] {
        let settings = [MOR, ("hoodie.write.table.version", version)];
        let table = created(json!([[1, "a", 5, "old"], [2, "a", 5, "old"], [3, "b", 5, "other"]]), &settings);
        put(&table, json!([[1, "a", 6, "new"], [2, "a", 4, "late"]]), &[]);
        assert_eq!(scan(&table, "name = 'new'").0, ["1|a|6|new"]);
        assert_eq!(scan(&table, "name = 'old'").0, ["2|a|5|old"]);
        assert_eq!(scan(&table, "name = 'late' OR ts = 4").0, [""; 0]);
        let unmerged = Query { read_optimized: true, ..filtered("name = 'old'") };
        assert_eq!(try_scan(&table, &unmerged).unwrap().0.len(), 2);
    }
}

#[test]
fn the_metadata_table_spares_opening_files() {
    let spec = "id long, name string, price decimal(12;2)";
    for version in ["8", "9"] {
        let table = vacancy();
        for id in 0..3 {
            let rows = batch(spec, json!([[id, format!("n{id}"), format!("-{id}.25")]]));
            let settings = [KEY, MOR, ("hoodie.write.table.version", version)];
            try_write(&table, input_of(vec![rows]), &[&settings[..], &[operation("insert")]].concat())
                .unwrap();
        }
        try_write(&table, input_of(vec![batch(spec, json!([[0, "n5", "7.00"]]))]), &[]).unwrap();
        for (sql, skipped) in [("id = 2", 2), ("name > 'n4'", 2), ("price = -1.25", 2), ("price > 6.999", 2)]
        {
            let (rows, found, _) = scan(&table, sql);
            assert_eq!((rows.len(), found.by_statistics), (1, skipped), "{version} {sql}");
        }
    }
}

#[test]
fn record_and_bucket_indexes_lead_to_the_groups_of_keys() {
    let (bucket, ring) = (("index.type", "BUCKET"), ("hoodie.index.bucket.engine", "CONSISTENT_HASHING"));
    let rows = |city| (0..40).map(move |id| json!([id, city, 1, "x"]));
    for settings in [&[bucket][..], &[bucket, MOR, ring], &[bucket, (KEY.0, "id,name")]] {
        let table = created(rows("a").chain(rows("b")).collect(), settings);
        let (found, skipped, _) = scan(&table, "id = 7 AND name = 'x'");
        assert_eq!((found.len(), skipped.by_index), (2, 6), "{settings:?}");
        assert_eq!(scan(&table, "id IN (1, 2, 3, 4, 99) AND name IN ('x', 'y')").0.len(), 8);
    }
    let table = created(
        json!([[1, "a", 1, "x"], [9, "a", 1, "x"], [5, "b", 1, "x"]]),
        &[MOR, ("index.type", "RECORD_INDEX")],
    );
    let first = table.slices()[0].base_instant.clone();
    assert_eq!(scan(&table, "id = 5").1.by_index, 1);
    assert_eq!(scan(&table, "_hoodie_record_key = '6'").1.by_index, 2);
    put(&table, json!([[5, "b", 2, null]]), &[operation("delete")]);
    assert_eq!(scan(&table, "id = 5").0, [""; 0]);
    for query in [
        Query { as_of: Some(first), ..filtered("id = 5") },
        Query { read_optimized: true, ..filtered("id = 5") },
    ] {
        assert_eq!(try_scan(&table, &query).unwrap().0, ["5|b|1|x"]);
    }
}
