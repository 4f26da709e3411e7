//! Record keys: one field's value, or `name:value` pairs.

use arrow::array::{ArrayRef, NullBufferBuilder, StringArray};
use arrow::buffer::OffsetBuffer;
use hoodoo_format::bucket::{EMPTY_PART, NULL_PART};

use super::{Spelling, Texts};
use crate::error::{Error, Result};

/// The keys of a table without meta fields, from its named key fields. Null where a row has none.
pub(crate) fn spell_record_keys(parts: &[(&str, ArrayRef)]) -> Result<StringArray> {
    record_keys(parts, parts.len() > 1, Spelling::default())
}

/// The error for keys that do not fit one array.
pub(crate) fn too_long() -> Error {
    Error::failed("a batch's keys exceed 2 GiB")
}

/// The keys that the named `parts` make. Null where a row has none.
pub(crate) fn record_keys(
    parts: &[(&str, ArrayRef)],
    names_fields: bool,
    spelling: Spelling,
) -> Result<StringArray> {
    let labelled = parts.iter().enumerate().map(|(at, (name, values))| {
        let label = match (names_fields, at) {
            (false, _) => String::new(),
            (true, 0) => format!("{name}:"),
            (true, _) => format!(",{name}:"),
        };
        Ok((label, Texts::of(values, spelling)?))
    });
    match &labelled.collect::<Result<Vec<_>>>()?[..] {
        [(_, Texts::Strings(keys))] if !names_fields && keys.offsets().lengths().all(|length| length > 0) => {
            Ok(keys.clone())
        }
        parts => concatenate(parts),
    }
}

fn concatenate(parts: &[(String, Texts)]) -> Result<StringArray> {
    let rows = parts.first().map_or(0, |(_, texts)| texts.len());
    let capacity = parts.iter().map(|(label, texts)| label.len() * rows + texts.bytes()).sum();
    let (mut bytes, mut ends) = (Vec::<u8>::with_capacity(capacity), Vec::with_capacity(rows + 1));
    let (mut valid, mut digits) = (NullBufferBuilder::new(rows), itoa::Buffer::new());
    ends.push(0);
    for row in 0..rows {
        let mut has_value = false;
        for (label, texts) in parts {
            let text = match texts.get(row, &mut digits) {
                None => NULL_PART,
                Some("") => EMPTY_PART,
                Some(text) => {
                    has_value = true;
                    text
                }
            };
            bytes.extend_from_slice(label.as_bytes());
            bytes.extend_from_slice(text.as_bytes());
        }
        valid.append(has_value);
        ends.push(i32::try_from(bytes.len()).map_err(|_| too_long())?);
    }
    Ok(StringArray::try_new(OffsetBuffer::new(ends.into()), bytes.into(), valid.finish())?)
}
