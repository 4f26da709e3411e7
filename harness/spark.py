"""Real Hudi on a local Spark, bound to loopback."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyspark import SparkContext
from pyspark.sql import SparkSession

from harness import CORES
from harness.cache import maven_jar
from harness.servers import S3

# A newer release upgrades a table when it writes to it, so each version has its own judge.
RELEASE_OF_TABLE_VERSION = {6: "0.15.0", 8: "1.0.2", 9: "1.2.0"}

LOOPBACK_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}

_CONFIG = Path(__file__).parent / "conf"
_SETTINGS = {
    "spark.master": f"local[{CORES}]",
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.kryo.registrator": "org.apache.spark.HoodieSparkKryoRegistrar",
    "spark.sql.extensions": "org.apache.spark.sql.hudi.HoodieSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.hudi.catalog.HoodieCatalog",
    **LOOPBACK_SETTINGS,
    "spark.sql.shuffle.partitions": str(CORES),
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    **{
        f"spark.sql.parquet.{kind}RebaseModeIn{direction}": "CORRECTED"
        for kind in ("datetime", "int96")
        for direction in ("Read", "Write")
    },
}
_JVM_FLAGS = (
    # The bloom index needs this to look keys up in the metadata table.
    "--add-opens=java.base/java.util.concurrent.locks=ALL-UNNAMED",
    f"-Dlog4j2.configurationFile={(_CONFIG / 'log4j2.properties').as_uri()}",
)


def hudi_bundle(release: str) -> Path:
    return maven_jar("org.apache.hudi", "hudi-spark3.5-bundle_2.12", release)


@contextmanager
def hudi_on_spark(
    release: str, memory: str, *jvm_flags: str, s3: S3 | None = None
) -> Iterator[SparkSession]:
    """Runs one release of Hudi in a JVM of its own. A process can have one at a time."""
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1", HUDI_CONF_DIR=str(_CONFIG), AWS_EC2_METADATA_DISABLED="true"
    )
    jars = [hudi_bundle(release), *(s3.spark_jars() if s3 else [])]
    with tempfile.TemporaryDirectory(prefix="hoodoo-spark-") as scratch:
        settings = _SETTINGS | {
            **(s3.spark_settings() if s3 else {}),
            "spark.driver.memory": memory,
            "spark.driver.extraClassPath": os.pathsep.join(map(str, jars)),
            "spark.driver.extraJavaOptions": " ".join(_JVM_FLAGS + jvm_flags),
            "spark.local.dir": scratch,
            "spark.sql.warehouse.dir": f"{scratch}/warehouse",
        }
        session = SparkSession.Builder().config(map=dict(settings)).getOrCreate()
        try:
            yield session
        finally:
            session.stop()
            end_jvm()


def end_jvm() -> None:
    # PySpark keeps its JVM, and so its class path, for the next session unless told to forget it.
    gateway = SparkContext._gateway
    assert gateway is not None
    gateway.shutdown()
    gateway.proc.stdin.close()
    gateway.proc.wait()
    SparkContext._gateway = SparkContext._jvm = None


def run_clustering(
    spark: SparkSession, table: Path, options: dict[str, str], **arguments: str
) -> None:
    """Calls Hudi's own clustering. `arguments` are the procedure's, such as `order` and `op`."""
    if options:
        arguments["options"] = ",".join(f"{key}={value}" for key, value in options.items())
    named = "".join(f", {name} => '{value}'" for name, value in arguments.items())
    spark.sql(f"call run_clustering(path => '{table}'{named})").collect()


def run_compaction(spark: SparkSession, table: Path, step: str, options: dict[str, str]) -> None:
    """Calls Hudi's own compaction, however few commits have passed.

    `step` is `schedule`, or `run`, which schedules too unless a plan is pending.
    """
    session = spark.newSession()
    for key, value in (options | {"hoodie.compact.inline.max.delta.commits": "1"}).items():
        session.conf.set(key, value)
    session.sql(f"call run_compaction(op => '{step}', path => '{table}')").collect()
