//! From a location and options to an open table and input.

use std::sync::Arc;

use hoodoo_format::config::TableConfig;

use super::attempt::Attempt;
use super::definition::{self, field_names};
use super::job::Memory;
use super::location::{Location, Vacancy};
use super::pipeline::{self, Facts, Operation, Pipeline};
use super::services::Runner;
use super::{Committed, Request, client};
use crate::error::{Error, Result};
use crate::index::Choice;
use crate::input::{Input, Opened, Target};
use crate::keys::properties_for_new_table;
use crate::memory;
use crate::options::{Options, keys};
use crate::schema::TableSchema;
use crate::table::Table;
use crate::timeline::Timeline;
use crate::txn::Session;
use crate::view::View;

/// A table as it was before the write.
pub(super) struct Found {
    /// With the merge rule that the write follows.
    pub table: Table,
    pub view: View,
    pub schema: TableSchema,
}

impl Found {
    pub fn load(table: &Table, options: &Options) -> Result<Self> {
        table.check_writable()?;
        let load = |timeline: &Timeline| {
            Ok(Self {
                table: definition::with_merge_rule(table, options)?,
                view: crate::metadata::view(table, timeline)?,
                schema: TableSchema::load(table, timeline)?,
            })
        };
        let timeline = table.timeline()?;
        // Without the lock, another writer may archive an instant between the listing and the reading of it.
        load(&timeline).or_else(|error| {
            let now = table.timeline()?;
            if now.entries() == timeline.entries() { Err(error) } else { load(&now) }
        })
    }
}

/// All that is decided before any input is read.
pub(super) struct Resolved {
    pub pipeline: Pipeline,
    pub choice: Choice,
    pub found: Option<Found>,
}

impl Resolved {
    pub fn new(location: &Location, options: &Options) -> Result<Self> {
        options.thread_pool()?.install(|| Self::in_pool(location, options))
    }

    fn in_pool(location: &Location, options: &Options) -> Result<Self> {
        let (found, choice, table_type, has_key, clients) = match location {
            Location::Vacant(_) => {
                let table_type = definition::table_type(options);
                let has_key = options.given(&keys::KEY_FIELDS).is_some();
                (None, Choice::for_new_table(options, table_type)?, table_type, has_key, Vec::new())
            }
            Location::Table(table) => {
                let (found, config) = (Found::load(table, options)?, table.config());
                let choice = Choice::of(&found.table, &found.view, options)?;
                (
                    Some(found),
                    choice,
                    config.table_type,
                    !config.key_fields().is_empty(),
                    client::known(table)?,
                )
            }
        };
        let (index, global_index, index_reason) = (choice.kind, choice.global, choice.reason.clone());
        let facts = Facts {
            table_type,
            has_key,
            index,
            global_index,
            index_reason,
            threads: options.threads(),
            clients,
        };
        Ok(Self { pipeline: pipeline::resolve(options, &facts)?, choice, found })
    }

    /// The key, partition and ordering fields.
    fn fields(&self, options: &Options) -> [Vec<String>; 3] {
        match self.found.as_ref().map(|found| found.table.config()) {
            Some(config) => [config.key_fields(), config.partition_fields(), config.ordering_fields()]
                .map(|fields| fields.into_iter().map(str::to_owned).collect()),
            None => [&keys::KEY_FIELDS, &keys::PARTITION_FIELDS, &keys::ORDERING_FIELDS].map(|key| {
                let fields = field_names(&options.get(key)).into_iter();
                fields.map(|field| field.split(':').next().unwrap_or_default().to_owned()).collect()
            }),
        }
    }

