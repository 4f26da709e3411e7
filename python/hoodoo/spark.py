"""Clustering, compaction and bulk insert on a Spark cluster, without Hudi's jars.

The driver plans and commits. Executors run Hoodoo's native code, so each needs this package, and
takes its credentials from its own environment.
"""

from __future__ import annotations

import os
import pickle
import re
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING, Any, TypeVar

from py4j.protocol import Py4JJavaError
from pyspark import InheritableThread, TaskContext
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from hoodoo import _call, tasks
from hoodoo._arguments import Definition, Layout, Settings, StrPath, flags
from hoodoo._loading import load
from hoodoo.errors import HoodooError
from hoodoo.results import ClusterReport, CompactReport, WriteReport
from hoodoo.table import Table
from hoodoo.tasks import Event, Task
from hoodoo.writing import plan_bulk_insert

if TYPE_CHECKING:
    from typing import Unpack

    import pyarrow

T = TypeVar("T")

# Spark schedules some hundred tasks a second, so more than this many for a slot go in batches.
_SPARK_TASKS_PER_SLOT = 64
_DEFAULT_TASK_MEMORY = "2GiB"


def cluster(
    spark: SparkSession,
    table: Table | StrPath,
    *,
    mode: str | None = None,
    instant: str | None = None,
    **arguments: Unpack[Layout],
) -> ClusterReport:
    """`Table.cluster`, with the files rewritten by the executors of `spark`.

    `memory` and `threads` are the driver's. A task has `spark.task.cpus` threads, and the memory
    that the Spark setting `spark.hoodoo.task.memory` gives, by default 2GiB.
    """
    given = flags(mode=mode, instant=instant)
    call = _opened(table, arguments)._start("cluster", given, arguments, Layout, slots=slots(spark))
    drive(spark, call)
    return load(ClusterReport, call.documents[-1])


def compact(
    spark: SparkSession,
    table: Table | StrPath,
    *,
    if_due: bool = False,
    mode: str | None = None,
    instant: str | None = None,
    **settings: Unpack[Settings],
) -> CompactReport:
    """`Table.compact`, with a task for each file group on the executors of `spark`."""
    given = flags(if_due=if_due, mode=mode, instant=instant)
    call = _opened(table, settings)._start("compact", given, settings, slots=slots(spark))
    drive(spark, call)
    return load(CompactReport, call.documents[-1])


def bulk_insert(frame: DataFrame, uri: StrPath, **arguments: Unpack[Definition]) -> WriteReport:
    """Writes `frame` into the table at `uri` in one commit, and creates the table if need be.

    Keys are not looked up. Each of the frame's partitions makes its own files, so repartition
    it by the table's partition columns to get few of them. Needs pyarrow and pandas.
    """
    import pyarrow
    from pyspark.sql.pandas.types import to_arrow_schema

    schema = to_arrow_schema(frame.schema)
    resources = _resources(frame.sparkSession)
    with plan_bulk_insert(uri, schema.empty_table(), **arguments) as plan:
        (task,) = plan.tasks

        def write_part(batches: Iterable[pyarrow.RecordBatch]) -> Iterator[pyarrow.RecordBatch]:
            context = TaskContext.get()
            assert context is not None
            # Spark names the session's time zone in the batches, and UTC in the schema.
            alike = (batch.cast(schema) for batch in batches)
            rows = pyarrow.RecordBatchReader.from_batches(schema, alike)
            outcome = _attempt(task, resources, rows, context.partitionId())
            yield pyarrow.record_batch([[pickle.dumps(outcome)]], names=["outcome"])

        parts = frame.mapInArrow(write_part, "outcome binary")
        collected = _run(frame.sparkSession, task.instant, parts.collect)
        events = _events([pickle.loads(row.outcome) for row in collected])
        if not events:
            # Spark runs nothing for a frame that it knows to be empty.
            settings = _settings_among(arguments)
            events = [tasks.execute(task, schema.empty_table(), part=0, **settings)]
        return plan.commit(events)


def slots(spark: SparkSession) -> int:
    """How many tasks the cluster runs at once."""
    return max(1, spark.sparkContext.defaultParallelism // _task_cpus(spark))


def drive(spark: SparkSession, call: _call.Call) -> None:
    """Executes every task that `call` hands out, until it ends."""
    try:
        while not isinstance(reached := call.wait(), bytes):
            events = _execute_all(spark, tasks.tasks_of(reached))
            call.native.commit([event.payload for event in events])
    finally:
        call.stop()


def _execute_all(spark: SparkSession, planned: list[Task]) -> list[Event]:
    resources = _resources(spark)
    batches = min(len(planned), _SPARK_TASKS_PER_SLOT * slots(spark))
    spread = spark.sparkContext.parallelize(planned, batches)
    outcomes = spread.map(lambda task: _attempt(task, resources))
    return _events(_run(spark, planned[0].instant, outcomes.collect))


def _attempt(
    task: Task, resources: Settings, rows: Any = None, part: int | None = None
) -> Event | HoodooError:
    """Runs on an executor. Spark retries what is raised, so what no retry can mend is returned."""
    # Spark's own scratch folders are where a cluster has room for spills.
    spill = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0]
    settings: Settings = {**resources, "options": {"hoodie.memory.spillable.map.path": spill}}
    try:
        return tasks.execute(task, rows, part=part, **settings)
    except HoodooError as error:
        if type(error) is HoodooError:
            raise
        return error


def _events(outcomes: list[Event | HoodooError]) -> list[Event]:
    for outcome in outcomes:
        if isinstance(outcome, HoodooError):
            raise outcome
    return [outcome for outcome in outcomes if isinstance(outcome, Event)]


def _run(spark: SparkSession, instant: str, action: Callable[[], T]) -> T:
    """Runs a Spark action on a thread of its own, so that an interrupt cancels that job alone."""
    context, tag, outcome = spark.sparkContext, f"hoodoo-{uuid.uuid4()}", Future[T]()

    def work() -> None:
        try:
            context.addJobTag(tag)
            context.setJobDescription(f"Hoodoo, instant {instant}")
            outcome.set_result(action())
        except BaseException as error:
            outcome.set_exception(error)

    thread: threading.Thread = InheritableThread(work, daemon=True)
    thread.start()
    try:
        while not wait([outcome], _call.POLL_SECONDS).done:
            _call.forward_logs()
    except BaseException:
        context.cancelJobsWithTag(tag)
        raise
    try:
        return outcome.result()
    except (Py4JJavaError, PySparkException) as error:
        raise HoodooError(f"a task failed on Spark: {_cause(str(error))}") from error


def _cause(trace: str) -> str:
    """The line of Spark's report that says what went wrong."""
    if "No module named 'hoodoo'" in trace:
        return "an executor's Python lacks the hoodoo package; install it on every worker"
    for pattern in (r"HoodooError: (.*)", r"(?m)^\s*([\w.]+Error: .*)", r"SparkException: (.*)"):
        if found := re.search(pattern, trace):
            return found[1]
    return trace


def _task_cpus(spark: SparkSession) -> int:
    return int(spark.sparkContext.getConf().get("spark.task.cpus", "1"))


def _resources(spark: SparkSession) -> Settings:
    memory = spark.conf.get("spark.hoodoo.task.memory", _DEFAULT_TASK_MEMORY)
    return {"threads": _task_cpus(spark), "memory": memory}


def _opened(table: Table | StrPath, arguments: Settings) -> Table:
    return table if isinstance(table, Table) else Table(table, **_settings_among(arguments))


def _settings_among(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name in Settings.__annotations__}
