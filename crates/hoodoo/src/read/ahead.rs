//! Sequences made on several threads, and delivered one after another.

use std::sync::mpsc::{Receiver, SendError, SyncSender, sync_channel};
use std::thread;

use crate::error::{Error, Result};

/// An item, or the end of an input's sequence.
type Message<T> = Option<Result<T>>;

/// The items of each input's sequence, in the inputs' order. Threads take the inputs in turns.
pub(super) struct Ahead<T> {
    threads: Vec<Receiver<Message<T>>>,
    inputs: std::ops::Range<usize>,
}

impl<T: Send + 'static> Ahead<T> {
    /// Each thread waits once it is `most_ahead` items ahead, and ends when nobody wants its next one.
    pub(super) fn start<I: Send + 'static, S: Iterator<Item = Result<T>>>(
        inputs: Vec<I>,
        threads: usize,
        most_ahead: usize,
        open: impl Fn(I) -> Result<S> + Clone + Send + 'static,
    ) -> Result<Self> {
        let count = inputs.len();
        let mut shares: Vec<Vec<I>> = std::iter::repeat_with(Vec::new).take(threads).collect();
        inputs.into_iter().enumerate().for_each(|(index, input)| shares[index % threads].push(input));
        let start = |share: Vec<I>| {
            let ((sender, receiver), open) = (sync_channel(most_ahead), open.clone());
            thread::Builder::new()
                .spawn(move || share.into_iter().try_for_each(|input| send(open(input), &sender)))?;
            Ok(receiver)
        };
        Ok(Self { threads: shares.into_iter().map(start).collect::<Result<_>>()?, inputs: 0..count })
    }
}

fn send<T>(
    sequence: Result<impl Iterator<Item = Result<T>>>,
    sender: &SyncSender<Message<T>>,
) -> Result<(), SendError<Message<T>>> {
    match sequence {
        Ok(mut items) => items.try_for_each(|item| sender.send(Some(item)))?,
        Err(error) => sender.send(Some(Err(error)))?,
    }
    sender.send(None)
}

impl<T> Iterator for Ahead<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.inputs.is_empty() {
            match self.threads[self.inputs.start % self.threads.len()].recv() {
                Ok(None) => self.inputs.start += 1,
                Ok(item) => return item,
                Err(_) => return Some(Err(Error::failed("a reading thread stopped"))),
            }
        }
        None
    }
}
