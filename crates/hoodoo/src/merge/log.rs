//! A log file of Avro data blocks and delete blocks.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use hoodoo_format::instant::Layout;
use hoodoo_format::log::{BlockKind, Delete, Header, encode_avro_records, encode_deletes, write_block};
use hoodoo_format::metadata::COLUMN_STATS;
use hoodoo_format::names::LogFileName;
use hoodoo_format::wrapped::Wrapped;
use hoodoo_pages::{Codec, Encoder, FileWriter};

use super::changelog::Changelog;
use super::stored::StoredRows;
use super::{Changed, Changes, GroupWriter, Target, Written};
use crate::datafile::{ColumnStats, DataFile, RowGroups, Scratch, Shredded, Workspace};
use crate::error::Result;
use crate::schema::FILE_NAME;
use crate::slice::{AvroWriter, Effect, Folded};
use crate::storage::Upload;
use crate::view::FileSlice;

/// Java's readers hold a whole block in memory.
pub(super) const MOST_BLOCK_BYTES: u64 = 16 << 20;

/// What a new log belongs to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LogPlace<'a> {
    /// The file group's current slice, if it has one.
    pub slice: Option<&'a FileSlice>,
    /// The pending compaction or split that opens the group's next slice.
    pub opened_at: Option<&'a str>,
    /// Where the keys' rows are now: `slice`, or the groups that it replaces. Only deletes look there.
    pub stored: &'a [FileSlice],
}

impl GroupWriter {
    /// Whether a log would do for `changes`. If not, [`Self::merge_into`] does.
    pub fn can_log(
        &self,
        slice: &FileSlice,
        changes: impl Iterator<Item = Result<Changes>>,
        memory_bytes: u64,
    ) -> Result<bool> {
        Ok(!self.reader.has_grave_in_the_way(slice, self.stored_changes(changes), memory_bytes)?)
    }

    /// Logs one version of each key of `changes`. Writes nothing if they are all deletes without effect.
    pub fn append_log(
        &self,
        place: LogPlace<'_>,
        changes: impl Iterator<Item = Result<Changes>>,
        target: &Target<'_>,
    ) -> Result<Option<Written>> {
        let (instant, version) = self.next_log(place, target)?;
        // Writers that choose the same version at once must not share a name, so the token has the time of day.
        let time: u32 = target.instant.get(8..17).and_then(|time| time.parse().ok()).unwrap_or(0);
        let token = format!("0-{time}-{}", target.attempt);
        let name =
            LogFileName { file_id: target.file_id, instant, version, token: &token, cdc: false }.to_string();
        let scratch = Scratch::for_job(self.spill_dir.as_deref(), 0);
        let mut log = Log::new(self, name, Workspace::new(target.memory_bytes / 8, &scratch), target)?;

        let folded = self.reader.fold(self.stored_changes(changes), target.memory_bytes / 8 * 3)?;
        let changed = match self.reader.schema().is_changelog() {
            true => self.log_operations(&mut log, folded, place.stored)?,
            false => self.log_versions(&mut log, folded, place.stored)?,
        };
        let Some(file) = log.finish()? else { return Ok(None) };
        let mut written = changed.into_written(file, Some(instant));
        // Java's CDC reader takes the files that a log applies to from the commit.
        let is_old = self.table.config().layout() == Layout::V1;
        let earlier = place.slice.filter(|_| is_old || self.cdc.is_some());
        let is_in_slice = |time: &str| !is_old || time == instant;
        let base = earlier.and_then(|slice| slice.base.as_ref()).filter(|base| is_in_slice(&base.instant));
        let logs = earlier.into_iter().flat_map(|slice| &slice.logs).filter(|log| is_in_slice(&log.instant));
        written.stat.log_version = Some(version.cast_signed());
        written.stat.log_offset = Some(0);
        written.stat.base_file = Some(base.map(|base| base.name.clone()).unwrap_or_default());
        written.stat.log_files =
            Some(logs.map(|log| &log.name).chain([&written.file.name]).cloned().collect());
        Ok(Some(written))
    }

