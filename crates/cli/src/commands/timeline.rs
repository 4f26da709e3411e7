//! `hoodoo timeline`.

use hoodoo::inspect::{self, InstantSummary};
use hoodoo::{Result, Table};
use indicatif::HumanBytes;

use crate::common::Common;
use crate::output;

/// List the table's active instants, oldest first
#[derive(clap::Args)]
pub struct Args {
    /// The table's folder or URL
    table: String,
}

const HEADER: [&str; 9] =
    ["INSTANT", "COMPLETED", "ACTION", "STATE", "OPERATION", "FILES", "ROWS", "SIZE", "REPLACES"];

pub fn run(args: Args, common: &Common) -> Result<()> {
    let options = common.options()?;
    let pool = options.thread_pool()?;
    let instants = pool.install(|| inspect::timeline(&Table::open_with(&args.table, &options)?))?;
    if common.json {
        return output::print_json(&instants);
    }
    output::print(output::columns(HEADER, instants.iter().map(row)))
}

fn row(summary: &InstantSummary) -> [String; 9] {
    let InstantSummary { instant, operation, written, replaced_file_groups } = summary;
    let cell = |value: Option<String>| value.unwrap_or_else(|| "-".to_owned());
    [
        instant.time.clone(),
        cell(instant.completion.clone()),
        instant.action.to_string(),
        instant.state.to_string(),
        cell(operation.clone()),
        cell(written.map(|written| written.files.to_string())),
        cell(written.map(|written| written.rows.to_string())),
        cell(written.map(|written| HumanBytes(written.bytes).to_string())),
        cell(replaced_file_groups.map(|count| count.to_string())),
    ]
}
