//! `hoodoo stream` and `hoodoo consumers`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use arrow::ipc::reader::StreamReader;
use hoodoo_testkit::{TestTable, columns, file_id, json, row_texts};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::write::{hoodoo, text};

fn table_of(commits: usize) -> TestTable {
    let mut table = TestTable::cow(9, &columns("id long, name string"));
    (0..commits).for_each(|number| add(&mut table, number));
    table
}

/// Commits two rows.
fn add(table: &mut TestTable, number: usize) {
    table.commit().base("", &file_id(number), json!([[2 * number, "x"], [2 * number + 1, "x"]])).complete();
}

fn start(folder: &TempDir, line: &str) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hoodoo"));
    command.current_dir(folder.path()).args(line.split(' ')).stdout(Stdio::piped()).spawn().unwrap()
}

fn wait_until(is_reached: impl Fn() -> bool) {
    let started = Instant::now();
    while !is_reached() {
        assert!(started.elapsed() < Duration::from_secs(120));
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// The ids in an output of any format.
fn ids(folder: &TempDir, name: &str) -> Vec<usize> {
    let (path, number) =
        (folder.path().join(name), |text: &str| text.split(['|', ',']).next().unwrap().parse().unwrap());
    let batches: Vec<_> = match name.rsplit('.').next().unwrap() {
        "csv" => {
            return fs::read_to_string(path)
                .unwrap()
                .strip_prefix("id,name\n")
                .unwrap()
                .lines()
                .map(number)
                .collect();
        }
        "jsonl" => {
            let id =
                |line: &str| serde_json::from_str::<Value>(line).unwrap()["id"].as_u64().unwrap() as usize;
            return fs::read_to_string(path).unwrap().lines().map(id).collect();
        }
        "arrow" => StreamReader::try_new(File::open(path).unwrap(), None).unwrap().collect(),
        _ => {
            let mut parts: Vec<_> = fs::read_dir(path).unwrap().map(|part| part.unwrap().path()).collect();
            parts.sort();
            let open = |part| {
                ParquetRecordBatchReaderBuilder::try_new(File::open(part).unwrap()).unwrap().build().unwrap()
            };
            parts.iter().flat_map(open).collect()
        }
    };
    batches.into_iter().flat_map(|batch| row_texts(&batch.unwrap())).map(|row| number(&row)).collect()
}

#[test]
fn an_output_gets_each_row_once_whatever_a_dead_run_left() {
    for name in ["out.jsonl", "out.csv", "out.arrow", "out.parquet"] {
        let (mut table, folder) = (table_of(2), TempDir::new().unwrap());
        let line = format!("stream {} --checkpoint at.json --output {name} --until-idle", table.location());
        text(&folder, &format!("{line} --limit 3"));
        assert_eq!(ids(&folder, name), [0, 1, 2]);
        let path = folder.path().join(name);
        if path.is_dir() {
            // One run died before it could show its file, and the next before it could count another.
            fs::rename(path.join("part-0000000001.parquet"), path.join(".part-0000000001.parquet.tmp"))
                .unwrap();
            fs::write(path.join(".part-0000000002.parquet.tmp"), "half a file").unwrap();
        } else {
            File::options().append(true).open(path).unwrap().write_all(b"half a row").unwrap();
        }
        add(&mut table, 2);
        for _ in 0..2 {
            text(&folder, &line);
            assert_eq!(ids(&folder, name), [0, 1, 2, 3, 4, 5], "{name}");
        }
    }
}

#[test]
fn a_stream_that_is_killed_again_and_again_writes_each_row_once() {
    let (table, folder) = (table_of(12), TempDir::new().unwrap());
    let line = format!("stream {} --from earliest --checkpoint at.json --output out.jsonl", table.location());
    for (lines, interval) in [(2, "0"), (8, "1h"), (12, "0"), (18, "20ms")] {
        let pace = format!("-o read.commits.limit=1 -o hoodoo.stream.checkpoint.interval={interval}");
        let mut child = start(&folder, &format!("{line} {pace}"));
        wait_until(|| {
            fs::read_to_string(folder.path().join("out.jsonl")).is_ok_and(|it| it.lines().count() >= lines)
        });
        child.kill().unwrap();
        child.wait().unwrap();
    }
    text(&folder, &format!("{line} --until-idle"));
    assert_eq!(ids(&folder, "out.jsonl"), Vec::from_iter(0..24));
}

#[test]
fn a_signal_saves_the_position_and_ends_the_stream_cleanly() {
    let (mut table, folder) = (table_of(0), TempDir::new().unwrap());
    let line = format!("stream {} --consumer billing --json", table.location());
    for (number, signal) in [Signal::INT, Signal::TERM].into_iter().enumerate() {
        let mut child = start(&folder, &format!("{line} -o hoodoo.stream.checkpoint.interval=1h"));
        add(&mut table, number);
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert_eq!(lines.nth(1).unwrap(), format!(r#"{{"id":{},"name":"x"}}"#, 2 * number + 1));
        assert_eq!(hoodoo(&folder, &line, "").status.code(), Some(3));
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!((lines.count(), child.wait().unwrap().code()), (0, Some(0)));
    }
    add(&mut table, 2);
    assert!(text(&folder, &format!("consumers {}", table.location())).starts_with("CONSUMER  STATE"));
    let listed = text(&folder, &format!("consumers {} --json", table.location()));
    let listed: Value = serde_json::from_str(&listed).unwrap();
    assert_eq!((&listed[0]["name"], &listed[0]["commits_behind"]), (&json!("billing"), &json!(1)));
    assert_eq!(
        text(&folder, &format!("{line} --until-idle --changes --columns id")).lines().next(),
        Some(r#"{"id":4,"_change":"insert"}"#)
    );
    assert!(
        text(&folder, &format!("consumers {} --remove billing", table.location())).contains("no consumers")
    );
}

#[test]
fn an_output_that_the_checkpoint_cannot_vouch_for_is_left_alone() {
    let (mut table, folder) = (table_of(1), TempDir::new().unwrap());
    let line = format!("stream {} --checkpoint at.json --until-idle --output", table.location());
    let refused = |name: &str, code, why: &str| {
        let before = fs::read(folder.path().join(name)).unwrap();
        let output = hoodoo(&folder, &format!("{line} {name}"), "");
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(code) && said.contains(why), "{said}");
        assert_eq!(fs::read(folder.path().join(name)).unwrap(), before);
    };
    fs::write(folder.path().join("mine.csv"), "precious\n").unwrap();
    refused("mine.csv", 2, "did not write");
    text(&folder, &format!("{line} out.csv"));
    refused("at.json", 2, "same file");

    table.evolve(&columns("id long, name string, age int"));
    table.commit().base("", &file_id(1), json!([[2, "x", 7]])).complete();
    refused("out.csv", 1, "cannot change its columns");
    fs::write(folder.path().join("out.csv"), "id,name\n").unwrap();
    refused("out.csv", 1, "the checkpoint counts");
    text(&folder, &format!("{line} next.csv"));
    assert_eq!(fs::read_to_string(folder.path().join("next.csv")).unwrap(), "id,name,age\n2,x,7\n");
}
