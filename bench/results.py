"""Measurements, kept as JSON so that partial runs add up."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.cases import OURS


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
    """The latest runs of each contest and engine. An engine that failed has no runs."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._runs = json.loads(file.read_text()) if file.exists() else {}

    def record(self, contest: str, engine: str, runs: list[Run]) -> None:
        self._runs.setdefault(contest, {})[engine] = [asdict(run) for run in runs]
        self._file.parent.mkdir(parents=True, exist_ok=True)
        self._file.write_text(json.dumps(self._runs, indent=1) + "\n")

    def runs(self, contest: str) -> dict[str, list[Run]]:
        by_engine = self._runs.get(contest, {})
        return {engine: [Run(**run) for run in runs] for engine, runs in by_engine.items()}

    def shown(self, contest: str) -> dict[str, Run]:
        """The run that stands for each engine: hoodoo's median, and everyone else's best."""
        ran = {engine: runs for engine, runs in self.runs(contest).items() if runs}
        by_speed = {engine: sorted(runs, key=lambda it: it.seconds) for engine, runs in ran.items()}
        return {
            engine: runs[len(runs) // 2 if engine in OURS else 0]
            for engine, runs in by_speed.items()
        }
