//! Markers, by which Java's rollback finds the files of an instant that died.

use crate::error::Result;
use crate::storage::{Storage, join};

fn folder(time: &str) -> String {
    format!(".hoodie/.temp/{time}")
}

/// Announces the new base file at `path`. Must come before the file's first byte.
pub(super) fn create(storage: &Storage, time: &str, path: &str) -> Result<()> {
    storage.create(&join(&folder(time), &format!("{path}.marker.CREATE")), "").map(drop)
}

pub(super) fn remove(storage: &Storage, time: &str) -> Result<()> {
    storage.delete_dir(&folder(time))
}
