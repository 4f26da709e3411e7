//! Casts to the table's types that change no value. One that would change is a fault of its row.

mod flat;
mod parsed;

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, ListArray, MapArray, StructArray, make_array, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Fields};

use super::declared::type_text;
use super::formats::nested_from_json;
use super::names::{self, within};
use super::rejects::Fault;
use super::text::Notation;
use crate::error::{Error, Result};
use crate::schema::{SYMBOLS_KEY, default_values, strict_cast, trimmed};

/// Why a column could not be cast.
pub(super) enum Failure {
    /// It can be, without these rows. There is at least one.
    Rows(Vec<Fault>),
    Whole(Error),
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Whole(error.into())
    }
}

type Cast<T = ArrayRef> = Result<T, Failure>;

impl Failure {
    /// All the columns, or the faults of all.
    pub(super) fn gather(casts: impl Iterator<Item = Cast>) -> Cast<Vec<ArrayRef>> {
        let (mut columns, mut faults) = (Vec::new(), Vec::new());
        for cast in casts {
            match cast {
                Ok(column) => columns.push(column),
                Err(Self::Rows(more)) => faults.extend(more),
                Err(whole) => return Err(whole),
            }
        }
        unless(faults).map(|()| columns)
    }

    fn edit(mut self, edit: impl Fn(&mut Fault)) -> Self {
        if let Self::Rows(faults) = &mut self {
            faults.iter_mut().for_each(edit);
        }
        self
    }
}

fn unless(faults: Vec<Fault>) -> Cast<()> {
    if faults.is_empty() { Ok(()) } else { Err(Failure::Rows(faults)) }
}

#[derive(Clone, Copy)]
pub(super) struct Caster {
    pub(super) notation: Notation,
    /// Whether the values come from a text format, where bytes are hexadecimal.
    pub(super) is_text: bool,
    /// Whether a number may become the nearest `float` or `double`.
    pub(super) may_round: bool,
}

impl Caster {
    /// The values of `field` from `given`, or its default if nothing is. `parent` says where its struct is null.
    pub(super) fn field(
        self,
        given: Option<&ArrayRef>,
        field: &Field,
        rows: usize,
        parent: Option<&NullBuffer>,
    ) -> Cast {
        let cast = match given {
            Some(given) => self.values(given, field, parent),
            None => allowed(default_values(field, rows)?, field, parent),
        };
        cast.map_err(|failure| match failure {
            Failure::Whole(error) => Error::failed(format!("column {}: {error}", field.name())).into(),
            rows => rows.edit(|fault| fault.column = within(field.name(), &fault.column)),
        })
    }

    fn values(self, given: &ArrayRef, field: &Field, parent: Option<&NullBuffer>) -> Cast {
        allowed(self.array(given, field.data_type())?, field, parent)
    }

