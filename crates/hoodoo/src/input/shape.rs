//! What a survey has seen of a column, and the type that holds all of it.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, Fields, TimeUnit};
use foldhash::{HashMap, HashSet};

use super::names::{self, column_name, within};
use super::text::{Evidence, Numbers};
use crate::error::{Context, Error, Result};
use crate::schema::MAX_DEPTH;

/// How many columns an input, or one record type in it, may have.
pub(super) const MAX_COLUMNS: usize = 10_000;

#[derive(Clone, Debug, Default)]
pub(super) enum Shape {
    /// Only nulls.
    #[default]
    Unknown,
    /// Text, while its file is being surveyed.
    Text(Box<Evidence>),
    /// Numbers that were written as text, and so have no type of their own.
    Numbers(Numbers),
    /// A flat type that Hudi has.
    Typed(DataType),
    Struct(Columns),
    List(Box<Shape>),
    Map(Box<Shape>),
}

/// Named shapes, in the order in which they were first seen. Spellings of one name share a column.
#[derive(Clone, Debug, Default)]
pub(super) struct Columns {
    pub(super) list: Vec<Column>,
    positions: HashMap<String, usize>,
    /// How many headers, schemas and JSON objects these columns were seen in.
    pub(super) sightings: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub(super) spelled: String,
    pub(super) shape: Shape,
    /// The type that the table has for it.
    pub(super) expected: Option<DataType>,
    /// How many of [`Columns::sightings`] had it.
    pub(super) sightings: u64,
    key: String,
}

impl Columns {
    /// The columns of typed data, among which the table knows `known`.
    pub(super) fn of(fields: &Fields, known: &Fields, depth: usize) -> Result<Self> {
        let mut columns = Self::default();
        for (at, field) in fields.iter().enumerate() {
            let column = columns.add(field.name(), known, at)?;
            let shape = Shape::of(field, column.expected.as_ref(), depth);
            column.shape = shape.context(|| format!("column {}", field.name()))?;
        }
        Ok(columns)
    }

    /// Adds the column at position `at` of a header or schema, which may not repeat a name.
    pub(super) fn add(&mut self, spelled: &str, known: &Fields, at: usize) -> Result<&mut Column> {
        let count = self.list.len();
        let position = self.position(spelled, known, at)?;
        let column = &mut self.list[position];
        if position < count {
            return Err(Error::failed(format!(
                "two columns, {:?} and {spelled:?}, have one name in a table ({}). Rename one",
                column.spelled,
                column_name(spelled)
            )));
        }
        (column.sightings, self.sightings) = (1, 1);
        Ok(column)
    }

    /// Where the column `spelled` is, which is added if need be. It is tried at `likely` first.
    pub(super) fn position(&mut self, spelled: &str, known: &Fields, likely: usize) -> Result<usize> {
        if self.list.get(likely).is_some_and(|column| column.spelled == spelled) {
            return Ok(likely);
        }
        if let Some(&position) = self.positions.get(spelled) {
            return Ok(position);
        }
        let field = names::find(known, spelled, likely).map(|at| &known[at]);
        let key = field.map_or_else(|| names::folded(spelled), |field| field.name().clone());
        let expected = field.map(|field| field.data_type().clone());
        let position = self.place(Column {
            spelled: spelled.to_owned(),
            shape: Shape::Unknown,
            expected,
            sightings: 0,
            key,
        })?;
        self.positions.insert(spelled.to_owned(), position);
        Ok(position)
    }

    /// Merges `column` into the one of its name, or appends it.
    fn place(&mut self, column: Column) -> Result<usize> {
        if let Some(&position) = self.positions.get(&column.key) {
            let own = &mut self.list[position];
            own.shape = std::mem::take(&mut own.shape).merged(column.shape)?;
            own.sightings += column.sightings;
            return Ok(position);
        }
        if self.list.len() == MAX_COLUMNS {
            return Err(Error::failed(format!(
                "it has more than {MAX_COLUMNS} columns. If an object's keys are data, declare it as a map with --schema"
            )));
        }
        self.positions.insert(column.key.clone(), self.list.len());
        self.list.push(column);
        Ok(self.list.len() - 1)
    }

