//! JSON values as Arrow columns that nest as the table's do, and hold text where those hold values.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, ListArray, MapArray, NullBufferBuilder, StringArray, StringBuilder, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, Fields};
use arrow::util::display::array_value_to_string;
use foldhash::HashMap;

use super::json_scan::{Kind, Node, Tape};
use crate::error::Result;
use crate::input::names::{self, within};
use crate::input::rejects::Fault;
use crate::input::shape::{inner_type, map_of};
use crate::schema::{default_json, default_values};

/// JSON in a text column, as in CSV, for a column of the nested type `to`.
pub(in crate::input) fn nested_from_json(
    texts: &StringArray,
    to: &DataType,
) -> Result<(ArrayRef, Vec<Fault>)> {
    let (mut builder, mut tape, mut faults) = (Builder::new(to, true)?, Tape::default(), Vec::new());
    for (row, text) in texts.iter().enumerate() {
        let (node, misread) = match text.map(|text| tape.read_all(text)).transpose() {
            Ok(node) => (node, None),
            Err(fault) => (None, Some(fault)),
        };
        faults.extend(misread.or(builder.push(node)).map(|fault| Fault { row, ..fault }));
    }
    Ok((builder.finish()?, faults))
}

enum Builder {
    Flat(StringBuilder),
    Struct(Members, NullBufferBuilder),
    /// A list, or with `keys` a map.
    Many {
        keys: Option<StringBuilder>,
        items: Box<Builder>,
        lengths: Vec<usize>,
        nulls: NullBufferBuilder,
    },
}

impl Builder {
    fn new(data_type: &DataType, is_strict: bool) -> Result<Self> {
        Ok(match (data_type, inner_type(data_type)) {
            (DataType::Struct(fields), _) => {
                Self::Struct(Members::new(fields, is_strict)?, NullBufferBuilder::new(0))
            }
            (_, Some(inner)) => Self::Many {
                keys: matches!(data_type, DataType::Map(..)).then(StringBuilder::new),
                items: Box::new(Self::new(inner, is_strict)?),
                lengths: Vec::new(),
                nulls: NullBufferBuilder::new(0),
            },
            _ => Self::Flat(StringBuilder::with_capacity(0, 0)),
        })
    }

    /// Adds one value whatever happens, and returns the first thing that is wrong with it.
    fn push(&mut self, node: Option<Node<'_>>) -> Option<Fault> {
        let node = node.filter(|node| node.kind() != Kind::Null);
        let of_kind = |kind, what: &str| match node {
            Some(other) if other.kind() != kind => {
                (None, Some(Fault::new(0, "", format!("is not {what}")).of(other.text())))
            }
            fitting => (fitting, None),
        };
        match self {
            Self::Flat(texts) => {
                texts.append_option(node.map(Node::text));
                None
            }
            Self::Struct(members, nulls) => {
                let (object, fault) = of_kind(Kind::Object, "an object");
                nulls.append(object.is_some());
                fault.or(members.push(object))
            }
            Self::Many { keys, items, lengths, nulls } => {
                let (node, mut fault) = if keys.is_some() {
                    of_kind(Kind::Object, "an object")
                } else {
                    of_kind(Kind::Array, "an array")
                };
                let mut children = node.into_iter().flat_map(Node::items);
                let mut length = 0;
                while let Some(child) = children.next() {
                    let item = keys.as_mut().map_or(Some(child), |keys| {
                        keys.append_value(child.text());
                        children.next()
                    });
                    fault = fault.or(items.push(item));
                    length += 1;
                }
                nulls.append(node.is_some());
                lengths.push(length);
                fault
            }
        }
    }

