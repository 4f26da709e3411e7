//! Reading every page and log block of a slice.

use arrow::array::{AsArray, RecordBatch, StringArray};
use hoodoo_format::bloom::BloomFilter;
use hoodoo_format::instant::Layout;
use hoodoo_format::metadata::keys::record_index_prefix;
use twox_hash::XxHash3_64;

use super::files::is_gone;
use super::keys::{Hasher, Scope, time_number};
use super::measure::{self, Measured};
use super::sightings::{Sighting, Sightings};
use super::{Finding, Kind, Snapshot};
use crate::error::{Error, Result};
use crate::metadata::standing::standing_blocks;
use crate::metadata::{StatsIndex, base_file};
use crate::schema::{META_COLUMNS, RECORD_KEY};
use crate::slice::{SliceReader, decoding};
use crate::view::{BaseFile, FileSlice};

const BATCH_BYTES: i64 = 4 << 20;
const MOST_BATCH_ROWS: i64 = 8192;
/// A filter that lacks keys lacks many, and looking up all of them would take longer than the rest.
const BLOOM_SAMPLE_STEP: usize = 32;

/// What one slice turned out to hold.
pub(super) struct Contents<'a> {
    pub(super) slice: &'a FileSlice,
    pub(super) rows: u64,
    /// The base file's own statistics.
    pub(super) base: Measured,
    /// Those of the merged rows, if there are logs.
    pub(super) merged: Measured,
    /// A hash of the text of the base file's bloom filter.
    pub(super) bloom_hash: Option<u64>,
    pub(super) findings: Vec<Finding>,
}

