//! `hoodoo clean`.

use hoodoo::clean::{self, Report, Request};
use hoodoo::options::keys;
use hoodoo::{Result, Table};

use crate::common::Common;
use crate::output::count;
use crate::removal::{self, Verb};

/// Delete the files that newer ones have superseded, beyond a retention
///
/// With no retention given, it keeps 30 commits, and whatever more the table's writers are seen to keep.
#[derive(clap::Args)]
pub struct Args {
    /// The table's folder or URL
    table: String,
    /// Keep the table readable as it was before each of its last N commits
    #[arg(long, value_name = "N", group = "retention")]
    retain_commits: Option<u64>,
    /// Keep the table readable as it was during the last N hours
    #[arg(long, value_name = "N", group = "retention")]
    retain_hours: Option<u64>,
    /// Keep the last N slices of each file group, and none of a replaced one
    #[arg(long, value_name = "N", group = "retention")]
    retain_versions: Option<u64>,
    /// List what would be deleted; write nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, common: &Common) -> Result<()> {
    let mut options = common.options()?;
    let rules = [
        ("KEEP_LATEST_COMMITS", keys::RETAIN_COMMITS.name(), args.retain_commits),
        ("KEEP_LATEST_BY_HOURS", keys::RETAIN_HOURS.name(), args.retain_hours),
        ("KEEP_LATEST_FILE_VERSIONS", keys::RETAIN_VERSIONS.name(), args.retain_versions),
    ];
    for (policy, key, number) in rules {
        if let Some(number) = number {
            options = options.with(keys::CLEAN_POLICY.name(), policy)?.with(key, &number.to_string())?;
        }
    }
    let report = clean::clean(
        &Table::open_with(&args.table, &options)?,
        &options,
        &Request { dry_run: args.dry_run },
    )?;
    removal::print(&report, args.dry_run, common, || {
        let files = report.deleted.iter().map(|path| format!("  {path}"));
        [headline(&report, args.dry_run)].into_iter().chain(files).collect()
    })
}

pub fn headline(report: &Report, dry_run: bool) -> String {
    let Report { retention, deleted, bytes, deleted_partitions, .. } = report;
    let retention = match &report.held_by_consumer {
        Some(name) => format!("{retention} and what the consumer {name} has not read"),
        None => retention.to_string(),
    };
    if report.is_empty() {
        return format!("Nothing to clean, keeping {retention}.");
    }
    let partitions = match deleted_partitions.len() {
        0 => String::new(),
        emptied => format!(" and {}", count(emptied as u64, "emptied partition")),
    };
    let (verb, files) =
        (Verb("Deleted", "Would delete").when(dry_run), removal::files(deleted.len(), *bytes));
    format!("{verb} {files}{partitions}, keeping {retention}.")
}
