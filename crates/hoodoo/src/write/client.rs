//! Client ids, by which Flink tells a table's several writers apart.

use chrono::TimeDelta;

use crate::error::Result;
use crate::storage::{FileInfo, Storage};
use crate::table::Table;

const FOLDER: &str = ".hoodie/.aux/.ids";
/// Flink renews its file every minute.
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
    storage: Storage,
    path: String,
}

impl Registration {
    pub fn new(table: &Table, id: &str) -> Result<Self> {
        let registration = Self { storage: table.storage().clone(), path: format!("{FOLDER}/_{id}") };
        registration.storage.put(&registration.path, "").map(|()| registration)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // Left behind, it expires.
        let _ = self.storage.delete(&self.path);
    }
}
