//! The verbs that simulated processes run, and what each must come to.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchIterator, StringArray};
use chrono::TimeDelta;
use hoodoo::cluster::{Mode, Status};
use hoodoo::input::Input;
use hoodoo::storage::Storage;
use hoodoo::verify::Kind as Finding;
use hoodoo::{Error, ErrorKind, Options, Result, Table};
use hoodoo::{archive, clean, cluster, compact, read, restore, rollback, savepoint, verify, write};

use super::consumer::Consumer;
use super::model::{Effect, Rows, texts};
use super::store::Store;
use super::tables::{Kind, rows};
use super::world::{Call, LONG_WHILE, Mishap, Process, World};
use crate::table::row_texts;

pub type Setting = (&'static str, &'static str);

/// Short retention, so that a few commits bring every service into play.
const SETTINGS: [Setting; 9] = [
    ("hoodoo.threads", "1"),
    ("hoodoo.memory", "512MiB"),
    ("hoodie.parquet.compression.codec", "snappy"),
    ("clean.async.enabled", "false"),
    ("clean.retain_commits", "2"),
    ("archive.min_commits", "3"),
    ("archive.max_commits", "4"),
    ("compaction.delta_commits", "2"),
    ("hoodie.compact.inline", "true"),
];
const LEASE: [Setting; 3] = [
    ("hoodie.write.lock.provider", "org.apache.hudi.client.transaction.lock.StorageBasedLockProvider"),
    ("hoodie.write.lock.storage.validity.timeout.secs", "60"),
    ("hoodie.write.lock.wait_time_ms", "70000"),
];

#[derive(Clone, Debug)]
pub enum Operation {
    Write {
        effect: Effect,
        rows: Rows,
        fills_small_files: bool,
        runs_services: bool,
    },
    Cluster {
        mode: Mode,
        sorts: bool,
    },
    Compact(Mode),
    Clean,
    Archive,
    RollBack(rollback::Target),
    Savepoint,
    Restore,
    Read,
    /// The stage's one consumer catches up.
    Stream,
}

impl Operation {
    pub fn write(effect: Effect, rows: Rows) -> Self {
        Self::Write { effect, rows, fills_small_files: false, runs_services: false }
    }

    fn settings(&self) -> Vec<Setting> {
        match self {
            Self::Write { effect, fills_small_files, runs_services, .. } => vec![
                match effect {
                    Effect::Upsert => ("write.operation", "upsert"),
                    Effect::Insert => ("write.operation", "insert"),
                    Effect::Delete => ("write.operation", "delete"),
                    Effect::Overwrite => ("write.operation", "insert_overwrite"),
                },
                ("hoodie.parquet.small.file.limit", if *fills_small_files { "" } else { "0" }),
                ("hoodie.table.services.enabled", if *runs_services { "true" } else { "false" }),
            ],
            Self::Cluster { sorts: true, .. } => vec![("clustering.plan.strategy.sort.columns", "ts")],
            _ => Vec::new(),
        }
    }
}

pub fn input(rows: &Rows) -> Input {
    let columns: [(_, ArrayRef, _); 3] = [
        ("id", Arc::new(Int64Array::from_iter_values(rows.keys().copied())), true),
        ("city", Arc::new(StringArray::from_iter_values(rows.values().map(|row| row.city))), true),
        ("ts", Arc::new(Int64Array::from_iter_values(rows.values().map(|row| row.ts))), true),
    ];
    let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
    Input::batches(RecordBatchIterator::new([Ok(batch.clone())], batch.schema()))
}

/// A world with a table in it.
pub struct Stage {
    pub world: Arc<World>,
    pub kind: &'static Kind,
    /// Whether the lock is a lease. The other kind, a file, outlasts a holder that crashed on another host.
    has_lease: bool,
    consumer: Mutex<Consumer>,
}

impl Stage {
    pub fn new(world: Arc<World>, kind: &'static Kind, has_lease: bool) -> Self {
        Self { world, kind, has_lease, consumer: Mutex::default() }
    }

    pub fn alone(&self, work: impl Fn() + Sync) {
        self.world.run(1, |_| work());
    }

    pub fn spawn(&self, mishaps: Vec<(Call, Mishap)>) -> Arc<Process> {
        self.world.spawn(0, TimeDelta::zero(), mishaps)
    }

