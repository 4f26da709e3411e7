//! Work that is cut up on one thread at a time, done on several, and delivered in order.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::{iter, thread};

use crate::error::{Error, Result};
use crate::slice::decoding;

/// A piece of work, done as its results are asked for.
pub(super) type Task<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

/// Pieces of work, cut as they are asked for.
pub(super) type Tasks<T> = Box<dyn Iterator<Item = Result<Task<T>>> + Send>;

/// The task whose one result `work` makes.
pub(super) fn task<T>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Task<T> {
    Box::new(iter::once_with(work))
}

/// The tasks of one that needs no cutting.
pub(super) fn only<T: 'static>(task: Result<Task<T>>) -> Tasks<T> {
    Box::new(iter::once(task))
}

/// `tasks`, with `step` applied to each result or error on the thread that made it.
pub(super) fn then<T: 'static, U: 'static>(
    tasks: Result<Tasks<T>>,
    step: impl Fn(Result<T>) -> Result<U> + Clone + Send + 'static,
) -> Tasks<U> {
    Box::new(tasks.unwrap_or_else(|error| only(Err(error))).map(move |task| {
        let task = task.unwrap_or_else(|error| self::task(|| Err(error)));
        Ok(Box::new(task.map(step.clone())) as Task<U>)
    }))
}

/// A result, or the end of a task.
type Message<T> = Option<Result<T>>;

/// The results of all tasks, up to the first error. Threads end when this is dropped.
pub(super) struct Ordered<T> {
    started: Receiver<Receiver<Message<T>>>,
    current: Option<Receiver<Message<T>>>,
    failed: bool,
}

impl<T: Send + 'static> Ordered<T> {
    /// About twice `threads` tasks are under way, each with at most `ahead` results that wait.
    pub(super) fn start(tasks: Tasks<T>, threads: usize, ahead: usize) -> Result<Self> {
        let (announce, started) = sync_channel(2 * threads);
        let queue = Arc::new(Mutex::new((tasks, announce)));
        for _ in 0..threads {
            let queue = Arc::clone(&queue);
            thread::Builder::new().name("input".to_owned()).spawn(move || work(&queue, ahead))?;
        }
        Ok(Self { started, current: None, failed: false })
    }
}

type Queue<T> = Mutex<(Tasks<T>, SyncSender<Receiver<Message<T>>>)>;

fn work<T: 'static>(queue: &Queue<T>, ahead: usize) -> Option<()> {
    loop {
        let (sender, receiver) = sync_channel(ahead + 1);
        let mut task = {
            let (tasks, announce) = &mut *queue.lock().ok()?;
            let next = guarded(tasks)?;
            announce.send(receiver).ok()?;
            next.unwrap_or_else(|error| {
                *tasks = Box::new(iter::empty());
                task(|| Err(error))
            })
        };
        while let Some(result) = guarded(&mut task) {
            let failed = result.is_err();
            sender.send(Some(result)).ok().filter(|()| !failed)?;
        }
        sender.send(None).ok()?;
    }
}

/// A panic must not pass for the end of the input.
fn guarded<T>(items: &mut impl Iterator<Item = Result<T>>) -> Option<Result<T>> {
    decoding(|| items.next().transpose()).transpose()
}

impl<T> Iterator for Ordered<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.failed {
            let current = match &self.current {
                Some(current) => current,
                None => self.current.insert(self.started.recv().ok()?),
            };
            match current.recv().unwrap_or_else(|_| Some(Err(Error::failed("an input thread stopped")))) {
                None => self.current = None,
                Some(result) => {
                    self.failed = result.is_err();
                    return Some(result);
                }
            }
        }
        None
    }
}
