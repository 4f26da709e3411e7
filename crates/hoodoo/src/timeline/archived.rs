//! The writes in a table's archived timeline, with their records.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use hoodoo_format::config::TableConfig;
use hoodoo_format::instant::{Action, Instant, Layout};
use hoodoo_format::log::{AvroRecords, BlockKind, Entry, HeaderKey, Scanner};
use hoodoo_format::records::{ArchivedEntries, CommitMetadata, HistoryName, Record};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;

use super::history::{current_manifest, rows_of, texts};
use crate::error::{Context, Error, Result};
use crate::storage::Storage;
use crate::storage::region::Region;

/// What stands before the number in the name of a layout 1 archive's file.
pub(crate) const LOG_PREFIX: &str = ".commits_.archive.";

/// The number in such a name.
pub(crate) fn log_number(name: &str) -> Option<u32> {
    name.strip_prefix(LOG_PREFIX)?.split('_').next()?.parse().ok()
}

/// A completed write that has been archived. Its record stays in the archive until it is asked for.
#[derive(Clone, Debug)]
pub(crate) struct ArchivedWrite {
    pub instant: Instant,
    place: Place,
}

#[derive(Clone, Debug)]
enum Place {
    Datum(Region, Arc<ArchivedEntries>),
    Row { file: Region, footer: ArrowReaderMetadata, group: usize, row: usize },
}

impl ArchivedWrite {
    pub fn record(&self) -> Result<CommitMetadata> {
        let read = || match &self.place {
            Place::Datum(datum, entries) => {
                let write = entries.completed_write(&datum.read(0..datum.size())?)?;
                write.map(|(_, record)| record).ok_or_else(|| Error::failed("its record is missing"))
            }
            Place::Row { file, footer, group, row } => {
                let rows = rows_of(file, footer, *group, &["metadata"]).with_offset(*row).with_limit(1);
                let batch = rows.build()?.next().transpose()?.filter(|batch| batch.num_columns() == 1);
                let batch = batch.ok_or_else(|| Error::failed("its record is missing"))?;
                let records = cast(batch.column(0), &DataType::Binary)?;
                let bytes = records.as_binary::<i32>().iter().next().flatten();
                Ok::<_, Error>(CommitMetadata::decode(bytes.unwrap_or_default())?)
            }
        };
        read().context(|| format!("cannot read the archived {}", self.instant))
    }
}

/// The archived writes that were requested at `since` or later, by requested time.
pub(crate) fn writes_since(
    storage: &Storage,
    config: &TableConfig,
    since: &str,
) -> Result<BTreeMap<String, ArchivedWrite>> {
    let folder = storage.child(&config.archive_dir());
    let writes = match config.layout() {
        Layout::V1 => in_logs(&folder, since),
        Layout::V2 => in_tree(&folder, since),
    };
    let writes = writes.context(|| format!("cannot read the archived timeline in {}", folder.uri("")))?;
    let wanted = writes.into_iter().filter(|write| write.instant.time.as_str() >= since);
    Ok(wanted.map(|write| (write.instant.time.clone(), write)).collect())
}

/// Files are written oldest instants first, so they are read from the last until one reaches back far enough.
fn in_logs(folder: &Storage, since: &str) -> Result<Vec<ArchivedWrite>> {
    let mut files = folder.list("")?.files;
    files.retain(|file| log_number(&file.name).is_some());
    files.sort_by_key(|file| Reverse(log_number(&file.name)));
    let mut writes = Vec::new();
    for file in files {
        let found = in_log(&Region::file(folder, file.name.clone(), file.size)).context(|| &file.name)?;
        let is_last = found.iter().any(|write| write.instant.time.as_str() <= since);
        writes.extend(found);
        if is_last {
            break;
        }
    }
    Ok(writes)
}

fn in_log(file: &Region) -> Result<Vec<ArchivedWrite>> {
    let mut writes = Vec::new();
    for entry in Scanner::new(file.size(), |range| file.read(range)) {
        let block = match entry? {
            Entry::Block(block) if block.kind == BlockKind::AvroData => block,
            // An archiver that died while writing had deleted nothing yet, and the next wrote it all again.
            Entry::Damaged(damage) if !damage.is_cut_short => {
                return Err(Error::failed(format!(
                    "damaged at byte {}: {}",
                    damage.range.start, damage.reason
                )));
            }
            _ => continue,
        };
        let entries = Arc::new(ArchivedEntries::new(block.header.require(HeaderKey::Schema)?)?);
        let content = file.read(block.content.clone())?;
        let (preamble, mut rest) = content.split_at(AvroRecords::PREAMBLE_LEN.min(content.len()));
        let mut records = AvroRecords::new(preamble)?;
        while let Some(datum) = records.next(&mut rest)? {
            let Some((instant, _)) = entries.completed_write(datum)? else { continue };
            let end = block.content.end - rest.len() as u64;
            let place = Place::Datum(file.part(end - datum.len() as u64..end)?, Arc::clone(&entries));
            writes.push(ArchivedWrite { instant, place });
        }
        if records.remaining() > 0 {
            return Err(Error::failed(format!("the block at byte {} lacks records", block.range.start)));
        }
    }
    Ok(writes)
}

fn in_tree(folder: &Storage, since: &str) -> Result<Vec<ArchivedWrite>> {
    let mut writes = Vec::new();
    for listed in current_manifest(folder)?.1.files {
        if HistoryName::parse(&listed.file_name).is_some_and(|name| name.greatest < since) {
            continue;
        }
        let file = Region::file(folder, listed.file_name, listed.file_len);
        let footer = ArrowReaderMetadata::load(&file, Default::default())?;
        for group in 0..footer.metadata().num_row_groups() {
            let mut instants = Vec::new();
            for batch in rows_of(&file, &footer, group, &INSTANT_COLUMNS).build()? {
                instants.extend(instants_in(&batch?)?);
            }
            for (row, instant) in instants.into_iter().enumerate() {
                let place = || Place::Row { file: file.clone(), footer: footer.clone(), group, row };
                let instant = instant.filter(|it| it.action.writes_data() && it.time.as_str() >= since);
                writes.extend(instant.map(|instant| ArchivedWrite { instant, place: place() }));
            }
        }
    }
    Ok(writes)
}

const INSTANT_COLUMNS: [&str; 3] = ["instantTime", "completionTime", "action"];

fn instants_in(batch: &RecordBatch) -> Result<Vec<Option<Instant>>> {
    let [times, completions, actions] = INSTANT_COLUMNS.map(|name| texts(batch, name));
    let (times, completions, actions) = (times?, completions?, actions?);
    let rows = times.iter().zip(&completions).zip(&actions);
    Ok(Vec::from_iter(rows.map(|((time, completion), action)| {
        Some(Instant::completed(time?, Action::parse(action?)?, completion.map(str::to_owned)))
    })))
}
