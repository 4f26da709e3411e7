"""Builds the benchmark tables, times the engines on them and prints the results as Markdown."""

import argparse
import os
import sys
from functools import partial
from pathlib import Path

from bench.cases import (
    CASES,
    CODEC_LEVELS,
    COMMITS,
    ENGINES,
    HOODOO,
    HUDI,
    HUDI_BINARY_COPY,
    PEERS,
    READ_COW,
    READ_MOR,
)
from bench.commits import time_commits
from bench.data import HUDI_RELEASE, workload
from bench.engines import EngineFailedError, run_hoodoo, run_hudi, run_peer
from bench.job import Workload
from bench.measure import measure
from bench.reads import time_reads
from bench.report import report
from bench.results import Results, Run
from harness import CORES
from harness.binary import hoodoo_binary
from harness.cache import CACHE
from harness.spark import hudi_on_spark

WARM_UP_SCALE = 0.05


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    for name, choices in (("case", CASES), ("engine", ENGINES), ("codec", CODEC_LEVELS)):
        parser.add_argument(f"--{name}", nargs="+", choices=list(choices), default=list(choices))
    parser.add_argument("--scale", type=float, default=1, help="TPC-H scale factor (1)")
    parser.add_argument("--runs", type=int, default=2, help="runs of each other engine (2)")
    parser.add_argument("--hoodoo-runs", type=int, default=5, help="runs of hoodoo (5)")
    parser.add_argument("--results", type=Path, help="JSON file to merge into (in the cache)")
    parser.add_argument("--report-only", action="store_true", help="print the saved results")
    return parser.parse_args()


def time_engines(arguments: argparse.Namespace, results: Results) -> None:
    # Building a workload needs a Spark of its own, so it all comes first.
    work = [
        (engine, workload(case, codec, arguments.scale))
        for case in (CASES[name] for name in arguments.case)
        for codec in case.codecs
        for engine in case.engines
        if codec in arguments.codec and engine in arguments.engine
    ]
    on_spark = [
        (engine, load, workload(load.case, load.codec, WARM_UP_SCALE))
        for engine, load in work
        if engine in (HUDI, HUDI_BINARY_COPY)
    ]
    if HOODOO in arguments.engine:
        hoodoo_binary()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])

    def record(engine: str, load: Workload, runs: list[Run]) -> None:
        results.record(load.case, load.codec, engine, runs)
        seconds = " ".join(f"{run.seconds:.3f}" for run in runs)
        print(f"{load.case.name} {load.codec} {engine}: {seconds or 'fails'}", file=sys.stderr)

    for engine, load in work:
        if load.case == COMMITS:
            record(engine, load, time_commits(arguments.scale))
        elif load.case in (READ_COW, READ_MOR):
            runs = arguments.hoodoo_runs if engine == HOODOO else arguments.runs
            record(engine, load, time_reads(engine, load, runs))
        elif engine == HOODOO:
            runs = arguments.hoodoo_runs if load.case.times_the_table == 1 else 1
            record(engine, load, measure(engine, run_hoodoo, load, runs))
        elif engine in PEERS:
            record(engine, load, time_peer(engine, load, arguments.runs))

    # The JVM starts last, so that it takes no time or memory from the others.
    if on_spark:
        with hudi_on_spark(HUDI_RELEASE, "8g") as spark:
            for engine, load, warm_up in on_spark:
                rewrite = partial(run_hudi, spark, engine)
                measure(engine, rewrite, warm_up, runs=1)
                record(engine, load, measure(engine, rewrite, load, arguments.runs))


def time_peer(engine: str, load: Workload, runs: int) -> list[Run]:
    try:
        return measure(engine, partial(run_peer, engine), load, runs)
    except EngineFailedError as failure:
        # Running out of memory under a cap is a result. Any other failure is a broken benchmark.
        if not load.case.memory_mib:
            raise
        print(failure, file=sys.stderr)
        return []


def main() -> None:
    arguments = parse_arguments()
    results = Results(arguments.results or CACHE / "bench" / f"results-sf{arguments.scale:g}.json")
    if not arguments.report_only:
        time_engines(arguments, results)
    print(report(results))


if __name__ == "__main__":
    main()
