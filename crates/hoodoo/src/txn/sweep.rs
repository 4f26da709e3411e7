//! Clearing up after runs that have died.

use std::collections::BTreeSet;

use hoodoo_format::instant::{Action, State};
use hoodoo_format::names::{LogFileName, split};
use hoodoo_format::records::RollbackMetadata;

use super::{Locked, PlanFate, Runner, Session, flink, heartbeat, lock, markers, rollback};
use crate::ambient::age;
use crate::error::Result;
use crate::storage::{Storage, join};
use crate::timeline::{Entry, Timeline};
use crate::view::View;

impl Session {
    /// Rolls back the writes of runs that have died, and removes the lock, markers and heartbeats of any
    /// that died with no plan inflight.
    pub(crate) fn sweep(&self) -> Result<()> {
        self.roll_back_dead_writes()?;
        if self.abandoned_heartbeats()?.is_empty() && !lock::is_abandoned(self)? {
            return Ok(());
        }
        let locked = self.lock()?;
        for time in self.abandoned_heartbeats()? {
            // A pending write keeps its heartbeat, which is all that tells it from one of Java's.
            let is_needed = match locked.timeline.find(&time).filter(|entry| !entry.is_completed()) {
                Some(entry) => entry.state == State::Inflight || is_write(&locked.timeline, entry)?,
                None => false,
            };
            if !is_needed {
                tidy(locked.table.storage(), &time)?;
            }
        }
        Ok(())
    }

    /// The oldest instant that was rolled back so recently that an upload of its may still be on its way.
    pub(crate) fn freshly_rolled_back(&self, timeline: &Timeline) -> Result<Option<String>> {
        let is_fresh = |entry: &&Entry| age(self.clock(), entry.modified) < self.settings.heartbeat_timeout;
        let is_remote = self.table.storage().local_folder().is_none();
        let fresh = timeline.entries().iter().filter(|_| is_remote).filter(is_fresh);
        let targets = fresh.map(|entry| rollback::target(timeline, entry)).collect::<Result<Vec<_>>>()?;
        Ok(targets.into_iter().flatten().filter(|time| timeline.find(time).is_none()).min())
    }

    fn abandoned_heartbeats(&self) -> Result<Vec<String>> {
        let mut times = Vec::new();
        for file in self.table.storage().list(heartbeat::FOLDER)?.files {
            if self.is_abandoned(&file)? {
                times.push(file.name);
            }
        }
        Ok(times)
    }

    fn roll_back_dead_writes(&self) -> Result<()> {
        let may_have_any =
            self.settings.lazy_rollback || !self.table.storage().list(heartbeat::FOLDER)?.files.is_empty();
        if !may_have_any || self.dead_write(&self.table.timeline()?)?.is_none() {
            return Ok(());
        }
        let mut locked = self.lock()?;
        while let Some(entry) = self.dead_write(&locked.timeline)? {
            tracing::info!("rolling back the {} of a run that has died", entry.instant);
            // Hoodoo's markers name its partitions. Java's may miss some.
            let mut partitions = BTreeSet::new();
            if !self.is_hoodoos(&entry)? {
                let view = View::new(self.table.storage(), &locked.timeline)?;
                partitions.extend(view.partitions()?.into_iter().map(|partition| partition.path));
            }
            locked.roll_back(&entry, &partitions, PlanFate::Drop)?;
        }
        Ok(())
    }

    fn dead_write(&self, timeline: &Timeline) -> Result<Option<Entry>> {
        for entry in timeline.pending().rev() {
            let is_dead = is_write(timeline, entry)?
                && match self.runner(entry)? {
                    Runner::Dead => true,
                    // Under this policy every live writer keeps a heartbeat. But a Flink job that restarts commits
                    // its pending write from a checkpoint, however long it was down.
                    Runner::Unknown => {
                        self.settings.lazy_rollback
                            && age(self.clock(), entry.modified) > self.settings.heartbeat_timeout
                            && flink::trace(&self.table)?.is_none()
                    }
                    Runner::Java | Runner::Hoodoo(_) => false,
                };
            if is_dead {
                return Ok(Some(entry.clone()));
            }
        }
        Ok(None)
    }
}

/// Removes the markers and the heartbeat of the instant at `time`.
pub(super) fn tidy(storage: &Storage, time: &str) -> Result<()> {
    markers::remove(storage, time)?;
    storage.delete(&heartbeat::path(time)).map(drop)
}

/// Whether `entry` changes rows, as a table service does not.
pub(super) fn is_write(timeline: &Timeline, entry: &Entry) -> Result<bool> {
    Ok(matches!(entry.action, Action::Commit | Action::DeltaCommit | Action::ReplaceCommit)
        && timeline.clustering_plan(entry)?.is_none())
}

impl Locked<'_> {
    /// Deletes once more the files of the instants that were rolled back before `time`.
    ///
    /// An upload can land after its rollback, and any file counts as committed once archival has passed its time.
    pub(crate) fn delete_late_files(&self, time: &str) -> Result<()> {
        let timeline = &self.timeline;
        self.delete_rolled_back(|target| {
            target < time && timeline.find(target).is_none() && !timeline.is_committed(target)
        })
    }

    /// Repeats the deletions of the completed rollbacks whose target `is_wanted`.
    pub(super) fn delete_rolled_back(&self, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        let timeline = &self.timeline;
        let rollbacks = timeline.entries().iter().filter(|entry| entry.action == Action::Rollback);
        for entry in rollbacks.filter(|entry| entry.is_completed()) {
            let rollback: RollbackMetadata = timeline.read(entry)?;
            let Some(target) = rollback.commits_rollback.iter().find(|target| is_wanted(target)) else {
                continue;
            };
            for (partition, done) in &rollback.partition_metadata {
                let names = done.success_delete_files.iter().map(|path| split(path).1);
                let own = names.filter(|name| belongs_to(name, target));
                self.table.storage().delete_all(own.map(|name| join(partition, name)))?;
            }
        }
        Ok(())
    }
}

/// Whether no other instant could have made a file of this name. A version 6 log of Hoodoo's has the time of day
/// of its write in its token.
pub(super) fn belongs_to(name: &str, time: &str) -> bool {
    let time_of_day = time.get(8..17).and_then(|digits| digits.parse::<u32>().ok());
    let has_token =
        |log: LogFileName| time_of_day.is_some_and(|it| log.token.starts_with(&format!("0-{it}-")));
    name.contains(time) || LogFileName::parse(name).is_some_and(has_token)
}
