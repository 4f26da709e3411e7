//! `hoodoo ingest`.

use std::time::Instant;

use hoodoo::ingest::{self, Report, Request, Source};
use hoodoo::options::keys;
use hoodoo::{Context, Result};
use indicatif::HumanCount;

use super::cluster::on_interrupt;
use super::write::TableArgs;
use crate::common::Common;
use crate::input::InputArgs;
use crate::output::{self, Timed, count};

/// Write continuously from Kafka, a folder, another table or standard input
#[derive(clap::Args)]
pub struct Args {
    /// The table to write, which is created if there is none
    table: String,
    /// kafka://HOST:PORT/TOPIC, a folder to watch, a table to follow, or - for standard input
    source: String,
    /// Commit a record at most this long after it arrived, as in 500ms or 2min [default: 10s]
    #[arg(long, value_name = "TIME")]
    interval: Option<String>,
    /// Commit sooner once this much input has gathered [default: 256MiB]
    #[arg(long, value_name = "SIZE")]
    batch_size: Option<String>,
    /// Commit sooner once this many records have gathered
    #[arg(long, value_name = "N")]
    batch_records: Option<String>,
    /// Commit what the source has, then exit
    #[arg(long)]
    until_idle: bool,
    /// Where to start if the table holds no position: earliest or latest, or in a table also a time
    /// [default: earliest; in a table, its current rows]
    #[arg(long, value_name = "WHERE")]
    from: Option<String>,
    /// The records are Debezium's change events in JSON
    #[arg(long)]
    debezium: bool,
    /// Have the source table keep what has not been ingested, under this name
    #[arg(long, value_name = "NAME")]
    consumer: Option<String>,
    #[command(flatten)]
    write: TableArgs,
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args, common: &Common) -> Result<()> {
    let (mut options, started) = (args.write.options(common)?, Instant::now());
    for (flag, key, value) in [
        ("--interval", keys::INGEST_INTERVAL.name(), &args.interval),
        ("--batch-size", keys::INGEST_BYTES.name(), &args.batch_size),
        ("--batch-records", keys::INGEST_RECORDS.name(), &args.batch_records),
    ] {
        value.iter().try_for_each(|value| options.set(key, value)).context(|| flag)?;
    }
    let request = Request {
        input: args.input.settings(),
        debezium: args.debezium,
        from: args.from,
        consumer: args.consumer,
        until_idle: args.until_idle,
        stop: on_interrupt()?,
        on_commit: None,
    };
    let report = ingest::ingest(&args.table, Source::parse(&args.source, &options)?, &options, &request)?;
    match common.json {
        true => output::print_json(&Timed::new(&report, started.elapsed())),
        false => output::print(summary(&report)),
    }
}

fn summary(report: &Report) -> String {
    let mut lines = Vec::from_iter(report.created.then(|| "Created the table.".to_owned()));
    let [inserted, updated, deleted] = [report.inserted, report.updated, report.deleted].map(HumanCount);
    lines.push(match report.commits {
        0 => "Nothing to write: the source had no new rows.".to_owned(),
        commits => format!(
            "Ingested {} in {}: {inserted} inserted, {updated} updated, {deleted} deleted.",
            count(report.rows, "row"),
            count(commits, "commit")
        ),
    });
    lines.extend((report.skipped > 0).then(|| format!("{} held no row.", count(report.skipped, "message"))));
    if let Some(file) = report.rejects_file.as_ref().filter(|_| report.rejected > 0) {
        lines.push(format!("{} rejected; see {}", count(report.rejected, "record"), file.display()));
    }
    lines.join("\n")
}
