//! The table services that follow a commit. The commit stands whatever becomes of them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::{self, JoinHandle};

use hoodoo_format::instant::Action;

use super::pipeline::{Pipeline, Service, Timing};
use super::report::ServiceReport;
use crate::cluster::{self, Mode, Status};
use crate::error::Result;
use crate::options::{Options, keys};
use crate::table::Table;
use crate::timeline::Timeline;
use crate::txn::Session;
use crate::{archive, clean, compact};

#[derive(Clone, Copy)]
enum Step {
    Compact(Service),
    Cluster(Service),
    Clean,
    Archive,
}

pub(super) struct Runner {
    pipeline: Pipeline,
    options: Options,
    clean: clean::Settings,
    archive: archive::Settings,
    interrupted: Arc<AtomicBool>,
}

impl Runner {
    /// Checks the services' options, so that a wrong one fails before the write.
    pub fn new(pipeline: &Pipeline, options: &Options, interrupted: &Arc<AtomicBool>) -> Result<Self> {
        Ok(Self {
            pipeline: pipeline.clone(),
            options: options.clone(),
            clean: clean::Settings::resolve(options)?,
            archive: archive::Settings::resolve(options)?,
            interrupted: Arc::clone(interrupted),
        })
    }

    /// Runs the synchronous services, and starts the others.
    pub fn run(self, table: Table) -> (Vec<ServiceReport>, Option<JoinHandle<Vec<ServiceReport>>>) {
        let services = self.pipeline.services;
        // Making a plan is quick, so a service that only schedules does it at once.
        let timing = |service: Service| {
            if service.schedule && service.execute == Timing::Never {
                Timing::Synchronous
            } else {
                service.execute
            }
        };
        let steps = [
            (Step::Compact(services.compaction), timing(services.compaction)),
            (Step::Cluster(services.clustering), timing(services.clustering)),
            (Step::Clean, services.clean),
            (Step::Archive, services.clean),
        ];
        let has_background = steps.iter().any(|(_, timing)| *timing == Timing::Asynchronous);
        let take_all = move |wanted| {
            let due = steps.iter().filter(|(_, timing)| *timing == wanted);
            due.filter_map(|(step, _)| self.take(*step, &table)).collect()
        };
        (
            take_all(Timing::Synchronous),
            has_background.then(|| thread::spawn(move || take_all(Timing::Asynchronous))),
        )
    }

    fn take(&self, step: Step, table: &Table) -> Option<ServiceReport> {
        let (service, result) = match step {
            Step::Compact(service) => ("compaction", self.compact(table, service)),
            Step::Cluster(service) => ("clustering", self.cluster(table, service)),
            Step::Clean if self.clean.automatic => {
                let report = self.in_session(table, |session| clean::run(session, &self.clean));
                ("clean", report.map(|report| (!report.is_empty()).then(|| report.to_string())))
            }
            Step::Archive if self.archive.automatic => {
                let report = self.in_session(table, |session| archive::run(session, &self.archive));
                ("archive", report.map(|report| (!report.is_empty()).then(|| report.to_string())))
            }
            Step::Clean | Step::Archive => return None,
        };
        match result {
            Ok(summary) => summary.map(|summary| ServiceReport { service, failed: false, summary }),
            Err(error) => {
                tracing::warn!("the write is committed, but the {service} after it failed: {error}");
                Some(ServiceReport { service, failed: true, summary: error.to_string() })
            }
        }
    }

    fn in_session<T: Send>(
        &self,
        table: &Table,
        work: impl FnOnce(&Session) -> Result<T> + Send,
    ) -> Result<T> {
        let session = Session::new(table, &self.options, Arc::clone(&self.interrupted))?;
        self.options.thread_pool()?.install(|| work(&session))
    }

    fn compact(&self, table: &Table, service: Service) -> Result<Option<String>> {
        let Some(mode) = mode(service.schedule, service.execute) else { return Ok(None) };
        let request = compact::Request {
            mode,
            when: compact::When::Due,
            interrupted: Arc::clone(&self.interrupted),
            ..Default::default()
        };
        let report = compact::compact(table, &self.on_threads(self.pipeline.tasks.compaction)?, &request)?;
        Ok(report.compactions.last().map(|last| match last.status {
            compact::Status::Scheduled => format!("Scheduled a compaction of {} logs.", last.logs),
            _ => format!("Compacted {} logs.", report.compactions.iter().map(|done| done.logs).sum::<u64>()),
        }))
    }

    fn cluster(&self, table: &Table, service: Service) -> Result<Option<String>> {
        let is_due = service.schedule
            && writes_since_clustering(&table.timeline()?)? >= self.options.get(&keys::CLUSTERING_COMMITS);
        let Some(mode) = mode(is_due, service.execute) else { return Ok(None) };
        let request =
            cluster::Request { mode, interrupted: Arc::clone(&self.interrupted), ..Default::default() };
        let report = cluster::cluster(table, &self.on_threads(self.pipeline.tasks.clustering)?, &request)?;
        Ok(report.clusterings.last().map(|last| match last.status {
            Status::Scheduled => format!("Scheduled a clustering of {} files.", last.before.files),
            _ => format!("Clustered {} files into {}.", report.before.files, report.after.files),
        }))
    }

    fn on_threads(&self, tasks: usize) -> Result<Options> {
        self.options.clone().with(keys::THREADS.name(), &tasks.to_string())
    }
}

fn mode(schedule: bool, execute: Timing) -> Option<Mode> {
    match (schedule, execute != Timing::Never) {
        (true, true) => Some(Mode::ScheduleAndExecute),
        (true, false) => Some(Mode::Schedule),
        (false, true) => Some(Mode::Execute),
        (false, false) => None,
    }
}

/// The completed writes after the last clustering, be that pending or done.
pub(crate) fn writes_since_clustering(timeline: &Timeline) -> Result<usize> {
    let mut count = 0;
    for entry in timeline.entries().iter().rev() {
        if entry.requested_as == Action::Clustering || timeline.clustering_plan(entry)?.is_some() {
            break;
        }
        count += usize::from(entry.is_completed() && entry.action.writes_data());
    }
    Ok(count)
}
