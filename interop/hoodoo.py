"""The hoodoo binary, called as a user calls it."""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from harness.binary import hoodoo_binary
from interop import timeline

TIMEOUT_SECONDS = 120
UNSUPPORTED = 4


def run(*arguments: str | Path, exit_code: int = 0) -> subprocess.CompletedProcess[bytes]:
    command = [hoodoo_binary(), *arguments]
    done = subprocess.run(command, capture_output=True, timeout=TIMEOUT_SECONDS)
    said = (done.stderr + done.stdout[:2000]).decode(errors="replace")
    assert done.returncode == exit_code, f"hoodoo {' '.join(map(str, arguments))}\n{said}"
    return done


def read(table: Path, *flags: str) -> pa.Table:
    return pa.ipc.open_stream(run("read", table, "--format", "arrow", *flags).stdout).read_all()


def stream(table: Path, *flags: str | Path) -> pa.Table:
    done = run("stream", table, "--until-idle", "--format", "arrow", *flags)
    return pa.ipc.open_stream(done.stdout).read_all()


def verify(table: Path) -> None:
    run("verify", table)


def sort_flags(columns: str | None) -> list[str]:
    return ["--sort-by", columns] if columns else []


def cluster(table: Path, sort_by: str | None = None, *flags: str) -> timeline.Clustering:
    """Clusters a table that has something to gain, and returns the one commit made."""
    before = timeline.clusterings(table)
    run("cluster", table, *sort_flags(sort_by), *flags)
    made = [clustering for clustering in timeline.clusterings(table) if clustering not in before]
    assert len(made) == 1
    return made[0]


def run_until(reached: Callable[[], bool], *arguments: str | Path) -> None:
    """Lets a command run in short steps, and kills it once `reached` holds between two.

    A step can overshoot, so the caller must look at the state that the table was left in.
    """
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with subprocess.Popen(
        [hoodoo_binary(), *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            while time.monotonic() < deadline:
                os.kill(process.pid, signal.SIGSTOP)
                state = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
                if state is None or state.si_code != os.CLD_STOPPED or reached():
                    return
                os.kill(process.pid, signal.SIGCONT)
                time.sleep(50e-6)
        finally:
            process.kill()
