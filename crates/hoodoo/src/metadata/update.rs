//! What a commit of files adds to each index.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use hoodoo_format::metadata::{BLOOM_FILTERS, Bloom, COLUMN_STATS, PARTITION_STATS, Record, Stats, keys};

use hoodoo_format::names::{LogFileName, split};
use hoodoo_format::records::CommitMetadata;

use super::draft::{Draft, is_log};
use super::partition_stats::{self, FileStats, Rows};
use super::row_indexes::{Differ, RowIndex};
use super::{IndexedColumn, MetadataTable, NextTime, Room, StatsIndex, base_file, has, indexes};
use crate::datafile::DataFile;
use crate::error::{Context, Error, Result};
use crate::schema::TableSchema;
use crate::storage::join;
use crate::table::Table;
use crate::timeline::Timeline;
use crate::view::{BaseFile, FileSlice, LogFile, View};

/// What a commit does to the table's rows.
#[derive(Clone, Copy, Debug)]
pub enum Effect<'a> {
    /// They move to other file groups. The old files stay listed, for time travel and for the cleaner.
    Clustered,
    /// They stay in their file groups.
    Compacted,
    /// Some are added, changed or deleted.
    Written {
        /// The table as the write found it.
        view: &'a View,
        /// The slices that an overwrite hides.
        replaced: &'a [FileSlice],
    },
}

/// A commit, as the metadata table needs to know it.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    /// The requested time.
    pub instant: &'a str,
    /// The schema that it commits.
    pub schema: &'a TableSchema,
    /// Its base files and logs. A log's rows and columns are those of its data blocks.
    pub files: &'a [DataFile],
    /// What it does to the rows.
    pub effect: Effect<'a>,
    /// What the update may use.
    pub memory_bytes: u64,
    /// Where records wait that do not fit.
    pub spill_dir: &'a Path,
}

/// The metadata table's part in one commit.
pub struct Update<'a> {
    change: Change<'a>,
    /// The entries of these indexes, made before the lock was taken.
    staged: Option<(Vec<RowIndex>, Draft)>,
    /// The path and length of each.
    change_files: Vec<(String, u64)>,
}

impl<'a> Update<'a> {
    /// Does the slow part, which is to read the keys if an index has an entry for each row. It needs no lock
    /// and writes nothing to the table.
    pub fn new(table: &Table, change: Change<'a>) -> Result<Self> {
        let indexes = change.row_indexes(table)?;
        let metadata = if indexes.is_empty() { None } else { MetadataTable::open(table)? };
        let draft = metadata.map(|metadata| change.index_rows(table, &metadata, &indexes)).transpose()?;
        Ok(Self { change, staged: draft.map(|draft| (indexes, draft)), change_files: Vec::new() })
    }

    /// Also lists the change data files of `record`, which no other index covers.
    pub(crate) fn with_change_files(self, record: &CommitMetadata) -> Self {
        Self {
            change_files: record.change_files().map(|(path, size)| (path.to_owned(), size)).collect(),
            ..self
        }
    }

