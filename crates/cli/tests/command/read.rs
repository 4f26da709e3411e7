//! `hoodoo read`.

use std::fs;
use std::io::Read;
use std::process::{Command, Output, Stdio};
use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, Float64Array, RecordBatch, TimestampMicrosecondArray};
use arrow::ipc::reader::StreamReader;
use hoodoo_testkit::{TestTable, avro_of, columns, file_id, json, row_texts};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::Value;
use tempfile::TempDir;

fn command(table: &TestTable, flags: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hoodoo"));
    command.arg("read").arg(table.path()).args(flags);
    command
}

fn stdout(table: &TestTable, flags: &[&str]) -> Vec<u8> {
    let Output { status, stdout, stderr } = command(table, flags).output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    stdout
}

fn lines(table: &TestTable, flags: &[&str]) -> Vec<String> {
    String::from_utf8(stdout(table, flags)).unwrap().lines().map(str::to_owned).collect()
}

#[track_caller]
fn assert_fails(table: &TestTable, flags: &[&str], code: i32, cause: &str) {
    let output = command(table, flags).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(code) && message.contains(cause), "{}: {message}", output.status);
}

fn people() -> TestTable {
    let mut table = TestTable::mor(9, &columns("id long, name string"));
    table
        .commit()
        .base("b", "f1", json!([[30, "Cy"]]))
        .base("a", "f2", json!([[2, "Bo"], [1, null]]))
        .complete();
    table.commit().log("a", "f2", json!([[2, "Bea"]])).complete();
    table
}

fn mixed() -> TestTable {
    let schema =
        "id long, text string, price decimal(38;2), data bytes, tags list<string>, sizes map<double>";
    let mut table = TestTable::cow(9, &columns(schema));
    let rows = json!([
        [1, "a,\"b\"", "123456789012345678901234567890123456.70", "00ff", ["x", null], {"k": null}],
        [2, "", null, null, [], null],
    ]);
    table.commit().base("", "f", rows).complete();
    table
}

#[test]
fn the_default_is_an_aligned_table_of_the_users_columns() {
    assert_eq!(lines(&people(), &[]), ["id  name", " 2  Bea", " 1  null", "30  Cy"]);
}

#[test]
fn the_table_shows_control_characters_and_does_not_send_them() {
    let mut table = TestTable::cow(9, &columns("text string, id long"));
    table.commit().base("", "f", json!([["\u{1b}[2J\n\u{202e}", 1], ["日本", 2]])).complete();
    let padded = format!("日本{}2", " ".repeat(18));
    assert_eq!(lines(&table, &[])[1..], ["\\u{1b}[2J\\n\\u{202e}   1", &padded]);
}

#[test]
fn columns_meta_columns_limit_and_read_optimized_choose_what_is_read() {
    let table = people();
    let csv = |flags: &[&str]| lines(&table, &[&["--format", "csv"], flags].concat());
    assert_eq!(csv(&["--columns", "name,id", "--limit", "1"]), ["name,id", "Bea,2"]);
    assert_eq!(csv(&["--read-optimized", "--columns", "name"]), ["name", "Bo", "", "Cy"]);
    assert_eq!(csv(&["--limit", "0"]), ["id,name"]);
    assert_eq!(
        csv(&["--columns", "_hoodie_partition_path", "--limit", "1"]),
        ["_hoodie_partition_path", "a"]
    );
    let meta = "_hoodie_commit_time,_hoodie_commit_seqno,_hoodie_record_key,_hoodie_partition_path,_hoodie_file_name";
    assert_eq!(csv(&["--meta-columns", "--columns", "id"])[0], format!("{meta},id"));
}

#[test]
fn wrong_and_unsupported_flags_have_their_exit_codes() {
    let table = people();
    assert_fails(&table, &["--columns", "nmae"], 2, "nearest is name");
    assert_fails(&table, &["--columns", "id,id"], 2, "twice");
    assert_fails(&table, &["--output", "rows.xlsx"], 2, "--format");
    assert_fails(
        &table,
        &["--output", table.file("a/rows.parquet").to_str().unwrap()],
        2,
        "inside the table",
    );
    assert_fails(&table, &["--where", "di = 1"], 2, "the nearest is id");
    for flag in ["--as-of", "--from", "--to"] {
        assert_fails(&table, &[flag, "1"], 2, "is not a time");
    }
    assert_fails(&table, &["--from", "2027-01-02", "--to", "2027-01-01"], 2, "after its end");
}

#[test]
fn json_lines_keep_nulls_and_every_digit() {
    let expected = [
        r#"{"id":1,"text":"a,\"b\"","price":123456789012345678901234567890123456.70,"data":"00ff","tags":["x",null],"sizes":{"k":null}}"#,
        r#"{"id":2,"text":"","price":null,"data":null,"tags":[],"sizes":null}"#,
    ];
    assert_eq!(lines(&mixed(), &["--format", "jsonl"]), expected);
    assert_eq!(lines(&mixed(), &["--json"]), expected);
}

