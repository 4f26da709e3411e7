//! The Avro union of one-field wrapper records in which Hudi stores a value of any column type:
//! the ordering value of a delete, and the bounds of column statistics.

use crate::wire::{Cursor, Put};
use crate::{Error, Result};

/// The scale at which [`Wrapped::Decimal`] is stored, whatever the column's.
pub const DECIMAL_SCALE: i8 = 15;
/// The most digits that a [`Wrapped::Decimal`] holds.
pub const DECIMAL_PRECISION: u8 = 30;

#[derive(Debug, Clone, PartialEq)]
pub enum Wrapped {
    Null,
    Boolean(bool),
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    Bytes(Vec<u8>),
    String(String),
    /// Days since 1970.
    Date(i32),
    /// The unscaled value at [`DECIMAL_SCALE`], in big-endian two's complement.
    Decimal(Vec<u8>),
    TimeMicros(i64),
    TimestampMicros(i64),
    /// Days since 1970.
    LocalDate(i32),
    /// One value for each of several ordering fields.
    Several(Vec<Wrapped>),
}

/// Branch 12 of the union is an array in a delete, and a local date everywhere else.
const LAST_BRANCH: i64 = 12;

impl Wrapped {
    pub(crate) fn read_ordering(input: &mut Cursor) -> Result<Self> {
        match input.avro_long()? {
            LAST_BRANCH => {
                let values = input.avro_optional(|input| input.avro_items(Self::read_scalar))?;
                Ok(values.map_or(Self::Null, Self::Several))
            }
            branch => Self::read_branch(branch, input),
        }
    }

    pub(crate) fn read_scalar(input: &mut Cursor) -> Result<Self> {
        Self::read_branch(input.avro_long()?, input)
    }

    fn read_branch(branch: i64, input: &mut Cursor) -> Result<Self> {
        Ok(match branch {
            0 => Self::Null,
            1 => Self::Boolean(input.avro_bool()?),
            2 => Self::Int(input.avro_int()?),
            3 => Self::Long(input.avro_long()?),
            4 => Self::Float(f32::from_le_bytes(input.array()?)),
            5 => Self::Double(f64::from_le_bytes(input.array()?)),
            6 => Self::Bytes(input.avro_bytes()?.to_vec()),
            7 => Self::String(input.avro_string()?.to_owned()),
            8 => Self::Date(input.avro_int()?),
            9 => Self::Decimal(input.avro_bytes()?.to_vec()),
            10 => Self::TimeMicros(input.avro_long()?),
            11 => Self::TimestampMicros(input.avro_long()?),
            LAST_BRANCH => Self::LocalDate(input.avro_int()?),
            _ => return Err(Error::unsupported(format!("a wrapped value has the unknown type {branch}"))),
        })
    }

    pub(crate) fn write_ordering(&self, out: &mut Vec<u8>) {
        match self {
            Self::LocalDate(days) => Self::Date(*days).write(out),
            other => other.write(out),
        }
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.avro_long(self.branch());
        match self {
            Self::Null => {}
            Self::Boolean(value) => out.avro_bool(*value),
            Self::Int(value) | Self::Date(value) | Self::LocalDate(value) => out.avro_long((*value).into()),
            Self::Long(value) | Self::TimeMicros(value) | Self::TimestampMicros(value) => {
                out.avro_long(*value)
            }
            Self::Float(value) => out.extend_from_slice(&value.to_le_bytes()),
            Self::Double(value) => out.extend_from_slice(&value.to_le_bytes()),
            Self::Bytes(value) | Self::Decimal(value) => out.avro_bytes(value),
            Self::String(value) => out.avro_bytes(value.as_bytes()),
            Self::Several(values) => out.avro_optional(Some(values), |out, values| {
                out.avro_items(values.iter(), |out, value| value.write(out));
            }),
        }
    }

    fn branch(&self) -> i64 {
        match self {
            Self::Null => 0,
            Self::Boolean(_) => 1,
            Self::Int(_) => 2,
            Self::Long(_) => 3,
            Self::Float(_) => 4,
            Self::Double(_) => 5,
            Self::Bytes(_) => 6,
            Self::String(_) => 7,
            Self::Date(_) => 8,
            Self::Decimal(_) => 9,
            Self::TimeMicros(_) => 10,
            Self::TimestampMicros(_) => 11,
            Self::LocalDate(_) | Self::Several(_) => LAST_BRANCH,
        }
    }
}
