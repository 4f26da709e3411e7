//! The types that a new table gets from text.

use super::{case, csv, json};

/// The type and the values of a CSV column with these cells.
#[track_caller]
fn column(cells: &[&str], data_type: &str, values: &[&str]) {
    let lines: String = cells.iter().map(|cell| format!("{cell},x\n")).collect();
    let rows: Vec<_> = values.iter().map(|value| format!("{value}|x")).collect();
    let rows: Vec<_> = rows.iter().map(String::as_str).collect();
    csv(format!("v,w\n{lines}")).key("v").load().is(&format!("v {data_type}, w Utf8"), &rows);
}

#[test]
fn plain_values_get_their_types() {
    column(&["1", "-20", ""], "Int64", &["1", "-20", "~"]);
    column(&["1", "2.50", "1e3", "NaN"], "Float64", &["1.0", "2.5", "1000.0", "NaN"]);
    column(&["true", "FALSE"], "Boolean", &["true", "false"]);
    column(&["2024-02-29"], "Date32", &["2024-02-29"]);
    let moments = ["2024-01-01", "2024-01-01 10:00:00.5", "2024-01-01T12:00:00+02:00"];
    column(
        &moments,
        "Instant",
        &["2024-01-01T00:00:00Z", "2024-01-01T10:00:00.500Z", "2024-01-01T10:00:00Z"],
    );
    column(&["", ""], "Utf8", &["~", "~"]);
}

#[test]
fn what_a_type_would_damage_stays_text() {
    for cells in [
        ["12", "007"],
        ["+4930123", "+4930124"],
        ["123 456 789", "1"],
        ["1", "NA"],
        ["Nan", "Inf"],
        ["1", "true"],
        ["1e400", "1"],
        ["1.2.24", "1.3.24"],
        ["2024-02-30", "2024-02-01"],
        ["13/01/2024", "01/13/2024"],
        ["2024-01-01T00:00:00.123456789Z", "2024-01-01"],
        ["1234567890123456789012345678901234567890", "1"],
    ] {
        column(&cells, "Utf8", &cells);
    }
    column(&["\"1,5\"", "\"2,3\""], "Utf8", &["1,5", "2,3"]);
}

#[test]
fn long_numbers_keep_every_digit() {
    let ends = ["9223372036854775807", "-9223372036854775808"];
    column(&ends, "Int64", &ends);
    column(&["9223372036854775808", "1"], "Decimal128(38, 0)", &["9223372036854775808", "1"]);
    column(&["9007199254740993", "0.5"], "Decimal128(38, 1)", &["9007199254740993.0", "0.5"]);
    column(&["0.12345678901234567891"], "Decimal128(38, 20)", &["0.12345678901234567891"]);
    column(&["0.30000000000000004", "5e-324"], "Float64", &["0.30000000000000004", "5e-324"]);
}

#[test]
fn every_printed_double_is_a_double_again() {
    let mut random = fastrand::Rng::with_seed(7);
    let doubles = (0..2000).map(|_| f64::from_bits(random.u64(..))).filter(|value| value.is_finite());
    let doubles: Vec<_> = doubles.collect();
    let loaded =
        csv(format!("v\n{}", doubles.iter().map(|it| format!("{it:e}\n")).collect::<String>())).load();
    assert_eq!(loaded.types(), "v Float64");
    assert_eq!(loaded.rows().iter().map(|row| row.parse::<f64>().unwrap()).collect::<Vec<_>>(), doubles);
}

