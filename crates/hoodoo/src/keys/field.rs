//! A key or partition field, which may lie inside structs.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Fields};

use crate::error::{Error, Result};
use crate::schema::{TableSchema, field_path, names};

#[derive(Clone, Debug)]
pub(super) struct Field {
    /// The dotted name as the table's properties spell it, which is what keys and paths hold.
    pub(super) name: String,
    /// The name at each level as the schema spells it.
    path: Vec<String>,
    pub(super) data_type: DataType,
}

impl Field {
    /// `role` is what messages call the field.
    pub(super) fn find(schema: &TableSchema, name: &str, role: &str) -> Result<Self> {
        let file = schema.file_schema();
        let columns: Fields =
            file.fields()[schema.meta_columns()..].iter().chain(schema.path_columns()).cloned().collect();
        let levels = field_path(&columns, name).unwrap_or_default();
        let Some((_, leaf)) = levels.last() else {
            let columns = names(&columns).join(", ");
            return Err(Error::usage(format!("the {role} field {name} is not among the columns: {columns}")));
        };
        let data_type = leaf.data_type().clone();
        // Some of Hudi's engines print bytes as text, some in hexadecimal, and some as a Java object's name.
        if data_type.is_nested() || matches!(data_type, DataType::Binary | DataType::FixedSizeBinary(_)) {
            return Err(Error::unsupported(format!(
                "the {role} field {name} is of type {data_type}, which Hudi's engines do not spell alike"
            )));
        }
        let path = levels.iter().map(|(_, field)| field.name().clone()).collect();
        Ok(Self { name: name.to_owned(), path, data_type })
    }

    /// The top-level column that holds the field.
    pub(super) fn column(&self) -> &str {
        &self.path[0]
    }

    /// The dotted name as the schema spells it.
    pub(super) fn exact_name(&self) -> String {
        self.path.join(".")
    }

    pub(super) fn values(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let missing = || Error::usage(format!("the rows lack the field {}", self.name));
        let mut values = Arc::clone(batch.column_by_name(self.column()).ok_or_else(missing)?);
        for name in &self.path[1..] {
            let inner = values.as_struct_opt().and_then(|outer| outer.column_by_name(name));
            values = nullif(inner.ok_or_else(missing)?, &is_null(&values)?)?;
        }
        Ok(values)
    }
}
