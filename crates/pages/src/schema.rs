//! The Parquet schema that an Arrow schema is written as: three-level lists and fixed-length decimals.

use std::ops::Range;

use arrow::datatypes::{DataType, Field, Fields, SchemaRef, TimeUnit};
use parquet::basic::{ConvertedType, Repetition, Type as Physical};
use parquet::schema::types::ColumnDescPtr;

use crate::error::{Error, Result};
use crate::thrift;

/// Field metadata: the bytes that a decimal takes, if more than its precision needs.
const FIXED_SIZE_KEY: &str = "hoodoo.fixed_size";
/// Field metadata: `enum`, `uuid`, or `bytes` on a decimal of varying length.
const LOGICAL_KEY: &str = "hoodoo.logical";

/// How a leaf's values are stored and ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A byte each while in memory.
    Boolean,
    Int32,
    Int64,
    Float,
    Double,
    /// Bytes of any length.
    Bytes,
    /// UTF-8 of any length.
    Text,
    /// So many bytes, ordered as unsigned.
    Fixed(usize),
    /// A big-endian two's complement number of so many bytes.
    Decimal(usize),
    /// A big-endian two's complement number of any length.
    DecimalBytes,
}

impl Kind {
    /// parquet-mr never gives fixed-length bytes a dictionary, and Flink fails on a decimal that has one.
    pub(crate) fn must_be_plain(self) -> bool {
        matches!(self, Self::Fixed(_) | Self::Decimal(_))
    }

    /// The bytes that each value takes, unless that varies.
    #[inline]
    pub fn width(self) -> Option<usize> {
        match self {
            Self::Boolean => Some(1),
            Self::Int32 | Self::Float => Some(4),
            Self::Int64 | Self::Double => Some(8),
            Self::Bytes | Self::Text | Self::DecimalBytes => None,
            Self::Fixed(width) | Self::Decimal(width) => Some(width),
        }
    }

    pub(crate) fn physical(self) -> Physical {
        match self {
            Self::Boolean => Physical::BOOLEAN,
            Self::Int32 => Physical::INT32,
            Self::Int64 => Physical::INT64,
            Self::Float => Physical::FLOAT,
            Self::Double => Physical::DOUBLE,
            Self::Bytes | Self::Text | Self::DecimalBytes => Physical::BYTE_ARRAY,
            Self::Fixed(_) | Self::Decimal(_) => Physical::FIXED_LEN_BYTE_ARRAY,
        }
    }

    fn fixed_length(self) -> Option<i32> {
        self.width().filter(|_| self.physical() == Physical::FIXED_LEN_BYTE_ARRAY).map(|width| width as i32)
    }
}

/// One stored column: a flat field, or one of the innermost fields of a nested one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leaf {
    /// The names from the top-level field down.
    pub path: Vec<String>,
    /// Its values' type.
    pub kind: Kind,
    /// The definition level of a value that is present.
    pub max_definition: u8,
    /// How many lists and maps it lies in.
    pub max_repetition: u8,
}

impl Leaf {
    /// The path, joined by dots.
    pub fn name(&self) -> String {
        self.path.join(".")
    }

    fn is_stored_as(&self, stored: &ColumnDescPtr) -> bool {
        stored.physical_type() == self.kind.physical()
            && self.kind.fixed_length().is_none_or(|length| length == stored.type_length())
            && stored.max_def_level() == i16::from(self.max_definition)
            && stored.max_rep_level() == i16::from(self.max_repetition)
    }
}

/// The schema of a file to write.
#[derive(Debug)]
pub struct FileSchema {
    arrow: SchemaRef,
    leaves: Vec<Leaf>,
    field_leaves: Vec<Range<usize>>,
    /// The footer's `SchemaElement`s, encoded.
    pub(crate) elements: Vec<Vec<u8>>,
}

/// Where a field stands in the tree.
#[derive(Clone, Default)]
struct Place {
    path: Vec<String>,
    definition: u8,
    repetition: u8,
}

#[derive(Clone, Copy)]
enum Annotation {
    None,
    Text,
    Enum,
    Uuid,
    List,
    Map,
    Date,
    Decimal { precision: u8, scale: i8 },
    Time(TimeUnit),
    Timestamp { unit: TimeUnit, utc: bool },
}

