//! Finds in stored rows what the merge rules ask about: key, ordering, delete flags and gaps.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, BooleanArray, RecordBatch, StringArray, UInt8Array,
    UInt64Array, make_comparator, new_null_array,
};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::{SortOptions, is_null, nullif};
use arrow::datatypes::{DataType, Field, Fields, SchemaRef};
use hoodoo_format::config::TableConfig;
use hoodoo_format::log::Delete;
use hoodoo_format::wrapped::Wrapped;

use super::edits::{DELETE_MARK, Intent};
use super::merge::Job;
use super::ordering::Ordering;
use super::rules::{Fill, Kind, Rules};
use super::versions::{FIRST_LOG_POSITION, Labels, OWN_COLUMNS, Versions, gap_masks};
use crate::error::{Error, Result};
use crate::schema::{
    Conformer, FILE_NAME, OPERATION_COLUMN, RECORD_KEY, convert, default_values, field_path,
};
use crate::spelling::spell_record_keys;

/// A field, perhaps inside structs: the position at each level.
#[derive(Clone, Debug)]
struct Path(Vec<usize>);

impl Path {
    fn find<'a>(fields: &'a Fields, dotted: &str) -> Option<(Self, &'a DataType)> {
        let levels = field_path(fields, dotted)?;
        Some((Self(levels.iter().map(|(at, _)| *at).collect()), levels.last()?.1.data_type()))
    }
}

/// A table's merge rules, with their fields found in its schema.
#[derive(Debug)]
pub(super) struct Merging {
    pub(super) rules: Rules,
    /// The record key, or without meta fields the named parts that it is made of.
    key: Vec<(String, Path)>,
    has_stored_keys: bool,
    ordering_fields: Vec<Path>,
    ordering: Ordering,
    /// Fields, each with a text that marks a delete.
    delete_flags: Vec<(Path, String)>,
}

impl Merging {
    /// `Unsupported` if the table's logs cannot be merged right.
    pub(super) fn new(config: &TableConfig, fields: &Fields) -> Result<Self> {
        let rules = Rules::of(config)?;
        let has_stored_keys = config.populates_meta_fields();
        let key_part = |name: &str| Some((name.to_owned(), Path::find(fields, name)?.0));
        let key = match has_stored_keys {
            true => Some(vec![(String::new(), Path(vec![RECORD_KEY]))]),
            false => config.key_fields().into_iter().map(key_part).collect(),
        };
        let key = key.filter(|key| !key.is_empty());
        let key =
            key.ok_or_else(|| Error::unsupported("it has logs, but neither meta fields nor key columns"))?;

        // Writers record a default ordering field even if the table has no such column.
        let ordering = rules.ordering_fields.iter().filter_map(|name| Path::find(fields, name));
        let (ordering_fields, types) = ordering.map(|(path, data_type)| (path, data_type.clone())).unzip();
        let marker = rules.delete_marker.iter().map(|(field, value)| (field.as_str(), value.as_str()));
        let flags = [("_hoodie_is_deleted", "true"), (OPERATION_COLUMN, "D"), (OPERATION_COLUMN, "-U")];
        let delete_flags = flags.into_iter().chain(marker).filter_map(|(name, value)| {
            let (path, data_type) = Path::find(fields, name)?;
            (name != flags[0].0 || *data_type == DataType::Boolean).then(|| (path, value.to_owned()))
        });
        let delete_flags = delete_flags.collect();
        let ordering = Ordering::new(types, rules.orders_by_binlog)?;
        Ok(Self { rules, key, has_stored_keys, ordering_fields, ordering, delete_flags })
    }

    /// Whether a record in a data block can be a delete.
    pub(super) fn has_delete_flags(&self) -> bool {
        !self.delete_flags.is_empty()
    }

    /// The top-level columns that hold the ordering fields.
    pub(super) fn ordering_columns(&self) -> Vec<usize> {
        self.ordering_fields.iter().map(|path| path.0[0]).collect()
    }
}

/// Where some rows come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Base,
    Log,
    /// A log block that holds only some columns.
    PartialLog,
    Change(Intent),
}

/// Turns the batches of one side of a merge, base or logs, into [`Versions`].
pub(super) struct Labeller {
    merging: Arc<Merging>,
    schema: SchemaRef,
    /// The table's columns to read: those asked for, then those that only the labels need.
    pub(super) columns: Vec<usize>,
    next_position: u64,
}

impl Labeller {
    pub(super) fn new(job: &Job, source: Source) -> Self {
        match source {
            Source::Base if !job.base_has_values => Self::without_values(&job.merging, source),
            _ => Self::with_values(&job.merging, &job.schema, &job.columns, source),
        }
    }

