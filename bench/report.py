"""Prints results as the Markdown tables of docs/benchmarks.md."""

import re
import statistics
from collections.abc import Iterable, Iterator, Sequence

from bench.cases import CONTESTS, DELTA, ENGINES, HOODOO, HUDI, PEERS, ZORDER, Contest
from bench.chart import Bar, chart
from bench.commits import WINDOW
from bench.results import Results
from harness.cache import REPOSITORY

Row = Sequence[str]

COMMANDS = "commands"
COMMITS = "commits"
COMMAND_GOAL_SECONDS = 0.05


def report(results: Results) -> str:
    timed = [contest for contest in CONTESTS if HOODOO in results.shown(contest.name)]
    times = ("Table", "Job", "Floor", *ENGINES, "Against the best peer", "Against Hudi")
    others = [row for contest in timed for row in _other_rows(results, contest)]
    return "\n\n".join(
        (
            _table(times, (_time_row(results, contest) for contest in timed)),
            _table(("Case", "Measure", "hoodoo", "Goal"), (*others, *_small_job_rows(results))),
        )
    )


def update_docs(results: Results) -> None:
    page = REPOSITORY / "docs/benchmarks.md"
    tables = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)
    page.write_text(tables.sub(lambda _: f"\n{report(results)}\n\n", page.read_text()))
    ratios = ((contest, _ratio(results, contest, PEERS)) for contest in CONTESTS)
    bars = [Bar(it.name.replace("/", ", "), ratio, it.peer_goal) for it, ratio in ratios if ratio]
    page.with_suffix(".svg").write_text(chart(bars))


def _table(header: Row, rows: Iterable[Row]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _seconds(seconds: float) -> str:
    return f"{seconds:.{3 if seconds < 0.1 else 2 if seconds < 10 else 1}f}"


def _verdict(goal: str, met: bool) -> str:
    return f"{goal}: {'met' if met else '**missed**'}"


def _ratio(results: Results, contest: Contest, rivals: Iterable[str]) -> float | None:
    shown = results.shown(contest.name)
    theirs = [shown[engine].seconds for engine in rivals if engine in shown]
    return min(theirs) / shown[HOODOO].seconds if theirs and HOODOO in shown else None


def _time_row(results: Results, contest: Contest) -> Row:
    runs, shown = results.runs(contest.name), results.shown(contest.name)
    floor = runs[HOODOO][0].floor_seconds
    row = [contest.shape.name, contest.case.name, _seconds(floor) if floor else ""]
    for engine in ENGINES:
        row.append(
            _seconds(shown[engine].seconds) if engine in shown else "fails" * (engine in runs)
        )
    for rivals, goal in ((PEERS, contest.peer_goal), ([HUDI], contest.hudi_goal)):
        ratio = _ratio(results, contest, rivals)
        is_missed = ratio and goal and ratio < goal
        cell = f"**{ratio:.2f}x**, not {goal:g}x" if is_missed else f"{ratio:.1f}x" if ratio else ""
        row.append(cell)
    return row


def _other_rows(results: Results, contest: Contest) -> Iterator[Row]:
    shown, label = results.shown(contest.name), contest.name.replace("/", ", ")
    ours = shown[HOODOO]
    if HUDI in shown and contest.case.layout:
        growth = ours.output_bytes / shown[HUDI].output_bytes - 1
        yield label, "Output size against Hudi's", f"{growth:+.1%}", _verdict("+5%", growth <= 0.05)
    if cap := contest.case.memory_mib:
        peak = max(run.peak_rss_bytes or 0 for run in results.runs(contest.name)[HOODOO]) / 2**20
        yield label, "Peak RSS", f"{peak:.0f} MiB", _verdict(f"{cap} MiB", peak <= cap)
    if contest.case == ZORDER and DELTA in shown:
        for column in contest.shape.sort_by:
            skipped, theirs = (run.files_skipped[column] for run in (ours, shown[DELTA]))
            goal = _verdict(f"{theirs:.1f} as {DELTA}", skipped >= theirs)
            yield (
                label,
                f"Files skipped of {ours.output_files}, by `{column}`",
                f"{skipped:.1f}",
                goal,
            )


def _small_job_rows(results: Results) -> Iterator[Row]:
    if windows := [run.seconds for run in results.runs(COMMITS).get(HOODOO, [])]:
        for name, seconds in (("Last", windows[-1]), ("Slowest", max(windows))):
            yield (
                COMMITS,
                f"{name} {WINDOW} of {WINDOW * len(windows):,} against the first {WINDOW}",
                f"{seconds * 1e3:.0f} ms against {windows[0] * 1e3:.0f} ms",
                _verdict("2x", seconds <= 2 * windows[0]),
            )
    by_verb = results.runs(COMMANDS).items()
    if times := {verb: statistics.median(it.seconds for it in runs) for verb, runs in by_verb}:
        slowest_first = sorted(times, key=lambda verb: -times[verb])
        cells = ", ".join(f"`{verb}` {times[verb] * 1e3:.0f}" for verb in slowest_first)
        met = times[slowest_first[0]] < COMMAND_GOAL_SECONDS
        yield COMMANDS, "Milliseconds", cells, _verdict(f"{COMMAND_GOAL_SECONDS * 1e3:.0f} ms", met)
