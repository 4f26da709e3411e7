//! The one way from a requested instant to a completed one.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use hoodoo_format::instant::{Action, Instant, Layout, State};
use hoodoo_format::names::{BaseFileName, LogFileName};
use hoodoo_format::records::{CLUSTER_OPERATION, CommitMetadata};

use super::heartbeat::{self, Heartbeat};
use super::outbox::Outbox;
use super::rollback::PlanFate;
use super::{Locked, Session, markers, sweep};
use crate::error::{Context, Error, Result};
use crate::metadata;
use crate::storage::{Storage, join};
use crate::timeline::Entry;
use crate::view::Partition;

const PUBLISH_ATTEMPTS: usize = 3;

/// An instant that this run executes. It ends in [`commit`](Self::commit) or [`fail`](Self::fail);
/// dropped, it is left for the next run to recover.
#[derive(Debug)]
pub(crate) struct Inflight<'a> {
    session: &'a Session,
    instant: Instant,
    heartbeat: Heartbeat,
    /// When our inflight file was written.
    started: Option<DateTime<Utc>>,
    outbox: Arc<Outbox>,
}

/// How a commit ended.
#[must_use]
pub(crate) enum Outcome<'a> {
    /// Readers see it.
    Committed,
    /// It was not published, and can be aborted.
    Refused(Box<Inflight<'a>>, Error),
    /// Storage did not say whether it was published. Nothing that could delete its files is handed back.
    Unknown(Error),
}

impl<'a> Locked<'a> {
    /// Requests and starts a write, whose partitions show as it goes.
    pub(crate) fn begin(&mut self, action: Action, plan: Vec<u8>) -> Result<Inflight<'a>> {
        let requested = Instant::requested(self.next_time()?, action);
        // First, because a requested write without an owner would be waited for like one of Java's.
        let heartbeat = Heartbeat::start(self, &requested.time)?;
        self.publish_request(&requested, plan)?;
        self.make_inflight(&requested, heartbeat, BTreeSet::new())
    }

    /// Claims the requested instant `entry`, which will write into `partitions`.
    pub(crate) fn start(&self, entry: &Entry, partitions: BTreeSet<String>) -> Result<Inflight<'a>> {
        // First, so that an inflight file of ours never lacks an owner.
        self.make_inflight(entry, Heartbeat::start(self, &entry.time)?, partitions)
    }

    fn make_inflight(
        &self,
        requested: &Instant,
        heartbeat: Heartbeat,
        partitions: BTreeSet<String>,
    ) -> Result<Inflight<'a>> {
        let instant = Instant::inflight(&requested.time, requested.action);
        let (storage, path) = (self.table.storage(), self.timeline.path(&instant));
        if !storage.create(&path, "")? {
            storage.delete(&heartbeat::path(&instant.time))?;
            return Err(Error::conflict(format!("another writer has just started {}", instant.time)));
        }
        let started = storage.head(&path)?.map(|file| file.modified);
        let (table, memory_cap) = (&self.session.table, self.session.settings.memory_cap);
        let outbox = Arc::new(Outbox::new(table, &instant.time, heartbeat.beat(), partitions, memory_cap));
        Ok(Inflight { session: self.session, instant, heartbeat, started, outbox })
    }
}

impl<'a> Inflight<'a> {
    pub(crate) fn time(&self) -> &str {
        &self.instant.time
    }

    pub(crate) fn check_interrupt(&self) -> Result<()> {
        self.session.check_interrupt()
    }

    /// Announces a base file or a log that is about to be written, and makes its partition if that is new.
    pub(crate) fn mark(&self, partition: &str, name: &str) -> Result<()> {
        self.session.check_interrupt()?;
        self.outbox.mark(&join(partition, name))
    }

    /// The same for a file that is uploaded next. If it is small, it is stored only by [`Self::settle`] at the latest.
    pub(crate) fn mark_upload(&self, partition: &str, name: &str) -> Result<()> {
        self.session.check_interrupt()?;
        self.outbox.promise(partition, name)
    }