    /// Makes versions that have only their labels.
    pub(super) fn without_values(merging: &Arc<Merging>, source: Source) -> Self {
        Self::with_values(merging, &Versions::schema(&Fields::empty()), &[], source)
    }

    /// The labels alone of incoming `rows`, which have the columns of the file schema.
    pub(super) fn incoming(merging: &Arc<Merging>, rows: &RecordBatch, intent: Intent) -> Result<Versions> {
        let mut labeller = Self::without_values(merging, Source::Change(intent));
        let values = labeller.columns.iter().map(|&column| Arc::clone(rows.column(column))).collect();
        labeller.values(values, rows.num_rows(), Source::Change(intent))
    }

    fn with_values(merging: &Arc<Merging>, schema: &SchemaRef, wanted: &[usize], source: Source) -> Self {
        let is_log = source != Source::Base;
        let ordering = merging.ordering_fields.iter().filter(|_| is_log || merging.rules.orders_base);
        let flags = merging.delete_flags.iter().map(|(path, _)| path).filter(|_| is_log);
        let mark = matches!(source, Source::Change(_)).then(|| Path(vec![FILE_NAME]));
        let mut columns = wanted.to_vec();
        for path in merging.key.iter().map(|(_, path)| path).chain(ordering).chain(flags).chain(&mark) {
            if !columns.contains(&path.0[0]) {
                columns.push(path.0[0]);
            }
        }
        let next_position = if is_log { FIRST_LOG_POSITION } else { 0 };
        Self { merging: Arc::clone(merging), schema: Arc::clone(schema), columns, next_position }
    }

    /// Labels `stored`. `base_rows` are the rows of the base file that it refers to, if records are matched so.
    pub(super) fn rows(
        &mut self,
        stored: RecordBatch,
        conformer: &Conformer,
        source: Source,
        base_rows: Option<&[u64]>,
    ) -> Result<Versions> {
        let rows = stored.num_rows();
        let present = conformer.present(&stored, &self.columns)?;
        drop(stored);
        let is_left_out: Vec<_> =
            present.iter().map(|it| it.is_none() && source == Source::PartialLog).collect();
        self.label(conformer.filled(present, &self.columns, rows)?, rows, source, &is_left_out, base_rows)
    }

    /// Labels rows that are in the table's types already, with an array for each of [`Self::columns`].
    pub(super) fn values(&mut self, values: Vec<ArrayRef>, rows: usize, source: Source) -> Result<Versions> {
        self.label(values, rows, source, &vec![false; self.columns.len()], None)
    }

    /// The ordering values of rows of [`Self::columns`], as a delete block holds them.
    pub(super) fn wrapped_orderings(&self, values: &[ArrayRef], rows: usize) -> Result<Vec<Wrapped>> {
        self.merging.ordering.wrapped(&self.ordering_values(values)?, rows, self.merging.rules.is_old())
    }

    fn ordering_values(&self, values: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let ordering = self.merging.ordering_fields.iter().map(|path| self.field(values, path));
        Ok(ordering.collect::<Result<Option<Vec<_>>>>()?.unwrap_or_default())
    }

    fn label(
        &mut self,
        mut values: Vec<ArrayRef>,
        rows: usize,
        source: Source,
        is_left_out: &[bool],
        base_rows: Option<&[u64]>,
    ) -> Result<Versions> {
        let merging = &self.merging;
        let deletes_all = matches!(source, Source::Change(Intent::Delete | Intent::Remove));
        let mut kinds = vec![if deletes_all { Kind::FlaggedDelete } else { Kind::Upsert } as u8; rows];
        for (path, marker) in merging.delete_flags.iter().filter(|_| source != Source::Base) {
            let Some(flags) = self.field(&values, path)? else { continue };
            let marked = eq(&convert(&flags, &DataType::Utf8)?, &StringArray::new_scalar(marker))?;
            true_rows(&marked).for_each(|row| kinds[row] = Kind::FlaggedDelete as u8);
        }
        if source == Source::Change(Intent::Upsert)
            && let Some(marks) =
                self.field(&values, &Path(vec![FILE_NAME]))?.filter(|it| it.null_count() < rows)
        {
            let marked = eq(&marks, &StringArray::new_scalar(DELETE_MARK))?;
            true_rows(&marked).for_each(|row| kinds[row] = Kind::FlaggedDelete as u8);
        }
        let ordering = if source == Source::Change(Intent::Remove) {
            Vec::new()
        } else {
            self.ordering_values(&values)?
        };
        let orderings = merging.ordering.of_rows(&ordering, rows, |row| kinds[row] != Kind::Upsert as u8)?;
        let identities = self.identities(|| self.keys(&values), base_rows)?;

        values.truncate(self.value_fields().count());
        let gaps = self.gaps(&values, is_left_out, rows)?;
        let labels =
            Labels { identities, orderings, kinds: kinds.into(), gaps, positions: self.advance(rows) };
        if source != Source::Base {
            // Log records stay in memory, where they are counted by their length.
            values.iter_mut().for_each(Array::shrink_to_fit);
        }
        Versions::new(&self.schema, labels, values)
    }

