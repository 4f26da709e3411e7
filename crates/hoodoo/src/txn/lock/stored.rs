//! A lease in a file of the table, changed by conditional puts, as Java's `StorageBasedLockProvider` has it.

use std::time::Duration;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::lease::{Holder, Register};
use super::{Interrupt, Lease};
use crate::error::{Context, Error, Result};
use crate::storage::{Storage, Version};
use crate::txn::Session;
use crate::txn::owner::{Life, Token};

const PATH: &str = ".hoodie/.locks/table_lock.json";

/// Java's allowance for clocks that differ.
const DRIFT_MILLISECONDS: i64 = 500;

const PUT_ATTEMPTS: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Content {
    expired: bool,
    valid_until: i64,
    owner: String,
    /// Java ignores it. It spares the next run on this host the wait for a killed run's lease.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    hoodoo_run: Option<String>,
}

#[derive(Debug)]
pub(super) struct LockFile {
    storage: Storage,
    validity: Duration,
    ours: Content,
    /// Of our last write that is known to have landed.
    version: Option<Version>,
}

pub(super) fn acquire(
    session: &Session,
    validity: Duration,
    interrupt: Interrupt,
) -> Result<Lease<LockFile>> {
    let storage = session.table.storage();
    let ours = Content {
        expired: false,
        valid_until: 0,
        // Never from the injected ids: two runs with one seed would be one owner.
        owner: uuid::Uuid::new_v4().to_string(),
        hoodoo_run: Some(String::from_utf8_lossy(session.owner()?.token()).into_owned()),
    };
    let file = LockFile { storage: storage.clone(), validity, ours, version: None };
    Lease::acquire(session, file, validity, storage.is_cloud(), interrupt)
}

impl LockFile {
    fn read(&self) -> Result<Option<(Content, Version)>> {
        let Some((bytes, version)) = self.storage.get_versioned(PATH)? else { return Ok(None) };
        let content = serde_json::from_slice(&bytes).context(|| format!("{self} is damaged"))?;
        Ok(Some((content, version)))
    }

    fn bytes(&self) -> Result<Bytes> {
        Ok(serde_json::to_vec(&self.ours)?.into())
    }

    fn start_at(&mut self, now: DateTime<Utc>) {
        let validity = i64::try_from(self.validity.as_millis()).unwrap_or(i64::MAX);
        self.ours.valid_until = now.timestamp_millis().saturating_add(validity);
    }

    /// Puts our content over the version `expected`, or over any write of ours whose answer was lost.
    fn write(&mut self, mut expected: Option<Version>) -> Result<bool> {
        let mut outcome = Ok(false);
        for _ in 0..PUT_ATTEMPTS {
            outcome = match self.storage.put_if(PATH, self.bytes()?, expected.as_ref()) {
                Ok(Some(version)) => {
                    self.version = Some(version);
                    return Ok(true);
                }
                unclear => unclear.map(|_| false),
            };
            match self.read()? {
                Some((found, version)) if found == self.ours => {
                    self.version = Some(version);
                    return Ok(true);
                }
                Some((found, version)) if found.owner == self.ours.owner => expected = Some(version),
                _ => break,
            }
        }
        outcome
    }
}

impl Register for LockFile {
    fn take(&mut self, session: &Session, now: DateTime<Utc>) -> Result<Option<Holder>> {
        let holder = |name| Ok(Some(Holder { name, watch: Duration::ZERO }));
        let found = self.read()?;
        if let Some((theirs, _)) = found.as_ref().filter(|(found, _)| found.owner != self.ours.owner) {
            let token = theirs.hoodoo_run.as_ref().and_then(|token| Token::parse(token.as_bytes()));
            let has_run_out = now.timestamp_millis() >= theirs.valid_until.saturating_add(DRIFT_MILLISECONDS);
            let has_died =
                || token.as_ref().is_some_and(|token| token.life(session.table.storage()) == Life::Dead);
            if !(theirs.expired || has_run_out || has_died()) {
                let who = token.map_or_else(|| "another writer".to_owned(), |token| token.to_string());
                let left = theirs.valid_until.saturating_sub(now.timestamp_millis()) / 1000;
                return holder(format!("{who}, whose lease lasts another {left} s"));
            }
        }
        self.start_at(now);
        if !self.write(found.map(|(_, version)| version))? {
            return holder("another writer".to_owned());
        }
        if !self.storage.honours_conditions(PATH, &self.bytes()?)? {
            return Err(Error::unsupported(format!(
                "the server of {} ignores conditional puts, so it cannot hold a lock; set \
                 hoodie.write.lock.provider to ZookeeperBasedLockProvider or DynamoDBBasedLockProvider",
                self.storage.uri("")
            )));
        }
        Ok(None)
    }

    fn renew(&mut self, now: DateTime<Utc>) -> Result<bool> {
        self.start_at(now);
        self.write(self.version.clone())
    }

    fn is_ours(&mut self) -> Result<bool> {
        Ok(self.read()?.is_some_and(|(found, _)| found.owner == self.ours.owner && !found.expired))
    }

    /// The file is never deleted: a contender's put that is conditional on its absence may be on its way.
    fn release(&mut self) -> Result<()> {
        self.ours.expired = true;
        let version = match self.version.take() {
            None => {
                self.read()?.filter(|(found, _)| found.owner == self.ours.owner).map(|(_, version)| version)
            }
            known => known,
        };
        version.map_or(Ok(()), |version| self.write(Some(version)).map(drop))
    }
}

impl std::fmt::Display for LockFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.storage.uri(PATH))
    }
}
