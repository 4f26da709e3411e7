//! `hoodoo consumers`.

use hoodoo::stream::{self, Consumer};
use hoodoo::{Error, Result, Table};

use crate::common::Common;
use crate::output;

/// List the stream consumers of a table, and how far behind each is
#[derive(clap::Args)]
pub struct Args {
    /// The table's folder or URL
    table: String,
    /// Forget this consumer's position, so that cleaning no longer waits for it
    #[arg(long, value_name = "NAME")]
    remove: Option<String>,
}

pub fn run(args: Args, common: &Common) -> Result<()> {
    let table = Table::open_with(&args.table, &common.options()?)?;
    if let Some(name) = &args.remove
        && !stream::remove_consumer(&table, name)?
    {
        return Err(Error::usage(format!("the table has no consumer {name}")));
    }
    let consumers = stream::consumers(&table)?;
    match consumers[..] {
        _ if common.json => output::print_json(&consumers),
        [] => output::print("The table has no consumers."),
        _ => {
            let header = ["CONSUMER", "STATE", "COMMITS BEHIND", "SECONDS BEHIND", "LAST SEEN", "EXPIRES"];
            output::print(output::columns(header, consumers.into_iter().map(row)))
        }
    }
}

fn row(consumer: Consumer) -> [String; 6] {
    let Consumer { name, seen_at, expires_at, commits_behind, seconds_behind, .. } = consumer;
    let state = match commits_behind {
        _ if consumer.is_expired => "expired",
        _ if consumer.is_in_snapshot => "in snapshot",
        0 => "caught up",
        _ => "behind",
    };
    [name, state.to_owned(), commits_behind.to_string(), seconds_behind.to_string(), seen_at, expires_at]
}