    /// Labels entries of a delete block.
    pub(super) fn deletes(&mut self, deletes: &[Delete<'_>], base_rows: Option<&[u64]>) -> Result<Versions> {
        let rows = deletes.len();
        let keys = || Ok(BinaryArray::from_iter_values(deletes.iter().map(|delete| delete.key)));
        let labels = Labels {
            identities: self.identities(keys, base_rows)?,
            orderings: deletes
                .iter()
                .map(|delete| self.merging.ordering.of_delete(&delete.ordering))
                .collect(),
            kinds: UInt8Array::from_value(Kind::KeyDelete as u8, rows),
            gaps: BinaryArray::new_null(rows),
            positions: self.advance(rows),
        };
        let values = self.value_fields().map(|field| new_null_array(field.data_type(), rows));
        Versions::new(&self.schema, labels, values.collect())
    }

    fn value_fields(&self) -> impl Iterator<Item = &Field> {
        self.schema.fields()[OWN_COLUMNS..].iter().map(AsRef::as_ref)
    }

    fn advance(&mut self, rows: usize) -> UInt64Array {
        let first = self.next_position;
        self.next_position += rows as u64;
        UInt64Array::from_iter_values(first..self.next_position)
    }

    /// The field at `path`, unless its column is not read on this side.
    fn field(&self, values: &[ArrayRef], path: &Path) -> Result<Option<ArrayRef>> {
        let Some(at) = self.columns.iter().position(|&column| column == path.0[0]) else { return Ok(None) };
        let mut field = Arc::clone(&values[at]);
        for &at in &path.0[1..] {
            field = nullif(field.as_struct().column(at), &is_null(&field)?)?;
        }
        Ok(Some(field))
    }

    /// A stored key goes with the row number, so that a row number that has gone wrong matches nothing.
    fn identities(
        &self,
        keys: impl FnOnce() -> Result<BinaryArray>,
        base_rows: Option<&[u64]>,
    ) -> Result<BinaryArray> {
        let Some(base_rows) = base_rows else { return keys() };
        let keys = self.merging.has_stored_keys.then(keys).transpose()?;
        let key_bytes = keys.as_ref().map_or(0, |keys| keys.offsets().lengths().sum());
        let mut identities =
            BinaryBuilder::with_capacity(base_rows.len(), size_of_val(base_rows) + key_bytes);
        for (row, number) in base_rows.iter().enumerate() {
            std::io::Write::write_all(&mut identities, &number.to_le_bytes())?;
            identities.append_value(keys.as_ref().map_or(&[][..], |keys| keys.value(row)));
        }
        Ok(identities.finish())
    }

    /// Record keys as Java's `KeyGenerator.constructRecordKey` spells them.
    fn keys(&self, values: &[ArrayRef]) -> Result<BinaryArray> {
        let mut parts = Vec::new();
        for (name, path) in &self.merging.key {
            parts.extend(self.field(values, path)?.map(|part| (name.as_str(), part)));
        }
        match spell_record_keys(&parts)? {
            keys if keys.null_count() == 0 => Ok(keys.into()),
            _ => Err(Error::failed("a row has no record key")),
        }
    }

    fn gaps(&self, values: &[ArrayRef], is_left_out: &[bool], rows: usize) -> Result<BinaryArray> {
        let fill = &self.merging.rules.fill;
        if *fill == Fill::Nothing && !is_left_out.contains(&true) {
            return Ok(BinaryArray::new_null(rows));
        }
        let comparators = values.iter().zip(self.value_fields()).map(|(column, field)| {
            let unset = match (fill, field.data_type()) {
                (Fill::Nulls, data_type) => new_null_array(data_type, 1),
                (Fill::Defaults, _) => default_values(field, 1)?,
                (Fill::Marker(marker), text @ (DataType::Utf8 | DataType::Binary)) => {
                    convert(&(Arc::new(StringArray::from(vec![marker.as_str()])) as ArrayRef), text)?
                }
                _ => return Ok(None),
            };
            Ok(Some(make_comparator(column, &unset, SortOptions::default())?))
        });
        let comparators = comparators.collect::<Result<Vec<_>>>()?;
        Ok(gap_masks(rows, values.len(), |row, column| {
            is_left_out[column] || comparators[column].as_ref().is_some_and(|compare| compare(row, 0).is_eq())
        }))
    }
}

fn true_rows(flags: &BooleanArray) -> impl Iterator<Item = usize> {
    flags.values().set_indices().filter(|&row| flags.is_valid(row))
}