    /// Runs `operation`, and tells the model of a write.
    pub fn run(&self, process: &Arc<Process>, operation: &Operation) -> Result<()> {
        let number = process.number;
        self.world.state().note(format!("{number}: BEGINS {operation:?}"));
        if let Operation::Write { effect, rows, .. } = operation {
            self.world.state().model.announce(number, *effect, rows.clone());
        }
        let result = self.carry_out(process, operation);
        let has_crashed = process.end();
        let mut state = self.world.state();
        state.note(format!("{number}: ENDS {result:?}"));
        if let Operation::Write { .. } = operation {
            let is_unclear =
                |error: &Error| has_crashed || error.to_string().contains("may or may not have committed");
            let told =
                result.as_ref().map_or_else(|error| (!is_unclear(error)).then_some(false), |()| Some(true));
            let concluded = state.model.conclude(number, told);
            state.expect(concluded);
        }
        result
    }

    /// Runs `operation` with nothing in its way.
    pub fn must(&self, operation: &Operation) {
        let result = self.run(&self.spawn(Vec::new()), operation);
        self.world.state().expect(result.map_err(|error| format!("{operation:?} failed: {error}")));
    }

    /// The table's rows, sorted.
    pub fn rows(&self) -> Vec<String> {
        let read = self.open(&self.spawn(Vec::new())).and_then(|table| self.read(&table));
        let problem = read.as_ref().map(drop).map_err(|error| format!("the table cannot be read: {error}"));
        self.world.state().expect(problem);
        read.unwrap_or_default()
    }

    pub fn expect_rows(&self, allowed: &[&[String]], when: &str) {
        let found = self.rows();
        if !allowed.contains(&&found[..]) {
            self.world.state().expect(Err(format!("{when}, the table has {found:?} and not {allowed:?}")));
        }
    }

    /// Checks that once every lease has run out, ordinary runs leave the table with `rows` and nothing else.
    pub fn expect_recovery(&self, rows_before: &[String]) {
        self.world.state().wait(LONG_WHILE);
        self.expect_rows(&[rows_before], "before the next runs");
        self.must(&Operation::Cluster { mode: Mode::Execute, sorts: false });
        self.must(&Operation::Compact(Mode::Execute));
        let last = rows([i64::from(i32::MAX)], 1);
        let mut expected = [rows_before, &texts(&last)].concat();
        expected.sort();
        self.must(&Operation::Write {
            effect: Effect::Insert,
            rows: last,
            fills_small_files: false,
            runs_services: true,
        });
        self.expect_rows(&[&expected], "after the next runs");
        let audit = self.audit().unwrap_or_else(|error| Some(error.to_string()));
        self.world.state().expect(audit.map_or(Ok(()), |found| Err(format!("the next runs leave {found}"))));
    }

    fn audit(&self) -> Result<Option<String>> {
        let table = self.open(&self.spawn(Vec::new()))?;
        if let Some(entry) = table.timeline()?.pending().next() {
            return Ok(Some(format!("the {} pending", entry.instant)));
        }
        let findings = verify::verify(&table, &self.options(&[]))?.findings;
        let state = self.world.state();
        // A file that lands after its rollback stays, unread, until archival is about to pass its time.
        let finding =
            findings.iter().find(|finding| !(state.had_belated && finding.kind == Finding::Leftover));
        let is_scratch =
            |path: &&String| path.starts_with(".hoodie/.temp/") || path.starts_with(".hoodie/.heartbeat/");
        let scratch = state.files.keys().find(is_scratch).filter(|_| !state.had_belated);
        Ok(finding.map(|finding| format!("{finding:?}")).or(scratch.cloned()))
    }

    pub fn open(&self, process: &Arc<Process>) -> Result<Table> {
        let storage = Storage::over(Arc::new(Store(Arc::clone(process))), "s3://simulated/table");
        Ok(Table::over(storage)?.with_clock(Arc::clone(process) as _).with_ids(Arc::clone(process) as _))
    }

