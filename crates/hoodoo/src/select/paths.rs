//! The values that a partition's path holds.

use arrow::datatypes::DataType;
use hoodoo_format::config::TableConfig;

use crate::error::{Error, Result};
use crate::filter::{Column, Extent, Key};
use crate::keys::PlainFields;
use crate::schema::{PARTITION_PATH, TableSchema};

const NULL_PARTITIONS: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", ""];
/// Earlier releases of Hudi and Flink put nulls in these.
const OLD_NULL_PARTITIONS: [&str; 2] = ["default", "__DEFAULT_PARTITION__"];

#[derive(Debug)]
pub(super) struct Paths {
    fields: Vec<String>,
    plain: Vec<Option<String>>,
    is_hive_style: bool,
    is_url_encoded: bool,
    has_meta_fields: bool,
}

impl Paths {
    pub(super) fn new(config: &TableConfig, schema: &TableSchema) -> Self {
        Self {
            fields: config.partition_fields().into_iter().map(str::to_owned).collect(),
            plain: PlainFields::of(config, schema).partition,
            is_hive_style: config.hive_style_partitions(),
            is_url_encoded: config.url_encodes_partitions(),
            has_meta_fields: config.populates_meta_fields(),
        }
    }

    /// The text of the partition field at position `field`.
    pub(super) fn value(&self, partition: &str, field: usize) -> Result<Option<String>> {
        let values = self.split(partition, self.is_hive_style).ok_or_else(|| {
            let fields = self.fields.join(", ");
            Error::failed(format!("partition {partition} does not hold one value for each of {fields}"))
        })?;
        let value = Some(values[field]).filter(|value| !NULL_PARTITIONS.contains(value));
        Ok(value.map(|value| if self.is_url_encoded { unescaped(value) } else { value.to_owned() }))
    }

    /// What the path says of a column that files hold. Tables do not always record whether their paths name
    /// the fields or escape the values, so this allows for every reading.
    pub(super) fn extent(&self, partition: &str, column: &Column) -> Extent {
        if column.path == [PARTITION_PATH] && self.has_meta_fields && !partition.is_empty() {
            return Extent::between(Key::text(partition), Key::text(partition));
        }
        let Some(field) = self.plain.iter().position(|name| name.as_ref() == Some(&column.name)) else {
            return Extent::UNKNOWN;
        };
        let named = self.split(partition, true);
        let bare = self.split(partition, false).filter(|_| named.is_none() || !self.is_hive_style);
        let texts =
            named.iter().chain(&bare).flat_map(|values| [values[field].to_owned(), unescaped(values[field])]);
        texts.map(|text| extent_of(&text, column)).reduce(Extent::plus).unwrap_or(Extent::UNKNOWN)
    }

    /// A value may itself have a `/`, which leaves no doubt if the fields are named or there is only one.
    fn split<'a>(&self, partition: &'a str, is_hive_style: bool) -> Option<Vec<&'a str>> {
        let (first, later) = self.fields.split_first()?;
        if !is_hive_style {
            let values: Vec<_> =
                if later.is_empty() { vec![partition] } else { partition.split('/').collect() };
            return (values.len() == self.fields.len()).then_some(values);
        }
        let (mut values, mut rest) = (Vec::new(), partition.strip_prefix(&format!("{first}="))?);
        for field in later {
            let (value, after) = rest.split_once(&format!("/{field}="))?;
            values.push(value);
            rest = after;
        }
        values.push(rest);
        Some(values)
    }
}

fn extent_of(text: &str, column: &Column) -> Extent {
    // The engines spell timestamps and floats in several ways, and Flink spells a date as a number.
    let is_spelled_alike = match column.data_type {
        DataType::Date32 => text.len() == "2027-01-04".len(),
        DataType::Utf8 | DataType::Boolean | DataType::Int32 | DataType::Int64 | DataType::Decimal128(..) => {
            true
        }
        _ => false,
    };
    let spelled = |text| column.key_of(text).map(|key| Extent::between(key.clone(), key));
    match text {
        _ if text.is_empty() => Extent::UNKNOWN,
        _ if NULL_PARTITIONS.contains(&text) || OLD_NULL_PARTITIONS.contains(&text) => {
            [text, ""].into_iter().filter_map(spelled).fold(Extent::NULLS, Extent::plus)
        }
        _ => spelled(text).filter(|_| is_spelled_alike).unwrap_or(Extent::UNKNOWN),
    }
}

/// Undoes Java's `PartitionPathEncodeUtils.escapePathName`, which escapes ASCII characters only.
fn unescaped(value: &str) -> String {
    let mut pieces = value.split('%');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let code =
            piece.split_at_checked(2).and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest)));
        let (first, rest) = code.unwrap_or((b'%', piece));
        text.push(first.into());
        text.push_str(rest);
    }
    text
}
