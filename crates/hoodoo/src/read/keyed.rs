//! Finding the file groups of the record keys that a filter names.

use std::collections::HashSet;

use arrow::datatypes::DataType;

use super::State;
use crate::error::Result;
use crate::filter::{Filter, Key};
use crate::index::keep_buckets_of;
use crate::keys::PlainFields;
use crate::metadata::RecordIndex;
use crate::options::Options;
use crate::schema::{META_COLUMNS, RECORD_KEY};
use crate::view::FileSlice;

/// With more, nearly every file group holds one.
const MOST_KEYS: usize = 100_000;

/// Drops the slices that the table's record index or bucket index rules out.
pub(super) fn keep_holders(
    state: &State,
    filter: &Filter,
    options: &Options,
    slices: &mut Vec<&FileSlice>,
) -> Result<()> {
    let Some(keys) = record_keys(state, filter).filter(|_| slices.len() > 1) else { return Ok(()) };
    let keys: Vec<_> = keys.iter().map(String::as_str).collect();
    let Some(index) = RecordIndex::open(&state.table, &state.present)? else {
        return keep_buckets_of(&keys, &state.table, &state.view, &state.schema, options, slices);
    };
    let mut partitions: Vec<_> = slices.iter().map(|slice| slice.partition.as_str()).collect();
    partitions.dedup();
    partitions.truncate(if index.is_partitioned() { usize::MAX } else { 1 });
    let mut holders = HashSet::new();
    for partition in partitions {
        holders
            .extend(index.locate(partition, &keys)?.into_iter().flatten().map(|location| location.file_id));
    }
    // The index may already show a commit that came after the slices were listed.
    if state.table.timeline()?.entries() == state.present.entries() {
        slices.retain(|slice| holders.contains(&slice.file_id));
    }
    Ok(())
}

/// Every spelling of the keys that a passing row can have.
fn record_keys(state: &State, filter: &Filter) -> Option<Vec<String>> {
    let texts = |name: &str| -> Option<Vec<String>> {
        let data_type = &filter.columns().iter().find(|column| column.name == name)?.data_type;
        let text = |key| match (key, data_type) {
            (Key::Number(number), DataType::Int32 | DataType::Int64) => Some(number.to_string()),
            (Key::Bytes(bytes), DataType::Utf8) if !bytes.is_empty() => String::from_utf8(bytes).ok(),
            _ => None,
        };
        filter.points(name)?.into_iter().map(text).collect()
    };
    if let Some(keys) = texts(META_COLUMNS[RECORD_KEY]) {
        return Some(keys);
    }
    let PlainFields { key: fields, namings, .. } = PlainFields::of(state.table.config(), &state.schema);
    let spell = |is_named: &bool| {
        fields.iter().enumerate().try_fold(vec![String::new()], |keys, (at, (column, name))| {
            let values =
                texts(column).filter(|values| keys.len().saturating_mul(values.len()) <= MOST_KEYS)?;
            let label =
                if *is_named { format!("{}{name}:", if at == 0 { "" } else { "," }) } else { String::new() };
            let pairs = keys.iter().flat_map(|key| values.iter().map(move |value| (key, value)));
            Some(pairs.map(|(key, value)| format!("{key}{label}{value}")).collect())
        })
    };
    let keys = namings.iter().map(spell).collect::<Option<Vec<Vec<_>>>>()?;
    (!fields.is_empty()).then(|| keys.concat())
}
