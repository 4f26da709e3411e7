//! Committing batches: waiting out conflicts, and keeping the services of one commit at a time running.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::batch::Sealed;
use super::ledger::Ledger;
use super::source::Position;
use super::{Report, Request};
use crate::ambient::{Clock, System, age, rest};
use crate::error::{ErrorKind, Result};
use crate::input::Rejects;
use crate::memory::{self, LEAST_CAP};
use crate::options::{Options, keys};
use crate::schema::TableSchema;
use crate::table::Table;
use crate::timeline::Timeline;
use crate::write::{self, Bookmark, Committed, ServiceReport};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// How often an idle run looks whether the commit with its position has been archived.
const ARCHIVE_CHECKS: Duration = Duration::from_secs(60);

/// How the memory cap is divided.
#[derive(Clone, Copy)]
pub(super) struct Shares {
    pub source: u64,
    write: u64,
    /// Whether services get as much again, and so can run beside the next write.
    overlap: bool,
}

impl Shares {
    pub fn of(options: &Options) -> Result<Self> {
        let cap = options.memory_cap();
        memory::working_bytes(cap)?;
        let overlap = cap >= 8 * LEAST_CAP;
        let write = cap / 8 * if overlap { 3 } else { 6 };
        Ok(Self { source: (cap / 4).max(LEAST_CAP), write: write.max(LEAST_CAP), overlap })
    }
}

pub(super) struct Writer<'a> {
    location: &'a str,
    table: Option<Table>,
    ledger: Option<Arc<Mutex<Ledger>>>,
    options: Options,
    request: &'a Request,
    overlap: bool,
    /// The commit whose services may still run, and the flag that interrupts them.
    serving: Option<(Committed, Arc<AtomicBool>)>,
    archive_checked: Option<Instant>,
    last_notes: Vec<String>,
    report: Report,
}

impl<'a> Writer<'a> {
    pub fn new(
        location: &'a str,
        table: Option<Table>,
        ledger: Option<Ledger>,
        options: &Options,
        request: &'a Request,
        shares: Shares,
    ) -> Result<Self> {
        Ok(Self {
            location,
            table,
            ledger: ledger.map(|ledger| Arc::new(Mutex::new(ledger))),
            options: options.clone().with(keys::MEMORY.name(), &shares.write.to_string())?,
            request,
            overlap: shares.overlap,
            serving: None,
            archive_checked: None,
            last_notes: Vec::new(),
            report: Report::default(),
        })
    }

    pub fn count_skipped(&mut self, messages: u64) {
        self.report.skipped += messages;
    }

    /// Whether `position` is the table's.
    pub fn holds(&self, position: Option<&Position>) -> bool {
        let text = |position: &Position| position.text.clone();
        self.ledger.as_ref().and_then(|ledger| locked(ledger).position().map(text)) == position.map(text)
    }

    /// Whether `position` is worth a commit without rows. Hudi Streamer looks only at the active timeline, so one
    /// that other writers' commits have pushed into the archive is.
    pub fn should_save(&mut self, position: Option<&Position>, is_last: bool) -> Result<bool> {
        if self.serving.as_ref().is_some_and(|(committed, _)| committed.is_finished()) {
            self.await_services(false);
        }
        let (Some(table), Some(ledger)) = (&self.table, &self.ledger) else { return Ok(false) };
        if position.is_some() && !self.holds(position) {
            let schema = TableSchema::load(table, &table.timeline()?)?;
            return Ok(schema.file_schema().fields().len() > schema.meta_columns());
        }
        if position.is_none()
            || (!is_last && self.archive_checked.is_some_and(|at| at.elapsed() < ARCHIVE_CHECKS))
        {
            return Ok(false);
        }
        self.archive_checked = Some(Instant::now());
        Ok(locked(ledger).is_archived(&table.timeline()?))
    }

    pub fn commit(&mut self, batch: &Sealed, position: Option<Position>) -> Result<()> {
        let bookmark =
            Arc::new(Mark { ledger: self.ledger.clone(), position, rejects: batch.rejects.clone() });
        let clock =
            self.table.as_ref().map_or_else(|| Arc::new(System) as _, |table| Arc::clone(table.clock()));
        let (started, mut pause) = (clock.now(), FIRST_PAUSE);
        let report = loop {
            let error = match self.write(batch, &bookmark) {
                Ok(report) => break report,
                Err(error) => error,
            };
            let is_overtaken = self.ledger.as_ref().is_some_and(|ledger| locked(ledger).is_overtaken());
            if error.kind() != ErrorKind::Conflict || is_overtaken {
                return Err(error);
            }
            // Our own compaction or clustering is the likeliest obstacle, and it is sure to end.
            if self.await_services(false) {
                continue;
            }
            let waited = age(clock.as_ref(), started);
            let is_stopped = self.request.stop.load(Ordering::Relaxed);
            if is_stopped || waited >= self.options.get(&keys::INGEST_RETRY_WAIT) {
                return Err(error);
            }
            tracing::warn!("the batch will be tried again: {error}");
            rest(clock.as_ref(), pause, &self.request.stop);
            pause = LONGEST_PAUSE.min(pause * 2);
        };
        if let (Some(ledger), Some(position), Some(time)) =
            (&self.ledger, &bookmark.position, &report.instant)
        {
            locked(ledger).advance(time, position.clone());
        }
        self.account(&report);
        if !self.overlap {
            self.await_services(false);
        }
        Ok(())
    }

