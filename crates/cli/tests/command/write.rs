//! `hoodoo write`.

use std::fs;
use std::io::Write;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

const CREATE: &str = "write t first.csv --key id --ordering-field ts --partition-by city";

fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("first.csv"), "id,city,ts,name\n1,oslo,5,one\n2,rome,5,two\n").unwrap();
    fs::write(folder.path().join("second.csv"), "id,city,ts,name\n2,rome,6,new\n3,rome,1,three\n").unwrap();
    folder
}

/// Runs `line`, split at spaces, inside `folder`.
pub fn hoodoo(folder: &TempDir, line: &str, stdin: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hoodoo"));
    command.current_dir(folder.path()).args(line.split(' '));
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

pub fn text(folder: &TempDir, line: &str) -> String {
    let Output { status, stdout, stderr } = hoodoo(folder, line, "");
    assert!(status.success(), "{line}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

fn names(folder: &TempDir) -> Vec<String> {
    let mut names: Vec<_> =
        text(folder, "read t --columns name --format csv").lines().skip(1).map(str::to_owned).collect();
    names.sort();
    names
}

#[test]
fn a_table_is_created_upserted_and_deleted_from() {
    let folder = folder();
    let summary = text(&folder, &format!("{CREATE} --table-type mor --table-version 8"));
    assert!(summary.starts_with("Created the table.") && summary.contains("2 inserted"), "{summary}");
    let report: Value = serde_json::from_str(&text(&folder, "write t second.csv --json")).unwrap();
    assert_eq!(
        [&report["inserted"], &report["updated"], &report["created"]],
        [&json!(1), &json!(1), &json!(false)]
    );
    assert!(report["seconds"].is_f64(), "{report}");
    assert!(hoodoo(&folder, "write t - --operation delete --format jsonl", "{\"id\": 1}\n").status.success());
    assert_eq!(names(&folder), ["new", "three"]);
    text(&folder, "verify t");
}

#[test]
fn explain_needs_no_input_and_creates_nothing() {
    let folder = folder();
    let explained = text(&folder, "write t --explain --table-type mor --operation insert -o write.tasks=3");
    assert!(explained.contains("Pipeline    append") && explained.contains("bucket assign 3"), "{explained}");
    let pipeline: Value =
        serde_json::from_str(&text(&folder, &format!("{CREATE} --explain --json"))).unwrap();
    assert_eq!((&pipeline["route"], &pipeline["index"]), (&json!("upsert"), &json!("FLINK_STATE")));
    assert!(!folder.path().join("t").exists());
}

#[test]
fn wrong_usage_names_the_cause_and_leaves_no_table() {
    let folder = folder();
    for (line, code, words) in [
        ("write t", 2, "needs input"),
        ("write first.csv t", 2, "the table comes first"),
        ("write t first.csv --operation upsert", 2, "--key"),
        ("write t first.csv --operation merge", 2, "insert_overwrite"),
        ("write t first.csv --table-version 7", 2, "--table-version"),
        (
            "write t first.csv --key id --ordering-field ts,name --table-version 6",
            2,
            "several ordering fields",
        ),
        ("write t first.csv --key id --operation delete", 1, "no table"),
        ("write t first.csv --key id -o hoodie.write.lock.provider=Zookeeper", 4, "lock"),
    ] {
        let Output { status, stderr, .. } = hoodoo(&folder, line, "");
        let stderr = String::from_utf8(stderr).unwrap();
        assert!(status.code() == Some(code) && stderr.contains(words), "{line}: {status}: {stderr}");
        assert!(!folder.path().join("t").exists(), "{line}");
    }
}

#[test]
fn flags_find_columns_by_the_names_in_the_header() {
    let folder = folder();
    fs::write(folder.path().join("odd.csv"), "Order-ID,Name\n1,old\n1,new\n").unwrap();
    text(&folder, "write t odd.csv --key order-id");
    text(&folder, "write t odd.csv --key order-id");
    assert_eq!(text(&folder, "read t --format csv"), "Order_ID,Name\n1,new\n");
}

#[test]
fn a_summary_marks_its_notes_and_tells_bad_records_from_none() {
    let folder = folder();
    text(&folder, CREATE);
    let said = |line, rows| String::from_utf8(hoodoo(&folder, line, rows).stdout).unwrap();
    assert!(said("write t -", "id,city,ts\n1,oslo,6\n").starts_with("Note: the input lacks name"));
    let summary = said("write t - -o write.ignore.failed=true", "id,city,ts,name\n1,oslo,soon,one\n");
    assert!(summary.contains("every record is bad") && summary.contains("1 record rejected"), "{summary}");
}

#[test]
fn a_compaction_says_what_it_takes_and_what_it_makes() {
    let folder = folder();
    text(&folder, &format!("{CREATE} --table-type mor"));
    text(&folder, "write t first.csv");
    assert!(text(&folder, "compact t --dry-run").starts_with("Would compact 2 logs in 2 file groups ("));
    assert!(text(&folder, "compact t").contains(" became 2 rows ("));
}
