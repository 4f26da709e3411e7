//! Avro messages in Confluent's framing: a zero, the schema's id in four bytes, and the record.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use arrow_avro::reader::Decoder;

use super::registry::Registry;
use crate::error::{Context, Error, Result};
use crate::ingest::batch::Batch;
use crate::input::{Address, Fault};
use crate::slice::record_decoder;

const FRAME_BYTES: usize = 5;
/// How much is decoded at once.
const MOST_MESSAGES: usize = 4 << 10;
const MOST_BYTES: usize = 2 << 20;
/// A topic has few schemas, but damaged messages may name any number.
const MOST_SCHEMAS: usize = 256;

pub(in crate::ingest) struct Avro {
    registry: Registry,
    /// `None` for an id that the registry does not have.
    schemas: HashMap<u32, Option<Schema>>,
    /// Messages of the schema `id` that wait to be decoded together: their bytes, and where each ends.
    id: u32,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    addresses: Vec<Address>,
}

struct Schema {
    json: String,
    /// Taken while it works, because an error leaves half a row in it.
    decoder: Option<Decoder>,
}

impl Avro {
    pub(super) fn new(registry: Registry) -> Self {
        let (bytes, ends, addresses) = Default::default();
        Self { registry, schemas: HashMap::new(), id: 0, bytes, ends, addresses }
    }

    pub(super) fn decode(&mut self, message: &[u8], from: &Address, batch: &mut Batch) -> Result<()> {
        let refuse = |batch: &Batch, reason: String| batch.refuse(message, from, Fault::new(0, "", reason));
        let &[0, a, b, c, d, ..] = message else {
            return refuse(
                batch,
                "it does not start with a zero and a schema id, as Avro from a registry does".to_owned(),
            );
        };
        let id = u32::from_be_bytes([a, b, c, d]);
        if id != self.id {
            self.flush(batch)?;
            self.id = id;
        }
        if !self.load(id)? {
            return refuse(batch, format!("the schema registry has no schema {id}"));
        }
        self.bytes.extend_from_slice(message);
        self.ends.push(self.bytes.len());
        self.addresses.push(from.clone());
        let is_enough = self.ends.len() as u64 >= batch.room().min(MOST_MESSAGES as u64);
        if is_enough || self.bytes.len() >= MOST_BYTES { self.flush(batch) } else { Ok(()) }
    }

    pub(super) fn flush(&mut self, batch: &mut Batch) -> Result<()> {
        let (bytes, ends) = (std::mem::take(&mut self.bytes), std::mem::take(&mut self.ends));
        let addresses = std::mem::take(&mut self.addresses);
        let starts = [0].into_iter().chain(ends.iter().copied());
        let messages: Vec<_> = starts.zip(&ends).map(|(start, &end)| &bytes[start..end]).collect();
        match self.schemas.get_mut(&self.id) {
            Some(Some(schema)) if !messages.is_empty() => schema.decode_into(&messages, &addresses, batch),
            _ => Ok(()),
        }
    }

    /// Whether there is a schema `id`.
    fn load(&mut self, id: u32) -> Result<bool> {
        if let Some(known) = self.schemas.get(&id) {
            return Ok(known.is_some());
        }
        if self.schemas.len() >= MOST_SCHEMAS {
            self.schemas.clear();
        }
        let compile = |json: String| {
            let decoder =
                record_decoder(&json).context(|| format!("cannot use the registry's schema {id}"))?;
            Ok::<_, Error>(Schema { json, decoder: Some(decoder) })
        };
        let schema = self.registry.schema(id)?.map(compile).transpose()?;
        Ok(self.schemas.entry(id).or_insert(schema).is_some())
    }
}

impl Schema {
    /// Halves the messages until each that cannot be decoded stands alone.
    fn decode_into(&mut self, messages: &[&[u8]], from: &[Address], batch: &mut Batch) -> Result<()> {
        match (self.decode(messages), messages) {
            (Ok(rows), _) => batch.push_rows(&rows, from),
            (Err(error), [message]) => batch.refuse(
                message,
                &from[0],
                Fault::new(0, "", format!("it does not fit its schema: {error}")),
            ),
            (Err(_), _) => {
                let half = messages.len() / 2;
                self.decode_into(&messages[..half], &from[..half], batch)?;
                self.decode_into(&messages[half..], &from[half..], batch)
            }
        }
    }

    fn decode(&mut self, messages: &[&[u8]]) -> Result<RecordBatch> {
        let mut decoder = self.decoder.take().map_or_else(|| record_decoder(&self.json), Ok)?;
        for record in messages.iter().map(|message| &message[FRAME_BYTES..]) {
            if decoder.decode(record).map_err(Error::failed)? != record.len() {
                return Err(Error::failed("it is longer or shorter than its record"));
            }
        }
        let rows = decoder.flush().map_err(Error::failed)?.filter(|rows| rows.num_rows() == messages.len());
        let rows = rows.ok_or_else(|| Error::failed("it holds no record"))?;
        self.decoder = Some(decoder);
        Ok(rows)
    }
}
