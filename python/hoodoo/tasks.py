"""Plan, execute and commit as separate steps, for running a job's tasks anywhere."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, TypeVar

from hoodoo import _native
from hoodoo._arguments import ArrowStream, Settings, checked_flags
from hoodoo._call import Call, result
from hoodoo._loading import load
from hoodoo.errors import UsageError

if TYPE_CHECKING:
    from typing import Self, Unpack

Report = TypeVar("Report")


@dataclass(frozen=True)
class Task:
    """A part of a plan. It pickles, and holds no credentials.

    Attributes:
        instant: The time of the instant that it works for.
        number: Its position among the plan's tasks.
        payload: The work, which only the same release of Hoodoo can read.
    """

    instant: str
    number: int
    payload: bytes = field(repr=False)


@dataclass(frozen=True)
class Event:
    """What one attempt at a task has written. It pickles.

    Attributes:
        instant: The time of the task's instant.
        number: The task's number.
        payload: The files, which only the same release of Hoodoo can read.
    """

    instant: str
    number: int
    payload: bytes = field(repr=False)


def execute(
    task: Task,
    data: ArrowStream | None = None,
    *,
    part: int | None = None,
    **settings: Unpack[Settings],
) -> Event:
    """Carries out a task, in any process that reaches the table.

    Its files stay out of readers' sight until the plan commits this very event, so it is safe
    to execute a task twice, at once or late.

    Args:
        task: One of `Plan.tasks`.
        data: For a bulk insert, the rows of this part.
        part: For a bulk insert, the part's number. Parts count from 0, without gaps.
        **settings: This process's memory, threads, spill folder and access to the store.

    Raises:
        ConflictError: The plan has been committed or rolled back meanwhile.
    """
    if (data is None) != (part is None):
        raise UsageError("a part of a bulk insert needs both data and a part number")
    flags = checked_flags(Settings, settings)
    payload = Call(lambda: _native.Call.task(task.payload, flags, data, part or 0)).wait()
    assert isinstance(payload, bytes)
    return Event(task.instant, task.number, payload)


class Plan(Generic[Report]):
    """An inflight instant that waits for its tasks. Its heartbeat goes on meanwhile.

    It stays in the process that made it. As a context manager, it rolls back unless it was
    committed.

    Attributes:
        instant: The instant's time, or `None` if there is nothing to do.
        tasks: What to pass to `execute`. Empty if there is nothing to do.
    """

    def __init__(self, call: Call, report: type[Report]) -> None:
        self._call, self._report = call, report
        reached = call.wait()
        self.instant: str | None = None
        self.tasks: list[Task] = []
        if not isinstance(reached, bytes):
            self.instant, self.tasks = reached[0], tasks_of(reached)
        self._is_open = True

    def commit(self, events: Iterable[Event]) -> Report:
        """Commits the first event of each task. Repeats and other plans' events are ignored.

        Raises:
            HoodooError: A task has no event. The plan was rolled back.
            ConflictError: Another writer got in the way. The plan was rolled back.
        """
        if not self._is_open:
            raise UsageError("the plan has already been committed or rolled back")
        if not self.tasks:
            self._is_open = False
            return load(self._report, self._call.documents[-1])
        self._call.native.commit([event.payload for event in events])
        self._is_open = False
        return load(self._report, result(self._call))

    def abort(self) -> None:
        """Rolls back and removes the tasks' files, unless the plan has ended."""
        self._is_open = False
        self._call.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.abort()


def tasks_of(reached: tuple[str, list[bytes]]) -> list[Task]:
    """The tasks that a call waits for."""
    instant, payloads = reached
    return [Task(instant, number, payload) for number, payload in enumerate(payloads)]
