//! Matching what a file stores to the table's columns, at every depth.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};

use super::calendar::Calendar;
use super::convert::{convert, mismatch};
use super::defaults::default_values;
use super::history::Lineage;
use super::{ALIASES_KEY, TableSchema};
use crate::error::{Context, Result};

/// Turns the columns of one file or log block into the table's.
#[derive(Clone, Debug)]
pub(crate) struct Conformer {
    pub(crate) schema: TableSchema,
    /// The instant that wrote the columns.
    pub(crate) instant: String,
    pub(crate) calendar: Calendar,
}

impl Conformer {
    /// The positions among `stored`, ascending, of what the table's `columns` are made from.
    pub(crate) fn projection(&self, stored: &[&str], columns: &[usize]) -> Vec<usize> {
        let sources = self.sources(stored);
        let mut positions: Vec<_> = columns.iter().filter_map(|&column| Some(sources[column]?.0)).collect();
        positions.sort_unstable();
        positions.dedup();
        positions
    }

    /// The table's `columns`, each unless `stored` lacks it.
    pub(crate) fn present(&self, stored: &RecordBatch, columns: &[usize]) -> Result<Vec<Option<ArrayRef>>> {
        let sources = self.sources(&names(stored.schema_ref().fields()));
        let conformed = columns.iter().map(|&column| {
            let field = self.fields()[column].as_ref();
            let array = sources[column].map(|(at, lineage)| self.array(stored.column(at), field, lineage));
            array.transpose().context(|| format!("column {}", field.name()))
        });
        conformed.collect()
    }

    /// The outcome of [`Self::present`], with defaults for what is missing.
    pub(crate) fn filled(
        &self,
        present: Vec<Option<ArrayRef>>,
        columns: &[usize],
        rows: usize,
    ) -> Result<Vec<ArrayRef>> {
        let filled = present.into_iter().zip(columns).map(|(array, &column)| {
            let field = self.fields()[column].as_ref();
            array
                .map_or_else(|| default_values(field, rows), Ok)
                .context(|| format!("column {}", field.name()))
        });
        filled.collect()
    }

    /// For each of the table's columns, the one of `stored` whose values are its own as they stand.
    pub(crate) fn unchanged(&self, stored: &Fields) -> Vec<Option<usize>> {
        let sources = self.sources(&names(stored)).into_iter().zip(self.fields());
        let unchanged = sources.map(|(source, field)| {
            source.and_then(|(at, lineage)| self.is_unchanged(&stored[at], field, lineage).then_some(at))
        });
        unchanged.collect()
    }

