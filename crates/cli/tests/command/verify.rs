//! `hoodoo verify`.

use std::process::Command;

use hoodoo_testkit::{TestTable, columns, file_id, json};
use serde_json::Value;

fn verify(table: &TestTable, flags: &[&str]) -> (Option<i32>, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_hoodoo"))
        .arg("verify")
        .arg(table.path())
        .args(flags)
        .output()
        .unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap())
}

fn two_files() -> TestTable {
    let mut table = TestTable::cow(9, &columns("id long"));
    table.commit().base("", &file_id(1), json!([[1]])).base("", &file_id(2), json!([[2]])).complete();
    table
}

#[test]
fn a_sound_table_passes_and_is_left_as_it_was() {
    let table = two_files();
    let before = table.open().storage().list_deep("").unwrap();
    let (code, text) = verify(&table, &[]);
    assert_eq!(code, Some(0));
    assert!(text.starts_with("Read 2 rows from 2 files") && text.contains("No problems found"), "{text}");
    assert_eq!(table.open().storage().list_deep("").unwrap(), before);
}

#[test]
fn a_finding_exits_with_1_and_says_what_to_do() {
    let table = two_files();
    let name = table.slices().remove(0).base.unwrap().name;
    std::fs::remove_file(table.file(&name)).unwrap();

    let (code, text) = verify(&table, &[]);
    assert_eq!(code, Some(1));
    assert!(
        text.starts_with(&format!("error [missing_file] {name}")) && text.contains("What to do: "),
        "{text}"
    );

    let (code, text) = verify(&table, &["--json"]);
    let report: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(
        (code, &report["findings"][0]["kind"], &report["checked"]["rows"]),
        (Some(1), &json!("missing_file"), &json!(1))
    );
}
