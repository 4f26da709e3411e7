"""Waiting for native work, in a way that Ctrl-C and logging can get through."""

from __future__ import annotations

import json
import logging
import threading
from collections.abc import Callable
from typing import Any

from hoodoo import _native
from hoodoo.errors import HoodooError

POLL_SECONDS = 0.05

log = logging.getLogger("hoodoo")


def forward_logs() -> None:
    """Hands the engine's records to `logging`."""
    for level, message in _native.take_logs():
        log.log(level, "%s", message)


class Call:
    """Native work on its own thread.

    Args:
        start: Starts the work.
        hear: Gets each result that a command prints. By default they gather in `documents`.
        writes: Whether an interrupted caller must wait for the work to roll back.
        stop: Once set, the work is interrupted, and its result is still waited for.
    """

    def __init__(
        self,
        start: Callable[[], _native.Call],
        hear: Callable[[str], object] | None = None,
        writes: bool = True,
        stop: threading.Event | None = None,
    ) -> None:
        _native.capture_logs()
        self.documents: list[Any] = []
        self.has_ended = False
        self._hear = hear or (lambda printed: self.documents.append(json.loads(printed)))
        self._writes, self._stop = writes, stop
        self.native = start()

    def wait(self) -> bytes | tuple[str, list[bytes]]:
        """Returns the work's result, or an instant and the tasks that it waits for."""
        try:
            while (reached := self._poll()) is None:
                if self._stop is not None and self._stop.is_set():
                    self._stop = None
                    self.native.interrupt()
        except BaseException:
            self.stop()
            raise
        return reached

    def stop(self) -> None:
        """Has the work rolled back, and waits for that. A second Ctrl-C ends the wait."""
        if self.has_ended:
            return
        self.native.interrupt()
        self._hear = lambda _: None
        try:
            while self._writes and not self.has_ended:
                self._poll()
        except HoodooError as outcome:
            log.warning("%s", outcome)

    def _poll(self) -> bytes | tuple[str, list[bytes]] | None:
        try:
            reached = self.native.wait(POLL_SECONDS)
            self.has_ended = isinstance(reached, bytes)
        except HoodooError:
            self.has_ended = True
            raise
        finally:
            forward_logs()
            for printed in self.native.take_output():
                self._hear(printed)
        return reached


def command(
    verb: str,
    flags: list[str],
    operands: list[str],
    *,
    rows: object | None = None,
    slots: int | None = None,
    writes: bool = True,
    stop: threading.Event | None = None,
) -> Call:
    """Starts a verb of the command line in this process."""
    arguments = [verb, "--json", *flags, "--", *operands]
    return Call(lambda: _native.Call.command(arguments, rows, slots), None, writes, stop)


def result(call: Call) -> Any:
    """Waits for a command, and returns the last thing that it printed."""
    call.wait()
    return call.documents[-1]


def report_despite_failure(call: Call) -> Any:
    """The same, for a command that fails when its report holds bad news."""
    try:
        call.wait()
    except HoodooError:
        if not call.documents:
            raise
    return call.documents[-1]
