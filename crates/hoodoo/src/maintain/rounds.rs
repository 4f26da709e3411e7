//! The loop: survey every table, run the jobs, and leave alone for a while what has failed.

use std::collections::{BTreeMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::jobs::{Done, Job, Site};
use super::pace::Pace;
use super::{Charge, Report, Request, Service, TableReport, Trouble};
use crate::ambient::{Clock, System, age, rest};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::options::{Options, keys};
use crate::table::Table;
use crate::timeline::{Entry, Timeline};
use crate::txn::Session;
use crate::{archive, memory};

const LONGEST_BACKOFF: Duration = Duration::from_secs(15 * 60);
/// Triggers and retentions may go by time, so even a table that has not changed is surveyed this often.
const RESURVEY: Duration = Duration::from_secs(10 * 60);

pub(super) struct Rounds<'a> {
    wards: Vec<Ward>,
    request: &'a Request,
    interval: Duration,
    budget: u64,
    rate: Option<u64>,
}

/// A table, and what is remembered of it between rounds.
struct Ward {
    location: String,
    options: Options,
    services: Vec<Service>,
    /// When what has failed may be tried again. The key `None` is the opening of the table.
    retries: BTreeMap<Option<Service>, Instant>,
    /// The table as it was in the last round, if that found nothing to do.
    idle: Option<(Look, Instant)>,
}

/// The active instants, and whether the last commit is long past.
type Look = (Vec<Entry>, bool);

impl<'a> Rounds<'a> {
    pub fn new(mut tables: Vec<Charge>, options: &Options, request: &'a Request) -> Result<Self> {
        memory::working_bytes(options.memory_cap())?;
        let mut seen = HashSet::new();
        tables.retain(|table| seen.insert(table.location.trim_end_matches('/').to_owned()));
        if tables.is_empty() {
            return Err(Error::usage("there are no tables to maintain"));
        }
        let limit = |key| options.given(key).filter(|&limit: &u64| limit > 0);
        let budget = limit(&keys::MAINTAIN_BUDGET);
        let wards = tables.into_iter().map(|table| Ward::new(table, options)).collect::<Result<Vec<_>>>()?;
        let report = |ward: &Ward| TableReport {
            table: ward.location.clone(),
            services: ward.services.iter().map(|&service| (service, Default::default())).collect(),
            ..TableReport::default()
        };
        request.monitor.update(|all| *all = Report { rounds: 0, tables: wards.iter().map(report).collect() });
        let (interval, rate) = (options.get(&keys::MAINTAIN_INTERVAL), limit(&keys::MAINTAIN_RATE));
        if interval.is_zero() {
            return Err(Error::usage(format!("{} must be above 0", keys::MAINTAIN_INTERVAL.name())));
        }
        Ok(Self { wards, request, interval, budget: budget.unwrap_or(u64::MAX), rate })
    }

    pub fn run(mut self) {
        loop {
            let started = Instant::now();
            self.round();
            if self.request.once
                || !rest(&System, self.interval.saturating_sub(started.elapsed()), &self.request.stop)
            {
                return;
            }
        }
    }

    fn round(&mut self) {
        let mut jobs = Vec::new();
        for at in 0..self.wards.len() {
            if let Some((table, found)) = self.survey(at) {
                jobs.extend(found.into_iter().map(|job| (at, table.clone(), job)));
            }
        }
        jobs.sort_by(|a, b| a.2.order(&b.2));
        let mut spent = 0u64;
        for (at, table, job) in jobs {
            let fits = job.is_pending || job.cost <= self.budget.saturating_sub(spent);
            // A job that is larger than the whole budget is done in parts, each the first rewrite of a round.
            let cost = if fits || spent == 0 { self.carry_out(at, &table, &job, fits) } else { 0 };
            if !fits {
                self.wards[at].idle = None;
                self.show(at, |table| table.deferred_bytes += job.cost.saturating_sub(cost));
            }
            spent += cost;
        }
        if !self.is_stopped() {
            self.request.monitor.update(|report| {
                report.rounds += 1;
                let sound = report.tables.iter_mut().filter(|table| table.troubles.is_empty());
                sound.for_each(|table| table.last_success = Some(System.now().timestamp()));
            });
        }
    }

