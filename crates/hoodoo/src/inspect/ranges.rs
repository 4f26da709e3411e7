//! The least and greatest value of a column in each file, and where they lie on an axis.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal256Array, Int64Array};
use arrow::datatypes::{DataType, i256};
use arrow::util::display::array_value_to_string;
use hoodoo_format::metadata::COLUMN_STATS;
use rayon::prelude::*;

use crate::error::Result;
use crate::filter::{Column, Key};
use crate::read::{State, statistics};
use crate::schema::strict_cast;
use crate::slice::SliceReader;

/// This many footers are read in a moment.
const FEW_FILES: usize = 2_000;
const MOST_LABEL_CHARS: usize = 32;

/// Whether bounds can be had without reading many footers.
pub(super) fn are_cheap(state: &State) -> bool {
    state.slices.len() <= FEW_FILES || state.table.config().metadata_partitions().contains(&COLUMN_STATS)
}

/// The bounds of each slice's base file: from the metadata table if it has them, else from the footer.
pub(super) fn of_base_files(state: &State, column: &Column) -> Result<Vec<Option<(Key, Key)>>> {
    let slices: Vec<_> = state.slices.iter().collect();
    let records = statistics::records(state, column, &slices)?.unwrap_or_default();
    let reader = SliceReader::new(&state.table, &state.present, state.schema.clone());
    let bounds = slices.par_iter().enumerate().map(|(at, slice)| {
        let record = records.get(at).and_then(|files| files.first()?.as_ref());
        match record.map(|stats| (stats.bounds.is_some(), statistics::bounds(stats, column))) {
            _ if slice.base.is_none() => Ok(None),
            Some((false, _)) => Ok(None),
            Some((_, Some(bounds))) if state.schema.is_current_at(&slice.base_instant) => Ok(Some(bounds)),
            _ => Ok(reader.base_extent(slice, column)?.bounds),
        }
    });
    bounds.collect()
}

/// Places keys from 0 to 1.
pub(super) struct Axis<'a> {
    data_type: &'a DataType,
    /// How many bytes every text starts with.
    shared: usize,
    start: f64,
    length: f64,
}

impl<'a> Axis<'a> {
    pub(super) fn new<'k>(data_type: &'a DataType, keys: impl Iterator<Item = &'k Key> + Clone) -> Self {
        let shared = match (keys.clone().min(), keys.clone().max()) {
            (Some(Key::Bytes(least)), Some(Key::Bytes(greatest))) => {
                least.iter().zip(greatest).take_while(|(a, b)| a == b).count()
            }
            _ => 0,
        };
        let axis = Self { data_type, shared, start: 0.0, length: 1.0 };
        let sizes = keys.map(|key| axis.size(key)).filter(|size| size.is_finite());
        let (start, end) =
            sizes.fold((f64::MAX, f64::MIN), |(start, end), size| (start.min(size), end.max(size)));
        Self { start, length: end - start, ..axis }
    }

    pub(super) fn place(&self, key: &Key) -> f64 {
        if self.length > 0.0 { ((self.size(key) - self.start) / self.length).clamp(0.0, 1.0) } else { 0.5 }
    }

    fn size(&self, key: &Key) -> f64 {
        match key {
            // Halved, so that the distance between any two is finite.
            Key::Number(_) if self.data_type.is_floating() => key.as_float().min(f64::INFINITY) / 2.0,
            Key::Number(number) => {
                let (low, high) = number.to_parts();
                number.to_i128().map_or(high as f64 * 2f64.powi(128) + low as f64, |number| number as f64)
            }
            Key::Bytes(bytes) => {
                let digits = bytes.iter().skip(self.shared).take(8).rev();
                digits.fold(0.0, |fraction, &byte| (fraction + f64::from(byte)) / 256.0)
            }
        }
    }

    /// The value of `key`, as rows show it.
    pub(super) fn label(&self, key: &Key) -> String {
        let text = match (key, self.data_type) {
            (Key::Bytes(bytes), DataType::Utf8) => String::from_utf8_lossy(bytes).into_owned(),
            (Key::Bytes(bytes), _) => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
            (_, DataType::Float32) => format!("{:?}", key.as_float() as f32),
            (_, DataType::Float64) => format!("{:?}", key.as_float()),
            (Key::Number(number), to) => spelled(*number, to).unwrap_or_else(|_| number.to_string()),
        };
        let end = text.char_indices().nth(MOST_LABEL_CHARS);
        end.map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
    }
}

fn spelled(number: i256, data_type: &DataType) -> Result<String> {
    let whole: ArrayRef = Arc::new(Int64Array::from(vec![number.as_i128() as i64]));
    let value = match *data_type {
        DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => {
            Arc::new(Decimal256Array::from(vec![number]).with_precision_and_scale(76, scale)?)
        }
        DataType::Date32 | DataType::Time32(_) => {
            strict_cast(&strict_cast(&whole, &DataType::Int32)?, data_type)?
        }
        _ => strict_cast(&whole, data_type)?,
    };
    Ok(array_value_to_string(&value, 0)?)
}
