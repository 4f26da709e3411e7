//! Uploads that someone else sees to.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::{Storage, Upload};
use crate::error::Result;

/// Takes a small file whole, and opens a larger one once it shows to be so.
pub(crate) trait Courier: Debug + Send + Sync {
    /// The size of the largest file that counts as small.
    fn most_bytes(&self) -> usize;

    fn open(&self, path: &str) -> Result<Upload>;

    /// It may return before the file is stored.
    fn deliver(self: Arc<Self>, path: String, content: Vec<u8>) -> Result<()>;
}

/// The couriers of files that are about to be uploaded, by URI.
pub(super) type Entrusted = Arc<Mutex<HashMap<String, Weak<dyn Courier>>>>;

impl Storage {
    /// False for a store that the caller has passed in, which gets its calls in a fixed order.
    pub(crate) fn takes_calls_at_once(&self) -> bool {
        self.is_cloud() || self.folder.is_some()
    }

    /// Leaves the next upload to `path`, by any clone of this storage, to `courier`.
    pub(crate) fn entrust_upload(&self, path: &str, courier: Weak<dyn Courier>) {
        self.entrusted.lock().unwrap_or_else(PoisonError::into_inner).insert(self.uri(path), courier);
    }

    pub(super) fn courier_of_upload(&self, path: &str) -> Option<Arc<dyn Courier>> {
        self.entrusted.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.uri(path))?.upgrade()
    }
}