    fn array(self, given: &ArrayRef, to: &DataType) -> Cast {
        use DataType::*;
        let by_way_of = |step: &DataType| self.array(&strict_cast(given, step)?, to);
        match (given.data_type(), to) {
            (from, to) if from == to && !to.is_nested() => Ok(Arc::clone(given)),
            _ if given.logical_null_count() == given.len() => Ok(new_null_array(to, given.len())),
            (Dictionary(_, values), _) => by_way_of(values),
            (RunEndEncoded(_, values), _) => by_way_of(values.data_type()),
            (LargeUtf8 | Utf8View, _) => by_way_of(&Utf8),
            (LargeBinary | BinaryView, _) => by_way_of(&Binary),
            (LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _), _) => {
                by_way_of(&List(Arc::clone(item)))
            }
            (Struct(_), Struct(fields)) => self.record(given.as_struct(), fields),
            (List(_), List(item)) => {
                let list = given.as_list::<i32>();
                let (offsets, items) = trimmed(list.offsets(), list.values());
                let items = self.values(&items, item, None).map_err(|failure| of_lists(failure, &offsets))?;
                Ok(Arc::new(ListArray::try_new(Arc::clone(item), offsets, items, list.nulls().cloned())?))
            }
            (Map(..), Map(entry, _)) => {
                let Struct(fields) = entry.data_type() else { return Err(mismatch(given.data_type(), to)) };
                let map = given.as_map();
                let (offsets, pairs) = trimmed(map.offsets(), map.entries());
                let pairs = pairs.as_struct().columns().iter().zip(fields);
                let pairs = Failure::gather(pairs.map(|(column, field)| self.values(column, field, None)));
                let pairs = pairs.map_err(|failure| of_lists(failure, &offsets))?;
                let pairs = StructArray::try_new(fields.clone(), pairs, None)?;
                Ok(Arc::new(MapArray::try_new(
                    Arc::clone(entry),
                    offsets,
                    pairs,
                    map.nulls().cloned(),
                    false,
                )?))
            }
            (Utf8, _) if to.is_nested() => {
                let (nested, faults) = nested_from_json(given.as_string(), to)?;
                unless(faults)?;
                Self { is_text: true, ..self }.array(&nested, to)
            }
            (Struct(fields), Utf8) if fields.is_empty() => flat::texts(given),
            (from, _) if from.is_nested() || to.is_nested() => Err(mismatch(from, to)),
            _ => self.flat(given, to),
        }
    }

    fn record(self, given: &StructArray, fields: &Fields) -> Cast {
        let mut columns = vec![None; fields.len()];
        for (likely, (field, column)) in given.fields().iter().zip(given.columns()).enumerate() {
            if let Some(at) = names::find(fields, field.name(), likely) {
                columns[at] = Some(column);
            }
        }
        let cast = fields.iter().zip(columns).map(|(field, column)| match (column, given.nulls()) {
            // What lies under a null struct is arbitrary, and no reason to reject its row.
            (Some(column), Some(nulls))
                if nulls.null_count() > 0 && column.data_type() != field.data_type() =>
            {
                let hidden = arrow::array::BooleanArray::new(!nulls.inner(), None);
                self.field(Some(&arrow::compute::nullif(column, &hidden)?), field, given.len(), Some(nulls))
            }
            (column, nulls) => self.field(column, field, given.len(), nulls),
        });
        Ok(Arc::new(StructArray::try_new(fields.clone(), Failure::gather(cast)?, given.nulls().cloned())?))
    }
}

/// Checks what a field asks beyond its type: no nulls, or only the symbols of an enum.
fn allowed(values: ArrayRef, field: &Field, parent: Option<&NullBuffer>) -> Cast {
    if !field.is_nullable() && values.null_count() > 0 {
        let rows =
            (0..values.len()).filter(|&row| values.is_null(row) && parent.is_none_or(|it| it.is_valid(row)));
        unless(
            rows.map(|row| Fault::new(row, "", "the value is missing, and the column cannot be null"))
                .collect(),
        )?;
    }
    if let Some((symbols, texts)) = field.metadata().get(SYMBOLS_KEY).zip(values.as_string_opt::<i32>()) {
        let texts = texts.iter().enumerate().filter(|(row, _)| parent.is_none_or(|it| it.is_valid(*row)));
        let strangers = texts.filter_map(|(row, text)| {
            let text = text.filter(|text| !symbols.split(',').any(|symbol| symbol == *text))?;
            Some(Fault::new(row, "", format!("is not one of {symbols}")).of(text))
        });
        unless(strangers.collect())?;
    }
    Ok(values)
}

/// Faults of items, as faults of the lists that hold them.
fn of_lists(failure: Failure, offsets: &OffsetBuffer<i32>) -> Failure {
    failure.edit(|fault| fault.row = offsets.partition_point(|&start| start as usize <= fault.row) - 1)
}

fn mismatch(from: &DataType, to: &DataType) -> Failure {
    Error::failed(format!("it is a {} in the input, but a {} in the table", type_text(from), type_text(to)))
        .into()
}

/// Values for a column that nothing will read: nulls, or zeros where null is not allowed.
pub(super) fn placeholders(field: &Field, rows: usize) -> Result<ArrayRef> {
    Ok(match field.data_type() {
        data_type if field.is_nullable() => new_null_array(data_type, rows),
        DataType::Struct(fields) => {
            let columns = fields.iter().map(|field| placeholders(field, rows)).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields.clone(), columns, None)?)
        }
        data_type => make_array(ArrayData::new_null(data_type, rows).into_builder().nulls(None).build()?),
    })
}
