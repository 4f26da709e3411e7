//! `hoodoo compact`.

use std::sync::Arc;

use hoodoo::compact::{self, Compaction, Plans, Report, Request, Status, When};
use hoodoo::{Result, Table};
use indicatif::HumanBytes;

use super::cluster::{Bar, ModeName, on_interrupt};
use crate::common::Common;
use crate::engine::EngineFlags;
use crate::output::{self, count};

/// Merge the logs of a merge-on-read table into new base files
#[derive(clap::Args)]
pub struct Args {
    /// The table's folder or URL
    table: String,
    /// Make a plan only if compaction.trigger.strategy says that one is due
    #[arg(long)]
    if_due: bool,
    /// Show what would be compacted; write nothing
    #[arg(long)]
    dry_run: bool,
    /// Which steps to take [default: schedule-and-execute]
    #[arg(long, ignore_case = true)]
    mode: Option<ModeName>,
    /// Execute or cancel only the pending plan at this time, even if it is inflight with no sign of life
    #[arg(long, value_name = "T")]
    instant: Option<String>,
    #[command(flatten)]
    pub engine: EngineFlags,
}

pub fn run(args: Args, common: &Common) -> Result<()> {
    let options = common.options()?;
    let request = Request {
        mode: args.mode.map(Into::into).unwrap_or_default(),
        plans: args.instant.map_or(args.engine.plans(Plans::All), Plans::At),
        engine: args.engine.engine()?,
        when: if args.if_due { When::Due } else { When::Now },
        dry_run: args.dry_run,
        progress: Some(Arc::new(Bar::new("Compacting"))),
        interrupted: on_interrupt()?,
    };
    let report = compact::compact(&Table::open_with(&args.table, &options)?, &options, &request)?;
    if common.json { output::print_json(&report) } else { output::print(describe(&report, args.dry_run)) }
}

fn describe(report: &Report, dry_run: bool) -> String {
    if report.compactions.is_empty() {
        return format!(
            "Nothing to do: {}.",
            report.not_scheduled.as_deref().unwrap_or("no plan is pending")
        );
    }
    report.compactions.iter().map(|compaction| line(compaction, dry_run)).collect::<Vec<_>>().join("\n")
}

fn line(compaction: &Compaction, dry_run: bool) -> String {
    let Compaction { instant, status, file_groups, logs, bytes_before, bytes_after, rows } = compaction;
    let plan = instant.as_ref().map_or_else(|| "a new plan".to_owned(), |time| format!("the plan {time}"));
    let (logs, groups) = (count(*logs, "log"), count(*file_groups, "file group"));
    let input = format!("{logs} in {groups} ({})", HumanBytes(*bytes_before));
    match status {
        Status::Planned => format!("Would compact {input} under {plan}."),
        Status::Scheduled => format!("Scheduled {plan} for {input}."),
        Status::Committed => {
            format!(
                "Committed {plan}: {input} became {} ({}).",
                count(*rows, "row"),
                HumanBytes(*bytes_after)
            )
        }
        Status::Cancelled if dry_run => format!("Would cancel {plan}."),
        Status::Cancelled => format!("Cancelled {plan}."),
    }
}
