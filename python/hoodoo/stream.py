"""Following a table's commits."""

from __future__ import annotations

import threading
import time
from collections import deque
from typing import TYPE_CHECKING

from hoodoo import _native
from hoodoo._call import POLL_SECONDS, forward_logs
from hoodoo.errors import UsageError
from hoodoo.rows import Batch

if TYPE_CHECKING:
    from typing import Self


class _Receipt:
    """What a stream remembers of a batch, so that the rows themselves can be freed."""

    def __init__(self, position: str) -> None:
        self.position = position
        self.is_acknowledged = False


class StreamBatch(Batch):
    """Rows from a `Stream`."""

    def __init__(self, native: _native.Batch, stream: Stream, receipt: _Receipt) -> None:
        super().__init__(native)
        self._stream, self._receipt = stream, receipt

    def ack(self) -> None:
        """Says that these rows are safe, from any thread.

        The position passes a batch once it and all before it are acknowledged.
        """
        self._stream._acknowledge(self._receipt)


class Stream:
    """The result of `Table.stream`: an iterator of `StreamBatch`.

    What has not been acknowledged comes again after a restart. Close the stream, or use it as a
    context manager, to free its checkpoint or consumer name.
    """

    def __init__(self, native: _native.Stream) -> None:
        _native.capture_logs()
        self._native: _native.Stream | None = native
        self._lock = threading.Lock()
        self._unsettled: deque[_Receipt] = deque()
        self._has_ended = False
        # At once, or a restart from "latest" would miss what was committed in between.
        self._save(native.position())

    @property
    def position(self) -> str:
        """Where a restart would begin. `Table.stream` takes it as `position`."""
        return self._position

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> StreamBatch:
        batch = self.poll(float("inf"))
        if batch is None:
            raise StopIteration
        return batch

    def poll(self, timeout: float) -> StreamBatch | None:
        """The next batch, or `None` if the stream has ended or `timeout` seconds have passed."""
        deadline = time.monotonic() + timeout
        while not self._has_ended:
            native = self._opened()
            try:
                event, rows = native.poll(max(0, min(POLL_SECONDS, deadline - time.monotonic())))
            finally:
                forward_logs()
            with self._lock:
                if rows is not None:
                    self._unsettled.append(_Receipt(native.position()))
                    return StreamBatch(rows, self, self._unsettled[-1])
                self._has_ended = event == "end"
                if event != "waiting":
                    # This passes commits that had no rows for us, and keeps a consumer alive.
                    self._save(self._position if self._unsettled else native.position())
            if time.monotonic() >= deadline:
                break
        return None

    def close(self) -> None:
        """Stops reading. It acknowledges nothing."""
        with self._lock:
            native, self._native, self._has_ended = self._native, None, True
        if native is not None:
            native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _acknowledge(self, receipt: _Receipt) -> None:
        with self._lock:
            receipt.is_acknowledged, position = True, self._position
            while self._unsettled and self._unsettled[0].is_acknowledged:
                position = self._unsettled.popleft().position
            self._save(position)

    def _save(self, position: str) -> None:
        self._opened().save(position)
        self._position: str = position

    def _opened(self) -> _native.Stream:
        if self._native is None:
            raise UsageError("the stream is closed")
        return self._native