    pub fn open(&self, input: Input, name: &str, options: &Options, memory: Memory) -> Result<Opened> {
        let [key, partition, ordering] = self.fields(options);
        let all = [&key[..], &partition, &ordering].concat();
        let (required, only) = match self.pipeline.operation {
            // A global index finds a key without its partition.
            Operation::Delete if self.choice.global => (key, Some(all)),
            Operation::Delete => ([key, partition].concat(), Some(all)),
            Operation::DeletePartition => (partition, Some(all)),
            _ => (all, None),
        };
        let schema = self.found.as_ref().map(|found| &found.schema);
        input.open(&Target {
            table_name: name,
            schema: schema.filter(|schema| schema.file_schema().fields().len() > schema.meta_columns()),
            required: &required,
            only: only.as_deref(),
            options,
            memory_bytes: memory.input(),
        })
    }
}

pub(super) fn run(
    location: Location,
    input: Option<Input>,
    options: &Options,
    request: &Request,
) -> Result<Committed> {
    let options = &with_column_names(options)?;
    let resolved = Resolved::new(&location, options)?;
    let services = Runner::new(&resolved.pipeline, options, &request.interrupted)?;
    let memory = Memory(memory::working_bytes(options.memory_cap())?);
    let operation = resolved.pipeline.operation;
    let name = match &location {
        Location::Table(table) => table.config().name.clone(),
        Location::Vacant(vacancy) if matches!(operation, Operation::Delete | Operation::DeletePartition) => {
            return Err(Error::failed(format!("there is no table in {vacancy} to delete from")));
        }
        Location::Vacant(vacancy) => options.given(&keys::TABLE_NAME).unwrap_or_else(|| vacancy.name()),
    };
    let names_partitions =
        operation == Operation::DeletePartition && options.given(&keys::PARTITIONS_TO_DELETE).is_some();
    let opened = match input {
        None if names_partitions => None,
        None => return Err(Error::usage(format!("{operation} needs input"))),
        Some(_) if names_partitions => {
            return Err(Error::usage("name the partitions to delete, or give input, but not both"));
        }
        Some(input) => Some(resolved.open(input, &name, options, memory)?),
    };

    let Resolved { pipeline, choice, found } = resolved;
    let write =
        |found, opened| Attempt::new(found, &pipeline, &choice, options, request, memory)?.carry_out(opened);
    let (mut report, table) = match (location, found, opened) {
        (Location::Vacant(vacancy), _, Some(opened)) => {
            let table = vacancy.create(&new_config(&name, &opened.schema, &choice, options)?)?;
            let report = Found::load(&table, options).and_then(|found| write(found, Some(opened)));
            let report = report.inspect_err(|_| take_back(&vacancy, &table, options))?;
            (super::Report { created: true, ..report }, table)
        }
        (Location::Table(table), Some(found), opened) => (write(found, opened)?, table),
        _ => return Err(Error::usage("a new table needs input")),
    };
    let mut background = None;
    if report.instant.is_some() {
        (report.services, background) = services.run(table);
    }
    Ok(Committed { report, background })
}

/// Lets `--key "Order ID"` find the column that the input's header of that name becomes.
fn with_column_names(options: &Options) -> Result<Options> {
    [&keys::KEY_FIELDS, &keys::PARTITION_FIELDS].into_iter().try_fold(options.clone(), |renamed, key| {
        renamed.with(key.name(), &field_names(&options.get(key)).join(","))
    })
}

fn new_config(name: &str, schema: &TableSchema, choice: &Choice, options: &Options) -> Result<TableConfig> {
    let mut properties = definition::for_new_table(name, schema, options)?;
    let version = TableConfig::parse(&properties.to_bytes())?.version;
    for (key, value) in properties_for_new_table(schema, options, version)?
        .into_iter()
        .chain(choice.properties_for_new_table())
    {
        properties.set(key, value);
    }
    Ok(TableConfig::parse(&properties.to_bytes())?)
}

fn take_back(vacancy: &Vacancy, table: &Table, options: &Options) {
    // The options may be what was wrong.
    let session = |options| Session::new(table, options, Arc::default());
    let defaults = Options::default();
    if let Err(error) =
        session(options).or_else(|_| session(&defaults)).and_then(|session| vacancy.restore(&session))
    {
        tracing::warn!("the new, empty table was not removed: {error}");
    }
}