    pub(super) fn merge(&mut self, other: Self) -> Result<()> {
        self.sightings += other.sightings;
        other.list.into_iter().try_for_each(|column| self.place(column).map(drop))
    }

    pub(super) fn retain(&mut self, keep: impl FnMut(&Column) -> bool) {
        self.list.retain(keep);
        self.positions = self.list.iter().map(|column| column.key.clone()).zip(0..).collect();
    }

    /// Calls `visit` with each flat shape, at any depth, and the path of its column.
    pub(super) fn for_each_leaf(
        &mut self,
        path: &str,
        visit: &mut impl FnMut(&str, &mut Shape) -> Result<()>,
    ) -> Result<()> {
        self.list.iter_mut().try_for_each(|column| {
            let (path, mut shape) = (within(path, &column.spelled), &mut column.shape);
            while let Shape::List(inner) | Shape::Map(inner) = shape {
                shape = inner;
            }
            match shape {
                Shape::Struct(columns) => columns.for_each_leaf(&path, visit),
                leaf => visit(&path, leaf),
            }
        })
    }

    /// The names of the columns as a new table has them, folded.
    pub(super) fn folded_names(&self) -> HashSet<String> {
        self.list.iter().map(|column| names::folded(&column.spelled)).collect()
    }
}

impl Shape {
    /// The shape of typed data: the type that holds its values and that every Hudi engine reads.
    fn of(field: &Field, expected: Option<&DataType>, depth: usize) -> Result<Self> {
        use DataType::*;
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let inner = |field| Self::of(field, expected.and_then(inner_type), depth + 1).map(Box::new);
        Ok(Self::Typed(match field.data_type() {
            Null => return Ok(Self::Unknown),
            Struct(fields) => return Ok(Self::Struct(Columns::of(fields, &known(expected), depth + 1)?)),
            List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
                return Ok(Self::List(inner(item)?));
            }
            map @ Map(..) => return Ok(Self::Map(inner(map_value(map).ok_or_else(|| no_such_type(map))?)?)),
            Dictionary(_, values) => {
                return Self::of(&Field::new("", (**values).clone(), true), expected, depth + 1);
            }
            RunEndEncoded(_, values) => return Self::of(values, expected, depth + 1),
            union @ Union(..) => return Err(no_such_type(union)),
            Boolean => Boolean,
            Int8 | Int16 | Int32 | UInt8 | UInt16 => Int32,
            Int64 | UInt32 => Int64,
            UInt64 => Decimal128(20, 0),
            Float16 | Float32 => Float32,
            Float64 => Float64,
            Decimal32(digits, scale)
            | Decimal64(digits, scale)
            | Decimal128(digits, scale)
            | Decimal256(digits, scale) => {
                decimal(i32::from(*digits) - i32::from(*scale), i32::from(*scale).max(0))
            }
            Date32 | Date64 => Date32,
            Timestamp(_, zone) => timestamp(zone.is_some()),
            FixedSizeBinary(16) if field.extension_type_name() == Some("arrow.uuid") => Utf8,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
            // Spark has no type for a time of day, and Avro none for a span of time.
            Utf8 | LargeUtf8 | Utf8View | Time32(_) | Time64(_) | Duration(_) | Interval(_) => Utf8,
        }))
    }

    /// The shape that holds the values of both.
    fn merged(self, other: Self) -> Result<Self> {
        Ok(match (self, other) {
            (Self::Unknown, shape) | (shape, Self::Unknown) => shape,
            (Self::Text(mut own), Self::Text(other)) => {
                own.merge(*other);
                Self::Text(own)
            }
            (Self::Numbers(own), Self::Numbers(other)) => Self::Numbers(own.merged(other)),
            (Self::Struct(mut own), Self::Struct(other)) => {
                own.merge(other)?;
                Self::Struct(own)
            }
            (Self::List(own), Self::List(other)) => Self::List(Box::new(own.merged(*other)?)),
            (Self::Map(own), Self::Map(other)) => Self::Map(Box::new(own.merged(*other)?)),
            (Self::Map(own), Self::Struct(other)) | (Self::Struct(other), Self::Map(own)) => {
                let mut values = other.list.into_iter().map(|column| column.shape);
                Self::Map(Box::new(values.try_fold(*own, Self::merged)?))
            }
            (own, other) => Self::Typed(common(&own.data_type(), &other.data_type())),
        })
    }

    /// The type of a new column of this shape. Everything in it may be null.
    pub(super) fn data_type(&self) -> DataType {
        match self {
            Self::Unknown | Self::Text(_) => DataType::Utf8,
            Self::Numbers(numbers) => numbers.data_type(),
            Self::Typed(data_type) => data_type.clone(),
            // Parquet has no group without fields.
            Self::Struct(columns) if columns.list.is_empty() => DataType::Utf8,
            Self::Struct(columns) => DataType::Struct(columns.list.iter().map(Column::field).collect()),
            Self::List(item) => list_of(item.data_type()),
            Self::Map(value) => map_of(Field::new("value", value.data_type(), true)),
        }
    }
}

