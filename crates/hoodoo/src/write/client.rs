//! Client ids, by which Flink tells a table's several writers apart.

use std::time::Duration;

use chrono::TimeDelta;

use crate::error::Result;
use crate::storage::{FileInfo, Storage};
use crate::table::Table;
use crate::txn::Repeater;

const FOLDER: &str = ".hoodie/.aux/.ids";
/// As in Flink.
const RENEWAL: Duration = Duration::from_secs(60);
const DEAD_AFTER: TimeDelta = TimeDelta::minutes(5);

#[derive(Clone, Debug)]
pub(super) struct KnownClient {
    pub id: String,
    pub alive: bool,
}

pub(super) fn known(table: &Table) -> Result<Vec<KnownClient>> {
    let files = table.storage().list(FOLDER)?.files;
    let client = |file: &FileInfo| {
        Some(KnownClient {
            id: file.name.strip_prefix('_')?.to_owned(),
            alive: table.clock().now() - file.modified < DEAD_AFTER,
        })
    };
    Ok(files.iter().filter_map(client).collect())
}

/// The first dead writer's id, else the next of the series "", "1", "2" and so on.
pub(super) fn first_free(clients: &[KnownClient]) -> String {
    let next = || clients.iter().map(|client| client.id.parse::<u64>().unwrap_or(0).saturating_add(1)).max();
    let dead = clients.iter().find(|client| !client.alive).map(|client| client.id.clone());
    dead.or_else(|| next().map(|number| number.to_string())).unwrap_or_default()
}

/// Shows other writers that an id is in use, until it is dropped.
pub(super) struct Registration {
    pub id: String,
    storage: Storage,
    renewer: Option<Repeater>,
}

impl Registration {
    /// Takes the id that was `given`, or else the first free one. Under the table's lock, no two writers take one.
    pub fn new(table: &Table, given: Option<String>) -> Result<Self> {
        let id = given.map_or_else(|| known(table).map(|clients| first_free(&clients)), Ok)?;
        let (storage, path) = (table.storage().clone(), path(&id));
        let renew = move || storage.put(&path, "");
        renew()?;
        let renewer = Some(Repeater::start("client id", RENEWAL, renew)?);
        Ok(Self { id, storage: table.storage().clone(), renewer })
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.renewer = None;
        // Left behind, it expires.
        let _ = self.storage.delete(&path(&self.id));
    }
}

fn path(id: &str) -> String {
    format!("{FOLDER}/_{id}")
}