    fn survey(&mut self, at: usize) -> Option<(Table, Vec<Job>)> {
        let stop = Arc::clone(&self.request.stop);
        let (table, timeline) = self.attempt(at, None, |ward| {
            let table = Table::open_with(&ward.location, &ward.options)?;
            // A write that has died would hold up cleaning and archival for ever.
            Session::new(&table, &ward.options, stop)?.sweep()?;
            table.timeline().map(|timeline| (table, timeline))
        })?;
        self.recover(at, None);
        let pending = timeline.pending().count() as u64;
        self.show(at, |table| (table.pending_instants, table.deferred_bytes) = (pending, 0));

        let ward = &mut self.wards[at];
        let look = (timeline.entries().to_vec(), is_quiet(&table, &timeline, &ward.options));
        if pending == 0
            && ward.idle.as_ref().is_some_and(|(then, since)| *then == look && since.elapsed() < RESURVEY)
        {
            return None;
        }
        let is_quiet = look.1;
        ward.idle = Some((look, Instant::now()));
        let mut jobs = Vec::new();
        for service in ward.services.clone() {
            let found = self.attempt(at, Some(service), |ward| {
                Site { table: &table, options: &ward.options }.survey(service, &timeline, is_quiet)
            });
            match found {
                Some(found) if found.is_empty() => self.recover(at, Some(service)),
                found => jobs.extend(found.into_iter().flatten()),
            }
        }
        Some((table, jobs))
    }

    /// Returns what it has cost.
    fn carry_out(&mut self, at: usize, table: &Table, job: &Job, fits: bool) -> u64 {
        let (service, stop, started) = (job.service, Arc::clone(&self.request.stop), Instant::now());
        let pace = self.rate.map(|rate| Arc::new(Pace::new(rate, table.clock(), &stop)) as _);
        let (budget, mut has_begun) = (self.budget, false);
        let done = self.attempt(at, Some(service), |ward| {
            has_begun = true;
            let options = if fits { ward.options.clone() } else { within(budget, &ward.options)? };
            Site { table: &table.reopen()?, options: &options }.run(job, pace, &stop)
        });
        self.show(at, |table| {
            table.services.entry(service).or_default().seconds += started.elapsed().as_secs_f64()
        });
        // A job that has failed may have read all its input first.
        let Some(done) = done else { return if has_begun { job.cost } else { 0 } };
        self.recover(at, Some(service));
        let Some(Done { summary, bytes_read, bytes_written, bytes_freed }) = done else { return 0 };
        tracing::info!("{}: {summary} in {:.2?}", self.wards[at].location, started.elapsed());
        self.show(at, |table| {
            let totals = table.services.entry(service).or_default();
            totals.runs += 1;
            totals.bytes_read += bytes_read;
            totals.bytes_written += bytes_written;
            totals.bytes_freed += bytes_freed;
        });
        bytes_read
    }

    /// Does `work`, unless `service` has failed too recently. Whatever goes wrong stays with this table.
    fn attempt<T>(
        &mut self,
        at: usize,
        service: Option<Service>,
        work: impl FnOnce(&Ward) -> Result<T>,
    ) -> Option<T> {
        let may_start = self.wards[at].retries.get(&service).is_none_or(|retry| Instant::now() >= *retry);
        if may_start && !self.is_stopped() {
            let result = catch_unwind(AssertUnwindSafe(|| work(&self.wards[at])));
            match result.unwrap_or_else(|_| Err(Error::failed("Hoodoo has met a fault of its own"))) {
                Ok(value) => return Some(value),
                Err(error) if self.is_stopped() => tracing::info!("{}: {error}", self.wards[at].location),
                Err(error) => self.back_off(at, service, error),
            }
        }
        self.wards[at].idle = None;
        None
    }

