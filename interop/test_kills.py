"""`kill -9` at random moments of one run after another, with Java reading what is left."""

import os
import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.binary import option_flags
from interop import hoodoo, recipes, sample, timeline
from interop.java import METADATA_OFF

SEED = int(os.environ.get("HOODOO_SEED", "1"))
SHORT_MEMORY = {
    "clean.retain_commits": "2",
    "archive.min_commits": "3",
    "archive.max_commits": "4",
    "compaction.delta_commits": "2",
}
KINDS = {"cow": {}, "mor": recipes.MERGE_ON_READ}


def kill_after(changes, table, *arguments):
    """Kills a run once its table's listing has been seen to change so often."""
    seen = set()

    def has_changed_enough():
        seen.add(hash(tuple((folder, *files) for folder, _, files in os.walk(table))))
        return len(seen) > changes

    hoodoo.run_until(has_changed_enough, *arguments, *option_flags(SHORT_MEMORY))


def stamps(rows):
    return dict(zip(rows["id"].to_pylist(), rows["ts"].to_pylist(), strict=True)), rows.num_rows


@pytest.mark.parametrize(
    ("version", "kind", "kills", "javas_reads"),
    [
        (9, "mor", 16, 2),
        *(
            pytest.param(version, kind, 60, 6, marks=pytest.mark.long)
            for version in (6, 8, 9)
            for kind in KINDS
        ),
    ],
)
def test_killed_runs_lose_and_double_nothing(unwritten, kind, kills, javas_reads, tmp_path):
    table = unwritten(recipes.PARTITIONED | recipes.NEW_FILES | KINDS[kind])
    table.write_by_hoodoo("upsert", sample.rows(range(40)))
    picks, staged, tally = random.Random(SEED), tmp_path / "rows.parquet", Counter()
    for number in range(kills):
        verb = picks.choice(["write", "write", "write", "cluster", "cluster", "compact", "clean"])
        changes = picks.randint(1, max(30, kills))
        if verb == "write":
            first = 40 + 2 * number
            updates = sample.updated(table.some_rows(every=7))
            rows = pa.concat_tables([updates, sample.rows(range(first, first + 2))])
            pq.write_table(rows, staged)
            new_files = option_flags(recipes.NEW_FILES)
            kill_after(changes, table.path, verb, table.path, staged, *new_files)
            if stamps(hoodoo.read(table.path)) != stamps(table.expected):
                table.expect("upsert", rows)
                tally["committed"] += 1
        else:
            kill_after(changes, table.path, verb, table.path)
        tally["left pending"] += bool(timeline.pending(table.path))
        assert stamps(hoodoo.read(table.path)) == stamps(table.expected), f"kill {number}"
        if (number + 1) % (kills // javas_reads) == 0:
            table.assert_java_reads()

    hoodoo.run("compact", table.path)
    hoodoo.run("cluster", table.path)
    hoodoo.run("clean", table.path)
    table.upsert_by_hoodoo(every=3)
    print(dict(tally))
    assert not timeline.pending(table.path)
    table.assert_java_reads()
    table.assert_java_reads(METADATA_OFF)
    table.assert_hoodoo_reads()
