//! String views as plain strings. Most dictionary-encoded columns are read this way.

use arrow::array::{Array, StringArray, StringViewArray};
use arrow::buffer::OffsetBuffer;

use crate::error::{Error, Result};

/// A view holds a string of up to this length itself, after its length.
const INLINE_BYTES: usize = 12;

/// Arrow's cast calls `memcpy` for every value. Copying a short one as a whole word is several times faster.
pub(super) fn spelled_out(strings: &StringViewArray) -> Result<StringArray> {
    let length = |(row, view): (usize, &u128)| if strings.is_valid(row) { *view as u32 as usize } else { 0 };
    let lengths = strings.views().iter().enumerate().map(length);
    let offsets = OffsetBuffer::<i32>::try_from_lengths(lengths).map_err(Error::failed)?;
    let total = offsets[strings.len()] as usize;
    let mut bytes = vec![0; total + size_of::<u128>()];
    for (row, (view, ends)) in strings.views().iter().zip(offsets.windows(2)).enumerate() {
        let (start, end) = (ends[0] as usize, ends[1] as usize);
        match end - start <= INLINE_BYTES {
            true => bytes[start..start + size_of::<u128>()].copy_from_slice(&(view >> 32).to_le_bytes()),
            false => bytes[start..end].copy_from_slice(strings.value(row).as_bytes()),
        }
    }
    bytes.truncate(total);
    Ok(StringArray::try_new(offsets, bytes.into(), strings.nulls().cloned())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_long_and_null_strings_keep_their_values() {
        let values = Vec::from_iter((0..40).map(|count| (count % 7 != 3).then(|| "aé".repeat(count / 4))));
        let strings = StringViewArray::from_iter(values.clone()).slice(2, 37);
        assert_eq!(spelled_out(&strings).unwrap(), StringArray::from_iter(&values[2..39]));
    }
}
