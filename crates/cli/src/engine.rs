//! The flags that say where a plan's tasks run.

use std::ffi::OsString;
use std::sync::Arc;

use clap::Parser;
use hoodoo::cluster::Plans;
use hoodoo::engine::Engine;
use hoodoo::{Error, Result};

use crate::commands::Command;
use crate::{Cli, host};

#[derive(clap::Args)]
pub struct EngineFlags {
    /// Where the files are rewritten; spark needs the Python package (see docs/scale.md) [default: local]
    #[arg(long, value_parser = ["local", "spark"])]
    engine: Option<String>,
    /// The Spark master, as in spark://host:7077 [default: as Spark is configured]
    #[arg(long, value_name = "URL", requires = "engine")]
    master: Option<String>,
    /// For a host that executes the tasks of one plan.
    #[arg(long, hide = true)]
    one_plan: bool,
}

impl EngineFlags {
    pub fn engine(&self) -> Result<Option<Arc<dyn Engine>>> {
        match host::engine() {
            None if self.is_spark() => Err(Error::usage(
                "--engine spark needs the hoodoo command of the Python package: pip install '.[spark]' in a clone",
            )),
            None if self.master.is_some() => Err(Error::usage("--master needs --engine spark")),
            engine => Ok(engine),
        }
    }

    /// The plans to take where no instant is named.
    pub fn plans(&self, usual: Plans) -> Plans {
        if self.one_plan { Plans::Next } else { usual }
    }

    fn is_spark(&self) -> bool {
        self.engine.as_deref() == Some("spark")
    }
}

/// If a command line asks for Spark, the master that it names, which is empty if it names none.
pub fn spark_master(arguments: Vec<OsString>) -> Option<String> {
    let flags = match Cli::try_parse_from(arguments).ok()?.command {
        Command::Cluster(args) => args.engine,
        Command::Compact(args) => args.engine,
        _ => return None,
    };
    flags.is_spark().then(|| flags.master.unwrap_or_default())
}
