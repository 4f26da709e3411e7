"""A standalone Spark cluster on loopback: a master, and two workers of one core each."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pyspark
from pyspark.sql import SparkSession

from harness.servers import HOST, START_SECONDS, free_port
from harness.spark import LOOPBACK_SETTINGS, end_jvm

# Spark never runs a speculative copy on the host of the original, so the one address has two names.
WORKER_HOSTS = (HOST, "localhost")
LIGHT_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@dataclass(frozen=True)
class Cluster:
    spark: SparkSession
    worker_pids: list[int]


@contextmanager
def standalone_spark(
    settings: dict[str, str], worker_environment: dict[str, str]
) -> Iterator[Cluster]:
    """Starts the cluster and a session on it, without Hudi's jars, and waits for both executors."""
    port = free_port()
    master = f"spark://{HOST}:{port}"
    local = {"SPARK_LOCAL_IP": HOST, "PYSPARK_PYTHON": sys.executable}
    with tempfile.TemporaryDirectory(prefix="hoodoo-spark-") as scratch, ExitStack() as running:
        running.enter_context(mock.patch.dict(os.environ, local))
        running.enter_context(_daemon("master.Master", HOST, port, [], Path(scratch), {}))
        pids = []
        for host in WORKER_HOSTS:
            flags = ["--cores", "1", "--memory", "1g", "--work-dir", f"{scratch}/{host}", master]
            daemon = _daemon(
                "worker.Worker", host, free_port(), flags, Path(scratch), worker_environment
            )
            pids.append(running.enter_context(daemon))
        usual = {
            "spark.master": master,
            "spark.executor.memory": "512m",
            "spark.executor.extraJavaOptions": LIGHT_JVM,
            "spark.driver.extraJavaOptions": LIGHT_JVM,
            "spark.sql.warehouse.dir": f"{scratch}/warehouse",
        }
        builder = SparkSession.Builder().config(map={**LOOPBACK_SETTINGS, **usual, **settings})
        session = builder.getOrCreate()
        running.callback(end_jvm)
        running.callback(session.stop)
        deadline = time.monotonic() + START_SECONDS
        # The driver counts as one.
        while session.sparkContext._jsc.sc().getExecutorMemoryStatus().size() <= len(pids):
            if time.monotonic() > deadline:
                logs = "".join(log.read_text() for log in Path(scratch).glob("*.log"))
                raise RuntimeError(f"the executors did not start:\n{logs}")
            time.sleep(0.1)
        yield Cluster(session, pids)


def children(pid: int) -> list[int]:
    """The processes that `pid` has started."""
    found = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, check=False)
    return [int(child) for child in found.stdout.split()]


@contextmanager
def _daemon(
    role: str, host: str, port: int, flags: list[str], folder: Path, environment: dict[str, str]
) -> Iterator[int]:
    home = Path(pyspark.__file__).parent
    command = [str(home / "bin" / "spark-class"), f"org.apache.spark.deploy.{role}"]
    command += ["--host", host, "--port", str(port), "--webui-port", str(free_port()), *flags]
    variables = {
        "SPARK_HOME": str(home),
        "SPARK_DAEMON_JAVA_OPTS": LIGHT_JVM,
        "SPARK_LOCAL_DIRS": str(folder),
    }
    with (
        (folder / f"{port}.log").open("wb") as log,
        subprocess.Popen(
            command, env=os.environ | variables | environment, stdout=log, stderr=log
        ) as daemon,
    ):
        try:
            yield daemon.pid
        finally:
            # A worker ends its executors as it goes.
            daemon.terminate()
