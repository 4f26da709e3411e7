//! Watched folders.

use std::fs::{self, File};
use std::path::Path;
use std::time::SystemTime;

use hoodoo::ErrorKind::{Conflict, Failed, Usage};
use hoodoo::cluster::Mode;
use hoodoo_testkit::SkippingClock;
use tempfile::tempdir;

use super::kafka::keyless;
use super::*;
use crate::runs::{self, schedule};
use crate::writes::{KEY, vacancy};

/// Writes a file that was last changed `age` seconds ago.
fn put(folder: &Path, name: &str, text: &str, age: u64) {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
}

fn watch(folder: &Path) -> Source {
    Source::parse(folder.to_str().unwrap(), &options(&[])).unwrap()
}

#[test]
fn each_file_is_taken_once_even_one_that_arrives_with_an_old_time() {
    let (folder, table) = (tempdir().unwrap(), vacancy());
    let folder = folder.path();
    put(folder, "day=1/a.csv", "\u{FEFF}id\r\n1\r\n", 10);
    put(folder, "day=2/b.jsonl", "{\"id\":2}", 10);
    ["c.csv.part", ".c.csv", "_SUCCESS", "~$c.csv"].iter().for_each(|name| put(folder, name, "id\n3\n", 10));
    put(folder, "empty.csv", "", 10);
    assert_eq!(drain(&table, watch(folder), &[("hoodoo.ingest.batch.size", "1")]).commits, 2);
    assert_eq!(drain(&table, watch(folder), &[]).commits, 0);

    put(folder, "day=0/late.csv", "id\n0\n", 1_000_000);
    put(folder, "day=2/b.jsonl", "{\"id\":2}", 5);
    fs::remove_file(folder.join("day=1/a.csv")).unwrap();
    assert_eq!(drain(&table, watch(folder), &[]).rows, 1);
    assert_eq!(table.rows(), ["0|0", "1|1", "2|2"]);
}

#[test]
fn a_replaced_file_is_new_and_one_that_has_grown_is_only_upserted() {
    let (folder, inserted, upserted) = (tempdir().unwrap(), vacancy(), vacancy());
    for text in ["id\n1\n", "id\n2\n"] {
        put(folder.path(), "a.csv", text, 10);
        drain(&inserted, watch(folder.path()), &[]);
        drain(&upserted, watch(folder.path()), &[KEY]);
    }
    put(folder.path(), "a.csv", "id\n2\n3\n", 10);
    assert_says(try_ingest(&inserted, watch(folder.path()), &[], &until_idle()), Failed, "a.csv has grown");
    drain(&upserted, watch(folder.path()), &[]);
    assert_eq!((ids(&inserted), ids(&upserted)), (vec![1, 2], vec![1, 2, 3]));
}

#[test]
fn files_are_taken_oldest_first_and_only_once_they_have_settled() {
    let (folder, table) = (tempdir().unwrap(), vacancy());
    put(folder.path(), "a.csv", "id,n\n1,newer\n", 2000);
    put(folder.path(), "b.csv", "id,n\n1,older\n", 3000);
    put(folder.path(), "c.csv", "id,n\n2,half", 0);
    let path = folder.path().to_owned();
    let request = stepping(move |rows| {
        if rows == 2 {
            put(&path, ".d.csv", "id,n\n3,moved in\n", 2000);
            fs::rename(path.join(".d.csv"), path.join("d.csv")).unwrap();
        }
        rows < 3
    });
    let settings = [KEY, AT_ONCE, ("hoodoo.ingest.folder.settle", "1000")];
    try_ingest(&table, watch(folder.path()), &settings, &request).unwrap();
    assert_eq!(table.rows(), ["1|newer", "3|moved in"]);
}

#[test]
fn sources_keep_their_own_positions_and_a_name_follows_a_folder_that_moves() {
    let (parent, table) = (tempdir().unwrap(), keyless(9));
    let [one, two, moved] = ["one", "two", "moved"].map(|name| parent.path().join(name));
    put(&one, "a.csv", "id\n1\n", 10);
    put(&two, "a.csv", "id\n2\n", 10);
    let named = [("hoodoo.ingest.source.name", "inbox")];
    drain(&table, watch(&one), &named);
    drain(&table, watch(&two), &[]);
    fs::rename(one, &moved).unwrap();
    drain(&table, watch(&moved), &named);
    assert_eq!(ids(&table), [1, 2]);
    assert_says(
        Source::parse(moved.join("a.csv").to_str().unwrap(), &options(&[])).map(drop),
        Usage,
        "is a file",
    );
}

#[test]
fn a_batch_waits_for_a_plan_that_holds_its_files_until_the_patience_ends() {
    let (folder, table) = (tempdir().unwrap(), vacancy());
    for id in 0..2 {
        put(folder.path(), &format!("{id}.csv"), &format!("id,n\n{id},old\n"), 10);
        drain(&table, watch(folder.path()), &[KEY, ("write.operation", "insert")]);
    }
    // A plan that another engine has begun is not for a writer to drop.
    runs::start_as_java(&table, &schedule(&table, &[]));
    put(folder.path(), "2.csv", "id,n\n1,new\n", 10);
    let clock = Arc::new(SkippingClock::default());
    let settings = options(&[&QUICK[..], &[("hoodoo.ingest.retry.wait", "30"), runs::NO_WAIT]].concat());
    let waiting = table.open().with_clock(clock.clone());
    assert_says(
        ingest::ingest_into(&waiting, watch(folder.path()), &settings, &until_idle()),
        Conflict,
        "busy",
    );
    assert!(clock.slept() > Duration::from_secs(1));

    let time = table.open().timeline().unwrap().pending().next().unwrap().time.clone();
    runs::run(&table.open(), &[], &runs::at(Mode::Execute, &time)).unwrap();
    drain(&table, watch(folder.path()), &[]);
    assert_eq!(table.rows(), ["0|old", "1|new"]);
}
