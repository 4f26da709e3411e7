//! The sorter against Arrow's, at memory sizes that give no spill, one merge, and several.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int32Array, Int64Array, ListArray, RecordBatch,
    StringArray,
};
use arrow::compute::{SortOptions, concat_batches, lexsort_to_indices, take_record_batch};
use arrow::datatypes::Int32Type;
use bytes::Bytes;
use hoodoo_pages::{Codec, Column, Encoder, FileSchema, FileWriter, Picks, shred};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::*;
use crate::datafile::{Scratch, Segment};

const ROWS: usize = 12_000;

fn rows() -> RecordBatch {
    fn column<T, A: FromIterator<Option<T>>>(
        seed: u64,
        mut value: impl FnMut(&mut fastrand::Rng) -> T,
    ) -> Arc<A> {
        let mut random = fastrand::Rng::with_seed(seed);
        Arc::new((0..ROWS).map(|_| (random.u8(..20) > 0).then(|| value(&mut random))).collect())
    }
    let floats = [f64::NAN, f64::NEG_INFINITY, -1.0, -0.0, 0.0, 2.5];
    let lists = (0..ROWS as i32)
        .map(|row| (row % 7 > 0).then(|| (0..row % 4).map(move |item| (item != 1).then_some(row))));
    let columns: [(&str, ArrayRef); 8] = [
        ("row", Arc::new(Int32Array::from_iter_values(0..ROWS as i32))),
        ("flag", column::<_, BooleanArray>(1, |random| random.bool())),
        ("long", column::<_, Int64Array>(2, |random| random.i64(..))),
        ("float", column::<_, Float64Array>(3, |random| floats[random.usize(..6)])),
        ("decimal", column::<_, Decimal128Array>(4, |random| random.i128(-300..300))),
        (
            "url",
            column::<_, StringArray>(5, |random| {
                format!("https://example.com/a/long/prefix/{}", random.u32(..5000))
            }),
        ),
        ("long_text", column::<_, StringArray>(6, |random| format!("{}{}", "x".repeat(600), random.u8(..3)))),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

/// The sorted rows, and how many bytes were spilled.
fn sorted(batch: &RecordBatch, order: &Order, memory: u64) -> (RecordBatch, u64) {
    let schema = Arc::new(FileSchema::new(batch.schema()).unwrap());
    let (input, spill) =
        (Scratch::new(std::env::temp_dir(), u64::MAX), Scratch::new(std::env::temp_dir(), 0));
    let segment = |start| {
        let mut columns: Vec<_> = schema.leaves().iter().map(Column::new).collect();
        for (field, array) in batch.slice(start, 500).columns().iter().enumerate() {
            shred(schema.arrow().field(field), array, &mut columns[schema.leaves_of(field)]).unwrap();
        }
        let chunks = columns
            .iter()
            .map(|column| Encoder::for_scratch().encode(column, &Picks::Range(0..500)).unwrap());
        Segment { spans: chunks.map(|chunk| input.keep(&chunk).unwrap()).collect() }
    };
    let segments: Vec<_> = (0..ROWS).step_by(500).map(segment).collect();
    let sorter =
        Sorter::new(order, schema.leaves(), Workspace { bytes: memory, lanes: 2, scratch: &spill }).unwrap();
    let mut source = sorter
        .sort(Queue::of(schema.leaves(), segments.clone()), |positions, leaves| {
            Queue::of(leaves, segments.iter().map(|segment| segment.project(positions)).collect())
        })
        .unwrap();

    let (mut writer, mut file) = (FileWriter::new(schema.clone()), Vec::new());
    while let rows @ 1.. = source.look_ahead(5000).unwrap().rows {
        let chunks = source.encode(rows, &Encoder::new(Codec::Uncompressed.into())).unwrap();
        file.extend(writer.add_row_group(chunks).unwrap().concat());
        source.advance(rows);
    }
    file.extend(writer.finish(&[]));
    let batches: Vec<_> =
        ParquetRecordBatchReader::try_new(Bytes::from(file), ROWS).unwrap().map(Result::unwrap).collect();
    (concat_batches(&batches[0].schema(), &batches).unwrap(), spill.spilled_bytes())
}

#[test]
fn linear_orders_are_arrows_and_stable_at_any_memory_size() {
    let batch = rows();
    for columns in ["long", "flag:desc,float,decimal:desc", "url:desc", "long_text,URL"] {
        let order = Order::parse(columns, Layout::Linear).unwrap();
        let keys = order
            .columns
            .iter()
            .map(|column| (column.name.to_lowercase(), column.descending))
            .chain([("row".into(), false)]);
        let keys = keys.map(|(name, descending)| arrow::compute::SortColumn {
            values: batch[&name[..]].clone(),
            options: Some(SortOptions { descending, nulls_first: true }),
        });
        let expected =
            take_record_batch(&batch, &lexsort_to_indices(&keys.collect::<Vec<_>>(), None).unwrap()).unwrap();
        for (memory, spills) in [(1 << 30, false), (2 << 20, true), (600 << 10, true)] {
            let (actual, spilled) = sorted(&batch, &order, memory);
            assert_eq!(spilled > 0, spills, "{columns} in {memory} bytes");
            assert!(actual.columns()[..7] == expected.columns()[..7], "{columns} in {memory} bytes");
            assert!(
                &arrow::compute::cast(actual.column(7), expected.column(7).data_type()).unwrap()
                    == expected.column(7)
            );
        }
    }
}

#[test]
fn rows_partly_in_order_are_sorted_as_any_others_with_less_spilled() {
    let sort = |batch: &RecordBatch| {
        let keys = ["decimal", "row"]
            .map(|name| arrow::compute::SortColumn { values: batch[name].clone(), options: None });
        take_record_batch(batch, &lexsort_to_indices(&keys, None).unwrap()).unwrap()
    };
    let (random, order) = (rows(), Order::parse("decimal", Layout::Linear).unwrap());
    let all = sort(&random);
    // A key takes 17 bytes.
    assert!(sorted(&random, &order, 2 << 20).1 > 30 * ROWS as u64);
    let inputs = [
        (vec![all.clone()], 0),
        (vec![sort(&random.slice(0, 7000)), sort(&random.slice(7000, 5000))], 18),
        (vec![sort(&random.slice(0, 11_000)), random.slice(11_000, 1000)], 26),
        (vec![all.slice(8000, 4000), all.slice(0, 4000), all.slice(6000, 2000), all.slice(4000, 2000)], 18),
        (vec![sort(&random.slice(0, 500)), random.slice(500, 11_500)], 200),
    ];
    for (case, (parts, most_spilled_per_row)) in inputs.into_iter().enumerate() {
        let mut columns = concat_batches(&all.schema(), &parts).unwrap().columns().to_vec();
        columns[0] = random.column(0).clone();
        let input = RecordBatch::try_new(all.schema(), columns).unwrap();
        let (actual, spilled) = sorted(&input, &order, 2 << 20);
        assert!(actual.columns()[..7] == sort(&input).columns()[..7], "case {case}");
        assert!(spilled <= most_spilled_per_row * ROWS as u64, "case {case}: {spilled}");
    }
}

#[test]
fn curves_cluster_skewed_numbers_and_strings_with_a_shared_prefix() {
    let mut random = fastrand::Rng::with_seed(9);
    let skewed = Float64Array::from_iter_values((0..ROWS).map(|_| (random.f64() * 40.0).exp()));
    let urls = StringArray::from_iter_values(
        (0..ROWS).map(|_| format!("https://example.com/a/long/prefix/{:06}", random.u32(..999_999))),
    );
    let batch =
        RecordBatch::try_from_iter([("skewed", Arc::new(skewed) as ArrayRef), ("url", Arc::new(urls))])
            .unwrap();
    for (layout, memory) in [
        (Layout::ZOrder, 1 << 30),
        (Layout::Hilbert, 1 << 30),
        (Layout::ZOrder, 400 << 10),
        (Layout::Hilbert, 400 << 10),
    ] {
        let (output, _) = sorted(&batch, &Order::parse("skewed,url", layout).unwrap(), memory);
        assert_eq!(output.num_rows(), ROWS);
        for column in output.columns() {
            // A perfect grid of 64 files would give each an eighth of a column's range, and no order all of it.
            let ranks = arrow::compute::rank(column, None).unwrap();
            let spreads = ranks
                .chunks(ROWS.div_ceil(64))
                .map(|file| file.iter().max().unwrap() - file.iter().min().unwrap());
            let share = f64::from(spreads.sum::<u32>()) / 64.0 / ROWS as f64;
            assert!(share < 0.36, "{layout} leaves each file {share} of a column");
        }
    }
}

#[test]
fn a_column_that_cannot_be_sorted_by_is_named_with_the_cause() {
    let schema = FileSchema::new(rows().schema()).unwrap();
    let refusal = |columns| {
        Order::parse(columns, Layout::Linear)
            .and_then(|order| order.positions(schema.leaves()))
            .unwrap_err()
            .to_string()
    };
    assert!(refusal("decimel").ends_with("did you mean decimal?"));
    assert!(refusal("list").contains("it is a struct, a list or a map"));
    assert!(refusal("list.list.element").contains("inside a list"));
    assert!(refusal("long:down").contains("asc or desc"));
    assert!(refusal("long,,url").contains("lack a name"));
}
