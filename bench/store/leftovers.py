"""Takes the spools that were left on this machine into their database, and removes those no longer needed."""

from __future__ import annotations

import fcntl
import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from bench.model.errors import BenchError
from bench.store import queries, spool
from bench.store.database import Database
from bench.store.location import Location


def have_run_for(location: Location) -> bool:
    """Says whether a spool holds a whole run for that location, so that a database is worth making there."""
    return any(_is_for(location, _first_write(path)) for path in _paths())


def take_in(database: Database) -> None:
    """A spool that cannot be taken in now stays for the next time, and does not stop the database being read."""
    for path in _paths():
        try:
            _take_in(database, path)
        except FileNotFoundError:
            continue  # another process was quicker
        except (BenchError, OSError, ValueError, KeyError) as error:
            print(f"warning: part of a run still waits in {path}: {error}", file=sys.stderr)


def _take_in(database: Database, path: Path) -> None:
    location, first = database.location, _first_write(path)
    uid, writer = path.name.split(".")[:2]
    with database.reading() as connection:
        known = queries.number_of(connection, uid) is not None or uid in queries.deleted(connection)
    if not known and not _is_for(location, first):
        return
    with path.open("rb") as file:
        if (writer_lives := _is_locked(file)) and known:
            return
        lines = [line for line in file if line.endswith(b"\n")]  # a power cut may have torn the last
        done = spool.deliver(database, uid, writer, lines) if lines else spool.Delivery(None)
        if done.trials:
            print(f"Run {done.run}: took in {done.trials} trial(s) that had waited in {path}.", file=sys.stderr)
        if writer_lives or _is_copy(location, first):
            return
        # The run's original database may only have been moved away. If it comes back, it needs this spool.
        elsewhere = "inode" in first and not _is_for(location, first) and first["inode"] != location.inode()
        if done.run and (done.stand_in or elsewhere):
            if done.trials:
                os.utime(path)
            if time.time() - path.stat().st_mtime < spool.KEPT_DAYS * 86400:
                return
        spool.remove(path)


def _paths() -> list[Path]:
    try:
        return sorted(spool.folder().glob("*.*.jsonl"), key=os.path.getmtime)
    except OSError:
        return []


def _first_write(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError), path.open("rb") as file:
        return dict(json.loads(file.readline()))
    return {}


def _is_locked(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def _is_for(location: Location, first: dict[str, Any]) -> bool:
    """Says whether the spool has a whole run for that location. An older bench spooled only part of a run."""
    if first.get("kind") != "whole":
        return False
    if location.path and first["file"]:
        return bool(os.path.realpath(first["file"]) == os.path.realpath(location.path))
    return bool(first["server"] == location.shown)


def _is_copy(location: Location, first: dict[str, Any]) -> bool:
    """Says whether the writes were meant for another database, which still needs them."""
    if first.get("server"):
        return not _is_for(location, first)
    meant = first.get("file")
    return bool(meant and location.path and os.path.exists(meant) and not location.path.samefile(meant))
