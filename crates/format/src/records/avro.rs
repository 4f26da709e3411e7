//! Avro containers of one record.
//!
//! Records pass through JSON values in both directions, so that one set of types reads the JSON commits
//! of layout 1 and the containers of every Hudi release, whichever fields those have.

use std::collections::HashMap;

use apache_avro::schema::{NamesRef, ResolvedSchema};
use apache_avro::types::Value as Avro;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{Reader, Schema, Writer};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::{Error, Result};

const MAGIC: &[u8] = b"Obj\x01";
/// A container of one block is never split, so its sync marker need not be random.
const SYNC_MARKER: [u8; 16] = *b"hoodoo.timeline.";
/// What one record may take once decoded, and so what a damaged length can ask for. The library's own limit is too
/// low for a plan of a million files.
const MOST_DECODED_BYTES: u64 = 1280 << 20;
/// A field of one byte decodes to about a hundred.
const SURELY_READABLE_BYTES: usize = 8 << 20;

/// The content of a timeline file.
pub trait Record: Serialize + DeserializeOwned + Default {
    /// The Avro schema, as Java declares it.
    fn schema(&self) -> Json;

    /// Reads an Avro container or JSON. Like Java, it takes an empty file for an empty record.
    fn decode(bytes: &[u8]) -> Result<Self> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        serde_json::from_value(to_json(bytes)?).map_err(malformed)
    }

    /// Writes an Avro container.
    fn to_avro(&self) -> Result<Vec<u8>> {
        let declared = self.schema();
        let header = header(&declared).map_err(malformed)?;
        let schema = Schema::parse_str(&declared.to_string()).map_err(malformed)?;
        let record = to_value(serde_json::to_value(self).map_err(malformed)?, &schema)?;
        let mut writer = Writer::append_to(&schema, header, SYNC_MARKER).map_err(malformed)?;
        writer.unvalidated_append_value(record).map_err(malformed)?;
        let bytes = writer.into_inner().map_err(malformed)?;
        // A record that cannot be read back would leave its table unreadable.
        if bytes.len() > SURELY_READABLE_BYTES {
            read_container(&bytes).map_err(|cause| {
                Error::malformed(format!("the record is too large, so take fewer files at a time: {cause}"))
            })?;
        }
        Ok(bytes)
    }
}

/// The library takes its limit from the first call, so this comes before every decoding.
pub(super) fn allow_large_records() {
    apache_avro::util::max_allocation_bytes(usize::try_from(MOST_DECODED_BYTES).unwrap_or(usize::MAX));
}

fn read_container(bytes: &[u8]) -> Result<Avro> {
    allow_large_records();
    let record = Reader::new(bytes).map_err(malformed)?.next();
    record.ok_or_else(|| Error::malformed("the Avro container holds no record"))?.map_err(malformed)
}

/// The record in an Avro container or in JSON, without its null fields.
pub(super) fn to_json(bytes: &[u8]) -> Result<Json> {
    let mut json = if bytes.starts_with(MAGIC) {
        Json::try_from(read_container(bytes)?).map_err(malformed)?
    } else {
        serde_json::from_slice(bytes).map_err(malformed)?
    };
    drop_nulls(&mut json);
    Ok(json)
}

/// `json` as a value of `schema`.
pub(super) fn to_value(json: Json, schema: &Schema) -> Result<Avro> {
    conform(json, schema, ResolvedSchema::try_from(schema).map_err(malformed)?.get_names())
}

pub(super) fn malformed(error: impl ToString) -> Error {
    Error::malformed(error.to_string())
}

/// The library's own header would lose the `avro.java.string` tags.
fn header(schema: &Json) -> apache_avro::AvroResult<Vec<u8>> {
    let entries = HashMap::from([("avro.schema".to_owned(), Avro::Bytes(schema.to_string().into_bytes()))]);
    let entries_schema = Schema::map(Schema::Bytes).build();
    let entries =
        GenericDatumWriter::builder(&entries_schema).build()?.write_value_to_vec(Avro::Map(entries))?;
    Ok([MAGIC, &entries, &SYNC_MARKER].concat())
}

/// Lets a null field take its default.
pub(super) fn drop_nulls(json: &mut Json) {
    match json {
        Json::Object(fields) => fields.retain(|_, value| {
            drop_nulls(value);
            !value.is_null()
        }),
        Json::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// One pass over the value, where the library's resolution tries each union branch on a copy.
fn conform(json: Json, schema: &Schema, names: &NamesRef) -> Result<Avro> {
    Ok(match (schema, json) {
        (Schema::Ref { name }, json) => {
            conform(json, names.get(name).ok_or_else(|| malformed(format!("{name} is undefined")))?, names)?
        }
        (Schema::Union(union), json) => {
            let mut branches = (0..).zip(union.variants());
            let fitting = branches.find(|(_, branch)| matches!(branch, Schema::Null) == json.is_null());
            let (index, branch) = fitting.ok_or_else(|| Error::malformed("a union lacks a null branch"))?;
            Avro::Union(index, Box::new(conform(json, branch, names)?))
        }
        (Schema::Record(record), Json::Object(mut values)) => {
            let fields = record.fields.iter().map(|field| {
                let value = values.swap_remove(&field.name).or_else(|| field.default.clone());
                Ok((field.name.clone(), conform(value.unwrap_or_default(), &field.schema, names)?))
            });
            Avro::Record(fields.collect::<Result<_>>()?)
        }
        (Schema::Map(map), Json::Object(values)) => {
            let entries =
                values.into_iter().map(|(key, value)| Ok((key, conform(value, &map.types, names)?)));
            Avro::Map(entries.collect::<Result<_>>()?)
        }
        (Schema::Array(array), Json::Array(items)) => Avro::Array(
            items.into_iter().map(|item| conform(item, &array.items, names)).collect::<Result<_>>()?,
        ),
        (_, json) => Avro::try_from(json).map_err(malformed)?.resolve(schema).map_err(malformed)?,
    })
}
