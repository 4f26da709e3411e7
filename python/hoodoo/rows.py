"""Rows as they come out of a table. They reach other libraries without being copied."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from hoodoo import _native
from hoodoo._arguments import Columns, listed, text
from hoodoo._call import forward_logs
from hoodoo.errors import UsageError

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow


class Batch:
    """Some rows in memory. `pyarrow.record_batch(batch)` and `polars.DataFrame(batch)` take it."""

    def __init__(self, native: _native.Batch) -> None:
        self._native = native

    def __len__(self) -> int:
        return self._native.rows()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} rows: {', '.join(self.columns)}>"

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return self._native.names()

    def __arrow_c_schema__(self) -> object:
        return self._native.export_schema()

    def __arrow_c_array__(self, requested_schema: object | None = None) -> tuple[object, object]:
        return self._native.export_schema(), self._native.export_array()

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self._native.export_stream()

    def to_pyarrow(self) -> pyarrow.RecordBatch:
        """The rows as a record batch. Needs pyarrow."""
        import pyarrow

        return pyarrow.record_batch(self)


class Rows:
    """The result of `Table.read`: an Arrow stream, and an iterable of `Batch`.

    Rows are read as they are taken, so they need not fit in memory. Each further use reads the
    table again, as it is by then.
    """

    def __init__(self, start: Callable[[], _native.Scan]) -> None:
        _native.capture_logs()
        self._start = start
        scan = start()
        self._empty = Batch(scan.empty())
        # By process, because the threads of a scan do not survive a fork.
        self._started = {os.getpid(): scan}
        forward_logs()

    def __repr__(self) -> str:
        return f"<Rows: {', '.join(self.columns)}>"

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return self._empty.columns

    def __iter__(self) -> Iterator[Batch]:
        scan = self._scan()
        while (batch := scan.next()) is not None:
            yield Batch(batch)
        forward_logs()

    def __arrow_c_schema__(self) -> object:
        return self._empty.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self._scan().export_stream()

    def to_pyarrow(self) -> pyarrow.Table:
        """All rows as one table. Needs pyarrow."""
        import pyarrow

        batches = [batch.to_pyarrow() for batch in self]
        return pyarrow.Table.from_batches(batches or [self._empty.to_pyarrow()])

    def to_pandas(self) -> pandas.DataFrame:
        """All rows as one data frame. Needs pandas and pyarrow."""
        frame: pandas.DataFrame = self.to_pyarrow().to_pandas()
        return frame

    def to_polars(self) -> polars.DataFrame:
        """All rows as one data frame. Needs Polars."""
        import polars

        frames = [polars.DataFrame(batch) for batch in self]
        return polars.concat(frames or [polars.DataFrame(self._empty)], rechunk=False)

    def _scan(self) -> _native.Scan:
        return self._started.pop(os.getpid(), None) or self._start()


def selection(
    columns: Columns | None, where: str | None, meta_columns: bool, limit: int | None
) -> dict[str, object]:
    """What a read and a stream both ask the native module for."""
    names = columns.split(",") if isinstance(columns, str) else map(text, listed(columns))
    if where is not None and not isinstance(where, str):
        raise TypeError(f"where must be SQL text, not a {type(where).__name__}")
    if limit is not None and limit < 0:
        raise UsageError(f"limit cannot be {limit}")
    return {
        "columns": [name.strip() for name in names],
        "filter": where,
        "meta_columns": meta_columns,
        "limit": limit,
    }
