"""Streams cross between Spark and hoodoo, and so do the tables that record their changes."""

import json
import subprocess
import time
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.binary import hoodoo_binary
from interop import hoodoo, recipes, sample
from interop.compare import assert_same_rows
from interop.java import CLUSTER_NOW, EAGER_SERVICES

CDC = {"hoodie.table.cdc.enabled": "true"}
CDC_MODE = "hoodie.table.cdc.supplemental.logging.mode"
INCREMENTAL = {"hoodie.datasource.query.type": "incremental"}
BEGIN = "hoodie.datasource.read.begin.instanttime"
OPERATIONS = {"i": "insert", "u": "update", "d": "delete"}
KINDS = {"cow": {}, "mor": recipes.MERGE_ON_READ}


def cases(*default, others):
    """`default` run always, and the rest of `others` only with `-m long`."""
    long = [pytest.param(*case, marks=pytest.mark.long) for case in others if case not in default]
    return [*default, *long]


EVERY_KIND = [(version, kind) for version in (6, 8, 9) for kind in KINDS]


def changes_by_hoodoo(table):
    rows = hoodoo.stream(table, "--from", "earliest", "--changes", "--meta-columns").to_pylist()
    return Counter(
        (row["_hoodie_commit_time"], row["_change"], row["id"], row["c_long"]) for row in rows
    )


def cdc_rows(table):
    query = INCREMENTAL | {"hoodie.datasource.query.incremental.format": "cdc", BEGIN: "0"}
    return table.load(query).collect()


def changes_by_spark(rows):
    images = ((row, json.loads(row.before if row.op == "d" else row.after)) for row in rows)
    return Counter(
        (row.ts_ms, OPERATIONS[row.op], image["id"], image.get("c_long")) for row, image in images
    )


def wait_until(is_reached):
    deadline = time.monotonic() + hoodoo.TIMEOUT_SECONDS
    while not is_reached():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(("version", "kind"), cases(others=EVERY_KIND))
def test_hoodoo_follows_a_live_structured_streaming_job(java, tmp_path, kind):
    table, source, output = tmp_path / "table", tmp_path / "source", tmp_path / "changes.jsonl"
    first, later = sample.rows(range(60)), sample.rows(range(60, 90))
    batches = [first, pa.concat_tables([sample.updated(first[:20]), later]), sample.updated(later)]
    options = (
        recipes.BASE
        | recipes.PARTITIONED
        | KINDS[kind]
        | {
            "checkpointLocation": str(tmp_path / "spark-checkpoint"),
            # A compaction still running in the background keeps the JVM from ending.
            "hoodie.datasource.compaction.async.enable": "false",
            "hoodie.compact.inline": str(kind == "mor").lower(),
            "hoodie.compact.inline.max.delta.commits": "2",
        }
    )
    source.mkdir()
    schema = java.frame(first).schema
    writer = java.spark.readStream.schema(schema).parquet(str(source)).writeStream.format("hudi")
    job = writer.options(**options).outputMode("append").start(str(table))
    follow = ["stream", table, "--changes", "--consumer", "test", "--output", output]
    follower, delivered = None, 0
    try:
        for number, batch in enumerate(batches):
            if number == 2:
                follower.kill()
                follower.wait()
            pq.write_table(batch, tmp_path / "staged.parquet")
            (tmp_path / "staged.parquet").rename(source / f"{number}.parquet")
            job.processAllAvailable()
            if number != 1:
                follower = subprocess.Popen([hoodoo_binary(), *follow])
            delivered += batch.num_rows
            wait_until(lambda n=delivered: output.exists() and output.read_text().count("\n") >= n)
        follower.terminate()
        assert follower.wait(hoodoo.TIMEOUT_SECONDS) == 0
    finally:
        job.stop()
        if follower:
            follower.kill()

    hoodoo.run(*follow, "--until-idle")
    rows = [json.loads(line) for line in output.read_text().splitlines()]
    written = [row for batch in batches for row in batch.to_pylist()]
    expected = [row | {"_change": "insert" if row["ts"] == 1 else "update"} for row in written]
    assert sorted(rows, key=lambda row: (row["id"], row["ts"])) == sorted(
        expected, key=lambda row: (row["id"], row["ts"])
    )


