"""Keyword arguments, and the flags of the command line that they stand for."""

from __future__ import annotations

import datetime
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, TypeAlias, TypedDict

from hoodoo.errors import UsageError

StrPath: TypeAlias = str | os.PathLike[str]
Columns: TypeAlias = str | Sequence[str]
Time: TypeAlias = str | datetime.date


class ArrowStream(Protocol):
    """Anything that exports an Arrow stream, as pyarrow, pandas, Polars and DuckDB do."""

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...


class Settings(TypedDict, total=False):
    """The keyword arguments that every call takes.

    Attributes:
        options: Options under Hudi's names, as `-o` takes them.
        props: A Java properties file of options.
        memory: The cap on the call's memory, in bytes or as in `"512MiB"`.
        threads: How many threads work.
        storage_options: An object store's endpoint and credentials, under object_store's keys.
            What is not given comes from the environment.
    """

    options: Mapping[str, object] | None
    props: StrPath | None
    memory: int | str | None
    threads: int | None
    storage_options: Mapping[str, object] | None


class Definition(Settings, total=False):
    """The keyword arguments that define a table, if the write has to create it.

    Attributes:
        key: The record key.
        ordering_field: The columns whose greatest value wins among rows with one key.
        partition_by: The partition columns.
        table_type: `"cow"`, the default, or `"mor"`.
        table_version: 6, 8 or, by default, 9.
        schema: An Avro schema file, or the types of some columns, as in `"id long, day date"`.
        new_columns: `"add"`, `"ignore"` or `"refuse"` the columns that the table lacks.
    """

    key: Columns | None
    ordering_field: Columns | None
    partition_by: Columns | None
    table_type: str | None
    table_version: int | None
    schema: StrPath | None
    new_columns: str | None


class Writing(Definition, total=False):
    """The keyword arguments of a write. From `format` on, they say how to read files.

    Attributes:
        operation: `"upsert"`, `"insert"`, `"bulk_insert"`, `"delete"`, `"insert_overwrite"`,
            `"insert_overwrite_table"` or `"delete_partition"`. By default an upsert, or an
            insert if the table has no key.
        rejects: Where bad records go under the option `write.ignore.failed`.
        format: `"parquet"`, `"arrow"`, `"avro"`, `"jsonl"`, `"json"` or `"csv"`.
        delimiter: The character between CSV fields.
        header_line: The line that names the CSV columns, or 0 if none does.
        null: CSV fields that stand for null, besides the empty one.
        date_order: `"dmy"` or `"mdy"`.
        decimal_mark: `"point"` or `"comma"`.
        encoding: The encoding of CSV and JSON.
    """

    operation: str | None
    rejects: StrPath | None
    format: str | None
    delimiter: str | None
    header_line: int | None
    null: str | Sequence[str] | None
    date_order: str | None
    decimal_mark: str | None
    encoding: str | None


class Ingesting(Writing, total=False):
    """The keyword arguments of an ingestion.

    Attributes:
        interval: Commit a record at most this long after it arrived, as in `"500ms"`.
        batch_size: Commit sooner once this much input has gathered, as in `"256MiB"`.
        batch_records: Commit sooner once this many records have gathered.
        until_idle: Commit what the source has, then return.
        from_: Where to start if the table holds no position: `"earliest"`, `"latest"`, or in a
            table a time.
        debezium: The records are Debezium's change events in JSON.
        consumer: Have a source table keep what has not been ingested, under this name.
    """

    interval: str | None
    batch_size: int | str | None
    batch_records: int | None
    until_idle: bool
    from_: Time | None
    debezium: bool
    consumer: str | None


class Maintaining(Settings, total=False):
    """The keyword arguments of maintenance.

    Attributes:
        once: Do one round, then return.
        interval: The time from the start of one round to the next, by default `"60s"`.
        services: Some of `"compact"`, `"cluster"`, `"clean"` and `"archive"`. By default all.
        sort_by: Sort by these columns when clustering. By default each table keeps its layout.
        budget: Rewrite about this much in a round, in all tables together.
        rate: Rewrite about this much in a second.
        listen: Serve `/metrics` and `/health` at this port or `"HOST:PORT"`, or `"off"`.
    """

    once: bool
    interval: str | None
    services: str | Sequence[str] | None
    sort_by: Columns | None
    budget: int | str | None
    rate: int | str | None
    listen: int | str | None


class Layout(Settings, total=False):
    """The keyword arguments that say how to cluster.

    Attributes:
        sort_by: The sort columns, as in `["city", "fare:desc"]`. By default the order of the last
            sorted run is kept.
        layout: How they combine: `"linear"`, the default, `"zorder"` or `"hilbert"`.
        unsorted: Do not keep the last order, and have the table forget it.
        budget: Rewrite at most this much, as in `"20GiB"`, starting where it gains most.
        verify: Read the output back and compare it with the input before committing.
    """

    sort_by: Columns | None
    layout: str | None
    unsorted: bool
    budget: int | str | None
    verify: bool


_PAIRS = {"options": "option", "storage_options": "storage-option"}
_REPEATED = {"null", "where"}


def flags(**arguments: object) -> list[str]:
    """`sort_by=["a", "b"]` becomes `--sort-by=a,b`. `None` and `False` become nothing."""
    words = []
    for name, value in arguments.items():
        flag = "--" + _PAIRS.get(name, name.rstrip("_").replace("_", "-"))
        if value is None or value is False:
            continue
        if name in _PAIRS:
            words += [f"{flag}={_pair(key, item)}" for key, item in _mapping(name, value).items()]
        elif value is True:
            words.append(flag)
        elif name in _REPEATED:
            words += [f"{flag}={text(item)}" for item in listed(value)]
        elif listed(value):
            words.append(f"{flag}={text(value)}")
    return words


def checked_flags(kind: type, arguments: Mapping[str, object]) -> list[str]:
    """The flags for `arguments`, which must be keys of the typed dictionary `kind`."""
    for name in arguments.keys() - kind.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {name!r}")
    return flags(**arguments)


def listed(value: object) -> list[object]:
    """A value that may be one thing or several."""
    if value is None:
        return []
    if isinstance(value, set | frozenset | Mapping) and len(value) > 1:
        raise TypeError(f"expected a list, whose order is known, not a {type(value).__name__}")
    is_several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    return list(value) if is_several else [value]  # type: ignore[call-overload]


def text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, os.PathLike | bytes):
        return os.fsdecode(value)
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(text(item) for item in listed(value))
    return str(value)


def optional_text(value: object) -> str | None:
    return None if value is None else text(value)


def _mapping(name: str, value: object) -> Mapping[object, object]:
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a mapping, not a {type(value).__name__}")
    return value


def _pair(key: object, value: object) -> str:
    if not isinstance(key, str) or "=" in key:
        raise UsageError(f"{key!r} is not the name of an option")
    return f"{key}={'' if value is None else text(value)}"
