"""How long each command takes on a small table, start-up included."""

from pathlib import Path

from bench.cases import READ_MOR, UPSERT
from bench.data import workload
from bench.engines import call_hoodoo, run_process
from bench.job import Job
from bench.measure import scratch_folder
from bench.results import Run
from bench.shapes import SMALL
from harness.binary import hoodoo_binary

RUNS = 9


def time_commands() -> dict[str, list[Run]]:
    """Each command finds work left by those before it, and the table must be sound at the end."""
    runs: dict[str, list[Run]] = {}
    load, updates = workload(SMALL, READ_MOR), str(workload(SMALL, UPSERT).incoming)
    steps = (
        *(["timeline"], ["inspect"], ["verify"], ["read"], ["stream", "--until-idle"]),
        *(["consumers"], ["savepoint"], ["write", updates], ["restore"], ["compact"]),
        *(["cluster"], ["ingest", updates, "--until-idle"], ["maintain", "--once"], ["rollback"]),
        ["clean", "--retain-versions", "1"],
        ["archive", "--min-commits", "2", "--max-commits", "3"],
    )
    for _ in range(RUNS):
        with scratch_folder() as folder:
            table = Job.prepare(load, Path(folder), None).table
            for verb, *arguments in steps:
                timing = run_process([str(hoodoo_binary()), verb, str(table), *arguments])[1]
                runs.setdefault(verb, []).append(Run(timing.seconds))
                if verb == "restore":
                    (saved,) = table.glob(".hoodie/timeline/*_*.savepoint")
                    call_hoodoo("savepoint", table, "--delete", saved.name.split("_")[0])
            call_hoodoo("verify", table)
    return runs
