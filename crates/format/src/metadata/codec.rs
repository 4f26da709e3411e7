//! Metadata records to and from bare Avro, field by field: an index holds one for every row of its table.

use uuid::Uuid;

use super::schema::META_FIELDS;
use super::{Bloom, Listing, Location, Record, Shape, Stats, ValueType};
use crate::wire::{Cursor, Put};
use crate::wrapped::Wrapped;
use crate::{Error, Result};

const PACKED_FILE_ID: i64 = 0;
const TEXT_FILE_ID: i64 = 1;
/// Stands in for each number that a file id lacks.
const ABSENT: i64 = -1;

impl Record {
    /// The value to store. Its `key` field is empty, since readers take the key from the HFile.
    pub fn encode(&self, shape: Shape) -> Vec<u8> {
        let (record_type, slot) = match self {
            Self::Partitions(_) => (1, 0),
            Self::Files(_) => (2, 0),
            Self::ColumnStats(_) => (3, 2),
            Self::BloomFilter(_) => (4, 1),
            Self::Location(_) => (5, 3),
            Self::PartitionStats(_) => (6, 2),
            Self::SecondaryKey { .. } => (7, 4),
        };
        let mut out = vec![0; if shape.meta_fields { META_FIELDS.len() } else { 0 }];
        out.avro_bytes(b"");
        out.avro_long(record_type);
        for payload in 0..shape.payloads {
            out.avro_optional((payload == slot).then_some(self), |out, record| match record {
                Self::Partitions(listing) | Self::Files(listing) => write_listing(out, listing),
                Self::ColumnStats(stats) | Self::PartitionStats(stats) => write_stats(out, stats, shape),
                Self::BloomFilter(bloom) => write_bloom(out, bloom),
                Self::Location(location) => write_location(out, location, shape),
                Self::SecondaryKey { deleted } => out.avro_bool(*deleted),
            });
        }
        out
    }

    pub fn decode(value: &[u8], shape: Shape) -> Result<Self> {
        let mut input = Cursor::new(value);
        for _ in META_FIELDS.iter().filter(|_| shape.meta_fields) {
            input.avro_optional(Cursor::avro_bytes)?;
        }
        let (_key, record_type) = (input.avro_bytes()?, input.avro_int()?);
        let mut record = None;
        for slot in 0..shape.payloads {
            let payload = input.avro_optional(|input| match (slot, record_type) {
                (0, 1) => read_listing(input).map(Self::Partitions),
                (0, 2) => read_listing(input).map(Self::Files),
                (1, 4) => read_bloom(input).map(Self::BloomFilter),
                (2, 3) => read_stats(input, shape).map(Self::ColumnStats),
                (2, 6) => read_stats(input, shape).map(Self::PartitionStats),
                (3, 5) => read_location(input, shape).map(Self::Location),
                (4, 7) => input.avro_bool().map(|deleted| Self::SecondaryKey { deleted }),
                _ => Err(Error::malformed(format!(
                    "a metadata record of type {record_type} has payload {slot}"
                ))),
            })?;
            record = record.or(payload);
        }
        record.ok_or_else(|| {
            Error::malformed(format!("a metadata record of type {record_type} has no payload"))
        })
    }
}

fn write_text(out: &mut Vec<u8>, text: &str) {
    out.avro_optional(Some(text.as_bytes()), Put::avro_bytes);
}

fn read_text(input: &mut Cursor) -> Result<String> {
    Ok(input.avro_optional(Cursor::avro_string)?.unwrap_or_default().to_owned())
}

fn write_number(out: &mut Vec<u8>, number: i64) {
    out.avro_optional(Some(number), Put::avro_long);
}

fn read_number(input: &mut Cursor) -> Result<i64> {
    Ok(input.avro_optional(Cursor::avro_long)?.unwrap_or(ABSENT))
}

fn write_listing(out: &mut Vec<u8>, listing: &Listing) {
    out.avro_items(listing.iter(), |out, (name, size)| {
        out.avro_bytes(name.as_bytes());
        out.avro_long(size.unwrap_or(0) as i64);
        out.avro_bool(size.is_none());
    });
}

fn read_listing(input: &mut Cursor) -> Result<Listing> {
    let entries = input.avro_items(|input| {
        let (name, size, deleted) = (input.avro_string()?, input.avro_long()?, input.avro_bool()?);
        Ok((name.to_owned(), (!deleted).then_some(size.max(0) as u64)))
    })?;
    Ok(entries.into_iter().collect())
}

