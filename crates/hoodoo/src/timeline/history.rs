//! Completion times of archived instants, from the Parquet files of a layout 2 archive.

use std::collections::HashMap;
use std::sync::OnceLock;

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde::Deserialize;

use crate::error::{Context, Error, Result};
use crate::storage::Storage;

const COLUMNS: [&str; 2] = ["instantTime", "completionTime"];

/// Nothing is read until a time is asked for, and then only the files that may hold it.
#[derive(Debug)]
pub(super) struct History {
    folder: Storage,
    files: OnceLock<Result<Vec<HistoryFile>>>,
}

#[derive(Deserialize)]
struct Manifest {
    files: Vec<HistoryFile>,
}

#[derive(Debug, Deserialize)]
struct HistoryFile {
    /// `<least time>_<greatest time>_<level>.parquet`.
    #[serde(rename = "fileName")]
    name: String,
    #[serde(skip)]
    completions: OnceLock<Result<HashMap<String, String>>>,
}

impl History {
    pub(super) fn new(folder: Storage) -> Self {
        Self { folder, files: OnceLock::new() }
    }

    pub(super) fn completion_time(&self, time: &str) -> Result<Option<String>> {
        let damaged = |name| format!("cannot read the archived timeline in {}", self.folder.uri(name));
        let files = self.files.get_or_init(|| self.live_files().context(|| damaged("")));
        for file in files.as_ref().map_err(Clone::clone)?.iter().filter(|file| file.may_hold(time)) {
            let read = || self.completions(&file.name).context(|| damaged(&file.name));
            if let Some(found) = file.completions.get_or_init(read).as_ref().map_err(Clone::clone)?.get(time)
            {
                return Ok(Some(found.clone()));
            }
        }
        Ok(None)
    }

    fn live_files(&self) -> Result<Vec<HistoryFile>> {
        let published = self.folder.get_opt("_version_")?;
        let version = match published.and_then(|text| str::from_utf8(&text).ok()?.trim().parse::<u64>().ok())
        {
            Some(version) => Some(version),
            None => {
                let files = self.folder.list("")?.files;
                files.iter().filter_map(|file| file.name.strip_prefix("manifest_")?.parse().ok()).max()
            }
        };
        let Some(version) = version else { return Ok(Vec::new()) };
        Ok(serde_json::from_slice::<Manifest>(&self.folder.get(&format!("manifest_{version}"))?)?.files)
    }

    fn completions(&self, name: &str) -> Result<HashMap<String, String>> {
        let builder = ParquetRecordBatchReaderBuilder::try_new(self.folder.get(name)?)?;
        let projection = ProjectionMask::columns(builder.parquet_schema(), COLUMNS);
        let mut completions = HashMap::new();
        for batch in builder.with_projection(projection).build()? {
            let batch = batch?;
            let [times, completed] = COLUMNS.map(|name| {
                let column = batch.column_by_name(name);
                let column = column.ok_or_else(|| Error::failed(format!("the column {name} is missing")))?;
                Ok::<_, Error>(cast(column, &DataType::Utf8)?)
            });
            let (times, completed) = (times?, completed?);
            let pairs = times.as_string::<i32>().iter().zip(completed.as_string::<i32>());
            completions.extend(pairs.filter_map(|(time, end)| Some((time?.to_owned(), end?.to_owned()))));
        }
        Ok(completions)
    }
}

impl HistoryFile {
    fn may_hold(&self, time: &str) -> bool {
        let mut bounds = self.name.split('_');
        bounds.next().is_none_or(|least| least <= time) && bounds.next().is_none_or(|most| time <= most)
    }
}
