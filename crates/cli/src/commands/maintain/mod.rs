//! `hoodoo maintain`.

mod server;

use std::path::{Path, PathBuf};

use hoodoo::maintain::{self, Charge, List, Report, Request, Service, TableReport};
use hoodoo::options::keys;
use hoodoo::{Context, Result};
use indicatif::HumanBytes;

use self::server::Server;
use super::cluster::on_interrupt;
use crate::common::Common;
use crate::output;

const USUAL_ADDRESS: &str = "127.0.0.1:9464";

/// Keep tables clustered, compacted, cleaned and archived
#[derive(clap::Args)]
pub struct Args {
    /// The tables, or one TOML file that lists them
    #[arg(value_name = "TABLE", required_unless_present = "config")]
    tables: Vec<String>,
    /// A TOML file of tables and their options
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Do one round, then exit
    #[arg(long)]
    once: bool,
    /// The time from the start of one round to the next [default: 60s]
    #[arg(long, value_name = "TIME")]
    interval: Option<String>,
    /// Some of compact, cluster, clean and archive [default: all]
    #[arg(long, value_name = "LIST")]
    services: Option<String>,
    /// Sort by these columns when clustering [default: each table's own layout]
    #[arg(long, value_name = "COLS")]
    sort_by: Option<String>,
    /// Rewrite about this much in a round, in all tables together [default: no limit]
    #[arg(long, value_name = "SIZE")]
    budget: Option<String>,
    /// Rewrite about this much in a second [default: no limit]
    #[arg(long, value_name = "SIZE")]
    rate: Option<String>,
    /// Serve /metrics and /health at a port of 127.0.0.1, at HOST:PORT, or `off` [default: 9464; off with --once]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
}

pub fn run(mut args: Args, common: &Common) -> Result<()> {
    if args.config.is_none() && matches!(&args.tables[..], [only] if names_a_list(Path::new(only))) {
        args.config = args.tables.pop().map(PathBuf::from);
    }
    let list = args.config.as_deref().map(List::load).transpose()?.unwrap_or_default();
    let mut options = common.options_over(list.options()?)?;
    for (flag, key, value) in [
        ("--interval", keys::MAINTAIN_INTERVAL.name(), &args.interval),
        ("--services", keys::MAINTAIN_SERVICES.name(), &args.services),
        ("--sort-by", keys::SORT_COLUMNS.name(), &args.sort_by),
        ("--budget", keys::MAINTAIN_BUDGET.name(), &args.budget),
        ("--rate", keys::MAINTAIN_RATE.name(), &args.rate),
    ] {
        value.iter().try_for_each(|value| options.set(key, value)).context(|| flag)?;
    }
    let mut tables = list.tables(&options)?;
    tables.extend(args.tables.into_iter().map(|location| Charge { location, options: options.clone() }));

    let request = Request { once: args.once, stop: on_interrupt()?, ..Request::default() };
    let address = args.listen.as_deref().or((!args.once).then_some(USUAL_ADDRESS)).filter(|it| *it != "off");
    let _server = address.map(|address| Server::start(address, request.monitor.clone())).transpose()?;
    let report = maintain::maintain(tables, &options, &request)?;
    if common.json { output::print_json(&report) } else { output::print(summary(&report)) }?;
    // A service that is told to stop has done what it was asked to.
    if args.once { report.check() } else { Ok(()) }
}

/// A mistyped file name must not pass for a table that does not exist yet, which would be awaited for ever.
fn names_a_list(path: &Path) -> bool {
    let is_local = !path.to_string_lossy().contains(':');
    path.is_file() || (is_local && !path.exists() && path.extension().is_some_and(|it| it == "toml"))
}

fn summary(report: &Report) -> String {
    let row = |table: &TableReport| {
        let runs =
            |service| table.services.get(&service).map_or("-".to_owned(), |totals| totals.runs.to_string());
        let [compact, cluster, clean, archive] = Service::ALL.map(runs);
        let rewritten = HumanBytes(table.services.values().map(|totals| totals.bytes_read).sum()).to_string();
        let freed = HumanBytes(table.services.values().map(|totals| totals.bytes_freed).sum()).to_string();
        let state = match table.troubles.is_empty() {
            _ if table.is_failing() => "failed",
            false => "busy",
            true if table.deferred_bytes > 0 => "over budget",
            true => "ok",
        };
        [table.table.clone(), compact, cluster, clean, archive, rewritten, freed, state.to_owned()]
    };
    let header =
        ["TABLE", "COMPACTIONS", "CLUSTERINGS", "CLEANS", "ARCHIVALS", "REWRITTEN", "FREED", "STATE"];
    output::columns(header, report.tables.iter().map(row))
}
