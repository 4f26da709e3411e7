"""The lock providers, each against its server, and against Java's own classes where they run."""

import json
import threading
import time
from contextlib import contextmanager

import pytest
from py4j.protocol import Py4JJavaError

from harness import servers
from harness.proxy import proxy
from harness.servers import LOCK_PACKAGE
from interop.hoodoo import TIMEOUT_SECONDS
from interop.remote import BUSY, RemoteTable, finish, unique_name

LEASE = ".hoodie/.locks/table_lock.json"
STORED = {"hoodie.write.lock.provider": f"{LOCK_PACKAGE}.StorageBasedLockProvider"}
NO_WAIT = {"hoodie.write.lock.wait_time_ms": "0"}


@pytest.fixture(scope="module")
def dynamodb():
    with servers.moto() as server:
        yield server


@pytest.fixture
def table(s3, tmp_path):
    return RemoteTable(s3.url(unique_name()), s3.options, tmp_path).fill()


@contextmanager
def held_while_committing(table):
    """Gives a clustering that holds the lock, and waits just before its commit until the end."""
    reached, go_on = threading.Event(), threading.Event()

    def hold(request, forward):
        if request.method == "PUT" and request.target.endswith(".deltacommit"):
            reached.set()
            go_on.wait(TIMEOUT_SECONDS)
        return forward(request)

    with table.through(hold) as slow, slow.start("cluster") as process:
        try:
            while not reached.wait(0.05):
                assert process.poll() is None, process.communicate()
            yield process, go_on.set
        finally:
            process.kill()
            go_on.set()


def is_clustered(s3, table):
    return any(path.endswith(".replacecommit") for path in s3.files(table.name))


def javas_item(table, lease_ms):
    """As Amazon's lock client writes it."""
    fields = {"key": table.name, "ownerName": "java", "recordVersionNumber": unique_name()}
    return {name: {"S": text} for name, text in (fields | {"leaseDuration": str(lease_ms)}).items()}


@pytest.mark.parametrize("provider", ["none", "zookeeper"])
def test_racing_writers_lose_no_row(request, s3, tmp_path, provider):
    table = RemoteTable(s3.url(unique_name()), s3.options, tmp_path).fill(1)
    if provider == "zookeeper":
        table = table.using(request.getfixturevalue("zk").lock_options(table.name))
    batches = [range(first, first + 3) for first in (100, 200, 300)]
    files = [table.rows_file(ids, "raced") for ids in batches]
    for process in [table.start("write", file, "--operation", "bulk_insert") for file in files]:
        finish(process)
    table.expected.update({key: "raced" for ids in batches for key in ids})
    table.run("verify")
    table.check()


def test_a_writer_that_lost_the_storage_lease_does_not_commit(s3, table):
    locked = table.using(STORED | NO_WAIT)
    javas = {"expired": False, "validUntil": int(time.time() + 300) * 1000, "owner": "java"}
    with held_while_committing(locked) as (process, go_on):
        assert b"held by Hoodoo process" in locked.run("savepoint", exit_code=BUSY)
        s3.put(f"{table.name}/{LEASE}", json.dumps(javas).encode())
        go_on()
        assert b"has lost" in finish(process, BUSY)
    assert not is_clustered(s3, table)
    assert json.loads(s3.get(f"{table.name}/{LEASE}")) == javas
    table.check()


def test_a_killed_runs_lease_is_taken_over_on_its_host(s3, table):
    with held_while_committing(table) as (process, _):
        process.kill()
        process.wait()
        assert not json.loads(s3.get(f"{table.name}/{LEASE}"))["expired"]
    table.using(NO_WAIT).run("cluster")
    assert is_clustered(s3, table)
    table.run("verify")
    table.check()


def test_a_lease_is_renewed_while_it_is_held(s3, table):
    def end():
        return json.loads(s3.get(f"{table.name}/{LEASE}"))["validUntil"]

    short = table.using({"hoodie.write.lock.storage.validity.timeout.secs": "10"})
    with held_while_committing(short):
        first, deadline = end(), time.monotonic() + TIMEOUT_SECONDS
        while end() == first:
            assert time.monotonic() < deadline
            time.sleep(0.1)


