//! Files, folders, patterns and compression.

use std::io::Write;
use std::sync::Arc;

use arrow::array::Int64Array;
use hoodoo::input::Format;

use super::{Case, batch, case, parquet};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn ids() -> Vec<u8> {
    parquet(&batch([("id", Arc::new(Int64Array::from(vec![1, 2])))]), 1)
}

fn folder() -> Case {
    case()
        .put("d/day=2024-01-02/city=New%20York/b.csv", "id\n2\n")
        .put("d/day=2024-01-01/city=__HIVE_DEFAULT_PARTITION__/a.jsonl", "{\"id\":1}")
        .put("d/day=2024-01-03/city=x/c.csv", "id,City\n3,own\n")
        .put("d/_SUCCESS", "junk")
        .put("d/_temporary/e.csv", "junk")
        .put("d/day=2024-01-01/.a.crc", "junk")
}

#[test]
fn folders_and_patterns_give_their_files_in_order_with_their_columns() {
    for input in ["d", "d/*", "d/**/*", "d/day=*/*/*.*"] {
        let rows = ["1|2024-01-01|~", "2|2024-01-02|New York", "3|2024-01-03|own"];
        folder().input(input).load().is("id Int64, day Date32, city Utf8", &rows);
    }
}

#[test]
fn what_names_no_file_is_an_error() {
    case().input("absent.csv").fails_with("absent.csv: No such file");
    case().input("*.csv").fails_with("holds no input files");
    case()
        .put("t/.hoodie/hoodie.properties", "")
        .put("t/a.parquet", ids())
        .input("t")
        .fails_with("is a table");
}

#[test]
fn compression_and_format_show_from_the_content() {
    let zstd = |bytes: &[u8]| zstd::encode_all(bytes, 1).unwrap();
    for (name, bytes) in [
        ("members.csv.gz", [gzip(b"id\n1\n"), gzip(b"2\n")].concat()),
        ("frames.jsonl.zst", [zstd(b"{\"id\":1}\n"), zstd(b"{\"id\":2}\n")].concat()),
        ("part-0", gzip(b" [{\"id\":1},{\"id\":2}]")),
        ("part-1", b"id\n1\n2".to_vec()),
        ("part-2", ids()),
        ("part-3", gzip(&ids())),
    ] {
        case().file(name, bytes).load().is("id Int64", &["1", "2"]);
    }
}

#[test]
fn the_flag_wins_over_the_extension() {
    case().file("in.csv", ids()).fails_with("its content is Parquet, not Csv: pass --format parquet");
    case()
        .file("in.csv", ids())
        .set(|it| it.format = Some(Format::Parquet))
        .load()
        .is("id Int64", &["1", "2"]);
    case().file("in.csv", b"PK\x03\x04...").fails_with("an Excel workbook");
}

#[test]
fn a_truncated_file_is_an_error() {
    let text: String = (0..5000).map(|id| format!("{{\"id\":{id}}}\n")).collect();
    let zstd = zstd::encode_all(text.as_bytes(), 1).unwrap();
    for (name, bytes) in
        [("in.jsonl.gz", gzip(text.as_bytes())), ("in.jsonl.zst", zstd), ("in.parquet", ids())]
    {
        case().file(name, &bytes[..bytes.len() - 5]).ignoring_failures().fails_with(name);
    }
}
