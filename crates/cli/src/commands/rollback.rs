//! `hoodoo rollback`.

use hoodoo::rollback::{self, LeftAlone, Request, Target};
use hoodoo::{Result, Table};

use crate::common::Common;
use crate::removal;

/// Undo the pending writes whose jobs have ended, or one write that you name
#[derive(clap::Args)]
pub struct Args {
    /// The table's folder or URL
    table: String,
    /// Undo this pending write although nothing proves it dead, or this write if it is the newest completed one
    #[arg(long, value_name = "T")]
    instant: Option<String>,
    /// Undo the newest completed write
    #[arg(long, conflicts_with = "instant")]
    latest: bool,
    /// List what would be removed; write nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(Args { table, instant, latest, dry_run }: Args, common: &Common) -> Result<()> {
    let target = instant.map_or(if latest { Target::Latest } else { Target::Dead }, Target::At);
    let options = common.options()?;
    let report =
        rollback::rollback(&Table::open_with(&table, &options)?, &options, &Request { target, dry_run })?;
    removal::print(&report, dry_run, common, || {
        let mut lines = removal::undone(&report.undone, dry_run);
        lines.extend(report.undone.is_empty().then(|| "Nothing to roll back.".to_owned()));
        let left = |LeftAlone { instant, reason }: &LeftAlone| format!("Left the {instant} alone: {reason}.");
        lines.into_iter().chain(report.left_alone.iter().map(left)).collect()
    })
}