    /// Commits to the metadata table, if one is live, undoing any earlier attempt of the instant first.
    ///
    /// Call it under the table's lock, with properties and timeline read under that lock, and complete the
    /// table's own instant before letting go.
    pub fn commit(self, table: &Table, timeline: &Timeline, next_time: NextTime) -> Result<()> {
        let Self { change, mut staged, change_files } = self;
        let Some(mut metadata) = MetadataTable::open(table)? else { return Ok(()) };
        indexes::check_kinds(table)?;
        metadata.undo(change.instant, None, next_time)?;
        metadata.undo_dead_cleans(timeline, next_time)?;
        if let Effect::Written { .. } = change.effect {
            metadata.maintain(timeline, next_time).context(|| "cannot service the metadata table")?;
            indexes::index_new_columns(table, timeline, change.schema)?;
        }

        // An index may have been dropped, built or rebuilt since the entries were staged.
        let row_indexes = change.row_indexes(table)?;
        let holds = match &mut staged {
            Some((indexes, draft)) => *indexes == row_indexes && draft.refresh(&metadata)?,
            None => false,
        };
        let mut draft = match staged.filter(|_| holds) {
            Some((_, draft)) => draft,
            None => change.index_rows(table, &metadata, &row_indexes)?,
        };
        let files = change.files.iter().map(|file| (&*file.partition, &*file.name, Some(file.size)));
        let change_files =
            change_files.iter().map(|(path, size)| (split(path).0, split(path).1, Some(*size)));
        draft.list(&metadata, files.chain(change_files))?;
        if let Some(index) = StatsIndex::load(table, change.schema)? {
            let stats = change.stats(&index.columns)?;
            if has(table, PARTITION_STATS) {
                // Wider statistics are safe whether or not this commit completes, so if Java would merge them too
                // early under its time, they go ahead in a delta commit of their own.
                let overtaken = partition_stats::is_overtaken(&mut draft, &metadata, timeline)?;
                let own_time = overtaken
                    .then(|| next_time(metadata.timeline().latest_time().unwrap_or_default()))
                    .transpose()?;
                let mut ahead = own_time.map(|time| Draft::new(&metadata, &time, change.room()));
                let (target, rows) =
                    (ahead.as_mut().unwrap_or(&mut draft), change.rows(table, timeline, overtaken)?);
                partition_stats::update(target, &metadata, timeline, &index.columns, &stats, &rows)?;
                ahead
                    .filter(|ahead| ahead.batch.has_records())
                    .map_or(Ok(()), |ahead| metadata.commit(ahead, next_time))?;
            }
            if has(table, COLUMN_STATS) {
                put_column_stats(&mut draft, &metadata, stats)?;
            }
        }
        if has(table, BLOOM_FILTERS) {
            change.copy_bloom_filters(&mut draft, &metadata, table)?;
        }
        metadata.commit(draft, next_time)
    }
}

