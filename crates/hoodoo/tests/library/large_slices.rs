//! Slices that do not fit their memory allowance.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use hoodoo::slice::{Counts, SliceReader};
use hoodoo_format::wrapped::Wrapped;
use hoodoo_testkit::{TestTable, columns, json, row_texts};
use serde_json::Value;

const TINY: u64 = 256 << 10;
const AMPLE: u64 = 1 << 30;

fn read(reader: &SliceReader, table: &TestTable, columns: &[usize], memory: u64) -> (Vec<String>, Counts) {
    let mut rows = reader.read(&table.slices()[0], columns, memory).unwrap();
    (rows.by_ref().flat_map(|batch| row_texts(&batch.unwrap())).collect(), rows.counts())
}

/// A record's `ts`, and its `a` and `b` unless it is a delete.
type Version = (i64, Option<[Option<u32>; 2]>);

/// Event time ordering in which the winner's nulls are filled from the loser.
fn fold(old: Option<Version>, new: Version) -> Version {
    let Some(old) = old else { return new };
    match if new.0 >= old.0 { (new, old) } else { (old, new) } {
        ((ts, Some([a, b])), (_, Some([other_a, other_b]))) => (ts, Some([a.or(other_a), b.or(other_b)])),
        (winner, _) => winner,
    }
}

/// A table of random writes to `keys` records, and the sorted rows it should have.
pub fn random_table(seed: u64, keys: u32) -> (TestTable, Vec<String>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut table = TestTable::mor(9, &columns("id long, ts long, a int, b list<int>"))
        .ordered_by("ts")
        .with("hoodie.table.partial.update.mode", "IGNORE_DEFAULTS");
    let mut writes = |ids: Vec<u32>| -> Vec<(u32, Version)> {
        let mut version =
            || (random.i64(1..9), Some([(); 2].map(|()| random.bool().then(|| random.u32(..99)))));
        ids.into_iter().map(|id| (id, version())).collect()
    };
    let rows = |writes: &[(u32, Version)]| -> Value {
        let row =
            |&(id, (ts, values)): &(u32, Version)| values.map(|[a, b]| json!([id, ts, a, b.map(|b| [b])]));
        writes.iter().filter_map(row).collect()
    };
    let base = writes((0..keys).rev().step_by(2).collect());
    table.commit().base("", "f", rows(&base)).complete();

    let (mut logged, mut ids) = (HashMap::new(), fastrand::Rng::with_seed(!seed));
    for round in 0..12 {
        let mut changes = writes((0..600).map(|_| ids.u32(..keys)).collect());
        let commit = match round % 4 {
            1 => table.commit().parquet_log("", "f", rows(&changes)),
            2 => {
                changes.iter_mut().for_each(|(_, version)| version.1 = None);
                let keys: Vec<_> = changes.iter().map(|(id, _)| id.to_string()).collect();
                let deletes =
                    keys.iter().zip(&changes).map(|(key, (_, (ts, _)))| (key.as_str(), Wrapped::Long(*ts)));
                table.commit().deletes("", "f", &deletes.collect::<Vec<_>>())
            }
            _ => table.commit().log("", "f", rows(&changes)),
        };
        commit.complete();
        for (id, version) in changes {
            logged.insert(id, fold(logged.get(&id).copied(), version));
        }
    }
    let mut model: HashMap<_, _> = base.into_iter().collect();
    for (id, version) in logged {
        model.insert(id, fold(model.get(&id).copied(), version));
    }
    let text = |(id, (ts, values)): (u32, Version)| {
        values.map(|[a, b]| format!("{id}|{ts}|{}|{}", json!(a), json!(b.map(|b| [b]))))
    };
    let mut expected: Vec<_> = model.into_iter().filter_map(text).collect();
    expected.sort_unstable();
    (table, expected)
}

#[test]
fn rows_and_their_order_depend_on_neither_memory_nor_columns() {
    for (seed, keys) in [(1, 40), (2, 900), (3, 6000)] {
        let (table, expected) = random_table(seed, keys);
        let reader = table.reader().unwrap();
        assert_eq!(table.rows(), expected, "seed {seed}");
        let ample = read(&reader, &table, &[5, 6, 7, 8], AMPLE);
        assert_eq!(ample.1.rows(), expected.len() as u64);
        // The least allowance partitions the partitions again.
        for memory in [TINY, TINY / 4] {
            assert!(read(&reader, &table, &[5, 6, 7, 8], memory) == ample, "seed {seed} in {memory} bytes");
        }
        let last_cells: Vec<_> = ample.0.iter().map(|row| row.rsplit('|').next().unwrap()).collect();
        assert!(read(&reader, &table, &[8], TINY).0 == last_cells, "seed {seed}");
    }
}

#[test]
fn only_survivors_that_do_not_fit_go_to_disk() {
    let without_disk = |keys, memory| {
        let (table, _) = random_table(4, keys);
        let reader =
            table.reader().unwrap().with_spill_dir(Some(table.file(".hoodie/hoodie.properties/spill")));
        reader.read(&table.slices()[0], &[5, 6, 7, 8], memory).map(Iterator::count)
    };
    assert!(without_disk(40, TINY).unwrap() > 0);
    assert!(without_disk(6000, AMPLE).unwrap() > 0);
    assert!(without_disk(6000, TINY).unwrap_err().to_string().contains("cannot spill to"));
}

#[test]
fn batches_of_long_strings_are_cut_by_bytes() {
    let rows = |ids: std::ops::Range<i64>, text: &str| {
        let texts: ArrayRef = Arc::new(StringArray::new_repeated(text, ids.clone().count()));
        RecordBatch::try_from_iter([
            ("id", Arc::new(Int64Array::from_iter_values(ids)) as ArrayRef),
            ("text", texts),
        ])
    };
    let mut table = TestTable::mor(9, &columns("id long, text string"));
    let long = "x".repeat(10_000);
    // The first file holds the string once, in its dictionary. The second gets it from its log.
    let bases = table.commit().base("", "f1", rows(0..500, &long).unwrap());
    bases.base("", "f2", rows(0..500, "").unwrap()).complete();
    table.commit().log("", "f2", rows(250..750, &long).unwrap()).complete();

    for (slice, expected_rows) in table.slices().iter().zip([500, 750]) {
        let batches: Vec<_> =
            table.reader().unwrap().read(slice, &[6], 16 << 20).unwrap().map(Result::unwrap).collect();
        assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), expected_rows);
        assert!(batches.iter().all(|batch| batch.get_array_memory_size() < 1 << 20));
    }
}
