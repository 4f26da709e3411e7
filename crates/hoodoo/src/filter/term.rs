//! The values that a filter compares: columns, constants, and what is computed from them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray, UInt32Array};
use arrow::compute::kernels::{cmp, numeric};
use arrow::compute::{DatePart, date_part, nullif, take};
use arrow::datatypes::{DataType, TimeUnit};

use crate::error::{Error, Result};
use crate::schema::strict_cast;

#[derive(Clone, Debug)]
pub(super) enum Term {
    /// The position among the filter's columns.
    Column(usize),
    /// One value.
    Constant(ArrayRef),
    Cast(Box<Term>, DataType),
    Arithmetic(Box<Term>, Operator, Box<Term>),
    Call(Function, Box<Term>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Function {
    Lower,
    Upper,
    Length,
    Part(DatePart),
}

impl Function {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "lower" => Self::Lower,
            "upper" => Self::Upper,
            "length" => Self::Length,
            "year" => Self::Part(DatePart::Year),
            "month" => Self::Part(DatePart::Month),
            "day" => Self::Part(DatePart::Day),
            "hour" => Self::Part(DatePart::Hour),
            _ => return None,
        })
    }

    fn apply(self, values: &ArrayRef) -> Result<ArrayRef> {
        let texts = || {
            let refusal = || Error::usage(format!("it needs text, not {}", values.data_type()));
            values.as_string_opt::<i32>().map(StringArray::iter).ok_or_else(refusal)
        };
        Ok(match self {
            Self::Lower => Arc::new(texts()?.map(|it| it.map(str::to_lowercase)).collect::<StringArray>()),
            Self::Upper => Arc::new(texts()?.map(|it| it.map(str::to_uppercase)).collect::<StringArray>()),
            Self::Length => {
                Arc::new(texts()?.map(|it| Some(it?.chars().count() as i64)).collect::<Int64Array>())
            }
            Self::Part(_) if !values.data_type().is_temporal() => {
                return Err(Error::usage(format!("it needs a date or a time, not {}", values.data_type())));
            }
            Self::Part(part) => date_part(values, part)?,
        })
    }
}

impl Term {
    pub(super) fn values(&self, columns: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        match self {
            Self::Column(at) => Ok(Arc::clone(&columns[*at])),
            Self::Constant(value) => Ok(take(value, &UInt32Array::from_value(0, rows), None)?),
            Self::Cast(term, to) => strict_cast(&term.values(columns, rows)?, to),
            Self::Call(function, term) => function.apply(&term.values(columns, rows)?),
            Self::Arithmetic(left, operator, right) => {
                calculate(&left.values(columns, rows)?, *operator, &right.values(columns, rows)?)
            }
        }
    }
}

/// As in Spark, `/` gives a fraction, and dividing by zero gives null.
fn calculate(left: &ArrayRef, operator: Operator, right: &ArrayRef) -> Result<ArrayRef> {
    let types = [left.data_type(), right.data_type()];
    if let Some(other) = types.iter().find(|it| !it.is_numeric()) {
        return Err(Error::usage(format!("arithmetic needs numbers, not {other}")));
    }
    let widened = |values: &ArrayRef| {
        let to = match types {
            _ if operator == Operator::Divide || types.iter().any(|it| it.is_floating()) => DataType::Float64,
            [left, right] if left.is_integer() && right.is_integer() => DataType::Int64,
            _ => DataType::Decimal256(76, scale(values.data_type())),
        };
        strict_cast(values, &to)
    };
    let (left, right) = (widened(left)?, widened(right)?);
    let divisor = || -> Result<ArrayRef> {
        let zero = strict_cast(&(Arc::new(Int64Array::from(vec![0])) as ArrayRef), &DataType::Float64)?;
        let sizes = strict_cast(&right, &DataType::Float64)?;
        // Arrow tells the zeros apart, and their sum is the positive one.
        let zero = arrow::array::Scalar::new(zero);
        Ok(nullif(&right, &cmp::eq(&numeric::add(&sizes, &zero)?, &zero)?)?)
    };
    Ok(match operator {
        Operator::Add => numeric::add(&left, &right)?,
        Operator::Subtract => numeric::sub(&left, &right)?,
        Operator::Multiply => numeric::mul(&left, &right)?,
        Operator::Divide => numeric::div(&left, &divisor()?)?,
        Operator::Remainder => numeric::rem(&left, &divisor()?)?,
    })
}

fn scale(data_type: &DataType) -> i8 {
    match data_type {
        DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => *scale,
        _ => 0,
    }
}

/// The type in which values of two types are compared.
pub(super) fn common_type(left: &DataType, right: &DataType) -> Option<DataType> {
    use DataType::*;
    let both = |test: fn(&DataType) -> bool| test(left) && test(right);
    let unit = |it: &DataType| match it {
        Timestamp(unit, _) | Time32(unit) | Time64(unit) => *unit,
        _ => TimeUnit::Second,
    };
    Some(match left {
        _ if left.is_nested() => return None,
        _ if left == right => left.clone(),
        _ if both(DataType::is_integer) => Int64,
        _ if both(DataType::is_numeric) && (left.is_floating() || right.is_floating()) => Float64,
        _ if both(DataType::is_numeric) => Decimal256(76, scale(left).max(scale(right))),
        _ if both(|it| matches!(it, Date32 | Timestamp(..))) => Timestamp(unit(left).max(unit(right)), None),
        _ if both(|it| matches!(it, Time32(_) | Time64(_))) => Time64(TimeUnit::Nanosecond),
        _ if both(|it| matches!(it, Utf8 | Binary | FixedSizeBinary(_))) => Binary,
        _ => return None,
    })
}
