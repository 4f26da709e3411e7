//! Finding a commit's rows after a cleaner has removed the files that it wrote.
//!
//! Clustering, compaction and later writes carry a row along with its commit time. So the oldest files that the
//! live groups still have hold every row of the commit that was not changed again before they were written. The
//! commit's record says how many there should be.

use hoodoo_format::names::{BaseFileName, LogFileName, split};
use hoodoo_format::records::WriteStat;
use rayon::prelude::*;

use super::files::Group;
use super::plan::{Planner, Survey, Written, split_of};
use super::position::Part;
use super::split::{Change, Source, Split, Work, digest};
use crate::error::Result;
use crate::view::{BaseFile, FileSlice};

impl Planner<'_> {
    /// The splits that stand in for what the commit wrote to `partition`.
    pub(super) fn recovered(
        &self,
        partition: &str,
        written: &Written,
        survey: &mut Survey,
    ) -> Result<Vec<Split>> {
        let (time, gaps) = (&self.commit.time, self.settings.gaps);
        let resumed = self.resumed.filter(|at| at.split.part == Part::Rows);
        if resumed.is_some_and(|at| at.split.partition.as_str() > partition) {
            return Ok(Vec::new());
        }
        let cleaned =
            format!("the files of commit {time} in {} have been cleaned", self.uri((partition, "")));
        let stats: Vec<_> = written.values().flatten().copied().collect();
        let (found, sources) = self.survivors(partition, written, survey)?;
        let expected: u64 = stats.iter().map(|stat| rows_written(stat)).sum();
        if found < expected {
            gaps.meet(format_args!("{cleaned}, and later files hold only {found} of its {expected} rows"))?;
        }
        let deletes: i64 = stats.iter().map(|stat| stat.num_deletes).sum();
        if self.settings.changes && deletes > 0 && resumed.is_none() {
            gaps.meet(format_args!("{cleaned}, and with them the {deletes} rows that it deleted"))?;
        }
        let change = only_change(&stats);
        if self.settings.changes && change.is_none() {
            gaps.meet(format_args!("{cleaned}, so its inserts cannot be told from its updates"))?;
        }

        // The groups may share the rows in any way, so all of them together give a row its place.
        let names = sources.iter().flat_map(|it| [it.slice.file_id.as_str(), it.slice.base_instant.as_str()]);
        let files = digest(names, 1);
        let splits = sources.into_iter().map(|source| {
            let file_id = source.slice.file_id.clone();
            let work = Work::Written(source, time.clone(), change.unwrap_or(Change::Update));
            Split { is_recovered: true, ..split_of(Part::Rows, (partition, &file_id), files, work) }
        });
        let splits: Vec<_> = splits.collect();
        match resumed.filter(|at| at.split.partition == partition && at.is_inside_partition) {
            Some(at) if splits.first().is_none_or(|first| first.files_text() != at.files) => {
                gaps.meet(format_args!("{cleaned} after some of their rows were delivered"))?;
            }
            _ => {}
        }
        Ok(splits)
    }

    /// How many of the commit's rows the live groups of `partition` hold, and the slices that hold any.
    fn survivors(
        &self,
        partition: &str,
        written: &Written,
        survey: &mut Survey,
    ) -> Result<(u64, Vec<Source>)> {
        let mut sources = Vec::new();
        let view = survey.view(self.table)?;
        let live =
            survey.listings.groups(partition).filter(|(id, _)| view.replaced_by(partition, id).is_none());
        for (file_id, group) in live {
            let (name, stats) = ((partition, file_id), written.get(file_id));
            let own =
                stats.map(|stats| self.sides(name, stats, &survey.listings, false)).transpose()?.flatten();
            let slice =
                own.map(|sides| sides.after).or_else(|| self.heir(name, group, stats.is_some(), survey));
            sources.extend(slice.map(|slice| self.source(slice)));
        }
        let count = |Source { reader, slice }: &Source| {
            let batches = reader.written_by(slice, &self.commit.time, &[], 0, self.settings.reader_bytes)?;
            batches.map(|batch| Ok(batch?.num_rows() as u64)).sum::<Result<u64>>()
        };
        let counts = sources.par_iter().map(count).collect::<Result<Vec<_>>>()?;
        let holders = sources.into_iter().zip(&counts).filter(|(_, count)| **count > 0);
        Ok((counts.iter().sum(), holders.map(|(source, _)| source).collect()))
    }

    /// The oldest base file of `group` that can have inherited rows of the commit.
    fn heir(
        &self,
        name: (&str, &str),
        group: &Group,
        was_written: bool,
        survey: &Survey,
    ) -> Option<FileSlice> {
        let files = group.files.iter().filter(|file| !group.is_doomed(&file.name));
        let bases = files.filter_map(|file| Some((BaseFileName::parse(&file.name)?.instant, file)));
        let bases = bases.filter(|(time, _)| survey.timeline.is_committed(time));
        let is_later = |time: &str| time > self.commit.time.as_str();
        let (time, file) =
            bases.filter(|(time, _)| !was_written || is_later(time)).min_by_key(|(time, _)| *time)?;
        is_later(time).then(|| FileSlice {
            partition: name.0.to_owned(),
            file_id: name.1.to_owned(),
            base_instant: time.to_owned(),
            base: Some(BaseFile { name: file.name.clone(), size: file.size, instant: time.to_owned() }),
            logs: Vec::new(),
        })
    }
}

fn is_log(stat: &WriteStat) -> bool {
    LogFileName::parse(split(&stat.path).1).is_some()
}

/// A rewritten base file's count of writes includes the rows that were only copied.
fn rows_written(stat: &WriteStat) -> u64 {
    let is_all_new = !is_log(stat) && stat.prev_commit == "null";
    (if is_all_new { stat.num_writes } else { stat.num_inserts + stat.num_update_writes }).unsigned_abs()
}

/// What every row of `stats` did, if they all did the same. A logged update may be of a key that was not there.
fn only_change(stats: &[&WriteStat]) -> Option<Change> {
    if stats.iter().all(|stat| stat.num_update_writes == 0) {
        return Some(Change::Insert);
    }
    stats.iter().all(|stat| stat.num_inserts == 0 && !is_log(stat)).then_some(Change::Update)
}
