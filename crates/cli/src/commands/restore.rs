//! `hoodoo restore`.

use hoodoo::restore::{self, Request};
use hoodoo::{Result, Table};

use crate::common::Common;
use crate::removal::{self, Verb};

/// Undo every write after a savepoint, or finish a restore that was cut short
#[derive(clap::Args)]
pub struct Args {
    /// The table's folder or URL
    table: String,
    /// The savepoint's time [default: the newest savepoint]
    #[arg(long, alias = "savepoint", value_name = "T")]
    instant: Option<String>,
    /// List what would be removed; write nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(Args { table, instant, dry_run }: Args, common: &Common) -> Result<()> {
    let options = common.options()?;
    let report = restore::restore(
        &Table::open_with(&table, &options)?,
        &options,
        &Request { savepoint: instant, dry_run },
    )?;
    removal::print(&report, dry_run, common, || {
        let savepoint = report.savepoint.as_deref().unwrap_or("its savepoint");
        let mut lines = removal::undone(&report.undone, dry_run);
        lines.push(if lines.is_empty() {
            format!("Nothing to restore: no write came after {savepoint}.")
        } else {
            format!("{} the table to {savepoint}.", Verb("Restored", "Would restore").when(dry_run))
        });
        lines
    })
}
