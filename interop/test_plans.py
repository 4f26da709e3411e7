"""One engine schedules a clustering, and another executes it."""

import fastavro
import pytest
from py4j.protocol import Py4JJavaError

from harness.spark import run_clustering
from interop import hoodoo, recipes, timeline
from interop.compare import assert_sorted

pytestmark = pytest.mark.sampled(9)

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


@pytest.mark.parametrize("version", [6, 9])
def test_spark_executes_a_plan_with_a_descending_column(java, written):
    """Spark knows no directions, so it sorts by the leading column that ascends, at least."""
    table = written(recipes.small)
    hoodoo.run("cluster", table.path, "--mode", "schedule", "--sort-by", "c_long,c_text:desc")
    (instant,) = timeline.pending(table.path)

    run_clustering(java.spark, table.path, {}, op="execute")

    assert_plan_was_carried_out(table, instant)


def test_spark_cannot_break_buckets_by_executing_hoodoos_plan(java, written):
    """Unless it is told of the buckets, Spark would replace them with ordinary file groups."""
    table = written(recipes.buckets)
    inputs = timeline.data_files(table.path)
    hoodoo.run("cluster", table.path, "--mode", "schedule", "--sort-by", "c_long")
    (instant,) = timeline.pending(table.path)

    with pytest.raises(Py4JJavaError):
        run_clustering(java.spark, table.path, {}, op="execute")

    assert timeline.data_files(table.path) == inputs
    table.assert_java_reads()
    hoodoo.run("cluster", table.path, "--mode", "execute", "--instant", instant)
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
