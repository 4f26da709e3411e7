"""Builds the benchmark tables, times the engines on them and prints the results as Markdown."""

import argparse
import os
import sys
from functools import partial
from pathlib import Path

from bench.cases import CASES, CODEC_LEVELS, ENGINES, HOODOO, HUDI, HUDI_BINARY_COPY, PEERS, Case
from bench.data import HUDI_RELEASE, Lineitem
from bench.engines import EngineFailedError, run_hoodoo, run_hudi, run_peer
from bench.measure import measure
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
    work = [
        (engine, case, codec)
        for case in (CASES[name] for name in arguments.case)
        for codec in case.codecs
        for engine in case.engines
        if codec in arguments.codec and engine in arguments.engine
    ]
    # Building needs a Spark of its own, so it all comes first.
    tables = {
        (case, codec): Lineitem(codec, arguments.scale * case.times_the_table).build()
        for _, case, codec in work
    }
    on_spark = [entry for entry in work if entry[0] in (HUDI, HUDI_BINARY_COPY)]
    warm_ups = {codec: Lineitem(codec, WARM_UP_SCALE).build() for _, _, codec in on_spark}
    if HOODOO in arguments.engine:
        hoodoo_binary()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])

    def record(engine: str, case: Case, codec: str, runs: list[Run]) -> None:
        results.record(case, codec, engine, runs)
        seconds = " ".join(f"{run.seconds:.2f}" for run in runs)
        print(f"{case.name} {codec} {engine}: {seconds or 'fails'}", file=sys.stderr)

    for engine, case, codec in work:
        table = tables[case, codec]
        if engine == HOODOO:
            runs = arguments.hoodoo_runs if case.times_the_table == 1 else arguments.runs
            record(engine, case, codec, measure(engine, run_hoodoo, table, case, codec, runs))
        elif engine in PEERS:
            record(engine, case, codec, time_peer(engine, table, case, codec, arguments.runs))

    # The JVM starts last, so that it takes no time or memory from the others.
    if on_spark:
        with hudi_on_spark(HUDI_RELEASE, "8g") as spark:
            for engine, case, codec in on_spark:
                table, rewrite = tables[case, codec], partial(run_hudi, spark, engine)
                measure(engine, rewrite, warm_ups[codec], case, codec, runs=1)
                timed = measure(engine, rewrite, table, case, codec, arguments.runs)
                record(engine, case, codec, timed)


def time_peer(engine: str, table: Path, case: Case, codec: str, runs: int) -> list[Run]:
    try:
        return measure(engine, partial(run_peer, engine), table, case, codec, runs)
    except EngineFailedError as failure:
        # Running out of memory under a cap is a result. Any other failure is a broken benchmark.
        if not case.memory_mib:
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
