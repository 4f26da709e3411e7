//! What a splice copies, and the shape of what it writes.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, ListArray, RecordBatch, StringArray};
use arrow::compute::concat_batches;
use arrow::datatypes::Int32Type;
use bytes::Bytes;
use hoodoo_pages::{Codec, Compression, Edit, Encoder, Error, FileSchema, Picks, Result, patch, splice};
use parquet::basic::{Encoding, PageType};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};

use crate::files;

fn texts(values: impl Iterator<Item = usize>) -> RecordBatch {
    let array: ArrayRef =
        Arc::new(StringArray::from_iter_values(values.map(|value| format!("value {value}"))));
    RecordBatch::try_from_iter([("text", array)]).unwrap()
}

fn schema() -> Arc<FileSchema> {
    Arc::new(FileSchema::new(texts(0..0).schema()).unwrap())
}

fn spliced(inputs: &[Bytes], encoder: &Encoder) -> Result<Bytes> {
    let schema = schema();
    let spans = Vec::from_iter(
        inputs.iter().flat_map(|file| files::spans(&schema, file).unwrap().remove(0).unwrap()),
    );
    Ok(files::file_of(&schema, vec![splice(&schema.leaves()[0], &spans, encoder)?], &[]))
}

fn data_page_encodings(file: &Bytes) -> Vec<Encoding> {
    let reader = SerializedFileReader::new(file.clone()).unwrap();
    let pages = reader.get_row_group(0).unwrap().get_column_page_reader(0).unwrap().map(Result::unwrap);
    pages.filter(|page| page.page_type() == PageType::DATA_PAGE).map(|page| page.encoding()).collect()
}

fn holds_first_page_of(output: &Bytes, input: &Bytes) -> bool {
    output.windows(2000).any(|window| *window == input[4..2004])
}

#[test]
fn large_plain_pages_are_copied_unless_another_compression_is_asked_for() {
    let hard = Encoder::new(Compression::at_level(Codec::Zstd, 9).unwrap());
    let inputs =
        [0..9000, 9000..18_000].map(|values| files::written_by_kernels(&schema(), &texts(values), &hard));
    let output = spliced(&inputs, &Encoder::new(Codec::Zstd.into())).unwrap();
    assert!(inputs.iter().all(|input| holds_first_page_of(&output, input)));
    for other in [Codec::Gzip.into(), Compression::at_level(Codec::Zstd, 1).unwrap()] {
        let output = spliced(&inputs, &Encoder::new(other)).unwrap();
        assert!(!holds_first_page_of(&output, &inputs[0]));
        assert_eq!(files::rows_of(files::reader(&output)), texts(0..18_000));
    }
}

#[test]
fn a_patch_copies_the_pages_in_which_no_value_changes() {
    let (schema, hard) = (schema(), Encoder::new(Compression::at_level(Codec::Zstd, 9).unwrap()));
    let spans = |file: &Bytes| files::spans(&schema, file).unwrap().remove(0).unwrap();
    let input = files::written_by_kernels(&schema, &texts(0..40_000), &hard);
    let keeps_first_page = |row: usize, value: usize| {
        let new = spans(&files::written_by_kernels(&schema, &texts(value..value + 1), &hard));
        let edit = Edit { row: row as u32, deletes: false };
        let chunk =
            patch(&schema.leaves()[0], &spans(&input), &[edit], &new, &Encoder::new(Codec::Zstd.into()));
        let output = files::file_of(&schema, vec![chunk.unwrap()], &[]);
        let expected = texts((0..40_000).map(|old| if old == row { value } else { old }));
        assert_eq!(files::rows_of(files::reader(&output)), expected);
        holds_first_page_of(&output, &input)
    };
    assert!(keeps_first_page(39_999, 7) && keeps_first_page(5, 5) && !keeps_first_page(5, 7));
}

#[test]
fn a_patch_copies_a_dictionary_chunk_in_which_no_value_changes() {
    let (schema, hard) = (schema(), Encoder::new(Compression::at_level(Codec::Zstd, 9).unwrap()));
    let spans = |file: &Bytes| files::spans(&schema, file).unwrap().remove(0).unwrap();
    let values = || (0..50_000).map(|row| row * row % 9001);
    let input = files::written_by_kernels(&schema, &texts(values()), &hard);
    let patched = |value: usize| {
        let new = spans(&files::written_by_kernels(&schema, &texts(value..value + 1), &hard));
        let edit = Edit { row: 0, deletes: false };
        let chunk =
            patch(&schema.leaves()[0], &spans(&input), &[edit], &new, &Encoder::new(Codec::Zstd.into()));
        files::file_of(&schema, vec![chunk.unwrap()], &[])
    };
    assert_eq!(data_page_encodings(&input), [Encoding::PLAIN_DICTIONARY; 3]);
    assert!(patched(0) == input);
    assert_eq!(files::rows_of(files::reader(&patched(1))), texts([1].into_iter().chain(values().skip(1))));
}

