//! A Kafka topic as the source. Its partitions are assigned outright, and no offset is stored in Kafka.

mod client;
mod offsets;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Message, Offset, TopicPartitionList};

use self::client::Consumer;
use self::offsets::Offsets;
use super::Request;
use super::batch::Batch;
use super::ledger::CLUSTER_KEY;
use super::messages::Decoder;
use super::source::{Feed, Flow, Position};
use crate::error::{Context, Error, Result};
use crate::input::{Address, Place};
use crate::options::{Options, keys};

/// How often a topic is asked for new partitions, unless `topic.metadata.refresh.interval.ms` says.
const DISCOVERY: Duration = Duration::from_secs(30);
/// A question to the brokers gets this long at first, and twice as long each time after.
const FIRST_TIMEOUT: Duration = Duration::from_millis(250);
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Kafka {
    consumer: Consumer,
    topic: String,
    decoder: Decoder,
    /// The offset after the last message taken from each partition.
    next: Offsets,
    /// What messages call each partition.
    names: HashMap<i32, Arc<str>>,
    /// The partitions that have been read to their end since they were assigned.
    ended: HashSet<i32>,
    extra: BTreeMap<String, String>,
    until_idle: bool,
    fails_on_loss: bool,
    patience: Duration,
    discovery: Duration,
    discovered: Instant,
    /// When the brokers last delivered anything, and what has gone wrong since.
    heard: Instant,
    trouble: Option<String>,
}

impl Kafka {
    pub fn open(
        brokers: &str,
        topic: String,
        saved: Option<Position>,
        decoder: Decoder,
        options: &Options,
        request: &Request,
        memory_bytes: u64,
    ) -> Result<Self> {
        let from_end = match request.from.as_ref().or(options.kafka().get(client::RESET)) {
            None => false,
            Some(word) if word.eq_ignore_ascii_case("earliest") => false,
            Some(word) if word.eq_ignore_ascii_case("latest") => true,
            Some(word) => {
                return Err(Error::usage(format!("a topic is read from earliest or latest, not {word:?}")));
            }
        };
        let refresh =
            options.kafka().get("topic.metadata.refresh.interval.ms").and_then(|ms| ms.parse().ok());
        let mut kafka = Self {
            consumer: client::consumer(brokers, options, memory_bytes)?,
            topic,
            decoder,
            next: saved.as_ref().map(|saved| offsets::parse(&saved.text)).transpose()?.unwrap_or_default(),
            names: HashMap::new(),
            ended: HashSet::new(),
            extra: saved.as_ref().map(|saved| saved.extra.clone()).unwrap_or_default(),
            until_idle: request.until_idle,
            fails_on_loss: options.get(&keys::INGEST_FAIL_ON_LOSS),
            patience: options.get(&keys::INGEST_SOURCE_WAIT),
            discovery: refresh.map_or(DISCOVERY, Duration::from_millis),
            discovered: Instant::now(),
            heard: Instant::now(),
            trouble: None,
        };
        let partitions = kafka.ask(|kafka, timeout| kafka.partitions(timeout))?;
        kafka.check_cluster()?;
        kafka.assign(&partitions, saved.is_none().then_some(from_end))?;
        Ok(kafka)
    }

    fn partitions(&self, timeout: Duration) -> KafkaResult<Vec<i32>> {
        let metadata = self.consumer.fetch_metadata(Some(&self.topic), timeout)?;
        let topic = metadata.topics().first();
        match topic.map(|topic| (topic.error(), topic.partitions())) {
            Some((Some(code), _)) => Err(KafkaError::MetadataFetch(code.into())),
            Some((None, partitions @ [_, ..])) => {
                Ok(partitions.iter().map(|partition| partition.id()).collect())
            }
            _ => Err(KafkaError::MetadataFetch(RDKafkaErrorCode::UnknownTopicOrPartition)),
        }
    }

