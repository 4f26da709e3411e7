//! The `hoodoo` command, as a library for the binary and the Python package.

mod allocator;
mod commands;
mod common;
mod engine;
mod host;
mod input;
mod output;
mod removal;
mod rows;

use std::ffi::OsString;

use clap::Parser;
use hoodoo::{Error, ErrorKind};

use crate::commands::Command;
use crate::common::Common;
pub use crate::engine::spark_master;
pub use crate::host::{Host, call, options};

/// Writes, clusters and streams Apache Hudi tables without a JVM.
#[derive(Parser)]
#[command(name = "hoodoo", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

const AFTER_HELP: &str = "\
Examples:
  hoodoo write trips trips.csv --key id --partition-by city
  hoodoo read trips --where 'fare > 20' --limit 5
  hoodoo cluster trips --sort-by started

Exit codes: 0 done or nothing to do, 1 failed, 2 wrong usage, 3 conflict or busy (try again), 4 unsupported table";

/// Runs a command line, which starts with the program's name, and returns the exit code.
pub fn run(arguments: Vec<OsString>) -> u8 {
    let asks_for_json = arguments.iter().any(|argument| argument == "--json");
    let Cli { command, common } = match Cli::try_parse_from(commands::cluster::respell(arguments)) {
        Ok(cli) => cli,
        Err(error) if asks_for_json && error.use_stderr() => return fail(&usage_error(error), true),
        Err(error) => error.exit(),
    };
    output::log_to_stderr();
    match command.run(&common) {
        Ok(()) => 0,
        // The reader of our output has all it wants, as `head` does.
        Err(_) if output::stdout_was_closed() => 0,
        Err(error) => fail(&error, common.json),
    }
}

/// Reports `error`, and returns its exit code.
fn fail(error: &Error, json: bool) -> u8 {
    output::report(error, json);
    match error.kind() {
        ErrorKind::Usage => 2,
        ErrorKind::Conflict => 3,
        ErrorKind::Unsupported => 4,
        _ => 1,
    }
}

/// The parser's complaint, for a program. What follows its first paragraph is advice for a shell.
fn usage_error(error: clap::Error) -> Error {
    let text = error.to_string();
    Error::usage(text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: "))
}
