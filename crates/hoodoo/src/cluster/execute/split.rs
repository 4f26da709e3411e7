//! Deals the rows of a bucket out to the buckets that it is split into.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use serde::{Deserialize, Serialize};

use super::{Observer, Rewriter, Sorting, Task};
use crate::datafile::{BatchWriter, DataFile, FileIds, NewFiles, RollingWriter, Scratch, Workspace};
use crate::error::{Error, Result};
use crate::index::misplaced;
use crate::slice::Intent;
use crate::sort::SortingWriter;

/// A bucket of a consistent hashing index.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bucket {
    /// Its file group.
    pub file_id: String,
    /// It holds the hashes above this one, round the ring if need be,
    pub above: u32,
    /// up to and including this one.
    pub up_to: u32,
}

impl Bucket {
    fn holds(&self, hash: u32) -> bool {
        match self.above < self.up_to {
            true => self.above < hash && hash <= self.up_to,
            false => self.above < hash || hash <= self.up_to,
        }
    }
}

enum Writer<'a> {
    Unsorted(Box<BatchWriter<'a>>),
    Sorted(Box<SortingWriter<'a>>),
}

impl Writer<'_> {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        match self {
            Self::Unsorted(writer) => writer.write(rows),
            Self::Sorted(writer) => writer.write(rows),
        }
    }

    fn finish(self) -> Result<Vec<DataFile>> {
        match self {
            Self::Unsorted(writer) => writer.finish(),
            Self::Sorted(writer) => writer.finish(),
        }
    }
}

impl Rewriter {
    /// Returns one file for each of the task's buckets, and the count of rows read.
    pub(super) fn split(
        &self,
        task: &Task,
        observer: &dyn Observer,
        scratch: &Scratch,
        memory: u64,
    ) -> Result<(Vec<DataFile>, u64)> {
        let index = self.index.as_ref().ok_or_else(|| Error::failed("a split needs the table's index"))?;
        let (referee, order) = (self.reader.referee()?, self.settings.order.as_ref());
        let sorting = order.map(|order| Sorting { order, instant: &task.instant, range: None });
        let settings = self.write_settings(u64::MAX, self.compression_for(&task.slices)?, sorting);
        let (creating, advanced) =
            (|partition: &str, name: &str| observer.creating(partition, name), |_| Ok(()));
        let outputs = task.buckets.iter().map(|bucket| NewFiles {
            storage: self.table.storage(),
            partition: &task.partition,
            instant: &task.instant,
            attempt: task.attempt,
            ids: FileIds::Given(bucket.file_id.clone()),
            creating: &creating,
            advanced: &advanced,
        });
        let outputs: Vec<_> = outputs.collect();
        let workspace = Workspace::new(memory / 2 / outputs.len() as u64, scratch);
        let writers = outputs.iter().map(|destination| {
            let writer = RollingWriter { schema: &self.schema, settings: &settings, workspace, destination };
            match order {
                Some(order) => Writer::Sorted(Box::new(SortingWriter::new(writer, order))),
                None => Writer::Unsorted(Box::new(BatchWriter::new(writer))),
            }
        });
        let (mut writers, mut rows_in) = (writers.collect::<Vec<_>>(), 0);

        let columns = Vec::from_iter(0..self.schema.arrow().fields().len());
        for slice in &task.slices {
            let mut batches = self.reader.read(slice, &columns, memory / 2)?;
            for batch in &mut batches {
                let batch = batch?;
                let keys = referee.stamp(&batch, Intent::Upsert)?.keys;
                let places = keys.iter().map(|key| {
                    let key = String::from_utf8_lossy(key.unwrap_or_default());
                    let hash = index.bucket_hash(&key)?;
                    let place = task.buckets.iter().position(|bucket| bucket.holds(hash));
                    place.ok_or_else(|| misplaced(&key, &slice.file_id))
                });
                let places = places.collect::<Result<Vec<_>>>()?;
                for (at, writer) in writers.iter_mut().enumerate() {
                    let own: BooleanArray = places.iter().map(|&place| Some(place == at)).collect();
                    writer.write(&filter_record_batch(&batch, &own)?)?;
                }
                observer.advanced(0)?;
            }
            rows_in += batches.counts().rows();
            observer.advanced(slice.bytes())?;
        }
        let files = writers.into_iter().map(Writer::finish).collect::<Result<Vec<_>>>()?;
        Ok((files.concat(), rows_in))
    }
}
