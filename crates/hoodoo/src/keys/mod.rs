//! Record keys and partition paths, spelled byte for byte as Java's key generators spell them.

mod definition;
mod field;
mod joda;
mod partition;
mod plain;
mod record;
mod stored;
mod time;

use arrow::array::{Array, RecordBatch, StringArray};
use hoodoo_format::config::TableConfig;

use self::definition::Definition;
pub use self::definition::properties_for_new_table;
pub(crate) use self::definition::written_by_flink;
pub use self::partition::Partitions;
use self::partition::PathRule;
pub(crate) use self::plain::PlainFields;
use self::record::KeyRule;
pub(crate) use self::record::row_numbers;
use crate::error::Result;
use crate::options::Options;
use crate::schema::TableSchema;

/// Gives rows their record keys and partition paths.
#[derive(Clone, Debug)]
pub struct KeyGenerator {
    keys: Readings<KeyRule>,
    paths: Readings<PathRule>,
}

/// What a table's properties may mean. They leave open some things on which Hudi's engines differ.
#[derive(Clone, Debug)]
struct Readings<T> {
    likeliest: T,
    others: Vec<T>,
}

/// The keys and partitions of one batch.
#[derive(Clone, Debug)]
pub struct Labels {
    /// Each row's record key; null in bad rows.
    pub keys: StringArray,
    /// Each row's partition; meaningless in bad rows.
    pub partitions: Partitions,
    /// The rows that cannot be written, in order.
    pub bad_rows: Vec<BadRow>,
}

/// A row without a key, or without a partition that it could be written to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadRow {
    /// Its position in the batch.
    pub row: usize,
    /// The field at fault, or several, separated by commas.
    pub column: String,
    /// What is wrong, as a sentence.
    pub problem: String,
}

impl KeyGenerator {
    /// The generator that a table's properties describe. Options may add to them, but not contradict them.
    ///
    /// A table that has rows needs [`follow_stored`](Self::follow_stored) as well.
    pub fn of(config: &TableConfig, schema: &TableSchema, options: &Options) -> Result<Self> {
        let definition = Definition::of(config, schema, options)?;
        Ok(Self { keys: KeyRule::readings(&definition), paths: PathRule::readings(&definition)? })
    }

    /// Whether keys come from the rows. Otherwise they are generated, and rows can only be added.
    pub fn has_key_fields(&self) -> bool {
        !self.keys.likeliest.fields.is_empty()
    }

    /// The top-level columns that keys and partitions are made from.
    pub fn columns(&self) -> Vec<&str> {
        let fields = self.keys.likeliest.fields.iter().chain(self.paths.likeliest.fields());
        let mut columns: Vec<_> = fields.map(field::Field::column).collect();
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// Labels `batch`, whose columns are found by name. Generated keys are made of `instant` and the rows'
    /// numbers in the whole write, which start at `first_row`.
    pub fn label(&self, batch: &RecordBatch, instant: &str, first_row: u64) -> Result<Labels> {
        let rule = &self.keys.likeliest;
        let mut keys = match self.has_key_fields() {
            true => rule.keys(batch)?,
            false => row_numbers(instant, first_row, batch.num_rows())?,
        };
        let (partitions, mut bad_rows) = self.paths.likeliest.partitions(batch)?;
        if keys.null_count() > 0 || !bad_rows.is_empty() {
            bad_rows.extend((0..keys.len()).filter(|&row| keys.is_null(row)).map(|row| rule.missing(row)));
            bad_rows.sort_by_key(|bad| bad.row);
            bad_rows.dedup_by_key(|bad| bad.row);
            let mut bad = bad_rows.iter().map(|bad| bad.row).peekable();
            let kept = keys.iter().enumerate().map(|(row, key)| bad.next_if_eq(&row).map_or(key, |_| None));
            keys = kept.collect();
        }
        Ok(Labels { keys, partitions, bad_rows })
    }
}

#[cfg(test)]
mod tests;
