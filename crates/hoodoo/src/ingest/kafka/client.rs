//! A consumer made from the `kafka.*` options. All that it says passes a filter for their secrets.

use std::sync::{Mutex, PoisonError};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};

use crate::error::{Error, Result};
use crate::ingest::messages::is_registry_setting;
use crate::options::Options;

/// The position is the table's, and a gap must not pass unseen.
const FIXED: [(&str, &str); 3] = [
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "true"),
];
/// Says where to start without a position. The consumer itself must never reset.
pub(super) const RESET: &str = "auto.offset.reset";
const SERVERS: &str = "bootstrap.servers";
/// A setting is secret if its name holds one of these.
const SECRET: [&str; 8] =
    ["password", "passphrase", "secret", "key.pem", "jaas", "user.info", "token", "oauthbearer.config"];

pub(super) type Consumer = BaseConsumer<Listener>;

/// `memory_bytes` is the source's share of the cap.
pub(super) fn consumer(brokers: &str, options: &Options, memory_bytes: u64) -> Result<Consumer> {
    let mut config = ClientConfig::new();
    // A fetch is held beside the queue, and grows when it is decompressed.
    let queue_bytes = (memory_bytes / 16).min(64 << 20);
    // librdkafka assigns partitions only within a group, but this one is never joined.
    config.set("group.id", "hoodoo").set("client.id", "hoodoo").set("check.crcs", "true");
    config.set("queued.max.messages.kbytes", (queue_bytes >> 10).to_string());
    config.set("fetch.queue.backoff.ms", "10").set("fetch.wait.max.ms", "100");
    config.set("enable.metrics.push", "false");
    for (name, value) in options.kafka().iter().filter(|(name, _)| !is_registry_setting(name)) {
        if FIXED.iter().any(|(fixed, only)| fixed == name && !value.eq_ignore_ascii_case(only)) {
            return Err(Error::usage(format!(
                "kafka.{name} cannot be changed: the table's commits hold the offsets"
            )));
        }
        config.set(name, value);
    }
    config.extend(
        FIXED.into_iter().chain([(RESET, "error")]).map(|(name, value)| (name.to_owned(), value.to_owned())),
    );
    if !brokers.is_empty() {
        config.set(SERVERS, brokers);
    } else if config.get(SERVERS).is_none() {
        return Err(Error::usage(format!("name a broker in the URL, or with kafka.{SERVERS}")));
    }
    let listener = || Listener::new(options);
    config.set_log_level(if listener().debugs { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Emerg });
    config.create_with_context(listener()).map_err(|error| {
        Error::usage(listener().scrubbed(&match error {
            KafkaError::ClientConfig(_, why, name, _) => format!("kafka.{name}: {why}"),
            KafkaError::ClientCreation(why) => format!("the kafka.* options do not work together: {why}"),
            _ => "a kafka.* option holds a zero byte".to_owned(),
        }))
    })
}

/// Keeps the text of the last error, which a poll gives only as a code.
pub(super) struct Listener {
    /// Longest first, since one may hold another.
    secrets: Vec<String>,
    debugs: bool,
    last_reason: Mutex<Option<String>>,
}

impl Listener {
    fn new(options: &Options) -> Self {
        let secret = options.kafka().iter().filter(|(name, _)| SECRET.iter().any(|word| name.contains(word)));
        let mut secrets: Vec<_> = secret.map(|(_, value)| value.clone()).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self { secrets, debugs: options.kafka().contains_key("debug"), last_reason: Mutex::default() }
    }

    fn scrubbed(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }

    /// Why `error`, the last that a poll gave, happened.
    pub(super) fn explain(&self, error: &KafkaError) -> String {
        let reason = self.last_reason.lock().unwrap_or_else(PoisonError::into_inner).take();
        reason.unwrap_or_else(|| self.scrubbed(&error.to_string()))
    }
}

impl ClientContext for Listener {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        if self.debugs {
            tracing::info!("{facility}: {}", self.scrubbed(message));
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::PartitionEOF) {
            *self.last_reason.lock().unwrap_or_else(PoisonError::into_inner) = Some(self.scrubbed(reason));
        }
    }
}

impl ConsumerContext for Listener {}

/// Whether the client recovers from `code` by itself. After some other errors it would go on past what it could
/// not read.
pub(super) fn passes(code: RDKafkaErrorCode) -> bool {
    use RDKafkaErrorCode::*;
    matches!(
        code,
        AllBrokersDown
            | BrokerNotAvailable
            | BrokerTransportFailure
            | CoordinatorLoadInProgress
            | CoordinatorNotAvailable
            | GroupAuthorizationFailed
            | KafkaStorageError
            | LeaderNotAvailable
            | NetworkException
            | NotCoordinator
            | NotLeaderForPartition
            | OperationTimedOut
            | RequestTimedOut
            | Resolve
    )
}
