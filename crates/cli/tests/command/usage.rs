//! Help, completions, and what a mistaken command line is told.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::write::{hoodoo, text};

#[test]
fn each_shell_is_offered_the_visible_flags_alone() {
    let folder = TempDir::new().unwrap();
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = text(&folder, &format!("completions {shell}"));
        assert!(script.contains("sort-by") && script.contains("memory"), "{shell}");
        assert!(!script.contains("storage-option") && !script.contains("spark-memory"), "{shell}");
    }
    assert_eq!(hoodoo(&folder, "completions csh", "").status.code(), Some(2));
}

#[test]
fn bash_completes_a_flag() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("script"), text(&folder, "completions bash")).unwrap();
    let press_tab = "source ./script; COMP_WORDS=(hoodoo cluster --s); COMP_CWORD=2
        _hoodoo hoodoo --s cluster; echo ${COMPREPLY[*]}";
    let done = Command::new("bash").current_dir(folder.path()).args(["-c", press_tab]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&done.stdout), "--sort-by\n", "{done:?}");
}

#[test]
fn the_examples_in_the_help_run() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("trips.csv"), "id,city,started,fare\n1,oslo,2026-03-01,31.5\n").unwrap();
    let help = text(&folder, "--help");
    let examples: Vec<_> = help.lines().filter_map(|line| line.strip_prefix("  hoodoo ")).collect();
    assert_eq!(examples.len(), 3, "{help}");
    for example in examples {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("\"$0\" {example}"), env!("CARGO_BIN_EXE_hoodoo")]);
        let done = shell.current_dir(folder.path()).output().unwrap();
        assert!(done.status.success(), "{example}: {done:?}");
    }
}

#[test]
fn a_wrong_flag_is_reported_as_json_if_that_is_asked_for() {
    let folder = TempDir::new().unwrap();
    let done = hoodoo(&folder, "cluster t --sortby id --json", "");
    let error = &serde_json::from_slice::<Value>(&done.stderr).unwrap()["error"];
    assert_eq!((done.status.code(), done.stdout.len(), error["kind"].as_str()), (Some(2), 0, Some("usage")));
    assert!(error["message"].as_str().unwrap().contains("--sortby"), "{error}");
    assert!(text(&folder, "cluster --json --help").contains("Usage:"));
}

#[test]
fn common_slips_are_named() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("trips.csv"), "id\n1\n").unwrap();
    for (line, words) in [
        ("read t -o out.csv", "use --output"),
        ("cluster t --budget plenty", "--budget: "),
        ("maintain tabels.toml --once", "tabels.toml"),
        ("demo trips.csv", "not an empty folder"),
    ] {
        let done = hoodoo(&folder, line, "");
        assert_eq!((done.status.code(), done.stdout.len()), (Some(2), 0), "{line}: {done:?}");
        assert!(String::from_utf8_lossy(&done.stderr).contains(words), "{line}: {done:?}");
    }
}
