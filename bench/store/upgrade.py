"""Makes sure that a database is bench's and of today's format: creates it, or backs it up and migrates it."""

from __future__ import annotations

import os
import shutil
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import Connection, inspect

from bench.model.errors import BenchError
from bench.model.version import __version__
from bench.store import failures, schema
from bench.store.database import Database
from bench.store.location import Location

MIGRATIONS = Path(__file__).with_name("migrations")


def prepare(database: Database, *, create: bool) -> None:
    location = database.location
    if location.path:
        _find_file(location, location.path, create=create)
    with database.reading() as connection:
        found = _revision(connection, location)
    if found == schema.REVISION:
        return
    if found is None and not create:
        raise failures.missing(location)
    with database.upgrading() as connection:
        found = _revision(connection, location)  # another process may have been quicker
        if found == schema.REVISION:
            return
        if found:
            backup = _back_up(connection, location, found)
            print(f"Upgrading {location.shown} to format {schema.REVISION}. Its backup is {backup}.", file=sys.stderr)
        _migrate(connection)


def check_writable(database: Database) -> None:
    """Raises the error that would keep a new run out of the database. It creates and changes nothing."""
    location = database.location
    if location.path and not os.path.exists(location.path):
        folder = next(each for each in location.path.parents if os.path.exists(each))
        if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
            raise BenchError(
                f"The database {location.shown} cannot be made: {folder} is not a folder that this user can write to. "
                "Choose another place with --db."
            )
        return
    if location.path:
        _find_file(location, location.path, create=False)
    with database.reading() as connection:
        _revision(connection, location)
    # SQLite makes its journal beside the file.
    if location.path and not all(os.access(each, os.W_OK) for each in (location.path, location.path.resolve().parent)):
        raise failures.read_only(location)


def _find_file(location: Location, path: Path, *, create: bool) -> None:
    try:
        if create and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        if not path.exists():
            raise failures.missing(location)
        if not path.is_file():
            raise BenchError(f"{location.shown} is not a file. Name the database itself, like results/bench.db.")
        if path.stat().st_size == 1:  # SQLite would take a file of one byte for an empty database
            raise failures.foreign(location)
    except OSError as error:
        raise BenchError(
            f"The database {location.shown} cannot be {'made' if create else 'opened'}: {error.strerror} "
            f"({error.filename}). Choose another place with --db."
        ) from None


def _revision(connection: Connection, location: Location) -> str | None:
    """Gives the database's format, or None if it is empty. A foreign or newer database is refused."""
    tables = inspect(connection).get_table_names()
    if not tables:
        return None
    if schema.VERSION_TABLE not in tables:
        raise failures.foreign(location)
    found = connection.exec_driver_sql(f"SELECT version_num FROM {schema.VERSION_TABLE}").scalar()
    if found is None:
        raise failures.damaged(location, "it does not say which format it has")
    if found != schema.REVISION and found not in {file.name[:4] for file in MIGRATIONS.glob("versions/*.py")}:
        raise BenchError(
            f"The database {location.shown} is from a newer bench (format {found!r}; bench {__version__} knows "
            f"{schema.REVISION}), and was left as it is. Upgrade bench to open it."
        )
    return str(found)


def _back_up(connection: Connection, location: Location, revision: str) -> str:
    stamp = f"{revision}_{datetime.now(UTC):%Y%m%d_%H%M%S}"
    if location.path:
        return str(_copy_file(location.path, location.path.with_name(f"{location.path.name}.{stamp}.backup")))
    backup = f"bench_backup_{stamp}"
    tables = [connection.dialect.identifier_preparer.quote(name) for name in inspect(connection).get_table_names()]
    connection.exec_driver_sql(f"LOCK TABLE {', '.join(tables)} IN EXCLUSIVE MODE")
    connection.exec_driver_sql(f"CREATE SCHEMA {backup}")
    for table in tables:
        connection.exec_driver_sql(f"CREATE TABLE {backup}.{table} AS TABLE {table}")
    return f"the schema {backup}"


def _copy_file(path: Path, backup: Path) -> Path:
    """SQLite makes the copy, because closing a plain handle on the file would drop this process's lock on it."""
    partial = backup.with_suffix(".partial")
    try:
        partial.touch()
        shutil.copymode(path, partial)
        with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(partial)) as target:
            source.backup(target)
        os.replace(partial, backup)
    except (OSError, sqlite3.Error) as error:
        if os.path.isfile(partial):
            partial.unlink()
        raise BenchError(
            f"The database {path} has an older format, and was not upgraded because its backup could not be written "
            f"({error}). Make room beside it, or copy it to a folder that you can write to."
        ) from None
    return backup


def _migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, schema.REVISION)
