"""A database of each kind."""

import sqlite3
from contextlib import closing

import pytest

from bench.store import open_store


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, tmp_path, monkeypatch):
    """Where an empty database of each kind is. It is the default of every command, too."""
    if request.param == "sqlite":
        location = str(tmp_path / "bench.db")
    else:
        location = request.getfixturevalue("postgres").new_database()
    monkeypatch.setenv("BENCH_DB", location)
    return location


@pytest.fixture
def store(db):
    with open_store(db, create=True) as opened:
        yield opened


@pytest.fixture
def local():
    """A store in the default place, for what does not depend on the kind of database."""
    with open_store(create=True) as opened:
        yield opened


@pytest.fixture
def sql(db):
    """Runs a statement as another program would, on a connection that lasts for the test."""
    if db.startswith("postgresql:"):
        import psycopg

        connection = psycopg.connect(db, autocommit=True)
    else:
        connection = sqlite3.connect(db, isolation_level=None)

    def run(statement):
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None

    lock = "BEGIN; LOCK TABLE runs" if db.startswith("postgresql:") else "BEGIN EXCLUSIVE"
    run.lock = lambda: connection.execute(lock)
    with closing(connection):
        yield run
