import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from bench.model.errors import BenchError
from bench.store import open_store, schema, upgrade
from tests.support.runs import add_run

NEXT = """
import sqlalchemy as sa
from alembic import op

revision = "0999"
down_revision = "{current}"

def upgrade():
    op.add_column("runs", sa.Column("colour", sa.Text))
    op.execute("UPDATE runs SET colour = 'blue', notes = 'migrated'")
    {then}
"""


def test_the_migrations_make_the_models(store):
    assert ScriptDirectory(str(upgrade.MIGRATIONS)).get_heads() == [schema.REVISION]
    with store.database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []


@pytest.fixture
def next_release(monkeypatch):
    def install(then=""):
        folder = Path(shutil.copytree(upgrade.MIGRATIONS, "migrations")).absolute()
        (folder / "versions/0999_colour.py").write_text(NEXT.format(current=schema.REVISION, then=then))
        monkeypatch.setattr(upgrade, "MIGRATIONS", folder)
        monkeypatch.setattr(schema, "REVISION", "0999")

    return install


def test_a_backup_comes_before_a_migration(store, sql, next_release, capsys):
    add_run(store, notes="old", samples=2)
    next_release()
    with open_store() as upgraded:
        assert upgraded.run().notes == "migrated" and len(upgraded.samples(1)) == 16
    backup = capsys.readouterr().err.split()[-1].rstrip(".")
    query = "SELECT notes, (SELECT count(*) FROM {0}attachments) FROM {0}runs"
    if store.database.location.path:
        with closing(sqlite3.connect(backup)) as old:
            assert old.execute(query.format("")).fetchall() == [("old", 8)]
    else:
        assert sql(query.format(f"{backup}.")) == [("old", 8)]
    open_store().close()
    assert capsys.readouterr().err == ""


def test_a_failed_migration_changes_nothing(store, sql, next_release):
    add_run(store, notes="old")
    before = sql("SELECT * FROM runs"), sql("SELECT * FROM bench_version")
    next_release(then="op.execute('SELECT * FROM absent')")
    with pytest.raises(BenchError, match="absent"):
        open_store()
    assert (sql("SELECT * FROM runs"), sql("SELECT * FROM bench_version")) == before


def test_no_migration_without_a_backup(next_release):
    path = Path("x" * 240)  # leaves no room for the backup's ending
    open_store(path, create=True)
    before = path.read_bytes()
    next_release()
    with pytest.raises(BenchError, match="backup could not be written"):
        open_store(path)
    assert path.read_bytes() == before
