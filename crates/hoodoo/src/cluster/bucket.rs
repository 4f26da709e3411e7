//! Recognising bucket tables, whose properties do not mention their index.

use hoodoo_format::names::bucket_number;

use crate::error::Result;
use crate::storage::Storage;
use crate::view::FileSlice;

const CONSISTENT_HASHING_FOLDER: &str = ".hoodie/.bucket_index/consistent_hashing_metadata";

/// Above any real bucket count. One random UUID in 4,000 starts with a number below it.
const MOST_BUCKETS: u32 = 1_000_000;

pub(super) fn uses_consistent_hashing(storage: &Storage) -> Result<bool> {
    let listing = storage.list(CONSISTENT_HASHING_FOLDER)?;
    Ok(!listing.files.is_empty() || !listing.folders.is_empty())
}

/// Whether the file ids are those of a simple bucket index.
///
/// A majority decides, so neither a chance UUID in a plain table nor a stray file group in a bucket table does.
pub(super) fn are_buckets<'a>(slices: impl Iterator<Item = &'a FileSlice>) -> bool {
    let is_bucket =
        |slice: &FileSlice| bucket_number(&slice.file_id).is_some_and(|number| number < MOST_BUCKETS);
    slices.map(|slice| if is_bucket(slice) { 1 } else { -1 }).sum::<i64>() > 0
}
