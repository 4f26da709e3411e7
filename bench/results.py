"""Measurements, kept as JSON so that partial runs add up."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.cases import HOODOO, Case


@dataclass(frozen=True)
class Run:
    seconds: float
    sync_seconds: float = 0
    peak_rss_bytes: int | None = None
    output_bytes: int = 0
    output_files: int = 0
    floor_seconds: float | None = None
    files_skipped: dict[str, float] = field(default_factory=dict)


class Results:
    """The latest runs of each case, codec and engine. An engine that failed has no runs."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._runs = json.loads(file.read_text()) if file.exists() else {}

    def record(self, case: Case, codec: str, engine: str, runs: list[Run]) -> None:
        self._runs[f"{case.name}/{codec}/{engine}"] = [asdict(run) for run in runs]
        self._file.parent.mkdir(parents=True, exist_ok=True)
        self._file.write_text(json.dumps(self._runs, indent=1, sort_keys=True) + "\n")

    def runs(self, case: Case, codec: str) -> dict[str, list[Run]]:
        return {
            engine: [Run(**run) for run in self._runs[key]]
            for engine in case.engines
            if (key := f"{case.name}/{codec}/{engine}") in self._runs
        }

    def shown(self, case: Case, codec: str) -> dict[str, Run]:
        """The run that stands for each engine: hoodoo's median, and everyone else's best."""
        shown = {}
        for engine, runs in self.runs(case, codec).items():
            if by_seconds := {run.seconds: run for run in runs}:
                seconds = list(by_seconds)
                chosen = statistics.median_high(seconds) if engine == HOODOO else min(seconds)
                shown[engine] = by_seconds[chosen]
        return shown
