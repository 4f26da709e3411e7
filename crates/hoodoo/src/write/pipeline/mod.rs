//! Resolution: one pure function from options and facts about the table to the shape of a write.

use std::fmt;

use hoodoo_format::config::TableType;
use serde::{Deserialize, Serialize};

use super::client::{self, KnownClient};
use crate::error::{Error, Result};
use crate::index::Kind;
use crate::options::Options;
use crate::options::keys::{self, Key};

/// More tasks than this only use up memory.
const MOST_TASKS: usize = 1024;

/// What a write does with its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    /// Adds them, without looking their keys up.
    Insert,
    /// Replaces the rows with the same keys, and adds the rest.
    Upsert,
    /// Adds them to new files, sorted if asked.
    BulkInsert,
    /// Deletes the rows with the same keys.
    Delete,
    /// Replaces the partitions that they fall in.
    InsertOverwrite,
    /// Replaces the whole table.
    InsertOverwriteTable,
    /// Deletes the partitions that they fall in, or that an option names.
    DeletePartition,
}

impl Operation {
    /// Whether it hides file groups, and so commits as a replace commit.
    pub(super) fn replaces(self) -> bool {
        matches!(self, Self::InsertOverwrite | Self::InsertOverwriteTable | Self::DeletePartition)
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How rows reach files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    /// Straight into new base files.
    Append,
    /// The same, with an optional sort and no services but cleaning.
    BulkInsert,
    /// Assigned to file groups, which are then rewritten or logged to.
    Upsert,
    /// No rows are written.
    None,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How many threads each stage may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Tasks {
    /// Files written at once.
    pub write: usize,
    /// Batches given their keys and partitions at once.
    pub bucket_assign: usize,
    /// For compaction.
    pub compaction: usize,
    /// For clustering.
    pub clustering: usize,
    /// For the metadata table's records.
    pub index_write: usize,
}

/// When a service's work is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Timing {
    /// Not by this pipeline.
    Never,
    /// After the commit, before the write returns.
    Synchronous,
    /// After the commit, on a thread of its own.
    Asynchronous,
}

/// A service that has plans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Service {
    /// Whether a plan is made when one is due.
    pub schedule: bool,
    /// When pending plans are executed.
    pub execute: Timing,
}

/// What follows the commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Services {
    /// Compaction of logs.
    pub compaction: Service,
    /// Clustering.
    pub clustering: Service,
    /// Cleaning, then archival.
    pub clean: Timing,
}

/// The shape of a write.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Pipeline {
    /// What it does.
    pub operation: Operation,
    /// How rows reach files.
    pub route: Route,
    /// The index that assigns keys to file groups, if one is asked.
    pub index: Option<String>,
    /// Whether that index takes a key for unique in the whole table.
    pub global_index: bool,
    /// The threads of each stage.
    pub tasks: Tasks,
    /// The services.
    pub services: Services,
    /// This writer's name among several.
    pub client_id: Option<String>,
    /// Whether its logs may commit beside other writers' logs to the same buckets.
    pub non_blocking: bool,
    /// Why, a sentence for each decision.
    pub reasons: Vec<String>,
}

/// What resolution needs to know of the table and the machine.
#[derive(Clone, Debug)]
pub(super) struct Facts {
    pub table_type: TableType,
    pub has_key: bool,
    pub index: Kind,
    pub global_index: bool,
    pub index_reason: String,
    pub threads: usize,
    pub clients: Vec<KnownClient>,
}

impl Facts {
    fn has_buckets(&self) -> bool {
        matches!(self.index, Kind::Bucket | Kind::ConsistentBucket)
    }
}

pub(super) fn resolve(options: &Options, facts: &Facts) -> Result<Pipeline> {
    let mut reasons = Vec::new();
    let operation = operation(options, facts, &mut reasons)?;
    let (route, why) = route(operation, options, facts);
    reasons.push(why.to_owned());
    let uses_index = route == Route::Upsert && (facts.has_buckets() || operation != Operation::Insert);
    reasons.extend(uses_index.then(|| facts.index_reason.clone()));
    Ok(Pipeline {
        operation,
        route,
        index: uses_index.then(|| facts.index.to_string()),
        global_index: uses_index && facts.global_index,
        tasks: tasks(options, facts.threads, &mut reasons)?,
        services: services(options, facts, operation, route, &mut reasons),
        client_id: client_id(options, &facts.clients, &mut reasons)?,
        non_blocking: non_blocking(options, facts)?,
        reasons,
    })
}

fn operation(options: &Options, facts: &Facts, reasons: &mut Vec<String>) -> Result<Operation> {
    let operation = match options.given(&keys::OPERATION) {
        Some(name) => serde_json::from_value(name.into())?,
        None if facts.has_key => Operation::Upsert,
        None => {
            reasons.push("The table has no record key, so rows are inserted, not upserted.".to_owned());
            Operation::Insert
        }
    };
    let looks_up = matches!(operation, Operation::Upsert | Operation::Delete);
    if !facts.has_key && (looks_up || facts.has_buckets()) {
        let what = if looks_up { operation.to_string() } else { "a bucket index".to_owned() };
        return Err(Error::usage(format!("{what} needs a record key, which --key gives a new table")));
    }
    if facts.index == Kind::ConsistentBucket && (operation.replaces() || operation == Operation::BulkInsert) {
        return Err(Error::unsupported(format!("{operation} is not possible with consistent hashing")));
    }
    if !looks_up && !facts.has_buckets() && options.get(&keys::COMBINE_BEFORE_INSERT) {
        let key = keys::COMBINE_BEFORE_INSERT.name();
        return Err(Error::unsupported(format!(
            "{key} is not supported: {operation} keeps every row; upsert instead"
        )));
    }
    Ok(operation)
}