    /// The field of `stored` at each level of the table's `path`, if converting its values keeps their order.
    pub(crate) fn ordered_source<'a>(&self, stored: &'a Fields, path: &[usize]) -> Option<Vec<&'a FieldRef>> {
        let (mut stored, mut wanted, mut levels) = (stored, self.fields(), Vec::new());
        let mut lineage = self.schema.lineage(&self.instant);
        for &at in path {
            let (source, inner) = (*sources(&names(stored), wanted, lineage).get(at)?)?;
            levels.push(&stored[source]);
            match (stored[source].data_type(), wanted[at].data_type()) {
                (DataType::Struct(from), DataType::Struct(to)) => {
                    (stored, wanted, lineage) = (from, to, inner)
                }
                (from, to) => {
                    let is_time = |it: &DataType| matches!(it, DataType::Timestamp(..));
                    let is_alike =
                        from == to || from.is_numeric() && to.is_numeric() || is_time(from) && is_time(to);
                    return (is_alike && !to.is_nested() && !self.calendar.is_old(from)).then_some(levels);
                }
            }
        }
        None
    }

    fn fields(&self) -> &Fields {
        self.schema.0.file_schema.fields()
    }

    fn sources(&self, stored: &[&str]) -> Vec<Option<(usize, Lineage<'_>)>> {
        sources(stored, self.fields(), self.schema.lineage(&self.instant))
    }

    fn array(&self, stored: &ArrayRef, to: &Field, lineage: Lineage<'_>) -> Result<ArrayRef> {
        let nulls = stored.nulls().cloned();
        Ok(match (stored.data_type(), to.data_type()) {
            (DataType::Struct(from), DataType::Struct(fields)) => {
                let columns =
                    sources(&names(from), fields, lineage).into_iter().zip(fields).map(|(source, field)| {
                        let column = match source {
                            Some((at, lineage)) => self.array(stored.as_struct().column(at), field, lineage),
                            None => default_values(field, stored.len()),
                        };
                        column.context(|| format!("field {}", field.name()))
                    });
                Arc::new(StructArray::try_new(fields.clone(), columns.collect::<Result<_>>()?, nulls)?)
            }
            (DataType::List(_), DataType::List(element)) => {
                let list = stored.as_list::<i32>();
                let (offsets, values) = trimmed(list.offsets(), list.values());
                let values = self.array(&values, element, lineage)?;
                Arc::new(ListArray::try_new(Arc::clone(element), offsets, values, nulls)?)
            }
            (from @ DataType::Map(..), DataType::Map(entry, _)) => {
                let fields = entry_fields(entry).ok_or_else(|| mismatch(from, to.data_type()))?;
                let map = stored.as_map();
                let (offsets, pairs) = trimmed(map.offsets(), map.entries());
                let columns = pairs.as_struct().columns().iter().zip(fields);
                let columns = columns.map(|(column, field)| self.array(column, field, lineage));
                let pairs = StructArray::try_new(fields.clone(), columns.collect::<Result<_>>()?, None)?;
                Arc::new(MapArray::try_new(Arc::clone(entry), offsets, pairs, nulls, false)?)
            }
            (_, flat) => convert(&self.calendar.rebase(stored)?, flat)?,
        })
    }

    fn is_unchanged(&self, stored: &Field, to: &Field, lineage: Lineage<'_>) -> bool {
        let same_values = match (stored.data_type(), to.data_type()) {
            (DataType::Struct(from), DataType::Struct(fields)) => {
                let mut sources = sources(&names(from), fields, lineage).into_iter().enumerate();
                from.len() == fields.len()
                    && sources.all(|(place, source)| {
                        source.is_some_and(|(at, lineage)| {
                            at == place && self.is_unchanged(&from[at], &fields[at], lineage)
                        })
                    })
            }
            (DataType::List(from), DataType::List(element)) => self.is_unchanged(from, element, lineage),
            (DataType::Map(from, _), DataType::Map(entry, _)) => {
                entry_fields(from).zip(entry_fields(entry)).is_some_and(|(from, fields)| {
                    from.iter().zip(fields).all(|(from, to)| self.is_unchanged(from, to, lineage))
                })
            }
            // This is also how INT96 shows.
            (DataType::Timestamp(TimeUnit::Nanosecond, None), _) => false,
            (from, to) => from == to && !self.calendar.is_old(from),
        };
        same_values && (to.is_nullable() || !stored.is_nullable())
    }
}

pub(crate) fn names(fields: &Fields) -> Vec<&str> {
    fields.iter().map(|field| field.name().as_str()).collect()
}

fn entry_fields(entry: &Field) -> Option<&Fields> {
    match entry.data_type() {
        DataType::Struct(fields) => Some(fields),
        _ => None,
    }
}

/// For each of `wanted`, the position of the stored field that holds it, and the lineage inside it.
fn sources<'a>(
    stored: &[&str],
    wanted: &'a Fields,
    lineage: Lineage<'a>,
) -> Vec<Option<(usize, Lineage<'a>)>> {
    let stored_names: Vec<_> = wanted.iter().map(|field| lineage.stored_name(field.name())).collect();
    let positions = LazyCell::new(|| stored.iter().copied().zip(0..).collect::<HashMap<_, usize>>());
    // Spark matches names in any case, and Avro by alias. Neither may take what another field has by name.
    let unclaimed = LazyCell::new(|| {
        let mut rest = positions.clone();
        for (name, _) in stored_names.iter().flatten() {
            rest.remove(name);
        }
        let mut rest: Vec<_> = rest.into_iter().collect();
        rest.sort_unstable();
        rest
    });
    let sources = stored_names.iter().zip(wanted).enumerate().map(|(place, (named, field))| {
        let (name, inner) = (*named)?;
        let by_name =
            || if stored.get(place) == Some(&name) { Some(place) } else { positions.get(name).copied() };
        let loosely = || {
            let aliases = field.metadata().get(ALIASES_KEY).map_or("", String::as_str);
            let fits =
                |other: &str| other.eq_ignore_ascii_case(name) || aliases.split(',').any(|it| it == other);
            unclaimed.iter().find(|(other, _)| fits(other) && !lineage.had(other)).map(|(_, at)| *at)
        };
        Some((by_name().or_else(loosely)?, inner))
    });
    sources.collect()
}

/// The values that a slice of a list array refers to, and its offsets counted from the first of them.
pub(crate) fn trimmed(offsets: &OffsetBuffer<i32>, values: &dyn Array) -> (OffsetBuffer<i32>, ArrayRef) {
    let (start, end) = (offsets[0], offsets[offsets.len() - 1]);
    let offsets = if start == 0 { offsets.clone() } else { OffsetBuffer::from_lengths(offsets.lengths()) };
    (offsets, values.slice(start as usize, (end - start) as usize))
}
