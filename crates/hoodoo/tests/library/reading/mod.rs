//! Reading with a filter, as of a time, and over a range of commits.

mod past;
mod pruning;

use hoodoo::Result;
use hoodoo::read::{self, Query, Report};
use hoodoo_testkit::{TestTable, row_texts};

use crate::runs::options;

/// The sorted rows, and the report.
pub fn try_scan(table: &TestTable, query: &Query) -> Result<(Vec<String>, Report)> {
    let (mut scan, mut rows) = (read::snapshot(&table.open(), query, &options(&[]))?, Vec::new());
    for batch in &mut scan {
        rows.extend(row_texts(&batch?));
    }
    rows.sort_unstable();
    Ok((rows, scan.report()))
}

pub fn filtered(sql: &str) -> Query {
    Query { filter: Some(sql.to_owned()), ..Query::default() }
}
