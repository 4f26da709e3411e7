//! The `hoodoo` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(hoodoo_cli::run(std::env::args_os().collect()))
}
