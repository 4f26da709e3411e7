"""Writing rows into a table, which is created if there is none."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from hoodoo._arguments import ArrowStream, Definition, StrPath, Writing, checked_flags, text
from hoodoo._call import command, result
from hoodoo._loading import load
from hoodoo.results import Pipeline, WriteReport
from hoodoo.tasks import Plan

if TYPE_CHECKING:
    from typing import Unpack

Data: TypeAlias = ArrowStream | StrPath | Sequence[StrPath]


def write(uri: StrPath, data: Data | None = None, **arguments: Unpack[Writing]) -> WriteReport:
    """Writes `data` into the table at `uri` in one commit, and runs the services that are due.

    Args:
        uri: A path, or an `s3://`, `gs://` or `abfss://` URL.
        data: A pyarrow table or reader, a pandas or Polars frame, a DuckDB relation, or anything
            else with `__arrow_c_stream__`, which is read a batch at a time. Or the paths of files,
            folders or globs. Only `delete_partition` can do without.
        **arguments: The flags of `hoodoo write`, such as `key`, `partition_by` and `operation`.

    Raises:
        HoodooError: The input is bad or the store failed. The table is as it was.
    """
    flags = checked_flags(Writing, arguments)
    rows, paths = _input(data)
    return load(WriteReport, result(command("write", flags, [text(uri), *paths], rows=rows)))


def explain(uri: StrPath, **arguments: Unpack[Writing]) -> Pipeline:
    """The pipeline that `write` would use with these arguments, and why. It writes nothing."""
    flags = ["--explain", *checked_flags(Writing, arguments)]
    return load(Pipeline, result(command("write", flags, [text(uri)], writes=False)))


def plan_bulk_insert(
    uri: StrPath, like: ArrowStream, **arguments: Unpack[Definition]
) -> Plan[WriteReport]:
    """Starts a bulk insert whose rows other processes write.

    The plan has one task. Pass it to `execute` once for each part of the input.

    Args:
        uri: The table, which is created if there is none.
        like: Gives the schema that every part has. None of its rows are written.
        **arguments: What defines a new table, and the settings.
    """
    flags = ["--operation=bulk_insert", *checked_flags(Definition, arguments)]
    return Plan(command("write", flags, [text(uri)], rows=_exporter(like), slots=1), WriteReport)


def _input(data: object) -> tuple[object | None, list[str]]:
    """An Arrow stream, or else paths."""
    paths = [] if data is None else data if isinstance(data, list | tuple) and data else [data]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return None, [text(path) for path in paths]
    return _exporter(data), []


def _exporter(data: object) -> object:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(data, pandas.DataFrame):
        # Left to itself, pandas would export the row numbers of a filtered frame as a column, and
        # drop a named index that happens to be a range.
        named = [name for name in data.index.names if name is not None and name not in data.columns]
        data = (data.reset_index(named) if named else data).reset_index(drop=True)
    elif polars and isinstance(data, polars.DataFrame):
        data = data.cast({name: _typed(polars, dtype) for name, dtype in data.schema.items()})
    if not hasattr(data, "__arrow_c_stream__"):
        raise TypeError(
            f"cannot write a {type(data).__name__}: give paths of files, or something with"
            " __arrow_c_stream__, such as a pyarrow table or a pandas or Polars frame"
        )
    return data


def _typed(polars: Any, dtype: Any) -> Any:
    """Text in place of Null, which Polars exports with a buffer that Arrow's reader refuses."""
    if isinstance(dtype, polars.List):
        return polars.List(_typed(polars, dtype.inner))
    if isinstance(dtype, polars.Struct):
        return polars.Struct({field.name: _typed(polars, field.dtype) for field in dtype.fields})
    return polars.String if dtype == polars.Null else dtype
