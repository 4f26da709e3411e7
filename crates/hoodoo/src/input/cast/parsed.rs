//! Text as each flat type.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Int32Array, Int64Array, PrimitiveArray, StringArray,
};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Decimal256Type, Float32Type, Float64Type,
    Int32Type, Int64Type, i256,
};

use super::{Cast, Caster, Fault, mismatch, unless};
use crate::input::declared::type_text;
use crate::input::text::{self, Misread};
use crate::schema::strict_cast;

impl Caster {
    pub(super) fn parsed(self, texts: &StringArray, to: &DataType) -> Cast {
        let Self { notation, may_round, .. } = self;
        let column = Column { texts, to };
        let whole = |text: &str| match text.parse::<i64>() {
            Ok(number) => Ok(number),
            Err(_) => narrowed(text::unscaled(text, notation, 19, 0)?),
        };
        match *to {
            DataType::Boolean => Ok(Arc::new(column.values::<_, BooleanArray>(text::boolean)?)),
            DataType::Int32 => {
                column.primitive::<Int32Type>(|text| whole(text)?.try_into().or(Err(Misread::Range)))
            }
            DataType::Int64 => column.primitive::<Int64Type>(whole),
            DataType::Float32 => {
                column.primitive::<Float32Type>(|text| text::float(text, notation, may_round))
            }
            DataType::Float64 => {
                column.primitive::<Float64Type>(|text| text::float(text, notation, may_round))
            }
            DataType::Decimal128(digits, scale) => column
                .primitive::<Decimal128Type>(|text| narrowed(text::unscaled(text, notation, digits, scale)?)),
            DataType::Decimal256(digits, scale) => {
                column.primitive::<Decimal256Type>(|text| text::unscaled(text, notation, digits, scale))
            }
            DataType::Date32 => column.primitive::<Date32Type>(|text| text::date(text, notation)),
            DataType::Timestamp(unit, ref zone) => {
                let counts = column
                    .values::<_, Int64Array>(|text| text::timestamp(text, notation, unit, zone.is_some()));
                Ok(strict_cast(&(Arc::new(counts?) as ArrayRef), to)?)
            }
            DataType::Time32(unit) => {
                let counts = column.values::<_, Int32Array>(|text| Ok(text::time(text, unit)? as i32))?;
                Ok(strict_cast(&(Arc::new(counts) as ArrayRef), to)?)
            }
            DataType::Time64(unit) => {
                let counts = column.values::<_, Int64Array>(|text| text::time(text, unit))?;
                Ok(strict_cast(&(Arc::new(counts) as ArrayRef), to)?)
            }
            DataType::Binary | DataType::FixedSizeBinary(_) => {
                let bytes: BinaryArray =
                    if self.is_text { column.values(hexadecimal)? } else { texts.clone().into() };
                self.array(&(Arc::new(bytes) as ArrayRef), to)
            }
            _ => Err(mismatch(texts.data_type(), to)),
        }
    }
}

struct Column<'a> {
    texts: &'a StringArray,
    to: &'a DataType,
}

impl Column<'_> {
    fn primitive<T: ArrowPrimitiveType>(&self, parse: impl Fn(&str) -> Result<T::Native, Misread>) -> Cast {
        let mut faults = Vec::new();
        let values = self.each(parse, &mut faults).map(Option::unwrap_or_default).collect();
        let values = PrimitiveArray::<T>::new(values, self.texts.nulls().cloned());
        unless(faults)?;
        Ok(Arc::new(values.with_data_type(self.to.clone())))
    }

    fn values<T, A: FromIterator<Option<T>>>(&self, parse: impl Fn(&str) -> Result<T, Misread>) -> Cast<A> {
        let mut faults = Vec::new();
        let values = self.each(parse, &mut faults).collect();
        unless(faults).map(|()| values)
    }

    fn each<T>(
        &self,
        parse: impl Fn(&str) -> Result<T, Misread>,
        faults: &mut Vec<Fault>,
    ) -> impl Iterator<Item = Option<T>> {
        self.texts.iter().enumerate().map(move |(row, text)| {
            let text = text?;
            let fault = |why: Misread| Fault::new(row, "", why.reason(text, &type_text(self.to))).of(text);
            parse(text.trim_ascii()).map_err(|why| faults.push(fault(why))).ok()
        })
    }
}

fn narrowed<T: TryFrom<i128>>(number: i256) -> Result<T, Misread> {
    number.to_i128().and_then(|number| number.try_into().ok()).ok_or(Misread::Range)
}

fn hexadecimal(text: &str) -> Result<Vec<u8>, Misread> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let bytes =
        text.as_bytes().chunks(2).map(|pair| Some((digit(pair.first()?)? << 4 | digit(pair.get(1)?)?) as u8));
    bytes.collect::<Option<_>>().ok_or(Misread::NotHexadecimal)
}
