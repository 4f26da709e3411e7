//! Reads a Parquet file's footer, and finds the chunks that the kernels can take.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::Schema;
use bytes::Bytes;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{ColumnOrder, Encoding, Type as Physical};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::ColumnDescPtr;

use crate::bounds::Bounds;
use crate::chunk::{Chunk, Source, Span};
use crate::codec::Codec;
use crate::encoded::long_bounds;
use crate::error::{Result, damaged, unsigned};
use crate::page_index::read_offsets;
use crate::schema::{FileSchema, Leaf};
use crate::thrift::{self, Reader};
use crate::writer::MAGIC;

/// The size of the first reads. It covers the whole footer of most small files.
const READ_BYTES: u64 = 16 << 10;

/// Longer values among a footer's key-value pairs are not read.
const LONGEST_VALUE: u64 = 16 << 10;

/// Reads the metadata of a Parquet file of `size` bytes.
///
/// Key-value pairs over 16 KiB come back with an empty value, and are never fetched: an embedded filter
/// can be most of a small file.
pub fn read_metadata(source: &dyn Source, size: u64) -> Result<ParquetMetaData> {
    let read =
        || ParquetMetaDataReader::decode_metadata(&read_without_long_values(source, size)?).map_err(damaged);
    read().map_err(|error| error.within(|| format!("the footer of {source}")))
}

fn read_without_long_values(source: &dyn Source, size: u64) -> Result<Vec<u8>> {
    let tail_start = size.saturating_sub(READ_BYTES);
    let tail = source.read(tail_start..size)?;
    let length =
        tail.strip_suffix(MAGIC).and_then(<[u8]>::last_chunk).map(|&length| u32::from_le_bytes(length));
    let length = length.ok_or_else(|| damaged("the file does not end as unencrypted Parquet does"))?;
    let end = size - 8;
    let mut next = end.checked_sub(length.into()).ok_or_else(|| damaged("it is longer than the file"))?;

    let mut footer = Vec::new();
    loop {
        let until = end.min(next + READ_BYTES.max(2 * footer.len() as u64));
        match next.checked_sub(tail_start) {
            Some(in_tail) => footer.extend_from_slice(&tail[in_tail as usize..(until - tail_start) as usize]),
            None => footer.extend_from_slice(&source.read(next..until)?),
        }
        next = until;
        while let Some(value) = find_long_value(&footer)? {
            let held = value.end.min(footer.len());
            next = next.saturating_add((value.end - held) as u64);
            footer.splice(value.start..held, [0]);
        }
        if next >= end {
            return Ok(footer);
        }
    }
}

/// The first long value, with its length prefix, in a footer that may be cut short.
fn find_long_value(footer: &[u8]) -> Result<Option<Range<usize>>> {
    let (mut reader, mut found) = (Reader::new(footer), None);
    let walked = reader.fields(|reader, id, kind| {
        if (id, kind) != (5, thrift::LIST) {
            return reader.skip(kind);
        }
        let pairs = reader.list(|reader, _| {
            reader.fields(|reader, id, kind| {
                if (id, kind) != (2, thrift::BINARY) {
                    return reader.skip(kind);
                }
                let (start, length) = (reader.position(), reader.varint()?.min(u32::MAX.into()));
                if length > LONGEST_VALUE {
                    found.get_or_insert(start..reader.position() + length as usize);
                }
                reader.take(length as usize).map(drop)
            })
        });
        pairs.map(drop)
    });
    if reader.ran_out() { Ok(found) } else { walked.map(|()| found) }
}

/// A stored file's footer.
#[derive(Debug)]
pub struct Footer {
    source: Arc<dyn Source>,
    size: u64,
    metadata: ParquetMetaData,
    arrow: Schema,
    /// The positions of each top-level field's leaves.
    field_leaves: Vec<Range<usize>>,
}

impl Footer {
    /// Reads the footer of a file of `size` bytes.
    pub fn read(source: Arc<dyn Source>, size: u64) -> Result<Self> {
        let metadata = read_metadata(source.as_ref(), size)?;
        let in_footer = |error: crate::Error| error.within(|| format!("the footer of {source}"));
        let rows = metadata
            .row_groups()
            .iter()
            .try_fold(0i64, |sum, group| sum.checked_add(unsigned::<u32>(group.num_rows()).ok()?.into()));
        if rows != Some(metadata.file_metadata().num_rows()) {
            return Err(in_footer(damaged("its row groups do not add up to its count of rows")));
        }
        let stored = metadata.file_metadata().schema_descr();
        let arrow = parquet_to_arrow_schema(stored, None).map_err(|cause| in_footer(damaged(cause)))?;
        let leaves: Vec<_> = (0..stored.num_columns()).collect();
        let fields = leaves.chunk_by(|&a, &b| stored.get_column_root_idx(a) == stored.get_column_root_idx(b));
        let field_leaves = fields.map(|leaves| leaves[0]..leaves[0] + leaves.len()).collect();
        Ok(Self { source, size, metadata, arrow, field_leaves })
    }

