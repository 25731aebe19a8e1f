"""Writes that wait on this machine for their database.

A spool is a file of JSON lines, one write each, named after the run's uid and the writer. Its writer keeps it
locked, so an unlocked one is left over and whoever opens the database takes it in.
"""

from __future__ import annotations

import base64
import fcntl
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO

from sqlalchemy import Connection

from bench.errors import BenchError
from bench.store import queries, writes
from bench.store.columns import plain
from bench.store.database import Database
from bench.store.rows import Row

_WRITES: dict[str, Callable[[Connection, int, Row], object]] = {
    "trial": writes.add_trial,
    "run": writes.update_run,
    "state": writes.update_state,
}


def folder() -> Path:
    if chosen := os.environ.get("BENCH_STATE_DIR"):
        return Path(chosen).absolute() / "spool"
    if os.geteuid() == 0:
        return Path("/var/lib/bench/spool")
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")) / "bench/spool"


def encode(database: Database, sequence: int, kind: str, row: Row) -> bytes:
    row = {name: value.isoformat() if isinstance(value, datetime) else value for name, value in row.items()}
    if kind == "trial":
        row["attachments"] = {name: base64.b64encode(data).decode() for name, data in row["attachments"].items()}
    write = {"sequence": sequence, "kind": kind, "file": database.location.path, "row": row}
    return json.dumps(write, default=plain).encode() + b"\n"


def _decode(line: bytes) -> dict[str, Any]:
    write: dict[str, Any] = json.loads(line)
    row = write["row"]
    row.update({name: datetime.fromisoformat(row[name]) for name in row if name.endswith("_at") and row[name]})
    if write["kind"] == "trial":
        row["attachments"] = {name: base64.b64decode(text) for name, text in row["attachments"].items()}
    return write


def deliver(database: Database, uid: str, writer: str, lines: Iterable[bytes]) -> int:
    """Makes those of the writes that have not been made, in one transaction, and counts the trials among them."""
    trials = 0
    with database.writing() as connection:
        run = queries.number_of(connection, uid, lock=True)
        if run is None:
            raise BenchError(f"The database {database.location.shown} no longer has this run. Put the old one back.")
        for write in map(_decode, lines):
            if writes.claim_write(connection, run, writer, write["sequence"]):
                _WRITES[write["kind"]](connection, run, write["row"])
                trials += write["kind"] == "trial"
    return trials


class Spool:
    def __init__(self, uid: str, writer: str) -> None:
        self.path = folder() / f"{uid}.{writer}.jsonl"
        self._file: int | None = None
        self._size = 0

    def append(self, line: bytes) -> None:
        """On the disk when it returns. After an OSError it may be called again."""
        if self._file is None:
            self._file = self._create()
        written = 0
        while written < len(line):  # over whatever a failed attempt left
            written += os.pwrite(self._file, line[written:], self._size + written)
        os.fsync(self._file)
        self._size += written

    def _create(self) -> int:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        unseen = self.path.with_suffix(".new")  # until it is locked
        file = os.open(unseen, os.O_WRONLY | os.O_CREAT, 0o600)
        fcntl.flock(file, fcntl.LOCK_EX)
        unseen.rename(self.path)
        directory = os.open(self.path.parent, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)
        return file

    def remove(self) -> None:
        if self._file is not None:
            with suppress(OSError):  # one that stays is harmless: its writes are known to be made
                self.path.unlink()
            self.close()

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
        self._file, self._size = None, 0


def take_in(database: Database) -> None:
    """A spool that cannot be taken in now stays for the next time, and does not stop the database being read."""
    try:
        paths = sorted(folder().glob("*.*.jsonl"), key=os.path.getmtime)
    except OSError:
        return
    for path in paths:
        uid, writer = path.name.split(".")[:2]
        with database.reading() as connection:
            run = queries.number_of(connection, uid)
        if run is None:
            continue
        try:
            with path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                trials = deliver(database, uid, writer, _whole_lines(file))
                if not _is_copy(database, file):
                    path.unlink()
        except (BlockingIOError, FileNotFoundError):
            continue  # its writer lives, or another process was quicker
        except (BenchError, OSError, ValueError, KeyError) as error:
            print(f"warning: part of run {run} still waits in {path}: {error}", file=sys.stderr)
        else:
            if trials:
                print(f"Run {run}: took in {trials} trial(s) that had waited in {path}.", file=sys.stderr)


def _whole_lines(file: BinaryIO) -> Iterator[bytes]:
    """A power cut may have torn the last."""
    return (line for line in file if line.endswith(b"\n"))


def _is_copy(database: Database, file: BinaryIO) -> bool:
    """Whether the file that the writes were meant for is another one, which still needs them."""
    file.seek(0)
    meant = json.loads(next(_whole_lines(file), b"{}")).get("file")
    opened = database.location.path
    return bool(meant and opened and os.path.exists(meant) and not opened.samefile(meant))
