"""Work that most tests would repeat, and that only a few are about."""

import gc
from functools import cache

import pytest
from sqlalchemy import NullPool, create_engine

from bench.store import database, schema, upgrade

_migrate, _sqlite = upgrade._migrate, database._sqlite
_statements, _compiled = [], {}


def pytest_configure():
    gc.set_threshold(50_000)  # as the command does


def pytest_collection_finish():
    gc.freeze()  # the modules and the tests last to the end


@pytest.fixture(autouse=True)
def quick_sqlite(request, monkeypatch):
    """The migrations run once, and each query is compiled once. tests/store takes neither shortcut."""
    if request.path.parent.name != "store":
        monkeypatch.setattr(upgrade, "_migrate", _copy_or_migrate)
        monkeypatch.setattr(database, "_sqlite", _sharing_compiled_queries)


@cache
def _dialect():
    with create_engine("sqlite://", poolclass=NullPool).connect() as connection:
        return connection.dialect


def _sharing_compiled_queries(path):
    engine = _sqlite(path)
    engine.dialect = _dialect()  # which is a part of the cache's keys
    engine.update_execution_options(compiled_cache=_compiled)
    return engine


def _copy_or_migrate(connection):
    run = connection.exec_driver_sql
    if connection.dialect.name != "sqlite" or run("SELECT count(*) FROM sqlite_master").scalar():
        _migrate(connection)
    elif _statements:
        for statement in _statements:
            run(statement)
    else:
        _migrate(connection)
        made = run("SELECT sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%' ORDER BY rowid").scalars()
        _statements.extend([*made, f"INSERT INTO {schema.VERSION_TABLE} VALUES ('{schema.REVISION}')"])


@pytest.fixture
def no_png(monkeypatch):
    """The SVG of the same chart is still drawn, and has its text."""
    monkeypatch.setattr("bench.report.style.Chart.png", lambda chart: b"")


@pytest.fixture
def undrawn(no_png, monkeypatch):
    """For tests of a report's words: charts are made, but not rendered."""
    monkeypatch.setattr("bench.report.style.Chart.svg", lambda chart: chart.title.encode())
