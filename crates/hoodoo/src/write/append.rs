//! Writing rows without looking their keys up.
//!
//! Each write task takes one partition's rows as they come. Further partitions wait in buffers for their turn.

use std::collections::HashMap;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use hoodoo_format::records::WriteStat;

use super::buffers::Buffers;
use super::job::Job;
use super::label::Labelled;
use super::pipeline::Route;
use super::rooms::Sizes;
use crate::datafile::{BatchWriter, DataFile, FileIds, NewFiles, RollingWriter, Scratch, Workspace};
use crate::error::{Error, Result};
use crate::lanes::in_lanes;
use crate::merge::Written;
use crate::sort::{Order, SortingWriter};

const QUEUED_BATCHES: usize = 2;

enum Outlet {
    Task(SyncSender<Result<RecordBatch>>),
    Buffer(usize),
}

/// Writes `batches` into new files, each partition sorted by `order` if there is one.
pub(super) fn append(
    job: &Job,
    batches: impl Iterator<Item = Result<Labelled>>,
    order: Option<&Order>,
) -> Result<Vec<Written>> {
    let is_partitioned = !job.table.config().partition_fields().is_empty();
    let (lanes, memory) = job.lanes(if is_partitioned { usize::MAX } else { 1 });
    // Filling a small file pulls its rows from inside the thread pool, where it must not wait for a queue.
    let streams = if job.pipeline.route == Route::Upsert { 0 } else { lanes };
    let mut buffers = Buffers::new(job.memory.buffers(), job.spill_dir);
    let mut waiting = Vec::new();

    let mut written = thread::scope(|scope| {
        let (mut outlets, mut tasks) = (HashMap::new(), Vec::new());
        let dealt = deal(batches, &mut outlets, &mut buffers, |partition| {
            if tasks.len() == streams {
                waiting.push(partition.to_owned());
                return Outlet::Buffer(waiting.len() - 1);
            }
            let ((sender, receiver), partition) = (sync_channel(QUEUED_BATCHES), partition.to_owned());
            tasks.push(
                scope.spawn(move || write_new_files(job, &partition, receiver.into_iter(), order, memory)),
            );
            Outlet::Task(sender)
        });
        for outlet in outlets.into_values() {
            if let (Outlet::Task(sender), Err(error)) = (outlet, &dealt) {
                let _ = sender.send(Err(error.clone()));
            }
        }
        let results = tasks
            .into_iter()
            .map(|task| task.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        let results: Vec<_> = results.collect();
        // A task that stopped by itself has the error that matters.
        match results
            .iter()
            .filter_map(|result| result.as_ref().err())
            .find(|&error| Some(error) != dealt.as_ref().err())
        {
            Some(error) => Err(error.clone()),
            None => dealt.and_then(|()| results.into_iter().collect::<Result<Vec<_>>>()),
        }
    })?;

    let waiting: Vec<_> = waiting.iter().enumerate().collect();
    let (lanes, memory) = job.lanes(waiting.len());
    let write_waiting = |&(target, partition): &(usize, &String)| {
        let mut rows = Rows { batches: buffers.read(target), next: None };
        let mut written =
            if streams == 0 { fill_small_files(job, partition, &mut rows, memory)? } else { Vec::new() };
        if rows.peek()?.is_some() {
            written.extend(write_new_files(job, partition, rows.take(u64::MAX), order, memory)?);
        }
        Ok::<_, Error>(written)
    };
    written.extend(job.pool.install(|| in_lanes(&waiting, lanes, write_waiting))?);
    Ok(written.into_iter().flatten().collect())
}

/// Hands each partition's rows to its outlet, which `open` makes when the partition first shows.
fn deal(
    batches: impl Iterator<Item = Result<Labelled>>,
    outlets: &mut HashMap<String, Outlet>,
    buffers: &mut Buffers,
    mut open: impl FnMut(&str) -> Outlet,
) -> Result<()> {
    for batch in batches {
        let Labelled { rows, partitions } = batch?;
        let (by_partition, mut parts) = (partitions.rows(), Vec::new());
        for (path, numbers) in
            partitions.paths.iter().zip(&by_partition).filter(|(_, numbers)| !numbers.is_empty())
        {
            match outlets.entry(path.clone()).or_insert_with(|| open(path)) {
                Outlet::Buffer(target) => parts.push((*target, &numbers[..])),
                Outlet::Task(sender) => {
                    let is_all = numbers.len() == rows.num_rows();
                    let own = if is_all {
                        rows.clone()
                    } else {
                        take_record_batch(&rows, &UInt32Array::from(numbers.clone()))?
                    };
                    sender.send(Ok(own)).map_err(|_| Error::failed("a write task has stopped"))?;
                }
            }
        }
        buffers.push(rows, &parts)?;
    }
    Ok(())
}

/// Waits for `batches` outside the pool, and encodes them inside it.
pub(super) fn write_new_files(
    job: &Job,
    partition: &str,
    mut batches: impl Iterator<Item = Result<RecordBatch>>,
    order: Option<&Order>,
    memory: u64,
) -> Result<Vec<Written>> {
    let destination = NewFiles {
        storage: job.table.storage(),
        partition,
        instant: job.inflight.time(),
        attempt: 0,
        ids: FileIds::New(job.table.ids().uuid()),
        creating: &|partition, name| job.inflight.mark(partition, name),
        advanced: &|_| job.inflight.check_interrupt(),
    };
    let scratch = Scratch::for_job(Some(job.spill_dir), memory);
    let workspace = job.pool.install(|| Workspace::new(memory, &scratch));
    let writer =
        RollingWriter { schema: job.schema, settings: job.settings, workspace, destination: &destination };
    let files = match order {
        None => {
            let mut writer = BatchWriter::new(writer);
            batches.try_for_each(|batch| job.pool.install(|| writer.write(&batch?)))?;
            job.pool.install(|| writer.finish())?
        }
        Some(order) => {
            let mut writer = SortingWriter::new(writer, order);
            batches.try_for_each(|batch| job.pool.install(|| writer.write(&batch?)))?;
            job.pool.install(|| writer.finish())?
        }
    };
    let describe = |file: DataFile| Written {
        stat: WriteStat::new_file_group(&file.partition, &file.file_id, &file.name, file.rows, file.size),
        file,
    };
    Ok(files.into_iter().map(describe).collect())
}

fn fill_small_files(
    job: &Job,
    partition: &str,
    rows: &mut Rows<impl Iterator<Item = Result<RecordBatch>> + Send>,
    memory: u64,
) -> Result<Vec<Written>> {
    let Some(sample) = rows.peek()? else { return Ok(Vec::new()) };
    let mut small = Sizes::measure(job, sample)?.small_files(&job.view.latest_slices(partition)?, job.claims);
    let mut written = Vec::new();
    while rows.peek()?.is_some()
        && let Some((slice, room)) = small.pop()
    {
        written.push(job.with_target(partition, &slice.file_id, memory, |target| {
            job.groups.append_to(&slice, rows.take(room), target)
        })?);
    }
    Ok(written)
}

/// Batches that are handed out by the row.
struct Rows<I> {
    batches: I,
    next: Option<RecordBatch>,
}

impl<I: Iterator<Item = Result<RecordBatch>>> Rows<I> {
    fn peek(&mut self) -> Result<Option<&RecordBatch>> {
        if self.next.is_none() {
            self.next = self.batches.next().transpose()?;
        }
        Ok(self.next.as_ref())
    }

    fn take(&mut self, mut count: u64) -> impl Iterator<Item = Result<RecordBatch>> {
        std::iter::from_fn(move || {
            let batch = (count > 0).then(|| self.next.take().map(Ok).or_else(|| self.batches.next()))??;
            Some(batch.map(|batch| {
                let taken = (batch.num_rows() as u64).min(count) as usize;
                self.next =
                    Some(batch.slice(taken, batch.num_rows() - taken)).filter(|rest| rest.num_rows() > 0);
                count -= taken as u64;
                batch.slice(0, taken)
            }))
        })
    }
}