    fn finish(self) -> Result<ArrayRef> {
        let field = |name: &str, array: &ArrayRef| Field::new(name, array.data_type().clone(), true);
        Ok(match self {
            Self::Flat(mut texts) => Arc::new(texts.finish()),
            Self::Struct(members, mut nulls) => {
                let (fields, columns) = (members.fields.clone(), members.finish()?);
                let fields = fields.iter().zip(&columns).map(|(named, column)| field(named.name(), column));
                Arc::new(StructArray::try_new(fields.collect(), columns, nulls.finish())?)
            }
            Self::Many { keys, items, lengths, mut nulls } => {
                let (offsets, items) = (OffsetBuffer::from_lengths(lengths), items.finish()?);
                let map = map_of(field("value", &items));
                match (keys, &map) {
                    (Some(mut keys), DataType::Map(entry, _))
                        if let DataType::Struct(pair) = entry.data_type() =>
                    {
                        let pairs =
                            StructArray::try_new(pair.clone(), vec![Arc::new(keys.finish()), items], None)?;
                        Arc::new(MapArray::try_new(Arc::clone(entry), offsets, pairs, nulls.finish(), false)?)
                    }
                    _ => Arc::new(ListArray::try_new(
                        Arc::new(field("element", &items)),
                        offsets,
                        items,
                        nulls.finish(),
                    )?),
                }
            }
        })
    }
}

/// The fields of a record or of a struct in it.
pub(super) struct Members {
    fields: Fields,
    builders: Vec<Builder>,
    /// For each field, what an object without it gets, as JSON.
    defaults: Vec<Option<String>>,
    /// For each field, the last row that had it, counted from 1.
    last_rows: Vec<usize>,
    rows: usize,
    positions: HashMap<String, Option<usize>>,
    /// Whether a name that is no field's is a fault. It is not where a survey has seen it, and left it out.
    is_strict: bool,
}

impl Members {
    pub(super) fn new(fields: &Fields, is_strict: bool) -> Result<Self> {
        let default = |field: &Field| match default_json(field) {
            Some(_) if !field.data_type().is_nested() => {
                Ok(Some(serde_json::to_string(&array_value_to_string(&default_values(field, 1)?, 0)?)?))
            }
            json => Ok(json.map(str::to_owned)),
        };
        Ok(Self {
            fields: fields.clone(),
            builders: fields
                .iter()
                .map(|field| Builder::new(field.data_type(), is_strict))
                .collect::<Result<_>>()?,
            defaults: fields.iter().map(|field| default(field)).collect::<Result<_>>()?,
            last_rows: vec![0; fields.len()],
            rows: 0,
            positions: HashMap::default(),
            is_strict,
        })
    }

    /// Adds a row, and returns the first thing that is wrong with it.
    pub(super) fn push(&mut self, object: Option<Node<'_>>) -> Option<Fault> {
        self.rows += 1;
        let mut first = None;
        for (likely, (name, value)) in object.into_iter().flat_map(Node::members).enumerate() {
            let fault = match self.position(name, likely) {
                None if self.is_strict => Some(Fault::new(0, "", "the table has no such field")),
                None => None,
                Some(at) if self.last_rows[at] == self.rows => {
                    Some(Fault::new(0, "", "the record has this name twice"))
                }
                Some(at) => {
                    self.last_rows[at] = self.rows;
                    self.builders[at].push(Some(value))
                }
            };
            if let (None, Some(fault)) = (&first, fault) {
                first = Some(Fault { column: within(name, &fault.column), ..fault });
            }
        }
        for at in (0..self.fields.len()).filter(|&at| self.last_rows[at] != self.rows) {
            let mut tape = Tape::default();
            self.builders[at].push(self.defaults[at].as_deref().and_then(|json| tape.read_all(json).ok()));
        }
        first
    }

    fn position(&mut self, name: &str, likely: usize) -> Option<usize> {
        if self.fields.get(likely).is_some_and(|field| field.name() == name) {
            return Some(likely);
        }
        let known = self.positions.get(name).copied();
        known.unwrap_or_else(|| {
            *self.positions.entry(name.to_owned()).or_insert(names::find(&self.fields, name, 0))
        })
    }

    /// Whether any row has had the field at `at`.
    pub(super) fn has_seen(&self, at: usize) -> bool {
        self.last_rows[at] > 0
    }

    pub(super) fn finish(self) -> Result<Vec<ArrayRef>> {
        self.builders.into_iter().map(Builder::finish).collect()
    }
}