    fn back_off(&mut self, at: usize, service: Option<Service>, error: Error) {
        match service {
            Some(service) => tracing::warn!("cannot {service} {}: {error}", self.wards[at].location),
            None => tracing::warn!("{}: {error}", self.wards[at].location),
        }
        let attempts = self.show(at, |table| {
            if let Some(totals) = service.and_then(|service| table.services.get_mut(&service)) {
                *if error.kind() == ErrorKind::Conflict {
                    &mut totals.conflicts
                } else {
                    &mut totals.failures
                } += 1;
            }
            let earlier = table.troubles.extract_if(.., |trouble| trouble.service == service).last();
            let attempts = earlier.map_or(1, |earlier| earlier.attempts.saturating_add(1));
            table.troubles.push(Trouble { service, error, attempts });
            attempts
        });
        self.wards[at].retries.insert(service, Instant::now() + backoff(self.interval, attempts));
    }

    fn recover(&mut self, at: usize, service: Option<Service>) {
        if self.wards[at].retries.remove(&service).is_some() {
            self.show(at, |table| table.troubles.retain(|trouble| trouble.service != service));
        }
    }

    fn show<T>(&self, at: usize, change: impl FnOnce(&mut TableReport) -> T) -> T {
        self.request.monitor.update(|report| change(&mut report.tables[at]))
    }

    fn is_stopped(&self) -> bool {
        self.request.stop.load(Ordering::Relaxed)
    }
}

impl Ward {
    /// Checks what can be checked without the table, so that a wrong option stops the run at its start.
    fn new(Charge { location, mut options }: Charge, of_run: &Options) -> Result<Self> {
        let names = options.get(&keys::MAINTAIN_SERVICES);
        let service = |name: &str| {
            let found = Service::ALL
                .into_iter()
                .find(|service| service.to_string().eq_ignore_ascii_case(name.trim()));
            found.ok_or_else(|| {
                Error::usage(format!("{name:?} is not one of compact, cluster, clean and archive"))
            })
        };
        let mut services = names.split(',').map(service).collect::<Result<Vec<_>>>().context(|| &location)?;
        services.sort();
        services.dedup();
        archive::Settings::resolve(&options).context(|| &location)?;
        options.set(keys::MEMORY.name(), &of_run.memory_cap().to_string())?;
        options.set(keys::THREADS.name(), &of_run.threads().to_string())?;
        // The clean is a job of its own.
        options.set(keys::CLEAN_AUTOMATIC.name(), "false")?;
        Ok(Self { location, options, services, retries: BTreeMap::new(), idle: None })
    }
}

/// `options`, for plans that rewrite no more than `budget`.
fn within(budget: u64, options: &Options) -> Result<Options> {
    // Compaction's limit counts what is written too.
    let limits = [(keys::BUDGET, budget), (keys::COMPACTION_IO, budget.saturating_mul(2))];
    limits.into_iter().try_fold(options.clone(), |options, (key, limit)| {
        let limit = options.given(&key).map_or(limit, |given| given.min(limit));
        options.with(key.name(), &format!("{limit}b"))
    })
}

fn is_quiet(table: &Table, timeline: &Timeline, options: &Options) -> bool {
    let last = timeline.completed_writes().map(|write| write.modified).max();
    last.is_some_and(|last| age(table.clock().as_ref(), last) >= options.get(&keys::MAINTAIN_QUIET))
}

/// Half an interval at first, which is the next round, and twice as long after each failure.
fn backoff(interval: Duration, attempts: u32) -> Duration {
    (interval / 4).saturating_mul(1 << attempts.min(20)).min(LONGEST_BACKOFF)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_up_to_its_limit() {
        let waits =
            [1, 2, 3, 6, u32::MAX].map(|attempts| backoff(Duration::from_secs(60), attempts).as_secs());
        assert_eq!(waits, [30, 60, 120, 900, 900]);
    }
}
