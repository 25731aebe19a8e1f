"""A database that cannot be used gives one clear error, and is left as it was."""

import os
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from bench.model.errors import BenchError
from bench.store import database, open_store
from bench.store.location import parse_location
from tests.support.postgres import PASSWORD
from tests.support.runs import add_run


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_reading_creates_nothing(db, bench_here):
    assert "bench run" in bench_here("list", code=2).stderr
    assert "bench run" in bench_here("list", "--db", "new/bench.db", code=2).stderr
    assert os.listdir() == []


def test_reading_changes_nothing(local, bench_here):
    add_run(local, samples=2)
    before = files()
    for command in (["list"], ["export"], ["export", "--samples"], ["history", "iops"]):
        bench_here(*command)
    assert files() == before


@pytest.mark.parametrize("content", [b"x", b"run,state\n" * 500])
def test_another_kind_of_file(content):
    Path("other").write_bytes(content)
    with pytest.raises(BenchError, match="not a bench database"):
        open_store("other", create=True)
    assert files() == {Path("other"): content}


def test_places_that_cannot_hold_one():
    Path("file").touch()
    for place, cause in [(".", "not a file"), ("file/bench.db", "cannot be made"), ("x" * 300, "too long")]:
        with pytest.raises(BenchError, match=cause):
            open_store(place, create=True)


def test_odd_file_names():
    for name in ("a b?mode=ro#%41é.db", "sqlite:///plain.db"):
        add_run(open_store(name, create=True), rounds=1)
    assert sorted(os.listdir()) == ["a b?mode=ro#%41é.db", "plain.db"]


def test_another_programs_database(db, sql):
    sql("CREATE TABLE runs (name text)")
    before = files()
    with pytest.raises(BenchError, match="not a bench database"):
        open_store(db, create=True)
    assert files() == before and sql("SELECT * FROM runs") == []


def test_a_newer_database(store, db, sql):
    sql("UPDATE bench_version SET version_num = '9999'")
    before = files()
    with pytest.raises(BenchError, match=r"newer bench.*Upgrade bench"):
        open_store(db, create=True)
    assert files() == before and sql("SELECT * FROM bench_version") == [("9999",)]


@pytest.mark.parametrize("harm", [lambda data: data[: len(data) // 2], lambda data: data[:4096].ljust(len(data), b"U")])
def test_a_damaged_file(local, bench_here, harm):
    add_run(local)
    path = Path(local.location)
    path.write_bytes(harm(path.read_bytes()))
    before = files()
    assert "is damaged" in bench_here("list", code=2).stderr
    assert files() == before


def test_a_damaged_value(local):
    add_run(local, samples=2)
    with closing(sqlite3.connect(local.location)) as other, other:
        other.execute("UPDATE attachments SET data = x'00'")
    with pytest.raises(BenchError, match="is damaged"):
        local.samples(1)


def test_a_locked_database(store, sql, monkeypatch):
    monkeypatch.setattr(database, "READ_PATIENCE", 0.01)
    monkeypatch.setattr(database, "WRITE_PATIENCE", 0.01)
    sql.lock()
    for use in (store.summaries, lambda: add_run(store)):
        with pytest.raises(BenchError, match="is locked"):
            use()
    sql("ROLLBACK")
    assert store.summaries() == []


@contextmanager
def without_root():
    root = os.geteuid() == 0
    if root:
        os.seteuid(65534)
    try:
        yield
    finally:
        if root:
            os.seteuid(0)


def test_a_read_only_database_can_be_read():

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "bench.db")
        add_run(open_store(path, create=True))
        open_store(path).run()  # all is imported, before the user changes
        path.chmod(0o444)
        path.parent.chmod(0o555)
        with without_root():
            store = open_store(path)
            assert len(store.attempts(1)) == 8
            with pytest.raises(BenchError, match="cannot be written by this user"):
                add_run(store)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:top%40se%2Fcret@db:5/runs",
        "postgres://ann:top@se/cret@db:5/runs",
        "postgresql+psycopg2://ann@db:5/runs?password=top@se/cret",
        Path("postgresql://ann:top%40se%2Fcret@db:5/runs"),
    ],
)
def test_a_location_shows_no_password(url):
    location = parse_location(url)
    assert location.shown == "postgresql://ann@db:5/runs" and "cret" not in repr(location)
    assert (location.url.password or location.url.query["password"], location.url.host) == ("top@se/cret", "db")


@pytest.mark.parametrize(
    "text",
    [
        "mysql://ann:secret@db/runs",
        "host=db password=secret",
        "postgresql//ann:secret@db/runs",
        "postgresql://ann:secret/runs",
        "",
    ],
)
def test_a_mistyped_url_is_neither_echoed_nor_made_a_file(text):
    with pytest.raises(BenchError, match="URL") as refusal:
        open_store(text, create=True)
    assert "secret" not in str(refusal.value) and os.listdir() == []


def test_the_servers_refusals(postgres, bench_here):
    wrong = bench_here("list", "--db", postgres.url("postgres", "wrongSecret"), code=2).output
    absent = bench_here("list", "--db", postgres.url("absent").replace("%40", "@"), code=2).output
    assert "authentication failed" in wrong and "does not exist" in absent
    assert PASSWORD[-6:] not in wrong + absent
    url = postgres.new_database()
    open_store(url, create=True).close()
    with open_store(url + "?options=-cdefault_transaction_read_only=on") as store:
        assert store.summaries() == []
        with pytest.raises(BenchError, match="cannot be written"):
            add_run(store)
