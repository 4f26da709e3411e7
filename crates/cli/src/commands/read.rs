//! `hoodoo read`.

use std::path::PathBuf;

use hoodoo::read::{self, Query};
use hoodoo::{Error, Result, Table};

use crate::common::Common;
use crate::rows::{Destination, Format};

/// Print the table's current rows
#[derive(clap::Args)]
pub struct Args {
    /// The table's folder
    table: String,
    /// Read only these columns, in this order
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    columns: Vec<String>,
    /// Put Hudi's meta columns first
    #[arg(long)]
    meta_columns: bool,
    /// Stop after this many rows
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Read base files alone, without the changes that logs hold
    #[arg(long)]
    read_optimized: bool,
    /// How to write the rows [default: by the extension of --output, else table]
    #[arg(long)]
    format: Option<Format>,
    /// Write to this file, which is replaced only once all rows are written
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[arg(long = "where", value_name = "SQL", hide = true)]
    filter: Option<String>,
    #[arg(long, value_name = "T", hide = true)]
    as_of: Option<String>,
    #[arg(long, value_name = "T", hide = true)]
    from: Option<String>,
    #[arg(long, value_name = "T", hide = true)]
    to: Option<String>,
}

pub fn run(args: Args, common: &Common) -> Result<()> {
    let unsupported =
        [("where", &args.filter), ("as-of", &args.as_of), ("from", &args.from), ("to", &args.to)];
    if let Some((flag, _)) = unsupported.iter().find(|(_, value)| value.is_some()) {
        return Err(Error::unsupported(format!(
            "--{flag} is not supported: only the whole current snapshot can be read"
        )));
    }
    let options = common.options()?;
    let destination = Destination::new(args.output, args.format, common.json)?;
    let table = Table::open_with(&args.table, &options)?;
    destination.check_outside(&table)?;
    let query = Query {
        columns: args.columns.iter().map(|name| name.trim().to_owned()).collect(),
        meta_columns: args.meta_columns,
        limit: args.limit,
        read_optimized: args.read_optimized,
    };
    let scan = read::snapshot(&table, &query, &options)?;
    destination.write(&scan.schema(), scan, options.memory_cap())
}