#[test]
fn a_patch_tells_apart_lists_that_differ_only_in_their_nulls_or_borders() {
    type Row = Option<Vec<Option<i32>>>;
    let lists = |rows: Vec<Row>| {
        let array: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(rows));
        RecordBatch::try_from_iter_with_nullable([("list", array, true)]).unwrap()
    };
    let items: [&[_]; 7] =
        [&[], &[None], &[Some(1)], &[Some(2)], &[Some(1), None], &[None, Some(1)], &[Some(1), Some(1)]];
    let kinds = Vec::from_iter(items.map(|items| Some(items.to_vec())).into_iter().chain([None]));
    let stored = Vec::from_iter(kinds.iter().cycle().take(800).cloned());
    let schema = Arc::new(FileSchema::new(lists(Vec::new()).schema()).unwrap());
    let hard = Encoder::new(Compression::at_level(Codec::Zstd, 19).unwrap());
    let file = |rows| files::written_by_kernels(&schema, &lists(rows), &hard);
    let spans = |file: &Bytes| files::spans(&schema, file).unwrap().remove(0).unwrap();
    let input = file(stored.clone());
    for (row, new) in (0..kinds.len()).flat_map(|row| kinds.iter().map(move |new| (row, new))) {
        let (edit, replacement) = (Edit { row: row as u32, deletes: false }, spans(&file(vec![new.clone()])));
        let encoder = Encoder::new(Codec::Zstd.into());
        let chunk = patch(&schema.leaves()[0], &spans(&input), &[edit], &replacement, &encoder).unwrap();
        let output = files::file_of(&schema, vec![chunk], &[]);
        let mut expected = stored.clone();
        expected[row].clone_from(new);
        let found = files::rows_of(files::reader(&output));
        let found = arrow::compute::cast(found.column(0), lists(Vec::new()).column(0).data_type()).unwrap();
        assert_eq!(&found, lists(expected).column(0), "{row} {new:?}");
        assert_eq!(output == input, stored[row] == *new, "{row} {new:?}");
    }
}

#[test]
fn tiny_pages_become_one_with_one_dictionary() {
    let encoder = Encoder::new(Codec::Zstd.into());
    let inputs = Vec::from_iter(
        (0..300).map(|file| files::written_by_kernels(&schema(), &texts(file % 7..file % 7 + 3), &encoder)),
    );
    assert_eq!(data_page_encodings(&inputs[0]), [Encoding::PLAIN]);
    assert_eq!(data_page_encodings(&spliced(&inputs, &encoder).unwrap()), [Encoding::PLAIN_DICTIONARY]);
}

#[test]
fn t10_no_dictionary_page_follows_a_plain_one() {
    let encoder = Encoder::new(Codec::Uncompressed.into());
    let falling_back = || {
        WriterProperties::builder()
            .set_dictionary_page_size_limit(4000)
            .set_data_page_row_count_limit(1000)
            .build()
    };
    let batches = [
        texts((0..3000).map(|row| row % 9).chain(0..3000)),
        texts(0..40_000),
        texts((0..3000).map(|row| row % 5)),
    ];
    let inputs = [
        files::written_by_arrow(&batches[0], falling_back()),
        files::written_by_kernels(&schema(), &batches[1], &encoder),
        files::written_by_kernels(&schema(), &batches[2], &encoder),
    ];
    let mixed = data_page_encodings(&inputs[0]);
    assert!(mixed.contains(&Encoding::RLE_DICTIONARY) && mixed.contains(&Encoding::PLAIN));
    let output = spliced(&inputs, &encoder).unwrap();
    assert!(data_page_encodings(&output).iter().all(|&encoding| encoding == Encoding::PLAIN));
    assert_eq!(
        files::rows_of(files::reader(&output)),
        concat_batches(&batches[0].schema(), &batches).unwrap()
    );
}

#[test]
fn dictionaries_too_large_to_merge_become_plain() {
    let encoder = Encoder::new(Codec::Snappy.into());
    let batches = Vec::from_iter((0..3).map(|file| texts((0..60_000).map(|row| file * 30_000 + row / 2))));
    let inputs =
        Vec::from_iter(batches.iter().map(|batch| files::written_by_kernels(&schema(), batch, &encoder)));
    assert!(!data_page_encodings(&inputs[2]).contains(&Encoding::PLAIN));
    let output = spliced(&inputs, &encoder).unwrap();
    assert!(data_page_encodings(&output).iter().all(|&encoding| encoding == Encoding::PLAIN));
    assert_eq!(
        files::rows_of(files::reader(&output)),
        concat_batches(&batches[0].schema(), &batches).unwrap()
    );
    assert!(matches!(spliced(&inputs, &encoder.within(100 << 10)), Err(Error::OverAllowance)));
}

#[test]
fn long_footer_values_are_left_unread() {
    let (schema, long) = (schema(), "x".repeat(400_000));
    let chunk = Encoder::new(Codec::Gzip.into())
        .encode(&files::shredded(&schema, &texts(0..5))[0], &Picks::Range(0..5));
    let pairs = [("a", "short"), ("b", &long[..]), ("c", &long[..17_000]), ("d", "last")];
    let footer = files::footer(&files::file_of(&schema, vec![chunk.unwrap()], &pairs)).unwrap();
    assert_eq!(["a", "b", "c", "d"].map(|key| footer.value(key).unwrap()), ["short", "", "", "last"]);
    assert_eq!((footer.rows(), footer.codec()), (5, Some(Codec::Gzip)));
}

#[test]
fn t8_minus_zero_stays_out_of_dictionaries() {
    for (value, encoding) in [(0.0, Encoding::PLAIN_DICTIONARY), (-0.0, Encoding::PLAIN)] {
        let batch =
            RecordBatch::try_from_iter([("x", Arc::new(Float64Array::from(vec![value; 100])) as _)]).unwrap();
        let schema = Arc::new(FileSchema::new(batch.schema()).unwrap());
        let file = files::written_by_kernels(&schema, &batch, &Encoder::new(Codec::Gzip.into()));
        assert_eq!(data_page_encodings(&file), [encoding]);
    }
}
