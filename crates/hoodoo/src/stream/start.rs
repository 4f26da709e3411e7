//! Where a stream begins.

use std::sync::Arc;

use hoodoo_format::instant::Action;

use super::Settings;
use super::feed::Feed;
use super::monitor::settled;
use super::position::{Issued, Position};
use crate::error::{Error, Result};
use crate::read::past::check_whole;
use crate::table::Table;
use crate::timeline::{Span, Timeline, archived};
use crate::view::View;

/// Where a stream without a saved position begins.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Start {
    /// With the table's current rows.
    #[default]
    Snapshot,
    /// With the first commit; or with the current rows, if the table has been cleaned or archived.
    Earliest,
    /// With the next commit to complete.
    Latest,
    /// With the commits that completed at this instant time or later.
    At(String),
}

impl Start {
    /// Reads `snapshot`, `earliest`, `latest`, or a time as [`Span::resolve`] does.
    pub fn parse(table: &Table, text: &str) -> Result<Self> {
        Ok(match text.trim().to_ascii_lowercase().as_str() {
            "snapshot" => Self::Snapshot,
            "latest" => Self::Latest,
            _ => Span::resolve(table, &table.timeline()?, Some(text), None)?
                .from
                .map_or(Self::Earliest, Self::At),
        })
    }
}

pub(super) fn feed(
    table: &Table,
    settings: &Arc<Settings>,
    from: &Start,
    saved: Option<Position>,
) -> Result<Feed> {
    match saved {
        Some(position) => {
            check_fit(table, settings, &position).and_then(|()| resume(table, settings, position))
        }
        None => begin(table, settings, from),
    }
}

pub(super) fn resume(table: &Table, settings: &Arc<Settings>, position: Position) -> Result<Feed> {
    let instant = position.issued_instant().unwrap_or_default().to_owned();
    if let Some(feed) = Feed::start(table, settings, position, None)? {
        return Ok(feed);
    }
    settings
        .gaps
        .meet(format_args!("files of the snapshot at {instant} were cleaned before they were delivered"))?;
    begin(table, settings, &Start::Snapshot)
}

fn begin(table: &Table, settings: &Arc<Settings>, from: &Start) -> Result<Feed> {
    let (timeline, range) = (settled(table, |_| false)?, Span { from: None, to: settings.to.clone() });
    let with_snapshot = match from {
        Start::Earliest => !has_whole_history(table, &timeline)?,
        from => *from == Start::Snapshot,
    };
    let past = range.to.as_deref().filter(|_| with_snapshot).map(|to| timeline.at(to)).transpose()?.flatten();
    let mut position = Position::new(&table.config().name, Issued::default());
    match from {
        Start::At(time) if range.to.as_ref().is_some_and(|to| to < time) => {
            return Err(Error::usage(format!("the stream would start at {time}, after its end")));
        }
        Start::At(time) => position.from = Some(time.clone()),
        Start::Latest => position.issued = Issued::all(&timeline),
        _ if past.is_some() => {
            let archived = archived::writes_since(table.storage(), table.config(), "")?;
            let active = timeline.entries().iter().map(|entry| &entry.instant);
            let instants = archived.values().map(|write| &write.instant).chain(active);
            position.issued = Issued::among("", instants, &range);
        }
        _ if with_snapshot => position.issued = Issued::all(&timeline),
        _ => {}
    }
    let feed = Feed::start(table, settings, position, with_snapshot.then_some(&timeline))?;
    if let Some((past, to)) = past.zip(range.to) {
        check_whole(table, &View::new(table.storage(), &past)?, &to)?;
    }
    feed.ok_or_else(|| Error::failed("the table was cleaned while its snapshot was being listed"))
}

fn has_whole_history(table: &Table, timeline: &Timeline) -> Result<bool> {
    let is_cleaned = timeline.entries().iter().any(|entry| entry.action == Action::Clean);
    Ok(!is_cleaned && table.storage().list(&table.config().archive_dir())?.files.is_empty())
}

fn check_fit(table: &Table, settings: &Settings, position: &Position) -> Result<()> {
    let name = &table.config().name;
    if position.table != *name {
        return Err(Error::usage(format!(
            "the saved position is in the table {}, not in {name}",
            position.table
        )));
    }
    match &position.reading {
        Some(at) if at.commit.is_some() && at.changes != settings.changes => Err(Error::usage(format!(
            "the saved position is inside a commit that was being read {} --changes, and must be finished that way",
            if at.changes { "with" } else { "without" }
        ))),
        _ => Ok(()),
    }
}
