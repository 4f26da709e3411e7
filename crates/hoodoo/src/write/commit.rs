//! An attempt's last part: from files on storage to a commit.

use std::collections::BTreeSet;

use hoodoo_format::records::WriteStat;
use regex::Regex;

use super::change::{Change, Scope};
use super::pipeline::Operation;
use super::report::Report;
use super::retry::Setback;
use super::run::Found;
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{self, Effect, Update};
use crate::options::keys;
use crate::txn::{Inflight, Locked, Outcome, PlanFate};
use crate::view::View;

use super::attempt::{Attempt, Output, Ready};

impl Attempt<'_> {
    /// Commits, or rolls back. A setback says that another attempt may succeed; with `can_defer`, one follows.
    pub(super) fn commit(
        &self,
        inflight: Inflight,
        ready: &Ready,
        output: Output,
        can_defer: bool,
        report: &mut Report,
    ) -> Result<Option<Setback>> {
        let Found { table, view, .. } = &self.found;
        let time = inflight.time().to_owned();
        let change = self.change(ready, &output);
        let files: Vec<_> = output.written.into_iter().map(|written| written.file).collect();
        let prepared = change.as_ref().map_err(Clone::clone).and_then(|change| {
            let effect = Effect::Written { view, replaced: &change.replaced };
            let (schema, spill_dir) = (&ready.schema, &self.spill_dir);
            let described = metadata::Change {
                instant: &time,
                schema,
                files: &files,
                effect,
                memory_bytes: self.memory.0,
                spill_dir,
            };
            let pool = self
                .options
                .clone()
                .with(keys::THREADS.name(), &self.pipeline.tasks.index_write.to_string())?
                .thread_pool()?;
            Ok((change, pool.install(|| Update::new(table, described))?, pool))
        });
        let (change, update, pool) = match prepared {
            Ok(prepared) => prepared,
            Err(error) => return self.fail_or_retry(inflight, error).map(Some),
        };
        let mut setback = None;
        let check = |locked: &Locked, _: &_| {
            self.check_bookmark(locked)?;
            setback = change.check(locked, can_defer)?;
            if let Some(index) = ready.index.as_ref().filter(|_| setback.is_none()) {
                setback = match index.check_before_commit(locked.timeline()) {
                    Err(error) if error.kind() == ErrorKind::Conflict => Some(error.into()),
                    checked => checked.map(|()| None)?,
                };
            }
            setback
                .as_ref()
                .map_or_else(|| change.take_from_plans(locked), |setback| Err(setback.error.clone()))
        };
        let mut record = change.record();
        record
            .extra_metadata
            .extend(self.request.bookmark.iter().flat_map(|bookmark| bookmark.entries(table)));
        match pool.install(|| inflight.commit(&record, update, check)) {
            Outcome::Committed => {}
            Outcome::Refused(inflight, error) => {
                let error = inflight.fail(PlanFate::Drop, error);
                return match setback {
                    Some(setback) => Ok(Some(Setback { error, ..setback })),
                    None => Err(error),
                };
            }
            Outcome::Unknown(error) => return Err(error),
        }
        let total = |of: fn(&WriteStat) -> i64| change.stats.iter().map(|stat| of(stat).unsigned_abs()).sum();
        report.rows = output.rows;
        report.inserted = total(|stat| stat.num_inserts);
        report.updated = total(|stat| stat.num_update_writes);
        report.deleted = total(|stat| stat.num_deletes);
        report.bytes = total(|stat| stat.file_size_in_bytes);
        (report.files, report.replaced_file_groups) = (files.len() as u64, change.replaced.len() as u64);
        Ok(None)
    }

    fn change<'c>(&'c self, ready: &'c Ready, output: &Output) -> Result<Change<'c>> {
        let (operation, view) = (self.pipeline.operation, &self.found.view);
        let stats: Vec<_> = output.written.iter().map(|written| written.stat.clone()).collect();
        // A bucket index sends a key to one file group whoever writes it, so overlapping groups tell enough.
        let adds_keys = operation == Operation::Upsert
            && !self.choice.is_bucket()
            && stats.iter().any(|stat| stat.num_inserts > 0);
        let exclusive = match operation {
            Operation::InsertOverwriteTable => Scope::Table,
            Operation::InsertOverwrite => Scope::of(&output.written),
            Operation::DeletePartition => match self.options.given(&keys::PARTITIONS_TO_DELETE) {
                Some(list) => Scope::Partitions(named_partitions(&list, view)?),
                None => Scope::Partitions(output.partitions.clone()),
            },
            _ if adds_keys && self.choice.global => Scope::Table,
            _ if adds_keys => Scope::of(&output.written),
            _ => Scope::nothing(),
        };
        let replaced = if operation.replaces() { exclusive.slices(view)? } else { Vec::new() };
        let (schema_then, splits) = (&self.found.schema, output.splits.clone());
        // An index with an entry for each row is updated from the rows as this write saw them.
        let indexes = self.found.table.config().metadata_partitions();
        let shares_logs = self.pipeline.non_blocking
            && !indexes.iter().any(|name| *name == "record_index" || name.starts_with("secondary_index"));
        let schema = &ready.schema;
        Ok(Change { operation, view, schema_then, schema, stats, replaced, exclusive, splits, shares_logs })
    }
}

/// The table's partitions that a comma list names. `*` stands for any text, as in Spark.
fn named_partitions(list: &str, view: &View) -> Result<BTreeSet<String>> {
    let patterns =
        list.split(',').map(|name| regex::escape(name.trim().trim_matches('/')).replace(r"\*", ".*"));
    let pattern =
        Regex::new(&format!("^(?:{})$", patterns.collect::<Vec<_>>().join("|"))).map_err(Error::usage)?;
    Ok(view
        .partitions()?
        .into_iter()
        .map(|partition| partition.path)
        .filter(|path| pattern.is_match(path))
        .collect())
}
