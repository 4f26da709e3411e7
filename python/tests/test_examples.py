"""The programs in examples/."""

import subprocess
import sys

from tables import TIMEOUT_SECONDS

from harness.cache import REPOSITORY


def run(name, uri, environment=None):
    line = [sys.executable, REPOSITORY / "examples" / name, uri]
    printed = subprocess.check_output(line, env=environment, text=True, timeout=TIMEOUT_SECONDS)
    return printed.splitlines()


def test_upsert_query_and_consumer(uri):
    assert run("upsert.py", uri)[0] == "1 inserted, 1 updated"
    assert run("duckdb_query.py", uri) == ["Lima: 19.5", "Oslo: 29.0"]
    changes = run("consumer.py", uri)
    assert sorted(changes[:3]) == ["insert 1 7.5", "insert 2 31.0", "insert 3 12.0"]
    assert sorted(changes[3:]) == ["insert 4 3.5", "update 2 29.0"]
    assert run("consumer.py", uri) == []


def test_spark_job(uri, spark_environment):
    printed = run("spark_job.py", uri, spark_environment)
    assert printed == ["100000 rows in 12 files", "12 files became 3"]
