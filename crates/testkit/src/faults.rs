//! A store whose writes fail on cue, and a clock that never waits.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures::stream::{self, BoxStream, StreamExt};
use hoodoo::Table;
use hoodoo::ambient::Clock;
use hoodoo::storage::Storage;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use crate::table::TestTable;

/// What happens to one write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It succeeds.
    None,
    /// It fails and changes nothing.
    Reject,
    /// It takes effect, and is reported as failed.
    LoseReply,
    /// The process dies before it: this and every later call fails and changes nothing.
    Kill,
    /// The process dies right after it.
    KillAfter,
}

type Script = dyn Fn(usize, &str) -> Fault + Send + Sync;

impl TestTable {
    /// Opens the table through a store that asks `script` about each put, upload and delete, giving the
    /// write's number from 0 and its path.
    pub fn open_faulty(&self, script: impl Fn(usize, &str) -> Fault + Send + Sync + 'static) -> Table {
        let store = FaultyStore(Arc::new(Shared {
            disk: LocalFileSystem::new_with_prefix(self.path()).unwrap(),
            script: Box::new(script),
            writes: AtomicUsize::new(0),
            dead: AtomicBool::new(false),
        }));
        Table::over(Storage::over(Arc::new(store), &format!("file:{}", self.location()))).unwrap()
    }
}

struct FaultyStore(Arc<Shared>);

struct Shared {
    disk: LocalFileSystem,
    script: Box<Script>,
    writes: AtomicUsize,
    dead: AtomicBool,
}

impl Shared {
    fn alive(&self) -> Result<&LocalFileSystem> {
        if self.dead.load(Ordering::SeqCst) { Err(injected()) } else { Ok(&self.disk) }
    }

    async fn write<T>(&self, path: &Path, apply: impl Future<Output = Result<T>>) -> Result<T> {
        self.alive()?;
        let fault = (self.script)(self.writes.fetch_add(1, Ordering::SeqCst), path.as_ref());
        self.dead.fetch_or(matches!(fault, Fault::Kill | Fault::KillAfter), Ordering::SeqCst);
        match fault {
            Fault::None => apply.await,
            Fault::Reject | Fault::Kill => Err(injected()),
            Fault::LoseReply | Fault::KillAfter => apply.await.and(Err(injected())),
        }
    }
}

fn injected() -> Error {
    Error::Generic { store: "faulty", source: "injected fault".into() }
}

impl fmt::Display for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "faulty {}", self.0.disk)
    }
}

impl fmt::Debug for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.0.write(path, self.0.disk.put_opts(path, payload, options)).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.0.write(path, self.0.disk.put_multipart_opts(path, options)).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.0.write(to, self.0.disk.copy_opts(from, to, options)).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let shared = Arc::clone(&self.0);
        let delete = move |path: Result<Path>| {
            let shared = Arc::clone(&shared);
            async move {
                let path = path?;
                shared.write(&path, shared.disk.delete(&path)).await.map(|()| path.clone())
            }
        };
        paths.then(delete).boxed()
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.0.alive()?.get_opts(path, options).await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.alive().map_or_else(|error| stream::iter([Err(error)]).boxed(), |disk| disk.list(prefix))
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.0.alive()?.list_with_delimiter(prefix).await
    }
}

/// The machine's clock plus all the time that was slept, so that sleeping takes none.
#[derive(Debug, Default)]
pub struct SkippingClock(Mutex<Duration>);

impl SkippingClock {
    /// The total of all sleeps.
    pub fn slept(&self) -> Duration {
        *self.0.lock().unwrap()
    }
}

impl Clock for SkippingClock {
    fn now(&self) -> DateTime<Utc> {
        Utc::now() + self.slept()
    }

    fn sleep(&self, duration: Duration) {
        *self.0.lock().unwrap() += duration;
    }
}
