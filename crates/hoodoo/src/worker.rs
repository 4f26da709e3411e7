//! Executing a task of a plan that another process drives. See [`engine`](crate::engine).

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::engine::{Assignment, Event, Task, Verb};
use crate::error::{Error, Result};
use crate::input::Input;
use crate::options::Options;
use crate::table::Table;
use crate::{cluster, compact, write};

/// What an attempt gets beside its task.
#[derive(Default)]
pub struct Request {
    /// The rows of a bulk insert. Other tasks read the table.
    pub part: Option<Part>,
    /// Set this from another thread to make the attempt fail.
    pub interrupted: Arc<AtomicBool>,
}

/// Some of a bulk insert's input.
pub struct Part {
    /// Parts count from 0, without gaps. Attempts with one number are repeats, of which one is committed.
    pub number: u32,
    /// Its rows.
    pub input: Input,
}

/// Writes the files of `task` where no reader sees them, and describes them for the driver.
///
/// `options` give this process's memory, threads and access to the store. The others come with the task.
pub fn execute(task: &Task, options: &Options, request: Request) -> Result<Event> {
    execute_on(&Table::open_with(&task.table, options)?, task, options, request)
}

/// The same, with the task's table already open.
pub fn execute_on(table: &Table, task: &Task, options: &Options, request: Request) -> Result<Event> {
    let (storage, stage, attempt) = (table.storage(), &task.stage, table.ids().uuid().to_string());
    stage.check_open(storage)?;
    let Request { part, interrupted } = request;
    let number = part.as_ref().map_or(0, |part| part.number);
    let assignment = Assignment {
        task,
        table: &table.staging_in(stage.path(&attempt)),
        options: &options.clone().with_portable(&task.options),
        interrupted: &interrupted,
    };
    let done = match (task.verb, part) {
        (Verb::Cluster, None) => cluster::remote::execute(&assignment),
        (Verb::Compact, None) => compact::remote::execute(&assignment),
        (Verb::BulkInsert, Some(Part { number, input })) => {
            write::remote::execute(&assignment, number, input)
        }
        (Verb::BulkInsert, None) => Err(Error::usage("a task of a bulk insert needs rows to write")),
        (_, Some(_)) => Err(Error::usage("only a task of a bulk insert takes rows")),
    };
    // Lateness comes first, since the driver's tidying may be why the work failed.
    match stage.check_open(storage).and(done) {
        Ok(done) => Ok(Event { stage: stage.clone(), number: task.number, part: number, attempt, done }),
        Err(error) => {
            // What stays is removed with the stage, or by the next run.
            let _ = stage.discard(storage, &attempt);
            Err(error)
        }
    }
}
