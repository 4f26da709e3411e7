//! Record keys: one field's value, `name:value` pairs, or a generated number.

use arrow::array::{ArrayRef, NullBufferBuilder, RecordBatch, StringArray};
use arrow::buffer::OffsetBuffer;
use hoodoo_format::bucket::{EMPTY_PART, NULL_PART};

use super::definition::Definition;
use super::field::Field;
use super::text::{Spelling, Texts};
use super::{BadRow, Readings};
use crate::error::{Error, Result};

/// One way of making keys.
#[derive(Clone, Debug)]
pub(super) struct KeyRule {
    pub(super) fields: Vec<Field>,
    names_fields: bool,
    spelling: Spelling,
}

impl KeyRule {
    pub(super) fn readings(table: &Definition) -> Readings<Self> {
        let fields = &table.key_fields;
        let rule = |names_fields, spelling| Self { fields: fields.clone(), names_fields, spelling };
        // Without meta fields each reader spells keys for itself, so there is nothing to agree with.
        if !table.stores_keys {
            return Readings { likeliest: rule(fields.len() > 1, Spelling::default()), others: Vec::new() };
        }
        let types = fields.iter().map(|field| &field.data_type);
        let spellings = Spelling::readings(types, table.flink_may_have_written, table.consistent_timestamps);
        let namings = table.namings.iter();
        let mut rules: Vec<_> =
            namings.flat_map(|&named| spellings.iter().map(move |&it| rule(named, it))).collect();
        Readings { likeliest: rules.remove(0), others: rules }
    }

    /// Null where a row has no key.
    pub(super) fn keys(&self, batch: &RecordBatch) -> Result<StringArray> {
        let parts = self.fields.iter().map(|field| Ok((field.name.as_str(), field.values(batch)?)));
        spell(&parts.collect::<Result<Vec<_>>>()?, self.names_fields, self.spelling)
    }

    pub(super) fn missing(&self, row: usize) -> BadRow {
        let names: Vec<_> = self.fields.iter().map(|field| field.name.as_str()).collect();
        let problem = match names.len() {
            1 => "the record key is null or empty",
            _ => "every field of the record key is null or empty",
        };
        BadRow { row, column: names.join(","), problem: problem.to_owned() }
    }
}

/// The keys of a table without meta fields, from its named key fields. Null where a row has none.
pub(crate) fn spell_record_keys(parts: &[(&str, ArrayRef)]) -> Result<StringArray> {
    spell(parts, parts.len() > 1, Spelling::default())
}

/// `<instant>_<task>_<row>`: Hudi's sequence numbers, and the keys that Spark generates.
pub(crate) fn row_numbers(instant: &str, first_row: u64, rows: usize) -> Result<StringArray> {
    let (mut bytes, mut lengths) = (Vec::new(), Vec::with_capacity(rows));
    let (mut row, end) = (first_row, first_row + rows as u64);
    // A hundred numbers differ only in their last two digits.
    while row < end {
        let text = format!("{instant}_0_{row}");
        let count = if row < 100 { 1 } else { (100 - row % 100).min(end - row) };
        let (start, mut filled) = (bytes.len(), 1);
        bytes.extend_from_slice(text.as_bytes());
        while filled < count as usize {
            let copies = filled.min(count as usize - filled);
            bytes.extend_from_within(start..start + copies * text.len());
            filled += copies;
        }
        for (last, copy) in ((row % 100) as u8..).zip(bytes[start..].chunks_exact_mut(text.len())).skip(1) {
            copy[text.len() - 2..].copy_from_slice(&[b'0' + last / 10, b'0' + last % 10]);
        }
        lengths.extend(std::iter::repeat_n(text.len(), count as usize));
        row += count;
    }
    let offsets = OffsetBuffer::try_from_lengths(lengths).map_err(|_| too_long())?;
    Ok(StringArray::try_new(offsets, bytes.into(), None)?)
}

fn too_long() -> Error {
    Error::failed("a batch's keys exceed 2 GiB")
}

fn spell(parts: &[(&str, ArrayRef)], names_fields: bool, spelling: Spelling) -> Result<StringArray> {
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
