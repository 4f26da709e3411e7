//! A plan, and its form on the timeline.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use hoodoo_format::names::split;
use hoodoo_format::records::{ClusteringGroup, ClusteringPlan, ClusteringStrategy, SliceInfo};
use hoodoo_format::ring::Resize;

use super::report::{Clustering, GroupSummary, Status, Totals};
use super::resize;
use super::settings::{Settings, layout_named};
use crate::error::{Error, Result};
use crate::index::{are_buckets, rings};
use crate::sort::Order;
use crate::storage::Storage;
use crate::view::{FileSlice, View, io_metrics};

/// Java's parameter: bare column names, which Spark sorts ascending.
const COLUMNS_PARAMETER: &str = "hoodie.clustering.plan.strategy.sort.columns";
/// The columns with their directions.
const ORDER_PARAMETER: &str = "hoodoo.sort.columns";
const LAYOUT_PARAMETER: &str = "hoodoo.sort.layout";

const USUAL_CLASS: &str = "org.apache.hudi.client.clustering.run.strategy.SparkSortAndSizeExecutionStrategy";
const IN_PLACE_CLASS: &str =
    "org.apache.hudi.client.clustering.run.strategy.SparkSingleFileSortExecutionStrategy";

const RING_CLASS: &str =
    "org.apache.hudi.client.clustering.run.strategy.SparkConsistentBucketClusteringExecutionStrategy";

/// Which file groups the output goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Placement {
    NewGroups,
    InPlace,
    /// In place, and any other way would break the table.
    InBuckets,
    /// New buckets of a consistent hashing index, which each group names.
    OnRing,
}

#[derive(Clone, Debug)]
pub(super) struct Plan {
    pub groups: Vec<Group>,
    pub order: Option<Order>,
    pub placement: Placement,
    /// Partitions with work left over. Java's incremental scheduling would otherwise take them as done.
    pub unfinished: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Group {
    pub partition: String,
    /// In commit order, which keeps the output's time ranges tight.
    pub slices: Vec<FileSlice>,
    pub output_files: u64,
    pub resize: Option<Resize>,
}

impl Group {
    pub fn new(
        partition: &str,
        mut slices: Vec<FileSlice>,
        output_files: u64,
        resize: Option<Resize>,
    ) -> Self {
        let output_files = resize.as_ref().map_or(output_files, |resize| resize.outputs().count() as u64);
        slices.sort_by(|a, b| (&a.base_instant, &a.file_id).cmp(&(&b.base_instant, &b.file_id)));
        Self { partition: partition.to_owned(), slices, output_files, resize }
    }

    pub fn summary(&self) -> GroupSummary {
        GroupSummary {
            partition: self.partition.clone(),
            files: self.slices.iter().flat_map(FileSlice::file_names).map(str::to_owned).collect(),
            bytes: self.slices.iter().map(FileSlice::bytes).sum(),
            output_files: self.output_files,
        }
    }

    fn to_stored(&self, storage: &Storage) -> ClusteringGroup {
        let info = |slice: &FileSlice| SliceInfo {
            data_file_path: slice.base.iter().map(|base| storage.uri(&slice.path(&base.name))).collect(),
            delta_file_paths: slice.logs.iter().map(|log| storage.uri(&slice.path(&log.name))).collect(),
            file_id: slice.file_id.clone(),
            partition_path: slice.partition.clone(),
            bootstrap_file_path: String::new(),
        };
        ClusteringGroup {
            slices: self.slices.iter().map(info).collect(),
            metrics: io_metrics(&self.slices),
            num_output_file_groups: self.output_files.try_into().unwrap_or(i32::MAX),
            extra_metadata: self
                .resize
                .iter()
                .flat_map(|resize| resize.to_metadata(&self.partition))
                .collect(),
        }
    }
}

impl Plan {
    pub fn slices(&self) -> impl Iterator<Item = &FileSlice> {
        self.groups.iter().flat_map(|group| &group.slices)
    }

    pub fn partitions(&self) -> BTreeSet<String> {
        self.groups.iter().map(|group| group.partition.clone()).collect()
    }

    pub fn summary(&self, instant: Option<&str>, status: Status) -> Clustering {
        let groups: Vec<_> = self.groups.iter().map(Group::summary).collect();
        let inputs =
            groups.iter().map(|group| Totals { files: group.files.len() as u64, bytes: group.bytes });
        let before = inputs.fold(Totals::default(), Totals::plus);
        Clustering { order: self.order.clone(), before, groups, ..Clustering::bare(instant, status) }
    }

    pub fn to_stored(&self, storage: &Storage) -> ClusteringPlan {
        let parameters = self.order.iter().flat_map(|order| {
            let names: Vec<_> = order.columns.iter().map(|column| column.name.as_str()).collect();
            [
                (COLUMNS_PARAMETER, names.join(",")),
                (ORDER_PARAMETER, order.to_string()),
                (LAYOUT_PARAMETER, order.layout.to_string()),
            ]
        });
        let parameters: BTreeMap<_, _> = parameters.map(|(name, value)| (name.to_owned(), value)).collect();
        let strategy = |class: &str, strategy_params| {
            (
                Some(ClusteringStrategy { strategy_class_name: class.to_owned(), strategy_params }),
                BTreeMap::new(),
            )
        };
        let (strategy, extra_metadata) = match self.placement {
            Placement::NewGroups => strategy(USUAL_CLASS, parameters),
            Placement::InPlace => strategy(IN_PLACE_CLASS, parameters),
            Placement::OnRing => strategy(RING_CLASS, parameters),
            // Java ignores the class in a plan and would give the buckets random ids. Without a strategy it
            // fails before it writes a file.
            Placement::InBuckets => (None, parameters),
        };
        ClusteringPlan {
            input_groups: self.groups.iter().map(|group| group.to_stored(storage)).collect(),
            strategy,
            extra_metadata,
            preserve_hoodie_metadata: Some(true),
            missing_schedule_partitions: Some(self.unfinished.clone()),
        }
    }

