//! `hoodoo savepoint`.

use hoodoo::savepoint::{self, Request, Savepoint};
use hoodoo::{Result, Table};

use crate::common::Common;
use crate::output::{self, count};
use crate::removal::{self, Verb};

/// Keep a commit from being cleaned or archived, so that the table can be restored to it
#[derive(clap::Args)]
pub struct Args {
    /// The table's folder or URL
    table: String,
    /// The commit to save [default: the newest]
    #[arg(long, value_name = "T", group = "action")]
    instant: Option<String>,
    /// Say why it is saved
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["list", "delete"])]
    comment: Option<String>,
    /// List the savepoints
    #[arg(long, group = "action")]
    list: bool,
    /// Delete the savepoint at this time
    #[arg(long, value_name = "T", group = "action")]
    delete: Option<String>,
    /// With --delete, say what would be deleted; write nothing
    #[arg(long, requires = "delete", conflicts_with_all = ["instant", "list"])]
    dry_run: bool,
}

const HEADER: [&str; 5] = ["INSTANT", "CREATED", "BY", "FILES", "COMMENT"];

pub fn run(args: Args, common: &Common) -> Result<()> {
    let options = common.options()?;
    let table = Table::open_with(&args.table, &options)?;
    if args.list {
        let savepoints = savepoint::list(&table)?;
        return match common.json {
            true => output::print_json(&savepoints),
            false if savepoints.is_empty() => output::print("The table has no savepoints."),
            false => output::print(output::columns(HEADER, savepoints.into_iter().map(row))),
        };
    }
    let (verb, savepoint) = match &args.delete {
        Some(time) => (
            Verb("Deleted the savepoint", "Would delete the savepoint").when(args.dry_run),
            savepoint::delete(&table, &options, time, args.dry_run)?,
        ),
        None => {
            let (user, comment) =
                (std::env::var("USER").unwrap_or_default(), args.comment.unwrap_or_default());
            ("Saved", savepoint::create(&table, &options, &Request { instant: args.instant, user, comment })?)
        }
    };
    let files = count(savepoint.files as u64, "file");
    removal::print(&savepoint, args.dry_run, common, || {
        vec![format!("{verb} {} ({files}).", savepoint.instant)]
    })
}

fn row(Savepoint { instant, user, comment, created, files }: Savepoint) -> [String; 5] {
    [instant, created.unwrap_or_else(|| "unfinished".to_owned()), user, files.to_string(), comment]
}
