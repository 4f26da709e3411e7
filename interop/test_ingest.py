"""hoodoo ingests from a real Kafka broker, and Java Hudi finds the rows and the checkpoint."""

import datetime
import io
import json
import os
import random
import subprocess
import time
from decimal import Decimal

import fastavro
import pyarrow as pa
import pytest

from harness.binary import hoodoo_binary, option_flags
from interop import hoodoo, kafka, recipes, sample, timeline
from interop.compare import assert_same_rows

CHECKPOINT = "deltastreamer.checkpoint.key"


@pytest.fixture(scope="session")
def broker():
    with kafka.broker() as running:
        yield running


def ingest(table, source, *flags, exit_code=0):
    return hoodoo.run("ingest", table, source, "--until-idle", *flags, exit_code=exit_code)


def start(table, source, *flags):
    command = [hoodoo_binary(), "ingest", table, source, *flags]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def records(ids):
    return [{"id": key} for key in ids]


def ids(table):
    return sorted(hoodoo.read(table)["id"].to_pylist())


def checkpoint(table):
    """That of the newest commit, if the table has one yet."""
    commits = timeline.completed(table) if (table / ".hoodie/hoodie.properties").exists() else {}
    writes = sorted(time for time, file in commits.items() if file.suffix == ".commit")
    return writes and timeline.record(commits[writes[-1]])["extraMetadata"][CHECKPOINT]


def wait_until(reached, process):
    deadline = time.monotonic() + hoodoo.TIMEOUT_SECONDS
    while not reached():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_every_codec_is_read_and_only_committed_transactions(broker, tmp_path):
    topic, table = broker.topic(), tmp_path / "table"
    for key, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        topic.send([{"id": key, "text": "word " * 100}], compression_type=codec)
    producer = broker.producer(transactional_id=topic.name)
    producer.init_transactions(kafka.TIMEOUT_SECONDS)
    for key, end in [(4, producer.commit_transaction), (99, producer.abort_transaction)]:
        producer.begin_transaction()
        producer.produce(topic.name, json.dumps({"id": key}).encode())
        producer.flush(kafka.TIMEOUT_SECONDS)
        end(kafka.TIMEOUT_SECONDS)
    # It returns once the last marker is in the log.
    broker.producer(transactional_id=topic.name).init_transactions(kafka.TIMEOUT_SECONDS)
    with start(table, topic.url, "--interval", "100ms") as process:
        try:
            # Each transaction's marker has an offset too.
            wait_until(lambda: checkpoint(table) == f"{topic.name},0:8", process)
        finally:
            process.terminate()
    assert (process.returncode, ids(table)) == (0, [0, 1, 2, 3, 4])

    topic.expire(before=8)
    topic.send(records([5, 6, 7]))
    ingest(table, topic.url)
    topic.send(records([8, 9, 10]))
    topic.expire(before=13)
    assert b"offsets 11 to 12 of partition 0 have expired" in (
        ingest(table, topic.url, exit_code=1).stderr
    )
    ingest(table, topic.url, "-o", "hoodoo.ingest.fail.on.data.loss=false")
    assert ids(table) == [0, 1, 2, 3, 4, 5, 6, 7, 10]


def test_a_partition_that_is_added_is_read_from_its_start(broker, tmp_path):
    topic, table = broker.topic(), tmp_path / "table"
    topic.send(records([0]))
    refresh = "kafka.topic.metadata.refresh.interval.ms=200"
    with start(table, topic.url, "--interval", "0", "-o", refresh) as process:
        try:
            wait_until(lambda: checkpoint(table), process)
            topic.grow(2)
            topic.send(records([1, 2]), partition=1)
            topic.send(records([3]))
            wait_until(lambda: checkpoint(table) == f"{topic.name},0:2,1:2", process)
        finally:
            process.terminate()
    assert (process.returncode, ids(table)) == (0, [0, 1, 2, 3])


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_tls_and_sasl_work_and_show_no_secret(broker, tmp_path, mechanism):
    topic, table = broker.topic(), tmp_path / "table"
    topic.send(records([1]))
    settings = {
        "kafka.security.protocol": "SASL_SSL",
        "kafka.sasl.mechanism": mechanism,
        "kafka.sasl.username": kafka.USER,
        "kafka.sasl.password": kafka.PASSWORD,
        "kafka.ssl.ca.location": str(broker.certificate),
        "kafka.debug": "all",
    }

    def said(changes, exit_code):
        url = f"kafka://{broker.secure}/{topic.name}"
        done = ingest(table, url, *option_flags(settings | changes), exit_code=exit_code)
        assert kafka.PASSWORD.encode() not in done.stdout + done.stderr
        return done.stderr.decode().rpartition("\nerror: ")[2]

    assert "uthentication" in said({"kafka.sasl.password": f"not-{kafka.PASSWORD}"}, exit_code=1)
    assert "certificate verify failed" in said({"kafka.ssl.ca.location": ""}, exit_code=1)
    said({}, exit_code=0)
    assert ids(table) == [1]
    assert not any(kafka.PASSWORD.encode() in file for file in timeline.contents(table).values())


