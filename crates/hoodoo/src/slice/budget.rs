//! How a memory allowance is divided, and what rows weigh against it.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;

/// The most rows in a batch.
pub(super) const BATCH_ROWS: usize = 8192;

/// The bytes that reading one slice may take.
#[derive(Clone, Copy, Debug)]
pub(super) struct Budget(usize);

impl Budget {
    pub(super) fn new(bytes: u64) -> Self {
        Self(usize::try_from(bytes).unwrap_or(usize::MAX))
    }

    /// For one batch. A spilled merge holds one of each partition at the end.
    pub(super) fn batch_bytes(self) -> usize {
        (self.0 / 64).clamp(4 << 10, 8 << 20)
    }

    /// For a file that is fetched whole, or for rows that wait to be spilled.
    pub(super) fn buffer_bytes(self) -> usize {
        (self.0 / 8).clamp(16 << 10, 16 << 20)
    }

    /// For log records. Dropping the outdated ones takes half as much again for a moment.
    pub(super) fn fold_bytes(self) -> usize {
        self.0 / 5 * 2
    }
}

/// About how many bytes each of `rows` rows takes in `columns`, with every string stored in full.
pub(crate) fn row_weights(columns: &[ArrayRef], rows: usize) -> Vec<usize> {
    let mut weights = vec![0; rows];
    for column in columns {
        add_weights(column, &mut weights);
    }
    weights
}

/// How many of the first rows make a batch of about `bytes`: one at least, if there is any.
pub(super) fn batch_len(weights: impl Iterator<Item = usize>, bytes: usize) -> usize {
    let mut total = 0;
    let fits = |weight: &usize| {
        let is_first = total == 0;
        total += weight.max(&1);
        is_first || total <= bytes
    };
    weights.take(BATCH_ROWS).take_while(fits).count()
}

/// Cuts rows into batches of about `bytes`.
pub(crate) fn cuts(weights: &[usize], bytes: usize) -> Vec<Range<usize>> {
    let mut start = 0;
    let next = || {
        let rows = start..start + batch_len(weights[start..].iter().copied(), bytes);
        start = rows.end;
        (!rows.is_empty()).then_some(rows)
    };
    std::iter::from_fn(next).collect()
}

fn add_weights(array: &dyn Array, weights: &mut [usize]) {
    match array.data_type() {
        DataType::Utf8 => add_lengths(weights, array.as_string::<i32>().offsets().lengths()),
        DataType::Binary => add_lengths(weights, array.as_binary::<i32>().offsets().lengths()),
        DataType::Utf8View => add_lengths(weights, array.as_string_view().lengths().map(|len| len as usize)),
        DataType::BinaryView => {
            add_lengths(weights, array.as_binary_view().lengths().map(|len| len as usize))
        }
        DataType::List(_) => {
            add_lists(weights, array.as_list::<i32>().offsets(), array.as_list::<i32>().values())
        }
        DataType::Map(..) => add_lists(weights, array.as_map().offsets(), array.as_map().entries()),
        DataType::Struct(_) => {
            array.as_struct().columns().iter().for_each(|field| add_weights(field, weights))
        }
        DataType::LargeUtf8 => add_lengths(weights, array.as_string::<i64>().offsets().lengths()),
        DataType::LargeBinary => add_lengths(weights, array.as_binary::<i64>().offsets().lengths()),
        DataType::Dictionary(..) if !array.as_any_dictionary().values().is_empty() => {
            let dictionary = array.as_any_dictionary();
            let values = row_weights(std::slice::from_ref(dictionary.values()), dictionary.values().len());
            add_lengths(weights, dictionary.normalized_keys().into_iter().map(|key| values[key]));
        }
        flat => {
            let width = match flat {
                DataType::FixedSizeBinary(width) => *width as usize,
                other => other.primitive_width().unwrap_or(1),
            };
            weights.iter_mut().for_each(|weight| *weight += width);
        }
    }
}

fn add_lengths(weights: &mut [usize], lengths: impl Iterator<Item = usize>) {
    weights.iter_mut().zip(lengths).for_each(|(weight, length)| *weight += length + size_of::<i32>());
}

fn add_lists(weights: &mut [usize], offsets: &OffsetBuffer<i32>, values: &dyn Array) {
    let mut items = vec![0; values.len()];
    add_weights(values, &mut items);
    add_lengths(
        weights,
        offsets.windows(2).map(|ends| items[ends[0] as usize..ends[1] as usize].iter().sum()),
    );
}
