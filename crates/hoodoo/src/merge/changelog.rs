//! The log records of a table in Flink's changelog mode, each of which names its operation.
//!
//! Flink's streaming read hands them on as they stand, so an update is logged as the old row's retraction and then
//! the new row, and a delete as the old row. Its unmerged reader fails on a delete block.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::compute::interleave;

use super::Changed;
use super::stored::StoredRows;
use crate::error::Result;
use crate::schema::{COMMIT_TIME, OPERATION};
use crate::slice::{Edits, Effect};

pub(crate) const INSERT: &str = "I";
pub(super) const UPDATE: &str = "U";
const RETRACTION: &str = "-U";
const DELETE: &str = "D";

pub(super) struct Changelog<'a> {
    pub stored: StoredRows,
    pub instant: &'a str,
    /// False where a retraction could outrank the row that follows it.
    pub retracts: bool,
    pub changed: Changed,
}

impl Changelog<'_> {
    /// The records for `edits` of the stored rows, in the columns of the file schema.
    pub fn records(&mut self, edits: &Edits) -> Result<Option<Vec<ArrayRef>>> {
        let old = self.stored.replaced_by(edits)?;
        let new = edits.only(|effect| matches!(effect, Effect::Update(_) | Effect::Insert));
        let new = new.map_or_else(|| Ok(old.columns().to_vec()), |rows| rows.values())?;
        let (mut old_rows, mut new_rows) = ((0..).map(|row| (0, row)), (0..).map(|row| (1, row)));
        let mut records = Vec::new();
        for effect in edits.effects() {
            let mut add =
                |operation, row: Option<(usize, usize)>| records.extend(row.map(|row| (operation, row)));
            match effect {
                Effect::Insert => {
                    self.changed.inserts += 1;
                    add(INSERT, new_rows.next());
                }
                Effect::Update(_) => {
                    self.changed.updates += 1;
                    add(RETRACTION, old_rows.next().filter(|_| self.retracts));
                    add(UPDATE, new_rows.next());
                }
                Effect::Delete(_) => {
                    self.changed.deletes += 1;
                    add(DELETE, old_rows.next());
                }
                Effect::Miss => {}
            }
        }
        let (operations, rows): (Vec<_>, Vec<_>) = records.into_iter().unzip();
        let columns = old.columns().iter().zip(&new).map(|(old, new)| Ok(interleave(&[old, new], &rows)?));
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        columns[COMMIT_TIME] = Arc::new(StringArray::new_repeated(self.instant, rows.len()));
        columns[OPERATION] = Arc::new(StringArray::from(operations));
        Ok((!rows.is_empty()).then_some(columns))
    }
}