@pytest.mark.parametrize(("version", "kind"), cases((9, "mor"), others=EVERY_KIND))
def test_spark_reads_hoodoos_commits_incrementally_with_the_same_rows(java, unwritten, kind):
    table = unwritten(recipes.PARTITIONED | KINDS[kind])
    table.write_by_hoodoo("insert", sample.rows(range(90)))
    updates, inserts = sample.updated(table.some_rows(every=4)), sample.rows(range(90, 120))
    stale = sample.updated(table.expected.sort_by("id")[1:3], later_by=-1)
    checkpoint = ("--checkpoint", java.scratch / "position.json")
    assert_same_rows(hoodoo.stream(table.path, *checkpoint), table.expected)
    issued = json.loads(checkpoint[1].read_text())["issued"]

    # From logs, Spark's incremental read also returns late records that the table never showed.
    changes = updates if kind == "mor" else pa.concat_tables([updates, stale])
    table.write_by_hoodoo("upsert", changes)
    table.write_by_hoodoo("insert", inserts)
    ours = hoodoo.stream(table.path, *checkpoint)

    assert_same_rows(ours, pa.concat_tables([updates, inserts]))
    # Releases differ on whether the start itself is included.
    begin = str(int(issued["offset"] or issued["instant"]) + 1)
    java.assert_reads(table.load(INCREMENTAL | {BEGIN: begin}), ours)


@pytest.mark.parametrize(
    ("version", "kind", "mode"),
    cases(
        (9, "cow", "DATA_BEFORE_AFTER"),
        (9, "mor", "DATA_BEFORE_AFTER"),
        others=[(*it, "DATA_BEFORE_AFTER") for it in EVERY_KIND]
        + [(6, "cow", "DATA_BEFORE"), (9, "cow", "OP_KEY_ONLY")],
    ),
)
def test_sparks_cdc_query_gives_the_changes_that_hoodoo_made(unwritten, kind, mode):
    table = unwritten(KINDS[kind] | CDC | {CDC_MODE: mode})
    first = sample.rows(range(40), (*sample.NARROW, "c_price", "c_struct"))
    table.write_by_hoodoo("insert", first[:30])
    table.write_by_hoodoo("upsert", pa.concat_tables([sample.updated(first[:10]), first[30:]]))
    table.write_by_hoodoo("delete", table.some_rows(every=8))
    if kind == "mor":
        hoodoo.run("compact", table.path)

    ours, theirs = changes_by_hoodoo(table.path), cdc_rows(table)

    assert Counter(change[1] for change in ours) == {"insert": 40, "update": 10, "delete": 5}
    assert changes_by_spark(theirs) == ours
    before = [json.loads(row.before) for row in theirs if row.op == "u"]
    assert {row["id"]: row.get("c_long") for row in before} == {
        row["id"]: row["c_long"] for row in first[:10].to_pylist()
    }
    table.assert_hoodoo_reads()


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_both_engines_take_turns_on_a_cdc_table(unwritten, kind):
    table = unwritten(recipes.PARTITIONED | KINDS[kind] | CDC)
    table.write("insert", sample.rows(range(60)))
    table.upsert_by_hoodoo(every=3)
    table.upsert(every=4)
    table.write_by_hoodoo("delete", table.some_rows(every=5))
    assert changes_by_spark(cdc_rows(table)) == changes_by_hoodoo(table.path)
    table.upsert(every=2, options=EAGER_SERVICES)
    table.assert_everyone_reads()


@pytest.mark.parametrize(("version", "kind"), cases((9, "mor"), others=EVERY_KIND))
def test_spark_reads_a_changelog_table(java, unwritten, kind):
    table = unwritten(KINDS[kind] | {"hoodie.allow.operation.metadata.field": "true"})
    table.write_by_hoodoo("insert", sample.rows(range(40)))
    table.upsert_by_hoodoo(every=3)
    table.write_by_hoodoo("delete", table.some_rows(every=5))
    assert "_hoodie_operation" in hoodoo.read(table.path, "--meta-columns").column_names
    table.assert_java_reads()
    if kind == "mor":
        hoodoo.run("compact", table.path)
        table.assert_java_reads()
    table.assert_hoodoo_reads()


@pytest.mark.long
def test_rows_are_recovered_after_java_clusters_cleans_and_archives(java, unwritten):
    table = unwritten(recipes.NEW_FILES | EAGER_SERVICES)
    checkpoint = ("--checkpoint", java.scratch / "position.json")
    table.write("insert", sample.rows(range(10)))
    assert hoodoo.stream(table.path, *checkpoint).num_rows == 10
    later = [sample.rows(range(first, first + 10)) for first in range(10, 80, 10)]
    for number, rows in enumerate(later):
        table.write("insert", rows, CLUSTER_NOW if number == 2 else {})
    assert len(list(table.path.glob("*.parquet"))) == 5
    assert_same_rows(hoodoo.stream(table.path, *checkpoint), pa.concat_tables(later))
