//! S3, GCS and Azure, where every call is slow and any may fail after it has taken effect.

mod address;
mod cache;
pub(crate) mod dynamodb;
mod multipart;
mod profile;
mod redact;
mod settings;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{Attribute, Attributes, GetOptions, ObjectStore, PutMode, PutOptions};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

pub(crate) use self::address::{Address, Service};
use self::cache::Cache;
pub(crate) use self::cache::Extent;
pub(super) use self::multipart::{Multipart, PART_BYTES};
pub(crate) use self::redact::Redactor;
pub(crate) use self::settings::{Settings, environment};
use super::found;
use super::runtime::{self, PerProcess};
use crate::error::{Error, Result};
use crate::options::Options;

/// The object metadata that says which call made an object. Azure allows only letters in the name.
const CALL_ID: &str = "hoodoocall";

const CREATE_ATTEMPTS: usize = 3;
const MOST_RESETS: usize = 8;

/// One bucket.
pub(super) struct Cloud {
    pub address: Address,
    settings: Settings,
    /// The memory for fetched bytes, and as much again for parts on their way out.
    buffer_bytes: u64,
    client: PerProcess<Client>,
    /// Whether the server has been seen to honour conditions.
    pub is_probed: AtomicBool,
}

impl std::fmt::Debug for Cloud {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.address.uri)
    }
}

impl Cloud {
    /// Checks the settings, and calls nobody yet.
    pub fn open(address: Address, options: &Options) -> Result<Self> {
        let cloud = Self {
            settings: Settings::for_table(&address, options, &environment())?,
            address,
            buffer_bytes: (options.memory_cap() / 16).clamp(4 << 20, 512 << 20),
            client: PerProcess::new(),
            is_probed: AtomicBool::new(false),
        };
        cloud.client().map_err(Error::usage)?;
        Ok(cloud)
    }

    pub fn client(&self) -> Result<Arc<Client>> {
        self.client.get(|| {
            let (runtime, redactor) = (runtime::handle()?, self.settings.redactor());
            let store = self.settings.connect(&self.address.bucket).map_err(|error| redactor.error(error))?;
            let link = Link { store, runtime, redactor };
            let parts = (self.buffer_bytes as usize / PART_BYTES).clamp(1, 16);
            let cache = Cache::new(link.clone(), self.buffer_bytes);
            Ok(Client { link, cache, parts: Arc::new(Semaphore::new(parts)) })
        })
    }
}

/// What one process keeps of a bucket.
pub(super) struct Client {
    pub link: Link,
    pub cache: Cache,
    /// A permit for each part that all uploads together may have under way.
    parts: Arc<Semaphore>,
}

/// What it takes to make a call.
#[derive(Clone)]
pub(super) struct Link {
    store: Arc<dyn ObjectStore>,
    runtime: Handle,
    redactor: Redactor,
}

impl Link {
    pub fn call<T>(&self, call: impl AsyncFnOnce(&dyn ObjectStore) -> object_store::Result<T>) -> Result<T> {
        runtime::wait(&self.runtime, call(self.store.as_ref())).map_err(|error| self.redactor.error(error))
    }
}

/// Makes a call again if its connection broke, which the client does not do for deletes and conditional puts.
///
/// A server may close a kept connection just as it is used, and MinIO does after refusing a put.
pub(super) async fn despite_resets<T>(
    call: impl AsyncFn() -> object_store::Result<T>,
) -> object_store::Result<T> {
    use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    let is_reset = |error: &(dyn std::error::Error + 'static)| {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        let mut kinds = causes.filter_map(|cause| Some(cause.downcast_ref::<std::io::Error>()?.kind()));
        kinds.any(|kind| matches!(kind, BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof))
    };
    for _ in 0..MOST_RESETS {
        match call().await {
            Err(error) if is_reset(&error) => {}
            outcome => return outcome,
        }
    }
    call().await
}

/// Writes an object unless the name is taken, and says whether this call did.
///
/// The client repeats a put whose answer was lost, and the repeat finds the name taken by the first. So
/// neither "exists" nor an error is believed before the object has been asked who made it.
pub(super) async fn create(
    store: &dyn ObjectStore,
    key: &Path,
    content: Bytes,
) -> object_store::Result<bool> {
    use object_store::Error::{AlreadyExists, Generic, Precondition};
    let (name, id) = (Attribute::Metadata(CALL_ID.into()), uuid::Uuid::new_v4().to_string());
    let attributes = Attributes::from_iter([(name.clone(), id.clone())]);
    let options = PutOptions { mode: PutMode::Create, attributes, ..PutOptions::default() };
    let mut outcome = Ok(false);
    for _ in 0..CREATE_ATTEMPTS {
        match despite_resets(async || store.put_opts(key, content.clone().into(), options.clone()).await)
            .await
        {
            Ok(_) => return Ok(true),
            Err(AlreadyExists { .. } | Precondition { .. }) => {}
            Err(error @ Generic { .. }) => outcome = Err(error),
            Err(error) => return Err(error),
        }
        if let Some(object) =
            found(store.get_opts(key, GetOptions { head: true, ..GetOptions::default() }).await)?
        {
            return Ok(object.attributes.get(&name).is_some_and(|maker| maker.as_ref() == id));
        }
    }
    outcome
}

#[cfg(test)]
mod tests;