    fn log_versions(&self, log: &mut Log, folded: Folded, stored: &[FileSlice]) -> Result<Changed> {
        let mut judge = self.reader.delete_judge(log.target.memory_bytes / 8 * 3)?;
        for edits in folded.edits(None)? {
            let edits = edits?;
            edits
                .only(|effect| effect == Effect::Insert)
                .map(|upserts| log.add_rows(upserts.values()?))
                .transpose()?;
            edits.only(|effect| effect == Effect::Miss).map(|deletes| judge.push(&deletes)).transpose()?;
        }
        log.end_data_block()?;
        judge.finish(stored, |keys, orderings| log.add_deletes(&keys, orderings))?;
        // Whether a key is new is not looked up, so as in Flink a known group's records count as updates.
        let (inserts, updates) = if stored.is_empty() { (log.rows, 0) } else { (0, log.rows) };
        Ok(Changed { inserts, updates, deletes: log.deletes })
    }

    fn log_operations(&self, log: &mut Log, folded: Folded, stored: &[FileSlice]) -> Result<Changed> {
        let memory_bytes = log.target.memory_bytes / 16 * 3;
        let mut changelog = Changelog {
            stored: StoredRows::new(&self.reader, stored, memory_bytes),
            instant: log.target.instant,
            retracts: self.reader.has_one_rule(),
            changed: Changed::default(),
        };
        for edits in folded.edits_of_rows(stored, memory_bytes)? {
            changelog.records(&edits?)?.map(|records| log.add_rows(records)).transpose()?;
        }
        log.end_data_block().map(|()| changelog.changed)
    }

    /// The time and the version in the next log's name.
    fn next_log<'a>(&self, place: LogPlace<'a>, target: &Target<'a>) -> Result<(&'a str, u32)> {
        let opened = place.opened_at.or(place.slice.map(|slice| slice.base_instant.as_str()));
        // In any layout a split's new group has logs named after the split, which hides them until it commits.
        let is_named_so = self.table.config().layout() == Layout::V1 || place.slice.is_none();
        let Some(instant) = opened.filter(|_| is_named_so) else {
            return Ok((target.instant, 1));
        };
        let highest = match place.slice {
            Some(slice) => {
                slice.logs.iter().filter(|log| log.instant == instant).map(|log| log.version).max()
            }
            // No slice shows the logs of a group that a pending split has opened.
            None => {
                let files = self.table.storage().list(target.partition)?.files;
                let logs = files.iter().filter_map(|file| LogFileName::parse(&file.name));
                logs.filter(|log| (log.file_id, log.instant) == (target.file_id, instant))
                    .map(|log| log.version)
                    .max()
            }
        };
        Ok((instant, highest.map_or(1, |highest| highest.saturating_add(1))))
    }
}

/// A log being written. Its file is created with its first block.
struct Log<'a> {
    writer: &'a GroupWriter,
    target: &'a Target<'a>,
    name: String,
    header: Header,
    upload: Option<Upload>,
    avro: AvroWriter,
    /// The records of the next data block, and their length.
    datums: (Vec<bytes::Bytes>, u64),
    block_bytes: u64,
    rows: u64,
    deletes: u64,
    stats: Option<Stats<'a>>,
}

impl<'a> Log<'a> {
    fn new(
        writer: &'a GroupWriter,
        name: String,
        workspace: Workspace<'a>,
        target: &'a Target<'a>,
    ) -> Result<Self> {
        let (schema, has_stats) =
            (writer.reader.schema(), writer.table.config().metadata_partitions().contains(&COLUMN_STATS));
        let all = Vec::from_iter(0..writer.schema.arrow().fields().len());
        Ok(Self {
            writer,
            target,
            name,
            header: Header::data(target.instant, &in_ascii(schema.file_avro_json())),
            upload: None,
            avro: AvroWriter::new(schema)?,
            datums: (Vec::new(), 0),
            // The records, the content and the block are in memory together.
            block_bytes: (workspace.bytes / 4).min(MOST_BLOCK_BYTES),
            rows: 0,
            deletes: 0,
            stats: has_stats.then(|| Stats {
                rows: Shredded::new(&writer.schema, &all, workspace),
                totals: FileWriter::new(Arc::clone(&writer.schema)),
            }),
        })
    }

