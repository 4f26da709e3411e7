//! What a table's services would do, what that is worth, and doing it.

use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use hoodoo_format::instant::Action;

use super::Service;
use crate::cluster::{Clustering, Mode, Progress};
use crate::compact::When;
use crate::error::Result;
use crate::options::{Options, keys};
use crate::table::Table;
use crate::timeline::Timeline;
use crate::write::writes_since_clustering;
use crate::{archive, clean, cluster, compact};

/// A query pays about as much to open a file as to read this many bytes, which is also Spark's estimate.
const FILE_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Job {
    pub service: Service,
    /// Whether it only executes plans that are on the timeline.
    pub is_pending: bool,
    /// Whether the table has had no commit for so long that no trigger will fire.
    pub is_quiet: bool,
    /// The bytes that it rewrites.
    pub cost: u64,
    /// The bytes that it saves every query afterwards.
    pub benefit: u64,
}

impl Job {
    /// A clean or an archival, which costs too little to be worth planning twice.
    pub fn upkeep(service: Service) -> Self {
        Self { service, is_pending: false, is_quiet: false, cost: 0, benefit: 0 }
    }

    /// Pending plans come first, because they hold writers up. Then comes the most benefit for a byte rewritten,
    /// and last the upkeep, which removes what the others have replaced.
    pub fn order(&self, other: &Self) -> Ordering {
        let worth = |a: &Self, b: &Self| u128::from(a.benefit) * u128::from(b.cost.max(1));
        let stage = |job: &Self| (!job.is_pending, job.service.max(Service::Cluster));
        stage(self).cmp(&stage(other)).then_with(|| worth(other, self).cmp(&worth(self, other)))
    }
}

/// What a job has done.
#[derive(Default)]
pub(super) struct Done {
    pub summary: String,
    pub bytes_read: u64,
    pub bytes_written: u64,
    pub bytes_freed: u64,
}

/// One table, for the length of a round.
pub(super) struct Site<'a> {
    pub table: &'a Table,
    pub options: &'a Options,
}

impl Site<'_> {
    /// The jobs that `service` has. It writes nothing.
    pub fn survey(&self, service: Service, timeline: &Timeline, is_quiet: bool) -> Result<Vec<Job>> {
        let job = |is_pending, cost, benefit| Job { service, is_pending, is_quiet, cost, benefit };
        let jobs: Vec<_> = match service {
            Service::Clean | Service::Archive => vec![Job::upkeep(service)],
            Service::Compact => {
                let request = compact::Request { when: when(is_quiet), dry_run: true, ..Default::default() };
                let plans = compact::compact(self.table, self.options, &request)?.compactions.into_iter();
                plans
                    .map(|plan| job(plan.instant.is_some(), plan.bytes_before, plan.logs * FILE_BYTES))
                    .collect()
            }
            Service::Cluster => {
                let may_be_plan = |action: Action| action.completes_as() == Action::ReplaceCommit;
                let mode = match is_quiet || self.is_clustering_due(timeline)? {
                    true => Mode::ScheduleAndExecute,
                    false if timeline.pending().any(|entry| may_be_plan(entry.action)) => Mode::Execute,
                    false => return Ok(Vec::new()),
                };
                let request = cluster::Request { mode, dry_run: true, ..Default::default() };
                let plans = cluster::cluster(self.table, self.options, &request)?.clusterings.into_iter();
                plans.map(|plan| job(plan.instant.is_some(), plan.before.bytes, benefit(&plan))).collect()
            }
        };
        // One run executes all the pending plans.
        let (pending, new): (Vec<_>, Vec<_>) = jobs.into_iter().partition(|job| job.is_pending);
        let pending = pending.into_iter().reduce(|a, b| job(true, a.cost + b.cost, a.benefit + b.benefit));
        Ok(pending.into_iter().chain(new).collect())
    }

    /// Rewriting the newest file after every small commit would cost more than it gives. Right after a
    /// clustering, whatever that left undone is due.
    fn is_clustering_due(&self, timeline: &Timeline) -> Result<bool> {
        let writes = writes_since_clustering(timeline)?;
        let is_first = writes == timeline.completed_writes().count();
        Ok(is_first || writes == 0 || writes >= self.options.get(&keys::CLUSTERING_COMMITS))
    }

    /// `None` if it turns out that there is nothing to do.
    pub fn run(
        &self,
        job: &Job,
        pace: Option<Arc<dyn Progress>>,
        stop: &Arc<AtomicBool>,
    ) -> Result<Option<Done>> {
        let Self { table, options } = *self;
        let mode = if job.is_pending { Mode::Execute } else { Mode::ScheduleAndExecute };
        let (progress, interrupted) = (pace, Arc::clone(stop));
        Ok(match job.service {
            Service::Compact => {
                let request = compact::Request {
                    mode,
                    when: when(job.is_quiet),
                    progress,
                    interrupted,
                    ..Default::default()
                };
                let plans = compact::compact(table, options, &request)?.compactions;
                let total = |of: fn(&compact::Compaction) -> u64| plans.iter().map(of).sum();
                (!plans.is_empty()).then(|| Done {
                    summary: format!("compacted {} logs", total(|plan| plan.logs)),
                    bytes_read: total(|plan| plan.bytes_before),
                    bytes_written: total(|plan| plan.bytes_after),
                    bytes_freed: 0,
                })
            }
            Service::Cluster => {
                let request = cluster::Request { mode, progress, interrupted, ..Default::default() };
                let cluster::Report { before, after, clusterings, .. } =
                    cluster::cluster(table, options, &request)?;
                (!clusterings.is_empty()).then(|| Done {
                    summary: format!("clustered {} files into {}", before.files, after.files),
                    bytes_read: before.bytes,
                    bytes_written: after.bytes,
                    bytes_freed: 0,
                })
            }
            Service::Clean => {
                let report = clean::clean(table, options, &clean::Request::default())?;
                (!report.is_empty()).then(|| Done {
                    summary: report.to_string(),
                    bytes_freed: report.bytes,
                    ..Done::default()
                })
            }
            Service::Archive => {
                let report = archive::archive(table, options, &archive::Request::default())?;
                (!report.is_empty()).then(|| Done { summary: report.to_string(), ..Done::default() })
            }
        })
    }
}

fn when(is_quiet: bool) -> When {
    if is_quiet { When::Now } else { When::Due }
}

/// The files that queries no longer open and, after a sort, the half of the bytes that they are taken to skip.
fn benefit(plan: &Clustering) -> u64 {
    let outputs: u64 = plan.groups.iter().map(|group| group.output_files).sum();
    plan.before.files.saturating_sub(outputs) * FILE_BYTES
        + plan.order.as_ref().map_or(0, |_| plan.before.bytes / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pending_plans_come_first_then_the_best_rewrites_then_the_upkeep() {
        let job =
            |service, is_pending, cost, benefit| Job { service, is_pending, is_quiet: false, cost, benefit };
        let expected = [
            job(Service::Cluster, true, 1000, 0),
            job(Service::Cluster, false, 10, 50),
            job(Service::Compact, false, 100, 200),
            job(Service::Cluster, false, u64::MAX, u64::MAX),
            job(Service::Compact, false, 5, 0),
            Job::upkeep(Service::Clean),
            Job::upkeep(Service::Archive),
        ];
        let mut jobs = expected;
        jobs.reverse();
        jobs.sort_by(Job::order);
        assert_eq!(jobs, expected);
    }
}
