"""Writes, clusters and streams Apache Hudi tables without a JVM.

    import hoodoo

    hoodoo.write("/data/trips", frame, key="id", partition_by="city")
    table = hoodoo.Table("/data/trips")
    table.cluster(sort_by="started_at")
    rows = table.read(columns=["id", "fare"], where="city = 'Lima'").to_pyarrow()

Results are the classes of `hoodoo.results`. Notices go to the logger `hoodoo`.
"""

from hoodoo import results
from hoodoo._native import __version__
from hoodoo.errors import ConflictError, HoodooError, UnsupportedError, UsageError
from hoodoo.rows import Batch, Rows
from hoodoo.running import ingest, maintain
from hoodoo.stream import Stream, StreamBatch
from hoodoo.table import Table
from hoodoo.tasks import Event, Plan, Task, execute
from hoodoo.writing import explain, plan_bulk_insert, write

__all__ = [
    "Batch",
    "ConflictError",
    "Event",
    "HoodooError",
    "Plan",
    "Rows",
    "Stream",
    "StreamBatch",
    "Table",
    "Task",
    "UnsupportedError",
    "UsageError",
    "__version__",
    "execute",
    "explain",
    "ingest",
    "maintain",
    "plan_bulk_insert",
    "results",
    "write",
]