    /// The footer as the parquet crate has it. See [`read_metadata`] for what is left out.
    pub fn metadata(&self) -> &ParquetMetaData {
        &self.metadata
    }

    /// The file's own schema.
    pub fn arrow_schema(&self) -> &Schema {
        &self.arrow
    }

    /// How many rows the file has.
    pub fn rows(&self) -> u64 {
        self.metadata.file_metadata().num_rows() as u64
    }

    /// The bytes of all its chunks.
    pub fn data_bytes(&self) -> u64 {
        self.chunks().map(|chunk| chunk.compressed_size().max(0) as u64).fold(0, u64::saturating_add)
    }

    /// The codec of its first chunk, if the kernels have it.
    pub fn codec(&self) -> Option<Codec> {
        Codec::stored_as(self.chunks().next()?.compression_codec())
    }

    /// The value of one of its key-value pairs.
    pub fn value(&self, key: &str) -> Option<&str> {
        let pairs = self.metadata.file_metadata().key_value_metadata()?;
        pairs.iter().find(|pair| pair.key == key)?.value.as_deref()
    }

    /// The bounds that its statistics give for the column with `leaf`'s path and physical type, in the form of
    /// [`Kind::write_sortable`](crate::Kind::write_sortable). Both are empty if it has only nulls. NaN may lie
    /// outside them.
    pub fn sortable_bounds(&self, leaf: &Leaf) -> Option<Bounds> {
        let is_leaf = |stored: &ColumnDescPtr| {
            stored.path().parts() == leaf.path && stored.physical_type() == leaf.kind.physical()
        };
        let column = self.metadata.file_metadata().schema_descr().columns().iter().position(is_leaf)?;
        let mut ends = Vec::new();
        for group in self.metadata.row_groups() {
            let known = group.columns().get(column)?.statistics()?;
            if known.null_count_opt() == u64::try_from(group.num_rows()).ok() {
                continue;
            }
            for end in [known.min_bytes_opt()?, known.max_bytes_opt()?] {
                leaf.kind.width().is_none_or(|width| width == end.len()).then_some(())?;
                leaf.kind.write_sortable(end, ends.push_mut(Vec::new()));
            }
        }
        let [min, max] = [ends.iter().min(), ends.iter().max()].map(|end| end.cloned().unwrap_or_default());
        Some(Bounds { min, max })
    }

    fn chunks(&self) -> impl Iterator<Item = &ColumnChunkMetaData> {
        self.metadata.row_groups().iter().flat_map(|group| group.columns())
    }

    /// For each pair of a field of `schema` and the field of this file that means the same: the spans of each
    /// of its leaves, one for each row group. None if its pages do not hold just what `schema` would write, or
    /// use a codec or an encoding that the kernels lack.
    pub fn spans(
        &self,
        schema: &FileSchema,
        fields: &[(usize, usize)],
    ) -> Result<Vec<Option<Vec<Vec<Span>>>>> {
        let indexes = self.read_indexes()?;
        let spans_of = |leaf: usize| -> Result<Vec<Span>> {
            let groups = self.metadata.row_groups().iter().filter(|group| group.num_rows() > 0);
            groups
                .map(|group| {
                    Ok(self.chunk(group.column(leaf), leaf, group.num_rows() as usize, &indexes)?.into())
                })
                .collect()
        };
        let spans = fields.iter().map(|&(field, stored)| {
            self.usable_leaves(schema, field, stored).map(|leaves| leaves.map(spans_of).collect()).transpose()
        });
        spans
            .collect::<Result<_>>()
            .map_err(|error| error.within(|| format!("the footer of {}", self.source)))
    }

