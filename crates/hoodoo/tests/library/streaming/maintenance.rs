//! Streams beside clustering, cleaning, archival and restores.

use std::sync::Arc;
use std::time::Duration;

use hoodoo::ambient::Clock;
use hoodoo::archive::Hold;
use hoodoo::stream::{self, Checkpoint, Start, Stream};
use hoodoo::{restore, savepoint};
use hoodoo_format::wrapped::Wrapped;
use hoodoo_testkit::{Fault, SkippingClock, TestTable, columns, file_id, json};
use serde_json::Value;

use super::*;
use crate::runs::run_all;
use crate::writes::*;

const SKIP_GAPS: Settings = &[("hoodoo.stream.skip.gaps", "true")];

fn cow(version: u32) -> TestTable {
    TestTable::cow(version, &columns("id long, name string"))
}

/// Makes each of `commits`, with a file of two rows.
fn append(table: &mut TestTable, commits: std::ops::RangeInclusive<usize>) -> Vec<String> {
    let one = |id| table.commit().base("a", &file_id(id), json!([[id, "x"], [100 + id, "x"]])).complete();
    commits.map(one).collect()
}

fn rows_of(commits: std::ops::RangeInclusive<usize>) -> Vec<String> {
    commits.flat_map(|id| [format!("{id}|x"), format!("{}|x", 100 + id)]).collect()
}

fn cluster_and_clean(table: &TestTable) {
    run_all(table, &[]);
    assert!(!clean_all(table).deleted.is_empty());
}

#[test]
fn s1_commits_that_were_clustered_and_cleaned_come_from_the_clustered_files() {
    for (version, is_archived) in [(6, false), (9, false), (6, true), (9, true)] {
        let mut table = cow(version);
        append(&mut table, 1..=2);
        let mut readers =
            [from, with_changes].map(|request| Reader::caught_up(&table, request(Start::Earliest)));
        append(&mut table, 3..=10);
        cluster_and_clean(&table);
        assert_eq!(table.slices().len(), 1);
        if is_archived {
            assert_eq!(archive_all(&table).active_writes, 1);
        }
        assert_eq!([readers[0].take(&table, 3), readers[0].rest(&table)].concat(), rows_of(3..=10));
        assert_eq!(
            readers[1].rest(&table),
            Vec::from_iter(rows_of(3..=10).iter().map(|row| format!("{row}|insert")))
        );
    }
}

#[test]
fn s2_a_half_read_file_that_is_deleted_is_a_gap_with_a_name() {
    for start in [Start::Earliest, Start::Snapshot] {
        let mut table = cow(9);
        let times = append(&mut table, 1..=2);
        let mut reader = Reader::new(from(start.clone()));
        assert_eq!(reader.take(&table, 1), ["1|x"]);
        cluster_and_clean(&table);
        assert_gap(reader.try_rest(&table, &[]), &times[usize::from(start == Start::Snapshot)]);
        assert_eq!(reader.try_rest(&table, SKIP_GAPS).unwrap(), rows_of(1..=2));
    }
}

#[test]
fn s3_clustering_and_compaction_repeat_no_row() {
    for kind in [("table.type", "cow"), MOR] {
        let some =
            |ids: std::ops::Range<u32>, ts: u32| Value::from_iter(ids.map(|id| json!([id, "a", ts, "x"])));
        let table = created(some(0..500, 1), &[kind, NO_METADATA]);
        put(&table, some(500..1000, 1), &[operation("bulk_insert")]);
        put(&table, some(0..10, 2), &[]);
        let mut readers = [from, with_changes].map(|request| Reader::new(request(Start::Snapshot)));
        readers.iter_mut().for_each(|reader| assert_eq!(reader.rest(&table).len(), 1000));
        if kind == MOR {
            compact_all(&table);
        }
        assert_eq!(run_all(&table, &[]).clusterings.len(), 1);
        readers.iter_mut().for_each(|reader| assert_eq!(reader.rest(&table), [""; 0]));
    }
}

#[test]
fn s4_a_clustered_and_cleaned_table_gives_every_row_from_any_beginning() {
    for version in [6, 9] {
        let mut table = cow(version);
        let times = append(&mut table, 1..=4);
        cluster_and_clean(&table);
        archive_all(&table);
        for start in [Start::Snapshot, Start::Earliest, Start::parse(&table.open(), &times[0]).unwrap()] {
            assert_eq!(Reader::new(from(start)).rest(&table), rows_of(1..=4));
        }
    }
}

