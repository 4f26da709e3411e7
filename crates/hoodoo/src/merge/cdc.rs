//! The change data file that a CDC table keeps beside each rewritten base file.

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::datatypes::DataType;
use bytes::Bytes;
use hoodoo_format::cdc::{self, Mode, Operation};
use hoodoo_format::log::{BlockKind, Header, encode_avro_records, write_block};
use hoodoo_format::names::LogFileName;
use hoodoo_format::records::WriteStat;

use super::log::{MOST_BLOCK_BYTES, in_ascii};
use super::stored::StoredRows;
use super::{GroupWriter, Target};
use crate::error::Result;
use crate::schema::RECORD_KEY;
use crate::slice::{AvroWriter, Edits, Effect};
use crate::storage::{Upload, join};
use crate::view::FileSlice;

/// A row's record key, and its columns without the meta columns as an Avro datum.
type Image = (String, Bytes);

/// Its file is created with its first block.
pub(super) struct ChangeFile<'a> {
    writer: &'a GroupWriter,
    target: &'a Target<'a>,
    mode: Mode,
    name: String,
    header: Header,
    stored: StoredRows,
    avro: AvroWriter,
    /// The records of the next block, and their length.
    datums: (Vec<Vec<u8>>, u64),
    upload: Option<Upload>,
}

impl<'a> ChangeFile<'a> {
    /// `None` unless the table captures changes and `slice` has a base file. Readers take a new one for all inserts.
    pub fn beside(
        writer: &'a GroupWriter,
        slice: Option<&FileSlice>,
        target: &'a Target<'a>,
    ) -> Result<Option<Self>> {
        let Some((mode, slice)) = writer.cdc.zip(slice.filter(|slice| slice.files().next().is_some())) else {
            return Ok(None);
        };
        let (schema, Target { file_id, instant, .. }) = (writer.reader.schema(), *target);
        let token = format!("0-0-{}", target.attempt);
        Ok(Some(Self {
            writer,
            target,
            mode,
            name: LogFileName { file_id, instant, version: 1, token: &token, cdc: true }.to_string(),
            header: Header::data(
                instant,
                &in_ascii(&cdc::schema(mode, schema.file_avro_json(), schema.meta_columns())?),
            ),
            stored: StoredRows::new(&writer.reader, std::slice::from_ref(slice), target.memory_bytes / 8),
            avro: AvroWriter::new(schema)?,
            datums: (Vec::new(), 0),
            upload: None,
        }))
    }

    pub fn push(&mut self, edits: &Edits) -> Result<()> {
        let replaced = self.stored.replaced_by(edits)?;
        let mut before = self.images(replaced.columns().to_vec())?.into_iter();
        let written = edits.only(|effect| matches!(effect, Effect::Update(_) | Effect::Insert));
        let mut after = written.map_or(Ok(Vec::new()), |rows| self.images(rows.values()?))?.into_iter();
        edits.effects().try_for_each(|effect| match effect {
            Effect::Insert => self.add(Operation::Insert, None, after.next()),
            Effect::Update(_) => self.add(Operation::Update, before.next(), after.next()),
            Effect::Delete(_) => self.add(Operation::Delete, before.next(), None),
            Effect::Miss => Ok(()),
        })
    }

    /// `rows` have the columns of the file schema.
    pub fn push_inserts(&mut self, rows: &[ArrayRef]) -> Result<()> {
        self.images(rows.to_vec())?
            .into_iter()
            .try_for_each(|row| self.add(Operation::Insert, None, Some(row)))
    }

    /// Writes a file even if nothing changed, because Java fails on a rewrite that has none.
    pub fn finish(mut self, stat: &mut WriteStat) -> Result<()> {
        if self.upload.is_none() || !self.datums.0.is_empty() {
            self.end_block()?;
        }
        let size = self.upload.map_or(Ok(0), Upload::finish)?;
        stat.cdc_stats = Some([(join(self.target.partition, &self.name), size.cast_signed())].into());
        Ok(())
    }

    fn images(&mut self, mut columns: Vec<ArrayRef>) -> Result<Vec<Image>> {
        let (keys, meta) = (columns[RECORD_KEY].clone(), self.writer.reader.schema().meta_columns());
        // A null is one byte in Avro, so the meta columns can be cut off the front of each datum.
        columns[..meta].fill(new_null_array(&DataType::Utf8, keys.len()));
        let datums = self.avro.encode(&columns)?;
        let rows = keys.as_string::<i32>().iter().zip(datums.iter());
        Ok(rows.map(|(key, datum)| (key.unwrap_or_default().to_owned(), datum.slice(meta..))).collect())
    }

    fn add(&mut self, operation: Operation, before: Option<Image>, after: Option<Image>) -> Result<()> {
        let key = before.as_ref().or(after.as_ref()).map_or("", |(key, _)| key);
        let [before, after] = [&before, &after].map(|image| image.as_ref().map(|(_, datum)| &datum[..]));
        let datum =
            cdc::Change { operation, instant: self.target.instant, key, before, after }.encode(self.mode);
        self.datums.1 += (datum.len() + size_of_val(&datum)) as u64;
        self.datums.0.push(datum);
        if self.datums.1 < (self.target.memory_bytes / 32).min(MOST_BLOCK_BYTES) {
            Ok(())
        } else {
            self.end_block()
        }
    }

    fn end_block(&mut self) -> Result<()> {
        let upload = match &mut self.upload {
            Some(upload) => upload,
            none => none.insert(self.writer.create(self.target, &self.name)?),
        };
        let (mut block, (datums, _)) = (Vec::new(), std::mem::take(&mut self.datums));
        write_block(&mut block, BlockKind::CdcData, &self.header, &encode_avro_records(&datums));
        upload.write(&block)
    }
}
