"""The files that the user's paths stand for, and their content, within limits."""

from __future__ import annotations

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from bench.formats.base import Unrecognised, Unusable
from bench.formats.pack import LARGEST_FILE, is_pack
from bench.formats.text import decode, encoding_of
from bench.model import characters

MAX_BYTES = 64 << 20  # of one file, unpacked
MAX_STREAMED = 4 << 30  # of a file that is read in blocks
_BLOCK = 1 << 18
STDIN = "-"
_GZIP = b"\x1f\x8b"


@dataclass(frozen=True)
class InputFile:
    path: str
    named: bool  # by the user, rather than found in a folder

    @property
    def shown(self) -> str:
        return "standard input" if self.path == STDIN else printable(self.path)

    def content(self) -> bytes:
        with _failures_refused():
            if self.path == STDIN:
                return _unpacked(sys.stdin.buffer)
            with open(self.path, "rb") as stream:
                return _unpacked(stream)

    def blocks(self) -> Iterator[str]:
        """A regular file's text, in pieces that end with a line."""
        with _failures_refused(), open(self.path, "rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP) else raw
            head, size = stream.read(_BLOCK), 0
            stream.seek(len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8))
            encoding = encoding_of(head.removeprefix(codecs.BOM_UTF8))
            with io.TextIOWrapper(stream, encoding, errors="replace", newline="") as text:
                while block := text.read(_BLOCK) + text.readline(_BLOCK):
                    if (size := size + len(block)) > MAX_STREAMED:
                        raise Unusable(f"it is larger than the limit of {MAX_STREAMED >> 30} GiB. Use log_avg_msec")
                    yield block


@contextmanager
def _failures_refused() -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise Unusable("it is truncated: the gzip data breaks off") from None
    except (gzip.BadGzipFile, zlib.error):
        raise Unusable("its gzip data is damaged. Copy or pack it again") from None
    except OSError as error:
        raise Unusable(f"it cannot be read: {error.strerror or error}") from None


def printable(text: str) -> str:
    """Text from a file or its name, made safe for a terminal."""
    return characters.printable(text, "?")


def find_files(paths: Sequence[str]) -> Iterator[InputFile]:
    """In the order given. A folder gives all its files but hidden ones, with run2 before run10."""
    for path in paths:
        if path == STDIN or not os.path.isdir(path):
            yield InputFile(path, named=True)
            continue
        # A folder that cannot be listed comes out as a file that cannot be read.
        unlisted: list[OSError] = []
        for folder, folders, names in os.walk(path, onerror=unlisted.append):
            folders[:] = sorted((name for name in folders if not name.startswith(".")), key=_natural)
            inside = (Path(folder, name) for name in sorted(names, key=_natural) if not name.startswith("."))
            yield from (InputFile(str(file), named=False) for file in inside if file.is_file())
        yield from (InputFile(error.filename, named=True) for error in unlisted)


def _is_binary(head: bytes) -> bool:
    text = decode(head)
    return len(re.findall(r"[\x01-\x06\x0e-\x1a]", text)) > len(text) / 25 or (len(text) > 99 and not text.strip("\0"))


def _natural(name: str) -> list[str]:
    return [part.zfill(20) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", name))]


def _unpacked(stream: io.BufferedIOBase | BinaryIO) -> bytes:
    data = _read(stream)
    return _read(gzip.GzipFile(fileobj=io.BytesIO(data)), packed=True) if data.startswith(_GZIP) else data


def _read(stream: io.BufferedIOBase | BinaryIO, *, packed: bool = False) -> bytes:
    chunks = [stream.read(1 << 20)]
    if not chunks[0].startswith(_GZIP) and not is_pack(chunks[0]) and _is_binary(chunks[0][:4096]):
        raise Unrecognised("it is binary data, not a tool's output")  # such as the file that fio tested
    limit = LARGEST_FILE if is_pack(chunks[0]) and not packed else MAX_BYTES
    size = len(chunks[0])
    while chunk := stream.read(1 << 20):
        chunks.append(chunk)
        if (size := size + len(chunk)) > limit:
            raise Unusable(
                f"it is larger than the limit of {limit >> 20} MiB{' unpacked' * packed}. Split it between runs"
            )
    return b"".join(chunks)
