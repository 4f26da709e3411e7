//! The threads that read splits. Each waits once its split has enough batches that nobody has taken.

use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use super::Settings;
use super::shape::{Piece, Shape};
use super::split::{Split, SplitRows};
use crate::error::Result;

pub(super) enum Message {
    Piece(Piece),
    /// The split has ended, with this piece if it has one. So a position taken after its last row is past it.
    End(Option<Piece>),
}

struct Job {
    split: Split,
    first_row: usize,
    shape: Arc<Shape>,
    messages: SyncSender<Result<Message>>,
}

/// Splits are started in the order in which they are handed over, so the oldest never waits for a thread.
/// Once this and the receivers are dropped, the threads end.
pub(super) struct Readers {
    jobs: Sender<Job>,
    batches_ahead: usize,
}

impl Readers {
    pub fn start(settings: &Settings) -> Result<Self> {
        let (jobs, waiting) = channel::<Job>();
        let (waiting, memory_bytes) = (Arc::new(Mutex::new(waiting)), settings.reader_bytes);
        for _ in 0..settings.threads {
            let waiting = Arc::clone(&waiting);
            let next = move || waiting.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
            thread::Builder::new().spawn(move || {
                while let Some(job) = next() {
                    let end = job.read(memory_bytes).map(Message::End);
                    // Nobody may want it any more.
                    let _ = job.messages.send(end);
                }
            })?;
        }
        Ok(Self { jobs, batches_ahead: settings.batches_ahead })
    }

    /// If no thread is left to take the split, the receiver finds that out.
    pub fn read(&self, split: Split, first_row: usize, shape: &Arc<Shape>) -> Receiver<Result<Message>> {
        let (messages, receiver) = sync_channel(self.batches_ahead);
        let _ = self.jobs.send(Job { split, first_row, shape: Arc::clone(shape), messages });
        receiver
    }
}

impl Job {
    /// Sends every piece but the last.
    fn read(&self, memory_bytes: u64) -> Result<Option<Piece>> {
        let (partition, selection) = (&self.split.name.partition, &self.shape.selection);
        if !selection.may_match_partition(partition) {
            return Ok(None);
        }
        let SplitRows { batches, labels } =
            self.split.work.read(selection.stored(), self.first_row, memory_bytes)?;
        let (mut next_row, mut last) = (self.first_row, None);
        for stored in batches.filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0)) {
            let piece = self.shape.piece(&stored?, partition, &labels, next_row)?;
            next_row += piece.scanned;
            if last.replace(piece).is_some_and(|piece| self.messages.send(Ok(Message::Piece(piece))).is_err())
            {
                break;
            }
        }
        Ok(last)
    }
}
