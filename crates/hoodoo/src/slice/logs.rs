//! Reads log blocks as versions of records.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hoodoo_format::log::{Block, BlockKind, DeleteRecords, Entry, HeaderKey, Scanner};
use roaring::RoaringTreemap;

use super::avro_rows::{AvroRows, for_each_batch, for_each_piece};
use super::budget::{BATCH_ROWS, Budget};
use super::labeller::{Labeller, Source};
use super::parquet_rows::ParquetRows;
use super::versions::Versions;
use crate::error::{Error, Result};
use crate::schema::{Calendar, Conformer, TableSchema};
use crate::storage::region::Region;

pub(super) struct LogReader<'a> {
    pub(super) schema: &'a TableSchema,
    pub(super) matches_by_row_number: bool,
    pub(super) budget: Budget,
    pub(super) labeller: Labeller,
    pub(super) avro: AvroRows,
}

impl LogReader<'_> {
    /// Hands `take` the records of the block that fills `region`.
    pub(super) fn read(
        &mut self,
        region: Region,
        take: &mut dyn FnMut(Versions) -> Result<()>,
    ) -> Result<()> {
        let Self { schema, budget, labeller, avro, .. } = self;
        let region = region.held_up_to(budget.batch_bytes())?;
        let entry = Scanner::new(region.size(), |range| region.read(range)).next().transpose()?;
        let Some(Entry::Block(Block { kind, header, content, .. })) = entry else {
            return Err(Error::failed("it changed while it was being read"));
        };
        let (content, instant) = (region.part(content)?, header.require(HeaderKey::Instant)?);
        let source = if header.is_partial() { Source::PartialLog } else { Source::Log };
        let numbers = header.get(HeaderKey::RecordPositions).filter(|_| self.matches_by_row_number);
        let mut numbers = RowNumbers::parse(numbers)?;

        match kind {
            BlockKind::AvroData => {
                let conformer = Conformer {
                    schema: schema.clone(),
                    instant: instant.to_owned(),
                    calendar: Calendar::default(),
                };
                let decoder =
                    avro.decoder(header.require(HeaderKey::Schema)?, &conformer, &labeller.columns)?;
                for_each_batch(&content, decoder, budget.batch_bytes(), |batch| {
                    let numbers = numbers.take(batch.num_rows())?;
                    take(labeller.rows(batch, &conformer, source, numbers.as_deref())?)
                })
            }
            BlockKind::ParquetData => {
                let mut rows = ParquetRows::open(content, schema, instant, &labeller.columns, *budget, None)?;
                while let Some(batch) = rows.next_batch()? {
                    let numbers = numbers.take(batch.num_rows())?;
                    take(labeller.rows(batch, &rows.conformer, source, numbers.as_deref())?)?;
                }
                Ok(())
            }
            BlockKind::Delete => {
                let start = DeleteRecords::PREAMBLE_LEN as u64;
                let mut records = DeleteRecords::new(&content.read(0..start)?)?;
                // A delete takes a few bytes on disk, and a null in every column in memory.
                let most_rows =
                    (budget.batch_bytes() / (8 * labeller.columns.len() + 64)).clamp(1, BATCH_ROWS);
                for_each_piece(&content.part(start..content.size())?, budget.batch_bytes(), |piece| {
                    loop {
                        let deletes: Vec<_> =
                            std::iter::from_fn(|| records.next(piece)).take(most_rows).collect();
                        if deletes.is_empty() {
                            return Ok(());
                        }
                        take(labeller.deletes(&deletes, numbers.take(deletes.len())?.as_deref())?)?;
                    }
                })?;
                Ok(records.finish()?)
            }
            other => Err(Error::unsupported(format!("log blocks of type {other:?} are not supported"))),
        }
    }
}

/// The base file's rows that a block's records change, if records are matched so. Both ascend together.
struct RowNumbers(Option<roaring::treemap::IntoIter>);

impl RowNumbers {
    fn parse(header: Option<&str>) -> Result<Self> {
        let parse = |text| {
            let bitmap =
                BASE64.decode(text).ok().and_then(|bytes| RoaringTreemap::deserialize_from(&bytes[..]).ok());
            bitmap.map(RoaringTreemap::into_iter).ok_or_else(|| Error::failed("its row numbers are damaged"))
        };
        Ok(Self(header.map(parse).transpose()?))
    }

    fn take(&mut self, records: usize) -> Result<Option<Vec<u64>>> {
        match self.0.as_mut().map(|numbers| numbers.take(records).collect::<Vec<_>>()) {
            Some(numbers) if numbers.len() < records => {
                Err(Error::failed("it has more records than row numbers"))
            }
            numbers => Ok(numbers),
        }
    }
}
