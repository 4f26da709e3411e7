//! Where tasks put their files, out of every reader's sight.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::storage::{Storage, join};
use crate::table::Table;

const ROOT: &str = ".hoodie/.aux/hoodoo-staging";

/// The folder of one run of one plan. A plan that is run again keeps its instant, but not its stage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stage {
    pub instant: String,
    run: String,
}

impl Stage {
    /// Also removes what killed stragglers have left of instants that are no longer pending.
    pub fn open(table: &Table, instant: &str) -> Result<Self> {
        // Listed before the timeline is, so that a stage which opens in between is not taken for a leftover.
        let (storage, mut staged) = (table.storage(), table.storage().list(ROOT)?.folders);
        if !staged.is_empty() {
            let timeline = table.timeline()?;
            staged.retain(|time| timeline.find(time).is_none_or(|entry| entry.is_completed()));
        }
        staged.iter().try_for_each(|time| Self::remove_all(storage, time))?;
        let stage = Self { instant: instant.to_owned(), run: table.ids().uuid().to_string() };
        storage.put(&stage.path("open"), "").map(|()| stage)
    }

    /// An attempt that finishes after this finds the stage closed, and removes its own files.
    pub fn close(&self, storage: &Storage) -> Result<()> {
        storage.delete(&self.path("open"))?;
        self.discard(storage, "")
    }

    /// Removes the stages of all runs of `instant`.
    pub(super) fn remove_all(storage: &Storage, instant: &str) -> Result<()> {
        storage.delete_dir(&format!("{ROOT}/{instant}"))
    }

    /// Fails once the driver has stopped taking events.
    pub fn check_open(&self, storage: &Storage) -> Result<()> {
        let closed = || {
            Error::conflict(format!(
                "the task is too late: its run of {} was committed or rolled back",
                self.instant
            ))
        };
        storage.head(&self.path("open"))?.map(drop).ok_or_else(closed)
    }

    /// The folder that stands in for the table's root during `attempt`.
    pub fn path(&self, attempt: &str) -> String {
        join(&format!("{ROOT}/{}/{}", self.instant, self.run), attempt)
    }

    /// Removes the files of `attempt`.
    pub fn discard(&self, storage: &Storage, attempt: &str) -> Result<()> {
        storage.delete_dir(&self.path(attempt))?;
        storage.prune_folder(&self.path(""));
        storage.prune_folder(&format!("{ROOT}/{}", self.instant));
        Ok(())
    }
}
