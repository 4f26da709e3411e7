//! `hoodoo completions`.

use std::sync::LazyLock;

use clap::builder::Resettable;
use clap::{Arg, Command, CommandFactory, Id};
use clap_complete::Shell;
use hoodoo::Result;

use crate::common::Common;
use crate::{Cli, output};

/// Print a script that makes a shell complete commands and flags
///
/// In bash, add this line to ~/.bashrc: eval "$(hoodoo completions bash)"
#[derive(clap::Args)]
pub struct Args {
    /// The shell that will run the script
    shell: Shell,
}

pub fn run(Args { shell }: Args, _: &Common) -> Result<()> {
    static DECLARED: LazyLock<Command> = LazyLock::new(Cli::command);
    // The generator panics if a write fails, as one to a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut visible(&DECLARED), "hoodoo", &mut script);
    output::print(String::from_utf8_lossy(&script).trim_end())
}

/// `command` without its hidden flags. The generator would offer them, and `cluster` has dozens.
fn visible(command: &'static Command) -> Command {
    // A rule may name a flag that is left out.
    let without_rules = |argument: &Arg| {
        argument
            .clone()
            .conflicts_with(Resettable::<Id>::Reset)
            .required_unless_present(Resettable::<Id>::Reset)
    };
    Command::new(command.get_name())
        .version(command.get_version())
        .about(command.get_about().cloned().unwrap_or_default())
        .args(command.get_arguments().filter(|argument| !argument.is_hide_set()).map(without_rules))
        .subcommands(command.get_subcommands().map(visible))
}