    fn usable_leaves(&self, schema: &FileSchema, field: usize, stored: usize) -> Option<Range<usize>> {
        // A group without leaves would shift the fields after it.
        let lines_up = self.field_leaves.len() == self.arrow.fields().len();
        let leaves = self.field_leaves.get(stored).filter(|_| lines_up)?.clone();
        let stored_leaves = &self.metadata.file_metadata().schema_descr().columns()[leaves.clone()];
        let mut groups = self.metadata.row_groups().iter();
        let readable = groups.all(|group| {
            group.columns().get(leaves.clone()).is_some_and(|chunks| chunks.iter().all(is_readable))
        });
        (readable && schema.is_stored_as(field, self.arrow.field(stored), stored_leaves)).then_some(leaves)
    }

    /// All page indexes, which lie together, and where they start.
    fn read_indexes(&self) -> Result<(Bytes, u64)> {
        let ranges = self
            .chunks()
            .flat_map(|chunk| [chunk.column_index_range(), chunk.offset_index_range()])
            .flatten();
        match ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) {
            Some(all) if all.start < all.end && all.end <= self.size => {
                Ok((self.source.read(all.clone())?, all.start))
            }
            _ => Ok((Bytes::new(), 0)),
        }
    }

    fn chunk(
        &self,
        stored: &ColumnChunkMetaData,
        leaf: usize,
        rows: usize,
        (indexes, indexes_start): &(Bytes, u64),
    ) -> Result<Chunk> {
        // Some writers give 0 for no dictionary.
        let dictionary = stored.dictionary_page_offset().filter(|&offset| offset > 0);
        let start: u64 = unsigned(dictionary.unwrap_or(stored.data_page_offset()))?;
        let bytes = start..start + unsigned::<u64>(stored.compressed_size())?;
        if bytes.is_empty() || bytes.end > self.size {
            return Err(damaged("a column lies outside the file"));
        }
        let index = |range: Option<Range<u64>>| match range
            .filter(|range| !indexes.is_empty() && !range.is_empty())
        {
            Some(range) => {
                indexes.slice((range.start - indexes_start) as usize..(range.end - indexes_start) as usize)
            }
            None => Bytes::new(),
        };
        let offsets = index(stored.offset_index_range());
        let has_offsets = !offsets.is_empty() && bytes.end - bytes.start <= u32::MAX.into();
        let statistics = stored.statistics().filter(|statistics| !statistics.is_min_max_deprecated());
        let has_plain_pages = match stored.page_encoding_stats_mask() {
            Some(data_encodings) => data_encodings.is_set(Encoding::PLAIN),
            None => !stored
                .encodings()
                .any(|used| matches!(used, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY)),
        };
        Ok(Chunk {
            source: Arc::clone(&self.source),
            codec: Codec::stored_as(stored.compression_codec())
                .ok_or_else(|| damaged("its codec is unknown"))?,
            rows,
            slots: unsigned::<u32>(stored.num_values())? as usize,
            uncompressed_bytes: unsigned(stored.uncompressed_size())?,
            has_plain_pages,
            pages: if has_offsets { read_offsets(&offsets, &bytes, rows)? } else { Box::default() },
            column_index: index(
                stored.column_index_range().filter(|_| self.has_trusted_bounds(stored, leaf)),
            ),
            long_bounds: statistics
                .and_then(|known| long_bounds(known.min_bytes_opt()?, known.max_bytes_opt()?)),
            bytes,
        })
    }

    /// Most writers leave NaN out of a page's bounds. parquet-mr writes no column index instead, as we do.
    fn has_trusted_bounds(&self, stored: &ColumnChunkMetaData, leaf: usize) -> bool {
        let file = self.metadata.file_metadata();
        let order = file.column_orders().and_then(|orders| orders.get(leaf));
        let minds_nan = file
            .created_by()
            .is_some_and(|writer| writer.starts_with("parquet-mr ") || writer.starts_with("hoodoo "));
        matches!(order, Some(ColumnOrder::TYPE_DEFINED_ORDER(_)))
            && (minds_nan || !matches!(stored.column_type(), Physical::FLOAT | Physical::DOUBLE))
    }
}

fn is_readable(chunk: &ColumnChunkMetaData) -> bool {
    // parquet-mr lists BIT_PACKED for levels that take no bits.
    #[allow(deprecated)]
    let known = [
        Encoding::PLAIN,
        Encoding::PLAIN_DICTIONARY,
        Encoding::RLE_DICTIONARY,
        Encoding::RLE,
        Encoding::BIT_PACKED,
    ];
    Codec::stored_as(chunk.compression_codec()).is_some()
        && chunk.encodings().all(|used| known.contains(&used))
}
