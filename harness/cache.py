"""Downloads and built data that outlive a run."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hoodoo"


def cached(name: str, build: Callable[[Path], object]) -> Path:
    """Returns the cache's folder `name`, which `build` fills on first use.

    The folder appears by a rename, so an interrupted build is never taken for a finished one.
    """
    folder = CACHE / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".building-") as scratch:
            unfinished = Path(scratch) / folder.name
            unfinished.mkdir()
            build(unfinished)
            shutil.move(unfinished, folder)
    return folder


def fingerprint(*recipes: Path) -> str:
    """A part of a cache name that changes when one of the files does."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in recipes)).hexdigest()[:12]


def maven(goal: str, *arguments: str, cwd: Path) -> None:
    subprocess.run(["mvn", "--quiet", "--batch-mode", goal, *arguments], cwd=cwd, check=True)


def maven_jar(group: str, artifact: str, version: str) -> Path:
    def fetch(folder: Path) -> None:
        coordinates = f"-Dartifact={group}:{artifact}:{version}"
        maven("dependency:copy", coordinates, f"-DoutputDirectory={folder}", cwd=folder)

    name = f"{artifact}-{version}"
    return cached(f"maven/{name}", fetch) / f"{name}.jar"
