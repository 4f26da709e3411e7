use hoodoo_format::properties::Properties;
use hoodoo_testkit::{Rows, columns, json};
use serde_json::Value;

use super::*;
use crate::ErrorKind;

const KEY: &str = "hoodie.datasource.write.recordkey.field";
const PARTITION: &str = "hoodie.datasource.write.partitionpath.field";
const HIVE_STYLE: (&str, &str) = ("hoodie.datasource.write.hive_style_partitioning", "true");
const URL_ENCODED: (&str, &str) = ("hoodie.datasource.write.partitionpath.urlencode", "true");
const TIME_TYPE: &str = "hoodie.keygen.timebased.timestamp.type";
const INPUT_FORMAT: &str = "hoodie.keygen.timebased.input.dateformat";
const OUTPUT_FORMAT: &str = "hoodie.keygen.timebased.output.dateformat";
const ZONE: &str = "hoodie.keygen.timebased.timezone";
const INSTANT: &str = "20240101000000000";

type Settings<'a> = &'a [(&'a str, &'a str)];

/// Labels `rows` as a later writer would, who knows only the properties that `settings` gave a new table.
fn labels(version: u32, spec: &str, settings: Settings, rows: Value) -> Result<Labels> {
    let schema = TableSchema::from_avro(&columns(spec))?;
    let options = settings.iter().try_fold(Options::default(), |all, (key, value)| all.with(key, value))?;
    let mut properties = Properties::default();
    properties.set("hoodie.table.name", "test");
    properties.set("hoodie.table.version", version.to_string());
    for (key, value) in properties_for_new_table(&schema, &options, version)? {
        properties.set(key, value);
    }
    let config = TableConfig::parse(&properties.to_bytes())?;
    let batch = rows.into_batch(&schema.file_schema().fields()[schema.meta_columns()..]);
    KeyGenerator::of(&config, &schema, &Options::default())?.label(&batch, INSTANT, 0)
}

fn keys(spec: &str, settings: Settings, rows: Value) -> Vec<String> {
    let keys = labels(9, spec, settings, rows).unwrap().keys;
    keys.iter().map(|key| key.unwrap_or("no key").to_owned()).collect()
}

fn paths(spec: &str, settings: Settings, rows: Value) -> Vec<String> {
    let Labels { partitions, bad_rows, .. } = labels(9, spec, settings, rows).unwrap();
    assert_eq!(bad_rows, []);
    partitions.column().iter().flatten().map(str::to_owned).collect()
}

#[test]
fn a_lone_field_is_the_key_and_must_have_a_value() {
    assert_eq!(keys("id long", &[(KEY, "ID")], json!([[-7], [null]])), ["-7", "no key"]);
    assert_eq!(keys("id string", &[(KEY, "id")], json!([["a,b:c"], [""]])), ["a,b:c", "no key"]);
}

#[test]
fn several_fields_are_named_in_their_configured_order() {
    let rows = json!([[1, "x"], [null, "x"], [1, ""], [null, ""]]);
    assert_eq!(
        keys("a int, b string", &[(KEY, "b,a")], rows),
        ["b:x,a:1", "b:x,a:__null__", "b:__empty__,a:1", "no key"]
    );
}

#[test]
fn values_are_spelled_as_java_spells_them() {
    for (column, value, text) in [
        ("boolean", json!(true), "true"),
        ("double", json!(1.0), "1.0"),
        ("double", json!(1e10), "1.0E10"),
        ("float", json!(0.1), "0.1"),
        ("decimal(10;2)", json!("1.5"), "1.50"),
        ("date", json!("2024-01-17"), "2024-01-17"),
        ("timestamp-micros", json!(1_705_485_600_000_000i64), "1705485600000000"),
    ] {
        assert_eq!(keys(&format!("id {column}"), &[(KEY, "id")], json!([[value]])), [text]);
    }
}

#[test]
fn t7_a_new_table_names_a_lone_complex_key_as_the_releases_of_its_version_do() {
    for (version, key) in [(6, "42"), (8, "42"), (9, "id:42")] {
        let settings = [(KEY, "id"), (PARTITION, "a,b")];
        let labels = labels(version, "id int, a int, b int", &settings, json!([[42, 1, 2]])).unwrap();
        assert_eq!((labels.keys.value(0), &labels.partitions.paths[0][..]), (key, "1/2"));
    }
}

#[test]
fn rows_are_numbered_across_every_change_in_length() {
    for (first, count) in [(0, 1234), (95, 10), (199, 1), (200, 0), (99_850, 300)] {
        let expected = (first..first + count).map(|row| Some(format!("{INSTANT}_0_{row}")));
        assert_eq!(row_numbers(INSTANT, first, count as usize).unwrap(), expected.collect::<StringArray>());
    }
    assert_eq!(keys("n int", &[], json!([[5], [5]])), [0, 1].map(|row| format!("{INSTANT}_0_{row}")));
}

