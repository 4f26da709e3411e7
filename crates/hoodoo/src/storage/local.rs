//! What local disk needs beyond object_store.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::error::{Error, Result};

/// The path in `location`, which need not exist.
pub(crate) fn local_path(location: &str) -> Result<&Path> {
    // Hadoop's `file:` URLs, which users copy from their jobs, are not percent-encoded.
    let path = match (location.strip_prefix("file:"), location.split_once("://")) {
        (Some(rest), _) => rest.strip_prefix("//").unwrap_or(rest),
        (None, Some((scheme, _))) => {
            return Err(Error::unsupported(format!(
                "{scheme}:// locations are not supported: this must be on a local or mounted disk"
            )));
        }
        (None, None) => location,
    };
    Ok(Path::new(path))
}

/// The absolute folder that `location` names.
pub(super) fn resolve(location: &str) -> Result<PathBuf> {
    match fs::canonicalize(local_path(location)?) {
        Ok(file) if file.is_file() => {
            Err(Error::usage(format!("{location} is a file, not a table's folder")))
        }
        found => found.map_err(|cause| Error::failed(format!("cannot open {location}: {cause}"))),
    }
}

/// Reads `range`, or nothing if the file ends earlier.
pub(super) fn read_range(path: &Path, range: Range<u64>) -> io::Result<Bytes> {
    let file = File::open(path)?;
    // A damaged file can name any length, so a large one is checked before it is allocated.
    if range.end - range.start > 1 << 20 && file.metadata()?.len() < range.end {
        return Ok(Bytes::new());
    }
    let mut bytes = vec![0; (range.end - range.start) as usize];
    match file.read_exact_at(&mut bytes, range.start) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(Bytes::new()),
        read => read.map(|()| bytes.into()),
    }
}

/// Creates an empty file in place.
///
/// object_store would stage it as `NAME#1`, and such a leftover among markers stops Java's rollback.
pub(super) fn create_empty(path: &Path) -> io::Result<bool> {
    create_parents(path)?;
    match File::create_new(path) {
        Ok(_) => sync_parent(path).map(|()| true),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(error),
    }
}

/// Creates the missing folders above `path`, durably.
pub(super) fn create_parents(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), create_folder)
}

/// Creates `folder` and what is missing above it, durably.
pub(crate) fn create_folder(folder: &Path) -> io::Result<()> {
    let missing: Vec<_> = folder.ancestors().take_while(|folder| !folder.exists()).collect();
    if !missing.is_empty() {
        fs::create_dir_all(folder)?;
    }
    missing.into_iter().try_for_each(sync_parent)
}

/// Makes the creation or removal of `path` survive a power cut.
pub(super) fn sync_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}

pub(super) fn absent_is_fine(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
