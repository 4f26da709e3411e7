"""Time travel, ranges and filters give the rows that Spark gives."""

from datetime import datetime, timedelta

import pytest

from interop import hoodoo, recipes, sample
from interop.compare import assert_same_rows
from interop.java import COMPACT_NOW, EAGER_SERVICES, METADATA_OFF, SKIPPING_OFF

TYPES = {"cow": {}, "mor": recipes.MERGE_ON_READ}
TIMELINES = {6: ".hoodie", 8: ".hoodie/timeline", 9: ".hoodie/timeline"}


def clock(time):
    return datetime.strptime(time, "%Y%m%d%H%M%S%f")


def instant(time):
    return time.strftime("%Y%m%d%H%M%S%f")[:-3]


def newest_commit(table):
    """The requested time of the newest write, and the time by which Spark's ranges know it."""
    folder = table.path / TIMELINES[table.java.version]
    times = max(folder.glob("[0-9]*commit")).name.split(".")[0].split("_")
    return times[0], times[-1]


@pytest.mark.sampled(9)
@pytest.mark.parametrize("kind", TYPES)
def test_the_past_and_ranges_are_read_as_spark_reads_them(java, unwritten, kind):
    table = unwritten(TYPES[kind] | recipes.PARTITIONED | METADATA_OFF)
    rows, commits, states = sample.rows(range(60)), [], []
    for operation, changed, options in [
        ("upsert", rows[:40], {}),
        ("upsert", sample.updated(rows[30:]), COMPACT_NOW if kind == "mor" else {}),
        ("upsert", sample.updated(rows[25:35], later_by=2), {}),
    ]:
        table.write(operation, changed, options)
        commits.append(newest_commit(table))
        states.append(table.expected)
    table.write_by_hoodoo("delete", sample.updated(rows[28:32], later_by=3), METADATA_OFF)

    for (requested, _), state in zip(commits, states, strict=True):
        assert_same_rows(hoodoo.read(table.path, "--as-of", requested), state)
    moment = clock(commits[1][1]).isoformat(" ", "milliseconds")
    then = table.load(METADATA_OFF | {"as.of.instant": moment})
    java.assert_reads(then, hoodoo.read(table.path, "--as-of", moment))

    # Spark's releases differ on whether a range includes its start, so no commit lies there.
    start, end = instant(clock(commits[0][1]) + timedelta(milliseconds=1)), commits[2][1]
    options = METADATA_OFF | {
        "hoodie.datasource.query.type": "incremental",
        "hoodie.datasource.read.begin.instanttime": start,
        "hoodie.datasource.read.end.instanttime": end,
    }
    found = hoodoo.read(table.path, "--from", start, "--to", end)
    assert sorted(found["id"].to_pylist()) == list(range(25, 60))
    java.assert_reads(table.load(options), found)


@pytest.mark.long
@pytest.mark.parametrize("kind", TYPES)
def test_what_java_has_cleaned_and_archived_is_whole_or_refused(java, unwritten, kind):
    services = EAGER_SERVICES | METADATA_OFF | (COMPACT_NOW if kind == "mor" else {})
    table, states = unwritten(TYPES[kind] | services), {}
    rows = sample.rows(range(20))
    for step in range(6):
        table.write("upsert", sample.updated(rows[2 * step :], later_by=step + 1))
        states[newest_commit(table)[0]] = table.expected
    first, second, *_, before_last, last = states
    for cleaned in (first, second):
        refusal = hoodoo.run("read", table.path, "--as-of", cleaned, exit_code=1)
        assert b"cleaned" in refusal.stderr
        assert not refusal.stdout
    for kept in (before_last, last):
        assert_same_rows(hoodoo.read(table.path, "--as-of", kept), states[kept])
    since = hoodoo.read(table.path, "--from", instant(clock(second) + timedelta(milliseconds=1)))
    # From version 8 on, the second commit completed after that time. A compaction wrote no row.
    counts = java.version > 6 and kind == "cow"
    assert sorted(since["id"].to_pylist()) == list(range(2 if counts else 4, 20))


CONDITIONS = (
    "id between 100 and 140 and part <> 'south'",
    "c_word is null or c_word > 'zz' or c_text like 'a%'",
    "not (c_int in (1, 2, 3) or c_bool) and c_float / 2 < -1000.5",
    "c_double > 2e6 or c_price = -1.25 or c_decimal_5 >= 990.005 or c_decimal_30 < -9e14",
    "c_date < date '1920-01-01' or c_timestamp > timestamp '2090-01-01 00:00:00Z'",
    "c_struct.a <=> null and c_binary >= X'80'",
)


@pytest.mark.sampled(9)
def test_filters_pass_the_rows_that_spark_passes(java, written):
    table = written(recipes.every_type)
    with java.without("spark.sql.parquet.filterPushdown"):
        verdicts = java.collect(table.load(SKIPPING_OFF).selectExpr("id", *_named(CONDITIONS)))
    for number, condition in enumerate(CONDITIONS):
        expected = verdicts.filter(verdicts[f"c{number}"]).select(["id"])
        assert 0 < expected.num_rows < verdicts.num_rows, condition
        found = hoodoo.read(table.path, "--where", condition, "--columns", "id")
        assert_same_rows(found, expected)


def _named(conditions):
    return [f"({condition}) as c{number}" for number, condition in enumerate(conditions)]
