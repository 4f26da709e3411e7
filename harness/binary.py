"""The programs and the package under test."""

import functools
import os
import subprocess
import sys
from pathlib import Path

from harness.cache import REPOSITORY

_TARGET = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target")


@functools.cache
def hoodoo_binary() -> Path:
    """`HOODOO_BIN` if it is set, or else a release build of this checkout."""
    if given := os.environ.get("HOODOO_BIN"):
        return Path(given).resolve(strict=True)
    return release_program("hoodoo")


@functools.cache
def release_program(name: str) -> Path:
    """A release build of this checkout, or the program of that name beside `HOODOO_BIN`."""
    if given := os.environ.get("HOODOO_BIN"):
        return Path(given).with_name(name).resolve(strict=True)
    build = ["cargo", "build", "--release", "--locked", "--bin", name]
    subprocess.run(build, cwd=REPOSITORY, check=True)
    return _TARGET / "release" / name


@functools.cache
def hoodoo_package() -> Path:
    """A folder to import the package from: `HOODOO_PACKAGE`, or else a build of this checkout."""
    if given := os.environ.get("HOODOO_PACKAGE"):
        return Path(given).resolve(strict=True)
    folder = _TARGET / "package"
    install = ["pip", "install", "--quiet", "--upgrade", "--target", str(folder), "."]
    subprocess.run([sys.executable, "-m", *install], cwd=REPOSITORY, check=True)
    return folder


def option_flags(options: dict[str, str]) -> list[str]:
    return [word for key, value in options.items() for word in ("-o", f"{key}={value}")]
