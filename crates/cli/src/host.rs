//! Running a command inside another program, so that the Python package translates no flag a second time.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::Sender;

use clap::Parser;
use hoodoo::engine::Engine;
use hoodoo::input::Input;
use hoodoo::{Options, Result};

use crate::Cli;
use crate::common::Common;

/// What a command gets from the program that calls it, in place of the process's streams and signals.
pub struct Host {
    /// Takes each result that the command would print.
    pub output: Sender<String>,
    /// Set it to stop the command as Ctrl-C would.
    pub interrupted: Arc<AtomicBool>,
    /// The rows of a write, in place of files.
    pub input: Option<Input>,
    /// Where tasks run, if not in this process.
    pub engine: Option<Arc<dyn Engine>>,
}

thread_local! {
    static HOST: RefCell<Option<Host>> = const { RefCell::new(None) };
}

/// Applies `read` to the host of the command on this thread, if it has one.
pub(crate) fn with<T>(read: impl FnOnce(&mut Host) -> T) -> Option<T> {
    HOST.with_borrow_mut(|host| host.as_mut().map(read))
}

pub(crate) fn engine() -> Option<Arc<dyn Engine>> {
    with(|host| host.engine.clone()).flatten()
}

/// Runs the command line `arguments`, which starts with the verb, on this thread.
pub fn call(arguments: &[String], host: Host) -> Result<()> {
    let Cli { command, common } = parse(arguments)?;
    HOST.set(Some(host));
    let result = command.run(&common);
    HOST.set(None);
    result
}

/// The options that the flags of every command stand for.
pub fn options(flags: &[String]) -> Result<Options> {
    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        common: Common,
    }
    parse::<Flags>(flags)?.common.options()
}

fn parse<P: Parser>(arguments: &[String]) -> Result<P> {
    P::try_parse_from(["hoodoo"].into_iter().chain(arguments.iter().map(String::as_str)))
        .map_err(crate::usage_error)
}
