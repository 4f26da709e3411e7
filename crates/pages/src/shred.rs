//! Takes Arrow arrays apart into leaf columns, for data that does not come as usable pages.

use arrow::array::{Array, AsArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};

use crate::column::Column;
use crate::error::{Error, Result};
use crate::schema::Kind;

/// The position of a slot that a null or an empty list further out has ended.
const ENDED: u32 = u32::MAX;

/// The slots so far, on the way from a top-level field down to a leaf.
#[derive(Clone)]
struct Slots {
    /// Each slot's position in the current array.
    positions: Vec<u32>,
    definitions: Vec<u8>,
    /// Empty outside lists.
    repetitions: Vec<u8>,
    lists: u8,
}

/// Appends `array` to the columns of its field's leaves.
pub fn shred(field: &Field, array: &dyn Array, columns: &mut [Column<'_>]) -> Result<()> {
    if !field.data_type().equals_datatype(array.data_type()) {
        return Err(mismatch(field, array));
    }
    let positions = (0..array.len() as u32).collect();
    let slots = Slots { positions, definitions: vec![0; array.len()], repetitions: Vec::new(), lists: 0 };
    descend(field, array, slots, &mut columns.iter_mut())
}

fn mismatch(field: &Field, array: &dyn Array) -> Error {
    Error::Unwritable(format!("column {} is {}, not {}", field.name(), field.data_type(), array.data_type()))
}

fn descend(
    field: &Field,
    array: &dyn Array,
    mut slots: Slots,
    columns: &mut std::slice::IterMut<'_, Column<'_>>,
) -> Result<()> {
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        for position in slots.positions.iter_mut().filter(|at| **at != ENDED && nulls.is_null(**at as usize))
        {
            if !field.is_nullable() {
                return Err(Error::Unwritable(format!(
                    "column {} holds a null, which its schema forbids",
                    field.name()
                )));
            }
            *position = ENDED;
        }
    }
    if field.is_nullable() {
        let levels = slots.definitions.iter_mut().zip(&slots.positions);
        levels.for_each(|(level, &position)| *level += u8::from(position != ENDED));
    }
    match field.data_type() {
        DataType::Struct(fields) => (fields.iter().zip(array.as_struct().columns()))
            .try_for_each(|(field, array)| descend(field, array, slots.clone(), columns)),
        DataType::List(item) => {
            let list = array.as_list::<i32>();
            descend(item, list.values(), slots.into_items(list.offsets()), columns)
        }
        DataType::Map(entry, _) => {
            let map = array.as_map();
            descend(entry, map.entries(), slots.into_items(map.offsets()), columns)
        }
        _ => {
            let column = columns.next().ok_or_else(|| mismatch(field, array))?;
            let count = slots.positions.len();
            slots.positions.retain(|&position| position != ENDED);
            let definitions = if slots.positions.len() == count { &[] } else { &slots.definitions[..] };
            column.levels.extend(count, definitions, &slots.repetitions);
            let plain = plain_values(array, column.leaf.kind, &slots.positions).ok_or_else(|| {
                Error::Unwritable(format!("column {} holds a value that does not fit its type", field.name()))
            })?;
            column.extend_values(&plain, slots.positions.len())
        }
    }
}

impl Slots {
    /// Gives each item of each list a slot.
    fn into_items(self, offsets: &OffsetBuffer<i32>) -> Self {
        let lists = self.lists + 1;
        let mut items =
            Self { positions: Vec::new(), definitions: Vec::new(), repetitions: Vec::new(), lists };
        for (slot, (&position, &definition)) in self.positions.iter().zip(&self.definitions).enumerate() {
            let range = match position {
                ENDED => 0..0,
                _ => offsets[position as usize] as u32..offsets[position as usize + 1] as u32,
            };
            let definition = definition + u8::from(!range.is_empty());
            if range.is_empty() {
                items.positions.push(ENDED);
            }
            items.positions.extend(range);
            items.definitions.resize(items.positions.len(), definition);
            items.repetitions.push(self.repetitions.get(slot).copied().unwrap_or(0));
            items.repetitions.resize(items.positions.len(), lists);
        }
        items
    }
}

/// The values at `positions` in PLAIN form, or none if one does not fit `kind`.
fn plain_values(array: &dyn Array, kind: Kind, positions: &[u32]) -> Option<Vec<u8>> {
    let mut plain = Vec::with_capacity(positions.len() * kind.width().unwrap_or(16));
    let positions = positions.iter().map(|&position| position as usize);
    let mut push_with_length = |value: &[u8]| {
        plain.extend_from_slice(&(value.len() as u32).to_le_bytes());
        plain.extend_from_slice(value);
    };
    match kind {
        Kind::Boolean => {
            let array = array.as_boolean_opt()?;
            plain.extend(positions.map(|position| u8::from(array.value(position))));
        }
        Kind::Text => {
            let array = array.as_string_opt::<i32>()?;
            positions.for_each(|position| push_with_length(array.value(position).as_bytes()));
        }
        Kind::Bytes => {
            let array = array.as_binary_opt::<i32>()?;
            positions.for_each(|position| push_with_length(array.value(position)));
        }
        Kind::Fixed(_) => {
            let array = array.as_fixed_size_binary_opt()?;
            positions.for_each(|position| plain.extend_from_slice(array.value(position)));
        }
        Kind::Int32 | Kind::Int64 | Kind::Float | Kind::Double | Kind::Decimal(_) | Kind::DecimalBytes => {
            let (data, width) = (array.to_data(), array.data_type().primitive_width()?);
            let bytes = &data.buffers().first()?[data.offset() * width..];
            match kind {
                Kind::Decimal(stored) => {
                    for position in positions {
                        push_decimal(&bytes[position * width..][..width], stored, &mut plain)?;
                    }
                }
                Kind::DecimalBytes => {
                    positions.for_each(|position| {
                        push_with_length(&shortest_decimal(&bytes[position * width..][..width]))
                    });
                }
                _ if width == 4 => {
                    positions.for_each(|at| plain.extend_from_slice(&bytes.as_chunks::<4>().0[at]))
                }
                _ => positions.for_each(|at| plain.extend_from_slice(&bytes.as_chunks::<8>().0[at])),
            }
        }
    }
    Some(plain)
}

/// Appends a little-endian number as `width` big-endian bytes, if it fits.
#[inline]
fn push_decimal(number: &[u8], width: usize, out: &mut Vec<u8>) -> Option<()> {
    let (kept, dropped) = number.split_at(width.min(number.len()));
    let sign = (*kept.last()? as i8 >> 7) as u8;
    out.extend(std::iter::repeat_n(sign, width - kept.len()).chain(kept.iter().rev().copied()));
    dropped.iter().all(|&byte| byte == sign).then_some(())
}

/// A little-endian number as the fewest big-endian bytes that hold it, which is how Java writes one.
fn shortest_decimal(mut number: &[u8]) -> Vec<u8> {
    while let [.., next, top] = *number
        && top == (next as i8 >> 7) as u8
    {
        number = &number[..number.len() - 1];
    }
    number.iter().rev().copied().collect()
}