    /// Finds those of a stored plan's slices that are unchanged in `view`, or says why the plan can never commit.
    ///
    /// Only the last part of each path is used, since the rest may name a table that this one is a copy of.
    pub fn from_stored(
        stored: &ClusteringPlan,
        storage: &Storage,
        view: &View,
        settings: &Settings,
    ) -> Result<Result<Self, String>> {
        let mut live = HashMap::new();
        for partition in stored_partitions(stored) {
            let slices = view.latest_slices(&partition)?;
            live.extend(slices.into_iter().map(|slice| ((partition.clone(), slice.file_id.clone()), slice)));
        }
        let has_buckets = settings.declares_buckets || are_buckets(live.values()) || rings::exist(storage)?;
        let placement = placement(stored, has_buckets)?;
        let (mut groups, mut staleness) = (Vec::new(), "it names no files".to_owned());
        for group in &stored.input_groups {
            let Some(SliceInfo { partition_path: partition, .. }) = group.slices.first() else { continue };
            if group.slices.iter().any(|info| info.partition_path != *partition) {
                return Err(Error::unsupported("one of its groups spans several partitions"));
            }
            let mut slices = Vec::new();
            for info in &group.slices {
                let slice =
                    live.remove(&(partition.clone(), info.file_id.clone()))
                        .map(|slice| {
                            if placement == Placement::OnRing {
                                resize::as_planned(slice, info)
                            } else {
                                slice
                            }
                        })
                        .filter(|slice| is_as_planned(slice, info));
                match slice.filter(|_| view.pending_compaction(partition, &info.file_id).is_none()) {
                    Some(slice) => slices.push(slice),
                    None if placement == Placement::OnRing => {
                        return Ok(Err(changed(partition, &info.file_id)));
                    }
                    None => staleness = changed(partition, &info.file_id),
                }
            }
            if slices.is_empty() {
                continue;
            }
            groups.push(Group::new(
                partition,
                slices,
                group.num_output_file_groups.max(1).unsigned_abs().into(),
                Resize::of(group)?,
            ));
        }
        if groups.is_empty() {
            return Ok(Err(staleness));
        }
        let plan = Self { groups, order: order(stored, settings)?, placement, unfinished: Vec::new() };
        Ok(resize::next_rings(&plan, "", storage, view)?.map(|_| plan))
    }
}

pub(super) fn stored_partitions(stored: &ClusteringPlan) -> BTreeSet<String> {
    stored.slices().map(|info| info.partition_path.clone()).collect()
}

pub(super) fn changed(partition: &str, file_id: &str) -> String {
    format!(
        "another writer has changed or replaced the file group {}",
        crate::storage::join(partition, file_id)
    )
}

fn is_as_planned(slice: &FileSlice, info: &SliceInfo) -> bool {
    let paths = info.delta_file_paths.iter().chain([&info.data_file_path]).filter(|path| !path.is_empty());
    paths.map(|path| split(path).1).collect::<HashSet<_>>() == slice.file_names().collect()
}

fn placement(stored: &ClusteringPlan, has_buckets: bool) -> Result<Placement> {
    let class = stored.strategy.as_ref().map_or("", |strategy| &strategy.strategy_class_name);
    let all_single = stored.input_groups.iter().all(|group| group.slices.len() <= 1);
    let resizes = stored.input_groups.iter().map(Resize::of).collect::<Result<Vec<_>, _>>()?;
    let has_outputs = |resize: &Option<Resize>| resize.iter().any(|resize| resize.outputs().next().is_some());
    if !class.is_empty() && !class.starts_with("org.apache.hudi.") {
        Err(Error::unsupported(format!("it is meant for {class}, which cannot run without a JVM")))
    } else if resizes.iter().any(Option::is_some) {
        resizes
            .iter()
            .all(has_outputs)
            .then_some(Placement::OnRing)
            .ok_or_else(|| Error::unsupported("one of its groups names no bucket to write"))
    } else if has_buckets || stored.strategy.is_none() {
        all_single
            .then_some(Placement::InBuckets)
            .ok_or_else(|| Error::unsupported("it would merge the table's buckets"))
    } else if class == IN_PLACE_CLASS && all_single {
        Ok(Placement::InPlace)
    } else {
        Ok(Placement::NewGroups)
    }
}

/// Flink may leave the sort columns out of a plan and Spark leaves the layout out; the options fill in.
fn order(stored: &ClusteringPlan, settings: &Settings) -> Result<Option<Order>> {
    let parameters =
        stored.strategy.as_ref().map_or(&stored.extra_metadata, |strategy| &strategy.strategy_params);
    let get = |name: &str| parameters.get(name).filter(|value| !value.trim().is_empty());
    let layout = get(LAYOUT_PARAMETER).map_or(Ok(settings.layout), |name| layout_named(name))?;
    match get(ORDER_PARAMETER).or(get(COLUMNS_PARAMETER)) {
        Some(columns) => Order::parse(columns, layout).map(Some),
        None => Ok(settings.rewrite.order.clone()),
    }
}
