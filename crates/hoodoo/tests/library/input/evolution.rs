//! Input for a table that has a schema.

use std::sync::Arc;

use arrow::array::{Float32Array, Float64Array, Int32Array, Int64Array};
use hoodoo::input::NewColumns;

use super::{assert_fails, batch, case, csv, json};

#[test]
fn names_match_in_any_case_and_order_and_missing_columns_are_null() {
    let case = json(r#"{"AT":{"LAT":1.5},"order id":"7"}"#)
        .table("Order_ID int, at struct<lat float, lon float>, note string");
    let loaded = case.load();
    loaded.is("Order_ID Int32, at {lat Float32, lon Float32}, note Utf8", &["7|{lat: 1.5, lon: ~}|~"]);
    assert_eq!(loaded.schema.avro_json(), case.table.unwrap().avro_json());
}

#[test]
fn columns_that_the_write_needs_must_be_there() {
    csv("name\nx\n").table("id long, name string").key("ID").fails_with("lacks column ID, which is a key");
    csv("name\nx\n")
        .table("id long not null, name string")
        .fails_with("lacks column id, which cannot be null");
    csv("x,y\na,b\n")
        .table("id long, name string")
        .fails_with("none of the input's columns is one of the table's");
}

#[test]
fn new_columns_are_added_at_any_depth() {
    let text = r#"{"extra":1.5,"id":1,"stops":[{"city":"x","zip":"01"}],"unknown":null}"#;
    let case = || json(text).table("id long, stops array<struct<city string>>");
    let loaded = case().load();
    loaded.is("id Int64, stops [{city Utf8, zip Utf8}], extra Float64", &["1|[{city: x, zip: 01}]|1.5"]);
    assert_eq!(loaded.notes[..2], ["added column stops.zip (string)", "added column extra (double)"]);
    assert!(
        loaded.schema.avro_json().ends_with(r#"{"name":"extra","type":["null","double"],"default":null}]}"#)
    );

    let choosing = |choice| case().set(|it| it.new_columns = Some(choice));
    choosing(NewColumns::Ignore).load().is("id Int64, stops [{city Utf8}]", &["1|[{city: x}]"]);
    choosing(NewColumns::Refuse).fails_with("that the schema lacks");
}

#[test]
fn a_misspelt_column_does_not_wipe_the_real_one() {
    let case = || csv("id,amuont\n1,2\n").table("id long, amount long");
    case().fails_with("lacks column amount and has a new one, amuont, which looks like a typo");
    csv("id,amount\n1,2\n")
        .file("b.csv", "id,amuont\n1,2\n")
        .table("id long, amount long")
        .fails_with("a typo");
    json(r#"{"amount":1} {"amuont":2}"#).table("amount long").fails_with("a typo");
    assert_eq!(csv("price,prices\n1,2\n").table("price long").load().rows(), ["1|2"]);
    let confirmed = case().set(|it| it.new_columns = Some(NewColumns::Add)).load();
    confirmed.is("id Int64, amount Int64, amuont Int64", &["1|~|2"]);
    assert_eq!(csv("id,line2\n1,b\n").table("id long, line1 string").load().rows(), ["1|~|b"]);
}

#[test]
fn typed_input_promotes_only_where_no_stored_value_changes() {
    let rows = |last: f64| {
        batch([
            ("id", Arc::new(Int64Array::from(vec![1]))),
            ("a", Arc::new(Int64Array::from(vec![1 << 40]))),
            ("b", Arc::new(Float64Array::from(vec![0.5]))),
            ("c", Arc::new(Int32Array::from(vec![3]))),
            ("d", Arc::new(Float32Array::from(vec![0.1]))),
            ("e", Arc::new(Float64Array::from(vec![last]))),
        ])
    };
    let case = case().table("id int, a int, b float, c long, d double, e long").key("id");
    let loaded = case.read_batch(rows(4.0)).unwrap();
    loaded.is("id Int32, a Int64, b Float64, c Int64, d Float64, e Int64", &["1|1099511627776|0.5|3|0.1|4"]);
    assert_eq!(
        loaded.notes,
        ["promoted column a from int to long", "promoted column b from float to double"]
    );
    assert_fails(case.read_batch(rows(4.5)), "row 1, column e: \"4.5\" is more precise than the type long");
}

#[test]
fn a_column_list_promotes_as_hudi_allows() {
    let case = |list| csv("id,a,b\n1,2.5,x\n").table("id int, a long, b int").key("id").schema(list);
    case("a double, b string, c date").load().is("id Int32, a Float64, b Utf8, c Date32", &["1|2.5|x|~"]);
    case("a int").fails_with("column a cannot change from long to int");
    case("id string").fails_with("it is a key, partition or ordering column");
}

#[test]
fn evolving_keeps_the_rest_of_the_avro_schema() {
    let fields = r#"{"name":"n","type":"int","doc":"kept","default":3},{"name":"k","type":{"type":"enum","name":"k","symbols":["A"]}}"#;
    let schema = format!(r#"{{"type":"record","name":"r","namespace":"x","fields":[{fields}]}}"#);
    let loaded = csv("k\nA\n").table(&schema).schema("n long").load();
    assert_eq!(
        (loaded.schema.avro_json(), loaded.rows()),
        (schema.replace("int", "long").as_str(), vec!["3|A".to_owned()])
    );
}

#[test]
fn a_delete_reads_only_its_keys() {
    let table = "id long not null, ts long, name string not null, at struct<x int not null> not null, n int";
    let mut case = csv("ID,n,other\n1,junk,01/02/2024\n").table(table).key("id");
    case.only = Some(vec!["id".into(), "ts".into()]);
    case.load().is("id Int64, ts Int64, name Utf8, at {x Int32}, n Int32", &["1|~||{x: 0}|~"]);
    case.file("keyless.csv", "ts\n1\n").fails_with("keyless.csv: the input lacks column id");
}
