//! The metadata table's column statistics, as far as they can be relied on.
//!
//! Java takes them from Parquet footers, and counts a row group without bounds as all null. So they are wrong
//! for floats beside a NaN and for very long strings, and what is left out here is judged by the footers.

use arrow::datatypes::{DataType, TimeUnit, i256};
use hoodoo_format::metadata::{COLUMN_STATS, Record, Stats, ValueType, keys};
use hoodoo_format::wrapped::{DECIMAL_SCALE, Wrapped};
use rayon::prelude::*;

use super::State;
use crate::error::Result;
use crate::filter::{Column, Extent, Key};
use crate::metadata::MetadataTable;
use crate::schema::{FIRST_GREGORIAN_DAY, unscaled};
use crate::view::FileSlice;

/// For each slice, the extent of each column in all its files. `None` if the table keeps no statistics.
pub(super) fn of_slices(
    state: &State,
    columns: &[Column],
    slices: &[&FileSlice],
) -> Result<Option<Vec<Vec<Extent>>>> {
    let mut extents = vec![Vec::with_capacity(columns.len()); slices.len()];
    for column in columns {
        let Some(records) = records(state, column, slices)? else { return Ok(None) };
        for ((slice, records), extents) in slices.iter().zip(records).zip(&mut extents) {
            let files = records.iter().enumerate().map(|(at, stats)| {
                let is_log = at > 0 || slice.base.is_none();
                stats.as_ref().and_then(|stats| reliable(stats, column, is_log)).unwrap_or(Extent::UNKNOWN)
            });
            // Statistics go by name, and a file from before a change of schema may have had other names.
            let extent =
                files.reduce(Extent::plus).filter(|_| state.schema.is_current_at(&slice.base_instant));
            extents.push(extent.unwrap_or(Extent::UNKNOWN));
        }
    }
    Ok((!columns.is_empty()).then_some(extents))
}

/// For each slice, the record of `column` in each of its files. `None` if the table keeps no statistics.
pub(crate) fn records(
    state: &State,
    column: &Column,
    slices: &[&FileSlice],
) -> Result<Option<Vec<Vec<Option<Stats>>>>> {
    if !state.table.config().metadata_partitions().contains(&COLUMN_STATS) {
        return Ok(None);
    }
    let Some(metadata) = MetadataTable::open(&state.table)? else { return Ok(None) };
    let keys = slices.par_iter().flat_map_iter(|slice| {
        let prefix = keys::partition_stats(&column.name, &slice.partition);
        slice.file_names().map(move |name| prefix.clone() + &keys::long_hash(name))
    });
    let keys: Vec<_> = keys.collect();
    let mut found = metadata.reader(&state.present).get(COLUMN_STATS, &keys)?;
    let mut records = keys.iter().map(|key| match found.remove(key) {
        Some(Record::ColumnStats(stats)) if !stats.deleted => Some(stats),
        _ => None,
    });
    Ok(Some(slices.iter().map(|slice| records.by_ref().take(slice.file_names().count()).collect()).collect()))
}

fn reliable(stats: &Stats, column: &Column, is_log: bool) -> Option<Extent> {
    let (least, greatest) = bounds(stats, column)?;
    let is_sound = match (&column.data_type, &least, &greatest) {
        // Java orders text by UTF-16, which differs from UTF-8 from U+E000 on.
        (DataType::Utf8, Key::Bytes(least), Key::Bytes(greatest)) => {
            stats.nulls == 0 && least.iter().chain(greatest).all(|byte| *byte < 0xee)
        }
        // Spark may have stored an earlier day in another calendar.
        (DataType::Date32, ..) => least >= Key::number(FIRST_GREGORIAN_DAY),
        (DataType::Timestamp(..), ..) => !is_log && least >= Key::number(0),
        (data_type, ..) => {
            data_type.is_numeric() && !data_type.is_floating() || *data_type == DataType::Boolean
        }
    };
    // A log's record does not count the rows of blocks that lack the column.
    is_sound
        .then(|| Extent { may_have_nulls: is_log || stats.nulls != 0, ..Extent::between(least, greatest) })
}

/// The recorded bounds, if they are in the column's type.
pub(crate) fn bounds(stats: &Stats, column: &Column) -> Option<(Key, Key)> {
    use DataType::*;
    let key = |bound: &Wrapped, rounding: i256| {
        Some(match (bound, &column.data_type, &stats.value_type) {
            (Wrapped::Boolean(value), Boolean, _) => Key::number(*value),
            (Wrapped::Int(value), Int32 | Int64 | Date32, _) => Key::number(*value),
            (Wrapped::Date(days) | Wrapped::LocalDate(days), Date32, _) => Key::number(*days),
            (Wrapped::Long(value), Int64, _) | (Wrapped::Long(value), Timestamp(..), None) => {
                Key::number(*value)
            }
            (Wrapped::Long(value), Timestamp(unit, _), Some(stored)) if unit_of(stored) == Some(*unit) => {
                Key::number(*value)
            }
            (Wrapped::Float(value), Float32, _) => Key::float((*value).into()),
            (Wrapped::Double(value), Float64, _) => Key::float(*value),
            (Wrapped::String(text), Utf8, _) => Key::text(text),
            (Wrapped::Decimal(digits), Decimal128(_, scale) | Decimal256(_, scale), None) => {
                let factor =
                    i256::from(10).checked_pow(u32::try_from(DECIMAL_SCALE.checked_sub(*scale)?).ok()?)?;
                let digits = unscaled(digits)?;
                Key::Number(
                    digits / factor + if digits % factor == i256::ZERO { i256::ZERO } else { rounding },
                )
            }
            (
                Wrapped::Bytes(digits),
                Decimal128(precision, scale) | Decimal256(precision, scale),
                Some(stored),
            ) if *stored == ValueType::decimal(*precision, *scale) => Key::Number(unscaled(digits)?),
            _ => return None,
        })
    };
    let (least, greatest) = stats.bounds.as_ref()?;
    key(least, i256::MINUS_ONE).zip(key(greatest, i256::ONE)).filter(|(least, greatest)| least <= greatest)
}

fn unit_of(stored: &ValueType) -> Option<TimeUnit> {
    let units = [
        (TimeUnit::Millisecond, [ValueType::TIMESTAMP_MILLIS, ValueType::LOCAL_TIMESTAMP_MILLIS]),
        (TimeUnit::Microsecond, [ValueType::TIMESTAMP_MICROS, ValueType::LOCAL_TIMESTAMP_MICROS]),
        (TimeUnit::Nanosecond, [ValueType::TIMESTAMP_NANOS, ValueType::LOCAL_TIMESTAMP_NANOS]),
    ];
    units.into_iter().find(|(_, types)| types.contains(stored)).map(|(unit, _)| unit)
}
