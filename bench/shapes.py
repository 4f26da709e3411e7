"""The tables that are timed: the benchmark table, and others that each have one hard trait."""

from dataclasses import dataclass, replace

CODEC_LEVELS = {"zstd": 3, "gzip": 6, "snappy": None}
PARTITION = "part"


@dataclass(frozen=True)
class Shape:
    name: str
    rows: int
    files: int
    # A DuckDB select list over the row number `i`. TPC-H has a generator of its own.
    columns: str | None = None
    codec: str = "zstd"
    keys: tuple[str, ...] = ("id",)
    sort_by: tuple[str, ...] = ("kind", "amount")
    # What an update does to a row, as a DuckDB list for REPLACE.
    update: str = "amount + 1 AS amount, reverse(note) AS note"
    # Trying a dictionary on these only costs time.
    high_cardinality: tuple[str, ...] = ("id", "amount", "note")
    partitions: int = 0
    # Hudi would take very long over the largest tables and those of very many files.
    by_hudi: bool = True
    # The upserts in the logs of a merge-on-read copy, and how many tenths of the rows each has.
    logged_upserts: int = 1
    updated_tenths: int = 1
    on_minio: bool = False

    def scaled(self, scale: float) -> "Shape":
        rows, files = (max(2, round(count * scale)) for count in (self.rows, self.files))
        return replace(self, rows=rows, files=files, partitions=round(self.partitions * scale))


def _random(salt: object, below: int) -> str:
    return f"(hash(i, '{salt}') % {below})::BIGINT"


def _words(salt: str, count: int) -> str:
    """Text that compresses about as prose does: words from a vocabulary of 2,000."""
    word = f"left(md5((hash(i, '{salt}', w) % 2000)::VARCHAR), 3 + w % 6)"
    return f"array_to_string([{word} FOR w IN range({count})], ' ')"


def _sometimes(salt: str, percent: int, value: str) -> str:
    return f"CASE WHEN {_random(salt, 100)} < {percent} THEN {value} END"


def _basic(key: str = "i", note_words: int = 4) -> str:
    return f"""{key} AS id, {_random("kind", 1000)}::INT AS kind,
        {_random("amount", 10**9)} AS amount, {_words("note", note_words)} AS note,
        DATE '2024-01-01' + {_random("day", 365)}::INT AS day"""


def _wide_column(number: int) -> str:
    kinds = (
        f"{_random(number, 100)}::INT",
        f"{_random(number, 10**6)} / 100",
        f"'label-' || {_random(number, 20)}",
        _sometimes(f"has {number}", 10, _random(number, 10**12)),
        f"{_random(number, 2)} = 0",
    )
    return f"{kinds[number % len(kinds)]} AS c{number}"


_PLACE = f"{{'lat': {_random('lat', 180_000)} / 1000, 'city': 'city-' || {_random('city', 500)}}}"
_USER = f"""{{'id': {_random("user", 10**6)}, 'place': {_sometimes("place", 30, _PLACE)},
    'plan': {_sometimes("plan", 20, f"'plan-' || {_random('tier', 5)}")}}}"""
_ITEMS = f"""[{{'sku': 'sku-' || hash(i, n) % 50000, 'count': (n + 1)::INT}}
    FOR n IN range({_random("items", 6)})]"""
_TAGS = f"['tag-' || hash(i, n, 'tag') % 100 FOR n IN range({_random('tags', 4)})]"
_EVENT = f"""{_sometimes("u", 60, _USER)} AS visitor, {_sometimes("i", 25, _ITEMS)} AS items,
    {_sometimes("t", 40, _TAGS)} AS tags, {_sometimes("e", 2, _words("e", 8))} AS error"""

ROWS_PER_SCALE_FACTOR = 6_000_000
LINEITEM = Shape(
    "lineitem",
    ROWS_PER_SCALE_FACTOR,
    files=200,
    keys=("l_orderkey", "l_linenumber"),
    sort_by=("l_shipdate", "l_partkey"),
    update="""(l_quantity + 1)::DECIMAL(15, 2) AS l_quantity,
        (l_extendedprice + 1)::DECIMAL(15, 2) AS l_extendedprice,
        reverse(l_comment) AS l_comment""",
    high_cardinality=("l_orderkey", "l_partkey", "l_extendedprice", "l_comment"),
)
GZIP = replace(LINEITEM, name="gzip", codec="gzip")
SNAPPY = replace(LINEITEM, name="snappy", codec="snappy", rows=3_000_000, files=100)
MINIO = replace(LINEITEM, name="minio", on_minio=True)
LARGE = replace(LINEITEM, name="60m-rows", rows=60_000_000, files=2000, by_hudi=False)
SMALL = Shape("1000-rows", 1000, 10, _basic())
WIDE = Shape("300-columns", 400_000, 40, ", ".join([_basic(), *map(_wide_column, range(295))]))
NESTED = Shape("nested", 3_000_000, 60, f"{_basic()}, {_EVENT}")
LONG_STRINGS = Shape("long-strings", 100_000, 40, _basic(note_words=600))
UUID_KEYS = Shape("uuid-keys", 4_000_000, 80, _basic(key="md5(i::VARCHAR)::UUID::VARCHAR"))
TINY_FILES = Shape("20000-files", 1_000_000, 20_000, _basic(), by_hudi=False)
PARTITIONS = Shape("5000-partitions", 1_000_000, 10_000, _basic(), partitions=5000, by_hudi=False)
HEAVY_LOGS = Shape(
    "heavy-logs", 2_000_000, 20, _basic(), by_hudi=False, logged_upserts=5, updated_tenths=5
)
