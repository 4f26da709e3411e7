//! Casts between flat types. Where no kernel is known to keep every value, the way leads through text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringArray};
use arrow::compute::cast;
use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::TimeUnit;
use arrow::util::display::{ArrayFormatter, FormatOptions, array_value_to_string};

use super::{Cast, Caster, Fault, unless};
use crate::input::declared::type_text;
use crate::schema::{convert, strict_cast};

impl Caster {
    pub(super) fn flat(self, given: &ArrayRef, to: &DataType) -> Cast {
        let from = given.data_type();
        match (from, to) {
            (Utf8, _) => self.parsed(given.as_string(), to),
            (Int8 | Int16 | UInt8 | UInt16, Int32 | Int64 | Float32 | Float64)
            | (Int32 | UInt32, Int64 | Float64)
            | (Float16, Float32 | Float64)
            | (FixedSizeBinary(_), Binary) => Ok(strict_cast(given, to)?),
            // As for the values that are stored: 0.1 stays 0.1. Sixteen bytes become a UUID.
            (Float32, Float64) | (FixedSizeBinary(16), Utf8) => Ok(convert(given, to)?),
            (Timestamp(unit, _), Timestamp(wanted, _)) => {
                // A zone only says how to show a value, but Arrow's cast would shift by it.
                let local = strict_cast(&strict_cast(given, &Int64)?, &Timestamp(*unit, None))?;
                let rescaled = match unit == wanted {
                    true => local,
                    false => reversible(&local, &Timestamp(*wanted, None), &finer_than(*wanted))?,
                };
                Ok(strict_cast(&strict_cast(&rescaled, &Int64)?, to)?)
            }
            (Timestamp(..) | Duration(_) | Time64(_), Int64) => Ok(strict_cast(given, to)?),
            (_, Float32 | Float64) if self.may_round && from.is_integer() => Ok(strict_cast(given, to)?),
            (Date64, Date32) | (Binary, Utf8 | FixedSizeBinary(_)) => fitting(given, to),
            (FixedSizeBinary(_), _) => self.array(&strict_cast(given, &Binary)?, to),
            (Binary, _) => self.array(&fitting(given, &Utf8)?, to),
            _ if is_exact(from) && is_exact(to) || from.is_integer() && to.is_floating() => {
                fitting(given, to)
            }
            // The text is Arrow's, whatever notation the user's own has.
            _ => Self { notation: Default::default(), is_text: false, ..self }.array(&texts(given)?, to),
        }
    }
}

fn is_exact(number: &DataType) -> bool {
    number.is_integer() || number.is_decimal()
}

fn finer_than(unit: TimeUnit) -> String {
    let unit = format!("{unit:?}").to_lowercase();
    format!("does not fit a timestamp in {unit}s (for a new column, --schema can make it a long or a string)")
}

fn fitting(given: &ArrayRef, to: &DataType) -> Cast {
    reversible(given, to, &format!("does not fit the type {}", type_text(to)))
}

/// A cast whose every value casts back to the one it came from.
fn reversible(given: &ArrayRef, to: &DataType, reason: &str) -> Cast {
    let there = cast(given, to)?;
    let changed: BooleanArray = distinct(given, &cast(&there, given.data_type())?)?;
    let faults = changed
        .values()
        .set_indices()
        .map(|row| Fault::new(row, "", reason).of(array_value_to_string(given, row).unwrap_or_default()));
    unless(faults.collect()).map(|()| there)
}

/// Each value as text that has all of its digits.
pub(super) fn texts(given: &ArrayRef) -> Cast {
    let formatter = ArrayFormatter::try_new(given, &FormatOptions::new().with_display_error(false))?;
    let texts = (0..given.len())
        .map(|row| given.is_valid(row).then(|| formatter.value(row).try_to_string()).transpose());
    Ok(Arc::new(texts.collect::<Result<StringArray, _>>()?))
}
