//! Parquet files, a row group to a task.

use std::io::{BufReader, Read};
use std::iter;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Fields, Schema};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{LogicalType, Type as Physical};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};

use super::columnar::{decoded, pieces};
use super::{BATCH_ROWS, Context, Decoded, File, Findings};
use crate::error::{Error, Result};
use crate::input::names;
use crate::input::ordered::{Task, Tasks, only, task};
use crate::input::shape::{Columns, Shape};
use crate::input::sources::Seekable;
use crate::schema::{Calendar, rebuilt};
use crate::slice::{decoded_bytes, decoded_schema};

#[derive(Clone)]
pub(super) struct Parquet {
    file: Seekable,
    name: Arc<str>,
    metadata: ArrowReaderMetadata,
    context: Arc<Context>,
}

impl Parquet {
    pub(super) fn open(file: Seekable, name: Arc<str>, context: Arc<Context>) -> Result<Self> {
        let footer = ParquetMetaDataReader::new().parse_and_finish(&file)?;
        let options = ArrowReaderOptions::new().with_schema(Arc::new(schema(&footer)?));
        Ok(Self { file, name, metadata: ArrowReaderMetadata::try_new(Arc::new(footer), options)?, context })
    }

    fn group(&self, index: usize, mask: ProjectionMask, rows_before: u64) -> Result<Task<Decoded>> {
        let footer = self.metadata.metadata();
        let (group, calendar) = (footer.row_group(index), Calendar::of(footer.file_metadata()));
        let chunks = group.columns().iter().enumerate().filter(|(leaf, _)| mask.leaf_included(*leaf));
        let bytes = chunks.map(|(_, chunk)| decoded_bytes(chunk)).sum::<f64>();
        let (promised, batch_bytes) = (group.num_rows(), self.context.batch_bytes);
        let batch_rows =
            ((batch_bytes as f64 * promised as f64 / bytes.max(1.0)) as usize).clamp(1, BATCH_ROWS);
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.clone(), self.metadata.clone());
        let builder = builder.with_row_groups(vec![index]).with_projection(mask);
        let mut reader = builder.with_batch_size(batch_rows).build()?;

        let (name, mut found, mut waiting) = (Arc::clone(&self.name), 0, Vec::new().into_iter());
        let mut next = move || loop {
            if let Some(rows) = waiting.next() {
                let rows = rebased(rows, calendar)?;
                let before = rows_before + found;
                found += rows.num_rows() as u64;
                return Ok(Some(decoded(rows, &name, before)));
            }
            match reader.next().transpose()? {
                Some(rows) => waiting = pieces(&rows, batch_bytes).into_iter(),
                None if u64::try_from(promised) == Ok(found) => return Ok(None),
                None => return Err(Error::failed(format!("a row group has {found} of its {promised} rows"))),
            }
        };
        Ok(Box::new(iter::from_fn(move || next().transpose())))
    }
}

/// The types to decode in. Views guard against a dictionary that repeats long strings, but they cost a copy, so
/// they are left out where the footer says how long the strings are.
fn schema(footer: &ParquetMetaData) -> Result<Schema> {
    let guarded = decoded_schema(footer)?;
    let chunks = footer.row_groups().iter().flat_map(|group| group.columns());
    let mut strings = chunks.filter(|chunk| chunk.column_type() == Physical::BYTE_ARRAY);
    if strings.any(|chunk| chunk.unencoded_byte_array_data_bytes().is_none()) {
        return Ok(guarded);
    }
    let mut plain = |data_type: &DataType| match data_type {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        other => other.clone(),
    };
    Ok(Schema::new(guarded.fields().iter().map(|field| rebuilt(field, &mut plain)).collect::<Fields>()))
}

/// Spark 2 and Hive count days before 1582 in the Julian calendar.
fn rebased(rows: RecordBatch, calendar: Calendar) -> Result<RecordBatch> {
    let columns = rows.columns().iter().map(|column| calendar.rebase(column)).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    Ok(RecordBatch::try_new_with_options(rows.schema(), columns, &options)?)
}

impl File for Parquet {
    fn survey(self: Box<Self>) -> Result<Tasks<Findings>> {
        Ok(only(Ok(task(move || {
            let mut columns = Columns::of(self.metadata.schema().fields(), &self.context.known, 0)?;
            let stored = self.metadata.parquet_schema().root_schema().get_fields();
            for (column, stored) in columns.list.iter_mut().zip(stored) {
                if stored.get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid) {
                    column.shape = Shape::Typed(DataType::Utf8);
                }
            }
            Ok(Findings::of(columns))
        }))))
    }

    fn read(self: Box<Self>, wanted: &Fields) -> Result<Tasks<Decoded>> {
        let fields = self.metadata.schema().fields().iter().enumerate();
        let roots = fields.filter(|(at, field)| names::find(wanted, field.name(), *at).is_some());
        let mask = ProjectionMask::roots(self.metadata.parquet_schema(), roots.map(|(at, _)| at));
        let mut rows_before = 0u64;
        Ok(Box::new((0..self.metadata.metadata().num_row_groups()).map(move |index| {
            let task = self.group(index, mask.clone(), rows_before);
            rows_before =
                rows_before.saturating_add_signed(self.metadata.metadata().row_group(index).num_rows());
            task
        })))
    }
}

impl Length for Seekable {
    fn len(&self) -> u64 {
        self.size()
    }
}

impl ChunkReader for Seekable {
    type T = BufReader<Self>;

    /// The parquet crate reads only page headers this way.
    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(BufReader::with_capacity(1 << 10, self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        if start.saturating_add(length as u64) > self.size() {
            return Err(ParquetError::EOF("it points past its own end".to_owned()));
        }
        let mut bytes = vec![0; length];
        self.at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
