//! Topics in librdkafka's mock cluster.

use std::ops::Range;

use hoodoo::ErrorKind::{Conflict, Failed, Usage};
use hoodoo_format::records::CommitMetadata;
use hoodoo_testkit::{columns, json};
use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use super::*;
use crate::runs::{last_commit, publish, run_all};
use crate::writes::{KEY, MOR, assert_sound, vacancy};

const TOPIC: &str = "orders";
const V1: &str = "deltastreamer.checkpoint.key";
const V2: &str = "streamer.checkpoint.key.v2";

/// A cluster with one topic.
pub struct Broker {
    pub topic: Topic,
    cluster: MockCluster<'static, DefaultProducerContext>,
}

#[derive(Clone)]
pub struct Topic {
    brokers: String,
    partitions: i32,
    producer: Arc<ThreadedProducer<DefaultProducerContext>>,
}

impl Broker {
    pub fn new(partitions: i32) -> Self {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic(TOPIC, partitions, 1).unwrap();
        let brokers = cluster.bootstrap_servers();
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &brokers).set("enable.metrics.push", "false").set("linger.ms", "0");
        Self { topic: Topic { brokers, partitions, producer: Arc::new(config.create().unwrap()) }, cluster }
    }
}

impl Topic {
    pub fn source(&self) -> Source {
        Source::parse(&format!("kafka://{}/{TOPIC}", self.brokers), &options(&[])).unwrap()
    }

