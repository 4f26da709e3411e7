"""Java's table services, and its writers, after hoodoo's commits and after hoodoo's deaths."""

import shutil

import pyarrow.parquet as pq
import pytest

from interop import hoodoo, recipes, sample, timeline
from interop.java import EAGER_SERVICES

pytestmark = pytest.mark.sampled(9)

MOST_COMMITS_UNTIL_ARCHIVAL = 8
MOST_KILLS = 100


@pytest.mark.parametrize("recipe", [recipes.record_index, recipes.bloom_in_metadata])
def test_java_compacts_its_metadata_and_archives_our_commit(written, recipe):
    table = written(recipe)
    ours = hoodoo.cluster(table.path).instant

    for commit in range(MOST_COMMITS_UNTIL_ARCHIVAL):
        new_rows = sample.rows(range(1000 + 10 * commit, 1010 + 10 * commit))
        table.write("bulk_insert", new_rows, EAGER_SERVICES)
        if ours not in timeline.completed(table.path):
            break

    assert ours not in timeline.completed(table.path)
    assert max(timeline.completed(timeline.metadata_table(table.path), "commit")) > ours
    table.assert_everyone_reads()
    hoodoo.cluster(table.path, "c_long")
    table.assert_everyone_reads()


def writing_files(table, instant):
    return any(instant in file.name for file in timeline.data_files(table))


def metadata_committed(table, instant):
    return instant in timeline.completed(timeline.metadata_table(table))


def kill(stage, verb, table, *arguments):
    """Leaves the table as a run does that dies at `stage`, and returns that run's instant."""

    def at_stage():
        return [instant for instant in timeline.pending(table) if stage(table, instant)]

    untouched = shutil.copytree(table, table.with_name("untouched"))
    for _ in range(MOST_KILLS):
        hoodoo.run_until(at_stage, verb, table, *arguments)
        if instants := at_stage():
            return instants[0]
        shutil.rmtree(table)
        shutil.copytree(untouched, table)
    pytest.fail(f"no run was caught at the stage {stage.__name__}")


@pytest.mark.parametrize("stage", [writing_files, metadata_committed])
def test_c6_java_carries_on_after_a_killed_run_is_recovered(written, stage):
    table = written(recipes.small)
    kill(stage, "cluster", table.path)
    table.assert_java_reads()

    hoodoo.cluster(table.path)

    assert not timeline.pending(table.path)
    table.assert_java_reads()
    table.upsert(every=5)
    table.assert_everyone_reads()


@pytest.mark.parametrize("stage", [writing_files, metadata_committed])
def test_c6_java_carries_on_after_a_killed_run_is_cancelled(written, stage):
    table = written(recipes.small)
    inputs = timeline.data_files(table.path)
    instant = kill(stage, "cluster", table.path)

    hoodoo.run("cluster", table.path, "--mode", "cancel", "--instant", instant)

    assert not timeline.pending(table.path)
    assert timeline.data_files(table.path) == inputs
    table.upsert(every=5)
    table.assert_everyone_reads()


@pytest.mark.parametrize("stage", [writing_files, metadata_committed])
@pytest.mark.parametrize("recipe", [recipes.small, recipes.merge_on_read])
@pytest.mark.parametrize("version", [6, 9])
@pytest.mark.long
def test_java_rolls_back_a_killed_write(written, recipe, stage, tmp_path):
    table = written(recipe)
    lost = tmp_path / "lost.parquet"
    pq.write_table(sample.updated(table.expected, later_by=100), lost)
    kill(stage, "write", table.path, lost)
    table.assert_java_reads()

    table.upsert(every=5)

    assert not timeline.pending(table.path)
    table.assert_everyone_reads()
