//! Parquet, as the page kernels read it.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, RecordBatch, StringArray};
use arrow::datatypes::Int32Type;
use bytes::Bytes;
use hoodoo_pages::{Codec, Column, Encoder, Error, FileSchema, Footer, Source, splice};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::Target;

const MAGIC_BYTES: usize = 4;

/// Without compression, checksums or page indexes, so that any byte reaches a page header or a decoder.
static PLAIN_FILE: LazyLock<Vec<u8>> = LazyLock::new(|| written(false));

static SCHEMA: LazyLock<FileSchema> = LazyLock::new(|| FileSchema::new(rows().schema()).unwrap());

pub fn targets() -> Vec<Target> {
    vec![
        ("parquet_pages", parquet_pages, vec![PLAIN_FILE[pages()].to_vec()]),
        ("parquet_file", parquet_file, vec![PLAIN_FILE.clone(), written(true)]),
    ]
}

/// Page headers, RLE runs and values, under a footer that is sound.
pub fn parquet_pages(input: &[u8]) -> Option<()> {
    let mut file = PLAIN_FILE.clone();
    file[pages()].iter_mut().zip(input).for_each(|(stored, given)| *stored = *given);
    parquet_file(&file)
}

/// The footer and the page indexes too.
pub fn parquet_file(input: &[u8]) -> Option<()> {
    let footer = Footer::read(Arc::new(InMemory(Bytes::copy_from_slice(input))), input.len() as u64).ok()?;
    let fields = SCHEMA.arrow().fields().len().min(footer.arrow_schema().fields().len());
    let pairs = Vec::from_iter((0..fields).map(|field| (field, field)));
    let (encoder, mut outcome) = (Encoder::new(Codec::Uncompressed.into()), Some(()));
    for (field, leaves) in footer.spans(&SCHEMA, &pairs).ok()?.into_iter().enumerate() {
        for (leaf, spans) in SCHEMA.leaves()[SCHEMA.leaves_of(field)].iter().zip(leaves?) {
            let (decoded, spliced) = (Column::decode(leaf, &spans), splice(leaf, &spans, &encoder));
            outcome = outcome.filter(|()| decoded.is_ok() && spliced.is_ok());
        }
    }
    outcome
}

fn pages() -> Range<usize> {
    let (rest, _magic) = PLAIN_FILE.split_last_chunk::<MAGIC_BYTES>().unwrap();
    let (rest, footer_bytes) = rest.split_last_chunk().unwrap();
    MAGIC_BYTES..rest.len() - u32::from_le_bytes(*footer_bytes) as usize
}

fn rows() -> RecordBatch {
    let some = || (0..40).map(|row: i32| Some(row).filter(|row| row % 7 != 0));
    let lists = some().map(|row| row.map(|row| (0..row % 4).map(Some)));
    let columns: [(&str, ArrayRef); 5] = [
        ("long", Arc::new(Int64Array::from_iter(some().map(|row| row.map(|row| i64::from(row / 12)))))),
        ("double", Arc::new(Float64Array::from_iter(some().map(|row| row.map(f64::from))))),
        ("text", Arc::new(StringArray::from_iter(some().map(|row| row.map(|row| (row % 5).to_string()))))),
        ("flag", Arc::new(BooleanArray::from_iter(some().map(|row| row.map(|row| row > 9))))),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn written(with_indexes: bool) -> Vec<u8> {
    let properties = WriterProperties::builder()
        .set_coerce_types(true)
        .set_data_page_row_count_limit(20)
        .set_write_batch_size(20)
        .set_column_dictionary_enabled("double".into(), false)
        .set_statistics_enabled(if with_indexes { EnabledStatistics::Page } else { EnabledStatistics::None })
        .set_offset_index_disabled(!with_indexes);
    let mut writer = ArrowWriter::try_new(Vec::new(), rows().schema(), Some(properties.build())).unwrap();
    writer.write(&rows()).unwrap();
    writer.into_inner().unwrap()
}

#[derive(Debug)]
struct InMemory(Bytes);

impl Source for InMemory {
    fn read(&self, range: Range<u64>) -> hoodoo_pages::Result<Bytes> {
        let bytes = self.0.get(range.start as usize..range.end as usize);
        bytes.map(|bytes| self.0.slice_ref(bytes)).ok_or_else(|| Error::Read("past the end".into()))
    }
}

impl fmt::Display for InMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("fuzz.parquet")
    }
}
