//! `hoodoo stream`.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use hoodoo::options::keys;
use hoodoo::stream::{Checkpoint, Event, Position, Request, Start, Stream};
use hoodoo::{Error, Result, Table};

use super::cluster::on_interrupt;
use super::read::Rows;
use crate::common::Common;
use crate::rows::{Destination, Sink};

/// How soon a signal is noticed, and how long the table must be quiet for the stream to have caught up.
const PATIENCE: Duration = Duration::from_millis(100);
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
/// Each checkpoint makes a Parquet file.
const PART_INTERVAL: Duration = Duration::from_secs(60);

/// Print the table's rows, then follow its commits
///
/// With --checkpoint or --consumer, the same command line goes on where it stopped. Rows reach stdout at least
/// once, and --output exactly once.
#[derive(clap::Args)]
pub struct Args {
    /// The table's folder or URL
    table: String,
    /// Keep the position in this file
    #[arg(long, value_name = "FILE", conflicts_with = "consumer")]
    checkpoint: Option<PathBuf>,
    /// Keep the position with the table, whose cleaning then spares what has not been read
    #[arg(long, value_name = "NAME")]
    consumer: Option<String>,
    /// Where to start if no position is saved: a time, earliest or latest [default: the current rows]
    #[arg(long, value_name = "T")]
    from: Option<String>,
    /// End with the last commit that completed by this time
    #[arg(long, value_name = "T")]
    to: Option<String>,
    /// End once the table has nothing new
    #[arg(long)]
    until_idle: bool,
    /// Deliver deleted rows too, and add the column _change: insert, update or delete
    #[arg(long)]
    changes: bool,
    #[command(flatten)]
    rows: Rows,
}

pub fn run(args: Args, common: &Common) -> Result<()> {
    let Args { table, checkpoint, consumer, from, to, until_idle, changes, rows } = args;
    let (options, query, stop) = (common.options()?, rows.query(), on_interrupt()?);
    let absolute = |path: &Option<PathBuf>| path.as_ref().map(std::path::absolute).transpose();
    if checkpoint.is_some() && absolute(&checkpoint)? == absolute(&rows.output)? {
        return Err(Error::usage("--checkpoint and --output name the same file"));
    }
    let destination = Destination::new(rows.output, rows.format, common.json)?;
    let table = Table::open_with(&table, &options)?;
    destination.check_outside(&table)?;
    let from = from.map_or(Ok(Start::Snapshot), |text| Start::parse(&table, &text))?;
    let named = consumer.map(|name| Checkpoint::consumer(&table, &name, &options));
    let mut checkpoint = named.or_else(|| checkpoint.map(|path| Checkpoint::file(&path))).transpose()?;

    let saved = checkpoint.as_ref().map_or(Ok(None), Checkpoint::load)?;
    let stream = Stream::open(&table, &Request { query, from, to, until_idle, changes }, saved, &options)?;
    let mut sink = Sink::open(destination, checkpoint.as_ref(), &options)?;
    let interval = options.given(&keys::CHECKPOINT_INTERVAL);
    let (interval, ends_when_idle) = match sink {
        Sink::Appended(_) => (interval.unwrap_or(CHECKPOINT_INTERVAL), true),
        Sink::Parts(_) => (interval.unwrap_or(PART_INTERVAL), false),
        Sink::Whole(..) => (Duration::MAX, false),
    };
    let mut follower = Follower { position: stream.position(), stream, stop, next: None, outcome: None };
    let mut commit = |sink: &mut Sink, position: &Position| {
        sink.commit(|output| checkpoint.as_mut().map_or(Ok(()), |it| it.save_with(position, output)))
    };
    let mut has_written = false;
    loop {
        commit(&mut sink, &follower.position)?;
        if let Some(schema) = follower.peek().map(RecordBatch::schema) {
            if has_written && matches!(sink, Sink::Whole(..)) {
                return Err(Error::failed("the table's columns have changed, which ends the Parquet file"));
            }
            sink.write(&schema, follower.round(&schema, interval, ends_when_idle))?;
            has_written = true;
        } else if let Some(outcome) = follower.outcome.take() {
            // A stream without rows still has a header.
            let schema = follower.stream.schema();
            if !has_written && outcome.is_ok() && !schema.fields().is_empty() {
                sink.write(&schema, std::iter::empty())?;
            }
            commit(&mut sink, &follower.position)?;
            return sink.finish().and(outcome);
        }
    }
}

/// A stream, cut into the rounds between checkpoints.
struct Follower {
    stream: Stream,
    stop: Arc<AtomicBool>,
    /// Just after the last batch that a round has given.
    position: Position,
    next: Option<RecordBatch>,
    /// Set once the stream is over. A failure waits here until the rows before it are safe.
    outcome: Option<Result<()>>,
}

impl Follower {
    /// The next batch, if there is one soon.
    fn peek(&mut self) -> Option<&RecordBatch> {
        if self.stop.load(Ordering::Relaxed) {
            self.outcome.get_or_insert(Ok(()));
        }
        if self.next.is_none() && self.outcome.is_none() {
            match self.stream.poll(PATIENCE) {
                Ok(Event::Rows(batch)) => self.next = Some(batch),
                Ok(Event::Waiting | Event::Idle) => {}
                Ok(Event::End) => self.outcome = Some(Ok(())),
                Err(error) => self.outcome = Some(Err(error)),
            }
            if self.next.is_none() {
                self.position = self.stream.position();
            }
        }
        self.next.as_ref()
    }

    /// At least the next batch, and those that follow in `schema` within `interval`.
    fn round(
        &mut self,
        schema: &SchemaRef,
        interval: Duration,
        ends_when_idle: bool,
    ) -> impl Iterator<Item = Result<RecordBatch>> {
        let started = Instant::now();
        let batches = std::iter::from_fn(move || {
            while self.next.is_none() && started.elapsed() < interval {
                if self.peek().is_none() && (ends_when_idle || self.outcome.is_some()) {
                    break;
                }
            }
            let batch = self.next.take_if(|batch| batch.schema_ref() == schema)?;
            self.position = self.stream.position();
            Some(Ok(batch))
        });
        batches.fuse()
    }
}
