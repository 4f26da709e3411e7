"""Seeded rows, made without Spark or hoodoo, so that they are the truth for both."""

import random
from collections.abc import Callable
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

PARTITIONS = ("north", "south", "west")
NULL_SHARE = 0.1
WORDS = ("", "amber", "birch", "cedar", "éclair", "東京", "🌵")

Draw = Callable[[random.Random], object]


def _decimal(precision: int, scale: int) -> tuple[pa.DataType, Draw]:
    limit = 10**precision - 1
    return (
        pa.decimal128(precision, scale),
        lambda chance: Decimal(f"{chance.randint(-limit, limit)}e-{scale}"),
    )


def _micros(chance: random.Random) -> int:
    micros = chance.randint(-(10**15), 4 * 10**15)
    # Flink's reader fails on a fraction of a millisecond before 1970, in files of any writer.
    return micros if micros > 0 else micros // 1000 * 1000


def _few(chance: random.Random) -> range:
    return range(chance.randrange(4))


# Lists hold no null elements, because Java's Avro writer refuses them.
COLUMNS: dict[str, tuple[pa.DataType, Draw]] = {
    "c_long": (pa.int64(), lambda chance: chance.randint(-(2**62), 2**62)),
    "c_word": (pa.string(), lambda chance: chance.choice(WORDS)),
    "c_text": (pa.string(), lambda chance: chance.randbytes(chance.randint(4, 20)).hex()),
    "c_bool": (pa.bool_(), lambda chance: chance.random() < 0.5),
    "c_int": (pa.int32(), lambda chance: chance.randint(-50, 50)),
    "c_float": (pa.float32(), lambda chance: chance.randint(-(2**20), 2**20) / 8),
    "c_double": (pa.float64(), lambda chance: chance.gauss(0, 1e6)),
    "c_decimal_5": _decimal(5, 2),
    "c_price": (pa.decimal128(10, 2), lambda chance: Decimal(chance.randint(-9, 9)) / 4),
    "c_decimal_15": _decimal(15, 2),
    "c_decimal_30": _decimal(30, 15),
    "c_decimal_38": _decimal(38, 10),
    "c_date": (pa.date32(), lambda chance: chance.randint(-20_000, 40_000)),
    "c_timestamp": (pa.timestamp("us", "UTC"), _micros),
    "c_local_timestamp": (pa.timestamp("us"), _micros),
    "c_binary": (pa.binary(), lambda chance: chance.randbytes(chance.randrange(12))),
    "c_struct": (
        pa.struct({"a": pa.int32(), "b": pa.string()}),
        lambda chance: {"a": chance.choice([None, 1, 2]), "b": chance.choice(WORDS)},
    ),
    "c_list": (pa.list_(pa.int32()), lambda chance: [chance.randrange(999) for _ in _few(chance)]),
    "c_structs": (
        pa.list_(pa.struct({"x": pa.int64(), "y": pa.string()})),
        lambda chance: [{"x": x, "y": chance.choice([None, *WORDS])} for x in _few(chance)],
    ),
    "c_map": (
        pa.map_(pa.string(), pa.int32()),
        lambda chance: [(f"k{key}", chance.choice([None, 7, 8])) for key in _few(chance)],
    ),
}
NARROW = ("c_long", "c_word", "c_text")


def keys(ids: range) -> pa.Table:
    """The record key, the ordering field and the partition column."""
    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "ts": pa.array([1] * len(ids), pa.int64()),
            "part": [PARTITIONS[key % len(PARTITIONS)] for key in ids],
        }
    )


def rows(ids: range, columns: tuple[str, ...] = NARROW) -> pa.Table:
    """A row for each id. The row with id 0 has no nulls."""
    table = keys(ids)
    for name in columns:
        kind, draw = COLUMNS[name]
        chance = random.Random(f"{name}{ids}")
        values = [None if key and chance.random() < NULL_SHARE else draw(chance) for key in ids]
        table = table.append_column(name, pa.array(values, kind))
    return table


def updated(table: pa.Table, later_by: int = 1) -> pa.Table:
    """Other versions of the same rows."""
    table = with_column(table, "ts", pc.add(table["ts"], later_by))
    return with_column(table, "c_long", pc.bit_wise_xor(table["c_long"], table["ts"]))


def with_column(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, values)
