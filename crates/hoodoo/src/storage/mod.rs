//! A table's files, behind blocking calls.
//!
//! Paths are relative to the table's root, joined by `/`, and spelled as on disk. Everything written is
//! durable when the call returns.

mod ahead;
pub(crate) mod cloud;
mod conditional;
mod courier;
mod fence;
mod local;
pub(crate) mod region;
pub(crate) mod runtime;
mod staged;
mod upload;

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path as FsPath, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use chrono::{DateTime, SubsecRound, Utc};
use futures::TryStreamExt;
use futures::executor::block_on;
use hoodoo_format::names::{BaseFileName, LogFileName, split};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{GetResult, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};

use self::cloud::{Address, Cloud};
pub(crate) use self::cloud::{Extent, Service};
pub(crate) use self::conditional::Version;
pub(crate) use self::courier::Courier;
use self::courier::Entrusted;
pub(crate) use self::fence::Fence;
use self::fence::{Awaited, Fences};
pub(crate) use self::local::{create_folder, local_path};
pub(crate) use self::upload::{Upload, in_blocks};
use crate::error::{Context, Error, Result};
use crate::options::Options;

/// The largest file that is read whole: a commit, a plan, properties.
const MOST_WHOLE_BYTES: u64 = 1 << 30;

/// A file as a listing shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileInfo {
    /// The last part of its path.
    pub name: String,
    /// Its length in bytes.
    pub size: u64,
    /// When it was last written, by the store's clock.
    pub modified: DateTime<Utc>,
}

impl FileInfo {
    /// Stands in for a file that has been deleted.
    pub(crate) fn absent(name: &str) -> Self {
        Self { name: name.to_owned(), size: 0, modified: DateTime::UNIX_EPOCH }
    }
}

/// What one folder holds, sorted by name.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// The files directly inside it.
    pub files: Vec<FileInfo>,
    /// The names of the folders directly inside it.
    pub folders: Vec<String>,
}

/// The files under one root. Clones share the store.
#[derive(Clone, Debug)]
pub struct Storage {
    backend: Backend,
    prefix: String,
    uri: String,
    /// The root on local disk, for the few things that object_store cannot do there.
    folder: Option<PathBuf>,
    fences: Fences,
    awaited: Awaited,
    entrusted: Entrusted,
    /// The folder that uploads go below. It is empty but in an executor.
    staging: String,
}

#[derive(Clone, Debug)]
enum Backend {
    /// Called on the caller's thread, one call after another.
    Direct(Arc<dyn ObjectStore>),
    Cloud(Arc<Cloud>),
}

impl Storage {
    /// Like [`open_with`](Self::open_with), with credentials and endpoints from the environment alone.
    pub fn open(location: &str) -> Result<Self> {
        Self::open_with(location, &Options::default())
    }

    /// Opens an existing folder on disk, given as a path or a `file:` URL, or any folder of an object store.
    pub fn open_with(location: &str, options: &Options) -> Result<Self> {
        if let Some(address) = Address::parse(location)? {
            let (prefix, uri) = (address.prefix.clone(), address.uri.clone());
            let cloud = Cloud::open(address, options).context(|| format!("cannot open {uri}"))?;
            return Ok(Self::new(Backend::Cloud(Arc::new(cloud)), prefix, uri, None));
        }
        let folder = local::resolve(location)?;
        let backend = Backend::Direct(Arc::new(LocalFileSystem::new_with_prefix(&folder)?.with_fsync(true)));
        let uri = format!("file:{}", folder.display());
        Ok(Self::new(backend, String::new(), uri, Some(folder)))
    }

    /// Uses the root of any store. `uri` is how other engines would name that root.
    pub fn over(store: Arc<dyn ObjectStore>, uri: &str) -> Self {
        let uri = uri.trim_end_matches('/').to_owned();
        Self::new(Backend::Direct(store), String::new(), uri, None)
    }

    fn new(backend: Backend, prefix: String, uri: String, folder: Option<PathBuf>) -> Self {
        Self {
            backend,
            prefix,
            uri,
            folder,
            fences: Fences::default(),
            awaited: Awaited::default(),
            entrusted: Entrusted::default(),
            staging: String::new(),
        }
    }

