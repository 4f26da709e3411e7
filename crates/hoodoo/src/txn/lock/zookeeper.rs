//! Curator's `InterProcessMutex`, which Java's `ZookeeperBasedLockProvider` takes: the writer whose ephemeral
//! node has the lowest number holds the lock.

use std::pin::pin;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::time::timeout;
use zookeeper_client::{
    Acls, Client, CreateMode, Error as ZkError, LockOptions, LockPrefix, OwnedLockClient,
};

use super::provider::required;
use super::{Held, Interrupt};
use crate::error::{Error, Result};
use crate::options::{Options, keys};
use crate::storage::runtime;
use crate::txn::Session;

/// Curator finds a node's number after this.
const NODE_NAME: &str = "lock-";

const INTERRUPT_CHECK: Duration = Duration::from_millis(100);

/// The node below which a table's writers queue.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    servers: String,
    path: String,
    session_timeout: Duration,
    answer_timeout: Duration,
}

impl Node {
    pub(super) fn new(options: &Options, lock_key: &str) -> Result<Self> {
        let (servers, base) =
            (required(options, &keys::ZOOKEEPER_URL)?, required(options, &keys::ZOOKEEPER_BASE_PATH)?);
        let parts = base.split('/').chain(lock_key.split('/')).filter(|part| !part.is_empty());
        Ok(Self {
            servers,
            path: parts.flat_map(|part| ["/", part]).collect(),
            session_timeout: options.get(&keys::ZOOKEEPER_SESSION),
            answer_timeout: options.get(&keys::ZOOKEEPER_TIMEOUT),
        })
    }

    pub(super) fn acquire(&self, session: &Session, interrupt: Interrupt) -> Result<Turn> {
        let (runtime, token) = (runtime::handle()?, session.owner()?.token());
        let lock = runtime::wait(&runtime, async {
            let connecting =
                Client::connector().with_session_timeout(self.session_timeout).connect(&self.servers);
            let client = self.answer(connecting).await?.map_err(|cause| self.failure(cause))?;
            let open = Acls::anyone_all();
            let options =
                LockOptions::new(open).with_ancestor_options(CreateMode::Persistent.with_acls(open));
            let queued =
                async { client.lock(LockPrefix::new_curator(&self.path, NODE_NAME)?, token, options?).await };
            let (mut queued, started) = (pin!(queued), Instant::now());
            // Even a free lock takes some requests.
            let limit = session.settings.lock_wait.max(Duration::from_secs(1));
            loop {
                if let Ok(lock) = timeout(INTERRUPT_CHECK, &mut queued).await {
                    return lock.map(|lock| lock.into_owned()).map_err(|cause| self.failure(cause));
                }
                interrupt()?;
                if started.elapsed() > limit {
                    return Err(Error::conflict(format!("{self} is held by another writer; try again")));
                }
            }
        })?;
        Ok(Turn { node: self.clone(), runtime, token: token.to_vec(), lock: Some(lock) })
    }

    async fn answer<T>(&self, request: impl Future<Output = T>) -> Result<T> {
        timeout(self.answer_timeout, request).await.map_err(|_| self.failure("no server answers"))
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Error {
        Error::failed(format!("cannot use {self}: {cause}"))
    }
}

impl std::fmt::Display for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the lock {} in ZooKeeper at {}", self.path, self.servers)
    }
}

/// Our node, at the head of the queue.
#[derive(Debug)]
pub(super) struct Turn {
    node: Node,
    runtime: Handle,
    token: Vec<u8>,
    lock: Option<OwnedLockClient>,
}

impl Turn {
    /// Makes a request about our node, and says whether the node was there. The client reconnects by itself.
    fn ask(&self, request: impl AsyncFn(&Client, &str) -> Result<(), ZkError>) -> Result<bool> {
        let Some(lock) = &self.lock else { return Ok(false) };
        let answered = self.node.answer(async {
            loop {
                match request(lock.client(), lock.lock_path()).await {
                    Err(ZkError::ConnectionLoss) => tokio::time::sleep(INTERRUPT_CHECK).await,
                    Err(ZkError::NoNode | ZkError::SessionExpired | ZkError::ClientClosed) => {
                        return Ok(false);
                    }
                    answer => return answer.map(|()| true).map_err(|cause| self.node.failure(cause)),
                }
            }
        });
        runtime::wait(&self.runtime, answered)?
    }
}

impl Held for Turn {
    /// A write, because a server that is cut off from its leader still answers reads.
    fn check(&self) -> Result<()> {
        let is_there =
            self.ask(async |client, path| client.set_data(path, &self.token, None).await.map(drop))?;
        is_there.then_some(()).ok_or_else(|| Error::conflict(format!("this run has lost {}", self.node)))
    }

    fn release(&self) -> Result<()> {
        self.ask(async |client, path| client.delete(path, None).await).map(drop)
    }
}

impl Drop for Turn {
    /// The client closes its session from a task, which it starts on the current runtime.
    fn drop(&mut self) {
        let _context = self.runtime.enter();
        self.lock = None;
    }
}