#[test]
fn a_version_that_is_gone_for_good_stops_the_stream_at_its_commit() {
    let table = created(json!([[1, "a", 1, "first"]]), &[NO_METADATA]);
    let mut reader = Reader::caught_up(&table, from(Start::Snapshot));
    put(&table, json!([[2, "a", 1, "kept"]]), &[]);
    let lost = put(&table, json!([[1, "a", 2, "second"]]), &[]).instant.unwrap();
    put(&table, json!([[1, "a", 3, "third"]]), &[]);
    clean_all(&table);
    assert_eq!(reader.take(&table, 1), ["2|a|1|kept"]);
    assert_gap(reader.try_rest(&table, &[]), &format!("{lost} in"));
    assert_eq!(reader.try_rest(&table, SKIP_GAPS).unwrap(), ["1|a|3|third"]);
}

#[test]
fn cleaning_and_archival_wait_for_a_consumer_until_it_expires() {
    for version in ["6", "9"] {
        let table =
            created(json!([[1, "a", 0, "x"]]), &[("hoodie.write.table.version", version), NO_METADATA]);
        let open =
            |saved| Stream::open(&table.open(), &with_changes(Start::Latest), saved, &options(&[])).unwrap();
        let mut checkpoint = Checkpoint::consumer(&table.open(), "slow", &options(&[])).unwrap();
        checkpoint.save(&open(None).position()).unwrap();
        let update = |ts: u32| put(&table, json!([[1, "a", ts, "x"]]), &[]).instant.unwrap();
        let times: Vec<_> = (1..=3).map(update).collect();

        let cleaned = clean_all(&table);
        assert_eq!((cleaned.deleted.len(), cleaned.held_by_consumer.as_deref()), (0, Some("slow")));
        assert_eq!(archive_all(&table).held_by, Some(Hold::Consumer(times[0].clone())));
        let listed = stream::consumers(&table.open()).unwrap().remove(0);
        assert_eq!((listed.commits_behind, listed.oldest_unread.as_ref()), (3, times.first()));

        let mut stream = open(checkpoint.load().unwrap());
        assert_eq!(drain(&mut stream).unwrap(), ["1|a|1|x|update", "1|a|2|x|update", "1|a|3|x|update"]);
        checkpoint.save(&stream.position()).unwrap();
        update(4);
        assert_eq!(clean_all(&table).deleted.len(), 3);

        let clock = Arc::new(SkippingClock::default());
        clock.sleep(Duration::from_secs(8 * 24 * 3600));
        let later = table.open().with_clock(clock);
        assert!(stream::consumers(&later).unwrap()[0].is_expired);
        assert_eq!(
            clean::clean(&later, &options(KEEP_NOTHING), &Default::default()).unwrap().deleted.len(),
            1
        );
        drop(checkpoint);
        assert!(stream::remove_consumer(&later, "slow").unwrap());
        assert_eq!(stream::consumers(&later).unwrap(), []);
    }
}

#[test]
fn a_clean_that_died_half_way_does_not_make_a_slice_look_older() {
    let mut table = TestTable::mor(9, &columns("id long, name string"));
    table.commit().base("a", &file_id(0), json!([[1, "a"]])).complete();
    table.commit().log("a", &file_id(0), json!([[2, "b"]])).complete();
    let mut reader = Reader::caught_up(&table, with_changes(Start::Snapshot));
    table.commit().deletes("a", &file_id(0), &[("2", Wrapped::Null)]).complete();
    let first_log = table.slices()[0].logs[0].name.clone();
    compact_all(&table);
    let dying = table.open_faulty(|_, path| match path.ends_with(".parquet") || path.contains(".log.") {
        true => Fault::Reject,
        false => Fault::None,
    });
    assert!(clean::clean(&dying, &options(KEEP_NOTHING), &Default::default()).is_err());
    std::fs::remove_file(table.file(&format!("a/{first_log}"))).unwrap();
    // Read as it stands, the slice never had the row that is deleted.
    assert_gap(reader.try_rest(&table, &[]), "rows that it deleted");
}

#[test]
fn a_restore_of_delivered_commits_stops_the_stream() {
    let mut table = cow(9);
    append(&mut table, 1..=1);
    savepoint::create(&table.open(), &options(&[]), &Default::default()).unwrap();
    let undone = append(&mut table, 2..=2).remove(0);
    let mut reader = Reader::caught_up(&table, from(Start::Snapshot));
    restore::restore(&table.open(), &options(&[]), &Default::default()).unwrap();
    assert_gap(reader.try_rest(&table, &[]), &undone);
    append(&mut table, 3..=3);
    assert_gap(reader.try_rest(&table, &[]), &undone);
    assert_eq!(reader.try_rest(&table, SKIP_GAPS).unwrap(), rows_of(3..=3));
}
