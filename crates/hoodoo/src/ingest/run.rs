//! One run: opening the source at the table's position, and the loop of batches.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::batch::{Batch, Pattern};
use super::folder::Folder;
use super::kafka::Kafka;
use super::ledger::{Key, Ledger};
use super::messages::{Debezium, Decoder};
use super::pipe::Pipe;
use super::source::{Feed, Flow, Position};
use super::upstream::{self, Upstream};
use super::writer::{Shares, Writer};
use super::{Report, Request, Source};
use crate::error::{Context, Error, Result};
use crate::input::Format;
use crate::options::{Options, keys};
use crate::table::Table;
use crate::write::{self, Operation, Pipeline};

/// How long a source may keep the loop from looking at the clock and the stop flag.
const POLL: Duration = Duration::from_millis(50);
/// What is under way in a pipe is gone if it is not read, so a stop gives it this long to arrive.
const PIPE_GRACE: Duration = Duration::from_secs(2);

pub(super) fn run(
    location: &str,
    table: Option<Table>,
    source: Source,
    options: &Options,
    request: &Request,
) -> Result<Report> {
    check_request(&source, request)?;
    let options = &match (&source, &table) {
        (Source::Table(source), None) => upstream::with_layout_of(source, options)?,
        (Source::Table(source), Some(table)) if source.storage().uri("") == table.storage().uri("") => {
            return Err(Error::usage("a table cannot be ingested into itself"));
        }
        _ => options.clone(),
    };
    let pipeline = write::pipeline_for(location, table.as_ref(), options)?;
    check_operation(pipeline.operation, request)?;
    let shares = Shares::of(options)?;
    let (name, key) = identify(&source, options)?;
    let pattern = Pattern::new(&name, options, &request.input)?;
    let grace = if key.is_none() { PIPE_GRACE } else { Duration::ZERO };
    let ledger = key.map(|key| Ledger::open(key, table.as_ref())).transpose()?;

    let saved = ledger.as_ref().and_then(Ledger::position).cloned();
    let opening = Opening { table: table.as_ref(), pipeline: &pipeline, options, request, shares };
    let mut feed = opening.feed(source, &name, saved).context(|| format!("cannot read {name}"))?;
    let mut writer = Writer::new(location, table, ledger, options, request, shares)?;
    let interval = options.get(&keys::INGEST_INTERVAL);
    let result =
        Loop { feed: feed.as_mut(), writer: &mut writer, pattern: &pattern, request }.run(interval, grace);
    let mut report = writer.finish(result.is_err());
    (report.rejected, report.rejects_file) =
        (report.rejected + pattern.rejects.count(), pattern.rejects.file());
    result.map(|()| report).map_err(|error| feed.on_failure().into_iter().fold(error, Error::followed_by))
}

fn check_request(source: &Source, request: &Request) -> Result<()> {
    let (is_kafka, is_table) = (matches!(source, Source::Kafka { .. }), matches!(source, Source::Table(_)));
    let format = request.input.format;
    let misuses = [
        (request.consumer.is_some() && !is_table, "--consumer applies only to a source table"),
        (
            request.from.is_some() && !is_kafka && !is_table,
            "--from applies only to Kafka and to a source table",
        ),
        (format.is_some() && is_table, "--format does not apply to a source table"),
        (
            is_kafka && !matches!(format, None | Some(Format::Json | Format::Avro)),
            "Kafka messages are read as json or avro",
        ),
        (
            request.debezium && !is_kafka && !matches!(source, Source::Pipe(_)),
            "--debezium applies only to Kafka and to standard input",
        ),
        (
            request.debezium && format.is_some_and(|format| format != Format::Json),
            "Debezium's events are read only as JSON",
        ),
    ];
    misuses.iter().find(|(is_so, _)| *is_so).map_or(Ok(()), |(_, message)| Err(Error::usage(message)))
}

fn check_operation(operation: Operation, request: &Request) -> Result<()> {
    match operation {
        Operation::Upsert => Ok(()),
        _ if request.debezium => {
            Err(Error::usage("Debezium's events are upserted, so a new table needs --key"))
        }
        Operation::Insert | Operation::BulkInsert | Operation::Delete => Ok(()),
        _ => Err(Error::usage(format!("{operation} cannot run continuously: use hoodoo write"))),
    }
}

