//! Collects what the tasks of one clustering report, and decides whether it may commit.

use std::collections::{BTreeMap, HashSet};

use hoodoo_format::records::{CLUSTER_OPERATION, CommitMetadata, WriteStat};
use serde::{Deserialize, Serialize};

use super::execute::{Rewritten, Task};
use crate::datafile::DataFile;
use crate::error::{Error, Result};
use crate::schema::TableSchema;

/// Names a group by its input.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct GroupKey {
    partition: String,
    file_ids: Vec<String>,
}

impl GroupKey {
    fn of(task: &Task) -> Self {
        let file_ids = task.slices.iter().map(|slice| slice.file_id.clone()).collect();
        Self { partition: task.partition.clone(), file_ids }
    }
}

/// What one run of one task reports.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Event {
    instant: String,
    group: GroupKey,
    result: Result<Rewritten>,
    /// Input rows that are in no output file.
    error_records: u64,
}

impl Event {
    pub fn new(task: &Task, result: Result<Rewritten>) -> Self {
        Self { instant: task.instant.clone(), group: GroupKey::of(task), result, error_records: 0 }
    }
}

/// What the events so far call for.
#[derive(Debug)]
pub(super) enum Verdict {
    Wait,
    RollBack(Error),
    Commit(Output),
}

/// The result of a whole plan.
#[derive(Debug, Default)]
pub(super) struct Output {
    pub files: Vec<DataFile>,
    pub error_records: u64,
    pub spilled_bytes: u64,
    replaced: BTreeMap<String, Vec<String>>,
}

pub(super) struct Committer {
    instant: String,
    ignore_failed: bool,
    events: BTreeMap<GroupKey, Option<Event>>,
}

impl Committer {
    pub fn new(instant: &str, tasks: &[Task], ignore_failed: bool) -> Self {
        let events = tasks.iter().map(|task| (GroupKey::of(task), None)).collect();
        Self { instant: instant.to_owned(), ignore_failed, events }
    }

    /// A retried task's event replaces its earlier one. One for another instant or group is ignored.
    pub fn receive(&mut self, event: Event) {
        if let Some(slot) = self.events.get_mut(&event.group).filter(|_| event.instant == self.instant) {
            *slot = Some(event);
        }
    }

    /// Gives up the groups that have any of the `changed` file groups, each a partition and a file id.
    pub fn drop_groups(&mut self, changed: &HashSet<(String, String)>) {
        let is_changed =
            |group: &GroupKey, id: &String| changed.contains(&(group.partition.clone(), id.clone()));
        self.events.retain(|group, _| !group.file_ids.iter().any(|id| is_changed(group, id)));
    }

    pub fn has_groups(&self) -> bool {
        !self.events.is_empty()
    }

    pub fn verdict(&self) -> Verdict {
        match self.events.values().map(Option::as_ref).collect::<Option<Vec<_>>>() {
            None => Verdict::Wait,
            Some(events) => self.output(&events).map_or_else(Verdict::RollBack, Verdict::Commit),
        }
    }

    fn output(&self, events: &[&Event]) -> Result<Output> {
        let mut output = Output::default();
        for Event { group, result, error_records, .. } in events {
            let Rewritten { files, rows_in, spilled_bytes } = result.clone()?;
            let rows_out: u64 = files.iter().map(|file| file.rows).sum();
            if *error_records > 0 && !self.ignore_failed {
                return Err(Error::failed(format!("{error_records} records could not be written")));
            }
            if rows_in != rows_out + error_records {
                return Err(Error::failed(format!(
                    "a group had {rows_in} rows, but its output has {rows_out}"
                )));
            }
            let kept: HashSet<_> = files.iter().map(|file| &file.file_id).collect();
            let replaced = group.file_ids.iter().filter(|file_id| !kept.contains(file_id)).cloned();
            output.replaced.entry(group.partition.clone()).or_default().extend(replaced);
            output.files.extend(files);
            output.error_records += error_records;
            output.spilled_bytes += spilled_bytes;
        }
        if output.files.is_empty() {
            return Err(Error::failed("the clustering produced no files"));
        }
        output.replaced.retain(|_, file_ids| !file_ids.is_empty());
        Ok(output)
    }
}

