//! The one writer of Parquet base files, and the form in which rows reach it.

mod batches;
mod codecs;
mod destination;
mod key_index;
mod opened;
mod rolling;
mod scratch;
mod segment;
mod set_aside;
mod shredded;
mod spliced;
mod stored;

use hoodoo_pages::{Leaf, Summary};
use serde::{Deserialize, Serialize};

pub(crate) use self::batches::{BatchWriter, USUAL_COMPRESSION};
pub(crate) use self::codecs::Codecs;
pub(crate) use self::destination::{Destination, FileIds, NewFiles, Nowhere};
pub(crate) use self::key_index::{KEY_RANGE_KEYS, uses_bloom_index};
pub(crate) use self::opened::{Opened, Opener};
pub(crate) use self::rolling::{Ahead, RollingWriter, RowGroups, WriteSettings, rows_per_group};
pub(crate) use self::scratch::Scratch;
pub(crate) use self::segment::{Footprint, Queue, Segment, Workspace};
pub(crate) use self::set_aside::SetAside;
pub(crate) use self::shredded::Shredded;
pub(crate) use self::spliced::Spliced;
pub(crate) use self::stored::read_footer;

/// A base file that was written and synced, and is not yet committed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataFile {
    /// The folder, relative to the table root.
    pub partition: String,
    /// The file group.
    pub file_id: String,
    /// The name inside the partition folder.
    pub name: String,
    /// The length in bytes.
    pub size: u64,
    /// How many rows it holds.
    pub rows: u64,
    /// Every leaf column outside lists and maps.
    pub columns: Vec<ColumnStats>,
}

/// What one column of a file holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnStats {
    /// The names from the top-level field down, joined by dots.
    pub path: String,
    /// A lower and an upper bound as Parquet's PLAIN bytes, without a length. None only if all rows are
    /// null. NaN sorts last.
    pub bounds: Option<(Vec<u8>, Vec<u8>)>,
    /// Rows, null or not.
    pub values: u64,
    /// Null rows.
    pub nulls: u64,
    /// The stored size.
    pub compressed_bytes: u64,
    /// The size without compression.
    pub uncompressed_bytes: u64,
}

impl ColumnStats {
    pub(crate) fn new(leaf: &Leaf, summary: &Summary) -> Self {
        Self {
            path: leaf.name(),
            bounds: summary.bounds.clone().map(|bounds| (bounds.min, bounds.max)),
            values: summary.slots,
            nulls: summary.nulls,
            compressed_bytes: summary.stored_bytes,
            uncompressed_bytes: summary.uncompressed_bytes,
        }
    }
}
