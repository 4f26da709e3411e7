//! Other writers' pending work that a commit must not run beside.

use hoodoo_format::instant::{Action, State};

use super::heartbeat::Runner;
use super::wait::Patience;
use super::{Locked, Session};
use crate::ambient::age;
use crate::error::{Error, Result};
use crate::timeline::{Entry, Timeline};

impl Session {
    /// Takes the lock at a moment when no other writer is in the way of the instant at `own`.
    pub(crate) fn lock_when_quiet(&self, own: Option<&str>) -> Result<Locked<'_>> {
        let mut patience = Patience::new(self.clock(), self.settings.busy_wait);
        loop {
            let locked = self.lock()?;
            let mut obstacle = self.obstacle(&locked.timeline, own)?;
            if obstacle.is_none() {
                return Ok(locked);
            }
            // The other writer may need the lock to finish.
            drop(locked);
            while let Some(entry) = obstacle {
                if patience.is_fresh() {
                    tracing::info!("waiting for another writer's {}", entry.instant);
                }
                self.check_interrupt()?;
                if !patience.pause() {
                    self.check_settled(&self.table.timeline()?)?;
                    return Err(self.busy(&entry));
                }
                obstacle = self.obstacle(&self.table.timeline()?, own)?;
            }
        }
    }

    /// Waits, as long as for any other writer, while the instant at `time` runs. Says whether it has ended.
    pub(crate) fn wait_for(&self, time: &str) -> Result<bool> {
        let mut patience = Patience::new(self.clock(), self.settings.busy_wait);
        loop {
            let timeline = self.table.timeline()?;
            let Some(entry) = timeline.find(time).filter(|entry| !entry.is_completed()) else {
                return Ok(true);
            };
            self.check_interrupt()?;
            if entry.state == State::Requested || self.runner(entry)? == Runner::Dead {
                return Ok(false);
            }
            if !patience.pause() {
                return Ok(false);
            }
        }
    }

    fn obstacle(&self, timeline: &Timeline, own: Option<&str>) -> Result<Option<Entry>> {
        let unshared = !self.settings.shared_lock;
        for entry in timeline.pending().filter(|entry| Some(entry.time.as_str()) != own) {
            let running = entry.state == State::Inflight;
            // Other runs of Hoodoo always share the lock and check for conflicts.
            let is_javas = || Ok::<_, Error>(matches!(self.runner(entry)?, Runner::Java | Runner::Unknown));
            let in_the_way = match entry.action {
                Action::Restore => true,
                // An overwrite replaces the file groups it saw, and would miss the ones made since.
                Action::ReplaceCommit if timeline.clustering_plan(entry)?.is_none() => {
                    self.runner(entry)? != Runner::Dead
                }
                Action::Commit | Action::DeltaCommit => unshared && is_javas()?,
                Action::ReplaceCommit
                | Action::Clustering
                | Action::Compaction
                | Action::LogCompaction
                | Action::Indexing => unshared && running && is_javas()?,
                // These commit to the metadata table within moments, or have failed and wait for Java's next write.
                Action::Clean => unshared && self.may_be_cleaning(timeline, entry)?,
                Action::Rollback if self.unsettles(timeline, entry)? => true,
                Action::Rollback => {
                    unshared
                        && age(self.clock(), entry.modified) < self.settings.heartbeat_timeout
                        && is_javas()?
                        && !self.is_hoodoos_rollback(timeline, entry, own)?
                }
                Action::Savepoint => false,
            };
            if in_the_way {
                return Ok(Some(entry.clone()));
            }
        }
        Ok(None)
    }

    /// Hoodoo rolls back under the lock, so a rollback of its own that others see pending has died.
    fn is_hoodoos_rollback(&self, timeline: &Timeline, entry: &Entry, own: Option<&str>) -> Result<bool> {
        let Some(target) = super::rollback::target(timeline, entry)? else { return Ok(false) };
        let runner = timeline.find(&target).map(|target| self.runner(target)).transpose()?;
        Ok(Some(target.as_str()) == own || matches!(runner, Some(Runner::Dead | Runner::Hoodoo(_))))
    }

    fn busy(&self, entry: &Entry) -> Error {
        let mut message =
            format!("the table is busy with another writer's {}; try again later.", entry.instant);
        if entry.action == Action::Clustering
            || (entry.action == Action::ReplaceCommit && entry.state == State::Inflight)
        {
            let time = &entry.time;
            message += &format!(
                "\nIf it is a clustering whose job is gone, redo it with --mode execute --instant {time}, or drop it with --mode cancel --instant {time}."
            );
        } else {
            message += "\nIf that writer is gone, undo its instant with hoodoo rollback.";
        }
        if !self.settings.shared_lock {
            let lock = self.settings.lock.javas_settings().join("\n  ");
            message += &format!(
                "\nTo work beside other writers, give each of them, and Hoodoo, these settings:\n  \
                 hoodie.write.concurrency.mode=OPTIMISTIC_CONCURRENCY_CONTROL\n  \
                 {lock}\n  \
                 hoodie.cleaner.policy.failed.writes=LAZY"
            );
        }
        Error::conflict(message)
    }
}
