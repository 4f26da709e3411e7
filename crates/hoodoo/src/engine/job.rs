//! A run that stops after planning, so that its caller can execute the tasks and then have it commit.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use super::{Engine, Event, Task};
use crate::error::{Error, Result};

/// As much as a main thread has.
const STACK_BYTES: usize = 8 << 20;

/// A run on a thread of its own, whose engine is the caller. Its heartbeat goes on while it waits.
///
/// Dropped while it waits for events, it rolls back in the background.
///
/// ```no_run
/// use hoodoo::cluster::{Plans, Request, cluster};
/// use hoodoo::engine::{Job, Step};
/// use hoodoo::{Options, Table, worker};
///
/// let job = Job::start(4, |engine| {
///     let request = Request { plans: Plans::Next, engine: Some(engine), ..Request::default() };
///     cluster(&Table::open("/data/trips")?, &Options::default(), &request)
/// })?;
/// let report = loop {
///     match job.wait()? {
///         Step::Execute(tasks) => {
///             let events = tasks.iter().map(|task| worker::execute(task, &Options::default(), Default::default()));
///             job.commit(events.collect::<Result<_, _>>()?);
///         }
///         Step::Done(report) => break report,
///     }
/// };
/// # Ok::<(), hoodoo::Error>(())
/// ```
pub struct Job<R> {
    steps: Receiver<Result<Step<R>>>,
    replies: Sender<Result<Vec<Event>>>,
}

/// How far a job has come.
pub enum Step<R> {
    /// A plan is inflight. The job waits for [`Job::commit`] or [`Job::abort`].
    Execute(Vec<Task>),
    /// The job has ended with this report.
    Done(R),
}

struct Caller<R> {
    slots: usize,
    steps: Sender<Result<Step<R>>>,
    replies: Mutex<Receiver<Result<Vec<Event>>>>,
}

impl<R: Send> Engine for Caller<R> {
    fn slots(&self) -> usize {
        self.slots
    }

    fn run(&self, tasks: Vec<Task>) -> Result<Vec<Event>> {
        let replies = self.replies.lock().unwrap_or_else(PoisonError::into_inner);
        let reply = self.steps.send(Ok(Step::Execute(tasks))).ok().and_then(|()| replies.recv().ok());
        reply.unwrap_or_else(|| Err(Error::failed("the job was dropped before its commit")))
    }
}

impl<R: Send + 'static> Job<R> {
    /// Starts `run`, which puts the engine that it is given into its request. `slots` is as in
    /// [`Engine::slots`].
    pub fn start(
        slots: usize,
        run: impl FnOnce(Arc<dyn Engine>) -> Result<R> + Send + 'static,
    ) -> Result<Self> {
        let ((report, steps), (replies, awaited)) = (channel(), channel());
        let engine = Arc::new(Caller { slots, steps: report.clone(), replies: Mutex::new(awaited) });
        thread::Builder::new().name("job".to_owned()).stack_size(STACK_BYTES).spawn(move || {
            // Nobody may be waiting any more.
            let _ = report.send(run(engine).map(Step::Done));
        })?;
        Ok(Self { steps, replies })
    }

    /// Waits for the next step. An error ends the job.
    pub fn wait(&self) -> Result<Step<R>> {
        self.steps.recv().map_err(|_| ended())?
    }

    /// The same, but gives `None` once `limit` has passed.
    pub fn wait_for(&self, limit: Duration) -> Result<Option<Step<R>>> {
        match self.steps.recv_timeout(limit) {
            Ok(step) => step.map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(ended()),
        }
    }

    /// Hands over what the tasks reported. The next step tells whether they were committed.
    pub fn commit(&self, events: Vec<Event>) {
        // If the job has ended, the next step says so.
        let _ = self.replies.send(Ok(events));
    }

    /// Has the plan rolled back. The next step is `cause`, with what became of the plan.
    pub fn abort(&self, cause: Error) {
        let _ = self.replies.send(Err(cause));
    }
}

fn ended() -> Error {
    Error::failed("the job has ended without a result")
}