#[test]
fn a_type_may_change_on_the_last_line_or_in_a_later_file() {
    let lines: String = (0..20_000).map(|row| format!("{row},{row},{row}\n")).collect();
    let loaded = csv(format!("a,b,c\n{lines}0.5,1,1\n")).file("later.jsonl", r#"{"B":"x","d":true}"#).load();
    assert_eq!(loaded.types(), "a Float64, b Utf8, c Int64, d Boolean");
    let rows = loaded.rows();
    assert!(rows[..20_000].iter().enumerate().all(|(at, row)| *row == format!("{at}.0|{at}|{at}|~")));
    assert_eq!(rows[20_000..], ["0.5|1|1|~", "~|x|~|true"]);
}

#[test]
fn json_keeps_its_nesting_its_strings_and_its_digits() {
    json(concat!(
        r#"{"id":"12","big":18446744073709551616,"at":{"x":1},"tags":[],"none":null,"empty":{}}"#,
        "\n",
        r#"{"id":"\u00e9\"","at":{"y":[{"z":1.5}]},"tags":["a",null],"big":1}"#
    ))
    .load()
    .is(
        "id Utf8, big Decimal128(38, 0), at {x Int64, y [{z Float64}]}, tags [Utf8], none Utf8, empty Utf8",
        &["12|18446744073709551616|{x: 1, y: ~}|[]|~|{}", "é\"|1|{x: ~, y: [{z: 1.5}]}|[a, ~]|~|~"],
    );
}

#[test]
fn json_values_of_different_kinds_become_their_text() {
    json(r#"[{"v":1.50},{"v":{"a": [1]}},{"v":"x"}]"#).load().is("v Utf8", &["1.50", r#"{"a": [1]}"#, "x"]);
}

#[test]
fn names_become_valid_avro_names() {
    let loaded = csv(",Order ID,2nd,größe,a.b\n1,2,3,4,5\n").key("Order_ID").load();
    loaded.is("column_1 Int64, Order_ID Int64, _2nd Int64, größe Int64, a_b Int64", &["1|2|3|4|5"]);
    assert!(loaded.notes.contains(&"named column \"Order ID\" Order_ID, as Avro requires".to_owned()));
}

#[test]
fn names_that_a_table_cannot_tell_apart_are_refused() {
    csv("id,a b,A_B\n1,2,3\n").fails_with("two columns, \"a b\" and \"A_B\", have one name");
    csv("id,id\n1,2\n").fails_with("two columns");
    json(r#"{"id":1,"ID":2}"#).fails_with("line 1, column ID: the record has this name twice");
}

#[test]
fn meta_columns_are_dropped_and_a_changelog_is_refused() {
    csv("_hoodie_commit_time,_hoodie_record_key,id\n20240101,k,1\n").load().is("id Int64", &["1"]);
    csv("_hoodie_operation,id\n-D,1\n").fails_with("changelog");
}

#[test]
fn a_column_list_types_some_columns_or_orders_all() {
    let text = "id,zip,price\n1,10115,2.5\n";
    csv(text).schema("ZIP string").load().is("id Int64, ZIP Utf8, price Float64", &["1|10115|2.5"]);
    csv(text)
        .schema(
            "price: decimal(9, 2), `id` INT not null, zip string, more map<string, array<struct<a date>>>",
        )
        .load()
        .is(
            "price Decimal128(9, 2), id Int32, zip Utf8, more Map{key Utf8, value [{a Date32}]}",
            &["2.50|1|10115|~"],
        );
    csv(text).schema("id lng").fails_with("\"lng\" is not one of the types");
    csv(text).schema("id long zip string").fails_with("expected a comma before \"zip string\"");
    csv(text).schema("missing.avsc").fails_with("--schema: cannot read missing.avsc");
}

#[test]
fn an_avro_schema_is_taken_as_it_is() {
    let schema = r#"{"type":"record","name":"r","doc":"kept","fields":[{"name":"id","type":"int"},
        {"name":"kind","type":{"type":"enum","name":"k","symbols":["A","B"]},"default":"B"}]}"#;
    let with = |text: &str| {
        let case = json(text).put("r.avsc", schema);
        let path = case.path("r.avsc");
        case.schema(path.to_str().unwrap())
    };
    let loaded = with(r#"{"id":1} {"id":2,"kind":"A"}"#).load();
    loaded.is("id Int32, kind Utf8", &["1|B", "2|A"]);
    assert_eq!(loaded.schema.avro_json(), schema);
    with(r#"{"id":1,"kind":"C"}"#).fails_with("column kind: \"C\" is not one of A,B");
    with(r#"{"id":1,"other":2}"#).fails_with("column other that the schema lacks");
}

#[test]
fn an_empty_input_makes_no_table_but_suits_one() {
    case().file("in.csv", "").fails_with("no columns");
    json("[]").table("id long not null").key("id").load().is("id Int64", &[]);
    csv("id,name\n").fails_with("no values");
    csv("id\n").table("id long not null").key("id").load().is("id Int64", &[]);
}

#[test]
fn an_empty_string_alone_on_its_line_is_a_row() {
    csv("name\nx\n\n\"\"\n").load().is("name Utf8", &["x", ""]);
}

#[test]
fn a_stray_word_among_numbers_is_pointed_out() {
    let loaded = csv("id,n,name\n1,n/a,a\n2,5,b\n3,6,7\n").load();
    assert_eq!(loaded.types(), "id Int64, n Utf8, name Utf8");
    let [note] = &loaded.notes[..] else { panic!("{:?}", loaded.notes) };
    assert!(note.ends_with("in.csv: column n is a string because of \"n/a\" on line 2"), "{note}");
}

#[test]
fn ledger_negatives_are_numbers_where_they_have_a_fraction() {
    column(&["(1.50)", "2.25-", "3"], "Float64", &["-1.5", "-2.25", "3.0"]);
    column(&["(1)", "2"], "Utf8", &["(1)", "2"]);
}

#[test]
fn keys_that_differ_as_text_stay_different() {
    let mut case = csv("version,n\n1.1,1.1\n1.10,1.10\n");
    case.options.set("hoodie.datasource.write.recordkey.field", "version").unwrap();
    case.load().is("version Utf8, n Float64", &["1.1|1.1", "1.10|1.1"]);
}
