"""The history of each table in the collection, as a stream of changes."""

from collections import defaultdict

import pyarrow as pa
import pytest

from interop import collection, hoodoo
from interop.compare import assert_same_rows

IDENTITY = ("_hoodie_partition_path", "_hoodie_record_key")


@pytest.mark.parametrize("name", [name for name in collection.NAMES if "lance" not in name])
def test_the_changes_of_every_commit_add_up_to_the_table(name, tmp_path):
    table = collection.unzip(name, tmp_path)
    if "no_metafields" in name:
        assert_same_rows(hoodoo.stream(table), hoodoo.read(table))
        return
    if "archived" in name:
        stopped = hoodoo.run("stream", table, "--from", "000", "--until-idle", exit_code=1)
        assert b"later files hold only" in stopped.stderr
        assert_same_rows(hoodoo.stream(table, "--from", "earliest"), hoodoo.read(table))
        return
    rows = hoodoo.stream(table, "--from", "000", "--changes", "--meta-columns")
    identities = zip(*(rows[column].to_pylist() for column in IDENTITY), strict=True)
    live = defaultdict(list)
    for number, (identity, change) in enumerate(zip(identities, rows["_change"], strict=True)):
        if change.as_py() != "insert":
            live[identity].pop()
        if change.as_py() != "delete":
            live[identity].append(number)
    last = pa.array([number for numbers in live.values() for number in numbers], pa.int64())
    snapshot = hoodoo.read(table)
    assert_same_rows(rows.take(last).select(snapshot.column_names), snapshot)
