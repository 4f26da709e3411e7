//! Delivers the readers' batches in order, and keeps the position in step with them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;
use rayon::ThreadPool;

use super::feed::{Feed, Step};
use super::position::Position;
use super::readers::{Message, Readers};
use super::shape::Piece;
use super::{Event, Request, Settings, start};
use crate::error::{Error, ErrorKind, Result};
use crate::options::Options;
use crate::table::Table;

/// A cleaner or an archiver can take a file between a listing and a read. Planning again finds its rows elsewhere,
/// or names the gap.
const ATTEMPTS: usize = 4;

/// A table's rows and changes, commit by commit. It reads only a few batches ahead of [`poll`](Self::poll).
///
/// ```no_run
/// use std::time::Duration;
///
/// use hoodoo::stream::{Checkpoint, Event, Request, Stream};
///
/// let (table, options) = (hoodoo::Table::open("/data/trips")?, hoodoo::Options::default());
/// let mut checkpoint = Checkpoint::consumer(&table, "billing", &options)?;
/// let mut stream = Stream::open(&table, &Request::default(), checkpoint.load()?, &options)?;
/// loop {
///     match stream.poll(Duration::from_secs(1))? {
///         Event::Rows(batch) => println!("{} rows", batch.num_rows()),
///         Event::Waiting | Event::Idle => {}
///         Event::End => break,
///     }
///     checkpoint.save(&stream.position())?;
/// }
/// # Ok::<(), hoodoo::Error>(())
/// ```
pub struct Stream {
    table: Table,
    settings: Arc<Settings>,
    pool: ThreadPool,
    readers: Readers,
    /// `None` after a failure.
    feed: Option<Feed>,
    queue: VecDeque<Queued>,
    /// Why the feed could give nothing more. It shows once all before it has been delivered.
    failure: Option<Error>,
    /// How often it has failed since the position last moved.
    failures: usize,
    position: Position,
    schema: SchemaRef,
    rows_left: u64,
}

struct Queued {
    split: Option<(Receiver<Result<Message>>, Position)>,
    after: Position,
}

impl Stream {
    /// Starts at `saved`, or else where `request` says.
    pub fn open(
        table: &Table,
        request: &Request,
        saved: Option<Position>,
        options: &Options,
    ) -> Result<Self> {
        let (settings, pool) =
            (Arc::new(Settings::resolve(table, request, options)?), options.thread_pool()?);
        let attempt = || pool.install(|| start::feed(table, &settings, &request.from, saved.clone()));
        let feed = (1..ATTEMPTS).fold(attempt(), |result, _| match result {
            Err(error) if error.kind() == ErrorKind::Failed => attempt(),
            result => result,
        })?;
        Ok(Self {
            table: table.clone(),
            readers: Readers::start(&settings)?,
            position: feed.position().clone(),
            schema: Arc::clone(&feed.shape.schema),
            feed: Some(feed),
            queue: VecDeque::new(),
            failure: None,
            failures: 0,
            rows_left: request.query.limit.unwrap_or(u64::MAX),
            settings,
            pool,
        })
    }

    /// The schema of the latest batch, or of the table when the stream was opened.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// The place just after every row that has been returned.
    pub fn position(&self) -> Position {
        self.position.clone()
    }

    /// The next rows, if they come within about `wait`. After an error the position holds, and a poll tries again.
    pub fn poll(&mut self, wait: Duration) -> Result<Event> {
        let started = Instant::now();
        loop {
            let error = match self.next_event(|| wait.saturating_sub(started.elapsed())) {
                Ok(event) => return Ok(event),
                Err(error) => error,
            };
            (self.feed, self.failure, self.failures) = (None, None, self.failures + 1);
            self.queue.clear();
            if self.failures >= ATTEMPTS || error.kind() != ErrorKind::Failed {
                return Err(error);
            }
        }
    }

    fn next_event(&mut self, time_left: impl Fn() -> Duration) -> Result<Event> {
        let mut has_checked = false;
        while self.rows_left > 0 {
            let mut feed = match self.feed.take() {
                Some(feed) => feed,
                None => {
                    self.pool.install(|| start::resume(&self.table, &self.settings, self.position.clone()))?
                }
            };
            self.fill(&mut feed);
            let feed = self.feed.insert(feed);
            if !self.queue.is_empty() {
                match self.receive(time_left())? {
                    Some(event) => return Ok(event),
                    None => continue,
                }
            }
            self.failure.take().map_or(Ok(()), Err)?;
            if feed.has_ended() {
                break;
            }
            let (rest, left) = (feed.rest(), time_left());
            if rest > left || (has_checked && left.is_zero()) {
                std::thread::sleep(left);
                self.failures = 0;
                return Ok(if feed.is_drained() { Event::Idle } else { Event::Waiting });
            }
            std::thread::sleep(rest);
            feed.check()?;
            has_checked = true;
        }
        Ok(Event::End)
    }

    /// Hands out splits while the readers have room, which is all that holds the monitor back.
    fn fill(&mut self, feed: &mut Feed) {
        while self.queue.len() < self.settings.splits_ahead && self.failure.is_none() {
            let queued = match self.pool.install(|| feed.next()) {
                Ok(None) => break,
                Ok(Some(Step::Reach(after))) => Queued { split: None, after },
                Ok(Some(Step::Read { split, shape, at, after })) => {
                    Queued { split: Some((self.readers.read(split, at.record_offset(), &shape), at)), after }
                }
                Err(error) => {
                    self.failure = Some(error);
                    break;
                }
            };
            self.queue.push_back(queued);
        }
    }

    /// Takes one message of the oldest split. `None` if that had no rows.
    fn receive(&mut self, wait: Duration) -> Result<Option<Event>> {
        let Some(Queued { split: Some((messages, at)), after }) = self.queue.front_mut() else {
            self.finish_split();
            return Ok(None);
        };
        let (piece, is_last) = match messages.recv_timeout(wait) {
            Ok(message) => match message? {
                Message::Piece(piece) => (piece, false),
                Message::End(Some(piece)) => (piece, true),
                Message::End(None) => {
                    self.finish_split();
                    return Ok(None);
                }
            },
            Err(RecvTimeoutError::Timeout) => return Ok(Some(Event::Waiting)),
            Err(RecvTimeoutError::Disconnected) => return Err(Error::failed("a reading thread stopped")),
        };
        let whole = piece.scanned;
        let Piece { rows, scanned, .. } = piece.cut(usize::try_from(self.rows_left).unwrap_or(usize::MAX));
        at.advance(scanned);
        let is_finished = is_last && scanned == whole;
        self.position.clone_from(if is_finished { after } else { at });
        if is_finished {
            self.queue.pop_front();
        }
        (self.rows_left, self.failures) = (self.rows_left - rows.num_rows() as u64, 0);
        if rows.num_rows() == 0 {
            return Ok(wait.is_zero().then_some(Event::Waiting));
        }
        self.schema = rows.schema();
        Ok(Some(Event::Rows(rows)))
    }

    fn finish_split(&mut self) {
        if let Some(Queued { after, .. }) = self.queue.pop_front() {
            (self.position, self.failures) = (after, 0);
        }
    }
}
