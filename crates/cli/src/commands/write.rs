//! `hoodoo write`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hoodoo::input::Input;
use hoodoo::options::keys;
use hoodoo::write::{self, Pipeline, Report, Request, Service, Tasks, Timing};
use hoodoo::{Context, Options, Result};
use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};

use super::cluster::on_interrupt;
use crate::common::Common;
use crate::input::InputArgs;
use crate::output::{self, Timed, count};

/// Write rows into a table, which is created if there is none
#[derive(clap::Args)]
pub struct Args {
    /// The table's folder or URL
    table: String,
    /// Files, folders or globs; - is standard input
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    write: TableArgs,
    /// Show the pipeline that would run, and why; write nothing
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    input: InputArgs,
}

// The flags that `hoodoo ingest` has too.
#[derive(clap::Args)]
pub struct TableArgs {
    /// upsert, insert, bulk_insert, delete, insert_overwrite, insert_overwrite_table or delete_partition
    /// [default: upsert, or insert without a key]
    #[arg(long, value_name = "OP")]
    operation: Option<String>,
    /// The record key of a new table
    #[arg(long, value_name = "COLS")]
    key: Option<String>,
    /// In a new table, the columns whose greatest value wins among rows with one key
    #[arg(long, value_name = "COLS")]
    ordering_field: Option<String>,
    /// The partition columns of a new table
    #[arg(long, value_name = "COLS")]
    partition_by: Option<String>,
    /// The type of a new table [default: cow]
    #[arg(long, value_name = "cow|mor")]
    table_type: Option<String>,
    /// The version of a new table [default: 9]
    #[arg(long, value_name = "6|8|9")]
    table_version: Option<String>,
}

pub fn run(args: Args, common: &Common) -> Result<()> {
    let (options, started) = (args.write.options(common)?, Instant::now());
    if args.explain {
        let pipeline = write::explain(&args.table, &options)?;
        return if common.json {
            output::print_json(&pipeline)
        } else {
            output::print(explanation(&pipeline))
        };
    }
    let style = ProgressStyle::with_template("{spinner} {human_pos} rows read");
    let bar =
        ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
    let shown = bar.clone();
    let request = Request {
        progress: Some(Arc::new(move |rows| shown.inc(rows))),
        interrupted: on_interrupt()?,
        bookmark: None,
        engine: crate::host::engine(),
    };
    let input = match crate::host::with(|host| host.input.take()).flatten() {
        Some(batches) => Some(batches.with_settings(args.input.settings())),
        None => (!args.inputs.is_empty()).then(|| Input::files(args.inputs, args.input.settings())),
    };
    let report = write::write(&args.table, input, &options, &request);
    bar.finish_and_clear();
    let (report, elapsed) = (report?, started.elapsed());
    match common.json {
        true => output::print_json(&Timed::new(&report, elapsed)),
        false => output::print(summary(&report, elapsed)),
    }
}

impl TableArgs {
    pub fn options(&self, common: &Common) -> Result<Options> {
        let mut options = common.options()?;
        for (flag, key, value) in [
            ("--operation", keys::OPERATION, &self.operation),
            ("--key", keys::KEY_FIELDS, &self.key),
            ("--ordering-field", keys::ORDERING_FIELDS, &self.ordering_field),
            ("--partition-by", keys::PARTITION_FIELDS, &self.partition_by),
            ("--table-type", keys::TABLE_TYPE, &self.table_type),
            ("--table-version", keys::TABLE_VERSION, &self.table_version),
        ] {
            value.iter().try_for_each(|value| options.set(key.name(), value)).context(|| flag)?;
        }
        Ok(options)
    }
}

fn summary(report: &Report, elapsed: Duration) -> String {
    let mut lines = Vec::from_iter(report.created.then(|| "Created the table.".to_owned()));
    lines.extend(report.notes.iter().map(|note| format!("Note: {note}")));
    match &report.instant {
        None if report.rejected > 0 => lines.push("Nothing to write: every record is bad.".to_owned()),
        None => lines.push("Nothing to write: the input has no rows.".to_owned()),
        Some(time) => {
            lines.push(format!(
                "Committed {time}: {} of {}.",
                report.pipeline.operation,
                count(report.rows, "row")
            ));
            let [inserted, updated, deleted] =
                [report.inserted, report.updated, report.deleted].map(HumanCount);
            lines.push(format!("  {inserted} inserted, {updated} updated, {deleted} deleted"));
            lines.push(format!(
                "  {} ({}) in {:.2} s",
                count(report.files, "file"),
                HumanBytes(report.bytes),
                elapsed.as_secs_f64()
            ));
        }
    }
    if report.retries > 0 {
        lines.push(format!("  written again {} after other writers", count(report.retries, "time")));
    }
    if report.replaced_file_groups > 0 {
        lines.push(format!("  {} replaced", count(report.replaced_file_groups, "file group")));
    }
    if let Some(file) = report.rejects_file.as_ref().filter(|_| report.rejected > 0) {
        lines.push(format!("{} rejected; see {}", count(report.rejected, "record"), file.display()));
    }
    // A failure has been shown as a warning already.
    lines.extend(
        report.services.iter().filter(|service| !service.failed).map(|service| service.summary.clone()),
    );
    lines.join("\n")
}

fn explanation(pipeline: &Pipeline) -> String {
    let Pipeline { operation, route, index, global_index, tasks, services, client_id, non_blocking, reasons } =
        pipeline;
    let Tasks { write, bucket_assign, compaction, clustering, index_write } = tasks;
    let timing = |timing| match timing {
        Timing::Never => "not run",
        Timing::Synchronous => "run synchronously",
        Timing::Asynchronous => "run asynchronously",
    };
    let service = |Service { schedule, execute }| {
        format!("{}, {}", if schedule { "scheduled" } else { "not scheduled" }, timing(execute))
    };
    let scope = if *global_index { "the table" } else { "a partition" };
    let facts = [
        ("Operation", operation.to_string()),
        ("Pipeline", route.to_string()),
        (
            "Index",
            index.as_ref().map_or("none".to_owned(), |index| format!("{index}, keys unique in {scope}")),
        ),
        (
            "Tasks",
            format!(
                "write {write}, bucket assign {bucket_assign}, compaction {compaction}, clustering {clustering}, index write {index_write}"
            ),
        ),
        ("Compaction", service(services.compaction)),
        ("Clustering", service(services.clustering)),
        ("Cleaning", timing(services.clean).to_owned()),
        ("Concurrency", if *non_blocking { "non-blocking" } else { "optimistic" }.to_owned()),
        ("Client id", client_id.as_ref().map_or("none".to_owned(), |id| format!("\"{id}\""))),
    ];
    let facts = facts.iter().map(|(name, value)| format!("{name:12}{value}"));
    facts
        .chain([String::new()])
        .chain(reasons.iter().map(|reason| format!("- {reason}")))
        .collect::<Vec<_>>()
        .join("\n")
}
