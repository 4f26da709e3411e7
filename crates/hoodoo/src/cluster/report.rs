//! What a run did, or would do.

use std::fmt;

use serde::Serialize;

use crate::sort::Order;

/// The result of one run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Report {
    /// The files that this run's commits replaced.
    pub before: Totals,
    /// The files that they wrote.
    pub after: Totals,
    /// The rows in those files.
    pub rows: u64,
    /// Every plan that the run dealt with, in order.
    pub clusterings: Vec<Clustering>,
    /// The file slices that planning passed over.
    pub left_out: Vec<LeftOut>,
    /// Why the whole table was passed over, if it was.
    pub left_alone: Option<String>,
    /// The clean that followed the commits, if one was asked for.
    pub clean: Option<crate::clean::Report>,
    /// Why that clean failed. The commits stand.
    pub clean_error: Option<crate::Error>,
}

impl Report {
    pub(super) fn add(&mut self, clustering: Clustering) {
        if let Some(after) = clustering.after {
            self.before = self.before.plus(clustering.before);
            self.after = self.after.plus(after);
            self.rows += clustering.rows;
        }
        self.clusterings.push(clustering);
    }

    /// Appends what a later run did.
    pub fn merge(&mut self, later: Self) {
        later.clusterings.into_iter().for_each(|clustering| self.add(clustering));
        self.left_out.extend(later.left_out);
        (self.clean, self.clean_error) = (later.clean, later.clean_error);
    }
}

/// A number of files and their size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    /// Base files and log files.
    pub files: u64,
    /// Their length.
    pub bytes: u64,
}

impl Totals {
    pub(super) fn plus(self, other: Self) -> Self {
        Self { files: self.files + other.files, bytes: self.bytes + other.bytes }
    }
}

/// One plan, and what became of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Clustering {
    /// Its time on the timeline; `None` for the new plan of a dry run.
    pub instant: Option<String>,
    /// What became of it.
    pub status: Status,
    /// The order of its output.
    pub order: Option<Order>,
    /// Its input.
    pub before: Totals,
    /// Its output, once committed.
    pub after: Option<Totals>,
    /// The rows committed.
    pub rows: u64,
    /// The records lost under `write.ignore.failed`.
    pub error_records: u64,
    /// The bytes that did not fit in memory and went through the disk.
    pub spilled_bytes: u64,
    /// The slices that are rewritten together. Empty if the plan was cancelled or had gone stale.
    pub groups: Vec<GroupSummary>,
    /// The groups that were rewritten but not committed, because a writer changed them meanwhile.
    pub dropped: Vec<GroupSummary>,
}

impl Clustering {
    /// A plan that was not looked into.
    pub(super) fn bare(instant: Option<&str>, status: Status) -> Self {
        Self {
            instant: instant.map(str::to_owned),
            status,
            order: None,
            before: Totals::default(),
            after: None,
            rows: 0,
            error_records: 0,
            spilled_bytes: 0,
            groups: Vec::new(),
            dropped: Vec::new(),
        }
    }
}

/// What became of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// A dry run would schedule or execute it.
    Planned,
    /// It is on the timeline, waiting to be executed.
    Scheduled,
    /// Its output has replaced its input.
    Committed,
    /// It was taken off the timeline on request, or would be in a dry run.
    Cancelled,
    /// It could never commit because its input has changed, so it was taken off the timeline, or would be.
    Stale,
}

/// Slices that are rewritten together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct GroupSummary {
    /// Their partition.
    pub partition: String,
    /// The names of their base files and log files.
    pub files: Vec<String>,
    /// The length of those files.
    pub bytes: u64,
    /// How many files they are expected to make.
    pub output_files: u64,
}

/// A file slice that is in no group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LeftOut {
    /// Its base file, or else its first log, relative to the table root.
    pub path: String,
    /// The length of all its files.
    pub bytes: u64,
    /// Why.
    #[serde(flatten)]
    pub reason: Reason,
}

/// Why a file slice is in no group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case", tag = "reason", content = "instant")]
pub enum Reason {
    /// The partition options exclude its partition.
    PartitionNotSelected,
    /// The pending clustering or compaction at this time has it.
    InPendingPlan(String),
    /// Its base file is not below the small file limit.
    NotSmall,
    /// It has no logs and is close to the target size, and the run does not sort.
    NearTarget,
    /// No other slice fits in a file with it.
    NothingToMerge,
    /// A clustering wrote it in the requested order, and it overlaps nothing that would be rewritten.
    AlreadySorted,
    /// It is in that order, and too little overlaps it to be worth its bytes.
    LittleOverlap,
    /// It is in that order, and the files that overlap it are more than a group may hold.
    GroupLimit,
    /// The budget went to files that gain more.
    OverBudget,
    /// Its file group must stay as it is, as a bucket must, and the run does not sort.
    NothingToSort,
    /// It is a bucket on a hash ring, and neither its size nor the options call for a rewrite.
    NothingToResize,
    /// Its partition has as many groups as are allowed.
    TooManyGroups,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::InPendingPlan(time) => return write!(f, "it is in the pending plan {time}"),
            Self::PartitionNotSelected => "its partition is not selected",
            Self::NotSmall => "it is not below the small file limit",
            Self::NearTarget => "it is already near the target size",
            Self::NothingToMerge => "no other file fits with it",
            Self::AlreadySorted => "it is already in this order",
            Self::LittleOverlap => "it is in this order, and too little overlaps it",
            Self::GroupLimit => "the files that overlap it do not fit in one group",
            Self::OverBudget => "the budget is spent",
            Self::NothingToSort => "buckets and single files are only rewritten to sort them",
            Self::NothingToResize => "its bucket is not due to be split, merged or sorted",
            Self::TooManyGroups => "its partition has reached the most groups allowed",
        })
    }
}
