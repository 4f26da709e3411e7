"""Shows that the tests of safety can fail: takes out one safeguard at a time, and expects them to.

It edits the checkout, builds, and puts the files back. Name some mutants to run only those.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
SOURCE = REPOSITORY / "crates/hoodoo/src"
BUILT = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"


@dataclass(frozen=True)
class Edit:
    file: str
    old: str
    new: str


@dataclass(frozen=True)
class Mutant:
    edits: list[Edit]
    command: list[str]
    # What the failure must say, so that a mutant is not counted for failing some other way.
    complaint: str


SIMULATION = [str(BUILT / "simulate"), "seeds", "0", "24"]
POWER_CUTS = ["interop/run", "interop/test_power_cuts.py", "-x"]
WRONG_ROWS = "the table has ["
# The row check guards against a faulty rewrite, so it takes one to show what the check does.
LOSE_A_SLICE = Edit(
    "cluster/execute/inputs.rs",
    "opened.into_iter().flatten()",
    "opened.into_iter().skip(1).flatten()",
)
MUTANTS = {
    "conflict-check": Mutant(
        [
            Edit(
                "write/change.rs",
                "if collides || intrudes {",
                "if false && (collides || intrudes) {",
            )
        ],
        SIMULATION,
        WRONG_ROWS,
    ),
    "sync": Mutant(
        [Edit("storage/upload.rs", "file.sync_all().and_then", "(&file).flush().and_then")],
        POWER_CUTS,
        "AssertionError: hoodoo read",
    ),
    "faulty-rewrite": Mutant([LOSE_A_SLICE], SIMULATION, "a rewrite read"),
    "row-check": Mutant(
        [
            LOSE_A_SLICE,
            Edit("cluster/execute/mod.rs", "if rows_in != rows_out {", "if false {"),
            Edit("cluster/committer.rs", "if rows_in != rows_out + error_records {", "if false {"),
        ],
        SIMULATION,
        WRONG_ROWS,
    ),
}


@contextmanager
def applied(edits: list[Edit]) -> Iterator[None]:
    originals = {edit: (SOURCE / edit.file).read_text() for edit in edits}
    try:
        for edit, text in originals.items():
            if text.count(edit.old) != 1:
                sys.exit(f"{edit.file} does not have {edit.old!r} exactly once")
            (SOURCE / edit.file).write_text(text.replace(edit.old, edit.new))
        yield
    finally:
        for edit, text in originals.items():
            (SOURCE / edit.file).write_text(text)
        for program in ("hoodoo", "simulate"):
            (BUILT / program).unlink(missing_ok=True)


def is_caught(mutant: Mutant) -> bool:
    program = "simulate" if mutant.command is SIMULATION else "hoodoo"
    with applied(mutant.edits):
        build = ["cargo", "build", "--quiet", "--bin", program]
        subprocess.run(build, cwd=REPOSITORY, check=True)
        environment = os.environ | {"HOODOO_BIN": str(BUILT / "hoodoo")}
        done = subprocess.run(
            mutant.command, cwd=REPOSITORY, env=environment, capture_output=True, text=True
        )
    print(done.stdout.strip().rpartition("\n")[2])
    return done.returncode == 1 and mutant.complaint in done.stdout


def main() -> None:
    survivors = []
    for name in sys.argv[1:] or MUTANTS:
        caught = is_caught(MUTANTS[name])
        print(f"{name}: {'caught' if caught else 'SURVIVED'}", flush=True)
        survivors += [] if caught else [name]
    sys.exit(1 if survivors else 0)


if __name__ == "__main__":
    main()