@pytest.mark.long
def test_avro_keeps_its_types_and_the_registry_is_verified(broker, tmp_path):
    price = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    fields = {
        "id": "int",
        "price": ["null", price],
        "at": {"type": "long", "logicalType": "timestamp-millis"},
        "state": {"type": "enum", "name": "state", "symbols": ["NEW", "PAID"]},
        "tags": {"type": "array", "items": "string"},
    }
    schema = {"type": "record", "name": "order"}
    schema["fields"] = [{"name": name, "type": kind} for name, kind in fields.items()]
    at = datetime.datetime(2024, 1, 31, 10, tzinfo=datetime.UTC)
    rows = [
        {"id": 1, "price": Decimal("-12.50"), "at": at, "state": "PAID", "tags": ["a", "b"]},
        {"id": 2, "price": None, "at": at, "state": "NEW", "tags": []},
    ]

    def framed(row):
        message = io.BytesIO()
        message.write(b"\0" + (300).to_bytes(4))
        fastavro.schemaless_writer(message, schema, row)
        return message.getvalue()

    topic, table = broker.topic(), tmp_path / "table"
    topic.send(map(framed, rows))
    with kafka.registry({300: schema}, broker.key_store) as url:
        flags = ["--key", "id", "-o", f"kafka.schema.registry.url={url}"]
        assert b"certificate" in ingest(table, topic.url, *flags, exit_code=1).stderr
        trust = f"kafka.schema.registry.ssl.ca.location={broker.certificate}"
        ingest(table, topic.url, *flags, "-o", trust)
    assert hoodoo.read(table).sort_by("id").to_pylist() == rows


def test_ingesters_that_race_and_are_killed_write_each_message_once(broker, tmp_path):
    chance = random.Random(int(os.environ.get("HOODOO_SEED", 1)))
    topic, table, sent = broker.topic(partitions=3), tmp_path / "table", 30
    topic.send(records(range(sent)))
    ingest(table, topic.url)
    flags = ["--interval", "0", "--batch-records", "7"]
    for _ in range(2 * int(os.environ.get("HOODOO_ROUNDS", 3))):
        topic.send(records(range(sent, sent + 100)), partition=chance.randrange(3))
        sent, before = sent + 100, checkpoint(table)
        with start(table, topic.url, *flags) as one, start(table, topic.url, *flags) as other:
            try:
                deadline = time.monotonic() + hoodoo.TIMEOUT_SECONDS
                while checkpoint(table) == before and time.monotonic() < deadline:
                    time.sleep(0.01)
                time.sleep(chance.random() / 4)
            finally:
                one.kill()
                other.kill()
    ingest(table, topic.url)
    assert ids(table) == list(range(sent))
    hoodoo.verify(table)


def checkpoint_in_java(java, table):
    """What Hudi's own classes make of the newest write, as Hudi Streamer asks them."""
    hudi, spark = java.spark._jvm.org.apache.hudi, java.spark._jsc
    storage = hudi.hadoop.fs.HadoopFSUtils.getStorageConf(spark.hadoopConfiguration())
    client = hudi.common.table.HoodieTableMetaClient.builder().setConf(storage)
    commits = client.setBasePath(str(table)).build().getCommitsTimeline().filterCompletedInstants()
    last = commits.lastInstant().get()
    commit = hudi.common.table.timeline.TimelineUtils.getCommitMetadata(last, commits)
    if java.version == 6:
        return commit.getMetadata(CHECKPOINT)
    return hudi.common.table.checkpoint.CheckpointUtils.getCheckpoint(commit).getCheckpointKey()


@pytest.mark.sampled(9)
def test_java_and_hoodoo_find_each_others_checkpoint(broker, java, unwritten):
    # This is how Hudi's documentation has a Spark job leave a checkpoint for Streamer.
    topic = broker.topic()
    saved = {"hoodie.datasource.write.commitmeta.key.prefix": "deltastreamer."}
    saved[CHECKPOINT] = f"{topic.name},0:2"
    table = unwritten(recipes.PARTITIONED | recipes.MERGE_ON_READ)
    rows = sample.rows(range(10), ("c_long", "c_word"))
    table.write("upsert", rows, saved)

    updates, stale = sample.updated(rows.slice(0, 3)), sample.updated(rows, later_by=5)
    events = [{"op": "u", "after": row} for row in stale.slice(8).to_pylist() + updates.to_pylist()]
    topic.send([*events, {"op": "d", "before": rows.to_pylist()[3]}])
    ingest(table.path, topic.url, "--debezium", "-o", "index.global.enabled=true")
    # A commit that only moves the position.
    topic.send([None])
    ingest(table.path, topic.url, "--debezium")
    table.expected = pa.concat_tables([updates, rows.slice(4)])
    table.assert_java_reads()
    assert_same_rows(hoodoo.read(table.path), table.expected)
    assert checkpoint_in_java(java, table.path) == f"{topic.name},0:7"

    table.upsert(every=2)
    ingest(table.path, topic.url, "--debezium")
    table.assert_hoodoo_reads()
