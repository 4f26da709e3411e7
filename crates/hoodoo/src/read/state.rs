//! The file slices of a table at one time, and those of them that a selection needs.

use std::sync::Arc;

use hoodoo_format::instant::Layout;

use super::{Query, Report, keyed, past, statistics};
use crate::error::{Error, Result};
use crate::filter::{Column, Extent, Key, Ranges};
use crate::options::Options;
use crate::schema::{COMMIT_TIME, META_COLUMNS, TableSchema};
use crate::select::Selection;
use crate::slice::SliceReader;
use crate::table::Table;
use crate::timeline::{Span, Timeline};
use crate::view::{FileSlice, View};

/// How often the table is listed before a cleaner that keeps overtaking the listing is given up on.
const LISTINGS: usize = 3;

pub(crate) struct State {
    pub(crate) table: Table,
    /// The timeline as it is, whatever time the view is of.
    pub(crate) present: Timeline,
    pub(crate) view: View,
    pub(crate) schema: TableSchema,
    /// By partition and file id.
    pub(crate) slices: Vec<FileSlice>,
    from: Option<String>,
    /// Whether the slices hold the table's current rows, which are all that its indexes know.
    is_current: bool,
}

impl State {
    /// Lists the table at the time that `query` names.
    pub(crate) fn load(table: &Table, query: &Query) -> Result<Self> {
        for _ in 0..LISTINGS {
            let present = table.timeline()?;
            let state = Self::list(table, present.clone(), query);
            if !past::is_overtaken(table, &present)? {
                return state;
            }
        }
        Err(Error::conflict(
            "the table is cleaned faster than it can be listed; give its cleaner a longer retention",
        ))
    }

    fn list(table: &Table, present: Timeline, query: &Query) -> Result<Self> {
        if query.as_of.is_some() && query.to.is_some() {
            return Err(Error::usage("as-of and to both set the time of the read: give one"));
        }
        let to = query.as_of.as_deref().or(query.to.as_deref());
        let Span { from, to } = Span::resolve(table, &present, query.from.as_deref(), to)?;
        let earlier = to.as_deref().map(|to| present.at(to)).transpose()?.flatten();
        let timeline = earlier.as_ref().unwrap_or(&present);
        let view = match earlier {
            Some(_) => View::new(table.storage(), timeline)?,
            None => crate::metadata::view(table, timeline)?,
        };
        let mut slices = view.all_latest_slices()?;
        if let Some(to) = to.filter(|_| earlier.is_some()) {
            past::check_whole(table, &view, &to)?;
        }
        if query.read_optimized {
            slices.iter_mut().for_each(|slice| slice.logs.clear());
        }
        let schema = past::schema(table, &present, timeline)?;
        let is_current = earlier.is_none() && !query.read_optimized;
        Ok(Self { table: table.clone(), present, view, schema, slices, from, is_current })
    }

    /// The columns and rows of `query`. The start of its range is one more condition, on the commit time.
    pub(crate) fn select(&self, query: &Query) -> Result<Selection> {
        let (config, filter) = (self.table.config(), query.filter.as_deref());
        let selection = Selection::new(config, &self.schema, &query.columns, query.meta_columns, filter)?;
        let Some(from) = &self.from else { return Ok(selection) };
        if !config.populates_meta_fields() {
            return Err(Error::unsupported(
                "the table's rows do not hold their commit times, so those of a range cannot be told from the rest",
            ));
        }
        let slow = self.present.spanning(from)?;
        let times = Ranges::from_and(Key::text(from), slow.iter().map(|(time, _)| Key::text(time)));
        let column = Column::find(self.schema.file_schema().fields(), META_COLUMNS[COMMIT_TIME])?;
        let filter = selection.filter().as_ref().clone().and_within(column, times);
        Ok(selection.with_filter(filter))
    }

    pub(crate) fn reader(&self, selection: &Selection, options: &Options) -> SliceReader {
        SliceReader::new(&self.table, self.view.timeline(), self.schema.clone())
            .with_spill_dir(Some(options.spill_dir()))
            .with_filter(Arc::clone(selection.filter()))
    }

    /// The slices that may hold rows of `selection`, as far as that shows without opening them.
    pub(crate) fn candidates(&self, selection: &Selection, options: &Options) -> (Vec<&FileSlice>, Report) {
        let mut report = Report {
            table_bytes: self.slices.iter().map(FileSlice::bytes).sum(),
            file_groups: self.slices.len() as u64,
            ..Report::default()
        };
        let mut left = report.file_groups;
        let mut dropped = |slices: &[&FileSlice]| std::mem::replace(&mut left, slices.len() as u64) - left;
        let partitions = self.slices.chunk_by(|a, b| a.partition == b.partition);
        let mut slices: Vec<_> = partitions
            .filter(|slices| selection.may_match_partition(&slices[0].partition))
            .flatten()
            .collect();
        report.skipped.by_partition = dropped(&slices);
        // An index only saves work, so the read goes on without one that cannot be used.
        let go_on = |error: Error| tracing::debug!("reading without an index: {error}");
        if self.is_current {
            keyed::keep_holders(self, selection.filter(), options, &mut slices).unwrap_or_else(go_on);
        }
        report.skipped.by_index = dropped(&slices);
        self.keep_by_statistics(selection, &mut slices).unwrap_or_else(go_on);
        report.skipped.by_statistics = dropped(&slices);
        (slices, report)
    }

    fn keep_by_statistics(&self, selection: &Selection, slices: &mut Vec<&FileSlice>) -> Result<()> {
        let filter = selection.filter();
        if filter.columns().iter().any(|column| column.path == [COMMIT_TIME]) {
            // Up to version 6, a log's name does not say who has appended to it.
            let names_tell = |slice: &FileSlice| slice.logs.is_empty() || self.present.layout() == Layout::V2;
            slices.retain(|slice| {
                let times = slice.logs.iter().map(|log| log.instant.as_str());
                !names_tell(slice)
                    || filter.may_match_written_by(times.fold(slice.base_instant.as_str(), Ord::max))
            });
        }
        let Some(extents) = statistics::of_slices(self, filter.columns(), slices)? else { return Ok(()) };
        let mut extents = extents.into_iter();
        slices.retain(|_| extents.next().is_none_or(|extents: Vec<Extent>| filter.may_match(&extents)));
        Ok(())
    }
}
