//! Pipes.

use std::io::Write;

use arrow::ipc::writer::StreamWriter;
use hoodoo::ErrorKind::Failed;
use hoodoo_testkit::json;

use super::*;
use crate::writes::{KEY, batch, vacancy};

#[test]
fn i2_the_tail_is_committed_in_every_format() {
    let mut arrow =
        StreamWriter::try_new(Vec::new(), &batch("id long, s string", json!([])).schema()).unwrap();
    for rows in [json!([[1, "a"], [2, "b\n\"c\""]]), json!([[3, "5\" d"]])] {
        arrow.write(&batch("id long, s string", rows)).unwrap();
    }
    let lines = [r#"{"id":1,"s":"a"}"#, r#"{"id":2,"s":"b\n\"c\""}"#, r#"{"id":3,"s":"5\" d"}"#];
    let csv = "id,s\n1,a\n2,\"b\n\"\"c\"\"\"\n3,5\" d";
    let wide = [0xFF, 0xFE].into_iter().chain(csv.encode_utf16().flat_map(u16::to_le_bytes));
    for (input, commits) in [
        (format!("\u{FEFF}\r\n{}", lines.join("\r\n\r\n")).into_bytes(), 2),
        (csv.into(), 2),
        (format!("\u{FEFF}{}\n", csv.replace(',', ";")).into(), 2),
        (arrow.into_inner().unwrap(), 2),
        // These can only be read whole.
        (format!("[{}]", lines.join(",\n")).into(), 1),
        (format!("Export of today\n{csv}").into(), 1),
        (wide.collect(), 1),
    ] {
        let (table, shown) = (vacancy(), String::from_utf8_lossy(&input).into_owned());
        let report = try_ingest(&table, pipe(input), &[records("2")], &Request::default()).unwrap();
        assert_eq!(table.rows(), ["1|a", "2|b\n\"c\"", "3|5\" d"], "{shown}");
        assert_eq!(report.commits, commits, "{shown}");
    }
}

#[test]
fn an_empty_pipe_makes_no_table() {
    for input in ["", "\n\n", "id,s\n"] {
        let table = vacancy();
        let report = try_ingest(&table, pipe(input), &[], &Request::default());
        assert!(report.is_ok_and(|report| !report.created), "{input:?}");
    }
}

#[test]
fn a_pause_in_the_pipe_delays_no_commit_and_a_stop_commits_what_has_arrived() {
    let ((reader, mut writer), table) = (std::io::pipe().unwrap(), vacancy());
    writer.write_all(b"{\"id\":1}\n{\"id\"").unwrap();
    let request = stepping(move |rows| {
        writer.write_all(if rows == 1 { b":2}\n{\"id\":" } else { b"" }).unwrap();
        rows < 2
    });
    try_ingest(&table, Source::Pipe(Box::new(reader)), &[AT_ONCE], &request).unwrap();
    assert_eq!(ids(&table), [1, 2]);
}

#[test]
fn a_failure_names_the_line_and_how_far_the_table_has_come() {
    for (input, words) in [
        ("id,n\n1,1\n2,2\n3,3\n4,x\n", ["standard input, line 5, column n", "up to its line 3"]),
        (
            "{\"id\":1,\"n\":1}\n{\"id\":2}\n\n{\"id\":4,\"n\":\"x\"}\n",
            ["standard input, line 4, column n", "up to its line 2"],
        ),
    ] {
        let table = vacancy();
        let result = try_ingest(&table, pipe(input), &[KEY, records("2")], &Request::default());
        words.iter().for_each(|words| assert_says(result.clone(), Failed, words));
        assert_eq!(ids(&table), [1, 2]);
    }
}

#[test]
fn a_column_gets_its_type_from_the_first_batch_that_has_a_value() {
    let table = vacancy();
    drain(&table, pipe("{\"id\":1,\"n\":null}\n{\"id\":2,\"n\":5}\n"), &[records("1")]);
    assert_eq!(types(&table), ["id Int64", "n Int64"]);
}
