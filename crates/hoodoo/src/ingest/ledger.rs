//! A source's position in the commits of a table.
//!
//! Every commit that has a position was checked, under the lock, to follow the one before it. So they form a
//! chain in the order of their requested times, and the newest is the position whatever else lies between.

use std::collections::{BTreeMap, HashSet};

use hoodoo_format::records::CommitMetadata;

use super::source::Position;
use crate::error::{Context, Error, Result};
use crate::table::Table;
use crate::timeline::{Timeline, archived};
use crate::upkeep::savepoints;

/// Hudi Streamer's keys, in the order in which it tries them. 1.0 writes the first from table version 8 on.
const STREAMER_V2: &str = "streamer.checkpoint.key.v2";
const STREAMER_V1: &str = "deltastreamer.checkpoint.key";
/// Names the Kafka cluster that the offsets belong to.
pub(super) const CLUSTER_KEY: &str = "hoodoo.ingest.kafka.cluster";
/// Without the first three, a Streamer job that still has its `--checkpoint` would apply it again.
const CARRIED: [&str; 4] = [
    "streamer.checkpoint.reset.key.v2",
    "deltastreamer.checkpoint.reset_key",
    "deltastreamer.checkpoint.ignore_key",
    CLUSTER_KEY,
];

/// How commits name a source.
pub(super) enum Key {
    /// Under Streamer's keys, as `topic,0:120,1:98`.
    Topic(String),
    Own(String),
}

impl Key {
    pub fn named(kind: &str, name: &str) -> Self {
        Self::Own(format!("hoodoo.ingest.{kind}:{name}"))
    }

    fn position_in(&self, commit: CommitMetadata) -> Option<Position> {
        // A table service may repeat what it saw, which by the time of its commit can be out of date.
        if commit.is_of_service() {
            return None;
        }
        let mut extra = commit.extra_metadata;
        match self {
            Self::Own(key) => extra.remove(key).map(Position::from),
            Self::Topic(topic) => {
                let text = [STREAMER_V2, STREAMER_V1]
                    .iter()
                    .find_map(|key| extra.remove(*key).filter(|it| !it.is_empty()))?;
                extra.retain(|key, _| CARRIED.contains(&key.as_str()));
                (text.split_once(',')?.0 == topic).then_some(Position { text, extra })
            }
        }
    }
}

#[derive(Clone)]
struct Saved {
    time: String,
    position: Position,
}

/// What a run knows of its source's position, and how far it has looked.
pub(super) struct Ledger {
    key: Key,
    saved: Option<Saved>,
    /// The active commits that have no position.
    blank: HashSet<String>,
    /// Every write that was requested up to this time has been looked at.
    looked_to: Option<String>,
    is_overtaken: bool,
}

impl Ledger {
    pub fn open(key: Key, table: Option<&Table>) -> Result<Self> {
        let mut ledger =
            Self { key, saved: None, blank: HashSet::new(), looked_to: None, is_overtaken: false };
        if let Some(table) = table {
            // Without the lock, an archival may take a commit away between the listing and the reading.
            let mut look = || ledger.newest(table, &table.timeline()?);
            ledger.saved = look().or_else(|_| look()).context(|| "cannot find the source's position")?;
        }
        Ok(ledger)
    }

    pub fn position(&self) -> Option<&Position> {
        self.saved.as_ref().map(|saved| &saved.position)
    }

    pub fn advance(&mut self, time: &str, position: Position) {
        self.saved = Some(Saved { time: time.to_owned(), position });
    }

    pub fn is_archived(&self, timeline: &Timeline) -> bool {
        self.saved.as_ref().is_some_and(|saved| timeline.find(&saved.time).is_none())
    }

    /// Whether [`Self::check`] has failed, so that no further try can succeed.
    pub fn is_overtaken(&self) -> bool {
        self.is_overtaken
    }

    /// The extra metadata of a commit at `position`.
    pub fn entries(&self, position: &Position, table_version: u32) -> BTreeMap<String, String> {
        let keys = match &self.key {
            Key::Own(key) => vec![key.as_str()],
            Key::Topic(_) if table_version < 8 => vec![STREAMER_V1],
            Key::Topic(_) => vec![STREAMER_V1, STREAMER_V2],
        };
        let own = keys.into_iter().map(|key| (key.to_owned(), position.text.clone()));
        position.extra.clone().into_iter().chain(own).collect()
    }

    /// Fails unless the table is still at the position from which this run has read on.
    pub fn check(&mut self, table: &Table, timeline: &Timeline) -> Result<()> {
        let newest = self.newest(table, timeline)?;
        let text = |saved: &Option<Saved>| saved.as_ref().map(|saved| saved.position.text.clone());
        if text(&newest) == text(&self.saved) {
            self.saved = newest;
            return Ok(());
        }
        self.is_overtaken = true;
        Err(Error::conflict(
            match newest.filter(|new| self.saved.as_ref().is_none_or(|old| new.time > old.time)) {
                Some(Saved { time, .. }) => {
                    format!("another ingester of the same source has committed {time}; run only one")
                }
                None => {
                    "a commit of this ingester has been undone; start it again to go on from there".to_owned()
                }
            },
        ))
    }

    fn newest(&mut self, table: &Table, timeline: &Timeline) -> Result<Option<Saved>> {
        self.blank.retain(|time| timeline.find(time).is_some());
        let mut newest = self.newest_active(timeline)?;
        // Archival may have gone past a savepoint.
        if newest.as_ref().is_none_or(|saved| savepoints(timeline).any(|time| time == saved.time)) {
            let kept = self.saved.clone().filter(|saved| timeline.is_committed(&saved.time));
            let since = self.looked_to.as_deref().filter(|_| kept.is_some() == self.saved.is_some());
            let archived = self.newest_archived(table, timeline, since)?;
            newest = [newest, kept, archived].into_iter().flatten().max_by(|a, b| a.time.cmp(&b.time));
        }
        let done =
            timeline.entries().iter().take_while(|entry| entry.is_completed() || !entry.action.writes_data());
        self.looked_to =
            done.filter(|entry| entry.action.writes_data()).last().map(|entry| entry.time.clone());
        Ok(newest)
    }

    fn newest_active(&mut self, timeline: &Timeline) -> Result<Option<Saved>> {
        for entry in timeline.completed_writes().rev() {
            if self.saved.as_ref().is_some_and(|saved| saved.time == entry.time) {
                return Ok(self.saved.clone());
            }
            if !self.blank.contains(&entry.time) {
                match self.key.position_in(timeline.read(entry)?) {
                    Some(position) => return Ok(Some(Saved { time: entry.time.clone(), position })),
                    None => self.blank.insert(entry.time.clone()),
                };
            }
        }
        Ok(None)
    }

    fn newest_archived(
        &self,
        table: &Table,
        timeline: &Timeline,
        since: Option<&str>,
    ) -> Result<Option<Saved>> {
        let since = since.unwrap_or_default();
        if timeline.archived_before().is_none_or(|first_active| first_active <= since) {
            return Ok(None);
        }
        for (time, write) in archived::writes_since(table.storage(), table.config(), since)?.into_iter().rev()
        {
            if let Some(position) = self.key.position_in(write.record()?) {
                return Ok(Some(Saved { time, position }));
            }
        }
        Ok(None)
    }
}
