//! Which row groups and pages of a Parquet file may hold rows that pass a filter.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, UInt64Array};
use arrow::datatypes::{DataType, FieldRef, Fields};
use parquet::arrow::arrow_reader::RowSelection;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::{ProjectionMask, parquet_to_arrow_schema};
use parquet::basic::Type as Physical;
use parquet::file::metadata::{ColumnChunkMask, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};

use crate::error::Result;
use crate::filter::{Column, Extent, Filter, Key, Keys};
use crate::schema::{Conformer, convert};
use crate::storage::region::Region;

/// A row group to read, whole or in part.
pub(super) struct Part {
    pub(super) group: usize,
    pub(super) rows: Option<RowSelection>,
}

impl Part {
    pub(super) fn all(footer: &ParquetMetaData) -> Vec<Self> {
        (0..footer.num_row_groups()).map(|group| Self { group, rows: None }).collect()
    }

    pub(super) fn row_count(&self, footer: &ParquetMetaData) -> u64 {
        let all = || footer.row_group(self.group).num_rows().max(0).cast_unsigned();
        self.rows.as_ref().map_or_else(all, |rows| rows.row_count() as u64)
    }

    /// The bytes that it takes to read each column of `mask`.
    pub(super) fn byte_ranges(
        &self,
        footer: &ParquetMetaData,
        mask: &ProjectionMask,
    ) -> Vec<Vec<Range<u64>>> {
        let chunks = footer.row_group(self.group).columns().iter().enumerate();
        let ranges = chunks.filter(|(leaf, _)| mask.leaf_included(*leaf)).map(|(leaf, chunk)| {
            let (start, length) = chunk.byte_range();
            let pages = footer.page_index().and_then(|index| index.offset_index(self.group, leaf));
            match (&self.rows, pages.map(|pages| &pages.page_locations()[..])) {
                (Some(rows), Some(pages @ [first, ..])) => {
                    let dictionary = start..first.offset.cast_unsigned();
                    let ranges = std::iter::once(dictionary).chain(rows.scan_ranges(pages));
                    ranges.filter(|range| !range.is_empty()).collect()
                }
                _ => std::iter::once(start..start + length).collect(),
            }
        });
        ranges.collect()
    }
}

/// The statistics that a file has of one of the table's columns.
pub(super) struct Measured<'a> {
    leaf: usize,
    stored: FieldRef,
    to: &'a DataType,
}

impl<'a> Measured<'a> {
    /// For each of `columns`, unless the file lacks it or holds it in another order than the table's.
    pub(super) fn find(
        footer: &ParquetMetaData,
        conformer: &Conformer,
        columns: &'a [Column],
    ) -> Result<Vec<Option<Self>>> {
        let leaves = footer.file_metadata().schema_descr();
        let stored: Fields = parquet_to_arrow_schema(leaves, None)?.fields;
        let find = |column: &'a Column| {
            let levels = conformer.ordered_source(&stored, &column.path)?;
            let names = || levels.iter().map(|field| field.name());
            let leaf = leaves.columns().iter().position(|leaf| leaf.path().parts().iter().eq(names()))?;
            let stored = FieldRef::clone(levels.last()?);
            (leaves.column(leaf).physical_type() != Physical::INT96).then_some(Self {
                leaf,
                stored,
                to: &column.data_type,
            })
        };
        Ok(columns.iter().map(find).collect())
    }

    fn converter<'b>(&'b self, footer: &'b ParquetMetaData) -> Result<StatisticsConverter<'b>> {
        let converter = StatisticsConverter::from_column_index(
            self.leaf,
            &self.stored,
            footer.file_metadata().schema_descr(),
        );
        Ok(converter?.with_missing_null_counts_as_zero(false))
    }

    /// The extent of each row group.
    pub(super) fn groups(&self, footer: &ParquetMetaData) -> Result<Vec<Extent>> {
        let (converter, groups) = (self.converter(footer)?, footer.row_groups());
        let bounds = [converter.row_group_mins(groups)?, converter.row_group_maxes(groups)?];
        let counts = [converter.row_group_null_counts(groups)?, converter.row_group_nan_counts(groups)?];
        let rows = groups.iter().map(|group| group.num_rows().cast_unsigned());
        let mut extents = self.extents(footer, bounds, counts, rows)?;
        for (extent, group) in extents.iter_mut().zip(groups) {
            let chunk = group.column(self.leaf);
            // The first writers compared bytes as signed.
            let is_bytes =
                matches!(chunk.column_type(), Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY);
            extent
                .bounds
                .take_if(|_| is_bytes && chunk.statistics().is_some_and(|it| it.is_min_max_deprecated()));
        }
        Ok(extents)
    }

    /// The first row and the extent of each page of `group`, if the file's indexes tell.
    fn pages(&self, footer: &ParquetMetaData, group: usize) -> Result<Vec<(usize, Extent)>> {
        let Some(index) = footer.page_index().map(AsRef::as_ref) else { return Ok(Vec::new()) };
        let (Some(offsets), Some(statistics)) =
            (index.offset_index(group, self.leaf), index.column_index(group, self.leaf))
        else {
            return Ok(Vec::new());
        };
        let starts: Vec<_> = offsets.page_locations().iter().map(|page| page.first_row_index).collect();
        let ends = || starts.iter().skip(1).copied().chain([footer.row_group(group).num_rows()]);
        let is_sound =
            starts.first() == Some(&0) && starts.iter().zip(ends()).all(|(start, end)| *start <= end);
        if !is_sound || statistics.num_pages() != starts.len() as u64 {
            return Ok(Vec::new());
        }
        let (converter, groups) = (self.converter(footer)?, &[group]);
        let bounds = [converter.data_page_mins(index, groups)?, converter.data_page_maxes(index, groups)?];
        let counts =
            [converter.data_page_null_counts(index, groups)?, converter.data_page_nan_counts(index, groups)?];
        let rows = starts.iter().zip(ends()).map(|(start, end)| (end - start).cast_unsigned());
        Ok(starts
            .iter()
            .map(|start| *start as usize)
            .zip(self.extents(footer, bounds, counts, rows)?)
            .collect())
    }

    fn extents(
        &self,
        footer: &ParquetMetaData,
        [mins, maxes]: [ArrayRef; 2],
        [nulls, nans]: [UInt64Array; 2],
        rows: impl Iterator<Item = u64>,
    ) -> Result<Vec<Extent>> {
        // These two leave out the bounds, or count the NaNs, where there is one. Others pass over it.
        let writer = footer.file_metadata().created_by().unwrap_or_default();
        let shows_nan = writer.starts_with("hoodoo ")
            || (writer.starts_with("parquet-mr version 1.")
                && writer.split('.').nth(1).is_some_and(|minor| minor.len() > 1));
        // A bound that is cut short or widened need not fit the table's type, although every value does.
        let keys = |bounds| convert(bounds, self.to).and_then(|bounds| Keys::of(&bounds)).ok();
        let (keys, nan) = (keys(&mins).zip(keys(&maxes)), Key::float(f64::NAN));
        let extent = |(at, rows)| {
            let count =
                |counts: &UInt64Array| (at < counts.len() && counts.is_valid(at)).then(|| counts.value(at));
            let keys = keys.as_ref().filter(|_| at < mins.len() && mins.is_valid(at) && maxes.is_valid(at));
            let mut bounds =
                keys.map(|(mins, maxes)| (mins.get(at), maxes.get(at))).filter(|(min, max)| min <= max);
            if self.to.is_floating() {
                bounds.take_if(|(_, max)| *max == nan);
                if let Some((_, max)) =
                    bounds.as_mut().filter(|_| count(&nans).map_or(!shows_nan, |nans| nans > 0))
                {
                    max.clone_from(&nan);
                }
            }
            Extent {
                bounds,
                may_have_nulls: count(&nulls) != Some(0),
                may_have_values: count(&nulls) != Some(rows),
            }
        };
        Ok(rows.enumerate().map(extent).collect())
    }
}

