"""What keeping a table sorted costs over many appends, beside a full sort after each."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bench.engines import call_hoodoo
from bench.measure import scratch_folder
from harness.binary import option_flags

ROWS, ROUNDS, QUERIES_EACH = 400_000, 100, 4
KEYS = 1 << 40
TARGET = {"clustering.plan.strategy.target.file.max.bytes": "1MiB"}


@dataclass
class Side:
    """A table under one strategy."""

    strategy: str
    table: Path
    rewritten: int = 0
    scanned: int = 0

    def append(self, rows: Path) -> None:
        flags = option_flags({"hoodie.parquet.compression.codec": "zstd"})
        call_hoodoo("write", self.table, rows, "--operation", "insert", "--key", "id", *flags)

    def cluster(self) -> int:
        flags = option_flags(TARGET | {"clustering.plan.strategy.class": self.strategy})
        report = json.loads(call_hoodoo("cluster", self.table, "--sort-by", "key", *flags).stdout)
        return int(report["before"]["bytes"])

    def query(self, start: int) -> int:
        """Reads a hundredth of the keys, and returns the number of rows."""
        where = f"key between {start} and {start + KEYS // 100}"
        done = call_hoodoo("read", self.table, "--where", where, "--stats", "--format", "jsonl")
        self.scanned += json.loads(done.stderr)["bytes_scanned"]
        return done.stdout.count(b"\n")


def compare(folder: Path) -> None:
    chance, rows = random.Random(1), folder / "rows.parquet"
    ours, full = sides = [Side(name, folder / name) for name in ("overlap", "size")]

    def append(ids: range) -> None:
        keys, values = ([chance.randrange(KEYS) for _ in ids] for _ in range(2))
        pq.write_table(pa.table({"id": list(ids), "key": keys, "value": values}), rows)
        for side in sides:
            side.append(rows)

    append(range(ROWS))
    for side in sides:
        side.cluster()
    for first in range(ROWS, ROWS + ROUNDS * ROWS // 100, ROWS // 100):
        append(range(first, first + ROWS // 100))
        for side in sides:
            side.rewritten += side.cluster()
        if ours.cluster():
            raise RuntimeError(f"a second run had work to do after row {first}")
        for start in (chance.randrange(KEYS - KEYS // 100) for _ in range(QUERIES_EACH)):
            if ours.query(start) != full.query(start):
                raise RuntimeError(f"the tables differ after row {first}")
    print(f"Against a full sort: {ours.rewritten / full.rewritten:.1%} of the bytes rewritten,")
    print(f"and {ours.scanned / full.scanned:.2f}x the bytes scanned")


if __name__ == "__main__":
    with scratch_folder() as scratch:
        compare(Path(scratch))
