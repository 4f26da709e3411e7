//! Sends a file's parts while the next ones are being made.

use std::sync::Arc;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutPayload};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::{JoinHandle, JoinSet};

use super::{Client, runtime};
use crate::error::{Error, Result};

/// Above S3's least part size. All parts but the last are equal, as some stores demand.
pub(in crate::storage) const PART_BYTES: usize = 8 << 20;

/// S3's limit, which the others do not go below.
const MOST_PARTS: usize = 10_000;

enum Step {
    Part(PutPayload, OwnedSemaphorePermit),
    /// The file is whole, with this many bytes.
    Complete(u64),
}

/// A file on its way to a bucket. One that fits a part takes a single put.
pub(in crate::storage) struct Multipart {
    client: Arc<Client>,
    key: Path,
    part: Vec<u8>,
    parts_sent: usize,
    sender: Option<(UnboundedSender<Step>, JoinHandle<object_store::Result<()>>)>,
}

impl std::fmt::Debug for Multipart {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.key.as_ref())
    }
}

impl Multipart {
    pub fn new(client: Arc<Client>, key: Path) -> Self {
        Self { client, key, part: Vec::new(), parts_sent: 0, sender: None }
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some(rest) = bytes.split_off(..PART_BYTES - self.part.len()) {
            self.part.extend_from_slice(rest);
            self.send_part()?;
            self.part.reserve_exact(PART_BYTES);
        }
        self.part.extend_from_slice(bytes);
        Ok(())
    }

    pub fn finish(mut self, size: u64) -> Result<()> {
        if self.parts_sent == 0 {
            let content = std::mem::take(&mut self.part).into();
            return self.client.link.call(async |store| store.put(&self.key, content).await.map(drop));
        }
        if !self.part.is_empty() {
            self.send_part()?;
        }
        self.send(Step::Complete(size))?;
        self.join()
    }

    fn send_part(&mut self) -> Result<()> {
        if self.parts_sent == MOST_PARTS {
            let most = (MOST_PARTS * PART_BYTES) >> 30;
            return Err(Error::failed(format!("a file on an object store can have at most {most} GiB")));
        }
        let link = &self.client.link;
        if self.parts_sent == 0 {
            let (steps, received) = unbounded();
            self.sender = Some((
                steps,
                link.runtime.spawn(upload(Arc::clone(&link.store), self.key.clone(), received)),
            ));
        }
        self.parts_sent += 1;
        let turn = runtime::wait(&link.runtime, Arc::clone(&self.client.parts).acquire_owned());
        let part = std::mem::take(&mut self.part).into();
        self.send(Step::Part(part, turn.map_err(Error::failed)?))
    }

    fn send(&mut self, step: Step) -> Result<()> {
        match &self.sender {
            Some((steps, _)) if steps.unbounded_send(step).is_ok() => Ok(()),
            _ => self.join().and(Err(Error::failed("the upload has already failed"))),
        }
    }

    /// Waits for the sending task, which aborts the upload unless it was told to complete it.
    fn join(&mut self) -> Result<()> {
        let Some((steps, task)) = self.sender.take() else { return Ok(()) };
        drop(steps);
        self.client.link.call(async |_| task.await?)
    }
}

impl Drop for Multipart {
    /// The parts of an upload that is left open are charged for, and no listing shows them.
    fn drop(&mut self) {
        let _ = self.join();
    }
}

async fn upload(
    store: Arc<dyn ObjectStore>,
    key: Path,
    steps: UnboundedReceiver<Step>,
) -> object_store::Result<()> {
    let mut upload = store.put_multipart(&key).await?;
    let outcome = match send_parts(upload.as_mut(), steps).await {
        Ok(Some(size)) => match upload.complete().await {
            Ok(_) => return Ok(()),
            // A repeated completion finds no upload. No other attempt writes under this name.
            Err(_) if store.head(&key).await.is_ok_and(|object| object.size == size) => return Ok(()),
            Err(error) => Err(error),
        },
        abandoned => abandoned.map(drop),
    };
    let _ = upload.abort().await;
    outcome
}

/// Gives the file's size if it is to be completed. It waits for every part, because one may outlive an abort.
async fn send_parts(
    upload: &mut dyn MultipartUpload,
    mut steps: UnboundedReceiver<Step>,
) -> object_store::Result<Option<u64>> {
    let (mut sending, mut size, mut outcome) = (JoinSet::new(), None, Ok(()));
    while outcome.is_ok()
        && let Some(step) = steps.next().await
    {
        match step {
            Step::Part(part, turn) => {
                let put = upload.put_part(part);
                sending.spawn(async move {
                    let _turn = turn;
                    put.await
                });
            }
            Step::Complete(bytes) => size = Some(bytes),
        }
        while let Some(sent) = sending.try_join_next() {
            outcome = outcome.and(sent?);
        }
    }
    drop(steps);
    while let Some(sent) = sending.join_next().await {
        outcome = outcome.and(sent?);
    }
    outcome.map(|()| size)
}
