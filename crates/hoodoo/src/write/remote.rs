//! A bulk insert on an engine. The driver's input gives the schema alone, and each part's rows go straight
//! to an executor.

use super::Request;
use super::attempt::{Attempt, Output, Ready, Source};
use super::job::Memory;
use super::location::Location;
use super::pipeline::{Operation, Route};
use super::run::Resolved;
use crate::engine::{Assignment, Dispatch, Done, Engine, Verb};
use crate::error::{Error, Result};
use crate::input::{Input, Opened};
use crate::memory::working_bytes;
use crate::options::keys;
use crate::txn::Inflight;

/// Generated keys and sequence numbers count rows, and each part counts from a multiple of this.
const ROWS_PER_PART: u64 = 4_000_000_000;

impl Attempt<'_> {
    /// Refuses what needs all rows in one process.
    pub(super) fn check_remote(&self) -> Result<()> {
        let refusal = if self.pipeline.operation != Operation::BulkInsert {
            format!("{} runs in one process; only bulk_insert can be spread", self.pipeline.operation)
        } else if self.pipeline.route != Route::BulkInsert {
            "a bucket has one file, so a bulk insert into buckets cannot be spread".to_owned()
        } else if self.options.get(&keys::IGNORE_FAILED) {
            format!(
                "{} would leave rejected records scattered over the executors",
                keys::IGNORE_FAILED.name()
            )
        } else {
            return Ok(());
        };
        Err(Error::unsupported(refusal))
    }

    pub(super) fn write_remotely(
        &self,
        engine: &dyn Engine,
        inflight: &Inflight,
        ready: &Ready,
    ) -> Result<Output> {
        let (table, schema, options) = (&self.found.table, &ready.schema, self.options);
        let parts =
            Dispatch { engine, verb: Verb::BulkInsert, table, schema, options, inflight }.run([()])?;
        let rows = parts.iter().map(|part| part.rows_in).sum();
        Ok(Output {
            rows,
            written: parts.into_iter().flat_map(Done::into_written).collect(),
            ..Output::default()
        })
    }
}

pub(crate) fn execute(assignment: &Assignment<'_>, part: u32, input: Input) -> Result<Done> {
    let Assignment { table, options, .. } = assignment;
    let (memory, request) = (Memory(working_bytes(options.memory_cap())?), Request::default());
    let resolved = Resolved::new(&Location::Table((*table).clone()), options)?;
    let Opened { schema, batches, rejects, absent, .. } =
        resolved.open(input, &table.config().name, options, memory)?;
    assignment.check_schema(&schema)?;
    let Resolved { pipeline, choice, found } = resolved;
    let found = found.ok_or_else(|| Error::failed("the table is gone"))?;
    let attempt = Attempt::new(found, &pipeline, &choice, options, &request, memory)?;
    let ready = attempt.pool.install(|| attempt.prepare(schema))?;
    let mut source = Source {
        batches: Some(batches),
        kept: attempt.kept(false),
        has_ended: false,
        rejects,
        absent,
        first_row: u64::from(part) * ROWS_PER_PART,
    };
    let Output { written, rows, .. } = attempt.write_files(assignment, &ready, &mut source)?;
    if rows > ROWS_PER_PART {
        return Err(Error::usage(format!("one part of a bulk insert can have at most {ROWS_PER_PART} rows")));
    }
    Ok(Done::from_written(written, rows))
}
