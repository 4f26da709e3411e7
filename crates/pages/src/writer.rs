//! Lays encoded chunks out as a Parquet file. The caller stores the bytes.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::encoded::{EncodedChunk, Summary};
use crate::error::{Error, Result};
use crate::schema::{FileSchema, Leaf};
use crate::{page, page_index, thrift};

pub(crate) const MAGIC: &[u8] = b"PAR1";

/// parquet-mr drops a chunk's bounds when the two pass 4096 bytes.
pub(crate) const FOOTER_BOUND_BYTES: usize = 2000;

/// In the form that parquet-mr parses; it distrusts the statistics of a writer whose name it cannot.
const CREATED_BY: &str = concat!("hoodoo version ", env!("CARGO_PKG_VERSION"), " (build release)");

/// Builds one file, row group by row group.
#[derive(Debug)]
pub struct FileWriter {
    schema: Arc<FileSchema>,
    row_groups: Vec<RowGroup>,
    summaries: Vec<Summary>,
    written: u64,
    column_indexes: Vec<u8>,
    offset_indexes: Vec<u8>,
}

#[derive(Debug)]
struct RowGroup {
    rows: usize,
    chunks: Vec<Placed>,
}

/// What the footer says of a chunk.
#[derive(Debug)]
struct Placed {
    start: u64,
    data_start: u64,
    codec: i32,
    data_pages: usize,
    /// With bounds as statistics state them.
    summary: Summary,
    column_index: Range<usize>,
    offset_index: Range<usize>,
}

impl FileWriter {
    /// Starts a file.
    pub fn new(schema: Arc<FileSchema>) -> Self {
        let summaries = vec![Summary::default(); schema.leaves().len()];
        Self {
            schema,
            row_groups: Vec::new(),
            summaries,
            written: 0,
            column_indexes: Vec::new(),
            offset_indexes: Vec::new(),
        }
    }

    /// The rows so far.
    pub fn rows(&self) -> u64 {
        self.row_groups.iter().map(|group| group.rows as u64).sum()
    }

    /// The bytes handed out so far.
    pub fn written_bytes(&self) -> u64 {
        self.written
    }

    /// The totals so far of each leaf.
    pub fn summaries(&self) -> &[Summary] {
        &self.summaries
    }

    /// Adds a row group of one chunk for each leaf, and returns the file's next bytes.
    pub fn add_row_group(&mut self, chunks: Vec<EncodedChunk>) -> Result<Vec<Bytes>> {
        let rows = chunks.first().map_or(0, EncodedChunk::rows);
        let kinds = self.schema.leaves().iter().map(|leaf| (leaf.kind, rows));
        if rows == 0 || !kinds.eq(chunks.iter().map(|chunk| (chunk.kind, chunk.rows))) {
            return Err(Error::Unwritable("the columns of a row group differ in their rows or types".into()));
        }
        let mut bytes: Vec<_> = self.start().into_iter().collect();
        let mut placed = Vec::with_capacity(chunks.len());
        for (chunk, total) in chunks.into_iter().zip(&mut self.summaries) {
            let (column_index_start, offset_index_start) =
                (self.column_indexes.len(), self.offset_indexes.len());
            page_index::write_statistics(&chunk.entries, chunk.kind, &mut self.column_indexes);
            page_index::write_offsets(&chunk.entries, self.written, &mut self.offset_indexes);
            let bounds = chunk
                .summary
                .bounds
                .as_ref()
                .and_then(|bounds| bounds.for_statistics(chunk.kind, FOOTER_BOUND_BYTES));
            placed.push(Placed {
                start: self.written,
                data_start: self.written + chunk.entries.first().map_or(0, |page| page.offset),
                codec: chunk.codec as i32,
                data_pages: chunk.entries.len(),
                summary: Summary { bounds, ..chunk.summary },
                column_index: column_index_start..self.column_indexes.len(),
                offset_index: offset_index_start..self.offset_indexes.len(),
            });
            self.written += chunk.summary.stored_bytes;
            total.add(&chunk.summary, chunk.kind);
            bytes.extend_from_slice(chunk.pages());
        }
        self.row_groups.push(RowGroup { rows, chunks: placed });
        Ok(bytes)
    }

