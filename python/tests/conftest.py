import os
import signal
import sys
import threading

import pytest

from harness.spark import LOOPBACK_SETTINGS

pytest.register_assert_rewrite("tables")


@pytest.fixture
def uri(tmp_path):
    """Where there is no table yet. The name needs care wherever it passes for a URL."""
    return tmp_path / "my trips 100%25"


@pytest.fixture
def ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session")
def spark_environment(tmp_path_factory):
    """Variables under which any Spark stays on loopback and runs this Python."""
    folder = tmp_path_factory.mktemp("spark")
    settings = LOOPBACK_SETTINGS | {
        "spark.master": "local[2]",
        "spark.sql.warehouse.dir": folder / "warehouse",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    lines = (f"{key} {value}\n" for key, value in settings.items())
    (folder / "spark-defaults.conf").write_text("".join(lines))
    return os.environ | {
        "SPARK_CONF_DIR": str(folder),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
    }
