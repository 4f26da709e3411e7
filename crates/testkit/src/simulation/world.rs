//! The store's files, the time, and whose turn it is.
//!
//! Each host is a thread, and only one runs at a time. A storage call takes effect at once and its answer takes a
//! while; meanwhile the turn goes to the host whose answer is due first. Reads of base files and logs, which never
//! change, take no time, because a process makes them from several threads in no fixed order.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use chrono::{DateTime, TimeDelta, Utc};
use fastrand::Rng;
use hoodoo::ambient::{Clock, Ids};
use hoodoo_format::instant::Instant;
use hoodoo_format::names::split;
use object_store::{Error, PutMode, Result};
use uuid::Uuid;

use super::model::Model;
use super::{Failure, Record};

/// Past a lease and a heartbeat.
pub const LONG_WHILE: Duration = Duration::from_secs(200);
/// The longest that a request may be on its way after its sender gave up.
const LATEST_ARRIVAL: Duration = Duration::from_secs(10);
const MOST_HOSTS: usize = 4;
/// No run of a few small operations needs as many.
const MOST_CALLS: usize = 200_000;

/// What befalls one storage call. To a read, the first three are all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    FailBefore,
    FailAfter,
    /// It times out, and takes effect some time later.
    ApplyLate,
    CrashBefore,
    CrashAfter,
    /// The process dies with the request on its way.
    CrashWhileLate,
    /// The process stands still after it, for longer than its lease and its heartbeat last.
    Pause,
}

impl Mishap {
    pub const ALL: [Self; 7] = [
        Self::FailBefore,
        Self::FailAfter,
        Self::ApplyLate,
        Self::CrashBefore,
        Self::CrashAfter,
        Self::CrashWhileLate,
        Self::Pause,
    ];

    /// Whether a file can appear after others have cleared up.
    pub fn is_belated(self) -> bool {
        matches!(self, Self::ApplyLate | Self::CrashWhileLate | Self::Pause)
    }
}

/// One of a process's calls, each kind counted from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Write(usize),
    Read(usize),
    DataRead(usize),
    /// The one that creates a completed file on the table's timeline.
    Completion,
}

#[derive(Clone, Debug)]
pub struct Object {
    pub bytes: Bytes,
    pub modified: DateTime<Utc>,
    pub version: u64,
}

#[derive(Clone, Debug)]
pub enum Change {
    Put(Bytes, PutMode),
    Delete,
}

#[derive(Clone, Debug)]
pub struct State {
    pub files: BTreeMap<String, Object>,
    pub model: Model,
    pub random: Rng,
    pub record: Record,
    /// Whether any call has met a mishap that [`Mishap::is_belated`].
    pub had_belated: bool,
    now: DateTime<Utc>,
    versions: u64,
    processes: usize,
    /// When each host's next step is due, while it has one.
    due: [Option<DateTime<Utc>>; MOST_HOSTS],
    turn: usize,
    on_their_way: Vec<(DateTime<Utc>, usize, String, Change)>,
    problem: Option<String>,
}

impl State {
    pub fn new(model: Model) -> Self {
        Self {
            files: BTreeMap::new(),
            model,
            random: Rng::with_seed(0),
            record: Record::default(),
            had_belated: false,
            now: DateTime::from_timestamp(1_800_000_000, 0).unwrap(),
            versions: 0,
            processes: 0,
            due: [None; MOST_HOSTS],
            turn: 0,
            on_their_way: Vec::new(),
            problem: None,
        }
    }

    pub fn note(&mut self, line: String) {
        self.record.trace.push(line);
    }

    pub fn count(&mut self, event: impl Into<String>, times: u64) {
        if times > 0 {
            *self.record.tally.entry(event.into()).or_default() += times;
        }
    }

    /// Keeps the first broken promise.
    pub fn expect(&mut self, checked: Result<(), String>) {
        if let Err(problem) = checked {
            self.note(format!("BROKEN: {problem}"));
            self.problem.get_or_insert(problem);
        }
    }

    /// Lets time pass, and the requests that are on their way arrive.
    pub fn advance(&mut self, to: DateTime<Utc>) {
        self.on_their_way.sort_by_key(|(arrival, ..)| std::cmp::Reverse(*arrival));
        while let Some((arrival, process, path, change)) =
            self.on_their_way.pop_if(|(arrival, ..)| *arrival <= to)
        {
            self.now = self.now.max(arrival);
            self.note(format!("{process}: a late request arrives for {path}"));
            let _ = self.apply(process, &path, change);
        }
        self.now = self.now.max(to);
    }

    pub fn wait(&mut self, duration: Duration) {
        self.advance(self.now + duration);
    }