def test_dynamodb(s3, dynamodb, table):
    locked = table.using(dynamodb.lock_options(table.name) | NO_WAIT)
    where = {"TableName": "locks", "Key": {"key": {"S": table.name}}}

    def item():
        return dynamodb.client.get_item(**where).get("Item")

    with held_while_committing(locked) as (process, go_on):
        assert item().keys() == javas_item(table, 0).keys()
        assert item()["leaseDuration"] == {"S": "60000"}
        dynamodb.client.put_item(TableName="locks", Item=javas_item(table, 500))
        go_on()
        assert b"has lost" in finish(process, BUSY)
    assert not is_clustered(s3, table)

    # A holder that has stopped renewing is waited out for as long as its own lease says.
    dynamodb.client.put_item(TableName="locks", Item=javas_item(table, 1500))
    started = time.monotonic()
    locked.using({"hoodie.write.lock.wait_time_ms": "60000"}).run("cluster")
    assert time.monotonic() - started > 1.5
    assert is_clustered(s3, table)
    assert item() is None
    table.check()


def test_a_live_holder_in_dynamodb_is_not_displaced(dynamodb, table):
    locked = table.using(dynamodb.lock_options(table.name) | NO_WAIT)
    actions = []

    def renew_before_each_read(request, forward):
        actions.append(request.headers["x-amz-target"].partition(".")[2])
        dynamodb.client.put_item(TableName="locks", Item=javas_item(table, 300))
        return forward(request)

    locked.run("savepoint")
    with proxy(dynamodb.endpoint, renew_before_each_read) as endpoint:
        watched = locked.using({"hoodie.write.lock.dynamodb.endpoint_url": endpoint})
        assert b"held by java" in watched.run("cluster", exit_code=BUSY)
    assert set(actions) == {"GetItem"}


@pytest.mark.parametrize("version", [*(pytest.param(v, marks=pytest.mark.long) for v in (6, 8)), 9])
def test_zookeeper_beside_javas_provider(java, s3, zk, table):
    jvm, options = java.spark._jvm, zk.lock_options(table.name)
    properties = jvm.org.apache.hudi.common.config.TypedProperties()
    retries = {"wait_time_ms_between_retry": 100, "max_wait_time_ms_between_retry": 100}
    retries = {f"hoodie.write.lock.{key}": n for key, n in (retries | {"num_retries": 3}).items()}
    for key, value in (options | retries).items():
        properties.setProperty(key, str(value))
    configuration = jvm.org.apache.hudi.common.config.LockConfiguration(properties)
    storage = jvm.org.apache.hudi.hadoop.fs.HadoopFSUtils.getStorageConf(
        jvm.org.apache.hadoop.conf.Configuration()
    )
    javas = jvm.org.apache.hudi.client.transaction.lock.ZookeeperBasedLockProvider(
        configuration, storage
    )
    seconds, locked = jvm.java.util.concurrent.TimeUnit.SECONDS, table.using(options)
    try:
        assert javas.tryLock(TIMEOUT_SECONDS, seconds)
        assert b"held by another writer" in locked.using(NO_WAIT).run("cluster", exit_code=BUSY)
        javas.unlock()

        with held_while_committing(locked) as (process, go_on):
            with pytest.raises(Py4JJavaError, match="FAILED_TO_ACQUIRE"):
                javas.tryLock(1, seconds)
            # What ZooKeeper does when a session expires.
            node = f"/hudi/locks/{table.name}"
            client = jvm.org.apache.zookeeper.ZooKeeper(zk.address, 30_000, None)
            for child in client.getChildren(node, False):
                client.delete(f"{node}/{child}", -1)
            client.close()
            go_on()
            assert b"has lost" in finish(process, BUSY)
        assert not is_clustered(s3, table)
        locked.run("cluster")
        assert javas.tryLock(TIMEOUT_SECONDS, seconds)
    finally:
        javas.close()
    table.check()


@pytest.mark.parametrize("version", [9])
def test_java_reads_our_lease(java, s3, table):
    jvm = java.spark._jvm

    def as_java_reads_it():
        stream = jvm.java.io.ByteArrayInputStream(s3.get(f"{table.name}/{LEASE}"))
        models = jvm.org.apache.hudi.client.transaction.lock.models
        return models.StorageLockFile.createFromStream(stream, "version")

    with held_while_committing(table.using(STORED)) as (process, go_on):
        held = as_java_reads_it()
        assert not held.isExpired()
        assert held.getValidUntilMs() > time.time() * 1000
        go_on()
        finish(process)
    assert as_java_reads_it().isExpired()
