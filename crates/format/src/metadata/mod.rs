//! The records of the metadata table: their keys, their Avro encoding and how they merge.

mod codec;
mod definitions;
pub mod keys;
mod schema;
mod stats;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

pub use definitions::{IndexDefinition, IndexDefinitions};
pub use schema::Shape;
pub use stats::{Stats, ValueType};

use crate::{Error, Result};

/// The partition that lists the table's partitions and files. Without it there is no metadata table.
pub const FILES: &str = "files";
pub const COLUMN_STATS: &str = "column_stats";
pub const PARTITION_STATS: &str = "partition_stats";
pub const BLOOM_FILTERS: &str = "bloom_filters";
pub const RECORD_INDEX: &str = "record_index";
/// What the name of every secondary index starts with.
pub const SECONDARY_INDEX_PREFIX: &str = "secondary_index_";

/// The value under one key.
#[derive(Debug, Clone, PartialEq)]
pub enum Record {
    Partitions(Listing),
    Files(Listing),
    ColumnStats(Stats),
    BloomFilter(Bloom),
    Location(Location),
    PartitionStats(Stats),
    SecondaryKey { deleted: bool },
}

/// Names with their sizes. `None` removes a name that an older record holds.
pub type Listing = BTreeMap<String, Option<u64>>;

/// A copy of the filter in a base file's footer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bloom {
    pub type_code: String,
    pub instant: String,
    /// The footer's base64 text.
    pub text: Vec<u8>,
    pub deleted: bool,
}

/// The file group that holds a record key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    /// Empty in an unpartitioned table.
    pub partition: String,
    pub file_id: String,
    /// The writing instant, read as a time in the writer's own zone.
    pub epoch_millis: i64,
}

impl Record {
    /// What a base file keeps of a merged record: with nothing older left, a tombstone has done its work.
    pub fn without_tombstones(mut self) -> Option<Self> {
        let deleted = match &mut self {
            Self::Partitions(listing) | Self::Files(listing) => {
                listing.retain(|_, size| size.is_some());
                false
            }
            Self::ColumnStats(stats) | Self::PartitionStats(stats) => stats.deleted,
            Self::BloomFilter(bloom) => bloom.deleted,
            Self::SecondaryKey { deleted } => *deleted,
            Self::Location(_) => false,
        };
        (!deleted).then_some(self)
    }

    /// The result of `newer` following this record under one key, as in Java's `HoodieMetadataPayload`.
    pub fn merge(self, newer: Self) -> Result<Self> {
        Ok(match (self, newer) {
            (Self::Partitions(older), Self::Partitions(newer)) => {
                Self::Partitions(merge_listings(older, newer))
            }
            (Self::Files(older), Self::Files(newer)) => Self::Files(merge_listings(older, newer)),
            (Self::ColumnStats(older), Self::ColumnStats(newer)) => Self::ColumnStats(older.merge(newer)?),
            (Self::PartitionStats(older), Self::PartitionStats(newer)) => {
                Self::PartitionStats(older.merge(newer)?)
            }
            (older, newer) if std::mem::discriminant(&older) == std::mem::discriminant(&newer) => newer,
            _ => return Err(Error::malformed("one key holds records of two types")),
        })
    }
}

fn merge_listings(mut older: Listing, newer: Listing) -> Listing {
    for (name, size) in newer {
        match older.entry(name) {
            Entry::Occupied(known) if size.is_none() => drop(known.remove()),
            // A log that is appended to only grows.
            Entry::Occupied(mut known) => *known.get_mut() = size.max(*known.get()),
            Entry::Vacant(unknown) => drop(unknown.insert(size)),
        }
    }
    older
}
