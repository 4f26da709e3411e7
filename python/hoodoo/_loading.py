"""Turns the engine's reports into the classes of `hoodoo.results`."""

from __future__ import annotations

import dataclasses
import functools
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def load(kind: type[T], document: Any) -> T:
    """Builds `kind`, a dataclass or a list of them, from parsed JSON."""
    loaded: T = _loader(kind)(document)  # type: ignore[arg-type]
    return loaded


def _as_it_is(document: Any) -> Any:
    return document


@functools.cache
def _loader(kind: Any) -> Callable[[Any], Any]:
    if dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind).items()
        fields = [(name.rstrip("_"), _loader(hint)) for name, hint in hints]
        make: Any = kind
        return lambda document: make(*(field(document.get(name)) for name, field in fields))
    origin: Any
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is dict:
        value = _loader(arguments[1])
        return lambda entries: {key: value(entry) for key, entry in entries.items()}
    if origin in (list, types.UnionType) and (inner := _loader(arguments[0])) is not _as_it_is:
        if origin is list:
            return lambda items: [inner(item) for item in items or ()]
        return lambda document: None if document is None else inner(document)
    return _as_it_is
