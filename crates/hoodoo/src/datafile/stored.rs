//! A table's file as the page kernels read it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use hoodoo_pages::{Footer, Source};

use crate::error::Result;
use crate::storage::Storage;

/// Reads the footer of the Parquet file at `path`, which has `size` bytes.
pub(crate) fn read_footer(storage: &Storage, path: String, size: u64) -> Result<Footer> {
    Ok(Footer::read(Arc::new(StoredFile { storage: storage.clone(), path, size }), size)?)
}

#[derive(Debug)]
struct StoredFile {
    storage: Storage,
    path: String,
    size: u64,
}

impl Source for StoredFile {
    fn read(&self, range: Range<u64>) -> hoodoo_pages::Result<Bytes> {
        self.storage
            .read_part(&self.path, self.size, range)
            .map_err(|error| hoodoo_pages::Error::Read(error.to_string()))
    }
}

impl fmt::Display for StoredFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.storage.uri(&self.path))
    }
}