impl Output {
    /// The replace commit.
    ///
    /// A writer's checkpoint is not copied into it. Hudi Streamer looks back for the newest one, and a copy
    /// would hide that of an older write that completes later.
    pub fn record(&self, schema: &TableSchema) -> CommitMetadata {
        let stats = self.files.iter().map(|DataFile { partition, file_id, name, size, rows, .. }| {
            WriteStat::new_file_group(partition, file_id, name, *rows, *size)
        });
        CommitMetadata {
            partition_to_replace_file_ids: Some(self.replaced.clone()),
            extra_metadata: schema.commit_entries(),
            ..CommitMetadata::of(CLUSTER_OPERATION, stats)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::FileSlice;

    fn task(file_id: &str) -> Task {
        let (partition, base_instant) = ("p".to_owned(), "1".to_owned());
        let slice = FileSlice {
            partition: partition.clone(),
            file_id: file_id.into(),
            base_instant,
            base: None,
            logs: Vec::new(),
        };
        Task {
            instant: "2".into(),
            attempt: 0,
            partition,
            slices: vec![slice],
            keep_file_id: false,
            buckets: Vec::new(),
        }
    }

    fn wrote(input: &str, rows_in: u64, outputs: &[(&str, u64)]) -> Event {
        let file = |&(file_id, rows): &(&str, u64)| DataFile {
            file_id: file_id.into(),
            rows,
            ..DataFile::default()
        };
        Event::new(
            &task(input),
            Ok(Rewritten { files: outputs.iter().map(file).collect(), rows_in, spilled_bytes: 0 }),
        )
    }

    fn verdict(ignore_failed: bool, events: impl IntoIterator<Item = Event>) -> String {
        let mut committer = Committer::new("2", &[task("a"), task("b")], ignore_failed);
        events.into_iter().for_each(|event| committer.receive(event));
        match committer.verdict() {
            Verdict::Wait => "wait".to_owned(),
            Verdict::RollBack(error) => error.to_string(),
            Verdict::Commit(Output { files, replaced, .. }) => {
                format!(
                    "{:?} replace {:?}",
                    Vec::from_iter(files.iter().map(|file| &file.file_id)),
                    replaced["p"]
                )
            }
        }
    }

    #[test]
    fn it_waits_for_every_group_of_its_own_instant() {
        let late = Event { instant: "1".into(), ..wrote("b", 1, &[("y", 1)]) };
        let events =
            [wrote("a", 1, &[("x", 1)]), wrote("a", 1, &[("x", 1)]), wrote("c", 1, &[("z", 1)]), late];
        assert_eq!(verdict(false, events), "wait");
    }

    #[test]
    fn a_failed_event_rolls_back_unless_a_retry_replaces_it() {
        let events = [Event::new(&task("a"), Err(Error::failed("broken"))), wrote("b", 1, &[("y", 1)])];
        assert_eq!(verdict(false, events.clone()), "broken");
        let retried = events.into_iter().chain([wrote("a", 1, &[("x", 1)])]);
        assert_eq!(verdict(false, retried), r#"["x", "y"] replace ["a", "b"]"#);
    }

    #[test]
    fn error_records_roll_back_unless_they_are_ignored() {
        let events = [Event { error_records: 2, ..wrote("a", 3, &[("x", 1)]) }, wrote("b", 1, &[("y", 1)])];
        assert_eq!(verdict(false, events.clone()), "2 records could not be written");
        assert_eq!(verdict(true, events), r#"["x", "y"] replace ["a", "b"]"#);
    }

    #[test]
    fn v4_rows_must_add_up_in_each_group() {
        let events = [wrote("a", 3, &[("x", 2)]), wrote("b", 1, &[("y", 2)])];
        assert_eq!(verdict(true, events), "a group had 3 rows, but its output has 2");
    }

    #[test]
    fn a_dropped_group_is_neither_written_nor_replaced() {
        let mut committer = Committer::new("2", &[task("a"), task("b")], false);
        committer.receive(wrote("b", 1, &[("y", 1)]));
        committer.drop_groups(&[("p".to_owned(), "a".to_owned())].into());
        let Verdict::Commit(Output { files, replaced, .. }) = committer.verdict() else {
            panic!("no commit")
        };
        assert_eq!((files.len(), &replaced["p"][..]), (1, &["b".to_owned()][..]));
    }

    #[test]
    fn an_empty_result_is_refused() {
        assert_eq!(
            verdict(false, [wrote("a", 0, &[]), wrote("b", 0, &[])]),
            "the clustering produced no files"
        );
    }

    #[test]
    fn a_file_group_that_was_written_to_is_not_replaced() {
        let events = [wrote("a", 1, &[("a", 1)]), wrote("b", 1, &[("y", 1)])];
        assert_eq!(verdict(false, events), r#"["a", "y"] replace ["b"]"#);
    }
}