    /// Sends each message to its partition. An empty one is a tombstone.
    fn send_to(&self, messages: impl IntoIterator<Item = (i32, impl AsRef<[u8]>)>) {
        for (partition, message) in messages {
            let mut record = BaseRecord::<str, [u8]>::to(TOPIC).partition(partition).key("key");
            record.payload = Some(message.as_ref()).filter(|message| !message.is_empty());
            self.producer.send(record).map_err(|(error, _)| error).unwrap();
        }
        let mut waits = 0..PATIENCE.as_millis();
        while self.producer.in_flight_count() > 0 {
            waits.next().unwrap();
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub fn send(&self, messages: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        self.send_to(messages.into_iter().map(|message| (0, message)));
    }

    /// Deals records with these ids out to the partitions.
    pub fn send_ids(&self, ids: Range<i32>) {
        self.send_to(ids.map(|id| (id % self.partitions, format!(r#"{{"id":{id}}}"#))));
    }
}

/// A table without a key, in which a record that is written twice shows twice.
pub fn keyless(version: u32) -> TestTable {
    TestTable::cow(version, &columns("id long")).with("hoodie.table.recordkey.fields", "")
}

/// Commits no rows and `extra`, as another writer.
fn commit_with(table: &mut TestTable, operation: &str, extra: &[(&str, &str)]) {
    extra.iter().fold(table.commit(), |commit, (key, value)| commit.extra(key, value)).complete();
    let timeline = table.open().timeline().unwrap();
    let commit = CommitMetadata { operation_type: Some(operation.to_owned()), ..last_commit(table) };
    publish(
        table,
        timeline.completed_writes().next_back().unwrap(),
        &commit.encode(timeline.layout()).unwrap(),
    );
}

#[test]
fn offsets_are_committed_in_streamers_form_and_a_restart_goes_on_from_them() {
    let Broker { topic, cluster: _cluster } = Broker::new(3);
    topic.send_ids(0..7);
    let tables = ["6", "8", "9"].map(|version| {
        let table = vacancy();
        let report = drain(&table, topic.source(), &[("hoodie.write.table.version", version), records("3")]);
        assert_eq!((report.created, report.rows, report.commits), (true, 7, 3));
        let extra = last_commit(&table).extra_metadata;
        assert_eq!(extra[V1], "orders,0:3,1:2,2:2");
        assert_eq!(extra.get(V2), extra.get(V1).filter(|_| version != "6"));
        table
    });
    topic.send_ids(7..9);
    for table in tables {
        assert_eq!(drain(&table, topic.source(), &[]).rows, 2);
        assert_eq!(drain(&table, topic.source(), &[]).commits, 0);
        assert_eq!(ids(&table), Vec::from_iter(0..9));
    }
}

#[test]
fn it_takes_over_from_streamer_whatever_other_commits_follow() {
    let Broker { topic, cluster: _cluster } = Broker::new(3);
    topic.send_ids(0..9);
    let reset = ("deltastreamer.checkpoint.reset_key", "orders,0:1");
    for (version, key) in [(6, V1), (8, V2), (9, V1)] {
        let mut table = keyless(version);
        commit_with(&mut table, "INSERT", &[(key, "orders,0:1,1:1")]);
        // The third partition is newer than the checkpoint.
        commit_with(&mut table, "INSERT", &[(key, "orders,0:2,1:3"), reset]);
        commit_with(&mut table, "COMPACT", &[(key, "orders,0:1,1:1")]);
        commit_with(&mut table, "INSERT", &[(key, "orders2,0:0")]);
        table.commit().complete();
        drain(&table, topic.source(), &[]);
        assert_eq!(ids(&table), [2, 5, 6, 8]);
        assert_eq!(last_commit(&table).extra_metadata[reset.0], reset.1);
    }
}

#[test]
fn the_position_outlives_clustering_and_archival_and_returns_to_the_active_timeline() {
    let Broker { topic, cluster: _cluster } = Broker::new(1);
    topic.send_ids(0..4);
    for version in [6, 9] {
        let mut table = keyless(version);
        drain(&table, topic.source(), &[records("2")]);
        run_all(&table, &[]);
        (0..3).for_each(|_| drop(table.commit().complete()));
        let limits = options(&[
            ("clean.retain_commits", "1"),
            ("archive.min_commits", "2"),
            ("archive.max_commits", "3"),
        ]);
        hoodoo::clean::clean(&table.open(), &limits, &Default::default()).unwrap();
        hoodoo::archive::archive(&table.open(), &limits, &Default::default()).unwrap();
        assert_eq!(table.open().timeline().unwrap().latest_extra(V1).unwrap(), None);

        let report = drain(&table, topic.source(), &[]);
        assert_eq!((report.rows, report.commits, ids(&table)), (0, 1, vec![0, 1, 2, 3]));
        assert_eq!(last_commit(&table).extra_metadata[V1], "orders,0:4");
    }
}

#[test]
fn of_two_ingesters_the_slower_stops_and_no_row_is_doubled() {
    let Broker { topic, cluster: _cluster } = Broker::new(1);
    topic.send_ids(0..2);
    // Whether or not the other's commit has been archived by the time that this one goes on.
    for archives in [false, true] {
        let table = Arc::new(keyless(9));
        let (shared, rival) = (Arc::clone(&table), topic.clone());
        let request = stepping(move |rows| {
            if rows == 1 {
                assert_eq!(drain(&shared, rival.source(), &[]).rows, 1);
                let limits = [
                    ("clean.retain_commits", "1"),
                    ("archive.min_commits", "2"),
                    ("archive.max_commits", "3"),
                ];
                for _ in 0..if archives { 4 } else { 0 } {
                    drain(&shared, pipe("{\"id\":9}"), &limits);
                }
            }
            true
        });
        assert_says(
            try_ingest(&table, topic.source(), &[records("1")], &request),
            Conflict,
            "another ingester",
        );
        assert_eq!(ids(&table), if archives { vec![0, 1, 9, 9, 9, 9] } else { vec![0, 1] });
    }
}

#[test]
fn it_follows_a_topic_by_interval_with_its_services_and_through_errors_that_pass() {
    let Broker { topic, cluster } = Broker::new(2);
    cluster
        .request_errors(RDKafkaApiKey::Fetch, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION]);
    let (table, producer) = (vacancy(), topic.clone());
    topic.send([r#"{"id":0,"n":1}"#]);
    let request = stepping(move |rows| {
        producer.send([format!(r#"{{"id":0,"n":{}}}"#, rows + 1)]);
        rows < 4
    });
    let settings = [
        KEY,
        MOR,
        AT_ONCE,
        ("compaction.delta_commits", "2"),
        ("hoodie.compact.inline", "true"),
        ("hoodoo.memory", "128MiB"),
    ];
    let report = try_ingest(
        &table,
        topic.source(),
        &[&settings[..], &[("metadata.enabled", "true")]].concat(),
        &request,
    )
    .unwrap();
    assert_eq!((table.rows(), report.failed_services), (vec![format!("0|{}", report.rows)], 0));
    assert!(
        report.rows >= 4
            && table.open().timeline().unwrap().entries().iter().any(|it| it.action.name() == "commit")
    );
    assert_sound(&table);
}

#[test]
fn from_latest_is_saved_before_any_message_arrives() {
    let (Broker { topic, cluster: _cluster }, table) = (Broker::new(1), keyless(9));
    topic.send_ids(0..3);
    let latest = Request { from: Some("latest".to_owned()), ..until_idle() };
    assert_eq!(try_ingest(&table, topic.source(), &[], &latest).unwrap().rows, 0);
    topic.send_ids(3..5);
    try_ingest(&table, topic.source(), &[], &latest).unwrap();
    assert_eq!(ids(&table), [3, 4]);
}

#[test]
fn offsets_that_the_topic_does_not_have_are_an_error() {
    let Broker { topic, cluster: _cluster } = Broker::new(1);
    // The mock keeps 5 MiB of a partition.
    (0..8).for_each(|id| topic.send([format!(r#"{{"id":{id}{}}}"#, " ".repeat(900_000))]));
    let other_cluster = ("hoodoo.ingest.kafka.cluster", "elsewhere");
    for (extra, words) in [
        (&[(V1, "orders,0:1")][..], "offsets 1 to 2 of partition 0 have expired"),
        (&[(V1, "orders,0:9")], "ends at offset 8"),
        (&[(V1, "orders,0:8,1:5")], "partition 1, which the topic lacks"),
        (&[(V1, "orders,0:8"), other_cluster], "belong to the cluster elsewhere"),
    ] {
        let mut table = keyless(9);
        commit_with(&mut table, "INSERT", extra);
        assert_says(try_ingest(&table, topic.source(), &[], &until_idle()), Failed, words);
        assert_eq!(ids(&table), [0; 0]);
        drain(&table, topic.source(), &[("hoodoo.ingest.fail.on.data.loss", "false")]);
        assert_eq!(ids(&table), [3, 4, 5, 6, 7]);
    }
}

#[test]
fn offsets_that_go_out_of_range_during_a_run_stop_it() {
    let (Broker { topic, cluster }, table) = (Broker::new(1), keyless(9));
    topic.send_ids(0..2);
    cluster.request_errors(RDKafkaApiKey::Fetch, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE]);
    assert_says(try_ingest(&table, topic.source(), &[], &until_idle()), Failed, "fail.on.data.loss");
}

#[test]
fn a_bad_message_is_named_by_its_offset_and_costs_only_itself() {
    let (Broker { topic, cluster: _cluster }, table) = (Broker::new(1), vacancy());
    topic.send(["\u{FEFF}{\r\n  \"id\": 0,\n  \"n\": 1\n}", ""]);
    assert_eq!(drain(&table, topic.source(), &[KEY]).skipped, 1);
    topic.send([
        r#"{"id":2,"n":"x"}"#,
        r#"{"id":3,"n":["#,
        "[1]",
        "{\"id\":\"a\nb\"}",
        r#"{"n":6}"#,
        r#"{"id":7}"#,
    ]);
    let one_by_one = [records("1")];
    assert_says(
        try_ingest(&table, topic.source(), &one_by_one, &until_idle()),
        Failed,
        "topic orders, partition 0, offset 2, column n",
    );

    let mut request = until_idle();
    request.input.rejects = Some(table.file("rejects.jsonl"));
    let report = try_ingest(&table, topic.source(), &[SET_ASIDE, records("1")], &request).unwrap();
    assert_eq!((report.rejected, ids(&table)), (5, vec![0, 7]));
    let lines = std::fs::read_to_string(report.rejects_file.unwrap()).unwrap();
    let offset = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["offset"].clone();
    assert_eq!(json!(lines.lines().map(offset).collect::<Vec<_>>()), json!([2, 3, 4, 5, 6]));
    assert_eq!(drain(&table, topic.source(), &[]).commits, 0);
}

#[test]
fn wrong_settings_are_refused_and_no_message_holds_a_secret() {
    let (Broker { topic, cluster }, table) = (Broker::new(1), vacancy());
    let secret = "correct-horse";
    let refuse = |source, settings: &[(&str, &str)], kind, words| {
        let result = try_ingest(&table, source, settings, &until_idle());
        assert!(!format!("{result:?} {:?}", options(settings)).contains(secret), "{result:?}");
        assert_says(result, kind, words);
    };
    refuse(topic.source(), &[("kafka.sasl.pasword", secret)], Usage, "kafka.sasl.pasword");
    refuse(topic.source(), &[("kafka.sasl.jaas.config", secret)], Usage, "JAAS");
    refuse(
        topic.source(),
        &[("kafka.sasl.password", secret), ("kafka.security.protocol", secret)],
        Usage,
        "security.protocol",
    );
    refuse(topic.source(), &[("kafka.enable.auto.commit", "true")], Usage, "cannot be changed");
    refuse(topic.source(), &[("write.operation", "insert_overwrite")], Usage, "continuously");
    for url in [format!("kafka://me:{secret}@{}/t", topic.brokers), format!("kafka://{}", topic.brokers)] {
        let error = Source::parse(&url, &options(&[])).err().unwrap();
        assert!(error.kind() == Usage && !error.to_string().contains(secret));
    }
    cluster.topic_error(TOPIC, RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART).unwrap();
    refuse(topic.source(), &[], Failed, "topic orders: there is no such topic");
    cluster.broker_down(1).unwrap();
    refuse(topic.source(), &[("hoodoo.ingest.source.wait", "0")], Failed, "did not answer");
    assert!(!table.file(".hoodie").exists());
}