    /// Returns the file's new version.
    pub fn apply(&mut self, process: usize, path: &str, change: Change) -> Result<u64> {
        let Change::Put(bytes, mode) = change else {
            return self.files.remove(path).map(|_| 0).ok_or_else(|| not_found(path));
        };
        let found = self.files.get(path).map(|object| object.version.to_string());
        match mode {
            PutMode::Create if found.is_some() => {
                return Err(Error::AlreadyExists { path: path.to_owned(), source: "it exists".into() });
            }
            PutMode::Update(expected) if expected.e_tag != found => {
                return Err(Error::Precondition { path: path.to_owned(), source: "it has changed".into() });
            }
            _ => {}
        }
        self.versions += 1;
        self.files.insert(path.to_owned(), Object { bytes, modified: self.now, version: self.versions });
        if let Some(instant) = on_timeline(path).filter(|_| found.is_none()) {
            let observed = self.model.observe(process, &instant);
            self.expect(observed);
        }
        Ok(self.versions)
    }
}

fn on_timeline(path: &str) -> Option<Instant> {
    let (folder, name) = split(path);
    Instant::parse(name).filter(|_| matches!(folder, ".hoodie" | ".hoodie/timeline"))
}

pub fn not_found(path: &str) -> Error {
    Error::NotFound { path: path.to_owned(), source: "there is no such file".into() }
}

fn injected() -> Error {
    Error::Generic { store: "simulated", source: "the request timed out".into() }
}

#[derive(Debug)]
pub struct World {
    state: Mutex<State>,
    turns: [Condvar; MOST_HOSTS],
}

impl World {
    pub fn new(mut state: State, seed: u64) -> Arc<Self> {
        (state.random, state.record) = (Rng::with_seed(seed), Record::default());
        Arc::new(Self { state: Mutex::new(state), turns: Default::default() })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `work` on each of `hosts` hosts, in turns, until all have ended.
    pub fn run(&self, hosts: usize, work: impl Fn(usize) + Sync) {
        let mut state = self.state();
        (state.due, state.turn) = (std::array::from_fn(|host| (host < hosts).then_some(state.now)), 0);
        drop(state);
        let live = |host: usize| {
            drop(self.await_turn(self.state(), host));
            let ended = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(host)));
            let mut state = self.state();
            state.expect(ended.map_err(|_| format!("host {host} panicked")));
            state.due[host] = None;
            self.pass_turn(&mut state);
        };
        std::thread::scope(|scope| {
            (1..hosts).for_each(|host| drop(scope.spawn(move || live(host))));
            live(0);
        });
    }

    /// A new process on `host`, whose clock is ahead by `skew`.
    pub fn spawn(
        self: &Arc<Self>,
        host: usize,
        skew: TimeDelta,
        mishaps: Vec<(Call, Mishap)>,
    ) -> Arc<Process> {
        let mut state = self.state();
        state.processes += 1;
        Arc::new(Process {
            world: Arc::clone(self),
            number: state.processes,
            host,
            skew,
            latency: Duration::from_micros(100 << state.random.u32(..9)),
            ids: Mutex::new(state.random.fork()),
            mishaps,
            calls: Default::default(),
            met_mishap: AtomicBool::new(false),
            has_ended: AtomicBool::new(false),
        })
    }

    pub fn outcome(&self) -> Result<Record, Failure> {
        let mut state = self.state();
        let record = std::mem::take(&mut state.record);
        match state.problem.take() {
            Some(problem) => Err(Failure { problem, trace: record.trace }),
            None => Ok(record),
        }
    }

    fn await_turn<'a>(&self, state: MutexGuard<'a, State>, host: usize) -> MutexGuard<'a, State> {
        self.turns[host].wait_while(state, |state| state.turn != host).unwrap_or_else(PoisonError::into_inner)
    }

    fn pass_turn(&self, state: &mut State) {
        let waiting = state.due.iter().zip(0..).filter_map(|(due, host)| Some(((*due)?, host)));
        let Some((due, host)) = waiting.min() else { return };
        state.advance(due);
        if std::mem::replace(&mut state.turn, host) != host {
            self.turns[host].notify_all();
        }
    }
}

/// One run of one verb, with the store, clock and ids as it meets them.
pub struct Process {
    pub world: Arc<World>,
    pub number: usize,
    host: usize,
    skew: TimeDelta,
    latency: Duration,
    ids: Mutex<Rng>,
    mishaps: Vec<(Call, Mishap)>,
    /// Its writes, reads and data reads so far.
    calls: [AtomicUsize; 3],
    met_mishap: AtomicBool,
    has_ended: AtomicBool,
}

impl Process {
    /// Every call that it has made.
    pub fn calls(&self) -> impl Iterator<Item = Call> + use<> {
        let [writes, reads, data_reads] = self.calls.each_ref().map(|count| 0..count.load(SeqCst));
        writes.map(Call::Write).chain(reads.map(Call::Read)).chain(data_reads.map(Call::DataRead))
    }

