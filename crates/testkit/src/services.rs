//! Compactions, overwrites and slow writes on a [`TestTable`], as another engine would leave them.

use std::fs;

use hoodoo::timeline::Timeline;
use hoodoo::view::FileSlice;
use hoodoo_format::instant::{Action, Instant, Layout};
use hoodoo_format::records::{CommitMetadata, CompactionOperation, CompactionPlan, Record};
use serde_json::Value;

use crate::table::TestTable;

impl TestTable {
    /// Leaves an inflight compaction of one file group that has written `rows`, and returns its time.
    pub fn start_compaction(&mut self, partition: &str, file_id: &str, rows: Value) -> String {
        let is_wanted = |slice: &FileSlice| slice.partition == partition && slice.file_id == file_id;
        let FileSlice { partition, file_id, base_instant, base, logs } =
            self.slices().into_iter().find(is_wanted).unwrap();
        let time = self.commit().base(&partition, &file_id, rows).leave_inflight();
        let operation = CompactionOperation {
            base_instant_time: base_instant,
            delta_file_paths: logs.into_iter().map(|log| log.name).collect(),
            data_file_path: base.map(|base| base.name),
            file_id,
            partition_path: partition,
            ..CompactionOperation::default()
        };
        let plan = CompactionPlan { operations: vec![operation], version: 2 };
        self.turn_into(&time, Action::Compaction, &plan.to_avro().unwrap());
        time
    }

    /// Compacts one file group into `rows`, and returns the compaction's time.
    pub fn compact(&mut self, partition: &str, file_id: &str, rows: Value) -> String {
        let time = self.start_compaction(partition, file_id, rows);
        self.finish(&time, &CommitMetadata { compacted: true, ..Self::touching(partition) });
        time
    }

    /// Replaces every file group of `partition` by nothing, and returns the replace commit's time.
    pub fn delete_partition(&mut self, partition: &str) -> String {
        let slices = self.slices().into_iter().filter(|slice| slice.partition == partition);
        let replaced = [(partition.to_owned(), slices.map(|slice| slice.file_id).collect())];
        let time = self.commit().leave_inflight();
        self.turn_into(&time, Action::ReplaceCommit, &[]);
        let commit =
            CommitMetadata { partition_to_replace_file_ids: Some(replaced.into()), ..Default::default() };
        self.finish(&time, &commit);
        time
    }

    /// Completes the pending write to `partition` at `time`, later than everything on the timeline.
    pub fn complete_late(&mut self, time: &str, partition: &str) {
        self.finish(time, &Self::touching(partition));
    }

    fn touching(partition: &str) -> CommitMetadata {
        CommitMetadata {
            partition_to_write_stats: [(partition.to_owned(), Vec::new())].into(),
            ..Default::default()
        }
    }

    fn timeline(&self) -> Timeline {
        self.open().timeline().unwrap()
    }

    fn turn_into(&self, time: &str, action: Action, plan: &[u8]) {
        let timeline = self.timeline();
        let begun_as = timeline.find(time).unwrap().action;
        for (state, content) in [(Instant::requested as fn(_, _) -> _, plan), (Instant::inflight, &[])] {
            fs::remove_file(self.file(&timeline.path(&state(time, begun_as)))).unwrap();
            self.write(&timeline.path(&state(time, action)), content);
        }
    }

    /// Completes the pending write at `time` with `commit`, later than everything on the timeline.
    pub fn finish(&mut self, time: &str, commit: &CommitMetadata) {
        let timeline = self.timeline();
        self.last_time = self.last_time.as_str().max(timeline.latest_time().unwrap()).to_owned();
        let completion = (timeline.layout() == Layout::V2).then(|| self.next_time());
        let completed = Instant::completed(time, timeline.find(time).unwrap().action, completion);
        self.write(&timeline.path(&completed), &commit.encode(timeline.layout()).unwrap());
    }
}
