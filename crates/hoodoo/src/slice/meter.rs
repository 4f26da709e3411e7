//! Counting what slice readers fetch.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Shared by the threads of a read.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    pub(super) bytes: Arc<AtomicU64>,
    skipped_slices: AtomicU64,
}

impl Meter {
    /// The bytes of Parquet pages and log blocks.
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    /// The slices that a filter ruled out whole.
    pub(crate) fn skipped_slices(&self) -> u64 {
        self.skipped_slices.load(Relaxed)
    }

    pub(super) fn add(&self, bytes: u64) {
        self.bytes.fetch_add(bytes, Relaxed);
    }

    pub(super) fn skip_slice(&self) {
        self.skipped_slices.fetch_add(1, Relaxed);
    }
}
