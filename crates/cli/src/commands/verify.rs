//! `hoodoo verify`.

use hoodoo::verify::{self, Checked, Finding, Report, Severity};
use hoodoo::{Error, Result, Table};
use indicatif::HumanBytes;

use crate::common::Common;
use crate::output::{self, count};

/// Audit a table, and exit with 1 if anything is wrong
///
/// Looks for missing and damaged files, doubled keys, leftovers that could become live, a metadata table
/// that disagrees with storage, and stuck instants. It reads every current file and changes nothing.
#[derive(clap::Args)]
pub struct Args {
    /// The table's folder or URL
    table: String,
}

const SHOWN_OF_EACH_KIND: usize = 20;

pub fn run(args: Args, common: &Common) -> Result<()> {
    let options = common.options()?;
    let report = verify::verify(&Table::open_with(&args.table, &options)?, &options)?;
    let printed = if common.json { output::print_json(&report) } else { output::print(text(&report)) };
    match report.errors() {
        0 => printed,
        errors => Err(Error::failed(format!("the table has {}", count(errors as u64, "problem")))),
    }
}

fn text(report: &Report) -> String {
    let mut paragraphs: Vec<_> = report.findings.chunk_by(|a, b| a.kind == b.kind).map(paragraph).collect();
    if report.changed_meanwhile && report.errors() > 0 {
        paragraphs
            .push("The table changed during the audit. Run it again before acting on a finding.".to_owned());
    }
    let verdict = if report.errors() == 0 { " No problems found." } else { "" };
    paragraphs.push(format!("{}{verdict}", coverage(&report.checked)));
    paragraphs.join("\n\n")
}

/// Findings of one kind, which share their remedy.
fn paragraph(findings: &[Finding]) -> String {
    let line = |Finding { severity, kind, subject, problem, .. }: &Finding| {
        let severity = if *severity == Severity::Error { "error" } else { "warning" };
        format!("{severity} [{}] {subject}: {problem}", serde_json::json!(kind).as_str().unwrap_or_default())
    };
    let mut lines: Vec<_> = findings.iter().take(SHOWN_OF_EACH_KIND).map(line).collect();
    if findings.len() > lines.len() {
        lines.push(format!("  and {} more, which --json lists", findings.len() - lines.len()));
    }
    lines.extend(findings.first().map(|finding| format!("  What to do: {}", finding.remedy)));
    lines.join("\n")
}

fn coverage(Checked { partitions, files, bytes, rows, keys, indexes }: &Checked) -> String {
    let (files, partitions) = (count(*files as u64, "file"), count(*partitions as u64, "partition"));
    let mut text =
        format!("Read {} from {files} ({}) in {partitions}.", count(*rows, "row"), HumanBytes(*bytes));
    if !indexes.is_empty() {
        text += &format!(" Compared the metadata table's {}.", indexes.join(", "));
    }
    if !keys && *rows > 0 {
        text += " Keys were not compared, since the files hold none.";
    }
    text
}
