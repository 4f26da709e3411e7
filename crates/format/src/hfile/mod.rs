//! HFile, the sorted key-value format of the metadata table's base files and log blocks.
//!
//! The writer keeps to HBase 2.4's layout, which every Hudi release reads. The reader also takes what
//! Hudi's own writer has made since 1.1.

mod block;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub use read::{DataBlock, Reader};
pub use write::Writer;

const TRAILER_MAGIC: &[u8; 8] = b"TRABLK\"$";
const TRAILER_LEN: usize = 4096;
const MAJOR_VERSION: u8 = 3;
const FILE_INFO_PREFIX: &[u8; 4] = b"PBUF";
const SCHEMA_INFO: &str = "schema";
/// Where this entry holds 1, a version number follows every cell.
const CELL_VERSION_INFO: &str = "KEY_VALUE_VERSION";

#[derive(Clone, PartialEq, prost::Message)]
struct Trailer {
    #[prost(uint64, optional, tag = "1")]
    file_info_offset: Option<u64>,
    #[prost(uint64, optional, tag = "2")]
    root_index_offset: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    uncompressed_index_len: Option<u64>,
    #[prost(uint64, optional, tag = "4")]
    uncompressed_len: Option<u64>,
    #[prost(uint32, optional, tag = "5")]
    root_index_entries: Option<u32>,
    #[prost(uint32, optional, tag = "6")]
    meta_blocks: Option<u32>,
    #[prost(uint64, optional, tag = "7")]
    cells: Option<u64>,
    #[prost(uint32, optional, tag = "8")]
    index_levels: Option<u32>,
    #[prost(uint64, optional, tag = "9")]
    first_data_offset: Option<u64>,
    #[prost(uint64, optional, tag = "10")]
    last_data_offset: Option<u64>,
    #[prost(string, optional, tag = "11")]
    comparator: Option<String>,
    #[prost(uint32, optional, tag = "12")]
    codec: Option<u32>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct FileInfo {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<InfoEntry>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct InfoEntry {
    #[prost(bytes = "vec", required, tag = "1")]
    name: Vec<u8>,
    #[prost(bytes = "vec", required, tag = "2")]
    value: Vec<u8>,
}

impl FileInfo {
    fn get(&self, name: &str) -> Option<&[u8]> {
        self.entries.iter().find(|entry| entry.name == name.as_bytes()).map(|entry| entry.value.as_slice())
    }
}
