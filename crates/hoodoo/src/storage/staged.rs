//! Files that are written in one place, and moved to their own later.

use std::fs;

use object_store::ObjectStoreExt;

use super::{Storage, join, local};
use crate::error::{Context, Result};

impl Storage {
    /// The same files, except that what is [uploaded](Self::upload) goes below `folder`.
    pub(crate) fn staging_in(&self, folder: String) -> Self {
        Self { staging: folder, ..self.clone() }
    }

    /// Where an upload to `path` goes.
    pub(crate) fn staged(&self, path: &str) -> String {
        join(&self.staging, path)
    }

    /// Makes the staged file `from` show whole at `to`. An object store can only copy, so `from` may remain.
    pub(crate) fn promote(&self, from: &str, to: &str) -> Result<()> {
        let (source, target) = (self.key(from)?, self.key_to_change(to)?);
        let moved = self.fences_of_upload(to).around(|| {
            let Some(root) = &self.folder else {
                return self.call(async |store| store.copy(&source, &target).await);
            };
            let target = root.join(to);
            local::create_parents(&target)?;
            fs::rename(root.join(from), &target)?;
            Ok(local::sync_parent(&target)?)
        });
        moved.context(|| format!("cannot move {} into place", self.uri(from)))
    }
}
