//! `hoodoo read`.

use std::io::{self, Write};
use std::path::PathBuf;

use hoodoo::read::{self, Query, Report};
use hoodoo::{Result, Table};
use indicatif::HumanBytes;

use crate::common::Common;
use crate::output::count;
use crate::rows::{Destination, Format};

/// Print the table's rows: as they are, as they were, or those written in a range of time
#[derive(clap::Args)]
pub struct Args {
    /// The table's folder or URL
    table: String,
    #[command(flatten)]
    rows: Rows,
    /// Read base files alone, without the changes that logs hold
    #[arg(long)]
    read_optimized: bool,
    /// Read the table as it was at this instant, date, or date and time
    #[arg(long, value_name = "T", conflicts_with = "to")]
    as_of: Option<String>,
    /// Read only the rows last written at or after this time
    #[arg(long, value_name = "T")]
    from: Option<String>,
    /// End the range at this time, inclusive
    #[arg(long, value_name = "T")]
    to: Option<String>,
    /// Say on stderr how many bytes were scanned and which files were skipped
    #[arg(long)]
    stats: bool,
}

/// Which rows and columns to write, and where.
#[derive(clap::Args)]
pub struct Rows {
    /// Read only these columns, in this order
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    pub columns: Vec<String>,
    /// Put Hudi's meta columns first
    #[arg(long)]
    pub meta_columns: bool,
    /// Read only the rows that meet this SQL condition
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    pub filter: Option<String>,
    /// Stop after this many rows
    #[arg(long, value_name = "N")]
    pub limit: Option<u64>,
    /// How to write the rows [default: by the extension of --output, else table]
    #[arg(long)]
    pub format: Option<Format>,
    /// Write to this file
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl Rows {
    pub fn query(&self) -> Query {
        Query {
            columns: self.columns.iter().map(|name| name.trim().to_owned()).collect(),
            meta_columns: self.meta_columns,
            filter: self.filter.clone(),
            limit: self.limit,
            ..Query::default()
        }
    }
}

pub fn run(args: Args, common: &Common) -> Result<()> {
    let Args { table, rows, read_optimized, as_of, from, to, stats } = args;
    let (options, query) = (common.options()?, Query { read_optimized, as_of, from, to, ..rows.query() });
    let destination = Destination::new(rows.output, rows.format, common.json)?;
    let table = Table::open_with(&table, &options)?;
    destination.check_outside(&table)?;
    let mut scan = read::snapshot(&table, &query, &options)?;
    destination.write(&scan.schema(), &mut scan, &options)?;
    if stats {
        let report = scan.report();
        let text = if common.json { serde_json::to_string(&report)? } else { summary(&report) };
        writeln!(io::stderr(), "{text}")?;
    }
    Ok(())
}

fn summary(report: &Report) -> String {
    let Report { rows, bytes_scanned, table_bytes, file_groups, skipped } = *report;
    let causes = [
        (skipped.by_partition, "partition"),
        (skipped.by_index, "index"),
        (skipped.by_statistics, "statistics"),
        (skipped.by_footer, "footer"),
    ];
    let causes =
        causes.iter().filter(|(groups, _)| *groups > 0).map(|(groups, cause)| format!("{groups} by {cause}"));
    let causes = causes.collect::<Vec<_>>().join(", ");
    format!(
        "Read {}, scanning {} of {} in {} of {}{}.",
        count(rows, "row"),
        HumanBytes(bytes_scanned),
        HumanBytes(table_bytes),
        file_groups - skipped.total(),
        count(file_groups, "file group"),
        if causes.is_empty() { causes } else { format!(" (skipped {causes})") },
    )
}
