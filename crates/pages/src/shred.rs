//! Takes Arrow arrays apart into leaf columns, for data that does not come as usable pages.

use std::borrow::Cow;

use arrow::array::{Array, ArrayData, AsArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};

use crate::column::Column;
use crate::error::{Error, Result};
use crate::picks::Picks;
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
    if let [column] = columns
        && !field.data_type().is_nested()
        && array.null_count() == 0
    {
        column.levels.extend(array.len(), &[], &[]);
        return append_values(field, array, &Picks::Range(0..array.len()), column);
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
            append_values(field, array, &Picks::Listed(slots.positions.into()), column)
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

fn append_values(field: &Field, array: &dyn Array, picks: &Picks<'_>, column: &mut Column<'_>) -> Result<()> {
    let kind = column.leaf.kind;
    if kind.must_be_plain() {
        column.give_up_dictionary()?;
    }
    match (kind, array.as_string_opt::<i32>(), array.as_binary_opt::<i32>()) {
        (Kind::Text, Some(texts), _) => {
            append_bytes(texts.value_data(), texts.value_offsets(), picks, column)
        }
        (Kind::Bytes, _, Some(bytes)) => {
            append_bytes(bytes.value_data(), bytes.value_offsets(), picks, column)
        }
        _ => {
            let data = array.to_data();
            let plain = plain_values(array, &data, kind, picks).ok_or_else(|| {
                Error::Unwritable(format!("column {} holds a value that does not fit its type", field.name()))
            })?;
            column.extend_values(&plain, picks.count())
        }
    }
}

fn append_bytes(data: &[u8], offsets: &[i32], picks: &Picks<'_>, column: &mut Column<'_>) -> Result<()> {
    let between = |from: usize, to: usize| &data[offsets[from] as usize..offsets[to] as usize];
    let (count, all) = (picks.count(), between(0, offsets.len() - 1));
    if count == 0 {
        return Ok(());
    }
    // Hudi's commit time and partition path are the same in every row.
    let first = between(0, 1);
    let is_constant = all[first.len()..] == all[..all.len() - first.len()]
        && offsets.windows(2).all(|ends| (ends[1] - ends[0]) as usize == first.len());
    match picks {
        _ if is_constant => column.extend_repeated(first, count),
        Picks::Range(range) => {
            column.extend_with(count, all.len(), |nth| between(range.start + nth, range.start + nth + 1))
        }
        Picks::Listed(listed) => column
            .extend_with(count, all.len(), |nth| between(listed[nth] as usize, listed[nth] as usize + 1)),
    }
}

/// The picked values in PLAIN form, or none if one does not fit `kind`. `data` is that of `array`.
fn plain_values<'a>(
    array: &dyn Array,
    data: &'a ArrayData,
    kind: Kind,
    picks: &Picks<'_>,
) -> Option<Cow<'a, [u8]>> {
    let positions = (0..picks.count()).map(|nth| match picks {
        Picks::Range(range) => range.start + nth,
        Picks::Listed(listed) => listed[nth] as usize,
    });
    let mut plain = Vec::new();
    match kind {
        Kind::Text | Kind::Bytes => return None,
        Kind::Boolean => {
            let array = array.as_boolean_opt()?;
            plain.extend(positions.map(|position| u8::from(array.value(position))));
        }
        Kind::Fixed(_) => {
            let array = array.as_fixed_size_binary_opt()?;
            positions.for_each(|position| plain.extend_from_slice(array.value(position)));
        }
        Kind::Int32 | Kind::Int64 | Kind::Float | Kind::Double | Kind::Decimal(_) | Kind::DecimalBytes => {
            let width = array.data_type().primitive_width()?;
            let bytes = &data.buffers().first()?[data.offset() * width..];
            let numbers = positions.map(|position| &bytes[position * width..][..width]);
            match kind {
                Kind::Decimal(stored @ 1..=16) if width == 16 => {
                    plain = narrowed_decimals(&picks.of(bytes.as_chunks().0), stored)?;
                }
                Kind::Decimal(stored) => {
                    for number in numbers {
                        push_decimal(number, stored, &mut plain)?;
                    }
                }
                Kind::DecimalBytes => {
                    for value in numbers.map(shortest_decimal) {
                        plain.extend((value.len() as u32).to_le_bytes().into_iter().chain(value));
                    }
                }
                _ if width == 4 => return Some(picked::<4>(bytes, picks)),
                _ => return Some(picked::<8>(bytes, picks)),
            }
        }
    }
    Some(plain.into())
}

fn picked<'a, const WIDTH: usize>(bytes: &'a [u8], picks: &Picks<'_>) -> Cow<'a, [u8]> {
    match picks.of(bytes.as_chunks::<WIDTH>().0) {
        Cow::Borrowed(values) => values.as_flattened().into(),
        Cow::Owned(values) => values.into_flattened().into(),
    }
}

/// Little-endian numbers as `width` big-endian bytes each, if all fit.
fn narrowed_decimals(numbers: &[[u8; 16]], width: usize) -> Option<Vec<u8>> {
    // Each store is of 16 bytes, and the next overwrites what was too much.
    let (mut plain, mut all_fit) = (vec![0; numbers.len() * width + 16], true);
    let spare_bits = 128 - 8 * width;
    for (nth, &number) in numbers.iter().enumerate() {
        let number = i128::from_le_bytes(number);
        all_fit &= number << spare_bits >> spare_bits == number;
        plain[nth * width..][..16].copy_from_slice(&(number << spare_bits).to_be_bytes());
    }
    plain.truncate(numbers.len() * width);
    all_fit.then_some(plain)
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
