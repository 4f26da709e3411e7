//! Parquet files in memory.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use bytes::Bytes;
use hoodoo_pages::{
    Column, EncodedChunk, Encoder, Error, FileSchema, FileWriter, Footer, Picks, Result, Source, Span, shred,
};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::PageIndexPolicy;
use parquet::file::properties::WriterProperties;

#[derive(Debug)]
struct InMemory(Bytes);

impl Source for InMemory {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let bytes = self.0.get(range.start as usize..range.end as usize);
        bytes.map(|bytes| self.0.slice_ref(bytes)).ok_or_else(|| Error::Read("past the end".into()))
    }
}

impl fmt::Display for InMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("test.parquet")
    }
}

pub fn footer(file: &Bytes) -> Result<Footer> {
    Footer::read(Arc::new(InMemory(file.clone())), file.len() as u64)
}

/// Each leaf's spans, or none where the kernels cannot take its field.
pub fn spans(schema: &FileSchema, file: &Bytes) -> Result<Vec<Option<Vec<Span>>>> {
    let fields = Vec::from_iter((0..schema.arrow().fields().len()).map(|field| (field, field)));
    let by_field = footer(file)?.spans(schema, &fields)?.into_iter().enumerate();
    let by_leaf = by_field.flat_map(|(field, leaves)| match leaves {
        Some(leaves) => leaves.into_iter().map(Some).collect(),
        None => vec![None; schema.leaves_of(field).len()],
    });
    Ok(by_leaf.collect())
}

pub fn written_by_arrow(batch: &RecordBatch, properties: WriterProperties) -> Bytes {
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap().into()
}

pub fn shredded<'a>(schema: &'a FileSchema, batch: &RecordBatch) -> Vec<Column<'a>> {
    let mut columns = Vec::from_iter(schema.leaves().iter().map(Column::new));
    // In two parts, so that arrays with an offset are covered.
    let half = batch.num_rows() / 2;
    for part in [batch.slice(0, half), batch.slice(half, batch.num_rows() - half)] {
        for (field, array) in part.columns().iter().enumerate() {
            shred(schema.arrow().field(field), array, &mut columns[schema.leaves_of(field)]).unwrap();
        }
    }
    columns
}

pub fn written_by_kernels(schema: &Arc<FileSchema>, batch: &RecordBatch, encoder: &Encoder) -> Bytes {
    let all = Picks::Range(0..batch.num_rows());
    file_of(
        schema,
        shredded(schema, batch).iter().map(|column| encoder.encode(column, &all).unwrap()).collect(),
        &[],
    )
}

pub fn file_of(schema: &Arc<FileSchema>, chunks: Vec<EncodedChunk>, pairs: &[(&str, &str)]) -> Bytes {
    let mut writer = FileWriter::new(schema.clone());
    [writer.add_row_group(chunks).unwrap().concat(), writer.finish(pairs)].concat().into()
}

pub fn reader(file: &Bytes) -> ParquetRecordBatchReaderBuilder<Bytes> {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
    ParquetRecordBatchReaderBuilder::try_new_with_options(file.clone(), options).unwrap()
}

pub fn rows_of(reader: ParquetRecordBatchReaderBuilder<Bytes>) -> RecordBatch {
    let schema = reader.schema().clone();
    concat_batches(&schema, &Vec::from_iter(reader.build().unwrap().map(Result::unwrap))).unwrap()
}
