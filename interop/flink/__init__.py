"""Flink's own Parquet reader, from which Hudi's reader on Flink descends."""

import json
import subprocess
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from harness.cache import cached, fingerprint, maven

_POM = Path(__file__).with_name("pom.xml")
_PROGRAM = Path(__file__).with_name("ReadParquet.java")
_FLAT_TYPES = {
    pa.bool_(): "BOOLEAN",
    pa.int32(): "INT",
    pa.int64(): "BIGINT",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.string(): "STRING",
    pa.binary(): "BYTES",
    pa.date32(): "DATE",
    pa.timestamp("us"): "TIMESTAMP(6)",
    pa.timestamp("us", "UTC"): "TIMESTAMP(6) WITH LOCAL TIME ZONE",
}


def read(files: list[Path], schema: pa.Schema) -> pa.Table:
    jars = cached(f"maven/flink-{fingerprint(_POM)}", _fetch_jars)
    row_type = _sql_type(pa.struct(schema))
    command = ["java", "-cp", f"{jars}/*", str(_PROGRAM), row_type, *map(str, files)]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=300).stdout
    rows = [json.loads(line) for line in printed.splitlines()]
    columns = [_column([row[field.name] for row in rows], field.type) for field in schema]
    return pa.table(columns, schema=schema)


def _fetch_jars(folder: Path) -> None:
    maven("dependency:copy-dependencies", f"-DoutputDirectory={folder}", cwd=_POM.parent)


def _sql_type(kind: pa.DataType) -> str:
    if pa.types.is_decimal(kind):
        return f"DECIMAL({kind.precision}, {kind.scale})"
    if pa.types.is_map(kind):
        return f"MAP<{_sql_type(kind.key_type)}, {_sql_type(kind.item_type)}>"
    if pa.types.is_list(kind):
        return f"ARRAY<{_sql_type(kind.value_type)}>"
    if pa.types.is_struct(kind):
        return f"ROW<{', '.join(f'`{field.name}` {_sql_type(field.type)}' for field in kind)}>"
    return _FLAT_TYPES[kind]


def _column(values: list[Any], kind: pa.DataType) -> pa.Array:
    parse: Callable[[Any], object]
    if pa.types.is_decimal(kind):
        parse = Decimal
    elif pa.types.is_binary(kind):
        parse = bytes.fromhex
    elif pa.types.is_map(kind):
        parse = dict
    else:
        return pa.array(values, kind)
    return pa.array([None if value is None else parse(value) for value in values], kind)