impl FileSchema {
    /// Lays out `arrow`.
    pub fn new(arrow: SchemaRef) -> Result<Self> {
        let mut root = Vec::new();
        thrift::put_struct(&mut root, |element| {
            element.binary(4, b"schema");
            element.i32(5, arrow.fields().len() as i32);
        });
        let mut schema =
            Self { arrow: arrow.clone(), leaves: Vec::new(), field_leaves: Vec::new(), elements: vec![root] };
        for field in arrow.fields() {
            let first = schema.leaves.len();
            schema.add_field(field, field.name(), &Place::default())?;
            schema.field_leaves.push(first..schema.leaves.len());
        }
        Ok(schema)
    }

    /// The Arrow schema that this was made from.
    pub fn arrow(&self) -> &SchemaRef {
        &self.arrow
    }

    /// Every leaf, in file order.
    pub fn leaves(&self) -> &[Leaf] {
        &self.leaves
    }

    /// The positions in [`Self::leaves`] of one top-level field's leaves.
    pub fn leaves_of(&self, field: usize) -> Range<usize> {
        self.field_leaves[field].clone()
    }

    /// Whether pages of another file's field hold exactly the bytes and levels that `field` would.
    pub(crate) fn is_stored_as(&self, field: usize, stored: &Field, stored_leaves: &[ColumnDescPtr]) -> bool {
        let leaves = &self.leaves[self.leaves_of(field)];
        leaves.len() == stored_leaves.len()
            && leaves.iter().zip(stored_leaves).all(|(leaf, stored)| leaf.is_stored_as(stored))
            && same_nesting(self.arrow.field(field), stored)
    }

    fn add_field(&mut self, field: &Field, name: &str, parent: &Place) -> Result<()> {
        let repetition = if field.is_nullable() { Repetition::OPTIONAL } else { Repetition::REQUIRED };
        let place = parent.below(name, repetition)?;
        let (annotation, wrapper, names, fields): (_, _, &[&str], Fields) = match field.data_type() {
            DataType::Struct(fields) if !fields.is_empty() => {
                self.add_element(name, repetition, Err(fields.len()), Annotation::None);
                return fields.iter().try_for_each(|child| self.add_field(child, child.name(), &place));
            }
            DataType::List(item) => (Annotation::List, "list", &["element"], [item.clone()].into()),
            DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
                (Annotation::Map, "key_value", &["key", "value"], pair.clone())
            }
            _ => {
                let (kind, annotation) = storage_of(field)?;
                self.add_element(name, repetition, Ok(kind), annotation);
                let Place { path, definition, repetition } = place;
                self.leaves.push(Leaf { path, kind, max_definition: definition, max_repetition: repetition });
                return Ok(());
            }
        };
        self.add_element(name, repetition, Err(1), annotation);
        self.add_element(wrapper, Repetition::REPEATED, Err(fields.len()), Annotation::None);
        let place = place.below(wrapper, Repetition::REPEATED)?;
        fields.iter().zip(names).try_for_each(|(child, name)| self.add_field(child, name, &place))
    }

    /// `content` is a leaf's kind, or a group's count of children.
    fn add_element(
        &mut self,
        name: &str,
        repetition: Repetition,
        content: Result<Kind, usize>,
        annotation: Annotation,
    ) {
        let mut encoded = Vec::new();
        thrift::put_struct(&mut encoded, |element| {
            if let Ok(kind) = content {
                element.i32(1, kind.physical() as i32);
                kind.fixed_length().inspect(|&length| element.i32(2, length));
            }
            element.i32(3, repetition as i32);
            element.binary(4, name.as_bytes());
            if let Err(children) = content {
                element.i32(5, children as i32);
            }
            annotation.write(element);
        });
        self.elements.push(encoded);
    }
}

impl Place {
    fn below(&self, name: &str, repetition: Repetition) -> Result<Self> {
        let definition = self.definition.checked_add((repetition != Repetition::REQUIRED).into());
        Ok(Self {
            path: self.path.iter().cloned().chain([name.to_owned()]).collect(),
            definition: definition
                .ok_or_else(|| Error::Unwritable(format!("{name} is nested too deeply")))?,
            repetition: self.repetition + u8::from(repetition == Repetition::REPEATED),
        })
    }
}

