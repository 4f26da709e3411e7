//! The `hoodoo` command.

mod allocator;
mod commands;
mod common;
mod input;
mod output;
mod removal;
mod rows;

use std::process::ExitCode;

use clap::Parser;
use hoodoo::ErrorKind;

use crate::commands::Command;
use crate::common::Common;

/// Clusters and reads Apache Hudi tables without a JVM.
#[derive(Parser)]
#[command(name = "hoodoo", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

const EXIT_CODES: &str = "Exit codes: 0 done or nothing to do, 1 failed, 2 wrong usage, 3 conflict or busy (try again), 4 unsupported table";

fn main() -> ExitCode {
    let Cli { command, common } = Cli::parse_from(commands::cluster::respell(std::env::args_os().collect()));
    output::log_to_stderr();
    match command.run(&common) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader of our output has all it wants, as `head` does.
        Err(_) if output::stdout_was_closed() => ExitCode::SUCCESS,
        Err(error) => {
            output::report(&error, common.json);
            ExitCode::from(match error.kind() {
                ErrorKind::Usage => 2,
                ErrorKind::Conflict => 3,
                ErrorKind::Unsupported => 4,
                _ => 1,
            })
        }
    }
}
