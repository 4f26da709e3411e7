//! Arrow batches, taken apart into leaf columns.

use arrow::array::{ArrayRef, RecordBatch};
use hoodoo_pages::{Column, EncodedChunk, Encoder, FileSchema, Picks, Span, shred};
use rayon::prelude::*;

use super::{Ahead, RowGroups, Workspace};
use crate::error::Result;
use crate::lanes::largest_first;
use crate::schema::{FILE_NAME, META_COLUMNS};

/// Rows of some top-level fields of a file's schema.
pub(crate) struct Shredded<'a> {
    schema: &'a FileSchema,
    /// Each field's position in the schema, and its leaves.
    fields: Vec<(usize, Vec<Column<'a>>)>,
    workspace: Workspace<'a>,
    /// How many rows have gone into row groups.
    done: usize,
}

impl<'a> Shredded<'a> {
    pub fn new(schema: &'a FileSchema, fields: &[usize], workspace: Workspace<'a>) -> Self {
        let leaves = |field| schema.leaves()[schema.leaves_of(field)].iter().map(Column::new).collect();
        Self {
            schema,
            fields: fields.iter().map(|&field| (field, leaves(field))).collect(),
            workspace,
            done: 0,
        }
    }

    /// For the fields of [`RollingWriter::carried_leaves`](super::RollingWriter::carried_leaves).
    pub fn carried(schema: &'a FileSchema, workspace: Workspace<'a>) -> Self {
        let fields = schema
            .arrow()
            .fields()
            .iter()
            .enumerate()
            .filter(|(_, field)| field.name() != META_COLUMNS[FILE_NAME]);
        Self::new(schema, &Vec::from_iter(fields.map(|(field, _)| field)), workspace)
    }

    /// Appends a batch with all fields of the schema.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        self.push_arrays(&Vec::from_iter(self.fields.iter().map(|&(field, _)| batch.column(field).clone())))
    }

    /// Appends an array for each of its own fields.
    pub fn push_arrays(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        let schema = self.schema.arrow();
        let shredding = self.fields.par_iter_mut().zip(arrays);
        Ok(shredding.try_for_each(|((field, columns), array)| shred(schema.field(*field), array, columns))?)
    }

    fn columns(&self) -> impl Iterator<Item = &Column<'a>> {
        self.fields.iter().flat_map(|(_, columns)| columns)
    }

    pub fn rows(&self) -> usize {
        self.columns().next().map_or(0, Column::rows)
    }

    /// What the rows fill. Columns that are still growing may hold half as much again.
    pub fn memory_bytes(&self) -> u64 {
        self.columns().map(|column| column.memory_bytes() as u64).sum()
    }

    /// Makes room for `times` as many rows as it holds, beside those.
    pub fn reserve_times(&mut self, times: f64) {
        self.fields
            .iter_mut()
            .flat_map(|(_, columns)| columns)
            .for_each(|column| column.reserve_times(times));
    }

    /// Drops the rows, and keeps the memory for the next.
    pub fn clear(&mut self) {
        self.fields.iter_mut().flat_map(|(_, columns)| columns).for_each(Column::clear);
        self.done = 0;
    }

    /// Puts the rows into scratch space with the encoder that each column asks for, and returns each leaf's spans.
    pub fn set_aside(&self, encoder: impl Fn(&Column<'_>) -> Encoder + Sync) -> Result<Vec<Vec<Span>>> {
        self.map_columns(|column| {
            self.workspace.set_aside(column, &Picks::Range(0..column.rows()), &encoder(column))
        })
    }

    fn map_columns<T: Send, E: Send>(
        &self,
        work: impl Fn(&Column<'_>) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E> {
        let columns: Vec<_> = self.columns().collect();
        let costs: Vec<_> = columns.iter().map(|column| column.memory_bytes() as u64).collect();
        largest_first(&costs, self.workspace.lanes, |leaf| work(columns[leaf]))
    }
}

impl RowGroups for Shredded<'_> {
    fn look_ahead(&mut self, most: usize) -> Result<Ahead> {
        Ok(Ahead::among(self.rows() - self.done, most))
    }

    fn encode(&mut self, rows: usize, encoder: &Encoder) -> hoodoo_pages::Result<Vec<EncodedChunk>> {
        self.map_columns(|column| encoder.encode(column, &Picks::Range(self.done..self.done + rows)))
    }

    fn advance(&mut self, rows: usize) {
        self.done += rows;
    }
}