    pub fn options(&self, own: &[Setting]) -> Options {
        let lock = LEASE.iter().filter(|_| self.has_lease);
        let settings = SETTINGS.iter().chain(lock).chain(own).copied().chain(self.kind.lasting_settings());
        settings.fold(Options::default(), |options, (key, value)| options.with(key, value).unwrap())
    }

    fn read(&self, table: &Table) -> Result<Vec<String>> {
        let query =
            read::Query { columns: ["id", "city", "ts"].map(str::to_owned).into(), ..Default::default() };
        let batches = read::snapshot(table, &query, &self.options(&[]))?.collect::<Result<Vec<_>>>()?;
        let mut rows: Vec<_> = batches.iter().flat_map(row_texts).collect();
        rows.sort();
        Ok(rows)
    }

    fn carry_out(&self, process: &Arc<Process>, operation: &Operation) -> Result<()> {
        let (table, options) = (&self.open(process)?, &self.options(&operation.settings()));
        let count = |event, times: usize| self.world.state().count(event, times as u64);
        match operation {
            Operation::Write { rows, .. } => {
                let report = write::commit(table, input(rows), options, &Default::default())?.finish();
                self.world.state().note(format!("{}: SERVICES {:?}", process.number, report.services));
                count("writes", 1);
                count("retries", report.retries as usize);
            }
            Operation::Cluster { mode, .. } => {
                // A run that stood still while it started a plan cannot be told from a Java job's.
                let request = cluster::Request {
                    mode: *mode,
                    take_over_after: Some(Duration::from_secs(150)),
                    ..Default::default()
                };
                for clustering in allow_stale(cluster::cluster(table, options, &request), *mode)?.clusterings
                {
                    count("clusterings", usize::from(clustering.status == Status::Committed));
                    count("dropped groups", clustering.dropped.len());
                }
            }
            Operation::Compact(mode) => {
                let options = &options.clone().with("compaction.timeout.seconds", "150")?;
                let report = compact::compact(
                    table,
                    options,
                    &compact::Request { mode: *mode, ..Default::default() },
                )?;
                count(
                    "compactions",
                    report.compactions.iter().filter(|it| it.status == compact::Status::Committed).count(),
                );
            }
            Operation::Clean => {
                count("cleans", clean::clean(table, options, &Default::default())?.instants.len())
            }
            Operation::Archive => count(
                "archived instants",
                archive::archive(table, options, &Default::default())?.archived.len(),
            ),
            Operation::RollBack(target) => {
                rollback::rollback(
                    table,
                    options,
                    &rollback::Request { target: target.clone(), dry_run: false },
                )?;
            }
            Operation::Savepoint => drop(savepoint::create(table, options, &Default::default())?),
            Operation::Restore => drop(restore::restore(table, options, &Default::default())?),
            Operation::Read => {
                let first = self.world.state().model.states.len() - 1;
                self.expect_state(first, &self.read(table)?, "a read");
                count("reads", 1);
            }
            Operation::Stream => {
                let model = self.world.state().model.clone();
                let mut consumer = self.consumer.lock().unwrap();
                if consumer.catch_up(table, options, model.is_by_event_time)? {
                    self.expect_state(model.states.len() - 1, &consumer.rows(), "the stream");
                    count("streams caught up", 1);
                } else {
                    count("streams told of a gap", 1);
                }
                let repeated = consumer.repeated.take();
                self.world
                    .state()
                    .expect(repeated.map_or(Ok(()), |row| Err(format!("{row} was streamed twice"))));
            }
        }
        Ok(())
    }

    /// Checks that the table has held `found` at some time since its `first` state.
    fn expect_state(&self, first: usize, found: &[String], source: &str) {
        let mut state = self.world.state();
        if !state.model.states[first..].iter().any(|rows| texts(rows) == found) {
            let now = texts(state.model.current());
            state.expect(Err(format!("{source} gave {found:?}, which the table never held; it has {now:?}")));
        }
    }
}

/// Executing a plan whose input has changed drops it and says so, which is as good as finishing it.
fn allow_stale(result: Result<cluster::Report>, mode: Mode) -> Result<cluster::Report> {
    match result {
        Err(error)
            if mode == Mode::Execute
                && error.kind() == ErrorKind::Conflict
                && error.to_string().contains("was dropped") =>
        {
            Ok(cluster::Report::default())
        }
        result => result,
    }
}