fn route(operation: Operation, options: &Options, facts: &Facts) -> (Route, &'static str) {
    let fills = facts.table_type == TableType::CopyOnWrite && options.get(&keys::INSERT_CLUSTER);
    match operation {
        Operation::DeletePartition => (Route::None, "Deleting partitions writes no rows."),
        Operation::Upsert | Operation::Delete => {
            (Route::Upsert, "Each key must reach the file group that holds it.")
        }
        _ if facts.has_buckets() => {
            (Route::Upsert, "A bucket has one file group, so every row goes through the index.")
        }
        Operation::BulkInsert => (Route::BulkInsert, "A bulk insert only makes new files."),
        Operation::Insert if fills => {
            (Route::Upsert, "write.insert.cluster fills small files first; keys are not looked up.")
        }
        Operation::Insert => (Route::Append, "An insert that fills no small files needs no index."),
        Operation::InsertOverwrite | Operation::InsertOverwriteTable => {
            (Route::Append, "An overwrite only makes new files.")
        }
    }
}

fn tasks(options: &Options, threads: usize, reasons: &mut Vec<String>) -> Result<Tasks> {
    let count = |key: &Key<usize>, default| match options.given(key) {
        Some(0) => Err(Error::usage(format!("{} must be above 0", key.name()))),
        given => Ok(given.unwrap_or(default).min(MOST_TASKS)),
    };
    let write = count(&keys::WRITE_TASKS, threads)?;
    let source =
        if options.given(&keys::WRITE_TASKS).is_some() { "write.tasks" } else { "the number of threads" };
    reasons.push(format!("Task counts that are not given follow {source}."));
    Ok(Tasks {
        write,
        bucket_assign: count(&keys::BUCKET_ASSIGN_TASKS, write)?,
        compaction: count(&keys::COMPACTION_TASKS, write)?,
        clustering: count(&keys::CLUSTERING_TASKS, write)?,
        index_write: count(&keys::INDEX_WRITE_TASKS, write)?,
    })
}

fn services(
    options: &Options,
    facts: &Facts,
    operation: Operation,
    route: Route,
    reasons: &mut Vec<String>,
) -> Services {
    const OFF: Service = Service { schedule: false, execute: Timing::Never };
    if !options.get(&keys::SERVICES_ENABLED) {
        reasons.push(format!("{} turns every service off.", keys::SERVICES_ENABLED.name()));
        return Services { compaction: OFF, clustering: OFF, clean: Timing::Never };
    }
    let service = |inline: &Key<bool>, schedule: bool, asynchronous: bool| match options.get(inline) {
        true => Service { schedule: true, execute: Timing::Synchronous },
        false => {
            Service { schedule, execute: if asynchronous { Timing::Asynchronous } else { Timing::Never } }
        }
    };
    let has_logs = facts.table_type == TableType::MergeOnRead;
    let schedules = options.get(&keys::COMPACTION_SCHEDULE) && route == Route::Upsert;
    let compaction = match route {
        _ if !has_logs => OFF,
        Route::BulkInsert => OFF,
        _ => service(&keys::COMPACTION_INLINE, schedules, options.get(&keys::COMPACTION_ASYNC)),
    };
    if has_logs && route != Route::Upsert && !compaction.schedule {
        reasons.push("This write makes no logs, so it schedules no compaction.".to_owned());
    }
    let clusters_after =
        if facts.index == Kind::ConsistentBucket { Operation::Upsert } else { Operation::Insert };
    let (schedule, asynchronous) =
        (options.get(&keys::CLUSTERING_SCHEDULE), options.get(&keys::CLUSTERING_ASYNC));
    let applies = operation == clusters_after;
    let clustering = service(&keys::CLUSTERING_INLINE, schedule && applies, asynchronous && applies);
    if (schedule || asynchronous) && clustering == OFF {
        reasons.push(format!(
            "This table is clustered only after an {clusters_after}, unless hoodie.clustering.inline is set."
        ));
    }
    let clean = if options.get(&keys::CLEAN_ASYNC) { Timing::Asynchronous } else { Timing::Synchronous };
    Services { compaction, clustering, clean }
}

fn non_blocking(options: &Options, facts: &Facts) -> Result<bool> {
    let is_asked = options.get(&keys::CONCURRENCY_MODE) == "NON_BLOCKING_CONCURRENCY_CONTROL";
    if is_asked && (facts.table_type, facts.index) != (TableType::MergeOnRead, Kind::Bucket) {
        return Err(Error::usage("non-blocking concurrency needs a merge-on-read table with simple buckets"));
    }
    Ok(is_asked)
}

fn client_id(
    options: &Options,
    clients: &[KnownClient],
    reasons: &mut Vec<String>,
) -> Result<Option<String>> {
    match options.get(&keys::CONCURRENCY_MODE).as_str() {
        "SINGLE_WRITER" => Ok(None),
        _ => match options.given(&keys::CLIENT_ID) {
            Some(id) if id.contains('/') => {
                Err(Error::usage(format!("{} cannot hold a slash", keys::CLIENT_ID.name())))
            }
            Some(id) => Ok(Some(id)),
            None => {
                reasons.push(
                    "There may be several writers, so this one takes the first free client id.".to_owned(),
                );
                Ok(Some(client::first_free(clients)))
            }
        },
    }
}

#[cfg(test)]
mod tests;
