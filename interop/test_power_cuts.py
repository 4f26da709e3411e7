"""A power cut at any moment of a run on disk, which loses all that was not synced."""

import os
import shutil

import pytest

from harness.binary import option_flags
from interop import hoodoo, power, timeline

SEED = int(os.environ.get("HOODOO_SEED", "1"))
NO_SERVICES = option_flags({"hoodie.table.services.enabled": "false"})
SHORT_MEMORY = option_flags(
    {"clean.retain_commits": "1", "archive.min_commits": "2", "archive.max_commits": "3"}
)


def rows(table):
    return sorted(hoodoo.run("read", table, "--format", "csv").stdout.splitlines())


def staged(table, ids, ts):
    file = table.with_name(f"{ts}.csv")
    file.write_text("id,part,ts\n" + "".join(f"{id},p{id % 2},{ts}\n" for id in ids))
    return file


def write(table, ids, ts, *flags):
    hoodoo.run("write", table, staged(table, ids, ts), *NO_SERVICES, *flags)


def upsert(table):
    return "write", table, staged(table, [1, 2, 9], 9), *NO_SERVICES


def cluster(table):
    return "cluster", table, "--sort-by", "ts"


def compact(table):
    return "compact", table


def clean(table):
    hoodoo.run(*compact(table))
    write(table, [1], 4)
    write(table, [1], 5)
    return "clean", table, *SHORT_MEMORY


def archive(table):
    for ts in range(4, 14):
        write(table, [ts], ts)
    hoodoo.run(*compact(table))
    return "archive", table, *SHORT_MEMORY


def restore(table):
    hoodoo.run("savepoint", table)
    write(table, [1, 2, 9], 4)
    return "restore", table


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("prepare", "table_version", "recovered_one_in"),
    [
        (upsert, 9, 8),
        (cluster, 6, 8),
        *(
            long(prepare, version, 1)
            for prepare in (upsert, cluster, compact, clean, archive, restore)
            for version in (6, 9)
        ),
    ],
)
def test_a_cut_leaves_the_old_rows_or_the_new(prepare, table_version, recovered_one_in, tmp_path):
    table = tmp_path / "table"
    definition = ["--key", "id", "--partition-by", "part", "--table-type", "mor"]
    write(table, [0, 1], 1, *definition, "--table-version", str(table_version))
    write(table, [2, 3], 2, "--operation", "insert")
    write(table, [0, 3], 3)
    command = prepare(table)
    old = rows(table)
    cuts = power.cuts(table, SEED, *command)
    new, committed = rows(table), timeline.completed(table).keys()
    assert len(cuts) > 10

    for number, cut in enumerate(cuts):
        shutil.rmtree(table)
        power.lay_out(cut.image, table)
        assert rows(table) in ([new] if cut.after_exit else [old, new]), f"cut {number}"
        assert not cut.after_exit or timeline.completed(table).keys() >= committed
        if cut.after_exit or number % recovered_one_in == 0:
            hoodoo.run(*command)
            assert rows(table) == new, f"cut {number}"
            hoodoo.verify(table)
