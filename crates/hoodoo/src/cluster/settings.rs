//! The options of a run, resolved and checked before it starts.

use super::execute::RewriteSettings;
use super::partitions::PartitionFilter;
use super::strategy::{self, Limits, ResizeRules, Strategy};
use crate::datafile::{Codecs, uses_bloom_index};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::options::keys;
use crate::sort::{Layout, Order};
use crate::table::Table;

const SORTED_GROUP_BYTES: u64 = 2 << 30;

pub(super) struct Settings {
    pub strategy: &'static dyn Strategy,
    pub filter: PartitionFilter,
    pub small_file_limit: u64,
    pub limits: Limits,
    /// For a plan that names sort columns but no layout, as Java's do.
    pub layout: Layout,
    pub rewrite: RewriteSettings,
    pub ignore_failed: bool,
    pub declares_buckets: bool,
    pub resize_rules: ResizeRules,
    /// For the index of a table whose buckets are split.
    pub options: Options,
}

impl Settings {
    pub fn resolve(table: &Table, options: &Options, verify: bool) -> Result<Self> {
        let layout = layout_named(&options.get(&keys::LAYOUT))?;
        let named = options.given(&keys::STRATEGY).map(|name| strategy::named(&name)).transpose()?;
        let keeps_layout = options.get(&keys::KEEP_LAYOUT) && named.is_none_or(Strategy::goes_by_bounds);
        let order = match options.given(&keys::SORT_COLUMNS) {
            Some(columns) => Some(Order::parse(&columns, layout)?),
            None if keeps_layout => Order::remembered(table.storage())?,
            None => None,
        };
        let strategy = named.unwrap_or(strategy::usual(order.is_some()));
        if strategy.goes_by_bounds() && order.is_none() {
            return Err(Error::usage("the overlap strategy needs columns to sort by"));
        }
        let usual_limit =
            if strategy.goes_by_bounds() { u64::MAX } else { options.get(&keys::SMALL_FILE_LIMIT) };
        let index = options.get(&keys::INDEX_TYPE).to_ascii_uppercase();
        let limits = limits(options, order.is_some())?;
        Ok(Self {
            strategy,
            filter: PartitionFilter::resolve(options)?,
            small_file_limit: options.given(&keys::SMALL_FILE_LIMIT).unwrap_or(usual_limit),
            layout,
            rewrite: RewriteSettings {
                target_file_bytes: limits.target_bytes,
                codecs: Codecs::resolve(options)?,
                order,
                uses_bloom_index: uses_bloom_index(table.config(), options),
                memory_cap: options.memory_cap(),
                spill_dir: options.spill_dir(),
                verify,
            },
            limits,
            ignore_failed: options.get(&keys::IGNORE_FAILED),
            declares_buckets: index == "BUCKET",
            resize_rules: ResizeRules::resolve(options)?,
            options: options.clone(),
        })
    }
}

pub(super) fn layout_named(name: &str) -> Result<Layout> {
    serde_json::from_value(name.into()).map_err(|_| Error::unsupported(format!("unknown layout {name}")))
}

fn limits(options: &Options, sorted: bool) -> Result<Limits> {
    let target_bytes = options.get(&keys::TARGET_FILE_BYTES);
    let usual_group = if sorted { target_bytes.max(SORTED_GROUP_BYTES) } else { target_bytes };
    let (given_group_bytes, budget) =
        (options.given(&keys::GROUP_BYTES), options.given(&keys::BUDGET).unwrap_or(u64::MAX));
    let limits = Limits {
        target_bytes,
        group_bytes: given_group_bytes.unwrap_or(usual_group).min(budget),
        given_group_bytes,
        budget,
        max_groups: options.get(&keys::MAX_GROUPS),
        single_slice_groups: options.get(&keys::SINGLE_SLICE_GROUPS),
        sorted,
    };
    let zeroes = [
        (keys::TARGET_FILE_BYTES.name(), limits.target_bytes == 0),
        (keys::BUDGET.name(), limits.budget == 0),
        (keys::GROUP_BYTES.name(), limits.group_bytes == 0),
        (keys::MAX_GROUPS.name(), limits.max_groups == 0),
    ];
    match zeroes.iter().find(|(_, is_zero)| *is_zero) {
        Some((name, _)) => Err(Error::usage(format!("{name} must be above 0"))),
        None => Ok(limits),
    }
}