    pub fn met_mishap(&self) -> bool {
        self.met_mishap.load(SeqCst)
    }

    /// Makes every later call fail, and says whether a crash had done so already.
    pub fn end(&self) -> bool {
        self.has_ended.swap(true, SeqCst)
    }

    pub fn write(&self, path: &str, change: Change) -> Result<u64> {
        let mut state = self.turn()?;
        let is_put = matches!(change, Change::Put(..));
        let completes = is_put && on_timeline(path).is_some_and(|instant| instant.is_completed());
        let call = Call::Write(self.calls[0].fetch_add(1, SeqCst));
        let mishap = self.mishap(&mut state, |it| it == call || (completes && it == Call::Completion));
        state.note(format!("{}: {} {path}", self.number, if is_put { "put" } else { "delete" }));
        let result = match mishap {
            None | Some(Mishap::Pause) => state.apply(self.number, path, change),
            Some(Mishap::FailBefore | Mishap::CrashBefore) => Err(injected()),
            Some(Mishap::FailAfter | Mishap::CrashAfter) => {
                let _ = state.apply(self.number, path, change);
                Err(injected())
            }
            Some(Mishap::ApplyLate | Mishap::CrashWhileLate) => {
                let delay = LATEST_ARRIVAL / (1 << state.random.u32(..12));
                let arrival = state.now + delay;
                state.on_their_way.push((arrival, self.number, path.to_owned(), change));
                Err(injected())
            }
        };
        self.await_answer(state, mishap);
        result
    }

    pub fn read<T>(&self, verb: &str, path: &str, read: impl FnOnce(&State) -> Result<T>) -> Result<T> {
        let mut state = self.turn()?;
        let call = Call::Read(self.calls[1].fetch_add(1, SeqCst));
        let mishap = self.mishap(&mut state, |it| it == call);
        state.note(format!("{}: {verb} {path}", self.number));
        let result =
            if matches!(mishap, None | Some(Mishap::Pause)) { read(&state) } else { Err(injected()) };
        self.await_answer(state, mishap);
        result
    }

    pub fn read_data<T>(&self, read: impl FnOnce(&State) -> Result<T>) -> Result<T> {
        let mut state = self.turn()?;
        let call = Call::DataRead(self.calls[2].fetch_add(1, SeqCst));
        self.mishap(&mut state, |it| it == call).map_or_else(|| read(&state), |_| Err(injected()))
    }

    fn turn(&self) -> Result<MutexGuard<'_, State>> {
        let is_alive = || if self.has_ended.load(SeqCst) { Err(injected()) } else { Ok(()) };
        is_alive()?;
        let mut state = self.world.await_turn(self.world.state(), self.host);
        if state.record.trace.len() > MOST_CALLS {
            state.expect(Err(format!("process {} does not end", self.number)));
            self.end();
        }
        is_alive().map(|()| state)
    }

    fn mishap(&self, state: &mut State, is_this_call: impl Fn(Call) -> bool) -> Option<Mishap> {
        let &(_, mishap) = self.mishaps.iter().find(|(call, _)| is_this_call(*call))?;
        state.note(format!("{}: meets {mishap:?}", self.number));
        state.count(format!("{mishap:?}"), 1);
        state.had_belated |= mishap.is_belated();
        self.met_mishap.store(true, SeqCst);
        if matches!(mishap, Mishap::CrashBefore | Mishap::CrashAfter | Mishap::CrashWhileLate) {
            self.end();
        }
        Some(mishap)
    }

    fn await_answer(&self, mut state: MutexGuard<'_, State>, mishap: Option<Mishap>) {
        let delay = match state.random.u32(..100) {
            _ if mishap == Some(Mishap::Pause) => LONG_WHILE,
            0 => Duration::from_millis(state.random.u64(..4000)),
            _ => self.latency,
        };
        self.stand_still(state, delay);
    }

    fn stand_still(&self, mut state: MutexGuard<'_, State>, duration: Duration) {
        state.due[self.host] = Some(state.now + duration);
        self.world.pass_turn(&mut state);
        drop(self.world.await_turn(state, self.host));
    }
}

impl std::fmt::Debug for Process {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "process {}", self.number)
    }
}

impl Clock for Process {
    fn now(&self) -> DateTime<Utc> {
        self.world.state().now + self.skew
    }

    fn sleep(&self, duration: Duration) {
        if let Ok(state) = self.turn() {
            self.stand_still(state, duration);
        }
    }
}

impl Ids for Process {
    fn uuid(&self) -> Uuid {
        uuid::Builder::from_random_bytes(self.ids.lock().unwrap().u128(..).to_le_bytes()).into_uuid()
    }

    fn host(&self) -> Option<String> {
        Some(format!("host-{}.invalid", self.host))
    }
}
