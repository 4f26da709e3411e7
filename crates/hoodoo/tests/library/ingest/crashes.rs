//! An ingester that dies at each of its writes, and is started again with nothing but the table.

use std::sync::atomic::AtomicBool;

use hoodoo_testkit::{Fault, columns, json};

use super::kafka::{Broker, keyless};
use super::*;
use crate::runs::pending;
use crate::writes::assert_sound;

fn kill_at_every_write(make: impl Fn() -> TestTable, source: impl Fn() -> Source + Sync, expected: &[u64]) {
    for number in 0.. {
        let (table, fired) = (make(), Arc::new(AtomicBool::new(false)));
        let fire = Arc::clone(&fired);
        let faulty = table.open_faulty(move |write, _| {
            fire.fetch_or(write == number, Ordering::SeqCst);
            // Dying after one write leaves what dying before the next does, but the run hears of it differently.
            if write == number { Fault::KillAfter } else { Fault::None }
        });
        let settings = options(&QUICK);
        let result = ingest::ingest_into(&faulty, source(), &settings, &until_idle());
        if !fired.load(Ordering::SeqCst) {
            result.unwrap();
            return assert!(number > 5, "only {number} writes");
        }
        println!("killed after write {number}");
        ingest::ingest_into(&table.open_faulty(|_, _| Fault::None), source(), &settings, &until_idle())
            .unwrap();
        assert_eq!((ids(&table), pending(&table)), (expected.to_vec(), vec![]));
        assert_eq!(hoodoo::verify::verify(&table.open(), &settings).unwrap().findings, []);
    }
}

#[test]
fn i1_every_message_is_written_once() {
    let broker = Broker::new(2);
    let topic = broker.topic.clone();
    topic.send_ids(0..4);
    kill_at_every_write(|| keyless(6), || topic.source(), &[0, 1, 2, 3]);
}

#[test]
fn i1_every_file_is_written_once() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.csv"), "id\n0\n1\n").unwrap();
    let make = || keyless(9).with_metadata(&["files"]);
    kill_at_every_write(make, || Source::Folder(folder.path().to_owned()), &[0, 1]);
}

#[test]
fn i1_every_row_of_a_table_is_written_once() {
    let mut source = TestTable::cow(9, &columns("id long"));
    source.commit().base("", "f1", json!([[0], [1]])).complete();
    let source = source.open();
    kill_at_every_write(|| keyless(8), || Source::Table(source.clone()), &[0, 1]);
}

#[test]
fn i3_a_restart_with_no_local_state_doubles_no_key() {
    let Broker { topic, .. } = &Broker::new(2);
    let table = TestTable::mor(9, &columns("id long"));
    for ids in [0..4, 2..6] {
        topic.send_ids(ids);
        drain(&table, topic.source(), &[]);
    }
    assert_eq!(ids(&table), Vec::from_iter(0..6));
    assert_sound(&table);
}
