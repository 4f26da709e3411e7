//! Over random schemas, nulls, encodings and page sizes, the page kernels and the Arrow fallback give the same.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, interleave_record_batch, take_record_batch};
use bytes::Bytes;
use fastrand::Rng;
use hoodoo_pages::{Bounds, Column, Edit, Encoder, FileSchema, Kind, Span, patch, splice};
use parquet::arrow::arrow_reader::RowSelection;

use crate::{files, random};

#[test]
fn kernels_and_the_arrow_fallback_agree() {
    let (mut taken, mut declined) = (0, 0);
    for seed in 0..std::env::var("HOODOO_SEEDS").map_or(120, |seeds| seeds.parse().unwrap()) {
        println!("seed {seed}");
        let random = &mut Rng::with_seed(seed);
        let schema = Arc::new(FileSchema::new(random::schema(random)).unwrap());
        let encoder = Encoder::new(random::codec(random).0.into());
        let (mut leaves, mut parts) = (vec![Vec::new(); schema.leaves().len()], Vec::new());
        for _ in 0..random.usize(1..4) {
            let rows = if seed % 12 == 0 { random.usize(9000..24_000) } else { random.usize(1..1000) };
            let batch = random::batch(random, schema.arrow(), rows);
            let ours = files::written_by_kernels(&schema, &batch, &encoder);
            let file = match random.u8(..3) == 0 || seed % 24 == 0 {
                true => ours.clone(),
                false => files::written_by_arrow(&batch, random::properties(random)),
            };
            let start = if random.bool() { 0 } else { random.usize(..rows) };
            let wanted = start..if random.bool() { rows } else { random.usize(start + 1..=rows) };
            let stored =
                files::spans(&schema, &file).unwrap().into_iter().zip(files::spans(&schema, &ours).unwrap());
            for (leaf, (stored, converted)) in leaves.iter_mut().zip(stored) {
                *(if stored.is_some() { &mut taken } else { &mut declined }) += 1;
                leaf.extend(cut(stored.or(converted).unwrap(), wanted.clone()));
            }
            parts.push(batch.slice(wanted.start, wanted.len()));
        }
        let expected = concat_batches(schema.arrow(), &parts).unwrap();
        let leaves = Vec::from_iter(schema.leaves().iter().zip(&leaves));

        let spliced = leaves.iter().map(|(leaf, spans)| splice(leaf, spans, &encoder).unwrap());
        check(&schema, &files::file_of(&schema, spliced.collect(), &[]), &expected, random);

        let (edits, new, picks) = random_edits(random, &expected);
        let replacements =
            files::spans(&schema, &files::written_by_kernels(&schema, &new, &encoder)).unwrap();
        let patched = leaves.iter().zip(replacements).map(|((leaf, spans), replacements)| {
            let replacements = cut(replacements.unwrap(), 1..new.num_rows());
            patch(leaf, spans, &edits, &replacements, &encoder).unwrap()
        });
        let edited = interleave_record_batch(&[&expected, &new], &picks).unwrap();
        check(&schema, &files::file_of(&schema, patched.collect(), &[]), &edited, random);

        let order = Vec::from_iter(
            (0..random.usize(1..=expected.num_rows())).map(|_| random.u32(..expected.num_rows() as u32)),
        );
        let shuffled = take_record_batch(&expected, &UInt32Array::from(order.clone())).unwrap();
        let decoded = Vec::from_iter(leaves.iter().map(|(leaf, spans)| Column::decode(leaf, spans).unwrap()));
        for columns in [decoded, files::shredded(&schema, &expected)] {
            let gathered = columns.iter().map(|column| encoder.encode(column, &order[..].into()).unwrap());
            check(&schema, &files::file_of(&schema, gathered.collect(), &[]), &shuffled, random);
        }
    }
    assert!(declined > 0 && taken > 4 * declined, "the kernels took {taken} columns and declined {declined}");
}

/// Edits that spare the first row; a spare row and then their replacements; and where each resulting row is.
fn random_edits(random: &mut Rng, rows: &RecordBatch) -> (Vec<Edit>, RecordBatch, Vec<(usize, usize)>) {
    let (one_in, may_delete) = ([2, 50, 9000][random.usize(..3)], random.bool());
    let (mut edits, mut sources, mut picks) = (Vec::new(), vec![0], vec![(0, 0)]);
    for row in 1..rows.num_rows() as u32 {
        if random.u32(..one_in) > 0 {
            picks.push((0, row as usize));
            continue;
        }
        let deletes = may_delete && random.bool();
        edits.push(Edit { row, deletes });
        if !deletes {
            picks.push((1, sources.len()));
            sources.push(if random.bool() { row } else { random.u32(..rows.num_rows() as u32) });
        }
    }
    (edits, take_record_batch(rows, &UInt32Array::from(sources)).unwrap(), picks)
}

fn cut(spans: Vec<Span>, wanted: Range<usize>) -> Vec<Span> {
    let mut start = 0;
    let parts = spans.iter().map(|span| {
        let within = |row: usize| row.saturating_sub(start).min(span.rows());
        let part = span.slice(within(wanted.start)..within(wanted.end));
        start += span.rows();
        part
    });
    parts.filter(|span| span.rows() > 0).collect()
}

fn check(schema: &FileSchema, file: &Bytes, expected: &RecordBatch, random: &mut Rng) {
    assert!(files::rows_of(files::reader(file)) == *expected);

    // A selection makes the reader jump by the offset index.
    let (rows, from) = (expected.num_rows(), random.usize(..expected.num_rows()));
    let selection = RowSelection::from_consecutive_ranges(std::iter::once(from..rows), rows);
    assert!(
        files::rows_of(files::reader(file).with_row_selection(selection))
            == expected.slice(from, rows - from)
    );

    let metadata = files::reader(file).metadata().clone();
    for (column, chunk) in files::shredded(schema, expected).iter().zip(metadata.row_group(0).columns()) {
        let is_fixed = matches!(column.leaf().kind, Kind::Fixed(_) | Kind::Decimal(_));
        assert!(!is_fixed || chunk.dictionary_page_offset().is_none(), "Flink cannot read such a dictionary");
        if column.leaf().max_repetition > 0 {
            continue;
        }
        let (kind, statistics) = (column.leaf().kind, chunk.statistics().unwrap());
        let values = Vec::from_iter(column.read(0..rows).flatten());
        assert_eq!(statistics.null_count_opt(), Some((rows - values.len()) as u64));
        let stated = statistics.min_bytes_opt().zip(statistics.max_bytes_opt());
        let stated = stated.map(|(min, max)| Bounds { min: min.into(), max: max.into() });
        let has_nan = values.iter().any(|&value| match kind {
            Kind::Float => f32::from_le_bytes(value.try_into().unwrap()).is_nan(),
            Kind::Double => f64::from_le_bytes(value.try_into().unwrap()).is_nan(),
            _ => false,
        });
        assert_eq!(stated.is_none(), values.is_empty() || has_nan);
        for Bounds { min, max } in stated.iter() {
            assert!(
                values
                    .iter()
                    .all(|value| kind.compare(min, value).is_le() && kind.compare(value, max).is_le())
            );
            let is_exact = values.contains(&&min[..]) && values.contains(&&max[..]);
            assert!(is_exact || matches!(kind, Kind::Float | Kind::Double | Kind::Text | Kind::Bytes));
        }
    }
}
