//! What keys and paths tell a reader about the fields that they were made from.

use hoodoo_format::config::TableConfig;

use super::definition::Definition;
use crate::options::Options;
use crate::schema::TableSchema;

/// The fields whose values keys and paths spell out, by their names in the schema.
#[derive(Clone, Debug, Default)]
pub(crate) struct PlainFields {
    /// Each with the name that keys give it.
    pub(crate) key: Vec<(String, String)>,
    /// Whether keys hold those names: both answers, if only stored keys can tell.
    pub(crate) namings: Vec<bool>,
    /// For each partition field. `None` if it may have been formatted as a time.
    pub(crate) partition: Vec<Option<String>>,
}

impl PlainFields {
    /// There are none under a key generator that is not known.
    pub(crate) fn of(config: &TableConfig, schema: &TableSchema) -> Self {
        let Ok(table) = Definition::of(config, schema, &Options::default()) else { return Self::default() };
        let partition = table.partition_fields.iter().map(|(field, is_time)| {
            (*is_time == Some(false) && !table.splits_dates).then(|| field.exact_name())
        });
        Self {
            key: table.key_fields.iter().map(|field| (field.exact_name(), field.name.clone())).collect(),
            namings: table.namings.clone(),
            partition: partition.collect(),
        }
    }
}