/// The parts of `file` to read for the columns of `mask`, and its footer with the page indexes that they need.
pub(super) fn sift(
    file: &Region,
    footer: ParquetMetaData,
    conformer: &Conformer,
    filter: &Filter,
    mask: &ProjectionMask,
) -> Result<(ParquetMetaData, Vec<Part>)> {
    let measured = Measured::find(&footer, conformer, filter.columns())?;
    let unknown = || Ok(vec![Extent::UNKNOWN; footer.num_row_groups()]);
    let extents = measured.iter().map(|column| column.as_ref().map_or_else(unknown, |it| it.groups(&footer)));
    let extents = extents.collect::<Result<Vec<_>>>()?;
    let of_group = |group: usize| extents.iter().map(|column| &column[group]).collect::<Vec<_>>();
    let mut parts = Part::all(&footer);
    parts.retain(|part| filter.may_match(&of_group(part.group)));

    let (groups, leaves) =
        (|| parts.iter().map(|part| part.group), || measured.iter().flatten().map(|it| it.leaf));
    if !groups()
        .any(|group| leaves().any(|leaf| footer.row_group(group).column(leaf).column_index_range().is_some()))
    {
        return Ok((footer, parts));
    }
    let wanted =
        (0..footer.file_metadata().schema_descr().num_columns()).filter(|leaf| mask.leaf_included(*leaf));
    let mut reader = ParquetMetaDataReader::new_with_metadata(footer)
        .with_page_index_policy(PageIndexPolicy::Optional)
        .with_column_index_mask(ColumnChunkMask::row_groups_and_columns(groups(), leaves()))
        .with_offset_index_mask(ColumnChunkMask::row_groups_and_columns(groups(), wanted.chain(leaves())));
    reader.read_page_indexes(file)?;
    let footer = reader.finish()?;
    for part in &mut parts {
        let pages = measured
            .iter()
            .map(|column| column.as_ref().map_or(Ok(Vec::new()), |it| it.pages(&footer, part.group)));
        let rows = part.row_count(&footer) as usize;
        part.rows = passing_rows(filter, &pages.collect::<Result<Vec<_>>>()?, &of_group(part.group), rows);
    }
    parts.retain(|part| part.rows.as_ref().is_none_or(RowSelection::selects_any));
    Ok((footer, parts))
}

/// Judges each stretch of rows in which no column starts a page. `None` if all may pass.
fn passing_rows(
    filter: &Filter,
    pages: &[Vec<(usize, Extent)>],
    group: &[&Extent],
    rows: usize,
) -> Option<RowSelection> {
    let mut cuts: Vec<_> = pages.iter().flatten().map(|(start, _)| *start).chain([0, rows]).collect();
    cuts.sort_unstable();
    cuts.dedup();
    let passes = |stretch: &Range<usize>| {
        let extents = pages.iter().zip(group).map(|(pages, whole)| {
            let started = &pages[..pages.partition_point(|(start, _)| *start <= stretch.start)];
            started.last().map_or(*whole, |(_, extent)| extent)
        });
        filter.may_match(&extents.collect::<Vec<_>>())
    };
    let selection = RowSelection::from_consecutive_ranges(
        cuts.windows(2).map(|ends| ends[0]..ends[1]).filter(passes),
        rows,
    );
    (selection.row_count() < rows).then_some(selection)
}
