//! A report in words.

use std::time::Duration;

use hoodoo::cluster::{Clustering, GroupSummary, LeftOut, Report, Status, Totals};
use indicatif::HumanBytes;

use crate::commands::clean;
use crate::output::count;

pub fn describe(report: &Report, dry_run: bool, elapsed: Duration) -> String {
    if let Some(reason) = &report.left_alone {
        return format!("The table was left alone: {reason}.");
    }
    let mut lines = Vec::new();
    for clustering in &report.clusterings {
        lines.push(headline(clustering, dry_run));
        if clustering.status == Status::Committed && !clustering.dropped.is_empty() {
            let dropped = count(clustering.dropped.len() as u64, "group");
            lines.push(format!("  Left out of it, because other writers came first: {dropped}."));
        }
        if dry_run {
            lines.extend(
                clustering.groups.iter().zip(1..).flat_map(|(group, number)| group_lines(group, number)),
            );
        }
    }
    if report.clusterings.is_empty() {
        lines.push("Nothing to do.".to_owned());
    }
    if report.after.files > 0 {
        lines.push(format!("  before  {}", totals(report.before)));
        lines.push(format!("  after   {}", totals(report.after)));
        lines.push(format!("  {} in {:.2} s", count(report.rows, "row"), elapsed.as_secs_f64()));
    }
    lines.extend(report.clean.iter().map(|cleaned| clean::headline(cleaned, false)));
    lines.extend(
        report.clean_error.iter().map(|error| format!("The commit stands, but cleaning failed: {error}")),
    );
    let left_out = count(report.left_out.len() as u64, "file");
    match (report.left_out.is_empty(), dry_run) {
        (true, _) => {}
        (false, false) => lines.push(format!("{left_out} left out; --dry-run says why.")),
        (false, true) => {
            lines.push(format!("{left_out} left out:"));
            let line = |LeftOut { path, bytes, reason }: &LeftOut| {
                format!("  {path} ({}): {reason}", HumanBytes(*bytes))
            };
            lines.extend(report.left_out.iter().map(line));
        }
    }
    lines.join("\n")
}

fn headline(clustering: &Clustering, dry_run: bool) -> String {
    let Clustering { instant, status, order, before, groups, error_records, .. } = clustering;
    let name = instant.as_ref().map_or_else(|| "a new plan".to_owned(), |time| format!("the plan {time}"));
    let order = order
        .as_ref()
        .map_or_else(|| "unsorted".to_owned(), |order| format!("sorted by {order} ({})", order.layout));
    let shape = format!("{}, {order}", count(groups.len() as u64, "group"));
    match (status, dry_run) {
        (Status::Planned, _) => format!("Would cluster {} under {name}: {shape}.", totals(*before)),
        (Status::Scheduled, _) => format!("Scheduled {name} for {}: {shape}.", totals(*before)),
        (Status::Committed, _) if *error_records > 0 => {
            format!("Committed {name}, losing {}: {shape}.", count(*error_records, "record"))
        }
        (Status::Committed, _) => format!("Committed {name}: {shape}."),
        (Status::Cancelled, false) => format!("Cancelled {name}."),
        (Status::Cancelled, true) => format!("Would cancel {name}."),
        (Status::Stale, false) => format!("Dropped {name}, whose input has changed."),
        (Status::Stale, true) => format!("Would drop {name}, whose input has changed."),
    }
}

fn group_lines(group: &GroupSummary, number: usize) -> impl Iterator<Item = String> {
    let GroupSummary { partition, files, bytes, output_files } = group;
    let place = if partition.is_empty() { String::new() } else { format!(" in {partition}") };
    let input = totals(Totals { files: files.len() as u64, bytes: *bytes });
    let head = format!("  Group {number}{place}: {input} into {}", count(*output_files, "file"));
    [head].into_iter().chain(files.iter().map(|name| format!("    {name}")))
}

fn totals(Totals { files, bytes }: Totals) -> String {
    format!("{} ({})", count(files, "file"), HumanBytes(bytes))
}
