//! How many files hold a table's rows, and how large they are.

use serde::Serialize;

use crate::view::FileSlice;

/// The least size of the second class. Each further one starts at four times the last.
const FIRST_LIMIT: u64 = 16 << 10;
const CLASSES: usize = 10;

/// The files of the newest slices.
#[derive(Clone, Debug, Serialize)]
pub struct Files {
    /// Those of the whole table. Its `partition` is empty.
    pub total: PartitionFiles,
    /// A base file below this size counts as small.
    pub small_file_limit: u64,
    /// Base files by size, from the smallest class that has any to the largest.
    pub histogram: Vec<SizeClass>,
    /// By path.
    pub partitions: Vec<PartitionFiles>,
}

/// The base files within a range of sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct SizeClass {
    /// The least size.
    pub from: u64,
    /// The least size of the next class, if there is one.
    pub below: Option<u64>,
    /// How many files.
    pub files: u64,
    /// Their length.
    pub bytes: u64,
}

/// The files of one partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct PartitionFiles {
    /// Its path.
    pub partition: String,
    /// How many file groups it has.
    pub file_groups: u64,
    /// The length of their base files.
    pub base_bytes: u64,
    /// The base files that are small.
    pub small_files: u64,
    /// The logs that await compaction.
    pub log_files: u64,
    /// Their length.
    pub log_bytes: u64,
}

impl PartitionFiles {
    fn of(partition: &str, slices: &[FileSlice], small_file_limit: u64) -> Self {
        let bases = slices.iter().filter_map(|slice| slice.base.as_ref());
        Self {
            partition: partition.to_owned(),
            file_groups: slices.len() as u64,
            base_bytes: slices.iter().map(FileSlice::base_bytes).sum(),
            small_files: bases.filter(|base| base.size < small_file_limit).count() as u64,
            log_files: slices.iter().map(|slice| slice.logs.len() as u64).sum(),
            log_bytes: slices.iter().map(FileSlice::log_bytes).sum(),
        }
    }

    /// The small files that could be merged: a lone one has nothing to be merged with.
    pub(super) fn mergeable(&self) -> u64 {
        if self.small_files > 1 { self.small_files } else { 0 }
    }
}

impl Files {
    /// `slices` are sorted by partition.
    pub(super) fn of(slices: &[FileSlice], small_file_limit: u64) -> Self {
        let limit = |class: usize| FIRST_LIMIT << (2 * class);
        let class = |class: usize| SizeClass {
            from: class.checked_sub(1).map_or(0, limit),
            below: (class + 1 < CLASSES).then(|| limit(class)),
            files: 0,
            bytes: 0,
        };
        let mut classes: Vec<_> = (0..CLASSES).map(class).collect();
        for base in slices.iter().filter_map(|slice| slice.base.as_ref()) {
            let at = classes.partition_point(|class| class.from <= base.size) - 1;
            classes[at].files += 1;
            classes[at].bytes += base.size;
        }
        classes.truncate(classes.iter().rposition(|class| class.files > 0).map_or(0, |last| last + 1));
        let partitions = slices.chunk_by(|a, b| a.partition == b.partition);
        Self {
            total: PartitionFiles::of("", slices, small_file_limit),
            small_file_limit,
            histogram: classes.into_iter().skip_while(|class| class.files == 0).collect(),
            partitions: partitions
                .map(|own| PartitionFiles::of(&own[0].partition, own, small_file_limit))
                .collect(),
        }
    }

    /// The partitions with small files to merge or logs to compact, the worst first.
    pub(super) fn untidy(&self) -> Vec<&PartitionFiles> {
        let surplus = |partition: &PartitionFiles| partition.mergeable() + partition.log_files;
        let mut untidy: Vec<_> = self.partitions.iter().filter(|partition| surplus(partition) > 0).collect();
        untidy.sort_by_key(|partition| std::cmp::Reverse(surplus(partition)));
        untidy
    }
}
