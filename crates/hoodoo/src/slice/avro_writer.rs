//! Rows as the bare Avro datums of a log block.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, DictionaryArray, Int32Array, RecordBatch, StringArray, make_array,
};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use arrow_avro::schema::SCHEMA_METADATA_KEY;
use arrow_avro::writer::format::AvroBinaryFormat;
use arrow_avro::writer::{EncodedRows, Encoder, WriterBuilder};

use super::avro_rows::simplify;
use crate::error::{Context, Error, Result};
use crate::schema::{SYMBOLS_KEY, TableSchema};

/// Encodes rows of a table's file schema under [`TableSchema::file_avro_json`].
pub(crate) struct AvroWriter {
    table_fields: Fields,
    encoder: Encoder,
}

impl AvroWriter {
    pub fn new(schema: &TableSchema) -> Result<Self> {
        let mut avro = serde_json::from_str(schema.file_avro_json())?;
        simplify(&mut avro);
        let table_fields = schema.file_schema().fields().clone();
        let arrow = Schema::new(table_fields.iter().map(with_enums).collect::<Fields>());
        let builder = WriterBuilder::new(arrow.with_metadata([(SCHEMA_METADATA_KEY, avro.to_string())]));
        let encoder = builder.build_encoder::<AvroBinaryFormat>().map_err(Error::unsupported);
        Ok(Self { table_fields, encoder: encoder.context(|| "cannot write the table's columns to a log")? })
    }

    pub fn encode(&mut self, columns: &[ArrayRef]) -> Result<EncodedRows> {
        let columns = columns.iter().zip(&self.table_fields).map(|(column, field)| {
            enums_as_dictionaries(column, field).context(|| format!("column {}", field.name()))
        });
        let batch = RecordBatch::try_new(self.encoder.schema(), columns.collect::<Result<_>>()?)?;
        self.encoder.encode(&batch).map_err(Error::failed)?;
        Ok(self.encoder.flush())
    }
}

/// `field` with its enums as arrow-avro wants them.
fn with_enums(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(with_enums).collect()),
        DataType::List(element) => DataType::List(with_enums(element)),
        DataType::Map(entry, sorted) => DataType::Map(with_enums(entry), *sorted),
        _ if field.metadata().contains_key(SYMBOLS_KEY) => {
            DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())
        }
        other => other.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(data_type))
}

fn enums_as_dictionaries(array: &ArrayRef, field: &FieldRef) -> Result<ArrayRef> {
    let data_type = with_enums(field).data_type().clone();
    let children: &[FieldRef] = match field.data_type() {
        same if *same == data_type => return Ok(Arc::clone(array)),
        DataType::Struct(fields) => fields,
        DataType::List(child) | DataType::Map(child, _) => std::slice::from_ref(child),
        _ => {
            return dictionary(
                array.as_string(),
                field.metadata().get(SYMBOLS_KEY).map_or("", String::as_str),
            );
        }
    };
    let data = array.to_data();
    let children = data.child_data().iter().zip(children).map(|(child, field)| {
        enums_as_dictionaries(&make_array(child.clone()), field).map(|child| child.to_data())
    });
    let children = children.collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().data_type(data_type).child_data(children).build()?))
}

fn dictionary(texts: &StringArray, symbols: &str) -> Result<ArrayRef> {
    let numbers: HashMap<_, _> = symbols.split(',').zip(0..).collect();
    let number = |text| {
        numbers
            .get(text)
            .copied()
            .ok_or_else(|| Error::failed(format!("{text:?} is none of the symbols {symbols}")))
    };
    let keys = texts.iter().map(|text| text.map(number).transpose()).collect::<Result<Int32Array>>()?;
    Ok(Arc::new(DictionaryArray::try_new(keys, Arc::new(StringArray::from_iter_values(symbols.split(','))))?))
}
