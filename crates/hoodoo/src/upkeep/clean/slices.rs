//! Every slice of a partition's file groups, where the view knows only the newest.

use std::collections::BTreeMap;
use std::ops::Bound;

use hoodoo_format::instant::Layout;
use hoodoo_format::names::{BaseFileName, LogFileName};

use crate::error::Result;
use crate::storage::FileInfo;
use crate::timeline::Timeline;

/// The files of each slice of one file group, by the time that opened it.
pub(crate) type Slices<'a> = BTreeMap<&'a str, Vec<&'a FileInfo>>;

/// The file group of a base file, a log or a change data file.
pub(crate) fn file_id(name: &str) -> Option<&str> {
    BaseFileName::parse(name).map(|base| base.file_id).or_else(|| Some(LogFileName::parse(name)?.file_id))
}

/// The committed files among `files`, by file id and slice. Those of pending or unknown instants are left out.
pub(crate) fn by_group<'a>(
    timeline: &Timeline,
    files: &'a [FileInfo],
) -> Result<BTreeMap<&'a str, Slices<'a>>> {
    let mut groups = BTreeMap::<&str, Slices>::new();
    let mut logs = Vec::new();
    for file in files {
        if let Some(base) = BaseFileName::parse(&file.name).filter(|base| timeline.is_committed(base.instant))
        {
            groups.entry(base.file_id).or_default().entry(base.instant).or_default().push(file);
        } else if let Some(log) =
            LogFileName::parse(&file.name).filter(|log| timeline.is_committed(log.instant))
        {
            logs.push((log, file));
        }
    }
    logs.sort_by_key(|(log, _)| (log.cdc, log.instant));
    for (log, file) in logs {
        let slices = groups.entry(log.file_id).or_default();
        let opened = match timeline.layout() {
            Layout::V1 if !log.cdc => Some(log.instant),
            Layout::V1 => last_opened_by(slices, log.instant),
            Layout::V2 => {
                let mut later = slices.range::<str, _>((Bound::Excluded(log.instant), Bound::Unbounded));
                let completion = later.next().map(|_| timeline.completion_time(log.instant)).transpose()?;
                last_opened_by(slices, completion.flatten().as_deref().unwrap_or(log.instant))
            }
        };
        slices.entry(opened.unwrap_or(log.instant)).or_default().push(file);
    }
    Ok(groups)
}

fn last_opened_by<'a>(slices: &Slices<'a>, time: &str) -> Option<&'a str> {
    slices.range::<str, _>((Bound::Unbounded, Bound::Included(time))).next_back().map(|(opened, _)| *opened)
}