/// What messages call the source, and what commits do.
fn identify(source: &Source, options: &Options) -> Result<(String, Option<Key>)> {
    let named = |kind: &str, place: String| {
        let key =
            Key::named(kind, &options.given(&keys::INGEST_SOURCE_NAME).unwrap_or_else(|| place.clone()));
        (place, Some(key))
    };
    Ok(match source {
        Source::Kafka { topic, .. } => (format!("topic {topic}"), Some(Key::Topic(topic.clone()))),
        Source::Folder(path) => {
            let path = path.canonicalize().context(|| format!("cannot read {}", path.display()))?;
            named("folder", path.to_string_lossy().into_owned())
        }
        Source::Table(table) => named("table", table.storage().uri("")),
        Source::Pipe(_) => ("standard input".to_owned(), None),
    })
}

struct Opening<'a> {
    table: Option<&'a Table>,
    pipeline: &'a Pipeline,
    options: &'a Options,
    request: &'a Request,
    shares: Shares,
}

impl Opening<'_> {
    fn feed(&self, source: Source, name: &str, saved: Option<Position>) -> Result<Box<dyn Feed>> {
        let Self { options, request, .. } = *self;
        let operation = self.pipeline.operation;
        let debezium = request.debezium.then(|| Debezium::new(self.partition_fields_that_locate()));
        Ok(match source {
            Source::Kafka { brokers, topic } => {
                let decoder = Decoder::new(debezium, request.input.format, options)?;
                Box::new(Kafka::open(&brokers, topic, saved, decoder, options, request, self.shares.source)?)
            }
            Source::Folder(path) => {
                let upserts = operation == Operation::Upsert;
                Box::new(Folder::open(path, saved, upserts, options, request)?)
            }
            Source::Table(source) => {
                let options = options.clone().with(keys::MEMORY.name(), &self.shares.source.to_string())?;
                Box::new(Upstream::open(&source, saved, operation, &options, request)?)
            }
            Source::Pipe(reader) => Box::new(Pipe::open(reader, name, debezium, &request.input)),
        })
    }

    /// The partition fields, if a key cannot be found without them.
    fn partition_fields_that_locate(&self) -> Vec<String> {
        let fields = match self.table {
            _ if self.pipeline.global_index => Vec::new(),
            Some(table) => table.config().partition_fields().into_iter().map(str::to_owned).collect(),
            None => self.options.get(&keys::PARTITION_FIELDS).split(',').map(str::to_owned).collect(),
        };
        let names = fields.iter().filter_map(|field| field.trim().split([':', '.']).next());
        names.filter(|name| !name.is_empty()).map(str::to_owned).collect()
    }
}

struct Loop<'a, 'w> {
    feed: &'a mut dyn Feed,
    writer: &'a mut Writer<'w>,
    pattern: &'a Pattern,
    request: &'a Request,
}

impl Loop<'_, '_> {
    fn run(&mut self, interval: Duration, grace: Duration) -> Result<()> {
        let mut batch = Batch::new(self.pattern)?;
        // The start is saved at once, so that `latest` means the same after a crash.
        self.commit(&mut batch, false)?;
        let (mut begun, mut stopped) = (Instant::now(), None);
        loop {
            let was_empty = batch.is_empty();
            let flow = self.feed.fill(&mut batch, POLL)?;
            if was_empty && !batch.is_empty() {
                begun = Instant::now();
            }
            if self.request.stop.load(Ordering::Relaxed) {
                stopped.get_or_insert_with(Instant::now);
            }
            let ends =
                flow == Flow::End || stopped.is_some_and(|at| flow == Flow::Idle || at.elapsed() >= grace);
            if batch.is_partial && ends {
                return Err(Error::failed("interrupted before the input had ended"));
            }
            if ends || (!batch.is_partial && (batch.is_full() || begun.elapsed() >= interval)) {
                self.commit(&mut batch, ends)?;
                begun = Instant::now();
            }
            if ends {
                return Ok(());
            }
        }
    }

    fn commit(&mut self, batch: &mut Batch, is_last: bool) -> Result<()> {
        let position = self.feed.cut(batch)?;
        self.writer.count_skipped(std::mem::take(&mut batch.skipped));
        if !batch.is_empty() || self.writer.should_save(position.as_ref(), is_last)? {
            let full = std::mem::replace(batch, Batch::new(self.pattern)?);
            self.writer.commit(&full.seal()?, position)?;
        } else if !self.writer.holds(position.as_ref()) {
            return Ok(());
        }
        self.feed.settle()
    }
}
