"""Prints results as the Markdown tables of docs/benchmarks.md."""

import statistics
from collections.abc import Iterator, Sequence

from bench.cases import (
    APPEND,
    CAPPED,
    CASES,
    COMMITS,
    COMPACT,
    DELTA,
    HOODOO,
    HUDI,
    HUDI_BINARY_COPY,
    HUDI_RS,
    PEERS,
    READ_COW,
    READ_MOR,
    SORT_COLUMNS,
    SORTED,
    TENFOLD,
    UNSORTED,
    UPSERT,
    ZORDER,
    Case,
)
from bench.commits import WINDOW
from bench.results import Results

Row = Sequence[str]

SPEED_GOALS: tuple[tuple[Case, tuple[str, ...], float | None], ...] = (
    (UNSORTED, PEERS, 4),
    (UNSORTED, (HUDI_BINARY_COPY,), 6),
    (UNSORTED, (HUDI,), None),
    (SORTED, PEERS, 2),
    (SORTED, (HUDI,), 12),
    (CAPPED, PEERS, 3),
    (ZORDER, (DELTA,), 2),
    (APPEND, (HUDI,), 6),
    (APPEND, (DELTA,), 1.5),
    (UPSERT, (HUDI,), 20),
    (UPSERT, (DELTA,), 1.5),
    (COMPACT, (HUDI,), 10),
    (READ_COW, (HUDI_RS,), 1),
    (READ_MOR, (HUDI_RS,), 2),
)


def report(results: Results) -> str:
    speed = ("Case", "Against", "hoodoo is faster by", "With their sync", "Goal")
    other = ("Case", "Measure", "hoodoo", "Goal")
    times = ("Case", "Engine", "Seconds", "Sync after", "Peak RSS, MiB", "Output, MB", "Files")
    tables = (
        _table(speed, _speed_rows(results)),
        _table(other, _other_goal_rows(results)),
        _table(times, _time_rows(results)),
    )
    return "\n\n".join(tables)


def _table(header: Row, rows: Iterator[Row]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _label(case: Case, codec: str) -> str:
    return f"{case.name}, {codec}"


def _verdict(goal: str, met: bool) -> str:
    return f"{goal}: {'met' if met else '**missed**'}"


def _speed_rows(results: Results) -> Iterator[Row]:
    for case, rivals, goal in SPEED_GOALS:
        for codec in case.codecs:
            shown = results.shown(case, codec)
            ran = {engine: shown[engine] for engine in rivals if engine in shown}
            if HOODOO not in shown or not ran:
                continue
            fastest = min(ran, key=lambda engine: ran[engine].seconds)
            ratio = ran[fastest].seconds / shown[HOODOO].seconds
            synced = min(run.seconds + run.sync_seconds for run in ran.values())
            yield (
                _label(case, codec),
                fastest,
                f"{ratio:.1f}x",
                f"{synced / shown[HOODOO].seconds:.1f}x",
                _verdict(f"{goal}x", ratio >= goal) if goal else "",
            )


def _other_goal_rows(results: Results) -> Iterator[Row]:
    for case in CASES.values():
        for codec in case.codecs:
            if HOODOO in results.shown(case, codec):
                for row in _other_goals(results, case, codec):
                    yield (_label(case, codec), *row)


def _other_goals(results: Results, case: Case, codec: str) -> Iterator[Row]:
    shown = results.shown(case, codec)
    ours = shown[HOODOO]
    if case == COMMITS:
        windows = [run.seconds for run in results.runs(case, codec)[HOODOO]]
        for name, seconds in (("Last", windows[-1]), ("Slowest", max(windows))):
            yield (
                f"{name} {WINDOW} of {WINDOW * len(windows)} commits against the first {WINDOW}",
                f"{seconds * 1e3:.0f} ms against {windows[0] * 1e3:.0f} ms",
                _verdict("2x", seconds <= 2 * windows[0]),
            )
    if HUDI in shown and case.work == "cluster":
        growth = ours.output_bytes / shown[HUDI].output_bytes - 1
        yield "Output size against Hudi's", f"{growth:+.1%}", _verdict("+5%", growth <= 0.05)
    if cap := case.memory_mib:
        peak = max(run.peak_rss_bytes or 0 for run in results.runs(case, codec)[HOODOO]) / 2**20
        yield "Peak RSS of any run", f"{peak:.0f} MiB", _verdict(f"{cap} MiB", peak <= cap)
    if case == TENFOLD and (once := results.shown(CAPPED, codec).get(HOODOO)):
        yield f"Time against {CAPPED.name}", f"{ours.seconds / once.seconds:.1f}x", "about 10x"
    if case == ZORDER and DELTA in shown:
        for columns in (*([column] for column in SORT_COLUMNS), SORT_COLUMNS):
            skipped, theirs = (
                statistics.fmean(run.files_skipped[column] for column in columns)
                for run in (ours, shown[DELTA])
            )
            yield (
                f"Files skipped of {ours.output_files}, by `{'` or `'.join(columns)}`",
                f"{skipped:.1f}",
                _verdict(f"{theirs:.1f} as {DELTA}", skipped >= theirs),
            )


def _time_rows(results: Results) -> Iterator[Row]:
    for case in (case for case in CASES.values() if case != COMMITS):
        for codec in case.codecs:
            label, shown = _label(case, codec), results.shown(case, codec)
            for engine, runs in results.runs(case, codec).items():
                if not runs:
                    yield label, engine, "fails", "", "", "", ""
                    continue
                run = shown[engine]
                yield (
                    label,
                    engine,
                    f"{run.seconds:.2f}",
                    "included" if engine == HOODOO else f"{run.sync_seconds:.2f}",
                    f"{run.peak_rss_bytes / 2**20:.0f}" if run.peak_rss_bytes else "",
                    f"{run.output_bytes / 1e6:.1f}",
                    str(run.output_files),
                )
                if floors := [each.floor_seconds for each in runs if each.floor_seconds]:
                    yield label, "floor", f"{statistics.median(floors):.2f}", "included", "", "", ""