    fn add_rows(&mut self, mut columns: Vec<ArrayRef>) -> Result<()> {
        let rows = columns[FILE_NAME].len();
        columns[FILE_NAME] = Arc::new(StringArray::new_repeated(self.target.file_id, rows));
        self.stats.as_mut().map(|stats| stats.rows.push_arrays(&columns)).transpose()?;
        let encoded = self.avro.encode(&columns)?;
        self.datums.0.extend(encoded.iter());
        self.datums.1 += (encoded.bytes().len() + rows * size_of::<bytes::Bytes>()) as u64;
        self.rows += rows as u64;
        if self.datums.1 < self.block_bytes { Ok(()) } else { self.end_data_block() }
    }

    fn end_data_block(&mut self) -> Result<()> {
        let (datums, _) = std::mem::take(&mut self.datums);
        if datums.is_empty() {
            return Ok(());
        }
        self.stats.as_mut().map(Stats::count).transpose()?;
        self.write(BlockKind::AvroData, &encode_avro_records(&datums))
    }

    fn add_deletes(&mut self, keys: &StringArray, orderings: Vec<Wrapped>) -> Result<()> {
        let partition = Some(self.target.partition);
        let deletes =
            keys.iter().flatten().zip(orderings).map(|(key, ordering)| Delete { key, partition, ordering });
        let deletes: Vec<_> = deletes.collect();
        self.deletes += deletes.len() as u64;
        self.write(BlockKind::Delete, &encode_deletes(&deletes))
    }

    fn write(&mut self, kind: BlockKind, content: &[u8]) -> Result<()> {
        let upload = match &mut self.upload {
            Some(upload) => upload,
            none => none.insert(self.writer.create(self.target, &self.name)?),
        };
        let mut block = Vec::new();
        write_block(&mut block, kind, &self.header, content);
        upload.write(&block)
    }

    fn finish(self) -> Result<Option<DataFile>> {
        let Some(size) = self.upload.map(Upload::finish).transpose()? else { return Ok(None) };
        let summaries = self
            .stats
            .iter()
            .flat_map(|stats| self.writer.schema.leaves().iter().zip(stats.totals.summaries()));
        let columns = summaries.filter(|(leaf, _)| leaf.max_repetition == 0).map(|(leaf, summary)| {
            ColumnStats { compressed_bytes: 0, uncompressed_bytes: 0, ..ColumnStats::new(leaf, summary) }
        });
        let (partition, file_id) = (self.target.partition.to_owned(), self.target.file_id.to_owned());
        Ok(Some(DataFile {
            partition,
            file_id,
            name: self.name,
            size,
            rows: self.rows,
            columns: columns.collect(),
        }))
    }
}

/// Column statistics, found by laying the rows out as a base file that is not kept, so that both agree.
struct Stats<'a> {
    rows: Shredded<'a>,
    totals: FileWriter,
}

impl Stats<'_> {
    fn count(&mut self) -> Result<()> {
        self.totals
            .add_row_group(self.rows.encode(self.rows.rows(), &Encoder::new(Codec::Uncompressed.into()))?)?;
        self.rows.clear();
        Ok(())
    }
}

/// Java decodes headers in the platform's charset.
pub(super) fn in_ascii(json: &str) -> String {
    let unit = |unit: u16| match u8::try_from(unit) {
        Ok(ascii @ ..0x80) => char::from(ascii).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    if json.is_ascii() { json.to_owned() } else { json.encode_utf16().map(unit).collect() }
}
