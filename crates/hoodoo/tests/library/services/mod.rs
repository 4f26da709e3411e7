//! Cleaning, archival, rollback, savepoints and restores.

mod archival;
mod cleaning;
mod crashes;
mod undoing;
mod with_writes;

use std::collections::BTreeSet;

use hoodoo::rollback::Target;
use hoodoo::{Result, Table, archive, clean, restore, rollback, savepoint};
use hoodoo_format::instant::Action;
use hoodoo_testkit::{TestTable, columns, file_id, json};

use crate::runs::{NO_WAIT, contents, options};

type Settings<'a> = &'a [(&'a str, &'a str)];

const VERSIONS: [u32; 3] = [6, 8, 9];
const SCHEMA: &str = "id long, name string";
const ONE_COMMIT: Settings = &[("clean.retain_commits", "1")];
const ONE_VERSION: Settings =
    &[("clean.policy", "KEEP_LATEST_FILE_VERSIONS"), ("clean.retain_file_versions", "1")];
const SHORT_TIMELINE: Settings = &[("archive.min_commits", "2"), ("archive.max_commits", "3")];

fn cow(version: u32) -> TestTable {
    TestTable::cow(version, &columns(SCHEMA))
}

fn mor(version: u32) -> TestTable {
    TestTable::mor(version, &columns(SCHEMA))
}

/// Rewrites the one row of partition `a` in each of `count` commits, and returns their times.
fn rewrite(table: &mut TestTable, count: usize) -> Vec<String> {
    let one = |_| {
        let commit = table.commit();
        let time = commit.time().to_owned();
        commit.base("a", &file_id(0), json!([[0, time]])).complete()
    };
    (0..count).map(one).collect()
}

/// Makes `count` commits that write nothing, and returns their times.
fn idle(table: &mut TestTable, count: usize) -> Vec<String> {
    (0..count).map(|_| table.commit().complete()).collect()
}

fn try_clean(table: &Table, settings: Settings) -> Result<clean::Report> {
    clean::clean(table, &options(&[&[NO_WAIT], settings].concat()), &clean::Request::default())
}

fn clean(table: &TestTable, settings: Settings) -> clean::Report {
    try_clean(&table.open(), settings).unwrap()
}

fn try_archive(table: &Table, settings: Settings) -> Result<archive::Report> {
    archive::archive(table, &options(settings), &archive::Request::default())
}

fn archive(table: &TestTable, settings: Settings) -> archive::Report {
    try_archive(&table.open(), settings).unwrap()
}

fn roll_back(table: &Table, target: Target) -> Result<rollback::Report> {
    rollback::rollback(table, &options(&[NO_WAIT]), &rollback::Request { target, dry_run: false })
}

fn save(table: &Table, instant: Option<&str>) -> Result<savepoint::Savepoint> {
    let request = savepoint::Request { instant: instant.map(str::to_owned), ..Default::default() };
    savepoint::create(table, &options(&[]), &request)
}

fn restore(table: &Table) -> Result<restore::Report> {
    restore::restore(table, &options(&[]), &restore::Request::default())
}

/// The base files and logs on storage, relative to the table root.
fn data_files(table: &TestTable) -> BTreeSet<String> {
    let paths = contents(table).into_keys();
    let paths = paths.map(|path| path.strip_prefix(table.path()).unwrap().to_str().unwrap().to_owned());
    paths.filter(|path| !path.contains(".hoodie")).collect()
}

/// Those of `times` that still have a data file in their name.
fn stored<'a>(table: &TestTable, times: &'a [String]) -> Vec<&'a String> {
    let files = data_files(table);
    times.iter().filter(|time| files.iter().any(|file| file.contains(*time))).collect()
}

fn times_of(table: &TestTable, action: Action) -> Vec<String> {
    let timeline = table.open().timeline().unwrap();
    timeline.entries().iter().filter(|entry| entry.action == action).map(|entry| entry.time.clone()).collect()
}

fn assert_sound(table: &TestTable) {
    assert_eq!(hoodoo::verify::verify(&table.open(), &options(&[])).unwrap().findings, []);
}
