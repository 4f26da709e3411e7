//! Completion times of archived instants, from the Parquet files of a layout 2 archive.

use std::collections::HashMap;
use std::sync::OnceLock;

use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use hoodoo_format::records::{HistoryFile, HistoryName, Manifest};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::RowGroupMetaData;

use crate::error::{Context, Error, Result};
use crate::storage::Storage;
use crate::storage::region::Region;

/// The file that holds the number of the current manifest.
pub(crate) const VERSION_FILE: &str = "_version_";
/// What stands before a manifest's number in its name.
pub(crate) const MANIFEST_PREFIX: &str = "manifest_";

const COLUMNS: [&str; 2] = ["instantTime", "completionTime"];

/// The number and content of the current manifest in `folder`; 0 and nothing before the first.
pub(crate) fn current_manifest(folder: &Storage) -> Result<(u64, Manifest)> {
    let published = folder.get_opt(VERSION_FILE)?;
    let number = match published.and_then(|text| str::from_utf8(&text).ok()?.trim().parse::<u64>().ok()) {
        Some(number) => Some(number),
        None => folder.list("")?.files.iter().filter_map(|file| manifest_number(&file.name)).max(),
    };
    number.map_or_else(|| Ok(Default::default()), |number| Ok((number, read_manifest(folder, number)?)))
}

pub(crate) fn manifest_number(name: &str) -> Option<u64> {
    name.strip_prefix(MANIFEST_PREFIX)?.parse().ok()
}

pub(crate) fn read_manifest(folder: &Storage, number: u64) -> Result<Manifest> {
    let name = format!("{MANIFEST_PREFIX}{number}");
    serde_json::from_slice(&folder.get(&name)?).context(|| format!("{} is damaged", folder.uri(&name)))
}

/// Nothing is read until a time is asked for, and then only two columns of the row groups that may hold it.
#[derive(Debug)]
pub(crate) struct History {
    folder: Storage,
    files: Lazy<Vec<(HistoryFile, Lazy<Opened>)>>,
}

type Lazy<T> = OnceLock<Result<T>>;

#[derive(Debug)]
struct Opened {
    file: Region,
    footer: ArrowReaderMetadata,
    /// For each row group.
    completions: Vec<Lazy<HashMap<String, String>>>,
}

fn force<T>(cell: &Lazy<T>, read: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(read).as_ref().map_err(Clone::clone)
}

impl History {
    pub(crate) fn new(folder: Storage) -> Self {
        Self { folder, files: OnceLock::new() }
    }

    pub(crate) fn completion_time(&self, time: &str) -> Result<Option<String>> {
        for (file, opened) in self.files()? {
            let name = HistoryName::parse(&file.file_name);
            if name.is_none_or(|name| (name.least..=name.greatest).contains(&time)) {
                let found = force(opened, || self.open(file)).and_then(|opened| opened.find(time));
                if let Some(found) = found.context(|| self.damaged(&file.file_name))? {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }

    /// The times of the instants in the row groups that may hold one that was under way at `time`.
    pub(crate) fn spanning(&self, time: &str) -> Result<Vec<(String, String)>> {
        let mut found = Vec::new();
        for (file, opened) in self.files()? {
            if HistoryName::parse(&file.file_name).is_none_or(|name| name.least <= time) {
                let added =
                    force(opened, || self.open(file)).and_then(|opened| opened.spanning(time, &mut found));
                added.context(|| self.damaged(&file.file_name))?;
            }
        }
        Ok(found)
    }

    fn files(&self) -> Result<&Vec<(HistoryFile, Lazy<Opened>)>> {
        let live = || {
            let (_, manifest) = current_manifest(&self.folder)?;
            Ok(manifest.files.into_iter().map(|file| (file, Lazy::new())).collect())
        };
        force(&self.files, live).context(|| self.damaged(""))
    }

    fn damaged(&self, name: &str) -> String {
        format!("cannot read the archived timeline in {}", self.folder.uri(name))
    }

    fn open(&self, file: &HistoryFile) -> Result<Opened> {
        let file = Region::file(&self.folder, file.file_name.clone(), file.file_len);
        let footer = ArrowReaderMetadata::load(&file, Default::default())?;
        let completions = footer.metadata().row_groups().iter().map(|_| Lazy::new()).collect();
        Ok(Opened { file, footer, completions })
    }
}

impl Opened {
    fn find(&self, time: &str) -> Result<Option<String>> {
        let groups = self.footer.metadata().row_groups().iter().zip(&self.completions).enumerate();
        for (index, (_, completions)) in groups.filter(|(_, (group, _))| may_hold(group, time)) {
            if let Some(found) = force(completions, || self.read(index))?.get(time) {
                return Ok(Some(found.clone()));
            }
        }
        Ok(None)
    }

    fn spanning(&self, time: &str, found: &mut Vec<(String, String)>) -> Result<()> {
        for (index, (group, completions)) in
            self.footer.metadata().row_groups().iter().zip(&self.completions).enumerate()
        {
            if bounds(group, COLUMNS[1]).is_none_or(|(_, greatest)| time.as_bytes() <= greatest) {
                found.extend(force(completions, || self.read(index))?.clone());
            }
        }
        Ok(())
    }

    fn read(&self, row_group: usize) -> Result<HashMap<String, String>> {
        let mut completions = HashMap::new();
        for batch in rows_of(&self.file, &self.footer, row_group, &COLUMNS).build()? {
            let batch = batch?;
            let (times, completed) = (texts(&batch, COLUMNS[0])?, texts(&batch, COLUMNS[1])?);
            let pairs = times.iter().zip(&completed);
            completions.extend(pairs.filter_map(|(time, end)| Some((time?.to_owned(), end?.to_owned()))));
        }
        Ok(completions)
    }
}

fn may_hold(group: &RowGroupMetaData, time: &str) -> bool {
    bounds(group, COLUMNS[0]).is_none_or(|(least, greatest)| (least..=greatest).contains(&time.as_bytes()))
}

fn bounds<'a>(group: &'a RowGroupMetaData, name: &str) -> Option<(&'a [u8], &'a [u8])> {
    let statistics =
        group.columns().iter().find(|column| column.column_descr().name() == name)?.statistics()?;
    statistics.min_bytes_opt().zip(statistics.max_bytes_opt())
}

/// A reader of some `columns` of one row group.
pub(super) fn rows_of(
    file: &Region,
    footer: &ArrowReaderMetadata,
    group: usize,
    columns: &[&str],
) -> ParquetRecordBatchReaderBuilder<Region> {
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), footer.clone());
    let projection = ProjectionMask::columns(builder.parquet_schema(), columns.iter().copied());
    builder.with_projection(projection).with_row_groups(vec![group])
}

pub(super) fn texts(batch: &RecordBatch, name: &str) -> Result<StringArray> {
    let column =
        batch.column_by_name(name).ok_or_else(|| Error::failed(format!("the column {name} is missing")))?;
    Ok(cast(column, &DataType::Utf8)?.as_string::<i32>().clone())
}
