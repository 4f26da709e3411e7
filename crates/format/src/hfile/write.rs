use std::ops::Range;

use prost::Message;

use super::{
    CELL_VERSION_INFO, FILE_INFO_PREFIX, FileInfo, InfoEntry, MAJOR_VERSION, SCHEMA_INFO, TRAILER_LEN,
    TRAILER_MAGIC, Trailer, block,
};
use crate::bloom::{self, BloomFilter};
use crate::wire::Put;
use crate::{Error, Result};

/// Java's default. A look-up inflates one block.
const DATA_BLOCK_LEN: usize = 1 << 20;
/// What follows the row in HBase's cell key: no family, the latest timestamp, and the type `Put`.
const KEY_TAIL: [u8; 10] = [0, 0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 4];
const COMPARATOR: &str = "org.apache.hudi.io.storage.HoodieHBaseKVComparator";
const MINOR_VERSION: u8 = 3;

/// Builds a gzipped HFile.
#[derive(Debug, Default)]
pub struct Writer {
    file: Vec<u8>,
    /// The bytes that were taken off the front of `file`.
    taken: usize,
    /// The cells of the block being filled.
    cells: Vec<u8>,
    first_key: Range<usize>,
    first_row: Vec<u8>,
    last_row: Vec<u8>,
    index: Vec<u8>,
    data_blocks: u32,
    last_data_offset: Option<usize>,
    count: usize,
    key_bytes: usize,
    value_bytes: usize,
    uncompressed_len: usize,
}

impl Writer {
    /// Adds a cell. Keys must ascend by their bytes.
    pub fn append(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        if key.is_empty() || key.len() > i16::MAX as usize {
            return Err(Error::unsupported(format!("an HFile cannot hold a key of {} bytes", key.len())));
        }
        if key <= self.last_row.as_slice() {
            return Err(Error::malformed(format!("HFile key {} is out of order", key.escape_ascii())));
        }
        let key_len = 2 + key.len() + KEY_TAIL.len();
        if self.cells.is_empty() {
            self.first_key = 8..8 + key_len;
        }
        self.cells.be_len(key_len);
        self.cells.be_len(value.len());
        write_cell_key(&mut self.cells, key);
        self.cells.extend_from_slice(value);
        block::write_vint(&mut self.cells, 0);

        if self.count == 0 {
            key.clone_into(&mut self.first_row);
        }
        key.clone_into(&mut self.last_row);
        self.count += 1;
        self.key_bytes += key_len;
        self.value_bytes += value.len();
        if self.cells.len() >= DATA_BLOCK_LEN { self.end_data_block() } else { Ok(()) }
    }

    /// Takes the bytes that are final so far, so that a large file need not be held.
    pub fn take(&mut self) -> Vec<u8> {
        self.taken += self.file.len();
        std::mem::take(&mut self.file)
    }

    fn position(&self) -> usize {
        self.taken + self.file.len()
    }

    fn end_data_block(&mut self) -> Result<()> {
        let offset = self.position();
        block::write(&mut self.file, block::DATA, self.last_data_offset, &self.cells)?;
        let entry = index_entry(offset..self.position(), &self.cells[self.first_key.clone()]);
        self.index.extend(entry);
        self.data_blocks += 1;
        self.last_data_offset = Some(offset);
        self.uncompressed_len += block::HEADER_LEN + self.cells.len();
        self.cells.clear();
        Ok(())
    }

    /// Ends the file in the form that a log block holds. `schema_json` is the Avro schema of the values.
    pub fn finish(self, schema_json: &str) -> Result<Vec<u8>> {
        self.end(schema_json, None)
    }

    /// Ends it as a base file, in which Java expects a key range and a bloom filter. Look-ups go by the
    /// index, so the filter is one that lets every key through.
    pub fn finish_base_file(self, schema_json: &str) -> Result<Vec<u8>> {
        self.end(schema_json, Some(BloomFilter::all_ones().to_base64()))
    }