fn write_bloom(out: &mut Vec<u8>, bloom: &Bloom) {
    out.avro_bytes(bloom.type_code.as_bytes());
    out.avro_bytes(bloom.instant.as_bytes());
    out.avro_bytes(&bloom.text);
    out.avro_bool(bloom.deleted);
}

fn read_bloom(input: &mut Cursor) -> Result<Bloom> {
    Ok(Bloom {
        type_code: input.avro_string()?.to_owned(),
        instant: input.avro_string()?.to_owned(),
        text: input.avro_bytes()?.to_vec(),
        deleted: input.avro_bool()?,
    })
}

fn write_stats(out: &mut Vec<u8>, stats: &Stats, shape: Shape) {
    write_text(out, &stats.owner);
    write_text(out, &stats.column);
    let (min, max) = stats.bounds.as_ref().map_or((&Wrapped::Null, &Wrapped::Null), |(min, max)| (min, max));
    min.write(out);
    max.write(out);
    for count in [stats.values, stats.nulls, stats.compressed_bytes, stats.uncompressed_bytes] {
        write_number(out, count);
    }
    out.avro_bool(stats.deleted);
    if shape.tight_bound {
        out.avro_bool(stats.tight);
    }
    if shape.value_type {
        out.avro_optional(stats.value_type.as_ref(), |out, value_type| {
            out.avro_long(value_type.ordinal.into());
            out.avro_optional(value_type.detail.as_deref().map(str::as_bytes), Put::avro_bytes);
        });
    }
}

fn read_stats(input: &mut Cursor, shape: Shape) -> Result<Stats> {
    let read_value_type = |input: &mut Cursor| {
        Ok(ValueType {
            ordinal: input.avro_int()?,
            detail: input.avro_optional(Cursor::avro_string)?.map(str::to_owned),
        })
    };
    Ok(Stats {
        owner: read_text(input)?,
        column: read_text(input)?,
        bounds: match (Wrapped::read_scalar(input)?, Wrapped::read_scalar(input)?) {
            (Wrapped::Null, _) | (_, Wrapped::Null) => None,
            bounds => Some(bounds),
        },
        values: read_number(input)?,
        nulls: read_number(input)?,
        compressed_bytes: read_number(input)?,
        uncompressed_bytes: read_number(input)?,
        deleted: input.avro_bool()?,
        tight: shape.tight_bound && input.avro_bool()?,
        value_type: if shape.value_type { input.avro_optional(read_value_type)? } else { None },
    })
}

fn write_location(out: &mut Vec<u8>, location: &Location, shape: Shape) {
    let (numbers, text, encoding) = match pack_file_id(&location.file_id) {
        Some(numbers) => (numbers, "", PACKED_FILE_ID),
        None => ([ABSENT; 3], location.file_id.as_str(), TEXT_FILE_ID),
    };
    write_text(out, &location.partition);
    numbers.into_iter().for_each(|number| write_number(out, number));
    write_text(out, text);
    write_number(out, location.epoch_millis);
    out.avro_long(encoding);
    if shape.position {
        out.avro_optional(None, Put::avro_long);
    }
}

fn read_location(input: &mut Cursor, shape: Shape) -> Result<Location> {
    let partition = read_text(input)?;
    let numbers = [read_number(input)?, read_number(input)?, read_number(input)?];
    let (text, epoch_millis, encoding) = (read_text(input)?, read_number(input)?, input.avro_long()?);
    if shape.position {
        read_number(input)?;
    }
    let file_id = if encoding == PACKED_FILE_ID { unpack_file_id(numbers) } else { text };
    Ok(Location { partition, file_id, epoch_millis })
}

/// The halves of the UUID and the number after it, if they spell this very id again.
pub(super) fn pack_file_id(file_id: &str) -> Option<[i64; 3]> {
    let (uuid, suffix) = file_id.split_at_checked(uuid::fmt::Hyphenated::LENGTH)?;
    let (high, low) = Uuid::try_parse(uuid).ok()?.as_u64_pair();
    let index =
        if suffix.is_empty() { ABSENT } else { suffix.strip_prefix('-')?.parse::<i32>().ok()?.into() };
    Some([high as i64, low as i64, index]).filter(|numbers| unpack_file_id(*numbers) == file_id)
}

fn unpack_file_id([high, low, index]: [i64; 3]) -> String {
    let uuid = Uuid::from_u64_pair(high as u64, low as u64);
    if index == ABSENT { uuid.to_string() } else { format!("{uuid}-{index}") }
}
