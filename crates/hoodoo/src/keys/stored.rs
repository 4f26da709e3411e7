//! Settling what the properties leave open, by trying each reading on stored rows.

use arrow::array::{AsArray, RecordBatch};
use rayon::prelude::*;

use super::{KeyGenerator, Readings};
use crate::error::{Error, Result};
use crate::schema::{RECORD_KEY, TableSchema};
use crate::slice::SliceReader;
use crate::table::Table;
use crate::view::{FileSlice, View};

/// Spread from the oldest slice to the newest, since a change of writer is what mixes spellings.
const SAMPLED_SLICES: usize = 16;
const SAMPLED_ROWS: usize = 512;
const MEMORY_BYTES: u64 = 8 << 20;

/// Some rows of one slice. The record key is the first column.
struct Sample {
    partition: String,
    rows: RecordBatch,
}

impl KeyGenerator {
    /// Takes the spelling of the table's stored keys and paths, where Hudi's engines and releases differ.
    /// `Unsupported` if they have none that is known, or several.
    pub fn follow_stored(self, table: &Table, view: &View, schema: &TableSchema) -> Result<Self> {
        let checks_paths = !self.paths.others.is_empty() || self.paths.likeliest.doubt.is_some();
        if self.keys.others.is_empty() && !checks_paths {
            return Ok(self);
        }
        let samples = self.samples(table, view, schema)?;
        let Self { mut keys, mut paths } = self;

        if !keys.others.is_empty() && !samples.is_empty() {
            keys = keys.settle(|rule| {
                samples.iter().find_map(|Sample { rows, .. }| {
                    let (stored, made) = (rows.column(0).as_string::<i32>(), rule.keys(rows).ok());
                    let made = made.iter().flatten().chain(std::iter::repeat(None));
                    let (stored, made) = stored.iter().zip(made).find(|(stored, made)| stored != made)?;
                    Some(differs("key", stored.unwrap_or_default(), made.unwrap_or_default()))
                })
            })?;
        }
        if checks_paths && !samples.is_empty() && schema.path_columns().is_empty() {
            paths = paths.settle(|rule| {
                samples.iter().find_map(|Sample { partition, rows }| {
                    let made = rule.partitions(rows).map_or(vec![String::new()], |(made, _)| made.paths);
                    Some(differs("partition", partition, made.iter().find(|made| *made != partition)?))
                })
            })?;
        } else if let Some(remedy) = &paths.likeliest.doubt {
            return Err(Error::usage(format!(
                "the table does not say how its partitions are named: {remedy}"
            )));
        }
        Ok(Self { keys, paths })
    }

    fn samples(&self, table: &Table, view: &View, schema: &TableSchema) -> Result<Vec<Sample>> {
        let file = schema.file_schema();
        let own = self.columns().into_iter().filter_map(|name| file.index_of(name).ok());
        let columns: Vec<_> = [RECORD_KEY].into_iter().chain(own).collect();
        let reader = SliceReader::new(table, view.timeline(), schema.clone());
        let slices = view.all_latest_slices()?;
        let samples = FileSlice::spread(&slices, SAMPLED_SLICES).into_par_iter().map(|slice| {
            let mut batches = reader.read(slice, &columns, MEMORY_BYTES)?;
            let first = batches.find(|rows| !rows.as_ref().is_ok_and(|rows| rows.num_rows() == 0));
            let rows = first.transpose()?.map(|rows| rows.slice(0, rows.num_rows().min(SAMPLED_ROWS)));
            Ok(rows.map(|rows| Sample { partition: slice.partition.clone(), rows }))
        });
        samples.filter_map(Result::transpose).collect()
    }
}

impl<T> Readings<T> {
    /// Keeps the first reading that has no `objection`.
    fn settle(self, objection: impl Fn(&T) -> Option<Error>) -> Result<Self> {
        let likeliest = match objection(&self.likeliest) {
            None => self.likeliest,
            Some(error) => self.others.into_iter().find(|other| objection(other).is_none()).ok_or(error)?,
        };
        Ok(Self { likeliest, others: Vec::new() })
    }
}

fn differs(what: &str, stored: &str, made: &str) -> Error {
    Error::unsupported(format!(
        "a stored row has the {what} {stored:?} where its fields give {made:?}, and no one spelling fits all \
         stored rows, so a write could double them: give the key generator settings of the table's writers"
    ))
}
