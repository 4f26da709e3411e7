//! Stopping the writes of a process that has stood still for longer than its right to make them.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::Storage;
use crate::error::Result;

/// A right to write that can run out.
pub(crate) trait Fence: Debug + Send + Sync {
    /// Asked just before a write is sent.
    fn admit(&self) -> Result<()>;

    /// Hears that a write has failed, and so may still take effect.
    fn failed(&self) {}
}

/// A fence counts for as long as someone else holds it.
#[derive(Clone, Debug, Default)]
pub(super) struct Fences(Vec<Weak<dyn Fence>>);

/// The fences of files that are about to be uploaded, by URI.
pub(super) type Awaited = Arc<Mutex<HashMap<String, Weak<dyn Fence>>>>;

impl Fences {
    pub(super) fn around<T>(&self, write: impl FnOnce() -> Result<T>) -> Result<T> {
        let standing = || self.0.iter().filter_map(Weak::upgrade);
        standing().try_for_each(|fence| fence.admit())?;
        write().inspect_err(|_| standing().for_each(|fence| fence.failed()))
    }
}

impl Storage {
    /// The same files, with `fence` before every write.
    pub(crate) fn fenced(&self, fence: Weak<dyn Fence>) -> Self {
        Self { fences: Fences(vec![fence]), ..self.clone() }
    }

    /// Puts `fence` before the start and the end of the next upload to `path`, by any clone of this storage.
    pub(crate) fn fence_upload(&self, path: &str, fence: Weak<dyn Fence>) {
        self.awaited.lock().unwrap_or_else(PoisonError::into_inner).insert(self.uri(path), fence);
    }

    pub(super) fn fences_of_upload(&self, path: &str) -> Fences {
        let own = self.awaited.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.uri(path));
        Fences(self.fences.0.iter().cloned().chain(own).collect())
    }
}
