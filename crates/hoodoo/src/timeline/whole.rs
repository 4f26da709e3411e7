//! Reading a timeline file that Java may still be writing.
//!
//! On a local or mounted disk, Hudi 0.15 and 1.0 create the file under its final name and then fill it. An empty file
//! reads as a record of nothing, so a reader that came in between would miss all that the instant did.

use std::time::Duration;

use chrono::Utc;
use hoodoo_format::instant::{Action, Instant, State};
use hoodoo_format::records::Record;

use super::Timeline;
use crate::error::{Context, Result};

/// An empty completed file that is this old is of a writer that died, and Java too takes it for an empty commit.
const PATIENCE_WITH_COMMITS: Duration = Duration::from_secs(30);
/// For an empty plan, and for a file that is cut short, which ends in an error.
const PATIENCE: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(2);

impl Timeline {
    /// The record in a state's file, if there is one.
    pub(super) fn read_whole<R: Record>(&self, instant: &Instant) -> Result<Option<R>> {
        let (path, start) = (self.path(instant), std::time::Instant::now());
        loop {
            let Some(bytes) = self.storage.get_listed(&path)? else { return Ok(None) };
            let record = R::decode(&bytes).context(|| format!("{} is damaged", self.storage.uri(&path)));
            let is_plan = !matches!(instant.action, Action::Commit | Action::DeltaCommit);
            let patience = match instant.state {
                _ if record.is_err() => PATIENCE,
                State::Completed if bytes.is_empty() => PATIENCE_WITH_COMMITS,
                State::Requested if bytes.is_empty() && is_plan => PATIENCE,
                _ => return record.map(Some),
            };
            if start.elapsed() > patience || !self.was_written_within(&path, patience)? {
                return record.map(Some);
            }
            std::thread::sleep(PAUSE);
        }
    }

    /// An object store shows a file whole or not at all.
    fn was_written_within(&self, path: &str, time: Duration) -> Result<bool> {
        let file = self.storage.local_folder().map(|_| self.storage.head(path)).transpose()?.flatten();
        Ok(file.is_some_and(|file| (Utc::now() - file.modified).abs().to_std().is_ok_and(|age| age < time)))
    }
}
