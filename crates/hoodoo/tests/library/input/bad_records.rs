//! Records that cannot be written.

use std::sync::Arc;

use arrow::array::StringArray;
use hoodoo::input::Fault;
use serde_json::json as value;

use super::{batch, case, csv, json, parquet};

#[test]
fn a_value_that_a_cast_would_change_names_its_file_line_and_column() {
    for (data_type, text, reason) in [
        ("int", "abc", "is not a valid int"),
        ("int", "NULL", "is not a valid int (if it stands for null in CSV, pass --null 'NULL')"),
        ("int", "3000000000", "is out of range for the type int"),
        ("long", "1.5", "is more precise than the type long"),
        ("long", "9223372036854775808", "is out of range"),
        ("double", "9007199254740993", "has more digits than a double keeps"),
        ("float", "1e39", "is out of range"),
        ("decimal(5,2)", "1.0051", "is more precise than the type decimal(5,2)"),
        ("decimal(5,2)", "1000", "is out of range"),
        ("boolean", "2", "is not a valid boolean"),
        ("date", "2024-02-30", "is not a valid date"),
        ("date", "2024-02-01 10:00", "is more precise"),
        ("timestamp", "1700000000", "is not a valid timestamp"),
        ("timestamp", "2024-02-01T10:00:00.1234567Z", "is more precise"),
        ("timestamp_ntz", "2024-02-01T10:00:00+01:00", "has a time zone"),
        ("bytes", "xyz", "is not bytes in hexadecimal"),
    ] {
        let case = csv(format!("id,v\n1,\n\n2,{text}\n")).table(&format!("id long, v {data_type}"));
        case.fails_with(&format!("in.csv, line 4, column v: \"{text}\" {reason}"));
    }
}

#[test]
fn other_spellings_of_a_value_are_no_fault() {
    let table = "a int, b boolean, c decimal(5,2), d date, e bytes, f float, g array<int>";
    let loaded = csv("a,b,c,d,e,f,g\n 12.0 ,yes,-1.500e1,20240131,00fF,0.1,\"[1, 2]\"\n").table(table).load();
    assert_eq!(loaded.rows(), ["12|true|-15.00|2024-01-31|00ff|0.1|[1, 2]"]);
    assert_eq!(csv("v\n3.14159265358979\n").schema("v float").load().rows(), ["3.1415927"]);
}

#[test]
fn a_nested_fault_names_its_path() {
    let table = "id long not null, at struct<tags array<int>>";
    json("{\"id\":1,\"at\":{\"tags\":[1,2]}}\n{\"id\":2,\"at\":{\"tags\":[3,\"x\"]}}")
        .table(table)
        .fails_with("line 2, column at.tags: \"x\" is not a valid int");
    json(r#"{"id":1,"at":7}"#).table(table).fails_with("line 1, column at: \"7\" is not an object");
    json("{\"id\":1}\n{\"id\":null}").table(table).fails_with("line 2, column id: the value is missing");
}

#[test]
fn damaged_text_is_named() {
    csv("a,b\n1,2\n3\n").fails_with("line 3: the record has 1 field, but the header has 2");
    csv("a,b\n1,\"x\"y\n").fails_with("line 2: a quoted field goes on after its closing quote");
    csv("a,b\n1,2\n3,\"x\n4,y\n").fails_with("line 3: a quote is never closed");
    json("{\"a\":1}\n{\"a\":\n{\"a\":3}").fails_with("line 2: it is not valid JSON: expected a value");
    json("[{\"a\":1},\n{\"a\":2}").fails_with("line 2: the file ends before its array does");
    json("[1]").fails_with("\"1\" is not a JSON object");
}

#[test]
fn limits_are_refusals() {
    json(format!("{{\"a\":{}", "[".repeat(100_000) + &"]".repeat(100_000) + "}"))
        .fails_with("nests more than 24 levels");
    csv(format!("a\n\"{}", "x".repeat(17 << 20))).fails_with("line 2: the record is longer than 16 MiB");
    json((0..10_001).map(|key| format!("{{\"m\":{{\"k{key}\":1}}}}\n")).collect::<String>())
        .fails_with("more than 10000 columns");
}

#[test]
fn ignored_failures_go_to_the_rejects_file_in_order() {
    let case = csv("id,n\n1,x\n2,2\n3\nfour,y\n5,5\n").table("id long, n int").ignoring_failures();
    let loaded = case.load();
    assert_eq!((loaded.rows(), loaded.rejects.count()), (vec!["2|2".to_owned(), "5|5".to_owned()], 3));
    let rejected = loaded.rejected();
    assert_eq!(
        rejected[0],
        value!({"file": case.path("in.csv"), "line": 2, "column": "n", "value": "x", "reason": "is not a valid int", "record": "1,x"})
    );
    assert_eq!(rejected.iter().map(|it| it["line"].as_u64().unwrap()).collect::<Vec<_>>(), [2, 4, 5]);

    let case = json("{\"id\":1}\nnonsense\n{\"id\":[]}\n{\"id\":4}").table("id long").ignoring_failures();
    let loaded = case.load();
    assert_eq!((loaded.rows(), loaded.rejects.count()), (vec!["1".to_owned(), "4".to_owned()], 2));
}

#[test]
fn a_later_stage_names_a_row_by_its_place_in_the_file() {
    let rows = batch([("n", Arc::new(StringArray::from(vec!["1", "2", "3", "x", "5", "6"])))]);
    let case = case().file("in.parquet", parquet(&rows, 3)).table("n int").ignoring_failures();
    let opened = case.files().open(&case.target()).unwrap();
    let second = opened.batches.last().unwrap().unwrap();
    let rest = opened.rejects.remove(second, vec![Fault::new(1, "n", "the key is taken")]).unwrap();
    assert_eq!((rest.rows.num_rows(), opened.rejects.count()), (1, 2));
    let written = std::fs::read_to_string(opened.rejects.file().unwrap()).unwrap();
    assert!(written.contains(r#""row":4,"#) && written.contains(r#""row":6,"#), "{written}");
}

#[test]
fn no_damage_makes_a_reader_panic() {
    let mut random = fastrand::Rng::with_seed(3);
    let samples = [
        ("in.csv", "Title\nid;d;n;s\n1;31.01.2024 10:00;1.234,5;\"é\"\"\n\"\r\n2;Feb 1, 2024;-1e3;x\n"),
        (
            "in.json",
            "[{\"a\":[1,{\"b\":\"\\u00e9é\"}],\"d\":\"2024-01-01T00:00:00.5+01:00\"},\n{\"a\":null,\"n\":-1.5e3}]",
        ),
        ("in.jsonl", "{\"a\":[1,2],\"s\":\"é\"}\n{\"a\":{},\"n\":1e308}\n"),
    ];
    for (name, sample) in samples.iter().cycle().take(600) {
        let mut bytes = sample.as_bytes().to_vec();
        for _ in 0..3 {
            let at = random.usize(..bytes.len());
            bytes[at] = bytes[random.usize(..bytes.len())];
        }
        let case = case().file(name, &bytes).ignoring_failures();
        let message = case.read(case.files()).err().map(|error| error.to_string()).unwrap_or_default();
        assert!(!message.contains("cannot be decoded"), "{}", String::from_utf8_lossy(&bytes));
    }
}