    /// Waits until every finished upload is stored.
    pub(crate) fn settle(&self) -> Result<()> {
        self.outbox.settle()
    }

    /// Rolls back, and adds to `error` what became of the instant.
    pub(crate) fn fail(self, fate: PlanFate, error: Error) -> Error {
        let time = self.time().to_owned();
        error.followed_by(match (self.abort(fate), fate) {
            (Ok(false), _) => format!("This run's files were removed, and {time} was left to the other writer."),
            (Ok(true), PlanFate::Drop) => format!("The instant {time} was rolled back; the table's data is unchanged."),
            (Ok(true), PlanFate::Keep) => {
                format!("The instant {time} was rolled back. Its plan is still pending: run it again, or use --mode cancel.")
            }
            (Err(failure), _) => format!("The table's data is unchanged, but the next run must roll back {time}: {failure}"),
        })
    }

    /// Rolls back an instant that has nothing left to commit, plan and all.
    pub(crate) fn give_up(self) -> Result<()> {
        self.abort(PlanFate::Drop).map(drop)
    }

    /// Publishes `record` if `check` finds no conflict in the table as it is under the lock.
    ///
    /// `check` also gets fresh listings of the instant's partitions.
    pub(crate) fn commit(
        self,
        record: &CommitMetadata,
        update: metadata::Update,
        check: impl FnOnce(&Locked, &[Partition]) -> Result<()>,
    ) -> Outcome<'a> {
        let (locked, completed, content) = match self.prepare(record, update, check) {
            Ok(prepared) => prepared,
            Err(error) => return Outcome::Refused(Box::new(self), error),
        };
        let published = publish(locked.table.storage(), &locked.timeline.path(&completed), &content);
        drop(locked);
        let Self { session, heartbeat, .. } = self;
        drop(heartbeat);
        let unclear = || {
            format!(
                "{} may or may not have committed; nothing was deleted, and the next run finds out",
                completed.time
            )
        };
        if let Err(error) = published.context(unclear) {
            return Outcome::Unknown(error);
        }
        if let Err(error) = sweep::tidy(session.table.storage(), &completed.time) {
            tracing::warn!("{} committed, but its markers or heartbeat remain: {error}", completed.time);
        }
        Outcome::Committed
    }

    /// Removes what this run wrote, and rolls the instant back if it is still this run's. Says whether it was.
    fn abort(self, fate: PlanFate) -> Result<bool> {
        let storage = self.session.table.storage();
        // Only the waiting matters: a file that failed is deleted like the rest.
        let _ = self.settle();
        let marked = self.outbox.marked();
        // No other attempt has these names. They go first because on a full disk even the lock needs room.
        let mut deferred = Vec::new();
        for path in &marked {
            // Another writer's rollback keeps a version 6 log, and lists it in the metadata table.
            match markers::is_shared_log(&self.session.table, path) && self.heartbeat.check().is_err() {
                true => deferred.push(path),
                false => drop(storage.delete(path)?),
            }
        }

        let mut locked = self.session.lock_despite_interrupt()?;
        let (entry, beats) = (self.own_entry(&locked)?, self.heartbeat.is_ours()?);
        let partitions = self.outbox.partitions();
        drop(self.heartbeat);
        let Some(entry) = entry else {
            let storage = locked.table.storage();
            if locked.timeline.find(&self.instant.time).is_none() {
                locked.delete_rolled_back(|target| target == self.instant.time)?;
                markers::remove(storage, &self.instant.time)?;
            }
            // Left lying, it would tell the next run that the new owner's attempt is a dead one of ours.
            if beats {
                storage.delete(&heartbeat::path(&self.instant.time))?;
            }
            return Ok(false);
        };
        if locked.pending_rollback(&entry.time)?.is_none() {
            storage.delete_all(deferred)?;
        }
        locked.roll_back_with(&entry, &partitions, fate, marked).map(|()| true)
    }

    fn own_entry(&self, locked: &Locked) -> Result<Option<Entry>> {
        let entry = locked.timeline.find(self.time()).filter(|entry| entry.state == State::Inflight);
        // Java takes a plan over without touching the heartbeat, but writes the inflight file anew.
        let ours = |entry: &&Entry| Some(entry.modified) == self.started;
        Ok(if self.heartbeat.is_ours()? { entry.filter(ours).cloned() } else { None })
    }

    /// Everything up to the completed file.
    fn prepare(
        &self,
        record: &CommitMetadata,
        update: metadata::Update,
        check: impl FnOnce(&Locked, &[Partition]) -> Result<()>,
    ) -> Result<(Locked<'a>, Instant, Bytes)> {
        self.settle().and_then(|()| self.outbox.check_promises())?;
        let mut locked = self.session.lock_when_quiet(Some(self.time()))?;
        let (storage, paths) = (self.session.table.storage(), Vec::from_iter(self.outbox.partitions()));
        let is_ours = || storage.both(|| self.heartbeat.check(), || self.own_entry(&locked));
        let list = || storage.each_in_pool(&paths, |path| Partition::list(storage, path));
        let (((), entry), partitions) = storage.both(is_ours, list)?;
        if entry.is_none() || locked.pending_rollback(self.time())?.is_some() {
            return Err(Error::conflict(format!(
                "another writer rolled back {} or took it over",
                self.time()
            )));
        }
        check(&locked, &partitions)?;
        self.reconcile(&locked, record, &partitions)?;
        self.session.check_interrupt()?;

        let content = record.encode(locked.timeline.layout())?;
        update
            .with_change_files(record)
            .commit(&locked.table, &locked.timeline, &mut |after| locked.times.next(after))?;
        let completed = locked.completed(self.time(), self.instant.action)?;
        locked.lock.check()?;
        Ok((locked, completed, content.into()))
    }

    /// Readers go by file names alone, so the files that carry our time must be exactly those in the record.
    fn reconcile(&self, locked: &Locked, record: &CommitMetadata, partitions: &[Partition]) -> Result<()> {
        let (storage, layout) = (locked.table.storage(), locked.timeline.layout());
        // In layout 1 the time in a log's name is its slice's, so such a log may be another writer's. In any
        // layout, so is a log that bears the time of a clustering: it was written to a bucket that this one makes.
        let owns_logs = layout == Layout::V2 && record.operation_type.as_deref() != Some(CLUSTER_OPERATION);
        let carries_our_time = |name: &str| match BaseFileName::parse(name) {
            Some(base) => base.instant == self.time(),
            None => owns_logs && LogFileName::parse(name).is_some_and(|log| log.instant == self.time()),
        };
        let mut expected: HashSet<&str> = record.write_stats().map(|stat| stat.path.as_str()).collect();
        expected.extend(record.change_files().map(|(path, _)| path));
        let mut strays = Vec::new();
        for Partition { path: partition, files } in partitions {
            for file in files {
                let path = join(partition, &file.name);
                if !expected.remove(path.as_str()) && carries_our_time(&file.name) {
                    strays.push(path);
                }
            }
        }
        if let Some(missing) = expected.iter().next() {
            return Err(Error::conflict(format!("another writer deleted {}", storage.uri(missing))));
        }
        strays.iter().try_for_each(|path| storage.delete(path).map(drop))
    }
}

/// A write that reports an error, or a taken name, may have landed all the same; only reading back tells.
fn publish(storage: &Storage, path: &str, content: &Bytes) -> Result<()> {
    let mut failure = Error::failed(format!("{} holds another writer's commit", storage.uri(path)));
    for _ in 0..PUBLISH_ATTEMPTS {
        match storage.create(path, content.clone()) {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            Err(error) => failure = error,
        }
        if storage.get_opt(path).is_ok_and(|found| found.as_ref() == Some(content)) {
            return Ok(());
        }
    }
    Err(failure)
}
