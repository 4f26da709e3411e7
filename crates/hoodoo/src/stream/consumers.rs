//! The consumers whose positions are kept with a table, and what they still need of it.

use chrono::{DateTime, Utc};
use hoodoo_format::instant::{Instant, parse_time};
use serde::Serialize;

use super::checkpoint::{Lease, Saved, lock};
use crate::error::{Error, Result};
use crate::storage::Storage;
use crate::table::Table;
use crate::timeline::{Span, Timeline, archived};

const FOLDER: &str = ".hoodie/.aux/hoodoo-consumers";
const EXTENSION: &str = ".json";
const LONGEST_NAME: usize = 128;

/// A named consumer, and how far behind it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Consumer {
    /// Its name.
    pub name: String,
    /// When it last saved its position, in RFC 3339.
    pub seen_at: String,
    /// When cleaning and archival stop waiting for it, unless it runs again.
    pub expires_at: String,
    /// Whether that time has passed.
    pub is_expired: bool,
    /// Whether it has yet to finish the snapshot that it started with.
    pub is_in_snapshot: bool,
    /// The completed commits that it has not read whole, those of table services included.
    pub commits_behind: u64,
    /// The requested time of the first of them to complete.
    pub oldest_unread: Option<String>,
    /// How long ago that completed.
    pub seconds_behind: u64,
}

/// The consumers of `table`, by name.
pub fn consumers(table: &Table) -> Result<Vec<Consumer>> {
    let (saved, timeline, now) = (all(table)?, table.timeline()?, table.clock().now());
    let describe = |(name, Saved { position, lease, .. }): (String, Saved)| {
        let archived =
            archived::writes_since(table.storage(), table.config(), position.issued.whole_before())?;
        let archived =
            archived.values().map(|write| &write.instant).filter(|it| timeline.find(&it.time).is_none());
        let archived = archived.filter(|write| position.awaits(write));
        let unread: Vec<_> = position.unread(&timeline).map(|write| &write.instant).chain(archived).collect();
        let oldest = unread.iter().min_by_key(|write| Span::place(write));
        let age =
            oldest.and_then(|it| Some(table.config().zone.wall_time(now) - parse_time(Span::place(it))?));
        let is_expired = !is_live(lease.as_ref(), now);
        let (seen_at, expires_at) = lease.map(|lease| (lease.seen_at, lease.expires_at)).unwrap_or_default();
        Ok(Consumer {
            name,
            seen_at,
            expires_at,
            is_expired,
            is_in_snapshot: position.reading.as_ref().is_some_and(|reading| reading.commit.is_none()),
            commits_behind: unread.len() as u64,
            oldest_unread: oldest.map(|write| write.time.clone()),
            seconds_behind: age.map_or(0, |age| age.num_seconds().max(0).unsigned_abs()),
        })
    };
    saved.into_iter().map(describe).collect()
}

/// Forgets a consumer that is not running, and says whether there was one.
pub fn remove_consumer(table: &Table, name: &str) -> Result<bool> {
    let (folder, name) = (folder(table), file_name(name)?);
    if folder.head(&name)?.is_none() {
        return Ok(false);
    }
    let _lock = lock(&folder, &name)?;
    folder.delete(&name)
}

/// The oldest completed write that a live consumer has not read, and that consumer's name.
///
/// A consumer needs the table as each of its unread writes found it, so nothing that those superseded may go.
pub(crate) fn slowest_consumer(table: &Table, timeline: &Timeline) -> Result<Option<(String, Instant)>> {
    let now = table.clock().now();
    let live = all(table)?.into_iter().filter(|(_, saved)| is_live(saved.lease.as_ref(), now));
    let unread = live
        .filter_map(|(name, saved)| Some((name, saved.position.unread(timeline).next()?.instant.clone())));
    Ok(unread.min_by(|a, b| a.1.time.cmp(&b.1.time)))
}

fn is_live(lease: Option<&Lease>, now: DateTime<Utc>) -> bool {
    let end = lease.and_then(|lease| DateTime::parse_from_rfc3339(&lease.expires_at).ok());
    end.is_none_or(|end| now < end)
}

/// One that cannot be read is an error, since nobody can tell what it needs.
fn all(table: &Table) -> Result<Vec<(String, Saved)>> {
    let (folder, mut all) = (folder(table), Vec::new());
    for file in folder.list("")?.files {
        let Some(name) = file.name.strip_suffix(EXTENSION).filter(|name| is_name(name)) else { continue };
        let Some(content) = folder.get_opt(&file.name)? else { continue };
        let remedy = format!("Remove it with hoodoo consumers --remove {name}, if that consumer is gone.");
        let saved =
            Saved::parse(&content, &folder.uri(&file.name)).map_err(|error| error.followed_by(remedy))?;
        all.push((name.to_owned(), saved));
    }
    Ok(all)
}

pub(super) fn folder(table: &Table) -> Storage {
    table.storage().child(FOLDER)
}

pub(super) fn file_name(name: &str) -> Result<String> {
    is_name(name).then(|| format!("{name}{EXTENSION}")).ok_or_else(|| {
        Error::usage(format!(
            "{name:?} cannot name a consumer: use up to {LONGEST_NAME} of the letters a to z, digits, '-', '_' and '.', \
             and do not start with '.'"
        ))
    })
}

fn is_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    (1..=LONGEST_NAME).contains(&name.len()) && !name.starts_with('.') && name.bytes().all(is_allowed)
}
