"""Every table of the collection, before and after clustering."""

import re
from collections import Counter

import pytest

from interop import collection, hoodoo, timeline
from interop.compare import assert_same_rows, assert_sorted
from interop.java import METADATA_ON

LANCE = "cow_v9_lance_nonpartitioned"
CONSISTENT_HASHING = "java_v9_consistent_hashing"
OLD = [name for name in collection.NAMES if name.startswith("old_")]
CURRENT = [name for name in collection.NAMES if name not in (LANCE, *OLD)]
VERSIONS = [(name, int(re.search(r"_v(\d)_", name)[1])) for name in CURRENT]

both_orders = pytest.mark.parametrize("is_sorted", [False, True], ids=["unsorted", "sorted"])


def test_the_collection_is_present():
    assert CURRENT, f"no tables in {collection.FOLDER}: set HOODOO_TABLES"
    assert OLD


@pytest.mark.parametrize("name", CURRENT + OLD)
def test_hoodoo_reads_the_expected_rows(name, tmp_path):
    table = collection.unzip(name, tmp_path)
    rows, expected = hoodoo.read(table), collection.expected_rows(name)
    if name == "old_streamer_v3_cow":
        # Its expected rows have the partition column last, where Hudi 0.15 moves it.
        rows = rows.drop_columns("date").append_column("date", rows["date"])
    assert_same_rows(rows, expected)


@pytest.mark.parametrize("name", CURRENT)
def test_audit_finds_nothing_wrong(name, tmp_path):
    hoodoo.verify(collection.unzip(name, tmp_path))


@pytest.mark.parametrize("name", [LANCE, *OLD])
def test_clustering_is_refused_before_a_byte_is_written(name, tmp_path):
    table = collection.unzip(name, tmp_path)
    before = timeline.contents(table)
    refusal = hoodoo.run("cluster", table, exit_code=hoodoo.UNSUPPORTED).stderr.decode()
    cause = "lance" if name == LANCE else "version"
    assert cause in refusal.replace(str(table), "").lower()
    assert timeline.contents(table) == before


def test_reading_lance_is_refused(tmp_path):
    hoodoo.run("read", collection.unzip(LANCE, tmp_path), exit_code=hoodoo.UNSUPPORTED)


@both_orders
def test_consistent_hashing_table_is_left_alone(is_sorted, tmp_path):
    table = collection.unzip(CONSISTENT_HASHING, tmp_path)
    before = timeline.contents(table)
    cluster(table, is_sorted)
    assert timeline.contents(table) == before


@both_orders
@pytest.mark.parametrize("name", [name for name in CURRENT if name != CONSISTENT_HASHING])
def test_clustering_rewrites_what_it_can_and_keeps_the_rows(name, is_sorted, tmp_path):
    table = collection.unzip(name, tmp_path)
    before = free_groups(table)
    neighbours = Counter(file.parent for file in before.values())

    cluster(table, is_sorted)

    assert_same_rows(hoodoo.read(table), collection.expected_rows(name))
    hoodoo.verify(table)
    after = free_groups(table)
    if "bucket" in name:
        assert buckets(after) == buckets(before)
    else:
        can_gain = {
            group
            for group, file in before.items()
            if neighbours[file.parent] > 1 or ".log." in file.name
        }
        assert not can_gain & after.keys()
        assert len(after) == len(neighbours)
    if is_sorted:
        for file in after.values():
            assert_sorted(file, sort_column(table), descending=True)

    once = timeline.contents(table)
    cluster(table, is_sorted)
    assert timeline.contents(table) == once


@pytest.mark.parametrize(
    "is_sorted", [False, pytest.param(True, marks=pytest.mark.long)], ids=["unsorted", "sorted"]
)
@pytest.mark.parametrize(("name", "version"), VERSIONS)
def test_java_reads_the_expected_rows_after_clustering(java, name, is_sorted, tmp_path):
    table = collection.unzip(name, tmp_path)
    cluster(table, is_sorted)
    options = dict(METADATA_ON)
    if "schema_on_read" in name:
        options["hoodie.schema.on.read.enable"] = "true"
    java.assert_reads(java.load(table, options), collection.expected_rows(name))


def sort_column(table):
    return timeline.table_property(table, "hoodie.table.recordkey.fields").split(",")[0]


def cluster(table, is_sorted):
    """Executes a plan that Java left, then clusters. Keys mostly ascend, so the sort descends."""
    if any(file.name.split(".")[1] != "compaction" for file in timeline.pending(table).values()):
        hoodoo.cluster(table, None, "--mode", "execute")
    sort_by = f"{sort_column(table)}:desc" if is_sorted else None
    hoodoo.run("cluster", table, "--verify", *hoodoo.sort_flags(sort_by))


def free_groups(table):
    """The newest file of each file group that holds rows and awaits no compaction, by file id."""
    names = hoodoo.read(table, "--meta-columns")["_hoodie_file_name"].drop_null().to_pylist()
    plans = [timeline.record(file) for file in timeline.pending(table).values()]
    compacting = {entry["fileId"] for plan in plans for entry in plan.get("operations", [])}
    free = set(map(timeline.file_id, names)) - compacting
    files = sorted(timeline.data_files(table), key=written_at)
    return {group: file for file in files if (group := timeline.file_id(file.name)) in free}


def written_at(file):
    """A version 6 log bears the instant of its base file, and comes after it."""
    return re.search(r"_(\d{14,})\.", file.name)[1], ".log." in file.name


def buckets(groups):
    return sorted((file.parent, group[:8]) for group, file in groups.items())
