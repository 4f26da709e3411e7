//! Files as people and spreadsheets save them.

use hoodoo::input::{DateOrder, DecimalMark};

use super::{Case, csv, json};

const TYPES: &str = "id Int64, name Utf8, price Float64, day Date32";
const ROWS: [&str; 2] = ["1|Zoë, Jr|1234.5|2024-01-31", "2|~|0.25|2024-02-01"];
const CLEAN: &str = "id,name,price,day\n1,\"Zoë, Jr\",1234.5,2024-01-31\n2,,0.25,2024-02-01\n";

/// For a new table with a key and without, and for an existing one.
#[track_caller]
fn loads_as_clean(case: impl Fn() -> Case) {
    case().load().is(TYPES, &ROWS);
    case().key("id").load().is(TYPES, &ROWS);
    case().table("id long, name string, price double, day date").load().is(TYPES, &ROWS);
}

#[test]
fn csv_loads_alike_however_it_was_saved() {
    let semicolons = "id;name;price;day\n1;Zoë, Jr;1.234,5;31.01.2024\n2;;0,25;01.02.2024\n";
    for text in [
        CLEAN.to_owned(),
        format!("\u{FEFF}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace('\n', "\n\n,,,\n  \n"),
        CLEAN.replace('\n', ",,\n"),
        format!("Sales report,,,\nExported,2024-03-01\n\n{CLEAN}"),
        format!("# made by hand\n{CLEAN}"),
        CLEAN.replace("\n2,", "\nid,name,price,day\n2,"),
        CLEAN.replace("1234.5", "\"1,234.50\""),
        semicolons.to_owned(),
        format!("sep=;\n{semicolons}"),
        semicolons.replace(';', "\t"),
        semicolons.replace(';', "|"),
        "id, name, price, day\n1, \"Zoë, Jr\", 1234.5, 2024-01-31\n2, , 0.25, 2024-02-01".to_owned(),
        ",id,name,price,day\n,1,\"Zoë, Jr\",1234.5,2024-01-31\n,2,,0.25,2024-02-01".to_owned(),
        r#""id","name","price","day"/"1","Zoë, Jr","1234.5","2024-01-31"/"2","","0.25","2024-02-01""#
            .replace('/', "\n"),
    ] {
        println!("{text:?}");
        loads_as_clean(|| csv(&text));
    }
}

#[test]
fn usual_spellings_of_dates_load_alike() {
    for (first, second) in [
        ("2024/1/31", "2024/02/01"),
        ("31/01/2024", "01/02/2024"),
        ("1/31/2024", "2/1/2024"),
        ("31-Jan-2024", "1 February 2024"),
        ("\"Jan 31, 2024\"", "\"Thursday, February 1st, 2024\""),
    ] {
        loads_as_clean(|| csv(CLEAN.replace("2024-01-31", first).replace("2024-02-01", second)));
    }
    let times =
        "at\n1/31/2024 12:05 AM\n2/1/2024 1:05:09 pm\n2024-02-01 10:00:00 UTC\n2024-02-01 10:00:00-0130";
    let moments =
        ["2024-01-31T00:05:00Z", "2024-02-01T13:05:09Z", "2024-02-01T10:00:00Z", "2024-02-01T11:30:00Z"];
    csv(times).load().is("at Instant", &moments);
}

#[test]
fn other_encodings_load_by_their_mark_or_their_name() {
    let utf16: Vec<_> = format!("\u{FEFF}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    loads_as_clean(|| csv(&utf16));
    let latin1: Vec<_> = CLEAN.chars().map(|it| it as u8).collect();
    csv(&latin1).fails_with("line 2: the text is not UTF-8 (name its encoding with --encoding");
    loads_as_clean(|| csv(&latin1).set(|it| it.encoding = Some("latin1".into())));
}

#[test]
fn json_loads_alike_however_it_was_laid_out() {
    let first = r#"{"id":1,"name":"Zo\u00eb, Jr","price":1234.5,"day":"2024-01-31"}"#;
    let second = r#"{"id":2,"price":0.25,"day":"2024-02-01"}"#;
    let spread = |record: &str| record.replace("{", "{\n  ").replace(",\"", ",\n  \"");
    for text in [
        format!("{first}\n{second}"),
        format!("\u{FEFF}\r\n{first}\r\n\r\n{second}\r\n"),
        format!("{first}{second}"),
        format!("[{first},{second}]"),
        format!("[\n{},\n{}\n]\n", spread(first), spread(second)),
        format!("{}\n{}\n", spread(first), spread(second)),
    ] {
        println!("{text:?}");
        loads_as_clean(|| json(&text));
    }
}

#[test]
fn an_ambiguous_date_names_the_option_that_settles_it() {
    let text = "id,day\n1,01/01/2024\n2,01/02/2024\n";
    let cause = "line 3, column day: \"01/02/2024\" could have its day or its month first: pass --date-order";
    csv(text).fails_with(cause);
    csv(text).table("id long, day date").fails_with(cause);
    let ordered = |text, order| csv(text).set(|it| it.date_order = Some(order)).load().rows().pop().unwrap();
    assert_eq!(ordered(text, DateOrder::DayFirst), "2|2024-02-01");
    assert_eq!(ordered(text, DateOrder::MonthFirst), "2|2024-01-02");
    assert_eq!(csv(text).schema("day string").load().rows()[1], "2|01/02/2024");

    csv("id,day\n1,1/31/24\n").fails_with("has a year of two digits");
    assert_eq!(ordered("id,day\n1,1/31/24\n", DateOrder::MonthFirst), "1|2024-01-31");
}

#[test]
fn an_ambiguous_number_names_the_option_that_settles_it() {
    let text = "id;n\n1;1.234\n";
    let cause = "line 2, column n: \"1.234\" could have a fraction or thousands: pass --decimal-mark";
    csv(text).fails_with(cause);
    csv(text).table("id long, n double").fails_with(cause);
    csv("id,n\n1,\"1,234\"\n").fails_with("--decimal-mark");
    let marked = |mark| csv(text).set(|it| it.decimal_mark = Some(mark)).load();
    marked(DecimalMark::Point).is("id Int64, n Float64", &["1|1.234"]);
    marked(DecimalMark::Comma).is("id Int64, n Int64", &["1|1234"]);

    csv("id,n\n1,1.234\n").load().is("id Int64, n Float64", &["1|1.234"]);
    csv("n;m\n1.234;2,5\n").load().is("n Int64, m Float64", &["1234|2.5"]);
    csv("n;m\n1.234;2.5\n").load().is("n Float64, m Float64", &["1.234|2.5"]);
}

#[test]
fn a_file_without_a_header_must_say_so() {
    csv("1,a\n2,b\n").fails_with("Pass --header-line 0");
    let headless = || csv("1,a\n2,b\n").set(|it| it.header_line = Some(0));
    headless().load().is("column_1 Int64, column_2 Utf8", &["1|a", "2|b"]);
    headless().table("id int, name string").load().is("id Int32, name Utf8", &["1|a", "2|b"]);

    let text = "Exported,today\nid,name\n1,a\n";
    csv(text).key("id").fails_with("line 1 above it could be a record: pass --header-line");
    csv(text).set(|it| it.header_line = Some(2)).load().is("id Int64, name Utf8", &["1|a"]);
}

#[test]
fn quotes_tell_an_empty_string_from_a_null() {
    csv("id,a,b\n1,\"\",\n2,x,y\n").load().is("id Int64, a Utf8, b Utf8", &["1||~", "2|x|y"]);
    let loaded = csv("id,a,b\n1,NA,NA\n2,\"NA\",3\n").set(|it| it.nulls = vec!["NA".into()]).load();
    loaded.is("id Int64, a Utf8, b Int64", &["1|~|~", "2|NA|3"]);
}

#[test]
fn records_survive_being_cut_into_chunks() {
    let mut random = fastrand::Rng::with_seed(11);
    let parts = ["a", "é", ",", "\"", "\n", "\r\n", " ", "{", "]", "\\"];
    let mut value = || {
        format!(
            "x{}",
            (0..random.usize(..20)).map(|_| parts[random.usize(..parts.len())]).collect::<String>()
        )
    };
    let values: Vec<_> = (0..8000).map(|_| value()).collect();
    let expected: Vec<_> = values.iter().enumerate().map(|(id, value)| format!("{id}|{value}")).collect();

    let records =
        values.iter().enumerate().map(|(id, value)| format!("{id},\"{}\"\r\n", value.replace('"', "\"\"")));
    let text = format!("id,v\r\n{}", records.collect::<String>());
    assert_eq!(csv(&text).load().rows(), expected);
    let last_line = text.matches('\n').count() + 1;
    csv(text + "1,2,3").fails_with(&format!("line {last_line}: the record has 3 fields"));

    let objects: Vec<_> =
        values.iter().enumerate().map(|(id, v)| serde_json::json!({"id": id, "v": v})).collect();
    assert_eq!(json(serde_json::to_string_pretty(&objects).unwrap()).load().rows(), expected);
    assert_eq!(
        json(objects.iter().map(|it| format!("{it}\r\n")).collect::<String>()).load().rows(),
        expected
    );
}
