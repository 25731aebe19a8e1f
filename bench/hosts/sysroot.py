"""A saved tree of a host's /sys and /proc, read as if it were that host."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path

from bench.model.errors import BenchError

_MAX_LINKS = 40  # as the kernel's
_MAX_FILE_BYTES = 32 << 20


class Sysroot:
    """Links are followed as under chroot, so none leads out of the tree to this machine's files."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.root = _top_of_tree(Path(folder))
        self._children: dict[tuple[str, str], str | None] = {}

    def read(self, path: str) -> str | None:
        real = self._real(path)
        # A device or a FIFO in the tree could block, or be this machine's own.
        if real is None or not os.path.isfile(self.root + real):
            return None
        try:
            with open(self.root + real, "rb") as file:
                content = file.read(_MAX_FILE_BYTES)
        except OSError:
            return None
        return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").rstrip("\0")

    def read_all(self, *patterns: str) -> dict[str, str]:
        texts = {path: self.read(path) for path in self.glob(*patterns)}
        return {path: text.removesuffix("\n") for path, text in texts.items() if text is not None}

    def glob(self, *patterns: str) -> list[str]:
        found = []
        for pattern in patterns:
            paths = [""]
            for part in filter(None, pattern.split("/")):
                paths = [f"{path}/{name}" for path in paths for name in self._matches(path, part)]
            found += sorted(path for path in paths if self._real(path) is not None)
        return found

    def resolve(self, *paths: str) -> dict[str, str]:
        return {path: real or "/" for path in paths if (real := self._real(path)) is not None}

    def _matches(self, folder: str, part: str) -> list[str]:
        if not re.search(r"[*?\[]", part):
            return [part]
        real = self._real(folder)
        try:
            names = [] if real is None else os.listdir(self.root + real)
        except OSError:
            return []
        return [name for name in names if fnmatchcase(name, part) and not name.startswith(".")]

    def _real(self, path: str, start: str = "", links: int = 0) -> str | None:
        """The path inside the tree without links; the tree's top is the empty text."""
        real: str | None = "" if path.startswith("/") else start
        for part in path.split("/"):
            if real is None:
                break
            if part == "..":
                real = real.rpartition("/")[0]
            elif part not in ("", "."):
                real = self._child(real, part, links)
        return real

    def _child(self, folder: str, name: str, links: int) -> str | None:
        if (folder, name) not in self._children:
            place = f"{self.root}{folder}/{name}"
            self._children[folder, name] = None  # which a loop of links then meets
            if not os.path.islink(place):
                self._children[folder, name] = f"{folder}/{name}" if os.path.exists(place) else None
            elif links < _MAX_LINKS:
                self._children[folder, name] = self._real(os.readlink(place), folder, links + 1)
        return self._children[folder, name]


def _top_of_tree(folder: Path) -> str:
    """The folder that holds sys/ or proc/: this one, or the only one in it, as an unpacked archive leaves it."""
    if not folder.is_dir():
        remedy = "Unpack it and name the folder." if folder.exists() else "Name a folder that holds sys/ and proc/."
        raise BenchError(f"{folder} is not a folder. {remedy}")
    inner = [child for child in folder.iterdir() if child.is_dir() and not child.is_symlink()]
    for candidates in ([folder], inner):
        trees = [tree for tree in candidates if (tree / "sys").is_dir() or (tree / "proc").is_dir()]
        if len(trees) == 1:
            return str(trees[0].resolve()).rstrip("/")
    raise BenchError(f"{folder} is not a saved tree. Name the folder that holds one host's sys/ and proc/.")