#[test]
fn text_formats_spell_nan_and_far_dates() {
    let times = TimestampMicrosecondArray::from(vec![-1, i64::MAX, 0]).with_timezone("UTC");
    let rows = RecordBatch::try_from_iter([
        ("x", Arc::new(Float64Array::from(vec![f64::NAN, f64::NEG_INFINITY, -0.0])) as ArrayRef),
        ("day", Arc::new(Date32Array::from(vec![-719_162, i32::MAX, -719_529]))),
        ("at", Arc::new(times)),
    ]);
    let rows = rows.unwrap();
    let mut table = TestTable::cow(9, &avro_of(&rows.schema()));
    table.commit().base("", "f", rows).complete();
    let expected = [
        "NaN,0001-01-01,1969-12-31T23:59:59.999999Z",
        "-Infinity,+5881580-07-11,+294247-01-10T04:00:54.775807Z",
        "-0.0,-0001-12-31,1970-01-01T00:00:00Z",
    ];
    assert_eq!(lines(&table, &["--format", "csv"])[1..], expected);
    assert_eq!(
        lines(&table, &["--json", "--columns", "x"]),
        [r#"{"x":"NaN"}"#, r#"{"x":"-Infinity"}"#, r#"{"x":-0.0}"#]
    );
}

#[test]
fn csv_tells_null_from_empty_and_holds_nested_values_as_json() {
    let expected = [
        "id,text,price,data,tags,sizes",
        r#"1,"a,""b""",123456789012345678901234567890123456.70,00ff,"[""x"",null]","{""k"":null}""#,
        r#"2,"",,,[],"#,
    ];
    assert_eq!(lines(&mixed(), &["--format", "csv"]), expected);
}

#[test]
fn arrow_and_parquet_hold_the_same_rows_even_if_there_are_none() {
    for table in [mixed(), TestTable::cow(9, &columns("id long"))] {
        let stream = stdout(&table, &["--format", "arrow"]);
        let batches = StreamReader::try_new(stream.as_slice(), None).unwrap();
        assert_eq!(batches.flat_map(|batch| row_texts(&batch.unwrap())).collect::<Vec<_>>(), table.rows());

        let folder = TempDir::new().unwrap();
        let path = folder.path().join("rows.parquet");
        assert!(stdout(&table, &["--output", path.to_str().unwrap()]).is_empty());
        let batches =
            ParquetRecordBatchReaderBuilder::try_new(fs::File::open(path).unwrap()).unwrap().build().unwrap();
        assert_eq!(batches.flat_map(|batch| row_texts(&batch.unwrap())).collect::<Vec<_>>(), table.rows());
    }
}

#[test]
fn a_failed_read_leaves_the_output_file_as_it_was() {
    let (table, folder) = (people(), TempDir::new().unwrap());
    let path = folder.path().join("rows.csv");
    let flags = ["--output", path.to_str().unwrap()];
    fs::write(&path, "a longer file that was there before").unwrap();
    stdout(&table, &flags);
    let written = "id,name\n2,Bea\n1,\n30,Cy\n";
    assert_eq!(fs::read_to_string(&path).unwrap(), written);

    let last = table.slices().pop().unwrap();
    let name = &last.base.as_ref().unwrap().name;
    table.write(&last.path(name), b"not Parquet");
    assert_fails(&table, &flags, 1, name);
    assert_eq!(fs::read_to_string(&path).unwrap(), written);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

fn many_files() -> TestTable {
    let mut table = TestTable::cow(9, &columns("id long"));
    let rows = |file: usize| (0..2000).map(|row| json!([file * 2000 + row])).collect::<Value>();
    (0..20).fold(table.commit(), |commit, file| commit.base("", &file_id(file), rows(file))).complete();
    table
}

#[test]
fn the_order_is_the_same_on_any_number_of_threads() {
    let table = many_files();
    for threads in ["1", "3"] {
        let ids = lines(&table, &["--format", "csv", "--threads", threads]);
        assert!(ids[1..].iter().map(|id| id.parse::<u32>().unwrap()).eq(0..40_000));
    }
}

#[test]
fn a_closed_pipe_ends_the_read_quietly() {
    let table = many_files();
    for format in ["table", "jsonl", "csv", "parquet", "arrow"] {
        let mut command = command(&table, &["--format", format, "--meta-columns"]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{format}: {output:?}");
    }
}

#[test]
fn dropped_partition_columns_are_rebuilt_from_the_path() {
    let dropping = |schema: &str, fields: &str| {
        let table = TestTable::cow(9, &columns(schema)).partitioned_by(fields);
        table.with("hoodie.datasource.write.drop.partition.columns", "true")
    };
    let mut table = dropping("id long, year int", "city,year")
        .with("hoodie.datasource.write.hive_style_partitioning", "true")
        .with("hoodie.datasource.write.partitionpath.urlencode", "true");
    let commit = table.commit().base("city=a%2Fb é/year=2024", "f1", json!([{"id": 1}]));
    commit.base("city=b/year=__HIVE_DEFAULT_PARTITION__", "f2", json!([{"id": 2}])).complete();
    assert_eq!(
        lines(&table, &["--json"]),
        [r#"{"id":1,"city":"a/b é","year":2024}"#, r#"{"id":2,"city":"b","year":null}"#]
    );
    assert_eq!(lines(&table, &["--format", "csv", "--columns", "city"]), ["city", "a/b é", "b"]);

    let mut table = dropping("id long", "day");
    table.commit().base("2024/01/17", "f", json!([[1]])).complete();
    assert_eq!(lines(&table, &["--json"]), [r#"{"id":1,"day":"2024/01/17"}"#]);
}

#[test]
fn a_filter_picks_rows_and_stats_go_to_stderr() {
    let table = people();
    let output =
        command(&table, &["--where", "-id < -2", "--columns", "name", "--json", "--stats"]).output().unwrap();
    assert_eq!(output.stdout, b"{\"name\":\"Cy\"}\n");
    let report: Value = serde_json::from_slice(&output.stderr).unwrap();
    assert!(report["rows"] == 1 && report["bytes_scanned"].as_u64() > Some(0), "{report}");
    let said = command(&table, &["--where", "id = 2", "--stats"]).output().unwrap().stderr;
    assert!(String::from_utf8(said).unwrap().ends_with("in 1 of 2 file groups (skipped 1 by footer).\n"));
}
