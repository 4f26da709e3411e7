//! One attempt at a plan: from inflight to committed or rolled back.

use std::collections::HashSet;

use hoodoo_format::records::{CommitMetadata, CompactionPlan, WriteStat};

use super::run::{Run, pending_version_6_write};
use super::{Compaction, Status, plan, remote};
use crate::datafile::{Codecs, DataFile, WriteSettings, uses_bloom_index};
use crate::engine::{Dispatch, Underway, Verb};
use crate::error::{Error, Result};
use crate::lanes::largest_first;
use crate::memory::working_bytes;
use crate::merge::{GroupWriter, Target, Written};
use crate::metadata::{self, Change, Effect, Update};
use crate::options::Options;
use crate::schema::TableSchema;
use crate::storage::Extent;
use crate::table::Table;
use crate::timeline::Entry;
use crate::txn::{Inflight, Locked, Outcome, PlanFate};
use crate::view::{FileSlice, Partition, View};

/// With less, a file group would spend more on spilling than working beside another gains.
const LEAST_GROUP_BYTES: u64 = 64 << 20;

/// The table at one moment, known to be fit for compacting some slices.
pub(super) struct Snapshot {
    table: Table,
    view: View,
    writer: GroupWriter,
    memory_bytes: u64,
}

impl Snapshot {
    /// Refuses what could not be kept right. It writes nothing.
    pub fn load(run: &Run<'_>, table: &Table, view: View, slices: &[FileSlice]) -> Result<Self> {
        let schema = TableSchema::load(table, view.timeline())?;
        metadata::check(table, &schema)?;
        let writer = GroupWriter::new(table, view.timeline(), &schema, Some(run.options.spill_dir()))?;
        slices.iter().try_for_each(|slice| writer.reader().check(slice))?;
        Ok(Self {
            table: table.clone(),
            view,
            writer,
            memory_bytes: working_bytes(run.options.memory_cap())?,
        })
    }

    pub fn schema(&self) -> &TableSchema {
        self.writer.reader().schema()
    }

    /// Fails if the new base files would hide anything but `slices` as they were read.
    fn check_unchanged(
        &self,
        locked: &Locked,
        listed: &[Partition],
        time: &str,
        stored: &CompactionPlan,
        slices: &[FileSlice],
    ) -> Result<()> {
        let timeline = locked.timeline();
        if let Some(write) = pending_version_6_write(timeline).filter(|write| write.time.as_str() < time) {
            return Err(Error::conflict(format!(
                "the older {} may still add to the plan's logs",
                write.instant
            )));
        }
        let view = View::new(locked.table().storage(), timeline)?;
        let current = listed.iter().map(|partition| view.slices_in(partition)).collect::<Result<Vec<_>>>()?;
        // A block appended to a version 6 log can be committed without any change to the listing.
        let mut written = HashSet::new();
        for entry in timeline.writes_since(self.view.timeline()) {
            written
                .extend(timeline.read::<CommitMetadata>(entry)?.write_stats().map(|stat| stat.path.clone()));
        }
        let is_written =
            |slice: &FileSlice| slice.file_names().any(|name| written.contains(&slice.path(name)));
        if slices.iter().any(is_written) || plan::inputs(stored, time, &view, current.concat())? != slices {
            return Err(Error::conflict("another writer has changed the plan's files"));
        }
        Ok(())
    }
}

