//! Record keys: the ways in which a table's fields may make them, and generated ones.

use arrow::array::{RecordBatch, StringArray};
use arrow::buffer::OffsetBuffer;

use super::definition::Definition;
use super::field::Field;
use super::{BadRow, Readings};
use crate::error::Result;
use crate::spelling::{Spelling, record_keys, too_long};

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
        record_keys(&parts.collect::<Result<Vec<_>>>()?, self.names_fields, self.spelling)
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