    /// Repeats a question until it is answered or hopeless. No partition may be assigned, since this polls.
    fn ask<T>(&self, question: impl Fn(&Self, Duration) -> KafkaResult<T>) -> Result<T> {
        let (started, mut timeout, mut trouble) = (Instant::now(), FIRST_TIMEOUT, None);
        loop {
            let error = match question(self, timeout) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            // Why a connection failed shows only in the events.
            while let Some(Err(event)) = self.consumer.poll(FIRST_TIMEOUT / 10) {
                let reason = self.consumer.context().explain(&event);
                match event.rdkafka_error_code() {
                    Some(RDKafkaErrorCode::AllBrokersDown) | None => {}
                    Some(code) if client::passes(code) => trouble = Some(reason),
                    Some(_) => return Err(Error::failed(reason)),
                }
            }
            match error.rdkafka_error_code() {
                Some(RDKafkaErrorCode::UnknownTopicOrPartition) => {
                    return Err(Error::failed("there is no such topic"));
                }
                Some(code) if !client::passes(code) => return Err(Error::failed(code)),
                _ if started.elapsed() >= self.patience => return Err(self.unreachable(trouble)),
                _ => {
                    timeout =
                        (timeout * 2).min(self.patience.saturating_sub(started.elapsed())).max(FIRST_TIMEOUT)
                }
            }
        }
    }

    fn unreachable(&self, trouble: Option<String>) -> Error {
        let reason = trouble.map(|reason| format!(": {reason}")).unwrap_or_default();
        Error::failed(format!("the brokers did not answer within {:.0?}{reason}", self.patience))
    }

    /// The same offsets in another cluster are other messages.
    fn check_cluster(&mut self) -> Result<()> {
        let Some(id) = self.consumer.client().fetch_cluster_id(FIRST_TIMEOUT) else { return Ok(()) };
        if let Some(old) = self.extra.insert(CLUSTER_KEY.to_owned(), id.clone()).filter(|old| *old != id) {
            self.lose(format!("the table's offsets belong to the cluster {old}, and this is {id}"))?;
            self.next.clear();
        }
        Ok(())
    }

    /// Reads on from `next`. At the very start, `from_end` says at which end of each partition.
    fn assign(&mut self, partitions: &[i32], from_end: Option<bool>) -> Result<()> {
        self.consumer.unassign().map_err(Error::failed)?;
        if let Some(gone) = self.next.keys().find(|known| !partitions.contains(known)) {
            self.lose(format!("the table has an offset for partition {gone}, which the topic lacks"))?;
            self.next.clear();
        }
        let mut assignment = TopicPartitionList::new();
        for &partition in partitions {
            let (low, high) =
                self.ask(|it, timeout| it.consumer.fetch_watermarks(&it.topic, partition, timeout))?;
            let mut offset = match from_end {
                Some(true) => high,
                Some(false) => low,
                None => self.next.get(&partition).copied().unwrap_or(0),
            };
            if offset < low {
                self.lose(format!(
                    "the offsets {offset} to {} of partition {partition} have expired unread",
                    low - 1
                ))?;
                offset = low;
            } else if offset > high {
                self.lose(format!(
                    "partition {partition} ends at offset {high}, but the table has read it up to {offset}"
                ))?;
                offset = low;
            }
            self.next.insert(partition, offset);
            self.names.insert(partition, format!("topic {}, partition {partition}", self.topic).into());
            assignment
                .add_partition_offset(&self.topic, partition, Offset::Offset(offset))
                .map_err(Error::failed)?;
        }
        self.ended.clear();
        self.heard = Instant::now();
        self.consumer.assign(&assignment).map_err(Error::failed)
    }

    fn lose(&self, gap: String) -> Result<()> {
        if self.fails_on_loss {
            let key = keys::INGEST_FAIL_ON_LOSS.name();
            return Err(Error::failed(gap).followed_by(format!(
                "To go on from the earliest messages that are left, run once with -o {key}=false."
            )));
        }
        tracing::warn!("topic {}: {gap}; going on from the earliest messages that are left", self.topic);
        Ok(())
    }