    fn end(mut self, schema_json: &str, filter: Option<String>) -> Result<Vec<u8>> {
        if !self.cells.is_empty() {
            self.end_data_block()?;
        }
        let mut meta_index = Vec::new();
        if let Some(filter) = &filter {
            let offset = self.position();
            block::write(&mut self.file, block::META, None, filter.as_bytes())?;
            meta_index = index_entry(offset..self.position(), b"bloomFilter");
            self.uncompressed_len += block::HEADER_LEN + filter.len() + meta_index.len();
        }
        let root_index_offset = self.position();
        block::write(&mut self.file, block::ROOT_INDEX, None, &self.index)?;
        // The index of meta blocks is there even when it is empty.
        block::write(&mut self.file, block::ROOT_INDEX, Some(root_index_offset), &meta_index)?;
        let file_info_offset = self.position();
        let info = self.file_info(schema_json, filter.is_some());
        block::write(&mut self.file, block::FILE_INFO, None, &info)?;

        let uncompressed_len = self.uncompressed_len + 2 * block::HEADER_LEN + info.len() + TRAILER_LEN;
        let trailer = Trailer {
            file_info_offset: Some(file_info_offset as u64),
            root_index_offset: Some(root_index_offset as u64),
            uncompressed_index_len: Some(self.index.len() as u64),
            uncompressed_len: Some(uncompressed_len as u64),
            root_index_entries: Some(self.data_blocks),
            meta_blocks: Some(filter.is_some().into()),
            cells: Some(self.count as u64),
            index_levels: Some(1),
            first_data_offset: Some(self.last_data_offset.map_or(u64::MAX, |_| 0)),
            last_data_offset: Some(self.last_data_offset.map_or(u64::MAX, |offset| offset as u64)),
            comparator: Some(COMPARATOR.to_owned()),
            codec: Some(block::GZIP),
        };
        let end = self.file.len() + TRAILER_LEN;
        self.file.extend_from_slice(TRAILER_MAGIC);
        self.file.extend(trailer.encode_length_delimited_to_vec());
        self.file.resize(end - 4, 0);
        self.file.extend([MINOR_VERSION, 0, 0, MAJOR_VERSION]);
        Ok(self.file)
    }

    fn file_info(&self, schema_json: &str, is_base_file: bool) -> Vec<u8> {
        let mean = |total: usize| (total.checked_div(self.count).unwrap_or(0) as i32).to_be_bytes().to_vec();
        let mut last_key = Vec::new();
        write_cell_key(&mut last_key, &self.last_row);
        let entries = [
            (CELL_VERSION_INFO, Some(1i32.to_be_bytes().to_vec())),
            ("MAX_MEMSTORE_TS_KEY", Some(vec![0; 8])),
            ("bloomFilterTypeCode", is_base_file.then(|| bloom::SIMPLE.into())),
            ("hfile.AVG_KEY_LEN", Some(mean(self.key_bytes))),
            ("hfile.AVG_VALUE_LEN", Some(mean(self.value_bytes))),
            ("hfile.CREATE_TIME_TS", Some(vec![0; 8])),
            ("hfile.LASTKEY", (self.count > 0).then_some(last_key)),
            ("maxRecordKey", is_base_file.then(|| self.last_row.clone())),
            ("minRecordKey", is_base_file.then(|| self.first_row.clone())),
            (SCHEMA_INFO, Some(schema_json.into())),
        ];
        let entries = entries
            .into_iter()
            .filter_map(|(name, value)| Some(InfoEntry { name: name.into(), value: value? }));
        [&FILE_INFO_PREFIX[..], &FileInfo { entries: entries.collect() }.encode_length_delimited_to_vec()]
            .concat()
    }
}

fn index_entry(block: Range<usize>, key: &[u8]) -> Vec<u8> {
    let mut entry = Vec::new();
    entry.be_i64(block.start as i64);
    entry.be_len(block.len());
    block::write_vint(&mut entry, key.len());
    entry.extend_from_slice(key);
    entry
}

fn write_cell_key(out: &mut Vec<u8>, row: &[u8]) {
    out.extend_from_slice(&(row.len() as u16).to_be_bytes());
    out.extend_from_slice(row);
    out.extend_from_slice(&KEY_TAIL);
}