impl Annotation {
    /// Writes both the old and the new form, as parquet-mr does.
    fn write(self, element: &mut thrift::Fields<'_>) {
        use TimeUnit::{Microsecond, Millisecond};
        let (converted, logical) = match self {
            Self::None => return,
            Self::Text => (Some(ConvertedType::UTF8), 1),
            Self::Map => (Some(ConvertedType::MAP), 2),
            Self::List => (Some(ConvertedType::LIST), 3),
            Self::Enum => (Some(ConvertedType::ENUM), 4),
            Self::Decimal { .. } => (Some(ConvertedType::DECIMAL), 5),
            Self::Date => (Some(ConvertedType::DATE), 6),
            Self::Time(Millisecond) => (Some(ConvertedType::TIME_MILLIS), 7),
            Self::Time(Microsecond) => (Some(ConvertedType::TIME_MICROS), 7),
            Self::Time(_) => (None, 7),
            Self::Timestamp { unit: Millisecond, .. } => (Some(ConvertedType::TIMESTAMP_MILLIS), 8),
            Self::Timestamp { unit: Microsecond, .. } => (Some(ConvertedType::TIMESTAMP_MICROS), 8),
            Self::Timestamp { .. } => (None, 8),
            Self::Uuid => (None, 14),
        };
        converted.inspect(|&converted| element.i32(6, converted as i32));
        if let Self::Decimal { precision, scale } = self {
            element.i32(7, scale.into());
            element.i32(8, precision.into());
        }
        let clock = |details: &mut thrift::Fields<'_>, unit, utc| {
            details.bool(1, utc);
            let unit = [Millisecond, Microsecond].iter().position(|&known| known == unit).unwrap_or(2);
            details.nested(2, |union| union.nested(unit as u8 + 1, |_| {}));
        };
        element.nested(10, |union| {
            union.nested(logical, |details| match self {
                Self::Decimal { precision, scale } => {
                    details.i32(1, scale.into());
                    details.i32(2, precision.into());
                }
                Self::Time(unit) => clock(details, unit, true),
                Self::Timestamp { unit, utc } => clock(details, unit, utc),
                _ => {}
            });
        });
    }
}

fn storage_of(field: &Field) -> Result<(Kind, Annotation)> {
    let noted = |key: &str| field.metadata().get(key).map(|value| value.as_str());
    Ok(match *field.data_type() {
        DataType::Boolean => (Kind::Boolean, Annotation::None),
        DataType::Int32 => (Kind::Int32, Annotation::None),
        DataType::Int64 => (Kind::Int64, Annotation::None),
        DataType::Float32 => (Kind::Float, Annotation::None),
        DataType::Float64 => (Kind::Double, Annotation::None),
        DataType::Utf8 if noted(LOGICAL_KEY) == Some("enum") => (Kind::Text, Annotation::Enum),
        DataType::Utf8 => (Kind::Text, Annotation::Text),
        DataType::Binary => (Kind::Bytes, Annotation::None),
        DataType::FixedSizeBinary(16) if noted(LOGICAL_KEY) == Some("uuid") => {
            (Kind::Fixed(16), Annotation::Uuid)
        }
        DataType::FixedSizeBinary(width @ 1..) => (Kind::Fixed(width as usize), Annotation::None),
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale)
            if noted(LOGICAL_KEY) == Some("bytes") =>
        {
            (Kind::DecimalBytes, Annotation::Decimal { precision, scale })
        }
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            // The least n with 2^(8n - 1) >= 10^precision.
            let least = ((f64::from(precision) * 10f64.log2() + 1.0) / 8.0).ceil() as usize;
            let width = noted(FIXED_SIZE_KEY).and_then(|size| size.parse().ok()).unwrap_or(least);
            (Kind::Decimal(width.max(least)), Annotation::Decimal { precision, scale })
        }
        DataType::Date32 => (Kind::Int32, Annotation::Date),
        DataType::Time32(unit @ TimeUnit::Millisecond) => (Kind::Int32, Annotation::Time(unit)),
        DataType::Time64(unit) => (Kind::Int64, Annotation::Time(unit)),
        DataType::Timestamp(unit, ref zone) if unit != TimeUnit::Second => {
            (Kind::Int64, Annotation::Timestamp { unit, utc: zone.is_some() })
        }
        ref other => {
            return Err(Error::Unwritable(format!(
                "column {} has the unsupported type {other}",
                field.name()
            )));
        }
    })
}

/// Whether nulls and repeats can occur at the same places, which is what levels encode.
fn same_nesting(ours: &Field, theirs: &Field) -> bool {
    ours.is_nullable() == theirs.is_nullable()
        && match (ours.data_type(), theirs.data_type()) {
            (DataType::Struct(ours), DataType::Struct(theirs)) => {
                ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| same_nesting(a, b))
            }
            (DataType::List(ours), DataType::List(theirs))
            | (DataType::Map(ours, _), DataType::Map(theirs, _)) => same_nesting(ours, theirs),
            (ours, theirs) => !ours.is_nested() && !theirs.is_nested(),
        }
}
