"""Whether a commit grows dearer as a table that only hoodoo writes grows older."""

import json
import os
import random
import statistics
import subprocess
import time

from bench.checks import WrongOutputError
from bench.measure import scratch_folder
from bench.results import Run
from harness import CORES
from harness.binary import hoodoo_binary

COMMITS_PER_SCALE = 2000
# Services run every few commits, so only the mean of a window shows what a commit costs.
WINDOW = 50
KEYS = 10_000
KEYS_PER_COMMIT = 100
PARTITIONS = 4


def time_commits(scale: float) -> list[Run]:
    """Upserts a few seeded keys again and again. Returns the mean cost of each window."""
    chance = random.Random(0)
    newest: dict[int, int] = {}
    with scratch_folder() as folder:
        table = f"{folder}/table"
        write = [str(hoodoo_binary()), "write", table, "-", "--format", "jsonl"]
        write += ["--key", "id", "--partition-by", "part", "--threads", str(CORES)]

        def commit(number: int, keys: list[int]) -> float:
            newest.update(dict.fromkeys(keys, number))
            rows = ({"id": key, "part": f"p{key % PARTITIONS}", "number": number} for key in keys)
            lines = "\n".join(map(json.dumps, rows)).encode()
            start = time.perf_counter()
            subprocess.run(write, input=lines, capture_output=True, check=True)
            return time.perf_counter() - start

        commit(0, list(range(KEYS)))
        os.sync()
        seconds = [
            commit(number + 1, chance.sample(range(KEYS), KEYS_PER_COMMIT))
            for number in range(max(2 * WINDOW, round(COMMITS_PER_SCALE * scale)))
        ]
        read = subprocess.check_output([hoodoo_binary(), "read", table, "--format", "jsonl"])
    found = sorted((row["id"], row["number"]) for row in map(json.loads, read.splitlines()))
    if found != sorted(newest.items()):
        raise WrongOutputError("the table does not hold the newest version of every key, once")
    starts = range(0, len(seconds), WINDOW)
    return [Run(statistics.fmean(seconds[start : start + WINDOW])) for start in starts]
