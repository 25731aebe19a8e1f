"""A spool keeps a run's writes on this machine, so that its database can be given whatever it lacks.

A spool is a file of JSON lines, one write each, named after the run's uid and the writer. The first write is the
whole run as the writer found it. Its writer keeps the file locked, so an unlocked one is left over.
"""

from __future__ import annotations

import base64
import errno
import fcntl
import json
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection

from bench.model.records import plain
from bench.store import queries, whole_run, writes
from bench.store.database import Database
from bench.store.rows import Row

KEPT_DAYS = 7  # a spool stays this long after filling a replacement database, in case the original comes back
_WRITES: dict[str, Callable[[Connection, int, Row], object]] = {
    "whole": whole_run.catch_up,
    "trial": lambda connection, run, row: writes.add_trials(connection, {run: [row]}),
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
    write = {"sequence": sequence, "kind": kind, "file": database.location.path, "row": row}
    if kind == "whole":
        write |= {"server": database.location.url and database.location.shown, "inode": database.location.inode()}
    return json.dumps(write, default=_as_json).encode() + b"\n"


def _as_json(value: Any) -> Any:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else plain(value)


def _decode(line: bytes) -> dict[str, Any]:
    write: dict[str, Any] = json.loads(line)
    for row in (write["row"], *write["row"].get("trials", ())):
        row.update({name: datetime.fromisoformat(row[name]) for name in row if name.endswith("_at") and row[name]})
        if "attachments" in row:
            row["attachments"] = {name: base64.b64decode(text) for name, text in row["attachments"].items()}
    return write


class Delivery(NamedTuple):
    run: int | None  # None if the user has deleted it
    stand_in: bool = False  # this database got the run from a spool, so the original database may yet come back
    trials: int = 0  # how many were added


def deliver(database: Database, uid: str, writer: str, lines: Sequence[bytes]) -> Delivery:
    """Makes those of the writes that the database lacks, in one transaction."""
    last = json.loads(lines[-1])["sequence"]
    with database.reading() as connection:  # a database that lacks nothing need not be writable
        run = queries.number_of(connection, uid)
        made = queries.writes_made(connection, run)
        if made.get(writer, 0) >= last:
            return Delivery(run, whole_run.REBUILT in made)
    with database.writing() as connection:
        run = queries.number_of(connection, uid, lock=True)
        if lost := run is None:
            if uid in queries.deleted(connection):
                return Delivery(None)
            whole = _decode(lines[0])["row"]
            run = whole_run.rebuild(connection, whole)
        assert run
        made, before = queries.writes_made(connection, run), queries.trial_count(connection, run)
        for write in map(_decode, lines[max(0, len(lines) - last + made.get(writer, 0)) :]):
            _WRITES[write["kind"]](connection, run, write["row"])
        writes.claim_write(connection, run, writer, last)
        trials = queries.trial_count(connection, run) - before
    if lost:
        renumbered = "" if run == whole["number"] else f" It is now run {run}, as another run took its number."
        print(
            f"warning: The database {database.location.shown} no longer had run {whole['number']}, so bench wrote it "
            f"again.{renumbered} Its spool stays in {folder()} for {KEPT_DAYS} days, in case the old one comes back.",
            file=sys.stderr,
        )
    return Delivery(run, whole_run.REBUILT in made, trials)


def remove(path: Path) -> None:
    with suppress(OSError):  # a spool that stays is harmless: the database knows that it has those writes
        path.unlink(missing_ok=True)
        path.parent.rmdir()


class Spool:
    def __init__(self, uid: str, writer: str) -> None:
        self.path = folder() / f"{uid}.{writer}.jsonl"
        self._own_folder = not os.path.exists(folder().parent)
        self._file: int | None = None
        self._size = self._count = 0

    def save(self, lines: Sequence[bytes], spare: int = 0) -> None:
        """Puts the new lines on the disk, if that leaves `spare` bytes free. It may be called again after an error."""
        if self._file is not None and not self.path.exists():
            self.close()
        if not (data := b"".join(lines[self._count :])):
            return
        unfinished = self.path.with_suffix(".new")  # the file has this name until it is locked and has its first write
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if spare and shutil.disk_usage(self.path.parent).free < len(data) + spare:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if self._file is None:
                self._file = os.open(unfinished, os.O_WRONLY | os.O_CREAT, 0o600)
                fcntl.flock(self._file, fcntl.LOCK_EX)
            written = 0
            while written < len(data):  # this overwrites whatever a failed attempt left
                written += os.pwrite(self._file, data[written:], self._size + written)
            os.fsync(self._file)
            if not self._size:
                unfinished.rename(self.path)
                _sync_folder(self.path.parent)
        except OSError:
            remove(unfinished)
            raise
        self._size, self._count = self._size + written, len(lines)

    def remove(self) -> None:
        remove(self.path)
        if self._own_folder:
            with suppress(OSError):
                self.path.parent.parent.rmdir()

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
        self._file, self._size, self._count = None, 0, 0


def _sync_folder(directory: Path) -> None:
    handle = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
