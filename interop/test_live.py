"""Spark upserts without a break while hoodoo clusters and cleans in a loop."""

import itertools
import json
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from py4j.protocol import Py4JJavaError

from harness.binary import hoodoo_binary, option_flags
from harness.servers import LOCK_PACKAGE
from interop import hoodoo, recipes
from interop.java import METADATA_OFF, METADATA_ON

pytestmark = pytest.mark.long

PARTITIONS = 6
MOST_ATTEMPTS = 60
BUSY = 3
SHARED = {
    "hoodie.write.concurrency.mode": "OPTIMISTIC_CONCURRENCY_CONTROL",
    "hoodie.cleaner.policy.failed.writes": "LAZY",
}
EAGER_LOCKING = {
    "hoodie.write.lock.wait_time_ms_between_retry": "50",
    "hoodie.write.lock.max_wait_time_ms_between_retry": "200",
    "hoodie.write.lock.client.wait_time_ms_between_retry": "50",
    "hoodie.write.lock.client.num_retries": "1000",
}
FILE_LOCK = {"hoodie.write.lock.provider": f"{LOCK_PACKAGE}.FileSystemBasedLockProvider"}
# How Java turns a write away: up front, at its commit, or when it finds a file group replaced.
REFUSALS = ("HoodieClusteringUpdateException", "HoodieWriteConflictException", "does not exist")


class Race:
    def __init__(self, java, table, both, hoodoo_only):
        self.java, self.table = java, table
        self.spark_options = recipes.BASE | recipes.PARTITIONED | recipes.NEW_FILES | both
        self.flags = option_flags(hoodoo_only)
        self.expected, self.tally, self.is_over = {}, Counter(), threading.Event()

    def upsert(self, number):
        """A new key for each partition, and an update to every key of one."""
        new = range(number * PARTITIONS, (number + 1) * PARTITIONS)
        ids = [*new, *range(number % PARTITIONS, new.start, PARTITIONS)]
        parts = [f"p{id % PARTITIONS}" for id in ids]
        rows = pa.table({"id": ids, "ts": [number] * len(ids), "part": parts})
        writer = self.java.frame(rows).write.format("hudi").options(**self.spark_options)
        try:
            writer.mode("append").save(self.table)
        except Py4JJavaError as error:
            if not any(refusal in str(error) for refusal in REFUSALS):
                raise
            self.tally["refused upserts"] += 1
            return
        self.expected |= dict.fromkeys(ids, number)
        self.tally["upserts"] += 1

    def service(self, verb, options):
        command = [hoodoo_binary(), verb, self.table, "--json", *self.flags, *option_flags(options)]
        done = subprocess.run(command, capture_output=True, timeout=hoodoo.TIMEOUT_SECONDS)
        assert done.returncode in (0, BUSY), done.stderr.decode()
        self.tally["busy"] += done.returncode == BUSY
        return json.loads(done.stdout) if done.returncode == 0 else {}

    def serve(self):
        """One partition at a time, so that the commits fall into every phase of Spark's writes."""
        for partition in itertools.cycle(range(PARTITIONS)):
            if self.is_over.wait(0.3):
                return
            selected = {"hoodie.clustering.plan.strategy.partition.selected": f"p{partition}"}
            made = self.service("cluster", selected).get("clusterings", [])
            self.tally["clusterings"] += sum(it["status"] == "committed" for it in made)
            cleaned = self.service("clean", {"clean.retain_commits": "8"})
            self.tally["cleans"] += len(cleaned.get("instants", []))

    def run(self, clusterings, pause=0.0):
        self.upsert(0)
        with ThreadPoolExecutor(1) as pool:
            serving = pool.submit(self.serve)
            try:
                for _ in range(MOST_ATTEMPTS):
                    if serving.done() or self.has_done(clusterings):
                        break
                    self.upsert(self.tally["upserts"])
                    time.sleep(pause)
            finally:
                self.is_over.set()
            serving.result()
        print(dict(self.tally))
        assert self.has_done(clusterings)
        self.judge()

    def has_done(self, clusterings):
        wanted = Counter(clusterings=clusterings, upserts=5, cleans=1)
        return not wanted - self.tally.copy()

    def judge(self):
        expected = sorted(self.expected.items())
        for options in (METADATA_ON, METADATA_OFF):
            frame = self.java.load(self.table, options).select("id", "ts")
            assert sorted(map(tuple, frame.collect())) == expected
        rows = hoodoo.read(self.table, *self.flags).to_pylist()
        assert sorted((row["id"], row["ts"]) for row in rows) == expected
        hoodoo.run("verify", self.table, *self.flags)


@pytest.mark.parametrize("version", [6, 9])
def test_on_disk_with_no_lock_configured(java, tmp_path):
    Race(java, str(tmp_path / "table"), {}, {}).run(clusterings=8, pause=1)


@pytest.mark.parametrize(("version", "kind"), [(6, "MERGE_ON_READ"), (9, "COPY_ON_WRITE")])
def test_on_disk_with_the_file_lock(java, kind, tmp_path):
    lock = SHARED | FILE_LOCK
    spark = lock | EAGER_LOCKING | {"hoodie.datasource.write.table.type": kind}
    Race(java, str(tmp_path / "table"), spark, lock).run(clusterings=20)


@pytest.mark.parametrize("version", [9])
def test_on_minio_with_zookeeper(java, s3, zk):
    lock = SHARED | zk.lock_options("live")
    Race(java, s3.url("live"), lock | EAGER_LOCKING, lock | s3.options).run(clusterings=20)