    /// The same store, rooted at one of its folders.
    pub fn child(&self, folder: &str) -> Self {
        Self {
            backend: self.backend.clone(),
            prefix: join(&self.prefix, folder),
            uri: self.uri(folder),
            folder: self.folder.as_ref().map(|root| root.join(folder)),
            fences: self.fences.clone(),
            awaited: Arc::clone(&self.awaited),
            entrusted: Arc::clone(&self.entrusted),
            staging: String::new(),
        }
    }

    /// Whether this is S3, GCS or Azure, where each call takes tens of milliseconds and is charged for.
    pub(crate) fn is_cloud(&self) -> bool {
        self.cloud().is_some()
    }

    pub(crate) fn service(&self) -> Option<Service> {
        self.cloud().map(|cloud| cloud.address.service)
    }

    /// The absolute name of `path` in Hadoop's spelling, which escapes nothing: `file:/data/t/a b/x`.
    pub fn uri(&self, path: &str) -> String {
        join(&self.uri, path)
    }

    /// The root folder, if this is local disk.
    pub fn local_folder(&self) -> Option<&FsPath> {
        self.folder.as_deref()
    }

    /// Reads a whole file.
    pub fn get(&self, path: &str) -> Result<Bytes> {
        self.get_opt(path)?.ok_or_else(|| Error::failed(format!("{} is missing", self.uri(path))))
    }

    /// Reads a whole file, if there is one.
    pub(crate) fn get_opt(&self, path: &str) -> Result<Option<Bytes>> {
        let key = self.key(path)?;
        self.call(async |store| found(async { whole(store.get(&key).await?).await }.await))
            .context(|| self.doing("read", path))
    }

    /// Reads exactly `range`. A file that ends earlier is an error.
    pub(crate) fn get_range(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let key = self.key(path)?;
        let read = match &self.folder {
            // object_store's way to a local file, through a URL, costs more than reading a small one.
            Some(root) => local::read_range(&root.join(path), range.clone()).map_err(Error::from),
            None => self.call(async |store| store.get_range(&key, range.clone()).await),
        };
        let bytes = read.context(|| self.doing("read", path))?;
        if bytes.len() as u64 != range.end - range.start {
            return Err(Error::failed(format!("{} ends before byte {}", self.uri(path), range.end)));
        }
        Ok(bytes)
    }

    /// Describes a file, if there is one.
    pub(crate) fn head(&self, path: &str) -> Result<Option<FileInfo>> {
        let key = self.key(path)?;
        let meta = self.call(async |store| found(store.head(&key).await));
        Ok(meta.context(|| self.doing("look at", path))?.map(|meta| self.describe(meta)))
    }

    /// Lists one folder. A missing folder is empty.
    pub fn list(&self, folder: &str) -> Result<Listing> {
        let key = self.key(folder)?;
        let listed = self.call(async |store| store.list_with_delimiter(Some(&key)).await);
        let mut listed = listed.context(|| self.doing("list", folder))?;
        // Hadoop stands for a folder by an empty object of that name.
        listed.objects.retain(|object| object.location != key);
        if let Some(cloud) = self.cloud() {
            cloud.client()?.cache.listed(&key, &listed.objects);
        }
        let mut files: Vec<_> = listed.objects.into_iter().map(|meta| self.describe(meta)).collect();
        let mut folders: Vec<_> =
            listed.common_prefixes.iter().filter_map(Path::filename).map(str::to_owned).collect();
        files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        folders.sort_unstable();
        Ok(Listing { files, folders })
    }

