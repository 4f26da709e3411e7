"""What a disk may hold after a power cut, worked out from the system calls of a real run.

A file's bytes are safe once it is synced, and its name once its folder is. Nothing else is.
"""

import random
import re
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness.binary import hoodoo_binary

# The bytes of each file by its path in the table; None stands for a folder.
Image = dict[Path, bytes | None]

_CALLS = "/^(open|openat|write|writev|fsync|fdatasync|(rename|link|unlink|mkdir)(at2?)?|rmdir)$"
_LINE = re.compile(r"\d+ +(\w+)\((.*)\) += .*")
# A string, or the path that strace shows beside a descriptor.
_TEXT = re.compile(r'([<"])((?:\\x[0-9a-f]{2})*)[>"]')


@dataclass
class _File:
    now: bytes = b""
    synced: bytes = b""


@dataclass
class _Folder:
    now: dict[str, "_File | _Folder"] = field(default_factory=dict)
    synced: dict[str, "_File | _Folder"] = field(default_factory=dict)


@dataclass(frozen=True)
class Cut:
    image: Image
    after_exit: bool


def cuts(table: Path, seed: int, *arguments: str | Path) -> list[Cut]:
    """Runs a command, and gives the states that a cut before any sync, or after the end, may leave.

    Each cut keeps the unsynced names of no folder, of every folder, or of folders picked by `seed`.
    """
    disk, picks = _Disk(table), random.Random(seed)
    keepers: list[Callable[[], bool]] = [lambda: False, lambda: True, lambda: picks.random() < 0.5]
    found: list[Cut] = []

    def cut(after_exit: bool) -> None:
        for keeps_names in keepers:
            made = Cut(dict(_image(disk.root, Path(), keeps_names)), after_exit)
            if made not in found:
                found.append(made)

    for call, text in _traced(table.with_name("calls"), arguments):
        if call in ("fsync", "fdatasync"):
            cut(after_exit=False)
        disk.replay(call, text)
    cut(after_exit=True)
    return found


def lay_out(image: Image, table: Path) -> None:
    table.mkdir()
    for path, content in image.items():
        if content is None:
            (table / path).mkdir()
        else:
            (table / path).write_bytes(content)


def _traced(log: Path, arguments: tuple[str | Path, ...]) -> Iterator[tuple[str, str]]:
    flags = ["-f", "-y", "-xx", "-qq", "-s", str(1 << 24), "--successful-only", "-e", _CALLS]
    command: list[str | Path] = ["strace", "-o", log, *flags, hoodoo_binary(), *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=120)
    for line in log.read_text().splitlines():
        if call := _LINE.fullmatch(line):
            yield call[1], call[2]


def _image(
    folder: _Folder, path: Path, keeps_names: Callable[[], bool]
) -> Iterator[tuple[Path, bytes | None]]:
    for name, node in (folder.now if keeps_names() else folder.synced).items():
        if isinstance(node, _File):
            yield path / name, node.synced
        else:
            yield path / name, None
            yield from _image(node, path / name, keeps_names)


def _load(path: Path) -> _Folder:
    folder = _Folder()
    for child in path.iterdir():
        content = None if child.is_dir() else child.read_bytes()
        folder.now[child.name] = _load(child) if content is None else _File(content, content)
    folder.synced = dict(folder.now)
    return folder


class _Disk:
    def __init__(self, table: Path) -> None:
        self.table = table.resolve()
        self.root = _load(table)

    def replay(self, call: str, text: str) -> None:
        texts = [
            (quote, bytes.fromhex(digits.replace("\\x", "")))
            for quote, digits in _TEXT.findall(text)
        ]
        if call.startswith("write") or call.endswith("sync"):
            self._use(call, Path(texts[0][1].decode()), b"".join(data for _, data in texts[1:]))
            return
        paths, base = [], Path()
        for quote, data in texts:
            if quote == "<":
                base = Path(data.decode())
            else:
                paths.append(base / data.decode())
        if paths and all(self.table in path.parents for path in paths):
            self._name(call, text, paths)

    def _use(self, call: str, path: Path, written: bytes) -> None:
        node = self._find(path) if path.is_relative_to(self.table) else None
        if isinstance(node, _Folder):
            node.synced = dict(node.now)
        elif node and call.startswith("write"):
            node.now += written
        elif node:
            node.synced = node.now

    def _name(self, call: str, flags: str, paths: list[Path]) -> None:
        source, target = paths[0], paths[-1]
        if call.startswith("open") and "O_CREAT" not in flags:
            return
        before, after = self._find(source.parent), self._find(target.parent)
        assert isinstance(before, _Folder), (call, source)
        assert isinstance(after, _Folder), (call, target)
        if call.startswith("open"):
            file = before.now.setdefault(source.name, _File())
            if "O_TRUNC" in flags and isinstance(file, _File):
                file.now = b""
        elif call.startswith("mkdir"):
            before.now[source.name] = _Folder()
        elif call.startswith("link"):
            after.now[target.name] = before.now[source.name]
        elif call.startswith("rename"):
            after.now[target.name] = before.now.pop(source.name)
        else:
            del before.now[source.name]

    def _find(self, path: Path) -> _File | _Folder | None:
        node: _File | _Folder | None = self.root
        for name in path.relative_to(self.table).parts:
            node = node.now.get(name) if isinstance(node, _Folder) else None
        return node
