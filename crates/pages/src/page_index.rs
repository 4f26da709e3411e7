//! The offset index and the column index, which say where each data page is and what it holds.

use crate::bounds::Bounds;
use crate::encoded::PageEntry;
use crate::error::{Result, damaged, unsigned};
use crate::schema::Kind;
use crate::thrift::{self, Reader};

/// Where a data page starts, counted from the start of its chunk.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PageStart {
    pub offset: u32,
    pub first_row: u32,
}

/// What a column index says of one page.
pub(crate) struct PageStatistics {
    pub nulls: usize,
    pub bounds: Option<Bounds>,
}

/// Reads the offset index of a chunk with these bytes and rows.
pub(crate) fn read_offsets(
    encoded: &[u8],
    chunk: &std::ops::Range<u64>,
    rows: usize,
) -> Result<Box<[PageStart]>> {
    let mut pages = Vec::new();
    Reader::new(encoded).fields(|reader, id, kind| {
        if (id, kind) != (1, thrift::LIST) {
            return reader.skip(kind);
        }
        pages = reader.list(|reader, _| {
            let mut page = PageStart { offset: 0, first_row: 0 };
            reader.fields(|reader, id, kind| {
                match (id, kind) {
                    (1, thrift::I64) => {
                        page.offset = unsigned(reader.int()?.wrapping_sub(chunk.start as i64))?
                    }
                    (3, thrift::I64) => page.first_row = unsigned(reader.int()?)?,
                    _ => reader.skip(kind)?,
                }
                Ok(())
            })?;
            Ok(page)
        })?;
        Ok(())
    })?;
    let inside = |page: &PageStart| {
        u64::from(page.offset) < chunk.end - chunk.start && page.first_row as usize <= rows
    };
    let in_order = pages.is_sorted_by(|a, b| a.offset < b.offset && a.first_row <= b.first_row);
    if !(in_order && pages.first().is_none_or(|page| page.first_row == 0) && pages.last().is_none_or(inside))
    {
        return Err(damaged("its offset index does not fit its column"));
    }
    Ok(pages.into())
}

/// Reads a column index. One that lacks anything gives no pages.
pub(crate) fn read_statistics(encoded: &[u8], kind: Kind, pages: usize) -> Result<Vec<PageStatistics>> {
    let (mut all_null, mut mins, mut maxes, mut nulls) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    Reader::new(encoded).fields(|reader, id, field_kind| {
        match (id, field_kind) {
            (1, thrift::LIST) => all_null = reader.list(|reader, _| Ok(reader.byte()? == thrift::TRUE))?,
            (2, thrift::LIST) => mins = reader.list(|reader, _| reader.binary())?,
            (3, thrift::LIST) => maxes = reader.list(|reader, _| reader.binary())?,
            (5, thrift::LIST) => nulls = reader.list(|reader, _| reader.int())?,
            _ => reader.skip(field_kind)?,
        }
        Ok(())
    })?;
    if [all_null.len(), mins.len(), maxes.len(), nulls.len()] != [pages; 4] {
        return Ok(Vec::new());
    }
    let fits = |bound: &[u8]| kind.width().is_none_or(|width| width == bound.len());
    let statistics = (0..pages).map(|page| {
        let bounds = (!all_null[page]).then(|| Bounds::new(mins[page], maxes[page]));
        let usable = bounds.as_ref().is_none_or(|bounds| fits(&bounds.min) && fits(&bounds.max));
        Some(PageStatistics { nulls: usize::try_from(nulls[page]).ok().filter(|_| usable)?, bounds })
    });
    Ok(statistics.collect::<Option<_>>().unwrap_or_default())
}

/// Writes the offset index of pages in a chunk that starts at `chunk_start`.
pub(crate) fn write_offsets(pages: &[PageEntry], chunk_start: u64, out: &mut Vec<u8>) {
    thrift::put_struct(out, |index| {
        index.structs(1, pages, |location, page| {
            location.i64(1, chunk_start + page.offset);
            location.i32(2, page.stored_bytes as i32);
            location.i64(3, page.first_row as u64);
        });
    });
}

/// Writes a column index, unless some page has values and no bounds that Parquet could state.
pub(crate) fn write_statistics(pages: &[PageEntry], kind: Kind, out: &mut Vec<u8>) {
    if pages.iter().any(|page| page.bounds.is_none() && !page.all_null) {
        return;
    }
    let sorted = |order: std::cmp::Ordering| {
        let bounds = pages.iter().filter_map(|page| page.bounds.as_ref());
        bounds.is_sorted_by(|a, b| {
            kind.compare(&b.min, &a.min) != order && kind.compare(&b.max, &a.max) != order
        })
    };
    let boundary_order =
        if sorted(std::cmp::Ordering::Less) { 1 } else { 2 * i32::from(sorted(std::cmp::Ordering::Greater)) };
    thrift::put_struct(out, |index| {
        index.list(1, thrift::TRUE, pages, |out, page| {
            out.push(if page.all_null { thrift::TRUE } else { thrift::FALSE })
        });
        index.list(2, thrift::BINARY, pages, |out, page| {
            thrift::put_binary(out, page.bounds.as_ref().map_or(&[], |bounds| &bounds.min));
        });
        index.list(3, thrift::BINARY, pages, |out, page| {
            thrift::put_binary(out, page.bounds.as_ref().map_or(&[], |bounds| &bounds.max));
        });
        index.i32(4, boundary_order);
        index.list(5, thrift::I64, pages, |out, page| thrift::put_int(out, page.nulls as i64));
    });
}