    /// The sorted paths of all files below `folder`, relative to it.
    pub fn list_deep(&self, folder: &str) -> Result<Vec<String>> {
        let key = self.key(folder)?;
        let listed = self.call(async |store| store.list(Some(&key)).try_collect().await);
        let listed: Vec<_> = listed.context(|| self.doing("list", folder))?;
        let relative = |meta: &ObjectMeta| {
            Some(meta.location.as_ref().strip_prefix(key.as_ref())?.trim_start_matches('/').to_owned())
        };
        let mut paths: Vec<_> = listed.iter().filter_map(relative).collect();
        // Hadoop's stand-ins for folders again.
        let above = paths.iter().flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]));
        let folders: HashSet<_> = above.map(str::to_owned).collect();
        paths.retain(|path| !path.is_empty() && !folders.contains(path));
        paths.sort_unstable();
        Ok(paths)
    }

    /// Writes a file atomically, replacing any that is there.
    pub fn put(&self, path: &str, content: impl Into<Bytes>) -> Result<()> {
        let key = self.key_to_change(path)?;
        self.remove_checksum_sidecar(path)?;
        self.change(async |store| store.put(&key, content.into().into()).await)
            .context(|| self.doing("write", path))?;
        Ok(())
    }

    /// Writes a file atomically unless the name is taken, and says whether it did.
    ///
    /// After an error the file may or may not exist.
    pub fn create(&self, path: &str, content: impl Into<Bytes>) -> Result<bool> {
        let (key, content) = (self.key_to_change(path)?, content.into());
        // A plan or commit that cannot be read back would leave the table unreadable.
        if content.len() as u64 > MOST_WHOLE_BYTES {
            let doing = self.doing("create", path);
            return Err(Error::failed(format!(
                "{doing}: it would pass 1 GiB, so take fewer files at a time"
            )));
        }
        if let Some(root) = self.folder.as_ref().filter(|_| content.is_empty()) {
            return self
                .fences
                .around(|| Ok(local::create_empty(&root.join(path))?))
                .context(|| self.doing("create", path));
        }
        let created = self.change(async |store| match self.is_cloud() {
            true => cloud::create(store, &key, content).await,
            false => match store.put_opts(&key, content.into(), PutMode::Create.into()).await {
                Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                result => result.map(|_| true),
            },
        });
        created.context(|| self.doing("create", path))
    }

    /// Starts a data or log file. It may show, incomplete, under its name before it is finished.
    pub(crate) fn upload(&self, path: &str) -> Result<Upload> {
        if let Some(courier) = self.courier_of_upload(path) {
            return Ok(Upload::by_courier(courier, path, self.uri(path)));
        }
        let path = &self.staged(path);
        let key = self.key_to_change(path)?;
        self.remove_checksum_sidecar(path)?;
        let fences = self.fences_of_upload(path);
        let upload = fences.around(|| match (&self.folder, &self.backend) {
            (Some(root), _) => Upload::to_disk(root.join(path), self.uri(path)),
            (None, Backend::Direct(store)) => Upload::to_store(store.as_ref(), &key, self.uri(path)),
            (None, Backend::Cloud(cloud)) => Ok(Upload::to_cloud(cloud.client()?, key, self.uri(path))),
        })?;
        Ok(upload.behind(fences))
    }

    /// Deletes a file, and says whether there was one. S3 always says that there was.
    pub fn delete(&self, path: &str) -> Result<bool> {
        let deleted = self.unlink(path)?;
        if deleted {
            self.sync_removal(path)?;
        }
        Ok(deleted)
    }

    /// Deletes files in order, waiting for the disk only once for each run of them in one folder.
    ///
    /// On an object store, each run of base files and logs goes at once.
    pub(crate) fn delete_all(&self, paths: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        if self.is_cloud() {
            let paths: Vec<_> = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
            let mut runs = paths.chunk_by(|a, b| holds_rows(a) && holds_rows(b));
            return runs.try_for_each(|run| self.each(run, |path| self.unlink(path)).map(drop));
        }
        let mut unsynced: Option<String> = None;
        for path in paths {
            let path = path.as_ref();
            if let Some(earlier) = unsynced.take_if(|earlier| split(earlier).0 != split(path).0) {
                self.sync_removal(&earlier)?;
            }
            if self.unlink(path)? {
                unsynced = Some(path.to_owned());
            }
        }
        unsynced.map_or(Ok(()), |path| self.sync_removal(&path))
    }

    /// Removes a folder, and then those above it, for as long as they are empty.
    pub(crate) fn prune_folder(&self, folder: &str) {
        let Some(root) = self.folder.as_ref().filter(|_| self.key(folder).is_ok()) else { return };
        let mut folders = FsPath::new(folder).ancestors().filter(|folder| !folder.as_os_str().is_empty());
        // The first that is not empty ends it, and an empty one that stays does no harm.
        let _ = folders.try_for_each(|folder| std::fs::remove_dir(root.join(folder)));
    }

    fn unlink(&self, path: &str) -> Result<bool> {
        let key = self.key_to_change(path)?;
        let deleted =
            self.change(async |store| found(cloud::despite_resets(async || store.delete(&key).await).await));
        let deleted = deleted.context(|| self.doing("delete", path))?.is_some();
        self.remove_checksum_sidecar(path).map(|()| deleted)
    }

    /// Unsynced, a rolled-back file could return after a power cut and become live.
    fn sync_removal(&self, path: &str) -> Result<()> {
        let Some(root) = &self.folder else { return Ok(()) };
        local::sync_parent(&root.join(path)).context(|| self.doing("delete", path))
    }

    /// Deletes a folder and all in it. A power cut may undo this, so it suits scratch folders only.
    pub(crate) fn delete_dir(&self, folder: &str) -> Result<()> {
        self.key_to_change(folder)?;
        match &self.folder {
            Some(root) => local::absent_is_fine(std::fs::remove_dir_all(root.join(folder)))
                .context(|| self.doing("delete", folder)),
            None => self.each(&self.list_deep(folder)?, |path| self.delete(&join(folder, path))).map(drop),
        }
    }

    /// `Path::parse` keeps `%` and `#` as they are, and rejects `..`, so no name leads out of the table.
    fn key(&self, path: &str) -> Result<Path> {
        if path.starts_with('/') || self.prefix.starts_with('/') {
            return Err(Error::failed(format!("{path} is not a path inside {}", self.uri)));
        }
        Path::parse(join(&self.prefix, path))
            .map_err(|cause| Error::failed(format!("{path} is not a path inside {}: {cause}", self.uri)))
    }

    /// The root itself is never written or deleted: in a bucket, that name lies beside the table.
    fn key_to_change(&self, path: &str) -> Result<Path> {
        if path.is_empty() {
            return Err(Error::failed(format!("an empty name is not a path inside {}", self.uri)));
        }
        let key = self.key(path)?;
        if let Some(cloud) = self.cloud() {
            cloud.client()?.cache.forget(&key);
        }
        Ok(key)
    }

    fn cloud(&self) -> Option<&Cloud> {
        match &self.backend {
            Backend::Direct(_) => None,
            Backend::Cloud(cloud) => Some(cloud),
        }
    }

    fn change<T>(&self, call: impl AsyncFnOnce(&dyn ObjectStore) -> object_store::Result<T>) -> Result<T> {
        self.fences.around(|| self.call(call))
    }

    fn call<T>(&self, call: impl AsyncFnOnce(&dyn ObjectStore) -> object_store::Result<T>) -> Result<T> {
        match &self.backend {
            Backend::Direct(store) => Ok(block_on(call(store.as_ref()))?),
            Backend::Cloud(cloud) => cloud.client()?.link.call(call),
        }
    }

    fn describe(&self, meta: ObjectMeta) -> FileInfo {
        // HTTP headers give whole seconds, and a listing must give a file the same time.
        let modified = if self.is_cloud() { meta.last_modified.trunc_subsecs(0) } else { meta.last_modified };
        FileInfo { name: meta.location.filename().unwrap_or_default().to_owned(), size: meta.size, modified }
    }

    /// Hadoop checks a local file against `.NAME.crc`, and fails on one left by an earlier file of that name.
    fn remove_checksum_sidecar(&self, path: &str) -> Result<()> {
        let Some(root) = &self.folder else { return Ok(()) };
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        local::absent_is_fine(std::fs::remove_file(root.join(folder).join(format!(".{name}.crc"))))
            .context(|| self.doing("delete Hadoop's checksum of", path))
    }

    fn doing(&self, verb: &str, path: &str) -> String {
        format!("cannot {verb} {}", self.uri(path))
    }
}

/// Joins two paths, either of which may be empty, as the root's and an unpartitioned table's are.
pub(crate) fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() || name.is_empty() { format!("{folder}{name}") } else { format!("{folder}/{name}") }
}

fn holds_rows(path: &str) -> bool {
    BaseFileName::parse(split(path).1).is_some() || LogFileName::parse(split(path).1).is_some()
}

async fn whole(object: GetResult) -> object_store::Result<Bytes> {
    if object.meta.size > MOST_WHOLE_BYTES {
        let source = format!("it has {} bytes, and a metadata file may have at most 1 GiB", object.meta.size);
        return Err(object_store::Error::NotSupported { source: source.into() });
    }
    object.bytes().await
}

fn found<T>(result: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        result => result.map(Some),
    }
}

#[cfg(test)]
mod tests;
