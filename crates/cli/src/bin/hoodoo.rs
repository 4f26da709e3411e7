//! The `hoodoo` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    if cfg!(debug_assertions) {
        hoodoo::forbid_the_global_pool();
    }
    ExitCode::from(hoodoo_cli::run(std::env::args_os().collect()))
}
