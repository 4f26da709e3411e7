//! A file that exists while someone holds the lock, as Java's `FileSystemBasedLockProvider` has it.

use std::fs::File;
use std::time::Duration;

use super::{Held, Interrupt};
use crate::ambient::age;
use crate::error::{Error, Result};
use crate::storage::Storage;
use crate::txn::Session;
use crate::txn::owner::{Life, Token};
use crate::txn::wait::Patience;

const NAME: &str = "lock";

#[derive(Debug)]
pub(super) struct FileLock {
    folder: Storage,
    token: Vec<u8>,
}

impl FileLock {
    pub(super) fn acquire(
        session: &Session,
        folder: &Storage,
        expiry: Option<Duration>,
        interrupt: Interrupt,
    ) -> Result<Self> {
        let lock = Self { folder: folder.clone(), token: session.owner()?.token().to_vec() };
        // Its creation may only have seemed to fail.
        lock.wait(session, expiry, interrupt).inspect_err(|_| drop(lock.release()))?;
        Ok(lock)
    }

    fn wait(&self, session: &Session, expiry: Option<Duration>, interrupt: Interrupt) -> Result<()> {
        let mut patience = Patience::new(session.clock(), session.settings.lock_wait);
        while !self.folder.create(NAME, self.token.clone())? && !self.is_held()? {
            let Some(holder) = break_if_stale(session, &self.folder, expiry)? else { continue };
            interrupt()?;
            if !patience.pause() {
                return Err(Error::conflict(format!(
                    "{} is held by {holder}; try again, or delete the file if that writer is gone",
                    self.folder.uri(NAME)
                )));
            }
        }
        Ok(())
    }

    fn is_held(&self) -> Result<bool> {
        Ok(self.folder.get_opt(NAME)?.is_some_and(|content| content == self.token))
    }
}

impl Held for FileLock {
    /// Java deletes the file without asking whose it is, so holding the lock once does not prove holding it now.
    fn check(&self) -> Result<()> {
        let lost = || Error::conflict(format!("another writer took away {}", self.folder.uri(NAME)));
        self.is_held()?.then_some(()).ok_or_else(lost)
    }

    fn release(&self) -> Result<()> {
        if self.is_held()? { self.folder.delete(NAME).map(drop) } else { Ok(()) }
    }
}

/// Says who holds the lock, or `None` if nobody does any more.
fn break_if_stale(session: &Session, folder: &Storage, expiry: Option<Duration>) -> Result<Option<String>> {
    // Without this, two runs could both find the lock stale, and the slower one delete the faster one's new lock.
    let turn = folder.local_folder().map(File::open).transpose()?;
    let _turn = turn.inspect(|turn| drop(turn.lock()));

    let (Some(content), Some(file)) = (folder.get_opt(NAME)?, folder.head(NAME)?) else { return Ok(None) };
    let token = Token::parse(&content);
    let stale = match holders_life(session, folder, token.as_ref()) {
        Life::Alive => false,
        Life::Dead => true,
        Life::Unknown => expiry.is_some_and(|most| age(session.clock(), file.modified) > most),
    };
    if !stale {
        return Ok(Some(token.map_or_else(|| "another writer".to_owned(), |token| token.to_string())));
    }
    // An owner that released the lock and then ended also reads as dead, and the file may be the next one's.
    if folder.get_opt(NAME)? == Some(content) {
        folder.delete(NAME)?;
    }
    Ok(None)
}

/// Whether the lock was left by a run that has provably ended.
pub(super) fn is_abandoned(session: &Session, folder: &Storage) -> Result<bool> {
    let token = folder.get_opt(NAME)?.and_then(|content| Token::parse(&content));
    Ok(holders_life(session, folder, token.as_ref()) == Life::Dead)
}

/// A lock outside the table may serve other tables too, whose runs leave no proof of life in this one.
fn holders_life(session: &Session, folder: &Storage, token: Option<&Token>) -> Life {
    let (storage, root) = (session.table.storage(), session.table.storage().uri(""));
    let is_inside = folder.uri(NAME).starts_with(&format!("{root}/"));
    token.filter(|token| is_inside || token.table == root).map_or(Life::Unknown, |token| token.life(storage))
}
