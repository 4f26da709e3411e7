//! The statistics that rows really have.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, ArrowNumericType, AsArray, RecordBatch};
use arrow::compute::{self, cast, is_null, nullif};
use arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, Float32Type, Float64Type, Int32Type, Int64Type,
};
use hoodoo_format::metadata::Stats;

use crate::datafile::ColumnStats;
use crate::error::Result;
use crate::metadata::StatsIndex;

/// By column. Each is in the type that the rows came in, which for an old file is not the table's.
pub(super) type Measured = BTreeMap<String, Stats>;

type Bounds = Option<(Vec<u8>, Vec<u8>)>;

/// Adds the indexed columns of `rows` to `measured`.
pub(super) fn add(measured: &mut Measured, index: &StatsIndex, rows: &RecordBatch) -> Result<()> {
    for column in &index.columns {
        let Some(values) = leaf(rows, &column.path)? else { continue };
        let Some(column) = column.stored_as(values.data_type()) else { continue };
        let counted = ColumnStats {
            path: column.path.clone(),
            bounds: bounds(&values)?,
            values: values.len() as u64,
            nulls: values.null_count() as u64,
            compressed_bytes: 0,
            uncompressed_bytes: 0,
        };
        let Some(stats) = column.stats("", &counted)? else { continue };
        let sum = measured.get(&column.path).and_then(|earlier| earlier.plus(&stats));
        measured.insert(column.path, sum.unwrap_or(stats));
    }
    Ok(())
}

/// A field is null wherever a record around it is.
fn leaf(rows: &RecordBatch, path: &str) -> Result<Option<ArrayRef>> {
    let mut names = path.split('.');
    let mut values = names.next().and_then(|name| rows.column_by_name(name)).cloned();
    for name in names {
        let Some(record) = values.as_ref().and_then(|values| values.as_struct_opt()) else { return Ok(None) };
        values = record.column_by_name(name).map(|field| nullif(field, &is_null(record)?)).transpose()?;
    }
    Ok(values)
}

fn bounds(values: &ArrayRef) -> Result<Bounds> {
    let owned = |min: Option<&[u8]>, max: Option<&[u8]>| Some((min?.to_vec(), max?.to_vec()));
    Ok(match values.data_type() {
        DataType::Boolean => {
            let values = values.as_boolean();
            compute::min_boolean(values)
                .zip(compute::max_boolean(values))
                .map(|(min, max)| (vec![min.into()], vec![max.into()]))
        }
        DataType::Utf8 | DataType::Binary | DataType::FixedSizeBinary(_) => {
            let values = cast(values, &DataType::Binary)?;
            owned(
                compute::min_binary(values.as_binary::<i32>()),
                compute::max_binary(values.as_binary::<i32>()),
            )
        }
        // Arrow would sort a NaN whose sign bit is set first.
        DataType::Float32 => {
            let values = values
                .as_primitive::<Float32Type>()
                .unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x });
            extremes::<Float32Type, 4>(&values, f32::to_le_bytes)
        }
        DataType::Float64 => {
            let values = values
                .as_primitive::<Float64Type>()
                .unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x });
            extremes::<Float64Type, 8>(&values, f64::to_le_bytes)
        }
        DataType::Decimal128(..) => extremes::<Decimal128Type, 16>(values, i128::to_be_bytes),
        DataType::Decimal256(..) => extremes::<Decimal256Type, 32>(values, |value| value.to_be_bytes()),
        DataType::Int32 | DataType::Date32 | DataType::Time32(_) => {
            extremes::<Int32Type, 4>(&cast(values, &DataType::Int32)?, i32::to_le_bytes)
        }
        _ => extremes::<Int64Type, 8>(&cast(values, &DataType::Int64)?, i64::to_le_bytes),
    })
}

fn extremes<T: ArrowNumericType, const N: usize>(
    values: &dyn Array,
    plain: impl Fn(T::Native) -> [u8; N],
) -> Bounds {
    let values = values.as_primitive::<T>();
    Some((plain(compute::min(values)?).to_vec(), plain(compute::max(values)?).to_vec()))
}
