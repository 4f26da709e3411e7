//! The records of Avro log blocks, decoded straight to Arrow.

use arrow::array::RecordBatch;
use arrow_avro::reader::{Decoder, DecoderMode, ReaderBuilder};
use arrow_avro::schema::{AvroSchema, Fingerprint, FingerprintAlgorithm, SchemaStore};
use hoodoo_format::log::AvroRecords;
use serde_json::Value;

use super::budget::BATCH_ROWS;
use super::parquet_rows::decoding;
use crate::error::{Context, Error, Result};
use crate::schema::Conformer;
use crate::storage::region::Region;

/// Decodes one block after another, and keeps its decoder for as long as they need the same one.
#[derive(Default)]
pub(super) struct AvroRows {
    schema_json: String,
    schema: Value,
    decoder: Option<(Vec<usize>, Decoder)>,
}

impl AvroRows {
    /// The decoder of what the table's `columns` need from records of the schema `json`.
    pub(super) fn decoder(
        &mut self,
        json: &str,
        conformer: &Conformer,
        columns: &[usize],
    ) -> Result<&mut Decoder> {
        if self.schema_json != json {
            self.schema = serde_json::from_str(json).context(|| "the block's schema is not JSON")?;
            simplify(&mut self.schema);
            (self.schema_json, self.decoder) = (json.to_owned(), None);
        }
        let fields = self.schema["fields"].as_array().into_iter().flatten();
        let names: Vec<_> = fields.map(|field| field["name"].as_str().unwrap_or_default()).collect();
        let mut projection = conformer.projection(&names, columns);
        // A batch needs a column to have rows.
        projection.extend(projection.is_empty().then_some(0));
        let decoder = match self.decoder.take() {
            Some((last, decoder)) if last == projection => decoder,
            _ => build_decoder(&self.schema, (projection.len() < names.len()).then_some(&projection))?,
        };
        Ok(&mut self.decoder.insert((projection, decoder)).1)
    }
}

/// The decoder of whole records of the schema `json`.
pub(crate) fn record_decoder(json: &str) -> Result<Decoder> {
    let mut schema = serde_json::from_str(json).context(|| "its schema is not JSON")?;
    simplify(&mut schema);
    build_decoder(&schema, None)
}

fn build_decoder(schema: &Value, projection: Option<&Vec<usize>>) -> Result<Decoder> {
    let mut store = SchemaStore::new_with_type(FingerprintAlgorithm::Id);
    store.set(Fingerprint::Id(0), AvroSchema::new(schema.to_string()))?;
    let mut builder = ReaderBuilder::new()
        .with_writer_schema_store(store)
        .with_decoder_mode(DecoderMode::UnframedDatum)
        .with_batch_size(BATCH_ROWS);
    // arrow-avro forgets the types that the skipped fields define.
    if let Some(projection) = projection.filter(|_| !refers_by_name(schema)) {
        builder = builder.with_projection(projection.clone());
    }
    Ok(builder.build_decoder()?)
}

fn refers_by_name(schema: &Value) -> bool {
    const BUILT_IN: [&str; 13] = [
        "null", "boolean", "int", "long", "float", "double", "bytes", "string", "record", "enum", "array",
        "map", "fixed",
    ];
    match schema {
        Value::String(name) => !BUILT_IN.contains(&name.as_str()),
        Value::Array(items) => items.iter().any(refers_by_name),
        Value::Object(_) => {
            ["type", "fields", "items", "values"].iter().any(|key| refers_by_name(&schema[key]))
        }
        _ => false,
    }
}

/// Removes what does not shape the bytes but would change their reading: arrow-avro parses UUID strings,
/// which Java keeps as they are, and rejects defaults that Java lets pass.
pub(super) fn simplify(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(simplify),
        Value::Object(keys) => {
            keys.retain(|key, value| match key.as_str() {
                "default" | "aliases" => false,
                "logicalType" => value != "uuid" && value != "duration",
                _ => true,
            });
            keys.values_mut().for_each(simplify);
        }
        _ => {}
    }
}

/// Hands `take` the records of a block's `content`, about `batch_bytes` at a time.
pub(super) fn for_each_batch(
    content: &Region,
    decoder: &mut Decoder,
    batch_bytes: usize,
    mut take: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let start = AvroRecords::PREAMBLE_LEN as u64;
    let mut records = AvroRecords::new(&content.read(0..start)?)?;
    for_each_piece(&content.part(start..content.size())?, batch_bytes, |piece| {
        while let Some(batch) = decoding(|| decode(&mut records, piece, decoder))? {
            take(batch)?;
        }
        Ok(())
    })?;
    match records.remaining() {
        0 => Ok(()),
        missing => Err(Error::failed(format!("it lacks {missing} of the records that it counts"))),
    }
}

fn decode(
    records: &mut AvroRecords,
    piece: &mut &[u8],
    decoder: &mut Decoder,
) -> Result<Option<RecordBatch>> {
    while !decoder.batch_is_full()
        && let Some(datum) = records.next(piece)?
    {
        if decoder.decode(datum).map_err(Error::failed)? != datum.len() {
            return Err(Error::failed("a record is longer than its schema describes"));
        }
    }
    decoder.flush().map_err(Error::failed)
}

/// Offers all of `content` to `consume`, which takes whole records off the front of each piece.
pub(super) fn for_each_piece(
    content: &Region,
    piece_bytes: usize,
    mut consume: impl FnMut(&mut &[u8]) -> Result<()>,
) -> Result<()> {
    let (mut start, mut len) = (0, piece_bytes as u64);
    while start < content.size() {
        let end = content.size().min(start + len);
        let bytes = content.read(start..end)?;
        let mut piece = bytes.as_ref();
        consume(&mut piece)?;
        match (bytes.len() - piece.len()) as u64 {
            0 if end == content.size() => return Err(Error::failed("its last bytes are no whole record")),
            0 => len *= 2,
            taken => (start, len) = (start + taken, piece_bytes as u64),
        }
    }
    Ok(())
}
