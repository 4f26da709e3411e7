"""One engine schedules a clustering, and another executes it."""

import fastavro
import pytest

from harness.spark import run_clustering
from interop import hoodoo, recipes, timeline
from interop.compare import assert_sorted

FLINK_STRATEGY = {
    "strategyClassName": (
        "org.apache.hudi.client.clustering.run.strategy.JavaSortAndSizeExecutionStrategy"
    ),
    "strategyParams": {},
    "version": 1,
}


def assert_plan_was_carried_out(table, instant):
    (clustering,) = timeline.clusterings(table.path)
    assert clustering.instant == instant
    assert not timeline.pending(table.path)
    assert clustering.written
    for file in clustering.written:
        assert_sorted(file, "c_long")
    table.assert_everyone_reads()


@pytest.mark.parametrize("recipe", [recipes.small, recipes.merge_on_read])
def test_hoodoo_executes_sparks_plan(java, written, recipe):
    table = written(recipe)
    run_clustering(java.spark, table.path, {}, op="schedule", order="c_long")
    (instant,) = timeline.pending(table.path)

    hoodoo.run("cluster", "--base-path", table.path, "--table-name", "sample", "--mode", "execute")

    assert_plan_was_carried_out(table, instant)


@pytest.mark.parametrize("recipe", [recipes.small, recipes.merge_on_read])
def test_spark_executes_hoodoos_plan(java, written, recipe):
    table = written(recipe)
    hoodoo.run("cluster", table.path, "--mode", "schedule", "--sort-by", "c_long")
    (instant,) = timeline.pending(table.path)

    run_clustering(java.spark, table.path, {}, op="execute")

    assert_plan_was_carried_out(table, instant)


def test_hoodoo_executes_a_plan_in_flinks_form(java, written):
    """Flink names another strategy, and leaves the sort columns to the job that executes."""
    table = written(recipes.small)
    run_clustering(java.spark, table.path, {}, op="schedule")
    ((instant, file),) = timeline.pending(table.path).items()
    with file.open("rb") as container:
        schema = fastavro.reader(container).writer_schema
    request = timeline.record(file)
    request["clusteringPlan"]["strategy"] = FLINK_STRATEGY
    with file.open("wb") as container:
        fastavro.writer(container, schema, [request])
    file.with_name(f".{file.name}.crc").unlink(missing_ok=True)

    hoodoo.run("cluster", "--path", table.path, "--sort-columns", "c_long")

    assert_plan_was_carried_out(table, instant)
