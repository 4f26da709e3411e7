//! The look-up under a tight memory allowance, which no option can ask for.

use std::collections::BTreeSet;

use hoodoo_testkit::{Rows, TestTable, columns, file_id, json};
use serde_json::Value;

use super::*;

/// Each incoming row's number, with a group and a role that it was given.
fn routes(fixture: &TestTable, rows: &[Value], memory_bytes: u64) -> BTreeSet<(usize, String, String)> {
    let table = Table::open(fixture.location()).unwrap();
    let timeline = table.timeline().unwrap();
    let (view, schema) =
        (View::new(table.storage(), &timeline).unwrap(), TableSchema::load(&table, &timeline).unwrap());
    let options = Options::default().with("index.global.enabled", "true").unwrap();
    let index = Index::open(&table, &view, &schema, &Choice::of(&table, &view, &options).unwrap(), &options);
    let with_meta = |row: &Value| json!(["", "", row[0].to_string(), row[1], null, row[0], row[1], row[2]]);
    let batches = rows.chunks(50).map(|rows| {
        Ok(rows.iter().map(with_meta).collect::<Value>().into_batch(schema.file_schema().fields()))
    });
    let (mut routes, mut start, mut rooms) = (BTreeSet::new(), 0, 0);
    let next_room = |partition: &str| {
        rooms += 1;
        Ok(Room { group: Group::new(partition, format!("new{rooms}")), keys: 25 })
    };
    let sink = |Routed { batch, parts }: Routed| {
        for Part { group, rows, role } in parts {
            let route = |row: u32| (start + row as usize, group.file_id.clone(), format!("{role:?}"));
            routes.extend(rows.into_iter().map(route));
        }
        start += batch.num_rows();
        Ok(())
    };
    index.unwrap().route(Intent::Upsert, memory_bytes, batches.clone(), || batches, next_room, sink).unwrap();
    routes
}

#[test]
fn a_look_up_on_disk_routes_as_one_in_memory_does() {
    let mut table =
        TestTable::mor(9, &columns("id long, city string, ts long")).partitioned_by("city").ordered_by("ts");
    let stored = |ids: std::ops::Range<u32>, city, ts| Value::from_iter(ids.map(|id| json!([id, city, ts])));
    let commit = table.commit().base("a", &file_id(0), stored(0..100, "a", 5));
    commit.base("b", &file_id(1), stored(100..200, "b", 5)).complete();
    table.commit().log("a", &file_id(0), stored(50..100, "a", 7)).complete();

    let known = [
        json!([0, "a", 6]),
        json!([1, "b", 6]),
        json!([50, "b", 6]),
        json!([900, "a", 1]),
        json!([900, "a", 2]),
    ];
    let route = |row, id: &str, role: &str| (row, id.to_owned(), role.to_owned());
    let expected = [
        route(0, &file_id(0), "Change"),
        route(1, &file_id(0), "Leave"),
        route(1, "new1", "Sole"),
        route(3, "new2", "New"),
        route(4, "new2", "New"),
    ];
    assert_eq!(routes(&table, &known, 64 << 20), expected.into());

    let mut random = fastrand::Rng::with_seed(1);
    let rows = (0..600).map(|_| json!([random.u32(..300), random.choice(["a", "b"]), random.u32(3..9)]));
    let rows = Vec::from_iter(rows);
    assert_eq!(routes(&table, &rows, 16 << 10), routes(&table, &rows, 64 << 20));
}
