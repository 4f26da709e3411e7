//! Sorting with too little memory, and with too little disk.

use std::fs;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use hoodoo_testkit::{TestTable, columns, file_id};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use tempfile::TempDir;

/// An unoptimised binary alone takes most of the least cap.
const CAP_MIB: u64 = 128;
const ROWS_PER_FILE: i64 = 8192;

/// Runs the command under the cap, and checks the most memory that the kernel saw it hold.
pub fn run_under_cap(cap_mib: u64, table: &TestTable, verb: &str, flags: &[&str]) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hoodoo"));
    command.args([verb, table.location(), "--memory", &format!("{cap_mib}MiB")]).args(flags);
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    let mut peak_kib = 0;
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        peak_kib = peak.map_or(peak_kib, |peak| peak.trim().parse().unwrap());
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success());
    println!("{verb} peaked at {} MiB", peak_kib >> 10);
    assert!((1..cap_mib << 10).contains(&peak_kib), "{verb} peaked at {peak_kib} KiB");
}

fn text(id: i64) -> String {
    format!("{id:07};").repeat(256)
}

/// Files of 16 MiB each once decoded, with ids in no order.
fn table_of(files: i64) -> TestTable {
    let mut table = TestTable::cow(9, &columns("id long, text string"));
    let mut commit = table.commit();
    for file in 0..files {
        let ids = Vec::from_iter(
            (0..ROWS_PER_FILE).map(|row| (file * ROWS_PER_FILE + row) * 7919 % (files * ROWS_PER_FILE)),
        );
        let texts = StringArray::from_iter_values(ids.iter().map(|&id| text(id)));
        let columns =
            [("id", Arc::new(Int64Array::from(ids)) as ArrayRef, true), ("text", Arc::new(texts), true)];
        let zstd = WriterProperties::builder()
            .set_compression(Compression::ZSTD(Default::default()))
            .set_dictionary_enabled(false);
        commit = commit.base_with(
            "",
            &file_id(file as usize),
            RecordBatch::try_from_iter_with_nullable(columns).unwrap(),
            zstd.build(),
            None,
        );
    }
    commit.complete();
    table
}

fn assert_sorted(table: &TestTable, files: i64) {
    let (mut expected, slices) = (0..files * ROWS_PER_FILE, table.slices());
    assert_eq!(slices.len(), 1);
    for batch in table.reader().unwrap().read(&slices[0], &[5, 6], 64 << 20).unwrap().map(Result::unwrap) {
        for (id, found) in
            batch.column(0).as_primitive::<Int64Type>().iter().zip(batch.column(1).as_string::<i32>())
        {
            assert!(id == expected.next() && found == id.map(text).as_deref(), "row {id:?}");
        }
    }
    assert!(expected.is_empty());
}

fn sort_command(table: &TestTable, spill: &TempDir) -> Vec<String> {
    let spill = format!("hoodie.memory.spillable.map.path={}", spill.path().display());
    ["cluster", table.location(), "--sort-by", "id", "--memory", &format!("{CAP_MIB}MiB"), "-o", &spill]
        .map(str::to_owned)
        .into()
}

#[test]
fn l5_a_sort_of_ten_times_the_cap_stays_under_it() {
    let table = table_of(80);
    run_under_cap(CAP_MIB, &table, "cluster", &["--sort-by", "id"]);
    assert_sorted(&table, 80);
}

#[test]
fn a_kill_leaves_no_spill_file_and_the_next_run_finishes() {
    let (table, spill) = (table_of(8), TempDir::new().unwrap());
    let sort = || {
        Command::new(env!("CARGO_BIN_EXE_hoodoo"))
            .args(sort_command(&table, &spill))
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    };
    let mut child = sort();
    let is_spilling = |id: u32| {
        let open = fs::read_dir(format!("/proc/{id}/fd")).unwrap().flatten();
        open.filter_map(|file| fs::read_link(file.path()).ok()).any(|path| path.starts_with(spill.path()))
    };
    while !is_spilling(child.id()) {
        assert!(child.try_wait().unwrap().is_none(), "the sort ended without spilling");
        std::thread::sleep(Duration::from_millis(1));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(fs::read_dir(spill.path()).unwrap().count(), 0);
    assert_eq!(table.slices().len(), 8);
    assert!(sort().wait().unwrap().success());
    assert_sorted(&table, 8);
}

#[test]
fn a_write_that_the_disk_refuses_is_a_clear_error_and_changes_nothing() {
    let (table, spill) = (table_of(6), TempDir::new().unwrap());
    let (slices, files) = (table.slices(), fs::read_dir(table.path()).unwrap().count());
    let unsorted = vec!["cluster".to_owned(), table.location().to_owned()];
    for (arguments, complaint) in
        [(sort_command(&table, &spill), "cannot spill to"), (unsorted, "cannot write")]
    {
        // A limit on file sizes fails a write as a full disk does, and needs no privileges.
        let limited = ["-c", "trap '' XFSZ; ulimit -f 100; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_hoodoo")];
        let output = Command::new("sh").args(limited).args(arguments).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1) && message.contains(complaint) && message.contains("too large"),
            "{message}"
        );
        assert_eq!(table.slices(), slices);
        assert_eq!(table.open().timeline().unwrap().pending().count(), 0);
        assert_eq!(fs::read_dir(table.path()).unwrap().count(), files);
        assert_eq!(fs::read_dir(spill.path()).unwrap().count(), 0);
    }
}
