"""The hoodoo binary under test."""

import functools
import os
import subprocess
from pathlib import Path

from harness.cache import REPOSITORY


@functools.cache
def hoodoo_binary() -> Path:
    """`HOODOO_BIN` if it is set, or else a release build of this checkout."""
    if given := os.environ.get("HOODOO_BIN"):
        return Path(given).resolve(strict=True)
    build = ["cargo", "build", "--release", "--locked", "--bin", "hoodoo"]
    subprocess.run(build, cwd=REPOSITORY, check=True)
    return REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "hoodoo"


def option_flags(options: dict[str, str]) -> list[str]:
    return [word for key, value in options.items() for word in ("-o", f"{key}={value}")]
