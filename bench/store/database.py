"""Connections and transactions. A transaction raises any failure of the database as a BenchError."""

from __future__ import annotations

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from bench.model.errors import BenchError
from bench.store.failures import damaged, explain
from bench.store.location import Location

READ_PATIENCE = 10.0  # seconds to wait for a lock
WRITE_PATIENCE = 30.0
_UPGRADE_LOCK = int.from_bytes(b"bench")


class Database:
    def __init__(self, location: Location) -> None:
        self.location = location
        if location.url:
            self._engine = _postgresql(location.url)
        else:
            assert location.path
            self._engine = _sqlite(location.path)

    def reading(self) -> AbstractContextManager[Connection]:
        """The transaction sees the database as it was at one moment."""
        snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"
        return self._transaction(READ_PATIENCE, sqlite=["BEGIN"], postgresql=[snapshot])

    def writing(self) -> AbstractContextManager[Connection]:
        """The transaction makes all of its changes or none, and they are on the disk when it ends."""
        sqlite = ["PRAGMA foreign_keys = ON", "PRAGMA synchronous = EXTRA", "BEGIN IMMEDIATE"]
        return self._transaction(WRITE_PATIENCE, sqlite=sqlite, postgresql=[])

    def upgrading(self) -> AbstractContextManager[Connection]:
        """One process upgrades at a time. Foreign keys stay off, or a table that SQLite rebuilds loses its children."""
        lock = f"SELECT pg_advisory_xact_lock({_UPGRADE_LOCK})"
        return self._transaction(WRITE_PATIENCE, sqlite=["BEGIN IMMEDIATE"], postgresql=[lock])

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, patience: float, *, sqlite: list[str], postgresql: list[str]) -> Iterator[Connection]:
        wait = round(patience * 1000)
        if self.location.path:
            # With no temporary files, a full disk is always the database's own.
            opening = [f"PRAGMA busy_timeout = {wait}", "PRAGMA temp_store = MEMORY", *sqlite]
        else:
            opening = [f"SET LOCAL lock_timeout = {wait}", *postgresql]
        try:
            with self._engine.begin() as connection:
                for statement in opening:
                    connection.exec_driver_sql(statement)
                yield connection
        except DBAPIError as error:
            raise explain(error.orig or error, self.location) from None
        except (zlib.error, json.JSONDecodeError) as error:
            raise damaged(self.location, str(error)) from None


def _sqlite(path: Path) -> Engine:
    """The file is opened for each transaction, so that nothing is written to one that has been deleted or moved.

    It keeps SQLite's rollback journal. Unlike a write-ahead log, that leaves one file that is safe to copy, works
    on NFS, and lets a user read what root wrote.
    """
    return create_engine(
        "sqlite://",
        creator=lambda: sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, isolation_level=None),
        poolclass=NullPool,
    )


def _postgresql(url: URL) -> Engine:
    defaults = {
        "connect_timeout": "10",
        "tcp_user_timeout": "30000",
        "keepalives_idle": "15",
        "application_name": "bench",
        "client_encoding": "utf8",
    }
    try:
        return create_engine(url.set(query={**defaults, **url.query}), pool_pre_ping=True)
    except ImportError:
        raise BenchError("PostgreSQL needs its driver. Run: pip install 'psycopg[binary]'") from None
