//! A delta commit that is being put together.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use hoodoo_format::metadata::{BLOOM_FILTERS, COLUMN_STATS, FILES, Listing, RECORD_INDEX, Record, keys};

use super::batch::{Batch, Route};
use super::{Group, IndexedColumn, MetadataTable, Room, has, record_index};
use crate::error::Result;
use crate::table::Table;

pub(super) struct Draft {
    pub(super) instant: String,
    pub(super) batch: Batch,
    /// The file groups of each index that has been listed.
    listed: BTreeMap<String, Vec<Group>>,
    /// By index and by the start of the file ids, which is empty for all of an index's groups.
    routes: BTreeMap<(String, String), (Route, Vec<Group>)>,
}

impl Draft {
    pub(super) fn new(metadata: &MetadataTable, instant: &str, room: Room) -> Self {
        let batch = Batch::new(instant, metadata.shape, room);
        Self { instant: instant.to_owned(), batch, listed: BTreeMap::new(), routes: BTreeMap::new() }
    }

    pub(super) fn groups(&mut self, metadata: &MetadataTable, index: &str) -> Result<&[Group]> {
        Ok(match self.listed.entry(index.to_owned()) {
            Entry::Occupied(listed) => listed.into_mut(),
            Entry::Vacant(unlisted) => unlisted.insert(metadata.groups(index)?),
        })
    }

    pub(super) fn routed_groups(&self) -> impl Iterator<Item = &Group> {
        self.routes.values().flat_map(|(_, groups)| groups)
    }

    pub(super) fn route(&mut self, metadata: &MetadataTable, index: &str) -> Result<Route> {
        self.route_to(metadata, index, "")
    }

    /// The way to the record index's groups for the keys of one partition.
    pub(super) fn route_keys(&mut self, metadata: &MetadataTable, partition: &str) -> Result<Route> {
        let prefix = record_index::prefix_for(self.groups(metadata, RECORD_INDEX)?, partition);
        self.route_to(metadata, RECORD_INDEX, &prefix)
    }

    pub(super) fn route_to(&mut self, metadata: &MetadataTable, index: &str, prefix: &str) -> Result<Route> {
        let key = (index.to_owned(), prefix.to_owned());
        if let Some((route, _)) = self.routes.get(&key) {
            return Ok(*route);
        }
        let groups = self.members(metadata, index, prefix)?;
        let route = self.batch.route(index, &groups)?;
        self.routes.insert(key, (route, groups));
        Ok(route)
    }

    fn members(&mut self, metadata: &MetadataTable, index: &str, prefix: &str) -> Result<Vec<Group>> {
        let all = self.groups(metadata, index)?;
        let mut members = record_index::with_prefix(all, prefix).to_vec();
        if members.is_empty() && index == RECORD_INDEX && record_index::is_partitioned(all) {
            // A new partition gets one group, which its first log brings into being.
            let file_id = format!("{prefix}0000-0");
            members.push(Group {
                partition: index.to_owned(),
                file_id,
                slice: None,
                log_versions: BTreeMap::new(),
            });
        }
        Ok(members)
    }

    /// Lists the groups again, and says whether the records so far are still bound for the right ones.
    pub(super) fn refresh(&mut self, metadata: &MetadataTable) -> Result<bool> {
        self.listed.clear();
        for ((index, prefix), (route, _)) in std::mem::take(&mut self.routes) {
            let groups = self.members(metadata, &index, &prefix)?;
            if !self.batch.leads_to(route, &groups) {
                return Ok(false);
            }
            self.routes.insert((index, prefix), (route, groups));
        }
        Ok(self.batch.shape() == metadata.shape)
    }

    /// Lists files by partition, name and length; one without a length is taken off the list. Call it once.
    pub(super) fn list<'a>(
        &mut self,
        metadata: &MetadataTable,
        files: impl Iterator<Item = (&'a str, &'a str, Option<u64>)>,
    ) -> Result<()> {
        self.list_and_drop(metadata, files, &[])
    }

    /// The same, and takes the partitions `dropped` off the list.
    pub(super) fn list_and_drop<'a>(
        &mut self,
        metadata: &MetadataTable,
        files: impl Iterator<Item = (&'a str, &'a str, Option<u64>)>,
        dropped: &[String],
    ) -> Result<()> {
        let route = self.route(metadata, FILES)?;
        let mut listings = BTreeMap::<&str, Listing>::new();
        for (partition, name, size) in files {
            listings.entry(keys::partition_name(partition)).or_default().insert(name.to_owned(), size);
        }
        let grown = listings.iter().filter(|(_, listing)| listing.values().any(Option::is_some));
        let mut partitions: Listing = grown.map(|(name, _)| ((*name).to_owned(), Some(0))).collect();
        for name in dropped.iter().map(|partition| keys::partition_name(partition)) {
            partitions.insert(name.to_owned(), None);
            listings.remove(name);
            self.batch.delete_all(route, [name])?;
        }
        self.batch.put(route, keys::ALL_PARTITIONS, &Record::Partitions(partitions))?;
        listings
            .into_iter()
            .try_for_each(|(name, listing)| self.batch.put(route, name, &Record::Files(listing)))
    }

    /// Removes the statistics and the bloom filter of a file that is gone.
    pub(super) fn forget(
        &mut self,
        metadata: &MetadataTable,
        table: &Table,
        columns: &[IndexedColumn],
        partition: &str,
        name: &str,
    ) -> Result<()> {
        if has(table, COLUMN_STATS) {
            let keys: Vec<_> =
                columns.iter().map(|column| keys::column_stats(&column.path, partition, name)).collect();
            let route = self.route(metadata, COLUMN_STATS)?;
            self.batch.delete_all(route, keys.iter().map(String::as_str))?;
        }
        if has(table, BLOOM_FILTERS) && !is_log(name) {
            let route = self.route(metadata, BLOOM_FILTERS)?;
            self.batch.delete_all(route, [keys::bloom_filter(partition, name).as_str()])?;
        }
        Ok(())
    }
}

pub(super) fn is_log(name: &str) -> bool {
    name.starts_with('.')
}
