//! From the bytes of one message to a record of a batch.

mod avro;
mod connect;
mod debezium;
mod registry;

use std::borrow::Cow;

use self::avro::Avro;
pub(super) use self::debezium::Debezium;
use self::registry::Registry;
pub(super) use self::registry::is_setting as is_registry_setting;
use super::batch::Batch;
use crate::error::{Error, Result};
use crate::input::{Address, Fault, Format, MAX_RECORD_BYTES};
use crate::options::Options;

pub(super) enum Decoder {
    Json,
    Debezium(Debezium),
    Avro(Box<Avro>),
}

impl Decoder {
    /// Messages are Avro if the options name a schema registry, unless `format` says otherwise.
    pub fn new(debezium: Option<Debezium>, format: Option<Format>, options: &Options) -> Result<Self> {
        match (debezium, format, Registry::open(options)?) {
            (Some(debezium), ..) => Ok(Self::Debezium(debezium)),
            (None, Some(Format::Json), _) | (None, None, None) => Ok(Self::Json),
            (None, _, Some(registry)) => Ok(Self::Avro(Box::new(Avro::new(registry)))),
            (None, Some(_), None) => Err(Error::usage("Avro messages need -o kafka.schema.registry.url=URL")),
        }
    }

    /// An empty message, as a tombstone is, holds no record.
    pub fn decode(&mut self, message: &[u8], from: &Address, batch: &mut Batch) -> Result<()> {
        if let (Self::Avro(avro), false) = (&mut *self, message.is_empty()) {
            return avro.decode(message, from, batch);
        }
        match (json_object(message), self) {
            (Ok(Some(object)), Self::Debezium(debezium)) => debezium.decode(&object, from, batch),
            (Ok(Some(object)), _) => batch.push_json(&object, from),
            (Ok(None), _) => {
                batch.skipped += 1;
                Ok(())
            }
            (Err(reason), _) => batch.refuse(message, from, Fault::new(0, "", reason)),
        }
    }

    /// Adds to `batch` what has been held back.
    pub fn flush(&mut self, batch: &mut Batch) -> Result<()> {
        if let Self::Avro(avro) = self { avro.flush(batch) } else { Ok(()) }
    }
}

/// What looks like a JSON object, on one line. The write finds out whether it is one.
fn json_object(message: &[u8]) -> Result<Option<Cow<'_, [u8]>>, String> {
    let is_break = |byte: &u8| matches!(byte, b'\n' | b'\r');
    match message.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(message).trim_ascii() {
        [] | b"null" => Ok(None),
        text if text.len() >= MAX_RECORD_BYTES - 1 => {
            Err(format!("it is longer than {} MiB", MAX_RECORD_BYTES >> 20))
        }
        text @ [b'{', ..] if memchr::memchr2(b'\n', b'\r', text).is_none() => Ok(Some(text.into())),
        // Only in valid JSON is every line break mere space.
        text @ [b'{', ..] => match serde_json::from_slice::<serde::de::IgnoredAny>(text) {
            Ok(_) => Ok(Some(text.iter().map(|byte| if is_break(byte) { b' ' } else { *byte }).collect())),
            Err(error) => Err(format!("it is not valid JSON: {error}")),
        },
        [0, ..] => {
            Err("it is not JSON, but may be Avro, which needs -o kafka.schema.registry.url=URL".to_owned())
        }
        _ => Err("it is not a JSON object".to_owned()),
    }
}