    fn start(&mut self) -> Option<Bytes> {
        (self.written == 0).then(|| {
            self.written = MAGIC.len() as u64;
            Bytes::from_static(MAGIC)
        })
    }

    /// Returns the file's last bytes: the page indexes, and the footer with these key-value pairs.
    pub fn finish(mut self, pairs: &[(&str, &str)]) -> Vec<u8> {
        let mut tail =
            [&self.start().unwrap_or_default()[..], &self.column_indexes, &self.offset_indexes].concat();
        let footer_start = tail.len();
        thrift::put_struct(&mut tail, |file| {
            file.i32(1, 1);
            file.list(2, thrift::STRUCT, &self.schema.elements, |out, element| {
                out.extend_from_slice(element)
            });
            file.i64(3, self.rows());
            file.structs(4, &self.row_groups, |fields, group| self.write_row_group(fields, group));
            file.structs(5, pairs, |pair, (key, value)| {
                pair.binary(1, key.as_bytes());
                pair.binary(2, value.as_bytes());
            });
            file.binary(6, CREATED_BY.as_bytes());
            file.structs(7, self.schema.leaves(), |order, _| order.nested(1, |_type_defined| {}));
        });
        let length = (tail.len() - footer_start) as u32;
        tail.extend_from_slice(&length.to_le_bytes());
        tail.extend_from_slice(MAGIC);
        tail
    }

    fn write_row_group(&self, fields: &mut thrift::Fields<'_>, group: &RowGroup) {
        let offset_indexes_start = self.written + self.column_indexes.len() as u64;
        fields.structs(1, group.chunks.iter().zip(self.schema.leaves()), |fields, (chunk, leaf)| {
            fields.i64(2, chunk.start);
            fields.nested(3, |fields| chunk.write_metadata(fields, leaf));
            fields.i64(4, offset_indexes_start + chunk.offset_index.start as u64);
            fields.i32(5, chunk.offset_index.len() as i32);
            if !chunk.column_index.is_empty() {
                fields.i64(6, self.written + chunk.column_index.start as u64);
                fields.i32(7, chunk.column_index.len() as i32);
            }
        });
        fields.i64(2, group.chunks.iter().map(|chunk| chunk.summary.uncompressed_bytes).sum());
        fields.i64(3, group.rows as u64);
        fields.i64(5, group.chunks.first().map_or(0, |chunk| chunk.start));
        fields.i64(6, group.chunks.iter().map(|chunk| chunk.summary.stored_bytes).sum());
    }
}

impl Placed {
    fn write_metadata(&self, fields: &mut thrift::Fields<'_>, leaf: &Leaf) {
        let has_dictionary = self.data_start > self.start;
        let encoding = if has_dictionary { page::PLAIN_DICTIONARY } else { page::PLAIN };
        fields.i32(1, leaf.kind.physical() as i32);
        fields.list(2, thrift::I32, [encoding, page::RLE], |out, encoding| {
            thrift::put_int(out, encoding.into())
        });
        fields.list(3, thrift::BINARY, &leaf.path, |out, name| thrift::put_binary(out, name.as_bytes()));
        fields.i32(4, self.codec);
        fields.i64(5, self.summary.slots);
        fields.i64(6, self.summary.uncompressed_bytes);
        fields.i64(7, self.summary.stored_bytes);
        fields.i64(9, self.data_start);
        if has_dictionary {
            fields.i64(11, self.start);
        }
        fields.nested(12, |statistics| {
            statistics.i64(3, self.summary.nulls);
            if let Some(bounds) = &self.summary.bounds {
                statistics.binary(5, &bounds.max);
                statistics.binary(6, &bounds.min);
            }
        });
        let counts = [(page::DICTIONARY_PAGE, 1), (page::DATA_PAGE, self.data_pages)];
        fields.structs(13, &counts[usize::from(!has_dictionary)..], |count, &(page_type, pages)| {
            count.i32(1, page_type);
            count.i32(2, encoding);
            count.i32(3, pages as i32);
        });
    }
}