impl Run<'_> {
    /// Starts the requested instant `entry`, releases the lock, compacts `slices` and commits.
    ///
    /// After a failure the plan stays, since writers may already be logging on top of it.
    pub(super) fn execute(
        &self,
        locked: Locked,
        entry: &Entry,
        stored: &CompactionPlan,
        snapshot: &Snapshot,
        slices: &[FileSlice],
    ) -> Result<Compaction> {
        let inflight = locked.start(entry, plan::partitions(stored))?;
        drop(locked);
        let summary = Compaction::of(Some(&entry.time), Status::Committed, slices);
        let progress = self.request.progress.as_ref();
        progress.inspect(|progress| progress.start(summary.bytes_before));
        let written = self.write(&inflight, snapshot, slices).and_then(|it| inflight.settle().map(|()| it));
        progress.inspect(|progress| progress.finish());
        let (files, stats): (Vec<DataFile>, Vec<WriteStat>) = match written {
            Ok(written) => written.into_iter().map(|Written { file, stat }| (file, stat)).unzip(),
            Err(error) => return Err(inflight.fail(PlanFate::Keep, error)),
        };

        let spill_dir = self.options.spill_dir();
        let change = Change {
            instant: &entry.time,
            schema: snapshot.schema(),
            files: &files,
            effect: Effect::Compacted,
            memory_bytes: snapshot.memory_bytes,
            spill_dir: &spill_dir,
        };
        let update = match Update::new(&snapshot.table, change) {
            Ok(update) => update,
            Err(error) => return Err(inflight.fail(PlanFate::Keep, error)),
        };
        let check = |locked: &Locked, listed: &[Partition]| {
            snapshot.check_unchanged(locked, listed, &entry.time, stored, slices)
        };
        match inflight.commit(&record(snapshot.schema(), stats), update, check) {
            Outcome::Committed => Ok(Compaction {
                bytes_after: files.iter().map(|file| file.size).sum(),
                rows: files.iter().map(|file| file.rows).sum(),
                ..summary
            }),
            Outcome::Refused(inflight, error) => Err(inflight.fail(PlanFate::Keep, error)),
            Outcome::Unknown(error) => Err(error),
        }
    }

    fn write(&self, inflight: &Inflight, snapshot: &Snapshot, slices: &[FileSlice]) -> Result<Vec<Written>> {
        let Snapshot { table, writer, memory_bytes, .. } = snapshot;
        if let Some(engine) = self.request.engine.as_deref() {
            let (schema, options) = (snapshot.schema(), self.options);
            return remote::write(
                &Dispatch { engine, verb: Verb::Compact, table, schema, options, inflight },
                slices,
            );
        }
        let settings = write_settings(table, self.options, &self.codecs, slices)?;
        let lanes = ((memory_bytes / LEAST_GROUP_BYTES) as usize)
            .min(rayon::current_num_threads())
            .min(slices.len())
            .max(1);
        let attempt = table.ids().attempt();
        let mut by_size = Vec::from_iter(slices);
        by_size.sort_by_key(|slice| std::cmp::Reverse(slice.bytes()));
        snapshot.view.storage().expect(by_size.into_iter().flat_map(FileSlice::files), Extent::Whole);
        largest_first(&slices.iter().map(FileSlice::bytes).collect::<Vec<_>>(), lanes, |index| {
            let slice = &slices[index];
            let written =
                compact_one(writer, slice, inflight, attempt, &settings, memory_bytes / lanes as u64)?;
            self.request.progress.as_ref().inspect(|progress| progress.advance(slice.bytes()));
            Ok(written)
        })
    }
}

pub(super) fn write_settings(
    table: &Table,
    options: &Options,
    codecs: &Codecs,
    slices: &[FileSlice],
) -> Result<WriteSettings> {
    Ok(WriteSettings {
        target_bytes: u64::MAX,
        compression: codecs.for_slices(table.storage(), slices)?,
        uses_bloom_index: uses_bloom_index(table.config(), options),
        footer: Vec::new(),
    })
}

pub(super) fn compact_one(
    writer: &GroupWriter,
    slice: &FileSlice,
    instant: &dyn Underway,
    attempt: u32,
    settings: &WriteSettings,
    memory_bytes: u64,
) -> Result<Written> {
    let target = Target {
        partition: &slice.partition,
        file_id: &slice.file_id,
        instant: instant.time(),
        attempt,
        settings,
        memory_bytes,
        creating: &|partition, name| instant.mark(partition, name),
    };
    let mut written = writer.compact(slice, &target)?;
    written.stat.total_log_files_compacted = slice.logs.len() as i64;
    written.stat.total_log_size_compacted = slice.log_bytes().cast_signed();
    Ok(written)
}

fn record(schema: &TableSchema, stats: Vec<WriteStat>) -> CommitMetadata {
    CommitMetadata { extra_metadata: schema.commit_entries(), ..CommitMetadata::of_compaction(stats) }
}