impl Column {
    pub(super) fn field(&self) -> Field {
        Field::new(column_name(&self.spelled), self.shape.data_type(), true)
    }
}

/// The flat type that holds the values of both. Text holds any.
fn common(one: &DataType, other: &DataType) -> DataType {
    use DataType::*;
    match (one, other) {
        _ if one.is_nested() || other.is_nested() => Utf8,
        _ if one == other => one.clone(),
        (Int32 | Int64, Int32 | Int64) => Int64,
        (Int32 | Int64 | Float32 | Float64, Int32 | Int64 | Float32 | Float64) => Float64,
        (Timestamp(..), Timestamp(..)) => timestamp(true),
        (Date32, moment @ Timestamp(..)) | (moment @ Timestamp(..), Date32) => moment.clone(),
        (Binary, Utf8) | (Utf8, Binary) => Binary,
        _ => match (digits(one), digits(other)) {
            (Some(one), Some(other)) => {
                let scale = one.1.max(other.1);
                // A decimal that was inferred from text has every digit that it can get, not every that it needs.
                decimal(one.0.max(other.0).min(i32::from(DECIMAL128_MAX_PRECISION) - scale), scale)
            }
            _ => Utf8,
        },
    }
}

/// How many digits an exact number has before and after its point.
pub(super) fn digits(data_type: &DataType) -> Option<(i32, i32)> {
    match *data_type {
        DataType::Int32 => Some((10, 0)),
        DataType::Int64 => Some((19, 0)),
        DataType::Decimal128(digits, scale) | DataType::Decimal256(digits, scale) => {
            Some((i32::from(digits) - i32::from(scale), i32::from(scale)))
        }
        _ => None,
    }
}

/// A decimal, or text if Spark's widest is too narrow.
pub(super) fn decimal(whole_digits: i32, scale: i32) -> DataType {
    match u8::try_from((whole_digits.max(0) + scale).max(1)) {
        Ok(digits @ ..=DECIMAL128_MAX_PRECISION) => DataType::Decimal128(digits, scale as i8),
        _ => DataType::Utf8,
    }
}

pub(super) fn timestamp(is_instant: bool) -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, is_instant.then(|| "UTC".into()))
}

pub(super) fn list_of(item: DataType) -> DataType {
    DataType::List(Arc::new(Field::new("element", item, true)))
}

pub(super) fn map_of(value: Field) -> DataType {
    let key = Field::new("key", DataType::Utf8, false);
    DataType::Map(Arc::new(Field::new_struct("key_value", vec![key, value], false)), false)
}

pub(super) fn map_value(map: &DataType) -> Option<&Field> {
    let DataType::Map(entry, _) = map else { return None };
    let DataType::Struct(pair) = entry.data_type() else { return None };
    pair.get(1).map(AsRef::as_ref)
}

/// The type of a list's items or a map's values.
pub(super) fn inner_type(outer: &DataType) -> Option<&DataType> {
    match outer {
        DataType::List(item) => Some(item.data_type()),
        map => map_value(map).map(Field::data_type),
    }
}

/// The fields that the table has inside a column.
pub(super) fn known(expected: Option<&DataType>) -> Fields {
    match expected {
        Some(DataType::Struct(fields)) => fields.clone(),
        _ => Fields::empty(),
    }
}

pub(super) fn too_deep() -> Error {
    Error::failed(format!("it nests more than {MAX_DEPTH} levels deep"))
}

fn no_such_type(data_type: &DataType) -> Error {
    Error::failed(format!("Hudi has no type for {data_type}"))
}
