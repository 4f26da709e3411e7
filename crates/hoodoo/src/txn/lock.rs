//! The table's lock: a file that exists while someone holds it, as Java's `FileSystemBasedLockProvider` has it.

use std::fs::File;

use super::Session;
use super::owner::{Life, Token};
use super::wait::{Patience, age};
use crate::error::{Error, Result};
use crate::storage::Storage;

const NAME: &str = "lock";

/// Releases the lock when dropped.
#[derive(Debug)]
pub(super) struct FileLock {
    folder: Storage,
    token: Vec<u8>,
}

impl FileLock {
    /// `check` may end the wait early.
    pub(super) fn acquire(session: &Session, check: impl Fn() -> Result<()>) -> Result<Self> {
        let folder = &session.settings.lock_folder;
        // Made first, so that it also releases a lock whose creation only seemed to fail.
        let lock = Self { folder: folder.clone(), token: session.owner()?.token().to_vec() };
        let mut patience = Patience::new(session.clock(), session.settings.lock_wait);
        while !folder.create(NAME, lock.token.clone())? && !lock.is_held()? {
            let Some(holder) = break_if_stale(session)? else { continue };
            check()?;
            if !patience.pause() {
                return Err(Error::conflict(format!(
                    "{} is held by {holder}; try again, or delete the file if that writer is gone",
                    folder.uri(NAME)
                )));
            }
        }
        Ok(lock)
    }

    /// Java deletes the file without asking whose it is, so holding the lock once does not prove holding it now.
    pub(super) fn check(&self) -> Result<()> {
        let lost = || Error::conflict(format!("another writer took away {}", self.folder.uri(NAME)));
        self.is_held()?.then_some(()).ok_or_else(lost)
    }

    fn is_held(&self) -> Result<bool> {
        Ok(self.folder.get_opt(NAME)?.is_some_and(|content| content == self.token))
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        if let Err(error) = self.is_held().and_then(|held| Ok(held && self.folder.delete(NAME)?)) {
            tracing::warn!("the lock was not released; the next run on this host will break it: {error}");
        }
    }
}

/// Says who holds the lock, or `None` if nobody does any more.
fn break_if_stale(session: &Session) -> Result<Option<String>> {
    let folder = &session.settings.lock_folder;
    // Without this, two runs could both find the lock stale, and the slower one delete the faster one's new lock.
    let turn = folder.local_folder().map(File::open).transpose()?;
    let _turn = turn.inspect(|turn| drop(turn.lock()));

    let (Some(content), Some(file)) = (folder.get_opt(NAME)?, folder.head(NAME)?) else { return Ok(None) };
    let token = Token::parse(&content);
    let stale = match holders_life(session, token.as_ref()) {
        Life::Alive => false,
        Life::Dead => true,
        Life::Unknown => {
            session.settings.lock_expiry.is_some_and(|most| age(session.clock(), file.modified) > most)
        }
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
pub(super) fn is_abandoned(session: &Session) -> Result<bool> {
    let token = session.settings.lock_folder.get_opt(NAME)?.and_then(|content| Token::parse(&content));
    Ok(holders_life(session, token.as_ref()) == Life::Dead)
}

/// A lock outside the table may serve other tables too, whose runs leave no proof of life in this one.
fn holders_life(session: &Session, token: Option<&Token>) -> Life {
    let (storage, root) = (session.table.storage(), session.table.storage().uri(""));
    let is_inside = session.settings.lock_folder.uri(NAME).starts_with(&format!("{root}/"));
    token.filter(|token| is_inside || token.table == root).map_or(Life::Unknown, |token| token.life(storage))
}