#[test]
fn t9_odd_partition_values_get_javas_folders() {
    const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
    let rows = json!([["50%"], ["a#b"], ["x/y"], ["two words"], ["café+}"], [null], [""]]);
    let with = |style: Settings| paths("p string", &[&[(PARTITION, "p")], style].concat(), rows.clone());
    assert_eq!(with(&[]), ["50%", "a#b", "x/y", "two words", "café+}", NULL, NULL]);
    let encoded = ["50%25", "a%23b", "x%2Fy", "two words", "café+}", NULL, NULL];
    assert_eq!(with(&[URL_ENCODED]), encoded);
    assert_eq!(with(&[URL_ENCODED, HIVE_STYLE]), encoded.map(|value| format!("p={value}")));
}

#[test]
fn a_partition_value_cannot_lead_out_of_the_data_folders() {
    let rows = json!([["fine"], [".."], ["a/../b"], ["/etc"], [".Hoodie"], ["a\nb"], ["x".repeat(256)]]);
    let bad_rows = labels(9, "p string", &[(PARTITION, "p")], rows).unwrap().bad_rows;
    assert_eq!(Vec::from_iter(bad_rows.iter().map(|bad| bad.row)), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn times_are_formatted_in_the_tables_zone() {
    let by_hour = [(PARTITION, "t"), (OUTPUT_FORMAT, "yyyy/MM/dd/HH"), (ZONE, "GMT+8:00")];
    for (column, kind, value) in [
        ("long", "UNIX_TIMESTAMP", json!(1_705_514_400)),
        ("string", "UNIX_TIMESTAMP", json!("1705514400")),
        ("long", "EPOCHMILLISECONDS", json!(1_705_514_400_000i64)),
        ("long", "EPOCHMICROSECONDS", json!(1_705_514_400_000_000i64)),
    ] {
        let settings = [&by_hour[..], &[(TIME_TYPE, kind)]].concat();
        let found = paths(&format!("t {column}"), &settings, json!([[value], [null]]));
        assert_eq!(found, ["2024/01/18/02", "1970/01/01/08"], "{kind}");
    }
    let texts = [&by_hour[..], &[(INPUT_FORMAT, "yyyy-MM-dd'T'HH:mm:ssZ,dd MMM yyyy")]].concat();
    assert_eq!(
        paths("t string", &texts, json!([["2024-01-17T18:00:00Z"], ["17 Jan 2024"]])),
        ["2024/01/18/02", "2024/01/17/00"]
    );
    let unfit = labels(9, "t string", &texts, json!([["yesterday"]])).unwrap().bad_rows;
    assert!(unfit[0].problem.contains("\"yesterday\" does not fit"), "{unfit:?}");
}

#[test]
fn a_timestamp_gets_a_folder_for_each_hour_and_typed_fields_mix() {
    let row = json!([["oslo", "2024-01-17T18:30:00Z"]]);
    let spec = "city string, t timestamp-micros";
    assert_eq!(paths(spec, &[(PARTITION, "t")], row.clone()), ["2024011718"]);
    let custom = [(PARTITION, "city:SIMPLE,t:TIMESTAMP"), (OUTPUT_FORMAT, "yyyy/MM"), HIVE_STYLE];
    assert_eq!(paths(spec, &custom, row), ["city=oslo/t=2024/01"]);
}

#[test]
fn what_cannot_be_spelled_as_java_would_is_refused() {
    let generator = "hoodie.datasource.write.keygenerator.class";
    let cases: [(Settings, _, _); 6] = [
        (&[(KEY, "missing")], ErrorKind::Usage, "not among the columns"),
        (&[(KEY, "id,ID")], ErrorKind::Usage, "named twice"),
        (&[(KEY, "raw")], ErrorKind::Unsupported, "do not spell alike"),
        (&[(KEY, "id"), (generator, "com.example.Keys")], ErrorKind::Unsupported, "com.example.Keys"),
        (&[(PARTITION, "id:TIMESTAMP"), (OUTPUT_FORMAT, "yyyy")], ErrorKind::Usage, TIME_TYPE),
        (&[(PARTITION, "t"), (ZONE, "+08:00")], ErrorKind::Usage, "not a time zone"),
    ];
    for (settings, kind, cause) in cases {
        let rows = json!([[1, null, null]]);
        let error = labels(9, "id long, raw bytes, t timestamp-micros", settings, rows).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(cause), "{error}");
    }
}
