//! Keeping a table sorted at the cost of what changed.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use hoodoo::cluster::Order;
use hoodoo::cluster::{Reason, Report};
use hoodoo_testkit::{TestTable, columns, file_id};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use crate::runs::{SORT, contents, run_all};

const BY_KEY: (&str, &str) = (SORT, "key");
/// About 1,000 rows.
const SMALL_TARGET: (&str, &str) = ("clustering.plan.strategy.target.file.max.bytes", "28000");

struct Keyed {
    table: TestTable,
    files: usize,
    random: fastrand::Rng,
}

impl Keyed {
    fn new() -> Self {
        let table = TestTable::cow(9, &columns("key long, noise long"));
        Self { table, files: 0, random: fastrand::Rng::with_seed(1) }
    }

    fn append(&mut self, partition: &str, keys: impl IntoIterator<Item = i64>) {
        let keys = Int64Array::from_iter_values(keys);
        let noise = Int64Array::from_iter_values((0..keys.len()).map(|_| self.random.i64(..)));
        let columns = [("key", Arc::new(keys) as ArrayRef), ("noise", Arc::new(noise))];
        self.files += 1;
        let rows = RecordBatch::try_from_iter(columns).unwrap();
        self.table.commit().base(partition, &file_id(self.files), rows).complete();
    }

    fn append_random(&mut self, partition: &str, rows: usize) {
        let keys: Vec<_> = (0..rows).map(|_| self.random.i64(0..1 << 40)).collect();
        self.append(partition, keys);
    }

    fn bytes(&self) -> u64 {
        self.table.slices().iter().map(|slice| slice.bytes()).sum()
    }

    /// The keys of each file.
    fn keys(&self) -> Vec<Vec<i64>> {
        let of_file = |path: String| {
            let file = std::fs::File::open(self.table.file(&path)).unwrap();
            let batches = ParquetRecordBatchReader::try_new(file, 1 << 16).unwrap();
            batches
                .flat_map(|batch| batch.unwrap()["key"].as_primitive::<Int64Type>().values().to_vec())
                .collect()
        };
        self.table
            .slices()
            .iter()
            .map(|slice| of_file(slice.path(&slice.base.as_ref().unwrap().name)))
            .collect()
    }

    /// The most files that span one key.
    fn depth(&self) -> usize {
        let files = self.keys();
        let ranges: Vec<_> =
            files.iter().map(|keys| keys.iter().min().unwrap()..=keys.iter().max().unwrap()).collect();
        ranges
            .iter()
            .map(|at| ranges.iter().filter(|range| range.contains(at.start())).count())
            .max()
            .unwrap()
    }

    /// Clusters, and checks that no row changed and that a second run has nothing to do.
    fn cluster(&self, settings: &[(&str, &str)]) -> Report {
        let rows = self.table.rows();
        let report = run_all(&self.table, settings);
        assert!(self.table.rows() == rows);
        let stored = contents(&self.table);
        assert_eq!(run_all(&self.table, settings).clusterings, []);
        assert!(contents(&self.table) == stored);
        report
    }
}

#[test]
fn l3_the_same_sorted_run_twice_writes_nothing_the_second_time() {
    for layout in ["linear", "zorder", "hilbert"] {
        let mut keyed = Keyed::new();
        let settings = [(SORT, "key,noise"), ("hoodie.layout.optimize.strategy", layout), SMALL_TARGET];
        for rows in [4000, 100, 200, 900] {
            keyed.append_random("", rows);
            assert!(keyed.cluster(&settings).rows >= rows as u64, "{layout}");
        }
    }
}

#[test]
fn l4_eight_full_files_that_overlap_come_to_depth_one() {
    for is_each_sorted in [false, true] {
        let mut keyed = Keyed::new();
        (0..8).for_each(|_| keyed.append_random("", 1000));
        if is_each_sorted {
            run_all(&keyed.table, &[BY_KEY, ("clustering.plan.strategy.class", "single-file-sort")]);
        }
        assert_eq!(keyed.depth(), 8);
        keyed.cluster(&[BY_KEY, SMALL_TARGET]);
        assert!(
            keyed.depth() == 1 && keyed.keys().len() > 4 && keyed.keys().iter().all(|keys| keys.is_sorted())
        );
    }
}

#[test]
fn an_append_of_one_percent_costs_under_five_whatever_its_keys() {
    for settings in [&[BY_KEY][..], &[BY_KEY, SMALL_TARGET]] {
        let mut keyed = Keyed::new();
        keyed.append("", 0..20_000);
        keyed.cluster(settings);
        for (keys, depth) in [((19_999..20_200).step_by(1), 2), ((0..20_000).step_by(100), 2)] {
            keyed.append("", keys);
            let report = keyed.cluster(settings);
            assert!(report.rows >= 200 && report.before.bytes < keyed.bytes() / 20, "{report:?}");
            assert_eq!(keyed.depth(), depth);
        }
    }
}

#[test]
fn new_rows_in_one_range_rewrite_only_the_files_there() {
    let mut keyed = Keyed::new();
    keyed.append("", (0..40_000).step_by(2));
    keyed.cluster(&[BY_KEY, SMALL_TARGET]);
    keyed.append("", (10_000..11_500).rev().map(|half| 2 * half + 1));
    assert!((2500..6000).contains(&keyed.cluster(&[BY_KEY, SMALL_TARGET]).rows));
    assert_eq!(keyed.depth(), 1);
}

#[test]
fn a_table_keeps_its_layout_until_told_to_forget_it() {
    let mut keyed = Keyed::new();
    keyed.append_random("", 100);
    keyed.cluster(&[(SORT, "key:desc")]);
    keyed.append_random("", 100);
    keyed.cluster(&[]);
    assert!(matches!(&keyed.keys()[..], [keys] if keys.iter().rev().is_sorted()));

    keyed.append_random("", 100);
    let report = keyed.cluster(&[("hoodoo.clustering.keep.layout", "false")]);
    assert_eq!((report.rows, &report.clusterings[0].order), (300, &None));
    assert_eq!(Order::remembered(keyed.table.open().storage()).unwrap(), None);
}

#[test]
fn a_budget_goes_to_the_deepest_overlap_and_later_runs_finish_the_work() {
    let mut keyed = Keyed::new();
    for part in 0..4 {
        keyed.append("a", part * 500..(part + 1) * 500);
        keyed.append_random("b", 500);
    }
    let budget = (keyed.bytes() * 6 / 10).to_string();
    let settings = [BY_KEY, ("hoodoo.clustering.budget", &budget)];
    let report = run_all(&keyed.table, &settings);
    assert!(report.clusterings[0].groups.iter().all(|group| group.partition == "b") && report.rows == 2000);
    assert!(
        report.left_out.iter().all(|file| file.reason == Reason::OverBudget) && report.left_out.len() == 4
    );
    keyed.cluster(&settings);
    assert_eq!(keyed.keys().len(), 2);
}
