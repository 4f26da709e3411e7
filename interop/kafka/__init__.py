"""A real Kafka broker on loopback, with one plain listener and one behind TLS and SASL."""

import json
import shlex
import ssl
import subprocess
import tempfile
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewPartitions, NewTopic

from harness.cache import cached, fingerprint, maven
from harness.servers import HOST, _serve, free_port

USER = "ingester"
PASSWORD = "dummy-kafka-password"
TIMEOUT_SECONDS = 120

_POM = Path(__file__).with_name("pom.xml")
_CLUSTER_ID = "aG9vZG9vLXRlc3QtY2x1cw"
_LOGIN = "org.apache.kafka.common.security"


@dataclass(frozen=True)
class Broker:
    plain: str
    secure: str
    # Self-signed, for the broker and for the registry. `key_store` has its key too.
    certificate: Path
    key_store: Path

    def producer(self, **settings: str) -> Producer:
        dotted = {name.replace("_", "."): value for name, value in settings.items()}
        return Producer({"bootstrap.servers": self.plain, "enable.metrics.push": False} | dotted)

    @cached_property
    def admin(self) -> AdminClient:
        return AdminClient({"bootstrap.servers": self.plain, "enable.metrics.push": False})

    def topic(self, partitions: int = 1) -> "Topic":
        topic = Topic(self, f"topic-{uuid.uuid4()}")
        self.admin.create_topics([NewTopic(topic.name, partitions, 1)])[topic.name].result()
        topic.await_partitions(partitions)
        return topic


@dataclass(frozen=True)
class Topic:
    broker: Broker
    name: str

    @property
    def url(self) -> str:
        return f"kafka://{self.broker.plain}/{self.name}"

    def send(self, messages: Iterable[Any], partition: int = 0, **settings: str) -> None:
        """What is not bytes is sent as JSON."""
        producer, failures = self.broker.producer(**settings), []
        for message in messages:
            value = message if isinstance(message, bytes) else json.dumps(message).encode()
            producer.produce(
                self.name, value, partition=partition, on_delivery=lambda e, _: failures.append(e)
            )
        assert producer.flush(TIMEOUT_SECONDS) == 0
        assert not any(failures), failures

    def grow(self, partitions: int) -> None:
        request = NewPartitions(self.name, partitions)
        self.broker.admin.create_partitions([request])[self.name].result()
        self.await_partitions(partitions)

    def expire(self, before: int) -> None:
        """Deletes the first partition's messages up to an offset, as the retention would."""
        request = TopicPartition(self.name, 0, before)
        for answer in self.broker.admin.delete_records([request]).values():
            answer.result()

    def await_partitions(self, count: int) -> None:
        """The controller answers before the broker knows."""
        for _ in range(TIMEOUT_SECONDS * 20):
            known = self.broker.admin.list_topics(timeout=TIMEOUT_SECONDS).topics.get(self.name)
            if known and len(known.partitions) == count:
                return
            threading.Event().wait(0.05)
        raise TimeoutError(f"{self.name} did not get {count} partitions")


@contextmanager
def broker() -> Iterator[Broker]:
    jars = cached(f"maven/kafka-{fingerprint(_POM)}", _fetch_jars)
    plain, secure, controller = ports = free_port(), free_port(), free_port()
    assert len(set(ports)) == len(ports)
    with tempfile.TemporaryDirectory(prefix="hoodoo-kafka-") as scratch:
        certificate, key_store = _certify(Path(scratch))
        listeners = f"PLAINTEXT://{HOST}:{plain},SASL_SSL://{HOST}:{secure}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{HOST}:{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://{HOST}:{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,"
            "CONTROLLER:PLAINTEXT",
            "log.dirs": f"{scratch}/data",
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "auto.create.topics.enable": "false",
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "broker.session.timeout.ms": TIMEOUT_SECONDS * 1000,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": key_store,
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f"{_LOGIN}.plain.PlainLoginModule "
            f'required user_{USER}="{PASSWORD}";',
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": f"{_LOGIN}.scram."
            "ScramLoginModule required;",
        }
        config = Path(scratch) / "server.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        java = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        java += ["-cp", f"{jars}/*"]
        prepare = [*java, "kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", str(config)]
        prepare += ["--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"]
        start = [*java, "kafka.Kafka", str(config)]
        with _serve(["sh", "-c", f"{shlex.join(prepare)} && exec {shlex.join(start)}"], plain):
            yield Broker(f"{HOST}:{plain}", f"{HOST}:{secure}", certificate, key_store)


@contextmanager
def registry(schemas: dict[int, Any], key_store: Path) -> Iterator[str]:
    """Answers a schema registry's one question over TLS. It gives its URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            schema = schemas[int(self.path.removeprefix("/schemas/ids/"))]
            body = json.dumps({"schema": json.dumps(schema)}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(key_store)
    with HTTPServer((HOST, 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"https://{HOST}:{server.server_port}"
        finally:
            server.shutdown()


def _fetch_jars(folder: Path) -> None:
    maven("dependency:copy-dependencies", f"-DoutputDirectory={folder}", cwd=_POM.parent)


def _certify(folder: Path) -> tuple[Path, Path]:
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    command += ["-subj", f"/CN={HOST}", "-addext", f"subjectAltName=IP:{HOST}"]
    command += ["-addext", "basicConstraints=critical,CA:FALSE"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    key.write_text(key.read_text() + certificate.read_text())
    return certificate, key
