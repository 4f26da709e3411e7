//! How the commands that remove things say what they removed.

use hoodoo::Result;
use hoodoo::rollback::Undone;
use indicatif::HumanBytes;
use serde::Serialize;

use crate::common::Common;
use crate::output::{self, count};

/// What was done, and what a dry run says instead.
pub struct Verb(pub &'static str, pub &'static str);

impl Verb {
    pub fn when(self, dry_run: bool) -> &'static str {
        if dry_run { self.1 } else { self.0 }
    }
}

#[derive(Serialize)]
struct Json<'a, R> {
    dry_run: bool,
    #[serde(flatten)]
    report: &'a R,
}

/// Prints `report` as JSON if that is asked for, and else its `lines`.
pub fn print(
    report: &impl Serialize,
    dry_run: bool,
    common: &Common,
    lines: impl FnOnce() -> Vec<String>,
) -> Result<()> {
    if common.json {
        output::print_json(&Json { dry_run, report })
    } else {
        output::print(lines().join("\n"))
    }
}

pub fn files(number: usize, bytes: u64) -> String {
    format!("{} ({})", count(number as u64, "file"), HumanBytes(bytes))
}

/// A line for each instant, and one for each of its files.
pub fn undone(instants: &[Undone], dry_run: bool) -> Vec<String> {
    let verb = Verb("Rolled back", "Would roll back").when(dry_run);
    let mut lines = Vec::new();
    for Undone { instant, deleted, bytes, cancelled_in, plan_kept } in instants {
        let plan = if *plan_kept { "; its plan stays" } else { "" };
        lines.push(format!("{verb} the {instant}, deleting {}{plan}.", files(deleted.len(), *bytes)));
        lines.extend(deleted.iter().map(|path| format!("  {path}")));
        lines.extend(cancelled_in.iter().map(|path| format!("  its blocks in {path}")));
    }
    lines
}
