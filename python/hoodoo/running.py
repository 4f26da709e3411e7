"""The verbs that run until they are stopped."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hoodoo._arguments import (
    Ingesting,
    Maintaining,
    StrPath,
    checked_flags,
    listed,
    text,
)
from hoodoo._call import command, report_despite_failure, result
from hoodoo._loading import load
from hoodoo.results import IngestReport, MaintainReport

if TYPE_CHECKING:
    from typing import Unpack


def ingest(
    uri: StrPath,
    source: StrPath,
    *,
    stop: threading.Event | None = None,
    **arguments: Unpack[Ingesting],
) -> IngestReport:
    """Writes continuously into the table at `uri`, which is created if there is none.

    It runs until `stop` is set, or with `until_idle=True` until the source has nothing new. Then,
    as on Ctrl-C, it commits what it has read. The next call goes on from there.

    Args:
        uri: The table.
        source: `kafka://HOST:PORT/TOPIC`, a folder to watch, or a table to follow.
        stop: Set it from another thread to end the call.
        **arguments: The flags of `hoodoo ingest`, such as `key`, `interval` and `until_idle`.
    """
    flags = checked_flags(Ingesting, arguments)
    return load(
        IngestReport, result(command("ingest", flags, [text(uri), text(source)], stop=stop))
    )


def maintain(
    tables: StrPath | Sequence[StrPath] = (),
    *,
    config: StrPath | None = None,
    stop: threading.Event | None = None,
    **arguments: Unpack[Maintaining],
) -> MaintainReport:
    """Keeps tables compacted, clustered, cleaned and archived.

    It runs until `stop` is set, or with `once=True` for one round. One table's failure stops no
    other and raises nothing: it is among that table's `troubles`, and makes `ok` false.

    Args:
        tables: Their locations.
        config: A TOML file of further tables and their options.
        stop: Set it from another thread to end the call.
        **arguments: The flags of `hoodoo maintain`, such as `once`, `services` and `budget`.
    """
    flags = checked_flags(Maintaining, arguments) + ([f"--config={text(config)}"] if config else [])
    call = command("maintain", flags, [text(table) for table in listed(tables)], stop=stop)
    return load(MaintainReport, report_despite_failure(call))