    /// Waits for the services, unless the run has failed or been stopped: then they are rolled back.
    pub fn finish(mut self, has_failed: bool) -> Report {
        self.await_services(has_failed);
        self.report
    }

    fn write(&mut self, batch: &Sealed, bookmark: &Arc<Mark>) -> Result<write::Report> {
        if self.serving.as_ref().is_some_and(|(committed, _)| committed.is_finished()) {
            self.await_services(false);
        }
        let mut options = self.options.clone();
        if self.serving.is_some() || self.request.stop.load(Ordering::Relaxed) {
            options.set(keys::SERVICES_ENABLED.name(), "false")?;
        }
        let bookmark = Some(Arc::clone(bookmark) as Arc<dyn Bookmark>);
        let request = write::Request { bookmark, ..write::Request::default() };
        let input = batch.input(&self.request.input);
        let Some(table) = &self.table else {
            let report = write::write(self.location, input, &options, &request)?;
            self.table = write::existing(self.location, &options)?;
            return Ok(report);
        };
        let committed = write::commit(table, input, &options, &request)?;
        let report = committed.report().clone();
        if self.serving.is_none() {
            self.serving = Some((committed, request.interrupted));
        }
        Ok(report)
    }

    /// Says whether there were any to wait for.
    fn await_services(&mut self, interrupts: bool) -> bool {
        let Some((committed, interrupted)) = self.serving.take() else { return false };
        while !committed.is_finished() {
            interrupted.fetch_or(interrupts || self.request.stop.load(Ordering::Relaxed), Ordering::Relaxed);
            System.sleep(Duration::from_millis(2));
        }
        let synchronous = committed.report().services.len();
        self.account_services(&committed.finish().services[synchronous..]);
        true
    }

    fn account(&mut self, write: &write::Report) {
        let write::Report { rows, inserted, updated, deleted, rejected, .. } = *write;
        write
            .notes
            .iter()
            .filter(|note| !self.last_notes.contains(note))
            .for_each(|note| tracing::info!("{note}"));
        self.last_notes.clone_from(&write.notes);
        let time = write.instant.as_deref().unwrap_or_default();
        tracing::info!(
            "committed {time}: {rows} rows ({inserted} inserted, {updated} updated, {deleted} deleted)"
        );
        let total = &mut self.report;
        total.commits += 1;
        total.last_instant.clone_from(&write.instant);
        total.created |= write.created;
        total.rows += rows;
        total.inserted += inserted;
        total.updated += updated;
        total.deleted += deleted;
        total.rejected += rejected;
        self.account_services(&write.services);
        self.request.on_commit.iter().for_each(|hear| hear(write));
    }

    /// A failure has been logged already.
    fn account_services(&mut self, services: &[ServiceReport]) {
        self.report.failed_services += services.iter().filter(|service| service.failed).count() as u64;
        services
            .iter()
            .filter(|service| !service.failed)
            .for_each(|service| tracing::info!("{}", service.summary));
    }
}

/// The position after a batch.
struct Mark {
    ledger: Option<Arc<Mutex<Ledger>>>,
    position: Option<Position>,
    rejects: Rejects,
}

impl Bookmark for Mark {
    fn entries(&self, table: &Table) -> BTreeMap<String, String> {
        let known = self.ledger.as_ref().zip(self.position.as_ref());
        known
            .map(|(ledger, position)| locked(ledger).entries(position, table.config().version))
            .unwrap_or_default()
    }

    fn check(&self, table: &Table, timeline: &Timeline) -> Result<()> {
        // Once the position is past them, that file is all that is left of the bad records.
        self.rejects.sync()?;
        self.ledger.iter().try_for_each(|ledger| locked(ledger).check(table, timeline))
    }
}

fn locked(ledger: &Mutex<Ledger>) -> MutexGuard<'_, Ledger> {
    ledger.lock().unwrap_or_else(PoisonError::into_inner)
}
