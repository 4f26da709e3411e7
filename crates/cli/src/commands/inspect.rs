//! `hoodoo inspect`.

use std::fs;
use std::path::PathBuf;

use hoodoo::inspect::{self, Request};
use hoodoo::{Context, Error, Result, Table};

use crate::common::Common;
use crate::{output, rows};

/// Show the table's files, layout and pending work, and what to run next
#[derive(clap::Args)]
pub struct Args {
    /// The table's folder or URL
    table: String,
    /// Measure the depth of these columns [default: those of the table's layout and of the queries]
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    columns: Vec<String>,
    /// Predict what this SQL condition scans, now and in other layouts; may be repeated
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    filters: Vec<String>,
    /// The same for a file of conditions, one on each line, or of SELECT statements
    #[arg(long, value_name = "FILE")]
    queries: Option<PathBuf>,
    /// Also write a page that draws each file's key range
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub fn run(Args { table, columns, mut filters, queries, html }: Args, common: &Common) -> Result<()> {
    let options = common.options()?;
    if let Some(file) = queries {
        let found = fs::read(&file).map_err(Error::usage).and_then(|bytes| inspect::queries_in(&bytes));
        let found = found.context(|| format!("cannot read {}", file.display()))?;
        if found.is_empty() {
            return Err(Error::usage(format!("{} holds no query", file.display())));
        }
        filters.extend(found);
    }
    let table = Table::open_with(&table, &options)?;
    html.iter().try_for_each(|file| rows::check_outside(file, &table))?;
    let report = inspect::inspect(&table, &Request { columns, queries: filters }, &options)?;
    html.iter().try_for_each(|file| rows::save(file, &report.html()))?;
    if common.json { output::print_json(&report) } else { output::print(report) }
}
