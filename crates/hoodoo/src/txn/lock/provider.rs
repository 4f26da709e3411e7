//! Which lock the options name.

use std::time::Duration;

use hoodoo_format::config::META_DIR;

use super::{dynamodb, zookeeper};
use crate::error::{Context, Error, Result};
use crate::options::Options;
use crate::options::keys::{self, Key};
use crate::storage::{Service, Storage};
use crate::table::Table;

const PACKAGE: &str = "org.apache.hudi.client.transaction.lock";
const FILE: &str = "FileSystemBasedLockProvider";
const STORED: &str = "StorageBasedLockProvider";
const ZOOKEEPER: &str = "ZookeeperBasedLockProvider";
const DYNAMODB: &str = "DynamoDBBasedLockProvider";

/// Java demands as much.
const SHORTEST_LEASE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(crate) enum Provider {
    Files(Files),
    Stored { validity: Duration },
    ZooKeeper(zookeeper::Node),
    DynamoDb(dynamodb::Item),
}

#[derive(Clone, Debug)]
pub(crate) struct Files {
    /// Each gets a lock file, in this order.
    pub(super) folders: Vec<Storage>,
    pub(super) expiry: Option<Duration>,
}

impl Provider {
    /// Whether the user says that every other writer takes the same lock.
    pub(crate) fn is_shared(options: &Options) -> bool {
        !matches!(class(options).as_str(), "" | "InProcessLockProvider" | "NoopLockProvider")
    }

    /// Without a shared provider, runs of Hoodoo still lock each other out, by what suits the store.
    pub(crate) fn resolve(table: &Table, options: &Options) -> Result<Self> {
        let storage = table.storage();
        let name = |key: &Key<String>| options.given(key).unwrap_or_else(|| table.config().name.clone());
        match class(options).as_str() {
            FILE => Self::files(storage, options),
            STORED => Self::stored(storage, options),
            ZOOKEEPER => zookeeper::Node::new(options, &name(&keys::ZOOKEEPER_LOCK_KEY)).map(Self::ZooKeeper),
            DYNAMODB => dynamodb::Item::new(options, name(&keys::DYNAMODB_KEY)).map(Self::DynamoDb),
            implicit @ ("ZookeeperBasedImplicitBasePathLockProvider"
            | "DynamoDBBasedImplicitPartitionKeyLockProvider") => Err(Error::unsupported(format!(
                "Hoodoo cannot take the lock of {implicit}, whose name depends on how each job spells the \
                     table's path; give Hoodoo {ZOOKEEPER} or {DYNAMODB}, with the lock's name from Java's log"
            ))),
            other if Self::is_shared(options) => Err(Error::unsupported(format!(
                "Hoodoo cannot take the lock of {other}; it shares {FILE}, {STORED}, {ZOOKEEPER} and {DYNAMODB}"
            ))),
            _ if storage.is_cloud() => Self::stored(storage, options),
            _ => Self::files(storage, options),
        }
    }

    /// The settings, one a line, with which Java takes this lock if it is the one that the store suggests.
    pub(crate) fn javas_settings(&self) -> Vec<String> {
        let provider = |class| format!("{}={PACKAGE}.{class}", keys::LOCK_PROVIDER.name());
        match self {
            Self::Files(Files { folders, .. }) => {
                let path =
                    folders.first().map(|folder| format!("{}={}", keys::LOCK_DIR.name(), folder.uri("")));
                [provider(FILE)].into_iter().chain(path).collect()
            }
            _ => vec![provider(STORED)],
        }
    }

    fn files(storage: &Storage, options: &Options) -> Result<Self> {
        // Java's default is the first, and its preset for several writers the second.
        let usual = [storage.child(META_DIR), storage.child(META_DIR).child(".aux")];
        let given = options.given(&keys::LOCK_DIR).map(|folder| Storage::open_with(&folder, options));
        let folders = match given.transpose().context(|| keys::LOCK_DIR.name())? {
            Some(folder) if usual.iter().all(|usual| usual.uri("") != folder.uri("")) => vec![folder],
            None if !Self::is_shared(options) => usual[..1].to_vec(),
            _ => usual.to_vec(),
        };
        if folders.iter().any(|folder| matches!(folder.service(), Some(Service::S3 | Service::Gcs))) {
            return Err(Error::unsupported(format!(
                "{FILE} is no lock on S3 or GCS, where Java cannot create a file exclusively; use {STORED}, \
                 {ZOOKEEPER} or {DYNAMODB}"
            )));
        }
        Ok(Self::Files(Files {
            folders,
            expiry: Some(options.get(&keys::LOCK_EXPIRY)).filter(|age| !age.is_zero()),
        }))
    }

    fn stored(storage: &Storage, options: &Options) -> Result<Self> {
        if storage.local_folder().is_some() {
            return Err(Error::unsupported(format!("{STORED} needs an object store; on a disk, use {FILE}")));
        }
        let validity = options.get(&keys::LEASE_VALIDITY);
        if validity < SHORTEST_LEASE {
            return Err(Error::usage(format!("{} must be at least 10", keys::LEASE_VALIDITY.name())));
        }
        Ok(Self::Stored { validity })
    }
}

/// The provider's class, without its package if that is Hudi's.
fn class(options: &Options) -> String {
    let provider = options.get(&keys::LOCK_PROVIDER);
    let short = provider.rsplit('.').next().filter(|_| provider.starts_with("org.apache.hudi."));
    short.unwrap_or(&provider).to_owned()
}

/// The value of an option that a provider cannot do without.
pub(super) fn required(options: &Options, key: &Key<String>) -> Result<String> {
    options.given(key).ok_or_else(|| Error::usage(format!("{} needs {}", class(options), key.name())))
}
