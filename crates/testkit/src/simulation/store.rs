//! The world's files, as an object store with conditional puts.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};

use super::world::{Change, Object, Process, State, not_found};

#[derive(Debug)]
pub struct Store(pub Arc<Process>);

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the store of {:?}", self.0)
    }
}

fn put(process: &Process, path: &Path, bytes: Bytes, mode: PutMode) -> Result<PutResult> {
    let version = process.write(path.as_ref(), Change::Put(bytes, mode))?;
    Ok(PutResult { e_tag: Some(version.to_string()), version: None, extensions: Default::default() })
}

fn describe(path: &str, object: &Object) -> ObjectMeta {
    ObjectMeta {
        location: Path::parse(path).unwrap(),
        last_modified: object.modified,
        size: object.bytes.len() as u64,
        e_tag: Some(object.version.to_string()),
        version: None,
    }
}

/// The files below `folder`, each with its path from there.
fn below<'a>(
    state: &'a State,
    folder: &str,
) -> impl Iterator<Item = (&'a str, &'a str, &'a Object)> + use<'a> {
    let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
    let files = state.files.range(prefix.clone()..);
    files.map_while(move |(path, object)| Some((path.as_str(), path.strip_prefix(&prefix)?, object)))
}

#[async_trait]
impl ObjectStore for Store {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        put(&self.0, path, payload.into(), options.mode)
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        // A call of its own, so that a process can pause or die with an upload open.
        self.0.read("start", path.as_ref(), |_| Ok(()))?;
        Ok(Box::new(Upload { process: Arc::clone(&self.0), path: path.clone(), bytes: Vec::new() }))
    }

    async fn copy_opts(&self, from: &Path, to: &Path, _: CopyOptions) -> Result<()> {
        let find =
            |state: &State| state.files.get(from.as_ref()).cloned().ok_or_else(|| not_found(from.as_ref()));
        put(&self.0, to, self.0.read_data(find)?.bytes, PutMode::Overwrite).map(drop)
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let process = Arc::clone(&self.0);
        let delete = move |path: Path| process.write(path.as_ref(), Change::Delete).map(|_| path);
        paths.map(move |path| path.and_then(&delete)).boxed()
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let path = path.as_ref();
        let find = |state: &State| state.files.get(path).cloned().ok_or_else(|| not_found(path));
        let object =
            if options.range.is_some() { self.0.read_data(find) } else { self.0.read("get", path, find) }?;
        let meta = describe(path, &object);
        let range = options.range.map_or(Ok(0..meta.size), |range| range.as_range(meta.size));
        let range = range.map_err(|error| Error::Generic { store: "simulated", source: error.into() })?;
        let bytes = object.bytes.slice(range.start as usize..range.end as usize);
        let payload = GetResultPayload::Stream(stream::iter([Ok(bytes)]).boxed());
        Ok(GetResult { payload, meta, range, attributes: Default::default(), extensions: Default::default() })
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let folder = prefix.map_or("", |prefix| prefix.as_ref());
        let listed = self.0.read("list", folder, |state| {
            Ok(Vec::from_iter(below(state, folder).map(|(path, _, object)| Ok(describe(path, object)))))
        });
        stream::iter(listed.unwrap_or_else(|error| vec![Err(error)])).boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let folder = prefix.map_or("", |prefix| prefix.as_ref());
        self.0.read("list", folder, |state| {
            let (mut objects, mut folders) = (Vec::new(), BTreeSet::new());
            for (path, rest, object) in below(state, folder) {
                match rest.find('/') {
                    Some(end) => _ = folders.insert(&path[..path.len() - rest.len() + end]),
                    None => objects.push(describe(path, object)),
                }
            }
            let common_prefixes = folders.into_iter().map(|folder| Path::parse(folder).unwrap()).collect();
            Ok(ListResult { common_prefixes, objects, extensions: Default::default() })
        })
    }
}

/// Shows nothing until it is complete.
#[derive(Debug)]
struct Upload {
    process: Arc<Process>,
    path: Path,
    bytes: Vec<u8>,
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        part.iter().for_each(|bytes| self.bytes.extend_from_slice(bytes));
        Box::pin(std::future::ready(Ok(())))
    }

    async fn complete(&mut self) -> Result<PutResult> {
        put(&self.process, &self.path, std::mem::take(&mut self.bytes).into(), PutMode::Overwrite)
    }

    async fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}
