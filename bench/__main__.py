"""Builds the benchmark tables, times the engines on them and prints the results as Markdown."""

import argparse
import os
import sys
from functools import partial
from pathlib import Path

from bench.cases import CONTESTS, ENGINES, HOODOO, HUDI, HUDI_RS, OURS, Contest
from bench.checks import WrongOutputError
from bench.commands import time_commands
from bench.commits import time_commits
from bench.data import HUDI_RELEASE, workload
from bench.engines import EngineFailedError, run_hoodoo, run_hudi, run_in_python
from bench.job import Workload
from bench.measure import measure
from bench.peers import HUDI_RS_STREAM
from bench.report import COMMANDS, COMMITS, report, update_docs
from bench.results import Results, Run
from harness import CORES
from harness.cache import CACHE
from harness.spark import hudi_on_spark

WARM_UP_SCALE = 0.05


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    shapes = [contest.shape.name for contest in CONTESTS]
    cases = [*(contest.case.name for contest in CONTESTS), COMMANDS, COMMITS]
    for name, choices in (("shape", shapes), ("case", cases), ("engine", ENGINES)):
        unique = list(dict.fromkeys(choices))
        parser.add_argument(f"--{name}", nargs="+", choices=unique, default=unique)
    parser.add_argument("--scale", type=float, default=1, help="of every table (1)")
    parser.add_argument("--runs", type=int, default=2, help="most runs of each other engine (2)")
    parser.add_argument("--hoodoo-runs", type=int, default=3, help="most runs of hoodoo (3)")
    parser.add_argument("--results", type=Path, help="JSON file to merge into (in the cache)")
    parser.add_argument("--report-only", action="store_true", help="print the saved results")
    parser.add_argument("--docs", action="store_true", help="put the results into the manual")
    return parser.parse_args()


def time_engines(arguments: argparse.Namespace, results: Results) -> None:
    def load(contest: Contest, scale: float = arguments.scale) -> Workload:
        return workload(contest.shape.scaled(scale), contest.case)

    def record(contest: str, engine: str, runs: list[Run]) -> None:
        results.record(contest, engine, runs)
        seconds = " ".join(f"{run.seconds:.3f}" for run in runs)
        print(f"{contest} {engine}: {seconds or 'fails'}", file=sys.stderr)

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    on_spark = []
    for contest in CONTESTS:
        if contest.shape.name not in arguments.shape or contest.case.name not in arguments.case:
            continue
        for engine in (it for it in contest.engines if it in arguments.engine):
            if engine == HUDI:
                # Building a workload needs a Spark of its own.
                on_spark.append((contest, load(contest), load(contest, WARM_UP_SCALE)))
            else:
                runs = arguments.hoodoo_runs if engine in OURS else arguments.runs
                record(contest.name, engine, time_native(engine, load(contest), runs))

    if HOODOO in arguments.engine and COMMANDS in arguments.case:
        for verb, timed in time_commands().items():
            record(COMMANDS, verb, timed)
    if HOODOO in arguments.engine and COMMITS in arguments.case:
        record(COMMITS, HOODOO, time_commits(arguments.scale))

    # The JVM starts last, so that it takes no time or memory from the others.
    if on_spark:
        with hudi_on_spark(HUDI_RELEASE, "8g") as spark:
            for contest, full, warm_up in on_spark:
                run = partial(run_hudi, spark)
                measure(HUDI, run, warm_up, runs=1)
                record(contest.name, HUDI, measure(HUDI, run, full, arguments.runs))


def time_native(engine: str, load: Workload, runs: int) -> list[Run]:
    if engine == HOODOO:
        return measure(engine, run_hoodoo, load, runs)
    measured = []
    for variant in (engine, HUDI_RS_STREAM) if engine == HUDI_RS else (engine,):
        try:
            measured += measure(variant, partial(run_in_python, variant), load, runs)
        except (EngineFailedError, WrongOutputError) as failure:
            # A peer that runs out of memory, or cannot do the job, has a result. Hoodoo has a bug.
            if engine in OURS:
                raise
            print(f"{variant}: {failure}", file=sys.stderr)
    return measured


def main() -> None:
    arguments = parse_arguments()
    results = Results(arguments.results or CACHE / "bench" / f"results-{arguments.scale:g}.json")
    if not arguments.report_only:
        time_engines(arguments, results)
    if arguments.docs:
        update_docs(results)
    print(report(results))


if __name__ == "__main__":
    main()