pub(super) struct Reader<'a> {
    snapshot: &'a Snapshot<'a>,
    slices: SliceReader,
    stats_index: Option<&'a StatsIndex>,
    scope: Scope,
    sightings: &'a Sightings,
    memory_bytes: u64,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        snapshot: &'a Snapshot<'a>,
        slices: SliceReader,
        stats_index: Option<&'a StatsIndex>,
        scope: Scope,
        sightings: &'a Sightings,
        memory_bytes: u64,
    ) -> Self {
        Self { snapshot, slices, stats_index, scope, sightings, memory_bytes }
    }

    /// `number` is the slice's position in the snapshot.
    pub(super) fn read<'s>(&self, number: usize, slice: &'s FileSlice) -> Contents<'s> {
        let (base, merged, findings) = Default::default();
        let mut contents = Contents { slice, rows: 0, base, merged, bloom_hash: None, findings };
        if let Some(base) = &slice.base
            && let Err(error) = decoding(|| self.read_base(number, base, &mut contents))
        {
            contents.findings.push(Finding::of_failure(Kind::DamagedFile, &slice.path(&base.name), &error));
        } else if !slice.logs.is_empty()
            && let Err(error) = decoding(|| self.read_merged(number, &mut contents))
        {
            let subject = format!("the logs of file group {}", slice.path(&slice.file_id));
            contents.findings.push(Finding::of_failure(Kind::DamagedFile, &subject, &error));
        }
        contents
    }

    /// Reads the file in its own schema, so that the pages of dropped columns are checked too.
    fn read_base(&self, number: usize, base: &BaseFile, contents: &mut Contents) -> Result<()> {
        let (slice, path) = (contents.slice, contents.slice.path(&base.name));
        let file = base_file::open(self.snapshot.table.storage(), &path, base.size)?;
        let stored_filter = base_file::bloom_filter(file.metadata());
        contents.bloom_hash = stored_filter.map(|(_, text)| XxHash3_64::oneshot(text.as_bytes()));
        let mut filter = stored_filter
            .map(|(type_code, text)| BloomFilter::parse(type_code, text.as_bytes()))
            .transpose()?;

        let (expected_rows, mut rows) = (file.metadata().file_metadata().num_rows(), 0);
        let row_bytes = file
            .metadata()
            .row_groups()
            .iter()
            .filter_map(|group| group.total_byte_size().checked_div(group.num_rows()));
        let batch_rows = (BATCH_BYTES / row_bytes.max().unwrap_or(0).max(1)).clamp(1, MOST_BATCH_ROWS);
        for batch in file.with_batch_size(batch_rows as usize).build()? {
            let batch = batch?;
            rows += batch.num_rows() as u64;
            self.measure(&mut contents.base, &batch)?;
            let sample = meta_column(&batch, RECORD_KEY).into_iter().flatten().step_by(BLOOM_SAMPLE_STEP);
            if let Some(key) = sample
                .flatten()
                .find(|key| filter.as_ref().is_some_and(|filter| !filter.contains(key.as_bytes())))
            {
                contents.findings.push(Finding::new(
                    Kind::WrongBloomFilter,
                    &path,
                    format!("it lacks the key {key:?}"),
                ));
                filter = None;
            }
            if slice.logs.is_empty() {
                self.note_rows(number, &batch, contents);
            }
        }
        if rows.cast_signed() != expected_rows {
            return Err(Error::failed(format!("it holds {rows} rows, and its footer says {expected_rows}")));
        }
        Ok(())
    }

    fn read_merged(&self, number: usize, contents: &mut Contents) -> Result<()> {
        let (slice, timeline) = (contents.slice, self.snapshot.timeline);
        if timeline.layout() == Layout::V1 {
            for block in standing_blocks(self.snapshot.table.storage(), slice)? {
                if let Some(time) = block.instant().filter(|time| is_gone(timeline, time)) {
                    let problem = format!(
                        "it holds blocks of instant {time}, which is not on the timeline and was not rolled back"
                    );
                    contents.findings.push(Finding::new(
                        Kind::Leftover,
                        slice.path(&block.log.name),
                        problem,
                    ));
                }
            }
        }
        let columns: Vec<_> = (0..self.snapshot.schema.file_schema().fields().len()).collect();
        for batch in self.slices.read(slice, &columns, self.memory_bytes)? {
            let batch = batch?;
            self.measure(&mut contents.merged, &batch)?;
            self.note_rows(number, &batch, contents);
        }
        Ok(())
    }

    fn measure(&self, measured: &mut Measured, batch: &RecordBatch) -> Result<()> {
        self.stats_index.map_or(Ok(()), |index| measure::add(measured, index, batch))
    }

    fn note_rows(&self, number: usize, batch: &RecordBatch, contents: &mut Contents) {
        contents.rows += batch.num_rows() as u64;
        let [Some(times), Some(sequences), Some(keys)] =
            [0, 1, RECORD_KEY].map(|column| meta_column(batch, column))
        else {
            return;
        };
        let hasher = self.hasher(contents.slice);
        let sightings = times.iter().zip(sequences).zip(keys).filter_map(|((time, sequence), key)| {
            Some(Sighting {
                key: hasher.hash(key.filter(|key| !key.is_empty())?),
                time: time.map_or(0, time_number),
                sequence: XxHash3_64::oneshot(sequence.unwrap_or_default().as_bytes()) as u32,
                slice: number as u32,
            })
        });
        self.sightings.add(&sightings.collect::<Vec<_>>());
    }

    fn hasher(&self, slice: &FileSlice) -> Hasher {
        Hasher::new(self.scope, &record_index_prefix(&slice.partition))
    }

    /// The key in `slice` that has this hash.
    pub(super) fn find_key(&self, slice: &FileSlice, hash: u128) -> Option<String> {
        let hasher = self.hasher(slice);
        let batches = self.slices.read(slice, &[RECORD_KEY], self.memory_bytes).ok()?;
        batches.map_while(Result::ok).find_map(|batch| {
            meta_column(&batch, RECORD_KEY)?
                .iter()
                .flatten()
                .find(|key| hasher.hash(key) == hash)
                .map(str::to_owned)
        })
    }
}

fn meta_column(batch: &RecordBatch, position: usize) -> Option<&StringArray> {
    batch.column_by_name(META_COLUMNS[position])?.as_string_opt()
}