impl<'a> Change<'a> {
    fn room(&self) -> Room<'a> {
        Room { memory_bytes: self.memory_bytes, spill_dir: self.spill_dir }
    }

    /// A secondary index maps values to record keys, which only a write changes.
    fn row_indexes(&self, table: &Table) -> Result<Vec<RowIndex>> {
        match self.effect {
            Effect::Clustered => Ok(Vec::from_iter(RowIndex::record(table))),
            Effect::Compacted => Ok(Vec::new()),
            Effect::Written { .. } => RowIndex::all(table, self.schema),
        }
    }

    fn index_rows(&self, table: &Table, metadata: &MetadataTable, indexes: &[RowIndex]) -> Result<Draft> {
        let mut draft = Draft::new(metadata, self.instant, self.room());
        if indexes.is_empty() {
            return Ok(draft);
        }
        let (view, replaced) = match self.effect {
            Effect::Written { view, replaced } => (Some(view), replaced),
            Effect::Clustered | Effect::Compacted => (None, &[][..]),
        };
        let timeline = view.map_or_else(|| table.timeline(), |view| Ok(view.timeline().clone()))?;
        let differ = Differ::new(
            metadata,
            table,
            &timeline.assuming_completed(self.instant),
            self.schema,
            self.room(),
        );
        let hidden = replaced.iter().map(|slice| (Some(slice.clone()), None));
        for (before, after) in hidden.chain(self.touched_slices(view)?) {
            for index in indexes {
                differ.add(&mut draft, index, before.as_ref(), after.as_ref(), self.instant)?;
            }
        }
        draft.batch.seal()?;
        Ok(draft)
    }

    /// Each file group that gets a file, as it was in `view` and as it will be.
    fn touched_slices(&self, view: Option<&View>) -> Result<Vec<(Option<FileSlice>, Option<FileSlice>)>> {
        let mut by_group = BTreeMap::<&str, BTreeMap<&str, Vec<&DataFile>>>::new();
        for file in self.files {
            by_group.entry(&file.partition).or_default().entry(&file.file_id).or_default().push(file);
        }
        let mut touched = Vec::new();
        for (partition, groups) in by_group {
            let current = view.map(|view| view.latest_slices(partition)).transpose()?.unwrap_or_default();
            let mut current: HashMap<_, _> =
                current.into_iter().map(|slice| (slice.file_id.clone(), slice)).collect();
            for (file_id, files) in groups {
                let mut before = current.remove(file_id);
                // In layout 1 a slice lists its logs whether or not they are committed.
                before.iter_mut().for_each(|slice| {
                    slice.logs.retain(|log| files.iter().all(|file| file.name != log.name))
                });
                let after = self.slice_with(before.clone(), &files);
                touched.push((before, after));
            }
        }
        Ok(touched)
    }

    fn slice_with(&self, before: Option<FileSlice>, files: &[&DataFile]) -> Option<FileSlice> {
        let (first, instant) = (files.first()?, self.instant.to_owned());
        let base = files.iter().find(|file| !is_log(&file.name));
        let mut slice = before.filter(|_| base.is_none()).unwrap_or_else(|| FileSlice {
            partition: first.partition.clone(),
            file_id: first.file_id.clone(),
            base_instant: instant.clone(),
            base: base.map(|file| BaseFile { name: file.name.clone(), size: file.size, instant }),
            logs: Vec::new(),
        });
        let logs = files.iter().filter_map(|file| {
            let name = LogFileName::parse(&file.name)?;
            Some(LogFile {
                name: file.name.clone(),
                size: file.size,
                instant: name.instant.to_owned(),
                version: name.version,
            })
        });
        slice.logs.extend(logs);
        Some(slice)
    }

    /// Spark takes a column that a file has no record for to be all null, so none may be left out.
    fn stats<'c>(&'c self, columns: &'c [IndexedColumn]) -> Result<Vec<FileStats<'c>>> {
        let mut all = Vec::new();
        for file in self.files {
            let measured: HashMap<_, _> = file.columns.iter().map(|column| (&column.path, column)).collect();
            for column in columns {
                let stats = match measured.get(&column.path) {
                    Some(measured) => column.stats(&file.name, measured)?,
                    None if file.rows == 0 => Some(Stats { owner: file.name.clone(), ..column.nulls(0) }),
                    None => {
                        return Err(Error::failed(format!(
                            "{} has no statistics for {}",
                            file.name, column.path
                        )));
                    }
                };
                all.extend(stats.map(|stats| FileStats { partition: &file.partition, column, stats }));
            }
        }
        Ok(all)
    }

    /// A partition's statistics start afresh only if no other writer's can be lost by it.
    fn rows(&self, table: &Table, timeline: &Timeline, overtaken: bool) -> Result<Rows<'a>> {
        let Effect::Written { replaced, .. } = self.effect else { return Ok(Rows::Same) };
        let has_rival =
            timeline.pending().any(|entry| entry.action.writes_data() && entry.time != self.instant);
        let mut emptied = BTreeSet::new();
        if !replaced.is_empty() && !overtaken && !has_rival {
            let hidden: BTreeSet<_> =
                replaced.iter().map(|slice| (&*slice.partition, &*slice.file_id)).collect();
            let view = View::new(table.storage(), timeline)?;
            for partition in hidden.iter().map(|(partition, _)| *partition).collect::<BTreeSet<_>>() {
                if view
                    .latest_slices(partition)?
                    .iter()
                    .all(|slice| hidden.contains(&(partition, &slice.file_id)))
                {
                    emptied.insert(partition);
                }
            }
        }
        Ok(Rows::New { emptied })
    }

    fn copy_bloom_filters(&self, draft: &mut Draft, metadata: &MetadataTable, table: &Table) -> Result<()> {
        let route = draft.route(metadata, BLOOM_FILTERS)?;
        for file in self.files.iter().filter(|file| !is_log(&file.name)) {
            let path = join(&file.partition, &file.name);
            let opened = base_file::open(table.storage(), &path, file.size)
                .context(|| format!("cannot read the bloom filter of {}", table.storage().uri(&path)))?;
            // Without meta fields there are no keys, and no filter.
            let Some((type_code, text)) = base_file::bloom_filter(opened.metadata()) else { continue };
            let bloom = Bloom {
                type_code: type_code.to_owned(),
                instant: self.instant.to_owned(),
                text: text.into(),
                deleted: false,
            };
            draft.batch.put(
                route,
                &keys::bloom_filter(&file.partition, &file.name),
                &Record::BloomFilter(bloom),
            )?;
        }
        Ok(())
    }
}

fn put_column_stats(draft: &mut Draft, metadata: &MetadataTable, stats: Vec<FileStats>) -> Result<()> {
    let route = draft.route(metadata, COLUMN_STATS)?;
    stats.into_iter().try_for_each(|FileStats { partition, stats, .. }| {
        let key = keys::column_stats(&stats.column, partition, &stats.owner);
        draft.batch.put(route, &key, &Record::ColumnStats(stats))
    })
}
