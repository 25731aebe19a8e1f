"""A database driver's errors, as a cause and a remedy."""

from __future__ import annotations

import os
import re

from bench.model.errors import BenchError
from bench.store.location import Location

_LOCKED = "is locked by another program. Wait for that to finish, or close it, and try again."
_FULL = "cannot grow: its disk is full. Free some space {where}; what it held is intact."
_READ_ONLY = "cannot be written by this user. Get the right to write to it, or choose another with --db."
_NO_TABLE = ("SQLITE_ERROR", "42P01")
_BY_CODE = {
    "SQLITE_BUSY": _LOCKED,
    "SQLITE_LOCKED": _LOCKED,
    "SQLITE_READONLY": _READ_ONLY,
    "SQLITE_IOERR": "met an I/O error. Check its disk, free space and quota, and try again.",
    "55P03": _LOCKED,
    "25006": _READ_ONLY,
}


class NoResults(BenchError):
    """There is no database, or nothing in it."""


def explain(error: BaseException, location: Location) -> BenchError:
    sqlite_name = getattr(error, "sqlite_errorname", "")
    code = "_".join(sqlite_name.split("_")[:2]) or getattr(error, "sqlstate", None)
    reason = " ".join(str(error).partition("\n")[0].split()).rstrip(".")
    if sqlite_name == "SQLITE_READONLY_DBMOVED" or (code in _NO_TABLE and re.search(r'(table: |")runs\b', reason)):
        return gone(location)
    if code in ("SQLITE_FULL", "53100") or (code == "SQLITE_CANTOPEN" and _has_no_inodes(location)):
        where = f"in {location.path.resolve().parent}" if location.path else f"on the server ({reason})"
        return BenchError(f"The database {location.shown} {_FULL.format(where=where)}")
    if code in _BY_CODE:
        return BenchError(f"The database {location.shown} {_BY_CODE[code]}")
    if code in ("SQLITE_CONSTRAINT", "SQLITE_TOOBIG"):
        return BenchError(f"The database {location.shown} refused the data ({reason}). Nothing was changed.")
    if code == "SQLITE_NOTADB":
        return foreign(location)
    if code == "SQLITE_CANTOPEN":
        return BenchError(f"The database {location.shown} {_why_not_opened(location)}")
    if location.path:
        return damaged(location, reason)
    return BenchError(
        f"The database {location.shown} cannot be used: {reason}. Check that the server is up, that the database "
        "exists (createdb makes one) and that this user may use it. A password can come from ~/.pgpass or $PGPASSWORD."
    )


def _has_no_inodes(location: Location) -> bool:
    """SQLite cannot make its journal on a disk that has no free inode."""
    if not (location.path and os.access(location.path, os.W_OK)):
        return False
    disk = os.statvfs(location.path)
    return disk.f_files > 0 and disk.f_favail == 0


def _why_not_opened(location: Location) -> str:
    assert location.path
    if not os.path.exists(location.path):
        return "is no longer there. Put it back, or choose another with --db."
    if os.access(location.path, os.R_OK):
        return _READ_ONLY
    return "cannot be read by this user. Get the right to read it, or choose another with --db."


def damaged(location: Location, reason: str) -> BenchError:
    return BenchError(
        f"The database {location.shown} is damaged ({reason}), and was left as it is. Go back to a copy of it, "
        f"{'save what can be saved with the .recover command of sqlite3, ' if location.path else ''}"
        "or choose another with --db."
    )


def read_only(location: Location) -> BenchError:
    return BenchError(f"The database {location.shown} {_READ_ONLY}")


def foreign(location: Location) -> BenchError:
    return BenchError(
        f"{location.shown} is not a bench database, and was left as it is. Choose a new or empty one with --db."
    )


def gone(location: Location) -> BenchError:
    return BenchError(f"The database {location.shown} has been deleted, moved or emptied.")


def missing(location: Location) -> BenchError:
    return NoResults(
        f"There are no results in {location.shown} yet. Make some with `bench run SCENARIO` or `bench import FILE`, "
        "or name another database with --db."
    )
