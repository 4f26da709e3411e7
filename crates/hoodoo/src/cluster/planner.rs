//! Gathers what a strategy needs to know, and turns its groups into a plan. It only reads.

use chrono::Timelike;
use hoodoo_format::instant::Action;
use rayon::prelude::*;

use super::execute::{Rewriter, Standing};
use super::plan::{Group, Placement, Plan};
use super::report::{LeftOut, Reason};
use super::settings::Settings;
use super::snapshot::Snapshot;
use super::strategy::{Candidate, Resizing, SingleFileSort, Strategy};
use crate::error::Result;
use crate::index::{are_buckets, rings};
use crate::timeline::Timeline;
use crate::view::{Claims, FileSlice};

/// A plan, perhaps without groups, and the slices that are not in it.
pub(super) fn plan(snapshot: &Snapshot, settings: &Settings) -> Result<(Plan, Vec<LeftOut>)> {
    let rewriter = snapshot.rewriter(settings.rewrite.clone())?;
    let slices = snapshot.view.all_latest_slices()?;
    let storage = snapshot.table.storage();
    let (strategy, placement) = match settings.strategy {
        strategy if rings::exist(storage)? => (strategy, Placement::OnRing),
        _ if settings.declares_buckets || are_buckets(slices.iter()) => {
            (&SingleFileSort as _, Placement::InBuckets)
        }
        strategy if strategy.in_place() => (strategy, Placement::InPlace),
        strategy => (strategy, Placement::NewGroups),
    };
    let partitions: Vec<_> = slices
        .chunk_by(|a, b| a.partition == b.partition)
        .map(|slices| (slices[0].partition.as_str(), slices))
        .collect();
    let hour = snapshot.table.config().zone.wall_time(snapshot.table.clock().now()).hour() as usize;
    let selected = settings.filter.select(partitions.iter().map(|(path, _)| *path), hour);
    let claims = Claims::of_pending_plans(snapshot.timeline())?;
    let resizing = rings::pending(snapshot.timeline())?;

    let (mut groups, mut left_out) = (Vec::new(), Vec::new());
    for (partition, slices) in partitions {
        let mut eligible = Vec::new();
        let is_on_ring = placement == Placement::OnRing;
        // A ring changes one plan at a time.
        let resized_by = resizing.get(partition).map(|pending| pending.instant.as_str());
        for slice in slices.iter().cloned() {
            match claims.get(partition, &slice.file_id).or(resized_by) {
                _ if !selected.contains(partition) => left_out.push((slice, Reason::PartitionNotSelected)),
                Some(time) => left_out.push((slice, Reason::InPendingPlan(time.to_owned()))),
                None if !is_on_ring && slice.base_bytes() >= settings.small_file_limit => {
                    left_out.push((slice, Reason::NotSmall))
                }
                None => eligible.push(slice),
            }
        }
        let ring = is_on_ring
            .then(|| rings::load(storage, snapshot.timeline(), partition, slices))
            .transpose()?
            .flatten();
        let (rules, ids) = (settings.resize_rules, snapshot.table.ids().as_ref());
        let of_ring = ring.as_ref().map(|ring| Resizing { ring, rules, ids });
        let mut grouping = of_ring
            .as_ref()
            .map_or(strategy, |strategy| strategy as &dyn Strategy)
            .group(measure(eligible, snapshot.timeline(), &rewriter, settings, placement)?, &settings.limits);
        let mut resizes = grouping.resizes.into_iter();
        for group in grouping.groups {
            let output_files =
                if placement == Placement::NewGroups { settings.limits.output_files(&group) } else { 1 };
            let gain = if has_budget(settings) { strategy.gain(&group, &settings.limits) } else { 0.0 };
            let slices = group.into_iter().map(|candidate| candidate.slice).collect();
            groups.push((Group::new(partition, slices, output_files, resizes.next()), gain));
        }
        left_out.append(&mut grouping.left_out);
    }
    let groups = within_budget(groups, settings.limits.budget, &mut left_out);
    left_out.sort_by(|(a, _), (b, _)| a.partition.cmp(&b.partition));
    let postponed = left_out.iter().filter(|(_, reason)| is_postponed(reason));
    let mut unfinished: Vec<_> = postponed.map(|(slice, _)| slice.partition.clone()).collect();
    unfinished.dedup();
    let left_out = left_out.into_iter().map(|(slice, reason)| LeftOut {
        path: slice.path(slice.file_names().next().unwrap_or_default()),
        bytes: slice.bytes(),
        reason,
    });
    Ok((Plan { groups, order: settings.rewrite.order.clone(), placement, unfinished }, left_out.collect()))
}

fn has_budget(settings: &Settings) -> bool {
    settings.limits.budget < u64::MAX
}

/// Takes the groups that fit, those with the highest gain first.
fn within_budget(
    mut groups: Vec<(Group, f64)>,
    mut budget: u64,
    left_out: &mut Vec<(FileSlice, Reason)>,
) -> Vec<Group> {
    groups.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let mut taken = Vec::new();
    for (group, _) in groups {
        match budget.checked_sub(group.slices.iter().map(FileSlice::bytes).sum()) {
            Some(rest) => {
                budget = rest;
                taken.push(group);
            }
            None => left_out.extend(group.slices.into_iter().map(|slice| (slice, Reason::OverBudget))),
        }
    }
    taken
}

fn is_postponed(reason: &Reason) -> bool {
    matches!(
        reason,
        Reason::PartitionNotSelected | Reason::InPendingPlan(_) | Reason::TooManyGroups | Reason::OverBudget
    )
}

fn measure(
    slices: Vec<FileSlice>,
    timeline: &Timeline,
    rewriter: &Rewriter,
    settings: &Settings,
    placement: Placement,
) -> Result<Vec<Candidate>> {
    slices.iter().try_for_each(|slice| rewriter.check(slice))?;
    // Only an unsorted group is cut to fill one file, which makes an estimate worth its reads. A budget
    // is in stored bytes.
    let sizes = match settings.limits.sorted || has_budget(settings) || placement != Placement::NewGroups {
        true => slices.iter().map(FileSlice::bytes).collect(),
        false => rewriter.estimate(&slices)?,
    };
    // This spares the footers of files that ordinary writes made, which are most.
    let may_be_clustered = |slice: &FileSlice| {
        slice.logs.is_empty()
            && timeline.find(&slice.base_instant).is_none_or(|entry| entry.action == Action::ReplaceCommit)
    };
    let known =
        slices.par_iter().map(|slice| may_be_clustered(slice).then(|| rewriter.standing(slice)).transpose());
    let known = known.collect::<Result<Vec<_>>>()?;

    // Unsorted files that fit in one group make one, wherever they lie.
    let fits_one_group = sizes.iter().sum::<u64>() <= settings.limits.group_bytes && !has_budget(settings);
    let has_choice = !fits_one_group || known.iter().flatten().any(|standing| standing.in_order);
    let needs_bounds = settings.strategy.goes_by_bounds() && placement == Placement::NewGroups && has_choice;
    let candidate = |((slice, output_bytes), known): ((FileSlice, u64), Option<Standing>)| {
        let in_order = known.as_ref().is_some_and(|standing| standing.in_order);
        let bounds = match known {
            _ if !needs_bounds => Vec::new(),
            Some(standing) => standing.bounds,
            None => rewriter.standing(&slice)?.bounds,
        };
        Ok(Candidate { slice, output_bytes, in_order, bounds })
    };
    slices.into_par_iter().zip(sizes).zip(known).map(candidate).collect()
}