    fn discover(&mut self) -> Result<()> {
        let partitions = self.partitions(DISCOVERY_TIMEOUT);
        self.discovered = Instant::now();
        match partitions {
            Ok(partitions) if partitions.len() > self.next.len() => self.assign(&partitions, None),
            _ => Ok(()),
        }
    }

    fn handle(&mut self, error: &KafkaError) -> Result<()> {
        if let KafkaError::PartitionEOF(partition) = error {
            self.ended.insert(*partition);
            (self.heard, self.trouble) = (Instant::now(), None);
            return Ok(());
        }
        let reason = self.consumer.context().explain(error);
        match error.rdkafka_error_code() {
            Some(
                RDKafkaErrorCode::AutoOffsetReset
                | RDKafkaErrorCode::OffsetOutOfRange
                | RDKafkaErrorCode::LogTruncation,
            ) => {
                // This names the gap, if the ends of the partitions show one.
                self.assign(&Vec::from_iter(self.next.keys().copied()), None)?;
                self.lose(reason)
            }
            Some(code) if client::passes(code) => {
                if self.trouble.is_none() {
                    tracing::warn!("topic {}: {reason}", self.topic);
                }
                self.trouble.get_or_insert(reason);
                Ok(())
            }
            _ => Err(Error::failed(reason)),
        }
    }

    /// Takes one message or event, and says whether there was one.
    fn take(&mut self, batch: &mut Batch, wait: Duration) -> Result<bool> {
        let error = match self.consumer.poll(wait) {
            None => return Ok(false),
            Some(Err(error)) => error,
            Some(Ok(message)) => {
                let (partition, offset) = (message.partition(), message.offset());
                let (Some(name), Some(next)) = (self.names.get(&partition), self.next.get_mut(&partition))
                else {
                    return Ok(true);
                };
                if offset >= *next {
                    let from =
                        Address { source: Arc::clone(name), place: Place::Offset(offset.unsigned_abs()) };
                    self.decoder.decode(message.payload().unwrap_or_default(), &from, batch)?;
                    *next = offset + 1;
                }
                (self.heard, self.trouble) = (Instant::now(), None);
                return Ok(true);
            }
        };
        let topic = self.topic.clone();
        self.handle(&error).context(|| format!("cannot read topic {topic}")).map(|()| true)
    }
}

impl Feed for Kafka {
    fn fill(&mut self, batch: &mut Batch, wait: Duration) -> Result<Flow> {
        if self.discovered.elapsed() >= self.discovery {
            self.discover()?;
        }
        let (started, mut flow) = (Instant::now(), Flow::Idle);
        while !batch.is_full()
            && let Some(left) = wait.checked_sub(started.elapsed())
            && self.take(batch, left)?
        {
            flow = Flow::More;
            if self.until_idle && self.ended.len() == self.next.len() {
                return Ok(Flow::End);
            }
        }
        self.decoder.flush(batch)?;
        if self.until_idle && !batch.is_full() && self.heard.elapsed() >= self.patience {
            let trouble = self.trouble.take();
            return Err(self.unreachable(trouble)).context(|| format!("cannot read topic {}", self.topic));
        }
        Ok(flow)
    }

    fn cut(&mut self, batch: &mut Batch) -> Result<Option<Position>> {
        self.decoder.flush(batch)?;
        // A transaction's marker takes an offset too. Left unread, it would one day seem to have expired.
        for read in self.consumer.position().map_err(Error::failed)?.elements() {
            let next =
                self.next.get_mut(&read.partition()).filter(|_| self.ended.contains(&read.partition()));
            if let (Some(next), Offset::Offset(offset)) = (next, read.offset()) {
                *next = offset.max(*next);
            }
        }
        Ok(Some(Position { text: offsets::spell(&self.topic, &self.next), extra: self.extra.clone() }))
    }

    fn settle(&mut self) -> Result<()> {
        // The time that a commit takes is not the brokers' silence.
        if self.trouble.is_none() {
            self.heard = Instant::now();
        }
        Ok(())
    }
}
