//! `hoodoo archive`.

use hoodoo::archive::{self, Report, Request};
use hoodoo::options::keys;
use hoodoo::{Result, Table};

use crate::common::Common;
use crate::output::count;
use crate::removal::{self, Verb};

/// Move old instants from the active timeline to the archive
#[derive(clap::Args)]
pub struct Args {
    /// The table's folder or URL
    table: String,
    /// Leave this many commits active [default: 40]
    #[arg(long, value_name = "N")]
    min_commits: Option<u64>,
    /// Do nothing unless more than this many are active [default: 50]
    #[arg(long, value_name = "N")]
    max_commits: Option<u64>,
    /// Say what would be archived; write nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, common: &Common) -> Result<()> {
    let mut options = common.options()?;
    for (key, number) in [(&keys::ARCHIVE_MIN, args.min_commits), (&keys::ARCHIVE_MAX, args.max_commits)] {
        number.iter().try_for_each(|number| options.set(key.name(), &number.to_string()))?;
    }
    let report = archive::archive(
        &Table::open_with(&args.table, &options)?,
        &options,
        &Request { dry_run: args.dry_run },
    )?;
    removal::print(&report, args.dry_run, common, || vec![describe(&report, args.dry_run)])
}

fn describe(Report { archived, active_writes, max_writes, held_by }: &Report, dry_run: bool) -> String {
    let active = count(*active_writes as u64, "active commit");
    let why = held_by.as_ref().map(|hold| format!(", because {hold}"));
    match archived.first().zip(archived.last()) {
        Some((first, last)) => format!(
            "{} {} from {} to {}, leaving {active}{}.",
            Verb("Archived", "Would archive").when(dry_run),
            count(archived.len() as u64, "instant"),
            first.time,
            last.time,
            why.unwrap_or_default()
        ),
        None => {
            let why = why.unwrap_or_else(|| format!("; archiving starts above {max_writes}"));
            format!("Nothing to archive of {active}{why}.")
        }
    }
}
